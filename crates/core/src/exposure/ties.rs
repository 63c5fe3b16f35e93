//! Events that share a recorded time are taken to be spread over the gap before it.
//! Equation (8).

use super::{Records, slot_term::PER_CENSORING};
use crate::{
    Baseline, CensoredTimes, Fit, Model, Ties,
    numerics::lanes,
    risk_sets::{FollowUp, RiskSets},
    sample::Sample,
};

/// Past this chance of tying with a given other row at risk, taking tied times as exact shrinks a
/// coefficient by more than about 1.5%, and taking their places as even by 0.01%.
const COARSE: f64 = 0.03;

/// Times are on a grid if one of these shares of the events repeat the time of another: on an even
/// grid, and on an uneven one.
const REPEATS: [f64; 2] = [0.5, 2.0 / 3.0];
/// With fewer repeats, a grid counts if it would move a baseline's shape by so many standard errors.
const MATERIAL: f64 = 0.2;
/// A gap up to this multiple of the shortest is one step, as any month is.
const ONE_STEP: f64 = 1.15;
/// A step below this share of the last time is no grid's, and would lose the digits of its hazard.
const LEAST_STEP: f64 = 1e-4;
/// A gap that takes its whole risk set counts as sparing this share, which keeps its jump finite.
const LEAST_SPARED: f64 = 0.25;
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

