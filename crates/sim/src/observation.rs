//! What is seen of the subjects' lives: from when, until when, and how exactly.

use std::iter::zip;

use survmc_core::{CensoredTimes, FitError, Name};

use crate::{
    censoring::{Censoring, FollowUp},
    columns::{combine, mean},
    draws::{Draws, Part},
    dropout::DropoutHazard,
    entry::{Entry, mark_survivors},
    episodes::{self, Episode},
    event_times::EventTimes,
    groups::Groups,
    process::Process,
    rounding::Rounding,
    settings::{Checked, require},
    stopping::{Ending, Stopping},
    subjects::Subjects,
};

/// The rules of observation.
#[derive(Clone)]
pub(crate) struct Observation {
    pub(crate) entry: Option<Entry>,
    pub(crate) follow_up: FollowUp,
    pub(crate) dropout: Option<DropoutHazard>,
    pub(crate) stopping: Option<Stopping>,
    pub(crate) rounding: Option<Rounding>,
}

impl Observation {
    /// Checks that `censoring` can end the follow-up of so many `subjects`.
    pub(crate) fn check(&self, censoring: Censoring, process: &Process, subjects: f64) -> Checked {
        let endless = censoring == Censoring::None && self.dropout.is_none();
        require(
            !(endless && process.hazards.iter().any(|hazard| hazard.levels_off())),
            "censoring",
            "is needed, because under this baseline some subjects never have the event",
        )?;
        let most = subjects * process.max_events as f64;
        let possible = |rule: Stopping| (1.0..=most).contains(&(rule.events as f64));
        let message = format_args!("must be from 1 to {most}, the most that the subjects can have");
        require(
            censoring.stopping().is_none_or(possible),
            "censoring.events",
            message,
        )
    }

    pub(crate) fn selects_clusters(&self) -> bool {
        self.entry.is_some_and(Entry::selects_clusters)
    }

    /// Whether what is seen of one subject depends on what happens to others.
    pub(crate) fn couples_subjects(&self) -> bool {
        self.selects_clusters() || self.stopping.is_some()
    }

    /// What rounding, if there is any, does to the censored times.
    pub(crate) fn censored_times(&self) -> Option<CensoredTimes> {
        let grid = self.rounding?;
        let ends_on_grid = match &self.follow_up {
            FollowUp::Uniform { width: 0.0, .. } => true,
            FollowUp::Observed(steps) => steps.iter().all(|&(time, _)| grid.up(time) == time),
            other => *other == FollowUp::ENDLESS,
        };
        Some(
            match ends_on_grid && self.dropout.is_none() && self.stopping.is_none() {
                true => CensoredTimes::Exact,
                false => CensoredTimes::Rounded,
            },
        )
    }

    pub(crate) fn describe(&self) -> Vec<String> {
        let censored_otherwise = self.dropout.is_some() || self.stopping.is_some();
        let rounded = |grid: Rounding| format!("Times are rounded up to steps of {}.", grid.step());
        let sentences = [
            self.entry.map(Entry::describe),
            (self.follow_up != FollowUp::ENDLESS || !censored_otherwise)
                .then(|| self.follow_up.describe()),
            self.stopping.map(Stopping::describe),
            self.dropout.as_ref().map(DropoutHazard::describe),
            self.rounding.map(rounded),
        ];
        sentences.into_iter().flatten().collect()
    }
}

/// One thread's buffers for following subjects, and what it last found.
pub(crate) struct Observer {
    pub(crate) episodes: Vec<Episode>,
    event_times: EventTimes,
    kept: Vec<bool>,
    /// Each subject's position among those who are kept.
    positions: Vec<usize>,
    dates: Vec<u64>,
    drawn: usize,
    ending: Option<Ending>,
    diagnostics: [Name; 4],
}

impl Default for Observer {
    fn default() -> Self {
        let diagnostics = [
            "share_censored",
            "share_left_out",
            "duration",
            "reached_events",
        ];
        Self {
            episodes: Vec::new(),
            event_times: EventTimes::default(),
            kept: Vec::new(),
            positions: Vec::new(),
            dates: Vec::new(),
            drawn: 0,
            ending: None,
            diagnostics: diagnostics.map(Name::from),
        }
    }
}

