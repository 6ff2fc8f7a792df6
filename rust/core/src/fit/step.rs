//! Newton's steps, and what keeps them safe far from the maximum.

use super::sums::{PatternSums, Slope};
use super::{Fitter, MAX_PHI, of_pattern};
use crate::batch::Batch;
use crate::lanes::*;

/// The longest step: in a log rate, or as the fraction by which a parameter grows.
const LONGEST: f64 = 3.;
/// The information changes by at most a factor e over a step of 1, so this one always climbs.
const SAFE: f64 = 0.5;
/// Nearly every fit is done by this iteration; only after it does turning back shorten a leash.
const PATIENCE: usize = 5;
/// By this iteration a fit with exact derivatives is all but done.
const SECANT_FROM: usize = 4;
/// Counts with this many times the variance of a Poisson hardly differ from gamma variates.
const GAMMA_LIKE: f64 = 30.;
/// A zero that the design separates falls by about 1 in log rate at each step, for ever.
const ESCAPING: f64 = -0.3;
/// Once all else is at rest, such zeros take this many steps at once.
pub const LEAP: f64 = 25.;
/// A zero's fitted mean below this is 0.
const VANISHED: f64 = 1e-9;

/// A bound on the step that shrinks when steps turn back and grows when they go on. It ends the
/// cycles that Newton's method can fall into, without evaluating the likelihood.
pub(crate) struct Leash<S: Simd> {
    length: V<S>,
    last_step: V<S>,
    /// For the dispersion: where it last was, and the slope there.
    last_slope: (V<S>, Slope<S>),
}

impl<S: Simd> Leash<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        let zero = splat(simd, 0.);
        let last_slope = (zero, Slope { score: zero, curvature: zero });
        Self { length: splat(simd, LONGEST), last_step: zero, last_slope }
    }

    /// `step`, cut to the leash.
    #[inline(always)]
    pub fn hold(&mut self, step: V<S>, iteration: usize) -> V<S> {
        self.allow(step, (step * self.last_step).simd_lt(0.), iteration);
        self.last_step
    }

    /// The length for a step of this size.
    #[inline(always)]
    pub fn allow(&mut self, step: V<S>, turned: Mask<S>, iteration: usize) -> V<S> {
        let moves = step.simd_ne(0.);
        if iteration > PATIENCE {
            let longer = moves.select(1.5 * self.length, self.length).min(LONGEST);
            self.length = turned.select(0.5 * self.last_step.abs(), longer);
        }
        self.last_step = moves.select(step.abs().min(self.length).copysign(step), self.last_step);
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
    let mut curvature = slope.curvature;
    let (last_phi, last) = std::mem::replace(&mut leash.last_slope, (phi, slope));
    if iteration >= SECANT_FROM {
        // An approximate curvature can be too small, which the change in the score then shows.
        let secant = (last.score - slope.score) / (phi - last_phi);
        let missing = secant - 0.5 * (curvature + last.curvature);
        let near = (phi - last_phi).abs().simd_lt(0.3 * scale) & phi.simd_ne(last_phi);
        curvature += keep(near, missing.max(0.).min(curvature.abs() + 2. / (scale * scale)));
    }
    // Where the curvature has the wrong sign, this takes the longest step uphill.
    let steepest = slope.score.abs() / LONGEST + 1e-300;
    let wanted = slope.score / (curvature * scale - 2. * slope.score).max_precise(steepest);
    let wanted = wanted.max(-phi / scale).min((MAX_PHI - phi) / scale);
    let length = leash.allow(wanted, (wanted * leash.last_step).simd_lt(0.), iteration);
    // A leash this short has bisected its way to the root.
    let size = wanted.abs().min(100. * length);
    // Far above the Poisson limit the counts are gamma variates, and a longer descent is safe.
    let left = 1. / (length + 1.);
    let left = left.min(GAMMA_LIKE * (scale - phi) / scale).max(left * left * left);
    (scale * wanted.max(left - 1.).min(length), size)
}

impl<S: Simd> Fitter<'_, S> {
    /// Newton's step in the log rates at fixed φ. A `cautious` one is no longer than Fisher's.
    #[simd]
    pub(super) fn solve(&mut self, simd: S, phi: &[V<S>], cautious: bool) {
        for (pattern, sums) in self.sums.iter().enumerate() {
            let observed = of_pattern(phi, pattern).mul_add(sums.cross, sums.weight);
            let least = if cautious && !self.layout.is_one_way() { 1. } else { 1e-12 };
            self.weights[pattern] = observed.max(least * sums.weight);
            self.steps[pattern] = sums.score;
        }
        self.equations.factorise(simd, &self.weights);
        self.equations.project(simd, &mut self.steps);
    }

    /// Replaces Newton's step in the level of each block by the ratio of its weighted counts to its
    /// weighted means, which is exact in the Poisson and in the gamma limit.
    #[simd]
    pub(super) fn level_blocks(&mut self, simd: S) {
        for block in &self.layout.basis_columns()[..self.layout.n_blocks()] {
            let [mut score, mut expected, mut used] = [splat(simd, 0.); 3];
            for &(pattern, _) in block {
                score += self.sums[pattern].score;
                expected += self.sums[pattern].weight;
                used += self.weights[pattern];
            }
            let ratio = (1. + score / expected).max_precise((-LONGEST).exp());
            let change = keep(expected.simd_gt(0.), ln(ratio) - score / used);
            for &(pattern, _) in block {
                self.steps[pattern] += change;
            }
        }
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
        for pattern in 0..self.steps.len() {
            let PatternSums { score, weight, squares, .. } = self.sums[pattern];
            let mut step = self.steps[pattern];
            if one_way {
                // Halley's step in the rate itself: exact in the Poisson and in the gamma limit.
                step /=
                    (1. - of_pattern(phi, pattern) * squares / weight * step).max_precise(0.125);
            }
            step += keep(phi_moves, self.drifts[pattern] * phi_step);
            step = keep(active, step);
            self.steps[pattern] = step;
            agreement = score.mul_add(self.last_steps[pattern], agreement);
            // A zero with a tiny mean matters only as much as its residual, √μ.
            let empty = batch.totals()[pattern].simd_eq(0.);
            let importance = empty.select(weight.min(1.), splat(simd, 1.));
            let falling = empty & step.simd_lt(ESCAPING);
            settled &= falling | (step * step * importance).simd_lt(tolerance * tolerance);
            any_escaping |= falling & weight.simd_gt(VANISHED);
        }
        let reach = self.reach(batch);
        let length = leash.allow(reach, agreement.simd_lt(0.), iteration).max(SAFE);
        let (done, leap) = (settled & !any_escaping, settled & any_escaping);
        let stretch = (length / reach).min_precise(leap.select(splat(simd, LEAP), splat(simd, 1.)));
        for pattern in 0..self.steps.len() {
            let (rate, mut step) = (self.rates[pattern], self.steps[pattern]);
            if one_way {
                step = step.max(-length / (length + 1.)).min(length);
                self.rates[pattern] = rate.mul_add(step, rate);
            } else {
                let vanished = self.sums[pattern].weight.simd_le(VANISHED);
                let separated = done & vanished & batch.totals()[pattern].simd_eq(0.);
                step *= stretch;
                let rate = rate * exp(step);
                // Further down, the inverse of a weight would overflow.
                self.rates[pattern] = keep(!separated & rate.simd_gt(1e-150), rate);
                self.log_rates[pattern] += step;
            }
            self.last_steps[pattern] = step;
        }
        done
    }
}
