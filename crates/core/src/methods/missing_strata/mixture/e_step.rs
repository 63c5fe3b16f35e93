//! The terms of the likelihood on one block of subjects: the E-step.

use std::ops::Range;

use super::{Inputs, Selection};
use crate::{
    methods::missing_strata::{
        block::{Softmax, Strip, ZEROS, combine, exponentiate, load, load_all, update},
        positions::Positions,
    },
    numerics::lanes,
    sample::Grouping,
};

/// One block's data and terms. Each list from `cumulative` on is by stratum.
pub struct BlockTerms {
    pub covariates: Vec<Strip>,
    pub membership: Vec<Strip>,
    pub selection: Vec<Strip>,
    pub event: Strip,
    pub exposure: Strip,
    /// r.
    pub risk: Strip,
    /// π.
    pub prior: Softmax,
    /// What the prior on γ adds to each subject's count in every stratum.
    pub imagined: f64,
    /// r Σₖ Qₖ Λₖ(T).
    pub expected: Strip,
    /// Each subject's log-likelihood.
    pub logliks: Strip,
    /// r Λₖ(T).
    pub cumulative: Vec<Strip>,
    /// Q.
    pub posterior: Vec<Strip>,
    /// For an event, Q divided by its cell, which stays finite as the cell goes to 0. For a
    /// censored subject, Q.
    pub posterior_per_cell: Vec<Strip>,
    /// Whether the subject is unobserved, less the probability of that.
    pub selection_residual: Vec<Strip>,
}

impl BlockTerms {
    pub fn new(strata: usize) -> Self {
        Self {
            covariates: Vec::new(),
            membership: Vec::new(),
            selection: Vec::new(),
            event: ZEROS,
            exposure: ZEROS,
            risk: ZEROS,
            prior: Softmax::new(strata),
            imagined: 0.0,
            expected: ZEROS,
            logliks: ZEROS,
            cumulative: vec![ZEROS; strata],
            posterior: vec![ZEROS; strata],
            posterior_per_cell: vec![ZEROS; strata],
            selection_residual: vec![ZEROS; strata],
        }
    }

