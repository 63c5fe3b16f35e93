//! What each thread does: claim replications, fit them, and deliver them ready to store.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        mpsc::{Receiver, SyncSender, TrySendError, sync_channel},
    },
    thread::Thread,
    time::{Duration, Instant},
};

use survmc_core::{Fit, Name, Status};

use super::queue::{Job, Queue};
use crate::{
    Result,
    plan::{Plan, Scenario},
    replicate::Replicator,
    store::{Block, Entry, Span, check_parameter_count},
};

/// A thread delivers at least this often, unless one fit takes longer.
const DELIVERY: Duration = Duration::from_millis(250);

/// A block on its way to the store.
pub(super) struct Delivery {
    pub entry: Entry,
    pub bytes: Vec<u8>,
    /// The position of its scenario.
    pub scenario: usize,
    /// The position of its analysis there; `None` for data diagnostics.
    pub analysis: Option<usize>,
    pub early: bool,
    /// The number of its fits that failed or timed out.
    pub failures: u32,
    /// The replication and message of the first of them.
    pub first_failure: Option<(u32, String)>,
    pub made: Instant,
}

/// The way to the thread that saves, which sleeps between its rounds unless it is woken.
#[derive(Clone)]
pub(super) struct Outbox {
    sender: SyncSender<Result<Vec<Delivery>>>,
    receiving: Thread,
}

impl Outbox {
    /// With room for this many messages to the calling thread.
    pub fn new(room: usize) -> (Self, Receiver<Result<Vec<Delivery>>>) {
        let (sender, inbox) = sync_channel(room);
        let receiving = std::thread::current();
        (Self { sender, receiving }, inbox)
    }

    /// Nobody listens once the run has stopped.
    fn send(&self, message: Result<Vec<Delivery>>) {
        if let Err(TrySendError::Full(message)) = self.sender.try_send(message) {
            self.wake();
            let _ = self.sender.send(message);
        }
    }

    fn wake(&self) {
        self.receiving.unpark();
    }
}

/// Whether the method gave no answer, as opposed to a poor one.
pub(super) fn is_failure(status: Status) -> bool {
    status >= Status::Failed
}

/// The parameters that a thread has met in one analysis.
#[derive(Clone, Default)]
struct Parameters {
    /// With the design's true values, which may take an integral to find.
    truths: HashMap<Name, Option<f64>>,
    most_in_a_fit: usize,
}

/// Lets go of the plan, and so of its interpreters, before the caller lets go of `outbox`.
pub(super) fn work(plan: Arc<Plan>, queue: &Queue, outbox: &Outbox) {
    let plan = &*plan;
    let mut replicator = Replicator::new(plan);
    let (mut last, mut met) = (None, (usize::MAX, Vec::new()));
    while let Some(job) = queue.claim(last.take()) {
        let start = Instant::now();
        if met.0 != job.scenario {
            let analyses = plan.scenarios[job.scenario].analyses.len();
            met = (job.scenario, vec![Parameters::default(); analyses]);
        }
        let mut batch = Batch {
            plan,
            scenario: &plan.scenarios[job.scenario],
            job: &job,
            parameters: &mut met.1,
            blocks: (job
                .tracks
                .iter()
                .map(|_| (job.span.first, Block::default())))
            .collect(),
            outbox,
        };
        let outcome = batch.fit_all(&mut replicator, queue);
        batch.deliver();
        if let Err(error) = outcome {
            outbox.send(Err(error));
            return outbox.wake();
        }
        if queue.is_empty() {
            outbox.wake();
        }
        last = Some((job, start.elapsed()));
    }
}

/// The fits of one claim that are not delivered yet.
struct Batch<'plan, 'a> {
    plan: &'plan Plan,
    scenario: &'plan Scenario,
    job: &'a Job,
    /// For each analysis.
    parameters: &'a mut [Parameters],
    /// For each track, the replication that its block starts at, and the block.
    blocks: Vec<(u32, Block)>,
    outbox: &'a Outbox,
}

impl<'plan> Batch<'plan, '_> {
    fn fit_all(&mut self, replicator: &mut Replicator<'plan>, queue: &Queue) -> Result<()> {
        let (job, mut delivered) = (self.job, Instant::now());
        for replication in job.span.iter() {
            let mut diagnostics = replicator.generate(self.scenario, replication.into())?;
            for (at, track) in job.tracks.iter().enumerate() {
                let Some(analysis) = track.analysis else {
                    let about_data = Fit {
                        diagnostics: std::mem::take(&mut diagnostics),
                        ..Fit::default()
                    };
                    self.blocks[at].1.push(about_data, |_| None);
                    continue;
                };
                self.fit(replicator, at, analysis)?;
                if delivered.elapsed() > DELIVERY {
                    self.deliver();
                    delivered = Instant::now();
                }
                if queue.is_closed() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn fit(&mut self, replicator: &mut Replicator<'plan>, track: usize, at: usize) -> Result<()> {
        let (analysis, met) = (&self.scenario.analyses[at], &mut self.parameters[at]);
        let fit = replicator.fit(analysis, None)?;
        met.most_in_a_fit = met.most_in_a_fit.max(fit.estimates.len());
        let block = &mut self.blocks[track].1;
        let known = block.parameters().len();
        block.push(fit, |name| replicator.drawn_truth(analysis, name));
        let new = &block.parameters()[known..];
        for name in new {
            let truth = || replicator.fixed_truth(analysis, name);
            met.truths.entry(name.clone()).or_insert_with(truth);
        }
        let method = &self.plan.methods[analysis.method].name;
        new.last().map_or(Ok(()), |name| {
            check_parameter_count(method, met.truths.len(), met.most_in_a_fit, name)
        })
    }

    fn deliver(&mut self) {
        let (job, parameters) = (self.job, &*self.parameters);
        let tracks = job.tracks.iter().zip(&mut self.blocks);
        let filled = tracks.filter(|(_, (_, block))| block.len() > 0);
        let deliveries = filled.map(|(track, (first, block))| {
            let block = std::mem::take(block);
            let span = Span {
                first: *first,
                count: block.len() as u32,
                ..job.span
            };
            *first = span.next();
            let fits = span.iter().zip((0..block.len()).map(|at| block.fit(at)));
            let mut failed = fits.filter(|(_, fit)| is_failure(fit.status));
            let first_failure = failed.next().map(|(at, fit)| (at, fit.message.to_owned()));
            let failures = u32::from(first_failure.is_some()) + failed.count() as u32;
            let truth = |name: &str| *parameters[track.analysis?].truths.get(name)?;
            let (entry, bytes) = block.seal(track.key, span, truth);
            Delivery {
                entry,
                bytes,
                scenario: job.scenario,
                analysis: track.analysis,
                early: job.early,
                failures,
                first_failure,
                made: Instant::now(),
            }
        });
        self.outbox.send(Ok(deliveries.collect()));
    }
}
