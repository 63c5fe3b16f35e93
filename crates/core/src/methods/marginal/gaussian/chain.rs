//! Metropolis–Hastings chains, whose visits become [`WeightedPoints`].

use super::{
    Conditional,
    points::{LOGISTIC_SCALE, WeightedPoints},
    table::{Table, kernel},
};
use crate::{
    methods::marginal::integral::{Chains, Sampler},
    numerics::{lanes::*, linalg::Matrix, stream::Stream},
};

/// Roberts, Gelman and Gilks's best step of a random walk on a standard normal target.
const BEST_STRIDE: f64 = 2.38;

/// The chains of one batch.
pub(super) struct Walkers<S: Simd> {
    pub simd: S,
    /// v, with one column for each chain.
    state: Table<S>,
    /// Uniform draws, by chain and sweep; then 1 where a proposal was accepted.
    verdicts: Table<S>,
    spares: [Table<S>; 2],
}

impl<S: Simd> Walkers<S> {
    pub fn new(simd: S) -> Self {
        Self {
            simd,
            state: Table::new(simd),
            verdicts: Table::new(simd),
            spares: Table::spares(simd),
        }
    }

    /// Runs on from `saved`, which receives the new states. Returns each lane's acceptance rate.
    pub fn run(
        &mut self,
        chains: Chains,
        conditional: &mut dyn Conditional<S>,
        points: &mut WeightedPoints<S>,
        saved: &mut [f64],
        stream: &mut Stream,
    ) -> [f64; LANES] {
        kernel!(self.simd, {
            self.state
                .load(conditional.laplace().0.rows, chains.chains, saved);
            self.verdicts.reshape(chains.chains, chains.sweeps);
            stream.fill_coarse_uniform(self.simd, self.verdicts.cells_mut());
            match chains.sampler {
                Sampler::Independence => {
                    self.propose_independently(chains.plain, conditional, points, stream)
                }
                Sampler::RandomWalk => self.walk(conditional, points, stream),
            }
            self.state.store(saved);
            let mut accepted = splat(self.simd, 0.0);
            for &verdict in self.verdicts.cells() {
                accepted += verdict;
            }
            (accepted / (chains.chains * chains.sweeps) as f64).to_array()
        })
    }

    /// The proposals do not depend on the state, so all are evaluated first. Each chain's columns
    /// are its state and then its proposals.
    #[inline(never)]
    fn propose_independently(
        &mut self,
        plain: bool,
        conditional: &mut dyn Conditional<S>,
        points: &mut WeightedPoints<S>,
        stream: &mut Stream,
    ) {
        kernel!(self.simd, {
            let (simd, rank) = (self.simd, conditional.laplace().0.rows);
            let (chains, sweeps) = (self.verdicts.rows, self.verdicts.width);
            let (zero, one) = (splat(simd, 0.0), splat(simd, 1.0));
            points.draw(rank, chains * (sweeps + 1), stream);
            let [state_odds, _] = &mut self.spares;
            state_odds.reshape(rank, chains);
            for (odds, &state) in state_odds.cells_mut().iter_mut().zip(self.state.cells()) {
                *odds = state.abs() / -LOGISTIC_SCALE;
            }
            state_odds.exp();
            for chain in 0..chains {
                let first = chain * (sweeps + 1);
                points.weights[(0, first)] = one;
                for k in 0..rank {
                    let odds = state_odds[(k, chain)];
                    points.weights[(0, first)] *= odds / ((odds + 1.0) * (odds + 1.0));
                    points.standard[(k, first)] = self.state[(k, chain)];
                }
            }
            conditional.evaluate(points);
            // From here on, the target's density over the proposal's.
            points.density.exp_below_highest();
            for (ratio, &proposal) in points
                .density
                .cells_mut()
                .iter_mut()
                .zip(points.weights.cells())
            {
                *ratio /= proposal;
            }
            for chain in 0..chains {
                let first = chain * (sweeps + 1);
                let mut current = points.density[(0, first)];
                for (point, verdict) in (first + 1..).zip(self.verdicts.row_mut(chain)) {
                    let proposed = points.density[(0, point)];
                    let accept = proposed.simd_gt(current * *verdict);
                    current = accept.select(proposed, current);
                    *verdict = accept.select(one, zero);
                    for k in 0..rank {
                        self.state[(k, chain)] =
                            accept.select(points.standard[(k, point)], self.state[(k, chain)]);
                    }
                }
                let weights = &mut points.weights.cells_mut()[first..=first + sweeps];
                if plain {
                    weigh_by_stays(weights, self.verdicts.row(chain), chains);
                } else {
                    weigh_by_ratios(
                        weights,
                        &points.density.cells()[first..=first + sweeps],
                        chains,
                    );
                }
            }
        });
    }

