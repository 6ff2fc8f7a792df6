//! DESeq2's dispersion (Love et al. 2014): each feature's own estimate at fixed means, a trend
//! `a + b / mean` through those, and then the mode under a log-normal prior about the trend.

mod local;
mod prior_variance;
mod trend;

use prior_variance::{Spread, spread};
pub use trend::Trend;

use super::Dispersions;
use super::curve::in_logs;
use super::table::{Kit, Source, Table, at, pooled};
use crate::batch::{self, Batch};
use crate::error::require;
use crate::fit::Dispersion;
use crate::fit::normal_equations::NormalEquations;
use crate::fit::step::{Leash, dispersion_step};
use crate::lanes::*;
use crate::{Counts, Job, Layout, Result};

/// DESeq2's bounds on a dispersion and on a fitted mean.
const LEAST_PHI: f64 = 1e-8;
pub const LEAST_MEAN: f64 = 0.5;
/// Own estimates below this are at the bound, and inform neither the trend nor the prior.
const AT_BOUND: f64 = 100. * LEAST_PHI;
/// DESeq2 1.38 wants this gain, as a share of a log-likelihood that is about minus the reads.
const LEAST_GAIN: f64 = 1e-6;
const MAX_ITERATIONS: usize = 50;
/// DESeq2's default: an estimate this many standard deviations above the trend is not shrunk.
const OUTLIER_SD: f64 = 2.;

/// What the features share.
#[derive(Clone)]
pub struct Prior {
    pub trend: Trend,
    pub spread: Spread,
}

/// The model, whose trend is always parametric. The parameters are `a`, `b` and the standard
/// deviation of the prior.
pub fn deseq2<S: Simd>(
    table: &mut Table<S>,
    outlier_sd: f64,
    adjusted: bool,
) -> Result<Dispersions<S>> {
    let samples = table.depths().count() as f64;
    let depth = (table.depths().map(f64::ln).sum::<f64>() / samples).exp();
    let own = Own::estimate(table, depth, adjusted)?;
    if own.usable().next().is_none() {
        return Ok((own.phi, vec![0.; 3]));
    }
    let ([a, b], _) = trend::parametric(table.simd, &own.means, &own.phi);
    let prior = own.prior(table, Trend::Parametric([a, b]));
    Ok((own.shrink(table, &prior, outlier_sd)?, vec![a, b, prior.spread.prior_variance.sqrt()]))
}

/// The dispersions of DESeq2's tests, and each feature's mean normalised count.
pub struct Published {
    pub means: Vec<f64>,
    pub phi: Vec<f64>,
    pub prior: Prior,
}

/// As DESeq2 runs, under the `prior` or else the table's own. Size factors are taken at their
/// scale, and a parametric trend that fails gives way to a local one.
pub fn as_published(
    counts: &Counts,
    layout: &Layout,
    prior: Option<Prior>,
    job: &Job,
) -> Result<Published> {
    layout.require_table(counts)?;
    require(counts.features() > 0, "a dispersion model needs features")?;
    let pooled = pooled(layout)?;
    dispatch!(Level::new(), simd => {
        let mut table = Table::new(simd, (layout, &pooled), Source::Given(*counts), job);
        table.start()?;
        let own = Own::estimate(&mut table, 1., true)?;
        let prior = prior.unwrap_or_else(|| own.published_prior(&table));
        let phi = own.shrink(&mut table, &prior, OUTLIER_SD)?;
        Ok(Published { means: table.by_feature(&own.means), phi: table.by_feature(&phi), prior })
    })
}

/// Each feature's own estimate, and its mean normalised count. The table keeps the fixed rates.
struct Own<S: Simd> {
    setting: Setting,
    means: Vec<V<S>>,
    phi: Vec<V<S>>,
}

