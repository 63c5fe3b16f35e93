//! Every reported quantity as a function of the parameters, with its variance.

use super::{
    grid::{Grid, levels},
    logit::Logit,
    positions::Positions,
    subjects::{Columns, Subjects, product},
};
use crate::{
    Name, Parameter, Task, Ties,
    estimands::{
        CurveShape, FittedCurves, FittedFrailty, Gradient, Shape, Standardisation, Standardised,
    },
    numerics::{lanes::dot, linalg::Matrix},
    sample::Covariates,
};

/// A combination of γ with a larger variance than this, in standard units, is held back only by
/// [`SEPARATION_RIDGE`](super::logit::SEPARATION_RIDGE): the covariates separate the strata.
const UNBOUNDED_VARIANCE: f64 = 1e3;

/// A fitted model.
#[derive(Clone, Copy)]
pub struct StrataFit<'a> {
    pub subjects: &'a Subjects,
    pub grid: &'a Grid,
    pub positions: Positions,
    pub at: &'a [f64],
    /// By stratum, then by subject: its weight in the stratum.
    pub weights: &'a Columns,
}

/// The error of a weighted sum of the parameters.
#[derive(Clone, Debug, Default)]
pub struct Spread {
    /// Uncorrelated parts of variance 1 enter it with these factors, so the covariance of two sums
    /// is the product of their loadings.
    pub loadings: Vec<f64>,
    /// Of Student's t; infinite for a normal interval.
    pub degrees: f64,
    /// Its variance by the model's information, which unlike a sandwich shows a separation.
    pub model_variance: f64,
}

impl Spread {
    pub fn by_model(loadings: Vec<f64>) -> Self {
        Self {
            model_variance: dot(&loadings, &loadings),
            degrees: f64::INFINITY,
            loadings,
        }
    }
}

/// Gives the [`Spread`] of the sum with these weights.
pub type Spreads<'a> = &'a mut dyn FnMut(&[f64]) -> Spread;

/// One reported quantity, in the data's units; a cumulative hazard is logged.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub name: Name,
    pub value: f64,
    pub variance: f64,
    pub degrees: f64,
    /// Those of its [`Spread`], kept only for β.
    pub loadings: Vec<f64>,
    /// Those of a [`Standardised`] estimand.
    pub shape: Shape,
    pub remark: String,
}

impl Reading {
    fn new(name: impl Into<Name>, value: f64, spread: &Spread) -> Self {
        Self {
            name: name.into(),
            value,
            variance: dot(&spread.loadings, &spread.loadings),
            degrees: spread.degrees,
            ..Self::default()
        }
    }
}

/// Where covariates of 0 lie, in standard units.
fn origin(covariates: &Covariates) -> Vec<f64> {
    let columns = covariates.centres.iter().zip(&covariates.scales);
    columns.map(|(centre, scale)| -centre / scale).collect()
}

