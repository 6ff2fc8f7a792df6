//! Newton's method for the models that have two parameters beside the rates: ZINB and NBP.
//!
//! Their likelihoods are not concave and often peak on a boundary. So, unlike the NB's
//! [`crate::fit::Fitter`], this keeps the parameters in a box and takes no step that goes downhill.

use crate::Layout;
use crate::fit::normal_equations::NormalEquations;
use crate::lanes::*;

/// A climb ends when the next step promises less log-likelihood than this.
const LEAST_GAIN: f64 = 1e-8;
const MAX_STEPS: usize = 300;
/// Approximate curvatures can leave a climb creeping along a flat ridge until its last step. It has
/// converged if it then promises less than this.
const NEGLIGIBLE_GAIN: f64 = 1e-4;
/// The longest step in a log rate or in a parameter.
const LONGEST: f64 = 1.5;
/// A pattern's curvature counts as no less than this share of its [`PatternTerms::weight`].
const LEAST_CURVATURE: f64 = 0.1;
/// The log rate of a pattern that the design separates: no step brings it back.
const SEPARATED: f64 = -1e30;

#[derive(Clone)]
pub struct Point<S: Simd> {
    pub log_rates: Vec<V<S>>,
    pub parameters: [V<S>; 2],
    /// The log-likelihood, less [`crate::fit::likelihood::saturated_poisson`].
    pub height: V<S>,
    pub converged: Mask<S>,
}

impl<S: Simd> Point<S> {
    /// A point that has not been evaluated.
    #[inline(always)]
    pub fn new(rates: &[V<S>], parameters: [V<S>; 2]) -> Self {
        let simd = parameters[0].simd;
        let mut log_rates = rates.to_vec();
        for rate in &mut log_rates {
            *rate = rate.simd_gt(0.).select(ln(rate.max(1e-300)), splat(simd, SEPARATED));
        }
        let height = splat(simd, f64::NEG_INFINITY);
        Self { log_rates, parameters, height, converged: Mask::splat(simd, false) }
    }

    /// Forgets the height in these `lanes`, for when the surface has changed.
    #[inline(always)]
    pub fn forget(&mut self, lanes: Mask<S>) {
        self.height = lanes.select(splat(self.height.simd, f64::NEG_INFINITY), self.height);
        self.converged &= !lanes;
    }

    /// A pattern's rate. Zeros can send it off to infinity; far enough out, that changes nothing.
    #[inline(always)]
    pub fn rate(&self, pattern: usize) -> V<S> {
        let log_rate = self.log_rates[pattern];
        keep(log_rate.simd_gt(-300.), exp(log_rate.min(100.)))
    }

    /// Whether `step` leads to `top`, a maximum that is known already, in height and in place.
    #[inline(always)]
    fn heads_for(&self, top: &Self, step: &Self) -> Mask<S> {
        // A full Newton step gains half of what its slope promises.
        let rest = top.height - self.height;
        let mut heads = top.converged & rest.simd_lt(1.) & rest.simd_gt(0.45 * step.height);
        for k in 0..2 {
            let miss = self.parameters[k] + step.parameters[k] - top.parameters[k];
            heads &= miss.abs().simd_lt(0.3f64 * step.parameters[k].abs() + 1e-3);
        }
        heads & rest.simd_lt(step.height)
    }

    /// Takes the values of `other` in these `lanes`.
    #[inline(always)]
    fn adopt(&mut self, lanes: Mask<S>, other: &Self) {
        let own = self.log_rates.iter_mut().chain(&mut self.parameters);
        for (own, &new) in own.zip(other.log_rates.iter().chain(&other.parameters)) {
            *own = lanes.select(new, *own);
        }
        self.height = lanes.select(other.height, self.height);
        self.converged = (lanes & other.converged) | (!lanes & self.converged);
    }
}

/// The derivatives in one pattern's log rate. Here and below, second derivatives are negated.
#[derive(Clone, Copy)]
pub struct PatternTerms<S: Simd> {
    pub score: V<S>,
    pub curvature: V<S>,
    /// A stand-in for the curvature that is never negative.
    pub weight: V<S>,
    /// With each of the two parameters.
    pub cross: [V<S>; 2],
}

/// The height, and its derivatives in the two parameters.
#[derive(Clone, Copy)]
pub struct Terms<S: Simd> {
    pub height: V<S>,
    pub score: [V<S>; 2],
    pub curvature: [V<S>; 2],
    pub cross: V<S>,
}

impl<S: Simd> Terms<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        let zero = splat(simd, 0.);
        Self { height: zero, score: [zero; 2], curvature: [zero; 2], cross: zero }
    }
}

/// A log-likelihood to climb.
pub trait Surface<S: Simd> {
    /// The least and the greatest value of each parameter.
    const BOUNDS: [(f64, f64); 2];

    /// The reads in each pattern.
    fn totals(&self) -> &[V<S>];

    fn evaluate(&mut self, at: &Point<S>, patterns: &mut [PatternTerms<S>]) -> Terms<S>;
}

