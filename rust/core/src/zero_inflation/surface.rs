//! The ZINB likelihood and its derivatives.
//!
//! With inflation probability `π`, the parameters are `u = ln(1 + φ / unit)` and `t = -ln(1 - π)`.
//! Both start at 0, and the ridge along which dispersion trades against inflation is nearly
//! straight in them. The counts above zero are NB counts, summed by the kernel.

use crate::ascent::{PatternTerms, Point, Surface, Terms};
use crate::batch::{Batch, Row, Zeros, mean};
use crate::fit::likelihood::Likelihood;
use crate::fit::sums::DispersionSums;
use crate::lanes::*;

/// Stands in for `t = 0`, so that a zero which the NB all but rules out has a finite score.
pub const NO_INFLATION: f64 = 1e-18;

/// A batch with its zeros set apart, so that each count pays for one kind of term only.
pub struct Zinb<S: Simd> {
    positives: Vec<Row<S>>,
    zeros: Vec<Zeros<S>>,
    /// Where each pattern starts in the positives and in the zeros.
    starts: Vec<(usize, usize)>,
    totals: Vec<V<S>>,
    pub n_positives: V<S>,
    /// About the dispersion below which these counts look Poisson.
    pub unit: V<S>,
    /// Derivatives at φ = 0 are taken here, where they still have their digits.
    least_phi: V<S>,
}

impl<S: Simd> Zinb<S> {
    pub fn new(simd: S) -> Self {
        let (positives, zeros, starts, totals) = Default::default();
        let zero = splat(simd, 0.);
        Self { positives, zeros, starts, totals, n_positives: zero, unit: zero, least_phi: zero }
    }

    #[simd]
    pub fn load(&mut self, simd: S, batch: &Batch<S>) {
        let none = splat(simd, 0.);
        self.positives.clear();
        self.zeros.clear();
        self.starts = vec![(0, 0)];
        self.totals = batch.totals().to_vec();
        let (mut reads, mut n_positives) = (none, none);
        for (pattern, &total) in batch.totals().iter().enumerate() {
            let (rows, nodes) = batch.pattern(pattern);
            let (mut positives, mut zeros) =
                ([self.positives.len(); LANES], [self.zeros.len(); LANES]);
            for row in rows {
                for lane in lanes_of(row.y.simd_gt(0.)) {
                    let own = next(
                        &mut self.positives,
                        &mut positives[lane],
                        Row { y: none, size: none },
                    );
                    (own.y[lane], own.size[lane]) = (row.y[lane], row.size[lane]);
                }
                for lane in lanes_of(row.y.simd_eq(0.) & row.size.simd_gt(0.)) {
                    let own =
                        next(&mut self.zeros, &mut zeros[lane], Zeros { weight: none, size: none });
                    (own.weight[lane], own.size[lane]) = (1., row.size[lane]);
                }
                n_positives += row.y.min(1.);
            }
            self.zeros.extend(nodes);
            self.starts.push((self.positives.len(), self.zeros.len()));
            reads += total;
        }
        self.n_positives = n_positives;
        self.unit = (n_positives + 1.) / (reads + 1.);
        self.least_phi = 1e-7 / (reads + 1.);
    }

    #[inline(always)]
    pub fn positives(&self, pattern: usize) -> &[Row<S>] {
        &self.positives[self.starts[pattern].0..self.starts[pattern + 1].0]
    }

    /// The parameters for a dispersion and an inflation probability.
    #[inline(always)]
    pub fn parameters(&self, phi: V<S>, inflation: V<S>) -> [V<S>; 2] {
        [ln_1p(phi / self.unit), (-ln(1. - inflation)).max(NO_INFLATION)]
    }

    /// The dispersion and the inflation probability at a point.
    #[inline(always)]
    pub fn natural(&self, at: &Point<S>) -> (V<S>, V<S>) {
        let [u, t] = at.parameters;
        (self.unit * (exp(u) - 1.), t.simd_lt(1e-6).select(t - 0.5 * t * t, 1. - exp(-t)))
    }

