//! The smooth test.

use countfit_core::smooth::{self, Budget};
use numpy::PyArray2;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{Array, CountsArg, LayoutArg, ModelsArg, columns, matrix};
use crate::work::Work;

#[pyfunction]
fn smooth_components<'py>(
    py: Python<'py>,
    counts: CountsArg,
    layout: LayoutArg,
    models: ModelsArg,
    order: usize,
    work: Work,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (counts, layout, models) = (counts.view()?, layout.build()?, models.view()?);
    let values = work.run(py, |job| smooth::components(&counts, &layout, models, order, job))?;
    matrix(py, values, order - 1)
}

/// Python's `Budget`.
#[derive(FromPyObject)]
struct BudgetArg {
    resamples: u64,
    enough: Option<u64>,
}

#[pyfunction]
#[expect(clippy::too_many_arguments)]
fn smooth_bootstrap<'py>(
    py: Python<'py>,
    layout: LayoutArg,
    models: ModelsArg,
    order: usize,
    observed: Array<f64>,
    budget: BudgetArg,
    seed: u64,
    work: Work,
) -> PyResult<Bound<'py, PyDict>> {
    let (layout, models, observed) = (layout.build()?, models.view()?, observed.values()?);
    let budget = Budget { resamples: budget.resamples, enough: budget.enough };
    let outcomes =
        work.run(py, |job| smooth::bootstrap(&layout, models, order, observed, budget, seed, job))?;
    Ok(columns!(py, outcomes, {
        "pvalue_raw": |outcome| outcome.pvalue_raw,
        "pvalue_continuous": |outcome| outcome.pvalue_continuous,
        "n_resamples": |outcome| outcome.resamples as f64,
        "failed_fits": |outcome| outcome.failed as f64,
    }))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(smooth_components, module)?)?;
    module.add_function(wrap_pyfunction!(smooth_bootstrap, module)?)
}
