//! Simulates features from the NB.

mod sparse;
mod uneven;
pub(crate) mod variates;

use sparse::Bursts;
use uneven::Uneven;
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
    pub fn prepare(&mut self, feature: usize, rates: &[f64], phi: &[f64]) {
        let (simd, layout) = (self.simd, self.layout);
        for (vectors, values) in [(&mut self.rates, rates), (&mut self.phi, phi)] {
            vectors.clear();
            vectors.extend(values.iter().map(|&value| splat(simd, value)));
        }
        self.set_means(feature, rates, phi);
        self.sparse =
            compresses(layout, 0.) && compresses(layout, self.bursts.prepare(simd, &self.across));
    }

    fn set_means(&mut self, feature: usize, rates: &[f64], phi: &[f64]) {
        let (simd, layout) = (self.simd, self.layout);
        let in_vectors =
            layout.patterns().chunks(LANES).zip(layout.sizes_of(feature).chunks(LANES));
        for ((mu, dispersion), (patterns, sizes)) in self.across.iter_mut().zip(in_vectors) {
            let (mut rate, mut size) = (splat(simd, 0.), splat(simd, 0.));
            for (lane, &pattern) in patterns.iter().enumerate() {
                (rate[lane], size[lane]) = (rates[pattern], sizes[lane]);
                dispersion[lane] = of_pattern(phi, pattern);
            }
            *mu = mean(rate, size);
        }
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
        layout.require_features(features)?;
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
#[derive(Clone, Copy)]
pub struct Drawn {
    pub sample: usize,
    pub count: i64,
}

/// One simulated table: for each feature, its counts above zero, in the order of the samples.
///
/// With `spreads`, one for each sample, the samples differ in how extreme they are: see `uneven`.
/// A feature then has one dispersion.
pub fn draw_table(
    layout: &Layout,
    models: Models,
    spreads: Option<&[f64]>,
    seed: u64,
    job: &Job,
) -> Result<Vec<Vec<Drawn>>> {
    models.validate(layout)?;
    let fits =
        |own: &[f64]| own.len() == layout.n_samples() && models.phi.len() == models.keys.len();
    require(spreads.is_none_or(fits), "the spreads do not match the table")?;
    dispatch!(Level::new(), simd => job.map(
        models.keys.len(),
        || (Sampler::new(simd, layout), spreads.map(|spreads| Uneven::new(layout, spreads))),
        |(sampler, uneven), feature| {
            let (rates, phi) = models.get(feature);
            let noise = &mut Noise::new(seed, &[models.keys[feature]]);
            let entries = if let Some(uneven) = uneven {
                sampler.set_means(feature, rates, phi);
                uneven.draw(simd, &sampler.across, phi[0], noise)
            } else {
                sampler.prepare(feature, rates, phi);
                sampler.draw_one(simd, noise)
            };
            let drawn = |(at, y): Entry| Drawn { sample: layout.samples()[at], count: y as i64 };
            let mut row: Vec<Drawn> = entries.into_iter().map(drawn).collect();
            row.sort_by_key(|drawn| drawn.sample);
            Ok(row)
        },
    ))
}
