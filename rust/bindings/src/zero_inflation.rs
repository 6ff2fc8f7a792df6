//! The zero-inflated NB.

use countfit_core::zero_inflation;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{CountsArg, LayoutArg, columns};
use crate::work::Work;

#[pyfunction]
fn fit_zero_inflated<'py>(
    py: Python<'py>,
    counts: CountsArg,
    layout: LayoutArg,
    work: Work,
) -> PyResult<Bound<'py, PyDict>> {
    let (counts, layout) = (counts.view()?, layout.build()?);
    let fits = work.run(py, |job| zero_inflation::fit(&counts, &layout, job))?;
    Ok(columns!(py, fits, {
        "phi": |fit| fit.phi,
        "loglik": |fit| fit.log_likelihood,
        "live": |fit| fit.live,
        "expected_zeros": |fit| fit.expected_zeros,
        "zinb_phi": |fit| fit.zinb_phi,
        "inflation": |fit| fit.inflation,
        "gain": |fit| fit.gain,
        "converged": |fit| f64::from(fit.converged),
    }))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit_zero_inflated, module)?)
}
