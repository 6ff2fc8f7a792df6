//! The regression of each feature's scores under the null hypothesis on the full design.

use super::tails::Distribution;
use super::{bounded, map_groups};
use crate::batch::{Batch, mean};
use crate::error::require;
use crate::fit::normal_equations::NormalEquations;
use crate::fit::{Dispersion, Fitter, RESAMPLE_TOLERANCE};
use crate::lanes::*;
use crate::{Counts, Job, Layout, Result};

/// What the full design adds to the null one.
#[derive(Clone, Copy)]
pub struct Tested<'a> {
    /// Samples by columns: orthonormal, and orthogonal to the null design.
    pub columns: &'a [f64],
    /// One less each sample's leverage in the full design.
    pub freedom: &'a [f64],
}

/// One feature. Its *direction* is the unit vector along which the tested columns fit its scores.
#[derive(Clone, Copy, Default)]
pub struct Regression {
    /// The mean of the fitted μ.
    pub mean: f64,
    /// The sums of the residuals' second, third and fourth powers.
    pub residual_powers: [f64; 3],
    /// The sums of the direction's third and fourth powers.
    pub direction_powers: [f64; 2],
    /// The scores' variance under the NB, along the direction over that in the residuals.
    pub variance_ratio: f64,
}

pub struct Regressions {
    pub features: Vec<Regression>,
    /// The scores' coefficients on the tested columns, row-major.
    pub coefficients: Vec<f64>,
}

/// Scores `counts` under the `null` model, which is fitted to the `tamed` counts at `phi`.
pub fn regress(
    (counts, tamed): (&Counts, &Counts),
    null: &Layout,
    tested: Tested,
    phi: &[f64],
    job: &Job,
) -> Result<Regressions> {
    let n = null.n_samples();
    let fits = tested.freedom.len() == n && tested.columns.len().is_multiple_of(n);
    require(fits && !tested.columns.is_empty(), "the tested columns do not match the design")?;
    require(tamed.features() == counts.features() && tamed.samples() == n, "the tables differ")?;
    let groups = dispatch!(Level::new(), simd => map_groups(
        simd,
        (counts, null, phi),
        job,
        || Regressor::new(simd, null, tested),
        |regressor, batch, features, phi| {
            regressor.tamed.load(tamed, features, false);
            let found = regressor.run(simd, batch, phi);
            let own = |lane: usize| regressor.coefficients.iter().map(move |vector| vector[lane]);
            (found[..features.len()].to_vec(), (0..features.len()).flat_map(own).collect())
        },
    ))?;
    let (features, coefficients): (Vec<_>, Vec<Vec<f64>>) = groups.into_iter().unzip();
    Ok(Regressions { features: features.concat(), coefficients: coefficients.concat() })
}

struct Regressor<'a, S: Simd> {
    tested: Tested<'a>,
    tamed: Batch<'a, S>,
    fitter: Fitter<'a, S>,
    /// Ordinary least squares on the null design.
    equations: NormalEquations<'a, S>,
    scores: Vec<V<S>>,
    variances: Vec<V<S>>,
    by_pattern: Vec<V<S>>,
    coefficients: Vec<V<S>>,
}

impl<'a, S: Simd> Regressor<'a, S> {
    fn new(simd: S, null: &'a Layout, tested: Tested<'a>) -> Self {
        let zeros = |count| vec![splat(simd, 0.); count];
        let samples = |pattern| splat(simd, null.pattern(pattern).len() as f64);
        let by_pattern: Vec<_> = (0..null.n_patterns()).map(samples).collect();
        let mut equations = NormalEquations::new(simd, null);
        equations.factorise(simd, &by_pattern);
        Self {
            tested,
            tamed: Batch::new(simd, null),
            fitter: Fitter::new(simd, null),
            equations,
            scores: zeros(null.n_samples()),
            variances: zeros(null.n_samples()),
            by_pattern,
            coefficients: zeros(tested.columns.len() / null.n_samples()),
        }
    }

    #[simd]
    fn run(&mut self, simd: S, batch: &Batch<S>, phi: V<S>) -> [Regression; LANES] {
        let (layout, zero, width) = (batch.layout, splat(simd, 0.), self.coefficients.len());
        let columns = |position: usize| &self.tested.columns[layout.samples()[position] * width..];
        self.fitter.start(simd, &self.tamed, phi);
        self.fitter.fit(simd, &self.tamed, Dispersion::Fixed(&[phi]), RESAMPLE_TOLERANCE);

        let (distribution, mut total) = (Distribution::new(phi), zero);
        self.by_pattern.fill(zero);
        self.coefficients.fill(zero);
        for (position, (row, &pattern)) in batch.rows().iter().zip(layout.patterns()).enumerate() {
            let mu = mean(self.fitter.rates[pattern], row.size);
            let score = bounded(distribution.score(row.y, mu)).value;
            (self.scores[position], self.variances[position]) = (score, distribution.variance(mu));
            total += mu;
            self.by_pattern[pattern] += score;
            for (coefficient, &x) in self.coefficients.iter_mut().zip(columns(position)) {
                *coefficient = score.mul_add(x, *coefficient);
            }
        }
        self.equations.project(simd, &mut self.by_pattern);

        let (mut residual, mut fitted) = ([zero; 3], [zero; 3]);
        let (mut along, mut across) = (zero, zero);
        for (position, &pattern) in layout.patterns().iter().enumerate() {
            let mut x = zero;
            for (coefficient, &column) in self.coefficients.iter().zip(columns(position)) {
                x = coefficient.mul_add(column, x);
            }
            add_powers(&mut residual, self.scores[position] - self.by_pattern[pattern] - x);
            add_powers(&mut fitted, x);
            along += x * x * self.variances[position];
            across += self.variances[position] * self.tested.freedom[layout.samples()[position]];
        }
        let (df, squares) = (self.tested.freedom.iter().sum::<f64>(), fitted[0].max(1e-100));
        let direction = [fitted[1] / (squares * squares.sqrt()), fitted[2] / (squares * squares)];
        let ratio = along * df / (squares * across.max(1e-100));
        std::array::from_fn(|lane| Regression {
            mean: total[lane] / layout.n_samples() as f64,
            residual_powers: residual.map(|sum| sum[lane]),
            direction_powers: direction.map(|sum| sum[lane]),
            variance_ratio: ratio[lane],
        })
    }
}

#[inline(always)]
fn add_powers<S: Simd>(sums: &mut [V<S>; 3], x: V<S>) {
    let square = x * x;
    sums[0] += square;
    sums[1] = square.mul_add(x, sums[1]);
    sums[2] = square.mul_add(square, sums[2]);
}
