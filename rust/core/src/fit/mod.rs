//! The one fitter: Newton's method on the rates and the dispersion, in eight lanes at once.
//!
//! It steps in the patterns' log rates, always within the span of the design, and so never needs
//! the coefficients. A lane that has converged stops changing.

mod coefficients;
mod floor;
pub mod likelihood;
pub mod normal_equations;
mod partial;
pub(crate) mod step;
pub mod sums;

use likelihood::Likelihood;
use normal_equations::{NormalEquations, dot};
use step::{LEAP, Leash, dispersion_step};
use sums::{DispersionSums, PatternSums, Slope};

use crate::Layout;
use crate::batch::{Batch, mean};
use crate::lanes::*;

/// Newton's method converges quadratically, so a last step below this leaves an error near 1e-7.
pub const RESAMPLE_TOLERANCE: f64 = 3e-4;
/// For the fits that users see.
pub const TIGHT_TOLERANCE: f64 = 1e-6;
/// Enough to tell whether a climb is heading for a maximum that is already known.
const ROUGH_TOLERANCE: f64 = 0.05;
/// Above the estimate for one count of 2^53 among a million zeros.
pub const MAX_PHI: f64 = 1e8;
const MAX_ITERATIONS: usize = 200;
/// What stands in for no reads where a coefficient needs their logarithm.
const NO_READS: f64 = 1e-8;

/// How a fit treats the dispersion.
#[derive(Clone, Copy)]
pub enum Dispersion<'a, S: Simd> {
    /// Held at one value for all patterns (a slice of one), or at one for each pattern.
    Fixed(&'a [V<S>]),
    /// Estimated by maximum likelihood.
    Ml,
    /// Estimated by Cox and Reid's adjusted profile likelihood.
    Apl,
}

/// The dispersion of `pattern`, out of one value for all patterns or one for each.
#[inline(always)]
pub fn of_pattern<T: Copy>(phi: &[T], pattern: usize) -> T {
    phi[pattern.min(phi.len() - 1)]
}

pub struct Fitter<'a, S: Simd> {
    layout: &'a Layout,
    /// The rate of each pattern: 0 where the design separates its zeros. A fit starts from these,
    /// so they must lie in the span of the design, and be above 0 in patterns that have reads.
    pub rates: Vec<V<S>>,
    /// The estimated dispersion, and where its estimation starts.
    pub phi: V<S>,
    /// In fits at a fixed dispersion and in their information, a mean below this counts as this.
    pub least_mean: Option<V<S>>,
    /// The log rates since [`Self::start`], which stay finite and in the span where a rate is 0.
    log_rates: Vec<V<S>>,
    sums: Vec<PatternSums<S>>,
    /// Newton's step in each log rate at fixed φ, and how each fitted log rate moves with φ.
    steps: Vec<V<S>>,
    drifts: Vec<V<S>>,
    last_steps: Vec<V<S>>,
    weights: Vec<V<S>>,
    equations: NormalEquations<'a, S>,
}

impl<'a, S: Simd> Fitter<'a, S> {
    pub fn new(simd: S, layout: &'a Layout) -> Self {
        let zeros = vec![splat(simd, 0.); layout.n_patterns()];
        Self {
            layout,
            phi: splat(simd, 0.),
            least_mean: None,
            sums: vec![PatternSums::new(simd); layout.n_patterns()],
            equations: NormalEquations::new(simd, layout),
            rates: zeros.clone(),
            log_rates: zeros.clone(),
            steps: zeros.clone(),
            drifts: zeros.clone(),
            last_steps: zeros.clone(),
            weights: zeros,
        }
    }

