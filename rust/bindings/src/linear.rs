//! The loops of the edgeR and voom pipelines.

use countfit_core::linear;
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use crate::arguments::{Array, CountsArg};
use crate::work::{Work, to_python};

type Vector<'py> = Bound<'py, PyArray1<f64>>;

#[pyfunction]
fn trimmed_means<'py>(py: Python<'py>, counts: CountsArg, work: Work) -> PyResult<Vector<'py>> {
    let counts = counts.view()?;
    Ok(work.run(py, |job| linear::tmm::trimmed_means(&counts, job))?.into_pyarray(py))
}

#[pyfunction]
fn lowess<'py>(
    py: Python<'py>,
    x: Array<f64>,
    y: Array<f64>,
    weights: Array<f64>,
    span: f64,
    robust_passes: usize,
) -> PyResult<Vector<'py>> {
    let points = (x.values()?, y.values()?, weights.values()?);
    let fitted = py.detach(|| linear::lowess::lowess(points, span, robust_passes));
    Ok(fitted.map_err(to_python)?.into_pyarray(py))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(trimmed_means, module)?)?;
    module.add_function(wrap_pyfunction!(lowess, module)?)
}
