//! The user's coefficients and their standard errors, from a fit of the rates.

use super::normal_equations::dot;
use super::{Fitter, NO_READS};
use crate::basis::Sparse;
use crate::batch::Batch;
use crate::lanes::*;

impl<S: Simd> Fitter<'_, S> {
    /// The user's coefficients after [`Self::start`] and a fit. Where a rate is 0 they are infinite
    /// in truth, and here merely large, as in any GLM software.
    #[simd]
    pub fn coefficients(&mut self, simd: S, batch: &Batch<S>, coefficients: &mut [V<S>]) {
        if self.layout.is_one_way() {
            for (pattern, log_rate) in self.log_rates.iter_mut().enumerate() {
                let (rate, depth) = (self.rates[pattern], batch.depth(pattern));
                *log_rate = ln(rate.simd_gt(0.).select(rate, NO_READS / depth.max(1e-8)));
            }
        }
        self.weights.fill(splat(simd, 1.));
        self.equations.factorise(simd, &self.weights);
        let in_basis = self.equations.solve(simd, &self.log_rates);
        for (coefficient, contrast) in coefficients.iter_mut().zip(self.layout.contrasts()) {
            *coefficient = dot(simd, contrast, in_basis);
        }
    }

    /// The standard errors of `contrasts` of the basis's coefficients, from the expected
    /// information. They are huge for a contrast that depends on separated zeros.
    #[simd]
    pub fn standard_errors(
        &mut self,
        simd: S,
        batch: &Batch<S>,
        phi: &[V<S>],
        contrasts: &[Sparse],
        errors: &mut [V<S>],
    ) {
        self.sum_at(simd, batch, phi);
        let mut least = splat(simd, 1e-9);
        for sums in &self.sums {
            least = least.max(1e-11 * sums.weight);
        }
        for sums in &mut self.sums {
            sums.weight = sums.weight.simd_gt(0.).select(sums.weight, least);
        }
        self.factorise_information(simd);
        for (error, contrast) in errors.iter_mut().zip(contrasts) {
            *error = self.equations.variance(simd, contrast).sqrt();
        }
    }
}
