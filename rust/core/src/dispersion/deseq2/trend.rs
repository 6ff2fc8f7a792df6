//! DESeq2's trends of the dispersion in the mean normalised count.

use super::local::{Point, smooth};
use super::{AT_BOUND, LEAST_PHI, MAX_ITERATIONS};
use crate::dispersion::curve::solve;
use crate::dispersion::trend::interpolate;
use crate::lanes::*;

/// The share of the features in a window of the local regression: the default of locfit.
const SPAN: f64 = 0.7;
/// The local regression is fitted at this many means, and joined in between.
const POINTS: usize = 48;

#[derive(Clone)]
pub enum Trend {
    /// `a + b / mean`.
    Parametric([f64; 2]),
    Local(Curve),
}

/// Points of log φ against the log mean.
#[derive(Clone)]
pub struct Curve {
    x: Vec<f64>,
    y: Vec<f64>,
}

impl Trend {
    pub fn at(&self, mean: f64) -> f64 {
        let phi = match self {
            Self::Parametric([a, b]) => a + b / mean,
            Self::Local(Curve { x, y }) => interpolate(x, y, mean.ln()).exp(),
        };
        phi.clamp(LEAST_PHI, 1e8)
    }

    /// A local quadratic regression of log φ on the log mean, weighted by the mean, from some
    /// `(mean, φ)`. It is `None` where too few means differ.
    pub fn local(features: impl Iterator<Item = (f64, f64)>) -> Option<Self> {
        let point = |(mean, phi): (f64, f64)| Point { x: mean.ln(), y: phi.ln(), weight: mean };
        let mut points: Vec<_> = features.map(point).collect();
        points.sort_unstable_by(|a, b| a.x.total_cmp(&b.x));
        let (low, high) = (points.first()?.x, points.last()?.x);
        let x: Vec<f64> =
            (0..POINTS).map(|i| low + (high - low) * i as f64 / (POINTS - 1) as f64).collect();
        let y = smooth(&points, SPAN, &x)?;
        Some(Self::Local(Curve { x, y }))
    }
}

/// `a` and `b` by gamma regression, repeated without the estimates far from the last trend.
/// Also whether DESeq2 would accept them: they stayed positive, and settled.
#[simd]
pub fn parametric<S: Simd>(simd: S, means: &[V<S>], own: &[V<S>]) -> ([f64; 2], bool) {
    let change = |old: [f64; 2], new: [f64; 2]| -> f64 {
        old.iter().zip(new).map(|(old, new)| ((new - old) / new.max(1e-12)).powi(2)).sum()
    };
    let (mut trend, mut positive) = ([0.1, 1.], true);
    for _ in 0..=10 {
        let last = trend;
        for _ in 0..MAX_ITERATIONS {
            let before = trend;
            // Without any estimate near the last trend, all of them count.
            trend = regress(simd, (means, own), (last, 1e-4, 15.), before)
                .or_else(|| regress(simd, (means, own), (last, 0., f64::MAX), before))
                .unwrap_or(before);
            if change(before, trend) < 1e-5 {
                break;
            }
        }
        positive &= trend.iter().all(|&coefficient| coefficient > 0.);
        if change(last, trend) < 1e-6 {
            return (trend, positive);
        }
    }
    (trend, false)
}

/// One step of the regression from `[a, b]`, on the estimates whose ratio to the `last` trend is
/// within bounds. A coefficient that would be negative is held at 0.
#[simd]
fn regress<S: Simd>(
    simd: S,
    (means, own): (&[V<S>], &[V<S>]),
    (last, low, high): ([f64; 2], f64, f64),
    [a, b]: [f64; 2],
) -> Option<[f64; 2]> {
    let mut sums = [splat(simd, 0.); 5];
    for (&mean, &phi) in means.iter().zip(own) {
        let (scaled, expected) = (phi * mean, mean.mul_add(last[0], last[1]));
        let used = phi.simd_ge(AT_BOUND)
            & scaled.simd_gt(low * expected)
            & scaled.simd_lt(high * expected);
        let by_b = keep(used, 1. / mean.mul_add(a, b));
        let (by_a, ratio) = (by_b * mean, by_b * scaled);
        let terms = [by_a * by_a, by_a * by_b, by_b * by_b, by_a * ratio, by_b * ratio];
        for (sum, term) in sums.iter_mut().zip(terms) {
            *sum += term;
        }
    }
    let [aa, ab, bb, ay, by] = sums.map(|sum| sum.as_slice().iter().sum::<f64>());
    match solve([[aa, 0.], [ab, bb]], [ay, by]) {
        Some([a, b]) if a > 0. && b > 0. => Some([a, b]),
        Some([a, _]) if a <= 0. => Some([0., by / bb]),
        _ => (aa > 0.).then(|| [ay / aa, 0.]),
    }
}