    #[inline(never)]
    fn walk(
        &mut self,
        conditional: &mut dyn Conditional<S>,
        points: &mut WeightedPoints<S>,
        stream: &mut Stream,
    ) {
        kernel!(self.simd, {
            let (simd, rank) = (self.simd, conditional.laplace().0.rows);
            let (chains, sweeps) = (self.verdicts.rows, self.verdicts.width);
            self.verdicts.ln();
            let stride = BEST_STRIDE / (rank as f64).sqrt();
            let [visited, state_density] = &mut self.spares;
            visited.reshape(rank, chains * sweeps);
            points.nodes = None;
            points.standard.reshape(rank, chains);
            points
                .standard
                .cells_mut()
                .copy_from_slice(self.state.cells());
            conditional.evaluate(points);
            std::mem::swap(state_density, &mut points.density);
            let mut normals = [0.0; LANES];
            for sweep in 0..sweeps {
                for (proposal, &state) in points
                    .standard
                    .cells_mut()
                    .iter_mut()
                    .zip(self.state.cells())
                {
                    stream.fill_normal(&mut normals);
                    *proposal = state + load(simd, &normals, 0) * stride;
                }
                conditional.evaluate(points);
                for chain in 0..chains {
                    let (proposed, current) =
                        (points.density[(0, chain)], state_density[(0, chain)]);
                    let accept = (proposed - self.verdicts[(chain, sweep)]).simd_gt(current);
                    state_density[(0, chain)] = accept.select(proposed, current);
                    self.verdicts[(chain, sweep)] =
                        accept.select(splat(simd, 1.0), splat(simd, 0.0));
                    for k in 0..rank {
                        self.state[(k, chain)] =
                            accept.select(points.standard[(k, chain)], self.state[(k, chain)]);
                        visited[(k, chain * sweeps + sweep)] = self.state[(k, chain)];
                    }
                }
            }
            std::mem::swap(visited, &mut points.standard);
            conditional.evaluate(points);
            points.weights.reshape(1, chains * sweeps);
            points
                .weights
                .cells_mut()
                .fill(splat(simd, 1.0 / (chains * sweeps) as f64));
        });
    }

    /// Turns saved effects b into v, by forward and back substitution.
    pub fn standardise(
        (mode, whitener): (&Table<S>, &Table<S>),
        factor: &Matrix,
        saved: &mut [f64],
    ) {
        let rank = mode.rows;
        for_each_state(rank, saved, |lane, state| {
            for k in 0..rank {
                state[k] = (state[k] - (0..k).map(|l| factor[(k, l)] * state[l]).sum::<f64>())
                    / factor[(k, k)];
            }
            for k in (0..rank).rev() {
                let later: f64 = (k + 1..rank)
                    .map(|l| whitener[(l, k)][lane] * state[l])
                    .sum();
                state[k] = (state[k] - mode[(k, 0)][lane] - later) / whitener[(k, k)][lane];
            }
        });
    }

    /// The inverse of [`standardise`](Self::standardise).
    pub fn unstandardise(
        (mode, whitener): (&Table<S>, &Table<S>),
        factor: &Matrix,
        saved: &mut [f64],
    ) {
        let rank = mode.rows;
        for_each_state(rank, saved, |lane, state| {
            for k in 0..rank {
                let spread: f64 = (k..rank).map(|l| whitener[(l, k)][lane] * state[l]).sum();
                state[k] = mode[(k, 0)][lane] + spread;
            }
            for k in (0..rank).rev() {
                state[k] = (0..=k).map(|l| factor[(k, l)] * state[l]).sum();
            }
        });
    }
}

/// Weighs the state and the proposals of one of `chains` by how long it stayed at each.
#[inline(always)]
fn weigh_by_stays<S: Simd>(weights: &mut [Lanes<S>], verdicts: &[Lanes<S>], chains: usize) {
    let share = 1.0 / (chains * verdicts.len()) as f64;
    let mut stay = splat(weights[0].simd, 0.0);
    for (weight, &verdict) in weights[1..].iter_mut().zip(verdicts).rev() {
        *weight = (stay + share) * verdict;
        stay = stay + share - *weight;
    }
    weights[0] = stay;
}

/// Weighs them by their chances of being the state, if their order were forgotten: (2) of
/// `docs/methods/saem.md`. That has the same mean, and less noise.
#[inline(always)]
fn weigh_by_ratios<S: Simd>(weights: &mut [Lanes<S>], ratios: &[Lanes<S>], chains: usize) {
    let mut sum = splat(ratios[0].simd, 0.0);
    for &ratio in ratios {
        sum += ratio;
    }
    let scale = splat(sum.simd, 1.0 / chains as f64) / sum;
    for (weight, &ratio) in weights.iter_mut().zip(ratios) {
        *weight = ratio * scale;
    }
}

fn for_each_state(rank: usize, saved: &mut [f64], change: impl Fn(usize, &mut [f64])) {
    let (stride, mut state) = (saved.len() / rank, vec![0.0; rank]);
    for first in 0..stride {
        (0..rank).for_each(|k| state[k] = saved[first + k * stride]);
        change(first % LANES, &mut state);
        (0..rank).for_each(|k| saved[first + k * stride] = state[k]);
    }
}
