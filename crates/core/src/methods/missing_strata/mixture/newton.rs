//! Newton's method over the coefficients and all the cells, some of which end at 0.
//!
//! A cell that some event cannot do without moves on the log scale. Any other cell moves on
//! its own scale, where it can reach 0 in one step and leave again if its gradient turns positive.
//!
//! The likelihood is not concave. Where the information is indefinite, or a step fails, Levenberg's
//! *damping* adds a multiple of the complete-data information's diagonal, which bends the step
//! towards EM's.

use super::{
    Depth, Mixture, Watch,
    information::{Factor, Information, Role},
};
use crate::{
    methods::missing_strata::logit::is_saturated,
    numerics::{lanes::dot, newton::Stop},
};

/// Twenty times what an ordinary fit takes.
const MOST_STEPS: u32 = 500;
/// No coefficient, and no logarithm of a cell, moves further in one step.
const LONGEST_STEP: f64 = 4.0;
/// A cell leaves 0 when its gradient exceeds this.
const RELEASING_GRADIENT: f64 = 1e-7;
/// A step that gains less than this has stopped gaining.
const NO_GAIN: f64 = 1e-7;
/// The same where the strata are separated, and γ creeps towards infinity.
const CREEPING_GAIN: f64 = 1e-4;
/// On a monotone likelihood, a coefficient's steps stay longer than this while their gain vanishes.
const LONG_STEP: f64 = 1e-3;
/// A cell with less of an event than this has all but vanished.
const VANISHING_WEIGHT: f64 = 1e-4;
/// Damping starts too light to slow a good step, and changes by this factor. Past the most, a step
/// is below rounding error.
const DAMPING_FACTOR: f64 = 4.0;
const FIRST_DAMPING: f64 = 1e-3;
const LEAST_DAMPING: f64 = 1e-8;
const MOST_DAMPING: f64 = 1e8;

/// Where Newton's method stopped.
pub struct Optimum {
    pub stop: Stop,
    /// The information there, over the coefficients and the cells that are not 0.
    pub factor: Factor,
}

/// The derivatives at the current point, and the step that they give.
#[derive(Default)]
struct Quadratic {
    gradient: Vec<f64>,
    information: Information,
    /// By parameter: what a damping of 1 adds to the diagonal. Empty until it is needed.
    metric: Vec<f64>,
    /// By parameter: whether it moves on the log scale.
    logged: Vec<bool>,
    roles: Vec<Role>,
    factor: Factor,
    step: Vec<f64>,
}

