//! How the true stratum becomes the recorded one: first misclassified, then perhaps missing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    coefficients::{Coefficients, constants},
    columns::{add_multiple, bounded_exp, combine, mean},
    covariates::Covariates,
    draws::{Draws, Part},
    membership::named_stratum,
    pilot::calibrate,
    settings::{
        Checked, Values, fault, finite, is_default, listed_values, require, share, thresholds,
    },
    subjects::{Subjects, stratum_position},
    terms::Predictor,
};

/// Whose stratum goes unrecorded: a logistic model whose intercept is calibrated to `proportion`.
/// With no other key, strata are missing completely at random.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Missing {
    /// The share of subjects whose stratum is missing.
    pub proportion: f64,
    /// Log odds ratios of being missing, by term.
    #[serde(default, skip_serializing_if = "is_default")]
    pub covariates: Coefficients,
    /// The log odds ratio of being missing for an event against a censored time.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = 0))]
    pub status: f64,
    /// The log odds ratio of being missing per unit of observed time.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = 0))]
    pub time: f64,
    /// What each true stratum adds to the log odds of being missing (missing not at random).
    #[serde(default, skip_serializing_if = "is_default")]
    pub stratum: Values,
}

/// How often a wrong stratum is recorded. Give one of the two keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Misclassification {
    /// The probability of a wrong stratum, shared equally among the wrong ones.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("default" = 0))]
    pub rate: f64,
    /// One row per true stratum, with the probability of recording each stratum.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matrix: Option<Vec<Vec<f64>>>,
}

impl Misclassification {
    /// The confusion matrix; empty if every stratum is recorded rightly.
    fn confusion(&self, strata: usize) -> Checked<Vec<Vec<f64>>> {
        share("misclassification.rate", self.rate)?;
        let Some(matrix) = &self.matrix else {
            let wrong = self.rate / (strata - 1) as f64;
            let row = |i| {
                (0..strata)
                    .map(|j| if i == j { 1.0 - self.rate } else { wrong })
                    .collect()
            };
            return Ok((0..strata).filter(|_| self.rate > 0.0).map(row).collect());
        };
        require(
            self.rate == 0.0,
            "misclassification",
            "takes `rate` or `matrix`, not both",
        )?;
        let square = matrix.len() == strata && matrix.iter().all(|row| row.len() == strata);
        let message =
            format!("needs {strata} rows of {strata} probabilities, one row per true stratum");
        require(square, "misclassification.matrix", message)?;
        for (number, row) in (1..).zip(matrix) {
            let key = format!("misclassification.matrix.{number}");
            row.iter().try_for_each(|&chance| share(&key, chance))?;
            let sum: f64 = row.iter().sum();
            require(
                (sum - 1.0).abs() < 1e-6,
                key,
                format!("must sum to 1, not {sum}"),
            )?;
        }
        Ok(matrix.clone())
    }
}

/// Checked settings for recording strata.
#[derive(Clone)]
pub(crate) struct Recording {
    missing: Missing,
    misclassification: Misclassification,
    /// For each true stratum, the uniform draws above which the recorded one moves up by one.
    thresholds: Vec<Vec<f64>>,
    given_by_covariate: Values,
    by_covariate: Predictor,
    by_stratum: Vec<f64>,
    /// The calibrated model; none if strata are missing completely at random.
    intercept: Option<Intercept>,
}

#[derive(Clone, Copy)]
struct Intercept {
    /// The pilot's median log odds, which is taken off so that uncentred covariates cannot overflow.
    centre: f64,
    /// The odds of being recorded at that centre.
    odds: f64,
}

impl Recording {
    pub(crate) fn new(
        missing: &Missing,
        misclassification: &Misclassification,
        strata: usize,
        covariates: &Covariates,
    ) -> Checked<Self> {
        share("missing.proportion", missing.proportion)?;
        finite("missing.status", missing.status)?;
        finite("missing.time", missing.time)?;
        let mut by_stratum = vec![0.0; strata];
        for (label, &value) in &missing.stratum {
            let key = format!("missing.stratum.{label}");
            finite(&key, value)?;
            by_stratum[named_stratum(&key, label, strata)?] = value;
        }
        let confusion = misclassification.confusion(strata)?;
        let given_by_covariate = constants("missing.covariates", &missing.covariates)?;
        Ok(Self {
            missing: missing.clone(),
            misclassification: misclassification.clone(),
            thresholds: confusion.into_iter().map(thresholds).collect(),
            by_covariate: covariates.predictor("missing.covariates", &given_by_covariate)?,
            given_by_covariate,
            by_stratum,
            intercept: None,
        })
    }

