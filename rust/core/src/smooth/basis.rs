//! The functions `g_2 … g_J`: orthonormal under the NB, and orthogonal to both of its scores.
//!
//! `docs/methods.md` gives them in terms of the orthonormal polynomials `h_j`. The code uses the
//! same formulas rescaled, so that only the last step takes a square root. With `w = μ / (1 + φμ)`:
//!
//! - `Q_j` is Meixner's polynomial scaled so that `Q_j(0) = (-w)^j`; its squared norm is `N_j w^j`.
//! - The score for `r` is `-φ² S_1`, where `S_k = Σ_{j>k} (-φ)^(j-k-1) Q_j / j`.
//! - `g_k ∝ (S_k + p τ_k Q_k k / ((k + 1)(1 + kφ))) / √(w^(k+1) τ_k τ_(k-1))`.

use super::MAX_ORDER;
use super::tail::Tail;
use crate::fit::likelihood::POISSON;
use crate::lanes::*;
use crate::special::Shape;

/// The score is good to about 1e-13, so where what is left of it after degree `J` is smaller than
/// this, that rest is summed as a series instead of taken as a difference.
const SMALLEST_REST: f64 = 1e-6;
/// The series stops at terms this small against its scale.
const SERIES_TOLERANCE: f64 = 1e-8;
const MOST_TERMS: usize = 60;
/// A mean below this is a separated zero or padding.
const LEAST_MEAN: f64 = 1e-40;

/// One value for each degree; the entries below 2 are unused.
pub type Degrees<S> = [V<S>; MAX_ORDER + 2];

pub struct Basis<S: Simd> {
    order: usize,
    tail: Tail<S>,
    shape: Shape<S>,
    /// `1 / (1 + jφ)`.
    inverses: Degrees<S>,
    /// `N_j`.
    norms: Degrees<S>,
    /// The rest is too small where the squared size of `Q_(J+1)` is below this.
    smallest_square: V<S>,
    /// Below this `w`, the recurrence for `Q_j(y)` with `0 < y < j` loses more than nine digits.
    smallest_weight: f64,
}

impl<S: Simd> Basis<S> {
    pub fn new(simd: S, order: usize) -> Self {
        let one = splat(simd, 1.);
        Self {
            order,
            tail: Tail::new(simd, order),
            shape: Shape::new(one),
            inverses: [one; MAX_ORDER + 2],
            norms: [one; MAX_ORDER + 2],
            smallest_square: one,
            smallest_weight: 1e-14f64.powf(1. / (order + 1) as f64),
        }
    }

    pub fn order(&self) -> usize {
        self.order
    }

    #[simd]
    pub fn set_dispersion(&mut self, phi: V<S>) {
        self.tail.set_dispersion(phi);
        self.shape = Shape::new(phi.max(POISSON));
        let mut smallest = splat(phi.simd, SMALLEST_REST * (self.order + 1) as f64);
        for j in 1..=self.order + 1 {
            self.inverses[j] = 1. / phi.mul_add(j as f64, 1.);
            self.norms[j] = self.norms[j - 1] * self.inverses[j - 1] * j as f64;
            smallest *= self.shape.r;
        }
        self.smallest_square = smallest * smallest;
    }

    /// Turns sums from [`Self::add`] into sums of `g_k`.
    #[inline(always)]
    pub fn normalise(&self, sums: &mut Degrees<S>) {
        for (k, sum) in sums.iter_mut().enumerate().take(self.order + 1).skip(2) {
            *sum *= (k + 1) as f64 / self.norms[k + 1].sqrt();
        }
    }

    /// Adds `weight × g_k(y)` to `sums[k]`, but for a factor that [`Self::normalise`] applies.
    /// `J` is the order, as a constant so that the loops unroll.
    #[inline(always)]
    pub fn add<const J: usize>(&self, y: V<S>, mu: V<S>, weight: V<S>, sums: &mut Degrees<S>) {
        let phi = self.shape.phi;
        let live = mu.simd_gt(LEAST_MEAN);
        // Any ordinary mean will do in the other lanes; a tiny one would make slow subnormals.
        let mu = live.select(mu, splat(mu.simd, 1.));
        let damping = 1. / phi.mul_add(mu, 1.);
        let w = mu * damping;
        let mut powers = [w; MAX_ORDER + 2];
        for j in 2..=J + 1 {
            powers[j] = powers[j - 1] * w;
        }
        let mut polynomials = Recurrence::new(y * damping, w);
        let (mut q, mut rests) =
            self.expand::<J>(&mut polynomials, (y, mu, damping), powers[J + 1], live);
        let fragile = y.simd_gt(0.) & y.simd_le(J as f64) & w.simd_lt(self.smallest_weight);
        if fragile.any_true() {
            let (q_again, rests_again) =
                self.expand_fragile::<J>(y, (mu, damping), powers[J + 1], fragile);
            for k in 2..=J {
                q[k] = fragile.select(q_again[k], q[k]);
                rests[k] = fragile.select(rests_again[k], rests[k]);
            }
        }
        let mut tau = self.tail.at(phi * mu);
        for k in (2..=J).rev() {
            let mix = phi * w * tau * self.inverses[k] * (k as f64 / (k + 1) as f64);
            let tau_below = mix.mul_add(phi * k as f64, 1.);
            let g = mix.mul_add(q[k], rests[k]) / (powers[k + 1] * tau * tau_below).sqrt();
            sums[k] = keep(live, g).mul_add(weight, sums[k]);
            tau = tau_below;
        }
    }

