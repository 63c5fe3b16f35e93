//! An estimand's variance, and the shape of its interval: equations 4 to 6 of
//! `docs/methods/estimands.md`.

use super::{
    Arms, Bounded, CurveShape, FittedCurves, Shape, Standardisation, check_follow_up,
    evaluation::Arm, interval, steps::Steps, unseen_share,
};
use crate::{
    Estimand, Estimate, Fit, Name, Parameter, Task,
    numerics::lanes::{add_scaled, dot, sum},
    sample::Grouping,
};

/// With a smaller standard error on the log-log scale, a contrast's curvature moves no coverage by
/// 0.002. Its allowance is phased in from here to twice this.
const STRAIGHT: f64 = 0.125;

/// An arm whose summary is within this share of its bound has no hazard.
const SPARED: f64 = 1e-7;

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

impl Standardisation<'_> {
    /// Adds each of the task's estimands that the model can express.
    pub fn add_estimates(&self, curves: &mut dyn FittedCurves, task: &Task<'_>, fit: &mut Fit) {
        report(self.estimates(curves, task), task, fit);
    }

    /// The same with the baseline's jumps and the times as they stand, as R has them.
    pub fn add_plain_estimates(
        &self,
        curves: &mut dyn FittedCurves,
        task: &Task<'_>,
        fit: &mut Fit,
    ) {
        report(self.estimates_unless(None, curves, task), task, fit);
    }

    pub(crate) fn estimates<'t>(
        &self,
        curves: &mut dyn FittedCurves,
        task: &Task<'t>,
    ) -> Vec<Standardised<'t>> {
        let is_wanted = |name: &Name| matches!(Parameter::parse(name), Parameter::Marginal(_));
        if task.estimands.iter().any(is_wanted)
            && self.sample.start.is_empty()
            && matches!(curves.shape(0), CurveShape::Steps(_))
        {
            let mut steps = Steps::new(self, curves, task.model);
            let refusal = steps.refusal();
            return self.estimates_unless(refusal, &mut steps, task);
        }
        self.estimates_unless(None, curves, task)
    }

    /// There are none where rows have start times, since those rows are not a sample of the
    /// population at time 0.
    fn estimates_unless<'t>(
        &self,
        refusal: Option<&str>,
        curves: &mut dyn FittedCurves,
        task: &Task<'t>,
    ) -> Vec<Standardised<'t>> {
        let (sample, mut all) = (self.sample, Vec::new());
        let mut drawn = Grouping::default();
        if let Some(centres) = task
            .model
            .drawn
            .as_ref()
            .filter(|_| !task.estimands.is_empty())
        {
            // The fit has read the same column in the same rows.
            let _ = drawn.load(std::slice::from_ref(centres), task.data, &sample.rows);
        }
        for name in task.estimands.iter().filter(|_| sample.start.is_empty()) {
            let Parameter::Marginal(estimand) = Parameter::parse(name) else {
                continue;
            };
            let arms = |contrast| sample.arms(task.model, task.data, contrast);
            let estimate = |curves, arms: &[Arm<'_>]| match refusal {
                Some(cause) => Err(cause.into()),
                None => self.estimate(curves, estimand, arms, &drawn),
            };
            let outcome = match estimand.contrast.map_or(Ok(None), arms) {
                Err(cause) => Err(cause.to_string()),
                Ok(None) if estimand.contrast.is_some() => continue,
                Ok(None) => estimate(curves, &[self.observed()]),
                Ok(Some(pair)) => {
                    let arms = [(&pair[0], -1.0), (&pair[1], 1.0)].map(|(rows, sign)| Arm {
                        sign,
                        fixed: &rows.fixed,
                        effects: rows.effects.iter().collect(),
                        offset: &rows.offset,
                        strata: &rows.strata,
                    });
                    estimate(curves, &arms)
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
        drawn: &Grouping,
    ) -> Result<([f64; 3], Shape), String> {
        let mut with_variance = |arms: &[Arm<'_>]| {
            let found = self.evaluate(curves, estimand, arms);
            let (variance, degrees) = curves.variance(&found.gradient);
            let is_drawn = drawn.len() > 1;
            let clusters = if is_drawn {
                drawn
            } else {
                &self.sample.clusters
            };
            let (sampled, own_degrees) = self.sampling_variance(&found.by_row, clusters);
            let mut total = variance + sampled;
            if is_drawn && estimand.contrast.is_none() && self.sample.strata.len() >= drawn.len() {
                // The error of each centre's own baseline is already in the spread between them.
                let given = variance
                    + self
                        .sampling_variance(&found.by_row, &self.sample.clusters)
                        .0;
                total = if sampled > given { sampled } else { given };
                return (found, total, degrees.min(own_degrees));
            }
            let ratio = total / sampled;
            match is_drawn || degrees.is_finite() {
                true => (found, total, degrees.min(own_degrees * ratio * ratio)),
                false => (found, total, degrees),
            }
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

    /// What the estimand owes to the covariates that happened to be sampled (equation 5), and the
    /// degrees of freedom of that.
    fn sampling_variance(&self, by_row: &[f64], clusters: &Grouping) -> (f64, f64) {
        let weights = &self.sample.weights;
        let (mut residuals, shares) = (by_row.to_vec(), self.shares());
        add_scaled(&mut residuals, -sum(by_row), &shares);
        if clusters.len() > 1 {
            let mut totals = vec![[0.0; 2]; clusters.len()];
            for ((&cluster, residual), share) in clusters.codes.iter().zip(&residuals).zip(shares) {
                totals[cluster as usize][0] += residual;
                totals[cluster as usize][1] += share;
            }
            // A large cluster pulls the mean towards itself, and counts for several.
            let squares = totals
                .iter()
                .map(|[residual, share]| residual * residual / (1.0 - share));
            let concentration: f64 = totals.iter().map(|[_, share]| share * share).sum();
            return (squares.sum(), (1.0 / concentration - 1.0).max(1.0));
        }
        // Whole weights count subjects, as they do for the coefficients.
        if weights.iter().all(|weight| weight.fract() == 0.0) {
            for (residual, weight) in residuals.iter_mut().zip(weights) {
                *residual /= weight.sqrt();
            }
        }
        (dot(&residuals, &residuals), f64::INFINITY)
    }
}

fn report(all: Vec<Standardised<'_>>, task: &Task<'_>, fit: &mut Fit) {
    for found in all {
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
