//! The unspecified baseline: a jump at each event time.
//!
//! The logarithms of the jumps are eliminated from the gradient and the information by a Schur
//! complement: equations (6) and (7).

use super::{
    ExpectedEvents, Exposures, HazardModel, Moments, Records, Slopes,
    solver::{JumpInformation, Solver},
    sums::Block,
    ties::Spared,
};
use crate::{
    Frame, Ties,
    estimands::{CurveShape, HazardSlopes},
    numerics::{
        lanes::{self, LANES},
        linalg::{Matrix, Vector},
    },
    risk_sets::{FollowUp, RiskSets, baseline_table, breslow_jumps},
    sample::Sample,
};

/// The most that a jump's logarithm may fall and rise in one step. Newton's method overshoots a
/// jump that is far too small.
const LONGEST_STEPS: [f64; 2] = [-2.0, 1.5];

/// The guess at the hazard before the first entry counts as this many events, which leaves that
/// hazard free by a factor of about four each way.
const GUESS_EVENTS: f64 = 0.5;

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
            let [fall, rise] = LONGEST_STEPS;
            logs.iter_mut()
                .zip(step)
                .for_each(|(log, step)| *log += fraction * step.clamp(fall, rise));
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
    cumulated: Vec<f64>,
    spared: Spared,
    /// The jumps that are the hazard before the first entry, with the exposure of each one's guess.
    unseen: Vec<(usize, f64)>,

    /// By row: exp(x·β).
    risks: Vec<f64>,
    /// By row: the sum of the jumps while it is at risk.
    hazards: Vec<f64>,
    /// Puts the log-likelihood on the scale of the partial likelihood.
    constant: f64,
    /// It has one block, with a spell for each row of `sets`.
    exposures: Exposures,
    /// By event time: the diagonal of the jumps' complete information.
    diagonal: Vec<f64>,
    /// By event time: the jumps' own gradient, then their information with each parameter.
    sides: Vec<Vec<f64>>,
    solver: Solver,
}

impl Breslow {
    pub fn load(&mut self, records: &Records<'_>, ties: Ties) {
        let (rows, strata) = (&records.rows, records.sample.strata.len());
        self.sets.arrange(FollowUp {
            start: (!rows.start.is_empty()).then_some(&rows.start),
            time: &rows.time,
            event: &rows.events,
            strata: (strata > 1).then_some((&records.strata, strata)),
        });
        self.exposures.load(records);
        self.exposures.blocks.resize_with(1, Block::default);
        let block = &mut self.exposures.blocks[0];
        block.spells.rows.clone_from(&self.sets.order);
        block.spells.factors.clear();
        if !rows.multipliers.is_empty() {
            self.sets.sort(&rows.multipliers, &mut block.spells.factors);
        }
        block.gather(records);
        self.events = self
            .sets
            .events
            .iter()
            .map(|&events| f64::from(events))
            .collect();
        self.unseen.clear();
        let mut guessed = 0.0;
        for &(stratum, guess) in &records.unseen {
            let time = self.sets.strata[stratum].times.start;
            self.events[time] = GUESS_EVENTS;
            self.unseen.push((time, GUESS_EVENTS / guess));
            guessed += GUESS_EVENTS * libm::log(guess);
        }
        let tied = self.events.iter().filter(|&&events| events > 1.0);
        self.constant = lanes::sum(&self.events)
            - tied.map(|&events| events * libm::log(events)).sum::<f64>()
            - guessed;
        self.spared = match ties {
            Ties::Efron if self.sets.tied_events() && records.gaps.is_empty() => {
                Spared::new(&self.sets)
            }
            _ => Spared::default(),
        };
        self.hazards.resize(rows.time.len(), 0.0);
    }

    /// For each event time, its jump times the sum over those at risk of exp(x·β)·weight.
    #[inline(always)]
    fn sum_hazards(&self, weight: impl Fn(usize, usize) -> f64, sums: &mut Vec<f64>) {
        let slots = &self.exposures.blocks[0].slots;
        sums.resize(self.events.len(), 0.0);
        let risk = |row: usize| self.risks[row] * weight(row, slots[row] as usize);
        self.sets.sum_at_risk(risk, sums);
        for &time in &self.spared.times {
            let spared = |row: usize| self.spared.shares[row] * risk(row);
            sums[time] -= self.sets.event_rows(time).map(spared).sum::<f64>();
        }
        sums.iter_mut()
            .zip(&self.jumps)
            .for_each(|(sum, jump)| *sum *= jump);
    }