    /// Computes the terms of `rows`, and returns their log-likelihood.
    pub(super) fn evaluate(
        &mut self,
        inputs: &Inputs<'_>,
        positions: Positions,
        at: &[f64],
        levels: &[Vec<f64>],
        rows: &Range<usize>,
    ) -> f64 {
        let Inputs { subjects, grid, .. } = inputs;
        load_all(&mut self.covariates, &subjects.covariates, rows);
        if !inputs.effect.is_empty() {
            load(self.covariates.push_mut(ZEROS), &inputs.effect, rows);
        }
        load_all(&mut self.membership, &subjects.membership, rows);
        load_all(&mut self.posterior_per_cell, &inputs.log_evidence, rows);
        load(&mut self.event, &subjects.event, rows);
        load(&mut self.exposure, &grid.exposure, rows);
        if let Some(selection) = &inputs.selection {
            load_all(&mut self.selection, &selection.columns, rows);
            let recorded = &subjects.recorded[rows.clone()];
            self.add_selection(selection, &at[positions.selection()], recorded);
        }
        combine(&mut self.risk, &self.covariates, &at[positions.beta()]);
        if !subjects.offset.is_empty() {
            lanes::add_scaled(
                &mut self.risk[..rows.len()],
                1.0,
                &subjects.offset[rows.clone()],
            );
        }
        let log_risks = self.risk;
        lanes::exp_in_place(&mut self.risk);
        self.prior
            .evaluate(&self.membership, &at[positions.gammas()]);

        let (event, exposure, risk) = (&self.event, &self.exposure, &self.risk);
        for (k, levels) in levels.iter().enumerate() {
            let cells = &at[positions.hazard(k)];
            let (cumulative, cell) = (&mut self.cumulative[k], &mut self.posterior[k]);
            let steps = &grid.step[rows.clone()];
            for ((level, cell), &step) in cumulative.iter_mut().zip(&mut *cell).zip(steps) {
                (*level, *cell) = (levels[step as usize], cells[step as usize]);
            }
            cumulative[rows.len()..].fill(0.0);
            cell[rows.len()..].fill(0.0);
            update(cumulative, |i, level| {
                risk[i] * (level + exposure[i] * cell[i])
            });
            update(cell, |i, cell| if event[i] == 0.0 { 1.0 } else { cell });
            let predictor = &self.prior.predictors[k];
            update(&mut self.posterior_per_cell[k], |i, log_evidence| {
                log_evidence + predictor[i] - cumulative[i]
            });
        }
        let (mut largest, mut total) = (ZEROS, ZEROS);
        exponentiate(&mut self.posterior_per_cell, &mut largest);
        for (rest, cell) in self.posterior_per_cell.iter().zip(&self.posterior) {
            update(&mut total, |i, sum| sum + rest[i] * cell[i]);
        }
        self.expected = ZEROS;
        for k in 0..positions.strata {
            let (per_cell, posterior) = (&mut self.posterior_per_cell[k], &mut self.posterior[k]);
            update(per_cell, |i, rest| rest / total[i]);
            update(posterior, |i, cell| cell * per_cell[i]);
            let cumulative = &self.cumulative[k];
            update(&mut self.expected, |i, sum| {
                sum + posterior[i] * cumulative[i]
            });
        }
        let prior = &self.prior;
        update(&mut total, |i, total| total / prior.total[i]);
        lanes::ln_in_place(&mut total);
        update(&mut self.logliks, |i, _| {
            total[i] + (largest[i] - prior.largest[i]) + event[i] * log_risks[i]
        });
        self.imagined = 0.0;
        if inputs.smoothing.is_some() {
            self.add_imagined(subjects.len(), rows.len());
        }
        lanes::sum(&self.logliks)
    }

    /// The prior (11) on γ: half a subject in each stratum for each term, spread over all `subjects`.
    fn add_imagined(&mut self, subjects: usize, rows: usize) {
        self.imagined = self.membership.len() as f64 / (2 * subjects) as f64;
        let (prior, mut logs) = (&self.prior, self.prior.total);
        lanes::ln_in_place(&mut logs);
        let strata = prior.predictors.len() as f64;
        update(&mut logs, |i, log| -strata * (log + prior.largest[i]));
        for predictor in &prior.predictors[1..] {
            update(&mut logs, |i, sum| sum + predictor[i]);
        }
        lanes::add_scaled(&mut self.logliks[..rows], self.imagined, &logs[..rows]);
    }

    /// How many subjects each counts for in the stratum model, the imagined included.
    pub fn count(&self) -> f64 {
        1.0 + self.imagined * self.posterior.len() as f64
    }

    /// Adds the log probability of being observed, or not, to the log evidence.
    fn add_selection(&mut self, selection: &Selection, coefficients: &[f64], recorded: &[u32]) {
        let mut predictor = ZEROS;
        combine(&mut predictor, &self.selection, coefficients);
        // 1 if unobserved, −1 if observed, and 0 in the padding.
        let mut sign = ZEROS;
        for (sign, &code) in sign.iter_mut().zip(recorded) {
            *sign = if code == Grouping::MISSING { 1.0 } else { -1.0 };
        }
        for (k, delta) in selection.delta.iter().enumerate() {
            let mut inverse = ZEROS;
            update(&mut inverse, |i, _| {
                (-sign[i] * (predictor[i] + delta)).min(700.0)
            });
            lanes::exp_in_place(&mut inverse);
            update(&mut self.selection_residual[k], |i, _| {
                sign[i] * inverse[i] / (1.0 + inverse[i])
            });
            update(&mut inverse, |_, odds| 1.0 + odds);
            lanes::ln_in_place(&mut inverse);
            update(&mut self.posterior_per_cell[k], |i, log| {
                log - sign[i].abs() * inverse[i]
            });
        }
    }
}
