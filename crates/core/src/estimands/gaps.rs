//! Times that were rounded up, and the gaps in which their events lie: equations 8 and 9 of
//! `docs/methods/estimands.md`. Every curve that would otherwise be a step function reads them so.

use crate::{
    CensoredTimes, Model,
    model::COPIES,
    numerics::{lanes::sum, sort::Sorter},
    sample::Sample,
};

/// Unless more than this share of the events are at shared times, the gaps are too short to matter.
const ROUNDED: f64 = 0.5;
/// Where everyone at risk has an event, the hazard is that which leaves this much of a subject.
const LAST_SURVIVOR: f64 = 0.1;
/// Each round of equation 9 gains about a digit.
const ROUNDS: usize = 4;

/// The stretch before a time that several rows share.
#[derive(Clone, Copy)]
pub struct Gap {
    pub from: f64,
    pub to: f64,
}

impl Gap {
    /// How much of it lies before `time`.
    pub fn passed(self, time: f64) -> f64 {
        match time < self.to {
            true => ((time - self.from) / (self.to - self.from)).max(0.0),
            false => 1.0,
        }
    }
}

/// There are none if the times are as good as exact.
#[derive(Default)]
pub struct Gaps {
    /// In order of time.
    gaps: Vec<Gap>,
    /// By row: the chance that it was censored during its gap. Empty if censoring times are exact.
    leaving: Vec<f64>,
}

impl Gaps {
    /// `order` has the sample's rows by increasing time.
    pub fn find(sample: &Sample, order: &[u32], model: &Model) -> Self {
        let weight = |row: &u32| sample.weights.get(*row as usize).copied().unwrap_or(1.0);
        let is_drawn = model.weights.as_ref().is_some_and(|at| at.is(COPIES));
        let counts_copies = !sample.weights.is_empty() && !is_drawn && are_whole(&sample.weights);
        let is_shared = |rows: &[u32]| rows.len() > 1 || counts_copies && weight(&rows[0]) > 1.0;
        let runs = || order.chunk_by(|&a, &b| sample.time[a as usize] == sample.time[b as usize]);
        let events = |rows: &[u32]| -> f64 {
            let event = |row: &u32| sample.status[*row as usize] * weight(row);
            rows.iter().map(event).sum()
        };
        let tied: f64 = runs().filter(|rows| is_shared(rows)).map(events).sum();
        if tied == 0.0 || tied <= ROUNDED * events(order) {
            return Self::default();
        }
        let marks =
            Vec::from_iter(runs().map(|rows| (sample.time[rows[0] as usize], is_shared(rows))));
        // Nothing says that the first gap goes back to 0, so it is no longer than the second.
        let first = marks
            .get(1)
            .map_or(0.0, |next| (2.0 * marks[0].0 - next.0).max(0.0));
        let openings = [first].into_iter().chain(marks.iter().map(|mark| mark.0));
        let gap =
            |(from, &(to, is_shared)): (f64, &(f64, bool))| is_shared.then_some(Gap { from, to });
        Self {
            gaps: openings.zip(&marks).filter_map(gap).collect(),
            leaving: match model.censored_times {
                Some(CensoredTimes::Rounded) => sample.rounded_shares(),
                _ => Vec::new(),
            },
        }
    }

    /// The same where no order is at hand.
    pub fn of(sample: &Sample, model: &Model) -> Self {
        let mut order = Vec::new();
        Sorter::default().order(&sample.time, &mut order);
        Self::find(sample, &order, model)
    }

    /// Says how the curves read the times of their `sample`, if not as recorded.
    pub fn note(&self, sample: &Sample, model: &Model) -> Option<String> {
        if self.is_empty() {
            return None;
        }
        let is_open = model.censored_times.is_none()
            && sample.rounded_shares().iter().any(|&share| share > 0.0);
        let advice = if is_open {
            " If censored times were too, set `censored_times = \"rounded\"`."
        } else {
            ""
        };
        Some(format!(
            "Most events tie, so the curves take their times to have been rounded up.{advice}"
        ))
    }

    pub fn is_empty(&self) -> bool {
        self.gaps.is_empty()
    }

    /// The gap before a recorded time. It has no length if the time is exact.
    pub fn before(&self, time: f64) -> Gap {
        let found = self.gaps.binary_search_by(|gap| gap.to.total_cmp(&time));
        let (from, to) = (time, time);
        found.map_or(Gap { from, to }, |k| self.gaps[k])
    }

    /// The chance that a row of the sample was censored before its recorded time.
    pub fn leaving(&self, row: usize) -> f64 {
        self.leaving.get(row).copied().unwrap_or(0.0)
    }
}

fn are_whole(weights: &[f64]) -> bool {
    weights.iter().all(|weight| weight.fract() == 0.0)
}

/// The weight of one subject: whole weights count copies, and others have no unit.
pub fn subject_weight(sample: &Sample) -> f64 {
    match are_whole(&sample.weights) {
        true => 1.0,
        false => sum(&sample.weights) / sample.len() as f64,
    }
}

/// The subjects of a gap.
#[derive(Clone, Copy)]
pub struct LifeTable {
    pub at_risk: f64,
    pub events: f64,
}

impl LifeTable {
    pub fn survivors(self) -> f64 {
        (self.at_risk - self.events).max(LAST_SURVIVOR * self.at_risk.min(1.0))
    }

    /// The cumulative hazard over the gap.
    pub fn hazard(self) -> f64 {
        libm::log(self.at_risk / self.survivors())
    }

    /// Equation 9: with those who were `leaving` during the gap counted for their part of it.
    pub fn without(self, leaving: f64) -> Self {
        let mut table = self;
        if leaving > 0.0 && self.hazard() > 0.0 {
            for _ in 0..ROUNDS {
                let hazard = table.hazard();
                let missed = (1.0 - hazard / libm::expm1(hazard)) / -libm::expm1(-hazard);
                table.at_risk = self.at_risk - missed * leaving;
            }
        }
        table
    }
}
