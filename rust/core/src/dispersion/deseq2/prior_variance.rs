//! The width of DESeq2's prior: the spread of the log estimates about their trend, less the part
//! that sampling explains. A log estimate is taken to vary as the log of a χ² variable.

use std::sync::OnceLock;

use super::local::{Point, smooth};
use crate::lanes::*;
use crate::special::{SHIFT, Skipped, trigamma_tail};

const NARROWEST_PRIOR: f64 = 0.25;
/// Makes a median absolute deviation estimate a normal standard deviation.
const MAD_TO_SD: f64 = 1.4826;
/// Up to these residual degrees of freedom the log of χ² is too skewed for a difference of
/// variances, and the prior is the one that best reproduces the histogram of the residuals.
const FEW_DF: usize = 3;
const BINS: usize = 40;
const BIN_WIDTH: f64 = 0.5;
/// The candidates are the multiples of this up to 8.
const VARIANCE_STEP: f64 = 0.02;
const CANDIDATES: usize = 401;
/// Smoothing the divergences moves their minimum, by up to 0.1 for a narrow prior. This share of
/// the candidates best reproduces DESeq2 1.38 on simulated residuals.
const SMOOTHING_SPAN: f64 = 0.2;

#[derive(Clone, Copy)]
pub struct Spread {
    pub observed_sd: f64,
    pub sampling_variance: f64,
    pub prior_variance: f64,
}

/// From the logs of the estimates over their trend, of which there must be one.
pub fn spread<S: Simd>(simd: S, mut residuals: Vec<f64>, df: usize) -> Spread {
    let matched = (df <= FEW_DF).then(|| best_match(&residuals, df));
    let centre = median(&mut residuals);
    residuals.iter_mut().for_each(|residual| *residual = (*residual - centre).abs());
    let observed_sd = MAD_TO_SD * median(&mut residuals);
    let half = splat(simd, df as f64 / 2.);
    let inverse = 1. / (half + SHIFT);
    let trigamma =
        Skipped::at(half).squares + inverse * (1. + 0.5 * inverse) + trigamma_tail(inverse);
    let prior_variance = matched.unwrap_or(observed_sd.powi(2) - trigamma[0]).max(NARROWEST_PRIOR);
    Spread { observed_sd, sampling_variance: trigamma[0], prior_variance }
}

fn median(values: &mut [f64]) -> f64 {
    let length = values.len();
    let (below, &mut upper, _) = values.select_nth_unstable_by(length / 2, f64::total_cmp);
    let lower = below.iter().copied().fold(f64::MIN, f64::max);
    if length % 2 == 1 { upper } else { (lower + upper) / 2. }
}

/// The candidate with the least Kullback-Leibler divergence from the residuals.
fn best_match(residuals: &[f64], df: usize) -> f64 {
    static HISTOGRAMS: [OnceLock<Vec<[f64; BINS]>>; FEW_DF] = [const { OnceLock::new() }; FEW_DF];
    let mut counts = [0.; BINS];
    for place in residuals.iter().map(|residual| residual / BIN_WIDTH + (BINS / 2) as f64) {
        if (0.0..BINS as f64).contains(&place) {
            counts[place as usize] += 1.;
        }
    }
    let variances: Vec<f64> = (0..CANDIDATES).map(|i| i as f64 * VARIANCE_STEP).collect();
    let fit = |(logs, &x): (&[f64; BINS], &f64)| Point {
        x,
        y: logs.iter().zip(counts).map(|(log, count)| log * count).sum(),
        weight: 1.,
    };
    let histograms = HISTOGRAMS[df - 1].get_or_init(|| log_histograms(df));
    let fits: Vec<Point> = histograms.iter().zip(&variances).map(fit).collect();
    let heights = smooth(&fits, SMOOTHING_SPAN, &variances).unwrap_or_default();
    heights.into_iter().zip(variances).max_by(|a, b| a.0.total_cmp(&b.0)).map_or(0., |best| best.1)
}

/// For each candidate variance, the log share of each bin in `ln(χ² / df)` plus normal noise.
fn log_histograms(df: usize) -> Vec<[f64; BINS]> {
    // The density lives on a grid twice as wide as the bins, with two points to a bin.
    let spacing = BIN_WIDTH / 2.;
    let mut density: Vec<f64> = (0..4 * BINS)
        .map(|i| (i as f64 + 0.5 - 2. * BINS as f64) * spacing)
        .map(|x| (df as f64 / 2. * (x - x.exp())).exp())
        .collect();
    let leak = VARIANCE_STEP / (2. * spacing * spacing);
    let next = |_| {
        let inner = &density[BINS..3 * BINS];
        let total: f64 = inner.iter().sum();
        // The floor is the resolution of the 10,000 draws from which DESeq2 takes this histogram.
        let logs =
            std::array::from_fn(|bin| ((inner[2 * bin] + inner[2 * bin + 1]) / total + 1e-4).ln());
        // One step of diffusion adds `VARIANCE_STEP` to the variance.
        let spread =
            density.windows(3).map(|near| near[1] + leak * (near[0] + near[2] - 2. * near[1]));
        density = [0.].into_iter().chain(spread).chain([0.]).collect();
        logs
    };
    (0..CANDIDATES).map(next).collect()
}
