//! Events that share a recorded time are taken to be spread over the gap before it.
//! Equation (8).

use super::Records;
use crate::{
    numerics::lanes,
    risk_sets::{FollowUp, RiskSets},
    sample::Sample,
};

/// Past this chance of tying with a given other row at risk, taking tied times as exact shrinks a
/// coefficient by more than about 1.5%, and taking their places as even by 0.01%.
const COARSE: f64 = 0.03;

/// A lower hazard hardly moves an event's mean place in its gap, and the formula would lose its digits.
const SMALL_HAZARD: f64 = 1e-4;

/// A few ties in a small sample are no sign of rounding. That takes this share of the events to
/// repeat the time of another.
const ON_A_GRID: f64 = 2.0 / 3.0;
/// When rows without start times enter, so that they are at risk of an event at time 0.
const BEFORE_ZERO: f64 = -1.0;
/// 2⁶⁴ over the golden ratio, whose multiples scatter evenly.
const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;

/// The event times that have several events.
fn tied_times(sets: &RiskSets) -> Vec<usize> {
    (0..sets.events.len())
        .filter(|&time| sets.events[time] > 1)
        .collect()
}

/// The share of an event's fellows at its time, which is how far it is treated as tied.
fn tiedness(sets: &RiskSets, time: usize) -> f64 {
    1.0 - 1.0 / f64::from(sets.events[time])
}

/// The share of its event time's jump that each tied event is spared.
#[derive(Debug, Default)]
pub(super) struct Spared {
    /// The event times that have ties.
    pub times: Vec<usize>,
    /// By row of the risk sets.
    pub shares: Vec<f64>,
    /// What the shares owe to the log-likelihood of grouped times.
    pub constant: f64,
    /// Whether the shares should allow for each row's risk.
    pub are_coarse: bool,
}

impl Spared {
    /// As if the hazard were too low to favour the start of a gap.
    pub fn evenly(sets: &RiskSets, records: &Records<'_>) -> Self {
        let (times, mut shares) = (tied_times(sets), vec![0.0; sets.rows()]);
        for &time in &times {
            shares[sets.event_rows(time)].fill(tiedness(sets, time) / 2.0);
        }
        let are_coarse = if records.entry_batches == 0 {
            are_coarse(sets)
        } else {
            are_coarse(&risk_sets(records.sample, false))
        };
        Self {
            times,
            shares,
            constant: 0.0,
            are_coarse,
        }
    }

    /// Given the cumulative `hazard` of each event time's rows over its gap.
    pub fn allow_for(&mut self, sets: &RiskSets, hazard: impl Fn(usize, usize) -> f64) {
        let events = || {
            self.times
                .iter()
                .flat_map(|&time| sets.event_rows(time).map(move |row| (time, row)))
        };
        self.constant = 0.0;
        for ((time, row), [lived, owed]) in
            events().zip(places(events().map(|(time, row)| hazard(time, row))))
        {
            self.shares[row] = tiedness(sets, time) * (1.0 - lived);
            self.constant += tiedness(sets, time) * owed;
        }
    }
}

/// For events with these cumulative hazards z over their gaps: the share m(z) that each lived
/// through on average, and what ln(1 − exp(−z)) has above ln z − z·m(z).
pub(super) fn places(hazards: impl Iterator<Item = f64>) -> Vec<[f64; 2]> {
    let hazards: Vec<f64> = hazards.map(|hazard| hazard.max(SMALL_HAZARD)).collect();
    let mut survivals: Vec<f64> = hazards.iter().map(|hazard| -hazard).collect();
    lanes::exp_in_place(&mut survivals);
    let pairs = || hazards.iter().zip(&survivals);
    let mut logs: Vec<f64> = pairs()
        .map(|(hazard, survival)| (1.0 - survival) / hazard)
        .collect();
    lanes::ln_in_place(&mut logs);
    let place = |((hazard, survival), log): ((&f64, &f64), f64)| {
        let lived = 1.0 / hazard - survival / (1.0 - survival);
        [lived, log + hazard * lived]
    };
    pairs().zip(logs).map(place).collect()
}