impl Mixture<'_> {
    /// Climbs until the next step is shorter than `tolerance` standard errors.
    pub fn maximise(&mut self, tolerance: f64, watch: Watch<'_>) -> Optimum {
        let (mut here, mut trial) = (Quadratic::default(), self.at.clone());
        self.loglik = self.evaluate(&trial, Depth::Derivatives);
        self.take_derivatives(&mut here);
        if self.smoothing().is_some() {
            watch(self);
        }
        let (mut damping, mut idle_steps, last) = (0.0, 0, self.iterations + MOST_STEPS);
        // Where damping resumes when an undamped step fails. It keeps falling along a flat ridge.
        let mut fallback = FIRST_DAMPING;
        let stop = loop {
            if damping > MOST_DAMPING || !self.loglik.is_finite() {
                break Stop::Stalled;
            }
            let gain = self.direction(&mut here, damping);
            if let Some(gain) = gain {
                let estimands = || self.positions.beta().chain(self.positions.gammas());
                let longest = estimands().fold(0.0, |most, index| here.step[index].abs().max(most));
                self.advance(&here, &mut trial);
                if damping == 0.0 && longest < LONG_STEP && gain < tolerance * tolerance / 2.0 {
                    (self.at, self.loglik) = (trial, self.loglik + gain);
                    break Stop::Converged;
                }
                let is_separated = is_saturated(&self.at[self.positions.gammas()]);
                let no_gain = if is_separated { CREEPING_GAIN } else { NO_GAIN };
                idle_steps = if gain < no_gain { idle_steps + 1 } else { 0 };
                let is_running = |&index: &usize| here.step[index].abs() > longest / 20.0;
                let running: Vec<usize> = self.positions.beta().filter(is_running).collect();
                let runs_on = idle_steps > 4 && longest >= LONG_STEP;
                if runs_on && running.is_empty() {
                    // Only γ does: the covariates separate the strata, and the rest has settled.
                    break Stop::Converged;
                } else if runs_on && gain < NO_GAIN {
                    break Stop::Diverged(running);
                } else if idle_steps > 30 {
                    // On a ridge, the undamped information stays singular.
                    break Stop::Converged;
                } else if self.iterations == last {
                    break Stop::IterationLimit;
                }
                let loglik = self.evaluate(&trial, Depth::Derivatives);
                if self.accept(&mut trial, loglik, watch) {
                    self.take_derivatives(&mut here);
                    let near = damping < FIRST_DAMPING * gain.min(1.0) || gain < 1e-4;
                    if damping > 0.0 {
                        fallback = (damping / DAMPING_FACTOR).max(LEAST_DAMPING);
                        damping = if near { 0.0 } else { fallback };
                    }
                    continue;
                }
            }
            damping = if damping == 0.0 {
                fallback
            } else {
                damping * DAMPING_FACTOR
            };
        };
        if damping > 0.0
            || here
                .roles
                .iter()
                .any(|role| matches!(role, Role::Pinned(_)))
        {
            for role in here.roles.iter_mut().filter(|role| **role != Role::Free) {
                *role = Role::Held;
            }
            here.factor.compute(&here.information, &here.roles, |_| 0.0);
        }
        // On the way to a separation, the likelihood need not be concave in γ.
        let gammas = self.positions.gammas();
        if here
            .factor
            .indefinite
            .is_some_and(|index| gammas.contains(&index))
            && is_saturated(&self.at[gammas.clone()])
        {
            let ridge = |index| CREEPING_GAIN * f64::from(gammas.contains(&index));
            here.factor.compute(&here.information, &here.roles, ridge);
        }
        Optimum {
            stop,
            factor: here.factor,
        }
    }

    /// Sets to 0 the cells that EM is shrinking and has all but emptied; it never gets them there.
    pub fn drop_vanishing_cells(&mut self) {
        let (events, exposed) = self.cell_totals(&self.at[self.positions.beta()]);
        let cells = self.at[self.positions.cells()].iter_mut();
        for ((cell, events), exposed) in cells.zip(events).zip(exposed) {
            let vanishing = events < VANISHING_WEIGHT && events < *cell * exposed;
            *cell = if vanishing { 0.0 } else { *cell };
        }
    }

    /// By parameter: whether it is a cell that the prior, or some event, cannot do without.
    fn indispensable(&self) -> Vec<bool> {
        let (positions, mut positive) = (self.positions, vec![0u8; self.positions.steps]);
        for cells in self.at[positions.cells()].chunks(positions.steps) {
            for (count, &cell) in positive.iter_mut().zip(cells) {
                *count += u8::from(cell > 0.0);
            }
        }
        let mut indispensable = vec![false; positions.coefficients()];
        for k in 0..positions.strata {
            let needed = |(cell, &count): (usize, &u8)| {
                let is_alone = (count == 1) & (self.at[cell] > 0.0);
                (self.certain_events[cell] > 0.0) | is_alone | self.smoothing().is_some()
            };
            indispensable.extend(positions.hazard(k).zip(&positive).map(needed));
        }
        indispensable
    }

    /// Moves the derivatives last evaluated, which are those at the current point, into `here`.
    fn take_derivatives(&mut self, here: &mut Quadratic) {
        std::mem::swap(&mut self.gradient, &mut here.gradient);
        std::mem::swap(&mut self.information, &mut here.information);
        here.metric.clear();
        here.logged = self.indispensable();
        for k in 0..self.positions.strata {
            let local = self.positions.local_cell(k);
            let diagonal = here.information.step_entries(local, local);
            for (cell, diagonal) in self.positions.hazard(k).zip(diagonal) {
                // The chain rule for the log scale.
                *diagonal -= if here.logged[cell] {
                    here.gradient[cell] / self.at[cell]
                } else {
                    0.0
                };
            }
        }
        if let Some(prior) = self.smoothing() {
            let cells = &self.at[self.positions.cells()];
            let (_, slopes) = prior.at(cells);
            for (k, index) in self.positions.cells().enumerate() {
                here.gradient[index] += slopes[k] / cells[k];
            }
            let curvature = |a: usize, b: usize, entry: f64| entry / (cells[a] * cells[b]);
            here.information.coupling = Some(prior.precision.map_with_location(curvature));
        }
    }

    /// The logarithm of the determinant of the cells' information at `at`, whose cells are the present.
    pub(super) fn log_determinant_of_cells(&mut self, at: &[f64]) -> f64 {
        let mut there = Quadratic::default();
        self.evaluate(at, Depth::Derivatives);
        self.take_derivatives(&mut there);
        there
            .factor
            .compute(&there.information, &vec![Role::Free; at.len()], |_| 0.0);
        there.factor.log_determinant_of_cells()
    }

    /// The diagonal of the complete-data information, each cell being given at least one event.
    fn metric(&self, information: &mut Information) -> Vec<f64> {
        let coefficient = |index| information.coefficient_entry(index, index).abs().max(1e-3);
        let mut metric: Vec<f64> = (0..self.positions.coefficients())
            .map(coefficient)
            .collect();
        let (_, exposed) = self.cell_totals(&self.at[self.positions.beta()]);
        for (cell, exposed) in self.at[self.positions.cells()].iter().zip(exposed) {
            // A cell that nobody is exposed to needs holding back too.
            let exposed = exposed.max(0.1 / (1.0 + cell));
            metric.push(exposed * exposed / (cell * exposed).max(1.0));
        }
        metric
    }

    /// Finds Newton's step, with the cells that it would take below 0 pinned to 0. Returns about
    /// what it would gain, unless the information is indefinite or the step points downhill.
    fn direction(&self, here: &mut Quadratic, damping: f64) -> Option<f64> {
        let Quadratic {
            gradient,
            information,
            metric,
            logged,
            roles,
            factor,
            step,
        } = here;
        if damping > 0.0 && metric.is_empty() {
            *metric = self.metric(information);
        }
        roles.clear();
        roles.resize(self.positions.coefficients(), Role::Free);
        roles.extend(self.positions.cells().map(|cell| {
            let held = self.at[cell] == 0.0 && gradient[cell] <= RELEASING_GRADIENT;
            if held { Role::Held } else { Role::Free }
        }));
        loop {
            factor.compute(information, roles, |index| {
                metric.get(index).map_or(0.0, |unit| damping * unit)
            });
            if factor.indefinite.is_some() {
                return None;
            }
            *step = factor.solved(gradient);
            let mut feasible = true;
            for cell in self.positions.cells() {
                if self.at[cell] + step[cell] < 0.0 && !logged[cell] {
                    (roles[cell], feasible) = (Role::Pinned(-self.at[cell]), false);
                }
            }
            if feasible {
                return Some(dot(step, gradient) / 2.0).filter(|gain| *gain > -1e-14);
            }
        }
    }

    fn advance(&self, Quadratic { step, logged, .. }: &Quadratic, trial: &mut [f64]) {
        let coefficients = &step[..self.positions.coefficients()];
        // A separation with a narrow gap takes γ to hundreds, so large coefficients may double.
        let length = |(step, at): (&f64, &f64)| step.abs() / (at.abs() / LONGEST_STEP).max(1.0);
        let longest = coefficients
            .iter()
            .zip(&self.at)
            .map(length)
            .fold(0.0, f64::max);
        let fraction = (LONGEST_STEP / longest).min(1.0);
        for (index, (trial, &at)) in trial.iter_mut().zip(&self.at).enumerate() {
            let change = fraction * step[index];
            *trial = if logged[index] {
                at * libm::exp((change / at).clamp(-LONGEST_STEP, LONGEST_STEP))
            } else {
                at + change
            };
        }
    }
}
