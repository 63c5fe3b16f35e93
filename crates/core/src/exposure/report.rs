//! A parametric baseline in the data's units.

use super::{Allowance, HazardModel, ParametricHazard};
use crate::{
    Baseline, Estimate, Frame, Model, Name, Parameter, Task,
    baseline::Role,
    numerics::{
        lanes,
        limit::Limit,
        linalg::{Matrix, Vector},
    },
    risk_sets::cumulative_hazard_table,
    sample::{Grouping, Sample},
};

/// A climb goes some 30 units along a flat direction, and rounding gives the others a millionth.
const RUNAWAY: f64 = 0.01;
/// Enough for a smooth figure.
const TABLE_TIMES: u32 = 200;

/// The names of a model's baseline parameters, as far as they are known without fitting.
pub fn baseline_names(model: &Model, data: &Frame) -> Vec<Name> {
    let (mut strata, rows) = (Grouping::default(), Vec::from_iter(0..data.rows() as u32));
    let loaded = strata.load(&model.formula.strata, data, &rows);
    loaded.map_or(Vec::new(), |()| {
        names(&model.baseline, &strata, data).concat()
    })
}

/// By stratum.
fn names(family: &Baseline, strata: &Grouping, data: &Frame) -> Vec<Vec<Name>> {
    let keys = family.keys();
    let of_stratum = |label: &String| {
        let stratum = strata.is_named().then_some(&**label);
        keys.iter()
            .map(|key| Parameter::Baseline { stratum, key }.into())
            .collect()
    };
    strata.labels(data).iter().map(of_stratum).collect()
}

/// The linear predictor at the centre of the covariates, and its derivatives by the parameters.
fn centre(parameters: &[f64], sample: &Sample) -> (f64, Vector) {
    let (fixed, mut slopes) = (&sample.fixed, Vector::zeros(parameters.len()));
    (0..fixed.len()).for_each(|k| slopes[k] = fixed.centres[k] / fixed.scales[k]);
    (
        lanes::dot(slopes.as_slice(), parameters) + sample.offset_centre,
        slopes,
    )
}

impl ParametricHazard {
    /// The baseline's named parameters, each with the derivatives of an increasing function of it.
    /// One that moves with the flat directions of `limit` is given its own limit.
    pub fn reported(
        &self,
        parameters: &[f64],
        (covariance, allowance): (&Matrix, Allowance<'_>),
        limit: Option<&Limit>,
        sample: &Sample,
        task: &Task<'_>,
    ) -> Vec<(Estimate, Vector)> {
        let (at_centre, centre_slopes) = centre(parameters, sample);
        let mut estimates = Vec::new();
        for ((form, own), names) in
            self.forms
                .iter()
                .zip(names(&self.family, &sample.strata, task.data))
        {
            for (reported, name) in form
                .reported(&parameters[own.clone()])
                .into_iter()
                .zip(names)
            {
                let moves = f64::from(matches!(reported.role, Role::Rate | Role::Intercept));
                let (value, mut slopes) =
                    (reported.value - moves * at_centre, &centre_slopes * -moves);
                slopes.as_mut_slice()[own.clone()].copy_from_slice(&reported.slopes);
                let mut covaried = Vector::zeros(slopes.len());
                // With many strata, most slopes are 0.
                for (k, &slope) in slopes.iter().enumerate().filter(|at| *at.1 != 0.0) {
                    covaried.axpy(slope, &covariance.column(k), 1.0);
                }
                let (variance, degrees) = allowance(slopes.as_slice(), covaried.dot(&slopes));
                let se = variance.sqrt();
                let drift = limit.map_or(0.0, |limit| lanes::dot(&limit.shift, slopes.as_slice()));
                let value = if drift.abs() > RUNAWAY {
                    drift * f64::INFINITY
                } else {
                    value
                };
                let estimate = match (reported.role, name.rsplit_once(".rate")) {
                    // The intercept of a spline in a stratum with no event.
                    (Role::Rate, None) => Estimate::point(name, value),
                    (Role::Rate | Role::Positive, _) if value.is_infinite() => {
                        Estimate::point(name, libm::exp(value))
                    }
                    _ if value.is_infinite() => Estimate::point(name, value),
                    (Role::Rate, Some((prefix, piece))) if !libm::exp(value).is_normal() => {
                        task.student(format!("{prefix}.log_rate{piece}"), value, se, degrees)
                    }
                    (Role::Rate | Role::Positive, _) => {
                        task.student_on_log_scale(name, value, se, degrees)
                    }
                    (Role::Intercept | Role::Free, _) => task.student(name, value, se, degrees),
                };
                estimates.push((estimate, slopes));
            }
        }
        estimates
    }

    pub(super) fn curve(&self, parameters: &[f64], sample: &Sample, data: &Frame) -> Frame {
        let last = sample.time.iter().copied().fold(0.0, f64::max);
        let at_centre = centre(parameters, sample).0;
        let mut points = Vec::new();
        for (stratum, (form, _)) in self.forms.iter().enumerate() {
            let even =
                (1..=TABLE_TIMES).map(|step| last * f64::from(step) / f64::from(TABLE_TIMES));
            let mut times: Vec<f64> = even.chain(form.joints().iter().copied()).collect();
            times.sort_by(f64::total_cmp);
            times.dedup();
            for (hazard, time) in self
                .cumulative_hazards(parameters, stratum, &times)
                .into_iter()
                .zip(times)
            {
                points.push((stratum, time, libm::exp(libm::log(hazard) - at_centre)));
            }
        }
        let labels = sample.strata.is_named().then(|| sample.strata.labels(data));
        cumulative_hazard_table(labels, points.into_iter())
    }
}
