//! Sampling, fitting and goodness-of-fit tests for the negative binomial (NB).
//!
//! ```
//! use countfit_core::{Counts, Job, Layout, genewise};
//!
//! // Two groups of three: the distinct rows of the design, each sample's row, its size factor.
//! let layout = Layout::new(&[1., 0., 1., 1.], 2, &[0, 0, 0, 1, 1, 1], &[1.; 6])?;
//! let counts = Counts::dense(&[3, 20, 7, 41, 12, 67], 6)?;
//! let fits = genewise::fit(&counts, &layout, &genewise::Request::default(), &Job::default())?;
//! assert!((fits.rates[0] - 10.).abs() < 1e-9 && fits.phi[0] > 0.);
//! # Ok::<(), countfit_core::Error>(())
//! ```
//!
//! Throughout, a count has mean `mu = size * rate` and variance `mu + phi * mu^2`; `r = 1 / phi`
//! and `p = phi * mu / (1 + phi * mu)`. Samples with the same row of the design have one
//! covariate *pattern*, and share a rate.
//!
//! There is one kernel: a batch of eight count vectors, one in each SIMD lane, fitted
//! against one [`Layout`] by one fitter. The lanes are the resamples of one feature or the
//! features of one table, and no lane's result depends on its neighbours.

mod ascent;
mod basis;
mod batch;
mod counts;
pub mod deseq2;
pub mod dispersion;
mod error;
mod fit;
pub mod genewise;
mod job;
mod lanes;
mod layout;
pub mod linear;
mod monte_carlo;
mod random;
pub mod ranks;
pub mod regression;
mod residuals;
pub mod sampler;
pub mod scores;
pub mod smooth;
mod special;
#[cfg(test)]
mod tests;
pub mod zero_inflation;
mod zero_nodes;

pub use counts::Counts;
pub use error::{Error, Result};
pub use job::Job;
pub use lanes::instruction_set;
pub use layout::Layout;
pub use residuals::Resampled;
