//! Solving with the information K of the logarithms of an unspecified baseline's jumps.
//!
//! K is dense: a diagonal, less Jᵀ·Cov(exp η | data)·J with J the derivatives of the exposures. But
//! multiplying by it takes two passes over the rows, so conjugate gradients, preconditioned by the
//! diagonal, solve with it in linear time. Equation (7).

use std::ops::Range;

use super::ties::Spared;
use crate::{numerics::lanes::*, risk_sets::RiskSets};

/// Conjugate gradients stop at this relative residual; the information is off by its square.
const RESIDUAL: f64 = 1e-4;
/// They take about ten; this only ends a search on a matrix that is not positive definite.
const MOST_PASSES: usize = 200;

/// Right sides solved at once. Most models have no more, and wider vectors would leave the cache.
const SIDES: usize = 4;
type Sides<S> = fearless_simd::f64x4<S>;
type Cell = [f64; SIDES];

/// K.
pub(super) struct JumpInformation<'a> {
    /// By event time: the complete information.
    pub diagonal: &'a [f64],
    pub sets: &'a RiskSets,
    pub spared: &'a Spared,
    /// By row.
    pub slots: &'a [u32],
    /// By row: exp(x·β).
    pub risks: &'a [f64],
    pub jumps: &'a [f64],
    pub batches: &'a [Range<usize>],
    /// How many of those, the first, add to the log-likelihood.
    pub added: usize,
    /// As in [`Moments`](super::Moments).
    pub factors: &'a [Vec<f64>],
    pub within: &'a super::Within,
}

#[derive(Debug, Default)]
pub(super) struct Solver {
    /// By event time.
    solution: Vec<Cell>,
    residual: Vec<Cell>,
    direction: Vec<Cell>,
    reciprocals: Vec<f64>,
    /// By event time: running sums, forwards and then backwards.
    sums: Vec<Cell>,
    entering: Vec<Cell>,
    /// By slot: J times the direction, and the covariance times that.
    changes: Vec<Cell>,
    covaried: Vec<Cell>,
}

#[inline(always)]
fn get<S: Simd>(simd: S, cell: &Cell) -> Sides<S> {
    Sides::load_array_ref(simd, cell)
}

#[inline(always)]
fn add<S: Simd>(cell: &mut Cell, value: Sides<S>) {
    *cell = (get(value.simd, cell) + value).to_array();
}

fn zero(cells: &mut Vec<Cell>, length: usize) {
    cells.clear();
    cells.resize(length, [0.0; SIDES]);
}

impl Solver {
    /// Replaces `solutions` by K⁻¹ times each of `sides`.
    pub fn solve(
        &mut self,
        matrix: &JumpInformation<'_>,
        sides: &[Vec<f64>],
        solutions: &mut Vec<Vec<f64>>,
    ) {
        self.reciprocals.clear();
        self.reciprocals
            .extend(matrix.diagonal.iter().map(|diagonal| 1.0 / diagonal));
        solutions.resize(sides.len(), Vec::new());
        solutions.iter_mut().for_each(Vec::clear);
        if matrix.factors.is_empty() {
            for (solution, side) in solutions.iter_mut().zip(sides) {
                solution.extend(
                    side.iter()
                        .zip(&self.reciprocals)
                        .map(|(value, reciprocal)| value * reciprocal),
                );
            }
            return;
        }
        for (sides, solutions) in sides.chunks(SIDES).zip(solutions.chunks_mut(SIDES)) {
            let lanes: [&[f64]; SIDES] = std::array::from_fn(|lane| &sides[lane % sides.len()][..]);
            self.residual.clear();
            self.residual
                .extend((0..matrix.jumps.len()).map(|time| lanes.map(|side| side[time])));
            crate::vectorised!(simd => self.iterate(simd, matrix));
            for (lane, solution) in solutions.iter_mut().enumerate() {
                solution.extend(self.solution.iter().map(|cell| cell[lane]));
            }
        }
    }

