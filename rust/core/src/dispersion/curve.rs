//! Parametric trends, fitted to the summed profile likelihood of the features.

use nalgebra::{SMatrix, SVector};

use super::Dispersions;
use super::table::{FEWEST_READS, LEAST_PHI, TYPICAL_PHI, Table, at};
use crate::Result;
use crate::batch::mean;
use crate::fit::Dispersion;
use crate::fit::sums::Slope;
use crate::lanes::*;

/// Curves are in units of this many log reads, so that their parameters are of like size.
const UNIT: f64 = 4.;
/// Bounds an extrapolated curve, where no table has information.
const LARGEST_PHI: f64 = 1e4;
/// The longest step, in log φ anywhere on the curve.
const LONGEST: f64 = 3.;
/// Over a step as short as this, the curvature hardly changes.
const NEAR: f64 = 0.5;
const MAX_SWEEPS: usize = 100;

/// A family of curves with `K` parameters.
trait Curve<const K: usize>: Sync {
    /// φ at `x`, and the derivatives of its logarithm in the parameters.
    fn at<S: Simd>(parameters: [f64; K], x: V<S>) -> (V<S>, [V<S>; K]);
    /// A bound on how far this step moves log φ at `x`.
    fn reach(step: [f64; K], x: f64) -> f64;
}

struct Polynomial;

impl<const K: usize> Curve<K> for Polynomial {
    #[inline(always)]
    fn at<S: Simd>(parameters: [f64; K], x: V<S>) -> (V<S>, [V<S>; K]) {
        let mut powers = [splat(x.simd, 1.); K];
        for k in 1..K {
            powers[k] = powers[k - 1] * x;
        }
        (exp(polynomial(x, parameters)), powers)
    }

    fn reach(step: [f64; K], x: f64) -> f64 {
        step.iter().rev().fold(0., |sum, term| sum * x + term).abs()
    }
}

/// `exp(a + b x) + exp(c)`.
struct Power;

impl Curve<3> for Power {
    #[inline(always)]
    fn at<S: Simd>([a, b, c]: [f64; 3], x: V<S>) -> (V<S>, [V<S>; 3]) {
        let power = exp(x.mul_add(b, a));
        let phi = power + exp(splat(x.simd, c));
        let share = power / phi;
        (phi, [share, share * x, 1. - share])
    }

    fn reach([a, b, c]: [f64; 3], x: f64) -> f64 {
        (a + b * x).abs().max(c.abs())
    }
}

/// NBP (`K` = 2) and NBQ (`K` = 3) of Di et al. (2011) and Mi et al. (2015). The parameters are the
/// coefficients of log φ in the log of a pattern's mean at the average depth, from a first fit.
///
/// Low fitted means are noisy, and flatten the curve. So with `by_feature` it is fitted to each
/// feature's mean over all samples instead, and only then read off at the patterns' means.
pub fn polynomial_in_mean<S: Simd, const K: usize>(
    table: &mut Table<S>,
    adjusted: bool,
    by_feature: bool,
) -> Result<Dispersions<S>> {
    let (simd, layout, depth) = (table.simd, table.layout, table.mean_depth());
    let patterns = layout.n_patterns();
    table.refit(&table.vectors(|_| TYPICAL_PHI))?;
    let shallowest: Vec<f64> = (0..patterns)
        .map(|pattern| {
            layout.sizes()[layout.pattern(pattern)].iter().copied().filter(|&size| size > 0.)
        })
        .map(|sizes| sizes.fold(f64::MAX, f64::min))
        .collect();
    // Below half a read for each coefficient a fitted mean says little, and a curve runs wild.
    let least = 0.5 * layout.n_columns() as f64 / table.depths().count() as f64;
    let (mut x, mut informative, mut expressed) = (Vec::new(), Vec::new(), Vec::new());
    simd.vectorize(
        #[inline(always)]
        || {
            for (rates, reads) in table.rates().chunks(patterns).zip(&table.reads) {
                let mut all = reads.simd_gt(0.);
                for (&rate, &size) in rates.iter().zip(&shallowest) {
                    all &= mean(rate, splat(simd, size)).simd_ge(1.);
                    x.push(ln(mean(rate, splat(simd, depth)).max(least)) / UNIT);
                }
                informative.push(reads.simd_ge(FEWEST_READS));
                expressed.push(all);
            }
        },
    );
    // NBPSeq uses the features whose means are all at least 1. In a sparse table those are too few
    // to speak for the rest.
    let count =
        |masks: &[Mask<S>]| masks.iter().map(|mask| mask.to_bitmask().count_ones()).sum::<u32>();
    let used = if !by_feature && 2 * count(&expressed) >= count(&informative) {
        expressed
    } else {
        informative
    };
    let mut start = [0.; K];
    start[0] = TYPICAL_PHI.ln();
    let units: [f64; K] = std::array::from_fn(|k| UNIT.powi(k as i32));
    if let Some((_, generating)) = table.generating() {
        (0..K.min(generating.len())).for_each(|k| start[k] = generating[k] * units[k]);
    }
    let parameters = if by_feature {
        let samples = table.depths().count() as f64;
        let pooled = table.vectors(|f| (at(&table.reads, f).max(1.) / samples).ln() / UNIT);
        // Patterns can lie far outside the range of the features, where the curve is a guess.
        let (low, high) = range(&pooled, &used);
        let margin = 0.2 * (high - low).max(0.);
        x.iter_mut().for_each(|x| *x = x.max(low - margin).min(high + margin));
        fit::<S, K, Polynomial>(table, (&pooled, &used), start, adjusted)?
    } else {
        fit::<S, K, Polynomial>(table, (&x, &used), start, adjusted)?
    };
    let phi = evaluate::<S, K, Polynomial>(simd, parameters, x);
    Ok((phi, parameters.iter().zip(units).map(|(value, unit)| value / unit).collect()))
}

