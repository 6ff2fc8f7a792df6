//! Dispersion models, and the resamples that test them.

use countfit_core::Error;
use countfit_core::dispersion::{self, Kind, Model, Resamples};
use numpy::{IntoPyArray, PyArray2, PyArray3, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::arguments::{Array, CountsArg, LayoutArg, ModelsArg, matrix};
use crate::work::{Work, to_python};

/// One of Python's `dispersion.models.BuiltIn`.
struct ModelArg(Model);

impl FromPyObject<'_, '_> for ModelArg {
    type Error = PyErr;

    fn extract(model: Borrowed<PyAny>) -> PyResult<Self> {
        let text = |name| model.getattr(name)?.extract::<String>();
        let number = |name| model.getattr(name)?.extract::<f64>();
        let kind = match text("name")?.as_str() {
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
        Ok(Self(Model { kind, adjusted, for_control: false }))
    }
}

/// `(rates, phi, converged, parameters)`.
#[pyfunction]
fn estimate_dispersions<'py>(
    py: Python<'py>,
    counts: CountsArg,
    layout: LayoutArg,
    model: ModelArg,
    for_control: bool,
    work: Work,
) -> PyResult<Bound<'py, PyTuple>> {
    let (counts, layout) = (counts.view()?, layout.build()?);
    let model = Model { for_control, ..model.0 };
    let fit = work.run(py, |job| dispersion::estimate(&counts, &layout, model, job))?;
    let width = fit.phi.len() / counts.features();
    let (rates, phi) = (matrix(py, fit.rates, layout.n_cells())?, matrix(py, fit.phi, width)?);
    (rates, phi, fit.converged.into_pyarray(py), fit.parameters).into_pyobject(py)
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

#[pyfunction]
fn resample_dispersions<'py>(
    py: Python<'py>,
    layout: LayoutArg,
    fitted: (ModelArg, ModelsArg, Vec<f64>),
    by_cell: bool,
    streams: (u64, u64, usize),
    work: Work,
) -> PyResult<(Bound<'py, PyArray3<f32>>, usize)> {
    let ((ModelArg(model), fit, parameters), (seed, first, count)) = (fitted, streams);
    let (layout, fit) = (layout.build()?, fit.view()?);
    let request = Resamples { model, fit, parameters: &parameters, by_cell, seed, first, count };
    let (ordered, failures) = work.run(py, |job| dispersion::resample(&layout, &request, job))?;
    Ok((ordered.into_pyarray(py).reshape([count, fit.keys.len(), layout.n_samples()])?, failures))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(estimate_dispersions, module)?)?;
    module.add_function(wrap_pyfunction!(dispersion_profiles, module)?)?;
    module.add_function(wrap_pyfunction!(resample_dispersions, module)?)
}
