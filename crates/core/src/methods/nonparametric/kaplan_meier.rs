//! Survival and restricted mean survival from each arm's Kaplan–Meier curve.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    arms::{Arms, Tally, arm_of, product_limit},
    curve_summary::{Summary, bound},
};
use crate::{
    Column, CurveSummary, Estimand, Estimate, Fit, FitError, Formula, Frame, Inference, Method,
    Model, Name, Parameter, Supports, Task, Terms, Worker,
    estimands::{Bounded, check_follow_up, unseen_fall},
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
    /// Whether intervals and tests allow for few events and small arms, or are Wald's, as in survRM2.
    #[serde(skip_serializing_if = "Inference::is_default")]
    pub inference: Inference,
}

impl Method for KaplanMeier {
    fn revision(&self) -> u32 {
        2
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
    /// By row: its case weight; empty if there are none.
    case_weights: Vec<f64>,
    /// By row: its weight in the curve at hand, which is 0 in other arms.
    weights: Vec<f64>,
    tally: Tally,
    /// By event time: the curve just after it.
    survival: Vec<f64>,
    /// By event time: a(t) / (n(t) − d(t)), how fast the summary falls with the events there.
    falls: Vec<f64>,
}

impl Worker for KaplanMeierWorker {
    fn fit(&mut self, task: &mut Task<'_>) -> Result<Fit, FitError> {
        self.arms.load(task)?;
        let Arms { sample, sets, .. } = &self.arms;
        self.case_weights.clear();
        if !sample.weights.is_empty() {
            sets.sort(&sample.weights, &mut self.case_weights);
        }
        let mut fit = sample.empty_fit(task.details);
        if let Some(details) = &mut fit.details {
            let curves = self.describe(task, &mut details.notes);
            details.baseline = Some(curves);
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
                let parts =
                    Vec::from_iter(arms.into_iter().map(|arm| self.summarise(arm, estimand)));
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

    /// Makes the curve of one arm, or of all the rows.
    fn trace(&mut self, arm: Option<u32>) {
        let sets = &self.arms.sets;
        match arm {
            Some(arm) => self.arms.select(arm, &mut self.weights),
            None => {
                self.weights.clear();
                self.weights.resize(sets.rows(), 1.0);
            }
        }
        for (weight, case_weight) in self.weights.iter_mut().zip(&self.case_weights) {
            *weight *= case_weight;
        }
        self.tally.count(sets, &self.weights);
        let counts = self.tally.at_risk.iter().zip(&self.tally.events);
        product_limit(
            counts.map(|(&at_risk, &events)| (at_risk, events)),
            &mut self.survival,
        );
    }

    /// Equations (2) and (3).
    fn summarise(&mut self, (arm, sign): (Option<u32>, f64), estimand: Estimand<'_>) -> Summary {
        self.trace(arm);
        let (sets, Tally { at_risk, events }) = (&self.arms.sets, &self.tally);
        let passed = sets.times.partition_point(|&time| time <= estimand.time);
        let height = self.survival[..passed].last().copied().unwrap_or(1.0);
        let is_area = estimand.summary == CurveSummary::RestrictedMean;
        let (mut area, mut until, mut variance) = (0.0, estimand.time, 0.0);
        self.falls.clear();
        self.falls.resize(sets.times.len(), 0.0);
        for t in (0..passed).rev() {
            area += self.survival[t] * (until - sets.times[t]);
            until = sets.times[t];
            // Where no one survives, what follows is 0 whatever the weights.
            if at_risk[t] > 0.0 && self.survival[t] > 0.0 {
                let after = if is_area { area } else { height };
                self.falls[t] = after / (at_risk[t] - events[t]);
                variance += self.falls[t] * after * events[t] / at_risk[t];
            }
        }
        let last_row = self.weights.iter().rposition(|&weight| weight > 0.0);
        let last_time = last_row.map_or(0.0, |row| self.arms.sample.time[sets.order[row] as usize]);
        let is_sampled = self.case_weights.iter().any(|weight| weight.fract() != 0.0);
        let own = Bounded::new(estimand, if is_area { area + until } else { height });
        let value = if height == 1.0 { own.top } else { own.value };
        let own = Bounded { value, ..own };
        let followed_to = |time: f64| {
            let (sample, rows) = (&self.arms.sample, sets.order.iter().zip(&self.weights));
            let has_entered = |row: usize| sample.start.get(row).is_none_or(|&start| start < time);
            let rows = rows.filter(|(row, _)| {
                has_entered(**row as usize) && sample.time[**row as usize] >= time
            });
            rows.map(|(_, &weight)| {
                if is_sampled {
                    f64::from(weight > 0.0)
                } else {
                    weight
                }
            })
            .sum::<f64>()
        };
        let witnesses = match self.survival.partition_point(|&height| height > 0.0) {
            _ if height > 0.0 && own.is_inside() => 0.0,
            _ if height > 0.0 => {
                followed_to(estimand.time.min(last_time)) * (last_time / estimand.time).min(1.0)
            }
            0 => followed_to(sets.times[0]),
            end => followed_to(sets.times[end]) / self.survival[end - 1],
        };
        let fall = || {
            let (multiples, weights) = unseen_fall(estimand, last_time);
            // A curve that few subjects took to 0 might as well have stopped half a subject above.
            let start = if height > 0.0 {
                height
            } else {
                0.5 / witnesses.max(1.0)
            };
            let terms = multiples.iter().zip(weights).skip(1);
            let term = |(&power, weight): (&f64, f64)| weight * (libm::pow(start, power) - height);
            terms.map(term).sum::<f64>().abs()
        };
        Summary {
            sign,
            own,
            variance: if is_sampled {
                self.jackknife_variance()
            } else {
                variance
            },
            witnesses,
            unseen_fall: (own.value > 0.0 && last_time < estimand.time).then(fall),
        }
    }

    /// The sum of the squares of each row's influence on the last summary.
    fn jackknife_variance(&self) -> f64 {
        let (sets, tally) = (&self.arms.sets, &self.tally);
        let hazards = breslow_jumps(&tally.events, &tally.at_risk);
        let mut expected: Vec<f64> = hazards
            .zip(&self.falls)
            .map(|(hazard, fall)| hazard * fall)
            .collect();
        let mut gains = vec![0.0; sets.rows()];
        sets.sum_while_at_risk(&mut expected, &mut gains);
        for (t, fall) in self.falls.iter().enumerate() {
            gains[sets.event_rows(t)]
                .iter_mut()
                .for_each(|gain| *gain -= fall);
        }
        let influences = gains
            .iter()
            .zip(&self.weights)
            .map(|(gain, weight)| gain * weight);
        influences.map(|influence| influence * influence).sum()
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
            self.trace(Some(arm as u32));
            let (sets, tally) = (&self.arms.sets, &self.tally);
            let (mut cumulative, first) = (0.0, points.len());
            for (t, jump) in breslow_jumps(&tally.events, &tally.at_risk)
                .enumerate()
                .filter(|at| at.1 > 0.0)
            {
                cumulative += jump;
                points.push((arm, sets.times[t], cumulative));
                heights.push(self.survival[t]);
            }
            // As in `survfit`, a curve that rests at one half has its median in the middle of the rest.
            let reaching = |level: f64| {
                (first..points.len())
                    .find(|&at| heights[at] <= level)
                    .map(|at| points[at].1)
            };
            let median = reaching(0.5 + 1e-9)
                .map(|from| from.midpoint(reaching(0.5 - 1e-9).unwrap_or(from)));
            let events = (0..sets.rows())
                .filter(|&row| self.weights[row] * sets.event[row] > 0.0)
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
