//! Log-rank tests: plain, stratified, weighted and MaxCombo.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Weighting, Weightings,
    arms::{Arms, Tally, arm_of, product_limit},
    normal_maximum::exceedance,
    small_sample::Score,
};
use crate::{
    Alternative, Estimate, Fit, FitError, Formula, Frame, Inference, Method, Model, Name,
    Parameter, Supports, Task, Worker,
    numerics::{
        distributions::chi_squared_tail,
        lanes,
        linalg::{Matrix, SINGULAR, Vector, cholesky_with_pivots},
    },
    sample::Grouping,
};

/// The log-rank test of an arm, within any `strata(...)`.
///
/// With two arms, `test.ARM` is z, which is negative where the second has fewer events than
/// expected. With more, `test.ARM.LEVEL` compares each with the first, and `test.ARM` is the
/// chi-squared statistic for all of them.
///
/// ```
/// use survmc_core::{Column, Frame, methods::nonparametric::LogRank};
///
/// let data = Frame::from(vec![
///     Column::numbers("time", [1.0, 2.0, 3.0]),
///     Column::numbers("status", [1.0, 1.0, 0.0]),
///     Column::numbers("arm", [0.0, 0.0, 1.0]),
/// ]);
/// let fit = survmc_core::fit(&LogRank::default(), "arm", &data).unwrap();
/// let z = -(1.0 / 3.0 + 1.0 / 2.0) / f64::sqrt(2.0 / 9.0 + 1.0 / 4.0);
/// assert!((fit.estimate("test.arm").unwrap().estimate - z).abs() < 1e-12);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LogRank {
    /// The weights of the event times: a table, or a list of them for MaxCombo.
    pub weighting: Weightings,
    /// Whether p-values allow for few events and unequal arms, or are the classical ones of `survdiff`.
    #[serde(skip_serializing_if = "Inference::is_default")]
    #[schemars(extend("default" = "small-sample"))]
    pub inference: Inference,
}

impl LogRank {
    /// The tests' names: that of all the arms, unless MaxCombo has more than two, then those of pairs.
    fn names(&self, groups: &Grouping, data: &Frame) -> Vec<Name> {
        let arm = groups.name();
        let pairs = (1..groups.len()).filter(|_| groups.len() > 2);
        let pairs = pairs.map(|other| format!("{arm}.{}", groups.label(other, data)));
        let overall = (groups.len() <= 2 || self.weighting.all().len() == 1).then(|| arm.clone());
        let terms = overall.into_iter().chain(pairs);
        terms.map(|term| Parameter::Test(&term).into()).collect()
    }
}

impl Method for LogRank {
    fn revision(&self) -> u32 {
        1 + u32::from(self.inference.is_default())
    }

    fn supports(&self) -> Supports {
        Supports {
            start_times: true,
            ..Supports::PLAIN
        }
    }

    fn model(&self, formula: Option<&Formula>, design: &Model) -> Result<Model, String> {
        self.weighting.check()?;
        let formula = Formula {
            random: Vec::new(),
            ..formula.unwrap_or(&design.formula).clone()
        };
        arm_of(&formula)?.ok_or("a log-rank test needs an arm; give a `formula` such as `arm`")?;
        Ok(formula.into())
    }

    fn parameters(&self, model: &Model, data: &Frame) -> Vec<Name> {
        let (mut groups, rows) = (Grouping::default(), Vec::from_iter(0..data.rows() as u32));
        let arm = Vec::from_iter(model.formula.fixed.variables().cloned());
        let loaded = groups.load(&arm, data, &rows);
        loaded.map_or(Vec::new(), |()| self.names(&groups, data))
    }

    fn worker(&self) -> Result<Box<dyn Worker>, FitError> {
        self.weighting.check().map_err(FitError::Setup)?;
        Ok(Box::new(LogRankWorker {
            settings: self.clone(),
            ..LogRankWorker::default()
        }))
    }
}

#[derive(Default)]
struct LogRankWorker {
    settings: LogRank,
    arms: Arms,
    /// By row: whether it is in the arm that is being counted.
    members: Vec<f64>,
    /// By arm.
    tallies: Vec<Tally>,
    /// The arms that are being compared, together.
    pooled: Tally,
    /// One stratum's pooled curve.
    survival: Vec<f64>,
    /// By weighting, then by event time.
    weights: Vec<Vec<f64>>,
    /// By event time: an arm's events less those expected.
    excess: Vec<f64>,
    /// By event time: the variance of that.
    variance: Vec<f64>,
    /// By event time: the same, times a weight.
    weighted_variance: Vec<f64>,
}

