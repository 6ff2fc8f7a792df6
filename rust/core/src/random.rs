//! Random streams, keyed so that no result depends on threads, chunks or machines.

use std::f64::consts::{PI, TAU};

use fearless_simd::u64x8;
use rand::{Rng, SeedableRng};
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};

use crate::lanes::*;

pub type Stream = Xoshiro256PlusPlus;

/// The stream for a seed and a key, such as `[feature]` or `[resample, block]`.
pub fn stream(seed: u64, key: &[u64]) -> Stream {
    let mix = |x: u64| SplitMix64::seed_from_u64(x).next_u64();
    Stream::seed_from_u64(key.iter().fold(mix(seed), |state, &part| mix(state ^ part)))
}

/// Vectors of normal numbers made at a time, so that their long chains of arithmetic overlap.
const NORMALS: usize = 4;

/// A stream that also gives whole vectors of uniform and normal numbers.
pub struct Noise {
    pub stream: Stream,
    /// A xoshiro256++ generator in each lane.
    state: [[u64; LANES]; 4],
    normals: [[f64; LANES]; NORMALS],
    normals_left: usize,
}

impl Noise {
    pub fn new(seed: u64, key: &[u64]) -> Self {
        // The lanes start from another kind of generator, so that they are not shifts of each
        // other.
        let mut seeder = SplitMix64::seed_from_u64(stream(seed, key).next_u64());
        Self {
            state: [[(); LANES]; 4].map(|word| word.map(|()| seeder.next_u64())),
            stream: Stream::from_rng(&mut seeder),
            normals: [[0.; LANES]; NORMALS],
            normals_left: 0,
        }
    }

    #[inline(always)]
    fn bits<S: Simd>(&mut self, simd: S) -> u64x8<S> {
        let [a, b, c, d] = &self.state;
        let (a, b) = (u64x8::load_array_ref(simd, a), u64x8::load_array_ref(simd, b));
        let (c, d) = (u64x8::load_array_ref(simd, c) ^ a, u64x8::load_array_ref(simd, d));
        let (sum, e) = (a + d, d ^ b);
        let next = [a ^ e, b ^ c, c ^ (b << 17), (e << 45) | (e >> 19)];
        for (word, next) in self.state.iter_mut().zip(next) {
            next.store_array(word);
        }
        ((sum << 23) | (sum >> 41)) + a
    }

    /// Uniform on the open interval from 0 to 1.
    #[inline(always)]
    pub fn uniform<S: Simd>(&mut self, simd: S) -> V<S> {
        from_bits((self.bits(simd) >> 12) | 1f64.to_bits()) - (1. - f64::EPSILON / 2.)
    }

    #[inline(always)]
    pub fn normal<S: Simd>(&mut self, simd: S) -> V<S> {
        if self.normals_left == 0 {
            self.make_normals(simd);
        }
        self.normals_left -= 1;
        V::load_array_ref(simd, &self.normals[self.normals_left])
    }

    /// Box and Muller's transform.
    #[simd]
    fn make_normals<S: Simd>(&mut self, simd: S) {
        for pair in 0..NORMALS / 2 {
            let radius = (-2. * ln(self.uniform(simd))).sqrt();
            let (sin, cos) = sin_cos(self.uniform(simd).mul_sub(TAU, PI));
            (radius * sin).store_array(&mut self.normals[2 * pair]);
            (radius * cos).store_array(&mut self.normals[2 * pair + 1]);
        }
        self.normals_left = NORMALS;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_lane_is_the_library_generator() {
        let mut noise = Noise::new(7, &[1, 2]);
        let mut plain: [Stream; LANES] = std::array::from_fn(|lane| {
            let bytes = noise.state.map(|word| word[lane].to_le_bytes());
            Stream::from_seed(bytes.as_flattened().try_into().unwrap())
        });
        for _ in 0..100 {
            let bits = dispatch!(Level::new(), simd => noise.bits(simd).to_array());
            assert_eq!(bits, plain.each_mut().map(|stream| stream.next_u64()));
        }
    }
}
