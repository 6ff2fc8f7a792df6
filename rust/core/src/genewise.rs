//! Fits each feature of a table on its own.

use crate::batch::{Batch, gather, map_batches, map_table, scatter};
use crate::error::require;
use crate::fit::likelihood::saturated_poisson;
use crate::fit::{Dispersion, Fitter, RESAMPLE_TOLERANCE};
use crate::lanes::*;
use crate::{Counts, Job, Layout, Result};

#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    /// Holds the dispersion at these values: one for each feature, or features by patterns.
    pub phi: Option<&'a [f64]>,
    /// Estimates it by the adjusted profile likelihood, not by maximum likelihood.
    pub adjusted: bool,
    /// Asks for the coefficients' standard errors.
    pub errors: bool,
    /// With held dispersions: fits as DESeq2 does, where a mean below this counts as this.
    pub least_mean: f64,
}

/// Matrices are row-major, with features in rows.
#[derive(Default)]
pub struct Fits {
    pub rates: Vec<f64>,
    pub coefficients: Vec<f64>,
    /// From the expected information at the fitted dispersion. Empty unless asked for.
    pub errors: Vec<f64>,
    /// The estimate; where the dispersion was held, its value in the first pattern.
    pub phi: Vec<f64>,
    pub log_likelihood: Vec<f64>,
    pub converged: Vec<bool>,
}

pub fn fit(counts: &Counts, layout: &Layout, request: &Request, job: &Job) -> Result<Fits> {
    let (features, patterns, columns) =
        (counts.features(), layout.n_patterns(), layout.n_columns());
    let held = request.phi.map_or(0, |phi| if phi.len() == features { 1 } else { patterns });
    if let Some(phi) = request.phi {
        require(phi.len() == features * held, "the dispersions do not match the table")?;
        let usable = phi.iter().all(|phi| phi.is_finite() && *phi >= 0.);
        require(usable, "dispersions must be finite and not negative")?;
    }
    let floor_applies = request.least_mean == 0. || request.least_mean > 0. && held == 1;
    require(
        floor_applies,
        "a least mean must be positive, and needs one held dispersion for each feature",
    )?;
    let width = 3 + patterns + columns * (1 + usize::from(request.errors));
    let table = dispatch!(Level::new(), simd => map_batches(
        simd,
        (counts, layout),
        width,
        request.least_mean == 0.,
        job,
        || (Fitter::new(simd, layout), vec![splat(simd, 0.); held], vec![splat(simd, 0.); width]),
        |(fitter, phi, results), batch, features, outputs| {
            gather(phi, request.phi.unwrap_or_default(), features);
            let dispersion = match (request.phi, request.adjusted) {
                (Some(_), _) => Dispersion::Fixed(phi),
                (None, false) => Dispersion::Ml,
                (None, true) => Dispersion::Apl,
            };
            fit_batch(simd, fitter, batch, dispersion, request, results);
            scatter(results, outputs);
        },
    ))?;
    let mut fits = Fits::default();
    for row in table.chunks(width) {
        fits.phi.push(row[0]);
        fits.log_likelihood.push(row[1]);
        fits.converged.push(row[2] == 1. && row[1].is_finite());
        fits.rates.extend(&row[3..][..patterns]);
        fits.coefficients.extend(&row[3 + patterns..][..columns]);
        fits.errors.extend(&row[3 + patterns + columns..]);
    }
    Ok(fits)
}

/// For simulated tables, whose likelihood hardly ever has a second maximum: each feature's φ and
/// then its rates, from one climb of the likelihood, or of the `adjusted` one. They are row-major.
pub fn fit_quickly(
    counts: &Counts,
    layout: &Layout,
    adjusted: bool,
    job: &Job,
) -> Result<Vec<f64>> {
    dispatch!(Level::new(), simd => map_table(
        simd,
        (counts, layout),
        1 + layout.n_patterns(),
        job,
        || (Fitter::new(simd, layout), Vec::new()),
        |(fitter, results), batch, _, outputs| {
            fitter.start_by_moments(simd, batch);
            let dispersion = if adjusted { Dispersion::Apl } else { Dispersion::Ml };
            fitter.fit(simd, batch, dispersion, RESAMPLE_TOLERANCE);
            results.clear();
            results.push(fitter.phi);
            results.extend(&fitter.rates);
            scatter(results, outputs);
        },
    ))
}

/// Writes φ, the log-likelihood, convergence, the rates, the coefficients and their errors.
#[simd]
fn fit_batch<S: Simd>(
    simd: S,
    fitter: &mut Fitter<S>,
    batch: &Batch<S>,
    dispersion: Dispersion<S>,
    request: &Request,
    results: &mut [V<S>],
) {
    let (converged, height) = match dispersion {
        Dispersion::Fixed(&[phi]) if request.least_mean > 0. => {
            fitter.fit_as_deseq2(simd, batch, phi, request.least_mean)
        }
        Dispersion::Fixed(phi) => (
            fitter.fit_thoroughly(simd, batch, dispersion),
            fitter.likelihood(simd, batch, phi, false),
        ),
        _ => (
            fitter.fit_thoroughly(simd, batch, dispersion),
            fitter.likelihood(simd, batch, &[fitter.phi], false),
        ),
    };
    let estimate = [fitter.phi];
    let phi = if let Dispersion::Fixed(phi) = dispersion { phi } else { &estimate };
    results[0] = phi[0];
    results[1] = height + saturated_poisson(simd, batch);
    results[2] = keep(converged, splat(simd, 1.));
    let (rates, rest) = results[3..].split_at_mut(fitter.rates.len());
    let (coefficients, errors) = rest.split_at_mut(batch.layout.n_columns());
    rates.copy_from_slice(&fitter.rates);
    fitter.coefficients(simd, batch, coefficients);
    if request.errors {
        fitter.standard_errors(simd, batch, phi, batch.layout.contrasts(), errors);
    }
}
