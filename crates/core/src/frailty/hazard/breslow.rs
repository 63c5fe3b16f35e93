//! The unspecified baseline: a jump at each event time.
//!
//! The logarithms of the jumps are eliminated from the gradient and the information by a Schur
//! complement. Their own information K is dense, but multiplying by it takes two passes over the
//! rows, so conjugate gradients solve with it in linear time, for four right sides at once.

use super::{Hazard, Terms};
use crate::{
    Frame,
    cox::{RiskSets, baseline_table},
    frailty::{effects::Integral, layout::Layout},
    numerics::{
        lanes::{self, *},
        linalg::{Matrix, Vector},
    },
    sample::Sample,
};

/// Conjugate gradients stop at this relative residual; the information is off by its square.
const RESIDUAL: f64 = 1e-4;
const MOST_PASSES: usize = 200;

/// Most models have no more right sides than this, and wider vectors would leave the cache.
const SIDES: usize = 4;
type Sides<S> = fearless_simd::f64x4<S>;

/// The logarithms of the jumps at some parameters, and how their best values differ nearby.
/// A parametric baseline has none.
#[derive(Clone, Debug, Default)]
pub struct Jumps {
    pub parameters: Vec<f64>,
    pub logs: Vec<f64>,
    /// Newton's step with the parameters held; then the fall for a unit rise in each parameter.
    directions: Vec<Vec<f64>>,
    /// What that step would add to the log-likelihood.
    pub gain: f64,
}

impl Jumps {
    /// Jumps that stay as they are, whatever the parameters.
    pub fn still(logs: Vec<f64>) -> Self {
        Self {
            logs,
            ..Self::default()
        }
    }

    /// The logarithms after `fraction` of Newton's step and a move to `parameters`.
    pub fn moved(&self, fraction: f64, parameters: &[f64]) -> Vec<f64> {
        let mut logs = self.logs.clone();
        if let Some((step, falls)) = self.directions.split_first() {
            // Newton overshoots a jump that is far too small.
            logs.iter_mut()
                .zip(step)
                .for_each(|(log, step)| *log += fraction * step.clamp(-2.0, 1.5));
            for ((fall, from), to) in falls.iter().zip(&self.parameters).zip(parameters) {
                lanes::add_scaled(&mut logs, from - to, fall);
            }
        }
        logs
    }
}

#[derive(Debug, Default)]
pub struct Breslow {
    sets: RiskSets,
    /// By event time.
    events: Vec<f64>,
    jumps: Vec<f64>,
    /// By event time: the diagonal of the complete information.
    diagonal: Vec<f64>,
    /// By row: exp(x·β).
    risks: Vec<f64>,
    /// Puts the log-likelihood on the scale of the partial likelihood.
    constant: f64,
    terms: Terms,
    by_time: Vec<f64>,
    by_row: Vec<f64>,
}

impl Breslow {
    pub fn load(&mut self, sample: &Sample, layout: &Layout) {
        self.sets.arrange(sample.into());
        self.sets.sort(&layout.slots, &mut self.terms.slots);
        let covariates = sample.fixed.columns();
        self.terms.columns.resize(covariates.len(), Vec::new());
        covariates
            .iter()
            .zip(&mut self.terms.columns)
            .for_each(|(x, column)| self.sets.sort(x, column));
        self.terms.event_sums = covariates
            .iter()
            .map(|x| lanes::dot(x, &sample.status))
            .collect();
        self.events = self
            .sets
            .events
            .iter()
            .map(|&events| f64::from(events))
            .collect();
        let tied = self.events.iter().filter(|&&events| events > 1.0);
        self.constant =
            sample.events as f64 - tied.map(|&events| events * libm::log(events)).sum::<f64>();
        self.by_row.resize(sample.len(), 0.0);
    }

    /// For each event time, its jump times the sum over those at risk of exp(x·β)·weight.
    fn expected_events(&self, weights: &[f64]) -> Vec<f64> {
        let mut sums = vec![0.0; self.events.len()];
        self.sets.sum_at_risk(
            |row| self.risks[row] * weights[self.terms.slots[row] as usize],
            &mut sums,
        );
        sums.iter_mut()
            .zip(&self.jumps)
            .for_each(|(sum, jump)| *sum *= jump);
        sums
    }

