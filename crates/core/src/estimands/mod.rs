//! Marginal survival and restricted means from any fitted proportional-hazards model, by
//! standardisation over the data's rows and the frailty. See `docs/methods/estimands.md`.
//!
//! An estimator describes its fit as a [`Standardisation`] and its baseline as [`FittedCurves`].

mod average;
mod follow_up;
mod frailty;
mod interval;
mod lattice;
#[cfg(test)]
mod tests;
mod times;

use average::{Member, average};
pub(crate) use follow_up::{check_follow_up, unseen_fall};
pub(crate) use interval::{Arms, Bounded, Shape, interval, statistic_reaching, unseen_share};
pub use times::CurveShape;

use crate::{
    Estimand, Estimate, Fit, FrailtyLaw, Name, Parameter, Task,
    numerics::{
        lanes::{add_scaled, dot, sum},
        linalg::Matrix,
    },
    sample::Sample,
};

/// Raised when the estimands' numbers move in every method, which leaves the fits without any valid.
pub const ESTIMANDS_REVISION: u32 = 2;

/// With a smaller standard error on the log-log scale, a contrast's curvature moves no coverage by
/// 0.002. Its allowance is phased in from here to twice this.
const STRAIGHT: f64 = 0.125;

/// An arm whose summary is within this share of its bound has no hazard.
const SPARED: f64 = 1e-7;

/// A fitted baseline, and the uncertainty of the whole fit. Everything is in the sample's units.
pub trait FittedCurves {
    /// How a stratum's cumulative hazard moves.
    fn shape(&self, stratum: usize) -> CurveShape<'_>;

    /// A stratum's cumulative hazard, where the sample's columns and offset are 0, at `times`,
    /// which never decrease.
    fn cumulative_hazards(&self, stratum: usize, times: &[f64]) -> Vec<f64>;

    /// The variance of a function of the estimates, and its degrees of freedom, which are infinite
    /// for a normal interval. An infinite variance says that the data leave the function open.
    fn variance(&mut self, gradient: &Gradient) -> (f64, f64);
}

/// The derivatives of an estimand.
pub struct Gradient {
    /// In each coefficient of the sample's fixed columns.
    pub coefficients: Vec<f64>,
    /// By stratum.
    pub baseline: Vec<HazardSlopes>,
    /// In each entry of Σ, as if the two triangles were unrelated; 1 × 1 for a gamma frailty.
    pub effects: Matrix,
    /// By stratum, then by row: in the logarithm of [`Standardisation::memberships`], if given.
    pub memberships: Vec<Vec<f64>>,
}

/// The derivatives of an estimand in one stratum's cumulative hazard at several times.
pub struct HazardSlopes {
    /// They never decrease.
    pub times: Vec<f64>,
    /// One for each time.
    pub slopes: Vec<f64>,
}

impl HazardSlopes {
    /// The derivatives in the jumps of a step function at these increasing times.
    pub fn in_jumps(&self, jump_times: &[f64]) -> Vec<f64> {
        let mut later = self.times.iter().zip(&self.slopes).rev().peekable();
        let (mut slopes, mut total) = (vec![0.0; jump_times.len()], 0.0);
        for (slope, jump) in slopes.iter_mut().zip(jump_times).rev() {
            while let Some((_, slope)) = later.next_if(|(time, _)| *time >= jump) {
                total += slope;
            }
            *slope = total;
        }
        slopes
    }
}

/// The fitted law of the random effects.
#[derive(Clone, Copy)]
pub enum FittedFrailty<'a> {
    /// The model has none.
    None,
    /// A gamma frailty with this variance.
    Gamma(f64),
    /// Σ over the columns of the sample's effects, those of further groupings coming last.
    Normal(&'a Matrix),
}

/// A fitted model, but for its baseline.
#[derive(Clone, Copy)]
pub struct Standardisation<'a> {
    /// The population to average over.
    pub sample: &'a Sample,
    /// β, in the sample's units. A large finite number stands for an infinite coefficient.
    pub coefficients: &'a [f64],
    /// The law to average over.
    pub frailty: FittedFrailty<'a>,
    /// By stratum, then by row: the row's probability of being in it. Empty where the sample has
    /// each row's stratum.
    pub memberships: &'a [Vec<f64>],
}

/// The sample's rows, as observed or with one column set for everyone.
struct Arm<'a> {
    /// −1 for a contrast's control arm.
    sign: f64,
    fixed: &'a [Vec<f64>],
    effects: Vec<&'a Vec<f64>>,
    offset: &'a [f64],
    strata: &'a [u32],
}