    #[inline(always)]
    fn iterate<S: Simd>(&mut self, simd: S, matrix: &JumpInformation<'_>) {
        let (times, none) = (matrix.jumps.len(), Sides::splat(simd, 0.0));
        zero(&mut self.solution, times);
        zero(&mut self.direction, times);
        self.sums.resize(times + 1, [0.0; SIDES]);
        let mut size = none;
        for (residual, &reciprocal) in self.residual.iter().zip(&self.reciprocals) {
            size += get(simd, residual) * get(simd, residual) * reciprocal;
        }
        let (enough, mut length, mut keep) = (size * (RESIDUAL * RESIDUAL), none, none);
        for _ in 0..MOST_PASSES {
            let curvature = self.turn(simd, matrix, length, keep) - self.covary(simd, matrix);
            self.sum_at_risk(simd, matrix);
            let going = size.simd_gt(enough) & curvature.simd_gt(0.0);
            length = going.select(size / curvature, none);
            let previous = std::mem::replace(&mut size, none);
            let by_time = self
                .residual
                .iter_mut()
                .zip(&self.direction)
                .zip(&self.sums);
            let factors = matrix
                .diagonal
                .iter()
                .zip(matrix.jumps)
                .zip(&self.reciprocals);
            for (((residual, direction), sum), ((&diagonal, &jump), &reciprocal)) in
                by_time.zip(factors)
            {
                add(
                    residual,
                    (get(simd, sum) * jump - get(simd, direction) * diagonal) * length,
                );
                size += get(simd, residual) * get(simd, residual) * reciprocal;
            }
            keep = going.select(size / previous, none);
            if (going & size.simd_gt(enough)).all_false() {
                break;
            }
        }
        for (solution, direction) in self.solution.iter_mut().zip(&self.direction) {
            add(solution, get(simd, direction) * length);
        }
    }

    /// Moves `length` along the old direction, takes the new one, and fills `changes`. Returns the
    /// diagonal's curvature along it.
    #[inline(always)]
    fn turn<S: Simd>(
        &mut self,
        simd: S,
        matrix: &JumpInformation<'_>,
        length: Sides<S>,
        keep: Sides<S>,
    ) -> Sides<S> {
        let (sets, mut curvature) = (matrix.sets, Sides::splat(simd, 0.0));
        zero(&mut self.changes, matrix.factors[0].len());
        for stratum in &sets.strata {
            let (times, rows, mut sum) = (
                || stratum.times.clone(),
                || stratum.rows.clone(),
                Sides::splat(simd, 0.0),
            );
            self.sums[stratum.times.start] = [0.0; SIDES];
            let written = self.solution[times()]
                .iter_mut()
                .zip(&mut self.direction[times()])
                .zip(&mut self.sums[stratum.times.start + 1..]);
            let factors = matrix.diagonal[times()].iter().zip(&matrix.jumps[times()]);
            let read = self.residual[times()]
                .iter()
                .zip(&self.reciprocals[times()])
                .zip(factors);
            for (
                ((solution, direction), cumulative),
                ((residual, &reciprocal), (&diagonal, &jump)),
            ) in written.zip(read)
            {
                add(solution, get(simd, direction) * length);
                let turned = get(simd, residual) * reciprocal + get(simd, direction) * keep;
                curvature += turned * turned * diagonal;
                sum += turned * jump;
                (*direction, *cumulative) = (turned.to_array(), sum.to_array());
            }
            let (sums, changes) = (&self.sums[..], &mut self.changes[..]);
            let spells = sets.entry[rows()].iter().zip(&sets.exit[rows()]);
            for (((&entry, &exit), &slot), &risk) in
                spells.zip(&matrix.slots[rows()]).zip(&matrix.risks[rows()])
            {
                add(
                    &mut changes[slot as usize],
                    (get(simd, &sums[exit as usize]) - get(simd, &sums[entry as usize])) * risk,
                );
            }
        }
        for &time in &matrix.spared.times {
            let spared = get(simd, &self.direction[time]) * -matrix.jumps[time];
            for row in sets.event_rows(time) {
                add(
                    &mut self.changes[matrix.slots[row] as usize],
                    spared * (matrix.spared.shares[row] * matrix.risks[row]),
                );
            }
        }
        curvature
    }

