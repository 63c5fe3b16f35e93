//! Survival and restricted mean survival from each arm's Kaplan–Meier curve.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    arms::{Arms, arm_of},
    curve::Curve,
    curve_summary::{Summary, bound},
};
use crate::{
    CensoredTimes, Column, Estimate, Fit, FitError, Formula, Frame, Inference, Method, Model, Name,
    Parameter, Supports, Task, Terms, Worker,
    estimands::check_follow_up,
    formula::Expression,
    risk_sets::{breslow_jumps, cumulative_hazard_table},
    sample::{Contrast, column},
    text::{counted, to_digits},
};

/// The estimands, from Kaplan and Meier's curve of each arm, or of all the rows.
///
/// Variances are Greenwood's, or with weights that are not all whole numbers the
/// infinitesimal jackknife's, as in `survfit`.
///
/// ```
/// use survmc_core::{Column, Fitting, Frame, methods::nonparametric::KaplanMeier};
///
/// let data = Frame::from(vec![
///     Column::numbers("time", [1.0, 2.0, 3.0, 5.0]),
///     Column::numbers("status", [1.0, 0.0, 1.0, 0.0]),
/// ]);
/// let fitting = Fitting {
///     method: Some(("kaplan-meier", &KaplanMeier::default())),
///     estimands: &["rmst@4".into()],
///     ..Fitting::new("1")
/// };
/// let fit = fitting.fit(&data).unwrap().fit;
/// assert_eq!(fit.estimates[0].estimate, 1.0 + 2.0 * 0.75 + 0.375);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct KaplanMeier {
    /// A column of case weights.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weights: Option<Expression>,
    /// Whether to allow for rounded times, few events and small arms, or give the numbers of survRM2.
    #[serde(skip_serializing_if = "Inference::is_default")]
    pub inference: Inference,
    /// Whether censoring times were rounded up as the events' were. A study's design says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub censored_times: Option<CensoredTimes>,
}

impl Method for KaplanMeier {
    fn revision(&self) -> u32 {
        3
    }

    fn supports(&self) -> Supports {
        Supports {
            strata: false,
            start_times: true,
            weights: true,
            ..Supports::PLAIN
        }
    }

    /// With no formula it has no terms, and each estimand names its own arm.
    fn model(&self, formula: Option<&Formula>, design: &Model) -> Result<Model, String> {
        let formula = formula.cloned().unwrap_or_else(|| Formula {
            response: design.formula.response.clone(),
            ..Formula::default()
        });
        arm_of(&formula)?;
        Ok(Model {
            weights: self.weights.clone(),
            censored_times: self.censored_times,
            ..formula.into()
        })
    }

    fn worker(&self) -> Result<Box<dyn Worker>, FitError> {
        Ok(Box::new(KaplanMeierWorker {
            inference: self.inference,
            ..KaplanMeierWorker::default()
        }))
    }
}

#[derive(Default)]
struct KaplanMeierWorker {
    inference: Inference,
    arms: Arms,
    curve: Curve,
}

impl Worker for KaplanMeierWorker {
    fn fit(&mut self, task: &mut Task<'_>) -> Result<Fit, FitError> {
        self.arms.load(task)?;
        self.curve.load(&self.arms, task.model, self.inference);
        let mut fit = self.arms.sample.empty_fit(task.details);
        if let Some(details) = &mut fit.details {
            let curves = self.describe(task, &mut details.notes);
            details.baseline = Some(curves);
            details
                .notes
                .extend(self.curve.gaps.note(&self.arms.sample, task.model));
        }
        let mut is_carried_flat = false;
        for name in task.estimands {
            let Parameter::Marginal(estimand) = Parameter::parse(name) else {
                continue;
            };
            let arms = match estimand.contrast.map(|text| self.contrasted(text, task)) {
                None => Ok(vec![(None, 1.0)]),
                Some(Ok(Some([control, other]))) => {
                    Ok(vec![(Some(control), -1.0), (Some(other), 1.0)])
                }
                Some(Ok(None)) => continue,
                Some(Err(FitError::Data(cause))) => Err(cause),
                Some(Err(fault)) => return Err(fault),
            };
            let estimate = arms.and_then(|arms| {
                let parts = Vec::from_iter(
                    arms.into_iter()
                        .map(|arm| self.curve.summarise(&self.arms, arm, estimand)),
                );
                is_carried_flat |= parts.iter().any(|part| part.unseen_fall.is_some());
                self.estimate(task, name, &parts)
            });
            let estimate = estimate.unwrap_or_else(|cause| {
                fit.remark(&format!("there is no `{name}`: {cause}"));
                Estimate::point(name.clone(), f64::NAN)
            });
            fit.estimates.push(estimate);
        }
        if !fit.message.is_empty() && fit.estimates.iter().all(|at| at.estimate.is_nan()) {
            return Err(FitError::Data(fit.message));
        }
        fit.diagnostics
            .push(("carried_flat".into(), f64::from(is_carried_flat)));
        Ok(fit)
    }
}

