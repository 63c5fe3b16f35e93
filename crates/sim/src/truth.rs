//! The true value of each parameter that a method may report.

use survmc_core::{
    Estimand, Model, Parameter, Terms,
    formula::{self, Expression, RandomEffects},
};

use crate::{
    columns::add_multiple,
    covariate::Covariate,
    effects::{INTERCEPT, pairs_in, prefix},
    groups::Unit,
    hazard::Hazard,
    integration::Axis,
    marginal::{Arms, marginal},
    membership::{Membership, stratum_index},
    population::Population,
    subjects::Subjects,
    terms::{Coding, Term},
};

impl Population {
    /// The true value of a `parameter` that is no [`estimand`](Self::estimand), if it means in the
    /// `fitted` model what it means here.
    pub(crate) fn truth(&self, parameter: Parameter, fitted: &Model) -> Option<f64> {
        let effects = &self.process.effects;
        match parameter {
            Parameter::Coefficient(name) => self.coefficient(&self.reported(name)?, fitted),
            Parameter::Variance(name) => {
                let (level, name) = self.grouping(name, fitted)?;
                self.covariance(level, [name, name], fitted)
            }
            Parameter::Covariance(first, rest) => {
                let names = format!("{first}.{rest}");
                let (level, names) = self.grouping(&names, fitted)?;
                pairs_in(names).find_map(|pair| self.covariance(level, pair, fitted))
            }
            Parameter::FrailtyVariance => {
                let (level, _) = self.grouping("", fitted)?;
                level.map_or(Some(0.0), |level| effects[level].frailty_variance())
            }
            Parameter::Baseline { stratum, key } => {
                let hazard = self.hazard(stratum, fitted)?;
                hazard.parameter(&fitted.baseline, key)
            }
            Parameter::CumulativeHazard { stratum, time } => {
                Some(self.hazard(stratum, fitted)?.cumulative(time))
            }
            Parameter::Membership { stratum, term } => self.log_odds_ratio(stratum, term, fitted),
            Parameter::Test(name) => {
                let tested = self.covariates.find(name.split('.').next()?)?;
                (!self.acts(tested)).then_some(0.0)
            }
            _ => None,
        }
    }

    /// The term that a method calls `name`. Of a binary `x`, `factor(x)` gives `x.1`.
    pub(crate) fn reported(&self, name: &str) -> Option<Term> {
        if name == INTERCEPT {
            return Some(Term::INTERCEPT);
        }
        let binary = |name: &&str| {
            let law = self
                .covariates
                .find(name)
                .map(|at| &self.covariates.laws[at]);
            law.is_some_and(Covariate::is_binary)
        };
        let factors = name.split(':');
        let factors =
            factors.map(|factor| factor.strip_suffix(".1").filter(binary).unwrap_or(factor));
        self.covariates
            .term("", &Vec::from_iter(factors).join(":"))
            .ok()
    }

    /// Whether the covariate in `column` changes anyone's hazard.
    fn acts(&self, column: usize) -> bool {
        (self.process.acting()).any(|term| term.columns().any(|at| at == column))
    }

    /// The conditional log hazard ratio of `term`. An interaction that `fitted` lacks leaves the
    /// terms within it no one value, and an interaction stands in for those that it lacks.
    pub(crate) fn coefficient(&self, term: &Term, fitted: &Model) -> Option<f64> {
        let fixed = &fitted.formula.fixed;
        let related = |other: &&Term| other.spans(term) != term.spans(other);
        let understood = self
            .with_coefficients()
            .filter(related)
            .all(|other| self.has(fixed, other));
        let is_own = |name: &str| term.columns().any(|at| self.covariates.names[at] == name);
        let is_relevelled = |variable: &Expression| {
            variable.untransformed().is_none() && variable.named_after().is_some_and(is_own)
        };
        let mut offsets = fitted.formula.offsets.iter().flat_map(Expression::columns);
        let shifted = fixed.variables().any(is_relevelled) || offsets.any(is_own);
        if *term == Term::INTERCEPT || !understood || shifted {
            return None;
        }
        (self.process.beta.get(term)).map_or(Some(0.0), |steps| steps.constant())
    }

    /// The terms whose coefficient is not always 0.
    fn with_coefficients(&self) -> impl Iterator<Item = &Term> {
        let terms = self.process.beta.iter();
        terms
            .filter(|at| at.1.constant() != Some(0.0))
            .map(|at| at.0)
    }