fn are_coarse(sets: &RiskSets) -> bool {
    let mut at_risk = vec![0.0; sets.times.len()];
    sets.sum_at_risk(|_| 1.0, &mut at_risk);
    let chances = sets
        .events
        .iter()
        .zip(at_risk)
        .map(|(&events, count)| f64::from(events) * f64::from(events - 1) / count);
    chances.sum::<f64>() > COARSE * lanes::sum(&sets.event)
}

/// With `pooled`, those of all strata together.
fn risk_sets(sample: &Sample, pooled: bool) -> RiskSets {
    let mut sets = RiskSets::default();
    let mut rows = FollowUp::from(sample);
    rows.strata.take_if(|_| pooled);
    sets.arrange(rows);
    sets
}

/// The share of the events that repeat the time of another, or a hundredth more. A bit for each
/// hashed time gives it without a sort.
fn repeated_share(sample: &Sample) -> f64 {
    let (mut seen, mut repeats) = (vec![0u64; sample.len().next_power_of_two().max(2)], 0);
    let shift = 64 - (64 * seen.len()).ilog2();
    for (time, &status) in sample.time.iter().zip(&sample.status) {
        let hash = (time.to_bits() ^ time.to_bits() >> 32).wrapping_mul(SCATTER) >> shift;
        let (word, bit) = (
            &mut seen[hash as usize / 64],
            u64::from(status > 0.0) << (hash % 64),
        );
        repeats += usize::from(*word & bit != 0);
        *word |= bit;
    }
    repeats as f64 / sample.events as f64
}

/// An event that is known only to lie in the gap before its time.
#[derive(Clone, Copy)]
pub struct TiedEvent {
    pub row: usize,
    /// The event time before, or else the row's start.
    pub(super) from: f64,
    /// How far it is treated so, and not as lying at the gap's end.
    pub tiedness: f64,
}

/// The tied events, if times are coarse. A parametric baseline also needs them to be on a grid.
pub fn coarse_events(sample: &Sample, is_parametric: bool) -> Vec<TiedEvent> {
    if repeated_share(sample) <= if is_parametric { ON_A_GRID } else { COARSE } {
        return Vec::new();
    }
    let sets = risk_sets(sample, is_parametric);
    // Times that include 0 were not rounded up, which matters only to a parametric baseline.
    if !are_coarse(&sets) || (is_parametric && sets.times.contains(&0.0)) {
        return Vec::new();
    }
    let origin = if is_parametric { 0.0 } else { BEFORE_ZERO };
    let event = |time: usize, sorted: usize| {
        let row = sets.order[sorted] as usize;
        TiedEvent {
            row,
            from: match time > sets.entry[sorted] as usize {
                true => sets.times[time - 1],
                false => sample.start.get(row).copied().unwrap_or(origin),
            },
            tiedness: if is_parametric {
                1.0
            } else {
                tiedness(&sets, time)
            },
        }
    };
    let at = |time| sets.event_rows(time).map(move |sorted| event(time, sorted));
    tied_times(&sets).into_iter().flat_map(at).collect()
}

impl Records<'_> {
    /// Shortens each tied event's record to its gap, and gives what came before a record of its own.
    /// The gaps move to `slots`, unless that is empty.
    pub fn cut_gaps(&mut self, tied: &[TiedEvent], slots: &[u32]) {
        let Some(origin) = tied
            .iter()
            .map(|event| event.from.min(0.0))
            .reduce(f64::min)
        else {
            return;
        };
        self.rows
            .start
            .to_mut()
            .resize(self.rows.time.len(), origin);
        for &TiedEvent { row, from, .. } in tied {
            if from > self.rows.start[row] {
                self.add_censored_copy(row, from);
                self.rows.start.to_mut()[row] = from;
            }
        }
        self.gaps = tied.iter().map(|event| event.row).collect();
        for (&row, &slot) in self.gaps.iter().zip(slots) {
            self.slots.to_mut()[row] = slot;
        }
        self.gaps_have_slots = !slots.is_empty();
    }
}
