//! DESeq2's dispersion (Love et al. 2014): each feature's own estimate at fixed means, a trend
//! `a + b / mean` through those, and then the mode under a log-normal prior about the trend.

use super::Dispersions;
use super::curve::{in_logs, solve};
use super::prior_variance::{Spread, spread};
use super::table::{Kit, Table, at};
use crate::Result;
use crate::batch::{self, Batch};
use crate::fit::Dispersion;
use crate::fit::normal_equations::NormalEquations;
use crate::fit::step::{Leash, dispersion_step};
use crate::lanes::*;

/// DESeq2's bounds on a dispersion and on a fitted mean.
const LEAST_PHI: f64 = 1e-8;
const LEAST_MEAN: f64 = 0.5;
/// Own estimates below this are at the bound, and inform neither the trend nor the prior.
const AT_BOUND: f64 = 100. * LEAST_PHI;
const MAX_ITERATIONS: usize = 50;

/// The parameters are `a`, `b` and the standard deviation of the prior.
pub fn deseq2<S: Simd>(
    table: &mut Table<S>,
    outlier_sd: f64,
    adjusted: bool,
) -> Result<Dispersions<S>> {
    let (simd, samples) = (table.simd, table.depths().count() as f64);
    let setting = Setting {
        depth: (table.depths().map(f64::ln).sum::<f64>() / samples).exp(),
        samples,
        df: table.residual_df() as f64,
        largest: samples.max(10.),
        tolerance: table.tolerance(1e-5, 0.03),
        adjusted,
    };
    let first = table.sweep_full(2, |kit, batch, _, out| {
        let (mean, start) = setting.start(simd, kit, batch);
        hold_means(simd, kit, batch);
        out.copy_from_slice(&[mean, setting.own_estimate(simd, kit, start)]);
    })?;
    let (means, own): (Vec<_>, Vec<_>) = first.chunks(2).map(|pair| (pair[0], pair[1])).unzip();
    let usable: Vec<usize> = (0..table.features).filter(|&f| at(&own, f) >= AT_BOUND).collect();
    if usable.is_empty() {
        return Ok((own, vec![0.; 3]));
    }
    let [a, b] = trend(simd, &means, &own);
    let trend = table.vectors(|f| (a + b / at(&means, f)).clamp(LEAST_PHI, 1e8));
    let residuals = usable.iter().map(|&f| (at(&own, f) / at(&trend, f)).ln()).collect();
    let spread = spread(simd, residuals, table.residual_df());
    let phi = table.sweep_full(
        1,
        #[inline(always)]
        |kit, batch, index, phi| {
            hold_means(simd, kit, batch);
            let (own, trend) = (own[index], trend[index]);
            let outlier = (own / trend).simd_gt((outlier_sd * spread.observed_sd).exp());
            phi[0] = outlier.select(own, setting.mode(simd, kit, (own, trend), spread));
        },
    )?;
    Ok((phi, vec![a, b, spread.prior_variance.sqrt()]))
}

#[derive(Clone, Copy)]
struct Setting {
    /// The geometric mean of the size factors: normalised counts are counts at this depth.
    depth: f64,
    samples: f64,
    df: f64,
    largest: f64,
    tolerance: f64,
    adjusted: bool,
}

impl Setting {
    /// Sets the rates that stay fixed. Returns the mean normalised count, and the smaller of two
    /// moment estimates of φ: about that mean, and about a linear model of the normalised counts.
    #[simd]
    fn start<S: Simd>(&self, simd: S, kit: &mut Kit<S>, batch: &Batch<S>) -> (V<S>, V<S>) {
        let (layout, zero) = (batch.layout, splat(simd, 0.));
        let (mut mean, mut poisson) = (zero, zero);
        let mut replicates = vec![zero; layout.n_patterns()];
        for (pattern, sum) in kit.patterns.iter_mut().enumerate() {
            *sum = zero;
            for row in batch.pattern(pattern).0 {
                let factor = keep(row.size.simd_gt(0.), self.depth / row.size);
                *sum += row.y * factor;
                replicates[pattern] += keep(row.size.simd_gt(0.), splat(simd, 1.));
                poisson += factor;
            }
            mean += *sum / self.samples;
        }
        let mut equations = NormalEquations::new(simd, layout);
        equations.factorise(simd, &replicates);
        equations.project(simd, &mut kit.patterns);
        let (mut about_model, mut about_mean) = (zero, zero);
        for (pattern, fitted) in kit.patterns.iter().enumerate() {
            let (fitted, inverse) = (fitted.max(1.), 1. / fitted.max(1.));
            for row in batch.pattern(pattern).0 {
                let (used, normalised) = (row.size.simd_gt(0.), row.y * (self.depth / row.size));
                let (residual, deviation) = (normalised - fitted, normalised - mean);
                about_model += keep(used, residual.mul_sub(residual, fitted) * inverse * inverse);
                about_mean += keep(used, deviation * deviation);
            }
        }
        let excess = about_mean / (self.samples - 1.).max(1.) - poisson / self.samples * mean;
        let start = (about_model / self.df).min(excess / (mean * mean).max(1e-300));
        let start = start.max(LEAST_PHI).min(self.largest);
        if layout.is_one_way() {
            for (rate, &fitted) in kit.fitter.rates.iter_mut().zip(&kit.patterns) {
                *rate = fitted / self.depth;
            }
        } else {
            kit.fitter.fit(simd, batch, Dispersion::Fixed(&[start]), self.tolerance);
        }
        (mean, start)
    }