    /// [`expected_events`](Self::expected_events) for four weights, by slot, at once.
    #[inline(always)]
    fn spread<S: Simd>(&self, simd: S, by_slot: &[Sides<S>], by_time: &mut [Sides<S>]) {
        let (sets, zero) = (&self.sets, Sides::splat(simd, 0.0));
        for stratum in &sets.strata {
            let (mut sum, rows) = (zero, stratum.rows.clone());
            let rows = sets.exit[rows.clone()]
                .iter()
                .zip(&self.terms.slots[rows.clone()])
                .zip(&self.risks[rows]);
            // Going back in time, the last write to each time has everyone who has not yet left.
            for ((&exit, &slot), &risk) in rows.rev() {
                if exit as usize == stratum.times.start {
                    break;
                }
                sum += by_slot[slot as usize] * risk;
                by_time[exit as usize - 1] = sum;
            }
        }
        if sets.late_entry {
            let mut entering = vec![zero; by_time.len() + 1];
            for stratum in &sets.strata {
                for row in stratum
                    .rows
                    .clone()
                    .filter(|&row| sets.entry[row] as usize > stratum.times.start)
                {
                    entering[sets.entry[row] as usize] +=
                        by_slot[self.terms.slots[row] as usize] * self.risks[row];
                }
                let mut absent = zero;
                for time in stratum.times.clone().rev() {
                    absent += entering[time + 1];
                    by_time[time] -= absent;
                }
            }
        }
        for (sum, &jump) in by_time.iter_mut().zip(&self.jumps) {
            *sum *= jump;
        }
    }

    /// The change in each exposure when the logarithms of the jumps change by `by_time`.
    #[inline(always)]
    fn collect<S: Simd>(
        &self,
        simd: S,
        by_time: &[Sides<S>],
        cumulative: &mut [Sides<S>],
        by_slot: &mut [Sides<S>],
    ) {
        let (sets, zero) = (&self.sets, Sides::splat(simd, 0.0));
        by_slot.fill(zero);
        for stratum in &sets.strata {
            let mut sum = zero;
            cumulative[stratum.times.start] = zero;
            for time in stratum.times.clone() {
                sum += by_time[time] * self.jumps[time];
                cumulative[time + 1] = sum;
            }
            let rows = stratum.rows.clone();
            let spells = sets.entry[rows.clone()]
                .iter()
                .zip(&sets.exit[rows.clone()]);
            for (((&entry, &exit), &slot), &risk) in spells
                .zip(&self.terms.slots[rows.clone()])
                .zip(&self.risks[rows])
            {
                by_slot[slot as usize] +=
                    (cumulative[exit as usize] - cumulative[entry as usize]) * risk;
            }
        }
    }

    /// The information between the jumps and each parameter, after the jumps' own gradient.
    fn right_sides(&self, layout: &Layout, integral: &Integral) -> Vec<Vec<f64>> {
        let expected = self.expected_events(&integral.weights);
        let mut sides = vec![
            self.events
                .iter()
                .zip(expected)
                .map(|(events, expected)| events - expected)
                .collect(),
        ];
        for (x, slopes) in self.terms.columns.iter().zip(&self.terms.slopes) {
            let mut missing = vec![0.0; layout.len()];
            for (factor, batch) in integral
                .factors
                .iter()
                .flat_map(|factor| layout.batches.iter().map(move |batch| (factor, batch)))
            {
                let mut loading = [0.0; LANES];
                batch
                    .clone()
                    .for_each(|slot| loading[slot % LANES] += factor[slot] * slopes[slot]);
                batch
                    .clone()
                    .for_each(|slot| missing[slot] += factor[slot] * loading[slot % LANES]);
            }
            let mut side = vec![0.0; self.events.len()];
            let value = |row: usize| {
                let slot = self.terms.slots[row] as usize;
                self.risks[row] * (integral.plain_weights[slot] * x[row] - missing[slot])
            };
            self.sets.sum_at_risk(value, &mut side);
            side.iter_mut()
                .zip(&self.jumps)
                .for_each(|(sum, jump)| *sum *= jump);
            sides.push(side);
        }
        sides.extend(
            integral
                .cross
                .iter()
                .map(|cross| self.expected_events(cross)),
        );
        sides
    }

    /// K⁻¹ times up to four right sides, preconditioned by the complete information.
    #[inline(always)]
    fn solve<S: Simd>(
        &self,
        simd: S,
        layout: &Layout,
        integral: &Integral,
        sides: &[Vec<f64>],
        solutions: &mut [Vec<f64>],
    ) {
        let (times, zero) = (self.events.len(), Sides::splat(simd, 0.0));
        let reciprocals: Vec<f64> = self
            .diagonal
            .iter()
            .map(|diagonal| 1.0 / diagonal)
            .collect();
        let [mut solution, mut residual, mut direction, mut image] =
            [(); 4].map(|()| vec![zero; times + 1]);
        let (mut changes, mut covaried) = (vec![zero; layout.len()], vec![zero; layout.len()]);
        for (lane, side) in sides.iter().enumerate() {
            residual
                .iter_mut()
                .zip(side)
                .for_each(|(cell, &value)| cell[lane] = value);
        }
        let mut size = zero;
        for ((direction, &residual), &reciprocal) in
            direction.iter_mut().zip(&residual).zip(&reciprocals)
        {
            *direction = residual * reciprocal;
            size += *direction * residual;
        }
        let enough = size * (RESIDUAL * RESIDUAL);
        for _ in 0..MOST_PASSES {
            self.collect(simd, &direction, &mut image, &mut changes);
            covary(simd, layout, integral, &changes, &mut covaried);
            self.spread(simd, &covaried, &mut image[..times]);
            let mut curvature = zero;
            for ((image, &direction), &diagonal) in
                image.iter_mut().zip(&direction).zip(&self.diagonal)
            {
                *image = direction * diagonal - *image;
                curvature += *image * direction;
            }
            let going = size.simd_gt(enough) & curvature.simd_gt(0.0);
            let (length, previous) = (going.select(size / curvature, zero), size);
            size = zero;
            for ((residual, &image), &reciprocal) in
                residual.iter_mut().zip(&image).zip(&reciprocals)
            {
                *residual -= image * length;
                size += *residual * *residual * reciprocal;
            }
            let keep = going.select(size / previous, zero);
            for (((solution, direction), &residual), &reciprocal) in solution
                .iter_mut()
                .zip(&mut direction)
                .zip(&residual)
                .zip(&reciprocals)
            {
                *solution += *direction * length;
                *direction = residual * reciprocal + *direction * keep;
            }
            if (going & size.simd_gt(enough)).all_false() {
                break;
            }
        }
        for (lane, column) in solutions.iter_mut().enumerate() {
            column.clear();
            column.extend(solution[..times].iter().map(|cell| cell[lane]));
        }
    }
}

