//! Exact NB, gamma and Poisson variates, eight at a time, each lane with its own parameters.

use std::f64::consts::FRAC_1_SQRT_2;

use rand::RngExt;
use statrs::function::{erf::erfc, gamma::gamma_ur};

use crate::fit::likelihood::POISSON;
use crate::lanes::*;
use crate::random::{Noise, Stream};

/// Inversion beats gamma-Poisson while `μ + 1.5 sd`, about the largest of eight draws, is below
/// this.
const SHORT_SUPPORT: f64 = 36.;
/// From this mean up, Poisson variates come from the normal expansion of the quantile.
const LARGE_MEAN: f64 = 16.;

/// NB distributions with these dispersions, ready to draw at any means.
#[derive(Clone, Copy)]
pub struct NegativeBinomial<S: Simd> {
    phi: V<S>,
    r: V<S>,
    /// Marsaglia and Tsang's constants `d` and `c`, for the shape `r`, or `r + 1` if `r < 1`.
    d: V<S>,
    c: V<S>,
}

impl<S: Simd> NegativeBinomial<S> {
    #[inline(always)]
    pub fn new(phi: V<S>) -> Self {
        let phi = phi.max(POISSON);
        let r = 1. / phi;
        let d = phi.simd_gt(1.).select(r + 1., r) - 1. / 3.;
        Self { phi, r, d, c: 1. / (9. * d).sqrt() }
    }

    /// One draw in each lane. Which method is used depends on all the lanes, and so the draws do.
    #[inline(always)]
    pub fn draw(&self, mu: V<S>, noise: &mut Noise) -> V<S> {
        let (simd, excess) = (mu.simd, self.phi * mu);
        let room = (SHORT_SUPPORT - mu).max(0.);
        if (2.25 * excess.mul_add(mu, mu)).simd_lt(room * room).all_true() {
            let damping = 1. / (excess + 1.);
            let zero = exp(-self.r * ln_1p(excess));
            invert(noise.uniform(simd), zero, mu * damping, excess * damping)
        } else if self.phi.simd_le(POISSON).all_true() {
            poisson(mu, noise)
        } else {
            poisson(mu * self.gamma(noise), noise)
        }
    }

    /// Gamma variates with mean 1 and variance φ (Marsaglia and Tsang 2000).
    #[inline(always)]
    pub fn gamma(&self, noise: &mut Noise) -> V<S> {
        let simd = self.phi.simd;
        let (t, u) = (self.c * noise.normal(simd), noise.uniform(simd));
        let mut variate = self.d * (t + 1.) * (t + 1.) * (t + 1.);
        // The log of the acceptance probability is at least -(3d/4) t⁴ / (1 + min(t, 0)). That
        // bound settles all but a few percent of the lanes without a logarithm.
        let accepted = ((1. - u) * (t.min(0.) + 1.)).simd_gt(0.75 * self.d * (t * t) * (t * t));
        if accepted.any_false() {
            for lane in lanes_of(!accepted) {
                variate[lane] = settle_gamma(self.d[lane], t[lane], u[lane], &mut noise.stream);
            }
        }
        let boosted = self.phi.simd_gt(1.);
        if boosted.any_true() {
            variate *= exp(keep(boosted, self.phi * ln(noise.uniform(simd))));
        }
        variate * self.phi
    }
}

/// Applies the exact acceptance test, and draws afresh on rejection.
#[cold]
fn settle_gamma(d: f64, t: f64, u: f64, stream: &mut Stream) -> f64 {
    if t > -1. && u.ln() < 3. * d * (t.ln_1p() - t * (1. - t * (0.5 - t / 3.))) {
        return d * (1. + t).powi(3);
    }
    rand_distr::Gamma::new(d + 1. / 3., 1.).map_or(f64::NAN, |gamma| stream.sample(gamma))
}

/// The quantile at `u` of the distribution with `P(0) = mass` and
/// `P(k + 1) = P(k) (first + k growth) / (k + 1)`.
#[inline(always)]
fn invert<S: Simd>(u: V<S>, mut mass: V<S>, mut first: V<S>, growth: V<S>) -> V<S> {
    let one = splat(u.simd, 1.);
    let (mut count, mut rest, mut k) = (splat(u.simd, 0.), u - mass, 0.);
    // Once the mass has died away, what is left of `u` is rounding error.
    while (rest.simd_gt(0.) & mass.simd_gt(1e-20)).any_true() {
        for _ in 0..4 {
            count += keep(rest.simd_gt(0.), one);
            k += 1.;
            mass *= first * (1. / k);
            first += growth;
            rest -= mass;
        }
    }
    count
}

/// Poisson variates.
#[inline(always)]
pub fn poisson<S: Simd>(mean: V<S>, noise: &mut Noise) -> V<S> {
    let (simd, small) = (mean.simd, mean.simd_lt(LARGE_MEAN));
    let mut count = splat(simd, 0.);
    if small.any_false() {
        count = poisson_quantile(mean.max(LARGE_MEAN), noise.normal(simd), !small);
    }
    if small.any_true() {
        let mean = keep(small, mean);
        count = small.select(invert(noise.uniform(simd), exp(-mean), mean, splat(simd, 0.)), count);
    }
    count
}

/// The Poisson quantile at `Φ(w)` in the `wanted` lanes, for means of 16 and more.
///
/// The expansion and its error bound are from Giles (2016), Algorithm 955. Only where an integer
/// lies within the bound, about once in ten times the mean, is the distribution function needed.
#[inline(always)]
pub fn poisson_quantile<S: Simd>(mean: V<S>, w: V<S>, wanted: Mask<S>) -> V<S> {
    let (root, square) = (mean.sqrt(), w * w);
    let inverse = 1. / root;
    let correction =
        square.mul_add(1. / 6., 1. / 3.) - w * square.mul_add(1. / 72., 1. / 36.) * inverse;
    let x = mean + root.mul_add(w, correction);
    let bound = polynomial(square, [1. / 40., 1. / 80., 1. / 160.]) * inverse * inverse;
    let mut count = (x + bound).floor();
    // The bound fails far out in the tails. Past a mean of 1e7 it is below what the distribution
    // function can resolve, and fewer than one draw in 1e8 is in doubt, by one count.
    let doubt =
        (count.simd_gt(x - bound) | square.simd_gt(0.4 * mean)) & mean.simd_lt(1e7) & wanted;
    if doubt.any_true() {
        for lane in lanes_of(doubt) {
            count[lane] = settle_poisson(mean[lane], w[lane], count[lane]);
        }
    }
    count
}

#[cold]
fn settle_poisson(mean: f64, w: f64, guess: f64) -> f64 {
    let u = 0.5 * erfc(-w * FRAC_1_SQRT_2);
    let at_most = |count: f64| gamma_ur(count + 1., mean);
    let mut count = guess.max(0.);
    while count > 0. && at_most(count - 1.) >= u {
        count -= 1.;
    }
    while count >= guess && at_most(count) < u {
        count += 1.;
    }
    count
}
