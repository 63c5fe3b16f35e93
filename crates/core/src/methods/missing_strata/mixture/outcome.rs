//! What a climb reports, on the way and at its end.

use super::{BlockTerms, Depth, Mixture, Optimum};
use crate::{
    Status, Task,
    methods::missing_strata::{
        block::blocks,
        cox_step::CoxStep,
        readings::{Spread, StrataFit},
        report::trace,
        sandwich::Sandwich,
    },
    numerics::{lanes::dot, newton::Stop, stream::Stream},
    verdict::{Verdict, of_stop},
};

/// The step of a central difference, in standard errors. Its error is about its square.
const DIFFERENCE: f64 = 1e-4;

/// Traces each step of a climb.
pub fn tracer(task: &mut Task<'_>) -> impl FnMut(&Mixture<'_>) {
    |mixture| {
        trace(
            task,
            mixture.iterations,
            &mixture.fitted(),
            Some(mixture.loglik),
        )
    }
}

impl Mixture<'_> {
    pub fn fitted(&self) -> StrataFit<'_> {
        StrataFit {
            subjects: self.inputs.subjects,
            grid: self.inputs.grid,
            positions: self.positions,
            at: &self.at,
            weights: &self.posterior,
        }
    }

    pub fn verdict(&self, optimum: &Optimum) -> Verdict {
        let (names, flat) = (
            &self.inputs.subjects.sample.fixed.names,
            optimum.factor.indefinite,
        );
        match flat.and_then(|index| names.get(index)) {
            Some(name) if optimum.stop == Stop::Converged => {
                let cause = "is constant or collinear with other columns within the strata";
                let message =
                    format!("among those at risk, `{name}` {cause}; remove it from the formula");
                (Status::Failed, message)
            }
            _ => of_stop(&optimum.stop, flat.is_none(), names),
        }
    }

    /// The spread of a weighted sum of the parameters: by the observed information, or by a
    /// `sandwich` of the subjects' scores.
    pub fn spread(
        &self,
        optimum: &Optimum,
        step: Option<&CoxStep>,
        sandwich: Option<&Sandwich>,
        weights: &[f64],
    ) -> Spread {
        let rescaled = step.map(|step| step.rescaled(weights));
        let rescaled = rescaled.as_deref().unwrap_or(weights);
        let by_model = Spread::by_model(optimum.factor.loadings(rescaled));
        let degrees = match self.has_degrees && step.is_some() {
            true => self.degrees(optimum, rescaled),
            false => f64::INFINITY,
        };
        let Some(sandwich) = sandwich else {
            return Spread {
                degrees,
                ..by_model
            };
        };
        let direction = optimum.factor.solved(rescaled);
        let length = DIFFERENCE / dot(&direction, rescaled).sqrt();
        let [above, below] = [length, -length].map(|length| {
            let moved = self
                .at
                .iter()
                .zip(&direction)
                .map(|(at, by)| at + length * by);
            self.subject_logliks(&moved.collect::<Vec<_>>())
        });
        let slopes = above
            .iter()
            .zip(below)
            .map(|(a, b)| (a - b) / (2.0 * length));
        let influence: Vec<f64> = slopes.collect();
        let fitted = (self.positions, &self.at[..]);
        let mut spread = sandwich.spread(&influence, weights, fitted, by_model.model_variance);
        spread.degrees = spread.degrees.min(degrees);
        spread
    }

    pub(super) fn subject_logliks(&self, at: &[f64]) -> Vec<f64> {
        let (mut terms, levels) = (BlockTerms::new(self.positions.strata), self.levels(at));
        let mut logliks = Vec::new();
        for rows in blocks(self.inputs.subjects.len()) {
            terms.evaluate(&self.inputs, self.positions, at, &levels, &rows);
            logliks.extend_from_slice(&terms.logliks[..rows.len()]);
        }
        logliks
    }

    /// Sets the posterior to that at parameters drawn around `centre`, from the normal law of the
    /// estimates.
    pub fn draw_posterior(&mut self, centre: &[f64], optimum: &Optimum, stream: &mut Stream) {
        let drawn = self.moved(centre, &optimum.factor.draw(stream));
        self.evaluate(&drawn, Depth::Posterior);
    }

    /// `centre` plus `noise`. A cell moves on the log scale, where the prior is normal.
    pub(super) fn moved(&self, centre: &[f64], noise: &[f64]) -> Vec<f64> {
        let first_cell = self.positions.cells().start;
        let drawn =
            |(index, (&at, noise)): (usize, (&f64, &f64))| match index < first_cell || at == 0.0 {
                true => at + noise,
                false => at * libm::exp(noise / at),
            };
        centre.iter().zip(noise).enumerate().map(drawn).collect()
    }
}