    /// Sets starting rates from the counts alone, for a dispersion of about `phi`.
    #[simd]
    pub fn start(&mut self, simd: S, batch: &Batch<S>, phi: V<S>) {
        self.phi = phi;
        // A sixth of a read keeps a zero's logarithm finite. With no reads, the start is the fit.
        let prior = batch.reads().simd_gt(0.).select(splat(simd, 1. / 6.), splat(simd, NO_READS));
        for (pattern, &reads) in batch.totals().iter().enumerate() {
            let depth = batch.depth(pattern);
            if self.layout.is_one_way() {
                self.rates[pattern] = keep(reads.simd_gt(0.), reads / depth);
            } else {
                // Weighted least squares on the logs.
                let (reads, samples) = (reads + prior, self.layout.pattern(pattern).len() as f64);
                let weight = reads / (phi / samples).mul_add(reads, 1.);
                self.weights[pattern] = keep(depth.simd_gt(0.), weight);
                self.log_rates[pattern] = keep(depth.simd_gt(0.), weight * ln(reads / depth));
            }
        }
        if !self.layout.is_one_way() {
            self.equations.factorise(simd, &self.weights);
            self.equations.project(simd, &mut self.log_rates);
            for (rate, &log_rate) in self.rates.iter_mut().zip(&self.log_rates) {
                *rate = exp(log_rate);
            }
        }
    }

    /// As [`Self::start`], with a dispersion from the counts' variance about those rates.
    #[simd]
    pub fn start_by_moments(&mut self, simd: S, batch: &Batch<S>) {
        self.start(simd, batch, splat(simd, 0.5));
        let (mut excess, mut squares) = (splat(simd, 0.), splat(simd, 1e-300));
        for (pattern, &rate) in self.rates.iter().enumerate() {
            let (rows, zeros) = batch.pattern(pattern);
            for row in rows {
                let mu = mean(rate, row.size);
                let weight = 1. / ((mu + 1.) * (mu + 1.));
                excess += (row.y - mu).mul_sub(row.y - mu, row.y) * weight;
                squares += mu * mu * weight;
            }
            for node in zeros {
                let mu = mean(rate, node.size);
                let square = node.weight * mu * mu / ((mu + 1.) * (mu + 1.));
                (excess, squares) = (excess + square, squares + square);
            }
        }
        self.phi = (excess / squares).max(0.).min(self.layout.n_samples() as f64);
    }

    /// Sets every lane to the same starting values, such as those that generated a resample.
    #[inline(always)]
    pub fn start_at(&mut self, rates: &[f64], phi: f64) {
        let simd = self.phi.simd;
        self.phi = splat(simd, phi);
        for (vector, &rate) in self.rates.iter_mut().zip(rates) {
            *vector = splat(simd, rate);
        }
    }

    /// Climbs from the current values to a maximum, until a step changes no parameter by more than
    /// the fraction `tolerance`. Returns the lanes that got there.
    #[simd]
    pub fn fit(
        &mut self,
        simd: S,
        batch: &Batch<S>,
        dispersion: Dispersion<S>,
        tolerance: f64,
    ) -> Mask<S> {
        if let Dispersion::Fixed(phi) = dispersion
            && self.least_mean.is_some()
        {
            return self.fit_floored(simd, batch, phi, tolerance);
        }
        let zero = splat(simd, 0.);
        let reads = batch.reads();
        let mut active = reads.simd_gt(0.);
        self.separate_empty_blocks(simd, batch, active);
        self.phi = keep(active, self.phi);
        // Derivatives at φ = 0 are taken here, where φμ < 1e-7 and they still have their digits.
        let floor = 1e-7 / (reads + 1.);
        let (mut rate_leash, mut phi_leash) = (Leash::new(simd), Leash::new(simd));
        self.last_steps.fill(zero);

        for iteration in 0..MAX_ITERATIONS {
            let phi = [self.phi.max(floor)];
            let (mut phi_step, mut settled) = (zero, active);
            let phi_of_patterns =
                if let Dispersion::Fixed(fixed) = dispersion { fixed } else { &phi };
            if matches!(dispersion, Dispersion::Fixed(_)) || iteration == 0 {
                // A first, cheap step in the rates alone saves one in all parameters.
                self.sum_at(simd, batch, phi_of_patterns);
                self.solve(simd, phi_of_patterns, iteration == 0);
                if iteration == 0 && !self.layout.is_one_way() {
                    self.level_blocks(simd);
                }
                settled &= Mask::splat(simd, matches!(dispersion, Dispersion::Fixed(_)));
            } else {
                let adjusted = matches!(dispersion, Dispersion::Apl);
                let slope = self.profile(simd, batch, phi[0], adjusted);
                let scale = phi[0] + self.poisson_scale(phi[0]);
                let (step, size) =
                    dispersion_step(slope, self.phi, scale, &mut phi_leash, iteration);
                settled &= size.simd_lt(tolerance);
                // The profile is a linear guess, and no guide while the rates are far off.
                phi_step = keep(active & self.reach(batch).simd_lt(1.), step);
                let moved = self.phi + phi_step;
                self.phi = keep(moved.simd_gt(floor), moved);
            }
            let moves = (active, settled, phi_step);
            let leash = (&mut rate_leash, iteration);
            active &= !self.advance(simd, batch, phi_of_patterns, moves, leash, tolerance);
            if active.all_false() {
                break;
            }
        }
        !active
    }