pub struct Ascent<'a, S: Simd> {
    layout: &'a Layout,
    /// The logarithm of each pattern's largest size factor.
    pub log_sizes: Vec<f64>,
    pub equations: NormalEquations<'a, S>,
    patterns: Vec<PatternTerms<S>>,
    weights: Vec<V<S>>,
    /// Newton's step in the log rates alone, and how far they fall as each parameter rises.
    solved: [Vec<V<S>>; 3],
}

impl<'a, S: Simd> Ascent<'a, S> {
    pub fn new(simd: S, layout: &'a Layout) -> Self {
        let (zero, count) = (splat(simd, 0.), layout.n_patterns());
        let largest =
            |pattern| layout.sizes()[layout.pattern(pattern)].iter().fold(1e-300, |a, b| b.max(a));
        let terms = PatternTerms { score: zero, curvature: zero, weight: zero, cross: [zero; 2] };
        Self {
            layout,
            log_sizes: (0..count).map(|pattern| largest(pattern).ln()).collect(),
            equations: NormalEquations::new(simd, layout),
            patterns: vec![terms; count],
            weights: vec![zero; count],
            solved: std::array::from_fn(|_| vec![zero; count]),
        }
    }

    /// Climbs from `trial` in the `active` lanes, and moves `best` there where that is higher.
    #[simd]
    pub fn climb<F: Surface<S>>(
        &mut self,
        simd: S,
        surface: &mut F,
        mut trial: Point<S>,
        mut active: Mask<S>,
        best: &mut Point<S>,
    ) {
        trial.forget(Mask::splat(simd, true));
        let (mut point, mut step, mut next) = (trial.clone(), trial.clone(), trial.clone());
        // A step's height is the gain that it promises, of which this fraction is being tried.
        let mut fraction = splat(simd, 0.);
        step.height = splat(simd, f64::NAN);
        for _ in 0..MAX_STEPS {
            if active.all_false() {
                break;
            }
            let terms = surface.evaluate(&trial, &mut self.patterns);
            trial.height = terms.height;
            let uphill = active & terms.height.simd_gt(point.height);
            point.adopt(uphill, &trial);
            self.newton(simd, terms, &point, F::BOUNDS, &mut next);
            step.adopt(uphill, &next);
            let promise = uphill.select(step.height, fraction * step.height);
            point.converged |= active & promise.simd_lt(LEAST_GAIN);
            active &= promise.simd_ge(LEAST_GAIN) & !(uphill & point.heads_for(best, &step));

            let reach = self.reach(&point, &step, surface.totals());
            fraction = uphill.select(1. / reach.max(1.), 0.3 * fraction);
            for (pattern, log_rate) in trial.log_rates.iter_mut().enumerate() {
                *log_rate =
                    point.log_rates[pattern] + keep(active, fraction * step.log_rates[pattern]);
            }
            for (k, (least, most)) in F::BOUNDS.into_iter().enumerate() {
                let moved = point.parameters[k] + keep(active, fraction * step.parameters[k]);
                trial.parameters[k] = moved.max(least).min(most);
            }
        }
        point.converged |= active & step.height.simd_lt(NEGLIGIBLE_GAIN);
        let higher = point.height.simd_gt(best.height + 10. * LEAST_GAIN);
        let as_high = point.height.simd_gt(best.height - 10. * LEAST_GAIN);
        best.adopt(higher | (as_high & point.converged & !best.converged), &point);
    }

    /// The longest step in a log rate, in units of what is allowed. The mean of a pattern of zeros
    /// may move the faster, the farther it is from 1.
    #[inline(always)]
    fn reach(&self, point: &Point<S>, step: &Point<S>, totals: &[V<S>]) -> V<S> {
        let mut reach = splat(point.height.simd, 0.);
        for (pattern, total) in totals.iter().enumerate() {
            let far =
                keep(total.simd_eq(0.), (point.log_rates[pattern] + self.log_sizes[pattern]).abs());
            reach = reach.max(step.log_rates[pattern].abs() / (far + LONGEST));
        }
        reach
    }