    /// Adds the guesses' part of those sums.
    fn add_guesses(&self, sums: &mut [f64]) {
        for &(time, exposure) in &self.unseen {
            sums[time] += exposure * self.jumps[time];
        }
    }

    /// Replaces `solutions` by K⁻¹ times each of `sides`.
    fn solve(&mut self, moments: Moments<'_>, sides: &[Vec<f64>], solutions: &mut Vec<Vec<f64>>) {
        let matrix = JumpInformation {
            diagonal: &self.diagonal,
            sets: &self.sets,
            spared: &self.spared,
            slots: &self.exposures.blocks[0].slots,
            risks: &self.risks,
            jumps: &self.jumps,
            batches: &self.exposures.batches,
            added: self.exposures.added,
            factors: moments.factors,
            within: moments.within,
        };
        self.solver.solve(&matrix, sides, solutions);
    }

    fn right_sides(&self, moments: Moments<'_>, sides: &mut [Vec<f64>]) {
        let (gradient, sides) = sides.split_at_mut(1);
        self.sum_hazards(|_, slot| moments.weights[slot], &mut gradient[0]);
        self.add_guesses(&mut gradient[0]);
        gradient[0]
            .iter_mut()
            .zip(&self.events)
            .for_each(|(side, events)| *side = events - *side);
        let Exposures {
            blocks,
            batches,
            added,
            loadings,
            slopes,
            ..
        } = &self.exposures;
        let (fixed, random) = sides.split_at_mut(loadings.len());
        let columns = fixed.iter_mut().zip(&blocks[0].covariates).zip(loadings);
        for (j, ((side, x), loadings)) in columns.enumerate() {
            let mut missing = vec![0.0; moments.weights.len()];
            let pairs = batches
                .iter()
                .flat_map(|batch| moments.factors.iter().map(move |factor| (batch, factor)));
            for ((batch, factor), loading) in pairs.zip(loadings.as_chunks::<LANES>().0) {
                batch
                    .clone()
                    .for_each(|slot| missing[slot] += factor[slot] * loading[slot % LANES]);
            }
            let subtracted = batches
                .get(*added)
                .map_or(missing.len(), |batch| batch.start);
            missing[subtracted..]
                .iter_mut()
                .for_each(|value| *value = -*value);
            if !moments.within.is_empty() {
                moments.within.add_to(&slopes[j], &mut missing);
            }
            self.sum_hazards(
                |row, slot| moments.plain_weights[slot] * x[row] - missing[slot],
                side,
            );
        }
        for (side, cross) in random.iter_mut().zip(moments.cross) {
            self.sum_hazards(|_, slot| cross[slot], side);
        }
    }
}

impl HazardModel for Breslow {
    fn start(&self) -> (Vec<f64>, Vec<f64>) {
        let (mut at_risk, multipliers) = (
            vec![0.0; self.events.len()],
            &self.exposures.blocks[0].spells.factors,
        );
        self.sets.sum_at_risk(
            |row| multipliers.get(row).copied().unwrap_or(1.0),
            &mut at_risk,
        );
        self.unseen
            .iter()
            .for_each(|&(time, exposure)| at_risk[time] = exposure);
        let mut logs: Vec<f64> = breslow_jumps(&self.events, &at_risk).collect();
        lanes::ln_in_place(&mut logs);
        (vec![0.0; self.exposures.coefficients()], logs)
    }

    fn expose(&mut self, parameters: &[f64], log_jumps: &[f64]) -> f64 {
        log_jumps.clone_into(&mut self.jumps);
        lanes::exp_in_place(&mut self.jumps);
        self.cumulated.clone_from(&self.jumps);
        self.sets
            .sum_while_at_risk(&mut self.cumulated, &mut self.hazards);
        for &time in &self.spared.times {
            let rows = self.sets.event_rows(time);
            lanes::add_scaled(
                &mut self.hazards[rows.clone()],
                -self.jumps[time],
                &self.spared.shares[rows],
            );
        }
        let predictors = self.exposures.predict(parameters);
        let spells = &mut self.exposures.blocks[0].spells;
        spells.exponentiate(&[]);
        self.risks.clone_from(&spells.values);
        spells
            .values
            .iter_mut()
            .zip(&self.hazards)
            .for_each(|(value, hazard)| *value *= hazard);
        let guesses = self
            .unseen
            .iter()
            .map(|&(time, exposure)| exposure * self.jumps[time]);
        predictors + lanes::dot(&self.events, log_jumps) + self.constant - guesses.sum::<f64>()
    }

