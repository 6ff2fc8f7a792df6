//! The log-likelihood, in a form that keeps its digits near the Poisson limit and for huge counts.

use std::f64::consts::TAU;

use crate::batch::{Batch, Row, Zeros, mean};
use crate::lanes::*;
use crate::special::{SHIFT, Shape, Skipped, ln_gamma_tail};

/// Stands in for φ = 0: no count below 2^53 can tell the two apart.
pub const POISSON: f64 = 1e-32;

/// Gathers the log-likelihood, less [`saturated_poisson`], over patterns that share a dispersion.
pub struct Likelihood<S: Simd> {
    shape: Shape<S>,
    tail: V<S>,
    sum: V<S>,
    doubled: LogSum<S>,
}

impl<S: Simd> Likelihood<S> {
    #[inline(always)]
    pub fn new(phi: V<S>) -> Self {
        let shape = Shape::new(phi.max(POISSON));
        let tail = ln_gamma_tail(shape.inverse_base);
        Self { shape, tail, sum: splat(phi.simd, 0.), doubled: LogSum::new(phi.simd) }
    }

    #[inline(always)]
    pub fn add(&mut self, (rows, zeros): (&[Row<S>], &[Zeros<S>]), rate: V<S>) {
        let Shape { phi, r, shifted, base, inverse_base, gap, .. } = self.shape;
        let shift = keep(shifted, splat(phi.simd, SHIFT));
        for &Row { y, size } in rows {
            let mu = mean(rate, size);
            let damping = 1. / phi.mul_add(mu, 1.);
            let (e, p) = ((y - mu) * damping, phi * mu * damping);
            let (x, growth) = (y + base, y.mul_add(inverse_base, 1.));
            let by_r = ln_near_one(growth * damping, phi.mul_add(e, y * gap * damping));
            let inverse_y = 1. / y.max(1.);
            let by_y =
                ln_near_one((x * p * inverse_y).max(1e-300), shift.mul_sub(p, e) * inverse_y);
            self.sum += y.mul_add(by_y, r * by_r) + (ln_gamma_tail(1. / x) - self.tail);
            let mut factor = 1. / growth;
            if shifted.any_true() {
                let cube = growth * growth * growth;
                let skipped = cube * cube * self.shape.skipped.product / Skipped::at(y + r).product;
                factor = shifted.select(factor * skipped * skipped, factor);
            }
            self.doubled.add(factor);
            self.doubled.rescale();
        }
        for node in zeros {
            self.sum -= node.weight * r * ln_1p(phi * mean(rate, node.size));
        }
    }

    #[inline(always)]
    pub fn finish(self) -> V<S> {
        self.doubled.total().mul_add(0.5, self.sum)
    }
}

/// `Σ y ln y - y - ln y!`: the part of the log-likelihood that depends on no parameter.
#[simd]
pub fn saturated_poisson<S: Simd>(simd: S, batch: &Batch<S>) -> V<S> {
    let mut sum = splat(simd, 0.);
    for row in batch.rows() {
        let y = row.y.max(1.);
        let inverse = 1. / (y + SHIFT);
        let fifth = inverse * inverse * inverse * inverse * inverse;
        let skipped = Skipped::at(y).product / y * fifth;
        let term = 0.5 * ln(skipped * skipped * inverse / TAU) - y * ln_1p(SHIFT / y);
        sum += keep(row.y.simd_gt(0.), term + SHIFT - ln_gamma_tail(inverse));
    }
    sum
}
