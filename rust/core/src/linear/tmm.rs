//! The trimmed mean of M-values (Robinson and Oshlack 2010).

use super::{median, quantile};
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
    job.map(samples.len(), Shared::default, |shared, i| {
        Ok(shared.trimmed_mean(&samples[i], &reference, typical.depth))
    })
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
    let quartiles = job.map(samples.len(), Vec::new, |buffer, i| {
        let Sample { counts, depth, .. } = &samples[i];
        buffer.clone_from(counts);
        Ok(quantile(buffer, detected - counts.len(), 0.75) / depth)
    })?;
    let mean = quartiles.iter().sum::<f64>() / quartiles.len() as f64;
    let distances: Vec<f64> = if median(&mut quartiles.clone()) > 0. {
        quartiles.iter().map(|quartile| (quartile - mean).abs()).collect()
    } else {
        // In a sparse table the quartiles are 0, and the richest sample serves instead.
        samples.iter().map(|sample| -sample.counts.iter().map(|y| y.sqrt()).sum::<f64>()).collect()
    };
    let nearest = (0..samples.len()).min_by(|&a, &b| distances[a].total_cmp(&distances[b]));
    Ok(&samples[nearest.unwrap_or(0)])
}

/// The features that a sample shares with the reference.
#[derive(Default)]
struct Shared {
    ratios: Vec<f64>,
    abundances: Vec<f64>,
    variances: Vec<f64>,
    scratch: Vec<u64>,
}

impl Shared {
    fn trimmed_mean(&mut self, sample: &Sample, reference: &[f64], reference_depth: f64) -> f64 {
        let Self { ratios, abundances, variances, scratch } = self;
        [&mut *ratios, abundances, variances].into_iter().for_each(Vec::clear);
        let whole = 1. / sample.depth + 1. / reference_depth;
        for (&feature, &y) in sample.features.iter().zip(&sample.counts) {
            let other = reference[feature as usize];
            if other > 0. {
                // Logarithms would not change the ranks. Rounding decides which ratios tie, so
                // they are ratios of shares, as in edgeR.
                ratios.push((y / sample.depth) / (other / reference_depth));
                abundances.push(y * other);
                variances.push((y + other) / (y * other) - whole);
            }
        }
        if ratios.iter().all(|&ratio| ratio == 1.) {
            return 0.;
        }
        let usual_ratios = middle(ratios, TRIM_RATIO, scratch);
        let usual_abundances = middle(abundances, TRIM_ABUNDANCE, scratch);
        let (mut sum, mut weight) = (0., 0.);
        for ((ratio, abundance), variance) in ratios.iter().zip(&*abundances).zip(&*variances) {
            if usual_ratios.contains(ratio) & usual_abundances.contains(abundance) {
                sum += ratio.ln() / variance;
                weight += 1. / variance;
            }
        }
        if weight > 0. { sum / weight } else { 0. }
    }
}

/// The positive values that are left after trimming by rank, with tied ones at their mean rank.
fn middle(values: &[f64], trim: f64, bits: &mut Vec<u64>) -> std::ops::RangeInclusive<f64> {
    let (n, cut) = (values.len(), (values.len() as f64 * trim) as usize);
    // Positive floats are in the order of their bits, which compare faster.
    bits.clear();
    bits.extend(values.iter().map(|value| value.to_bits()));
    let low = f64::from_bits(*bits.select_nth_unstable(cut).1);
    let high = f64::from_bits(*bits[cut..].select_nth_unstable(n - 1 - 2 * cut).1);
    let is_kept = |end: f64| {
        let below = values.iter().filter(|&&value| value < end).count();
        let up_to = values.iter().filter(|&&value| value <= end).count();
        (2 * (cut + 1)..=2 * (n - cut)).contains(&(below + 1 + up_to))
    };
    let low = if is_kept(low) { low } else { low.next_up() };
    low..=if is_kept(high) { high } else { high.next_down() }
}
