//! Derivatives in φ for models that tie it to something else: to a cell's mean, or to means that
//! were fixed beforehand.

use super::sums::{CellSums, DispersionSums, Slope};
use super::{Fitter, of_cell};
use crate::batch::Batch;
use crate::lanes::*;

impl<S: Simd> Fitter<'_, S> {
    /// As [`Self::profile`], for each cell's own dispersion. The curvatures are approximate.
    #[simd]
    pub fn profile_cells(
        &mut self,
        simd: S,
        batch: &Batch<S>,
        phi: &[V<S>],
        adjusted: bool,
        slopes: &mut [Slope<S>],
    ) {
        for (cell, (sums, slope)) in self.sums.iter_mut().zip(slopes.iter_mut()).enumerate() {
            let mut total = DispersionSums::new(of_cell(phi, cell));
            *sums = total.add(batch.cell(cell), self.rates[cell]);
            *slope = total.finish();
        }
        self.factorise_information(simd);
        let half = if adjusted { 0.5 } else { 0. };
        for (cell, (row, slope)) in self.layout.basis().iter().zip(slopes.iter_mut()).enumerate() {
            let CellSums { weight, cross, squares, .. } = self.sums[cell];
            let variance = self.equations.variance(simd, row);
            let adjustment = half * variance * squares;
            slope.score += adjustment;
            slope.curvature += adjustment * squares / weight.max(1e-300) - cross * cross * variance;
            // How the adjustment falls with this cell's log rate.
            self.drifts[cell] = half * variance * (weight - of_cell(phi, cell) * squares);
        }
        self.solve(simd, phi, false);
        self.equations.project(simd, &mut self.drifts);
        for (cell, slope) in slopes.iter_mut().enumerate() {
            slope.score += self.sums[cell].cross * (self.drifts[cell] - self.steps[cell]);
        }
    }

    /// The derivatives in φ of the likelihood, adjusted or not, at means that are held at the
    /// batch's size factors.
    #[simd]
    pub fn held_slope(&mut self, simd: S, batch: &Batch<S>, phi: V<S>, adjusted: bool) -> Slope<S> {
        let mut total = DispersionSums::new(phi);
        for (cell, sums) in self.sums.iter_mut().enumerate() {
            *sums = total.add(batch.cell(cell), splat(simd, 1.));
        }
        let mut slope = total.finish();
        if adjusted {
            self.drifts.fill(splat(simd, 0.));
            self.adjust(simd, phi, &mut slope);
        }
        slope
    }
}