    fn exposures(&mut self) -> &[f64] {
        self.exposures.by_slot()
    }

    fn expected_events(&self) -> Vec<ExpectedEvents> {
        let (mut blocks, numbered) = (
            self.exposures.expected_events(),
            (0..).zip(&self.sets.strata),
        );
        let strata =
            numbered.flat_map(|(number, stratum)| stratum.rows.clone().map(move |_| number));
        blocks[0].strata.extend(strata);
        blocks
    }

    fn differentiate(
        &mut self,
        moments: Moments<'_>,
        gradient: &mut Vector,
        information: &mut Matrix,
        jumps: &mut Jumps,
    ) {
        let coefficients = self.exposures.coefficients();
        self.exposures
            .differentiate(coefficients, Some(moments), gradient, information);
        let (mut diagonal, mut sides) = (
            std::mem::take(&mut self.diagonal),
            std::mem::take(&mut self.sides),
        );
        sides.resize(1 + gradient.len(), Vec::new());
        self.sum_hazards(|_, slot| moments.plain_weights[slot], &mut diagonal);
        self.add_guesses(&mut diagonal);
        if self.exposures.added < self.exposures.batches.len() {
            // It is a difference of large sums, and can be negative far from the top, where it equals the events.
            diagonal
                .iter_mut()
                .zip(&self.events)
                .for_each(|(entry, events)| *entry = entry.max(*events));
        }
        self.right_sides(moments, &mut sides);

        self.diagonal = diagonal;
        let solutions = &mut jumps.directions;
        self.solve(moments, &sides, solutions);
        jumps.gain = lanes::dot(&sides[0], &solutions[0]) / 2.0;
        for (j, side) in sides[1..].iter().enumerate() {
            gradient[j] -= lanes::dot(side, &solutions[0]);
            for k in 0..=j {
                information[(j, k)] -= lanes::dot(side, &solutions[k + 1]);
            }
        }
        self.sides = sides;
    }

    fn shape(&self, stratum: usize) -> CurveShape<'_> {
        CurveShape::Steps(&self.sets.times[self.sets.strata[stratum].times.clone()])
    }

    fn cumulative_hazards(&self, _: &[f64], stratum: usize, times: &[f64]) -> Vec<f64> {
        let (mut ahead, mut sum) = (self.sets.strata[stratum].times.clone().peekable(), 0.0);
        let until = |&time: &f64| {
            while let Some(passed) = ahead.next_if(|&jump| self.sets.times[jump] <= time) {
                sum += self.jumps[passed];
            }
            sum
        };
        times.iter().map(until).collect()
    }

    fn carry_back(
        &mut self,
        _: &[f64],
        (jumps, moments): (&Jumps, Moments<'_>),
        baseline: &[HazardSlopes],
        slopes: &mut Slopes,
    ) {
        let mut in_logs = Vec::with_capacity(self.jumps.len());
        for (stratum, in_hazards) in self.sets.strata.iter().zip(baseline) {
            let own = stratum.times.clone();
            let in_jumps = in_hazards.in_jumps(&self.sets.times[own.clone()]);
            in_logs.extend(
                in_jumps
                    .iter()
                    .zip(&self.jumps[own.clone()])
                    .map(|(slope, jump)| slope * jump),
            );
            slopes.levels.push(lanes::sum(&in_logs[own]));
        }
        for (slope, fall) in slopes.parameters.iter_mut().zip(&jumps.directions[1..]) {
            *slope -= lanes::dot(fall, &in_logs);
        }
        let (sides, mut solutions) = ([in_logs], Vec::new());
        self.solve(moments, &sides, &mut solutions);
        slopes.jumps_variance = lanes::dot(&sides[0], &solutions[0]);
    }

    fn table(&self, parameters: &[f64], log_jumps: &[f64], sample: &Sample, data: &Frame) -> Frame {
        let jumps = log_jumps.iter().map(|&log| libm::exp(log)).collect();
        baseline_table(&self.sets, jumps, parameters, sample, data)
    }
}
