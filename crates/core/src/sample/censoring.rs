//! Which censored times were rounded up, in data whose times were.

use super::Sample;

/// Lengths of follow-up that differ by less than this share are the same.
const SLACK: f64 = 1e-9;

impl Sample {
    /// By row: the chance that its follow-up ended somewhere in the step before its time.
    ///
    /// That is 0 for an event, and for a row that the next one continues. Those who were followed the
    /// longest may have met the end of the study, so only as many of them are taken to have left
    /// early as left in the step before, less the share that had an event in the last.
    pub(crate) fn rounded_shares(&self) -> Vec<f64> {
        let (mut lengths, mut entry) = (vec![0.0; self.len()], None);
        let cluster = |row: usize| self.clusters.codes.get(row);
        for (row, length) in lengths.iter_mut().enumerate() {
            let since = *entry.get_or_insert(self.start.get(row).copied().unwrap_or(0.0));
            if self.start.get(row + 1) != Some(&self.time[row]) || cluster(row + 1) != cluster(row)
            {
                (*length, entry) = (self.time[row] - since, None);
            }
        }
        let weight = |row| self.weights.get(row).copied().unwrap_or(1.0);
        let is_censored = |row: usize| self.status[row] == 0.0 && lengths[row] > 0.0;
        // The longest that are below `limit`: where they begin, and how many they are.
        let longest = |limit: f64| {
            let rows = || (0..self.len()).filter(|&row| is_censored(row) && lengths[row] < limit);
            let least = rows().map(|row| lengths[row]).fold(0.0, f64::max) * (1.0 - SLACK);
            let alike = rows().filter(|&row| lengths[row] >= least);
            (least, alike.map(weight).sum::<f64>())
        };
        let end = longest(f64::INFINITY).0;
        let followed = (0..self.len()).filter(|&row| lengths[row] >= end);
        let early = (longest(end).1 / followed.map(weight).sum::<f64>()).min(1.0);
        let share =
            |row| f64::from(is_censored(row)) * if lengths[row] < end { 1.0 } else { early };
        (0..self.len()).map(share).collect()
    }
}

#[cfg(test)]
mod tests {
    use crate::{
        Column, Formula, Frame,
        sample::{MissingStrata, Sample},
    };

    #[test]
    fn the_end_of_the_study_and_a_change_of_covariate_are_not_rounded() {
        // An event, one who leaves after two years, and four who are followed for three.
        let data = Frame::from(vec![
            Column::numbers("start", [0.0, 0.0, 1.0, 2.0, 0.0, 0.0, 2.0]),
            Column::numbers("time", [3.0, 2.0, 2.0, 4.0, 3.0, 3.0, 5.0]),
            Column::numbers("status", [1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]),
        ]);
        let formula: Formula = "Surv(start, time, status) ~ 1".parse().unwrap();
        let mut sample = Sample::default();
        sample
            .load(&formula.into(), &data, MissingStrata::Drop, &[])
            .unwrap();
        assert_eq!(sample.rounded_shares(), [0.0, 1.0, 0.0, 0.2, 0.2, 0.2, 0.2]);
    }
}