impl Worker for LogRankWorker {
    fn fit(&mut self, task: &mut Task<'_>) -> Result<Fit, FitError> {
        self.arms.load(task)?;
        let Arms {
            sample,
            groups,
            sets,
            ..
        } = &self.arms;
        let count = groups.len();
        if count < 2 {
            return Err(FitError::Data(format!(
                "`{}` has only one arm in the rows used",
                groups.name()
            )));
        }
        self.tallies.resize_with(count, Tally::default);
        for (arm, tally) in (0..).zip(&mut self.tallies) {
            self.arms.select(arm, &mut self.members);
            tally.count(sets, &self.members);
        }
        let mut fit = sample.empty_fit(task.details);
        let mut names = self.settings.names(groups, task.data);
        let pairs = names.split_off(names.len() + 1 - count);
        if let Some(name) = names.pop() {
            fit.estimates.push(self.test_all(name, task)?);
        }
        for (other, name) in (1..).zip(pairs) {
            fit.estimates.push(self.test_pair(other, name, task));
        }
        if fit.estimates.iter().all(|test| test.p_value.is_nan()) {
            return Err(FitError::Data(
                "no event that has any weight comes while two arms are at risk".into(),
            ));
        }
        if let Some(details) = &mut fit.details {
            details.notes = self.describe(task);
        }
        Ok(fit)
    }
}

/// d(n − d) / (n²(n − 1)), which times two arms' numbers at risk is minus their covariance: (5).
#[inline(always)]
fn hypergeometric(at_risk: f64, events: f64) -> f64 {
    events * (at_risk - events) / (at_risk * at_risk * (at_risk - 1.0)).max(1.0)
}

impl LogRankWorker {
    /// Pools these arms, and weights each event time by their curve in its stratum.
    fn pool(&mut self, arms: impl Iterator<Item = usize>) {
        let (sets, Tally { at_risk, events }) = (&self.arms.sets, &mut self.pooled);
        at_risk.clone_from(&self.tallies[0].at_risk);
        events.clone_from(&self.tallies[0].events);
        for arm in arms {
            lanes::add_scaled(at_risk, 1.0, &self.tallies[arm].at_risk);
            lanes::add_scaled(events, 1.0, &self.tallies[arm].events);
        }
        let weightings = self.settings.weighting.all();
        self.weights.resize_with(weightings.len(), Vec::new);
        if weightings == [Weighting::PLAIN] {
            return self.weights[0].resize(at_risk.len(), 1.0);
        }
        self.weights.iter_mut().for_each(Vec::clear);
        for times in sets.strata.iter().map(|stratum| &stratum.times) {
            let counts = at_risk[times.clone()].iter().zip(&events[times.clone()]);
            product_limit(
                counts.map(|(&at_risk, &events)| (at_risk, events)),
                &mut self.survival,
            );
            for (weighting, weights) in weightings.iter().zip(&mut self.weights) {
                weighting.extend(weights, &sets.times[times.clone()], &self.survival);
            }
        }
    }

    /// Fills `excess` and `variance` for one of the pooled arms: equations (4) and (5).
    fn compare_with_pool(&mut self, arm: usize) {
        let times = self.pooled.events.len();
        self.excess.resize(times, 0.0);
        self.variance.resize(times, 0.0);
        let (excess, variance) = (&mut self.excess[..times], &mut self.variance[..times]);
        let (at_risk, events) = (&self.pooled.at_risk[..times], &self.pooled.events[..times]);
        let Tally {
            at_risk: own,
            events: observed,
        } = &self.tallies[arm];
        let (own, observed) = (&own[..times], &observed[..times]);
        crate::vectorised!(_simd => for t in 0..times {
            excess[t] = observed[t] - events[t] * own[t] / at_risk[t].max(1.0);
            variance[t] = own[t] * (at_risk[t] - own[t]) * hypergeometric(at_risk[t], events[t]);
        });
    }

    /// The normal deviate of one weighting's `z`, for the arm that was last compared with the pool.
    fn deviate(&self, arm: usize, weighting: usize, z: f64) -> f64 {
        if self.settings.inference == Inference::Wald {
            return z;
        }
        let weights = &self.weights[weighting];
        let score = Score {
            sets: &self.arms.sets,
            own: &self.tallies[arm],
            pooled: &self.pooled,
            weights,
            variances: &self.variance,
            value: lanes::dot(weights, &self.excess),
        };
        score.deviate()
    }

