//! The bootstrap of each feature on its own: ranks an observed statistic among its resamples.

use rand::RngExt;

use crate::batch::Batch;
use crate::error::require;
use crate::fit::{Dispersion, Fitter, RESAMPLE_TOLERANCE};
use crate::lanes::*;
use crate::random::{Noise, Stream, stream};
use crate::sampler::{Models, Sampler};
use crate::{Job, Layout, Result};

/// Equal counts must tie, so statistics count as equal within a tolerance above the fitter's.
const RELATIVE_TIE: f64 = 1e-5;
const ABSOLUTE_TIE: f64 = 1e-12;
/// From this many resamples on, those that may have a second maximum are fitted as the data are. It
/// is rare, but gives the largest statistics of all, and so decides the smallest p-values.
const THOROUGH_FROM: u64 = 1000;

/// Where a resample's statistic stands against the observed one.
#[derive(Clone, Copy, PartialEq, Debug)]
enum Rank {
    Less,
    Tied,
    Greater,
}

impl Rank {
    /// A statistic that is not a number counts as greater, which errs on the side of a good fit.
    #[inline]
    fn of(resampled: f64, observed: f64) -> Self {
        let margin = RELATIVE_TIE * observed.abs() + ABSOLUTE_TIE;
        if resampled < observed - margin {
            Self::Less
        } else if resampled <= observed + margin {
            Self::Tied
        } else {
            Self::Greater
        }
    }
}

/// When to stop resampling a feature.
#[derive(Clone, Copy)]
pub struct Budget {
    pub resamples: u64,
    /// Stop as soon as this many resamples beat the observed statistic (Besag and Clifford 1991).
    pub enough: Option<u64>,
}

/// The outcome for one feature.
#[derive(Clone, Copy, Default, Debug)]
pub struct Outcome {
    /// `(1 + resamples at least as large) / (1 + resamples)`.
    pub pvalue_raw: f64,
    /// With ties broken at random: exactly uniform where the resamples are exchangeable with the
    /// data, whether or not they stopped early.
    pub pvalue_continuous: f64,
    pub resamples: u64,
    /// Resamples whose fit did not converge. They are counted with the statistic that they reached.
    pub failed: u64,
}

/// The running count for one feature.
struct Tally {
    observed: f64,
    stream: Stream,
    /// The observed statistic's place among its ties.
    place: f64,
    at_least: u64,
    beaten: u64,
    resamples: u64,
    failed: u64,
}

impl Tally {
    fn new(observed: f64, mut stream: Stream) -> Self {
        let place = stream.random();
        Self { observed, stream, place, at_least: 0, beaten: 0, resamples: 0, failed: 0 }
    }

    /// Counts one resample, and gives the outcome if the budget is then spent.
    #[inline]
    fn add(&mut self, statistic: f64, converged: bool, budget: Budget) -> Option<Outcome> {
        let rank = Rank::of(statistic, self.observed);
        let beats =
            rank == Rank::Greater || rank == Rank::Tied && self.stream.random::<f64>() < self.place;
        self.at_least += u64::from(rank != Rank::Less);
        self.beaten += u64::from(beats);
        self.failed += u64::from(!converged);
        self.resamples += 1;
        let stopped = Some(self.beaten) == budget.enough;
        (stopped || self.resamples >= budget.resamples).then(|| self.finish(stopped))
    }

    fn finish(&mut self, stopped: bool) -> Outcome {
        let (beaten, n) = (self.beaten as f64, self.resamples as f64);
        // Stopping at resample n has probability h/n - h/(n + 1), so that is the range it stands
        // for.
        let (low, high) = if stopped {
            (beaten / (n + 1.), beaten / n)
        } else {
            (beaten / (n + 1.), (beaten + 1.) / (n + 1.))
        };
        Outcome {
            pvalue_raw: (self.at_least as f64 + 1.) / (n + 1.),
            pvalue_continuous: high - (high - low) * self.stream.random::<f64>(),
            resamples: self.resamples,
            failed: self.failed,
        }
    }
}

/// A statistic of a batch and its maximum-likelihood fit, large where the fit is poor.
pub trait Statistic<S: Simd> {
    fn evaluate(&mut self, batch: &Batch<S>, fitter: &Fitter<S>) -> V<S>;
}

/// The parametric bootstrap of each feature on its own: simulate, refit, and rank the statistic.
pub fn bootstrap<S: Simd, T: Statistic<S>>(
    simd: S,
    (layout, models): (&Layout, Models),
    observed: &[f64],
    (budget, seed): (Budget, u64),
    statistic: impl Fn() -> T + Sync + Send,
    job: &Job,
) -> Result<Vec<Outcome>> {
    models.validate(layout)?;
    let matched = observed.len() == models.keys.len() && observed.len() == models.phi.len();
    require(matched, "each feature needs one statistic and one dispersion")?;
    // With so many coefficients, a Poisson fit can pass through all the large counts.
    let crowded = 2 * layout.n_columns() > layout.n_samples();
    let buffers = || {
        (
            Sampler::new(simd, layout),
            Batch::new(simd, layout),
            Fitter::new(simd, layout),
            statistic(),
        )
    };
    job.map(observed.len(), buffers, |(sampler, batch, fitter, statistic), feature| {
        let ((rates, phi), key) = (models.get(feature), models.keys[feature]);
        let mut noise = Noise::new(seed, &[key, 0]);
        let mut tally = Tally::new(observed[feature], stream(seed, &[key, 1]));
        sampler.prepare(feature, rates, phi);
        batch.take_sizes(&[feature; LANES]);
        // Few and very dispersed counts land far from the values that generated them.
        let far_flung = phi[0] * layout.n_columns() as f64 > 0.5 * layout.n_samples() as f64;
        let thorough = budget.resamples >= THOROUGH_FROM && (far_flung || crowded);
        loop {
            job.check()?;
            sampler.resample(batch, &mut noise);
            let converged = if thorough {
                fitter.fit_thoroughly(simd, batch, Dispersion::Ml)
            } else {
                if far_flung {
                    fitter.start(simd, batch, splat(simd, phi[0]));
                } else {
                    fitter.start_at(rates, phi[0]);
                }
                fitter.fit(simd, batch, Dispersion::Ml, RESAMPLE_TOLERANCE)
            };
            let converged = converged.to_bitmask();
            let statistics = statistic.evaluate(batch, fitter);
            for lane in 0..LANES {
                if let Some(outcome) =
                    tally.add(statistics[lane], converged >> lane & 1 == 1, budget)
                {
                    job.advance(1);
                    return Ok(outcome);
                }
            }
        }
    })
}
