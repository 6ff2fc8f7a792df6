//! Normal scores of counts under their fitted NB.

mod tails;

use tails::Distribution;

use crate::error::require;
use crate::lanes::*;
use crate::{Counts, Job, Result};

/// Row-major, with features in rows.
pub struct Scores {
    pub scores: Vec<f64>,
    /// The variance of each score if the NB holds.
    pub variances: Vec<f64>,
}

/// `means` has a value for each count, and `phi` one for each feature.
pub fn normal_scores(counts: &Counts, means: &[f64], phi: &[f64], job: &Job) -> Result<Scores> {
    let (features, samples) = (counts.features(), counts.samples());
    require(means.len() == features * samples && phi.len() == features, "table and fit differ")?;
    let rows = dispatch!(Level::new(), simd => job.map(features.div_ceil(LANES), || (), |(), group| {
        let first = group * LANES;
        Ok(score_group(simd, counts, first..features.min(first + LANES), means, phi))
    }))?;
    let (scores, variances): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    Ok(Scores { scores: scores.concat(), variances: variances.concat() })
}

#[simd]
fn score_group<S: Simd>(
    simd: S,
    counts: &Counts,
    features: std::ops::Range<usize>,
    means: &[f64],
    phi: &[f64],
) -> (Vec<f64>, Vec<f64>) {
    let (features, samples): (Vec<usize>, _) = (features.collect(), counts.samples());
    let zero = splat(simd, 0.);
    let (mut y, mut mu, mut own) = (vec![zero; samples], vec![zero; samples], [zero]);
    for (lane, &feature) in features.iter().enumerate() {
        counts.visit(feature, |sample, count| y[sample][lane] = count);
    }
    crate::batch::gather(&mut mu, means, &features);
    crate::batch::gather(&mut own, phi, &features);
    let distribution = Distribution::new(own[0]);
    for (y, mu) in y.iter_mut().zip(&mut mu) {
        (*y, *mu) = (distribution.score(*y, *mu), distribution.variance(*mu));
    }
    let (mut scores, mut variances) =
        (vec![0.; features.len() * samples], vec![0.; features.len() * samples]);
    crate::batch::scatter(&y, &mut scores);
    crate::batch::scatter(&mu, &mut variances);
    (scores, variances)
}
