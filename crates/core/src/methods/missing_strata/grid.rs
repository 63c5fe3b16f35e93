//! The steps of time over which the cumulative hazards grow, and sums over their subjects.

use std::ops::Range;

use super::subjects::{Subjects, standardised};
use crate::numerics::lanes;

/// Steps with fewer rows than this, on average, are summed row by row.
const LONG_STEP: usize = 8;
/// Of a normal prior on the log hazard ratio between the two parts of a bin.
const SPLIT_PRECISION: f64 = 0.5;

/// Steps of time, each with a run of the sorted subjects.
pub struct Grid {
    /// By step: the time by which the step's hazard has all been added.
    pub times: Vec<f64>,
    /// By subject: the step in which follow-up ends.
    pub step: Vec<u32>,
    /// By subject: the share of that step's hazard that it was exposed to.
    pub exposure: Vec<f64>,
    /// By step: its first subject; then the number of subjects.
    starts: Vec<usize>,
    /// Whether a step's hazard is spread evenly since the step before, or is one jump.
    pub spread: bool,
    /// Whether a cumulative hazard inside a bin follows the bin's events, by [`split`](Self::split).
    pub splits: bool,
}

impl Grid {
    /// One jump at each distinct event time.
    pub fn jumps(subjects: &Subjects) -> Self {
        let mut times = subjects.event_times();
        times.dedup();
        let mut starts = Vec::with_capacity(times.len() + 1);
        let mut step = Vec::with_capacity(subjects.len());
        for (row, time) in subjects.time.iter().enumerate() {
            if times.get(starts.len()) == Some(time) {
                starts.push(row);
            }
            step.push(starts.len().saturating_sub(1) as u32);
        }
        let mut exposure = vec![1.0; subjects.len()];
        exposure[..std::mem::take(&mut starts[0])].fill(0.0);
        for (subject, share) in subjects.tied_exits() {
            exposure[subject] = share;
        }
        starts.push(subjects.len());
        Self {
            times,
            step,
            exposure,
            starts,
            spread: false,
            splits: false,
        }
    }

    /// Constant hazards up to each of these increasing times; a first time of 0 is a jump. The
    /// last is at or after the last event, and beyond it the hazards are 0.
    pub fn bins(subjects: &Subjects, times: Vec<f64>) -> Self {
        let (mut starts, mut step, mut exposure) = (vec![0], Vec::new(), Vec::new());
        let mut from = 0.0;
        for (index, &to) in times.iter().enumerate() {
            let end = if index + 1 == times.len() {
                subjects.len()
            } else {
                subjects.time.partition_point(|&time| time <= to)
            };
            let inside = &subjects.time[step.len()..end];
            exposure.extend(inside.iter().map(|&t| {
                if t < to {
                    (t - from) / (to - from)
                } else {
                    1.0
                }
            }));
            step.resize(end, index as u32);
            starts.push(end);
            from = to;
        }
        let mut grid = Self {
            times,
            step,
            exposure,
            starts,
            spread: true,
            splits: false,
        };
        grid.place_tied_exits(subjects);
        grid
    }

    /// Tied events happened somewhere in the gap since the event time before theirs.
    fn place_tied_exits(&mut self, subjects: &Subjects) {
        let tied = subjects.tied_exits();
        let times = if tied.is_empty() {
            Vec::new()
        } else {
            subjects.event_times()
        };
        for (subject, share) in tied {
            let (time, step) = (subjects.time[subject], self.step[subject] as usize);
            let earlier = &times[..times.partition_point(|&other| other < time)];
            let gap =
                self.exposure[subject] - earlier.last().map_or(0.0, |&last| self.share(step, last));
            self.exposure[subject] -= (1.0 - share) * gap;
        }
    }

    pub fn steps(&self) -> usize {
        self.times.len()
    }

    fn rows(&self, step: usize) -> Range<usize> {
        self.starts[step]..self.starts[step + 1]
    }

    fn is_jump(&self, step: usize) -> bool {
        !self.spread || self.times[step] == 0.0
    }

    /// When a bin opens.
    fn opening(&self, step: usize) -> f64 {
        step.checked_sub(1).map_or(0.0, |before| self.times[before])
    }

    /// By bin: the logarithm of its middle, in standard units. Time 0 comes 1 before the next.
    pub fn log_times(&self) -> Vec<f64> {
        let middle = |step| libm::log(self.opening(step).midpoint(self.times[step]));
        let mut logs: Vec<f64> = (0..self.steps()).map(middle).collect();
        if self.is_jump(0) {
            logs[0] = logs.get(1).map_or(0.0, |next| next - 1.0);
        }
        standardised(&logs)
    }

    /// The share of a step's hazard that has been added by `time`.
    fn share(&self, step: usize, time: f64) -> f64 {
        if self.is_jump(step) {
            return f64::from(self.times[step] <= time);
        }
        let from = self.opening(step);
        ((time - from) / (self.times[step] - from)).clamp(0.0, 1.0)
    }

    /// The step that `time` falls in, and the share of it that has passed.
    fn locate(&self, time: f64) -> (usize, f64) {
        let step = self
            .times
            .partition_point(|&end| end < time)
            .min(self.steps() - 1);
        (step, self.share(step, time))
    }

    /// The cumulative hazard of one stratum's `cells` at each of `times`.
    pub fn cumulative(&self, cells: &[f64], times: &[f64]) -> Vec<f64> {
        let levels = levels(cells);
        let places = times.iter().map(|&time| self.locate(time));
        places
            .map(|(step, share)| levels[step] + share * cells[step])
            .collect()
    }

