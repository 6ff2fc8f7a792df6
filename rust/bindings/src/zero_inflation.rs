//! The zero-inflated NB.

use countfit_core::zero_inflation;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{CountsArg, LayoutArg, named_columns};
use crate::work::Work;

#[pyfunction]
fn fit_zero_inflated<'py>(
    py: Python<'py>,
    counts: CountsArg,
    layout: LayoutArg,
    work: Work,
) -> PyResult<Bound<'py, PyDict>> {
    let (counts, layout) = (counts.view()?, layout.build()?);
    let rows = work.run(py, |job| zero_inflation::fit(&counts, &layout, job))?;
    named_columns(py, &rows, &zero_inflation::COLUMNS)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit_zero_inflated, module)?)
}
