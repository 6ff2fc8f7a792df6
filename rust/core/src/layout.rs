//! A design with its size factors, prepared once for every fit against it.

use std::ops::Range;
use std::sync::OnceLock;

use crate::basis::{Basis, Sparse};
use crate::error::require;
use crate::zero_nodes::ZeroNodes;
use crate::{Counts, Result};

/// The kernel sees the samples sorted by pattern: a sample's place in that order is its *position*.
#[derive(Clone)]
pub struct Layout {
    samples: Vec<usize>,
    positions: Vec<usize>,
    patterns: Vec<usize>,
    starts: Vec<usize>,
    sizes: Vec<f64>,
    log_sizes: Vec<f64>,
    /// Features by positions, where each count has a size factor of its own.
    own_sizes: Option<Vec<f64>>,
    basis: Basis,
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
        let sizes: Vec<f64> = samples.iter().map(|&sample| sizes[sample]).collect();
        Ok(Self {
            starts: (0..=n_patterns)
                .map(|pattern| patterns.partition_point(|&c| c < pattern))
                .collect(),
            log_sizes: sizes.iter().map(|size| size.ln()).collect(),
            sizes,
            own_sizes: None,
            samples,
            positions,
            patterns,
            basis: Basis::new(rows, columns)?,
            zero_nodes: OnceLock::new(),
        })
    }

    /// Gives each count its own size factor: its sample's times one of `factors`, which are
    /// features by samples and about 1. The layout then serves those features alone.
    pub fn with_factors(mut self, factors: &[f64]) -> Result<Self> {
        let n = self.n_samples();
        require(factors.len().is_multiple_of(n), "the size factors are ragged")?;
        let usable = factors.iter().all(|factor| factor.is_finite() && *factor > 0.);
        require(usable, "size factors must be finite and positive")?;
        let by_position = || self.samples.iter().zip(&self.sizes);
        let rows = factors.chunks(n).flat_map(|row| by_position().map(|(&i, size)| row[i] * size));
        self.own_sizes = Some(rows.collect());
        Ok(self)
    }

    /// The layout of some of the features.
    pub(crate) fn of_features(&self, features: &[usize]) -> Self {
        let rows = || features.iter().flat_map(|&feature| self.sizes_of(feature)).copied();
        Self { own_sizes: self.varies().then(|| rows().collect()), ..self.clone() }
    }

    /// Whether the size factors differ between features.
    #[inline]
    pub(crate) fn varies(&self) -> bool {
        self.own_sizes.is_some()
    }

    /// Fails unless the layout serves a table of this many features.
    pub(crate) fn require_features(&self, features: usize) -> Result<()> {
        let fits = |own: &Vec<f64>| own.len() == features * self.n_samples();
        require(self.own_sizes.as_ref().is_none_or(fits), "table and size factors differ")
    }

    /// Fails unless the layout serves this table.
    pub(crate) fn require_table(&self, counts: &Counts) -> Result<()> {
        require(counts.samples() == self.n_samples(), "table and design differ")?;
        self.require_features(counts.features())
    }

    pub fn n_samples(&self) -> usize {
        self.samples.len()
    }

    pub fn n_patterns(&self) -> usize {
        self.basis.rows.len()
    }

    pub fn n_columns(&self) -> usize {
        self.basis.columns.len()
    }

    /// Whether each pattern has a rate of its own, so that a fit needs no linear algebra.
    pub fn is_one_way(&self) -> bool {
        self.n_patterns() == self.n_columns()
    }

    /// The positions of a pattern's samples.
    #[inline]
    pub(crate) fn pattern(&self, pattern: usize) -> Range<usize> {
        self.starts[pattern]..self.starts[pattern + 1]
    }

    /// The pattern at each position.
    pub(crate) fn patterns(&self) -> &[usize] {
        &self.patterns
    }

    /// The sample's size factor at each position.
    pub(crate) fn sizes(&self) -> &[f64] {
        &self.sizes
    }

    pub(crate) fn log_sizes(&self) -> &[f64] {
        &self.log_sizes
    }

    /// One feature's size factor at each position.
    #[inline]
    pub(crate) fn sizes_of(&self, feature: usize) -> &[f64] {
        let n = self.n_samples();
        self.own_sizes.as_ref().map_or(&self.sizes, |own| &own[feature * n..][..n])
    }

    /// The sample at each position.
    pub(crate) fn samples(&self) -> &[usize] {
        &self.samples
    }

    /// The position of each sample.
    pub(crate) fn positions(&self) -> &[usize] {
        &self.positions
    }

    /// Each pattern's row in the [`Basis`].
    pub(crate) fn basis(&self) -> &[Sparse] {
        &self.basis.rows
    }

    pub(crate) fn basis_columns(&self) -> &[Sparse] {
        &self.basis.columns
    }

    /// How many of the basis's first columns are indicators that share no pattern.
    pub(crate) fn n_blocks(&self) -> usize {
        self.basis.blocks
    }

    /// Each of the user's coefficients as a combination of the basis's.
    pub(crate) fn contrasts(&self) -> &[Sparse] {
        &self.basis.contrasts
    }

    pub(crate) fn zero_nodes(&self) -> &ZeroNodes {
        self.zero_nodes.get_or_init(|| ZeroNodes::new(self))
    }
}
