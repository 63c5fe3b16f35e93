//! Who is at risk at each event time.

use std::ops::Range;

use crate::{numerics::sort::Sorter, sample::Sample};

/// The response and strata of the rows to arrange, in the caller's order.
#[derive(Clone, Copy, Debug, Default)]
pub struct FollowUp<'a> {
    /// Entry times, if there are any: a row is at risk on `(start, time]`.
    pub start: Option<&'a [f64]>,
    /// Exit times, none negative or NaN.
    pub time: &'a [f64],
    /// 1 for an event and 0 for censoring.
    pub event: &'a [f64],
    /// Each row's stratum, from 0, and the number of strata.
    pub strata: Option<(&'a [u32], usize)>,
}

impl<'a> From<&'a Sample> for FollowUp<'a> {
    /// The rows of a sample in which every stratum is known.
    fn from(sample: &'a Sample) -> Self {
        let strata = &sample.strata;
        Self {
            start: (!sample.start.is_empty()).then_some(&sample.start),
            time: &sample.time,
            event: &sample.status,
            strata: (strata.len() > 1).then_some((&strata.codes, strata.len())),
        }
    }
}

/// One stratum's share of [`RiskSets`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stratum {
    /// Its rows.
    pub rows: Range<usize>,
    /// Its event times.
    pub times: Range<usize>,
}

/// Rows sorted by stratum and then by exit time, with events before the censored rows they tie
/// with. Distinct event times are numbered in the same order, through all strata.
///
/// Row `i` is at risk at the event times `entry[i]..exit[i]`, and if it is an event, its own time
/// is `exit[i] - 1`.
#[derive(Clone, Debug, Default)]
pub struct RiskSets {
    /// By row: its position in the caller's data.
    pub order: Vec<u32>,
    /// By row: 1 for an event and 0 for censoring.
    pub event: Vec<f64>,
    /// By row: the first event time at which it is at risk.
    pub entry: Vec<u32>,
    /// By row: one past the last event time at which it is at risk.
    pub exit: Vec<u32>,
    /// By event time: the time.
    pub times: Vec<f64>,
    /// By event time: the number of events.
    pub events: Vec<u32>,
    /// By event time: the row of its first event; the others follow it.
    pub first_event: Vec<u32>,
    /// By stratum, including any without rows or events.
    pub strata: Vec<Stratum>,
    /// Whether some row enters after the first event time of its stratum.
    pub late_entry: bool,
    exit_time: Vec<f64>,
    spare_order: Vec<u32>,
    sorter: Sorter,
}

impl RiskSets {
    /// Arranges `data`, reusing this value's memory.
    pub fn arrange(&mut self, data: FollowUp<'_>) {
        self.sorter.order(data.time, &mut self.order);
        self.split_strata(data.strata);
        gather(&self.order, data.time, &mut self.exit_time);
        gather(&self.order, data.event, &mut self.event);
        let neighbours = self.exit_time.iter().zip(self.exit_time.iter().skip(1));
        let tied = neighbours.fold(false, |tied, (time, next)| tied | (time == next));
        if tied {
            self.put_tied_events_first();
        }
        self.number_event_times(tied);
        self.find_entries(data.start);
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.order.len()
    }

    /// Whether any event time has several events.
    pub fn tied_events(&self) -> bool {
        self.events.iter().fold(0, |most, &events| most | events) > 1
    }

    /// By event time: the number of rows at risk.
    pub fn sizes(&self) -> Vec<f64> {
        let mut sizes = vec![0.0; self.times.len()];
        self.sum_at_risk(|_| 1.0, &mut sizes);
        sizes
    }

    /// The rows of the events at event time `time`.
    pub fn event_rows(&self, time: usize) -> Range<usize> {
        let first = self.first_event[time] as usize;
        first..first + self.events[time] as usize
    }

    /// Replaces `sorted` by `values`, which are in the caller's order, in the order of the rows.
    pub fn sort<T: Copy>(&self, values: &[T], sorted: &mut Vec<T>) {
        gather(&self.order, values, sorted);
    }

    /// The same, in new memory.
    pub fn sorted<T: Copy>(&self, values: &[T]) -> Vec<T> {
        self.order.iter().map(|&row| values[row as usize]).collect()
    }

