//! The true values of a `fitted` design.

use std::collections::BTreeSet;

use survmc_core::{
    Estimand, Formula, Model, Parameter,
    formula::{Expression, Term},
    sample::Counterfactual,
};

use super::{
    origin::grouping,
    resample::{Scenario, gather},
};
use crate::{
    integration::Axis,
    marginal::{Arms, marginal},
    subjects::Subjects,
};

/// Functions that take centres, scales or knots from each data set, so that their coefficients mean
/// something else in every one.
const DATA_DEPENDENT: [&str; 9] = [
    "scale", "poly", "ns", "mean", "median", "sd", "min", "max", "quantile",
];

impl Scenario {
    /// The true value of a parameter `name` that is no [`estimand`](Self::estimand), if it means in
    /// the `fitted` model what it means here.
    pub(super) fn truth(&self, name: &str, fitted: &Model) -> Option<f64> {
        let (own, formula) = (&self.origin.model.formula, &fitted.formula);
        match Parameter::parse(name) {
            Parameter::Coefficient(coefficient) => {
                let columns = self.columns_in(coefficient);
                let related = |column: &str| columns.contains(&column);
                let shifts = |offset: &&Expression| offset.columns().into_iter().any(related);
                let [offsets, own_offsets] =
                    [formula, own].map(|at| at.offsets.iter().filter(shifts));
                let same =
                    terms(own, related)? == terms(formula, related)? && offsets.eq(own_offsets);
                self.values.get(name).copied().filter(|_| same)
            }
            random if random.is_random_effect() && own.random.is_empty() => Some(0.0),
            random if random.is_random_effect() => {
                let regrouped = formula
                    .random
                    .first()
                    .is_some_and(|at| at.cluster != own.random[0].cluster);
                self.values.get(name).copied().filter(|_| !regrouped)
            }
            Parameter::Baseline { stratum, key } => self.process.hazards
                [self.stratum(stratum, fitted)?]
            .parameter(&fitted.baseline, key),
            Parameter::CumulativeHazard { stratum, time } => {
                Some(self.process.hazards[self.stratum(stratum, fitted)?].cumulative(time))
            }
            Parameter::Test(tested) => self.has_no_effect(tested).then_some(0.0),
            _ => None,
        }
    }

    /// The data's columns behind a coefficient or an effect, such as `rx.Lev:log(age)`.
    fn columns_in(&self, name: &str) -> Vec<&str> {
        let is_in_name = |variable: &&Expression| {
            let own = variable.name();
            let mut rests = name.split(':').filter_map(|part| part.strip_prefix(&own));
            rests.any(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let variables = self.origin.model.formula.expressions().filter(is_in_name);
        variables.flat_map(Expression::columns).collect()
    }

    fn has_no_effect(&self, tested: &str) -> bool {
        let (formula, sample) = (&self.origin.model.formula, &self.origin.sample);
        let names = Vec::from_iter(sample.fixed.names.iter().chain(&sample.effects.names));
        let acting = self
            .process
            .acting()
            .filter_map(|term| names.get(term.plain()?));
        let others = formula.offsets.iter().chain(&formula.strata);
        let mut acting = (acting.flat_map(|name| self.columns_in(name)))
            .chain(others.flat_map(Expression::columns));
        let tested = self.columns_in(tested);
        !tested.is_empty() && !acting.any(|column| tested.contains(&column))
    }

    /// The position of the stratum `label`, if `fitted` has the design's baselines.
    fn stratum(&self, label: Option<&str>, fitted: &Model) -> Option<usize> {
        let (own, formula) = (&self.origin.model, &fitted.formula);
        let cluster = grouping(&own.formula).and_then(Expression::as_column);
        let mut strata = formula.strata.iter().flat_map(Expression::columns);
        let same = terms(&own.formula, |_| true)? == terms(formula, |_| true)?
            && (&own.formula.offsets, &own.formula.strata) == (&formula.offsets, &formula.strata)
            && (&own.formula.random, own.frailty) == (&formula.random, fitted.frailty)
            && !strata.any(|column| Some(column) == cluster)
            && self.process.cuts.is_empty();
        let position = self
            .origin
            .strata()
            .iter()
            .position(|known| known.as_deref() == label);
        position.filter(|_| same)
    }

    pub(super) fn estimand(&self, estimand: Estimand, arms: &mut Arms) -> Option<f64> {
        let mut summary = |name: String, design: Counterfactual| {
            let strata = design.strata.clone();
            let columns = self.origin.in_own_units(design);
            let axes = vec![Axis::even((0..).map(f64::from).take(strata.len()))];
            let place = |points: &mut [Vec<f64>], subjects: &mut Subjects, _: &mut [f64]| {
                let rows = Vec::from_iter(points[0].iter().map(|&row| row as u32));
                gather(columns.iter(), &strata, &rows, subjects);
            };
            let arm = arms.entry(name).or_default();
            marginal(&self.process, estimand, arm, axes, place)
        };
        match estimand.contrast {
            None => Some(summary(String::new(), self.origin.observed())),
            Some(contrast) => {
                let [control, treated] = self.origin.arms(contrast)?;
                let treated = summary(format!("{contrast} 1"), treated);
                Some(treated - summary(format!("{contrast} 0"), control))
            }
        }
    }
}

/// The fixed terms that use a `wanted` column, however they are ordered. `None` if one of them
/// depends on the data set.
fn terms(formula: &Formula, wanted: impl Fn(&str) -> bool) -> Option<BTreeSet<BTreeSet<String>>> {
    let text = |variable: &Expression| {
        let text = variable
            .untransformed()
            .map_or_else(|| variable.to_string(), String::from);
        let before_brackets = text.rsplit('(').skip(1);
        let mut calls =
            before_brackets.filter_map(|part| part.rsplit(|c: char| !c.is_alphanumeric()).next());
        (!calls.any(|function| DATA_DEPENDENT.contains(&function))).then(|| text.clone())
    };
    let is_wanted = |term: &&Term| term.0.iter().flat_map(Expression::columns).any(&wanted);
    let terms = formula.fixed.0.iter().filter(is_wanted);
    terms
        .map(|term| term.0.iter().map(text).collect())
        .collect()
}
