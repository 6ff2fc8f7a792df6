//! The scores of the rank test.

use countfit_core::ranks::{self, Blocks, Thinning};
use numpy::PyArray2;
use pyo3::prelude::*;

use crate::arguments::{Array, CountsArg, matrix};
use crate::work::Work;

/// Python's `Blocks`.
#[derive(FromPyObject)]
struct BlocksArg<'py> {
    samples: Array<'py, i64>,
    ends: Array<'py, i64>,
}

/// Python's `Thinning`.
#[derive(FromPyObject)]
struct ThinningArg<'py> {
    shares: Array<'py, f64>,
    repeats: usize,
    keys: Array<'py, u64>,
    seed: u64,
}

impl ThinningArg<'_> {
    fn view(&self) -> PyResult<Thinning<'_>> {
        let (shares, keys) = (self.shares.values()?, self.keys.values()?);
        Ok(Thinning { shares, repeats: self.repeats, keys, seed: self.seed })
    }
}

#[pyfunction]
fn rank_scores<'py>(
    py: Python<'py>,
    counts: CountsArg,
    sizes: Array<f64>,
    blocks: BlocksArg,
    thinning: Option<ThinningArg>,
    work: Work,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (samples, ends) = (blocks.samples.values()?, blocks.ends.values()?);
    let (counts, blocks) = (counts.view()?, Blocks { samples, ends, sizes: sizes.values()? });
    let thinning = thinning.as_ref().map(ThinningArg::view).transpose()?;
    let found = work.run(py, |job| ranks::scores(&counts, blocks, thinning, job))?;
    matrix(py, found, samples.len())
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(rank_scores, module)?)
}
