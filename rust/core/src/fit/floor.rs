//! The fit at which reweighted least squares settles when it counts a low mean as a fixed floor.
//!
//! That is no maximum of the likelihood, but in sparse tables it decides DESeq2's p-values. Its
//! score still falls as a log rate rises, so the fit is unique, and finite for a group of zeros.

use super::likelihood::Likelihood;
use super::normal_equations::dot;
use super::step::Leash;
use super::sums::PatternSums;
use super::{Fitter, MAX_ITERATIONS, TIGHT_TOLERANCE};
use crate::batch::{Batch, Row, mean};
use crate::lanes::*;

/// DESeq2 1.38 gives up reweighting when a coefficient passes this, nearly always in the first step.
const DIVERGED: f64 = 30.;
/// Its first step starts from the logs of the normalised counts plus this.
const PSEUDOCOUNT: f64 = 0.1;
/// It then maximises the likelihood under a faint ridge. That leaves a group of zeros about where
/// this floor does, at a log₂ fold change above 20, and changes nothing else.
const FAINT_FLOOR: f64 = 1.5e-5;

impl<S: Simd> Fitter<'_, S> {
    /// Fits from the counts alone as DESeq2 does, for size factors of about 1. The information is
    /// afterwards that of the floor `least`, whether or not the fit kept to it. Returns the lanes
    /// that converged, and DESeq2's version of [`Self::likelihood`].
    #[simd]
    pub fn fit_as_deseq2(
        &mut self,
        simd: S,
        batch: &Batch<S>,
        phi: V<S>,
        least: f64,
    ) -> (Mask<S>, V<S>) {
        let least = splat(simd, least);
        let diverged = self.diverges(simd, batch, phi, least);
        self.least_mean = Some(diverged.select(least.min(FAINT_FLOOR), least));
        self.start(simd, batch, phi);
        let converged = self.fit_floored(simd, batch, &[phi], TIGHT_TOLERANCE);
        self.least_mean = Some(least);
        // Its likelihood has the floor just where its fit did not.
        let mut likelihood = Likelihood::new(phi);
        for (&Row { y, size }, &pattern) in batch.rows().iter().zip(self.layout.patterns()) {
            let mu = mean(self.rates[pattern], size).max(keep(diverged & size.simd_gt(0.), least));
            likelihood.add((&[Row { y, size: mu }], &[]), splat(simd, 1.));
        }
        (converged, likelihood.finish())
    }

    /// The lanes in which DESeq2's first step leads out of bounds.
    #[inline(always)]
    fn diverges(&mut self, simd: S, batch: &Batch<S>, phi: V<S>, least: V<S>) -> Mask<S> {
        for (pattern, (sum, weight)) in self.steps.iter_mut().zip(&mut self.weights).enumerate() {
            let mut logs = LogSum::new(simd);
            *weight = splat(simd, 0.);
            for row in batch.pattern(pattern).0 {
                let used = row.size.simd_gt(0.);
                logs.add(used.select(row.y / row.size + PSEUDOCOUNT, splat(simd, 1.)));
                logs.rescale();
                *weight += keep(used, splat(simd, 1.));
            }
            *sum = logs.total();
        }
        self.equations.factorise(simd, &self.weights);
        self.equations.project(simd, &mut self.steps);
        for (pattern, (value, weight)) in self.steps.iter_mut().zip(&mut self.weights).enumerate() {
            let sums = PatternSums::floored(batch.pattern(pattern).0, exp(*value), phi, least);
            (*value, *weight) = (sums.weight.mul_add(*value, sums.score), sums.weight);
        }
        self.equations.factorise(simd, &self.weights);
        let (in_basis, mut largest) = (self.equations.solve(simd, &self.steps), splat(simd, 0.));
        for contrast in self.layout.contrasts() {
            largest = largest.max(dot(simd, contrast, in_basis).abs());
        }
        largest.simd_gt(DIVERGED)
    }

    /// As [`Self::fit`] at fixed dispersions, with means held above [`Self::least_mean`]. The batch
    /// must be full, since the kink at the floor defeats the interpolation of compressed zeros.
    #[simd]
    pub(super) fn fit_floored(
        &mut self,
        simd: S,
        batch: &Batch<S>,
        phi: &[V<S>],
        tolerance: f64,
    ) -> Mask<S> {
        let (zero, mut leash) = (splat(simd, 0.), Leash::new(simd));
        let mut active = batch.reads().simd_gt(0.);
        for (pattern, rate) in self.rates.iter_mut().enumerate() {
            // A group of zeros comes at a rate of 0, from which no step in its logarithm leads.
            let low = 1. / batch.depth(pattern).max(1e-300);
            *rate = keep(active, rate.simd_gt(0.).select(*rate, low));
        }
        self.last_steps.fill(zero);
        for iteration in 0..MAX_ITERATIONS {
            self.sum_at(simd, batch, phi);
            self.solve(simd, phi, iteration == 0);
            let (mut reach, mut agreement) = (zero, zero);
            for ((step, sums), &last) in self.steps.iter().zip(&self.sums).zip(&self.last_steps) {
                reach = reach.max(step.abs());
                agreement = sums.score.mul_add(last, agreement);
            }
            let length = leash.allow(reach, agreement.simd_lt(0.), iteration);
            let stretch = keep(active, (length / reach).min_precise(splat(simd, 1.)));
            for pattern in 0..self.steps.len() {
                let step = stretch * self.steps[pattern];
                self.rates[pattern] *= exp(step);
                self.log_rates[pattern] += step;
                self.last_steps[pattern] = step;
            }
            active &= reach.simd_ge(tolerance);
            if active.all_false() {
                break;
            }
        }
        !active
    }
}
