//! Fits each feature by the NB, and by the zero-inflated NB (ZINB) with one inflation probability.

mod surface;

use rand::RngExt;
use surface::Zinb;

use crate::ascent::{Ascent, Point};
use crate::batch::{Batch, map_table, mean};
use crate::fit::likelihood::{POISSON, saturated_poisson};
use crate::fit::{Dispersion, Fitter};
use crate::lanes::*;
use crate::random::stream;
use crate::{Counts, Job, Layout, Result};

/// A gain in log-likelihood below this is within the error of the fits, and counts as none.
const NO_GAIN: f64 = 1e-6;
/// With no more counts above zero than this for each column of a design that is not one-way, the
/// likelihood has a maximum for many ways of sharing the zeros between the NB and the inflation.
const FEW_POSITIVES: f64 = 3.;
/// Such features get this many random starts more, unless the design is wider than this: a few
/// then no longer find anything among so many ways.
const RANDOM_STARTS: u64 = 8;
const WIDEST_FOR_RANDOM_STARTS: usize = 16;

/// The two fits of one feature.
#[derive(Clone, Copy, Default)]
pub struct Fit {
    /// The NB's dispersion.
    pub phi: f64,
    /// The NB's.
    pub log_likelihood: f64,
    /// The samples whose mean under the NB is above 0.
    pub live: f64,
    /// The zeros that the NB expects among those.
    pub expected_zeros: f64,
    pub zinb_phi: f64,
    /// The ZINB's probability of an extra zero.
    pub inflation: f64,
    /// The ZINB's log-likelihood less the NB's.
    pub gain: f64,
    /// Whether both did.
    pub converged: bool,
}

pub fn fit(counts: &Counts, layout: &Layout, job: &Job) -> Result<Vec<Fit>> {
    dispatch!(Level::new(), simd => map_table(
        simd,
        (counts, layout),
        1,
        job,
        || Search::new(simd, layout),
        |search, batch, features, outputs| {
            outputs.copy_from_slice(&search.run(simd, batch, counts, features)[..features.len()]);
            job.advance(features.len());
        },
    ))
}

struct Search<'a, S: Simd> {
    nb: Fitter<'a, S>,
    zinb: Zinb<S>,
    ascent: Ascent<'a, S>,
    /// For the features of a compressed batch whose zeros must be taken one by one.
    full: Option<Batch<'a, S>>,
}

impl<'a, S: Simd> Search<'a, S> {
    fn new(simd: S, layout: &'a Layout) -> Self {
        let (nb, ascent) = (Fitter::new(simd, layout), Ascent::new(simd, layout));
        Self { nb, zinb: Zinb::new(simd), ascent, full: None }
    }

    #[simd]
    fn run(
        &mut self,
        simd: S,
        batch: &Batch<'a, S>,
        counts: &Counts,
        features: &[usize],
    ) -> [Fit; LANES] {
        let nb_converged = self.nb.fit_thoroughly(simd, batch, Dispersion::Ml);
        let nb_phi = self.nb.phi;
        let nb_height = self.nb.likelihood(simd, batch, &[nb_phi], false);
        let (live, expected_zeros) = self.expect_zeros(simd, batch);
        self.zinb.load(simd, batch);
        let mut best = self.highest(simd, batch);

        let sharp = self.is_sharp(&best);
        if batch.rows().len() < batch.layout.n_samples() && sharp.any_true() {
            let full = self.full.get_or_insert_with(|| Batch::new(simd, batch.layout));
            full.load(counts, features, false);
            self.zinb.load(simd, full);
            best.forget(sharp);
            self.ascent.climb(simd, &mut self.zinb, best.clone(), sharp, &mut best);
        }
        let (phi, inflation) = self.zinb.natural(&best);
        let gain = best.height - nb_height;
        let inflated = gain.simd_gt(NO_GAIN) & inflation.simd_gt(1e-12);
        let log_likelihood = nb_height + saturated_poisson(simd, batch);
        let zinb_phi = inflated.select(phi, nb_phi);
        let (inflation, gain) = (keep(inflated, inflation), keep(inflated, gain));
        let converged = (nb_converged & best.converged).to_bitmask();
        std::array::from_fn(|lane| Fit {
            phi: nb_phi[lane],
            log_likelihood: log_likelihood[lane],
            live: live[lane],
            expected_zeros: expected_zeros[lane],
            zinb_phi: zinb_phi[lane],
            inflation: inflation[lane],
            gain: gain[lane],
            converged: converged >> lane & 1 == 1,
        })
    }

