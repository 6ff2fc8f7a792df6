//! Newton's steps, and what keeps them safe far from the maximum.

use super::sums::{CellSums, Slope};
use super::{Fitter, MAX_PHI, of_cell};
use crate::batch::Batch;
use crate::lanes::*;

/// The longest step: in a log rate, or as the fraction by which a parameter grows.
const LONGEST: f64 = 3.;
/// Nearly every fit is done by this iteration; only after it does turning back shorten a leash.
const PATIENCE: usize = 5;
/// A zero that the design separates falls by about 1 in log rate at each step, for ever.
const ESCAPING: f64 = -0.3;

/// A bound on the step that shrinks when steps turn back and grows when they go on. It ends the
/// cycles that Newton's method can fall into, without evaluating the likelihood.
pub(crate) struct Leash<S: Simd> {
    length: V<S>,
    last_step: V<S>,
}

impl<S: Simd> Leash<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self { length: splat(simd, LONGEST), last_step: splat(simd, 0.) }
    }

    /// `step`, cut to the leash.
    #[inline(always)]
    pub fn hold(&mut self, step: V<S>, iteration: usize) -> V<S> {
        self.allow(step, (step * self.last_step).simd_lt(0.), iteration);
        self.last_step
    }

    /// The length for a step of this size.
    #[inline(always)]
    fn allow(&mut self, step: V<S>, turned: Mask<S>, iteration: usize) -> V<S> {
        if iteration > PATIENCE {
            self.length =
                turned.select(0.5 * self.last_step.abs(), (1.5 * self.length).min(LONGEST));
        }
        self.last_step = step.abs().min(self.length).copysign(step);
        self.length
    }
}

/// The step in φ, and the size relative to `scale` that it would have off the leash.
///
/// This is Newton's method on `scale² × score`, which is linear in φ both for normal data and for
/// very dispersed gamma data, and which passes smoothly through φ = 0.
#[inline(always)]
pub(crate) fn dispersion_step<S: Simd>(
    slope: Slope<S>,
    phi: V<S>,
    scale: V<S>,
    leash: &mut Leash<S>,
    iteration: usize,
) -> (V<S>, V<S>) {
    // Where the curvature has the wrong sign, this takes the longest step uphill.
    let steepest = slope.score.abs() / LONGEST + 1e-300;
    let wanted = slope.score / (slope.curvature * scale - 2. * slope.score).max_precise(steepest);
    let wanted = wanted.max(-phi / scale).min((MAX_PHI - phi) / scale);
    let length = leash.allow(wanted, (wanted * leash.last_step).simd_lt(0.), iteration);
    (scale * wanted.max(-length / (length + 1.)).min(length), wanted.abs())
}

impl<S: Simd> Fitter<'_, S> {
    /// Newton's step in the log rates at fixed φ. A `cautious` one is no longer than Fisher's.
    #[simd]
    pub(super) fn solve(&mut self, simd: S, phi: &[V<S>], cautious: bool) {
        for (cell, sums) in self.sums.iter().enumerate() {
            let observed = of_cell(phi, cell).mul_add(sums.cross, sums.weight);
            let least = if cautious && !self.layout.is_one_way() { 1. } else { 1e-12 };
            self.weights[cell] = observed.max(least * sums.weight);
            self.steps[cell] = sums.score;
        }
        self.equations.factorise(simd, &self.weights);
        self.equations.project(simd, &mut self.steps);
    }

    /// About `1 / (1 + μ)`: the dispersion below which these counts look Poisson.
    #[inline(always)]
    pub(crate) fn poisson_scale(&self, phi: V<S>) -> V<S> {
        let (mut weight, mut squares) = (splat(phi.simd, 0.), splat(phi.simd, 0.));
        for sums in &self.sums {
            weight += sums.weight;
            squares += sums.squares;
        }
        let rest = (weight - phi * squares).max(0.);
        rest / (rest + squares)
    }

    /// The longest of the steps in the log rates. Zeros may fall as far as they like.
    #[inline(always)]
    pub(super) fn reach(&self, batch: &Batch<S>) -> V<S> {
        let mut reach = splat(batch.simd, 0.);
        for ((&step, rate), total) in self.steps.iter().zip(&self.rates).zip(batch.totals()) {
            reach = reach.max(total.simd_gt(0.).select(step.abs(), keep(rate.simd_gt(0.), step)));
        }
        reach
    }

    /// Moves the rates of the `active` lanes by their steps and by their drift over `phi_step`.
    /// Returns those of the `settled` lanes whose rates have converged too.
    #[simd]
    pub(super) fn advance(
        &mut self,
        simd: S,
        batch: &Batch<S>,
        phi: &[V<S>],
        (active, mut settled, phi_step): (Mask<S>, Mask<S>, V<S>),
        (leash, iteration): (&mut Leash<S>, usize),
        tolerance: f64,
    ) -> Mask<S> {
        let one_way = self.layout.is_one_way();
        let mut agreement = splat(simd, 0.);
        let mut any_escaping = Mask::splat(simd, false);
        let phi_moves = phi_step.simd_ne(0.);
        for cell in 0..self.steps.len() {
            let CellSums { score, weight, squares, .. } = self.sums[cell];
            let mut step = self.steps[cell];
            if one_way {
                // Halley's step in the rate itself: exact in the Poisson and in the gamma limit.
                step /= (1. - of_cell(phi, cell) * squares / weight * step).max_precise(0.125);
            }
            step += keep(phi_moves, self.drifts[cell] * phi_step);
            step = keep(active, step);
            self.steps[cell] = step;
            agreement = score.mul_add(self.last_steps[cell], agreement);
            // A zero with a tiny mean matters only as much as its residual, √μ.
            let empty = batch.totals()[cell].simd_eq(0.);
            let importance = empty.select(weight.min(1.), splat(simd, 1.));
            let escaping = empty & step.simd_lt(ESCAPING) & weight.simd_gt(0.);
            settled &= escaping | (step * step * importance).simd_lt(tolerance * tolerance);
            any_escaping |= escaping;
        }
        let reach = self.reach(batch);
        let length = leash.allow(reach, agreement.simd_lt(0.), iteration);
        let shrink = (length / reach).min_precise(1.);
        for cell in 0..self.steps.len() {
            let (rate, mut step) = (self.rates[cell], self.steps[cell]);
            if one_way {
                step = step.max(-length / (length + 1.)).min(length);
                self.rates[cell] = rate.mul_add(step, rate);
            } else {
                // All else is at rest while these zeros fall, so the design separates them.
                let separated = settled & step.simd_lt(ESCAPING) & batch.totals()[cell].simd_eq(0.);
                step *= shrink;
                self.rates[cell] = keep(rate.simd_gt(0.) & !separated, rate * exp(step));
                self.log_rates[cell] += step;
            }
            self.last_steps[cell] = step;
        }
        settled & !any_escaping
    }
}
