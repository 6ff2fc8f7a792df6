//! Cook's distances, and what DESeq2 does about the large ones.
//!
//! The paper gives the method. The constants of the robust variance are those that reproduce the
//! distances of DESeq2 1.38.

use std::ops::Range;

use super::Test;
use crate::batch::{Batch, Entry, gather, map_batches, mean};
use crate::dispersion::deseq2::LEAST_MEAN;
use crate::fit::Fitter;
use crate::lanes::*;
use crate::residuals::sort;
use crate::{Counts, Job, Layout, Result};

/// The samples that a pattern needs for an outlier to be told, and for it to be replaced.
const FEWEST_TO_TELL: usize = 3;
const FEWEST_TO_REPLACE: usize = 7;
/// Of two groups, a feature is spared if this many counts are above the most distant one.
const LARGER_COUNTS: usize = 3;
const LEAST_ROBUST_PHI: f64 = 0.04;
/// A replacement is the mean without one in this many counts at either end.
const REPLACEMENT_TRIM: usize = 5;

/// One in `.0` values is left out at either end, and `.1` makes up for that in a variance.
#[derive(Clone, Copy)]
struct Trim(usize, f64);

impl Trim {
    fn of_group(samples: usize) -> Self {
        match samples {
            ..=3 => Self(3, 2.04),
            4..=23 => Self(4, 1.86),
            _ => Self(8, 1.51),
        }
    }
}

#[derive(Clone, Default)]
pub struct Outliers {
    /// Whether one lies in a pattern that is too small to replace it.
    pub remaining: bool,
    /// If the feature is to be fitted again: its new `(sample, count)` above zero, in order.
    pub replaced: Option<Vec<Entry>>,
}

/// The outliers of each feature, given its fitted rates and its dispersion.
pub fn find(
    counts: &Counts,
    test: Test,
    (rates, phi): (&[f64], &[f64]),
    job: &Job,
) -> Result<Vec<Outliers>> {
    let layout = test.full;
    if groups(layout, FEWEST_TO_TELL).next().is_none() {
        return Ok(vec![Outliers::default(); counts.features()]);
    }
    dispatch!(Level::new(), simd => map_batches(
        simd,
        (counts, layout),
        1,
        false,
        job,
        || Cook::new(simd, layout),
        |cook, batch, features, outputs| {
            let mut lanes = [splat(simd, 0.)];
            gather(&mut lanes, phi, features);
            gather(&mut cook.fitter.rates, rates, features);
            cook.measure(simd, batch, lanes[0]);
            cook.judge(simd, batch, test.cutoff, outputs);
        },
    ))
}

/// The positions of each pattern with at least this many samples.
fn groups(layout: &Layout, fewest: usize) -> impl Iterator<Item = Range<usize>> {
    let patterns = (0..layout.n_patterns()).map(|pattern| layout.pattern(pattern));
    patterns.filter(move |group| group.len() >= fewest)
}

struct Cook<'a, S: Simd> {
    fitter: Fitter<'a, S>,
    /// By position.
    distances: Vec<V<S>>,
    /// Room to sort the normalised counts in.
    values: Vec<V<S>>,
}

impl<'a, S: Simd> Cook<'a, S> {
    fn new(simd: S, layout: &'a Layout) -> Self {
        let (mut fitter, zeros) =
            (Fitter::new(simd, layout), vec![splat(simd, 0.); layout.n_samples()]);
        fitter.least_mean = Some(splat(simd, LEAST_MEAN));
        Self { fitter, distances: zeros.clone(), values: zeros }
    }

    /// Sets the distances. The leverages are at the fit's dispersion `phi`, but the residuals at
    /// one that the outlier cannot inflate.
    #[simd]
    fn measure(&mut self, simd: S, batch: &Batch<S>, phi: V<S>) {
        let (layout, robust_phi) = (batch.layout, self.robust_phi(simd, batch));
        let rates = self.fitter.rates.clone();
        let information = self.fitter.information(batch, &[phi]);
        for (pattern, row) in layout.basis().iter().enumerate() {
            let variance = information.variance(simd, row);
            for position in layout.pattern(pattern) {
                let count = batch.rows()[position];
                let mu = mean(rates[pattern], count.size);
                let leverage = variance / (phi + 1. / mu.max(LEAST_MEAN));
                let scaled = (count.y - mu) / (1. - leverage);
                self.distances[position] = scaled * scaled * leverage
                    / (mu * robust_phi.mul_add(mu, 1.) * layout.n_columns() as f64);
            }
        }
    }

