//! Weighted least squares on the patterns of a layout, with different weights in each lane.

use crate::Layout;
use crate::lanes::*;

/// A pivot this far below its diagonal is rounding error: its direction has no information, as when
/// the design separates some zeros, and is left out.
const NO_INFORMATION: f64 = 1e-13;

/// `X'WX = L D L'`, for the basis `X` of a layout.
///
/// The basis's blocks come first and share no pattern, so their corner of `L` is the identity. What
/// is left to factorise is the Schur complement in the other columns, *the rest*.
pub struct NormalEquations<'a, S: Simd> {
    layout: &'a Layout,
    /// For each of the rest in turn, its row of `L` under the blocks.
    coupling: Vec<V<S>>,
    /// The lower triangle of the rest, by rows: `L` below the diagonal.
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
pub fn dot<S: Simd>(simd: S, sparse: &[(usize, f64)], full: &[V<S>]) -> V<S> {
    let mut sum = splat(simd, 0.);
    for &(i, x) in sparse {
        sum = full[i].mul_add(x, sum);
    }
    sum
}

/// `from - a'b`, over the length of the shorter.
#[inline(always)]
fn less_product<S: Simd>(mut from: V<S>, a: &[V<S>], b: &[V<S>]) -> V<S> {
    for (&a, &b) in a.iter().zip(b) {
        from = (-a).mul_add(b, from);
    }
    from
}

/// Takes `factor * row` from `values`, over the length of the shorter.
#[inline(always)]
fn subtract<S: Simd>(values: &mut [V<S>], factor: V<S>, row: &[V<S>]) {
    for (value, &entry) in values.iter_mut().zip(row) {
        *value = (-factor).mul_add(entry, *value);
    }
}

impl<'a, S: Simd> NormalEquations<'a, S> {
    pub fn new(simd: S, layout: &'a Layout) -> Self {
        let zeros = |count| vec![splat(simd, 0.); count];
        let (columns, blocks) = (layout.n_columns(), layout.n_blocks());
        Self {
            layout,
            coupling: zeros((columns - blocks) * blocks),
            lower: zeros(row_start(columns - blocks)),
            inverse_pivots: zeros(columns),
            vector: zeros(columns),
        }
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
        self.accumulate(simd, weights);
        let blocks = self.layout.n_blocks();
        let (block_inverses, inverses) = self.inverse_pivots.split_at_mut(blocks);
        // The current row of `L D`, under the blocks and under the rest.
        let (block_scaled, scaled) = self.vector.split_at_mut(blocks);
        for i in 0..inverses.len() {
            let (above, row) = self.lower.split_at_mut(row_start(i));
            let (coupled_above, coupled) = self.coupling.split_at_mut(i * blocks);
            let mut pivot = row[i];
            for ((l, entry), &inverse) in
                coupled.iter_mut().zip(&mut *block_scaled).zip(&*block_inverses)
            {
                (*entry, *l) = (*l, *l * inverse);
                pivot -= *entry * *l;
            }
            for j in 0..i {
                let entry = less_product(row[j], block_scaled, &coupled_above[j * blocks..]);
                scaled[j] = less_product(entry, &scaled[..j], &above[row_start(j)..]);
                row[j] = scaled[j] * inverses[j];
                pivot -= scaled[j] * row[j];
            }
            inverses[i] = keep(pivot.simd_gt(row[i] * NO_INFORMATION), 1. / pivot);
        }
    }

    /// Sets the blocks' pivots, and the other rows of `X'WX` where those of `L` will be.
    #[inline(always)]
    fn accumulate(&mut self, simd: S, weights: &[V<S>]) {
        let blocks = self.layout.n_blocks();
        let block_columns = &self.layout.basis_columns()[..blocks];
        for (inverse, block) in self.inverse_pivots.iter_mut().zip(block_columns) {
            let pivot = dot(simd, block, weights);
            *inverse = keep(pivot.simd_gt(0.), 1. / pivot);
        }
        self.coupling.fill(splat(simd, 0.));
        self.lower.fill(splat(simd, 0.));
        for (row, &weight) in self.layout.basis().iter().zip(weights) {
            let (block, rest) = match row.split_first() {
                Some((&(block, _), rest)) if block < blocks => (Some(block), rest),
                _ => (None, &row[..]),
            };
            for (k, &(i, x)) in rest.iter().enumerate() {
                let (weighted, sums) = (weight * x, &mut self.lower[row_start(i - blocks)..]);
                for &(j, other) in &rest[..=k] {
                    sums[j - blocks] = weighted.mul_add(other, sums[j - blocks]);
                }
                if let Some(block) = block {
                    self.coupling[(i - blocks) * blocks + block] += weighted;
                }
            }
        }
    }

    /// `(X'WX)⁻¹ X' values`, from one value for each pattern.
    #[simd]
    pub fn solve(&mut self, simd: S, values: &[V<S>]) -> &[V<S>] {
        for (entry, column) in self.vector.iter_mut().zip(self.layout.basis_columns()) {
            *entry = dot(simd, column, values);
        }
        let blocks = self.layout.n_blocks();
        let (in_blocks, rest) = self.vector.split_at_mut(blocks);
        for i in 0..rest.len() {
            let entry = less_product(rest[i], in_blocks, &self.coupling[i * blocks..]);
            rest[i] = less_product(entry, &rest[..i], &self.lower[row_start(i)..]);
        }
        for (entry, &inverse) in self.vector.iter_mut().zip(&self.inverse_pivots) {
            *entry *= inverse;
        }
        let (in_blocks, rest) = self.vector.split_at_mut(blocks);
        for i in (0..rest.len()).rev() {
            let solved = rest[i];
            subtract(&mut rest[..i], solved, &self.lower[row_start(i)..]);
            subtract(in_blocks, solved, &self.coupling[i * blocks..]);
        }
        &self.vector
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
        self.solve(simd, values);
        for (row, value) in self.layout.basis().iter().zip(values) {
            *value = dot(simd, row, &self.vector);
        }
    }

    /// `x' (X'WX)⁻¹ x`, for `x` in the form of a row of the basis.
    #[inline(always)]
    pub fn variance(&mut self, simd: S, x: &[(usize, f64)]) -> V<S> {
        let (mut sum, blocks) = (splat(simd, 0.), self.layout.n_blocks());
        let rest = &mut self.vector[blocks..];
        rest.fill(sum);
        for &(j, value) in x {
            if j >= blocks {
                rest[j - blocks] += value;
                continue;
            }
            sum = self.inverse_pivots[j].mul_add(value * value, sum);
            for (i, entry) in rest.iter_mut().enumerate() {
                *entry = self.coupling[i * blocks + j].mul_add(-value, *entry);
            }
        }
        for (i, &inverse) in self.inverse_pivots[blocks..].iter().enumerate() {
            rest[i] = less_product(rest[i], &rest[..i], &self.lower[row_start(i)..]);
            sum = (rest[i] * rest[i]).mul_add(inverse, sum);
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
}
