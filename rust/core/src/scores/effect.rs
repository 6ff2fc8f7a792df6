//! The fold change that goes with the test: the fit at which the scores are uncorrelated with
//! every column of the design. No count can pull it further than its bounded score.

use super::tails::Distribution;
use super::{Tested, bounded, map_groups};
use crate::batch::{Batch, gather, mean};
use crate::error::require;
use crate::fit::normal_equations::NormalEquations;
use crate::lanes::*;
use crate::{Counts, Job, Layout, Result};

/// Each coefficient gets about this many reads more, which keeps a group of zeros finite.
const PRIOR_READS: f64 = 0.25;
/// Scores are so nearly linear in the log rates that a shorter step than this is the last.
const LAST_STEP: f64 = 0.25;
const LONGEST_STEP: f64 = 1.;
const MOST_STEPS: usize = 12;

/// One feature's coefficient on the tested column.
#[derive(Clone, Copy, Default)]
pub struct Effect {
    /// On the scale of the natural logarithm.
    pub estimate: f64,
    /// Its variance if the scores' were as under the NB.
    pub variance: f64,
    /// The scores' residual variance over that under the NB.
    pub scatter: f64,
}

/// Starts from the NB's `rates` (features by patterns). One column is `tested`.
pub fn effects(
    counts: &Counts,
    layout: &Layout,
    (rates, phi): (&[f64], &[f64]),
    tested: Tested,
    job: &Job,
) -> Result<Vec<Effect>> {
    require(rates.len() == phi.len() * layout.n_patterns(), "the rates do not match the table")?;
    let fits = [tested.columns.len(), tested.freedom.len()] == [layout.n_samples(); 2];
    require(fits, "the tested column does not match the design")?;
    let groups = dispatch!(Level::new(), simd => map_groups(
        simd,
        (counts, layout, phi),
        job,
        || Solver::new(simd, layout, tested),
        |solver, batch, features, phi| {
            gather(&mut solver.log_rates, rates, features);
            solver.run(simd, batch, phi)[..features.len()].to_vec()
        },
    ))?;
    Ok(groups.concat())
}

struct Solver<'a, S: Simd> {
    /// By position.
    freedom: Vec<f64>,
    /// Each pattern's part in the coefficient.
    parts: Vec<V<S>>,
    equations: NormalEquations<'a, S>,
    log_rates: Vec<V<S>>,
    steps: Vec<V<S>>,
    slopes: Vec<V<S>>,
    variances: Vec<V<S>>,
    scores: Vec<(V<S>, V<S>)>,
}

impl<'a, S: Simd> Solver<'a, S> {
    fn new(simd: S, layout: &'a Layout, tested: Tested) -> Self {
        let zero = splat(simd, 0.);
        let zeros = vec![zero; layout.n_patterns()];
        let part = |pattern| layout.pattern(pattern).map(|i| tested.columns[layout.samples()[i]]);
        let parts = (0..layout.n_patterns()).map(|pattern| splat(simd, part(pattern).sum()));
        Self {
            freedom: layout.samples().iter().map(|&sample| tested.freedom[sample]).collect(),
            parts: parts.collect(),
            equations: NormalEquations::new(simd, layout),
            log_rates: zeros.clone(),
            steps: zeros.clone(),
            slopes: zeros.clone(),
            variances: zeros,
            scores: vec![(zero, zero); layout.n_samples()],
        }
    }

