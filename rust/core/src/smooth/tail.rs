//! The information about `r` that lies beyond the polynomials of degree `J`.
//!
//! The score for `r` is `Σ c_j h_j` in the orthonormal polynomials, and `τ_J = Σ_{j>J} c_j² /
//! c_{J+1}²`. That series is slow when `p` is near 1 and `r` is small. But `τ_J` is smooth in `ln(1
//! + φμ)` and φ, so it is tabulated once, as a polynomial in both that is good to about 1e-7.

use std::f64::consts::PI;
use std::sync::OnceLock;

use super::MAX_ORDER;
use crate::lanes::*;

/// The polynomial's terms in `x / (x + X_SCALE)` with `x = ln(1 + φμ)`, and in `φ / (φ +
/// PHI_SCALE)`. These scales need the fewest terms.
const X_TERMS: usize = 28;
const PHI_TERMS: usize = 20;
const X_SCALE: f64 = 12.;
const PHI_SCALE: f64 = 1.25;
/// `φμ = 2e17`. Beyond it `τ` is held constant.
const X_MAX: f64 = 40.;
const X_STRETCH: f64 = 2. * (X_MAX + X_SCALE) / X_MAX;

type Table = [[f64; PHI_TERMS]; X_TERMS];

/// `τ_J` as a function of the mean, at each lane's dispersion.
pub(super) struct Tail<S: Simd> {
    table: &'static Table,
    coefficients: [V<S>; X_TERMS],
}

impl<S: Simd> Tail<S> {
    pub fn new(simd: S, order: usize) -> Self {
        static TABLES: [OnceLock<Table>; MAX_ORDER + 1] =
            [const { OnceLock::new() }; MAX_ORDER + 1];
        let table = TABLES[order].get_or_init(|| tabulate(order));
        Self { table, coefficients: [splat(simd, 0.); X_TERMS] }
    }

    #[simd]
    pub fn set_dispersion(&mut self, phi: V<S>) {
        let v = (phi - PHI_SCALE) / (phi + PHI_SCALE);
        let mut chebyshev = [splat(phi.simd, 1.); PHI_TERMS];
        chebyshev[1] = v;
        for j in 2..PHI_TERMS {
            chebyshev[j] = (v + v).mul_sub(chebyshev[j - 1], chebyshev[j - 2]);
        }
        // Four sums at a time hide the latency of each.
        for (sums, rows) in self.coefficients.chunks_exact_mut(4).zip(self.table.chunks_exact(4)) {
            let mut four = [splat(phi.simd, 0.); 4];
            for (j, term) in chebyshev.iter().enumerate() {
                for (sum, row) in four.iter_mut().zip(rows) {
                    *sum = term.mul_add(row[j], *sum);
                }
            }
            sums.copy_from_slice(&four);
        }
    }

    /// `excess` is `φμ`.
    #[inline(always)]
    pub fn at(&self, excess: V<S>) -> V<S> {
        let x = ln(excess + 1.).min(X_MAX);
        let w = (x / (x + X_SCALE)).mul_sub(X_STRETCH, 1.);
        let (square, c) = (w * w, &self.coefficients);
        let fourth = square * square;
        let mut four = [c[X_TERMS - 4], c[X_TERMS - 3], c[X_TERMS - 2], c[X_TERMS - 1]];
        for block in (0..X_TERMS / 4 - 1).rev() {
            for (i, sum) in four.iter_mut().enumerate() {
                *sum = sum.mul_add(fourth, c[4 * block + i]);
            }
        }
        four[3].mul_add(w, four[2]).mul_add(square, four[1].mul_add(w, four[0]))
    }
}