    /// Values by row, in the caller's order.
    pub fn unsorted(&self, values: &[f64]) -> Vec<f64> {
        let mut unsorted = vec![0.0; values.len()];
        self.order
            .iter()
            .zip(values)
            .for_each(|(&row, &value)| unsorted[row as usize] = value);
        unsorted
    }

    /// A counting sort by stratum, which keeps the order of times.
    fn split_strata(&mut self, strata: Option<(&[u32], usize)>) {
        let stratum = |rows| Stratum { rows, times: 0..0 };
        self.strata.clear();
        let Some((codes, count)) = strata else {
            return self.strata.push(stratum(0..self.order.len()));
        };
        self.strata.resize(count, stratum(0..0));
        for &code in codes {
            self.strata[code as usize].rows.end += 1;
        }
        let mut start = 0;
        for stratum in &mut self.strata {
            let size = stratum.rows.end;
            stratum.rows = start..start;
            start += size;
        }
        self.spare_order.resize(self.order.len(), 0);
        for &row in &self.order {
            let end = &mut self.strata[codes[row as usize] as usize].rows.end;
            self.spare_order[*end] = row;
            *end += 1;
        }
        std::mem::swap(&mut self.order, &mut self.spare_order);
    }

    fn put_tied_events_first(&mut self) {
        self.spare_order.resize(self.order.len() + 1, 0);
        let censored = &mut self.spare_order[..];
        for stratum in &self.strata {
            let mut start = stratum.rows.start;
            for run in self.exit_time[stratum.rows.clone()].chunk_by(|a, b| a == b) {
                let rows = start..start + run.len();
                start = rows.end;
                let (order, event) = (&mut self.order[rows.clone()], &mut self.event[rows]);
                let mut events = 0;
                for (at, &event) in event.iter().enumerate() {
                    (order[events], censored[at - events]) = (order[at], order[at]);
                    events += usize::from(event != 0.0);
                }
                for (at, (row, event)) in order.iter_mut().zip(event).enumerate() {
                    *event = f64::from(at < events);
                    if at >= events {
                        *row = censored[at - events];
                    }
                }
            }
        }
    }

    fn number_event_times(&mut self, tied: bool) {
        self.exit.resize(self.order.len(), 0);
        self.first_event.resize(self.order.len(), 0);
        let (first_event, mut count) = (&mut self.first_event[..], 0);
        for stratum in &mut self.strata {
            stratum.times.start = count;
            let rows = &stratum.rows;
            let follow_up = self.exit_time[rows.clone()]
                .iter()
                .zip(&self.event[rows.clone()]);
            let mut previous = u64::MAX;
            for ((row, exit), (time, event)) in (rows.start as u32..)
                .zip(&mut self.exit[rows.clone()])
                .zip(follow_up)
            {
                // Censoring is random, so a branch on it would be mispredicted half the time.
                let time = time.abs().to_bits();
                first_event[count] = row;
                count += usize::from((*event > 0.0) & (time != previous));
                *exit = count as u32;
                previous = time;
            }
            stratum.times.end = count;
        }
        self.first_event.truncate(count);
        gather(&self.first_event, &self.exit_time, &mut self.times);
        self.events.clear();
        self.events.resize(count, 1);
        if tied {
            for (events, &first) in self.events.iter_mut().zip(&self.first_event) {
                let exit = self.exit[first as usize];
                let later = self.exit[first as usize..]
                    .iter()
                    .zip(&self.event[first as usize..]);
                *events = later
                    .take_while(|&(&other, &event)| (other == exit) & (event > 0.0))
                    .count() as u32;
            }
        }
    }

    fn find_entries(&mut self, start: Option<&[f64]>) {
        self.entry.clear();
        self.late_entry = false;
        for stratum in &self.strata {
            self.entry
                .resize(stratum.rows.end, stratum.times.start as u32);
            let Some(start) = start else { continue };
            let times = &self.times[stratum.times.clone()];
            for row in stratum.rows.clone() {
                let start = start[self.order[row] as usize];
                let missed = times.partition_point(|&time| time <= start);
                self.entry[row] += missed as u32;
                self.late_entry |= missed > 0;
            }
        }
    }
}

fn gather<T: Copy>(positions: &[u32], values: &[T], gathered: &mut Vec<T>) {
    gathered.clear();
    gathered.extend(positions.iter().map(|&position| values[position as usize]));
}
