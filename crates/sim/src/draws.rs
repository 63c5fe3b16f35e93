//! The random numbers behind one data set.

use survmc_core::numerics::stream::scramble;
use survmc_core::numerics::{lanes, stream::Stream};

use crate::{columns::apply, pilot::Coordinates, wide::WideStream};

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
    Dropout = 12,
    Entry = 13,
    Selection = 14,
    NewCluster = 15,
}

/// Random numbers for a replication, or evenly spread ones for calibration.
pub(crate) struct Draws {
    seed: u64,
    lattice: Option<Coordinates>,
}

impl Draws {
    pub(crate) fn random(seed: u64) -> Self {
        Self {
            // Unscrambled, one step of seed 2 would have the key of another step of seed 3.
            seed: scramble(seed),
            lattice: None,
        }
    }

    pub(crate) fn evenly_spread() -> Self {
        Self {
            seed: 0,
            lattice: Some(Coordinates::default()),
        }
    }

    /// Random numbers that the data set itself does not use.
    pub(crate) fn of_new_cluster(&self) -> Self {
        Self::random(self.key(Part::NewCluster, ""))
    }

    /// The seed of one step. `name` tells apart the covariates or effects of that step.
    fn key(&self, part: Part, name: &str) -> u64 {
        let label = [part as u8].into_iter().chain(name.bytes());
        label.fold(self.seed, |key, byte| scramble(key ^ u64::from(byte)))
    }

    /// The stream of a step that draws one number at a time.
    pub(crate) fn stream(&self, part: Part, name: &str) -> Stream {
        Stream::new(self.key(part, name))
    }

    pub(crate) fn uniform(&mut self, part: Part, name: &str, count: usize, out: &mut Vec<f64>) {
        out.resize(count, 0.0);
        match &mut self.lattice {
            Some(lattice) => lattice.fill_uniform(out),
            None => WideStream::new(self.key(part, name)).fill_uniform(out),
        }
    }

    pub(crate) fn normal(&mut self, part: Part, name: &str, count: usize, out: &mut Vec<f64>) {
        out.resize(count, 0.0);
        match &mut self.lattice {
            Some(lattice) => lattice.fill_normal(out),
            None => WideStream::new(self.key(part, name)).fill_normal(out),
        }
    }

    pub(crate) fn exponential(&mut self, part: Part, name: &str, count: usize, out: &mut Vec<f64>) {
        self.uniform(part, name, count, out);
        lanes::ln_in_place(out);
        apply(out, move |log| -log);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn neighbouring_seeds_share_no_stream() {
        let steps = [
            (Part::Event, ""),
            (Part::Censoring, ""),
            (Part::Covariate, "x"),
            (Part::Effect, "x"),
        ];
        let keys =
            (0..100).flat_map(|seed| steps.map(|(part, name)| Draws::random(seed).key(part, name)));
        assert_eq!(keys.collect::<BTreeSet<_>>().len(), 400);
    }
}
