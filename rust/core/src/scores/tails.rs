//! The NB's distribution function, and normal scores from it.

use std::f64::consts::TAU;

use crate::lanes::*;
use crate::special::{SHIFT, Skipped, ln_gamma_tail};

/// Tail probabilities are held above this, so that a wild count scores no more than six.
const LEAST_TAIL: f64 = 1e-9;
/// The continued fraction needs about `sqrt(r)` terms. Scores are all but linear from here on.
const LEAST_PHI: f64 = 1e-3;
const MOST_TERMS: usize = 100_000;
const TOLERANCE: f64 = 1e-7;
/// Over a narrower range of the normal, its mean is the middle to five digits.
const NARROW: f64 = 0.005;

pub struct Score<S: Simd> {
    /// The mean of a standard normal between the quantiles of `F(y - 1)` and `F(y)`.
    pub value: V<S>,
    /// How fast it falls as `ln μ` rises.
    pub slope: V<S>,
}

/// An NB with its mean left open.
pub struct Distribution<S: Simd> {
    r: V<S>,
    /// `ln Γ(r)`.
    ln_gamma: V<S>,
}

impl<S: Simd> Distribution<S> {
    #[inline(always)]
    pub fn new(phi: V<S>) -> Self {
        Self::of_size(1. / phi.max(LEAST_PHI))
    }

    #[inline(always)]
    pub fn of_size(r: V<S>) -> Self {
        let x = r + SHIFT;
        let stirling = (x - 0.5) * ln(x) - x + 0.5 * TAU.ln() + ln_gamma_tail(1. / x);
        Self { r, ln_gamma: stirling - ln(Skipped::at(r).product) }
    }

    /// Whether each count is in the upper tail, the probability beyond it there, and its own.
    #[inline(always)]
    pub fn tail(&self, y: V<S>, mu: V<S>) -> (Mask<S>, V<S>, V<S>) {
        let (r, mass) = (self.r, self.mass(y, mu));
        // Each count is reached from its nearer tail, where the fraction converges sooner.
        let (p, q) = (mu / (r + mu), r / (r + mu));
        let upper = (q * (y + r + 2.)).simd_gt(r + 1.) & y.simd_gt(0.);
        let (a, b, x) = (upper.select(y, r), upper.select(r, y), upper.select(p, q));
        let fraction = beta_fraction(a, b, x, y.simd_gt(0.));
        (upper, mass * upper.select(fraction - 1., fraction * y / r), mass)
    }

    #[inline(always)]
    pub fn score(&self, y: V<S>, mu: V<S>) -> Score<S> {
        let (r, mu) = (self.r, mu.max(1e-100));
        let (upper, beyond, mass) = self.tail(y, mu);
        let (low, high) = (clipped(beyond), clipped(beyond + mass));
        let (from, to) = (quantile(low), quantile(high));
        let mean = (density(from) - density(to)) / (high - low);
        let wide = (to - from).simd_gt(NARROW);
        let score = wide.select(mean, 0.5 * (from + to));
        // As ln μ rises, F(y - 1) and F(y) fall at these multiples of the mass.
        let falls = (y, (y + r) * mu / (r + mu));
        let (outer, inner) = (upper.select(falls.1, falls.0), upper.select(falls.0, falls.1));
        let half = 0.5 * (high - low) / density(score);
        let slope = wide.select(score - from, half) * outer + wide.select(to - score, half) * inner;
        Score { value: upper.select(-score, score), slope }
    }

    /// The variance of the score, which falls short of 1 as zeros tie.
    #[inline(always)]
    pub fn variance(&self, mu: V<S>) -> V<S> {
        let zero = clipped(exp(-self.r * ln_1p(mu / self.r)));
        let edge = quantile(zero);
        let height = density(edge);
        1. - zero + height * (edge + height / zero)
    }

    #[inline(always)]
    fn mass(&self, y: V<S>, mu: V<S>) -> V<S> {
        let r = self.r;
        // Stirling's series for ln Γ(y + r) - ln Γ(y + 1), without cancellation at huge counts.
        let (top, bottom) = (y + r + SHIFT, y + 1. + SHIFT);
        let growth = (r - 1.) / bottom;
        let gammas = (bottom - 0.5) * ln_near_one(growth + 1., growth)
            + (r - 1.) * (ln(top) - 1.)
            + (ln_gamma_tail(1. / top) - ln_gamma_tail(1. / bottom));
        let powers = r * ln_1p(mu / r) + y * ln_1p(r / mu);
        exp(gammas - self.ln_gamma - powers)
            * (Skipped::at(y + 1.).product / Skipped::at(y + r).product)
    }
}

/// The continued fraction of the incomplete beta function (DLMF 8.17.22), in the `active` lanes.
#[inline(always)]
fn beta_fraction<S: Simd>(a: V<S>, b: V<S>, x: V<S>, mut active: Mask<S>) -> V<S> {
    let one = splat(a.simd, 1.);
    // The last two convergents, scaled so that the later one's denominator is 1.
    let (mut earlier_top, mut earlier_bottom, mut value) = (splat(a.simd, 0.), one, one);
    for m in 0..MOST_TERMS {
        if active.all_false() {
            break;
        }
        let (m, middle) = (m as f64, a + (2 * m + 1) as f64);
        let shared = x / ((middle - 1.) * middle * (middle + 1.));
        let odd = -(a + m) * (a + b + m) * (middle + 1.) * shared;
        let even = (b - (m + 1.)) * (m + 1.) * (middle - 1.) * shared;
        let (top, bottom) = (odd.mul_add(earlier_top, value), odd.mul_add(earlier_bottom, 1.));
        let scale = 1. / (bottom + even);
        let next = even.mul_add(value, top) * scale;
        (earlier_top, earlier_bottom) = (top * scale, bottom * scale);
        let moved = (next - value).abs().simd_gt(TOLERANCE * next.abs());
        value = active.select(next, value);
        active &= moved;
    }
    value
}

#[inline(always)]
fn clipped<S: Simd>(probability: V<S>) -> V<S> {
    probability.max_precise(LEAST_TAIL).min(1. - LEAST_TAIL)
}

/// The normal quantile to 1.5e-8 (Odeh and Evans 1974).
#[inline(always)]
fn quantile<S: Simd>(probability: V<S>) -> V<S> {
    let s = (-2. * ln(probability.min(1. - probability))).sqrt();
    let top = [-0.322232431088, -1., -0.342242088547, -0.0204231210245, -0.453642210148e-4];
    let bottom = [0.099348462606, 0.588581570495, 0.531103462366, 0.10353775285, 0.38560700634e-2];
    (s + polynomial(s, top) / polynomial(s, bottom)).copysign(probability - 0.5)
}

#[inline(always)]
fn density<S: Simd>(z: V<S>) -> V<S> {
    exp(-0.5 * z * z) * (1. / TAU.sqrt())
}