impl<S: Simd> Own<S> {
    fn estimate(table: &mut Table<S>, depth: f64, adjusted: bool) -> Result<Self> {
        let (simd, samples) = (table.simd, table.depths().count() as f64);
        let setting = Setting {
            depth,
            samples,
            df: table.residual_df() as f64,
            largest: samples.max(10.),
            tolerance: table.tolerance(1e-5, 0.03),
            adjusted,
        };
        let found = table.sweep_full(2, |kit, batch, _, out| {
            let (mean, start) = setting.start(simd, kit, batch);
            hold_means(simd, kit, batch);
            out.copy_from_slice(&[mean, setting.own_estimate(simd, kit, start)]);
        })?;
        let (means, phi) = found.chunks(2).map(|pair| (pair[0], pair[1])).unzip();
        Ok(Self { setting, means, phi })
    }

    /// The mean and the estimate of each feature that informs the trend and the prior.
    fn usable(&self) -> impl Iterator<Item = (f64, f64)> {
        let all = (0..self.phi.len() * LANES).map(|f| (at(&self.means, f), at(&self.phi, f)));
        all.filter(|&(_, phi)| phi >= AT_BOUND)
    }

    fn prior(&self, table: &Table<S>, trend: Trend) -> Prior {
        let residuals = self.usable().map(|(mean, phi)| (phi / trend.at(mean)).ln()).collect();
        Prior { spread: spread(table.simd, residuals, table.residual_df()), trend }
    }

    fn published_prior(&self, table: &Table<S>) -> Prior {
        if self.usable().next().is_none() {
            // DESeq2 stops here, and advises the own estimates: those of the Poisson.
            let spread = spread(table.simd, vec![0.], table.residual_df());
            return Prior { trend: Trend::Parametric([0.; 2]), spread };
        }
        let (coefficients, accepted) = trend::parametric(table.simd, &self.means, &self.phi);
        let local = if accepted { None } else { Trend::local(self.usable()) };
        self.prior(table, local.unwrap_or(Trend::Parametric(coefficients)))
    }

    fn shrink(&self, table: &mut Table<S>, prior: &Prior, outlier_sd: f64) -> Result<Vec<V<S>>> {
        let (simd, spread) = (table.simd, prior.spread);
        let trend = table.vectors(|feature| prior.trend.at(at(&self.means, feature)));
        table.sweep_full(
            1,
            #[inline(always)]
            |kit, batch, index, phi| {
                hold_means(simd, kit, batch);
                let (own, trend) = (self.phi[index], trend[index]);
                let outlier = (own / trend).simd_gt((outlier_sd * spread.observed_sd).exp());
                phi[0] = outlier.select(own, self.setting.mode(simd, kit, (own, trend), spread));
            },
        )
    }
}

#[derive(Clone, Copy)]
struct Setting {
    /// Normalised counts are counts at this size factor.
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
            kit.fitter.least_mean = Some(splat(simd, LEAST_MEAN));
            kit.fitter.fit(simd, batch, Dispersion::Fixed(&[start]), self.tolerance);
        }
        (mean, start)
    }

    /// DESeq2 searches in log φ, where the likelihood is flat at the bound: a start there stays.
    /// So does one from which the climb gains too little.
    #[simd]
    fn own_estimate<S: Simd>(&self, simd: S, kit: &mut Kit<S>, start: V<S>) -> V<S> {
        let (mut phi, mut first_score) = (start, splat(simd, 0.));
        let (mut active, mut leash) = (phi.simd_gt(LEAST_PHI), Leash::new(simd));
        for iteration in 0..MAX_ITERATIONS {
            let slope = kit.fitter.held_slope(simd, &kit.spare, phi, self.adjusted);
            if iteration == 0 {
                first_score = slope.score;
            }
            let scale = phi + kit.fitter.poisson_scale(phi);
            let (step, size) = dispersion_step(slope, phi, scale, &mut leash, iteration);
            let moved = active.select((phi + step).max(LEAST_PHI).min(self.largest), phi);
            active &= size.simd_ge(self.tolerance) & moved.simd_ne(phi);
            phi = moved;
            if active.all_false() {
                break;
            }
        }
        // Both the gain and DESeq2's likelihood are approximate, but close where they decide.
        let gain = 0.5 * first_score * (phi - start);
        gain.simd_lt(LEAST_GAIN * kit.spare.reads()).select(start, phi)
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
