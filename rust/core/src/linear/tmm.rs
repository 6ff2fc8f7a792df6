//! The trimmed mean of M-values (Robinson and Oshlack 2010).

use std::ops::RangeInclusive;

use super::{bits_of, in_lanes, lane_sum, median, quantile};
use crate::lanes::*;
use crate::{Counts, Job, Result};

/// The shares that are trimmed from each end of the ratios and of the abundances.
const TRIM_RATIO: f64 = 0.3;
const TRIM_ABUNDANCE: f64 = 0.05;

/// A sample's counts above zero.
struct Sample {
    features: Vec<u32>,
    counts: Vec<f64>,
    depth: f64,
}

/// The log trimmed mean of the ratios to a typical sample, for each sample that has reads.
pub fn trimmed_means(counts: &Counts, job: &Job) -> Result<Vec<f64>> {
    let (samples, detected) = by_sample(counts);
    if samples.is_empty() {
        return Ok(Vec::new());
    }
    let typical = typical(&samples, detected, job)?;
    let mut reference = vec![0.; counts.features()];
    for (&feature, &count) in typical.features.iter().zip(&typical.counts) {
        reference[feature as usize] = count;
    }
    let of = |sample| dispatch!(Level::new(), simd => trimmed_mean(simd, sample, &reference, typical.depth));
    job.map(samples.len(), || (), |(), i| Ok(of(&samples[i])))
}

/// The samples that have reads, and the number of features that have any.
fn by_sample(counts: &Counts) -> (Vec<Sample>, usize) {
    let mut lengths = vec![0; counts.samples()];
    for feature in 0..counts.features() {
        counts.visit(feature, |i, count| lengths[i] += usize::from(count > 0.));
    }
    let empty =
        |n| Sample { features: Vec::with_capacity(n), counts: Vec::with_capacity(n), depth: 0. };
    let (mut samples, mut detected): (Vec<Sample>, _) =
        (lengths.into_iter().map(empty).collect(), 0);
    for feature in 0..counts.features() {
        let mut found = false;
        counts.visit(feature, |i, count| {
            if count > 0. {
                let sample = &mut samples[i];
                sample.features.push(feature as u32);
                sample.counts.push(count);
                sample.depth += count;
                found = true;
            }
        });
        detected += usize::from(found);
    }
    samples.retain(|sample| sample.depth > 0.);
    (samples, detected)
}

/// The sample whose upper quartile, as a share of its reads, is nearest to the average one.
fn typical<'a>(samples: &'a [Sample], detected: usize, job: &Job) -> Result<&'a Sample> {
    let quartile = |Sample { counts, depth, .. }: &Sample| {
        quantile(counts, detected - counts.len(), 0.75) / depth
    };
    let quartiles = job.map(samples.len(), || (), |(), i| Ok(quartile(&samples[i])))?;
    let mean = quartiles.iter().sum::<f64>() / quartiles.len() as f64;
    let distances: Vec<f64> = if median(&quartiles) > 0. {
        quartiles.iter().map(|quartile| (quartile - mean).abs()).collect()
    } else {
        // In a sparse table the quartiles are 0, and the richest sample serves instead.
        samples.iter().map(|sample| -sample.counts.iter().map(|y| y.sqrt()).sum::<f64>()).collect()
    };
    let nearest = (0..samples.len()).min_by(|&a, &b| distances[a].total_cmp(&distances[b]));
    Ok(&samples[nearest.unwrap_or(0)])
}

#[simd]
fn trimmed_mean<S: Simd>(simd: S, sample: &Sample, reference: &[f64], reference_depth: f64) -> f64 {
    let (mut own, mut other) = (sample.counts.clone(), sample.counts.clone());
    let mut shared = 0;
    for (&feature, &y) in sample.features.iter().zip(&sample.counts) {
        (own[shared], other[shared]) = (y, reference[feature as usize]);
        shared += usize::from(other[shared] > 0.);
    }
    let pairs = || own[..shared].iter().zip(&other[..shared]);
    // Logarithms would not change the ranks. Rounding decides which ratios tie, so they are ratios
    // of shares, as in edgeR.
    let ratios: Vec<f64> =
        pairs().map(|(y, other)| (y / sample.depth) / (other / reference_depth)).collect();
    if ratios.iter().all(|&ratio| ratio == 1.) {
        return 0.;
    }
    let products: Vec<f64> = pairs().map(|(y, other)| y * other).collect();
    let sums: Vec<f64> = pairs().map(|(y, other)| y + other).collect();
    let (usual_ratios, usual_products) =
        (middle(&ratios, TRIM_RATIO), middle(&products, TRIM_ABUNDANCE));
    let [ratios, products, sums] = [ratios, products, sums].map(|values| in_lanes(simd, &values));
    let whole = 1. / sample.depth + 1. / reference_depth;
    let (mut total, mut weights) = (splat(simd, 0.), splat(simd, 0.));
    for ((&ratio, &product), &sum) in ratios.iter().zip(&products).zip(&sums) {
        let usual = within(ratio, &usual_ratios) & within(product, &usual_products);
        // The inverse of the variance of the log ratio.
        let weight = keep(usual, product / product.mul_add(-whole, sum));
        total += keep(usual, weight * ln(ratio));
        weights += weight;
    }
    if lane_sum(weights) > 0. { lane_sum(total) / lane_sum(weights) } else { 0. }
}

#[inline(always)]
fn within<S: Simd>(x: V<S>, range: &RangeInclusive<f64>) -> Mask<S> {
    x.simd_ge(*range.start()) & x.simd_le(*range.end())
}

/// The positive values that are left after trimming by rank, with tied ones at their mean rank.
#[inline(always)]
fn middle(values: &[f64], trim: f64) -> RangeInclusive<f64> {
    let (n, cut) = (values.len(), (values.len() as f64 * trim) as usize);
    let mut bits = bits_of(values);
    let low = f64::from_bits(*bits.select_nth_unstable(cut).1);
    let high = f64::from_bits(*bits[cut..].select_nth_unstable(n - 1 - 2 * cut).1);
    let mut twice_ranks = [1, 1];
    for &value in values {
        twice_ranks[0] += usize::from(value < low) + usize::from(value <= low);
        twice_ranks[1] += usize::from(value < high) + usize::from(value <= high);
    }
    let kept = twice_ranks.map(|twice| (2 * (cut + 1)..=2 * (n - cut)).contains(&twice));
    (if kept[0] { low } else { low.next_up() })..=(if kept[1] { high } else { high.next_down() })
}
