//! Ordered Pearson residuals, for the vertical-distance and Pearson tests (Mi et al. 2015).

use crate::batch::{Batch, mean};
use crate::fit::of_pattern;
use crate::lanes::*;

/// The ordered residuals of some resamples: resamples by features by samples.
pub struct Resampled<T> {
    pub ordered: Vec<T>,
    pub failed_fits: usize,
}

/// Writes the Pearson residuals of a full batch, ordered within each pattern or across all samples.
/// A count whose fitted mean is 0 has residual 0.
#[simd]
pub fn ordered<S: Simd>(
    simd: S,
    batch: &Batch<S>,
    (rates, phi): (&[V<S>], &[V<S>]),
    by_pattern: bool,
    residuals: &mut [V<S>],
) {
    for (pattern, &rate) in rates.iter().enumerate() {
        let (span, phi) = (batch.layout.pattern(pattern), of_pattern(phi, pattern));
        let residuals = &mut residuals[span.clone()];
        for (residual, row) in residuals.iter_mut().zip(&batch.rows()[span]) {
            let mu = mean(rate, row.size);
            *residual = keep(mu.simd_gt(0.), (row.y - mu) / (mu * phi.mul_add(mu, 1.)).sqrt());
        }
        if by_pattern {
            sort(simd, residuals);
        }
    }
    if !by_pattern {
        sort(simd, residuals);
    }
}

/// Sorts each lane by Batcher's merge exchange (Knuth, Algorithm 5.2.2M), whose comparisons do not
/// depend on the values.
#[simd]
pub fn sort<S: Simd>(_: S, values: &mut [V<S>]) {
    let top = values.len().next_power_of_two() / 2;
    let mut p = top;
    while p > 0 {
        let (mut q, mut r, mut distance) = (top, 0, p);
        loop {
            let mut i = r;
            while i + distance < values.len() {
                let (a, b) = (values[i], values[i + distance]);
                (values[i], values[i + distance]) = (a.min(b), a.max(b));
                i += 1;
                i += (i & p) ^ r;
            }
            if q == p {
                break;
            }
            (distance, q, r) = (q - p, q / 2, p);
        }
        p /= 2;
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    #[test]
    fn sorts_every_lane_at_every_length() {
        let mut stream = crate::random::stream(1, &[]);
        for length in (0..70).chain([255, 256, 257, 1611]) {
            let mut draw = || f64::from(stream.random_range(-50..50));
            let rows: Vec<[f64; LANES]> =
                (0..length).map(|_| [(); LANES].map(|()| draw())).collect();
            dispatch!(Level::new(), simd => {
                let mut sorted: Vec<_> = rows.iter().map(|row| V::load_array_ref(simd, row)).collect();
                sort(simd, &mut sorted);
                for lane in 0..LANES {
                    let mut expected: Vec<f64> = rows.iter().map(|row| row[lane]).collect();
                    expected.sort_by(f64::total_cmp);
                    assert!(sorted.iter().map(|row| row[lane]).eq(expected));
                }
            });
        }
    }
}
