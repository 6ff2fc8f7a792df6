//! See the core's module of this name.

use pyo3::prelude::*;

pub fn register(_: &Bound<PyModule>) -> PyResult<()> {
    Ok(())
}
