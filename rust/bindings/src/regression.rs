//! The regression of one count response.

use countfit_core::Error;
use countfit_core::regression::{self, Model, Request};
use numpy::{IntoPyArray, PyArray2};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{CountsArg, LayoutArg, ModelsArg, matrix};
use crate::work::{Work, to_python};

/// The model's name, whether its likelihood is adjusted, and whether residuals are ordered by cell.
#[derive(FromPyObject)]
struct RequestArg(String, bool, bool);

impl RequestArg {
    fn build(&self) -> PyResult<Request> {
        let model = match self.0.as_str() {
            "poisson" => Model::Poisson,
            "nb2" => Model::Nb2,
            "nbp" => Model::Nbp,
            _ => return Err(to_python(Error::Invalid("unknown regression model"))),
        };
        Ok(Request { model, adjusted: self.1, by_cell: self.2 })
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

/// `plan` is the seed, the number of the first resample, and how many to make.
#[pyfunction]
fn regression_resample<'py>(
    py: Python<'py>,
    layout: LayoutArg,
    models: ModelsArg,
    request: RequestArg,
    plan: (u64, usize, usize),
    work: Work,
) -> PyResult<(Bound<'py, PyArray2<f64>>, usize)> {
    let (layout, models, request) = (layout.build()?, models.view()?, request.build()?);
    let plan = (plan.0, plan.1..plan.1 + plan.2);
    let (rows, failed) =
        work.run(py, |job| regression::resample(&layout, models, request, plan, job))?;
    Ok((matrix(py, rows, layout.n_samples())?, failed))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("MAX_NBP_POWER", regression::MAX_POWER)?;
    module.add_function(wrap_pyfunction!(regression_fit, module)?)?;
    module.add_function(wrap_pyfunction!(regression_resample, module)?)
}