    #[simd]
    fn expand_fragile<const J: usize>(
        &self,
        y: V<S>,
        (mu, damping): (V<S>, V<S>),
        last_power: V<S>,
        wanted: Mask<S>,
    ) -> (Degrees<S>, Degrees<S>) {
        let mut polynomials = Factorials::<S, J>::new(y, damping, mu * damping, &self.inverses);
        self.expand::<J>(&mut polynomials, (y, mu, damping), last_power, wanted)
    }

    /// `Q_k` and `S_k` up to `J` in the `wanted` lanes. `last_power` is `w^(J+1)`.
    #[inline(always)]
    fn expand<const J: usize>(
        &self,
        polynomials: &mut impl Polynomials<S>,
        (y, mu, damping): (V<S>, V<S>, V<S>),
        last_power: V<S>,
        wanted: Mask<S>,
    ) -> (Degrees<S>, Degrees<S>) {
        let Shape { phi, r, .. } = self.shape;
        let mut q = [y; MAX_ORDER + 2];
        for j in 0..=J {
            q[j + 1] = polynomials.next(j as f64, self.inverses[j]);
        }
        let square = (q[J + 1] * q[J + 1]).max(self.norms[J + 1] * last_power);
        let by_series = square.simd_lt(self.smallest_square);
        let mut rests = q;
        if (wanted & !by_series).any_true() {
            rests[1] = -self.shape.score(y, mu, damping) * r * r;
            for k in 2..=J {
                rests[k] = q[k].mul_sub(1. / k as f64, rests[k - 1]) * r;
            }
        }
        let mut summing = wanted & by_series;
        if summing.any_true() {
            let negligible = square * (SERIES_TOLERANCE / (J + 1) as f64).powi(2);
            let (mut rest, mut power) = (q[J + 1] * (1. / (J + 1) as f64), splat(y.simd, 1.));
            // Two terms at a time, because one alone can be small by chance.
            for j in (J + 1..MOST_TERMS).step_by(2) {
                let mut terms = [rest; 2];
                for (term, j) in terms.iter_mut().zip([j as f64, j as f64 + 1.]) {
                    power *= -phi;
                    *term = power * (1. / (j + 1.)) * polynomials.next(j, 1. / phi.mul_add(j, 1.));
                }
                rest += keep(summing, terms[0] + terms[1]);
                summing &= terms[0].mul_add(terms[0], terms[1] * terms[1]).simd_gt(negligible);
                if summing.all_false() {
                    break;
                }
            }
            for k in (2..=J).rev() {
                rests[k] = by_series.select(rest, rests[k]);
                rest = q[k].mul_sub(1. / k as f64, phi * rest);
            }
        }
        (q, rests)
    }
}

/// Gives `Q_1, Q_2, …` in turn.
trait Polynomials<S: Simd> {
    /// `Q_(j+1)`, where `inverse` is `1 / (1 + jφ)`.
    fn next(&mut self, j: f64, inverse: V<S>) -> V<S>;
}

/// The three-term recurrence, on `Q_j` and `Q_j + w Q_(j-1)` so that it is exact at `y = 0`.
struct Recurrence<S: Simd> {
    damped_y: V<S>,
    w: V<S>,
    q: V<S>,
    difference: V<S>,
}

impl<S: Simd> Recurrence<S> {
    #[inline(always)]
    fn new(damped_y: V<S>, w: V<S>) -> Self {
        Self { damped_y, w, q: splat(w.simd, 1.), difference: splat(w.simd, 0.) }
    }
}

impl<S: Simd> Polynomials<S> for Recurrence<S> {
    #[inline(always)]
    fn next(&mut self, j: f64, inverse: V<S>) -> V<S> {
        self.difference = self.damped_y.mul_sub(self.q, self.difference * j) * inverse;
        self.q = (-self.w).mul_add(self.q, self.difference);
        self.q
    }
}

/// For `y <= J`: the binomial expansion of `Q_j` in `-w` and the falling factorials of `y`, built
/// up like Pascal's triangle.
struct Factorials<S: Simd, const J: usize> {
    w: V<S>,
    diagonal: Degrees<S>,
}

impl<S: Simd, const J: usize> Factorials<S, J> {
    #[inline(always)]
    fn new(y: V<S>, damping: V<S>, w: V<S>, inverses: &Degrees<S>) -> Self {
        let mut diagonal = [splat(y.simd, 1.); MAX_ORDER + 2];
        for i in 0..=J {
            diagonal[i + 1] = diagonal[i] * (y - i as f64) * damping * inverses[i];
        }
        Self { w, diagonal }
    }
}

impl<S: Simd, const J: usize> Polynomials<S> for Factorials<S, J> {
    #[inline(always)]
    fn next(&mut self, _: f64, _: V<S>) -> V<S> {
        for i in 0..=J {
            self.diagonal[i] = (-self.w).mul_add(self.diagonal[i], self.diagonal[i + 1]);
        }
        self.diagonal[0]
    }
}
