//! The statistical model that a design generates from, or that a method fits.

mod parameter;
mod supports;

pub use parameter::{CurveSummary, Estimand, Name, Parameter};
use serde::{Deserialize, Serialize};

use crate::{
    Formula, Terms,
    baseline::Baseline,
    formula::{Expression, RandomEffects, Role},
};
pub use supports::Supports;

/// The column of weights that says how often a bootstrap drew each row.
pub(crate) const COPIES: &str = "(copies)";

/// Why rows of a model with random effects enter after time 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LateEntry {
    /// A cluster is in the data because all its members survived until entry.
    Truncation,
    /// Entry selects no cluster.
    Ignorable,
}

/// What the time of a censored row means, where times are coarse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CensoredTimes {
    /// The subject was seen free of the event at that time, as at a visit.
    Exact,
    /// It was rounded up, as the events' times were.
    Rounded,
}

/// The distribution of the cluster effects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FrailtyLaw {
    /// Normal effects on the log hazard: `var.NAME` and `cov.NAME.NAME`.
    Lognormal,
    /// A gamma multiplier of the hazard with mean 1 and variance `frailty.var`.
    Gamma,
    /// A law that no built-in method fits.
    Other,
}

/// A model. Comparing a method's with a design's tells which true values apply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Model {
    /// Response, covariates, strata and random effects.
    pub formula: Formula,
    /// The baseline family that holds in every stratum.
    pub baseline: Baseline,
    /// The law of the random effects, if there are any.
    pub frailty: Option<FrailtyLaw>,
    /// The covariates of the multinomial logit for stratum membership (`gamma.STRATUM.NAME`).
    pub stratum_model: Option<Terms>,
    /// The labels of the strata, where they are known before seeing any data.
    pub strata: Vec<String>,
    /// Times at which cumulative hazards are reported (`cumhaz.STRATUM@TIME`).
    pub cumhaz_times: Vec<f64>,
    /// A grouping with a stratum or a coefficient for each group, whose groups the design draws at
    /// random. Estimands are then those of the population of groups.
    #[serde(skip)]
    pub drawn: Option<Expression>,
    /// Each row's case weight.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weights: Option<Expression>,
    /// Why rows enter late, if anyone has said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub late_entry: Option<LateEntry>,
    /// What censored times mean, if anyone has said. A method's settings or the design tell it, and
    /// fingerprints have both.
    #[serde(skip)]
    pub censored_times: Option<CensoredTimes>,
}

impl From<Formula> for Model {
    fn from(formula: Formula) -> Self {
        Self {
            formula,
            ..Self::default()
        }
    }
}

impl Model {
    /// The design's clusters, if this model takes them for fixed.
    pub(crate) fn fixed_clusters(&self, design: &Self) -> Option<Expression> {
        let (own, clusters) = (&self.formula, &design.formula.random.first()?.cluster);
        let mut levels = own.strata.iter().chain(own.fixed.variables());
        let name = clusters.as_column()?;
        let is_fixed = own.random.is_empty() && own.cluster.is_none();
        (is_fixed && levels.any(|variable| variable.columns().contains(&name)))
            .then(|| clusters.clone())
    }

    /// The columns that fitting this model reads.
    pub fn columns(&self) -> Vec<&str> {
        self.expressions().flat_map(Expression::columns).collect()
    }

    /// Every variable, with repeats.
    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        (self.formula.expressions())
            .chain(self.stratum_model.iter().flat_map(Terms::variables))
            .chain(&self.weights)
    }

    /// The version of the rules that turn this model's terms into columns, for fingerprints. It is
    /// 1 wherever the first release gave the same columns, so that its stored fits stay valid.
    /// Since then `text_columns` sort as in R, and two of R's rules for factors came in.
    pub fn coding_revision(&self, text_columns: &[String]) -> u32 {
        let is_factor = |variable: &Expression| variable.arguments_of("factor").is_some();
        let has_new_margin = |Terms(terms): &Terms| {
            terms.iter().enumerate().any(|(index, term)| {
                let mut smaller = terms.clone();
                smaller.retain(|other| other.0.len() < term.0.len());
                term.0.iter().filter(|at| is_factor(at)).any(|factor| {
                    term.has_margin(factor, &terms[..index]) != term.has_margin(factor, &smaller)
                })
            })
        };
        let random = &self.formula.random;
        let slopes = random
            .iter()
            .flat_map(|at| &at.blocks)
            .map(|block| &block.slopes);
        let mut sums = slopes
            .chain([&self.formula.fixed])
            .chain(&self.stratum_model);
        let lacks_intercept = |random: &RandomEffects| {
            random.blocks.iter().all(|block| !block.intercept) && random.slopes().any(is_factor)
        };
        let columns = self.columns();
        let is_recoded = text_columns
            .iter()
            .any(|name| columns.contains(&name.as_str()))
            || sums.any(has_new_margin)
            || random.iter().any(lacks_intercept);
        1 + u32::from(is_recoded)
    }

    /// What the model needs `column` to hold, so that a reader of files can refuse a stray word.
    pub fn role(&self, column: &str) -> Role {
        let formula = &self.formula;
        let numbers = (formula.response.expressions())
            .chain(&formula.offsets)
            .chain(&self.weights);
        let covariates = (formula.fixed.variables())
            .chain(self.stratum_model.iter().flat_map(Terms::variables))
            .chain(formula.random.iter().flat_map(|random| random.slopes()));
        let groupings = (formula.strata.iter())
            .chain(&formula.cluster)
            .chain(formula.random.iter().map(|random| &random.cluster));
        let uses = (numbers.map(|used| (used, Role::Numbers)))
            .chain(covariates.map(|used| (used, Role::NumbersOrWords)))
            .chain(groupings.map(|used| (used, Role::Labels)));
        let roles = uses.filter_map(|(used, whole)| used.role(column, whole));
        roles.min().unwrap_or(Role::NumbersOrWords)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_models_whose_columns_changed_have_a_new_coding() {
        for (formula, revision) in [
            ("x * z + strata(s)", 1),
            ("x * factor(g) + (1 + factor(g) || centre)", 1),
            ("x:z + x:factor(g)", 2),
            ("(0 + factor(g) | centre)", 2),
            ("x + arm", 2),
        ] {
            let model = Model::from(formula.parse::<Formula>().unwrap());
            assert_eq!(
                model.coding_revision(&["arm".into()]),
                revision,
                "{formula}"
            );
        }
    }
}
