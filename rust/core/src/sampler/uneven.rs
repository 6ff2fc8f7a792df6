//! Draws features whose samples differ in how extreme they are, as shared factors make them.
//!
//! An NB count is Poisson with a mean that varies as a gamma. A feature's gamma variates are drawn
//! independently, and then dealt to the samples in the order of normal numbers that have each
//! sample's own spread. So a wide sample gets more of the highest and of the lowest, while the
//! feature as a whole has exactly the variates that an NB feature would.

use super::variates::{NegativeBinomial, poisson};
use crate::Layout;
use crate::batch::Entry;
use crate::lanes::*;
use crate::random::Noise;

pub(super) struct Uneven {
    /// By position.
    spreads: Vec<f64>,
    /// For each position, its normal number in the high bits and itself in the low ones.
    places: Vec<u64>,
    /// The bits of the variates, which sort as they do.
    variates: Vec<u64>,
    dealt: Vec<f64>,
}

impl Uneven {
    pub fn new(layout: &Layout, spreads: &[f64]) -> Self {
        let n = layout.n_samples();
        Self {
            spreads: layout.samples().iter().map(|&sample| spreads[sample]).collect(),
            places: vec![0; n],
            variates: vec![0; n],
            dealt: vec![0.; n.next_multiple_of(LANES)],
        }
    }

    /// The counts above zero, in order of position. `means` has eight positions in each vector.
    #[simd]
    pub fn draw<S: Simd>(
        &mut self,
        simd: S,
        means: &[(V<S>, V<S>)],
        phi: f64,
        noise: &mut Noise,
    ) -> Vec<Entry> {
        let distribution = NegativeBinomial::new(splat(simd, phi));
        for (block, spreads) in self.spreads.chunks(LANES).enumerate() {
            let (variates, normals) = (distribution.gamma(noise), noise.normal(simd));
            for (lane, spread) in spreads.iter().enumerate() {
                let position = block * LANES + lane;
                let key = ((normals[lane] * spread + 64.) * f64::from(1 << 25)) as u32;
                self.places[position] = u64::from(key) << 32 | position as u64;
                self.variates[position] = variates[lane].to_bits();
            }
        }
        self.places.sort_unstable();
        self.variates.sort_unstable();
        for (&place, &variate) in self.places.iter().zip(&self.variates) {
            self.dealt[place as u32 as usize] = f64::from_bits(variate);
        }
        let mut entries = Vec::new();
        for (block, (&(mu, _), dealt)) in means.iter().zip(self.dealt.chunks(LANES)).enumerate() {
            let y = poisson(mu * V::from_slice(simd, dealt), noise);
            entries.extend(lanes_of(y.simd_gt(0.)).map(|lane| (block * LANES + lane, y[lane])));
        }
        entries
    }
}