    /// Sets the rates of blocks without reads to 0 at once, where Newton's steps would creep there,
    /// and all rates in the lanes that are not `active`.
    #[inline(always)]
    fn separate_empty_blocks(&mut self, simd: S, batch: &Batch<S>, active: Mask<S>) {
        for block in &self.layout.basis_columns()[..self.layout.n_blocks()] {
            let empty = active & dot(simd, block, batch.totals()).simd_eq(0.);
            if empty.any_true() {
                let new = empty & self.rates[block[0].0].simd_gt(0.);
                for &(pattern, _) in block {
                    self.rates[pattern] = keep(!empty, self.rates[pattern]);
                    self.log_rates[pattern] -= keep(new, splat(simd, LEAP));
                }
            }
        }
        if active.any_false() {
            for rate in &mut self.rates {
                *rate = keep(active, *rate);
            }
        }
    }

    /// Fits from the counts alone. The likelihood can have one maximum near the Poisson limit and
    /// another far from it, so this climbs from both sides and keeps the higher.
    #[simd]
    pub fn fit_thoroughly(
        &mut self,
        simd: S,
        batch: &Batch<S>,
        dispersion: Dispersion<S>,
    ) -> Mask<S> {
        if let Dispersion::Fixed(phi) = dispersion {
            self.start(simd, batch, phi[0]);
            return self.fit(simd, batch, dispersion, TIGHT_TOLERANCE);
        }
        let adjusted = matches!(dispersion, Dispersion::Apl);
        self.start(simd, batch, splat(simd, 0.));
        let mut converged = self.fit(simd, batch, dispersion, TIGHT_TOLERANCE);
        let mut best = (self.phi, self.rates.clone(), self.log_rates.clone());
        // A descent from far above can jump a low hill beside the Poisson limit.
        let far = self.phi.mul_add(4., 2.);
        for (start, needed) in [(far, Mask::splat(simd, true)), (far * 0.01, self.phi.simd_eq(0.))]
        {
            if needed.all_false() {
                continue;
            }
            self.start(simd, batch, start);
            self.fit(simd, batch, dispersion, ROUGH_TOLERANCE);
            let elsewhere = (self.phi - best.0).abs().simd_gt(ROUGH_TOLERANCE * best.0);
            let wanted = needed & (elsewhere | !converged);
            if wanted.all_false() {
                continue;
            }
            let arrived = self.fit(simd, batch, dispersion, TIGHT_TOLERANCE);
            let height = self.likelihood(simd, batch, &[self.phi], adjusted);
            std::mem::swap(&mut self.rates, &mut best.1);
            let best_height = self.likelihood(simd, batch, &[best.0], adjusted);
            std::mem::swap(&mut self.rates, &mut best.1);
            let better = wanted & arrived & (!converged | height.simd_gt(best_height + 1e-9));
            best.0 = better.select(self.phi, best.0);
            for pattern in 0..self.rates.len() {
                best.1[pattern] = better.select(self.rates[pattern], best.1[pattern]);
                best.2[pattern] = better.select(self.log_rates[pattern], best.2[pattern]);
            }
            converged |= better;
        }
        (self.phi, self.rates, self.log_rates) = best;
        converged
    }

