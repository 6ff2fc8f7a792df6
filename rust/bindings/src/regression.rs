//! The regression of one count response.

use countfit_core::Error;
use countfit_core::regression::{self, Model, Request};
use numpy::{IntoPyArray, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{Block, CountsArg, LayoutArg, ModelsArg, Resampled};
use crate::work::{Work, to_python};

/// Python's `Request`.
#[derive(FromPyObject)]
struct RequestArg {
    model: String,
    adjusted: bool,
    by_pattern: bool,
}

impl RequestArg {
    fn build(&self) -> PyResult<Request> {
        let model = match self.model.as_str() {
            "poisson" => Model::Poisson,
            "nb2" => Model::Nb2,
            "nbp" => Model::Nbp,
            _ => return Err(to_python(Error::Invalid("unknown regression model"))),
        };
        Ok(Request { model, adjusted: self.adjusted, by_pattern: self.by_pattern })
    }
}

#[pyfunction]
fn regression_fit<'py>(
    py: Python<'py>,
    counts: CountsArg,
    layout: LayoutArg,
    request: RequestArg,
) -> PyResult<Bound<'py, PyDict>> {
    let (counts, layout, request) = (counts.view()?, layout.build()?, request.build()?);
    let fit = py.detach(|| regression::fit(&counts, &layout, request)).map_err(to_python)?;
    let result = PyDict::new(py);
    result.set_item("rates", fit.rates.into_pyarray(py))?;
    result.set_item("phi", fit.phi.into_pyarray(py))?;
    result.set_item("alpha", fit.alpha)?;
    result.set_item("loglik", fit.log_likelihood)?;
    result.set_item("converged", fit.converged)?;
    result.set_item("ordered", fit.ordered_residuals.into_pyarray(py))?;
    Ok(result)
}

#[pyfunction]
fn regression_resample<'py>(
    py: Python<'py>,
    layout: LayoutArg,
    models: ModelsArg,
    request: RequestArg,
    seed: u64,
    block: Block,
    work: Work,
) -> PyResult<Resampled<'py, f64>> {
    let (layout, models, request) = (layout.build()?, models.view()?, request.build()?);
    let plan = (seed, block.first..block.first + block.count);
    let (rows, failed_fits) =
        work.run(py, |job| regression::resample(&layout, models, request, plan, job))?;
    let ordered = rows.into_pyarray(py).reshape([block.count, 1, layout.n_samples()])?;
    Ok(Resampled { ordered, failed_fits })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("MAX_NBP_POWER", regression::MAX_POWER)?;
    module.add_function(wrap_pyfunction!(regression_fit, module)?)?;
    module.add_function(wrap_pyfunction!(regression_resample, module)?)
}
