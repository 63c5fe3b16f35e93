//! The stratified Cox fit when each subject has a given weight in each stratum.

use super::{
    grid::{Grid, levels, ratio},
    logit::{Logit, LogitFit, totals},
    positions::Positions,
    readings::{Spread, StrataFit},
    sandwich::Sandwich,
    subjects::{Columns, Subjects, combination, product},
};
use crate::{
    FitError, Inference,
    numerics::{
        lanes::dot,
        linalg::{Matrix, Vector},
        newton::Stop,
    },
    risk_sets::{FollowUp, Leverage, PartialLikelihood, Solution, breslow_jumps},
    verdict::{Verdict, of_stop},
};

/// Lighter rows are left out. Efron's rule would count them as whole events.
pub const LIGHTEST: f64 = 1e-8;

/// The partial likelihood at its maximum, with a row for each subject in each of its strata.
pub struct WeightedCox {
    /// The stratum and subject of each row.
    rows: Vec<(usize, usize)>,
    likelihood: PartialLikelihood,
    pub solution: Solution,
}

impl WeightedCox {
    /// `weights` is by stratum, then by subject.
    pub fn new(subjects: &Subjects, weights: &Columns) -> Result<Self, FitError> {
        // Without a branch, because strata come at random.
        let (mut rows, mut count) = (vec![(0, 0); weights.len() * subjects.len()], 0);
        for (k, weights) in weights.iter().enumerate() {
            for (i, &weight) in weights.iter().enumerate() {
                rows[count] = (k, i);
                count += usize::from(weight > LIGHTEST);
            }
        }
        rows.truncate(count);
        let expand = |values: &[f64]| rows.iter().map(|&(_, i)| values[i]).collect::<Vec<_>>();
        let (time, event) = (expand(&subjects.time), expand(&subjects.event));
        if !event.contains(&1.0) {
            return Err(FitError::Data("no event has an observed stratum".into()));
        }
        let codes: Vec<u32> = rows.iter().map(|&(k, _)| k as u32).collect();
        let row_weights: Vec<f64> = rows.iter().map(|&(k, i)| weights[k][i]).collect();
        let follow_up = FollowUp {
            start: None,
            time: &time,
            event: &event,
            strata: Some((&codes, weights.len())),
        };
        let columns: Columns = subjects.covariates.iter().map(|x| expand(x)).collect();
        let mut likelihood = PartialLikelihood::default();
        likelihood.load(follow_up, &columns, Some(&row_weights), subjects.ties);
        if !subjects.offset.is_empty() {
            likelihood.load_offset(&expand(&subjects.offset));
        }
        let names = &subjects.sample.fixed.names;
        let mut solution = likelihood.maximise_to_limit(names, |_, _, _| {});
        if let Some(limit) = &solution.limit {
            (solution.status, solution.message) =
                of_stop(&Stop::Diverged(limit.held.clone()), false, names);
        }
        Ok(Self {
            rows,
            likelihood,
            solution,
        })
    }

    /// The worse of its own verdict and `other`.
    pub fn verdict(&self, other: Verdict) -> Verdict {
        match self.solution.status > other.0 {
            true => (self.solution.status, self.solution.message.clone()),
            false => other,
        }
    }

    /// The working model for a sandwich over these clusters of the subjects.
    pub fn leverage(&mut self, clusters: &[u32]) -> Option<Leverage> {
        self.likelihood.move_to(&self.solution.coefficients);
        let sweep = &self.likelihood.sweep;
        let cluster = |&row: &u32| clusters[self.rows[row as usize].1];
        Leverage::new(
            self.likelihood.columns().to_vec(),
            [sweep.expected(), sweep.weights()],
            sweep.sets.strata.iter().map(|stratum| stratum.rows.clone()),
            sweep.sets.order.iter().map(cluster).collect(),
        )
    }
}

/// A weighted Cox fit with Breslow's hazards, beside a logit for γ.
pub struct WeightedFit<'a> {
    subjects: &'a Subjects,
    grid: &'a Grid,
    positions: Positions,
    weights: &'a Columns,
    membership: &'a LogitFit,
    cox: WeightedCox,
    at: Vec<f64>,
    /// By stratum, then by subject: its weight times exp(β′X).
    risks: Columns,
    /// By stratum, then by event time: the sum of `risks` over the subjects at risk.
    at_risk: Columns,
}

/// What the sandwich variance of a [`WeightedFit`] needs.
pub struct Robust {
    sandwich: Sandwich,
    /// By covariate, then by row: the weighted score residuals.
    residuals: Columns,
}

/// Numbers whose squares sum to the quadratic form of `covariance` in `weights`.
fn loadings(covariance: &Matrix, weights: &[f64]) -> Vec<f64> {
    match covariance.clone().cholesky() {
        Some(factor) => (factor.l().tr_mul(&Vector::from_column_slice(weights)))
            .as_slice()
            .into(),
        None => vec![f64::NAN; weights.len()],
    }
}

