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

use std::num::NonZero;

use pyo3::prelude::*;

/// Each row of `width` numbers as TSV, with NaN as NA. A number has the fewest digits that read
/// back exactly.
#[pyfunction]
fn spell_rows(values: arguments::Array<f64>, width: NonZero<usize>) -> PyResult<Vec<String>> {
    let spell = |row: &[f64]| {
        let mut text = String::with_capacity(24 * row.len());
        let mut digits = ryu::Buffer::new();
        for &value in row {
            text += if value.is_nan() { "NA" } else { digits.format(value) };
            text.push('\t');
        }
        text.pop();
        text
    };
    Ok(values.values()?.chunks(width.get()).map(spell).collect())
}

#[pymodule]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("INSTRUCTION_SET", countfit_core::instruction_set())?;
    module.add("MAX_THREADS", work::MAX_THREADS)?;
    module.add_function(wrap_pyfunction!(work::available_threads, module)?)?;
    module.add_function(wrap_pyfunction!(spell_rows, module)?)?;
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
