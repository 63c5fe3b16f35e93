//! The random numbers behind one data set.

use survmc_core::numerics::{lanes, stream::Stream};

use crate::pilot::Lattice;

/// A step of generating that has a stream to itself. Under common random numbers, changing one
/// step's settings then leaves the draws of every other step as they were.
#[derive(Clone, Copy)]
pub(crate) enum Part {
    Sizes = 1,
    Covariate = 2,
    Effect = 3,
    EffectScale = 4,
    Stratum = 5,
    Event = 6,
    Censoring = 7,
    Recurrence = 8,
    Misclassification = 9,
    Missing = 10,
    Rounding = 11,
}

/// Random numbers for a replication, or evenly spread ones for calibration.
pub(crate) struct Draws {
    seed: u64,
    lattice: Option<Lattice>,
}

impl Draws {
    pub(crate) fn random(seed: u64) -> Self {
        Self {
            seed,
            lattice: None,
        }
    }

    pub(crate) fn evenly_spread() -> Self {
        Self {
            seed: 0,
            lattice: Some(Lattice::default()),
        }
    }

    /// The stream of one step. `name` tells apart the covariates or effects of that step.
    pub(crate) fn stream(&self, part: Part, name: &str) -> Stream {
        let label = [part as u8].into_iter().chain(name.bytes());
        Stream::new(label.fold(self.seed, |key, byte| scramble(key ^ u64::from(byte))))
    }

    pub(crate) fn uniform(&mut self, part: Part, name: &str, count: usize, out: &mut Vec<f64>) {
        out.resize(count, 0.0);
        match &mut self.lattice {
            Some(lattice) => lattice.fill_uniform(out),
            None => self.stream(part, name).fill_uniform(out),
        }
    }

    pub(crate) fn normal(&mut self, part: Part, name: &str, count: usize, out: &mut Vec<f64>) {
        out.resize(count, 0.0);
        match &mut self.lattice {
            Some(lattice) => lattice.fill_normal(out),
            None => self.stream(part, name).fill_normal(out),
        }
    }

    pub(crate) fn exponential(&mut self, part: Part, name: &str, count: usize, out: &mut Vec<f64>) {
        out.resize(count, 0.0);
        match &mut self.lattice {
            Some(lattice) => {
                lattice.fill_uniform(out);
                lanes::ln_in_place(out);
                out.iter_mut().for_each(|value| *value = -*value);
            }
            None => self.stream(part, name).fill_exponential(out),
        }
    }
}

/// One step of SplitMix64: a one-to-one map that leaves near inputs unrelated.
fn scramble(key: u64) -> u64 {
    let key = key.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let key = (key ^ (key >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let key = (key ^ (key >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    key ^ (key >> 31)
}

/// Exponentiates log hazard ratios or log odds, keeping the results finite and above 0.
pub(crate) fn bounded_exp(logs: &mut [f64]) {
    logs.iter_mut()
        .for_each(|log| *log = log.clamp(-690.0, 690.0));
    lanes::exp_in_place(logs);
}