/// One estimand, as fitted.
pub(crate) struct Standardised<'a> {
    pub name: &'a Name,
    pub estimand: Estimand<'a>,
    /// NaN where it has no estimate.
    pub value: f64,
    pub variance: f64,
    pub degrees: f64,
    pub shape: Shape,
    /// Why it has no estimate, or nothing.
    pub remark: String,
}

/// An estimand for given arms.
struct Evaluation {
    /// Each row's part of it.
    by_row: Vec<f64>,
    /// Each arm's summary.
    by_arm: [f64; 2],
    gradient: Gradient,
    /// The mean over the arms of equation 7.
    unseen_fall: f64,
}

impl Standardisation<'_> {
    /// Adds each of the task's estimands that the model can express.
    pub fn add_estimates(&self, curves: &mut dyn FittedCurves, task: &Task<'_>, fit: &mut Fit) {
        for found in self.estimates(curves, task) {
            let (name, degrees) = (found.name, found.degrees);
            let numbers = [found.value, found.variance.sqrt(), degrees];
            fit.remark(&found.remark);
            fit.estimates.push(match found.value.is_nan() {
                true => Estimate::point(name.clone(), f64::NAN),
                false => interval(task, (name, found.estimand), numbers, found.shape),
            });
            if let Some(details) = fit.details.as_mut().filter(|_| degrees.is_finite()) {
                details.degrees_of_freedom.push((name.clone(), degrees));
            }
        }
    }

    /// There are none where rows have start times, since those rows are not a sample of the
    /// population at time 0.
    pub(crate) fn estimates<'t>(
        &self,
        curves: &mut dyn FittedCurves,
        task: &Task<'t>,
    ) -> Vec<Standardised<'t>> {
        let (sample, mut all) = (self.sample, Vec::new());
        for name in task.estimands.iter().filter(|_| sample.start.is_empty()) {
            let Parameter::Marginal(estimand) = Parameter::parse(name) else {
                continue;
            };
            let arms = |contrast| sample.arms(task.model, task.data, contrast);
            let outcome = match estimand.contrast.map_or(Ok(None), arms) {
                Err(cause) => Err(cause.to_string()),
                Ok(None) if estimand.contrast.is_some() => continue,
                Ok(None) => self.estimate(curves, estimand, &[self.observed()]),
                Ok(Some(pair)) => {
                    let arms = [(&pair[0], -1.0), (&pair[1], 1.0)].map(|(rows, sign)| Arm {
                        sign,
                        fixed: &rows.fixed,
                        effects: rows.effects.iter().collect(),
                        offset: &rows.offset,
                        strata: &rows.strata,
                    });
                    self.estimate(curves, estimand, &arms)
                }
            };
            let remark = |cause| format!("there is no `{name}`: {cause}");
            let remark = outcome.as_ref().err().map(remark).unwrap_or_default();
            let ([value, variance, degrees], shape) =
                outcome.unwrap_or(([f64::NAN; 3], Shape::default()));
            all.push(Standardised {
                name,
                estimand,
                value,
                variance,
                degrees,
                shape,
                remark,
            });
        }
        all
    }

    /// The value, its variance, its degrees of freedom, and its interval's shape.
    fn estimate(
        &self,
        curves: &mut dyn FittedCurves,
        estimand: Estimand<'_>,
        arms: &[Arm<'_>],
    ) -> Result<([f64; 3], Shape), String> {
        let mut with_variance = |arms: &[Arm<'_>]| {
            let found = self.evaluate(curves, estimand, arms);
            let (variance, degrees) = curves.variance(&found.gradient);
            let variance = variance + self.sampling_variance(&found.by_row);
            (found, variance, degrees)
        };
        let (found, variance, degrees) = with_variance(arms);
        let (value, se) = (sum(&found.by_row), variance.sqrt());
        if se.is_infinite() {
            return Err("it depends on a coefficient with no finite estimate".into());
        }
        check_follow_up(found.unseen_fall, se)?;
        let [control, treated] = found.by_arm.map(|value| Bounded::new(estimand, value));
        let is_spared = |&arm: &usize| found.by_arm[arm] > control.top * (1.0 - SPARED);
        let spared = Vec::from_iter((0..arms.len()).filter(is_spared));
        let followed = spared
            .iter()
            .map(|&arm| self.followed(&arms[arm], estimand.time));
        if let Some(subjects) = followed.min().map(|count| count as f64) {
            let mut slopes = found.gradient.baseline.iter().flat_map(|at| &at.slopes);
            if slopes.all(|&slope| slope == 0.0) {
                let value = if arms.len() == 1 { control.top } else { 0.0 };
                return Ok(([value, 0.0, f64::INFINITY], Shape::EventFree(subjects)));
            } else if spared.len() < arms.len() {
                // An infinite coefficient leaves an arm no variance, so it gets a half of Wilson's reach.
                let unseen = control.top * unseen_share(subjects, 2.0) / 2.0;
                return Ok(([value, variance + unseen * unseen, degrees], Shape::Plain));
            }
        }
        let allowance = se / control.slope().min(treated.slope()) / STRAIGHT - 1.0;
        let mut shape = Shape::Plain;
        if control.is_inside() && treated.is_inside() && allowance > 1e-3 {
            let variances = [0, 1].map(|arm| with_variance(&arms[arm..=arm]).1 / variance);
            if variances.iter().all(|share| share.is_normal()) {
                shape = Shape::Curved(Arms {
                    control: control.value,
                    variances,
                    allowance: allowance.min(1.0),
                });
            }
        }
        Ok(([value, variance, degrees], shape))
    }

    /// The number of rows that were observed as `arm` has them, up to `time`.
    fn followed(&self, arm: &Arm<'_>, time: f64) -> usize {
        let sample = self.sample;
        let is_observed = |&row: &usize| {
            let mut columns = arm.fixed.iter().zip(sample.fixed.columns());
            arm.strata[row] == sample.strata.codes[row]
                && columns.all(|(set, own)| (set[row] - own[row]).abs() < 1e-9)
        };
        let followed = (0..sample.len()).filter(|&row| sample.time[row] >= time);
        followed.filter(is_observed).count()
    }

    /// By stratum: the last time at which any of its rows is followed.
    fn last_times(&self) -> Vec<f64> {
        let Sample { strata, time, .. } = self.sample;
        if !self.memberships.is_empty() {
            return vec![time.iter().copied().fold(0.0, f64::max); strata.len()];
        }
        let mut last = vec![0.0; strata.len()];
        for (&stratum, time) in strata.codes.iter().zip(time) {
            last[stratum as usize] = time.max(last[stratum as usize]);
        }
        last
    }

    fn observed(&self) -> Arm<'_> {
        let sample = self.sample;
        let further = sample.further_terms.iter().map(|term| &term.effects);
        let terms = [&sample.effects].into_iter().chain(further);
        Arm {
            sign: 1.0,
            fixed: sample.fixed.columns(),
            effects: terms.flat_map(|effects| effects.columns()).collect(),
            offset: &sample.offset,
            strata: &sample.strata.codes,
        }
    }

    /// By row: its share of the population.
    fn shares(&self) -> Vec<f64> {
        let (weights, rows) = (&self.sample.weights, self.sample.len());
        if weights.is_empty() {
            return vec![1.0 / rows as f64; rows];
        }
        let total = sum(weights);
        weights.iter().map(|weight| weight / total).collect()
    }

    /// By row: the log risk, and the frailty's variance (equation 1).
    fn risks(&self, arm: &Arm<'_>) -> [Vec<f64>; 2] {
        let rows = self.sample.len();
        let (mut log_risks, mut variances) = (arm.offset.to_vec(), vec![0.0; rows]);
        log_risks.resize(rows, 0.0);
        for (column, &coefficient) in arm.fixed.iter().zip(self.coefficients) {
            add_scaled(&mut log_risks, coefficient, column);
        }
        match self.frailty {
            FittedFrailty::None => {}
            FittedFrailty::Gamma(variance) => variances.fill(variance),
            FittedFrailty::Normal(covariance) => {
                for (a, b) in pairs(covariance.nrows()) {
                    let columns = arm.effects[a].iter().zip(arm.effects[b]);
                    for (variance, (left, right)) in variances.iter_mut().zip(columns) {
                        *variance += covariance[(a, b)] * left * right;
                    }
                }
            }
        }
        [log_risks, variances]
    }

    fn evaluate(
        &self,
        curves: &dyn FittedCurves,
        estimand: Estimand<'_>,
        arms: &[Arm<'_>],
    ) -> Evaluation {
        let (rows, shares) = (self.sample.len(), self.shares());
        let (law, effects) = match self.frailty {
            FittedFrailty::None => (FrailtyLaw::Lognormal, 0),
            FittedFrailty::Gamma(_) => (FrailtyLaw::Gamma, 1),
            FittedFrailty::Normal(covariance) => (FrailtyLaw::Lognormal, covariance.nrows()),
        };
        let risks: Vec<[Vec<f64>; 2]> = arms.iter().map(|arm| self.risks(arm)).collect();
        // A contrast of the strata themselves puts every row in a known one.
        let keeps_strata = arms
            .iter()
            .all(|arm| arm.strata == self.sample.strata.codes);
        let memberships = if keeps_strata { self.memberships } else { &[] };
        // By stratum: the arm and the row of each member.
        let mut places = vec![Vec::new(); self.sample.strata.len()];
        for (index, arm) in arms.iter().enumerate() {
            if memberships.is_empty() {
                for (row, &stratum) in arm.strata.iter().enumerate() {
                    places[stratum as usize].push((index, row));
                }
            } else {
                for places in &mut places {
                    places.extend((0..rows).map(|row| (index, row)));
                }
            }
        }

        let mut by_row = vec![0.0; rows];
        let mut slopes = vec![[by_row.clone(), by_row.clone()]; arms.len()];
        let mut gradient = Gradient {
            coefficients: vec![0.0; self.coefficients.len()],
            baseline: Vec::new(),
            effects: Matrix::zeros(effects, effects),
            memberships: vec![by_row.clone(); memberships.len()],
        };
        let (mut by_arm, mut fall) = ([0.0; 2], 0.0);
        for (stratum, (places, last)) in places.iter().zip(self.last_times()).enumerate() {
            let membership = memberships.get(stratum);
            let member = |&(arm, row): &(usize, usize)| Member {
                share: arms[arm].sign * shares[row] * membership.map_or(1.0, |chance| chance[row]),
                log_risk: risks[arm][0][row],
                variance: risks[arm][1][row].max(0.0),
                ..Member::default()
            };
            let mut members: Vec<Member> = places.iter().map(member).collect();
            let shape = curves.shape(stratum);
            let (times, weights) = times::nodes(estimand.summary, estimand.time, shape);
            let hazards = curves.cumulative_hazards(stratum, &times);
            gradient.baseline.push(HazardSlopes {
                slopes: average(&mut members, law, &hazards, &weights),
                times,
            });
            for (&(arm, row), member) in places.iter().zip(&members) {
                by_row[row] += member.value;
                by_arm[arm] += arms[arm].sign * member.value;
                slopes[arm][0][row] += member.slope;
                slopes[arm][1][row] += member.variance_slope;
                if membership.is_some() {
                    gradient.memberships[stratum][row] += member.value;
                }
            }
            if last < estimand.time
                && let [hazard, later] =
                    curves.cumulative_hazards(stratum, &[last, estimand.time])[..]
                && hazard == later
                && hazard > 0.0
            {
                let (mut hazards, weights) = unseen_fall(estimand, last);
                hazards.iter_mut().for_each(|multiple| *multiple *= hazard);
                members.iter_mut().for_each(|at| at.share = at.share.abs());
                average(&mut members, law, &hazards, &weights);
                fall += members.iter().map(|member| member.value).sum::<f64>();
            }
        }
        for (arm, [in_risk, in_variance]) in arms.iter().zip(&slopes) {
            for (slope, column) in gradient.coefficients.iter_mut().zip(arm.fixed) {
                *slope += dot(in_risk, column);
            }
            for (a, b) in pairs(effects) {
                let columns = arm.effects[a].iter().zip(arm.effects[b]);
                let terms = columns
                    .zip(in_variance)
                    .map(|((a, b), slope)| a * b * slope);
                gradient.effects[(a, b)] += terms.sum::<f64>();
            }
        }
        Evaluation {
            by_row,
            by_arm,
            gradient,
            unseen_fall: fall / arms.len() as f64,
        }
    }

    /// What the estimand owes to the covariates that happened to be sampled (equation 5).
    fn sampling_variance(&self, by_row: &[f64]) -> f64 {
        let Sample {
            clusters, weights, ..
        } = self.sample;
        let mut residuals = by_row.to_vec();
        add_scaled(&mut residuals, -sum(by_row), &self.shares());
        if clusters.len() > 1 {
            let mut totals = vec![0.0; clusters.len()];
            for (&cluster, residual) in clusters.codes.iter().zip(&residuals) {
                totals[cluster as usize] += residual;
            }
            let count = totals.len() as f64;
            return dot(&totals, &totals) * count / (count - 1.0);
        }
        // Whole weights count subjects, as they do for the coefficients.
        if weights.iter().all(|weight| weight.fract() == 0.0) {
            for (residual, weight) in residuals.iter_mut().zip(weights) {
                *residual /= weight.sqrt();
            }
        }
        dot(&residuals, &residuals)
    }
}

fn pairs(size: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..size).flat_map(move |a| (0..size).map(move |b| (a, b)))
}
