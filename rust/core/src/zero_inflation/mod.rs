//! Fits each feature by the NB, and by the zero-inflated NB (ZINB) with one inflation probability.

mod surface;

use surface::Zinb;

use crate::ascent::{Ascent, Point};
use crate::batch::{Batch, map_table, scatter};
use crate::fit::likelihood::{POISSON, saturated_poisson};
use crate::fit::{Dispersion, Fitter};
use crate::lanes::*;
use crate::{Counts, Job, Layout, Result};

/// The numbers that [`fit`] gives for each feature.
pub const WIDTH: usize = 8;
/// A gain in log-likelihood below this is within the error of the fits, and counts as none.
const NO_GAIN: f64 = 1e-6;

/// For each feature in turn: the NB's dispersion, log-likelihood, samples with a mean above 0, and
/// expected zeros among those; the ZINB's dispersion, inflation probability and gain in
/// log-likelihood; and 1 if both fits converged.
pub fn fit(counts: &Counts, layout: &Layout, job: &Job) -> Result<Vec<f64>> {
    dispatch!(Level::new(), simd => map_table(
        simd,
        (counts, layout),
        WIDTH,
        job,
        || Search::new(simd, layout),
        |search, batch, features, outputs| {
            scatter(&search.run(simd, batch, counts, features), outputs);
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
    ) -> [V<S>; WIDTH] {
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
            let exact = self.ascent.climb(simd, &mut self.zinb, best.clone(), sharp);
            best.adopt(sharp, &exact);
        }
        let (phi, inflation) = self.zinb.natural(&best);
        let gain = best.height - nb_height;
        let inflated = gain.simd_gt(NO_GAIN) & inflation.simd_gt(1e-12);
        [
            nb_phi,
            nb_height + saturated_poisson(simd, batch),
            live,
            expected_zeros,
            inflated.select(phi, nb_phi),
            keep(inflated, inflation),
            keep(inflated, gain),
            keep(nb_converged & best.converged, splat(simd, 1.)),
        ]
    }

    /// How many samples have a mean above 0 in the NB fit, and how many zeros it expects of them.
    #[simd]
    fn expect_zeros(&self, simd: S, batch: &Batch<S>) -> (V<S>, V<S>) {
        let phi = self.nb.phi.max(POISSON);
        let (mut live, mut expected, r) = (splat(simd, 0.), splat(simd, 0.), 1. / phi);
        for (cell, &rate) in self.nb.rates.iter().enumerate() {
            let (rows, nodes) = batch.cell(cell);
            for i in 0..rows.len() + nodes.len() {
                let (mu, weight) = match rows.get(i) {
                    Some(row) => (rate * row.size, splat(simd, 1.)),
                    None => (rate * nodes[i - rows.len()].size, nodes[i - rows.len()].weight),
                };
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
        let (nb_phi, own) = (self.nb.phi, self.rates_of_positives(simd, batch));
        let nb = &self.nb.rates;
        // The two extremes: the NB explains the zeros, or inflation explains them all.
        let mut starts = vec![
            Point::new(nb, self.zinb.parameters(nb_phi, 0.02 * zero_share)),
            Point::new(&own, self.zinb.parameters(splat(simd, 0.), zero_share)),
        ];
        if !batch.layout.is_one_way() {
            starts.push(Point::new(nb, self.zinb.parameters(splat(simd, 0.), zero_share)));
        }
        let mut best = starts[0].clone();
        for start in starts {
            let top = self.ascent.climb(simd, &mut self.zinb, start, active);
            best.adopt(top.height.simd_gt(best.height + 1e-7), &top);
        }
        best
    }

    /// Rates that ignore the zeros, but for those that the design separates.
    #[simd]
    fn rates_of_positives(&mut self, simd: S, batch: &Batch<S>) -> Vec<V<S>> {
        let zero = splat(simd, 0.);
        let (mut weights, mut rates) = (batch.totals().to_vec(), batch.totals().to_vec());
        let mut overall = zero;
        for (cell, (weight, rate)) in weights.iter_mut().zip(&mut rates).enumerate() {
            let (mut found, mut depth) = (zero, zero);
            for row in self.zinb.positives(cell) {
                found += row.y.min(1.);
                depth += row.size;
            }
            (*weight, *rate) = (found, keep(found.simd_gt(0.), ln(*rate / depth)));
            overall += found * *rate;
        }
        // Cells of zeros settle only the coefficients that the others leave open.
        overall /= self.zinb.n_positives.max(1.);
        for (weight, rate) in weights.iter_mut().zip(&mut rates) {
            *rate = weight.simd_gt(0.).select(*weight * *rate, 1e-6 * overall);
            *weight = weight.max(1e-6);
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
