//! The loops of the edgeR and voom pipelines.

pub mod lowess;
pub mod quasi;
pub mod tmm;
pub mod voom;

use crate::batch::{Batch, scatter};
use crate::error::require;
use crate::lanes::*;
use crate::{Counts, Job, Layout, Result};

/// A task holds about this many counts, so that setting it up costs little beside them.
const COUNTS_PER_TASK: usize = 8192;

/// For each feature, the number of samples in which it has their `least` count, which is above 0.
pub fn samples_reaching(counts: &Counts, least: &[f64]) -> Result<Vec<u32>> {
    require(least.len() == counts.samples(), "each sample needs one least count")?;
    let of = |feature| {
        let mut found = 0;
        counts.visit(feature, |i, count| found += u32::from(count >= least[i]));
        found
    };
    Ok((0..counts.features()).map(of).collect())
}

/// Functions of one variable, given at evenly spaced points, and level beyond the ends.
pub struct Curves<'a, const N: usize> {
    first: f64,
    per_unit: f64,
    values: &'a [[f64; N]],
}

impl<'a, const N: usize> Curves<'a, N> {
    /// `values` has a row of `N` for each point, from `first` to `last`.
    pub fn new(first: f64, last: f64, values: &'a [f64]) -> Result<Self> {
        let (values, rest) = values.as_chunks();
        require(values.len() > 1 && rest.is_empty() && first < last, "the curves are ragged")?;
        Ok(Self { first, per_unit: (values.len() - 1) as f64 / (last - first), values })
    }

    #[inline(always)]
    fn at<S: Simd>(&self, x: V<S>) -> [V<S>; N] {
        let steps = self.values.len() - 1;
        let place = ((x - self.first) * self.per_unit).max(0.).min(steps as f64);
        let below = place.floor().min((steps - 1) as f64);
        let (mut low, mut high) = ([[0.; LANES]; N], [[0.; LANES]; N]);
        for (lane, &below) in below.as_slice().iter().enumerate() {
            let ends = &self.values[(below as i32 as usize).min(steps - 1)..][..2];
            for k in 0..N {
                (low[k][lane], high[k][lane]) = (ends[0][k], ends[1][k]);
            }
        }
        let mut found = [x; N];
        for k in 0..N {
            let (low, high) = (V::from_slice(x.simd, &low[k]), V::from_slice(x.simd, &high[k]));
            found[k] = (place - below).mul_add(high - low, low);
        }
        found
    }
}

/// Runs `work(buffers, batch, features, results)` over a table in full batches, which it may
/// change. It writes `width` results, which come back as the rows of a matrix.
fn map_full<'a, S: Simd, B>(
    simd: S,
    (counts, layout): (&Counts, &'a Layout),
    width: usize,
    job: &Job,
    buffers: impl Fn() -> B + Sync + Send,
    work: impl Fn(&mut B, &mut Batch<'a, S>, &[usize], &mut [V<S>]) + Sync + Send,
) -> Result<Vec<f64>> {
    layout.require_table(counts)?;
    let all: Vec<usize> = (0..counts.features()).collect();
    let per_task = COUNTS_PER_TASK.div_ceil(counts.samples()).next_multiple_of(LANES);
    let tasks: Vec<&[usize]> = all.chunks(per_task).collect();
    let rows = job.map(
        tasks.len(),
        || (Batch::new(simd, layout), buffers(), vec![splat(simd, 0.); width]),
        |(batch, buffers, results), task| {
            let mut outputs = vec![0.; tasks[task].len() * width];
            for (features, rows) in tasks[task].chunks(LANES).zip(outputs.chunks_mut(LANES * width))
            {
                batch.load(counts, features, false);
                work(buffers, batch, features, results);
                scatter(results, rows);
            }
            Ok(outputs)
        },
    )?;
    Ok(rows.concat())
}

/// Values in vectors, with zeros in the spare lanes of the last.
#[inline(always)]
fn in_lanes<S: Simd>(simd: S, values: &[f64]) -> Vec<V<S>> {
    let mut vectors = vec![splat(simd, 0.); values.len().div_ceil(LANES)];
    for (vector, chunk) in vectors.iter_mut().zip(values.chunks(LANES)) {
        vector.as_mut_slice()[..chunk.len()].copy_from_slice(chunk);
    }
    vectors
}

#[inline(always)]
fn lane_sum<S: Simd>(vector: V<S>) -> f64 {
    vector.as_slice().iter().sum()
}

/// The median of values that are not negative. There must be at least one.
fn median(values: &[f64]) -> f64 {
    quantile(values, 0, 0.5)
}

/// The quantile of `values` and `zeros` more zeros, none of them negative, interpolated linearly.
fn quantile(values: &[f64], zeros: usize, share: f64) -> f64 {
    let place = share * (values.len() + zeros - 1) as f64;
    let Some(above) = (place.ceil() as usize).checked_sub(zeros) else { return 0. };
    let mut bits = bits_of(values);
    let (lower, &mut high, _) = bits.select_nth_unstable(above);
    let [low, high] = [lower.iter().copied().max().unwrap_or(0), high].map(f64::from_bits);
    high - (place.ceil() - place) * (high - low)
}

/// Floats that are not negative are in the order of their bits, which compare faster.
fn bits_of(values: &[f64]) -> Vec<u64> {
    values.iter().map(|value| value.to_bits()).collect()
}