    /// The derivatives in φ (which must be positive) of the likelihood profiled over the rates,
    /// exact to first order in the rates' distance from their fit. With `adjusted`, those of Cox
    /// and Reid's; the adjustment's curvature is then approximate.
    #[simd]
    pub fn profile(&mut self, simd: S, batch: &Batch<S>, phi: V<S>, adjusted: bool) -> Slope<S> {
        let mut total = DispersionSums::new(phi);
        for (pattern, sums) in self.sums.iter_mut().enumerate() {
            *sums = total.add(batch.pattern(pattern), self.rates[pattern]);
            self.drifts[pattern] = -sums.cross;
        }
        let mut slope = total.finish();
        self.solve(simd, &[phi], false);
        self.equations.project(simd, &mut self.drifts);
        for ((sums, &step), &drift) in self.sums.iter().zip(&self.steps).zip(&self.drifts) {
            slope.score -= sums.cross * step;
            slope.curvature += sums.cross * drift;
        }
        if adjusted {
            self.adjust(simd, phi, &mut slope);
        }
        slope
    }

    /// Adds the derivatives of Cox and Reid's adjustment, as the log rates follow their drifts.
    #[inline(always)]
    fn adjust(&mut self, simd: S, phi: V<S>, slope: &mut Slope<S>) {
        self.factorise_information(simd);
        for (pattern, row) in self.layout.basis().iter().enumerate() {
            let PatternSums { weight, squares, .. } = self.sums[pattern];
            let loss = squares - (weight - phi * squares) * self.drifts[pattern];
            let score = 0.5 * loss * self.equations.variance(simd, row);
            slope.score += score;
            // Exact where the weights that bear on a coefficient fall in proportion.
            slope.curvature += score * loss / weight.max(1e-300);
        }
    }

    /// The log-likelihood at the current rates, less [`likelihood::saturated_poisson`]; with
    /// `adjusted`, less half the log-determinant of the rates' information as well.
    #[simd]
    pub fn likelihood(&mut self, simd: S, batch: &Batch<S>, phi: &[V<S>], adjusted: bool) -> V<S> {
        let mut height = splat(simd, 0.);
        let patterns_each = self.rates.len() / phi.len();
        for (group, &phi) in phi.iter().enumerate() {
            let mut likelihood = Likelihood::new(phi);
            for pattern in group * patterns_each..(group + 1) * patterns_each {
                likelihood.add(batch.pattern(pattern), self.rates[pattern]);
            }
            height += likelihood.finish();
        }
        if adjusted {
            height -= 0.5 * self.information(batch, phi).ln_determinant(simd);
        }
        height
    }

    /// The expected information for the coefficients of the basis, at the current rates.
    pub fn information(&mut self, batch: &Batch<S>, phi: &[V<S>]) -> &mut NormalEquations<'a, S> {
        self.sum_at(batch.simd, batch, phi);
        self.factorise_information(batch.simd);
        &mut self.equations
    }

    #[simd]
    fn sum_at(&mut self, _: S, batch: &Batch<S>, phi: &[V<S>]) {
        for (pattern, sums) in self.sums.iter_mut().enumerate() {
            let (counts, rate, phi) =
                (batch.pattern(pattern), self.rates[pattern], of_pattern(phi, pattern));
            *sums = if let Some(least) = self.least_mean {
                PatternSums::floored(counts.0, rate, phi, least)
            } else {
                PatternSums::of(counts, rate, phi)
            };
        }
    }

    #[inline(always)]
    fn factorise_information(&mut self, simd: S) {
        for (weight, sums) in self.weights.iter_mut().zip(&self.sums) {
            *weight = sums.weight;
        }
        self.equations.factorise(simd, &self.weights);
    }
}
