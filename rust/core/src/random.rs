//! Random streams, keyed so that no result depends on threads, chunks or machines.

use rand::{Rng, RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};

use crate::lanes::*;

pub type Stream = Xoshiro256PlusPlus;

/// The stream for a seed and a key, such as `[feature]` or `[resample, block]`.
pub fn stream(seed: u64, key: &[u64]) -> Stream {
    let mix = |x: u64| SplitMix64::seed_from_u64(x).next_u64();
    Stream::seed_from_u64(key.iter().fold(mix(seed), |state, &part| mix(state ^ part)))
}

/// Vectors drawn ahead: a vector load would stall on numbers that were stored just before it.
const AHEAD: usize = 8;

/// A stream that gives whole vectors of uniform and normal numbers.
pub struct Noise {
    pub stream: Stream,
    uniforms: Buffer,
    normals: Buffer,
}

struct Buffer {
    values: [[f64; LANES]; AHEAD],
    left: usize,
}

impl Buffer {
    const EMPTY: Self = Self { values: [[0.; LANES]; AHEAD], left: 0 };

    #[inline(always)]
    fn next<S: Simd>(
        &mut self,
        simd: S,
        stream: &mut Stream,
        draw: impl Fn(&mut Stream) -> f64,
    ) -> V<S> {
        if self.left == 0 {
            self.refill(stream, draw);
        }
        self.left -= 1;
        V::load_array_ref(simd, &self.values[AHEAD - 1 - self.left])
    }

    #[inline(never)]
    fn refill(&mut self, stream: &mut Stream, draw: impl Fn(&mut Stream) -> f64) {
        let mut in_registers = stream.clone();
        self.values.as_flattened_mut().fill_with(|| draw(&mut in_registers));
        (*stream, self.left) = (in_registers, AHEAD);
    }
}

impl Noise {
    pub fn new(seed: u64, key: &[u64]) -> Self {
        Self { stream: stream(seed, key), uniforms: Buffer::EMPTY, normals: Buffer::EMPTY }
    }

    /// Uniform on the open interval from 0 to 1.
    #[inline(always)]
    pub fn uniform<S: Simd>(&mut self, simd: S) -> V<S> {
        let one_to_two =
            |stream: &mut Stream| f64::from_bits(stream.next_u64() >> 12 | 1f64.to_bits());
        self.uniforms.next(simd, &mut self.stream, one_to_two) - (1. - f64::EPSILON / 2.)
    }

    #[inline(always)]
    pub fn normal<S: Simd>(&mut self, simd: S) -> V<S> {
        self.normals.next(simd, &mut self.stream, |stream| stream.sample(StandardNormal))
    }
}
