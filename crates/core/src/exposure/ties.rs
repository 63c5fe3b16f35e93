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

/// A few ties in a small sample are no sign of rounding. That takes this share of the events to
/// repeat the time of another.
const ON_A_GRID: f64 = 2.0 / 3.0;
/// When rows without start times enter, so that they are at risk of an event at time 0.
const BEFORE_ZERO: f64 = -1.0;
/// 2⁶⁴ over the golden ratio, whose multiples scatter evenly.
const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;
/// Rows between two looks at the count of distinct times.
const BLOCK: usize = 256;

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

/// Where ties are light, the share of its event time's jump that each tied event is spared.
#[derive(Debug, Default)]
pub(super) struct Spared {
    /// The event times that have ties.
    pub times: Vec<usize>,
    /// By row of the risk sets.
    pub shares: Vec<f64>,
}

impl Spared {
    /// As if the hazard were too low to favour the start of a gap.
    pub fn new(sets: &RiskSets) -> Self {
        let (times, mut shares) = (tied_times(sets), vec![0.0; sets.rows()]);
        for &time in &times {
            shares[sets.event_rows(time)].fill(tiedness(sets, time) / 2.0);
        }
        Self { times, shares }
    }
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

/// Whether over `share` of the events repeat the time of another, give or take a hundredth. A bit for
/// each hashed time tells without a sort, and often before the last row.
fn has_repeats(sample: &Sample, share: f64) -> bool {
    let (mut seen, mut distinct) = (vec![0u64; sample.len().next_power_of_two().max(2)], 0);
    let shift = 64 - (64 * seen.len()).ilog2();
    let mut blocks = sample.time.chunks(BLOCK).zip(sample.status.chunks(BLOCK));
    blocks.all(|(times, statuses)| {
        for (time, &status) in times.iter().zip(statuses) {
            let hash = (time.to_bits() ^ time.to_bits() >> 32).wrapping_mul(SCATTER) >> shift;
            let (word, bit) = (
                &mut seen[hash as usize / 64],
                u64::from(status > 0.0) << (hash % 64),
            );
            distinct += usize::from(!*word & bit != 0);
            *word |= bit;
        }
        (sample.events - distinct) as f64 / sample.events as f64 > share
    })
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
    if !has_repeats(sample, if is_parametric { ON_A_GRID } else { COARSE }) {
        return Vec::new();
    }
    let (mut sets, mut rows) = (RiskSets::default(), FollowUp::from(sample));
    rows.strata.take_if(|_| is_parametric);
    sets.arrange(rows);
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