/// edgeR's trend for small tables: a power of the abundance plus a constant.
pub fn power<S: Simd>(
    table: &mut Table<S>,
    log_means: &[V<S>],
    adjusted: bool,
) -> Result<Vec<V<S>>> {
    let x: Vec<_> = log_means.iter().map(|&log_mean| log_mean / UNIT).collect();
    let used: Vec<_> = table.reads.iter().map(|reads| reads.simd_gt(0.)).collect();
    let start = [0., -0.7 * UNIT, TYPICAL_PHI.ln()];
    let parameters = fit::<S, 3, Power>(table, (&x, &used), start, adjusted)?;
    Ok(evaluate::<S, 3, Power>(table.simd, parameters, x))
}

/// Fits a curve in `x`, which has one vector for each batch or one for each of its patterns.
fn fit<S: Simd, const K: usize, C: Curve<K>>(
    table: &mut Table<S>,
    (x, used): (&[V<S>], &[Mask<S>]),
    mut parameters: [f64; K],
    adjusted: bool,
) -> Result<[f64; K]> {
    let (simd, rough, width) = (table.simd, table.rough_tolerance(), x.len() / used.len());
    // The gain is the squared length of a step in standard errors; the next is far shorter.
    let tolerance = table.tolerance(1e-6, 0.2);
    let (low, high) = range(x, used);
    let reach = |step| {
        [low, (low + high) / 2., high].map(|x| C::reach(step, x)).into_iter().fold(0., f64::max)
    };
    let dot = |a: [f64; K], b: [f64; K]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let (mut leash, mut last, mut gain) = (LONGEST, [0.; K], 0.);
    let (mut last_score, mut last_information) = ([0.; K], [[0.; K]; K]);
    for sweep in 0..if low <= high { MAX_SWEEPS } else { 0 } {
        let sums = table.sweep(
            K * (K + 1),
            #[inline(always)]
            |kit, batch, index, sums| {
                let (x, phi) = (&x[index * width..][..width], &mut kit.patterns[..width]);
                for (phi, &x) in phi.iter_mut().zip(x) {
                    *phi = bounded(C::at(parameters, x).0);
                }
                kit.fitter.fit(simd, batch, Dispersion::Fixed(phi), rough);
                if width == 1 {
                    kit.slopes[0] = kit.fitter.profile(simd, batch, phi[0], adjusted);
                } else {
                    kit.fitter.profile_patterns(simd, batch, phi, adjusted, &mut kit.slopes);
                }
                for ((&x, &phi), &slope) in x.iter().zip(&*phi).zip(&kit.slopes) {
                    let free = used[index] & phi.simd_gt(LEAST_PHI) & phi.simd_lt(LARGEST_PHI);
                    accumulate(sums, C::at(parameters, x).1, in_logs(slope, phi), free);
                }
            },
        )?;
        let total =
            |k: usize| sums[k..].iter().step_by(K * (K + 1)).flat_map(|v| v.as_slice()).sum();
        let score: [f64; K] = std::array::from_fn(total);
        let mut information: [[f64; K]; K] =
            std::array::from_fn(|i| std::array::from_fn(|j| total(K * (i.max(j) + 1) + i.min(j))));
        // Where patterns share coefficients their curvatures are far off, as the score then shows.
        if width > 1 && !table.layout.is_one_way() && sweep > 0 && reach(last) < NEAR {
            let fall = std::array::from_fn(|k| last_score[k] - score[k]);
            information = secant(last_information, last, fall).unwrap_or(information);
        }
        (last_score, last_information) = (score, information);
        let overshot = dot(score, last) < -0.5 * gain;
        leash = if overshot { 0.5 * reach(last) } else { LONGEST.min(1.5 * leash) };
        // Levenberg's damping shortens the step most where the table says least.
        let damped = |damping: f64| {
            let mut matrix = information;
            (0..K).for_each(|k| matrix[k][k] += damping);
            solve(matrix, score).filter(|&step| reach(step) <= leash)
        };
        let Some(step) = (-25..60).find_map(|power| damped(2f64.powi(power))) else { break };
        (0..K).for_each(|k| parameters[k] += step[k]);
        (last, gain) = (step, dot(score, step));
        if gain < tolerance && reach(step) < 0.3 || gain < 0.3 * tolerance {
            break;
        }
    }
    Ok(parameters)
}

