//! Fitting and simulating features one by one.

use countfit_core::{genewise, sampler};
use numpy::{IntoPyArray, PyArray1, PyArray2};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{Array, CountsArg, LayoutArg, ModelsArg, matrix};
use crate::work::Work;

#[pyfunction]
#[expect(clippy::too_many_arguments)]
fn fit_features<'py>(
    py: Python<'py>,
    counts: CountsArg,
    layout: LayoutArg,
    phi: Option<Array<f64>>,
    adjusted: bool,
    errors: bool,
    least_mean: f64,
    work: Work,
) -> PyResult<Bound<'py, PyDict>> {
    let (counts, layout) = (counts.view()?, layout.build()?);
    let phi = phi.as_ref().map(Array::values).transpose()?;
    let request = genewise::Request { phi, adjusted, errors, least_mean };
    let fits = work.run(py, |job| genewise::fit(&counts, &layout, &request, job))?;
    let result = PyDict::new(py);
    result.set_item("rates", matrix(py, fits.rates, layout.n_patterns())?)?;
    result.set_item("coef", matrix(py, fits.coefficients, layout.n_columns())?)?;
    result.set_item("se", matrix(py, fits.errors, layout.n_columns())?)?;
    result.set_item("phi", fits.phi.into_pyarray(py))?;
    result.set_item("loglik", fits.log_likelihood.into_pyarray(py))?;
    result.set_item("converged", fits.converged.into_pyarray(py))?;
    Ok(result)
}

/// The dispersion and then the rates of each feature, from one climb.
#[pyfunction]
fn fit_quickly<'py>(
    py: Python<'py>,
    counts: CountsArg,
    layout: LayoutArg,
    adjusted: bool,
    work: Work,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (counts, layout) = (counts.view()?, layout.build()?);
    let found = work.run(py, |job| genewise::fit_quickly(&counts, &layout, adjusted, job))?;
    matrix(py, found, 1 + layout.n_patterns())
}

/// What SciPy makes a CSR array from.
#[derive(IntoPyObject)]
struct SparseRows<'py> {
    data: Bound<'py, PyArray1<i64>>,
    indices: Bound<'py, PyArray1<i32>>,
    indptr: Bound<'py, PyArray1<i64>>,
}

/// A dense table, or its [`SparseRows`].
#[pyfunction]
fn draw_table<'py>(
    py: Python<'py>,
    layout: LayoutArg,
    models: ModelsArg,
    spreads: Option<Array<f64>>,
    seed: u64,
    sparse: bool,
    work: Work,
) -> PyResult<Bound<'py, PyAny>> {
    let (layout, models) = (layout.build()?, models.view()?);
    let spreads = spreads.as_ref().map(Array::values).transpose()?;
    let rows = work.run(py, |job| sampler::draw_table(&layout, models, spreads, seed, job))?;
    if sparse {
        let (mut data, mut indices, mut starts) = (Vec::new(), Vec::new(), vec![0]);
        for row in rows {
            data.extend(row.iter().map(|entry| entry.count));
            indices.extend(row.iter().map(|entry| entry.sample as i32));
            starts.push(data.len() as i64);
        }
        let parts = SparseRows {
            data: data.into_pyarray(py),
            indices: indices.into_pyarray(py),
            indptr: starts.into_pyarray(py),
        };
        return parts.into_pyobject(py).map(Bound::into_any);
    }
    let mut table = vec![0; rows.len() * layout.n_samples()];
    for (counts, row) in table.chunks_mut(layout.n_samples()).zip(rows) {
        row.into_iter().for_each(|entry| counts[entry.sample] = entry.count);
    }
    matrix(py, table, layout.n_samples()).map(Bound::into_any)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit_features, module)?)?;
    module.add_function(wrap_pyfunction!(fit_quickly, module)?)?;
    module.add_function(wrap_pyfunction!(draw_table, module)?)
}
