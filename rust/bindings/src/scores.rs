//! Normal scores, and the regression on them.

use countfit_core::scores;
use numpy::PyArray2;
use pyo3::prelude::*;

use crate::arguments::{Array, CountsArg, matrix};
use crate::work::Work;

#[derive(IntoPyObject)]
struct Scores<'py> {
    scores: Bound<'py, PyArray2<f64>>,
    variances: Bound<'py, PyArray2<f64>>,
}

#[pyfunction]
fn normal_scores<'py>(
    py: Python<'py>,
    counts: CountsArg,
    means: Array<f64>,
    phi: Array<f64>,
    work: Work,
) -> PyResult<Scores<'py>> {
    let (counts, means, phi) = (counts.view()?, means.values()?, phi.values()?);
    let found = work.run(py, |job| scores::normal_scores(&counts, means, phi, job))?;
    let (scores, variances) = (found.scores, found.variances);
    Ok(Scores {
        scores: matrix(py, scores, counts.samples())?,
        variances: matrix(py, variances, counts.samples())?,
    })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(normal_scores, module)?)
}
