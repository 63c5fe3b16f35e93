//! Which censored times were rounded up, in data whose times were.

use super::Sample;

/// Lengths of follow-up that differ by less than this share are the same.
const SLACK: f64 = 1e-9;
/// The standard deviations by which two counts may differ by chance.
const CHANCE: f64 = 4.0;

impl Sample {
    fn starts_at_end_of(&self, row: usize, other: usize) -> bool {
        let cluster = |row: usize| self.clusters.codes.get(row);
        self.start.get(row) == Some(&self.time[other]) && cluster(row) == cluster(other)
    }

    /// On a grid, a subject may enter just as the one before leaves. By chance that is as common with
    /// the one after, so only a clear excess shows that rows continue each other.
    fn has_continuations(&self) -> bool {
        let count = |pair: fn(usize) -> (usize, usize)| {
            let pairs = (1..self.start.len()).map(pair);
            pairs.filter(|&(a, b)| self.starts_at_end_of(a, b)).count() as f64
        };
        let (onward, backward) = (count(|row| (row, row - 1)), count(|row| (row - 1, row)));
        onward > backward + CHANCE * (2.0 * backward).sqrt()
    }

    /// By row: the chance that its follow-up ended somewhere in the step before its time.
    ///
    /// That is 0 for an event, and for a row that the next one continues. Those who were followed the
    /// longest may have met the end of the study, so only as many of them are taken to have left
    /// early as left in the step before, less the share that had an event in the last.
    pub(crate) fn rounded_shares(&self) -> Vec<f64> {
        let (mut lengths, mut entry) = (vec![0.0; self.len()], None);
        let has_continuations = self.has_continuations();
        for (row, length) in lengths.iter_mut().enumerate() {
            let since = *entry.get_or_insert(self.start.get(row).copied().unwrap_or(0.0));
            if !(has_continuations && self.starts_at_end_of(row + 1, row)) {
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

    fn shares(rows: &[[u8; 3]]) -> Vec<f64> {
        let column =
            |k: usize, name| Column::numbers(name, rows.iter().map(|row| f64::from(row[k])));
        let data = Frame::from(vec![
            column(0, "start"),
            column(1, "time"),
            column(2, "status"),
        ]);
        let formula: Formula = "Surv(start, time, status) ~ 1".parse().unwrap();
        let mut sample = Sample::default();
        sample
            .load(&formula.into(), &data, MissingStrata::Drop, &[])
            .unwrap();
        sample.rounded_shares()
    }

    #[test]
    fn the_end_of_the_study_and_a_change_of_covariate_are_not_rounded() {
        // An event, one who leaves after two years, and four who are followed for three.
        let rows = [
            [0, 3, 1],
            [0, 2, 0],
            [1, 2, 0],
            [2, 4, 0],
            [0, 3, 0],
            [0, 3, 0],
            [2, 5, 0],
        ];
        assert_eq!(shares(&rows), [0.0, 1.0, 0.0, 0.2, 0.2, 0.2, 0.2]);
    }

    #[test]
    fn a_subject_who_enters_as_another_leaves_does_not_continue_it() {
        // Each of the two who leave after two years has a neighbour who enters then.
        let rows = [
            [0, 3, 1],
            [0, 2, 0],
            [2, 5, 0],
            [2, 5, 0],
            [0, 2, 0],
            [0, 3, 0],
        ];
        assert_eq!(shares(&rows), [0.0, 1.0, 0.5, 0.5, 1.0, 0.5]);
    }
}