/// Interpolates at Chebyshev nodes. The result is in Chebyshev terms for φ, and in powers for `x`.
fn tabulate(order: usize) -> Table {
    let mut table = [[0.; PHI_TERMS]; X_TERMS];
    for (i, row) in table.iter_mut().enumerate() {
        let w = (node(i, X_TERMS, 1) + 1.) / X_STRETCH;
        let integral = Integral::new(order, X_SCALE * w / (1. - w));
        *row = to_chebyshev(std::array::from_fn(|j| {
            let v = node(j, PHI_TERMS, 1);
            integral.at((1. - v) / (1. + v) / PHI_SCALE)
        }));
    }
    for j in 0..PHI_TERMS {
        let powers = to_powers(to_chebyshev::<X_TERMS>(std::array::from_fn(|i| table[i][j])));
        table.iter_mut().zip(powers).for_each(|(row, power)| row[j] = power);
    }
    table
}

/// The Chebyshev polynomial of this degree at node `i` of `count`.
fn node(i: usize, count: usize, degree: usize) -> f64 {
    (PI * degree as f64 * (i as f64 + 0.5) / count as f64).cos()
}

fn to_chebyshev<const N: usize>(values: [f64; N]) -> [f64; N] {
    let nodes: [f64; N] = std::array::from_fn(|i| node(i, N, 1));
    let (mut previous, mut current) = (nodes, [1.; N]);
    std::array::from_fn(|degree| {
        let sum: f64 = values.iter().zip(current).map(|(value, term)| value * term).sum();
        let next = std::array::from_fn(|i| 2. * nodes[i] * current[i] - previous[i]);
        (previous, current) = (current, next);
        sum * if degree == 0 { 1. } else { 2. } / N as f64
    })
}

fn to_powers<const N: usize>(chebyshev: [f64; N]) -> [f64; N] {
    let (mut powers, mut previous, mut current) = ([0.; N], [0.; N], [0.; N]);
    (previous[1], current[0]) = (1., 1.);
    for coefficient in chebyshev {
        powers.iter_mut().zip(current).for_each(|(power, term)| *power += coefficient * term);
        let next =
            std::array::from_fn(|i| if i > 0 { 2. * current[i - 1] } else { 0. } - previous[i]);
        (previous, current) = (current, next);
    }
    powers
}

/// `τ_J` is the mean of `f(p u)` for `u ~ Beta(J + 1, r)`, where `f(z) = Σ_i z^i (J + 1) / (J + 1 +
/// i)`. The trapezoidal rule in `logit u` converges geometrically, once `f(p)` is taken out.
struct Integral {
    order: usize,
    limit: f64,
    /// `-ln(1 - u)` and `u^(J+1) (f(p u) - f(p))` at each point.
    points: Vec<(f64, f64)>,
}

impl Integral {
    const STEP: f64 = 0.25;

    fn new(order: usize, x: f64) -> Self {
        let (p, q, first) = (-(-x).exp_m1(), (-x).exp(), order as i32 + 1);
        let f = |z: f64, one_less: f64| {
            let sum = if z < 0.3 {
                (0..28).rev().fold(0., |sum, i| sum * z + 1. / f64::from(first + i))
            } else {
                let head = (1..first).rev().fold(0., |sum, j| (sum + 1. / f64::from(j)) * z);
                (-one_less.ln() - head) / z.powi(first)
            };
            sum * f64::from(first)
        };
        let limit = f(p, q);
        // The largest r among the nodes is 500, so the density starts well above logit u = -12.
        let points = (0..((x + 34.) / Self::STEP) as usize).map(|i| {
            let odds = (i as f64 * Self::STEP - 12.).exp();
            let u = odds / (1. + odds);
            (odds.ln_1p(), u.powi(first) * (f(p * u, q + p / (1. + odds)) - limit))
        });
        Self { order, limit, points: points.collect() }
    }

    fn at(&self, r: f64) -> f64 {
        let normaliser: f64 = r * (1..=self.order).map(|j| 1. + r / j as f64).product::<f64>();
        let sum: f64 = self.points.iter().map(|(log, value)| (-r * log).exp() * value).sum();
        self.limit + Self::STEP * normaliser * sum
    }
}
