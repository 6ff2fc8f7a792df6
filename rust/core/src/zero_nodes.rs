//! Lets the zeros of a sparse feature share their arithmetic.
//!
//! Within a pattern, whatever a zero adds to a likelihood, a score or a statistic is a smooth
//! function of its log size factor. Interpolating that function turns the sum over thousands of
//! zeros into a weighted sum over a dozen nodes, with weights that do not depend on the function.

use std::f64::consts::PI;
use std::ops::Range;

use crate::Layout;

#[derive(Clone)]
pub(crate) struct ZeroNodes {
    /// The size factor at each node.
    pub sizes: Vec<f64>,
    /// The weight of each node when every count is zero.
    pub totals: Vec<f64>,
    starts: Vec<usize>,
    /// For each position in turn, its Lagrange weights on the nodes of its pattern.
    shares: Vec<f64>,
    share_starts: Vec<usize>,
}

impl ZeroNodes {
    pub fn new(layout: &Layout) -> Self {
        let (mut sizes, mut totals, mut shares) = (Vec::new(), Vec::new(), Vec::new());
        let (mut starts, mut share_starts) = (vec![0], Vec::new());
        for pattern in 0..layout.n_patterns() {
            let logs: Vec<f64> =
                layout.sizes()[layout.pattern(pattern)].iter().map(|s| s.ln()).collect();
            let nodes = choose_nodes(&logs);
            let others = |k: usize, x: f64| -> f64 {
                nodes.iter().enumerate().filter(|&(j, _)| j != k).map(|(_, z)| x - z).product()
            };
            let scales: Vec<f64> = (0..nodes.len()).map(|k| others(k, nodes[k])).collect();
            let mut total = vec![0.; nodes.len()];
            for &log in &logs {
                share_starts.push(shares.len());
                for (k, scale) in scales.iter().enumerate() {
                    let share = if log.is_finite() { others(k, log) / scale } else { 0. };
                    shares.push(share);
                    total[k] += share;
                }
            }
            sizes.extend(nodes.iter().map(|node| node.exp()));
            totals.extend(total);
            starts.push(sizes.len());
        }
        Self { sizes, totals, starts, shares, share_starts }
    }

    #[inline]
    pub fn pattern(&self, pattern: usize) -> Range<usize> {
        self.starts[pattern]..self.starts[pattern + 1]
    }

    /// Takes the sample at `position` of `pattern` out of the nodes' `weights`.
    #[inline]
    pub fn remove(&self, weights: &mut [f64], pattern: usize, position: usize) {
        let shares = &self.shares[self.share_starts[position]..];
        for (weight, share) in weights[self.pattern(pattern)].iter_mut().zip(shares) {
            *weight -= share;
        }
    }
}

/// Chebyshev nodes over the finite `logs`, or their distinct values where those are fewer.
fn choose_nodes(logs: &[f64]) -> Vec<f64> {
    let mut distinct: Vec<f64> = logs.iter().copied().filter(|log| log.is_finite()).collect();
    distinct.sort_by(f64::total_cmp);
    distinct.dedup_by(|a, b| *a - *b < 1e-9);
    let (Some(low), Some(high)) = (distinct.first(), distinct.last()) else {
        return distinct;
    };
    let (middle, reach) = ((high + low) / 2., (high - low) / 2.);
    // The functions are analytic within π of the real line (where 1 + φμ = 0), so this many nodes
    // leave a relative error of about 1e-8 in one term, and less in a sum.
    let count = (7. + 4. * reach).ceil() as usize;
    if distinct.len() <= count {
        return distinct;
    }
    (0..count).map(|k| middle + reach * (PI * (k as f64 + 0.5) / count as f64).cos()).collect()
}
