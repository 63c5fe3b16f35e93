//! Giving up on a method that fails on every early replication.

use super::{
    queue::Job,
    worker::{Delivery, is_failure},
};
use crate::{
    Error, Result,
    plan::Outline,
    store::Folder,
    support::{printable, quoted, quoted_words},
};

/// The number of early replications, and of failures that a method must have to be given up.
const EARLY: u32 = 20;

/// A method that has not yet given an answer.
#[derive(Default)]
struct Suspect {
    failures: u32,
    /// The scenario's position, the replication and the message of its first failure.
    first: Option<(usize, u32, String)>,
}

/// Watches each method until one of its fits neither fails nor times out.
pub(super) struct Probation {
    suspects: Vec<Option<Suspect>>,
    /// Fits of early replications that are still to come.
    awaited: u64,
}

impl Probation {
    /// Watches the methods that have no answer in the store either, unless `keep_going`.
    pub fn new(folder: &Folder, keep_going: bool) -> Self {
        let study = &folder.manifest.study;
        let watch = |_| (!keep_going).then(Suspect::default);
        let mut suspects: Vec<_> = study.methods.iter().map(watch).collect();
        for scenario in &study.scenarios {
            for (analysis, key) in scenario.analyses.iter().zip(&folder.keys(scenario)[1..]) {
                if folder.store.entries(*key).any(|entry| {
                    let failed = entry.unusable.iter().filter(|(_, end)| is_failure(*end));
                    failed.count() < entry.span.count as usize
                }) {
                    suspects[analysis.method] = None;
                }
            }
        }
        Self {
            suspects,
            awaited: 0,
        }
    }

    /// Moves a few replications from all over the study to the front, so that one hopeless
    /// scenario does not condemn a method.
    pub fn reorder(&mut self, mut jobs: Vec<Job>) -> Vec<Job> {
        if self.suspects.iter().all(Option::is_none) {
            return jobs;
        }
        let (count, sampled) = (jobs.len(), jobs.len().min(EARLY as usize));
        let mut ordered = Vec::new();
        for at in 0..sampled {
            let job = &mut jobs[at * (count - 1) / (sampled - 1).max(1)];
            let span = job.span.take(EARLY.div_ceil(sampled as u32));
            ordered.push(Job {
                span,
                early: true,
                ..job.clone()
            });
        }
        self.awaited += ordered.iter().map(Job::fits).sum::<u64>();
        ordered.extend(jobs.into_iter().filter(|job| job.span.count > 0));
        ordered
    }

    pub fn observe(&mut self, study: &Outline, delivery: &Delivery) {
        let (scenario, Some(analysis)) = (delivery.scenario, delivery.analysis) else {
            return;
        };
        let count = delivery.entry.span.count;
        self.awaited -= if delivery.early { count.into() } else { 0 };
        let method = study.scenarios[scenario].analyses[analysis].method;
        match (&mut self.suspects[method], &delivery.first_failure) {
            (Some(suspect), Some((replication, message))) if delivery.failures == count => {
                suspect.failures += count;
                (suspect.first).get_or_insert_with(|| (scenario, *replication, message.clone()));
            }
            (suspect, _) => *suspect = None,
        }
    }

    /// Whether these fits should stay unsaved for now. If their method is given up and then
    /// mended, they must not haunt its results.
    pub fn holds(&self, study: &Outline, delivery: &Delivery) -> bool {
        delivery.analysis.is_some_and(|analysis| {
            self.suspects[study.scenarios[delivery.scenario].analyses[analysis].method].is_some()
        })
    }

    /// Fails if a method is to be given up.
    pub fn judge(&self, folder: &Folder) -> Result<()> {
        let methods = folder.manifest.study.methods.iter().zip(&self.suspects);
        for (method, suspect) in methods.filter(|_| self.awaited == 0) {
            if let Some(Suspect {
                failures: failures @ EARLY..,
                first: Some((scenario, replication, message)),
            }) = suspect
            {
                let (study, scenario) = (quoted_words(&folder.manifest.arguments), scenario + 1);
                return Err(Error::input(format!(
                    "method `{}` failed on all of its first {failures} data sets: {}\n\
                     To record its failures and go on, add --keep-going. To see one in full:\n\
                     survmc replay {study} --scenario {scenario} --replication {replication} \
                     --method {}",
                    method.name,
                    printable(message),
                    quoted(&method.name)
                )));
            }
        }
        Ok(())
    }
}
