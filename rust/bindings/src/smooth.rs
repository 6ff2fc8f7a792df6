//! The smooth test.

use countfit_core::monte_carlo::Budget;
use countfit_core::smooth;
use numpy::PyArray2;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{Array, CountsArg, LayoutArg, ModelsArg, matrix, named_columns};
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
    let plan = (Budget { resamples: budget.resamples, enough: budget.enough }, seed);
    let outcomes =
        work.run(py, |job| smooth::bootstrap(&layout, models, order, observed, plan, job))?;
    let rows = outcomes.iter().flat_map(|outcome| {
        let counted = (outcome.resamples as f64, outcome.failed as f64);
        [outcome.pvalue_raw, outcome.pvalue_continuous, counted.0, counted.1]
    });
    let names = ["pvalue_raw", "pvalue_continuous", "n_resamples", "failed_fits"];
    named_columns(py, &rows.collect::<Vec<_>>(), &names)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(smooth_components, module)?)?;
    module.add_function(wrap_pyfunction!(smooth_bootstrap, module)?)
}