impl Observer {
    /// Gives an outcome to each of the `subjects`, whose log hazard ratios are known, and leaves
    /// out those who are never seen.
    pub(crate) fn follow(
        &mut self,
        process: &Process,
        rules: &Observation,
        draws: &mut Draws,
        groups: &Groups,
        subjects: &mut Subjects,
        spare: &mut [Vec<f64>; 2],
    ) {
        self.drawn = groups.subjects;
        draws.exponential(Part::Event, "", self.drawn, &mut subjects.time);
        (rules.follow_up).draw(draws, self.drawn, &mut subjects.follow_up);
        if let Some(dropout) = &rules.dropout {
            dropout.shorten(draws, subjects, spare);
        }
        if let Some(entry) = rules.entry {
            entry.draw(draws, groups, &mut subjects.entry, &mut spare[0]);
            if let Some(grid) = rules.rounding {
                grid.round(&mut subjects.entry);
            }
            combine(
                &mut subjects.follow_up,
                &subjects.entry,
                move |length, entry| (entry + length).max(entry.next_up()),
            );
        }
        if rules.selects_clusters() {
            mark_survivors(
                process,
                draws,
                groups,
                subjects,
                &mut spare[0],
                &mut self.kept,
            );
        }
        if process.has_episodes() {
            let recurrences = draws.stream(Part::Recurrence, "");
            episodes::follow(process, subjects, recurrences, &mut self.episodes);
        } else {
            self.event_times.follow(process, subjects);
        }
        if let Some(stopping) = rules.stopping {
            stopping.draw_origins(draws, subjects);
        }
        if rules.selects_clusters() {
            self.leave_out(subjects);
        }
        self.ending = rules.stopping.map(|stopping| self.stop(stopping, subjects));
        self.record_times(rules.rounding, subjects);
    }

    fn stop(&mut self, stopping: Stopping, subjects: &mut Subjects) -> Ending {
        let ending = stopping.stop(subjects, &mut self.episodes, &mut self.dates);
        if ending.duration < stopping.accrual {
            let arrived = |(at, origin)| origin + subjects.entry_of(at) <= ending.duration;
            self.kept.clear();
            self.kept
                .extend(subjects.origin.iter().enumerate().map(arrived));
            self.leave_out(subjects);
        }
        ending
    }

    fn leave_out(&mut self, subjects: &mut Subjects) {
        subjects.retain(&self.kept);
        self.positions.clear();
        self.positions
            .extend(self.kept.iter().scan(0, |count, &kept| {
                *count += usize::from(kept);
                Some(*count - usize::from(kept))
            }));
        self.episodes.retain_mut(|row| {
            let kept = self.kept[row.subject];
            row.subject = self.positions[row.subject];
            kept
        });
    }

    /// Rounds the times, and keeps each after its entry however little later it came.
    fn record_times(&mut self, rounding: Option<Rounding>, subjects: &mut Subjects) {
        if let Some(grid) = rounding {
            grid.round(&mut subjects.time);
            grid.round_episodes(&mut self.episodes);
        }
        combine(&mut subjects.time, &subjects.entry, move |time, entry| {
            time.max(rounding.map_or(entry.next_up(), |grid| grid.next(entry)))
        });
    }

    /// Named numbers about the `subjects` that were last followed; an error if none is left.
    pub(crate) fn diagnose(
        &self,
        rules: &Observation,
        subjects: &Subjects,
    ) -> Result<Vec<(Name, f64)>, FitError> {
        if subjects.status.is_empty() {
            let remedy = "no cluster survived until its entry: lower `entry.max` or `cluster_size`";
            return Err(FitError::Setup(remedy.into()));
        }
        let left_out = 1.0 - subjects.status.len() as f64 / self.drawn as f64;
        let values = [
            Some(1.0 - mean(&subjects.status, |status| status)),
            rules.couples_subjects().then_some(left_out),
            self.ending.map(|ending| ending.duration),
            self.ending.map(|ending| f64::from(ending.reached_events)),
        ];
        let named = zip(&self.diagnostics, values);
        Ok(Vec::from_iter(named.filter_map(|(name, value)| {
            value.map(|value| (name.clone(), value))
        })))
    }
}
