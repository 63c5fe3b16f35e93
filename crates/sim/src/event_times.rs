//! The one event time of each subject whose covariates do not switch, on whole columns.

use std::iter::zip;

use survmc_core::vectorised;

use crate::{
    columns::{bounded_exp, combine, combine_two},
    hazard::Hazard,
    process::Process,
    subjects::{Subjects, stratum_position},
};

/// Up to here, inverting every hazard for every subject is quicker than sorting them by stratum.
const FEW_STRATA: usize = 3;

/// One thread's buffers.
#[derive(Default)]
pub(crate) struct EventTimes {
    /// The baseline's cumulative hazard that each subject has lived through.
    reached: Vec<f64>,
    /// The baseline's cumulative hazard at the end of a period, for each subject.
    ceilings: Vec<f64>,
    ratios: Vec<f64>,
    candidates: Vec<f64>,
    by_stratum: Vec<Vec<f64>>,
}

impl EventTimes {
    /// Turns each subject's exponential draw into the time at which its cumulative hazard since
    /// entry reaches it, and censors it.
    pub(crate) fn follow(&mut self, process: &Process, subjects: &mut Subjects) {
        if process.cuts.is_empty() && subjects.entry.is_empty() {
            bounded_exp(&mut subjects.log_ratio);
            combine(
                &mut subjects.time,
                &subjects.log_ratio,
                move |draw, ratio| draw / ratio,
            );
        } else {
            self.spend_by_period(process, subjects);
        }
        self.invert(&process.hazards, &subjects.stratum, &mut subjects.time);
        let (time, status) = (&mut subjects.time, &mut subjects.status);
        status.clone_from(time);
        combine(status, &subjects.follow_up, move |time, end| {
            f64::from(time <= end)
        });
        combine(time, &subjects.follow_up, move |time, end| {
            time.min(end).max(f64::MIN_POSITIVE)
        });
    }

    /// Spends each draw over the periods in which the hazard ratio is constant, and replaces it by
    /// the baseline's cumulative hazard at which it runs out.
    fn spend_by_period(&mut self, process: &Process, subjects: &mut Subjects) {
        let (count, hazards) = (subjects.time.len(), &process.hazards);
        let at_entry = |(subject, &entry)| hazards[subjects.stratum_of(subject)].cumulative(entry);
        self.reached.clear();
        (self.reached).extend(subjects.entry.iter().enumerate().map(at_entry));
        self.reached.resize(count, 0.0);
        let mut start = 0.0;
        while start < f64::INFINITY {
            let end = process.next_cut(start);
            self.candidates.clear();
            self.candidates.extend(hazards.iter().map(|hazard| {
                if end.is_finite() {
                    hazard.cumulative(end)
                } else {
                    end
                }
            }));
            let of_stratum = |&label: &f64| self.candidates[stratum_position(label)];
            self.ceilings.clear();
            self.ceilings
                .extend(subjects.stratum.iter().map(of_stratum));
            self.ceilings.resize(count, self.candidates[0]);
            self.ratios.clone_from(&subjects.log_ratio);
            process.add_changes(start, &subjects.covariates, &mut self.ratios);
            bounded_exp(&mut self.ratios);
            let given = zip(&self.ratios, &self.ceilings);
            let rows = zip(zip(&mut subjects.time, &mut self.reached), given);
            vectorised!(_simd => for ((left, reached), (&ratio, &ceiling)) in rows {
                let room = (ceiling - *reached).max(0.0);
                *reached += (*left / ratio).min(room);
                *left = (*left - room * ratio).max(0.0);
            });
            start = end;
        }
        std::mem::swap(&mut subjects.time, &mut self.reached);
    }

    /// Inverts the baselines, a stratum at a time so that each inverse is vectorised.
    fn invert(&mut self, hazards: &[Hazard], strata: &[f64], values: &mut [f64]) {
        if let [hazard] = hazards {
            return hazard.invert(values);
        }
        if hazards.len() <= FEW_STRATA {
            values.clone_into(&mut self.reached);
            for (label, hazard) in (1..).map(f64::from).zip(hazards) {
                self.candidates.clone_from(&self.reached);
                hazard.invert(&mut self.candidates);
                let columns = [strata, &self.candidates];
                combine_two(values, columns, move |time, stratum, candidate| {
                    if stratum == label { candidate } else { time }
                });
            }
            return;
        }
        self.by_stratum.resize(hazards.len(), Vec::new());
        for (&value, &stratum) in zip(&*values, strata) {
            self.by_stratum[stratum_position(stratum)].push(value);
        }
        for (hazard, values) in zip(hazards, &mut self.by_stratum) {
            hazard.invert(values);
        }
        for (time, &stratum) in zip(values, strata).rev() {
            *time = self.by_stratum[stratum_position(stratum)]
                .pop()
                .unwrap_or(f64::NAN);
        }
    }
}
