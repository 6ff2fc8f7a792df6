//! A borrowed table of counts, with features in rows.

use crate::Result;
use crate::error::require;

#[derive(Clone, Copy)]
pub struct Counts<'a> {
    values: &'a [i64],
    /// For compressed sparse rows: where each row starts, and the sample of each value.
    sparse: Option<(&'a [i64], &'a [i32])>,
    samples: usize,
}

impl<'a> Counts<'a> {
    /// A row-major table.
    pub fn dense(values: &'a [i64], samples: usize) -> Result<Self> {
        require(samples > 0 && values.len().is_multiple_of(samples), "the table is ragged")?;
        Ok(Self { values, sparse: None, samples })
    }

    /// Compressed sparse rows, with each row's samples in increasing order.
    pub fn sparse(
        starts: &'a [i64],
        columns: &'a [i32],
        values: &'a [i64],
        samples: usize,
    ) -> Result<Self> {
        let valid = starts.first() == Some(&0)
            && starts.is_sorted()
            && starts.last() == Some(&(values.len() as i64))
            && columns.len() == values.len()
            && columns.iter().all(|&column| (column as usize) < samples);
        require(valid, "the sparse table's indices are inconsistent")?;
        Ok(Self { values, sparse: Some((starts, columns)), samples })
    }

    pub fn features(&self) -> usize {
        self.sparse.map_or_else(|| self.values.len() / self.samples, |(starts, _)| starts.len() - 1)
    }

    pub fn samples(&self) -> usize {
        self.samples
    }

    /// How many values [`Self::visit`] gives over all features.
    pub fn n_stored(&self) -> usize {
        self.values.len()
    }

    /// Calls `visit(sample, count)` for one feature's counts, in order. Zeros may be left out.
    #[inline]
    pub fn visit(&self, feature: usize, mut visit: impl FnMut(usize, f64)) {
        if let Some((starts, columns)) = self.sparse {
            let row = starts[feature] as usize..starts[feature + 1] as usize;
            for (&sample, &count) in columns[row.clone()].iter().zip(&self.values[row]) {
                visit(sample as usize, count as f64);
            }
        } else {
            let row = &self.values[feature * self.samples..][..self.samples];
            for (sample, &count) in row.iter().enumerate() {
                visit(sample, count as f64);
            }
        }
    }

    pub fn non_zeros(&self, feature: usize) -> usize {
        let mut found = 0;
        self.visit(feature, |_, count| found += usize::from(count > 0.));
        found
    }
}
