//! Eight count vectors against one layout, one in each lane.
//!
//! A batch holds its own size factors, lane by lane. They start as the layout's, and
//! [`Batch::take_sizes`] gives each feature its own. Fits and statistics take them from the batch
//! alone, and turn a rate into μ only through [`mean`].

use std::ops::Range;

use crate::lanes::*;
use crate::{Counts, Job, Layout, Result};

/// μ, from a pattern's rate and the size factor of one feature in one sample.
#[inline(always)]
pub fn mean<S: Simd>(rate: V<S>, size: V<S>) -> V<S> {
    rate * size
}

/// One count in each lane, with its size factor. A size of 0 adds nothing to any sum.
#[derive(Clone, Copy)]
pub struct Row<S: Simd> {
    pub y: V<S>,
    pub size: V<S>,
}

/// Zeros that stand together at one size factor.
#[derive(Clone, Copy)]
pub struct Zeros<S: Simd> {
    pub weight: V<S>,
    pub size: V<S>,
}

/// A count above zero, and the position of its sample.
pub type Entry = (usize, f64);

/// A batch is *full*, with a row for each position of the layout, or *compressed*, with rows for
/// the counts above zero and a few weighted [`Zeros`] for the rest.
pub struct Batch<'a, S: Simd> {
    pub simd: S,
    pub layout: &'a Layout,
    rows: Vec<Row<S>>,
    starts: Vec<usize>,
    compressed: bool,
    zeros: Vec<Zeros<S>>,
    totals: Vec<V<S>>,
    entries: [Vec<Entry>; LANES],
    filled: Vec<[usize; LANES]>,
    weights: Vec<f64>,
}

/// Whether a feature with this many counts above zero is fitted faster in a compressed batch.
pub fn compresses(layout: &Layout, non_zeros: f64) -> bool {
    // A count costs about three rows to draw, place and pad; a pattern, about two rows of padding.
    let room = 0.8 * layout.n_samples() as f64 - 3. * non_zeros - 2. * layout.n_patterns() as f64;
    !layout.varies() && room > 0. && room > layout.zero_nodes().sizes.len() as f64
}

impl<'a, S: Simd> Batch<'a, S> {
    /// A full batch of zeros.
    pub fn new(simd: S, layout: &'a Layout) -> Self {
        let mut batch = Self {
            simd,
            layout,
            rows: Vec::new(),
            starts: vec![0; layout.n_patterns() + 1],
            compressed: true,
            zeros: Vec::new(),
            totals: vec![splat(simd, 0.); layout.n_patterns()],
            entries: Default::default(),
            filled: Vec::new(),
            weights: Vec::new(),
        };
        batch.expand();
        batch
    }

    /// All rows. In a full batch, row `i` is position `i`.
    #[inline(always)]
    pub fn rows(&self) -> &[Row<S>] {
        &self.rows
    }

    #[inline(always)]
    pub fn pattern(&self, pattern: usize) -> (&[Row<S>], &[Zeros<S>]) {
        let nodes = if self.compressed { self.layout.zero_nodes().pattern(pattern) } else { 0..0 };
        (&self.rows[self.span(pattern)], &self.zeros[nodes])
    }

    /// The reads in each pattern.
    #[inline(always)]
    pub fn totals(&self) -> &[V<S>] {
        &self.totals
    }

    /// The reads in all.
    #[inline(always)]
    pub fn reads(&self) -> V<S> {
        let mut reads = splat(self.simd, 0.);
        for &total in &self.totals {
            reads += total;
        }
        reads
    }

    /// The sum of a pattern's size factors.
    #[inline(always)]
    pub fn depth(&self, pattern: usize) -> V<S> {
        if self.compressed {
            return splat(
                self.simd,
                self.layout.sizes()[self.layout.pattern(pattern)].iter().sum(),
            );
        }
        let mut depth = splat(self.simd, 0.);
        for row in &self.rows[self.span(pattern)] {
            depth += row.size;
        }
        depth
    }

