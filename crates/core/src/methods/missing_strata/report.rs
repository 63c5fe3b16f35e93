//! From readings to named estimates and the tables of `Details`.

use super::{
    grid::levels,
    readings::{Reading, Spread, StrataFit},
    subjects::product,
};
use crate::{
    Column, ColumnKind, Estimate, EstimateCovariance, Fit, Frame, Model, Name, Parameter, Status,
    Task,
    estimands::{self, Shape},
    numerics::{lanes::dot, linalg::Matrix},
    risk_sets::cumulative_hazard_table,
    sample::{Grouping, parameter_names},
    verdict::{Verdict, quoted},
};

/// [`Method::parameters`](crate::Method::parameters) of every estimator here.
pub fn parameters(model: &Model, data: &Frame) -> Vec<Name> {
    let mut labels = model.strata.clone();
    let (rows, mut strata) = (Vec::from_iter(0..data.rows() as u32), Grouping::default());
    if labels.is_empty() && strata.load(&model.formula.strata, data, &rows).is_ok() {
        labels = strata.labels(data);
    }
    let terms = (model.stratum_model.iter()).flat_map(|terms| parameter_names("", terms, data));
    let terms: Vec<Name> = terms.collect();
    let mut names = parameter_names("beta", &model.formula.fixed, data);
    names.extend(crate::effects::entry_names(&model.formula, data));
    for stratum in labels.iter().skip(1) {
        let terms = ["intercept"]
            .into_iter()
            .chain(terms.iter().map(|term| &term[1..]));
        names.extend(terms.map(|term| Name::from(Parameter::Membership { stratum, term })));
    }
    for stratum in labels.iter().map(|label| Some(&**label)) {
        let name = |&time| Name::from(Parameter::CumulativeHazard { stratum, time });
        names.extend(model.cumhaz_times.iter().map(name));
    }
    names
}

