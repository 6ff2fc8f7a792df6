//! `countfit._core`: arrays in and out, the GIL, Ctrl-C and progress. No statistics live here.

mod arguments;
mod deseq2;
mod dispersion;
mod genewise;
mod linear;
mod ranks;
mod regression;
mod scores;
mod smooth;
mod work;
mod zero_inflation;

use pyo3::prelude::*;

/// Each number in the fewest digits that read back exactly: five times as fast as Python's `repr`.
#[pyfunction]
fn spell_floats(values: arguments::Array<f64>) -> PyResult<Vec<String>> {
    Ok(values.values()?.iter().map(|value| format!("{value:?}")).collect())
}

#[pymodule]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("INSTRUCTION_SET", countfit_core::instruction_set())?;
    module.add("MAX_THREADS", work::MAX_THREADS)?;
    module.add_function(wrap_pyfunction!(work::available_threads, module)?)?;
    module.add_function(wrap_pyfunction!(spell_floats, module)?)?;
    deseq2::register(module)?;
    dispersion::register(module)?;
    genewise::register(module)?;
    linear::register(module)?;
    ranks::register(module)?;
    scores::register(module)?;
    regression::register(module)?;
    smooth::register(module)?;
    zero_inflation::register(module)?;
    Ok(())
}