    /// DESeq2 searches in log φ, where the likelihood is flat at the bound: a start there stays.
    #[simd]
    fn own_estimate<S: Simd>(&self, simd: S, kit: &mut Kit<S>, mut phi: V<S>) -> V<S> {
        let (mut active, mut leash) = (phi.simd_gt(LEAST_PHI), Leash::new(simd));
        for iteration in 0..MAX_ITERATIONS {
            let slope = kit.fitter.held_slope(simd, &kit.spare, phi, self.adjusted);
            let scale = phi + kit.fitter.poisson_scale(phi);
            let (step, size) = dispersion_step(slope, phi, scale, &mut leash, iteration);
            let moved = active.select((phi + step).max(LEAST_PHI).min(self.largest), phi);
            active &= size.simd_ge(self.tolerance) & moved.simd_ne(phi);
            phi = moved;
            if active.all_false() {
                break;
            }
        }
        phi
    }

    /// The posterior mode, by Newton's method in log φ.
    #[simd]
    fn mode<S: Simd>(
        &self,
        simd: S,
        kit: &mut Kit<S>,
        (own, trend): (V<S>, V<S>),
        spread: Spread,
    ) -> V<S> {
        let precision = 1. / spread.prior_variance;
        let (lowest, highest) = (ln(LEAST_PHI / trend), ln(self.largest / trend));
        let mut offset = ln(own / trend).max(-1.) / (1. + precision * spread.sampling_variance);
        let (mut active, mut leash) = (trend.simd_gt(0.), Leash::new(simd));
        for iteration in 0..MAX_ITERATIONS {
            let phi = trend * exp(offset);
            let slope = in_logs(kit.fitter.held_slope(simd, &kit.spare, phi, self.adjusted), phi);
            let step = (slope.score - precision * offset)
                / (slope.curvature + precision).max(0.5 * precision);
            let moved = (offset + leash.hold(step, iteration)).max(lowest).min(highest);
            let moving = (moved - offset).abs().simd_ge(self.tolerance);
            offset = active.select(moved, offset);
            active &= moving;
            if active.all_false() {
                break;
            }
        }
        trend * exp(offset)
    }
}

/// Copies the counts to the spare batch, with their fitted means as its size factors.
#[simd]
fn hold_means<S: Simd>(_: S, kit: &mut Kit<S>, batch: &Batch<S>) {
    let (rates, patterns) = (&kit.fitter.rates, batch.layout.patterns());
    kit.spare.fill(
        #[inline(always)]
        |rows| {
            for ((row, given), &pattern) in rows.iter_mut().zip(batch.rows()).zip(patterns) {
                row.y = given.y;
                row.size = keep(
                    given.size.simd_gt(0.),
                    batch::mean(rates[pattern], given.size).max(LEAST_MEAN),
                );
            }
        },
    );
}

/// `a` and `b` by gamma regression, repeated without the estimates far from the last trend.
#[simd]
fn trend<S: Simd>(simd: S, means: &[V<S>], own: &[V<S>]) -> [f64; 2] {
    let change = |old: [f64; 2], new: [f64; 2]| -> f64 {
        old.iter().zip(new).map(|(old, new)| ((new - old) / new.max(1e-12)).powi(2)).sum()
    };
    let mut trend = [0.1, 1.];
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
        if change(last, trend) < 1e-6 {
            break;
        }
    }
    trend
}

/// One step of the regression from `[a, b]`, on the estimates whose ratio to the `last` trend is
/// within bounds. Where DESeq2 would meet a negative coefficient and turn to a local regression,
/// this holds the coefficient at 0.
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
