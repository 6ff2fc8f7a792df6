//! edgeR's trended dispersion (McCarthy et al. 2012): a smooth curve through the common dispersions
//! of bins of features with like abundance. The constants are those that reproduce edgeR 3.40.

use super::pooled::pooled;
use super::table::{Table, at};
use super::{Dispersions, curve};
use crate::Result;
use crate::batch::mean;
use crate::fit::Dispersion;
use crate::lanes::*;

/// Up to this many features, the trend is a parametric curve instead.
const TOO_FEW_FOR_BINS: usize = 200;
const SMALLEST_BIN: usize = 50;
/// The natural spline has five degrees of freedom and an intercept.
const KNOTS: usize = 6;
/// The factor by which the spline of √φ may leave the range of the bins' own, and the number of
/// steps at which that is checked. A spline that goes further gives way to interpolation.
const MOST_SWING: f64 = 1.25;
const PROBES: usize = 32;

/// Each feature's log mean at the average depth, as in edgeR's `aveLogCPM`: from one group with
/// φ = 0.05, after adding two reads to the average count.
pub struct Abundance<S: Simd> {
    pub logs: Vec<V<S>>,
    /// The features with reads, from the least abundant.
    pub order: Vec<usize>,
}

impl<S: Simd> Abundance<S> {
    pub fn of(table: &mut Table<S>) -> Result<Self> {
        let (simd, depth, tolerance) =
            (table.simd, table.mean_depth(), table.tolerance(1e-6, 0.03));
        let logs = table.sweep_full(
            1,
            #[inline(always)]
            |kit, batch, _, log| {
                let ((fitter, padded), phi) = (&mut kit.pooled, splat(simd, 0.05));
                padded.fill(
                    #[inline(always)]
                    |rows| {
                        for (row, given) in rows.iter_mut().zip(batch.rows()) {
                            (row.y, row.size) =
                                (given.size.mul_add(2. / depth, given.y), given.size);
                        }
                    },
                );
                fitter.start(simd, padded, phi);
                fitter.fit(simd, padded, Dispersion::Fixed(&[phi]), tolerance);
                log[0] = ln(mean(fitter.rates[0], splat(simd, depth)));
            },
        )?;
        // The logs are positive, so their bits sort as they do.
        let mut keys: Vec<_> = (0..table.features)
            .filter(|&feature| at(&table.reads, feature) > 0.)
            .map(|feature| (at(&logs, feature).to_bits(), feature))
            .collect();
        keys.sort_unstable();
        Ok(Self { logs, order: keys.into_iter().map(|(_, feature)| feature).collect() })
    }
}

/// It has no parameters to report.
pub fn trended<S: Simd>(
    table: &mut Table<S>,
    Abundance { logs, order }: &Abundance<S>,
    adjusted: bool,
) -> Result<Dispersions<S>> {
    if table.features <= TOO_FEW_FOR_BINS || order.is_empty() {
        return Ok((curve::power(table, logs, adjusted)?, Vec::new()));
    }
    let count = ((order.len() as f64).powf(0.4) as usize).min(order.len() / SMALLEST_BIN).max(1);
    let edge = |bin: usize| bin * (order.len() / count) + bin.min(order.len() % count);
    let bins: Vec<&[usize]> = (0..count).map(|bin| &order[edge(bin)..edge(bin + 1)]).collect();
    let centre = |bin: &&[usize]| bin.iter().map(|&f| at(logs, f)).sum::<f64>() / bin.len() as f64;
    let centres: Vec<f64> = bins.iter().map(centre).collect();
    let roots: Vec<f64> = pooled(table, &bins, adjusted)?.into_iter().map(f64::sqrt).collect();
    let spline = Spline::fit(&centres, &roots).filter(|spline| spline.follows(&centres, &roots));
    let phi = match spline {
        Some(spline) => table.vectors(|feature| spline.at(at(logs, feature)).powi(2)),
        None => table.vectors(|feature| interpolate(&centres, &roots, at(logs, feature)).powi(2)),
    };
    Ok((phi, Vec::new()))
}

/// Linear between the points, and constant beyond them.
pub fn interpolate(xs: &[f64], ys: &[f64], x: f64) -> f64 {
    match xs.partition_point(|&known| known <= x) {
        0 => ys[0],
        i if i == xs.len() => ys[i - 1],
        i => ys[i - 1] + (ys[i] - ys[i - 1]) * (x - xs[i - 1]) / (xs[i] - xs[i - 1]),
    }
}

/// A natural cubic regression spline.
struct Spline {
    knots: [f64; KNOTS],
    /// The reciprocal of each knot's distance from the last.
    scales: [f64; KNOTS],
    coefficients: [f64; KNOTS],
}

impl Spline {
    /// Least squares on points in increasing order, if there are enough distinct ones.
    fn fit(xs: &[f64], ys: &[f64]) -> Option<Self> {
        let last = (xs.len() > KNOTS).then(|| xs.len() - 1)?;
        let ranks: Vec<f64> = (0..=last).map(|i| i as f64 / last as f64).collect();
        // The knots lie between even spacing and the quantiles.
        let knots: [f64; KNOTS] = std::array::from_fn(|k| {
            let share = k as f64 / (KNOTS - 1) as f64;
            0.7 * (xs[0] + share * (xs[last] - xs[0])) + 0.3 * interpolate(&ranks, xs, share)
        });
        let scales = knots.map(|knot| 1. / (knots[KNOTS - 1] - knot));
        let spline = Self { knots, scales, coefficients: [0.; KNOTS] };
        let (mut matrix, mut vector) = ([[0.; KNOTS]; KNOTS], [0.; KNOTS]);
        for (&x, &y) in xs.iter().zip(ys) {
            let basis = spline.basis(x);
            for i in 0..KNOTS {
                vector[i] += basis[i] * y;
                (0..=i).for_each(|j| matrix[i][j] += basis[i] * basis[j]);
            }
        }
        Some(Self { coefficients: curve::solve(matrix, vector)?, ..spline })
    }

    /// Whether it stays near the points between them too. In a sparse table nearly all bins lie
    /// below the second knot, and the few above leave the curve free to swing by orders of
    /// magnitude.
    fn follows(&self, xs: &[f64], ys: &[f64]) -> bool {
        let (low, high) = ys.iter().fold((f64::MAX, 0_f64), |(l, h), &y| (l.min(y), h.max(y)));
        let allowed = low / MOST_SWING..=high * MOST_SWING;
        let (first, span) = (xs[0], xs[xs.len() - 1] - xs[0]);
        (0..=PROBES).all(|i| allowed.contains(&self.at(first + span * i as f64 / PROBES as f64)))
    }

    /// Truncated powers, combined so as to be linear beyond the outer knots.
    fn basis(&self, x: f64) -> [f64; KNOTS] {
        let cubes = self.knots.map(|knot| (x - knot).max(0.).powi(3));
        let quotient = |k: usize| (cubes[k] - cubes[KNOTS - 1]) * self.scales[k];
        std::array::from_fn(|k| match k {
            0 => 1.,
            1 => x - self.knots[0],
            _ => quotient(k - 2) - quotient(KNOTS - 2),
        })
    }

    fn at(&self, x: f64) -> f64 {
        self.basis(x).iter().zip(self.coefficients).map(|(basis, weight)| basis * weight).sum()
    }
}
