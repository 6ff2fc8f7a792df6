//! The zero-inflated NB.

use countfit_core::zero_inflation;
use numpy::PyArray2;
use pyo3::prelude::*;

use crate::arguments::{CountsArg, LayoutArg, matrix};
use crate::work::Work;

/// A row for each feature, as `zero_inflation::fit` lists it.
#[pyfunction]
fn fit_zero_inflated<'py>(
    py: Python<'py>,
    counts: CountsArg,
    layout: LayoutArg,
    work: Work,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (counts, layout) = (counts.view()?, layout.build()?);
    let rows = work.run(py, |job| zero_inflation::fit(&counts, &layout, job))?;
    matrix(py, rows, zero_inflation::WIDTH)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit_zero_inflated, module)?)
}
