//! The distribution of hazard ratios in a population, from which all its survival curves follow.
//!
//! Survival is a smooth function of the log hazard ratio. So each subject's weight is shared among
//! the nearest nodes of a grid, as a polynomial through them would, and the nodes stand for all.

use std::{array, iter};

use crate::{columns::LARGEST_LOG, frailty::Frailty};

/// With these, survival is interpolated to 3e-9.
const STEP: f64 = 0.1;
const NEIGHBOURS: usize = 8;

/// Two distributions are compared at so many points of their survival curves, at most.
const PROBES: usize = 40;

/// Weights on successive multiples of [`STEP`]. Some may be a little below 0.
#[derive(Default)]
pub(crate) struct Ratios {
    first: i32,
    weights: Vec<f64>,
}

impl Ratios {
    pub(crate) fn add(&mut self, log_ratio: f64, weight: f64) {
        let place = log_ratio.clamp(-LARGEST_LOG, LARGEST_LOG) / STEP;
        let first = place.floor() as i32 + 1 - NEIGHBOURS as i32 / 2;
        if self.weights.is_empty() {
            self.first = first;
        } else if first < self.first {
            let gap = iter::repeat_n(0.0, (self.first - first) as usize);
            self.weights.splice(..0, gap);
            self.first = first;
        }
        let at = (first - self.first) as usize;
        (self.weights).resize(self.weights.len().max(at + NEIGHBOURS), 0.0);
        let shares = lagrange(place - f64::from(first));
        iter::zip(&mut self.weights[at..], shares).for_each(|(sum, share)| *sum += weight * share);
    }

    fn nodes(&self) -> impl Iterator<Item = f64> {
        let nodes = (self.first..).take(self.weights.len());
        nodes.map(|node| libm::exp(f64::from(node) * STEP))
    }

    /// The weight of those who survive a cumulative baseline hazard.
    pub(crate) fn survivors(&self, law: Frailty) -> impl Fn(f64) -> f64 {
        let atoms = Vec::from_iter(iter::zip(self.nodes(), self.weights.iter().copied()));
        move |cumulative| {
            let term = |(ratio, weight): &(f64, f64)| weight * law.survival(ratio * cumulative);
            atoms.iter().map(term).sum::<f64>().max(0.0)
        }
    }

    /// The largest difference between the survivors of the two.
    pub(crate) fn distance(&self, other: &Self, law: Frailty) -> f64 {
        let (own, others) = (self.survivors(law), other.survivors(law));
        let probes = self.nodes().step_by(1 + self.weights.len() / PROBES);
        let gaps = probes.map(|ratio| (own(1.0 / ratio) - others(1.0 / ratio)).abs());
        gaps.fold(0.0, f64::max)
    }
}

/// Lagrange's weights at `x` for the nodes 0, 1, …
fn lagrange(x: f64) -> [f64; NEIGHBOURS] {
    let reciprocals: [f64; NEIGHBOURS] = array::from_fn(|k| 1.0 / (k + 1) as f64);
    let (mut shares, mut below, mut above) = ([1.0; NEIGHBOURS], 1.0, 1.0);
    for (low, reciprocal) in reciprocals.into_iter().enumerate() {
        let high = NEIGHBOURS - 1 - low;
        shares[low] *= below;
        shares[high] *= above;
        below *= (x - low as f64) * reciprocal;
        above *= (high as f64 - x) * reciprocal;
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_grid_gives_the_survival_of_what_was_added() {
        for log_ratios in [[0.05, 0.05], [3.217, -8.64], [-700.0, 0.0]] {
            let mut ratios = Ratios::default();
            log_ratios.iter().for_each(|&log| ratios.add(log, 0.5));
            let survivors = ratios.survivors(Frailty::Lognormal);
            for cumulative in (-60..120).map(|tenths| libm::exp(f64::from(tenths) / 10.0)) {
                let exact = log_ratios.map(|log| 0.5 * libm::exp(-cumulative * libm::exp(log)));
                assert!((survivors(cumulative) - exact[0] - exact[1]).abs() < 3e-9);
            }
        }
    }
}