/// The BFGS update of a matrix, after which it takes `step` to `fall`.
fn secant<const K: usize>(
    matrix: [[f64; K]; K],
    step: [f64; K],
    fall: [f64; K],
) -> Option<[[f64; K]; K]> {
    let (matrix, step) = (SMatrix::<f64, K, K>::from(matrix), SVector::from(step));
    let (expected, fall) = (matrix * step, SVector::from(fall));
    let (before, after) = (expected.dot(&step), fall.dot(&step));
    let change = fall * fall.transpose() / after - expected * expected.transpose() / before;
    (before > 0. && after > 0.01 * before).then(|| (matrix + change).into())
}

/// The least and the greatest `x` of the features in use.
fn range<S: Simd>(x: &[V<S>], used: &[Mask<S>]) -> (f64, f64) {
    let (mut low, mut high) = (f64::MAX, f64::MIN);
    for (x, &used) in x.chunks(x.len() / used.len()).zip(used) {
        for value in lanes_of(used).flat_map(|lane| x.iter().map(move |x| x[lane])) {
            (low, high) = (low.min(value), high.max(value));
        }
    }
    (low, high)
}

/// Replaces each `x` by the curve's dispersion there.
#[simd]
fn evaluate<S: Simd, const K: usize, C: Curve<K>>(
    _: S,
    parameters: [f64; K],
    mut x: Vec<V<S>>,
) -> Vec<V<S>> {
    for value in &mut x {
        *value = bounded(C::at(parameters, *value).0);
    }
    x
}

#[inline(always)]
fn bounded<S: Simd>(phi: V<S>) -> V<S> {
    phi.max(LEAST_PHI).min(LARGEST_PHI)
}

/// Derivatives in φ as derivatives in log φ.
#[inline(always)]
pub fn in_logs<S: Simd>(slope: Slope<S>, phi: V<S>) -> Slope<S> {
    let score = phi * slope.score;
    Slope { score, curvature: (phi * phi).mul_sub(slope.curvature, score) }
}

/// Adds to the score, and after it to the rows of the information's lower triangle.
#[inline(always)]
fn accumulate<S: Simd, const K: usize>(
    sums: &mut [V<S>],
    gradient: [V<S>; K],
    slope: Slope<S>,
    free: Mask<S>,
) {
    // Halfway between Newton's and Fisher's weights: for normal data, right to second order.
    let (score, weight) =
        (keep(free, slope.score), keep(free, slope.curvature - 0.5 * slope.score));
    for i in 0..K {
        sums[i] += score * gradient[i];
        for j in 0..=i {
            sums[K * (i + 1) + j] += weight * gradient[i] * gradient[j];
        }
    }
}

/// Solves a symmetric system from its lower triangle, unless it is not positive definite.
pub fn solve<const K: usize>(matrix: [[f64; K]; K], vector: [f64; K]) -> Option<[f64; K]> {
    let cholesky = SMatrix::<f64, K, K>::from(matrix).transpose().cholesky()?;
    // A pivot this far below its diagonal is rounding error.
    let definite = (0..K).all(|k| cholesky.l_dirty()[(k, k)].powi(2) > 1e-13 * matrix[k][k]);
    definite.then(|| cholesky.solve(&SVector::from(vector)).into())
}
