//! Multiple imputation of the missing strata.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    grid::Grid,
    imputer::Imputer,
    logit::{Logit, LogitFit},
    model::check_delta,
    positions::Positions,
    readings::{Reading, Spread, StrataFit},
    report::trace,
    sieve,
    subjects::Subjects,
    weighted::WeightedFit,
    worker::{Estimator, method},
};
use crate::{
    CensoredTimes, Fit, FitError, Inference, Model, Parameter, Task, Terms, Ties,
    estimands::{Arms, Shape},
    numerics::{lanes::add_scaled, newton::Stop, stream::Stream},
    verdict::Verdict,
};

const MOST_IMPUTATIONS: usize = 10_000;

/// Where the missing strata are drawn from. Its parameters are drawn anew for each copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ImputationModel {
    /// The stratified Cox model's own probabilities, with the sieve's hazards.
    Compatible,
    /// A multinomial logit on the covariates, the status and the Nelson-Aalen cumulative hazard, as
    /// chained equations have it. It pulls β towards 0.
    Logit,
}

/// Stratified Cox fits to copies of the data with the missing strata drawn, pooled by Rubin's
/// rules.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Imputation {
    /// The covariates that predict the stratum. By default the design's, or else the formula's.
    pub stratum_model: Option<Terms>,
    /// Times at which to report each stratum's cumulative hazard. By default the design's.
    pub cumhaz_times: Option<Vec<f64>>,
    /// How events at the same time are treated.
    pub ties: Ties,
    /// With coarse times: whether censored times were rounded up too. By default the design's, or
    /// else `exact`.
    pub censored_times: Option<CensoredTimes>,
    /// Whether to allow for few known strata, and for few clusters.
    pub inference: Inference,
    /// The number of copies.
    pub imputations: usize,
    /// `compatible` by default, and `logit` with `interactions`.
    pub model: Option<ImputationModel>,
    /// Whether the logit also has each covariate times the cumulative hazard.
    pub interactions: bool,
    /// By stratum: what being unobserved adds to the log odds of being in it. 0 by default.
    pub delta: BTreeMap<String, f64>,
}

impl Default for Imputation {
    fn default() -> Self {
        Self {
            stratum_model: None,
            cumhaz_times: None,
            ties: Ties::default(),
            censored_times: None,
            inference: Inference::default(),
            imputations: 20,
            model: None,
            interactions: false,
            delta: BTreeMap::new(),
        }
    }
}

method!(Imputation, revision = 4);

impl Estimator for Imputation {
    fn check(&self, model: &Model) -> Result<(), String> {
        if !(2..=MOST_IMPUTATIONS).contains(&self.imputations) {
            return Err(format!(
                "`imputations` must be from 2 to {MOST_IMPUTATIONS}"
            ));
        }
        if self.interactions && self.model == Some(ImputationModel::Compatible) {
            return Err("`interactions` belongs to `model = \"logit\"`".into());
        }
        check_delta(&self.delta, model)
    }

    fn estimate(&self, subjects: &Subjects, task: &mut Task<'_>) -> Result<Fit, FitError> {
        let (grid, bins) = (Grid::jumps(subjects), sieve::bins(subjects, None));
        let positions = Positions::new(subjects, &grid);
        let mut imputer = match self.interactions || self.model == Some(ImputationModel::Logit) {
            true => Imputer::logit(subjects, &grid, self.interactions, &self.delta)?,
            false => Imputer::compatible(subjects, &bins, &self.delta, self.inference, task)?,
        };
        let share = 1.0 / self.imputations as f64;
        let mut mean_at = vec![0.0; positions.parameters()];
        let mut mean_strata = vec![vec![0.0; subjects.len()]; positions.strata];
        // The draws can overlap where the observed strata do not, and hide a separation.
        let known = Logit::of_strata(subjects, &subjects.indicators()).fit(None);
        let (mut copies, mut worst) = (Vec::new(), Verdict::default());
        let (mut last, mut stream): (Option<LogitFit>, _) = (None, Stream::new(task.seed));
        for number in 1..=self.imputations as u32 {
            let strata = imputer.draw(subjects, &mut stream);
            let logit = Logit::of_strata(subjects, &strata);
            let start = last.filter(|fit| fit.stop == Stop::Converged);
            let mut membership = logit.fit(start.as_ref().map(|fit| &fit.coefficients[..]));
            let gains = &imputer.gamma_step;
            add_scaled(&mut membership.coefficients[..gains.len()], 1.0, gains);
            let mut cox = WeightedFit::new(subjects, &grid, &strata, &membership)?;
            let robust = (subjects.sample.clusters.is_named()).then(|| {
                (
                    cox.robust(self.inference),
                    logit.probabilities(&membership.coefficients),
                )
            });
            let fitted = cox.fitted();
            trace(task, number, &fitted, None);
            copies.push(fitted.read(task, &mut |sum| Spread {
                model_variance: known.variance(&sum[positions.gammas()]),
                ..match &robust {
                    None => cox.spread(sum),
                    Some((robust, prior)) => {
                        cox.robust_spread(robust, sum, (logit, prior), |_, direct| {
                            vec![0.0; direct.len()]
                        })
                    }
                }
            }));
            add_scaled(&mut mean_at, share, fitted.at);
            for (mean, stratum) in mean_strata.iter_mut().zip(&strata) {
                add_scaled(mean, share, stratum);
            }
            let (status, message) = cox.verdict();
            if status > worst.0 {
                worst = (status, format!("in imputation {number}, {message}"));
            }
            last = Some(membership);
        }

        let pool = |index: usize| {
            let mut pooled = pool(copies.iter().map(|copy| copy[index].clone()).collect());
            // As in Barnard and Rubin's rule, the variance's two sources of noise add up.
            if let Some(degrees) = imputer.degrees.get(index) {
                pooled.degrees = (pooled.degrees.recip() + degrees.recip()).recip();
            }
            pooled
        };
        let fitted = StrataFit {
            subjects,
            grid: &grid,
            positions,
            at: &mean_at,
            weights: &mean_strata,
        };
        Ok(Fit {
            iterations: Some(self.imputations as u32),
            ..fitted.report(task, worst, (0..copies[0].len()).map(pool).collect())
        })
    }
}

