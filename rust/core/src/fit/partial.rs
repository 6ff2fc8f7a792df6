//! Derivatives in φ for models that tie it to something else: to a pattern's mean, or to means that
//! were fixed beforehand.

use super::sums::{DispersionSums, PatternSums, Slope};
use super::{Fitter, of_pattern};
use crate::batch::Batch;
use crate::lanes::*;

impl<S: Simd> Fitter<'_, S> {
    /// As [`Self::profile`], for each pattern's own dispersion. The curvatures are approximate.
    #[simd]
    pub fn profile_patterns(
        &mut self,
        simd: S,
        batch: &Batch<S>,
        phi: &[V<S>],
        adjusted: bool,
        slopes: &mut [Slope<S>],
    ) {
        for (pattern, (sums, slope)) in self.sums.iter_mut().zip(slopes.iter_mut()).enumerate() {
            let mut total = DispersionSums::new(of_pattern(phi, pattern));
            *sums = total.add(batch.pattern(pattern), self.rates[pattern]);
            *slope = total.finish();
        }
        self.factorise_information(simd);
        let half = if adjusted { 0.5 } else { 0. };
        for (pattern, (row, slope)) in self.layout.basis().iter().zip(slopes.iter_mut()).enumerate()
        {
            let PatternSums { weight, cross, squares, .. } = self.sums[pattern];
            let variance = self.equations.variance(simd, row);
            let adjustment = half * variance * squares;
            slope.score += adjustment;
            slope.curvature += adjustment * squares / weight.max(1e-300) - cross * cross * variance;
            // How the adjustment falls with this pattern's log rate.
            self.drifts[pattern] = half * variance * (weight - of_pattern(phi, pattern) * squares);
        }
        self.solve(simd, phi, false);
        self.equations.project(simd, &mut self.drifts);
        for (pattern, slope) in slopes.iter_mut().enumerate() {
            slope.score += self.sums[pattern].cross * (self.drifts[pattern] - self.steps[pattern]);
        }
    }

    /// The derivatives in φ of the likelihood, adjusted or not, at means that are held at the
    /// batch's size factors.
    #[simd]
    pub fn held_slope(&mut self, simd: S, batch: &Batch<S>, phi: V<S>, adjusted: bool) -> Slope<S> {
        let mut total = DispersionSums::new(phi);
        for (pattern, sums) in self.sums.iter_mut().enumerate() {
            *sums = total.add(batch.pattern(pattern), splat(simd, 1.));
        }
        let mut slope = total.finish();
        if adjusted {
            self.drifts.fill(splat(simd, 0.));
            self.adjust(simd, phi, &mut slope);
        }
        slope
    }
}
