//! Differences of log-gamma, digamma and trigamma between `y + r` and `r`, without cancellation.
//!
//! Each is Stirling's series at `y + r'`, with its leading terms left to the caller, who merges
//! them with the terms that they cancel against. `r'` is `r`, or `r + 6` where `r` is too small
//! for the series; the six skipped terms then cost one division.

use crate::lanes::*;

/// From here up, Stirling's series is good to 1e-13 in the terms kept below.
pub const SHIFT: f64 = 6.;

/// `ln Γ(x) - (x - 1/2) ln x + x - ln √(2π)`, from `1 / x`.
#[inline(always)]
pub fn ln_gamma_tail<S: Simd>(inverse: V<S>) -> V<S> {
    let terms = [1. / 12., -1. / 360., 1. / 1260., -1. / 1680., 1. / 1188., -691. / 360360.];
    inverse * polynomial(inverse * inverse, terms)
}

/// `ψ(x) - ln x + 1 / 2x`, from `1 / x²`.
#[inline(always)]
pub fn digamma_tail<S: Simd>(square: V<S>) -> V<S> {
    let terms = [-1. / 12., 1. / 120., -1. / 252., 1. / 240., -1. / 132., 691. / 32760., -1. / 12.];
    square * polynomial(square, terms)
}

/// `ψ'(x) - 1 / x - 1 / 2x²`, from `1 / x`. It only steers Newton's steps, so 1e-8 will do.
#[inline(always)]
pub fn trigamma_tail<S: Simd>(inverse: V<S>) -> V<S> {
    let square = inverse * inverse;
    inverse * square * polynomial(square, [1. / 6., -1. / 30., 1. / 42., -1. / 30.])
}

/// The six terms from `x` to `x + 5`. They pair up into `u`, `u + 4`, `u + 6` with `u = x (x + 5)`.
pub struct Skipped<S: Simd> {
    pub product: V<S>,
    /// `Σ 1 / (x + j)`.
    pub inverses: V<S>,
    /// `Σ 1 / (x + j)²`.
    pub squares: V<S>,
}

impl<S: Simd> Skipped<S> {
    #[inline(always)]
    pub fn at(x: V<S>) -> Self {
        let u = x * (x + 5.);
        let product = u * (u + 10.).mul_add(u, 24.);
        let inverse = 1. / product;
        let first = u.mul_add(3., 20.).mul_add(u, 24.) * inverse;
        let second = first.mul_add(first, u.mul_add(-6., -20.) * inverse);
        let slope = x.mul_add(2., 5.);
        let squares = (slope * slope).mul_sub(second, first + first);
        Self { product, inverses: slope * first, squares }
    }
}

/// A positive dispersion with all that depends on it alone.
pub struct Shape<S: Simd> {
    pub phi: V<S>,
    pub r: V<S>,
    /// The lanes in which `r' = r + 6`.
    pub shifted: Mask<S>,
    /// `r'`.
    pub base: V<S>,
    /// `1 / r'`.
    pub inverse_base: V<S>,
    /// `1 / r' - phi`: exactly 0 without the shift.
    pub gap: V<S>,
    pub digamma_tail: V<S>,
    pub skipped: Skipped<S>,
}

impl<S: Simd> Shape<S> {
    #[inline(always)]
    pub fn new(phi: V<S>) -> Self {
        let r = 1. / phi;
        let shifted = r.simd_lt(SHIFT);
        let base = shifted.select(r + SHIFT, r);
        let inverse_base = 1. / base;
        Self {
            phi,
            r,
            shifted,
            base,
            inverse_base,
            gap: keep(shifted, inverse_base - phi),
            digamma_tail: digamma_tail(inverse_base * inverse_base),
            skipped: Skipped::at(r),
        }
    }

    /// The score for `r` of one count: `ψ(y + r) - ψ(r) - ln(1 + φμ) + (μ - y) / (r + μ)`.
    /// `damping` is `1 / (1 + φμ)`.
    #[inline(always)]
    pub fn score(&self, y: V<S>, mu: V<S>, damping: V<S>) -> V<S> {
        let inverse = 1. / (y + self.base);
        let excess = y * self.gap * damping;
        let z = (self.phi * damping).mul_add(y - mu, excess);
        let mut score = ln_less_linear(y.mul_add(self.inverse_base, 1.) * damping, z) + excess;
        score += (y * inverse)
            .mul_add(0.5 * self.inverse_base, digamma_tail(inverse * inverse) - self.digamma_tail);
        if self.shifted.any_true() {
            score -= keep(self.shifted, Skipped::at(y + self.r).inverses - self.skipped.inverses);
        }
        score
    }
}
