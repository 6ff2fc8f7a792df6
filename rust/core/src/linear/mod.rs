//! The loops of the edgeR and voom pipelines.

pub mod lowess;
pub mod tmm;

use crate::lanes::*;

/// The median of values that are not NaN, which it reorders. There must be at least one.
fn median(values: &mut [f64]) -> f64 {
    quantile(values, 0, 0.5)
}

/// The quantile of `values` and `zeros` more zeros, none of them negative, interpolated linearly.
fn quantile(values: &mut [f64], zeros: usize, share: f64) -> f64 {
    let place = share * (values.len() + zeros - 1) as f64;
    let Some(above) = (place.ceil() as usize).checked_sub(zeros) else { return 0. };
    let (lower, &mut high, _) = values.select_nth_unstable_by(above, f64::total_cmp);
    let low = lower.iter().copied().fold(0., f64::max);
    high - (place.ceil() - place) * (high - low)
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
