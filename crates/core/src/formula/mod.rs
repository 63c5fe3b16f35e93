//! Model formulas in the notation of R's survival and lme4.

mod display;
mod parse;

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

/// The columns inside `Surv(...)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Response {
    /// When the row enters the risk set, for `Surv(start, stop, status)`.
    pub start: Option<String>,
    /// When the row leaves it.
    pub time: String,
    /// 1 for an event and 0 for censoring.
    pub status: String,
}

impl Default for Response {
    fn default() -> Self {
        Self {
            start: None,
            time: "time".into(),
            status: "status".into(),
        }
    }
}

/// A column as a formula uses it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    /// The column's name.
    pub column: String,
    /// Whether it stands inside `factor(...)`.
    pub factor: bool,
}

/// A main effect, or the interaction of several variables.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Term(pub Vec<Variable>);

impl Term {
    /// The main effect of one column.
    pub fn of(column: impl Into<String>) -> Self {
        Self(vec![Variable {
            column: column.into(),
            factor: false,
        }])
    }
}

/// A sum of terms, such as `w + factor(site)`; `1` is the empty sum.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Terms(pub Vec<Term>);

impl Terms {
    /// The main effects of these columns.
    pub fn of<S: Into<String>>(columns: impl IntoIterator<Item = S>) -> Self {
        Self(columns.into_iter().map(Term::of).collect())
    }

    /// The columns used, with repeats.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        let variables = self.0.iter().flat_map(|term| &term.0);
        variables.map(|variable| variable.column.as_str())
    }
}

/// Random effects that are correlated with each other, and with no other block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EffectBlock {
    /// Whether the block has the random intercept.
    pub intercept: bool,
    /// The terms with a random slope.
    pub slopes: Terms,
}

/// The random effects of a formula, which all belong to one grouping.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RandomEffects {
    /// The column that names each row's cluster.
    pub cluster: String,
    /// Independent blocks; the one with the intercept, if any, is first.
    pub blocks: Vec<EffectBlock>,
}

/// A parsed formula.
///
/// ```
/// let formula: survmc_core::Formula = "x + (1 | id) + (0 + x | id)".parse().unwrap();
/// assert_eq!(formula.to_string(), "Surv(time, status) ~ x + (1 + x || id)");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Formula {
    /// The left side; `Surv(time, status)` if it was left out.
    pub response: Response,
    /// The covariates with fixed coefficients.
    pub fixed: Terms,
    /// The columns inside `strata(...)`, which are crossed.
    pub strata: Vec<String>,
    /// The column inside `cluster(...)`, for a robust variance.
    pub cluster: Option<String>,
    /// The random effects.
    pub random: Option<RandomEffects>,
}

impl Formula {
    /// The columns used, with repeats.
    pub fn columns(&self) -> Vec<&str> {
        let Response {
            start,
            time,
            status,
        } = &self.response;
        let response = start.iter().chain([time, status]).map(String::as_str);
        let groupings = self.strata.iter().chain(&self.cluster).map(String::as_str);
        let random = self.random.iter().flat_map(|random| {
            let slopes = random
                .blocks
                .iter()
                .flat_map(|block| block.slopes.columns());
            slopes.chain([random.cluster.as_str()])
        });
        response
            .chain(self.fixed.columns())
            .chain(groupings)
            .chain(random)
            .collect()
    }
}

macro_rules! written_as_text {
    ($($name:ident),*) => {$(
        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                String::json_schema(generator)
            }
        }
    )*};
}
written_as_text!(Formula, Terms);
