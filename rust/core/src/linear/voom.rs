//! Least squares on log counts over sizes, with the precision weights of Law et al. (2014).

use std::f64::consts::LOG2_E;

use super::{Curves, map_full};
use crate::basis::Sparse;
use crate::batch::Batch;
use crate::error::require;
use crate::fit::normal_equations::{NormalEquations, dot};
use crate::lanes::*;
use crate::{Counts, Job, Layout, Result};

/// Added to each count, so that a zero has a logarithm.
const EXTRA_READS: f64 = 0.5;

/// For each feature, its mean log₂ count and its unweighted sum of squared residuals.
pub fn scatter(counts: &Counts, layout: &Layout, job: &Job) -> Result<Vec<f64>> {
    dispatch!(Level::new(), simd => map_full(
        simd,
        (counts, layout),
        2,
        job,
        || Regression::new(simd, layout),
        |regression, batch, _, results| {
            results[0] = regression.start(simd, batch);
            results[1] = regression.squares(simd);
        },
    ))
}

/// For each feature, its weighted sum of squared residuals, and then each of the last `tested`
/// coefficients with its unscaled variance. `precision` goes by the fitted log₂ count.
pub fn weighted_fits(
    counts: &Counts,
    layout: &Layout,
    precision: &Curves<1>,
    tested: usize,
    job: &Job,
) -> Result<Vec<f64>> {
    require(tested <= layout.n_columns(), "more columns are tested than the design has")?;
    let contrasts = &layout.contrasts()[layout.n_columns() - tested..];
    dispatch!(Level::new(), simd => map_full(
        simd,
        (counts, layout),
        1 + 2 * tested,
        job,
        || Regression::new(simd, layout),
        |regression, batch, _, results| {
            regression.start(simd, batch);
            regression.reweight(simd, precision, contrasts, &mut results[1..]);
            results[0] = regression.squares(simd);
        },
    ))
}

struct Regression<'a, S: Simd> {
    layout: &'a Layout,
    /// By position: log₂ of the size, log₂ of the count over it, and the weight.
    offsets: Vec<V<S>>,
    logs: Vec<V<S>>,
    weights: Vec<V<S>>,
    /// By pattern: the fitted value, and the sum of the weights.
    fitted: Vec<V<S>>,
    totals: Vec<V<S>>,
    unweighted: NormalEquations<'a, S>,
    weighted: NormalEquations<'a, S>,
}

impl<'a, S: Simd> Regression<'a, S> {
    fn new(simd: S, layout: &'a Layout) -> Self {
        let zeros = vec![splat(simd, 0.); layout.n_samples()];
        let members = |pattern| splat(simd, layout.pattern(pattern).len() as f64);
        let totals: Vec<V<S>> = (0..layout.n_patterns()).map(members).collect();
        let mut unweighted = NormalEquations::new(simd, layout);
        unweighted.factorise(simd, &totals);
        Self {
            layout,
            offsets: zeros.clone(),
            logs: zeros.clone(),
            weights: zeros,
            fitted: totals.clone(),
            totals,
            unweighted,
            weighted: NormalEquations::new(simd, layout),
        }
    }

    /// Fits without weights, and returns the mean log₂ count.
    #[simd]
    fn start(&mut self, simd: S, batch: &Batch<S>) -> V<S> {
        let mut sum = splat(simd, 0.);
        for (position, row) in batch.rows().iter().enumerate() {
            let log_count = ln(row.y + EXTRA_READS) * LOG2_E;
            self.offsets[position] = batch.log_size(position) * LOG2_E;
            self.logs[position] = log_count - self.offsets[position];
            sum += log_count;
        }
        self.weights.fill(splat(simd, 1.));
        self.add_up(simd);
        self.unweighted.project(simd, &mut self.fitted);
        sum / self.logs.len() as f64
    }

    /// Fits again with the weights of the present fit, and writes each contrast and its variance.
    #[simd]
    fn reweight(
        &mut self,
        simd: S,
        precision: &Curves<1>,
        contrasts: &[Sparse],
        results: &mut [V<S>],
    ) {
        for (position, &pattern) in self.layout.patterns().iter().enumerate() {
            [self.weights[position]] = precision.at(self.fitted[pattern] + self.offsets[position]);
        }
        self.add_up(simd);
        self.weighted.factorise(simd, &self.totals);
        let solution = self.weighted.solve(simd, &self.fitted);
        for (row, fitted) in self.layout.basis().iter().zip(&mut self.fitted) {
            *fitted = dot(simd, row, solution);
        }
        for (pair, contrast) in results.chunks_mut(2).zip(contrasts) {
            pair[0] = dot(simd, contrast, solution);
        }
        for (pair, contrast) in results.chunks_mut(2).zip(contrasts) {
            pair[1] = self.weighted.variance(simd, contrast);
        }
    }

    /// The weighted sum of the squared residuals.
    #[simd]
    fn squares(&self, simd: S) -> V<S> {
        let mut sum = splat(simd, 0.);
        for (position, &pattern) in self.layout.patterns().iter().enumerate() {
            let residual = self.logs[position] - self.fitted[pattern];
            sum = (residual * residual).mul_add(self.weights[position], sum);
        }
        sum
    }

    /// Puts each pattern's weighted sum in the place of its fitted value.
    #[inline(always)]
    fn add_up(&mut self, simd: S) {
        for pattern in 0..self.fitted.len() {
            let (mut sum, mut total) = (splat(simd, 0.), splat(simd, 0.));
            for position in self.layout.pattern(pattern) {
                sum = self.logs[position].mul_add(self.weights[position], sum);
                total += self.weights[position];
            }
            (self.fitted[pattern], self.totals[pattern]) = (sum, total);
        }
    }
}
