//! Simulates features from the NB.

mod sparse;
pub(crate) mod variates;

use sparse::Bursts;
use variates::NegativeBinomial;

use crate::batch::{Batch, Entry, compresses, mean};
use crate::error::require;
use crate::fit::of_pattern;
use crate::lanes::*;
use crate::random::Noise;
use crate::{Job, Layout, Result};

/// Draws a full batch, with each lane's own rate in each pattern, and one dispersion for all
/// patterns or one for each.
#[simd]
pub(crate) fn draw_batch<S: Simd>(
    _: S,
    batch: &mut Batch<S>,
    (rates, phi): (&[V<S>], &[V<S>]),
    noise: &mut Noise,
) {
    let layout = batch.layout;
    batch.fill(
        #[inline(always)]
        |rows| {
            let mut distribution = NegativeBinomial::new(phi[0]);
            for (pattern, &rate) in rates.iter().enumerate() {
                if phi.len() > 1 {
                    distribution = NegativeBinomial::new(phi[pattern]);
                }
                for row in &mut rows[layout.pattern(pattern)] {
                    row.y = distribution.draw(mean(rate, row.size), noise);
                }
            }
        },
    );
}

/// Draws from the fitted distribution of one feature at a time.
pub(crate) struct Sampler<'a, S: Simd> {
    simd: S,
    layout: &'a Layout,
    rates: Vec<V<S>>,
    phi: Vec<V<S>>,
    /// The means and dispersions of eight positions in each vector.
    across: Vec<(V<S>, V<S>)>,
    bursts: Bursts,
    sparse: bool,
}

impl<'a, S: Simd> Sampler<'a, S> {
    pub fn new(simd: S, layout: &'a Layout) -> Self {
        let across = vec![(splat(simd, 0.), splat(simd, 0.)); layout.n_samples().div_ceil(LANES)];
        let (rates, phi, bursts) = Default::default();
        Self { simd, layout, rates, phi, across, bursts, sparse: false }
    }

    /// Sets the feature: a rate for each pattern, and one dispersion for all patterns or one for
    /// each.
    pub fn prepare(&mut self, rates: &[f64], phi: &[f64]) {
        let (simd, layout) = (self.simd, self.layout);
        for (vectors, values) in [(&mut self.rates, rates), (&mut self.phi, phi)] {
            vectors.clear();
            vectors.extend(values.iter().map(|&value| splat(simd, value)));
        }
        let in_vectors = layout.patterns().chunks(LANES).zip(layout.sizes().chunks(LANES));
        for ((mu, dispersion), (patterns, sizes)) in self.across.iter_mut().zip(in_vectors) {
            let (mut rate, mut size) = (splat(simd, 0.), splat(simd, 0.));
            for (lane, &pattern) in patterns.iter().enumerate() {
                (rate[lane], size[lane]) = (rates[pattern], sizes[lane]);
                dispersion[lane] = of_pattern(phi, pattern);
            }
            *mu = mean(rate, size);
        }
        self.sparse =
            compresses(layout, 0.) && compresses(layout, self.bursts.prepare(simd, &self.across));
    }

    /// Eight resamples of the feature. The batch is compressed where that is faster.
    pub fn resample(&mut self, batch: &mut Batch<S>, noise: &mut Noise) {
        if self.sparse {
            batch.fill_compressed(|_, entries| self.bursts.draw(&mut noise.stream, entries));
        } else {
            draw_batch(self.simd, batch, (&self.rates, &self.phi), noise);
        }
    }

    /// One draw of the feature: its counts above zero, in order of position.
    #[simd]
    pub fn draw_one(&mut self, _: S, noise: &mut Noise) -> Vec<Entry> {
        let mut entries = Vec::new();
        if self.sparse {
            self.bursts.draw(&mut noise.stream, &mut entries);
            return entries;
        }
        entries.reserve(self.layout.n_samples());
        for (block, &(mu, phi)) in self.across.iter().enumerate() {
            let y = NegativeBinomial::new(phi).draw(mu, noise);
            entries.extend(lanes_of(y.simd_gt(0.)).map(|lane| (block * LANES + lane, y[lane])));
        }
        entries
    }
}

/// The fitted distributions of some features, and the keys of their random streams.
#[derive(Clone, Copy)]
pub struct Models<'a> {
    /// Features by patterns.
    pub rates: &'a [f64],
    /// One for each feature, or features by patterns.
    pub phi: &'a [f64],
    pub keys: &'a [u64],
}

impl<'a> Models<'a> {
    pub(crate) fn validate(&self, layout: &Layout) -> Result<()> {
        let features = self.keys.len();
        let shaped = self.rates.len() == features * layout.n_patterns()
            && (self.phi.len() == features || self.phi.len() == self.rates.len());
        require(shaped, "rates, dispersions and keys differ in shape")?;
        let usable = self.rates.iter().chain(self.phi).all(|x| x.is_finite() && *x >= 0.);
        require(usable, "rates and dispersions must be finite and not negative")
    }

    /// The rates and the dispersions of one feature.
    pub(crate) fn get(&self, feature: usize) -> (&'a [f64], &'a [f64]) {
        let row = |matrix: &'a [f64]| {
            let width = matrix.len() / self.keys.len();
            &matrix[feature * width..][..width]
        };
        (row(self.rates), row(self.phi))
    }
}

/// A count above zero.
pub struct Drawn {
    pub sample: usize,
    pub count: i64,
}

/// One simulated table: for each feature, its counts above zero, in no set order.
pub fn draw_table(
    layout: &Layout,
    models: Models,
    seed: u64,
    job: &Job,
) -> Result<Vec<Vec<Drawn>>> {
    models.validate(layout)?;
    dispatch!(Level::new(), simd => job.map(
        models.keys.len(),
        || Sampler::new(simd, layout),
        |sampler, feature| {
            let (rates, phi) = models.get(feature);
            sampler.prepare(rates, phi);
            let entries = sampler.draw_one(simd, &mut Noise::new(seed, &[models.keys[feature]]));
            let drawn = |(position, y): Entry| Drawn { sample: layout.samples()[position], count: y as i64 };
            Ok(entries.into_iter().map(drawn).collect())
        },
    ))
}
