//! A table in batches of eight features, with rates that carry over from one sweep to the next.

use rayon::prelude::*;

use crate::batch::{Batch, compresses, scatter};
use crate::fit::sums::Slope;
use crate::fit::{Dispersion, Fitter, RESAMPLE_TOLERANCE, TIGHT_TOLERANCE};
use crate::lanes::*;
use crate::{Counts, Job, Layout, Result};

/// Where every estimate starts, and the dispersion of the first fit of `nbp` and `nbq`.
pub const TYPICAL_PHI: f64 = 0.1;
/// Derivatives at φ = 0 are taken here.
pub const LEAST_PHI: f64 = 1e-12;
/// Features with fewer reads stay out of what is shared, as in edgeR.
pub const FEWEST_READS: f64 = 5.;

pub enum Source<'a, S: Simd> {
    /// Read afresh in each sweep, in parallel, so that a sparse table stays sparse.
    Given(Counts<'a>),
    /// Full batches, with the dispersions and the shared parameters that generate them.
    Simulated {
        batches: Vec<Batch<'a, S>>,
        features: usize,
        phi: &'a [V<S>],
        parameters: &'a [f64],
    },
}

/// What a sweep may use. The fitter holds the rates of the current batch.
pub struct Kit<'a, S: Simd> {
    pub fitter: Fitter<'a, S>,
    /// A batch whose size factors a sweep may overwrite.
    pub spare: Batch<'a, S>,
    /// For fits that ignore the design.
    pub pooled: (Fitter<'a, S>, Batch<'a, S>),
    /// A vector and a slope for each pattern.
    pub patterns: Vec<V<S>>,
    pub slopes: Vec<Slope<S>>,
}

impl<'a, S: Simd> Kit<'a, S> {
    fn new(simd: S, (layout, pooled): (&'a Layout, &'a Layout)) -> Self {
        let zero = splat(simd, 0.);
        Self {
            fitter: Fitter::new(simd, layout),
            spare: Batch::new(simd, layout),
            pooled: (Fitter::new(simd, pooled), Batch::new(simd, pooled)),
            patterns: vec![zero; layout.n_patterns()],
            slopes: vec![Slope { score: zero, curvature: zero }; layout.n_patterns()],
        }
    }
}

/// The samples of `layout`, by position, as one group.
pub fn pooled(layout: &Layout) -> Result<Layout> {
    Layout::new(&[1.], 1, &vec![0; layout.n_samples()], layout.sizes())
}

/// The value of one feature, out of one vector for each batch.
#[inline(always)]
pub fn at<S: Simd>(vectors: &[V<S>], feature: usize) -> f64 {
    vectors[feature / LANES][feature % LANES]
}

pub struct Table<'a, S: Simd> {
    pub simd: S,
    pub layout: &'a Layout,
    pooled: &'a Layout,
    source: Source<'a, S>,
    pub features: usize,
    /// The reads of each feature, after [`Self::start`]. Spare lanes have none.
    pub reads: Vec<V<S>>,
    /// Whether looser tolerances will do, as they do for a resample.
    pub rough: bool,
    rates: Vec<V<S>>,
    job: &'a Job,
}

impl<'a, S: Simd> Table<'a, S> {
    pub fn new(
        simd: S,
        (layout, pooled): (&'a Layout, &'a Layout),
        source: Source<'a, S>,
        job: &'a Job,
    ) -> Self {
        let features = match &source {
            Source::Given(counts) => counts.features(),
            Source::Simulated { features, .. } => *features,
        };
        let rates = vec![splat(simd, 0.); features.div_ceil(LANES) * layout.n_patterns()];
        let rough = matches!(source, Source::Simulated { .. });
        Self { simd, layout, pooled, source, features, reads: Vec::new(), rough, rates, job }
    }

    /// The rates of each batch in turn.
    pub fn rates(&self) -> &[V<S>] {
        &self.rates
    }

    /// The batches of a simulated table.
    pub fn batches(&mut self) -> &mut [Batch<'a, S>] {
        match &mut self.source {
            Source::Given(_) => &mut [],
            Source::Simulated { batches, .. } => batches,
        }
    }

    /// The dispersions and the parameters that generated a simulated table.
    pub fn generating(&self) -> Option<(&'a [V<S>], &'a [f64])> {
        match self.source {
            Source::Given(_) => None,
            Source::Simulated { phi, parameters, .. } => Some((phi, parameters)),
        }
    }

    /// `tight` for a table whose estimates users see.
    pub fn tolerance(&self, tight: f64, rough: f64) -> f64 {
        if self.rough { rough } else { tight }
    }

    /// For rates at which only a profile is wanted, since that corrects for their error.
    pub fn rough_tolerance(&self) -> f64 {
        self.tolerance(1e-3, 0.2)
    }

