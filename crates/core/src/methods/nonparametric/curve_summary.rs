//! Intervals and tests for the summaries of Kaplan–Meier curves, which hold with few events or
//! small arms: equations (9) and (10) of `docs/methods/nonparametric.md`.

use crate::{
    Estimate, Task,
    estimands::{Bounded, statistic_reaching, unseen_share},
    numerics::distributions::student_quantile,
};

/// With so many degrees of freedom, Student's t moves a coverage by under 0.001.
const MANY: f64 = 300.0;

/// One curve's share of an estimand.
pub(super) struct Summary {
    /// −1 for a contrast's control arm.
    pub sign: f64,
    pub own: Bounded,
    pub variance: f64,
    /// The further variance that its interval allows for.
    pub hidden: f64,
    /// Of its variance.
    pub degrees: f64,
    /// For a value at one of its bounds: the number of subjects who bear it out.
    pub witnesses: f64,
    /// What the value owes to the curve's being carried flat, if it was.
    pub unseen_fall: Option<f64>,
    /// Whether the curve reached 0 before some of its rows entered.
    pub is_cut_short: bool,
}

impl Summary {
    /// For any z, how far its interval reaches upwards (`side` 1) or downwards (−1).
    fn reach(&self, side: f64) -> impl Fn(f64) -> f64 {
        let (Bounded { value, top }, moved) = (self.own, self.own.moved());
        let se = (self.variance + self.hidden).sqrt();
        move |z| match self.own.is_inside() {
            true => (moved(side * z * se) - value).abs(),
            false if (value > 0.0) == (side > 0.0) => 0.0,
            false => top * unseen_share(self.witnesses, z),
        }
    }
}

/// Replaces Wald's interval and test of the signed sum of `parts`.
pub(super) fn bound(task: &Task<'_>, parts: &[Summary], estimate: &mut Estimate) {
    let reach = |side: f64| {
        let own = Vec::from_iter(parts.iter().map(|part| part.reach(side * part.sign)));
        move |z: f64| own.iter().map(|own| own(z)).fold(0.0, libm::hypot)
    };
    let share = |part: &Summary| part.variance / (estimate.se * estimate.se);
    let welch = 1.0
        / parts
            .iter()
            .map(|part| share(part) * share(part) / part.degrees)
            .sum::<f64>();
    let degrees = if welch < MANY { welch } else { f64::INFINITY };
    let (value, z) = (
        estimate.estimate,
        student_quantile(0.5 + task.level / 2.0, degrees),
    );
    let (down, up) = (reach(-1.0), reach(1.0));
    (estimate.lower, estimate.upper) = (value - down(z), value + up(z));
    let gap = value - task.null(&estimate.name);
    let towards = if gap > 0.0 { down } else { up };
    let z = statistic_reaching(towards, gap, estimate.se);
    estimate.p_value = task.p_value(&estimate.name, z, degrees);
}
