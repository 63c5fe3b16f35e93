//! The likelihood of Detais and Dupuy, which `sieve` and `npmle` maximise on different grids.
//!
//! A subject contributes Σₖ eₖ πₖ(W) (r λₖ(T))^Δ exp(−r Λₖ(T)), where r = exp(β′X) and the
//! *evidence* eₖ is the probability of its record if it were in stratum k. Each term's share of the
//! sum is the *posterior* Qₖ. Equations are those of `docs/methods/sieve.md`; this is (1).

mod derivatives;
mod e_step;
mod em;
mod information;
mod newton;
mod outcome;
mod scant;
mod shared_frailty;
mod smoothing;
#[cfg(test)]
mod tests;

use e_step::BlockTerms;
pub use em::{Acceleration, Em};
use information::Information;
pub use information::PRIOR_PRECISION;
pub use newton::Optimum;
pub use outcome::tracer;
pub use shared_frailty::SharedFrailty;
pub use smoothing::Smoothing;

use super::{
    block::blocks,
    grid::{Grid, levels, ratio},
    logit::{SELECTION_RIDGE, totals},
    positions::Positions,
    subjects::{Columns, Subjects, product},
};
use crate::{
    FitError,
    numerics::{lanes::dot, newton::is_no_lower},
    risk_sets::breslow_jumps,
};

/// Under the prior, a cell starts as if it had this many more events, at the rate of its step.
const START_EVENTS: f64 = 0.5;

/// A logistic model of being unobserved in which each stratum adds a known log odds.
pub struct Selection {
    pub columns: Columns,
    pub delta: Vec<f64>,
}

/// What the likelihood is a function of, but for the parameters.
struct Inputs<'a> {
    subjects: &'a Subjects,
    grid: &'a Grid,
    /// By stratum, then by subject, leaving out `selection`.
    log_evidence: Columns,
    selection: Option<Selection>,
    /// By subject: u, a last covariate, at one node of a shared frailty. Otherwise empty.
    effect: Vec<f64>,
    smoothing: Option<Smoothing>,
}

/// The likelihood, and a point on the way to its maximum.
pub struct Mixture<'a> {
    pub positions: Positions,
    /// The parameters.
    pub at: Vec<f64>,
    /// The log-likelihood at `at`.
    pub loglik: f64,
    /// EM and Newton steps taken.
    pub iterations: u32,
    /// Whether a spread allows for the noise of the information.
    pub has_degrees: bool,
    /// By stratum, then by subject: Q at the last parameters evaluated.
    pub posterior: Columns,
    /// By subject: its expected number of events there, r Σₖ Qₖ Λₖ(T).
    expected: Vec<f64>,
    /// By parameter: the events that can belong to no other cell.
    certain_events: Vec<f64>,
    log_jacobian: f64,
    inputs: Inputs<'a>,
    terms: Box<BlockTerms>,
    gradient: Vec<f64>,
    information: Information,
}

