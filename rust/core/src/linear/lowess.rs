//! Cleveland's (1979) locally weighted regression, with prior weights.

use super::{in_lanes, lane_sum, median};
use crate::Result;
use crate::error::require;
use crate::lanes::*;

/// Lines are fitted at points about this share of the range apart, and joined in between.
const SPACING: f64 = 0.01;
/// A window whose points spread over less than this share of the range gets no slope.
const LEAST_SPREAD: f64 = 0.001;
/// A point this many median absolute residuals from the curve has no say in the next pass.
const OUTLYING: f64 = 6.;

/// The smooth of `y` at each `x`. Each window holds the share `span` of the weights, and each of
/// the `robust_passes` discounts the points that lie far from the curve before it.
pub fn lowess(
    (x, y, weights): (&[f64], &[f64], &[f64]),
    span: f64,
    robust_passes: usize,
) -> Result<Vec<f64>> {
    require(x.len() == y.len() && x.len() == weights.len(), "the points are ragged")?;
    require(x.iter().chain(y).all(|value| value.is_finite()), "the points must be finite")?;
    require(weights.iter().all(|w| w.is_finite() && *w >= 0.), "a weight is not usable")?;
    if x.len() < 2 {
        return Ok(y.to_vec());
    }
    let mut order: Vec<(f64, usize)> = x.iter().copied().zip(0..).collect();
    order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let [x, y, prior] =
        [x, y, weights].map(|values| order.iter().map(|&(_, i)| values[i]).collect::<Vec<_>>());
    let windows = windows(&x, &prior, span);
    let smooth = |weights: &[f64]| dispatch!(Level::new(), simd => smooth(simd, [&x, &y, weights], &windows));
    let mut fitted = smooth(&prior);
    for _ in 0..robust_passes {
        let misses: Vec<f64> = y.iter().zip(&fitted).map(|(y, fit)| (y - fit).abs()).collect();
        let limit = OUTLYING * median(&misses);
        if limit <= 1e-7 * misses.iter().sum::<f64>() / misses.len() as f64 {
            break;
        }
        let biweight = |(miss, w): (&f64, &f64)| w * (1. - (miss / limit).min(1.).powi(2)).powi(2);
        fitted = smooth(&misses.iter().zip(&prior).map(biweight).collect::<Vec<_>>());
    }
    let mut unsorted = vec![0.; x.len()];
    order.iter().zip(fitted).for_each(|(&(_, i), fit)| unsorted[i] = fit);
    Ok(unsorted)
}

/// A point at which a line is fitted, and how far its neighbours reach.
struct Window {
    anchor: usize,
    radius: f64,
}

fn windows(x: &[f64], weights: &[f64], span: f64) -> Vec<Window> {
    let last = x.len() - 1;
    let room = span * weights.iter().sum::<f64>() * (1. + 1e-10);
    let (mut left, mut right, mut held) = (0, 0, weights[0]);
    let (mut windows, mut anchor) = (Vec::new(), 0);
    loop {
        let centre = x[anchor];
        loop {
            while right < last && (right <= left || held + weights[right + 1] <= room) {
                right += 1;
                held += weights[right];
            }
            if right == last || centre - x[left] <= x[right + 1] - centre {
                break;
            }
            held -= weights[left];
            left += 1;
        }
        windows.push(Window { anchor, radius: (centre - x[left]).max(x[right] - centre) });
        let next = x.partition_point(|&x| x <= centre);
        if next > last {
            return windows;
        }
        let reach = centre + SPACING * (x[last] - x[0]);
        anchor = next.max(x.partition_point(|&x| x <= reach) - 1);
    }
}

/// One pass over points in order of `x`.
#[simd]
fn smooth<S: Simd>(simd: S, points: [&[f64]; 3], windows: &[Window]) -> Vec<f64> {
    let [x, y, _] = points;
    let [xs, ys, weights] = points.map(|values| in_lanes(simd, values));
    let least_spread = LEAST_SPREAD * (x[x.len() - 1] - x[0]);
    let mut heights = Vec::with_capacity(windows.len());
    for &Window { anchor, radius } in windows {
        let (centre, scale) = (x[anchor], 1. / radius.max(f64::MIN_POSITIVE));
        let first = x.partition_point(|&x| x < centre - radius) / LANES;
        let end = x.partition_point(|&x| x <= centre + radius).div_ceil(LANES);
        let mut sums = [splat(simd, 0.); 5];
        for i in first..end {
            let offset = xs[i] - centre;
            let distance = (offset.abs() * scale).min(1.);
            let near = 1. - distance * distance * distance;
            let weight = near * near * near * weights[i];
            let moment = weight * offset;
            sums[0] += weight;
            sums[1] += moment;
            sums[2] = moment.mul_add(offset, sums[2]);
            sums[3] = weight.mul_add(ys[i], sums[3]);
            sums[4] = moment.mul_add(ys[i], sums[4]);
        }
        let sums = sums.map(lane_sum);
        let [_, offset, square, level, product] = sums.map(|sum| sum / sums[0]);
        let variance = square - offset * offset;
        let sloped = variance > least_spread * least_spread;
        let slope = if sloped { (product - offset * level) / variance } else { 0. };
        heights.push(if sums[0] > 0. { level - slope * offset } else { y[anchor] });
    }
    let mut fitted = vec![heights[heights.len() - 1]; x.len()];
    for (pair, ends) in windows.windows(2).zip(heights.windows(2)) {
        let (from, to) = (pair[0].anchor, pair[1].anchor);
        let slope = (ends[1] - ends[0]) / (x[to] - x[from]);
        (from..to).for_each(|i| fitted[i] = ends[0] + slope * (x[i] - x[from]));
    }
    fitted
}