    /// How many samples have a mean above 0 in the NB fit, and how many zeros it expects of them.
    #[simd]
    fn expect_zeros(&self, simd: S, batch: &Batch<S>) -> (V<S>, V<S>) {
        let phi = self.nb.phi.max(POISSON);
        let (mut live, mut expected, r) = (splat(simd, 0.), splat(simd, 0.), 1. / phi);
        for (pattern, &rate) in self.nb.rates.iter().enumerate() {
            let (rows, nodes) = batch.pattern(pattern);
            for i in 0..rows.len() + nodes.len() {
                let (size, weight) = match rows.get(i) {
                    Some(row) => (row.size, splat(simd, 1.)),
                    None => (nodes[i - rows.len()].size, nodes[i - rows.len()].weight),
                };
                let mu = mean(rate, size);
                let weight = keep(mu.simd_gt(0.), weight);
                live += weight;
                expected = weight.mul_add(exp(-r * ln_1p(phi * mu)), expected);
            }
        }
        (live, expected.max(0.))
    }

    /// The highest of the maxima that lie uphill of several starts.
    #[simd]
    fn highest(&mut self, simd: S, batch: &Batch<S>) -> Point<S> {
        let n = batch.layout.sizes().iter().filter(|&&size| size > 0.).count() as f64;
        let active = self.zinb.n_positives.simd_gt(0.);
        let zero_share = keep(active, 1. - self.zinb.n_positives / n);
        let inflated = self.zinb.parameters(splat(simd, 0.), zero_share);
        // The two extremes: the NB explains the zeros, or inflation explains them all.
        let mut best =
            Point::new(&self.nb.rates, self.zinb.parameters(self.nb.phi, 0.02 * zero_share));
        self.ascent.climb(simd, &mut self.zinb, best.clone(), active, &mut best);
        let start = Point::new(&self.rates_of_positives(simd, batch, None), inflated);
        self.ascent.climb(simd, &mut self.zinb, start, active, &mut best);

        let few = FEW_POSITIVES * batch.layout.n_columns() as f64;
        let doubtful = active & self.zinb.n_positives.simd_le(few);
        if !batch.layout.is_one_way() && doubtful.any_true() {
            let start = Point::new(&self.nb.rates, inflated);
            self.ascent.climb(simd, &mut self.zinb, start, doubtful, &mut best);
            let narrow = batch.layout.n_columns() <= WIDEST_FOR_RANDOM_STARTS;
            for seed in 0..RANDOM_STARTS * u64::from(narrow) {
                let start = Point::new(&self.rates_of_positives(simd, batch, Some(seed)), inflated);
                self.ascent.climb(simd, &mut self.zinb, start, doubtful, &mut best);
            }
        }
        best
    }

    /// Rates that ignore the zeros, but for those that the design separates. With a `seed`, each
    /// pattern of zeros pulls them far up or far down.
    #[simd]
    fn rates_of_positives(&mut self, simd: S, batch: &Batch<S>, seed: Option<u64>) -> Vec<V<S>> {
        let zero = splat(simd, 0.);
        let (mut weights, mut rates) = (batch.totals().to_vec(), batch.totals().to_vec());
        let mut overall = zero;
        for (pattern, (weight, rate)) in weights.iter_mut().zip(&mut rates).enumerate() {
            let (mut found, mut depth) = (zero, zero);
            for row in self.zinb.positives(pattern) {
                found += row.y.min(1.);
                depth += row.size;
            }
            (*weight, *rate) = (found, keep(found.simd_gt(0.), ln(*rate / depth)));
            overall += found * *rate;
        }
        // Unless they pull, patterns of zeros settle only the coefficients that the others leave
        // open.
        overall /= self.zinb.n_positives.max(1.);
        let mut noise = seed.map(|seed| stream(seed, &[]));
        let pull = if seed.is_some() { 0.1 } else { 1e-6 };
        for (weight, rate) in weights.iter_mut().zip(&mut rates) {
            let shift = noise.as_mut().map_or(0., |noise| if noise.random() { 5. } else { -10. });
            *rate = weight.simd_gt(0.).select(*weight * *rate, pull * (overall + shift));
            *weight = weight.max(pull);
        }
        self.ascent.equations.factorise(simd, &weights);
        self.ascent.equations.project(simd, &mut rates);
        for (rate, nb) in rates.iter_mut().zip(&self.nb.rates) {
            *rate = keep(nb.simd_gt(0.), exp(*rate));
        }
        rates
    }

    /// Where the interpolated zeros of a compressed batch are not to be trusted. Below φ = 1 a
    /// zero's term turns from the NB's to `ln π` more sharply than the nodes are spaced for, once
    /// its mean is large enough to get there.
    #[inline(always)]
    fn is_sharp(&self, point: &Point<S>) -> Mask<S> {
        let (phi, inflation) = self.zinb.natural(point);
        let mut large = Mask::splat(phi.simd, false);
        for (&log_rate, &log_size) in point.log_rates.iter().zip(&self.ascent.log_sizes) {
            large |= (log_rate + log_size).simd_gt(0.);
        }
        large & phi.simd_lt(1.) & inflation.simd_gt(1e-12)
    }
}
