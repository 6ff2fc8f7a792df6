//! A well-conditioned basis of a design, in which the fitter works.
//!
//! Indicator columns are well scaled and mostly zero, so they stay as they are. The others are made
//! orthogonal to them and to each other, so that neither their units nor their origin matter.
//!
//! Indicators that share no pattern, as those of pairs or subjects, are *blocks*. They come first,
//! and are eliminated by taking means within them, so that all work is linear in their number.

use nalgebra::{DMatrix, RowDVector};

use crate::error::require;
use crate::{Error, Result};

/// A vector as `(index, value)`, in order and without zeros.
pub type Sparse = Vec<(usize, f64)>;

const CONFOUNDED: &str = "the design's columns are confounded or not finite";

#[derive(Clone)]
pub struct Basis {
    /// Each pattern's row. Where each pattern has a rate of its own, these are the identity.
    pub rows: Vec<Sparse>,
    pub columns: Vec<Sparse>,
    /// How many of the first columns are blocks.
    pub blocks: usize,
    /// Each of the user's coefficients as a combination of the basis's.
    pub contrasts: Vec<Sparse>,
}

impl Basis {
    /// From the row-major design, with a row for each pattern.
    pub fn new(design: &[f64], width: usize) -> Result<Self> {
        let given: Vec<Sparse> = design.chunks(width).map(sparse).collect();
        let (patterns, given) = (given.len(), transpose(&given, width));
        require(patterns >= width && given.iter().all(|column| !column.is_empty()), CONFOUNDED)?;
        let (blocks, rest) = split_blocks(&given, patterns);
        let mut centred = dense(rest.iter().map(|&j| &given[j]), patterns).transpose();
        let means: Vec<_> = blocks.iter().map(|&j| centre(&mut centred, &given[j])).collect();
        let (orthogonal, projection) = decompose(&centred)?;

        let mut columns: Vec<Sparse> = blocks.iter().map(|&j| given[j].clone()).collect();
        let mut n_blocks = blocks.len();
        for (k, &j) in rest.iter().enumerate() {
            columns.push(if !is_indicator(&given[j]) {
                sparse((orthogonal.column(k) * (patterns as f64).sqrt()).as_slice())
            } else if given[j].len() == patterns {
                // What the blocks leave of the intercept is one more: the reference level.
                n_blocks += 1;
                sparse(centred.column(k).as_slice())
            } else {
                given[j].clone()
            });
        }
        // The user's other coefficients do not depend on those of the blocks.
        let mut first_used = blocks.len();
        if patterns == width {
            columns = (0..patterns).map(|pattern| vec![(pattern, 1.)]).collect();
            (n_blocks, first_used) = (patterns, 0);
        }
        let rows = transpose(&columns, patterns);

        let mut contrasts = vec![Sparse::new(); width];
        for (&j, weights) in rest.iter().zip(projection.row_iter()) {
            let terms = rows.iter().zip(weights.iter().copied());
            contrasts[j] = combine(terms).into_iter().filter(|&(i, _)| i >= first_used).collect();
        }
        for (&j, means) in blocks.iter().zip(&means) {
            let share = 1. / given[j].len() as f64;
            let own = given[j].iter().map(|&(pattern, _)| (&rows[pattern], share));
            let others = rest.iter().zip(means).map(|(&k, mean)| (&contrasts[k], -mean));
            contrasts[j] = combine(own.chain(others));
        }
        Ok(Self { rows, columns, blocks: n_blocks, contrasts })
    }
}

fn is_indicator(column: &Sparse) -> bool {
    column.iter().all(|&(_, value)| value == 1.)
}

/// The columns that are blocks, and the rest: the intercept, the other indicators, the numbers.
fn split_blocks(columns: &[Sparse], patterns: usize) -> (Vec<usize>, Vec<usize>) {
    let mut order: Vec<usize> = (0..columns.len()).collect();
    // The smallest indicators leave room for the most.
    order.sort_by_key(|&j| columns[j].len());
    let mut taken = vec![false; patterns];
    let (mut blocks, mut rest): (Vec<_>, Vec<_>) = order.into_iter().partition(|&j| {
        let free = is_indicator(&columns[j]) && columns[j].iter().all(|&(i, _)| !taken[i]);
        columns[j].iter().for_each(|&(i, _)| taken[i] |= free);
        free
    });
    blocks.sort_unstable();
    rest.sort_by_key(|&j| (!is_indicator(&columns[j]), columns[j].len() < patterns, j));
    (blocks, rest)
}

/// Takes their mean out of a block's rows, and returns it.
fn centre(matrix: &mut DMatrix<f64>, block: &Sparse) -> RowDVector<f64> {
    let mut total = RowDVector::zeros(matrix.ncols());
    // A second pass takes out the rounding error of the first, which is large for a far origin.
    for _ in 0..2 {
        let mean = matrix.select_rows(block.iter().map(|(pattern, _)| pattern)).row_mean();
        for &(pattern, _) in block {
            let mut row = matrix.row_mut(pattern);
            row -= &mean;
        }
        total += mean;
    }
    total
}

/// `Q` of the QR decomposition, and the pseudo-inverse `R⁻¹ Q'`.
fn decompose(matrix: &DMatrix<f64>) -> Result<(DMatrix<f64>, DMatrix<f64>)> {
    if matrix.is_empty() {
        return Ok((matrix.clone(), matrix.transpose()));
    }
    let (q, r) = matrix.clone().qr().unpack();
    let inverse = r.solve_upper_triangular(&q.transpose());
    let inverse = inverse.filter(|inverse| inverse.iter().all(|x| x.is_finite()));
    Ok((q, inverse.ok_or(Error::Invalid(CONFOUNDED))?))
}

fn sparse(values: &[f64]) -> Sparse {
    values.iter().copied().enumerate().filter(|&(_, value)| value != 0.).collect()
}

fn dense<'a>(rows: impl ExactSizeIterator<Item = &'a Sparse>, width: usize) -> DMatrix<f64> {
    let mut matrix = DMatrix::zeros(rows.len(), width);
    for (i, row) in rows.enumerate() {
        row.iter().for_each(|&(j, value)| matrix[(i, j)] = value);
    }
    matrix
}

fn transpose(rows: &[Sparse], width: usize) -> Vec<Sparse> {
    let mut columns = vec![Sparse::new(); width];
    for (i, row) in rows.iter().enumerate() {
        row.iter().for_each(|&(j, value)| columns[j].push((i, value)));
    }
    columns
}

/// The sum of some vectors, each with its weight.
fn combine<'a>(terms: impl Iterator<Item = (&'a Sparse, f64)>) -> Sparse {
    let mut entries: Sparse = terms
        .flat_map(|(vector, weight)| vector.iter().map(move |&(i, value)| (i, weight * value)))
        .collect();
    entries.sort_by_key(|&(i, _)| i);
    let sums = entries.chunk_by(|a, b| a.0 == b.0);
    let sums = sums.map(|same| (same[0].0, same.iter().map(|&(_, value)| value).sum()));
    sums.filter(|&(_, sum)| sum != 0.).collect()
}
