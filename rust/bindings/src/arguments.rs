//! Python's arrays as the core's types, and back.

use countfit_core::sampler::Models;
use countfit_core::{Counts, Layout};
use numpy::{
    Element, IntoPyArray, PyArray2, PyArray3, PyArrayMethods, PyReadonlyArray1, PyReadonlyArrayDyn,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use crate::work::to_python;

/// Anything that NumPy can make a C-ordered array of `T`; copied only if it is not one already.
pub struct Array<'py, T: Element>(PyReadonlyArrayDyn<'py, T>);

impl<'py, T: Element> FromPyObject<'_, 'py> for Array<'py, T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let py = object.py();
        let requirements = ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"];
        let array = py
            .import("numpy")?
            .call_method1("require", (object, T::get_dtype(py), requirements))?;
        Ok(Self(array.extract()?))
    }
}

impl<T: Element> Array<'_, T> {
    pub fn values(&self) -> PyResult<&[T]> {
        Ok(self.0.as_slice()?)
    }

    /// The length of the last axis.
    pub fn width(&self) -> usize {
        self.0.shape().last().copied().unwrap_or(1)
    }
}

/// A SciPy CSR array or a dense one, with features in rows.
#[derive(FromPyObject)]
pub enum CountsArg<'py> {
    Sparse {
        indptr: Array<'py, i64>,
        indices: Array<'py, i32>,
        data: Array<'py, i64>,
        shape: (usize, usize),
    },
    Dense(Array<'py, i64>),
}

impl CountsArg<'_> {
    pub fn view(&self) -> PyResult<Counts<'_>> {
        match self {
            Self::Sparse { indptr, indices, data, shape } => {
                Counts::sparse(indptr.values()?, indices.values()?, data.values()?, shape.1)
            }
            Self::Dense(table) => Counts::dense(table.values()?, table.width()),
        }
        .map_err(to_python)
    }
}

/// Python's `Layout`.
#[derive(FromPyObject)]
pub struct LayoutArg<'py> {
    rows: Array<'py, f64>,
    patterns: PyReadonlyArray1<'py, i64>,
    sizes: Array<'py, f64>,
    factors: Option<Array<'py, f64>>,
}

impl LayoutArg<'_> {
    pub fn build(&self) -> PyResult<Layout> {
        let patterns: Vec<usize> =
            self.patterns.as_array().iter().map(|&pattern| pattern as usize).collect();
        let factors = self.factors.as_ref().map(Array::values).transpose()?;
        Layout::new(self.rows.values()?, self.rows.width(), &patterns, self.sizes.values()?)
            .and_then(|layout| factors.into_iter().try_fold(layout, Layout::with_factors))
            .map_err(to_python)
    }
}

/// Python's `Models`.
#[derive(FromPyObject)]
pub struct ModelsArg<'py> {
    rates: Array<'py, f64>,
    phi: Array<'py, f64>,
    keys: Array<'py, u64>,
}

impl ModelsArg<'_> {
    pub fn view(&self) -> PyResult<Models<'_>> {
        Ok(Models {
            rates: self.rates.values()?,
            phi: self.phi.values()?,
            keys: self.keys.values()?,
        })
    }
}

/// Python's `Block`: consecutive resamples.
#[derive(FromPyObject)]
pub struct Block {
    pub first: usize,
    pub count: usize,
}

/// Python's `Resampled`.
#[derive(IntoPyObject)]
pub struct Resampled<'py, T: Element> {
    pub ordered: Bound<'py, PyArray3<T>>,
    pub failed_fits: usize,
}

/// A dict of NumPy arrays, with the named fields of some records.
macro_rules! columns {
    ($py:expr, $records:expr, { $($name:literal: |$record:ident| $value:expr),* $(,)? }) => {{
        let columns = pyo3::types::PyDict::new($py);
        $(columns.set_item(
            $name,
            numpy::PyArray1::from_iter($py, $records.iter().map(|$record| $value)),
        )?;)*
        columns
    }};
}
pub(crate) use columns;

/// Row-major values as a NumPy matrix, without a copy.
pub fn matrix<T: Element>(
    py: Python,
    values: Vec<T>,
    width: usize,
) -> PyResult<Bound<PyArray2<T>>> {
    let rows = values.len() / width.max(1);
    values.into_pyarray(py).reshape([rows, width])
}