    /// Fills `covaried`, and returns its product with `changes`.
    #[inline(always)]
    fn covary<S: Simd>(&mut self, simd: S, matrix: &JumpInformation<'_>) -> Sides<S> {
        let mut curvature = Sides::splat(simd, 0.0);
        zero(&mut self.covaried, matrix.factors[0].len());
        if !matrix.within.is_empty() {
            matrix.within.add_product(&self.changes, &mut self.covaried);
            for (covaried, change) in self.covaried.iter().zip(&self.changes) {
                curvature += get(simd, change) * get(simd, covaried);
            }
        }
        for (number, batch) in matrix.batches.iter().enumerate() {
            let sign = if number < matrix.added { 1.0 } else { -1.0 };
            for factor in matrix.factors {
                let factor = factor[batch.clone()].as_chunks::<LANES>().0;
                let mut loadings = [Sides::splat(simd, 0.0); LANES];
                for (factor, changes) in factor
                    .iter()
                    .zip(self.changes[batch.clone()].as_chunks::<LANES>().0)
                {
                    for lane in 0..LANES {
                        loadings[lane] += get(simd, &changes[lane]) * factor[lane];
                    }
                }
                for loading in &mut loadings {
                    curvature += *loading * *loading * sign;
                    *loading *= sign;
                }
                for (factor, covaried) in factor
                    .iter()
                    .zip(self.covaried[batch.clone()].as_chunks_mut::<LANES>().0)
                {
                    for lane in 0..LANES {
                        add(&mut covaried[lane], loadings[lane] * factor[lane]);
                    }
                }
            }
        }
        curvature
    }

    /// Fills `sums` with the sum of exp(x·β) times `covaried` over those at risk.
    #[inline(always)]
    fn sum_at_risk<S: Simd>(&mut self, simd: S, matrix: &JumpInformation<'_>) {
        let (sets, sums, covaried) = (matrix.sets, &mut self.sums[..], &self.covaried[..]);
        zero(
            &mut self.entering,
            if sets.late_entry { sums.len() } else { 0 },
        );
        for stratum in &sets.strata {
            let (mut sum, rows) = (Sides::splat(simd, 0.0), || stratum.rows.clone());
            let by_row = || matrix.slots[rows()].iter().zip(&matrix.risks[rows()]);
            // Going back in time, the last write to each time has everyone who has not yet left.
            for (&exit, (&slot, &risk)) in sets.exit[rows()].iter().zip(by_row()).rev() {
                if exit as usize == stratum.times.start {
                    break;
                }
                sum += get(simd, &covaried[slot as usize]) * risk;
                sums[exit as usize - 1] = sum.to_array();
            }
            if sets.late_entry {
                for (&entry, (&slot, &risk)) in sets.entry[rows()].iter().zip(by_row()) {
                    add(
                        &mut self.entering[entry as usize],
                        get(simd, &covaried[slot as usize]) * risk,
                    );
                }
                let mut absent = Sides::splat(simd, 0.0);
                for time in stratum.times.clone().rev() {
                    absent -= get(simd, &self.entering[time + 1]);
                    add(&mut sums[time], absent);
                }
            }
        }
        for &time in &matrix.spared.times {
            let mut sum = Sides::splat(simd, 0.0);
            for row in sets.event_rows(time) {
                let spared = matrix.spared.shares[row] * matrix.risks[row];
                sum += get(simd, &covaried[matrix.slots[row] as usize]) * spared;
            }
            add(&mut sums[time], -sum);
        }
    }
}