/// Multiplies each cluster's `changes` by its Cov(exp η | data).
#[inline(always)]
fn covary<S: Simd>(
    simd: S,
    layout: &Layout,
    integral: &Integral,
    changes: &[Sides<S>],
    covaried: &mut [Sides<S>],
) {
    covaried.fill(Sides::splat(simd, 0.0));
    for batch in &layout.batches {
        for factor in &integral.factors {
            let factor = factor[batch.clone()].as_chunks::<LANES>().0;
            let mut loadings = [Sides::splat(simd, 0.0); LANES];
            for (factor, changes) in factor
                .iter()
                .zip(changes[batch.clone()].as_chunks::<LANES>().0)
            {
                for lane in 0..LANES {
                    loadings[lane] += changes[lane] * factor[lane];
                }
            }
            for (factor, covaried) in factor
                .iter()
                .zip(covaried[batch.clone()].as_chunks_mut::<LANES>().0)
            {
                for lane in 0..LANES {
                    covaried[lane] += loadings[lane] * factor[lane];
                }
            }
        }
    }
}

impl Hazard for Breslow {
    fn start(&self) -> (Vec<f64>, Vec<f64>) {
        let mut logs = vec![0.0; self.events.len()];
        self.sets.sum_at_risk(|_| 1.0, &mut logs);
        logs.iter_mut()
            .zip(&self.events)
            .for_each(|(at_risk, events)| *at_risk = events / *at_risk);
        lanes::ln_in_place(&mut logs);
        (vec![0.0; self.terms.columns.len()], logs)
    }

    fn terms(&mut self) -> &mut Terms {
        &mut self.terms
    }

    fn expose(&mut self, parameters: &[f64], log_jumps: &[f64]) -> f64 {
        log_jumps.clone_into(&mut self.jumps);
        lanes::exp_in_place(&mut self.jumps);
        self.by_time.clone_from(&self.jumps);
        self.sets
            .sum_while_at_risk(&mut self.by_time, &mut self.by_row);
        self.terms.exponentiate(parameters);
        self.risks.clone_from(&self.terms.values);
        self.terms
            .values
            .iter_mut()
            .zip(&self.by_row)
            .for_each(|(value, hazard)| *value *= hazard);
        lanes::dot(&self.terms.event_sums, parameters)
            + lanes::dot(&self.events, log_jumps)
            + self.constant
    }

    fn finish(
        &mut self,
        layout: &Layout,
        integral: &Integral,
        gradient: &mut Vector,
        information: &mut Matrix,
        jumps: &mut Jumps,
    ) {
        self.diagonal = self.expected_events(&integral.plain_weights);
        let sides = self.right_sides(layout, integral);
        let solutions = &mut jumps.directions;
        solutions.clone_from(&sides);
        for (sides, solutions) in sides.chunks(SIDES).zip(solutions.chunks_mut(SIDES)) {
            if integral.factors.is_empty() {
                solutions
                    .iter_mut()
                    .flat_map(|column| column.iter_mut().zip(&self.diagonal))
                    .for_each(|(value, diagonal)| *value /= diagonal);
            } else {
                crate::vectorised!(simd => self.solve(simd, layout, integral, sides, solutions));
            }
        }
        jumps.gain = lanes::dot(&sides[0], &solutions[0]) / 2.0;
        for (j, side) in sides[1..].iter().enumerate() {
            gradient[j] -= lanes::dot(side, &solutions[0]);
            for k in 0..=j {
                information[(j, k)] -= lanes::dot(side, &solutions[k + 1]);
            }
        }
    }

    fn table(&self, parameters: &[f64], log_jumps: &[f64], sample: &Sample, data: &Frame) -> Frame {
        let jumps = log_jumps.iter().map(|&log| libm::exp(log)).collect();
        baseline_table(&self.sets, jumps, parameters, sample, data)
    }
}