    /// Whether `terms` has the product of `term`'s covariates, as they are.
    fn has(&self, terms: &Terms, term: &Term) -> bool {
        terms.0.iter().any(|formula::Term(variables)| {
            let present = |column: usize| {
                let name = Some(self.covariates.names[column].as_str());
                variables.iter().any(|at| at.untransformed() == name)
            };
            variables.len() == term.0.len() && term.columns().all(present)
        })
    }

    /// Whether `random` groups by the design's clusters (0) or its subclusters (1).
    fn level(&self, random: &RandomEffects) -> Option<usize> {
        match random.cluster.columns()[..] {
            ["cluster"] => Some(0),
            ["subcluster"] | ["cluster", "subcluster"] | ["subcluster", "cluster"] => {
                self.sizes.has(Unit::Subcluster).then_some(1)
            }
            _ => None,
        }
    }

    fn fitted_at<'a>(&self, level: usize, fitted: &'a Model) -> Option<&'a RandomEffects> {
        let mut random = fitted.formula.random.iter();
        random.find(|random| self.level(random) == Some(level))
    }

    /// The [`level`](Self::level) of the grouping that a variance's `name` belongs to, and the rest
    /// of the name. None if that grouping takes up the variation of one that `fitted` lacks.
    fn grouping<'a>(&self, name: &'a str, fitted: &Model) -> Option<(Option<usize>, &'a str)> {
        let named = |random: &RandomEffects| {
            let innermost = random.cluster.columns().pop()?;
            let rest = name.strip_prefix(innermost)?.strip_prefix('.')?;
            Some((self.level(random), rest))
        };
        let (level, rest) = match &fitted.formula.random[..] {
            [first, later @ ..] => {
                (later.iter().find_map(named)).unwrap_or((self.level(first), name))
            }
            [] => {
                let inner = name.strip_prefix(prefix(Unit::Subcluster));
                return Some(inner.map_or((Some(0), name), |rest| (Some(1), rest)));
            }
        };
        let absorbed =
            |at: usize| self.process.effects[at].any_vary() && self.fitted_at(at, fitted).is_none();
        (!(0..level.unwrap_or(2)).any(absorbed)).then_some((level, rest))
    }

    fn covariance(&self, level: Option<usize>, names: [&str; 2], fitted: &Model) -> Option<f64> {
        let [first, second] = [self.reported(names[0])?, self.reported(names[1])?];
        let Some(level) = level else { return Some(0.0) };
        // With no intercept beside it, a factor's effects are those of its levels, not contrasts.
        let blocks = self
            .fitted_at(level, fitted)
            .into_iter()
            .flat_map(|at| &at.blocks);
        let mut by_level = blocks.filter(|block| !block.intercept);
        let uncontrasted = by_level.any(|block| {
            let of_levels = |term: &Term| term.0.iter().any(|at| matches!(at.1, Coding::Level(_)));
            [&first, &second]
                .iter()
                .any(|term| of_levels(term) && self.has(&block.slopes, term))
        });
        let effects = &self.process.effects[level];
        effects
            .covariance(&first, &second)
            .filter(|_| !uncontrasted)
    }

    /// The true `gamma.LABEL.NAME`, if the stratum model has every term that predicts the stratum.
    fn log_odds_ratio(&self, label: &str, name: &str, fitted: &Model) -> Option<f64> {
        let membership = self.membership.as_ref()?;
        let stratum = stratum_index(label, self.process.hazards.len())?;
        let complete = (fitted.stratum_model.as_ref())
            .is_none_or(|terms| membership.predictors().all(|term| self.has(terms, term)));
        let term = self.reported(name)?;
        (complete && has_true_strata(fitted)).then(|| membership.coefficient(stratum, &term))
    }

    /// The baseline that `fitted` estimates for the stratum `label`, if it is one of the design's.
    fn hazard(&self, label: Option<&str>, fitted: &Model) -> Option<&Hazard> {
        let process = &self.process;
        let adjusted = self
            .with_coefficients()
            .all(|term| self.has(&fitted.formula.fixed, term));
        // Any other variable that is not 0 where its columns are, as `scale(x)`, moves the origin.
        let moves_origin = |variable: &Expression| {
            let columns = variable.columns().into_iter();
            let mut columns = columns.filter_map(|name| self.covariates.find(name));
            variable.untransformed().is_none() && columns.any(|column| self.acts(column))
        };
        let proportional = process.cuts.is_empty() && fitted.formula.offsets.is_empty();
        let same_origin = !fitted.formula.fixed.variables().any(moves_origin);
        if !(adjusted && proportional && same_origin && self.shares_effects_with(fitted)) {
            return None;
        }
        let first = &process.hazards[0];
        if process.hazards.iter().all(|hazard| hazard == first) {
            // Strata made of a covariate that acts, or of clusters, absorb part of the hazard.
            let harmless = |column: &str| match self.covariates.find(column) {
                Some(column) => !self.acts(column),
                None => is_stratum(column) || !process.effects.iter().any(|at| at.any_vary()),
            };
            let mut columns = fitted.formula.strata.iter().flat_map(Expression::columns);
            return columns.all(harmless).then_some(first);
        }
        let index = stratum_index(label?, process.hazards.len())?;
        has_true_strata(fitted).then(|| &process.hazards[index])
    }

    /// Whether `fitted` conditions on the effects that vary here, under the same law. Otherwise
    /// its baseline is another function.
    fn shares_effects_with(&self, fitted: &Model) -> bool {
        self.process
            .effects
            .iter()
            .enumerate()
            .all(|(level, effects)| {
                let fits = |term: &Term| {
                    let mut blocks = self
                        .fitted_at(level, fitted)
                        .into_iter()
                        .flat_map(|at| &at.blocks);
                    blocks.any(|block| match term.0[..] {
                        [] => block.intercept,
                        _ => self.has(&block.slopes, term),
                    })
                };
                (effects.varying()).all(|term| fits(term) && fitted.frailty == effects.fitted_law())
            })
    }

    /// A summary of everyone's survival, or its difference between two values of a covariate.
    pub(crate) fn estimand(&self, estimand: Estimand, arms: &mut Arms) -> Option<f64> {
        let Some(contrast) = estimand.contrast else {
            return Some(self.summary(estimand, None, arms));
        };
        let [(column, coding)] = self.reported(contrast)?.0[..] else {
            return None;
        };
        let [treated, control] = match coding {
            Coding::Value => [1.0, 0.0],
            Coding::Level(level) => [f64::from(level), 0.0],
            Coding::Switched => [0.0, f64::INFINITY],
        };
        let mut with = |value| self.summary(estimand, Some((column, value)), arms);
        Some(with(treated) - with(control))
    }

    /// With a covariate `set` to one value for everyone. That leaves each subject's stratum as it is.
    fn summary(&self, estimand: Estimand, set: Option<(usize, f64)>, arms: &mut Arms) -> f64 {
        let membership = self.membership.as_ref();
        let predicts = |column| {
            let mut predictors = membership.into_iter().flat_map(Membership::predictors);
            predictors.any(|term| term.columns().any(|at| at == column))
        };
        let is_drawn = |column| set.is_none_or(|set| set.0 != column);
        let matters = |column| predicts(column) || (self.acts(column) && is_drawn(column));
        // Normal covariates that only add to the log hazard take one axis together: the others stay
        // at their means, and the first makes up for them.
        let (count, beta) = (self.covariates.names.len(), |at| {
            self.process.sole_coefficient(at)
        });
        let additive = (0..count).filter(|&at| is_drawn(at) && !predicts(at) && beta(at).is_some());
        let pooled = self.covariates.separable(additive.collect(), matters);
        let weighted = pooled.iter().filter_map(|&at| Some((at, beta(at)?)));
        let spread = self.covariates.spread_of_sum(weighted.clone());
        let first = weighted.clone().next();
        let mut axes = self
            .covariates
            .axes(|at| matters(at) && !pooled.contains(&at));
        axes.push(first.map_or(Axis::fixed(), |_| Axis::Normal));
        axes.extend(membership.map(Membership::axis));
        let place = |points: &mut [Vec<f64>], subjects: &mut Subjects, weights: &mut [f64]| {
            let (covariates, sum, strata) =
                (&points[..count], &points[count], &points[count + 1..]);
            covariates.clone_into(&mut subjects.covariates);
            self.covariates.shape_points(&mut subjects.covariates);
            if let Some((column, beta)) = first {
                add_multiple(&mut subjects.covariates[column], spread / beta, sum);
            }
            if let Some(membership) = membership {
                subjects.stratum.clone_from(&strata[0]);
                membership.weigh(subjects, weights);
            }
            if let Some((column, value)) = set {
                subjects.covariates[column].fill(value);
            }
        };
        let arm = arms.entry(format!("{set:?}")).or_default();
        marginal(&self.process, estimand, arm, axes, place)
    }
}

fn is_stratum(column: &str) -> bool {
    matches!(column, "stratum" | "true_stratum")
}

fn has_true_strata(fitted: &Model) -> bool {
    matches!(&fitted.formula.strata[..], [only] if only.untransformed().is_some_and(is_stratum))
}
