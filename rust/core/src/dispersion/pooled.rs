//! One dispersion for each pool of features: the whole table, or a bin of it.

use super::Dispersions;
use super::table::{FEWEST_READS, LEAST_PHI, TYPICAL_PHI, Table, at};
use crate::Result;
use crate::fit::Dispersion;
use crate::fit::step::{Leash, dispersion_step};
use crate::fit::sums::Slope;
use crate::lanes::*;

const MAX_SWEEPS: usize = 60;

/// The parameter is the dispersion.
pub fn common<S: Simd>(table: &mut Table<S>, adjusted: bool) -> Result<Dispersions<S>> {
    let phi = pooled(table, &[&informative(table, 0..table.features)], adjusted)?[0];
    Ok((table.vectors(|_| phi), vec![phi]))
}

/// Those of `features` that have a say in what is shared.
pub fn informative<S: Simd>(table: &Table<S>, features: impl Iterator<Item = usize>) -> Vec<usize> {
    features.filter(|&feature| at(&table.reads, feature) >= FEWEST_READS).collect()
}

/// The dispersion that maximises the summed profile likelihood of each pool. The pools take their
/// Newton steps together, in one sweep over the table.
pub fn pooled<S: Simd>(
    table: &mut Table<S>,
    pools: &[&[usize]],
    adjusted: bool,
) -> Result<Vec<f64>> {
    let (simd, rough) = (table.simd, table.rough_tolerance());
    // A last step of 3% leaves an error near 0.1%, far below any pool's standard error.
    let tolerance = table.tolerance(1e-5, 0.03);
    let mut estimates = vec![TYPICAL_PHI; pools.len()];
    let mut leashes: Vec<_> = pools.iter().map(|_| Some(Leash::new(simd))).collect();
    let mut phi = table.vectors(|_| TYPICAL_PHI);
    let mut wanted = vec![true; phi.len()];
    for iteration in 0..MAX_SWEEPS {
        let slopes = table.sweep(
            3,
            #[inline(always)]
            |kit, batch, index, out| {
                if wanted[index] {
                    kit.fitter.fit(simd, batch, Dispersion::Fixed(&phi[index..=index]), rough);
                    let slope = kit.fitter.profile(simd, batch, phi[index], adjusted);
                    let scale = phi[index] + kit.fitter.poisson_scale(phi[index]);
                    out.copy_from_slice(&[slope.score, slope.curvature, 1. / scale]);
                }
            },
        )?;
        wanted.fill(false);
        for ((pool, estimate), slot) in pools.iter().zip(&mut estimates).zip(&mut leashes) {
            let Some(leash) = slot else { continue };
            // A feature's information goes as 1 / scale², which weights the pool's scale.
            let mut sums = [0.; 4];
            for &feature in *pool {
                let [score, curvature, inverse] =
                    [0, 1, 2].map(|k| slopes[feature / LANES * 3 + k][feature % LANES]);
                let terms = [score, curvature, inverse * inverse, inverse * inverse * inverse];
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
            }
            let slope = Slope { score: splat(simd, sums[0]), curvature: splat(simd, sums[1]) };
            let (from, scale) = (splat(simd, *estimate), splat(simd, sums[2] / sums[3]));
            let (step, size) = dispersion_step(slope, from, scale, leash, iteration);
            let moved = *estimate + step[0];
            *estimate = if moved > LEAST_PHI { moved } else { 0. };
            if pool.is_empty() || size[0] < tolerance {
                *slot = None;
                continue;
            }
            for &feature in *pool {
                phi[feature / LANES][feature % LANES] = estimate.max(LEAST_PHI);
                wanted[feature / LANES] = true;
            }
        }
        if !wanted.contains(&true) {
            break;
        }
    }
    Ok(estimates)
}