    /// Makes the batch full, and lets `write` set the counts of its rows, and their size factors.
    #[inline(always)]
    pub fn fill(&mut self, write: impl FnOnce(&mut [Row<S>])) {
        self.expand();
        write(&mut self.rows);
        self.add_up(self.simd);
    }

    /// Makes the batch compressed, at the layout's size factors, and lets `write` list each lane's
    /// counts above zero.
    pub fn fill_compressed(&mut self, mut write: impl FnMut(usize, &mut Vec<Entry>)) {
        let (layout, zero) = (self.layout, splat(self.simd, 0.));
        let nodes = layout.zero_nodes();
        self.compressed = true;
        self.filled.clear();
        self.filled.resize(layout.n_patterns(), [0; LANES]);
        for (lane, entries) in self.entries.iter_mut().enumerate() {
            entries.clear();
            write(lane, entries);
            entries.iter().for_each(|&(at, _)| self.filled[layout.patterns()[at]][lane] += 1);
        }
        for (pattern, filled) in self.filled.iter_mut().enumerate() {
            self.starts[pattern + 1] = self.starts[pattern] + filled.iter().max().unwrap_or(&0);
            *filled = [self.starts[pattern]; LANES];
        }
        self.rows.clear();
        self.rows.resize(self.starts[layout.n_patterns()], Row { y: zero, size: zero });
        self.zeros.clear();
        let node = |&size: &f64| Zeros { weight: zero, size: splat(zero.simd, size) };
        self.zeros.extend(nodes.sizes.iter().map(node));
        for (lane, entries) in self.entries.iter().enumerate() {
            self.weights.clone_from(&nodes.totals);
            for &(position, count) in entries {
                let pattern = layout.patterns()[position];
                let row = &mut self.rows[self.filled[pattern][lane]];
                (row.y[lane], row.size[lane]) = (count, layout.sizes()[position]);
                self.filled[pattern][lane] += 1;
                nodes.remove(&mut self.weights, pattern, position);
            }
            self.zeros.iter_mut().zip(&self.weights).for_each(|(z, &w)| z.weight[lane] = w);
        }
        self.add_up(self.simd);
    }

    /// Puts up to eight features of a table in the lanes. Spare lanes hold zeros.
    pub fn load(&mut self, counts: &Counts, features: &[usize], compress: bool) {
        let (positions, zero) = (self.layout.positions(), splat(self.simd, 0.));
        if compress {
            self.fill_compressed(|lane, entries| {
                if let Some(&feature) = features.get(lane) {
                    counts
                        .visit(feature, |i, y| entries.extend((y > 0.).then(|| (positions[i], y))));
                }
            });
        } else {
            self.fill(|rows| {
                rows.iter_mut().for_each(|row| row.y = zero);
                for (lane, &feature) in features.iter().enumerate() {
                    counts.visit(feature, |i, y| rows[positions[i]].y[lane] = y);
                }
            });
            self.take_sizes(features);
        }
    }

    /// Gives the lanes of a full batch the size factors of these features.
    pub fn take_sizes(&mut self, features: &[usize]) {
        if self.layout.varies() {
            for (lane, &feature) in features.iter().enumerate() {
                let sizes = self.layout.sizes_of(feature);
                self.rows.iter_mut().zip(sizes).for_each(|(row, &size)| row.size[lane] = size);
            }
        }
    }

    /// The logarithm of the size factors at a position of a full batch. They must be positive.
    #[inline(always)]
    pub fn log_size(&self, position: usize) -> V<S> {
        if self.layout.varies() {
            ln(self.rows[position].size)
        } else {
            splat(self.simd, self.layout.log_sizes()[position])
        }
    }

    #[inline(always)]
    fn span(&self, pattern: usize) -> Range<usize> {
        self.starts[pattern]..self.starts[pattern + 1]
    }