    /// By moments, from the largest trimmed variance of the normalised counts in any group.
    #[inline(always)]
    fn robust_phi(&mut self, simd: S, batch: &Batch<S>) -> V<S> {
        self.normalise(batch);
        let (average, mut variance) = (average(&self.values), splat(simd, 0.));
        for group in groups(batch.layout, FEWEST_TO_TELL) {
            let (Trim(one_in, scale), values) =
                (Trim::of_group(group.len()), &mut self.values[group]);
            let centre = trimmed_mean(values, one_in);
            for value in values.iter_mut() {
                *value = (*value - centre) * (*value - centre);
            }
            variance = variance.max(scale * trimmed_mean(values, one_in));
        }
        ((variance - average) / (average * average)).max_precise(splat(simd, LEAST_ROBUST_PHI))
    }

    #[inline(always)]
    fn normalise(&mut self, batch: &Batch<S>) {
        for (value, row) in self.values.iter_mut().zip(batch.rows()) {
            *value = row.y / row.size;
        }
    }

    #[simd]
    fn judge(&mut self, simd: S, batch: &Batch<S>, cutoff: f64, outputs: &mut [Outliers]) {
        let layout = batch.layout;
        let (mut any, mut remaining) = (Mask::splat(simd, false), Mask::splat(simd, false));
        for (distance, &pattern) in self.distances.iter().zip(layout.patterns()) {
            any |= distance.simd_gt(cutoff);
            if (FEWEST_TO_TELL..FEWEST_TO_REPLACE).contains(&layout.pattern(pattern).len()) {
                remaining |= distance.simd_gt(cutoff);
            }
        }
        for lane in lanes_of(remaining) {
            outputs[lane].remaining = layout.n_patterns() > 2 || !self.is_low(batch, lane);
        }
        if any.all_false() || groups(layout, FEWEST_TO_REPLACE).next().is_none() {
            return;
        }
        self.normalise(batch);
        let typical = trimmed_mean(&mut self.values, REPLACEMENT_TRIM);
        for lane in lanes_of(any) {
            let counts = layout.positions().iter().map(|&position| {
                let row = &batch.rows()[position];
                let replaceable =
                    layout.pattern(layout.patterns()[position]).len() >= FEWEST_TO_REPLACE;
                if replaceable && self.distances[position][lane] > cutoff {
                    mean(typical, row.size)[lane].floor()
                } else {
                    row.y[lane]
                }
            });
            outputs[lane].replaced = Some(counts.enumerate().filter(|&(_, y)| y > 0.).collect());
        }
    }

    /// Whether the most distant count is below several others.
    fn is_low(&self, batch: &Batch<S>, lane: usize) -> bool {
        let counts = || batch.rows().iter().map(|row| row.y[lane]);
        let distances = self.distances.iter().map(|distance| distance[lane]);
        let farthest = counts().zip(distances).max_by(|a, b| a.1.total_cmp(&b.1));
        farthest.is_some_and(|(own, _)| counts().filter(|&y| y > own).count() >= LARGER_COUNTS)
    }
}

/// The mean without one in `one_in` of the values at either end. It sorts them.
#[inline(always)]
fn trimmed_mean<S: Simd>(values: &mut [V<S>], one_in: usize) -> V<S> {
    sort(values[0].simd, values);
    let cut = values.len() / one_in;
    average(&values[cut..values.len() - cut])
}

#[inline(always)]
fn average<S: Simd>(values: &[V<S>]) -> V<S> {
    let mut sum = splat(values[0].simd, 0.);
    for &value in values {
        sum += value;
    }
    sum / values.len() as f64
}
