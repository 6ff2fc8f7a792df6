//! Whatever the representation of a batch or the instruction set, the fit is the same.

use crate::batch::Batch;
use crate::fit::{Dispersion, Fitter};
use crate::lanes::*;
use crate::monte_carlo::Budget;
use crate::sampler::{Models, draw_table};
use crate::{Counts, Error, Job, Layout, smooth};

const SAMPLES: usize = 600;
const KEYS: [u64; LANES] = [0, 1, 2, 3, 4, 5, 6, 7];

/// Two crossed factors, with size factors that differ four-hundredfold.
fn layout() -> Layout {
    let rows = [1., 0., 0., 1., 1., 0., 1., 0., 1., 1., 1., 1.];
    let patterns: Vec<usize> = (0..SAMPLES).map(|i| i % 4).collect();
    let sizes: Vec<f64> = (0..SAMPLES).map(|i| (3. * (i as f64).sin()).exp()).collect();
    Layout::new(&rows, 3, &patterns, &sizes).unwrap()
}

fn table(layout: &Layout) -> Vec<i64> {
    let rates: Vec<f64> = (0..4 * LANES).map(|i| 0.01 * 2f64.powi(i as i32 / 4)).collect();
    let models =
        Models { rates: &rates, phi: &[0., 0.1, 1., 3., 10., 30., 100., 0.5], keys: &KEYS };
    let mut table = vec![0; LANES * SAMPLES];
    for (feature, entries) in
        draw_table(layout, models, None, 1, &Job::default()).unwrap().iter().enumerate()
    {
        entries.iter().for_each(|drawn| table[feature * SAMPLES + drawn.sample] = drawn.count);
    }
    table
}

/// Each lane's dispersion, likelihood and rates.
fn fit(level: Level, compress: bool, adjusted: bool) -> Vec<f64> {
    let layout = layout();
    let table = table(&layout);
    dispatch!(level, simd => {
        let (mut batch, mut fitter) = (Batch::new(simd, &layout), Fitter::new(simd, &layout));
        batch.load(&Counts::dense(&table, SAMPLES).unwrap(), &KEYS.map(|key| key as usize), compress);
        let dispersion = if adjusted { Dispersion::Apl } else { Dispersion::Ml };
        assert!(fitter.fit_thoroughly(simd, &batch, dispersion).all_true());
        let height = fitter.likelihood(simd, &batch, &[fitter.phi], adjusted);
        [fitter.phi, height].iter().chain(&fitter.rates).flat_map(|v| v.to_array()).collect()
    })
}

fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    for (a, b) in found.iter().zip(expected) {
        assert!((a - b).abs() <= tolerance * b.abs(), "{a} is not {b}");
    }
}

#[test]
fn compressing_the_zeros_changes_no_fit() {
    for adjusted in [false, true] {
        assert_close(&fit(Level::new(), true, adjusted), &fit(Level::new(), false, adjusted), 1e-6);
    }
}

#[test]
fn the_baseline_instruction_set_gives_the_same_fit() {
    assert_close(&fit(Level::baseline(), false, false), &fit(Level::new(), false, false), 1e-9);
}

#[test]
fn each_lane_is_fitted_at_its_own_size_factors() {
    let (layout, shared) = (layout(), fit(Level::new(), false, true));
    let (table, scales) = (table(&layout), KEYS.map(|key| 3f64.powi(key as i32 - 4)));
    let found: Vec<f64> = dispatch!(Level::new(), simd => {
        let (mut batch, mut fitter) = (Batch::new(simd, &layout), Fitter::new(simd, &layout));
        batch.load(&Counts::dense(&table, SAMPLES).unwrap(), &KEYS.map(|key| key as usize), false);
        let scales = V::load_array_ref(simd, &scales);
        batch.fill(|rows| rows.iter_mut().for_each(|row| row.size *= scales));
        fitter.fit_thoroughly(simd, &batch, Dispersion::Apl);
        fitter.rates.iter().flat_map(|&rate| (rate * scales).to_array()).collect()
    });
    assert_close(&found, &shared[2 * LANES..], 1e-9);
}

#[test]
fn a_cancelled_job_stops() {
    let (job, budget) = (Job::default(), Budget { resamples: u64::MAX, enough: None });
    let models = Models { rates: &[1.; 4], phi: &[1.], keys: &[0] };
    let outcome = std::thread::scope(|scope| {
        scope.spawn(|| job.cancel());
        smooth::bootstrap(&layout(), models, 4, &[1.], budget, 0, &job)
    });
    assert!(matches!(outcome, Err(Error::Cancelled)));
}

#[test]
fn inconsistent_arguments_are_errors() {
    assert!(Layout::new(&[1., 2., 2., 4.], 2, &[0, 2], &[1., 1.]).is_err());
    assert!(Layout::new(&[1.], 1, &[0, 0], &[1., f64::NAN]).is_err());
    assert!(Counts::dense(&[1, 2, 3], 2).is_err());
    assert!(Counts::sparse(&[0, 1], &[2], &[5], 2).is_err());
}
