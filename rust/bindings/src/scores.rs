//! Normal scores, and the robust test's regression on them.

use countfit_core::scores::{self, Tested};
use numpy::{IntoPyArray, PyArray1, PyArray2};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{Array, CountsArg, LayoutArg, columns, matrix};
use crate::work::{Work, to_python};

/// Python's `Tested`.
#[derive(FromPyObject)]
struct TestedArg<'py> {
    columns: Array<'py, f64>,
    freedom: Array<'py, f64>,
}

impl TestedArg<'_> {
    fn view(&self) -> PyResult<Tested<'_>> {
        Ok(Tested { columns: self.columns.values()?, freedom: self.freedom.values()? })
    }
}

#[pyfunction]
fn normal_scores<'py>(
    py: Python<'py>,
    counts: CountsArg,
    layout: LayoutArg,
    rates: Array<f64>,
    phi: Array<f64>,
    work: Work,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (counts, layout, rates, phi) =
        (counts.view()?, layout.build()?, rates.values()?, phi.values()?);
    let found = work.run(py, |job| scores::normal_scores(&counts, &layout, rates, phi, job))?;
    matrix(py, found, counts.samples())
}

#[pyfunction]
fn positions<'py>(
    py: Python<'py>,
    counts: Array<f64>,
    means: Array<f64>,
    sizes: Array<f64>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (counts, means, sizes) = (counts.values()?, means.values()?, sizes.values()?);
    let found = py.detach(|| scores::positions(counts, means, sizes));
    Ok(found.map_err(to_python)?.into_pyarray(py))
}

#[pyfunction]
fn tamed_counts<'py>(
    py: Python<'py>,
    counts: CountsArg,
    layout: LayoutArg,
    most: usize,
) -> PyResult<Bound<'py, PyArray1<i64>>> {
    let (counts, layout) = (counts.view()?, layout.build()?);
    Ok(py.detach(|| scores::tamed(&counts, &layout, most)).map_err(to_python)?.into_pyarray(py))
}

#[pyfunction]
fn regress_scores<'py>(
    py: Python<'py>,
    counts: CountsArg,
    tamed: CountsArg,
    null: LayoutArg,
    tested: TestedArg,
    phi: Array<f64>,
    work: Work,
) -> PyResult<Bound<'py, PyDict>> {
    let (tables, null, phi) = ((&counts.view()?, &tamed.view()?), null.build()?, phi.values()?);
    let added = tested.view()?;
    let found = work.run(py, |job| scores::regress(tables, &null, added, phi, job))?;
    let result = columns!(py, found.features, {
        "mean": |feature| feature.mean,
        "squares": |feature| feature.residual_powers[0],
        "cubes": |feature| feature.residual_powers[1],
        "fourth_powers": |feature| feature.residual_powers[2],
        "direction_cubes": |feature| feature.direction_powers[0],
        "direction_fourth_powers": |feature| feature.direction_powers[1],
        "variance_ratio": |feature| feature.variance_ratio,
    });
    result.set_item("coefficients", matrix(py, found.coefficients, tested.columns.width())?)?;
    Ok(result)
}

#[pyfunction]
fn score_effects<'py>(
    py: Python<'py>,
    counts: CountsArg,
    layout: LayoutArg,
    rates: Array<f64>,
    phi: Array<f64>,
    tested: TestedArg,
    work: Work,
) -> PyResult<Bound<'py, PyDict>> {
    let (counts, layout, tested) = (counts.view()?, layout.build()?, tested.view()?);
    let fit = (rates.values()?, phi.values()?);
    let found = work.run(py, |job| scores::effects(&counts, &layout, fit, tested, job))?;
    Ok(columns!(py, found, {
        "estimate": |effect| effect.estimate,
        "variance": |effect| effect.variance,
        "scatter": |effect| effect.scatter,
    }))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(normal_scores, module)?)?;
    module.add_function(wrap_pyfunction!(positions, module)?)?;
    module.add_function(wrap_pyfunction!(tamed_counts, module)?)?;
    module.add_function(wrap_pyfunction!(regress_scores, module)?)?;
    module.add_function(wrap_pyfunction!(score_effects, module)?)
}
