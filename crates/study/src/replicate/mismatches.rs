//! True values that no method estimates, and methods that estimate nothing.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use survmc_core::{Name, Parameter};

use super::Replicator;
use crate::{
    Error, Result,
    plan::{Analysis, Plan, Scenario},
    summary::ScenarioSummary,
    support::{catch_panic, printable},
};

/// The most scenarios that are looked at before a run, since each look costs a data set.
const MOST_LOOKS: usize = 30;
/// The most parameters that a message lists.
const MOST_LISTED: usize = 8;

/// The parameters that a study expects to be estimated and that are not.
#[derive(Default)]
pub(crate) struct Mismatches {
    /// Each with what is estimated in its place, and whether it has been told.
    found: IndexMap<Name, (IndexSet<Name>, bool)>,
}

impl Mismatches {
    /// Those that can be told without a run. Refuses a method that would estimate nothing.
    pub fn foresee(plan: &Plan) -> Result<Self> {
        let (mut replicator, mut mismatches, mut seen) =
            (Replicator::new(plan), Self::default(), HashSet::new());
        let (mut expected, mut estimated) = (IndexSet::new(), IndexSet::new());
        let mut is_known = true;
        for scenario in &plan.scenarios {
            let stated = plan.stated_parameters(scenario);
            let fitted: Vec<_> = scenario.analyses.iter().map(|at| &at.fingerprint).collect();
            if !seen.insert((stated, fitted)) {
                continue;
            }
            let is_built_in = |at: &&Analysis| plan.method_script(at.method).is_none();
            let built_in: Vec<_> = scenario.analyses.iter().filter(is_built_in).collect();
            is_known &= built_in.len() == scenario.analyses.len() && seen.len() <= MOST_LOOKS;
            if seen.len() > MOST_LOOKS {
                break;
            }
            if !built_in.is_empty() {
                replicator.generate(scenario, 1)?;
            }
            for analysis in built_in {
                let names = parameters(plan, &mut replicator, scenario, analysis)?;
                is_known &= !names.is_empty();
                estimated.extend(names);
            }
            expected.extend(stated.iter().cloned());
        }
        if is_known {
            mismatches.add(expected, &estimated);
        }
        Ok(mismatches)
    }

    /// Adds those that the results of some scenarios show.
    pub fn observe(&mut self, plan: &Plan, summaries: &[ScenarioSummary]) {
        let (mut expected, mut estimated) = (IndexSet::new(), IndexSet::new());
        expected.extend(plan.estimands.iter().cloned());
        // Neighbours nearly always have the same parameters.
        let stated = |summary: &ScenarioSummary| {
            plan.stated_parameters(&plan.scenarios[summary.scenario as usize - 1])
        };
        let are_alike = |one: &ScenarioSummary, other: &ScenarioSummary| {
            let [own, others] =
                [one, other].map(|it| it.performance.iter().map(|at| &at.parameter));
            stated(one) == stated(other) && own.eq(others)
        };
        for summary in summaries.chunk_by(are_alike).map(|alike| &alike[0]) {
            expected.extend(stated(summary).iter().cloned());
            estimated.extend(summary.performance.iter().map(|at| at.parameter.clone()));
        }
        self.found.retain(|name, _| !estimated.contains(name));
        self.add(expected, &estimated);
    }

    fn add(&mut self, expected: IndexSet<Name>, estimated: &IndexSet<Name>) {
        let others: IndexSet<_> = estimated.difference(&expected).cloned().collect();
        let family = |name: &Name| name.split(['.', '@']).next().map(str::to_owned);
        // A study of tests or of restricted means needs a coefficient only to make its data.
        let compared = estimated
            .iter()
            .filter_map(|name| match Parameter::parse(name) {
                Parameter::Test(term) => Some(term),
                Parameter::Marginal(estimand) => estimand.contrast,
                _ => None,
            });
        let compared: IndexSet<Name> = compared
            .map(|term| Parameter::Coefficient(term).into())
            .collect();
        for name in expected
            .difference(estimated)
            .filter(|name| !compared.contains(*name))
        {
            let kin = others.iter().filter(|other| family(other) == family(name));
            self.found
                .entry(name.clone())
                .or_insert_with(|| (kin.cloned().collect(), false));
        }
    }

    /// A warning about those that have not been told yet.
    pub fn tell(&mut self) -> Option<String> {
        let (mut names, mut instead) = (IndexSet::new(), IndexSet::new());
        for (name, (kin, is_told)) in &mut self.found {
            if !std::mem::replace(is_told, true) {
                names.insert(name.clone());
                instead.extend(kin.iter().cloned());
            }
        }
        let advice = match instead.is_empty() {
            true => String::new(),
            false => format!(
                " The methods give {}: check the formulas, and the order of a factor's levels.",
                listed(&instead)
            ),
        };
        (!names.is_empty())
            .then(|| format!("Warning: no method estimates {}.{advice}", listed(&names)))
    }
}

/// What a built-in method estimates on the last data set; none, if that cannot be told.
fn parameters(
    plan: &Plan,
    replicator: &mut Replicator<'_>,
    scenario: &Scenario,
    analysis: &Analysis,
) -> Result<Vec<Name>> {
    let method = plan.method(analysis.method);
    let listed = catch_panic(|| method.parameters(&analysis.model, replicator.data()));
    if let Some(listed) = listed.ok().filter(|listed| !listed.is_empty()) {
        return Ok(listed);
    }
    let fit = replicator.fit(analysis, None)?;
    if fit.status.is_usable() && fit.estimates.is_empty() {
        return Err(Error::input(format!(
            "method `{}` would estimate nothing in scenario {}, where it fits {}. Give it a \
             `formula` with a covariate, list `estimands` that it can estimate, or remove it",
            plan.methods[analysis.method].name, scenario.number, analysis.model.formula
        )));
    }
    Ok(fit.estimates.into_iter().map(|each| each.name).collect())
}

fn listed(names: &IndexSet<Name>) -> String {
    let shown = names.iter().take(MOST_LISTED);
    let mut shown: Vec<_> = shown.map(|name| format!("`{}`", printable(name))).collect();
    if names.len() > MOST_LISTED {
        shown.push(format!("and {} more", names.len() - MOST_LISTED));
    }
    shown.join(", ")
}
