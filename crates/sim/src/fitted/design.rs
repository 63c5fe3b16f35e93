//! From a fit and the settings to one scenario's design.

use std::{collections::BTreeMap, sync::Arc};

use survmc_core::{FitError, Frame, Model, Name, Parameter};

use super::{
    origin::Origin,
    resample::{Resampler, Scenario},
    settings::FittedDesign,
};
use crate::{
    censoring::FollowUp,
    coefficients::{Steps, flatten},
    design::{Design, Generator},
    effects::{Effects, INTERCEPT, pairs_in},
    frailty::Frailty,
    groups::Unit,
    marginal::KnownEstimands,
    observation::Observation,
    pilot,
    process::Process,
    rounding::Rounding,
    settings::{Checked, Values, count, fault, listed, listed_values, rounded},
    sizes::{MAX_CELLS, MAX_ROWS},
    terms::{Coding, Predictor, Term},
};

impl FittedDesign {
    /// The design that draws from `origin`, which [`fit`](Self::fit) made.
    pub fn build(&self, origin: Arc<Origin>) -> Checked<Box<dyn Design>> {
        let mut values = self.true_values(&origin)?;
        let set_beta = flatten("beta", &self.beta)?;
        let mut beta = BTreeMap::new();
        for (name, steps) in &set_beta {
            beta.insert(
                fixed_term(&origin, &format!("beta.{name}"), name)?,
                steps.clone(),
            );
        }
        for name in &origin.sample.fixed.names {
            let parameter = Parameter::Coefficient(name).to_string();
            let fitted = Steps::from(values.remove(&parameter).unwrap_or(0.0));
            let steps = beta.entry(fixed_term(&origin, "", name)?).or_insert(fitted);
            values.extend(steps.constant().map(|value| (parameter, value)));
        }
        let acting = origin.in_own_units(origin.observed());
        if !origin.sample.offset.is_empty() {
            beta.insert(column_term(acting.len() - 1), 1.0.into());
        }
        let effects = [effects(&origin, &values)?, Effects::default()];
        let process = Process::new(origin.hazards(&values)?, beta, effects, Vec::new(), 1)?;
        let scenario = Scenario {
            count: self.count(&origin, acting.len())?,
            observation: self.observation(&origin)?,
            origin,
            acting,
            process,
            values,
        };
        let scenario = Arc::new(self.censor(scenario)?);
        let stated = set_beta.iter().filter(|at| at.1.constant().is_some());
        Ok(Box::new(Resampled {
            stated: stated
                .map(|at| Parameter::Coefficient(at.0).into())
                .collect(),
            description: self.describe(&scenario, &set_beta).join(" "),
            estimands: KnownEstimands::default(),
            scenario,
        }))
    }

    /// The estimates, with those that the settings give put in their place.
    fn true_values(&self, origin: &Origin) -> Checked<Values> {
        let (fitted, set) = (origin.estimates(), self.set_values()?);
        if let Some(name) = set.keys().find(|name| !fitted.contains_key(*name)) {
            let others = fitted.keys().filter(|name| !name.starts_with("beta."));
            let message = format!(
                "is no parameter of the fitted model, which has {}",
                listed(others)
            );
            return Err(fault(name, message));
        }
        let mut values = fitted.clone();
        values.extend(set.clone());
        let spread = |of: &Values, [a, b]: [&str; 2]| {
            let variance = |effect| of.get(&Parameter::Variance(effect).to_string());
            Some((variance(a)? * variance(b)?).sqrt())
        };
        for (name, covariance) in fitted.iter().filter(|at| !set.contains_key(at.0)) {
            let pairs = name.strip_prefix("cov.").into_iter().flat_map(pairs_in);
            let mut spreads =
                pairs.filter_map(|pair| spread(&fitted, pair).zip(spread(&values, pair)));
            if let Some((old, new)) = spreads.next() {
                let correlation = if old > 0.0 { covariance / old } else { 0.0 };
                drop(spreads);
                values.insert(name.clone(), correlation.clamp(-1.0, 1.0) * new);
            }
        }
        Ok(values)
    }

    /// How many clusters, or rows, to draw.
    fn count(&self, origin: &Origin, acting: usize) -> Checked<usize> {
        let largest = origin.members.iter().map(Vec::len).max();
        let (key, wanted) = match (largest, self.subjects, self.clusters) {
            (None, subjects, None) => ("subjects", subjects.unwrap_or(origin.sample.len())),
            (Some(_), None, clusters) => ("clusters", clusters.unwrap_or(origin.members.len())),
            (None, ..) => {
                let message =
                    "needs `(1 | centre)` or `cluster(centre)` in `formula`, or give `subjects`";
                return Err(fault("clusters", message));
            }
            (Some(_), ..) => {
                return Err(fault(
                    "subjects",
                    "whole clusters are resampled: give `clusters`",
                ));
            }
        };
        let most_rows = MAX_ROWS.min(MAX_CELLS / (acting + origin.layout().len()));
        count(key, wanted, (most_rows / largest.unwrap_or(1)).max(1)).map(|()| wanted)
    }

    fn observation(&self, origin: &Origin) -> Checked<Observation> {
        let predictor = |key: &str, values: &Values| {
            let weighted = |(name, &value): (&String, &f64)| {
                Ok((fixed_term(origin, &format!("{key}.{name}"), name)?, value))
            };
            values
                .iter()
                .map(weighted)
                .collect::<Checked<_>>()
                .map(Predictor)
        };
        let dropout = self
            .dropout
            .as_ref()
            .map(|dropout| dropout.hazard(predictor));
        Ok(Observation {
            entry: None,
            follow_up: origin.follow_up.clone(),
            dropout: dropout.transpose()?.flatten(),
            stopping: None,
            rounding: Rounding::new(self.rounding)?,
        })
    }