    /// Sets `step` to Newton's, with the rates eliminated, and its height to the gain in view.
    #[simd]
    fn newton(
        &mut self,
        simd: S,
        mut terms: Terms<S>,
        point: &Point<S>,
        bounds: [(f64, f64); 2],
        step: &mut Point<S>,
    ) {
        let mut convex = Mask::splat(simd, false);
        for (weight, pattern) in self.weights.iter_mut().zip(&self.patterns) {
            *weight = pattern.curvature.max(LEAST_CURVATURE * pattern.weight);
            convex |= pattern.curvature.simd_lt(*weight);
        }
        let mut gain = self.solve_rates(simd);
        // Convex patterns can add up to a concave whole. Then their true curvatures converge
        // faster, and promise a little more.
        convex &= gain.simd_lt(1.);
        if !self.layout.is_one_way() && convex.any_true() {
            for (weight, pattern) in self.weights.iter_mut().zip(&self.patterns) {
                *weight = convex.select(pattern.curvature, *weight);
            }
            let cautious = std::mem::replace(&mut gain, self.solve_rates(simd));
            let misled = convex & !gain.simd_ge(0.999 * cautious);
            if misled.any_true() {
                for (weight, pattern) in self.weights.iter_mut().zip(&self.patterns) {
                    *weight = misled.select(weight.max(LEAST_CURVATURE * pattern.weight), *weight);
                }
                gain = self.solve_rates(simd);
            }
        }
        let [steps, falls @ ..] = &mut self.solved;
        for (k, fall) in falls.iter_mut().enumerate() {
            for (value, pattern) in fall.iter_mut().zip(&self.patterns) {
                *value = pattern.cross[k];
            }
            self.equations.project(simd, fall);
        }
        for (i, pattern) in self.patterns.iter().enumerate() {
            for (k, fall) in falls.iter().enumerate() {
                terms.score[k] -= pattern.cross[k] * steps[i];
                terms.curvature[k] -= pattern.cross[k] * fall[i];
            }
            terms.cross -= pattern.cross[0] * falls[1][i];
        }
        let [first, second] = step_in_box(terms, point.parameters, bounds);
        for (i, log_rate) in step.log_rates.iter_mut().enumerate() {
            *log_rate = steps[i] - falls[0][i] * first - falls[1][i] * second;
        }
        step.parameters = [first, second];
        step.height = gain + terms.score[0] * first + terms.score[1] * second;
    }

    /// Newton's step in the log rates alone, under the current weights. Returns its gain.
    #[inline(always)]
    fn solve_rates(&mut self, simd: S) -> V<S> {
        for (step, pattern) in self.solved[0].iter_mut().zip(&self.patterns) {
            *step = pattern.score;
        }
        self.equations.factorise(simd, &self.weights);
        self.equations.project(simd, &mut self.solved[0]);
        let mut gain = splat(simd, 0.);
        for (step, pattern) in self.solved[0].iter().zip(&self.patterns) {
            gain = step.mul_add(pattern.score, gain);
        }
        gain
    }
}

/// The maximum of the quadratic `terms` within the bounds and the longest step. Where it is not
/// concave, its pivots are made positive.
#[inline(always)]
fn step_in_box<S: Simd>(terms: Terms<S>, at: [V<S>; 2], bounds: [(f64, f64); 2]) -> [V<S>; 2] {
    let Terms { score, curvature, mut cross, .. } = terms;
    let (mut down, mut up) = (at, at);
    for (k, (least, most)) in bounds.into_iter().enumerate() {
        (down[k], up[k]) = ((least - at[k]).max(-LONGEST), (most - at[k]).min(LONGEST));
        // A parameter that presses against its bound must not distort the other's curvature.
        let room = score[k].simd_lt(0.).select(-down[k], up[k]);
        cross = keep(room.simd_gt(1e-9), cross);
    }
    let first = curvature[0].abs().max(1e-3 * cross.abs()).max(1e-100);
    let slope = cross / first;
    let pivot = (curvature[1] - slope * cross).abs().max(1e-100);
    let second = slope.mul_add(cross, pivot);
    // In two dimensions, three clamped solutions in turn end at the maximum within a box.
    let y = ((score[1] - slope * score[0]) / pivot).max(down[1]).min(up[1]);
    let x = ((score[0] - cross * y) / first).max(down[0]).min(up[0]);
    [x, ((score[1] - cross * x) / second).max(down[1]).min(up[1])]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_point_in_the_box_beats_the_step(
            score in [-5.0..5.0, -5.0..5.0],
            curvature in [0.1..4.0f64, 0.1..4.0f64],
            correlation in -0.99..0.99,
            at in [0.01..0.99, 0.01..0.99],
        ) {
            let cross = correlation * (curvature[0] * curvature[1]).sqrt();
            let gain = |x: f64, y: f64| {
                x * (score[0] - 0.5 * curvature[0] * x - cross * y) + y * (score[1] - 0.5 * curvature[1] * y)
            };
            let [x, y] = dispatch!(Level::new(), simd => {
                let lanes = |pair: [f64; 2]| pair.map(|value| splat(simd, value));
                let (score, curvature, cross) = (lanes(score), lanes(curvature), splat(simd, cross));
                let terms = Terms { score, curvature, cross, ..Terms::new(simd) };
                step_in_box(terms, lanes(at), [(0., 1.); 2]).map(|step| step[0])
            });
            prop_assert!((x + at[0] - 0.5).abs().max((y + at[1] - 0.5).abs()) < 0.5 + 1e-12);
            for (i, j) in (0..=20).flat_map(|i| (0..=20).map(move |j| (f64::from(i), f64::from(j)))) {
                prop_assert!(gain(i / 20. - at[0], j / 20. - at[1]) <= gain(x, y) + 1e-12);
            }
        }
    }
}