impl KaplanMeierWorker {
    /// The signed sum of `parts`, or why there is none.
    fn estimate(
        &self,
        task: &Task<'_>,
        name: &Name,
        parts: &[Summary],
    ) -> Result<Estimate, String> {
        if self.inference == Inference::SmallSample && parts.iter().any(|part| part.is_cut_short) {
            return Err("the first rows to enter all had events before the others entered, so the \
                        curve is 0 from then on; start it later, by raising the earliest start times"
                .into());
        }
        let total = |of: fn(&Summary) -> f64| parts.iter().map(of).sum::<f64>();
        let se = total(|part| part.variance).sqrt();
        check_follow_up(
            total(|part| part.unseen_fall.unwrap_or(0.0)) / parts.len() as f64,
            se,
        )?;
        let mut estimate = task.wald(name.clone(), total(|part| part.sign * part.own.value), se);
        if task.inference(self.inference) == Inference::SmallSample {
            bound(task, parts, &mut estimate);
        }
        if parts.len() == 1 && task.null(name) == 0.0 {
            estimate.p_value = f64::NAN;
        }
        Ok(estimate)
    }

    /// The two arms of a contrast, the control first; `None` if it names no column at hand.
    fn contrasted(&mut self, text: &str, task: &Task<'_>) -> Result<Option<[u32; 2]>, FitError> {
        let (data, has_arm) = (task.data, !task.model.formula.fixed.0.is_empty());
        let open = (!has_arm).then(|| {
            let names = data.columns.iter().map(|column| &column.name);
            let fixed = Terms::of(names.filter(|name| text.starts_with(*name)));
            Model::from(Formula {
                fixed,
                ..Formula::default()
            })
        });
        let model = open.as_ref().unwrap_or(task.model);
        let Some(contrast) = Contrast::resolve(text, model, data, &self.arms.sample.rows)? else {
            return Ok(None);
        };
        if !has_arm {
            self.arms.group_by(Some(&contrast.column.into()), task)?;
        }
        let (stored, Arms { sample, groups, .. }) = (column(data, contrast.column)?, &self.arms);
        let [control, other] = contrast.values.map(|value| {
            let place = sample
                .rows
                .iter()
                .position(|&row| stored.values[row as usize] == value);
            let lacking = || {
                format!(
                    "no row used has `{}` at {}",
                    stored.name,
                    stored.label(value)
                )
            };
            place
                .map(|place| groups.codes[place])
                .ok_or_else(|| FitError::Data(lacking()))
        });
        match [control?, other?] {
            [control, other]
                if control == other
                    || model
                        .formula
                        .fixed
                        .columns()
                        .any(|at| has_arm && at != contrast.column) =>
            {
                Err(FitError::Data(format!(
                    "`{}` alone does not tell the arms apart",
                    contrast.column
                )))
            }
            arms => Ok(Some(arms)),
        }
    }

    /// Adds a note on each arm, and gives the curves with Nelson and Aalen's cumulative hazards.
    fn describe(&mut self, task: &Task<'_>, notes: &mut Vec<String>) -> Frame {
        let groups = &self.arms.groups;
        let (name, labels) = (
            groups.name(),
            groups.is_named().then(|| groups.labels(task.data)),
        );
        let (mut points, mut heights) = (Vec::new(), Vec::new());
        for arm in 0..groups.len() {
            self.curve.trace(&self.arms, Some(arm as u32));
            let (sets, tally) = (&self.arms.sets, &self.curve.tally);
            let mut cumulative = 0.0;
            for (t, jump) in breslow_jumps(&tally.events, &tally.at_risk)
                .enumerate()
                .filter(|at| at.1 > 0.0)
            {
                cumulative += jump;
                points.push((arm, sets.times[t], cumulative));
                heights.push(self.curve.survival[t]);
            }
            let median = self.curve.median(sets);
            let events = (0..sets.rows())
                .filter(|&row| self.curve.weights[row] * sets.event[row] > 0.0)
                .count();
            notes.push(format!(
                "{}: {}, median survival {}.",
                labels.as_ref().map_or("In all".into(), |labels| format!(
                    "Where {name} is {}",
                    labels[arm]
                )),
                counted(events, "event"),
                median.map_or("not reached".into(), |median| to_digits(median, 4)),
            ));
        }
        let mut curves = cumulative_hazard_table(labels, points.into_iter());
        curves.columns.push(Column::numbers("survival", heights));
        curves
    }
}
