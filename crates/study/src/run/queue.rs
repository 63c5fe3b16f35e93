//! Handing out replications to threads in pieces that take about the same time.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Condvar, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use crate::{
    store::{Key, Span},
    support::lock,
};

/// Long enough that claiming and storing cost nothing, short enough that threads end together.
const CLAIM_SECONDS: f64 = 0.05;
const LARGEST_CLAIM: u32 = 4096;
/// The most that is claimed on the strength of another scenario's time, which may mislead.
const LARGEST_FIRST_CLAIM: f64 = 16.0;

/// Something to store for a replication.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Track {
    pub key: Key,
    /// The position of the analysis in its scenario, or `None` for the data set's diagnostics.
    pub analysis: Option<usize>,
}

/// Replications of one scenario that all lack the same tracks.
#[derive(Clone, Debug)]
pub(super) struct Job {
    /// The scenario's position.
    pub scenario: usize,
    /// Roughly how many rows its data sets have.
    pub rows: f64,
    pub tracks: Arc<[Track]>,
    pub span: Span,
    /// Whether it is one of the first few replications, on which a method may be given up.
    pub early: bool,
}

impl Job {
    /// The number of fits in it.
    pub fn fits(&self) -> u64 {
        let analyses = self.tracks.iter().filter(|track| track.analysis.is_some());
        analyses.count() as u64 * u64::from(self.span.count)
    }
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    /// The replications of all the jobs.
    left: u64,
    /// How many replications of the first job to hand out next; 0 until one has been timed.
    size: u32,
}

/// The jobs that no thread has claimed.
pub(super) struct Queue {
    state: Mutex<State>,
    changed: Condvar,
    closed: AtomicBool,
    threads: usize,
}

impl Queue {
    pub fn new(threads: usize) -> Self {
        Self {
            state: Mutex::default(),
            changed: Condvar::new(),
            closed: AtomicBool::new(false),
            threads,
        }
    }

    pub fn add(&self, jobs: Vec<Job>) {
        let mut state = lock(&self.state);
        state.left += jobs
            .iter()
            .map(|job| u64::from(job.span.count))
            .sum::<u64>();
        state.jobs.extend(jobs);
        self.changed.notify_all();
    }

    /// Tells the threads to leave what they are doing.
    pub fn close(&self) {
        let _state = lock(&self.state);
        self.closed.store(true, Relaxed);
        self.changed.notify_all();
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.state).jobs.is_empty()
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    /// Waits for work, given the thread's last claim and its time. `None` once closed.
    pub fn claim(&self, last: Option<(Job, Duration)>) -> Option<Job> {
        let idle = |state: &mut State| state.jobs.is_empty() && !self.is_closed();
        let waited = self.changed.wait_while(lock(&self.state), idle);
        let state = &mut *waited.unwrap_or_else(PoisonError::into_inner);
        let job = state.jobs.front_mut().filter(|_| !self.is_closed())?;
        if let Some((last, time)) = last {
            let (count, growth) = (
                f64::from(last.span.count),
                CLAIM_SECONDS / time.as_secs_f64(),
            );
            if Arc::ptr_eq(&last.tracks, &job.tracks) {
                state.size = ((count * growth.min(16.0)) as u32).min(LARGEST_CLAIM);
            } else if state.size == 0 && last.tracks.len() == job.tracks.len() {
                // Few methods cost more than the square of the rows.
                let larger = (job.rows / last.rows).max(1.0);
                state.size = (count * growth / (larger * larger)).min(LARGEST_FIRST_CLAIM) as u32;
            }
        }
        let fair = state.left / (2 * self.threads as u64);
        let span = job.span.take(fair.min(state.size.into()).max(1) as u32);
        let claim = Job {
            span,
            ..job.clone()
        };
        state.left -= u64::from(span.count);
        if job.span.count == 0 {
            state.jobs.pop_front();
            state.size = 0;
        }
        Some(claim)
    }
}