    fn expand(&mut self) {
        if std::mem::take(&mut self.compressed) {
            let (simd, layout) = (self.simd, self.layout);
            let row = |&size: &f64| Row { y: splat(simd, 0.), size: splat(simd, size) };
            self.rows.clear();
            self.rows.extend(layout.sizes().iter().map(row));
            (0..layout.n_patterns())
                .for_each(|pattern| self.starts[pattern + 1] = layout.pattern(pattern).end);
        }
    }

    #[simd]
    fn add_up(&mut self, simd: S) {
        for pattern in 0..self.totals.len() {
            let mut total = splat(simd, 0.);
            for row in &self.rows[self.span(pattern)] {
                total += row.y;
            }
            self.totals[pattern] = total;
        }
    }
}

/// Runs `work(buffers, batch, features, outputs)` over a table, eight features at a time and in
/// parallel. It writes `width` outputs for each lane in turn; they come back in the table's order.
pub fn map_table<'a, S: Simd, B, T: Clone + Default + Send>(
    simd: S,
    table: (&Counts, &'a Layout),
    width: usize,
    job: &Job,
    buffers: impl Fn() -> B + Sync + Send,
    work: impl Fn(&mut B, &Batch<'a, S>, &[usize], &mut [T]) + Sync + Send,
) -> Result<Vec<T>> {
    map_batches(simd, table, width, true, job, buffers, work)
}

/// As [`map_table`], with full batches alone unless it `may_compress`.
pub fn map_batches<'a, S: Simd, B, T: Clone + Default + Send>(
    simd: S,
    (counts, layout): (&Counts, &'a Layout),
    width: usize,
    may_compress: bool,
    job: &Job,
    buffers: impl Fn() -> B + Sync + Send,
    work: impl Fn(&mut B, &Batch<'a, S>, &[usize], &mut [T]) + Sync + Send,
) -> Result<Vec<T>> {
    layout.require_table(counts)?;
    let (mut sparse, mut full) = (Vec::new(), Vec::new());
    let may_compress = may_compress && compresses(layout, 0.);
    for feature in 0..counts.features() {
        match may_compress.then(|| counts.non_zeros(feature)) {
            Some(found) if compresses(layout, found as f64) => sparse.push((found, feature)),
            _ => full.push(feature),
        }
    }
    // Features of like density share a batch, so that little of it is padding.
    sparse.sort_unstable();
    let sparse: Vec<usize> = sparse.into_iter().map(|(_, feature)| feature).collect();
    let groups: Vec<(&[usize], bool)> = (sparse.chunks(LANES).map(|features| (features, true)))
        .chain(full.chunks(LANES).map(|features| (features, false)))
        .collect();
    let results = job.map(
        groups.len(),
        || (Batch::new(simd, layout), buffers()),
        |(batch, buffers), group| {
            let (features, compress) = groups[group];
            batch.load(counts, features, compress);
            let mut outputs = vec![T::default(); features.len() * width];
            work(buffers, batch, features, &mut outputs);
            Ok(outputs)
        },
    )?;
    let mut table = vec![T::default(); counts.features() * width];
    for ((features, _), mut outputs) in groups.iter().zip(results) {
        for (feature, output) in features.iter().zip(outputs.chunks_mut(width)) {
            table[feature * width..][..width].swap_with_slice(output);
        }
    }
    Ok(table)
}

/// Reads row `features[lane]` of a row-major matrix into each lane of `vectors`, or 0 if spare.
pub fn gather<S: Simd>(vectors: &mut [V<S>], matrix: &[f64], features: &[usize]) {
    let width = vectors.len();
    for (column, vector) in vectors.iter_mut().enumerate() {
        for lane in 0..LANES {
            vector[lane] = features.get(lane).map_or(0., |row| matrix[row * width + column]);
        }
    }
}

/// Writes each lane of `vectors` to a row of `outputs`, for as many rows as it has.
pub fn scatter<S: Simd>(vectors: &[V<S>], outputs: &mut [f64]) {
    for (lane, row) in outputs.chunks_mut(vectors.len()).enumerate() {
        row.iter_mut().zip(vectors).for_each(|(output, vector)| *output = vector[lane]);
    }
}