    /// Below, `e^-a` is the NB's chance of a zero, `q` is the ZINB's, and `z` is the chance that a
    /// zero came from the NB.
    #[simd]
    fn terms(&self, simd: S, at: &Point<S>, patterns: &mut [PatternTerms<S>]) -> Terms<S> {
        let (phi, inflation) = self.natural(at);
        let (mut likelihood, phi) = (Likelihood::new(phi), phi.max(self.least_phi));
        let (r, rest, scale) = (1. / phi, 1. - inflation, phi + self.unit);
        let mut dispersion = DispersionSums::new(phi);
        let mut terms = Terms::new(simd);
        for (pattern, own) in patterns.iter_mut().enumerate() {
            let rate = at.rate(pattern);
            likelihood.add((self.positives(pattern), &[]), rate);
            let sums = dispersion.add((self.positives(pattern), &[]), rate);
            let (mut score, mut cross) = (sums.score, [sums.cross, splat(simd, 0.)]);
            let (mut weight, mut lost) = (phi.mul_add(sums.cross, sums.weight), splat(simd, 0.));
            for zero in &self.zeros[self.starts[pattern].1..self.starts[pattern + 1].1] {
                let mu = mean(rate, zero.size);
                let damping = 1. / phi.mul_add(mu, 1.);
                let w = mu * damping;
                let bend = r * ln_less_linear(damping, -phi * w);
                let (a, a_phi) = (w - bend, r * bend);
                let a_phi_phi = -r * w.mul_add(w, a_phi + a_phi);
                let chance = keep(a.simd_lt(200.), rest * exp(-a.min(200.)));
                let q = chance + inflation;
                let inverse = 1. / q;
                let z = zero.weight * chance * inverse;
                let (doubt, shift) = (z * inflation * inverse, z * inverse);
                let odds = zero.weight * (inverse - 1.);
                terms.height = zero.weight.mul_add(ln(q), terms.height);
                score -= z * w;
                weight += z * w * damping;
                lost += doubt * w * w;
                cross[0] -= w * z.mul_add(w, doubt * a_phi);
                cross[1] -= shift * w;
                terms.score[0] -= z * a_phi;
                terms.curvature[0] += z * a_phi_phi - doubt * a_phi * a_phi;
                terms.cross -= shift * a_phi;
                terms.score[1] += odds;
                terms.curvature[1] += odds * inverse;
            }
            cross[0] *= scale;
            *own = PatternTerms { score, curvature: weight - lost, weight, cross };
        }
        let slope = dispersion.finish();
        terms.height += likelihood.finish() - self.n_positives * at.parameters[1];
        terms.score[1] -= self.n_positives;
        // From derivatives in φ to derivatives in u.
        terms.score[0] = scale * (terms.score[0] + slope.score);
        terms.curvature[0] =
            scale * scale * (terms.curvature[0] + slope.curvature) - terms.score[0];
        terms.cross *= scale;
        terms
    }
}

impl<S: Simd> Surface<S> for Zinb<S> {
    const BOUNDS: [(f64, f64); 2] = [(0., 55.), (NO_INFLATION, 20.)];

    fn totals(&self) -> &[V<S>] {
        &self.totals
    }

    fn evaluate(&mut self, at: &Point<S>, patterns: &mut [PatternTerms<S>]) -> Terms<S> {
        self.terms(self.unit.simd, at, patterns)
    }
}

/// The row at a lane's `cursor`, which moves on. A row that no lane has reached starts as `blank`.
#[inline(always)]
fn next<'a, T>(rows: &'a mut Vec<T>, cursor: &mut usize, blank: T) -> &'a mut T {
    if *cursor == rows.len() {
        rows.push(blank);
    }
    *cursor += 1;
    &mut rows[*cursor - 1]
}
