//! Weighted least squares on the patterns of a layout, with different weights in each lane.

use crate::Layout;
use crate::lanes::*;

/// A pivot this far below its diagonal is rounding error: its direction has no information, as when
/// the design separates some zeros, and is left out.
const NO_INFORMATION: f64 = 1e-13;

/// `X'WX = L D L'`, for the basis `X` of a layout.
pub struct NormalEquations<'a, S: Simd> {
    layout: &'a Layout,
    /// The lower triangle by rows: `L` below the diagonal.
    lower: Vec<V<S>>,
    /// `1 / D`, or 0 for a direction that is left out.
    inverse_pivots: Vec<V<S>>,
    vector: Vec<V<S>>,
}

#[inline(always)]
fn row_start(row: usize) -> usize {
    row * (row + 1) / 2
}

/// The product of a sparse vector, as `(index, value)`, and a full one.
#[inline(always)]
fn dot<S: Simd>(simd: S, sparse: &[(usize, f64)], full: &[V<S>]) -> V<S> {
    let mut sum = splat(simd, 0.);
    for &(i, x) in sparse {
        sum = full[i].mul_add(x, sum);
    }
    sum
}

impl<'a, S: Simd> NormalEquations<'a, S> {
    pub fn new(simd: S, layout: &'a Layout) -> Self {
        let zeros = |count| vec![splat(simd, 0.); count];
        let columns = layout.n_columns();
        let lower = zeros(if layout.is_one_way() { 0 } else { row_start(columns) });
        Self { layout, lower, inverse_pivots: zeros(columns), vector: zeros(columns) }
    }

    /// Factorises for these weights, one for each pattern.
    #[simd]
    pub fn factorise(&mut self, simd: S, weights: &[V<S>]) {
        if self.layout.is_one_way() {
            for (inverse, &weight) in self.inverse_pivots.iter_mut().zip(weights) {
                *inverse = keep(weight.simd_gt(0.), 1. / weight);
            }
            return;
        }
        self.lower.fill(splat(simd, 0.));
        for (row, &weight) in self.layout.basis().iter().zip(weights) {
            for (k, &(i, x)) in row.iter().enumerate() {
                let (weighted, sums) = (weight * x, &mut self.lower[row_start(i)..]);
                for &(j, other) in &row[..=k] {
                    sums[j] = weighted.mul_add(other, sums[j]);
                }
            }
        }
        for i in 0..self.vector.len() {
            let (above, row) = self.lower.split_at_mut(row_start(i));
            let mut pivot = row[i];
            for j in 0..i {
                let mut entry = row[j];
                for (&scaled, &other) in self.vector[..j].iter().zip(&above[row_start(j)..]) {
                    entry = (-scaled).mul_add(other, entry);
                }
                self.vector[j] = entry;
                row[j] = entry * self.inverse_pivots[j];
                pivot -= entry * row[j];
            }
            self.inverse_pivots[i] = keep(pivot.simd_gt(row[i] * NO_INFORMATION), 1. / pivot);
        }
    }

    /// Replaces `values`, one for each pattern, by `X (X'WX)⁻¹ X' values`.
    #[simd]
    pub fn project(&mut self, simd: S, values: &mut [V<S>]) {
        if self.layout.is_one_way() {
            for (value, &inverse) in values.iter_mut().zip(&self.inverse_pivots) {
                *value *= inverse;
            }
            return;
        }
        for (entry, column) in self.vector.iter_mut().zip(self.layout.basis_columns()) {
            *entry = dot(simd, column, values);
        }
        self.forward(0);
        for (entry, &inverse) in self.vector.iter_mut().zip(&self.inverse_pivots) {
            *entry *= inverse;
        }
        for i in (1..self.vector.len()).rev() {
            let solved = -self.vector[i];
            for (entry, &l) in self.vector[..i].iter_mut().zip(&self.lower[row_start(i)..]) {
                *entry = solved.mul_add(l, *entry);
            }
        }
        for (row, value) in self.layout.basis().iter().zip(values) {
            *value = dot(simd, row, &self.vector);
        }
    }

    /// `x' (X'WX)⁻¹ x`, for `x` in the form of a row of the basis.
    #[simd]
    pub fn variance(&mut self, simd: S, x: &[(usize, f64)]) -> V<S> {
        let mut sum = splat(simd, 0.);
        if self.layout.is_one_way() {
            for &(j, value) in x {
                sum = self.inverse_pivots[j].mul_add(value * value, sum);
            }
            return sum;
        }
        self.vector.fill(sum);
        for &(j, value) in x {
            self.vector[j] = splat(simd, value);
        }
        self.forward(x.first().map_or(0, |&(j, _)| j));
        for (&entry, &inverse) in self.vector.iter().zip(&self.inverse_pivots) {
            sum = (entry * entry).mul_add(inverse, sum);
        }
        sum
    }

    /// `ln det X'WX` over the directions that have information, up to a constant of the layout.
    #[simd]
    pub fn ln_determinant(&self, simd: S) -> V<S> {
        let mut logs = LogSum::new(simd);
        for &inverse in &self.inverse_pivots {
            logs.add(inverse.simd_gt(0.).select(inverse, splat(simd, 1.)));
            logs.rescale();
        }
        -logs.total()
    }

    /// Applies `L⁻¹` to the vector, whose entries before `first` are 0.
    #[inline(always)]
    fn forward(&mut self, first: usize) {
        for i in first + 1..self.vector.len() {
            let mut entry = self.vector[i];
            for (&solved, &l) in
                self.vector[first..i].iter().zip(&self.lower[row_start(i) + first..])
            {
                entry = (-solved).mul_add(l, entry);
            }
            self.vector[i] = entry;
        }
    }
}
