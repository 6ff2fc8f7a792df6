//! The steps of DESeq2 that read the counts.

use countfit_core::deseq2::{self, Test};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{CountsArg, LayoutArg, columns};
use crate::work::Work;

#[pyfunction]
fn fit_deseq2<'py>(
    py: Python<'py>,
    counts: CountsArg,
    full: LayoutArg,
    null: Option<LayoutArg>,
    cutoff: f64,
    work: Work,
) -> PyResult<Bound<'py, PyDict>> {
    let (counts, full) = (counts.view()?, full.build()?);
    let null = null.map(|null| null.build()).transpose()?;
    let test = Test { full: &full, null: null.as_ref(), cutoff };
    let outcome = work.run(py, |job| deseq2::test(&counts, test, job))?;
    let result = columns!(py, outcome.features, {
        "mean": |feature| feature.mean,
        "phi": |feature| feature.phi,
        "effect": |feature| feature.effect,
        "error": |feature| feature.error,
        "deviance": |feature| feature.deviance,
        "outlier": |feature| feature.outlier,
        "replaced": |feature| feature.replaced,
    });
    result.set_item("local_trend", outcome.local_trend)?;
    result.set_item("prior_variance", outcome.prior_variance)?;
    Ok(result)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit_deseq2, module)?)
}
