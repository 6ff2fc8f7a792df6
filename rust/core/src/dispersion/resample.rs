//! Resamples of a whole table: simulate every feature, estimate the model again, order residuals.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::Model;
use super::table::{Source, Table, at, pooled};
use crate::batch::{Batch, gather};
use crate::error::require;
use crate::lanes::*;
use crate::random::Noise;
use crate::sampler::{Models, draw_batch};
use crate::{Job, Layout, Resampled, Result, residuals};

/// Which resamples of a fitted model to make.
#[derive(Clone, Copy)]
pub struct Resamples<'a> {
    pub model: Model,
    /// The fit; its keys serve only to count the features.
    pub fit: Models<'a>,
    /// The fit's shared parameters, from which the resamples' estimates start.
    pub parameters: &'a [f64],
    /// Orders the residuals within each pattern, not across all samples.
    pub by_pattern: bool,
    pub seed: u64,
    /// The number of the first resample, which keys its random stream.
    pub first: u64,
    pub count: usize,
}

/// The ordered Pearson residuals of each resample.
pub fn resample(layout: &Layout, request: &Resamples, job: &Job) -> Result<Resampled<f32>> {
    request.fit.validate(layout)?;
    require(!request.fit.keys.is_empty(), "a dispersion model needs features")?;
    dispatch!(Level::new(), simd => resample_with(simd, layout, request, job))
}

fn resample_with<S: Simd>(
    simd: S,
    layout: &Layout,
    request: &Resamples,
    job: &Job,
) -> Result<Resampled<f32>> {
    let Resamples { model, fit, parameters, by_pattern, seed, first, count } = *request;
    let (features, patterns, samples) = (fit.keys.len(), layout.n_patterns(), layout.n_samples());
    // Features of like abundance share a batch: their lanes then take the same branches.
    let sums: Vec<f64> = fit.rates.chunks(patterns).map(|rates| rates.iter().sum()).collect();
    let mut order: Vec<usize> = (0..features).collect();
    order.sort_by(|&a, &b| sums[a].total_cmp(&sums[b]));
    let in_lanes = |matrix: &[f64]| {
        let width = matrix.len() / features;
        let mut vectors = vec![splat(simd, 0.); features.div_ceil(LANES) * width];
        vectors
            .chunks_mut(width)
            .zip(order.chunks(LANES))
            .for_each(|(v, rows)| gather(v, matrix, rows));
        (vectors, width)
    };
    let ((rates, _), (phi, width), pooled) =
        (in_lanes(fit.rates), in_lanes(fit.phi), pooled(layout)?);
    let new_table = || {
        let batch = |features| {
            let mut batch = Batch::new(simd, layout);
            batch.take_sizes(features);
            batch
        };
        let batches = order.chunks(LANES).map(batch).collect();
        let source = Source::Simulated { batches, features, phi: &phi, parameters };
        (Table::new(simd, (layout, &pooled), source, job), vec![splat(simd, 0.); samples])
    };

    let (mut ordered, failures) = (vec![0.; count * features * samples], AtomicUsize::new(0));
    let tables = ordered.par_chunks_mut(features * samples).enumerate();
    tables.try_for_each_init(new_table, |(table, sorted), (i, output)| {
        let mut noise = Noise::new(seed, &[first + i as u64]);
        for (batch, fit) in
            table.batches().iter_mut().zip(rates.chunks(patterns).zip(phi.chunks(width)))
        {
            draw_batch(simd, batch, fit, &mut noise);
        }
        table.start()?;
        let (phi, _) = model.dispersions(table)?;
        let converged = table.refit(&phi)?;
        failures.fetch_add((0..features).filter(|&f| at(&converged, f) == 0.).count(), Relaxed);
        let (rates, width) = (table.rates().to_vec(), phi.len() / converged.len());
        let fits = rates.chunks(patterns).zip(phi.chunks(width));
        for ((batch, fit), rows) in table.batches().iter().zip(fits).zip(order.chunks(LANES)) {
            residuals::ordered(simd, batch, fit, by_pattern, sorted);
            for (lane, &feature) in rows.iter().enumerate() {
                let row = output[feature * samples..][..samples].iter_mut();
                row.zip(&*sorted).for_each(|(value, vector)| *value = vector[lane] as f32);
            }
        }
        job.advance(1);
        Ok(())
    })?;
    Ok(Resampled { ordered, failed_fits: failures.into_inner() })
}
