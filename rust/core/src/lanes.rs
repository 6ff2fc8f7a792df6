//! The SIMD vector type and its elementary functions.
//!
//! Vectors have eight lanes on every CPU, so that random streams and results do not depend on the
//! width of its registers. Functions that loop over vectors carry `#[simd]`, which compiles them
//! for each instruction set; small helpers are `#[inline(always)]` and inherit their caller's.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

pub use fearless_simd::prelude::*;
pub use fearless_simd::{Level, dispatch};
use fearless_simd::{f64x8, mask64x8, u64x8};
pub use fearless_simd_macros::simd;

pub const LANES: usize = 8;
pub type V<S> = f64x8<S>;
pub type Mask<S> = mask64x8<S>;

/// The instruction set that this CPU runs the kernel with.
pub fn instruction_set() -> String {
    let level = format!("{:?}", dispatch!(Level::new(), simd => simd.level()));
    level.split(['(', ' ']).next().unwrap_or_default().to_lowercase()
}

#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: f64) -> V<S> {
    V::splat(simd, value)
}

/// `x` where `mask` holds, and 0 elsewhere.
#[inline(always)]
pub fn keep<S: Simd>(mask: Mask<S>, x: V<S>) -> V<S> {
    mask.select(x, splat(x.simd, 0.))
}

/// The lanes in which `mask` holds.
#[inline(always)]
pub fn lanes_of<S: Simd>(mask: Mask<S>) -> impl Iterator<Item = usize> {
    let mut bits = mask.to_bitmask();
    std::iter::from_fn(move || {
        let lane = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lane
    })
}

/// The polynomial with these coefficients, the constant first.
#[inline(always)]
pub fn polynomial<S: Simd, const N: usize>(x: V<S>, coefficients: [f64; N]) -> V<S> {
    let mut sum = splat(x.simd, coefficients[N - 1]);
    for i in (0..N - 1).rev() {
        sum = sum.mul_add(x, coefficients[i]);
    }
    sum
}

// The library's own `to_bits` and `from_bits` are not always inlined, and are then slow.
#[inline(always)]
fn bits_of<S: Simd>(x: V<S>) -> u64x8<S> {
    x.bitcast()
}

#[inline(always)]
pub fn from_bits<S: Simd>(bits: u64x8<S>) -> V<S> {
    bits.bitcast()
}

/// 2^52: the floats from here to 2^53 are the integers, held in their low bits.
const INTEGERS: f64 = (1u64 << 52) as f64;

/// A positive, normal `x` as `mantissa * 2^exponent`, with the mantissa within a factor √2 of 1.
#[inline(always)]
fn split<S: Simd>(x: V<S>) -> (V<S>, V<S>) {
    let root = FRAC_1_SQRT_2.to_bits();
    let bits = bits_of(x) + (1f64.to_bits() - root);
    let mantissa = from_bits((bits & ((1 << 52) - 1)) + root);
    let exponent = from_bits((bits >> 52) | INTEGERS.to_bits()) - (INTEGERS + 1023.);
    (mantissa, exponent)
}

/// `ln(1 + f) - f` to full relative precision, for `1 + f` within a factor √2 of 1.
#[inline(always)]
fn curvature<S: Simd>(f: V<S>) -> V<S> {
    // ln(1 + f) = 2 atanh(t), and 2t - f = -f t.
    let t = f / (f + 2.);
    let t2 = t * t;
    let t4 = t2 * t2;
    let even = polynomial(t4, [2. / 3., 2. / 7., 2. / 11., 2. / 15., 2. / 19.]);
    let odd = polynomial(t4, [2. / 5., 2. / 9., 2. / 13., 2. / 17.]);
    t * odd.mul_add(t2, even).mul_sub(t2, f)
}

/// The natural logarithm of a positive, normal number.
#[inline(always)]
pub fn ln<S: Simd>(x: V<S>) -> V<S> {
    let (mantissa, exponent) = split(x);
    let f = mantissa - 1.;
    exponent.mul_add(LN_2, f + curvature(f))
}

/// `ln(x) - z`, where the caller has both `x` and `z = x - 1` without cancellation.
#[inline(always)]
pub fn ln_less_linear<S: Simd>(x: V<S>, z: V<S>) -> V<S> {
    let (mantissa, exponent) = split(x);
    let f = exponent.simd_eq(0.).select(z, mantissa - 1.);
    exponent.mul_add(LN_2, f - z) + curvature(f)
}

/// `ln(x)`, where the caller has both `x` and `z = x - 1` without cancellation.
#[inline(always)]
pub fn ln_near_one<S: Simd>(x: V<S>, z: V<S>) -> V<S> {
    let (mantissa, exponent) = split(x);
    let f = exponent.simd_eq(0.).select(z, mantissa - 1.);
    exponent.mul_add(LN_2, f + curvature(f))
}

/// `ln(1 + z)` for `z >= 0`.
#[inline(always)]
pub fn ln_1p<S: Simd>(z: V<S>) -> V<S> {
    ln_near_one(z + 1., z)
}

/// `1 / k!` for the even and for the odd `k` below 14: Taylor's series for `|x| < 0.4`.
const INVERSE_FACTORIALS: [[f64; 7]; 2] = {
    let (mut table, mut factorial, mut k) = ([[1.; 7]; 2], 1., 1);
    while k < 14 {
        factorial *= k as f64;
        table[k % 2][k / 2] = 1. / factorial;
        k += 1;
    }
    table
};

/// The sine and cosine of an angle from -π to π, to about 1e-12.
#[inline(always)]
pub fn sin_cos<S: Simd>(angle: V<S>) -> (V<S>, V<S>) {
    let (quarter, [even, odd]) = (0.25 * angle, INVERSE_FACTORIALS);
    let square = -quarter * quarter;
    let (mut sin, mut cos) = (quarter * polynomial(square, odd), polynomial(square, even));
    for _ in 0..2 {
        (sin, cos) = ((sin + sin) * cos, cos.mul_sub(cos, sin * sin));
    }
    (sin, cos)
}

/// `e^x`, with `x` held to ±700.
#[inline(always)]
pub fn exp<S: Simd>(x: V<S>) -> V<S> {
    let x = x.max(-700.).min(700.);
    let rounded = x.mul_add(LOG2_E, 1.5 * INTEGERS);
    let f = (rounded - 1.5 * INTEGERS).mul_add(-LN_2, x);
    let [even, odd] = INVERSE_FACTORIALS;
    let near_one = polynomial(f * f, odd).mul_add(f, polynomial(f * f, even));
    let exponent = bits_of(rounded) << 52;
    from_bits(bits_of(near_one) + exponent)
}

/// A sum of logarithms, kept as a product so that it costs one logarithm in all.
#[derive(Clone, Copy)]
pub struct LogSum<S: Simd> {
    product: V<S>,
    exponent: V<S>,
}

impl<S: Simd> LogSum<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self { product: splat(simd, 1.), exponent: splat(simd, 0.) }
    }

    /// Adds `ln(factor)`. Call [`Self::rescale`] before the factors can multiply up to 1e±300.
    #[inline(always)]
    pub fn add(&mut self, factor: V<S>) {
        self.product *= factor;
    }

    /// Exact, so the total does not depend on when it is called.
    #[inline(always)]
    pub fn rescale(&mut self) {
        let (mantissa, exponent) = split(self.product);
        self.product = mantissa;
        self.exponent += exponent;
    }

    #[inline(always)]
    pub fn total(mut self) -> V<S> {
        self.rescale();
        self.exponent.mul_add(LN_2, ln(self.product))
    }
}