/// Shown the start, and the point after each step.
pub type Watch<'a> = &'a mut dyn FnMut(&Mixture<'_>);

/// How much of the likelihood to compute.
#[derive(Clone, Copy, PartialEq)]
enum Depth {
    Posterior,
    Derivatives,
}

impl<'a> Mixture<'a> {
    /// `confusion[k][l]` is the probability that stratum k is recorded as l; with none, records
    /// are right. The parameters are 0 until [`start`](Self::start), and the posterior is that of
    /// the records alone.
    pub fn new(
        subjects: &'a Subjects,
        grid: &'a Grid,
        confusion: Option<&[Vec<f64>]>,
        selection: Option<Selection>,
    ) -> Result<Self, FitError> {
        let positions = Positions {
            selection_terms: selection.as_ref().map_or(0, |model| model.columns.len()),
            ..Positions::new(subjects, grid)
        };
        Information::check_size(positions)?;
        // By stratum, then by record, the last of which is "missing".
        let row = |k: usize| {
            let chance = |l| confusion.map_or(f64::from(k == l), |matrix| matrix[k][l]);
            (0..positions.strata).map(chance).chain([1.0]).collect()
        };
        let evidence: Columns = (0..positions.strata).map(row).collect();
        let sums = totals(&evidence);
        let by_subject = |k: usize, value: &dyn Fn(f64, f64) -> f64| -> Vec<f64> {
            let records = evidence[k].iter().zip(&sums);
            let table: Vec<f64> = records.map(|(&e, &sum)| value(e, sum)).collect();
            let look_up = |&code: &u32| table[(code as usize).min(positions.strata)];
            subjects.recorded.iter().map(look_up).collect()
        };
        let all = |value| {
            (0..positions.strata)
                .map(|k| by_subject(k, value))
                .collect()
        };
        let mut certain_events = vec![0.0; positions.coefficients()];
        for k in 0..positions.strata {
            let certain = by_subject(k, &|evidence, sum| f64::from(evidence == sum));
            certain_events.extend(grid.products(&certain, &subjects.event));
        }
        Ok(Self {
            positions,
            at: vec![0.0; positions.parameters()],
            loglik: f64::NEG_INFINITY,
            iterations: 0,
            has_degrees: false,
            posterior: all(&ratio),
            expected: vec![0.0; subjects.len()],
            certain_events,
            log_jacobian: grid.log_jacobian(&subjects.event),
            inputs: Inputs {
                subjects,
                grid,
                log_evidence: all(&|evidence, _| libm::log(evidence)),
                selection,
                effect: Vec::new(),
                smoothing: None,
            },
            terms: Box::new(BlockTerms::new(positions.strata)),
            gradient: Vec::new(),
            information: Information::default(),
        })
    }

    /// Takes the coefficients and the posterior of a fit on another grid.
    pub fn take_start_from(&mut self, other: Mixture<'_>) {
        let count = self.positions.coefficients();
        self.at[..count].copy_from_slice(&other.at[..count]);
        // EM never revives a weight of 0, so mix in a trace of the records' own.
        for (own, other) in self.posterior.iter_mut().zip(other.posterior) {
            for (own, other) in own.iter_mut().zip(other) {
                *own = other + 1e-6 * (*own - other);
            }
        }
    }

    /// Starts from the coefficients in `at`, and the hazards that they and `posterior` imply.
    pub fn start(&mut self, watch: Watch<'_>) {
        let mut at = std::mem::take(&mut self.at);
        let (events, exposed) = self.cell_totals(&at[self.positions.beta()]);
        at.splice(self.positions.cells(), breslow_jumps(&events, &exposed));
        self.loglik = self.evaluate(&at, Depth::Posterior);
        self.at = at;
        watch(self);
    }

    /// Starts afresh, with the likelihood multiplied by the prior, and the cells of each step drawn
    /// together so that none is 0.
    pub fn smooth(&mut self) {
        let Positions { strata, steps, .. } = self.positions;
        let (events, exposed) = self.cell_totals(&self.at[self.positions.beta()]);
        let total = |values: &[f64], step: usize| values[step..].iter().step_by(steps).sum::<f64>();
        for (cell, at) in self.at[self.positions.cells()].iter_mut().enumerate() {
            let pooled = total(&events, cell % steps) / total(&exposed, cell % steps);
            *at = (events[cell] + START_EVENTS) / (exposed[cell] + START_EVENTS / pooled);
        }
        self.iterations = 0;
        self.inputs.smoothing = Some(Smoothing::new(self.inputs.grid, strata));
    }

    pub fn smoothing(&self) -> Option<&Smoothing> {
        self.inputs.smoothing.as_ref()
    }

    /// The logarithm of any prior at `at`.
    fn log_prior(&self, at: &[f64]) -> f64 {
        let prior = self.smoothing();
        prior.map_or(0.0, |prior| prior.at(&at[self.positions.cells()]).0)
    }

    /// By cell: the events and the exposed risk that the posterior gives it.
    fn cell_totals(&self, beta: &[f64]) -> (Vec<f64>, Vec<f64>) {
        let Inputs { subjects, grid, .. } = self.inputs;
        let risks = subjects.risks(beta);
        let (mut events, mut exposed) = (Vec::new(), Vec::new());
        for weights in &self.posterior {
            events.extend(grid.products(weights, &subjects.event));
            exposed.extend(grid.exposed(&product(weights, &risks)));
        }
        (events, exposed)
    }

    /// By stratum, then by step.
    fn levels(&self, at: &[f64]) -> Columns {
        (0..self.positions.strata)
            .map(|k| levels(&at[self.positions.hazard(k)]))
            .collect()
    }

    /// The log-likelihood at `at`, to which the posterior and any derivatives then refer.
    fn evaluate(&mut self, at: &[f64], depth: Depth) -> f64 {
        let positions = self.positions;
        let levels = self.levels(at);
        let mut sums = (depth == Depth::Derivatives)
            .then(|| derivatives::Sums::new(positions, &mut self.gradient, &mut self.information));
        let mut loglik = self.log_jacobian;
        for rows in blocks(self.inputs.subjects.len()) {
            loglik += self
                .terms
                .evaluate(&self.inputs, positions, at, &levels, &rows);
            let strips = self.terms.posterior.iter().chain([&self.terms.expected]);
            for (column, strip) in self
                .posterior
                .iter_mut()
                .chain([&mut self.expected])
                .zip(strips)
            {
                column[rows.clone()].copy_from_slice(&strip[..rows.len()]);
            }
            if let Some(sums) = &mut sums {
                sums.add(&self.terms, self.inputs.grid, &rows, &[]);
            }
        }
        if let Some(sums) = sums {
            sums.finish(at);
        }
        let selection = &at[positions.selection()];
        loglik + self.log_prior(at) - 0.5 * SELECTION_RIDGE * dot(selection, selection)
    }

    /// Moves to `trial`, the last parameters evaluated, unless the likelihood is lower there.
    fn accept(&mut self, trial: &mut Vec<f64>, loglik: f64, watch: Watch<'_>) -> bool {
        let rises = is_no_lower(loglik, self.loglik);
        if rises {
            std::mem::swap(&mut self.at, trial);
            self.loglik = loglik;
            self.iterations += 1;
            watch(self);
        }
        rises
    }
}