    /// What the cumulative hazard at `time` gains if its bin has one hazard before that time and
    /// another after, and the variance of that gain: equation 14 of `docs/methods/sieve.md`.
    /// `risks` includes the stratum's `weights`.
    pub fn split(
        &self,
        subjects: &Subjects,
        cells: &[f64],
        [weights, risks]: [&[f64]; 2],
        time: f64,
    ) -> [f64; 2] {
        let (step, share) = self.locate(time);
        let later = lanes::sum(&risks[self.rows(step).end..]);
        let (mut events, mut exposed, mut squares) = ([0.0; 2], [share * later, later], 0.0);
        let mut has_earlier = false;
        for i in self.rows(step) {
            let (event, is_earlier) = (subjects.event[i] * weights[i], subjects.time[i] <= time);
            has_earlier |= is_earlier && subjects.event[i] == 1.0;
            events = [events[0] + event * f64::from(is_earlier), events[1] + event];
            exposed[0] += risks[i] * self.exposure[i].min(share);
            exposed[1] += risks[i] * self.exposure[i];
            squares += event * event;
        }
        if !has_earlier || share == 1.0 {
            return [0.0; 2];
        }
        let expected = ratio(exposed[0], exposed[1]);
        let precision = squares * expected * (1.0 - expected) + SPLIT_PRECISION;
        let odds = expected * libm::exp((events[0] - expected * events[1]) / precision);
        let found = odds / (odds + 1.0 - expected);
        let unit = ratio(share * cells[step], expected);
        let slope = unit * found * (1.0 - found);
        [unit * (found - expected), slope * slope / precision]
    }

    /// The derivatives in the cells, from the `slopes` in the cumulative hazard at `times`.
    pub fn cell_slopes(&self, times: &[f64], slopes: &[f64]) -> Vec<f64> {
        let (mut in_cells, mut in_levels) = (vec![0.0; self.steps()], vec![0.0; self.steps()]);
        for (&time, slope) in times.iter().zip(slopes) {
            let (step, share) = self.locate(time);
            in_cells[step] += share * slope;
            in_levels[step] += slope;
        }
        add_later_levels(&mut in_cells, &in_levels);
        in_cells
    }

    /// What the log-likelihood gains when each event's cell is divided by the width of its bin.
    pub fn log_jacobian(&self, event: &[f64]) -> f64 {
        let term = |step| {
            let width = self.times[step] - self.opening(step);
            -lanes::sum(&event[self.rows(step)]) * libm::log(width)
        };
        (0..self.steps())
            .filter(|&step| !self.is_jump(step))
            .map(term)
            .sum()
    }

    /// Adds to each step the products of its subjects, which start here at subject `first`.
    pub fn add_products(&self, first: usize, left: &[f64], right: &[f64], by_step: &mut [f64]) {
        let steps = &self.step[first..first + left.len()];
        if self.step.len() < LONG_STEP * self.steps() {
            for ((&step, a), b) in steps.iter().zip(left).zip(right) {
                by_step[step as usize] += a * b;
            }
            return;
        }
        let (earliest, latest) = (steps[0] as usize, steps[left.len() - 1] as usize);
        for (step, sum) in (earliest..).zip(&mut by_step[earliest..=latest]) {
            let rows = self.rows(step);
            let rows = rows.start.saturating_sub(first)..(rows.end - first).min(left.len());
            *sum += lanes::dot(&left[rows.clone()], &right[rows]);
        }
    }

    /// By step: the sum of the products of its subjects.
    pub fn products(&self, left: &[f64], right: &[f64]) -> Vec<f64> {
        let mut by_step = vec![0.0; self.steps()];
        self.add_products(0, left, right, &mut by_step);
        by_step
    }

    /// By step: the sum of `values` over all subjects, each by its exposure to the step.
    pub fn exposed(&self, values: &[f64]) -> Vec<f64> {
        let mut later = 0.0;
        if self.spread {
            let mut sums = self.products(values, &self.exposure);
            for (step, sum) in sums.iter_mut().enumerate().rev() {
                *sum += later;
                later += lanes::sum(&values[self.rows(step)]);
            }
            return sums;
        }
        let (mut sums, mut sum, mut last) = (vec![0.0; self.steps()], 0.0, u32::MAX);
        for ((&step, value), exposure) in self.step.iter().zip(values).zip(&self.exposure).rev() {
            sum = if step == last { sum } else { later } + value * exposure;
            (later, last) = (later + value, step);
            sums[step as usize] = sum;
        }
        sums
    }
}

/// By step: the sum of the cells of the steps before it.
pub fn levels(cells: &[f64]) -> Vec<f64> {
    let mut level = 0.0;
    let before = |cell: &f64| {
        let next = level + cell;
        std::mem::replace(&mut level, next)
    };
    cells.iter().map(before).collect()
}

/// Completes derivatives in the cells, each of which is part of the levels of all later steps.
pub fn add_later_levels(in_cells: &mut [f64], in_levels: &[f64]) {
    let mut later = 0.0;
    for (in_cell, in_level) in in_cells.iter_mut().zip(in_levels).rev() {
        *in_cell += later;
        later += in_level;
    }
}

/// A quotient that is 0 where there is nothing to divide by.
pub fn ratio(numerator: f64, denominator: f64) -> f64 {
    if denominator > 0.0 {
        numerator / denominator
    } else {
        0.0
    }
}
