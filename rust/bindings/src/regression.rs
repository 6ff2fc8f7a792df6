//! Count regressions.

use countfit_core::Error;
use countfit_core::regression::{self, Model, Request, Truth};
use numpy::{PyArray1, PyArray2};
use pyo3::prelude::*;

use crate::arguments::{Array, CountsArg, LayoutArg, matrix};
use crate::work::{Work, to_python};

/// Python's `Request`.
#[derive(FromPyObject)]
struct RequestArg {
    model: String,
    adjusted: bool,
}

impl RequestArg {
    fn build(&self) -> PyResult<Request> {
        let model = match self.model.as_str() {
            "poisson" => Model::Poisson,
            "nb2" => Model::Nb2,
            "nbp" => Model::Nbp,
            _ => return Err(to_python(Error::Invalid("unknown regression model"))),
        };
        Ok(Request { model, adjusted: self.adjusted })
    }
}

/// Python's `Truth`.
#[derive(FromPyObject)]
struct TruthArg<'py> {
    rates: Array<'py, f64>,
    phi: f64,
}

/// With responses in rows.
#[derive(IntoPyObject)]
struct Fits<'py> {
    rates: Bound<'py, PyArray2<f64>>,
    phi: Bound<'py, PyArray2<f64>>,
    /// No rows, but for NBP.
    alpha: Bound<'py, PyArray2<f64>>,
    loglik: Bound<'py, PyArray1<f64>>,
    converged: Bound<'py, PyArray1<bool>>,
}

#[pyfunction]
fn fit_regressions<'py>(
    py: Python<'py>,
    counts: CountsArg,
    layout: LayoutArg,
    request: RequestArg,
    truth: Option<TruthArg>,
    work: Work,
) -> PyResult<Fits<'py>> {
    let (counts, layout, request) = (counts.view()?, layout.build()?, request.build()?);
    let truth = match &truth {
        Some(truth) => Some(Truth { rates: truth.rates.values()?, phi: truth.phi }),
        None => None,
    };
    let fits = work.run(py, |job| regression::fit(&counts, &layout, request, truth, job))?;
    let (rates, phi): (Vec<_>, Vec<_>) = fits.iter().map(|f| (&f.rates[..], &f.phi[..])).unzip();
    Ok(Fits {
        rates: matrix(py, rates.concat(), layout.n_patterns())?,
        phi: matrix(py, phi.concat(), phi.first().map_or(1, |own| own.len()))?,
        alpha: matrix(py, fits.iter().filter_map(|fit| fit.alpha).flatten().collect(), 2)?,
        loglik: PyArray1::from_iter(py, fits.iter().map(|fit| fit.log_likelihood)),
        converged: PyArray1::from_iter(py, fits.iter().map(|fit| fit.converged)),
    })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("MAX_NBP_POWER", regression::MAX_POWER)?;
    module.add_function(wrap_pyfunction!(fit_regressions, module)?)
}
