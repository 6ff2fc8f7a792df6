//! Count regressions with a dispersion of their own each: Poisson, NB2 or NBP (Mi et al. 2015).

mod nbp;

pub use nbp::MAX_POWER;
use nbp::Nbp;

use crate::batch::Batch;
use crate::error::require;
use crate::fit::likelihood::saturated_poisson;
use crate::fit::{Dispersion, Fitter, RESAMPLE_TOLERANCE};
use crate::lanes::*;
use crate::{Counts, Job, Layout, Result};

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
}

/// The model that some responses were drawn from. Their fits start there.
#[derive(Clone, Copy)]
pub struct Truth<'a> {
    pub rates: &'a [f64],
    pub phi: f64,
}

pub struct Fit {
    pub rates: Vec<f64>,
    /// One for all patterns or, for NBP, one for each.
    pub phi: Vec<f64>,
    /// For NBP: `α₀` and `α₁` of `ln φ = α₀ + α₁ ln rate`.
    pub alpha: Option<[f64; 2]>,
    pub log_likelihood: f64,
    pub converged: bool,
}

/// Fits each row of a table.
pub fn fit(
    counts: &Counts,
    layout: &Layout,
    request: Request,
    truth: Option<Truth>,
    job: &Job,
) -> Result<Vec<Fit>> {
    require(counts.samples() == layout.n_samples(), "the responses and the design differ")?;
    let matched = truth.is_none_or(|truth| truth.rates.len() == layout.n_patterns());
    require(matched, "the rates and the design differ")?;
    let rows: Vec<usize> = (0..counts.features()).collect();
    let groups: Vec<&[usize]> = rows.chunks(LANES).collect();
    let fits = dispatch!(Level::new(), simd => job.map(
        groups.len(),
        || Regression::new(simd, layout, request),
        |own, i| {
            own.batch.load(counts, groups[i], false);
            Ok(own.fit(simd, truth, groups[i].len()))
        },
    ))?;
    Ok(fits.into_iter().flatten().collect())
}

struct Regression<'a, S: Simd> {
    request: Request,
    batch: Batch<'a, S>,
    fitter: Fitter<'a, S>,
    nbp: Option<Nbp<'a, S>>,
    phi: Vec<V<S>>,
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
        }
    }

    /// Fits the batch, whose first `lanes` lanes are in use.
    #[simd]
    fn fit(&mut self, simd: S, truth: Option<Truth>, lanes: usize) -> Vec<Fit> {
        let (Request { model, adjusted }, batch) = (self.request, &self.batch);
        let poisson = [splat(simd, 0.)];
        let dispersion = match model {
            Model::Poisson => Dispersion::Fixed(&poisson),
            _ if adjusted => Dispersion::Apl,
            _ => Dispersion::Ml,
        };
        let mut converged = match truth {
            Some(Truth { rates, phi }) => {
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
        let height =
            self.fitter.likelihood(simd, batch, &self.phi, false) + saturated_poisson(simd, batch);
        let of_lane = |vectors: &[V<S>], lane: usize| vectors.iter().map(|v| v[lane]).collect();
        (0..lanes)
            .map(|lane| Fit {
                rates: of_lane(&self.fitter.rates, lane),
                phi: of_lane(&self.phi, lane),
                alpha: self.nbp.as_ref().map(|nbp| nbp.alpha.map(|alpha| alpha[lane])),
                log_likelihood: height[lane],
                converged: converged.to_bitmask() >> lane & 1 == 1,
            })
            .collect()
    }
}
