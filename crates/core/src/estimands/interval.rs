//! Intervals and tests that respect an estimand's bounds: equation 6 of `docs/methods/estimands.md`.

use crate::{CurveSummary, Estimand, Estimate, Name, Task, numerics::roots::find_root};

/// A larger statistic has a normal p-value that rounds to 0.
const LARGEST_STATISTIC: f64 = 40.0;

/// One curve's summary, on the scale log(−log(value / its largest possible value)).
#[derive(Clone, Copy)]
pub struct Bounded {
    pub value: f64,
    pub top: f64,
}

impl Bounded {
    pub fn new(estimand: Estimand<'_>, value: f64) -> Self {
        let top = match estimand.summary {
            CurveSummary::Survival => 1.0,
            CurveSummary::RestrictedMean => estimand.time,
        };
        Self { value, top }
    }

    pub fn is_inside(self) -> bool {
        0.0 < self.value && self.value < self.top
    }

    fn hazard(self) -> f64 {
        -libm::log(self.value / self.top)
    }

    /// The size of the value's derivative on that scale.
    pub fn slope(self) -> f64 {
        self.value * self.hazard()
    }

    /// The value after a move on that scale that would be `change` if the scale were straight.
    pub fn moved(self) -> impl Fn(f64) -> f64 {
        let (hazard, slope) = (self.hazard(), self.slope());
        move |change| self.top * libm::exp(-hazard * libm::exp(-change / slope))
    }

    /// The change that moves it to `target`.
    fn change_to(self, target: f64) -> f64 {
        let (value, top) = (target.clamp(0.0, self.top), self.top);
        self.slope() * libm::log(self.hazard() / Self { value, top }.hazard())
    }
}

/// How a contrast's error divides between its arms.
#[derive(Clone, Copy, Debug)]
pub struct Arms {
    /// The control arm's summary.
    pub control: f64,
    /// The arms' variances, over that of the contrast.
    pub variances: [f64; 2],
    /// From 0 to 1: how much of their scales' curvature is allowed for.
    pub allowance: f64,
}

impl Arms {
    /// How far the contrast can move while the arms stay within a signed `distance`, in its units.
    fn farthest(self, contrast: Bounded, distance: f64) -> f64 {
        let [v0, v1] = self.variances;
        let largest = (v0 * v1).sqrt() * (1.0 - 1e-9);
        let shared = ((v0 + v1 - 1.0) / 2.0).clamp(-largest, largest);
        let arms = [self.control, self.control + contrast.value];
        let arms = arms.map(|value| Bounded { value, ..contrast });
        let moved = arms.map(Bounded::moved);
        // Where `share` of the treated arm, less the rest of the control arm, is at its extreme.
        let point = |share: f64| {
            let slopes = [
                share * shared - (1.0 - share) * v0,
                share * v1 - (1.0 - share) * shared,
            ];
            let length = (share * slopes[1] - (1.0 - share) * slopes[0]).sqrt();
            [0, 1].map(|k| moved[k](self.allowance * distance * slopes[k] / length))
        };
        let imbalance = |share: f64| {
            let values = point(share);
            let steepness = |k: usize| {
                let there = Bounded {
                    value: values[k],
                    ..contrast
                };
                (there.slope() / arms[k].slope()).max(f64::MIN_POSITIVE)
            };
            steepness(1) / (steepness(0) + steepness(1)) - share
        };
        let [control, treated] = point(find_root(imbalance, [0.0, 1.0], 1e-6).unwrap_or(0.5));
        (treated - control - contrast.value) / self.allowance
    }
}

/// What an interval takes besides a standard error.
#[derive(Clone, Copy, Debug, Default)]
pub enum Shape {
    /// Nothing.
    #[default]
    Plain,
    /// A contrast of arms whose errors are large enough for their bounds to matter.
    Curved(Arms),
    /// The fit has no hazard up to the estimand's time; so many subjects an arm are followed to it.
    EventFree(f64),
}

/// The statistic at which an interval's `reach` covers a `gap`. Wald's is usually near.
pub fn statistic_reaching(reach: impl Fn(f64) -> f64, gap: f64, se: f64) -> f64 {
    let near = (1.5 * gap.abs() / se).min(LARGEST_STATISTIC);
    let root = |ends| find_root(|z| reach(z) - gap.abs(), ends, 1e-8);
    let found = root([0.0, near]).or_else(|| root([near, LARGEST_STATISTIC]));
    found.unwrap_or(LARGEST_STATISTIC).copysign(gap)
}

/// Wilson's limit for a share that is 0 among so many subjects.
pub fn unseen_share(subjects: f64, z: f64) -> f64 {
    z * z / (subjects + z * z).max(f64::MIN_POSITIVE)
}

/// The interval and test of an estimand. Only a contrast is tested against 0.
pub fn interval(
    task: &Task<'_>,
    (name, estimand): (&Name, Estimand<'_>),
    [value, se, degrees]: [f64; 3],
    shape: Shape,
) -> Estimate {
    let mut estimate = task.student(name.clone(), value, se, degrees);
    let (reach, null) = (estimate.upper - value, task.null(name));
    let (own, is_contrast) = (Bounded::new(estimand, value), estimand.contrast.is_some());
    let gap = value - null;
    let statistic = match shape {
        Shape::EventFree(subjects) => {
            let reach = |z| own.top * unseen_share(subjects, z);
            let width = reach(task.critical_value());
            (estimate.lower, estimate.upper) =
                (value - width, value + f64::from(is_contrast) * width);
            statistic_reaching(reach, gap, se)
        }
        Shape::Curved(arms) if se > 0.0 => {
            [estimate.lower, estimate.upper] =
                [-reach, reach].map(|reach| value + arms.farthest(own, reach));
            let reach = |z: f64| arms.farthest(own, -(z * se).copysign(gap)).abs();
            statistic_reaching(reach, gap, se)
        }
        _ if !is_contrast && own.is_inside() => {
            [estimate.lower, estimate.upper] = [-reach, reach].map(own.moved());
            -own.change_to(null) / se
        }
        _ => gap / se,
    };
    estimate.p_value = match is_contrast || null != 0.0 {
        true => task.p_value(name, statistic, degrees),
        false => f64::NAN,
    };
    estimate
}
