//! A design with its size factors, prepared once for every fit against it.

use std::ops::Range;
use std::sync::OnceLock;

use crate::Result;
use crate::error::require;
use crate::zero_nodes::ZeroNodes;

/// The kernel sees the samples sorted by pattern: a sample's place in that order is its *position*.
pub struct Layout {
    columns: usize,
    samples: Vec<usize>,
    positions: Vec<usize>,
    patterns: Vec<usize>,
    starts: Vec<usize>,
    sizes: Vec<f64>,
    /// Each pattern's row in the basis that the fitter works in, as `(column, value)` without
    /// zeros.
    basis: Vec<Vec<(usize, f64)>>,
    /// The same by column, as `(pattern, value)`.
    basis_columns: Vec<Vec<(usize, f64)>>,
    /// Columns by patterns: takes the patterns' log rates to the user's coefficients.
    projection: Vec<Vec<f64>>,
    zero_nodes: OnceLock<ZeroNodes>,
}

impl Layout {
    /// `rows` holds the distinct rows of the design matrix, and `patterns` says which each sample
    /// has. A sample of size 0 must have no reads, and adds nothing to any fit or statistic.
    pub fn new(rows: &[f64], columns: usize, patterns: &[usize], sizes: &[f64]) -> Result<Self> {
        require(columns > 0 && rows.len().is_multiple_of(columns), "the design is ragged")?;
        let n_patterns = rows.len() / columns;
        require(
            patterns.len() == sizes.len(),
            "each sample needs one pattern and one size factor",
        )?;
        require(
            patterns.iter().all(|&pattern| pattern < n_patterns),
            "a sample's pattern is out of range",
        )?;
        let usable = sizes.iter().all(|size| size.is_finite() && *size >= 0.);
        require(usable, "size factors must be finite and not negative")?;

        let mut samples: Vec<usize> = (0..patterns.len()).collect();
        samples.sort_by_key(|&sample| patterns[sample]);
        let mut positions = vec![0; samples.len()];
        for (position, &sample) in samples.iter().enumerate() {
            positions[sample] = position;
        }
        let patterns: Vec<usize> = samples.iter().map(|&sample| patterns[sample]).collect();
        let (basis, projection) = condition(rows, columns)?;
        let mut basis_columns = vec![Vec::new(); columns];
        for (pattern, row) in basis.iter().enumerate() {
            row.iter().for_each(|&(column, value)| basis_columns[column].push((pattern, value)));
        }
        Ok(Self {
            basis_columns,
            columns,
            starts: (0..=n_patterns)
                .map(|pattern| patterns.partition_point(|&c| c < pattern))
                .collect(),
            sizes: samples.iter().map(|&sample| sizes[sample]).collect(),
            samples,
            positions,
            patterns,
            basis,
            projection,
            zero_nodes: OnceLock::new(),
        })
    }

    pub fn n_samples(&self) -> usize {
        self.samples.len()
    }

    pub fn n_patterns(&self) -> usize {
        self.basis.len()
    }

    pub fn n_columns(&self) -> usize {
        self.columns
    }

    /// Whether each pattern has a rate of its own, so that a fit needs no linear algebra.
    pub fn is_one_way(&self) -> bool {
        self.n_patterns() == self.columns
    }

    /// The positions of a pattern's samples.
    #[inline]
    pub fn pattern(&self, pattern: usize) -> Range<usize> {
        self.starts[pattern]..self.starts[pattern + 1]
    }

    /// The pattern at each position.
    pub fn patterns(&self) -> &[usize] {
        &self.patterns
    }

    /// The size factor at each position.
    pub fn sizes(&self) -> &[f64] {
        &self.sizes
    }

    /// The sample at each position.
    pub fn samples(&self) -> &[usize] {
        &self.samples
    }

    /// The position of each sample.
    pub fn positions(&self) -> &[usize] {
        &self.positions
    }

    /// Each pattern's row in a well-conditioned basis of the design, as `(column, value)` in order
    /// of column and without zeros. In a one-way layout the basis is the patterns themselves.
    pub fn basis(&self) -> &[Vec<(usize, f64)>] {
        &self.basis
    }

    /// The columns of [`Self::basis`], as `(pattern, value)` in order of pattern and without zeros.
    pub fn basis_columns(&self) -> &[Vec<(usize, f64)>] {
        &self.basis_columns
    }

    /// For each of the user's coefficients, its weights on the patterns' log rates.
    pub fn projection(&self) -> &[Vec<f64>] {
        &self.projection
    }

    pub(crate) fn zero_nodes(&self) -> &ZeroNodes {
        self.zero_nodes.get_or_init(|| ZeroNodes::new(self))
    }
}

type Conditioned = (Vec<Vec<(usize, f64)>>, Vec<Vec<f64>>);

/// The basis and the projection of [`Layout`], from a QR step.
///
/// Indicator columns are well scaled and mostly zero, so they stay as they are. The others are made
/// orthogonal to them and to each other, so that neither their units nor their origin matter.
fn condition(rows: &[f64], columns: usize) -> Result<Conditioned> {
    let n_patterns = rows.len() / columns;
    let column = |j: usize| rows[j..].iter().step_by(columns).copied();
    let is_indicator = |j: usize| column(j).all(|x| x == 0. || x == 1.);
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(x, y)| x * y).sum::<f64>();
    let subtract = |a: &mut [f64], factor: f64, b: &[f64]| {
        a.iter_mut().zip(b).for_each(|(x, y)| *x -= factor * y);
    };
    let mut order: Vec<usize> = (0..columns).collect();
    order.sort_by_key(|&j| !is_indicator(j));

    let mut basis = vec![Vec::new(); n_patterns];
    let mut q: Vec<Vec<f64>> = Vec::with_capacity(columns);
    let mut r = vec![vec![0.; columns]; columns];
    for (k, &j) in order.iter().enumerate() {
        let mut rest: Vec<f64> = column(j).collect();
        // Gram-Schmidt keeps orthogonality to rounding error when it is run twice.
        for (i, earlier) in q.iter().enumerate().chain(q.iter().enumerate()) {
            let overlap = dot(&rest, earlier);
            subtract(&mut rest, overlap, earlier);
            r[i][k] += overlap;
        }
        r[k][k] = dot(&rest, &rest).sqrt();
        require(r[k][k].is_normal(), "the design's columns are confounded or not finite")?;
        rest.iter_mut().for_each(|x| *x /= r[k][k]);
        let indicator = is_indicator(j);
        for ((row, original), orthogonal) in basis.iter_mut().zip(column(j)).zip(&rest) {
            let value = if indicator { original } else { orthogonal * (n_patterns as f64).sqrt() };
            row.extend((value != 0.).then_some((k, value)));
        }
        q.push(rest);
    }
    if n_patterns == columns {
        basis = (0..n_patterns).map(|pattern| vec![(pattern, 1.)]).collect();
    }

    let mut projection = vec![Vec::new(); columns];
    for k in (0..columns).rev() {
        let mut row = std::mem::take(&mut q[k]);
        for later in k + 1..columns {
            subtract(&mut row, r[k][later], &projection[order[later]]);
        }
        projection[order[k]] = row.iter().map(|x| x / r[k][k]).collect();
    }
    Ok((basis, projection))
}
