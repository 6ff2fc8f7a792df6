//! edgeR's tagwise dispersion (McCarthy et al. 2012): each feature maximises its own profile
//! likelihood plus a weighted mean of those of its neighbours in abundance, or of all features.

use std::array::from_fn;

use super::Dispersions;
use super::curve::in_logs;
use super::pooled::{common, informative};
use super::table::{LEAST_PHI, Table};
use super::trend::{Abundance, trended};
use crate::Result;
use crate::fit::Dispersion;
use crate::lanes::*;

/// The grid spans edgeR's factor of 64 either side of the trend, in log φ.
const SPAN: f64 = 12. * std::f64::consts::LN_2;

/// The parameters are those of the common or trended dispersion that it shrinks towards.
pub fn tagwise<S: Simd>(
    table: &mut Table<S>,
    trend: bool,
    prior_df: f64,
    adjusted: bool,
) -> Result<Dispersions<S>> {
    let ((mut phi, parameters), order, width) = if trend {
        let abundance = Abundance::of(table)?;
        let order = informative(table, abundance.order.iter().copied());
        // The share of the table in a window is edgeR's default span.
        let span = (10. / table.features as f64).powf(0.23).min(1.);
        let width = ((span * order.len() as f64) as usize).max(1);
        (trended(table, &abundance, adjusted)?, order, width)
    } else {
        (common(table, adjusted)?, informative(table, 0..table.features), 2 * table.features)
    };
    let weight = prior_df / table.residual_df() as f64;
    // Thirteen points place a maximum to 0.1%. Five, to about 1%, are enough for a resample.
    let shrink = if table.rough { shrink::<S, 5> } else { shrink::<S, 13> };
    shrink(table, &mut phi, (&order, width), weight, adjusted)?;
    Ok((phi, parameters))
}

/// Moves each feature of `order` from its trend in `phi` to its weighted maximum. Its neighbours
/// are the `width` features around it in that order.
fn shrink<S: Simd, const POINTS: usize>(
    table: &mut Table<S>,
    phi: &mut [V<S>],
    (order, width): (&[usize], usize),
    weight: f64,
    adjusted: bool,
) -> Result<()> {
    let (simd, rough) = (table.simd, table.rough_tolerance());
    let spacing = SPAN / (POINTS - 1) as f64;
    let factor = |place: f64| (spacing * place - SPAN / 2.).exp();
    let factors: [f64; POINTS] = from_fn(|point| factor(point as f64));
    let scores = table.sweep(
        2 * POINTS,
        #[inline(always)]
        |kit, batch, index, out| {
            for (out, factor) in out.chunks_mut(2).zip(factors) {
                let phi = (phi[index] * factor).max(LEAST_PHI);
                kit.fitter.fit(simd, batch, Dispersion::Fixed(&[phi]), rough);
                let slope = in_logs(kit.fitter.profile(simd, batch, phi, adjusted), phi);
                // A score is near A / φ - B. Times √φ it has the same root, and suits a cubic
                // better.
                out[0] = factor.sqrt() * slope.score;
                out[1] = factor.sqrt() * spacing * (0.5 * slope.score - slope.curvature);
            }
        },
    )?;
    let own = |feature: usize, point: usize, k: usize| {
        scores[(feature / LANES * POINTS + point) * 2 + k][feature % LANES]
    };
    let mut running = vec![[[0.; 2]; POINTS]; order.len() + 1];
    for (rank, &feature) in order.iter().enumerate() {
        running[rank + 1] = from_fn(|i| from_fn(|k| running[rank][i][k] + own(feature, i, k)));
    }
    for (rank, &feature) in order.iter().enumerate() {
        let first = rank.saturating_sub((width - 1) / 2);
        let end = order.len().min(rank + width / 2 + 1);
        let (before, after, weight) =
            (&running[first], &running[end], weight / (end - first) as f64);
        let grid: [_; POINTS] =
            from_fn(|i| from_fn(|k| own(feature, i, k) + weight * (after[i][k] - before[i][k])));
        phi[feature / LANES][feature % LANES] *= factor(summit(&grid));
    }
    Ok(())
}

/// The place, uphill from the centre of a grid of scores and their slopes, where the cubic through
/// them crosses zero.
fn summit(grid: &[[f64; 2]]) -> f64 {
    let (centre, end) = (grid.len() / 2, grid.len() - 1);
    let rising = |point: usize| grid[point][0] > 0.;
    let left = if rising(centre) {
        (centre..end).find(|&point| !rising(point + 1))
    } else {
        (0..centre).rfind(|&point| rising(point))
    };
    let Some(left) = left else { return if rising(centre) { end as f64 } else { 0. } };
    let ([start, first], [stop, last]) = (grid[left], grid[left + 1]);
    let fall = stop - start;
    let (square, cube) = (3. * fall - 2. * first - last, first + last - 2. * fall);
    let mut x = -start / fall;
    for _ in 0..3 {
        let score = start + x * (first + x * (square + x * cube));
        let slope = first + x * (2. * square + 3. * cube * x);
        x = (x - score / slope.min(0.2 * fall)).clamp(0., 1.);
    }
    left as f64 + x
}
