//! The families that methods fit. A new one is a file beside this, and a line in each match here.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    form::{Rows, Stratum},
    gompertz, piecewise, spline, weibull,
};

/// A spline's degrees of freedom when none are given, as in the field's programs.
const DEFAULT_DF: usize = 3;
/// Twice what published analyses use. An unspecified baseline serves those who want more.
const MOST_DF: usize = 20;

/// The word for a family in a method's settings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BaselineFamily {
    /// A jump at each event time, as in Breslow's estimator.
    #[default]
    Unspecified,
    /// H(t) = rate · t.
    Exponential,
    /// H(t) = rate · t^shape.
    Weibull,
    /// h(t) = rate · exp(shape · t).
    Gompertz,
    /// Constant between `cuts`.
    Piecewise,
    /// ln H(t) is a natural cubic spline in ln t, with `df` degrees of freedom.
    Spline,
}

/// The family of a model's baseline hazard, with what fixes its form.
///
/// Parameters are named `baseline.KEY`, or `baselines.STRATUM.KEY` where there are strata.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Baseline {
    /// Any hazard; it has no named parameters.
    #[default]
    Unspecified,
    /// [`Exponential`](super::Exponential).
    Exponential,
    /// [`Weibull`](super::Weibull).
    Weibull,
    /// [`Gompertz`](super::Gompertz).
    Gompertz,
    /// Hazards `rates.1`, `rates.2`, … between these increasing cuts. With no cuts, a method
    /// takes them from each data set.
    Piecewise(Vec<f64>),
    /// [`Spline`](super::Spline), with these degrees of freedom and its knots from each data set.
    Spline(usize),
}

impl BaselineFamily {
    /// Checks the settings that go with it. Without `cuts`, those of the `design` serve.
    pub(crate) fn with(
        self,
        cuts: &[f64],
        df: Option<usize>,
        design: &Baseline,
    ) -> Result<Baseline, String> {
        if !cuts.is_empty() && self != Self::Piecewise {
            return Err("`cuts` needs `baseline = \"piecewise\"`".into());
        }
        if df.is_some() && self != Self::Spline {
            return Err("`df` needs `baseline = \"spline\"`".into());
        }
        let df = df.unwrap_or(DEFAULT_DF);
        if !(1..=MOST_DF).contains(&df) {
            return Err(format!("`df` must be between 1 and {MOST_DF}"));
        }
        let edges = [0.0].iter().chain(cuts).chain(&[f64::INFINITY]);
        if !edges.is_sorted_by(|a, b| a < b) {
            return Err("`cuts` must be positive and increasing".into());
        }
        Ok(match (self, design) {
            (Self::Unspecified, _) => Baseline::Unspecified,
            (Self::Exponential, _) => Baseline::Exponential,
            (Self::Weibull, _) => Baseline::Weibull,
            (Self::Gompertz, _) => Baseline::Gompertz,
            (Self::Piecewise, Baseline::Piecewise(_)) if cuts.is_empty() => design.clone(),
            (Self::Piecewise, _) => Baseline::Piecewise(cuts.into()),
            (Self::Spline, _) => Baseline::Spline(df),
        })
    }
}

impl Baseline {
    /// The keys of a stratum's parameters.
    pub fn keys(&self) -> Vec<String> {
        let numbered = |key, count| (1..=count).map(|k| format!("{key}.{k}")).collect();
        match self {
            Self::Unspecified => Vec::new(),
            Self::Exponential => vec!["rate".into()],
            Self::Weibull | Self::Gompertz => vec!["rate".into(), "shape".into()],
            Self::Piecewise(cuts) => numbered("rates", cuts.len() + 1),
            Self::Spline(df) => numbered("coefficients", df + 1),
        }
    }

    /// Takes from the data what the settings leave open.
    pub(crate) fn settled(&self, rows: &Rows<'_>, strata: usize) -> Self {
        match self {
            Self::Piecewise(cuts) if cuts.is_empty() => {
                Self::Piecewise(piecewise::quantile_cuts(rows, strata))
            }
            _ => self.clone(),
        }
    }

    /// Sets up a parametric baseline in each of the `strata`, which list their rows.
    pub(crate) fn strata(
        &self,
        rows: &Rows<'_>,
        strata: &[Vec<u32>],
    ) -> Result<Vec<Stratum>, String> {
        let pieces = |cuts| {
            strata
                .iter()
                .map(|members| piecewise::stratum(cuts, rows, members))
                .collect()
        };
        let mut shaped = match self {
            Self::Unspecified => return Err("the baseline has no parameters".into()),
            Self::Exponential => return pieces(&[]),
            Self::Piecewise(cuts) => return pieces(cuts),
            Self::Weibull => weibull::strata(rows, strata)?,
            Self::Gompertz => gompertz::strata(rows, strata)?,
            Self::Spline(df) => spline::strata(*df, rows, strata)?,
        };
        // One stratum's shape that rose without end would cost the others their fit.
        for (stratum, members) in shaped.iter_mut().zip(strata) {
            if strata.len() > 1 && rows.end_at_first_event(members) {
                *stratum = piecewise::stratum(&[], rows, members)?;
            }
        }
        Ok(shaped)
    }
}
