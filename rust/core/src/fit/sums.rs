//! One pass over a batch: the derivatives of the log-likelihood.

use crate::batch::{Row, Zeros, mean};
use crate::lanes::*;
use crate::special::{Shape, Skipped, digamma_tail, trigamma_tail};

/// Sums over a pattern, of `e = (y - μ) / (1 + φμ)` and the working weight `w = μ / (1 + φμ)`.
#[derive(Clone, Copy)]
pub struct PatternSums<S: Simd> {
    /// `Σ e`: the score for the pattern's log rate.
    pub score: V<S>,
    /// `Σ w`: its expected information. The observed one is `weight + φ cross`.
    pub weight: V<S>,
    /// `Σ e w`: minus the derivative of the score in φ.
    pub cross: V<S>,
    /// `Σ w²`: minus the derivative of the weight in φ.
    pub squares: V<S>,
}

impl<S: Simd> PatternSums<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        let zero = splat(simd, 0.);
        Self { score: zero, weight: zero, cross: zero, squares: zero }
    }

    /// The sums of one pattern at a fixed dispersion.
    #[inline(always)]
    pub fn of((rows, zeros): (&[Row<S>], &[Zeros<S>]), rate: V<S>, phi: V<S>) -> Self {
        let mut sums = Self::new(rate.simd);
        for row in rows {
            let mu = mean(rate, row.size);
            sums.add(row.y, mu, 1. / phi.mul_add(mu, 1.));
        }
        for node in zeros {
            let mu = mean(rate, node.size);
            sums.add_zeros(node.weight, mu / phi.mul_add(mu, 1.));
        }
        sums
    }

    /// As [`Self::of`], where a mean below `least` counts as `least` in the weight and in the
    /// working response of reweighted least squares. There the score is linear in the log rate.
    /// `squares`, which only estimates of φ need, stays 0.
    #[inline(always)]
    pub fn floored(rows: &[Row<S>], rate: V<S>, phi: V<S>, least: V<S>) -> Self {
        let mut sums = Self::new(rate.simd);
        for row in rows {
            let mu = mean(rate, row.size);
            let low = mu.simd_lt(least) & row.size.simd_gt(0.);
            let held = low.select(least, mu);
            let damping = 1. / phi.mul_add(held, 1.);
            let (e, w) = ((row.y - held) * damping, held * damping);
            sums.score += e;
            sums.weight += w;
            sums.cross += keep(!low, e * w);
            if low.any_true() {
                sums.score -= keep(low, w * ln((mu / least).max(1e-300)));
            }
        }
        sums
    }

    /// Adds a count, and returns its `e`.
    #[inline(always)]
    fn add(&mut self, y: V<S>, mu: V<S>, damping: V<S>) -> V<S> {
        let (e, w) = ((y - mu) * damping, mu * damping);
        self.score += e;
        self.weight += w;
        self.cross = e.mul_add(w, self.cross);
        self.squares = w.mul_add(w, self.squares);
        e
    }

    #[inline(always)]
    fn add_zeros(&mut self, count: V<S>, w: V<S>) {
        let total = count * w;
        self.score -= total;
        self.weight += total;
        self.cross -= total * w;
        self.squares += total * w;
    }
}

/// The derivatives of the log-likelihood in φ.
#[derive(Clone, Copy)]
pub struct Slope<S: Simd> {
    pub score: V<S>,
    /// Minus the second derivative.
    pub curvature: V<S>,
}

/// Gathers a [`Slope`] over patterns that share a dispersion. Below, `x = y + r'` and `z = φ e`.
pub struct DispersionSums<S: Simd> {
    shape: Shape<S>,
    any_shifted: bool,
    rows: usize,
    trigamma_tail: V<S>,
    /// `Σ ln(x / r' / (1 + φμ))`, which is `Σ ln(1 + z)` without the shift.
    logs: LogSum<S>,
    /// `Σ ln(1 + z) - z` by its series, for when `logs` would cancel against `Σ z`.
    series: V<S>,
    /// `Σ y / x`, `Σ y / x²` and `Σ e² / x`.
    ratios: [V<S>; 3],
    /// What remains of the digamma and the trigamma differences.
    tails: [V<S>; 2],
    /// `Σ e` and `Σ w - φ e w` over the rows.
    linear: [V<S>; 2],
    /// The first two derivatives in `r` of the weighted zeros.
    zeros: [V<S>; 2],
}

