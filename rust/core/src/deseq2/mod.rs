//! The steps of DESeq2 (Love et al. 2014) that read the counts: dispersions, fits, Cook's
//! distances, and all of those again for the features whose outliers are replaced.

mod outliers;

use outliers::Outliers;

use crate::batch::{gather, map_table, scatter};
use crate::dispersion::deseq2::{LEAST_MEAN, Prior, Published, Trend, as_published};
use crate::error::require;
use crate::fit::Fitter;
use crate::fit::likelihood::saturated_poisson;
use crate::genewise::{self, Fits, Request};
use crate::lanes::*;
use crate::{Counts, Job, Layout, Result};

/// What is tested. The size factors must be positive, and about 1 on average.
#[derive(Clone, Copy)]
pub struct Test<'a> {
    pub full: &'a Layout,
    /// Asks for the likelihood ratio against this design.
    pub null: Option<&'a Layout>,
    /// A count with a larger Cook's distance is an outlier.
    pub cutoff: f64,
}

#[derive(Clone, Copy, Default)]
pub struct Feature {
    /// The mean normalised count, after any replacement. The rest is 0 if that left no reads.
    pub mean: f64,
    pub phi: f64,
    /// The last coefficient, and its standard error.
    pub effect: f64,
    pub error: f64,
    /// Twice the log of the likelihood ratio, if it was asked for.
    pub deviance: f64,
    /// Whether it has an outlier that could not be replaced.
    pub outlier: bool,
    /// Whether it was fitted again after its outliers were replaced.
    pub replaced: bool,
}

pub struct Outcome {
    pub features: Vec<Feature>,
    /// Whether a local regression stood in for the parametric trend.
    pub local_trend: bool,
    /// Of the log dispersions about their trend.
    pub prior_variance: f64,
}

/// Every feature must have reads.
pub fn test(counts: &Counts, test: Test, job: &Job) -> Result<Outcome> {
    require(test.full.sizes().iter().all(|&size| size > 0.), "size factors must be positive")?;
    let (mut features, fits, prior) = fit(counts, test, None, job)?;
    let phi: Vec<f64> = features.iter().map(|feature| feature.phi).collect();
    let outliers = outliers::find(counts, test, (&fits.rates, &phi), job)?;

    let (mut starts, mut samples, mut values) = (vec![0], Vec::new(), Vec::new());
    for (feature, Outliers { remaining, replaced }) in features.iter_mut().zip(outliers) {
        feature.outlier = remaining;
        let Some(replaced) = replaced else { continue };
        *feature = Feature { outlier: remaining, replaced: true, ..Feature::default() };
        samples.extend(replaced.iter().map(|&(sample, _)| sample as i32));
        values.extend(replaced.iter().map(|&(_, count)| count as i64));
        starts.push(values.len() as i64);
    }
    if !values.is_empty() {
        let counts = Counts::sparse(&starts, &samples, &values, counts.samples())?;
        let rows: Vec<usize> = (0..features.len()).filter(|&i| features[i].replaced).collect();
        let (full, null) = (test.full.of_features(&rows), test.null.map(|n| n.of_features(&rows)));
        let test = Test { full: &full, null: null.as_ref(), ..test };
        let (refitted, ..) = fit(&counts, test, Some(prior.clone()), job)?;
        for (feature, new) in features.iter_mut().filter(|old| old.replaced).zip(refitted) {
            if new.mean > 0. {
                *feature = Feature { outlier: feature.outlier, replaced: true, ..new };
            }
        }
    }
    let local_trend = matches!(prior.trend, Trend::Local(_));
    Ok(Outcome { features, local_trend, prior_variance: prior.spread.prior_variance })
}

/// Estimates the dispersions, under the `prior` or the table's own, and fits the designs at them.
fn fit(
    counts: &Counts,
    test: Test,
    prior: Option<Prior>,
    job: &Job,
) -> Result<(Vec<Feature>, Fits, Prior)> {
    let found = as_published(counts, test.full, prior, job)?;
    let request = Request { phi: Some(&found.phi), least_mean: LEAST_MEAN, ..Request::default() };
    let full = genewise::fit(counts, test.full, &Request { errors: true, ..request }, job)?;
    let null = match test.null {
        Some(null) if null.n_patterns() == 1 => {
            Some(likelihood_at_means(counts, null, &found, job)?)
        }
        Some(null) => Some(genewise::fit(counts, null, &request, job)?.log_likelihood),
        None => None,
    };
    let feature = |i: usize| {
        let last = (i + 1) * test.full.n_columns() - 1;
        let gain = |null: &Vec<f64>| full.log_likelihood[i] - null[i];
        Feature {
            mean: found.means[i],
            phi: found.phi[i],
            effect: full.coefficients[last],
            error: full.errors[last],
            deviance: 2. * null.as_ref().map_or(0., gain),
            ..Feature::default()
        }
    };
    Ok(((0..counts.features()).map(feature).collect(), full, found.prior))
}

/// For an intercept alone, DESeq2 takes the mean normalised count in place of a fit.
fn likelihood_at_means(
    counts: &Counts,
    layout: &Layout,
    found: &Published,
    job: &Job,
) -> Result<Vec<f64>> {
    dispatch!(Level::new(), simd => map_table(
        simd,
        (counts, layout),
        1,
        job,
        || Fitter::new(simd, layout),
        |fitter, batch, features, outputs| {
            let mut phi = [splat(simd, 0.)];
            gather(&mut phi, &found.phi, features);
            gather(&mut fitter.rates, &found.means, features);
            let height = fitter.likelihood(simd, batch, &phi, false);
            scatter(&[height + saturated_poisson(simd, batch)], outputs);
        },
    ))
}
