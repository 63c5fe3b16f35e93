//! One run of a study, from its plan to its tables.

use std::{
    collections::HashSet,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    Progress, Tables, Watcher,
    coordinator::Coordinator,
    jobs::{missing_jobs, retry_jobs},
    tell_archives,
    watcher::Control,
    write_tables,
};
use crate::{
    Result,
    plan::Plan,
    replicate::{Mismatches, OwnCode},
    store::{Completion, Folder, FolderRequest, FolderUpdate, Goal, Redoing, Shard},
};

/// How to run a study.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The threads that fit; by default as many as rayon's pool has, which does the other work.
    pub threads: Option<usize>,
    /// Run only this shard, and write no tables.
    pub shard: Option<Shard>,
    /// The stored fits to set aside.
    pub redoing: Redoing,
    /// Whether to make the fits that timed out or crashed again.
    pub retry_timeouts: bool,
    /// Whether to go on with a method that fails on every early replication.
    pub keep_going: bool,
    /// Save and stop after this long.
    pub max_time: Option<Duration>,
    /// What `survmc run` needs to see the same study, for the commands that messages offer.
    pub arguments: Vec<String>,
    /// Whether to stop unless the folder already holds this study, as a queued job must.
    pub queued: bool,
}

impl Options {
    pub(crate) fn request(&self) -> FolderRequest {
        FolderRequest {
            arguments: self.arguments.clone(),
            shard: self.shard,
            shards: self.shard.map(|shard| shard.count),
            redoing: self.redoing.clone(),
            queued: self.queued,
            elsewhere: false,
        }
    }
}

/// How a run ended. Every finished fit is saved in each case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It made every fit that was its to make.
    Finished,
    /// Its [`Watcher`] stopped it.
    Interrupted,
    /// It reached [`Options::max_time`].
    OutOfTime,
}

/// What a run did.
#[derive(Debug)]
pub struct Outcome {
    /// How it ended.
    pub ending: Ending,
    /// The fits that it made.
    pub made: u64,
    /// The fits of the study, or of its shard, that are now saved.
    pub stored: u64,
    /// The fits that the study, or its shard, asks for.
    pub wanted: u64,
    /// What the tables say, if the whole study is finished.
    pub tables: Option<Tables>,
}

/// Runs, resumes or extends a study in the results folder `folder`, as `survmc run` does.
pub fn run(
    plan: &Arc<Plan>,
    folder: &Path,
    options: &Options,
    watcher: &mut dyn Watcher,
) -> Result<Outcome> {
    let mut runner = Runner::new(options, watcher);
    let update = FolderUpdate::prepare(folder, plan, options.request())?;
    runner.review(plan)?;
    let mut folder = runner.commit(update)?;
    let goals = runner.fit(plan, &mut folder, options.retry_timeouts)?;
    runner.conclude(plan, folder, &goals)
}

/// The steps of a run.
pub(crate) struct Runner<'a> {
    options: &'a Options,
    control: Control<'a>,
    mismatches: Mismatches,
    told_faults: HashSet<String>,
}

impl<'a> Runner<'a> {
    pub fn new(options: &'a Options, watcher: &'a mut dyn Watcher) -> Self {
        let control = Control {
            watcher,
            deadline: (options.max_time).and_then(|time| Instant::now().checked_add(time)),
            progress: Progress::default(),
            stop: None,
        };
        Self {
            options,
            control,
            mismatches: Mismatches::default(),
            told_faults: HashSet::new(),
        }
    }

    pub fn note(&mut self, text: &str) {
        self.control.watcher.note(text);
    }

    pub fn has_stopped(&self) -> bool {
        self.control.stop.is_some()
    }

    /// Says early what the methods will not estimate. `submit` has done so for its jobs.
    pub fn review(&mut self, plan: &Plan) -> Result<()> {
        if !self.options.queued {
            self.mismatches = Mismatches::foresee(plan)?;
            self.tell_mismatches();
        }
        Ok(())
    }

    fn tell_mismatches(&mut self) {
        if let Some(warning) = self.mismatches.tell() {
            self.note(&warning);
        }
    }

    pub fn commit(&mut self, update: FolderUpdate) -> Result<Folder> {
        for name in &update.resumed_redos {
            self.note(&format!("Going on with the unfinished redo of {name}."));
        }
        update.commit()
    }

    /// Makes and saves the missing fits and, with `retry`, the spoilt ones. Returns how far it
    /// meant to take each scenario.
    pub fn fit(&mut self, plan: &Arc<Plan>, folder: &mut Folder, retry: bool) -> Result<Vec<Goal>> {
        let options = self.options;
        let shard = options.shard.unwrap_or(Shard::WHOLE);
        let mut goals = Goal::all_first(plan);
        if options.shard.is_some() {
            // A shard sees too little to judge precision, so `merge` has told it how far to go.
            for (goal, wanted) in goals.iter_mut().zip(&folder.manifest.wanted) {
                (goal.replications, goal.forecast) = (*wanted, *wanted);
            }
        }
        let mut jobs = match retry {
            true => retry_jobs(folder, shard),
            false => Vec::new(),
        };
        let mut coordinator = None;
        while !self.has_stopped() {
            if jobs.is_empty() {
                if options.shard.is_none() {
                    Goal::advance_all(&mut goals, folder)?;
                }
                jobs = missing_jobs(folder, shard, &goals);
            }
            if jobs.is_empty() {
                break;
            }
            let coordinator = match &mut coordinator {
                Some(started) => started,
                None => {
                    OwnCode(plan).try_methods()?;
                    coordinator.insert(Coordinator::start(plan, folder, options)?)
                }
            };
            coordinator.run(std::mem::take(&mut jobs), folder, &mut self.control)?;
        }
        let mut faults = folder.faults(coordinator.is_some());
        faults.retain(|fault| self.told_faults.insert(fault.clone()));
        coordinator.map(Coordinator::finish).transpose()?;
        if !faults.is_empty() {
            let faults = faults.join("\n  ");
            self.note(&format!(
                "  {faults}\nOnly sound fits of this study are reused; the rest are made again."
            ));
        }
        Ok(goals)
    }

    /// Counts the fits, and writes the tables if they are all there.
    pub fn conclude(&mut self, plan: &Plan, mut folder: Folder, goals: &[Goal]) -> Result<Outcome> {
        let completion = Completion::towards(goals, &folder, self.options.shard);
        let is_whole = !self.has_stopped() && self.options.shard.is_none();
        let tables = is_whole
            .then(|| write_tables(&mut folder, &completion))
            .transpose()?;
        if let Some(tables) = &tables {
            self.mismatches.observe(plan, &tables.summaries);
            self.tell_mismatches();
        }
        tell_archives(&folder).for_each(|line| self.note(&line));
        // Freeing a large study takes as long as planning it.
        rayon::spawn(move || drop(folder));
        let (stored, wanted) = completion.fits();
        Ok(Outcome {
            ending: self.control.stop.unwrap_or(Ending::Finished),
            made: self.control.progress.done,
            stored,
            wanted,
            tables,
        })
    }
}
