//! edgeR's tagwise dispersion (McCarthy et al. 2012): each feature maximises its own profile
//! likelihood plus a weighted mean of those of its neighbours in abundance, or of all features.

use super::Dispersions;
use super::curve::in_logs;
use super::pooled::{common, informative};
use super::table::{LEAST_PHI, Table};
use super::trend::{Abundance, trended};
use crate::Result;
use crate::fit::Dispersion;
use crate::lanes::*;

/// The grid spans edgeR's factor of 64 either side of the trend. Scores with their slopes at five
/// points place a maximum to about 1%.
const POINTS: usize = 5;
const SPACING: f64 = 3. * std::f64::consts::LN_2;
const CENTRE: usize = POINTS / 2;

/// The scaled score in log φ and minus its slope, at each point in turn.
type Grid = [f64; 2 * POINTS];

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
    let (simd, rough) = (table.simd, table.rough_tolerance());
    let factors: [f64; POINTS] =
        std::array::from_fn(|k| (SPACING * (k as f64 - CENTRE as f64)).exp());
    let slopes = table.sweep(
        2 * POINTS,
        #[inline(always)]
        |kit, batch, index, out| {
            for (out, factor) in out.chunks_mut(2).zip(factors) {
                let phi = (phi[index] * factor).max(LEAST_PHI);
                kit.fitter.fit(simd, batch, Dispersion::Fixed(&[phi]), rough);
                let slope = in_logs(kit.fitter.profile(simd, batch, phi, adjusted), phi);
                // A score is close to A / φ - B. Times √φ it has the same root, and is closer to a cubic.
                let root = factor.sqrt();
                out[0] = root * slope.score;
                out[1] = root * (slope.curvature - 0.5 * slope.score);
            }
        },
    )?;
    let own = |feature: usize| -> Grid {
        let slopes = &slopes[feature / LANES * 2 * POINTS..][..2 * POINTS];
        std::array::from_fn(|k| slopes[k][feature % LANES])
    };
    let mut running: Vec<Grid> = vec![[0.; 2 * POINTS]; order.len() + 1];
    for (rank, &feature) in order.iter().enumerate() {
        let (before, own) = (running[rank], own(feature));
        running[rank + 1] = std::array::from_fn(|k| before[k] + own[k]);
    }
    let weight = prior_df / table.residual_df() as f64;
    for (rank, &feature) in order.iter().enumerate() {
        let (first, end) =
            (rank.saturating_sub((width - 1) / 2), order.len().min(rank + width / 2 + 1));
        let (own, weight) = (own(feature), weight / (end - first) as f64);
        let grid = std::array::from_fn(|k| own[k] + weight * (running[end][k] - running[first][k]));
        phi[feature / LANES][feature % LANES] *= (SPACING * (summit(&grid) - CENTRE as f64)).exp();
    }
    Ok((phi, parameters))
}

/// The place on the grid, uphill from its centre, where the cubic through the scores crosses zero.
fn summit(grid: &Grid) -> f64 {
    let rising = |point: usize| grid[2 * point] > 0.;
    let left = if rising(CENTRE) {
        (CENTRE..POINTS - 1).find(|&point| !rising(point + 1)).ok_or(POINTS - 1)
    } else {
        (0..CENTRE).rfind(|&point| rising(point)).ok_or(0)
    };
    let left = match left {
        Ok(point) => point,
        Err(end) => return end as f64,
    };
    let (start, fall) = (grid[2 * left], grid[2 * left + 2] - grid[2 * left]);
    let (first, last) = (-SPACING * grid[2 * left + 1], -SPACING * grid[2 * left + 3]);
    let (square, cube) = (3. * fall - 2. * first - last, first + last - 2. * fall);
    let mut x = -start / fall;
    for _ in 0..3 {
        let slope = first + x * (2. * square + 3. * cube * x);
        x = (x - (start + x * (first + x * (square + x * cube))) / slope.min(0.2 * fall))
            .clamp(0., 1.);
    }
    left as f64 + x
}
