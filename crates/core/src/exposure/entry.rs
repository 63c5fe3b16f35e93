//! Rows that enter after time 0, and clusters that are selected by their survival until then.

use std::collections::HashMap;

use super::Records;
use crate::{
    Baseline, FitError, LateEntry, Model,
    numerics::{lanes, roots::find_root},
    sample::Sample,
};

/// The range of the Weibull shape that carries the hazard back before the first entry.
const SHAPES: [f64; 2] = [0.5, 20.0];
const SHAPE_TOLERANCE: f64 = 1e-6;

/// The rows that start after 0 without continuing another row of their cluster.
fn late_rows(sample: &Sample) -> Vec<u32> {
    let Sample { start, time, .. } = sample;
    let clusters = &sample.clusters.codes;
    // A subject's rows usually follow each other, which needs no search.
    let is_continued =
        |row: usize| start.get(row + 1) == Some(&time[row]) && clusters[row + 1] == clusters[row];
    let starts_anew = |&row: &usize| start[row] > 0.0 && !(row > 0 && is_continued(row - 1));
    let mut late: Vec<usize> = (0..start.len()).filter(starts_anew).collect();
    if !late.is_empty() {
        let mut loose_ends = HashMap::<_, usize>::new();
        for row in (0..start.len()).filter(|&row| !is_continued(row)) {
            *loose_ends
                .entry((clusters[row], time[row].to_bits()))
                .or_default() += 1;
        }
        late.retain(
            |&row| match loose_ends.get_mut(&(clusters[row], start[row].to_bits())) {
                Some(ends @ 1..) => {
                    *ends -= 1;
                    false
                }
                _ => true,
            },
        );
    }
    late.into_iter().map(|row| row as u32).collect()
}

/// The rows on whose survival until entry the likelihood must be conditioned. The data cannot tell
/// whether it must, so a model with rows that enter late has to say.
pub fn truncated_rows(model: &Model, sample: &Sample) -> Result<Vec<u32>, FitError> {
    if model.late_entry == Some(LateEntry::Ignorable) {
        return Ok(Vec::new());
    }
    let late = late_rows(sample);
    match (model.late_entry, late.first()) {
        (None, Some(&row)) => Err(FitError::Setup(format!(
            "row {} of the data starts at {} without continuing an earlier row of its cluster, and \
             the estimates depend on why. If a cluster is in the data only because all its members \
             survived until they entered, as with twins recruited alive, set \
             `late_entry = \"truncation\"`. If entry selects no cluster, as with gaps between \
             recurrent events or a hospital's patients followed by age, set \
             `late_entry = \"ignorable\"`",
            sample.rows[row as usize] + 1,
            sample.start[row as usize]
        ))),
        _ => Ok(late),
    }
}

/// By stratum: the cumulative hazard at its entry in `times`, by Weibull curves of one shape that are
/// fitted to the rows without their covariates.
fn extrapolate(sample: &Sample, times: &[f64]) -> Vec<f64> {
    let last = lanes::largest(&sample.time);
    let log_of = |times: &[f64]| {
        let mut logs = Vec::from_iter(
            times
                .iter()
                .map(|time| (time / last).max(f64::MIN_POSITIVE)),
        );
        lanes::ln_in_place(&mut logs);
        logs
    };
    let (starts, ends) = (log_of(&sample.start), log_of(&sample.time));
    // By stratum: the events, the exposure, and its derivative by the shape.
    let sums = |shape: f64| {
        let mut sums = vec![[0.0; 3]; times.len()];
        for (row, &stratum) in sample.strata.codes.iter().enumerate() {
            let [before, after] = [starts[row], ends[row]].map(|log| libm::exp(shape * log));
            let own = [
                sample.status[row],
                after - before,
                after * ends[row] - before * starts[row],
            ];
            (0..3).for_each(|k| sums[stratum as usize][k] += own[k]);
        }
        sums
    };
    let of_events = lanes::dot(&ends, &sample.status);
    let score = |shape: f64| {
        let with_events = sums(shape).into_iter().filter(|sums| sums[0] > 0.0);
        let own = |[events, exposure, slope]: [f64; 3]| events * (1.0 / shape - slope / exposure);
        of_events + with_events.map(own).sum::<f64>()
    };
    let shape = find_root(score, SHAPES, SHAPE_TOLERANCE)
        .unwrap_or_else(|| SHAPES[usize::from(score(SHAPES[0]) > 0.0)]);
    let hazard = |([events, exposure, _], time): ([f64; 3], &f64)| {
        events / exposure * libm::pow(time / last, shape)
    };
    sums(shape).into_iter().zip(times).map(hazard).collect()
}

impl Records<'_> {
    /// In each stratum that nobody is in from time 0, an event with no exposure makes the first entry
    /// the time of a jump. The `late` rows must start at 0 by now.
    fn add_unseen_hazards(&mut self, late: &[u32]) {
        let Sample { start, strata, .. } = self.sample;
        let mut firsts = vec![f64::INFINITY; strata.len()];
        for (&stratum, &start) in strata.codes.iter().zip(start) {
            firsts[stratum as usize] = start.min(firsts[stratum as usize]);
        }
        let mut guesses = extrapolate(self.sample, &firsts);
        for row in late.iter().map(|&row| row as usize) {
            let stratum = strata.codes[row] as usize;
            if start[row] == firsts[stratum] && guesses[stratum].is_normal() {
                self.unseen
                    .push((stratum, std::mem::take(&mut guesses[stratum])));
                let record = self.rows.time.len();
                self.add_censored_copy(row, start[row]);
                (
                    self.rows.events.to_mut()[record],
                    self.rows.multipliers[record],
                ) = (1.0, 0.0);
                self.covariates
                    .to_mut()
                    .iter_mut()
                    .for_each(|x| x[record] = 0.0);
            }
        }
    }

    /// Sets up equation (9), unless no row is `late`. Those rows now start at 0. The slots double,
    /// and the second half gets minus their cumulative hazards before entry.
    pub fn condition_on_entry(&mut self, late: &[u32], baseline: &Baseline) {
        if late.is_empty() {
            return;
        }
        let (half, count) = (self.slot_count(), self.rows.time.len());
        self.rows.multipliers.resize(count, 1.0);
        for (copy, &row) in (count..).zip(late) {
            let entry = std::mem::take(&mut self.rows.start.to_mut()[row as usize]);
            self.add_censored_copy(row as usize, entry);
            self.rows.multipliers[copy] *= -1.0;
            self.slots.to_mut()[copy] += half as u32;
        }
        if *baseline == Baseline::Unspecified {
            self.add_unseen_hazards(late);
        }
        if self.rows.start.iter().all(|&start| start == 0.0) {
            self.rows.start.to_mut().clear();
        }
        let shifted: Vec<_> = self
            .batches
            .iter()
            .map(|batch| batch.start + half..batch.end + half)
            .collect();
        self.entry_batches = shifted.len();
        self.batches.to_mut().extend(shifted);
    }
}
