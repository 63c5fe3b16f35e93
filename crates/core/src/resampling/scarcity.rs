//! Estimates that rest on too few events for resamples to show their error.

use crate::{CurveSummary, Estimate, FitError, Parameter, Task, sample::Sample};

/// A resample has no event that the data lack, so with fewer than this its spread is too narrow.
const ENOUGH: usize = 15;
/// A column with more values than this does not name arms.
const MOST_ARMS: usize = 10;

/// The events of a data set.
pub(super) struct Events<'a> {
    task: &'a Task<'a>,
    sample: Sample,
}

impl<'a> Events<'a> {
    pub fn new(task: &'a Task<'a>) -> Result<Self, FitError> {
        let mut sample = Sample::default();
        sample.load_follow_up(task.model, task.data)?;
        Ok(Self { task, sample })
    }

    /// Whether few bear on `parameter`, in all or in an arm that it compares. For survival, the
    /// subjects followed to its time may be as few.
    pub fn are_scarce(&self, parameter: &str) -> bool {
        let (term, horizon, is_height) = match Parameter::parse(parameter) {
            Parameter::Coefficient(term) => (Some(term), f64::INFINITY, false),
            Parameter::Marginal(at) => (at.contrast, at.time, at.summary == CurveSummary::Survival),
            _ => (None, f64::INFINITY, false),
        };
        let sample = &self.sample;
        let is_short = |arm_of: &dyn Fn(usize) -> f64| {
            let mut arms: Vec<(f64, [usize; 2])> = Vec::new();
            for (at, &row) in sample.rows.iter().enumerate() {
                let arm = arm_of(row as usize);
                let place = arms.iter().position(|at| at.0 == arm).unwrap_or(arms.len());
                if place == MOST_ARMS {
                    return false;
                } else if place == arms.len() {
                    arms.push((arm, [0; 2]));
                }
                let [events, followed] = &mut arms[place].1;
                *events += usize::from(sample.status[at] > 0.0 && sample.time[at] <= horizon);
                *followed += usize::from(!is_height || sample.time[at] >= horizon);
            }
            arms.iter()
                .flat_map(|arm| arm.1)
                .any(|count| count < ENOUGH)
        };
        let is_named = |column: &str| {
            let parts = term.into_iter().flat_map(|term| term.split(':'));
            let mut rests = parts.filter_map(|part| part.strip_prefix(column));
            rests.any(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let mut columns = self
            .task
            .data
            .columns
            .iter()
            .filter(|at| is_named(&at.name));
        is_short(&|_| 0.0) || columns.any(|column| is_short(&|row| column.values[row]))
    }
}

/// Makes `found` no bolder than the method's `own` interval and test.
pub(super) fn widen(found: &mut Estimate, own: &Estimate) {
    found.lower = found.lower.min(own.lower);
    found.upper = found.upper.max(own.upper);
    found.p_value = found.p_value.max(own.p_value);
}
