//! The thread that saves what the workers deliver while they go on fitting.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        mpsc::{Receiver, TryRecvError},
    },
    time::{Duration, Instant},
};

use super::{
    Options, Progress,
    probation::Probation,
    queue::{Job, Queue},
    watcher::Control,
    worker::{Delivery, Outbox, work},
};
use crate::{
    Error, Result,
    external::Loaded,
    plan::Plan,
    replicate::OwnCode,
    store::{Folder, Key, PartWriter},
};

/// The gaps between saves double from this, so that even a run that is soon killed gets on.
const FIRST_SAVE: Duration = Duration::from_millis(100);
const SAVE_EVERY: Duration = Duration::from_secs(2);
const MOST_UNSAVED_BYTES: usize = 8 << 20;
/// For each thread: enough that none waits while the disk does.
const WAITING_DELIVERIES: usize = 512;
/// A part grows at least this often, so that `status` on another host sees that its writer lives.
const HEARTBEAT: Duration = Duration::from_secs(30);
/// The longest that a signal goes unnoticed. Deliveries gather meanwhile, since waking this thread
/// for each would cost more than a small fit.
const POLL: Duration = Duration::from_millis(100);
/// How long stopping waits for fits that are nearly done.
const GRACE: Duration = Duration::from_millis(300);
/// A scheduler signals each of a job's processes in turn, so an R process may die of the signal
/// just before it reaches this one. A failure is therefore saved only once it is this old.
const DOUBT: Duration = Duration::from_secs(1);
/// As much as the main thread has, so that a method that works in `survmc fit` works in a run.
const STACK_BYTES: usize = 8 << 20;

/// Runs jobs on threads of its own and saves their fits in a new part.
pub(super) struct Coordinator<'a> {
    plan: &'a Plan,
    has_scripts: bool,
    queue: Arc<Queue>,
    inbox: Receiver<Result<Vec<Delivery>>>,
    writer: PartWriter,
    unsaved: Vec<Delivery>,
    /// The packages that the part already records.
    loaded: HashMap<Key, Loaded>,
    appended: Instant,
    probation: Probation,
}

impl<'a> Coordinator<'a> {
    pub fn start(plan: &'a Arc<Plan>, folder: &mut Folder, options: &Options) -> Result<Self> {
        let threads = options.threads.unwrap_or_else(rayon::current_num_threads);
        let writer = folder.start_part(options.shard, threads)?;
        let queue = Arc::new(Queue::new(threads));
        let (outbox, inbox) = Outbox::new(WAITING_DELIVERIES * threads);
        // Nothing joins these threads, so that a slow fit cannot delay stopping.
        for _ in 0..threads {
            let (plan, own_queue, outbox) = (plan.clone(), queue.clone(), outbox.clone());
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
            thread
                .spawn(move || work(plan, &own_queue, &outbox))
                .map_err(|cause| {
                    queue.close();
                    Error::system(format!("cannot start threads: {cause}"))
                })?;
        }
        Ok(Self {
            plan,
            has_scripts: OwnCode(plan).is_used(),
            queue,
            inbox,
            writer,
            unsaved: Vec::new(),
            loaded: HashMap::new(),
            appended: Instant::now(),
            probation: Probation::new(folder, options.keep_going),
        })
    }

    /// After an error, or once `control` has stopped, no more can be run.
    pub fn run(
        &mut self,
        jobs: Vec<Job>,
        folder: &mut Folder,
        control: &mut Control<'_>,
    ) -> Result<()> {
        control.watcher.set_fitting(true);
        let outcome = self.collect(jobs, folder, control);
        let finished = matches!(outcome, Ok(true));
        if !finished {
            self.queue.close();
            let (plan, stopped) = (self.plan, Instant::now());
            let left = || GRACE.saturating_sub(stopped.elapsed());
            while let Ok(delivered) = self.inbox.recv_timeout(left()) {
                self.accept(delivered.unwrap_or_default(), &mut control.progress);
            }
            let is_interrupted = control.is_interrupted();
            // What the signal did to a worker is no error.
            let error = outcome.err().filter(|_| !is_interrupted);
            if self.has_scripts && (is_interrupted || error.is_some()) {
                self.unsaved.retain(|each| !is_doubtful(each, stopped));
            }
            if let Some(error) = error {
                // The first error is the one to tell.
                let _ = self.save(folder, |probation, each| !probation.holds(plan, each));
                return Err(error);
            }
        }
        self.save(folder, |_, _| true)?;
        folder.store.sort();
        control.watcher.progress(control.progress);
        control.watcher.set_fitting(!finished);
        // An interruption may have come while it was held back.
        control.is_interrupted();
        Ok(())
    }

