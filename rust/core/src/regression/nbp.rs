//! NBP regression: `ln φ = level + power × (ln rate - centre)`, fitted jointly with the rates.

use crate::Layout;
use crate::ascent::{Ascent, PatternTerms, Point, Surface, Terms};
use crate::batch::Batch;
use crate::fit::likelihood::Likelihood;
use crate::fit::normal_equations::NormalEquations;
use crate::fit::sums::{DispersionSums, PatternSums};
use crate::fit::{Fitter, MAX_PHI};
use crate::lanes::*;

/// With few observations the likelihood often rises for ever as all the dispersion moves to the
/// largest or the smallest mean. This bound allows variances from `μ + a/μ²` to `μ + aμ⁶`.
pub const MAX_POWER: f64 = 4.;
/// Where the data say little about the dispersion, the likelihood has other peaks than the one that
/// NB2 leads to: those at which either end of the means holds all of it.
const OTHER_POWERS: [f64; 4] = [-1.2, 1., -3., 3.];
/// Those are not looked for from this much information on the power: a standard error of 0.7.
const ENOUGH_INFORMATION: f64 = 2.;
/// The same for the level, as a number of overdispersed counts beyond the design's columns.
const ENOUGH_COUNTS: f64 = 5.;
/// How often the adjusted fit is repeated with the rates that it found.
const REFRESHES: usize = 2;

pub struct Nbp<'a, S: Simd> {
    ascent: Ascent<'a, S>,
    equations: NormalEquations<'a, S>,
    /// After a fit: `α₀` and `α₁` of `ln φ = α₀ + α₁ ln rate`.
    pub alpha: [V<S>; 2],
}

impl<'a, S: Simd> Nbp<'a, S> {
    pub fn new(simd: S, layout: &'a Layout) -> Self {
        let (ascent, equations) = (Ascent::new(simd, layout), NormalEquations::new(simd, layout));
        Self { ascent, equations, alpha: [splat(simd, 0.); 2] }
    }

    /// Goes on from the NB2 fit in `fitter`, whose rates it replaces, and writes each pattern's
    /// `phi`. Returns the lanes that converged.
    #[simd]
    pub fn fit(
        &mut self,
        simd: S,
        batch: &Batch<S>,
        (fitter, phi): (&mut Fitter<S>, &mut [V<S>]),
        adjusted: bool,
    ) -> Mask<S> {
        let zero = splat(simd, 0.);
        let mut best = Point::new(&fitter.rates, [zero; 2]);
        // About this centre, the level and the power are nearly uncorrelated.
        let (mut weight, mut squares, mut moment) = (zero, zero, zero);
        for (pattern, &rate) in fitter.rates.iter().enumerate() {
            let sums = PatternSums::of(batch.pattern(pattern), rate, fitter.phi);
            weight += sums.weight;
            squares += sums.squares;
            moment += sums.squares * best.log_rates[pattern];
        }
        let active = squares.simd_gt(0.);
        // The surface is flat near the Poisson limit, so the climbs start clear of it.
        best.parameters[0] = ln(fitter.phi.max(keep(active, 0.3 * weight / squares)).max(1e-20));
        let mut surface = Likelihoods {
            batch,
            centre: keep(active, moment / squares),
            held: adjusted.then(|| best.clone()),
            equations: &mut self.equations,
        };
        let mut start = best.clone();
        self.ascent.climb(simd, &mut surface, start.clone(), active, &mut best);
        let doubtful = active & !(best.converged & surface.is_well_determined(simd, &best));
        for power in OTHER_POWERS {
            start.parameters[1] = splat(simd, power);
            self.ascent.climb(simd, &mut surface, start.clone(), doubtful, &mut best);
        }
        for _ in 0..if adjusted { REFRESHES } else { 0 } {
            surface.held = Some(best.clone());
            best.forget(active);
            self.ascent.climb(simd, &mut surface, best.clone(), active, &mut best);
        }
        for (pattern, (rate, phi)) in fitter.rates.iter_mut().zip(phi).enumerate() {
            let own = surface.pattern(&best, pattern, best.parameters);
            (*rate, *phi) = (own.rate, keep(own.rate.simd_gt(0.), own.phi));
        }
        let [level, power] = best.parameters;
        self.alpha = [level - power * surface.centre, power];
        best.converged | !active
    }
}

/// The likelihood, or Cox and Reid's.
struct Likelihoods<'b, 'a, S: Simd> {
    batch: &'b Batch<'b, S>,
    centre: V<S>,
    /// For Cox and Reid's: the rates of an earlier fit, which give the dispersions and the
    /// adjustment. It presumes that the dispersions stay put while the rates are profiled out.
    held: Option<Point<S>>,
    equations: &'b mut NormalEquations<'a, S>,
}

struct Pattern<S: Simd> {
    rate: V<S>,
    /// The log rate less the centre.
    offset: V<S>,
    phi: V<S>,
    /// The derivative of `phi` in its level: `phi` itself, or 0 at its cap.
    growth: V<S>,
}

