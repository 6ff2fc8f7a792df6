//! Dispersion models, and the resamples that test them.

use countfit_core::Error;
use countfit_core::dispersion::{self, Kind, Model, Resamples};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayMethods};
use pyo3::prelude::*;

use crate::arguments::{Array, Block, CountsArg, LayoutArg, ModelsArg, Resampled, matrix};
use crate::work::{Work, to_python};

/// One of Python's `BuiltIn` models.
struct ModelArg(Model);

impl FromPyObject<'_, '_> for ModelArg {
    type Error = PyErr;

    fn extract(model: Borrowed<PyAny>) -> PyResult<Self> {
        let text = |name| model.getattr(name)?.extract::<String>();
        let number = |name| model.getattr(name)?.extract::<f64>();
        let kind = match text("name")?.as_str() {
            "poisson" => Kind::Poisson,
            "common" => Kind::Common,
            "nbp" => Kind::Nbp,
            "nbq" => Kind::Nbq,
            "trended" => Kind::Trended,
            "genewise" => Kind::Genewise,
            "tagwise-common" => Kind::Tagwise { trend: false, prior_df: number("prior_df")? },
            "tagwise-trend" => Kind::Tagwise { trend: true, prior_df: number("prior_df")? },
            "deseq2" => Kind::Deseq2 { outlier_sd: number("outlier_sd")? },
            _ => return Err(to_python(Error::Invalid("unknown dispersion model"))),
        };
        let adjusted = model.getattr("adjusted")?.extract()?;
        let rough = model.getattr("rough")?.extract()?;
        Ok(Self(Model { kind, adjusted, for_control: false, rough }))
    }
}

#[derive(IntoPyObject)]
struct Estimate<'py> {
    rates: Bound<'py, PyArray2<f64>>,
    phi: Bound<'py, PyArray2<f64>>,
    converged: Bound<'py, PyArray1<bool>>,
    parameters: Vec<f64>,
}

#[pyfunction]
fn estimate_dispersions<'py>(
    py: Python<'py>,
    counts: CountsArg,
    layout: LayoutArg,
    model: ModelArg,
    for_control: bool,
    work: Work,
) -> PyResult<Estimate<'py>> {
    let (counts, layout) = (counts.view()?, layout.build()?);
    let model = Model { for_control, ..model.0 };
    let fit = work.run(py, |job| dispersion::estimate(&counts, &layout, model, job))?;
    let width = fit.phi.len() / counts.features();
    let (rates, phi) = (matrix(py, fit.rates, layout.n_patterns())?, matrix(py, fit.phi, width)?);
    Ok(Estimate {
        rates,
        phi,
        converged: fit.converged.into_pyarray(py),
        parameters: fit.parameters,
    })
}

#[pyfunction]
fn dispersion_profiles<'py>(
    py: Python<'py>,
    counts: CountsArg,
    layout: LayoutArg,
    grid: Array<f64>,
    work: Work,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (counts, layout, grid) = (counts.view()?, layout.build()?, grid.values()?);
    matrix(py, work.run(py, |job| dispersion::profiles(&counts, &layout, grid, job))?, grid.len())
}

/// Python's `Prior`.
#[derive(FromPyObject)]
struct PriorArg<'py> {
    grid: Array<'py, f64>,
    likelihood: Array<'py, f64>,
    centres: Array<'py, f64>,
    sd: f64,
}

impl PriorArg<'_> {
    fn view(&self) -> PyResult<dispersion::Prior<'_>> {
        let (grid, likelihood) = (self.grid.values()?, self.likelihood.values()?);
        Ok(dispersion::Prior { grid, likelihood, centres: self.centres.values()?, sd: self.sd })
    }
}

#[pyfunction]
fn prior_moments<'py>(py: Python<'py>, prior: PriorArg) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let prior = prior.view()?;
    matrix(py, py.detach(|| prior.moments()).map_err(to_python)?, 6)
}

#[pyfunction]
fn posterior_quantiles(prior: PriorArg, shares: Array<f64>) -> PyResult<Vec<i64>> {
    prior.view()?.quantiles(shares.values()?).map_err(to_python)
}

/// Python's `Fitted`.
#[derive(FromPyObject)]
struct FittedArg<'py> {
    model: ModelArg,
    features: ModelsArg<'py>,
    parameters: Vec<f64>,
}

#[pyfunction]
fn resample_dispersions<'py>(
    py: Python<'py>,
    layout: LayoutArg,
    fitted: FittedArg,
    by_pattern: bool,
    seed: u64,
    block: Block,
    work: Work,
) -> PyResult<Resampled<'py, f32>> {
    let (layout, fit, parameters) = (layout.build()?, fitted.features.view()?, &fitted.parameters);
    let (model, first, count) = (fitted.model.0, block.first as u64, block.count);
    let request = Resamples { model, fit, parameters, by_pattern, seed, first, count };
    let found = work.run(py, |job| dispersion::resample(&layout, &request, job))?;
    let ordered =
        found.ordered.into_pyarray(py).reshape([count, fit.keys.len(), layout.n_samples()])?;
    Ok(Resampled { ordered, failed_fits: found.failed_fits })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(estimate_dispersions, module)?)?;
    module.add_function(wrap_pyfunction!(prior_moments, module)?)?;
    module.add_function(wrap_pyfunction!(posterior_quantiles, module)?)?;
    module.add_function(wrap_pyfunction!(dispersion_profiles, module)?)?;
    module.add_function(wrap_pyfunction!(resample_dispersions, module)?)
}