    /// Puts `censoring` in place of the data's own.
    fn censor(&self, mut scenario: Scenario) -> Checked<Scenario> {
        let Some(censoring) = self.censoring else {
            return Ok(scenario);
        };
        let rows = scenario.expected_rows();
        scenario
            .observation
            .check(censoring, &scenario.process, rows)?;
        scenario.observation.follow_up = FollowUp::ENDLESS;
        let event_times = || {
            let mut many = scenario.clone();
            many.count *= pilot::copies(rows);
            many.observation.rounding = None;
            let mut sampler = Resampler::new(Arc::new(many));
            sampler.draw_subjects(0);
            Ok(sampler.subjects.times_to_event())
        };
        scenario.observation.follow_up = censoring.follow_up(event_times)?;
        scenario.observation.stopping = censoring.stopping();
        Ok(scenario)
    }

    fn describe(&self, scenario: &Scenario, set_beta: &BTreeMap<String, Steps>) -> Vec<String> {
        let (origin, count) = (&scenario.origin, scenario.count);
        let rows = format!("{} usable rows of {}", origin.sample.len(), self.data);
        let drawn = match origin.members.len() {
            0 => format!("{count} subjects, drawn with replacement from the {rows}"),
            all => format!("{count} clusters, drawn with replacement from the {all} in the {rows}"),
        };
        let short = |at: (&String, &f64)| (at.0.clone(), rounded(*at.1));
        let values = listed_values(&scenario.values.iter().map(short).collect());
        let mut sentences = vec![
            format!("Each data set has {drawn}."),
            format!(
                "Outcomes come from the model {}, fitted to those rows.",
                self.formula
            ),
            format!("Its true values, fitted or set, are {values}."),
        ];
        let changing = set_beta.iter().filter(|at| at.1.constant().is_none());
        sentences.extend(changing.map(|(name, steps)| steps.describe(name)));
        sentences.extend(scenario.observation.describe());
        sentences
    }
}

fn column_term(column: usize) -> Term {
    Term(vec![(column, Coding::Value)])
}

/// The term of the coefficient that the setting `key` names.
fn fixed_term(origin: &Origin, key: &str, name: &str) -> Checked<Term> {
    let names = &origin.sample.fixed.names;
    let column = names.iter().position(|known| known == name);
    let message = || {
        format!(
            "is no coefficient of the fitted model, which has {}",
            listed(names)
        )
    };
    column.map(column_term).ok_or_else(|| fault(key, message()))
}

/// The term of the random slope `name`.
fn slope_term(origin: &Origin, name: &str) -> Option<Term> {
    let position = origin
        .sample
        .effects
        .names
        .iter()
        .position(|known| known == name)?;
    (name != INTERCEPT).then(|| column_term(origin.sample.fixed.len() + position))
}

fn effects(origin: &Origin, values: &Values) -> Checked<Effects> {
    let under = |prefix: &str| {
        let own =
            |(name, &value): (&String, &f64)| Some((name.strip_prefix(prefix)?.into(), value));
        values.iter().filter_map(own).collect::<Values>()
    };
    let gamma = values.get("frailty.var").map(|&var| Frailty::Gamma { var });
    let term =
        |key: &str, name: &str| slope_term(origin, name).ok_or_else(|| fault(key, "is no slope"));
    Effects::new(
        Unit::Cluster,
        gamma.unwrap_or_default(),
        [&under("var."), &under("cov.")],
        term,
    )
}

struct Resampled {
    scenario: Arc<Scenario>,
    stated: Vec<Name>,
    description: String,
    estimands: KnownEstimands,
}

impl Design for Resampled {
    /// A change to the estimator changes the data too. Raise this by 1 for a change here.
    fn revision(&self) -> u32 {
        self.scenario.origin.method_revision
    }

    fn columns(&self) -> Option<Vec<String>> {
        Some(
            self.scenario
                .origin
                .layout()
                .into_iter()
                .map(|column| column.0)
                .collect(),
        )
    }

    fn model(&self) -> Model {
        Model {
            censored_times: self.scenario.observation.censored_times(),
            ..self.scenario.origin.model.clone()
        }
    }

    fn truth(&self, parameter: &str, fitted: &Model) -> Option<f64> {
        match Parameter::parse(parameter) {
            Parameter::Marginal(estimand) => (self.estimands)
                .remembering(parameter, |arms| self.scenario.estimand(estimand, arms)),
            _ => self.scenario.truth(parameter, fitted),
        }
    }

    fn stated_parameters(&self) -> Vec<Name> {
        self.stated.clone()
    }

    fn describe(&self) -> String {
        self.description.clone()
    }

    fn expected_rows(&self) -> f64 {
        self.scenario.expected_rows()
    }

    fn generator(&self) -> Result<Box<dyn Generator>, FitError> {
        Ok(Box::new(Resampler::new(Arc::clone(&self.scenario))))
    }
}

impl Generator for Resampler {
    fn generate(&mut self, seed: u64, data: &mut Frame) -> Result<Vec<(Name, f64)>, FitError> {
        self.sample(seed, data)
    }

    fn drawn_truth(&self, parameter: &str, fitted: &Model) -> Option<f64> {
        let (name, scenario) = (parameter.strip_prefix("new_cluster.")?, &self.scenario);
        let mean = scenario.truth(&Parameter::Coefficient(name).to_string(), fitted)?;
        let in_new = |term| scenario.process.effects[0].in_new_group(self.seed, &term);
        Some(mean + slope_term(&scenario.origin, name).map_or(0.0, in_new))
    }
}
