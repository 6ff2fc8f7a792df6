//! The loops of the edgeR and voom pipelines.

use countfit_core::linear::{self, Curves, quasi, voom};
use numpy::{IntoPyArray, PyArray1, PyArray2};
use pyo3::prelude::*;

use crate::arguments::{Array, CountsArg, LayoutArg, matrix};
use crate::work::{Work, to_python};

type Vector<'py> = Bound<'py, PyArray1<f64>>;
type Matrix<'py> = Bound<'py, PyArray2<f64>>;

/// Python's `Curves`.
#[derive(FromPyObject)]
struct CurvesArg<'py> {
    first: f64,
    last: f64,
    values: Array<'py, f64>,
}

impl CurvesArg<'_> {
    fn view<const N: usize>(&self) -> PyResult<Curves<'_, N>> {
        Curves::new(self.first, self.last, self.values.values()?).map_err(to_python)
    }
}

/// Python's `Quasi`.
#[derive(FromPyObject)]
struct QuasiArg<'py> {
    phi: f64,
    scale: f64,
    adjustments: Option<CurvesArg<'py>>,
}

#[pyfunction]
fn samples_reaching<'py>(
    py: Python<'py>,
    counts: CountsArg,
    least: Array<f64>,
) -> PyResult<Bound<'py, PyArray1<u32>>> {
    let (counts, least) = (counts.view()?, least.values()?);
    let found = py.detach(|| linear::samples_reaching(&counts, least));
    Ok(found.map_err(to_python)?.into_pyarray(py))
}

#[pyfunction]
fn trimmed_means<'py>(py: Python<'py>, counts: CountsArg, work: Work) -> PyResult<Vector<'py>> {
    let counts = counts.view()?;
    Ok(work.run(py, |job| linear::tmm::trimmed_means(&counts, job))?.into_pyarray(py))
}

#[pyfunction]
fn lowess<'py>(
    py: Python<'py>,
    x: Array<f64>,
    y: Array<f64>,
    weights: Array<f64>,
    span: f64,
    robust_passes: usize,
) -> PyResult<Vector<'py>> {
    let points = (x.values()?, y.values()?, weights.values()?);
    let fitted = py.detach(|| linear::lowess::lowess(points, span, robust_passes));
    Ok(fitted.map_err(to_python)?.into_pyarray(py))
}

#[pyfunction]
fn fit_with_extra_reads<'py>(
    py: Python<'py>,
    counts: CountsArg,
    layout: LayoutArg,
    extra: f64,
    phi: f64,
    work: Work,
) -> PyResult<Matrix<'py>> {
    let (counts, layout) = (counts.view()?, layout.build()?);
    let fit = |job: &_| quasi::fit_with_extra_reads(&counts, &layout, extra, phi, job);
    matrix(py, work.run(py, fit)?, 2)
}

#[pyfunction]
fn quasi_deviances<'py>(
    py: Python<'py>,
    counts: CountsArg,
    layout: LayoutArg,
    rates: Option<Array<f64>>,
    model: QuasiArg,
    work: Work,
) -> PyResult<Matrix<'py>> {
    let (counts, layout) = (counts.view()?, layout.build()?);
    let rates = rates.as_ref().map(Array::values).transpose()?;
    let adjustments = model.adjustments.as_ref().map(CurvesArg::view).transpose()?;
    let model = quasi::Quasi { phi: model.phi, scale: model.scale, adjustments };
    let fit = |job: &_| quasi::deviances(&counts, &layout, rates, &model, job);
    matrix(py, work.run(py, fit)?, 3 + layout.n_patterns())
}

#[pyfunction]
fn voom_scatter<'py>(
    py: Python<'py>,
    counts: CountsArg,
    layout: LayoutArg,
    work: Work,
) -> PyResult<Matrix<'py>> {
    let (counts, layout) = (counts.view()?, layout.build()?);
    matrix(py, work.run(py, |job| voom::scatter(&counts, &layout, job))?, 2)
}

#[pyfunction]
fn voom_fits<'py>(
    py: Python<'py>,
    counts: CountsArg,
    layout: LayoutArg,
    precision: CurvesArg,
    tested: usize,
    work: Work,
) -> PyResult<Matrix<'py>> {
    let (counts, layout, precision) = (counts.view()?, layout.build()?, precision.view()?);
    let fit = |job: &_| voom::weighted_fits(&counts, &layout, &precision, tested, job);
    matrix(py, work.run(py, fit)?, 1 + 2 * tested)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(samples_reaching, module)?)?;
    module.add_function(wrap_pyfunction!(trimmed_means, module)?)?;
    module.add_function(wrap_pyfunction!(lowess, module)?)?;
    module.add_function(wrap_pyfunction!(fit_with_extra_reads, module)?)?;
    module.add_function(wrap_pyfunction!(quasi_deviances, module)?)?;
    module.add_function(wrap_pyfunction!(voom_scatter, module)?)?;
    module.add_function(wrap_pyfunction!(voom_fits, module)?)
}
