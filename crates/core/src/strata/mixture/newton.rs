//! Newton's method over the coefficients and all the cells, some of which end at 0.
//!
//! A cell with an event of its own is never 0 and moves on the log scale. Any other cell moves on
//! its own scale, where it can reach 0 in one step and leave again if its gradient turns positive.

use super::{
    Acceleration, Depth, Em, Mixture, Watch,
    information::{Factor, Role},
};
use crate::numerics::{lanes::dot, newton::Stop};

const MOST_STEPS: u32 = 300;
/// No coefficient, and no logarithm of a cell, moves further in one step.
const LONGEST_STEP: f64 = 4.0;
/// A cell leaves 0 when its gradient exceeds this.
const RELEASING_GRADIENT: f64 = 1e-7;
/// A step that gains less than this has stopped gaining.
const NO_GAIN: f64 = 1e-7;
/// On a monotone likelihood, a coefficient's steps stay longer than this while their gain vanishes.
const LONG_STEP: f64 = 1e-3;
/// A cell with less of an event than this has all but vanished.
const VANISHING_WEIGHT: f64 = 1e-4;

/// Where Newton's method stopped.
pub struct Summit {
    pub stop: Stop,
    /// The information there, over the coefficients and the cells that are not 0.
    pub factor: Factor,
}

impl Mixture<'_> {
    /// Climbs until the next step is shorter than `tolerance` standard errors.
    pub fn maximise(&mut self, tolerance: f64, watch: Watch<'_>) -> Summit {
        let (mut factor, mut roles, mut step) = (Factor::default(), Vec::new(), Vec::new());
        let mut trial = self.at.clone();
        self.loglik = self.evaluate(&trial, Depth::Derivatives);
        let (mut stop, mut idle_steps) = (Stop::IterationLimit, 0);
        for _ in 0..MOST_STEPS {
            self.direction(&mut factor, &mut roles, &mut step);
            let gain = dot(&step, &self.gradient).abs() / 2.0;
            if !gain.is_finite() {
                stop = Stop::Stalled;
                break;
            }
            let estimands = || self.layout.beta().chain(self.layout.gammas());
            let longest = estimands().fold(0.0, |most, index| step[index].abs().max(most));
            if longest < LONG_STEP && gain < tolerance * tolerance / 2.0 {
                self.advance(&step, 1.0, &mut trial);
                (self.at, self.loglik, stop) = (trial, self.loglik + gain, Stop::Converged);
                break;
            }
            idle_steps = if gain < NO_GAIN { idle_steps + 1 } else { 0 };
            if idle_steps >= 4 && longest >= LONG_STEP {
                let running = |&index: &usize| step[index].abs() > longest / 20.0;
                stop = Stop::Diverged(estimands().filter(running).collect());
                break;
            }
            if !self.search(&step, &mut trial, watch) {
                self.evaluate(&self.at.clone(), Depth::Posterior);
                let gain = Em::new(self, Acceleration::Plain).step(self, watch);
                self.evaluate(&self.at.clone(), Depth::Derivatives);
                if gain < NO_GAIN * NO_GAIN {
                    stop = Stop::Stalled;
                    break;
                }
            }
        }
        if roles.iter().any(|role| matches!(role, Role::Pinned(_))) {
            for role in roles.iter_mut().filter(|role| **role != Role::Free) {
                *role = Role::Held;
            }
            factor.compute(&self.information, &roles);
        }
        Summit { stop, factor }
    }

    /// Sets to 0 the cells that EM is shrinking and has all but emptied; it never gets them there.
    pub fn drop_vanishing_cells(&mut self) {
        let (events, exposed) = self.cell_totals(&self.at[self.layout.beta()]);
        let cells = self.at[self.layout.cells()].iter_mut();
        for ((cell, events), exposed) in cells.zip(events).zip(exposed) {
            let vanishing = events < VANISHING_WEIGHT && events < *cell * exposed;
            *cell = if vanishing { 0.0 } else { *cell };
        }
    }

    fn is_logged(&self, index: usize) -> bool {
        self.certain_events[index] > 0.0
    }

    /// Newton's step, with the cells that it would take below 0 pinned to 0.
    fn direction(&mut self, factor: &mut Factor, roles: &mut Vec<Role>, step: &mut Vec<f64>) {
        let layout = self.layout;
        roles.clear();
        roles.resize(layout.parameters(), Role::Free);
        for k in 0..layout.strata {
            let local = layout.local_cell(k);
            let diagonal = self.information.step_entries(local, local);
            for (cell, diagonal) in layout.hazard(k).zip(diagonal) {
                if self.certain_events[cell] > 0.0 {
                    *diagonal -= self.gradient[cell] / self.at[cell];
                } else if self.at[cell] == 0.0 && self.gradient[cell] <= RELEASING_GRADIENT {
                    roles[cell] = Role::Held;
                }
            }
        }
        let mut unpinned = None;
        loop {
            factor.compute(&self.information, roles);
            factor.solve(&self.gradient, step);
            let mut feasible = true;
            for cell in layout.cells().filter(|&cell| !self.is_logged(cell)) {
                if self.at[cell] + step[cell] < 0.0 {
                    (roles[cell], feasible) = (Role::Pinned(-self.at[cell]), false);
                }
            }
            if feasible {
                break;
            }
            unpinned.get_or_insert_with(|| step.clone());
        }
        // Pinning may overshoot. The first step, cut off at 0, always starts uphill.
        if let Some(unpinned) = unpinned.filter(|_| dot(step, &self.gradient) < 0.0) {
            *step = unpinned;
        }
    }

    fn advance(&self, step: &[f64], fraction: f64, trial: &mut [f64]) {
        for (index, (trial, &at)) in trial.iter_mut().zip(&self.at).enumerate() {
            let change = fraction * step[index];
            *trial = if index < self.layout.coefficients() {
                at + change
            } else if self.is_logged(index) {
                at * libm::exp((change / at).clamp(-LONGEST_STEP, LONGEST_STEP))
            } else {
                (at + change).max(0.0)
            };
        }
    }

    /// Halves the step until it raises the likelihood, and says whether it ever did.
    fn search(&mut self, step: &[f64], trial: &mut Vec<f64>, watch: Watch<'_>) -> bool {
        let coefficients = &step[..self.layout.coefficients()];
        let longest = coefficients
            .iter()
            .fold(0.0, |most, step| step.abs().max(most));
        let mut fraction = (LONGEST_STEP / longest).min(1.0);
        (0..25).any(|_| {
            self.advance(step, fraction, trial);
            fraction /= 2.0;
            let loglik = self.evaluate(trial, Depth::Derivatives);
            self.accept(trial, loglik, watch)
        })
    }
}
