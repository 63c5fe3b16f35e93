//! The arms of a comparison, and who is at risk in each.

use crate::{
    FitError, Formula, Task,
    formula::Expression,
    risk_sets::RiskSets,
    sample::{Grouping, Sample},
};

/// With more distinct values than this, a variable is likelier a measurement than an arm.
const MOST_ARMS: usize = 50;

/// The one variable of `formula`, which names the arms; `None` for `~ 1`.
pub(super) fn arm_of(formula: &Formula) -> Result<Option<&Expression>, String> {
    let has_columns = |arm: &Expression| {
        ["ns", "poly"]
            .iter()
            .any(|basis| arm.arguments_of(basis).is_some())
    };
    match formula.fixed.variables().collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [arm] if !has_columns(arm) => Ok(Some(arm)),
        _ => Err(format!(
            "this method compares the arms of one variable, and adjusts for no other, so it cannot \
             fit `{}`; give it a `formula` such as `arm`",
            formula.fixed
        )),
    }
}

/// The rows of a data set in the order of their times, each with its arm.
#[derive(Default)]
pub(super) struct Arms {
    pub sample: Sample,
    pub groups: Grouping,
    pub sets: RiskSets,
    /// By row of `sets`: its arm.
    codes: Vec<u32>,
}

impl Arms {
    pub fn load(&mut self, task: &Task<'_>) -> Result<(), FitError> {
        let arm = arm_of(&task.model.formula).map_err(FitError::Setup)?;
        self.sample.load_follow_up(task.model, task.data)?;
        self.sets.arrange((&self.sample).into());
        self.group_by(arm, task)
    }

    pub fn group_by(&mut self, arm: Option<&Expression>, task: &Task<'_>) -> Result<(), FitError> {
        let variables = arm.map_or(&[][..], std::slice::from_ref);
        self.groups.load(variables, task.data, &self.sample.rows)?;
        if self.groups.len() > MOST_ARMS {
            return Err(FitError::Data(format!(
                "`{}` has {} values, and there may be {MOST_ARMS} arms; group it with `cut()`, or use `cox`",
                self.groups.name(),
                self.groups.len()
            )));
        }
        self.sets.sort(&self.groups.codes, &mut self.codes);
        Ok(())
    }

    /// When a row of `sets` enters and leaves. Without start times it is at risk at 0 too.
    pub fn span(&self, row: usize) -> [f64; 2] {
        let (Sample { start, time, .. }, row) = (&self.sample, self.sets.order[row] as usize);
        [start.get(row).copied().unwrap_or(-1.0), time[row]]
    }

    /// The earliest entry.
    pub fn origin(&self) -> f64 {
        self.sample
            .start
            .iter()
            .copied()
            .reduce(f64::min)
            .unwrap_or(0.0)
    }

    /// Fills `members` with 1 for the rows of `sets` that are in `arm`, and 0 for the others. Arms
    /// come at random, so a test of each row inside a sum would be mispredicted half the time.
    pub fn select(&self, arm: u32, members: &mut Vec<f64>) {
        members.resize(self.codes.len(), 0.0);
        crate::vectorised!(_simd => for (member, &code) in members.iter_mut().zip(&self.codes) {
            *member = f64::from(code == arm);
        });
    }
}

/// The weight of some rows at each event time of all the rows.
#[derive(Default)]
pub(super) struct Tally {
    /// n(t): of those at risk.
    pub at_risk: Vec<f64>,
    /// d(t): of those with an event.
    pub events: Vec<f64>,
}

impl Tally {
    /// Counts each row of `sets` by its entry of `weights`.
    pub fn count(&mut self, sets: &RiskSets, weights: &[f64]) {
        let weight = |row: usize| weights[row];
        self.at_risk.resize(sets.times.len(), 0.0);
        sets.sum_at_risk(weight, &mut self.at_risk);
        self.events.clear();
        if sets.tied_events() {
            let total = |time| sets.event_rows(time).map(weight).sum::<f64>();
            self.events.extend((0..sets.times.len()).map(total));
        } else {
            self.events
                .extend(sets.first_event.iter().map(|&row| weight(row as usize)));
        }
    }
}

/// Fills `survival` with Kaplan and Meier's curve just after each time: equation (1).
pub(super) fn product_limit(counts: impl Iterator<Item = (f64, f64)>, survival: &mut Vec<f64>) {
    survival.clear();
    survival.extend(counts.map(|(at_risk, events)| {
        let nobody = f64::from(at_risk == 0.0);
        let share = (at_risk - events + nobody) / (at_risk + nobody);
        // Sums of weights may differ in their last bits where everyone at risk has an event.
        if share < 1e-12 { 0.0 } else { share }
    }));
    let mut product = 1.0;
    for share in survival {
        product *= *share;
        *share = product;
    }
}