impl<'a> WeightedFit<'a> {
    /// `weights` is by stratum, then by subject, and `grid` has a jump at each event time.
    pub fn new(
        subjects: &'a Subjects,
        grid: &'a Grid,
        weights: &'a Columns,
        membership: &'a LogitFit,
    ) -> Result<Self, FitError> {
        let positions = Positions::new(subjects, grid);
        let cox = WeightedCox::new(subjects, weights)?;
        let solution = &cox.solution;
        let risks = subjects.risks(&solution.coefficients);
        let risks: Columns = weights
            .iter()
            .map(|weights| product(weights, &risks))
            .collect();
        let at_risk: Columns = risks.iter().map(|risks| grid.exposed(risks)).collect();
        let mut at = [&solution.coefficients[..], &membership.coefficients].concat();
        for (weights, at_risk) in weights.iter().zip(&at_risk) {
            let events = grid.products(weights, &subjects.event);
            at.extend(breslow_jumps(&events, at_risk));
        }
        Ok(Self {
            subjects,
            grid,
            positions,
            weights,
            membership,
            cox,
            at,
            risks,
            at_risk,
        })
    }

    pub fn fitted(&self) -> StrataFit<'_> {
        StrataFit {
            subjects: self.subjects,
            grid: self.grid,
            positions: self.positions,
            at: &self.at,
            weights: self.weights,
        }
    }

    /// The worse of the verdicts on β and γ.
    pub fn verdict(&self) -> Verdict {
        self.cox.verdict(self.membership.verdict())
    }

    /// The strata whose cells have a part in a weighted sum of the parameters, each with those
    /// weights over the risk at each event time.
    fn hazard_parts(&self, sum: &[f64]) -> Vec<(usize, Vec<f64>)> {
        let part = |k: usize| {
            let weights = &sum[self.positions.hazard(k)];
            let shares = weights
                .iter()
                .zip(&self.at_risk[k])
                .map(|(&w, &risk)| ratio(w, risk));
            weights
                .iter()
                .any(|&weight| weight != 0.0)
                .then(|| (k, shares.collect()))
        };
        (0..self.positions.strata).filter_map(part).collect()
    }

    /// The slope of a weighted sum of the parameters in β, on which the cells depend too.
    fn beta_slope(&self, sum: &[f64], parts: &[(usize, Vec<f64>)]) -> Vec<f64> {
        let mut slope = sum[self.positions.beta()].to_vec();
        for (k, shares) in parts {
            let shares = product(shares, &self.at[self.positions.hazard(*k)]);
            for (slope, column) in slope.iter_mut().zip(&self.subjects.covariates) {
                *slope -= dot(
                    &shares,
                    &self.grid.exposed(&product(&self.risks[*k], column)),
                );
            }
        }
        slope
    }

    /// The model's spread of a weighted sum of the parameters, when the weights are the strata.
    pub fn spread(&self, sum: &[f64]) -> Spread {
        let parts = self.hazard_parts(sum);
        let jumps = parts.iter().map(|(k, shares)| {
            let cells = self.positions.hazard(*k);
            dot(&product(shares, &sum[cells.clone()]), &self.at[cells])
        });
        let mut all = loadings(&self.cox.solution.covariance, &self.beta_slope(sum, &parts));
        all.push(
            (jumps.sum::<f64>() + self.membership.variance(&sum[self.positions.gammas()])).sqrt(),
        );
        Spread::by_model(all)
    }

    pub fn robust(&mut self, inference: Inference) -> Robust {
        let cox = &mut self.cox;
        Robust {
            residuals: cox.likelihood.score_residuals(&cox.solution.coefficients),
            sandwich: Sandwich::new(self.subjects, cox, inference),
        }
    }

    /// The sandwich's spread of a weighted sum of the parameters. `logit` is the stratum model as
    /// it was fitted, with its `probabilities`. `through_weights` gives each subject's influence by
    /// way of the estimated weights, from the sum's slopes in their logarithms and the influence
    /// that it has without that.
    pub fn robust_spread(
        &self,
        robust: &Robust,
        sum: &[f64],
        (logit, probabilities): (Logit<'_>, &Columns),
        through_weights: impl FnOnce(&Columns, &[f64]) -> Vec<f64>,
    ) -> Spread {
        let (slopes, gammas) = (
            self.slopes(sum, &robust.residuals),
            &sum[self.positions.gammas()],
        );
        let direct = totals(&[
            totals(&slopes),
            logit.influence(self.membership, probabilities, gammas),
        ]);
        let influence = totals(&[through_weights(&slopes, &direct), direct]);
        let model_variance = self.membership.variance(gammas);
        (robust.sandwich).spread(&influence, sum, (self.positions, &self.at), model_variance)
    }

    /// By stratum, then by subject: the slope of a weighted sum of β and the cells in the
    /// logarithm of that weight.
    fn slopes(&self, sum: &[f64], score_residuals: &Columns) -> Columns {
        let parts = self.hazard_parts(sum);
        let direction = &self.cox.solution.covariance * Vector::from(self.beta_slope(sum, &parts));
        let by_row = combination(score_residuals, direction.as_slice(), self.cox.rows.len());
        let mut slopes = vec![vec![0.0; self.subjects.len()]; self.positions.strata];
        for (&(k, i), slope) in self.cox.rows.iter().zip(by_row) {
            slopes[k][i] = slope;
        }
        for (k, shares) in parts {
            let expected = product(&shares, &self.at[self.positions.hazard(k)]);
            let before = levels(&expected);
            for (i, slope) in slopes[k].iter_mut().enumerate() {
                let step = self.grid.step[i] as usize;
                let expected = before[step] + self.grid.exposure[i] * expected[step];
                let observed = self.weights[k][i] * self.subjects.event[i] * shares[step];
                *slope += observed - self.risks[k][i] * expected;
            }
        }
        slopes
    }
}
