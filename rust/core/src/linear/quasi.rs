//! The parts of edgeR's quasi-likelihood pipeline (Chen et al. 2025) that are not plain fits.

use super::{Curves, map_full};
use crate::batch::{Batch, Row, gather};
use crate::error::require;
use crate::fit::likelihood::POISSON;
use crate::fit::{Dispersion, Fitter, RESAMPLE_TOLERANCE};
use crate::lanes::*;
use crate::{Counts, Job, Layout, Result};

/// Stands in for a mean of 0 in a logarithm.
const LEAST_MEAN: f64 = 1e-200;

/// For each feature, the last coefficient and its standard error after `extra` reads are added to
/// a count of average size factor, and to the others in proportion.
pub fn fit_with_extra_reads(
    counts: &Counts,
    layout: &Layout,
    extra: f64,
    phi: f64,
    job: &Job,
) -> Result<Vec<f64>> {
    let last = layout.n_columns() - 1;
    dispatch!(Level::new(), simd => map_full(
        simd,
        (counts, layout),
        2,
        job,
        || (Fitter::new(simd, layout), vec![splat(simd, 0.); layout.n_columns()]),
        |(fitter, coefficients), batch, _, results| {
            add_reads(simd, batch, extra);
            let phi = fit(fitter, batch, phi);
            fitter.coefficients(simd, batch, coefficients);
            results[0] = coefficients[last];
            fitter.standard_errors(simd, batch, &phi, &layout.contrasts()[last..], &mut results[1..]);
        },
    ))
}

/// Fits the rates at the dispersion `phi`, and returns that as the fitter takes it.
fn fit<S: Simd>(fitter: &mut Fitter<S>, batch: &Batch<S>, phi: f64) -> [V<S>; 1] {
    let phi = [splat(batch.simd, phi)];
    fitter.start(batch.simd, batch, phi[0]);
    fitter.fit(batch.simd, batch, Dispersion::Fixed(&phi), RESAMPLE_TOLERANCE);
    phi
}

#[simd]
fn add_reads<S: Simd>(simd: S, batch: &mut Batch<S>, extra: f64) {
    batch.fill(
        #[inline(always)]
        |rows| {
            let mut depth = splat(simd, 0.);
            for row in &*rows {
                depth += row.size;
            }
            let per_size = extra * rows.len() as f64 / depth;
            for row in rows {
                row.y = row.size.mul_add(per_size, row.y);
            }
        },
    );
}

/// A model in which a count is `scale` times an NB variate with the dispersion `phi`.
pub struct Quasi<'a> {
    pub phi: f64,
    pub scale: f64,
    /// By the log of that variate's mean: the factor that makes its unit deviance most like a χ²
    /// variate, and the degrees of freedom of that.
    pub adjustments: Option<Curves<'a, 2>>,
}

/// For each feature: its deviance, the adjusted one and its degrees of freedom (both 0 without
/// adjustments), and its rates. They are fitted unless `rates` are given.
pub fn deviances(
    counts: &Counts,
    layout: &Layout,
    rates: Option<&[f64]>,
    model: &Quasi,
    job: &Job,
) -> Result<Vec<f64>> {
    let fits = rates.is_none_or(|rates| rates.len() == counts.features() * layout.n_patterns());
    require(fits, "the rates do not match the table")?;
    let phi = (model.phi / model.scale).max(POISSON);
    dispatch!(Level::new(), simd => map_full(
        simd,
        (counts, layout),
        3 + layout.n_patterns(),
        job,
        || Fitter::new(simd, layout),
        |fitter, batch, features, results| {
            if let Some(rates) = rates {
                gather(&mut fitter.rates, rates, features);
            } else {
                fit(fitter, batch, phi);
            }
            let (sums, rates) = results.split_at_mut(3);
            rates.copy_from_slice(&fitter.rates);
            sums.copy_from_slice(&add_up(simd, fitter, batch, rates, phi, model));
        },
    ))
}

#[simd]
fn add_up<S: Simd>(
    simd: S,
    fitter: &mut Fitter<S>,
    batch: &Batch<S>,
    rates: &[V<S>],
    phi: f64,
    model: &Quasi,
) -> [V<S>; 3] {
    let [mut plain, mut adjusted, mut df] = [splat(simd, 0.); 3];
    let Some(adjustments) = &model.adjustments else {
        for (row, &pattern) in batch.rows().iter().zip(batch.layout.patterns()) {
            plain += unit_deviance(row.y, (rates[pattern] * row.size).max(LEAST_MEAN), phi).0;
        }
        return [plain, adjusted, df];
    };
    let equations = fitter.information(batch, &[splat(simd, phi)]);
    for (pattern, row) in batch.layout.basis().iter().enumerate() {
        let variance = equations.variance(simd, row);
        let log_rate = ln((rates[pattern] / model.scale).max(LEAST_MEAN));
        for position in batch.layout.pattern(pattern) {
            let Row { y, size } = batch.rows()[position];
            let [factor, unit_df] = adjustments.at(log_rate + batch.log_size(position));
            let (deviance, weight) = unit_deviance(y, (rates[pattern] * size).max(LEAST_MEAN), phi);
            plain += deviance;
            adjusted = deviance.mul_add(factor, adjusted);
            df = (1. - variance * weight).max(0.).mul_add(unit_df, df);
        }
    }
    [plain, adjusted, df]
}

/// The unit deviance, in a form that keeps its digits for huge counts, and the working weight.
#[inline(always)]
fn unit_deviance<S: Simd>(y: V<S>, mu: V<S>, phi: f64) -> (V<S>, V<S>) {
    let (growth, spread) = (y.mul_add(phi, 1.), mu.mul_add(phi, 1.));
    let inverse = 1. / (mu * growth * spread);
    let (by_odds, damping) = (inverse * spread, inverse * mu * growth);
    let by_y = ln_near_one((y * spread * by_odds).max(LEAST_MEAN), (y - mu) * by_odds);
    let by_r = ln_near_one(growth * damping, (y - mu) * phi * damping);
    ((2. * y.mul_sub(by_y, by_r * (1. / phi))).max(0.), mu * damping)
}