    /// The size factors of the samples that have reads.
    pub fn depths(&self) -> impl Iterator<Item = f64> + use<'a, S> {
        self.layout.sizes().iter().copied().filter(|&size| size > 0.)
    }

    pub fn mean_depth(&self) -> f64 {
        self.depths().sum::<f64>() / self.depths().count() as f64
    }

    pub fn residual_df(&self) -> usize {
        self.depths().count().saturating_sub(self.layout.n_columns()).max(1)
    }

    /// A vector for each batch, from a value for each feature.
    pub fn vectors(&self, mut value: impl FnMut(usize) -> f64) -> Vec<V<S>> {
        let mut vectors = vec![splat(self.simd, 1.); self.reads.len()];
        for feature in 0..self.features {
            vectors[feature / LANES][feature % LANES] = value(feature);
        }
        vectors
    }

    /// A row-major matrix, from the same number of vectors for each batch.
    pub fn by_feature(&self, vectors: &[V<S>]) -> Vec<f64> {
        let width = vectors.len() / self.reads.len();
        let mut matrix = vec![0.; self.features * width];
        for (vectors, rows) in vectors.chunks(width).zip(matrix.chunks_mut(LANES * width)) {
            scatter(vectors, rows);
        }
        matrix
    }

    /// Sets the reads, and rates from which to start.
    pub fn start(&mut self) -> Result<()> {
        let simd = self.simd;
        self.reads = self.sweep(
            1,
            #[inline(always)]
            |kit, batch, _, reads| {
                kit.fitter.start(simd, batch, splat(simd, TYPICAL_PHI));
                for &total in batch.totals() {
                    reads[0] += total;
                }
            },
        )?;
        Ok(())
    }

    /// Fits the rates at these dispersions. Returns 1 in the lanes that converged, else 0.
    pub fn refit(&mut self, phi: &[V<S>]) -> Result<Vec<V<S>>> {
        let (simd, width) = (self.simd, phi.len() / self.reads.len());
        let tolerance = self.tolerance(TIGHT_TOLERANCE, RESAMPLE_TOLERANCE);
        self.sweep(
            1,
            #[inline(always)]
            |kit, batch, index, converged| {
                let held = Dispersion::Fixed(&phi[index * width..][..width]);
                converged[0] = keep(kit.fitter.fit(simd, batch, held, tolerance), splat(simd, 1.));
            },
        )
    }

    /// Runs `work(kit, batch, index, outputs)` on every batch, and returns the `width` outputs of
    /// each in turn. They start at 0. A batch may be compressed.
    pub fn sweep(
        &mut self,
        width: usize,
        work: impl Fn(&mut Kit<'a, S>, &Batch<'a, S>, usize, &mut [V<S>]) + Sync,
    ) -> Result<Vec<V<S>>> {
        self.visit(width, true, work)
    }

    /// As [`Self::sweep`], with full batches.
    pub fn sweep_full(
        &mut self,
        width: usize,
        work: impl Fn(&mut Kit<'a, S>, &Batch<'a, S>, usize, &mut [V<S>]) + Sync,
    ) -> Result<Vec<V<S>>> {
        self.visit(width, false, work)
    }

    fn visit(
        &mut self,
        width: usize,
        may_compress: bool,
        work: impl Fn(&mut Kit<'a, S>, &Batch<'a, S>, usize, &mut [V<S>]) + Sync,
    ) -> Result<Vec<V<S>>> {
        let (simd, layout, job, layouts) =
            (self.simd, self.layout, self.job, (self.layout, self.pooled));
        let mut outputs = vec![splat(simd, 0.); self.features.div_ceil(LANES) * width];
        let run = |kit: &mut Kit<'a, S>,
                   batch: &Batch<'a, S>,
                   index,
                   rates: &mut [V<S>],
                   out: &mut [V<S>]| {
            simd.vectorize(
                #[inline(always)]
                || {
                    kit.fitter.rates.copy_from_slice(rates);
                    work(kit, batch, index, out);
                    rates.copy_from_slice(&kit.fitter.rates);
                },
            );
            job.check()
        };
        match &self.source {
            Source::Simulated { batches, .. } => {
                let mut kit = Kit::new(simd, layouts);
                let slots =
                    self.rates.chunks_mut(layout.n_patterns()).zip(outputs.chunks_mut(width));
                for (index, (rates, out)) in slots.enumerate() {
                    run(&mut kit, &batches[index], index, rates, out)?;
                }
            }
            Source::Given(counts) => {
                let may_compress = may_compress && compresses(layout, 0.);
                let sparse =
                    |&feature: &usize| compresses(layout, counts.non_zeros(feature) as f64);
                let slots = self.rates.par_chunks_mut(layout.n_patterns());
                slots.zip(outputs.par_chunks_mut(width)).enumerate().try_for_each_init(
                    || (Kit::new(simd, layouts), Batch::new(simd, layout)),
                    |(kit, batch), (index, (rates, out))| {
                        let features: Vec<_> =
                            (index * LANES..counts.features()).take(LANES).collect();
                        batch.load(counts, &features, may_compress && features.iter().all(sparse));
                        run(kit, batch, index, rates, out)
                    },
                )?;
            }
        }
        Ok(outputs)
    }
}
