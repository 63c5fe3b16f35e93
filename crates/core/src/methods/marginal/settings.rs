//! Settings that the marginal-likelihood methods share.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The law of the cluster effects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Frailty {
    /// Normal effects on the log hazard.
    #[default]
    Lognormal,
    /// One gamma multiplier of the hazard, with mean 1.
    Gamma,
}

/// Starting values, named as the parameters are. Coefficients that are left out start from the fit
/// without frailty, and variances from a moderate value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Start {
    /// By covariate.
    pub beta: BTreeMap<String, f64>,
    /// By effect.
    pub var: BTreeMap<String, f64>,
    /// `var`, for a gamma frailty.
    pub frailty: BTreeMap<String, f64>,
}

impl Start {
    /// Each value with its parameter's name.
    pub(super) fn values(&self) -> impl Iterator<Item = (String, f64)> {
        let tables = [
            ("beta", &self.beta),
            ("var", &self.var),
            ("frailty", &self.frailty),
        ];
        tables.into_iter().flat_map(|(prefix, table)| {
            table
                .iter()
                .map(move |(key, &value)| (format!("{prefix}.{key}"), value))
        })
    }

    pub(super) fn check(&self) -> Result<(), String> {
        match self.values().find(|(name, value)| {
            !(value.is_finite() && (name.starts_with("beta") || *value > 0.0))
        }) {
            Some((name, _)) => Err(format!(
                "`start.{name}` must be finite, and a variance must be positive"
            )),
            None => Ok(()),
        }
    }
}

/// Declares an algorithm's settings, after those that all three share. Serde's `flatten` would
/// lose the line of an error, and the suggestion for a misspelt key.
macro_rules! with_shared_settings {
    ($(#[$about:meta])* $visibility:vis struct $name:ident { $($own:tt)* }) => {
        $(#[$about])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        $visibility struct $name {
            /// The family of the baseline hazard.
            pub baseline: crate::baseline::BaselineFamily,
            /// The times between the pieces of a piecewise baseline; by default the design's, or
            /// else quantiles of the event times.
            pub cuts: Vec<f64>,
            /// The degrees of freedom of a spline baseline, which has one more knot. Default 3.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub df: Option<usize>,
            /// `efron` takes events that share a time to lie in the gap before it, and `breslow`
            /// takes the time as exact.
            pub ties: crate::Ties,
            /// Where times are coarse, whether those of censored rows were rounded up too. By default,
            /// as the design says, or else `exact`.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub censored_times: Option<crate::CensoredTimes>,
            /// The law of the effects.
            pub frailty: super::Frailty,
            /// Why rows enter after time 0, if any do. By default, as the design says.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub late_entry: Option<crate::LateEntry>,
            /// Where to start.
            pub start: super::Start,
            /// How standard errors, intervals and tests allow for the number of clusters.
            pub inference: crate::Inference,
            /// Whether to maximise the restricted likelihood, whose variances are less biased.
            pub reml: bool,
            $($own)*
        }

        impl From<&$name> for super::settings::Shared {
            fn from(settings: &$name) -> Self {
                Self {
                    baseline: settings.baseline,
                    cuts: settings.cuts.clone(),
                    df: settings.df,
                    ties: settings.ties,
                    censored_times: settings.censored_times,
                    frailty: settings.frailty,
                    late_entry: settings.late_entry,
                    start: settings.start.clone(),
                    inference: settings.inference,
                    reml: settings.reml,
                }
            }
        }
    };
}
pub(super) use with_shared_settings;

with_shared_settings!(
    /// The settings that all three algorithms share.
    pub struct Shared {}
);
