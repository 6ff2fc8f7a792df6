//! Draws a mostly-zero feature in time that follows its counts above zero.
//!
//! An NB count is a Poisson number of bursts, with mean `r ln(1 + φμ)`, each of logarithmic size.
//! Laid end to end, the bursts of all samples form one Poisson process.

use rand::RngExt;
use rand_distr::{Exp1, Open01};

use crate::batch::Entry;
use crate::fit::likelihood::POISSON;
use crate::lanes::*;
use crate::random::Stream;

#[derive(Default)]
pub(super) struct Bursts {
    /// The expected bursts up to and including each position.
    ends: Vec<f64>,
    /// For each position, `p` and `-ln(1 - p)`.
    sizes: Vec<(f64, f64)>,
    /// The first position that reaches into each of `ends.len()` equal stretches of the process.
    guide: Vec<usize>,
}

impl Bursts {
    /// Sets up for these means and dispersions, eight positions to a vector. Returns the expected
    /// number of bursts.
    #[simd]
    pub fn prepare<S: Simd>(&mut self, _: S, parameters: &[(V<S>, V<S>)]) -> f64 {
        self.ends.clear();
        self.sizes.clear();
        self.guide.clear();
        let mut total = 0.;
        for &(mu, phi) in parameters {
            let phi = phi.max(POISSON);
            let log = ln_1p(phi * mu);
            let (bursts, p) = (log / phi, phi * mu / phi.mul_add(mu, 1.));
            for lane in 0..LANES {
                total += bursts[lane];
                self.ends.push(total);
                self.sizes.push((p[lane], log[lane]));
            }
        }
        total
    }

    /// Appends one draw's counts above zero, in order of position.
    pub fn draw(&mut self, stream: &mut Stream, entries: &mut Vec<Entry>) {
        let (count, total) = (self.ends.len(), self.ends.last().copied().unwrap_or(0.));
        let scale = count as f64 / total;
        if self.guide.is_empty() && total > 0. {
            for (position, end) in self.ends.iter().enumerate() {
                self.guide.resize((end * scale) as usize + 1, position);
            }
        }
        let mut time: f64 = stream.sample(Exp1);
        while time < total {
            let mut position = self.guide[(time * scale) as usize];
            while self.ends[position] <= time {
                position += 1;
            }
            let size = logarithmic(self.sizes[position], stream);
            match entries.last_mut() {
                Some((last, count)) if *last == position => *count += size,
                _ => entries.push((position, size)),
            }
            time += stream.sample::<f64, _>(Exp1);
        }
    }
}

/// A logarithmic variate, as a geometric one with a random ratio (Kemp 1981).
fn logarithmic((p, log): (f64, f64), stream: &mut Stream) -> f64 {
    let v: f64 = stream.sample(Open01);
    if v >= p {
        return 1.;
    }
    let miss = (-log * stream.sample::<f64, _>(Open01)).exp();
    let ratio = 1. - miss;
    if v >= ratio * ratio {
        return if v >= ratio { 1. } else { 2. };
    }
    (1. + v.ln() / (-miss).ln_1p()).floor()
}