impl StrataFit<'_> {
    /// The fit with these readings.
    pub fn report(&self, task: &Task<'_>, verdict: Verdict, mut readings: Vec<Reading>) -> Fit {
        let (subjects, (mut status, message)) = (self.subjects, verdict);
        let mut notes = Vec::from_iter(Some(message).filter(|message| !message.is_empty()));
        for reading in &mut readings {
            let is_sure = matches!(reading.shape, Shape::EventFree(_));
            let has_error = reading.value.is_finite() && (reading.variance.is_normal() || is_sure);
            if status != Status::Converged || !has_error {
                reading.variance = f64::NAN;
            }
        }
        let lacks_error =
            |reading: &Reading| reading.value.is_finite() && reading.variance.is_nan();
        if status == Status::Converged && readings.iter().any(lacks_error) {
            status = Status::NoSe;
            notes.push("the data are too few for a standard error".into());
        }
        notes.extend(subjects.warnings());
        notes.extend(separation(&readings));
        let remarks = readings.iter().map(|reading| reading.remark.clone());
        notes.extend(remarks.filter(|remark| !remark.is_empty()));
        let last = subjects.time[subjects.len() - 1];
        if let Some(time) = task.model.cumhaz_times.iter().find(|&&time| time > last) {
            notes.push(format!(
                "no subject is followed up to time {time}, so it has no cumhaz"
            ));
        }

        let mut fit = subjects.sample.empty_fit(task.details);
        fit.estimates = (readings.iter().map(|reading| self.estimate(task, reading))).collect();
        let share = subjects.unobserved as f64 / subjects.len() as f64;
        fit.diagnostics.push(("share_unobserved".into(), share));
        if let Some(details) = fit.details.as_mut().filter(|_| status.is_usable()) {
            let count = subjects.covariates.len();
            let entry = |a: usize, b: usize| dot(&readings[a].loadings, &readings[b].loadings);
            let covariance = Matrix::from_fn(count, count, entry);
            details.covariance = Some(EstimateCovariance::rescaled(
                &fit.estimates[..count],
                &covariance,
            ));
            let by_student = readings
                .into_iter()
                .filter(|reading| reading.degrees.is_finite());
            details.degrees_of_freedom = by_student
                .map(|reading| (reading.name, reading.degrees))
                .collect();
            details.baseline = Some(self.baseline());
            details.stratum_probabilities = Some(self.probabilities());
        }
        Fit {
            status,
            message: notes.join("; "),
            ..fit
        }
    }

    fn estimate(&self, task: &Task<'_>, reading: &Reading) -> Estimate {
        let Reading { value, degrees, .. } = *reading;
        let (name, se) = (&reading.name, reading.variance.sqrt());
        match Parameter::parse(name) {
            Parameter::CumulativeHazard { stratum, time } if value == f64::NEG_INFINITY => {
                let mut labels = self.subjects.labels.iter();
                let stratum = labels.position(|label| Some(&**label) == stratum);
                self.zero_hazard(task, name.clone(), stratum.unwrap_or(0), time)
            }
            Parameter::CumulativeHazard { .. } => {
                task.student_on_log_scale(name.clone(), value, se, degrees)
            }
            Parameter::Marginal(estimand) => {
                estimands::interval(task, (name, estimand), [value, se, degrees], reading.shape)
            }
            _ => task.student(name.clone(), value, se, degrees),
        }
    }

    /// A cumulative hazard of 0, with Poisson's exact limit for no event among those still at risk.
    fn zero_hazard(&self, task: &Task<'_>, name: Name, stratum: usize, time: f64) -> Estimate {
        let first = self.subjects.time.partition_point(|&exit| exit < time);
        let risks = self.subjects.risks(self.at);
        let weights = &self.weights[stratum][first..];
        let at_risk = dot(&risks[first..], weights);
        // One event of a subject who stands for several would count for them all.
        let weight = (dot(&product(&risks[first..], weights), weights) / at_risk).max(1.0);
        let upper = -libm::log(0.5 - task.level / 2.0) * weight / at_risk;
        Estimate {
            se: 0.0,
            lower: 0.0,
            upper: upper * libm::exp(self.log_risk_at_origin()),
            ..Estimate::point(name, 0.0)
        }
    }

    fn baseline(&self) -> Frame {
        let risk = libm::exp(self.log_risk_at_origin());
        let curve = |k: usize| {
            let cells = &self.at[self.positions.hazard(k)];
            let steps = levels(cells).into_iter().zip(cells).zip(&self.grid.times);
            let shown = steps.filter(|((_, cell), _)| **cell > 0.0 || self.grid.spread);
            shown.map(move |((level, cell), &time)| (k, time, (level + cell) * risk))
        };
        let points = (0..self.positions.strata).flat_map(curve);
        cumulative_hazard_table(Some(self.subjects.labels.clone()), points)
    }

    fn probabilities(&self) -> Frame {
        let subjects = self.subjects;
        let mut columns = vec![Column {
            kind: ColumnKind::Integer,
            ..Column::numbers(
                "row",
                subjects.sample.rows.iter().map(|&row| f64::from(row) + 1.0),
            )
        }];
        for (label, weights) in subjects.labels.iter().zip(self.weights) {
            columns.push(Column::numbers(
                format!("stratum.{label}"),
                subjects.unsorted(weights),
            ));
        }
        columns.into()
    }
}

/// Names the entries of γ that have no finite estimate.
fn separation(readings: &[Reading]) -> Option<String> {
    let is_unbounded = |reading: &&Reading| {
        matches!(
            Parameter::parse(&reading.name),
            Parameter::Membership { .. }
        ) && !reading.value.is_finite()
    };
    let names = readings
        .iter()
        .filter(is_unbounded)
        .map(|reading| reading.name.to_string());
    let names = quoted(&names.collect::<Vec<_>>());
    (!names.is_empty()).then(|| {
        format!("the covariates separate the strata, so there is no finite estimate for {names}")
    })
}

/// Tells the reader of one fit that its method is here only to be studied.
pub fn note_bias(fit: &mut Fit, cause: &str) {
    if let Some(details) = &mut fit.details {
        details.notes.push(format!(
            "This method is biased, however many subjects there are. {cause}; analyse data with sieve."
        ));
    }
}

/// Shows the task's observer, if it has one, the coefficients of `fitted`.
pub fn trace(task: &mut Task<'_>, number: u32, fitted: &StrataFit<'_>, loglik: Option<f64>) {
    if let Some(observer) = &mut task.observer {
        let readings = fitted.coefficients(&mut |_| Spread::default());
        let values = readings
            .into_iter()
            .map(|reading| (reading.name, reading.value));
        let loglik = loglik.map(|loglik| ("loglik".into(), loglik));
        observer.iteration(number, &values.chain(loglik).collect::<Vec<_>>());
    }
}