    #[simd]
    fn run(&mut self, simd: S, batch: &Batch<S>, phi: V<S>) -> [Effect; LANES] {
        let (distribution, zero) = (Distribution::new(phi), splat(simd, 0.));
        self.start(simd, batch, phi);
        let (mut active, mut variance, mut scatter) = (Mask::splat(simd, true), zero, zero);
        for _ in 0..MOST_STEPS {
            self.sum(batch, &distribution, phi);
            self.equations.factorise(simd, &self.slopes);
            self.equations.project(simd, &mut self.steps);
            scatter = active.select(self.scatter(batch), scatter);
            let mut reach = zero;
            for step in &self.steps {
                reach = reach.max(step.abs());
            }
            let length = keep(active, (LONGEST_STEP / reach).min_precise(1.));
            for (log_rate, step) in self.log_rates.iter_mut().zip(&self.steps) {
                *log_rate += length * *step;
            }
            variance = active.select(self.sandwich(simd), variance);
            active &= reach.simd_gt(LAST_STEP);
            if active.all_false() {
                break;
            }
        }
        let mut estimate = zero;
        for (log_rate, &part) in self.log_rates.iter().zip(&self.parts) {
            estimate += *log_rate * part;
        }
        std::array::from_fn(|i| Effect {
            estimate: estimate[i],
            variance: variance[i],
            scatter: scatter[i],
        })
    }

    /// From the rates in `log_rates` to their logarithms, lifted off 0 and put back in the span.
    #[inline(always)]
    fn start(&mut self, simd: S, batch: &Batch<S>, phi: V<S>) {
        for (pattern, rate) in self.log_rates.iter_mut().enumerate() {
            let own = &self.freedom[batch.layout.pattern(pattern)];
            let (samples, depth) = (own.len() as f64, batch.depth(pattern));
            let reads = *rate * depth + PRIOR_READS * (samples - own.iter().sum::<f64>()).max(1e-3);
            self.slopes[pattern] = reads / (phi / samples).mul_add(reads, 1.);
            *rate = self.slopes[pattern] * ln(reads / depth);
        }
        self.equations.factorise(simd, &self.slopes);
        self.equations.project(simd, &mut self.log_rates);
    }

    /// Each pattern's sums of scores, of their slopes and of their variances.
    #[inline(always)]
    fn sum(&mut self, batch: &Batch<S>, distribution: &Distribution<S>, phi: V<S>) {
        for (pattern, &log_rate) in self.log_rates.iter().enumerate() {
            let (rate, mut sums) = (exp(log_rate), [splat(batch.simd, 0.); 3]);
            for position in batch.layout.pattern(pattern) {
                let row = batch.rows()[position];
                let mu = mean(rate, row.size);
                let score = bounded(distribution.score(row.y, mu));
                // A read is worth about two units of score where reads are rare.
                let prior = 2. * PRIOR_READS * (1. - self.freedom[position]) / (mu + 1.);
                // A score at its bound is flat, and would ask for a step without end.
                let slope = score.slope.max(0.05 * mu / ((mu + 1.) * (phi + 1.)));
                self.scores[position] = (score.value, slope);
                sums[0] += score.value + prior;
                sums[1] += slope;
                sums[2] += distribution.variance(mu);
            }
            [self.steps[pattern], self.slopes[pattern], self.variances[pattern]] = sums;
        }
    }

    /// The variance of what the steps leave of the scores, over that under the NB.
    #[inline(always)]
    fn scatter(&self, batch: &Batch<S>) -> V<S> {
        let (mut squares, mut expected) = (splat(batch.simd, 0.), splat(batch.simd, 1e-100));
        for (position, &pattern) in batch.layout.patterns().iter().enumerate() {
            let (score, slope) = self.scores[position];
            let (left, samples) =
                (score - slope * self.steps[pattern], batch.layout.pattern(pattern).len());
            squares += left * left;
            expected += self.variances[pattern] * (self.freedom[position] / samples as f64);
        }
        squares / expected
    }

    /// The variance of the coefficient, at the weights that were last factorised.
    #[inline(always)]
    fn sandwich(&mut self, simd: S) -> V<S> {
        self.steps.copy_from_slice(&self.parts);
        self.equations.project(simd, &mut self.steps);
        let mut sum = splat(simd, 0.);
        for (influence, &variance) in self.steps.iter().zip(&self.variances) {
            sum += *influence * *influence * variance;
        }
        sum
    }
}
