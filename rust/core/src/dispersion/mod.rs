//! Dispersion models: estimates of φ that the features of a table share, wholly or in part.
//!
//! The lanes are the features. Each model sweeps a few times over a [`table::Table`], which is
//! either given or simulated, so that one estimator serves a fit and its resamples.

mod curve;
pub(crate) mod deseq2;
mod pooled;
mod prior;
mod resample;
mod table;
mod tagwise;
mod trend;

pub use prior::Prior;
pub use resample::{Resamples, resample};
use table::{Kit, Source, Table};

use crate::batch::{map_table, scatter};
use crate::error::require;
use crate::fit::{Dispersion, Fitter, RESAMPLE_TOLERANCE};
use crate::lanes::*;
use crate::{Counts, Job, Layout, Result};

#[derive(Clone, Copy)]
pub enum Kind {
    /// No dispersion at all.
    Poisson,
    Common,
    /// Log φ linear in the log of each pattern's mean.
    Nbp,
    /// Log φ quadratic in it.
    Nbq,
    Trended,
    Genewise,
    Tagwise {
        trend: bool,
        prior_df: f64,
    },
    Deseq2 {
        outlier_sd: f64,
    },
}

#[derive(Clone, Copy)]
pub struct Model {
    pub kind: Kind,
    /// Cox and Reid's adjusted profile likelihood, not the plain one.
    pub adjusted: bool,
    /// Asks for the least biased estimate of the model, to simulate a control table from, and not
    /// for the published one.
    pub for_control: bool,
    /// Dispersions to about 1% will do, as they do for a resample.
    pub rough: bool,
}

/// A fitted model. Matrices are row-major, with features in rows.
pub struct Estimate {
    pub rates: Vec<f64>,
    /// One for each feature, or features by patterns.
    pub phi: Vec<f64>,
    pub converged: Vec<bool>,
    /// What the features share; each model's module says what.
    pub parameters: Vec<f64>,
}

/// Dispersions, as one vector or one for each pattern of each batch in turn, and shared parameters.
type Dispersions<S> = (Vec<V<S>>, Vec<f64>);

impl Model {
    fn dispersions<S: Simd>(self, table: &mut Table<S>) -> Result<Dispersions<S>> {
        let adjusted = self.adjusted || self.for_control;
        match self.kind {
            Kind::Poisson => Ok((table.vectors(|_| 0.), Vec::new())),
            Kind::Common => pooled::common(table, adjusted),
            Kind::Nbp => curve::polynomial_in_mean::<S, 2>(table, adjusted, self.for_control),
            Kind::Nbq => curve::polynomial_in_mean::<S, 3>(table, adjusted, self.for_control),
            Kind::Trended => {
                let abundance = trend::Abundance::of(table)?;
                trend::trended(table, &abundance, adjusted)
            }
            Kind::Genewise => genewise(table, adjusted),
            Kind::Tagwise { trend, prior_df } => tagwise::tagwise(table, trend, prior_df, adjusted),
            Kind::Deseq2 { outlier_sd } => deseq2::deseq2(table, outlier_sd, adjusted),
        }
    }
}

pub fn estimate(counts: &Counts, layout: &Layout, model: Model, job: &Job) -> Result<Estimate> {
    layout.require_table(counts)?;
    require(counts.features() > 0, "a dispersion model needs features")?;
    dispatch!(Level::new(), simd => estimate_with(simd, counts, layout, model, job))
}

fn estimate_with<S: Simd>(
    simd: S,
    counts: &Counts,
    layout: &Layout,
    model: Model,
    job: &Job,
) -> Result<Estimate> {
    let pooled = table::pooled(layout)?;
    let mut table = Table::new(simd, (layout, &pooled), Source::Given(*counts), job);
    table.start()?;
    table.rough = model.rough;
    let (phi, parameters) = model.dispersions(&mut table)?;
    table.rough = false;
    let converged = table.refit(&phi)?;
    Ok(Estimate {
        rates: table.by_feature(table.rates()),
        phi: table.by_feature(&phi),
        converged: table.by_feature(&converged).iter().map(|&flag| flag > 0.).collect(),
        parameters,
    })
}

/// With fewer counts above zero than half the coefficients, the adjusted likelihood can rise for
/// ever. A feature whose estimate passes this gets the maximum-likelihood one, which is finite.
const RUNAWAY_PHI: f64 = 1e5;

fn genewise<S: Simd>(table: &mut Table<S>, adjusted: bool) -> Result<Dispersions<S>> {
    let (simd, generating) = (table.simd, table.generating().map(|(phi, _)| phi));
    let dispersion = if adjusted { Dispersion::Apl } else { Dispersion::Ml };
    let phi = table.sweep(1, |Kit { fitter, patterns, .. }, batch, index, phi| {
        if let Some(generating) = generating {
            fitter.phi = generating[index];
            fitter.fit(simd, batch, dispersion, RESAMPLE_TOLERANCE);
        } else {
            fitter.fit_thoroughly(simd, batch, dispersion);
        }
        phi[0] = fitter.phi;
        let runaway = fitter.phi.simd_gt(RUNAWAY_PHI);
        if adjusted && runaway.any_true() {
            patterns.copy_from_slice(&fitter.rates);
            fitter.fit_thoroughly(simd, batch, Dispersion::Ml);
            phi[0] = runaway.select(fitter.phi, phi[0]);
            for (rate, &before) in fitter.rates.iter_mut().zip(&*patterns) {
                *rate = runaway.select(*rate, before);
            }
        }
    })?;
    Ok((phi, Vec::new()))
}

/// Each feature's adjusted profile log-likelihood, up to a constant, at each of the dispersions in
/// `grid`: features by dispersions.
pub fn profiles(counts: &Counts, layout: &Layout, grid: &[f64], job: &Job) -> Result<Vec<f64>> {
    let usable = grid.iter().all(|phi| phi.is_finite() && *phi >= 0.);
    require(usable && !grid.is_empty(), "dispersions must be finite and not negative")?;
    dispatch!(Level::new(), simd => map_table(
        simd,
        (counts, layout),
        grid.len(),
        job,
        || (Fitter::new(simd, layout), vec![splat(simd, 0.); grid.len()]),
        |(fitter, heights), batch, _, outputs| {
            fitter.start(simd, batch, splat(simd, grid[0]));
            for (height, &phi) in heights.iter_mut().zip(grid) {
                let phi = [splat(simd, phi)];
                fitter.fit(simd, batch, Dispersion::Fixed(&phi), RESAMPLE_TOLERANCE);
                *height = fitter.likelihood(simd, batch, &phi, true);
            }
            scatter(heights, outputs);
        },
    ))
}
