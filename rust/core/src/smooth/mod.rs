//! The smooth test of the NB (Hawinkel et al. 2020): `V_k = Σ g_k(y_i) / √n` and `T = Σ V_k²`.

mod basis;
mod tail;

use basis::{Basis, Degrees};

use crate::batch::{Batch, gather, map_table, mean, scatter};
use crate::error::require;
use crate::fit::Fitter;
use crate::lanes::*;
use crate::monte_carlo::{self, Statistic};
pub use crate::monte_carlo::{Budget, Outcome};
use crate::sampler::Models;
use crate::{Counts, Job, Layout, Result};

pub const MIN_ORDER: usize = 3;
pub const MAX_ORDER: usize = 6;

/// `V_2 … V_J` of each feature at its fitted model, row-major.
pub fn components(
    counts: &Counts,
    layout: &Layout,
    models: Models,
    order: usize,
    job: &Job,
) -> Result<Vec<f64>> {
    require_order(order)?;
    models.validate(layout)?;
    let matched = counts.features() == models.keys.len() && counts.features() == models.phi.len();
    require(matched, "each feature needs one fit with one dispersion")?;
    dispatch!(Level::new(), simd => map_table(
        simd,
        (counts, layout),
        order - 1,
        job,
        || (Smooth::new(simd, layout, order), vec![splat(simd, 0.); layout.n_patterns()]),
        |(smooth, rates), batch, features, outputs| {
            let mut phi = [splat(simd, 0.)];
            gather(rates, models.rates, features);
            gather(&mut phi, models.phi, features);
            scatter(&smooth.components(phi[0], rates, batch)[2..=order], outputs);
        },
    ))
}

/// Ranks each feature's `observed` statistic among those of its resamples.
pub fn bootstrap(
    layout: &Layout,
    models: Models,
    order: usize,
    observed: &[f64],
    budget: Budget,
    seed: u64,
    job: &Job,
) -> Result<Vec<Outcome>> {
    require_order(order)?;
    dispatch!(Level::new(), simd => {
        let statistic = || Smooth::new(simd, layout, order);
        monte_carlo::bootstrap(simd, (layout, models), observed, (budget, seed), statistic, job)
    })
}

fn require_order(order: usize) -> Result<()> {
    require((MIN_ORDER..=MAX_ORDER).contains(&order), "the order must be from 3 to 6")
}

struct Smooth<S: Simd> {
    basis: Basis<S>,
    root_n: f64,
}

impl<S: Simd> Smooth<S> {
    fn new(simd: S, layout: &Layout, order: usize) -> Self {
        let n = layout.sizes().iter().filter(|&&size| size > 0.).count();
        Self { basis: Basis::new(simd, order), root_n: (n as f64).sqrt() }
    }

    #[simd]
    fn components(&mut self, phi: V<S>, rates: &[V<S>], batch: &Batch<S>) -> Degrees<S> {
        self.basis.set_dispersion(phi);
        let mut sums = match self.basis.order() {
            3 => self.sum::<3>(phi.simd, rates, batch),
            4 => self.sum::<4>(phi.simd, rates, batch),
            5 => self.sum::<5>(phi.simd, rates, batch),
            _ => self.sum::<MAX_ORDER>(phi.simd, rates, batch),
        };
        self.basis.normalise(&mut sums);
        for sum in &mut sums {
            *sum *= 1. / self.root_n;
        }
        sums
    }

    #[simd]
    fn sum<const J: usize>(&self, simd: S, rates: &[V<S>], batch: &Batch<S>) -> Degrees<S> {
        let mut sums = [splat(simd, 0.); MAX_ORDER + 2];
        for (pattern, &rate) in rates.iter().enumerate() {
            let (rows, zeros) = batch.pattern(pattern);
            // One loop over both kinds keeps a single copy of its long body.
            for i in 0..rows.len() + zeros.len() {
                let (y, size, weight) = match rows.get(i) {
                    Some(row) => (row.y, row.size, splat(simd, 1.)),
                    None => {
                        let node = &zeros[i - rows.len()];
                        (splat(simd, 0.), node.size, node.weight)
                    }
                };
                self.basis.add::<J>(y, mean(rate, size), weight, &mut sums);
            }
        }
        sums
    }
}

impl<S: Simd> Statistic<S> for Smooth<S> {
    fn evaluate(&mut self, batch: &Batch<S>, fitter: &Fitter<S>) -> V<S> {
        let components = self.components(fitter.phi, &fitter.rates, batch);
        V::from_fn(batch.simd, |lane| components.iter().map(|v| v[lane] * v[lane]).sum())
    }
}
