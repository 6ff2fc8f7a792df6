//! Normal scores of counts under their fitted NB, and the robust test that regresses them.
//!
//! The NB is only a working model here. It takes out depth and discreteness, and the variances come
//! from the scores themselves.

mod effect;
mod regression;
mod tails;

pub use effect::{Effect, effects};
pub use regression::{Regression, Regressions, Tested, regress};
use tails::{Distribution, Score};

use crate::batch::{Batch, gather, mean, scatter};
use crate::error::require;
use crate::lanes::*;
use crate::{Counts, Job, Layout, Result};

/// Scores bend smoothly towards this bound, which takes a third off a wild count's pull and next
/// to nothing off the others'.
const BOUND: f64 = 5.;
/// A count is wild if it is this many times the one that it is held against, and this much more.
const WILD_RATIO: f64 = 3.;
const WILD_MARGIN: f64 = 5.;

/// Each count's score at the fitted `rates` (features by patterns) and `phi`, row-major.
pub fn normal_scores(
    counts: &Counts,
    layout: &Layout,
    rates: &[f64],
    phi: &[f64],
    job: &Job,
) -> Result<Vec<f64>> {
    require(rates.len() == phi.len() * layout.n_patterns(), "the rates do not match the table")?;
    dispatch!(Level::new(), simd => map_groups(
        simd,
        (counts, layout, phi),
        job,
        || vec![splat(simd, 0.); layout.n_patterns()],
        |own, batch, features, phi| {
            gather(own, rates, features);
            let mut outputs = vec![0.; features.len() * layout.n_samples()];
            scatter(&scores_by_sample(simd, batch, own, phi), &mut outputs);
            outputs
        },
    ))
    .map(|groups| groups.concat())
}

#[simd]
fn scores_by_sample<S: Simd>(simd: S, batch: &Batch<S>, rates: &[V<S>], phi: V<S>) -> Vec<V<S>> {
    let (layout, distribution) = (batch.layout, Distribution::new(phi));
    let mut scores = vec![splat(simd, 0.); layout.n_samples()];
    for (position, row) in batch.rows().iter().enumerate() {
        let mu = mean(rates[layout.patterns()[position]], row.size);
        scores[layout.samples()[position]] = distribution.score(row.y, mu).value;
    }
    scores
}

/// `P(Y < y)` of each count, and then `P(Y = y)` of each, given its positive mean and `1 / φ`.
pub fn positions(counts: &[f64], means: &[f64], sizes: &[f64]) -> Result<Vec<f64>> {
    require(counts.len() == means.len() && counts.len() == sizes.len(), "the arrays differ")?;
    Ok(dispatch!(Level::new(), simd => positions_of(simd, [counts, means, sizes])))
}

#[simd]
fn positions_of<S: Simd>(simd: S, arrays: [&[f64]; 3]) -> Vec<f64> {
    let count = arrays[0].len();
    let mut found = vec![0.; 2 * count];
    for start in (0..count).step_by(LANES) {
        let lanes = LANES.min(count - start);
        let mut vectors = [splat(simd, 1.); 3];
        for (vector, values) in vectors.iter_mut().zip(arrays) {
            (0..lanes).for_each(|lane| vector[lane] = values[start + lane]);
        }
        let [y, mu, size] = vectors;
        let (upper, beyond, mass) = Distribution::of_size(size).tail(y, mu);
        let below = upper.select(1. - beyond - mass, beyond).max(0.);
        for lane in 0..lanes {
            (found[start + lane], found[count + start + lane]) = (below[lane], mass[lane]);
        }
    }
    found
}

/// The table's stored values, with each feature's `most` largest brought down to the next if they
/// are wild. A working model that is fitted to these does not follow a few samples.
pub fn tamed(counts: &Counts, layout: &Layout, most: usize) -> Result<Vec<i64>> {
    layout.require_table(counts)?;
    let (mut values, mut rates) = (Vec::with_capacity(counts.n_stored()), Vec::new());
    for feature in 0..counts.features() {
        let size = |sample: usize| layout.sizes_of(feature)[layout.positions()[sample]];
        rates.clear();
        counts.visit(feature, |i, y| rates.extend((y > 0.).then(|| y / size(i))));
        let next = match rates.len().checked_sub(most + 1) {
            Some(place) => *rates.select_nth_unstable_by(place, f64::total_cmp).1,
            None => 0.,
        };
        counts.visit(feature, |i, y| {
            values.push(y.min(WILD_RATIO * next * size(i) + WILD_MARGIN) as i64);
        });
    }
    Ok(values)
}

#[inline(always)]
fn bounded<S: Simd>(score: Score<S>) -> Score<S> {
    let tanh = 1. - 2. / (exp(score.value * (2. / BOUND)) + 1.);
    Score { value: BOUND * tanh, slope: score.slope * (1. - tanh * tanh) }
}

/// Runs `work(buffers, batch, features, phi)` on each eight features in turn, in full batches.
fn map_groups<'a, S: Simd, B, T: Send>(
    simd: S,
    (counts, layout, phi): (&Counts, &'a Layout, &[f64]),
    job: &Job,
    buffers: impl Fn() -> B + Sync + Send,
    work: impl Fn(&mut B, &Batch<'a, S>, &[usize], V<S>) -> T + Sync + Send,
) -> Result<Vec<T>> {
    layout.require_table(counts)?;
    require(counts.features() == phi.len(), "the dispersions do not match the table")?;
    let features: Vec<usize> = (0..phi.len()).collect();
    let groups: Vec<&[usize]> = features.chunks(LANES).collect();
    job.map(
        groups.len(),
        || (Batch::new(simd, layout), buffers()),
        |(batch, buffers), group| {
            let mut own = [splat(simd, 0.)];
            gather(&mut own, phi, groups[group]);
            batch.load(counts, groups[group], false);
            job.advance(groups[group].len());
            Ok(work(buffers, batch, groups[group], own[0]))
        },
    )
}