impl<S: Simd> Likelihoods<'_, '_, S> {
    #[inline(always)]
    fn pattern(&self, at: &Point<S>, pattern: usize, [level, power]: [V<S>; 2]) -> Pattern<S> {
        let rate = at.rate(pattern);
        let offset = keep(rate.simd_gt(0.), at.log_rates[pattern] - self.centre);
        let phi = exp(power.mul_add(offset, level).max(-100.));
        Pattern { rate, offset, phi: phi.min(MAX_PHI), growth: keep(phi.simd_lt(MAX_PHI), phi) }
    }

    #[simd]
    fn terms(&self, simd: S, at: &Point<S>, patterns: &mut [PatternTerms<S>]) -> Terms<S> {
        let mut terms = Terms::new(simd);
        let power = if self.held.is_some() { splat(simd, 0.) } else { at.parameters[1] };
        for (pattern, own) in patterns.iter_mut().enumerate() {
            let Pattern { offset, phi, growth, .. } =
                self.pattern(self.held.as_ref().unwrap_or(at), pattern, at.parameters);
            let rate = at.rate(pattern);
            let mut likelihood = Likelihood::new(phi);
            likelihood.add(self.batch.pattern(pattern), rate);
            terms.height += likelihood.finish();
            // Derivatives near φ = 0 are taken where they still have their digits.
            let mut dispersion =
                DispersionSums::new(phi.max(1e-7 / (self.batch.totals()[pattern] + 1.)));
            let sums = dispersion.add(self.batch.pattern(pattern), rate);
            let slope = dispersion.finish();
            // In the pattern's log dispersion, which its log rate moves by the power.
            let score = growth * slope.score;
            let curvature = growth * growth * slope.curvature - score;
            let cross = power.mul_add(curvature, growth * sums.cross);
            let information = phi.mul_add(sums.cross, sums.weight);
            *own = PatternTerms {
                score: power.mul_add(score, sums.score),
                curvature: information + power * growth.mul_add(sums.cross, cross),
                weight: information,
                cross: [
                    cross,
                    offset * cross - if self.held.is_some() { splat(simd, 0.) } else { score },
                ],
            };
            add(&mut terms, offset, score, curvature);
        }
        terms
    }

    /// A count holds about `p² / 2` of information on its log dispersion.
    #[simd]
    fn is_well_determined(&self, simd: S, at: &Point<S>) -> Mask<S> {
        let mut information = Terms::new(simd);
        for pattern in 0..at.log_rates.len() {
            let Pattern { rate, offset, phi, .. } = self.pattern(at, pattern, at.parameters);
            let squares = PatternSums::of(self.batch.pattern(pattern), rate, phi).squares;
            add(&mut information, offset, splat(simd, 0.), 0.5 * phi * phi * squares);
        }
        let Terms { curvature: [level, power], cross, .. } = information;
        (2. * level).simd_gt(ENOUGH_COUNTS + self.batch.layout.n_columns() as f64)
            & (power - cross * cross / level).simd_gt(ENOUGH_INFORMATION)
    }

    /// Subtracts half the log-determinant of the information. Its curvature is approximate.
    #[simd]
    fn adjust(&mut self, simd: S, parameters: [V<S>; 2], terms: &mut Terms<S>) {
        let Some(held) = &self.held else { return };
        let layout = self.batch.layout;
        let (mut weights, mut losses) =
            (held.log_rates.clone(), Vec::with_capacity(layout.n_patterns()));
        for (pattern, weight) in weights.iter_mut().enumerate() {
            let own = self.pattern(held, pattern, parameters);
            let sums = PatternSums::of(self.batch.pattern(pattern), own.rate, own.phi);
            *weight = sums.weight;
            losses.push((own.offset, own.growth * sums.squares));
        }
        self.equations.factorise(simd, &weights);
        terms.height -= 0.5 * self.equations.ln_determinant(simd);
        for ((row, &weight), (offset, loss)) in layout.basis().iter().zip(&weights).zip(losses) {
            let score = 0.5 * loss * self.equations.variance(simd, row);
            add(terms, offset, score, score * (loss / weight.max(1e-300) - 1.));
        }
    }
}

/// Adds derivatives in one pattern's log dispersion to those in the level and the power.
#[inline(always)]
fn add<S: Simd>(terms: &mut Terms<S>, offset: V<S>, score: V<S>, curvature: V<S>) {
    terms.score[0] += score;
    terms.score[1] += offset * score;
    terms.curvature[0] += curvature;
    terms.cross += offset * curvature;
    terms.curvature[1] += offset * offset * curvature;
}

impl<S: Simd> Surface<S> for Likelihoods<'_, '_, S> {
    const BOUNDS: [(f64, f64); 2] = [(-100., 50.), (-MAX_POWER, MAX_POWER)];

    fn totals(&self) -> &[V<S>] {
        self.batch.totals()
    }

    fn evaluate(&mut self, at: &Point<S>, patterns: &mut [PatternTerms<S>]) -> Terms<S> {
        let mut terms = self.terms(self.batch.simd, at, patterns);
        self.adjust(self.batch.simd, at.parameters, &mut terms);
        terms
    }
}
