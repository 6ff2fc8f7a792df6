//! One count response: its fit, and the ordered residuals of its resamples (Mi et al. 2015).

mod nbp;

use std::ops::Range;

pub use nbp::MAX_POWER;
use nbp::Nbp;

use crate::batch::{Batch, scatter};
use crate::error::require;
use crate::fit::likelihood::saturated_poisson;
use crate::fit::{Dispersion, Fitter, RESAMPLE_TOLERANCE};
use crate::lanes::*;
use crate::random::Noise;
use crate::sampler::{Models, draw_batch};
use crate::{Counts, Job, Layout, Result, residuals};

#[derive(Clone, Copy, PartialEq)]
pub enum Model {
    Poisson,
    /// One dispersion.
    Nb2,
    /// A dispersion that is a power of the rate.
    Nbp,
}

#[derive(Clone, Copy)]
pub struct Request {
    pub model: Model,
    /// Estimates the dispersion by the adjusted profile likelihood, not by maximum likelihood.
    pub adjusted: bool,
    /// Orders the residuals within each pattern, not across all samples.
    pub by_pattern: bool,
}

pub struct Fit {
    pub rates: Vec<f64>,
    /// One for all patterns or, for NBP, one for each.
    pub phi: Vec<f64>,
    /// For NBP: `α₀` and `α₁` of `ln φ = α₀ + α₁ ln rate`.
    pub alpha: Option<(f64, f64)>,
    pub log_likelihood: f64,
    pub converged: bool,
    pub ordered_residuals: Vec<f64>,
}

/// Fits a table of one row.
pub fn fit(counts: &Counts, layout: &Layout, request: Request) -> Result<Fit> {
    let matched = counts.features() == 1 && counts.samples() == layout.n_samples();
    require(matched, "the response and the design differ in shape")?;
    dispatch!(Level::new(), simd => {
        let mut own = Regression::new(simd, layout, request);
        own.batch.load(counts, &[0], false);
        let converged = own.fit(simd, None).to_bitmask() & 1 == 1;
        let height = own.fitter.likelihood(simd, &own.batch, &own.phi, false);
        let first = |vectors: &[V<_>]| vectors.iter().map(|vector| vector[0]).collect();
        Ok(Fit {
            rates: first(&own.fitter.rates),
            phi: first(&own.phi),
            alpha: own.nbp.map(|nbp| (nbp.alpha[0][0], nbp.alpha[1][0])),
            log_likelihood: height[0] + saturated_poisson(simd, &own.batch)[0],
            converged,
            ordered_residuals: first(&own.residuals),
        })
    })
}

/// The ordered residuals of the resamples with these `numbers` from the one model in `models`,
/// row-major, and how many of their fits did not converge.
pub fn resample(
    layout: &Layout,
    models: Models,
    request: Request,
    (seed, numbers): (u64, Range<usize>),
    job: &Job,
) -> Result<(Vec<f64>, usize)> {
    models.validate(layout)?;
    require(models.keys.len() == 1, "a regression has one model")?;
    let ((rates, phi), n) = (models.get(0), layout.n_samples());
    let (first, typical_phi) = (numbers.start / LANES, phi[phi.len() / 2]);
    let blocks = dispatch!(Level::new(), simd => {
        let splats = |values: &[f64]| values.iter().map(|&x| splat(simd, x)).collect::<Vec<_>>();
        let truth = (splats(rates), splats(phi));
        job.map(
            numbers.end.div_ceil(LANES).saturating_sub(first),
            || Regression::new(simd, layout, request),
            |own, i| {
                let block = first + i;
                let mut noise = Noise::new(seed, &[models.keys[0], block as u64]);
                draw_batch(simd, &mut own.batch, (&truth.0, &truth.1), &mut noise);
                let converged = own.fit(simd, Some((rates, typical_phi)));
                let failed = lanes_of(!converged).filter(|k| numbers.contains(&(block * LANES + k)));
                let mut rows = vec![0.; LANES * n];
                scatter(&own.residuals, &mut rows);
                Ok((rows, failed.count()))
            },
        )
    })?;
    let failed = blocks.iter().map(|block| block.1).sum();
    let mut rows = Vec::with_capacity(blocks.len() * LANES * n);
    blocks.into_iter().for_each(|block| rows.extend(block.0));
    rows.drain(..rows.len().min(numbers.start % LANES * n));
    rows.truncate(numbers.len() * n);
    Ok((rows, failed))
}

struct Regression<'a, S: Simd> {
    request: Request,
    batch: Batch<'a, S>,
    fitter: Fitter<'a, S>,
    nbp: Option<Nbp<'a, S>>,
    phi: Vec<V<S>>,
    residuals: Vec<V<S>>,
}

impl<'a, S: Simd> Regression<'a, S> {
    fn new(simd: S, layout: &'a Layout, request: Request) -> Self {
        let zeros = |count| vec![splat(simd, 0.); count];
        Self {
            request,
            batch: Batch::new(simd, layout),
            fitter: Fitter::new(simd, layout),
            nbp: (request.model == Model::Nbp).then(|| Nbp::new(simd, layout)),
            phi: zeros(if request.model == Model::Nbp { layout.n_patterns() } else { 1 }),
            residuals: zeros(layout.n_samples()),
        }
    }

    /// Fits the batch and orders its residuals. `truth` is the rates and the dispersion that it was
    /// drawn from, if any. Returns the lanes that converged.
    #[simd]
    fn fit(&mut self, simd: S, truth: Option<(&[f64], f64)>) -> Mask<S> {
        let (Request { model, adjusted, by_pattern }, batch) = (self.request, &self.batch);
        let poisson = [splat(simd, 0.)];
        let dispersion = match model {
            Model::Poisson => Dispersion::Fixed(&poisson),
            _ if adjusted => Dispersion::Apl,
            _ => Dispersion::Ml,
        };
        let mut converged = match truth {
            Some((rates, phi)) => {
                self.fitter.start_at(rates, phi);
                self.fitter.fit(simd, batch, dispersion, RESAMPLE_TOLERANCE)
            }
            None => self.fitter.fit_thoroughly(simd, batch, dispersion),
        };
        if let Some(nbp) = &mut self.nbp {
            converged = nbp.fit(simd, batch, (&mut self.fitter, &mut self.phi), adjusted);
        } else if model == Model::Nb2 {
            self.phi[0] = self.fitter.phi;
        }
        residuals::ordered(
            simd,
            batch,
            (&self.fitter.rates, &self.phi),
            by_pattern,
            &mut self.residuals,
        );
        converged
    }
}
