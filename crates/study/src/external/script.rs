//! One function of the user's, and how a call of it ends.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use survmc_core::FitError;

use super::{
    launch::Launch,
    message::{Reply, Request},
    pool::{Pool, Worker},
    process::Loss,
    provenance::Loaded,
    watch::Watch,
};

/// Added to the limit of a worker's first call, which may have packages to load.
const LOADING_GRACE: Duration = Duration::from_secs(3);

/// How R, Python, C++ and the system say that the machine ran short, in lower case.
const SHORTAGES: [&str; 10] = [
    "cannot allocate",
    "could not allocate",
    "memory exhausted",
    "vector memory limit",
    "memoryerror",
    "bad_alloc",
    "unable to fork",
    "no space left on device",
    "disk quota exceeded",
    "too many open files",
];

/// How a call ended.
pub(super) enum CallEnd {
    /// The function returned; the reply holds its tables.
    Returned {
        warnings: String,
        tables: Reply,
    },
    /// The function raised an error.
    Failed(String),
    /// The worker died or the machine ran short, in the way described.
    Crashed(String),
    TimedOut,
}

pub(super) struct Call {
    pub outcome: CallEnd,
    /// The time inside the function, if the worker lived to tell.
    pub seconds: Option<f64>,
    /// What it printed, and any traceback.
    pub output: String,
}

pub(crate) struct Script {
    /// The digest of each file or folder that the study file names for it, as written there.
    pub files: BTreeMap<String, String>,
    pool: Pool,
    called: AtomicBool,
}

impl Script {
    pub(super) fn new(launch: Launch, files: BTreeMap<String, String>, watch: Watch) -> Self {
        Self {
            files,
            pool: Pool::new(launch, watch),
            called: AtomicBool::new(false),
        }
    }

    /// How messages name it.
    pub fn title(&self) -> &str {
        &self.pool.launch.title
    }

    /// Makes sure that a worker can start, and keeps it for the next call.
    pub fn warm_up(&self) -> Result<(), FitError> {
        self.pool.lend().map(|worker| self.pool.take_back(worker))
    }

    /// Runs one request on a worker of its own, and again on a fresh one if the first was not to be
    /// trusted: a crash may be the fault of earlier calls, or of other programs.
    pub(super) fn call(&self, request: Request, limit: Duration) -> Result<Call, FitError> {
        let request = request.into_bytes().map_err(FitError::Setup)?;
        let mut worker = self.pool.lend()?;
        let (mut may_retry_crash, mut may_retry_rewrite) = (true, true);
        loop {
            let call = self.call_on(&mut worker, &request, limit);
            // An edit comes first, as the likely cause of any error.
            let is_current = self.pool.is_current(&worker)?;
            let call = call?;
            let has_crashed = matches!(call.outcome, CallEnd::Crashed(_));
            let retries = has_crashed && std::mem::take(&mut may_retry_crash)
                || !is_current && std::mem::take(&mut may_retry_rewrite);
            if !retries {
                if is_current && !has_crashed && call.seconds.is_some() {
                    self.pool.take_back(worker);
                }
                return Ok(call);
            }
            // Its memory goes back before the next one needs it.
            drop(worker);
            worker = self.pool.start()?;
        }
    }

    fn call_on(
        &self,
        worker: &mut Worker,
        request: &[u8],
        limit: Duration,
    ) -> Result<Call, FitError> {
        self.called.store(true, Ordering::Relaxed);
        let grace = if worker.has_run {
            Duration::ZERO
        } else {
            LOADING_GRACE
        };
        worker.has_run = true;
        let loaded = worker.loaded.len();
        let start = Instant::now();
        let mut reply = self.pool.ask(worker, request, limit + grace)?;
        // Loading takes time, and may draw random numbers or warn. Which call pays for it depends
        // on the threads, so that call does not count.
        if reply.is_ok() && worker.loaded.len() > loaded {
            worker.process.take_output();
            reply = self.pool.ask(worker, request, limit)?;
        }
        let mut output = worker.process.take_output();
        let (outcome, seconds) = match reply {
            Ok((verb, reply)) => {
                let (outcome, seconds) = self.outcome(&verb, reply, &mut output)?;
                // R times by the calendar clock, which also runs while a laptop sleeps.
                let seconds = seconds.max(0.0).min(start.elapsed().as_secs_f64());
                let late = seconds > limit.as_secs_f64();
                (
                    if late { CallEnd::TimedOut } else { outcome },
                    Some(seconds),
                )
            }
            Err(Loss::TimedOut) => (CallEnd::TimedOut, None),
            Err(Loss::Ended(how)) => (CallEnd::Crashed(format!("the worker {how}")), None),
            Err(loss) => return Err(self.pool.fatal(loss, &output)),
        };
        Ok(Call {
            outcome,
            seconds,
            output,
        })
    }

    fn outcome(
        &self,
        verb: &str,
        mut reply: Reply,
        output: &mut String,
    ) -> Result<(CallEnd, f64), FitError> {
        if !matches!(verb, "result" | "error") {
            return Err(self.pool.refusal(verb, reply));
        }
        let seconds = reply.number().map_err(|how| self.garbled(how))?;
        let text = reply.text().map_err(|how| self.garbled(how))?;
        let outcome = if verb == "result" {
            CallEnd::Returned {
                warnings: text,
                tables: reply,
            }
        } else {
            output.extend(reply.text());
            let lower = text.to_lowercase();
            match SHORTAGES.iter().any(|words| lower.contains(words)) {
                true => CallEnd::Crashed(text),
                false => CallEnd::Failed(text),
            }
        };
        Ok((outcome, seconds))
    }

    /// Whether the function has run, and so has loaded what it usually does.
    pub fn has_been_called(&self) -> bool {
        self.called.load(Ordering::Relaxed)
    }

    /// The interpreter and packages that have been loaded so far.
    pub fn loaded(&self) -> Loaded {
        self.pool.provenance.loaded()
    }

    /// Says which of these names would no longer load with its digest.
    pub fn first_change(&self, earlier: &[(&str, &str)]) -> Result<Option<String>, FitError> {
        if self.loaded().is_empty() {
            self.warm_up()?;
        }
        (self.pool.provenance).first_change(earlier, |names| self.pool.locate(names))
    }

    /// The error for a worker that broke the protocol in the way described.
    pub(super) fn garbled(&self, how: String) -> FitError {
        self.pool.garbled(how)
    }
}

/// What is stored and said of a call that crashed twice, the second time in the way described.
pub(super) fn crash_message(how: &str) -> String {
    format!("crashed twice, perhaps for lack of memory: {how}")
}