impl StrataFit<'_> {
    /// β, γ, the cumulative hazards and the estimands that `task` asks for.
    pub fn read(&self, task: &Task<'_>, spreads: Spreads<'_>) -> Vec<Reading> {
        let mut readings = self.coefficients(spreads);
        for (k, label) in self.subjects.labels.iter().enumerate() {
            for &time in &task.model.cumhaz_times {
                let stratum = Some(&**label);
                let name = Parameter::CumulativeHazard { stratum, time };
                readings.push(self.log_cumulative_hazard(name, k, time, spreads));
            }
        }
        if !task.estimands.is_empty() {
            readings.extend(self.estimands(task, spreads));
        }
        readings
    }

    fn weights(&self, parts: &[(usize, &[f64])]) -> Vec<f64> {
        let mut weights = vec![0.0; self.positions.parameters()];
        for (first, part) in parts {
            weights[*first..][..part.len()].copy_from_slice(part);
        }
        weights
    }

    /// β and γ. One that a separation leaves unbounded is infinite, or NaN if it went neither way.
    pub fn coefficients(&self, spreads: Spreads<'_>) -> Vec<Reading> {
        let subjects = self.subjects;
        let (fixed, terms) = (&subjects.sample.fixed, &subjects.membership_terms);
        let mut readings = Vec::new();
        for (index, (name, scale)) in fixed.names.iter().zip(&fixed.scales).enumerate() {
            let spread = spreads(&self.weights(&[(index, &[1.0 / scale])]));
            let reading = Reading::new(
                Parameter::Coefficient(name),
                self.at[index] / scale,
                &spread,
            );
            let loadings = spread.loadings;
            readings.push(Reading {
                loadings,
                ..reading
            });
        }
        for (k, stratum) in subjects.labels.iter().enumerate().skip(1) {
            let first = self.positions.gamma(k).start;
            let mut read = |term: &str, weights: Vec<f64>| {
                let (spread, length) = (spreads(&weights), dot(&weights, &weights));
                let value = match dot(&weights, self.at) {
                    value if spread.model_variance <= UNBOUNDED_VARIANCE * length => value,
                    value if spread.model_variance.is_nan() => value,
                    value if value * value > length => value * f64::INFINITY,
                    _ => f64::NAN,
                };
                readings.push(Reading::new(
                    Parameter::Membership { stratum, term },
                    value,
                    &spread,
                ));
            };
            read(
                "intercept",
                self.weights(&[(first, &[1.0]), (first + 1, &origin(terms))]),
            );
            for ((index, name), scale) in (first + 1..).zip(&terms.names).zip(&terms.scales) {
                read(name, self.weights(&[(index, &[1.0 / scale])]));
            }
        }
        readings
    }

    fn log_cumulative_hazard(
        &self,
        name: Parameter<'_>,
        stratum: usize,
        time: f64,
        spreads: Spreads<'_>,
    ) -> Reading {
        let cells = self.positions.hazard(stratum);
        let at_centre = self.grid.cumulative(&self.at[cells.clone()], &[time])[0];
        let is_followed = self.subjects.time.last().is_some_and(|&last| time <= last);
        if !is_followed || at_centre == 0.0 {
            let value = if is_followed {
                f64::NEG_INFINITY
            } else {
                f64::NAN
            };
            return Reading::new(name, value, &Spread::by_model(vec![f64::NAN]));
        }
        let slopes = self.grid.cell_slopes(&[time], &[1.0 / at_centre]);
        let origin = origin(&self.subjects.sample.fixed);
        let mut spread = spreads(&self.weights(&[(0, &origin), (cells.start, &slopes)]));
        let mut value = at_centre;
        if self.grid.splits {
            let weights = &self.weights[stratum];
            let risks = product(weights, &self.subjects.risks(self.at));
            let [gain, variance] =
                (self.grid).split(self.subjects, &self.at[cells], [weights, &risks], time);
            value += gain;
            spread.loadings.push(variance.sqrt() / value);
        }
        Reading::new(name, libm::log(value) + self.log_risk_at_origin(), &spread)
    }

    pub fn log_risk_at_origin(&self) -> f64 {
        let sample = &self.subjects.sample;
        dot(&origin(&sample.fixed), &self.at[..sample.fixed.len()]) - sample.offset_centre
    }

    /// The standard deviation of a shared frailty, which comes after β.
    fn sigma(&self) -> Option<f64> {
        self.at[self.positions.beta()]
            .get(self.subjects.covariates.len())
            .copied()
    }

    /// Each subject is spread over the strata by πₖ(W).
    fn estimands(&self, task: &Task<'_>, spreads: Spreads<'_>) -> Vec<Reading> {
        let subjects = self.subjects;
        let logit = Logit::of_strata(subjects, self.weights);
        let priors = logit.probabilities(&self.at[self.positions.gammas()]);
        let memberships: Columns = priors
            .iter()
            .map(|prior| subjects.unsorted(prior))
            .collect();
        let variance = self
            .sigma()
            .map(|sigma| Matrix::repeat(1, 1, sigma * sigma));
        let standardisation = Standardisation {
            sample: &subjects.sample,
            coefficients: &self.at[..subjects.covariates.len()],
            frailty: variance
                .as_ref()
                .map_or(FittedFrailty::None, FittedFrailty::Normal),
            memberships: &memberships,
        };
        let mut curves = Curves {
            fit: self,
            priors,
            spreads,
        };
        let reading = |found: Standardised<'_>| Reading {
            name: found.name.clone(),
            value: found.value,
            variance: found.variance,
            degrees: found.degrees,
            loadings: Vec::new(),
            shape: found.shape,
            remark: found.remark,
        };
        let found = standardisation.estimates(&mut curves, task);
        found.into_iter().map(reading).collect()
    }

    /// By subject: its expected events, when its risk is multiplied by `risks`.
    pub fn expected_events(&self, risks: &[f64]) -> Vec<f64> {
        let (grid, mut expected) = (self.grid, vec![0.0; risks.len()]);
        for (k, weights) in self.weights.iter().enumerate() {
            let cells = &self.at[self.positions.hazard(k)];
            let levels = levels(cells);
            for (i, expected) in expected.iter_mut().enumerate() {
                let step = grid.step[i] as usize;
                *expected +=
                    weights[i] * risks[i] * (levels[step] + grid.exposure[i] * cells[step]);
            }
        }
        expected
    }
}

struct Curves<'a, 's> {
    fit: &'a StrataFit<'a>,
    priors: Columns,
    spreads: Spreads<'s>,
}

impl FittedCurves for Curves<'_, '_> {
    fn shape(&self, _stratum: usize) -> CurveShape<'_> {
        match self.fit.grid.spread {
            true => CurveShape::Smooth(&self.fit.grid.times),
            false => CurveShape::Steps(&self.fit.grid.times),
        }
    }

    fn cumulative_hazards(&self, stratum: usize, times: &[f64]) -> Vec<f64> {
        let cells = &self.fit.at[self.fit.positions.hazard(stratum)];
        self.fit.grid.cumulative(cells, times)
    }

    fn allows_for_rounded_censoring(&self) -> bool {
        self.fit.subjects.ties == Ties::Efron
    }

    fn variance(&mut self, gradient: &Gradient) -> (f64, f64) {
        let StrataFit {
            subjects,
            grid,
            positions,
            ..
        } = *self.fit;
        let mut weights = self.fit.weights(&[(0, &gradient.coefficients)]);
        if let Some(sigma) = self.fit.sigma() {
            weights[subjects.covariates.len()] = 2.0 * sigma * gradient.effects[(0, 0)];
        }
        if !gradient.memberships.is_empty() {
            let by_subject = gradient
                .memberships
                .iter()
                .map(|slopes| subjects.sorted(slopes));
            let slopes: Columns = by_subject.collect();
            let slopes = Logit::of_strata(subjects, &slopes).score(&self.priors);
            weights[positions.gammas()].copy_from_slice(&slopes);
        }
        for (k, hazard) in gradient.baseline.iter().enumerate() {
            let slopes = grid.cell_slopes(&hazard.times, &hazard.slopes);
            weights[positions.hazard(k)].copy_from_slice(&slopes);
        }
        let Spread {
            loadings, degrees, ..
        } = (self.spreads)(&weights);
        (dot(&loadings, &loadings), degrees)
    }
}