    /// Returns whether all the jobs were done.
    fn collect(
        &mut self,
        jobs: Vec<Job>,
        folder: &mut Folder,
        control: &mut Control<'_>,
    ) -> Result<bool> {
        let tracks = |job: &Job| job.tracks.len() as u64 * u64::from(job.span.count);
        let mut awaited: u64 = jobs.iter().map(tracks).sum();
        control.progress.total += jobs.iter().map(Job::fits).sum::<u64>();
        self.queue.add(self.probation.reorder(jobs));
        let (mut saved, mut gap, mut bytes) = (Instant::now(), FIRST_SAVE, 0);
        while awaited > 0 {
            std::thread::park_timeout(control.time_left().min(POLL));
            let arrived = self.arrived();
            let due = control.is_due();
            for delivered in arrived.into_iter().filter(|each| each.is_ok() || !due) {
                let deliveries = delivered?;
                for each in &deliveries {
                    awaited -= u64::from(each.entry.span.count);
                    bytes += each.bytes.len();
                }
                self.accept(deliveries, &mut control.progress);
            }
            if due {
                return Ok(false);
            }
            self.probation.judge(folder)?;
            control.watcher.progress(control.progress);
            let is_time = saved.elapsed() >= gap;
            if is_time || bytes > MOST_UNSAVED_BYTES {
                let (plan, has_scripts, now) = (self.plan, self.has_scripts, Instant::now());
                self.save(folder, |probation, each| {
                    !(has_scripts && is_doubtful(each, now) || probation.holds(plan, each))
                })?;
                bytes = 0;
            }
            if is_time {
                // The early saves are against a kill, which needs no disk.
                if gap == SAVE_EVERY {
                    self.writer.sync()?;
                }
                (saved, gap) = (Instant::now(), SAVE_EVERY.min(2 * gap));
            }
        }
        Ok(true)
    }

    /// What the workers have delivered since the last look.
    fn arrived(&self) -> Vec<Result<Vec<Delivery>>> {
        let mut arrived = Vec::new();
        loop {
            match self.inbox.try_recv() {
                Ok(delivered) => arrived.push(delivered),
                Err(TryRecvError::Empty) => return arrived,
                Err(TryRecvError::Disconnected) => {
                    arrived.push(Err(Error::system("the worker threads ended early")));
                    return arrived;
                }
            }
        }
    }

    fn accept(&mut self, deliveries: Vec<Delivery>, progress: &mut Progress) {
        for delivery in deliveries {
            self.probation.observe(self.plan, &delivery);
            if delivery.analysis.is_some() {
                let entry = &delivery.entry;
                progress.done += u64::from(entry.span.count);
                progress.unusable += entry.unusable.len() as u64;
            }
            self.unsaved.push(delivery);
        }
    }

    fn save(
        &mut self,
        folder: &mut Folder,
        is_ready: impl Fn(&Probation, &Delivery) -> bool,
    ) -> Result<()> {
        let (mut blocks, mut loaded) = (Vec::new(), Vec::new());
        for each in (self.unsaved).extract_if(.., |each| is_ready(&self.probation, each)) {
            if self.has_scripts {
                let (scenario, key) = (&self.plan.scenarios[each.scenario], each.entry.key);
                let analysis = each.analysis.map(|at| &scenario.analyses[at]);
                let now = OwnCode(self.plan).loaded(scenario, analysis);
                if !now.is_empty() && self.loaded.get(&key) != Some(&now) {
                    self.loaded.insert(key, now.clone());
                    loaded.push((key, now));
                }
            }
            blocks.push((each.entry, each.bytes));
        }
        if !blocks.is_empty() || self.appended.elapsed() >= HEARTBEAT {
            folder.store.save(&mut self.writer, blocks, loaded)?;
            self.appended = Instant::now();
        }
        Ok(())
    }

    /// Ends the part.
    pub fn finish(self) -> Result<()> {
        let is_idle = !self.queue.is_closed();
        self.queue.close();
        self.writer.end()?;
        if is_idle {
            // Lets the workers end their R and Python processes in good order.
            let _ = self.inbox.recv_timeout(GRACE);
        }
        Ok(())
    }
}

fn is_doubtful(delivery: &Delivery, now: Instant) -> bool {
    delivery.failures > 0 && now.saturating_duration_since(delivery.made) < DOUBT
}
