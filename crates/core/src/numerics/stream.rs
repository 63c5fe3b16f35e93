//! Random streams whose draws are the same on every processor.

use rand::{Rng, RngExt, SeedableRng};
use rand_distr::{Gamma, StandardNormal};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::lanes::{LANES, Lanes, Simd, load};

/// A Xoshiro256++ generator with the draws that designs and estimators need.
#[derive(Clone, Debug)]
pub struct Stream(Xoshiro256PlusPlus);

/// One step of SplitMix64: a one-to-one map that leaves near inputs unrelated.
pub fn scramble(key: u64) -> u64 {
    let key = key.wrapping_add(GOLDEN);
    let key = (key ^ (key >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let key = (key ^ (key >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    key ^ (key >> 31)
}

/// What SplitMix64 adds to its state at each step.
pub const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// Keeps 24 bits of a draw whose last bit may have come from the system's `ln` or `powf`.
fn shortened(draw: f64) -> f64 {
    f64::from_bits(draw.to_bits() & !((1 << 29) - 1))
}

impl Stream {
    /// The stream that `seed` names.
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    /// A new stream, seeded by one draw from this one.
    pub fn split(&mut self) -> Self {
        Self::new(self.seed())
    }

    /// A seed for another stream.
    pub fn seed(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// The generator itself, for draws that involve no logarithm or power.
    pub fn generator(&mut self) -> &mut Xoshiro256PlusPlus {
        &mut self.0
    }

    /// Uniform strictly between 0 and 1.
    #[inline]
    pub fn uniform(&mut self) -> f64 {
        self.0.sample(rand::distr::Open01)
    }

    /// Fills `cells` with uniforms strictly between 0 and 1, of 32 bits each, at half the cost of
    /// full ones.
    #[inline(always)]
    pub fn fill_coarse_uniform<S: Simd>(&mut self, simd: S, cells: &mut [Lanes<S>]) {
        const CELLS: usize = 32;
        let mut words = [[0; LANES]; CELLS];
        for cells in cells.chunks_mut(CELLS) {
            self.fill_words(words[..cells.len()].as_flattened_mut());
            for (cell, words) in cells.iter_mut().zip(&words) {
                let mut draws = [0.0; LANES];
                for (draw, &word) in draws.iter_mut().zip(words) {
                    *draw = f64::from(word);
                }
                *cell = (load(simd, &draws, 0) + 0.5) * (1.0 / (1u64 << 32) as f64) + 0.5;
            }
        }
    }

    /// Inlined into a vector kernel, the generator is several times slower.
    #[inline(never)]
    fn fill_words(&mut self, words: &mut [i32]) {
        let mut local = self.0.clone();
        for pair in words.as_chunks_mut::<2>().0 {
            let bits = local.next_u64();
            *pair = [bits as i32, (bits >> 32) as i32];
        }
        self.0 = local;
    }

    /// Standard normal.
    #[inline]
    pub fn normal(&mut self) -> f64 {
        // The ziggurat calls `ln` only beyond 3.654.
        let draw: f64 = self.0.sample(StandardNormal);
        if draw.abs() > 3.65 {
            shortened(draw)
        } else {
            draw
        }
    }

    /// Gamma with scale 1; NaN unless `shape` is positive.
    pub fn gamma(&mut self, shape: f64) -> f64 {
        Gamma::new(shape, 1.0).map_or(f64::NAN, |law| shortened(self.0.sample(law)))
    }

    /// Fills `draws` as [`uniform`](Self::uniform) would.
    pub fn fill_uniform(&mut self, draws: &mut [f64]) {
        let mut local = self.clone();
        draws.fill_with(|| local.uniform());
        *self = local;
    }

    /// Fills `draws` as [`normal`](Self::normal) would.
    pub fn fill_normal(&mut self, draws: &mut [f64]) {
        draws.fill_with(|| self.normal());
    }
}
