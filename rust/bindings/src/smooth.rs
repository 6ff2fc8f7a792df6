//! The smooth test.

use countfit_core::monte_carlo::Budget;
use countfit_core::smooth;
use numpy::PyArray2;
use pyo3::prelude::*;

use crate::arguments::{Array, CountsArg, LayoutArg, ModelsArg, matrix};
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

/// For each feature: the raw and the continuous p-value, the resamples, and the failed ones.
#[pyfunction]
fn smooth_bootstrap<'py>(
    py: Python<'py>,
    layout: LayoutArg,
    models: ModelsArg,
    order: usize,
    observed: Array<f64>,
    plan: (u64, Option<u64>, u64),
    work: Work,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (layout, models, observed) = (layout.build()?, models.view()?, observed.values()?);
    let (resamples, enough, seed) = plan;
    let plan = (Budget { resamples, enough }, seed);
    let outcomes =
        work.run(py, |job| smooth::bootstrap(&layout, models, order, observed, plan, job))?;
    let rows = outcomes.iter().flat_map(|outcome| {
        let counted = (outcome.resamples as f64, outcome.failed as f64);
        [outcome.pvalue_raw, outcome.pvalue_continuous, counted.0, counted.1]
    });
    matrix(py, rows.collect(), 4)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(smooth_components, module)?)?;
    module.add_function(wrap_pyfunction!(smooth_bootstrap, module)?)
}
