//! Tests of the private kernel. Those of the public functions are in Python.

mod kernel;
mod lanes;