impl<S: Simd> DispersionSums<S> {
    /// `phi` must be positive.
    #[inline(always)]
    pub fn new(phi: V<S>) -> Self {
        let (shape, zero) = (Shape::new(phi), splat(phi.simd, 0.));
        Self {
            any_shifted: shape.shifted.any_true(),
            trigamma_tail: trigamma_tail(shape.inverse_base),
            shape,
            rows: 0,
            logs: LogSum::new(phi.simd),
            series: zero,
            ratios: [zero; 3],
            tails: [zero; 2],
            linear: [zero; 2],
            zeros: [zero; 2],
        }
    }

    /// Adds one pattern, and returns its own sums.
    #[inline(always)]
    pub fn add(&mut self, (rows, zeros): (&[Row<S>], &[Zeros<S>]), rate: V<S>) -> PatternSums<S> {
        let (shape, phi) = (&self.shape, self.shape.phi);
        let mut sums = PatternSums::new(rate.simd);
        for &Row { y, size } in rows {
            let mu = mean(rate, size);
            let damping = 1. / phi.mul_add(mu, 1.);
            let e = sums.add(y, mu, damping);
            let z = phi * e;
            self.series = (z * z).mul_add(polynomial(z, [-0.5, 1. / 3., -0.25]), self.series);
            // A factor lies within 1e±25, so eight of them cannot overflow.
            self.logs.add(y.mul_add(shape.inverse_base, 1.) * damping);
            self.rows += 1;
            if self.rows.is_multiple_of(8) {
                self.logs.rescale();
            }
            if y.simd_eq(0.).all_true() {
                self.ratios[2] = (e * e).mul_add(shape.inverse_base, self.ratios[2]);
                continue;
            }
            let inverse = 1. / (y + shape.base);
            let ratio = y * inverse;
            self.ratios[0] += ratio;
            self.ratios[1] = ratio.mul_add(inverse, self.ratios[1]);
            self.ratios[2] = (e * e).mul_add(inverse, self.ratios[2]);
            let mut digamma = digamma_tail(inverse * inverse) - shape.digamma_tail;
            let mut trigamma = trigamma_tail(inverse) - self.trigamma_tail;
            if self.any_shifted {
                let skipped = Skipped::at(y + shape.r);
                digamma -= keep(shape.shifted, skipped.inverses - shape.skipped.inverses);
                trigamma += keep(shape.shifted, skipped.squares - shape.skipped.squares);
            }
            self.tails[0] += digamma;
            self.tails[1] += trigamma;
        }
        self.linear[0] += sums.score;
        self.linear[1] += sums.weight - phi * sums.cross;
        for node in zeros {
            let mu = mean(rate, node.size);
            let damping = 1. / phi.mul_add(mu, 1.);
            let p = phi * mu * damping;
            sums.add_zeros(node.weight, mu * damping);
            self.zeros[0] = node.weight.mul_add(ln_less_linear(damping, -p), self.zeros[0]);
            self.zeros[1] = node.weight.mul_add(p * p * phi, self.zeros[1]);
        }
        sums
    }

    #[inline(always)]
    pub fn finish(self) -> Slope<S> {
        let Shape { phi, r, shifted, inverse_base, .. } = self.shape;
        let [ratio, ratio_over_x, pearson] = self.ratios;
        // At Σz² = 1e-6 the series and the product are both good to 1e-9.
        let near_poisson = self.series.simd_gt(-5e-7) & !shifted;
        let logs = near_poisson.select(self.series, self.logs.total() - phi * self.linear[0]);
        let half = 0.5 * inverse_base;
        let first = logs + half * ratio + self.tails[0] + self.zeros[0];
        let leading = shifted.select(
            phi * phi * (self.linear[0] + self.linear[1]) - inverse_base * ratio,
            phi * phi * pearson,
        );
        let second = leading - half * ratio.mul_add(inverse_base, ratio_over_x)
            + self.tails[1]
            + self.zeros[1];
        // From derivatives in r to derivatives in φ.
        Slope { score: -r * r * first, curvature: -r * r * r * r.mul_add(second, first + first) }
    }
}