    /// Finds the intercept that gives the requested proportion among the `pilot`'s subjects.
    pub(crate) fn calibrate(&mut self, pilot: impl FnOnce() -> Checked<Subjects>) -> Checked {
        let proportion = self.missing.proportion;
        if self.predictors().is_empty() || proportion == 0.0 || proportion == 1.0 {
            return Ok(());
        }
        let (pilot, mut odds) = (pilot()?, Vec::new());
        self.log_odds_of_recording(&pilot, 0.0, &mut odds);
        let middle = odds.len() / 2;
        let centre = *odds.select_nth_unstable_by(middle, f64::total_cmp).1;
        self.log_odds_of_recording(&pilot, centre, &mut odds);
        bounded_exp(&mut odds);
        let odds = calibrate(proportion, |scale| {
            mean(&odds, |odds| 1.0 / (1.0 + scale * odds))
        })
        .map_err(|message| fault("missing.proportion", message))?;
        self.intercept = Some(Intercept { centre, odds });
        Ok(())
    }

    fn log_odds_of_recording(&self, subjects: &Subjects, centre: f64, out: &mut Vec<f64>) {
        out.clear();
        out.extend(
            subjects
                .stratum
                .iter()
                .map(|&stratum| -centre - self.by_stratum[stratum_position(stratum)]),
        );
        self.by_covariate.add_to(out, -1.0, &subjects.covariates, 0);
        add_multiple(out, -self.missing.status, &subjects.status);
        add_multiple(out, -self.missing.time, &subjects.time);
    }

    /// Draws the recorded strata, with NaN for a missing one.
    pub(crate) fn draw(
        &self,
        draws: &mut Draws,
        subjects: &Subjects,
        [uniforms, odds]: &mut [Vec<f64>; 2],
        out: &mut Vec<f64>,
    ) {
        out.clone_from(&subjects.stratum);
        if self.misclassifies() {
            draws.uniform(Part::Misclassification, "", out.len(), uniforms);
            for (stratum, uniform) in out.iter_mut().zip(&*uniforms) {
                let thresholds = &self.thresholds[stratum_position(*stratum)];
                *stratum = f64::from(
                    1 + thresholds
                        .iter()
                        .map(|threshold| u32::from(uniform > threshold))
                        .sum::<u32>(),
                );
            }
        }
        if self.missing.proportion == 0.0 {
            return;
        }
        draws.uniform(Part::Missing, "", out.len(), uniforms);
        let mut limit = self.missing.proportion;
        if let Some(intercept) = self.intercept {
            self.log_odds_of_recording(subjects, intercept.centre, odds);
            bounded_exp(odds);
            combine(uniforms, odds, move |uniform, odds| {
                uniform * (1.0 + intercept.odds * odds)
            });
            limit = 1.0;
        }
        combine(out, uniforms, move |stratum, uniform| {
            if uniform < limit { f64::NAN } else { stratum }
        });
    }

    pub(crate) fn misclassifies(&self) -> bool {
        !self.thresholds.is_empty()
    }

    /// The log odds ratios of being missing that are not 0.
    fn predictors(&self) -> Values {
        let Missing {
            status,
            time,
            stratum,
            ..
        } = self.missing.clone();
        let strata = stratum
            .into_iter()
            .map(|(label, value)| (format!("stratum {label}"), value));
        let outcome = [("an event".into(), status), ("time".into(), time)];
        (self.given_by_covariate.clone())
            .into_iter()
            .chain(outcome)
            .chain(strata)
            .filter(|entry| entry.1 != 0.0)
            .collect()
    }

    pub(crate) fn describe(&self) -> Vec<String> {
        let Misclassification { rate, matrix } = &self.misclassification;
        let misclassified = self.misclassifies().then(|| match matrix {
            Some(matrix) => format!(
                "Strata are recorded with probabilities {matrix:?}, one row per true stratum."
            ),
            None => format!("A wrong stratum is recorded with probability {rate}."),
        });
        let proportion = self.missing.proportion;
        let missing = (proportion > 0.0).then(|| match self.intercept {
            None => format!("The stratum is missing completely at random for a share {proportion} of subjects."),
            Some(_) => format!("The stratum is missing for a share {proportion} of subjects, with log odds ratios {}.", listed_values(&self.predictors())),
        });
        misclassified.into_iter().chain(missing).collect()
    }
}
