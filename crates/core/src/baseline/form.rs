//! What a family gives the estimators: its share of the log-likelihood, with derivatives.
//!
//! docs/methods/exposure.md has the equations.

use std::borrow::Cow;

use crate::numerics::{lanes, linalg::Matrix};

/// The follow-up of each row.
#[derive(Clone, Debug)]
pub(crate) struct Rows<'a> {
    /// Empty if every row starts at 0.
    pub start: Cow<'a, [f64]>,
    pub time: Cow<'a, [f64]>,
    /// The status times the case weight.
    pub events: Cow<'a, [f64]>,
    /// The same, with 0 for events whose time is not exact; empty if there are none.
    pub exact_events: Vec<f64>,
    /// The case weight times exp(offset); empty if all are 1.
    pub multipliers: Vec<f64>,
    /// Where in the data set, for messages.
    pub positions: &'a [u32],
}

impl Rows<'_> {
    pub fn start(&self, row: u32) -> f64 {
        self.start.get(row as usize).copied().unwrap_or(0.0)
    }

    /// The weights of the events whose log hazards a [`Form`] sums.
    pub fn exact(&self) -> &[f64] {
        if self.exact_events.is_empty() {
            &self.events
        } else {
            &self.exact_events
        }
    }

    pub fn multiplier(&self, row: u32) -> f64 {
        self.multipliers.get(row as usize).copied().unwrap_or(1.0)
    }

    /// Whether none of `members` is followed past an event among them.
    pub(super) fn end_at_first_event(&self, members: &[u32]) -> bool {
        let rows = || members.iter().map(|&row| row as usize);
        let last = rows().map(|row| self.time[row]).fold(0.0, f64::max);
        rows().all(|row| self.events[row] == 0.0 || self.time[row] == last)
    }

    /// The logarithms of the times, for a `family` that cannot have an event at time 0.
    pub(super) fn log_times(&self, family: &str) -> Result<Vec<f64>, String> {
        let mut rows = self.time.iter().zip(&*self.events);
        if let Some(row) = rows.position(|(&time, &event)| time == 0.0 && event > 0.0) {
            return Err(format!(
                "row {} of the data has an event at time 0, which a {family} baseline cannot fit",
                self.positions[row] + 1
            ));
        }
        let times = self.time.iter().map(|time| time.max(f64::MIN_POSITIVE));
        let mut logs: Vec<f64> = times.collect();
        lanes::ln_in_place(&mut logs);
        Ok(logs)
    }
}

/// Stretches of follow-up whose cumulative hazards depend on the same few parameters of a baseline.
#[derive(Debug, Default)]
pub(crate) struct Spells {
    /// By spell: its row.
    pub rows: Vec<u32>,
    /// By spell: what multiplies the exponential of its linear predictor.
    pub factors: Vec<f64>,
    /// By spell: its cumulative hazard without the random effects, a in (1).
    pub values: Vec<f64>,
    /// The first of those parameters, among the stratum's.
    pub first: usize,
    /// By parameter and spell: the derivative of ln a.
    pub columns: Vec<Vec<f64>>,
    /// By spell: the second derivative of ln a by the last parameter; empty if ln a is linear.
    pub curvatures: Vec<f64>,
}

impl Spells {
    /// Turns `values` from x·β into cumulative hazards, whose logarithms are linear in `at`.
    pub fn exponentiate(&mut self, at: &[f64]) {
        for (column, &parameter) in self.columns.iter().zip(&at[self.first..]) {
            lanes::add_scaled(&mut self.values, parameter, column);
        }
        lanes::exp_in_place(&mut self.values);
        let spells = self.values.iter_mut().zip(&self.factors);
        crate::vectorised!(_simd => spells.for_each(|(value, factor)| *value *= factor));
    }
}

/// How a parameter that users see is related to its `value`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// The value is the logarithm of a rate at the centre of the covariates.
    Rate,
    /// The value is an intercept at the centre of the covariates.
    Intercept,
    /// The value is the parameter's logarithm.
    Positive,
    /// The value is the parameter.
    Free,
}

/// A parameter that users see.
pub(crate) struct Reported {
    pub role: Role,
    pub value: f64,
    /// The value's derivatives by the stratum's parameters.
    pub slopes: Vec<f64>,
}

impl Reported {
    pub(super) fn new(role: Role, value: f64, slopes: impl IntoIterator<Item = f64>) -> Self {
        let slopes = slopes.into_iter().collect();
        Self {
            role,
            value,
            slopes,
        }
    }
}

/// One stratum's baseline, in parameters scaled for fitting. `at` holds their values.
pub(crate) trait Form {
    /// Turns the `values` of these spells from x·β into cumulative hazards.
    fn expose(&self, at: &[f64], spells: &mut Spells) {
        spells.exponentiate(at);
    }

    /// The sum of the events' log baseline hazards. Adds its gradient and the lower triangle of its
    /// negative Hessian to the last two arguments.
    fn events(&self, at: &[f64], gradient: &mut [f64], information: &mut Matrix) -> f64;

    /// H(`time`). Adds `weight` times its derivatives to `gradient`.
    fn cumulative(&self, at: &[f64], time: f64, weight: f64, gradient: &mut [f64]) -> f64;

    /// Adds `weight` times the derivatives of ln h at an event's `time` to `gradient`.
    fn add_event_slopes(&self, at: &[f64], time: f64, weight: f64, gradient: &mut [f64]);

    /// In the order of [`Baseline::keys`](super::Baseline::keys).
    fn reported(&self, at: &[f64]) -> Vec<Reported>;

    /// The cuts or knots: the times at which the formula of the hazard changes.
    fn joints(&self) -> &[f64] {
        &[]
    }

    /// The most of `change` that leaves half of every hazard that must stay positive.
    fn safe_share(&self, _at: &[f64], _change: &[f64]) -> f64 {
        1.0
    }
}

/// One stratum, ready to fit.
pub(crate) struct Stratum {
    pub form: Box<dyn Form>,
    /// The parameters of a hazard that expects as many events as there are.
    pub start: Vec<f64>,
    pub spells: Vec<Spells>,
}

pub(super) fn no_follow_up() -> String {
    "there are events at time 0 with no follow-up beside them".into()
}