    /// The test of one arm against the first, with no regard to any other.
    fn test_pair(&mut self, other: usize, name: Name, task: &Task<'_>) -> Estimate {
        self.pool([other].into_iter());
        self.compare_with_pool(other);
        let size = self.weights.len();
        let mut covariance = Matrix::zeros(size, size);
        for (j, weights) in self.weights.iter().enumerate() {
            self.weighted_variance.clear();
            self.weighted_variance
                .extend(weights.iter().zip(&self.variance).map(|(w, v)| w * v));
            for k in 0..=j {
                covariance[(j, k)] = lanes::dot(&self.weighted_variance, &self.weights[k]);
                covariance[(k, j)] = covariance[(j, k)];
            }
        }
        let informative = Vec::from_iter((0..size).filter(|&k| covariance[(k, k)] > 0.0));
        let z = |&k: &usize| lanes::dot(&self.weights[k], &self.excess) / covariance[(k, k)].sqrt();
        let alternative = task.alternatives.get(&*name);
        let evidence = |z: f64| match alternative {
            None => z.abs(),
            Some(Alternative::Less) => -z,
            Some(Alternative::Greater) => z,
        };
        let strongest = |of: &dyn Fn(&usize) -> f64| {
            let all = informative.iter().map(of);
            all.max_by(|&a, &b| evidence(a).total_cmp(&evidence(b)))
                .unwrap_or(f64::NAN)
        };
        let deviate = strongest(&|k| self.deviate(other, *k, z(k)));
        let p_value = match informative.len() {
            0 | 1 => task.p_value(&name, deviate, f64::INFINITY),
            _ => {
                let covariance = covariance
                    .select_rows(&informative)
                    .select_columns(&informative);
                exceedance(&covariance, evidence(deviate), alternative.is_none())
            }
        };
        Estimate {
            p_value,
            ..Estimate::point(name, strongest(&z))
        }
    }

    /// The chi-squared test that all the arms are alike: equation (8).
    fn test_all(&mut self, name: Name, task: &Task<'_>) -> Result<Estimate, FitError> {
        let count = self.tallies.len();
        if task.alternatives.contains_key(&*name) {
            return Err(FitError::Setup(format!(
                "`{name}` compares {count} arms, so it has no sides; give `alternative` for `{name}.LEVEL`"
            )));
        }
        self.pool(1..count);
        let (mut scores, mut covariance) = (Vector::zeros(count), Matrix::zeros(count, count));
        // The arms' squared deviates and statistics, each by the others' share of the events.
        let mut squares = [0.0; 2];
        for j in 0..count {
            self.compare_with_pool(j);
            let (weights, pooled) = (&self.weights[0], &self.pooled);
            scores[j] = lanes::dot(weights, &self.excess);
            let terms = weights.iter().zip(&self.variance);
            let variance: f64 = terms.map(|(w, v)| w * w * v).sum();
            if variance > 0.0 {
                let z = scores[j] / variance.sqrt();
                let expected = lanes::sum(&self.tallies[j].events) - lanes::sum(&self.excess);
                let rest = 1.0 - expected / lanes::sum(&pooled.events);
                for (square, z) in squares.iter_mut().zip([self.deviate(j, 0, z), z]) {
                    *square += rest * z * z;
                }
            }
            let shared = |t: usize| {
                let spread = hypergeometric(pooled.at_risk[t], pooled.events[t]);
                weights[t] * weights[t] * spread * self.tallies[j].at_risk[t]
            };
            self.weighted_variance.clear();
            self.weighted_variance
                .extend((0..weights.len()).map(shared));
            for k in 0..j {
                let both = lanes::dot(&self.weighted_variance, &self.tallies[k].at_risk);
                covariance[(j, k)] = -both;
                covariance[(j, j)] += both;
                covariance[(k, k)] += both;
            }
        }
        // The scores add up to 0, and an arm may meet no other, so the matrix is singular.
        let mut degrees = 0.0;
        let factor = cholesky_with_pivots(&covariance, |k, pivot| {
            let counts = pivot > SINGULAR * covariance[(k, k)];
            degrees += f64::from(counts);
            Some(if counts { pivot } else { f64::INFINITY })
        });
        let scale = if squares[1] > 0.0 {
            squares[0] / squares[1]
        } else {
            1.0
        };
        let whitened = factor.and_then(|factor| factor.l_dirty().solve_lower_triangular(&scores));
        Ok(
            match whitened
                .filter(|_| degrees > 0.0)
                .map(|scores| scores.norm_squared())
            {
                Some(statistic) => Estimate {
                    p_value: chi_squared_tail(scale * statistic, degrees),
                    ..Estimate::point(name, statistic)
                },
                None => Estimate::point(name, f64::NAN),
            },
        )
    }

    /// Each arm's observed and expected events, as `survdiff` prints them, and what the statistics are.
    fn describe(&mut self, task: &Task<'_>) -> Vec<String> {
        let count = self.tallies.len();
        self.pool(1..count);
        let name = self.arms.groups.name();
        let mut notes = Vec::new();
        for arm in 0..count {
            self.compare_with_pool(arm);
            let observed = lanes::sum(&self.tallies[arm].events);
            let expected = observed - lanes::sum(&self.excess);
            let label = self.arms.groups.label(arm, task.data);
            notes.push(format!(
                "Events where {name} is {label}: {observed} observed, {expected:.1} expected."
            ));
        }
        let is_combined = self.weights.len() > 1;
        let z = if is_combined {
            "the most extreme z of the weightings"
        } else {
            "z"
        };
        let first = self.arms.groups.label(0, task.data);
        notes.push(format!(
            "An arm's statistic is {z}, and is negative if it does better than where {name} is {first}."
        ));
        if count > 2 && !is_combined {
            notes.push(format!(
                "That of test.{name} is chi-squared, for all the arms."
            ));
        }
        notes
    }
}