/// Rubin's rules for one quantity.
fn pool(mut copies: Vec<Reading>) -> Reading {
    // A cumulative hazard that is 0 in some copy has no logarithm, and is pooled as it is.
    let is_hazard = matches!(
        Parameter::parse(&copies[0].name),
        Parameter::CumulativeHazard { .. }
    );
    let unlogged = is_hazard && copies.iter().any(|copy| copy.value == f64::NEG_INFINITY);
    for copy in copies.iter_mut().filter(|_| unlogged) {
        copy.value = libm::exp(copy.value);
        copy.variance = if copy.value == 0.0 {
            0.0
        } else {
            copy.variance * copy.value * copy.value
        };
    }
    let count = copies.len() as f64;
    let mean = |term: &dyn Fn(&Reading) -> f64| copies.iter().map(term).sum::<f64>() / count;
    let value = mean(&|copy| copy.value);
    let between = mean(&|copy| (copy.value - value) * (copy.value - value)) * count / (count - 1.0);
    let added = (1.0 + 1.0 / count) * between;
    let within = mean(&|copy| copy.variance);
    let variance = within + added;
    // Satterthwaite's rule; with normal intervals in the copies it is Rubin's.
    let noise =
        added * added / (count - 1.0) + within * within * mean(&|copy| copy.degrees.recip());
    let degrees = variance * variance / noise;
    let loadings = copies.iter().flat_map(|copy| {
        let deviation = (copy.value - value) * ((count + 1.0) / (count - 1.0)).sqrt();
        copy.loadings.iter().copied().chain([deviation])
    });
    Reading {
        name: copies[0].name.clone(),
        shape: pooled_shape(&copies),
        remark: (copies.iter().map(|copy| &copy.remark).max().cloned()).unwrap_or_default(),
        loadings: loadings.map(|loading| loading / count.sqrt()).collect(),
        value: if unlogged { libm::log(value) } else { value },
        variance: if unlogged {
            variance / (value * value)
        } else {
            variance
        },
        // Beyond a million, Student's t is the normal to six digits.
        degrees: if degrees < 1e6 {
            degrees
        } else {
            f64::INFINITY
        },
    }
}

/// A contrast's arms are averaged over the copies.
fn pooled_shape(copies: &[Reading]) -> Shape {
    let arms = |copy: &Reading| match copy.shape {
        Shape::Curved(arms) => Some(arms),
        _ => None,
    };
    let Some(all) = copies.iter().map(arms).collect::<Option<Vec<_>>>() else {
        return match copies[0].shape {
            Shape::Curved(_) => Shape::Plain,
            shape => shape,
        };
    };
    let mean = |of: &dyn Fn(&Arms) -> f64| all.iter().map(of).sum::<f64>() / all.len() as f64;
    Shape::Curved(Arms {
        control: mean(&|arms| arms.control),
        variances: [0, 1].map(|k| mean(&|arms| arms.variances[k])),
        allowance: mean(&|arms| arms.allowance),
    })
}

#[cfg(test)]
mod tests {
    use approx::assert_relative_eq;

    use super::*;

    fn copies(pairs: &[(f64, f64)]) -> Vec<Reading> {
        let reading = |&(value, variance)| Reading {
            value,
            variance,
            degrees: f64::INFINITY,
            name: "cumhaz.1@2".into(),
            ..Reading::default()
        };
        pairs.iter().map(reading).collect()
    }

    #[test]
    fn rubins_rules_by_hand() {
        // Within 2, between 1: the total is 2 + 4/3, and the degrees 2 (1 + 2/(4/3))².
        let pooled = pool(copies(&[(1.0, 1.0), (2.0, 2.0), (3.0, 3.0)]));
        assert_relative_eq!(pooled.value, 2.0);
        assert_relative_eq!(pooled.variance, 10.0 / 3.0);
        assert_relative_eq!(pooled.degrees, 12.5, epsilon = 1e-12);
    }

    #[test]
    fn a_hazard_that_is_zero_in_one_copy_is_pooled_unlogged() {
        // Hazards 0 and 2 with variances 0 and 1: mean 1, within 1/2, between 2.
        let pooled = pool(copies(&[
            (f64::NEG_INFINITY, f64::NAN),
            (libm::log(2.0), 0.25),
        ]));
        assert_relative_eq!(pooled.value, 0.0, epsilon = 1e-12);
        assert_relative_eq!(pooled.variance, 3.5, epsilon = 1e-12);
    }
}
