//! Times that are recorded only to the next point of a grid.

use crate::{
    columns::apply,
    episodes::Episode,
    settings::{Checked, not_negative},
};

/// A time this close above a point of the grid, as a share of itself, is that point: 1.1 / 0.1 is
/// a little over 11.
const SLACK: f64 = 1e-13;

/// The grid's step as a fraction, so that three steps of 0.1 are exactly the 0.3 that a user types.
#[derive(Clone, Copy)]
pub(crate) struct Rounding {
    numerator: f64,
    denominator: f64,
}

impl Rounding {
    /// The grid of this step; none for a step of 0.
    pub(crate) fn new(step: f64) -> Checked<Option<Self>> {
        not_negative("rounding", step)?;
        let denominators = [1e9, (1.0 / step).round()].into_iter();
        let mut fractions = denominators.map(|denominator| Self {
            numerator: (step * denominator).round(),
            denominator,
        });
        let exact = fractions.find(|fraction| fraction.step() == step);
        Ok((step > 0.0).then_some(exact.unwrap_or(Self {
            numerator: step,
            denominator: 1.0,
        })))
    }

    pub(crate) fn step(self) -> f64 {
        self.numerator / self.denominator
    }

    pub(crate) fn up(self, time: f64) -> f64 {
        let steps = (time * ((1.0 - SLACK) / self.step())).ceil();
        (steps * self.numerator / self.denominator).min(f64::MAX)
    }

    pub(crate) fn round(self, times: &mut [f64]) {
        apply(times, move |time| self.up(time));
    }

    /// The first point of the grid after the point `time`.
    pub(crate) fn next(self, time: f64) -> f64 {
        self.up(time + self.step() / 2.0)
    }

    /// Rounds rows whose subjects entered on the grid. A row that is left with no length joins the
    /// one before it.
    pub(crate) fn round_episodes(self, episodes: &mut Vec<Episode>) {
        let mut subject = None;
        for row in &mut *episodes {
            (row.start, row.stop) = (self.up(row.start), self.up(row.stop));
            if subject.replace(row.subject) != Some(row.subject) {
                row.stop = row.stop.max(self.next(row.start));
            }
        }
        episodes.dedup_by(|row, before| {
            let empty = row.subject == before.subject && row.stop <= before.stop;
            before.event |= empty && row.event;
            empty
        });
    }
}