/// The same where a gap can take much of a risk set that has so many `at_risk`: (8).
fn coarse_tiedness(sets: &RiskSets, time: usize, at_risk: f64) -> f64 {
    let events = f64::from(sets.events[time]);
    let spared = (1.0 - events / (at_risk + 1.0)).max(LEAST_SPARED);
    f64::from(events > 1.0) * (1.0 - spared / events)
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
    let at_risk = sets.sizes();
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

/// An event, or a censoring, that is known only to lie in the gap before its time.
#[derive(Clone, Copy)]
pub struct TiedEvent {
    pub row: usize,
    /// The event time before, or else the row's start.
    pub(super) from: f64,
    /// How far it is treated so, and not as lying at the gap's end. See [`PER_CENSORING`].
    pub tiedness: f64,
}

/// About how many standard errors a Weibull shape gains if times that were rounded up to a `step` are
/// taken as exact. Its score gains what their logarithms do, and its information is near the events.
fn shift(sets: &RiskSets, step: f64) -> f64 {
    let gain = |(time, &events): (&f64, &u32)| f64::from(events) * step / (2.0 * time);
    sets.times.iter().zip(&sets.events).map(gain).sum::<f64>() / lanes::sum(&sets.event).sqrt()
}

/// The shortest gap between event times, if those were rounded up to a grid. Times that include 0
/// were not.
fn grid_step(sets: &RiskSets) -> Option<f64> {
    let (times, last) = (&sets.times, *sets.times.last()?);
    let gaps = || {
        times
            .iter()
            .zip([&0.0].into_iter().chain(times))
            .map(|(time, before)| time - before)
    };
    let step = gaps().fold(last, f64::min);
    // Copied rows repeat their times too, but those are not evenly spaced.
    let is_even = gaps().filter(|&gap| gap < ONE_STEP * step).count() > (times.len() / 3).max(1);
    let repeats = 1.0 - times.len() as f64 / lanes::sum(&sets.event);
    let is_whole = |gap: f64| (gap / step - (gap / step).round()).abs() < ONE_STEP - 1.0;
    let is_grid = (is_even && repeats > REPEATS[0])
        || (repeats > REPEATS[1] && are_coarse(sets))
        || (repeats > 0.0 && (is_even || gaps().all(is_whole)) && shift(sets, step) > MATERIAL);
    (is_grid && step > 0.0).then_some(if step > LEAST_STEP * last { step } else { 0.0 })
}

/// By event time: the cumulative hazard of censoring in its gap, from each row's `rounded` share.
fn censoring_hazards(sets: &RiskSets, sample: &Sample, rounded: &[f64]) -> Vec<f64> {
    let (at_risk, mut censored) = (sets.sizes(), vec![0.0; sets.times.len()]);
    for (sorted, &row) in sets.order.iter().enumerate() {
        if let Some(time) = own_time(sets, sorted, sample.time[row as usize]) {
            censored[time] += rounded[row as usize];
        }
    }
    for ((censored, at_risk), &events) in censored.iter_mut().zip(at_risk).zip(&sets.events) {
        *censored /= at_risk - (*censored + f64::from(events)) / 2.0;
    }
    censored
}

/// The event time at which this row of `sets` ends, if its `end` is one.
fn own_time(sets: &RiskSets, sorted: usize, end: f64) -> Option<usize> {
    let last = (sets.entry[sorted] as usize..sets.exit[sorted] as usize).next_back();
    last.filter(|&time| sets.times[time] == end)
}

/// The rows that end somewhere in their gaps, if times are coarse. An unspecified baseline sees only
/// their order, and takes them for coarse if many of those at risk tie. A parametric one sees every
/// error of rounding, however rare the events.
pub fn coarse_events(sample: &Sample, model: &Model, ties: Ties) -> Vec<TiedEvent> {
    let is_parametric = model.baseline != Baseline::Unspecified;
    if ties != Ties::Efron || !has_repeats(sample, COARSE) {
        return Vec::new();
    }
    let (mut sets, mut rows) = (RiskSets::default(), FollowUp::from(sample));
    rows.strata.take_if(|_| is_parametric);
    sets.arrange(rows);
    let step = is_parametric.then(|| grid_step(&sets)).flatten();
    if step.is_none() && (is_parametric || !are_coarse(&sets)) {
        return Vec::new();
    }
    let origin = if is_parametric { 0.0 } else { BEFORE_ZERO };
    let rounded = match model.censored_times {
        Some(CensoredTimes::Rounded) => sample.rounded_shares(),
        _ => vec![0.0; sample.len()],
    };
    let censoring = censoring_hazards(&sets, sample, &rounded);
    let at_risk = sets.sizes();
    let in_gap = |sorted: usize| {
        let [row, entry, exit] =
            [&sets.order, &sets.entry, &sets.exit].map(|of| of[sorted] as usize);
        let end = sample.time[row];
        let own = own_time(&sets, sorted, end);
        let mut from = match (entry..own.unwrap_or(exit)).next_back() {
            Some(before) => sets.times[before],
            None => sample.start.get(row).copied().unwrap_or(origin),
        };
        // Where events are sparse, the steps before may have had none.
        if let Some(step) = step.filter(|_| own.is_none_or(|time| sets.events[time] == 1))
            && end - from > 1.5 * step
        {
            from = end - step;
        }
        let tiedness = match (sample.status[row] > 0.0, is_parametric) {
            (true, true) => 1.0 + censoring[own?] * PER_CENSORING,
            (true, false) => {
                coarse_tiedness(&sets, own?, at_risk[own?]) + censoring[own?] * PER_CENSORING
            }
            (false, _) => rounded[row] * f64::from(is_parametric || own.is_some()),
        };
        (tiedness > 0.0 && from < end).then_some(TiedEvent {
            row,
            from,
            tiedness,
        })
    };
    (0..sets.rows()).filter_map(in_gap).collect()
}

impl Records<'_> {
    /// Shortens each tied event's record to its gap, and gives what came before a record of its own.
    /// The gaps move to `slots`.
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
        for (event, &slot) in tied.iter().zip(slots) {
            self.slots.to_mut()[event.row] = slot;
        }
        self.gaps = tied.into();
    }

    /// Says how coarse censored times were read, if that matters and nobody has said what they mean.
    pub fn note_censoring(&self, model: &Model, fit: &mut Fit) {
        if let Some(details) = &mut fit.details
            && model.censored_times.is_none()
            && !self.gaps.is_empty()
            && self
                .sample
                .rounded_shares()
                .iter()
                .any(|&share| share > 0.0)
        {
            let note = "Times are coarse, and a censored subject is taken to have been seen at its \
time. If those times were rounded up too, set `censored_times = \"rounded\"`.";
            details.notes.push(note.into());
        }
    }
}
