//! Draws of the missing strata.

use std::collections::BTreeMap;

use super::{
    Sieve,
    grid::{Grid, levels},
    logit::Logit,
    mixture::PRIOR_PRECISION,
    model::delta_by_stratum,
    sieve::{climb, cox_step},
    subjects::{Columns, Subjects, product, standardised},
};
use crate::{
    FitError, Inference, Task,
    numerics::{
        linalg::{Vector, cholesky},
        newton::Stop,
        stream::Stream,
    },
    sample::Grouping,
};

pub struct Imputer<'a> {
    /// Gives, by stratum and then by subject, the probabilities under newly drawn parameters.
    chances: Box<dyn FnMut(&mut Stream) -> Columns + 'a>,
    /// By reading: the degrees of freedom of this model's own variance. Empty if they are many.
    pub degrees: Vec<f64>,
    /// What each copy's γ gains, as the sieve's does. Empty if nothing.
    pub gamma_step: Vec<f64>,
}

impl<'a> Imputer<'a> {
    /// From the likelihood's own probabilities (Bartlett and others, 2015).
    pub fn compatible(
        subjects: &'a Subjects,
        bins: &'a Grid,
        delta: &BTreeMap<String, f64>,
        inference: Inference,
        task: &Task<'_>,
    ) -> Result<Self, FitError> {
        let sieve = Sieve {
            delta: delta.clone(),
            inference,
            ..Sieve::default()
        };
        let mut mixture = sieve.likelihood(subjects, bins, task.data)?;
        let optimum = climb(&mut mixture, sieve.smooths(subjects), &mut |_| {});
        let fault = |(_, message)| FitError::Data(format!("in the imputation model, {message}"));
        let step = cox_step(&mixture, &optimum).map_err(fault)?;
        let gamma_step = sieve.gamma_step(&mut mixture, &optimum);
        let mut degrees = Vec::new();
        if mixture.has_degrees {
            let spreads = &mut |sum: &[f64]| mixture.spread(&optimum, Some(&step), None, sum);
            let readings = mixture.fitted().read(task, spreads);
            degrees.extend(readings.iter().map(|reading| reading.degrees));
        }
        let chances = Box::new(move |stream: &mut Stream| {
            mixture.draw_posterior(&step.at, &optimum, stream);
            mixture.posterior.clone()
        });
        Ok(Self {
            chances,
            degrees,
            gamma_step,
        })
    }

    /// From a multinomial logit, with `delta` added to its intercepts.
    pub fn logit(
        subjects: &Subjects,
        jumps: &Grid,
        interactions: bool,
        delta: &BTreeMap<String, f64>,
    ) -> Result<Self, FitError> {
        let delta = delta_by_stratum(delta, &subjects.labels).map_err(FitError::Data)?;
        let hazard = nelson_aalen(subjects, jumps);
        let (mut columns, counts) = (subjects.predictors(&hazard), subjects.indicators());
        let interacting = subjects.covariates.iter().filter(|_| interactions);
        columns.extend(interacting.map(|column| standardised(&product(column, &hazard))));
        let fit = with_prior(&columns, &counts).fit(None);
        let root = cholesky(&fit.covariance).filter(|_| fit.stop == Stop::Converged);
        let unsettled = || FitError::Data("the imputation model did not settle".into());
        let root = root.ok_or_else(unsettled)?.l();
        let mut mean = Vector::from(fit.coefficients);
        for (k, shift) in delta[1..].iter().enumerate() {
            mean[k * columns.len()] += shift - delta[0];
        }
        let chances = Box::new(move |stream: &mut Stream| {
            let noise = Vector::from_fn(mean.len(), |_, _| stream.normal());
            with_prior(&columns, &counts).probabilities((&mean + &root * noise).as_slice())
        });
        Ok(Self {
            chances,
            degrees: Vec::new(),
            gamma_step: Vec::new(),
        })
    }

    /// By stratum, then by subject: 1 if it is in the stratum.
    pub fn draw(&mut self, subjects: &Subjects, stream: &mut Stream) -> Columns {
        let (chances, mut strata) = ((self.chances)(stream), subjects.indicators());
        for i in (0..subjects.len()).filter(|&i| subjects.recorded[i] == Grouping::MISSING) {
            let (mut rest, mut stratum) = (stream.uniform(), 0);
            for chances in &chances[..chances.len() - 1] {
                rest -= chances[i];
                stratum += usize::from(rest > 0.0);
            }
            strata[stratum][i] = 1.0;
        }
        strata
    }
}

fn with_prior<'a>(columns: &'a Columns, counts: &'a Columns) -> Logit<'a> {
    Logit {
        columns,
        counts,
        ridge: PRIOR_PRECISION,
    }
}

/// By subject: the cumulative hazard of all subjects together at its time.
fn nelson_aalen(subjects: &Subjects, grid: &Grid) -> Vec<f64> {
    let ones = &subjects.membership[0];
    let (events, at_risk) = (grid.products(ones, &subjects.event), grid.exposed(ones));
    let jumps: Vec<f64> = events.iter().zip(at_risk).map(|(d, y)| d / y).collect();
    let before = levels(&jumps);
    let at_exit =
        |(&step, exposure): (&u32, &f64)| before[step as usize] + exposure * jumps[step as usize];
    grid.step.iter().zip(&grid.exposure).map(at_exit).collect()
}
