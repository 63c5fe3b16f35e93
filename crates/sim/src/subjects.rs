//! What is drawn for each subject, a column at a time.

/// The columns of one data set's subjects. One that the design does not use stays empty.
#[derive(Default)]
pub(crate) struct Subjects {
    pub(crate) covariates: Vec<Vec<f64>>,
    /// The label of the cluster, and that of the subcluster.
    pub(crate) labels: [Vec<f64>; 2],
    /// The true stratum, from 1.
    pub(crate) stratum: Vec<f64>,
    /// The log hazard ratio at time 0.
    pub(crate) log_ratio: Vec<f64>,
    /// What each term with a switch adds to it when it switches.
    pub(crate) switch_effects: Vec<Vec<f64>>,
    /// When the subject comes under observation.
    pub(crate) entry: Vec<f64>,
    /// The trial's time at which the subject's own time is 0.
    pub(crate) origin: Vec<f64>,
    /// The censoring time.
    pub(crate) follow_up: Vec<f64>,
    /// The first event's standard exponential draw, which becomes the observed time.
    pub(crate) time: Vec<f64>,
    pub(crate) status: Vec<f64>,
}

/// The position, from 0, of the stratum that a column holds as `label`.
#[inline]
pub(crate) fn stratum_position(label: f64) -> usize {
    label as u32 as usize - 1
}

impl Subjects {
    /// The position of a subject's stratum, from 0.
    pub(crate) fn stratum_of(&self, subject: usize) -> usize {
        let label = self.stratum.get(subject);
        label.map_or(0, |&label| stratum_position(label))
    }

    pub(crate) fn entry_of(&self, subject: usize) -> f64 {
        self.entry.get(subject).copied().unwrap_or(0.0)
    }

    /// The time from each subject's entry to its event; the largest number if none was seen.
    pub(crate) fn times_to_event(&self) -> Vec<f64> {
        let time = |(subject, &status): (usize, &f64)| match status {
            0.0 => f64::MAX,
            _ => self.time[subject] - self.entry_of(subject),
        };
        self.status.iter().enumerate().map(time).collect()
    }

    /// Leaves out of what is observed the subjects that are not `kept`.
    pub(crate) fn retain(&mut self, kept: &[bool]) {
        let outcomes = [
            &mut self.stratum,
            &mut self.entry,
            &mut self.origin,
            &mut self.time,
            &mut self.status,
        ];
        let columns = self.covariates.iter_mut().chain(&mut self.labels);
        columns
            .chain(outcomes)
            .for_each(|column| retain(column, kept));
    }
}

/// Keeps the `values` that are marked as `kept`.
fn retain(values: &mut Vec<f64>, kept: &[bool]) {
    let mut count = 0;
    for (from, &kept) in kept.iter().enumerate().take(values.len()) {
        values[count] = values[from];
        count += usize::from(kept);
    }
    values.truncate(count);
}
