//! A population as a model and in words.

use std::collections::BTreeSet;

use survmc_core::{
    Baseline, Formula, FrailtyLaw, LateEntry, Model, Terms,
    formula::{self, EffectBlock, Expression, RandomEffects, Response},
};

use crate::{
    effects::Effects,
    groups::Unit,
    membership::Membership,
    population::Population,
    recording::Recording,
    settings::{Values, listed_values},
    terms::{Coding, Term},
};

impl Population {
    pub(crate) fn model(&self) -> Model {
        let strata = (1..=self.process.hazards.len()).filter(|_| self.membership.is_some());
        let stratum_terms = self.membership.as_ref().and_then(Membership::terms);
        Model {
            formula: self.formula(),
            baseline: self.baseline(),
            frailty: self.frailty_law(),
            stratum_model: stratum_terms.map(|terms| self.with_margins(terms)),
            cumhaz_times: self.cumhaz_times.clone(),
            strata: strata.map(|label| label.to_string()).collect(),
            late_entry: self.observation.entry.map(|entry| {
                if entry.selects_clusters() {
                    LateEntry::Truncation
                } else {
                    LateEntry::Ignorable
                }
            }),
            censored_times: self.observation.censored_times(),
            ..Model::default()
        }
    }

    /// The law of all the random effects.
    pub(crate) fn frailty_law(&self) -> Option<FrailtyLaw> {
        let laws = self.process.effects.iter().filter_map(Effects::fitted_law);
        laws.reduce(|one, other| if one == other { one } else { FrailtyLaw::Other })
    }

    /// The smallest family that holds every stratum's hazard.
    fn baseline(&self) -> Baseline {
        let families = self.process.hazards.iter().map(|hazard| hazard.family());
        let mut families = families.filter(|family| *family != Baseline::Exponential);
        let first = families.next().unwrap_or(Baseline::Exponential);
        if families.all(|family| family == first) {
            first
        } else {
            Baseline::Unspecified
        }
    }

    fn formula(&self) -> Formula {
        let [outer, inner] = &self.process.effects;
        let mut random = Vec::new();
        // Without the outer grouping, the inner one's variances would take over its names.
        if !outer.terms.is_empty() || !inner.terms.is_empty() {
            random.push(RandomEffects::new("cluster", self.blocks(outer)));
        }
        if !inner.terms.is_empty() {
            let within = Expression::nested("cluster".into(), "subcluster".into());
            random.push(RandomEffects::new(within, self.blocks(inner)));
        }
        let mut formula = Formula {
            fixed: self.with_margins(self.process.beta.keys()),
            strata: self.membership.iter().map(|_| "stratum".into()).collect(),
            random,
            ..Formula::default()
        };
        if self.has_starts() {
            formula.response = Response {
                start: Some("start".into()),
                time: "stop".into(),
                ..Response::default()
            };
        }
        formula
    }

    /// `terms` and every product within them, by order as in R. Without those, R would code a
    /// factor in an interaction by all its levels.
    fn with_margins<'a>(&self, terms: impl IntoIterator<Item = &'a Term>) -> Terms {
        let mut products = BTreeSet::new();
        for term in terms {
            for subset in 1..1usize << term.0.len() {
                let chosen = term
                    .columns()
                    .enumerate()
                    .filter(|at| subset >> at.0 & 1 == 1);
                products.insert((subset.count_ones(), Vec::from_iter(chosen.map(|at| at.1))));
            }
        }
        Terms(Vec::from_iter(
            products
                .into_iter()
                .map(|(_, columns)| self.product(columns)),
        ))
    }

    fn product(&self, columns: impl IntoIterator<Item = usize>) -> formula::Term {
        let name = |column: usize| self.covariates.names[column].as_str().into();
        formula::Term(columns.into_iter().map(name).collect())
    }

    fn blocks(&self, effects: &Effects) -> Vec<EffectBlock> {
        let mut factors = effects.terms.iter().flat_map(|term| &term.0);
        // A formula can give a slope only to all of a factor's levels, and beside an intercept.
        if effects.terms.is_empty() || factors.any(|at| matches!(at.1, Coding::Level(_))) {
            return vec![EffectBlock {
                intercept: true,
                slopes: self.with_margins(&effects.terms),
            }];
        }
        let block = |first: usize| {
            let members = effects.terms.iter().zip(&effects.blocks);
            let slopes = members.filter(|&(term, &at)| at == first && *term != Term::INTERCEPT);
            EffectBlock {
                intercept: effects.terms[first] == Term::INTERCEPT,
                slopes: Terms(
                    slopes
                        .map(|(term, _)| self.product(term.columns()))
                        .collect(),
                ),
            }
        };
        let firsts = (0..effects.terms.len()).filter(|&at| effects.blocks[at] == at);
        firsts.map(block).collect()
    }

    pub(crate) fn describe(&self) -> Vec<String> {
        let size = match self.sizes.has(Unit::Cluster) {
            true => self.sizes.describe(),
            false => format!("{} subjects", self.sizes.expected_subjects()),
        };
        let mut sentences = vec![format!("Each data set has {size}.")];
        sentences.extend(self.covariates.describe());
        match self.process.hazards.as_slice() {
            [hazard] => sentences.push(format!("The baseline hazard is {}.", &**hazard)),
            hazards => sentences.extend((1..).zip(hazards).map(|(label, hazard)| {
                format!("In stratum {label} the baseline hazard is {}.", &**hazard)
            })),
        }
        sentences.extend(self.membership.iter().flat_map(Membership::describe));
        let constants = self.given_beta.iter();
        let constants =
            constants.filter_map(|(name, steps)| Some((name.clone(), steps.constant()?)));
        let constants = listed_values(&Values::from_iter(constants));
        if !constants.is_empty() {
            sentences.push(format!("The log hazard ratio is {constants}."));
        }
        let changing = self
            .given_beta
            .iter()
            .filter(|at| at.1.constant().is_none());
        sentences.extend(changing.map(|(name, steps)| steps.describe(name)));
        sentences.extend(self.process.effects.iter().flat_map(Effects::describe));
        if self.process.max_events > 1 {
            let most = self.process.max_events;
            sentences.push(format!("Events recur, up to {most} per subject."));
        }
        sentences.extend(self.observation.describe());
        sentences.extend(self.recording.iter().flat_map(Recording::describe));
        sentences
    }
}
