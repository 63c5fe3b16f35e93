//! The long-lived workers of one function, and the exchanges with each.

use std::{
    collections::BTreeSet,
    sync::Mutex,
    time::{Duration, Instant, SystemTime},
};

use survmc_core::FitError;

use super::{
    launch::Launch,
    message::{Reply, Request},
    process::{Loss, Process},
    provenance::{INTERPRETER, Loaded, Provenance},
    watch::Watch,
};
use crate::support::lock;

/// How long an interpreter may take to start and to read the user's file.
const START_LIMIT: Duration = Duration::from_secs(600);

/// What an error shows of a worker's output: its last lines, each cut to a length in bytes.
const SHOWN_LINES: usize = 20;
const SHOWN_LINE_BYTES: usize = 500;

/// A process that has read the user's file.
pub(super) struct Worker {
    pub process: Process,
    pub has_run: bool,
    /// The names that it has reported as loaded.
    pub loaded: BTreeSet<String>,
    started: SystemTime,
    /// The watch's count when it started; `None` if it read a file that was being written.
    rewrites: Option<u64>,
}

/// Lends out workers, and starts one whenever none is idle.
pub(super) struct Pool {
    pub launch: Launch,
    pub provenance: Provenance,
    idle: Mutex<Vec<Worker>>,
}

impl Pool {
    pub fn new(launch: Launch, watch: Watch) -> Self {
        Self {
            provenance: Provenance::new(&launch.folder, watch),
            launch,
            idle: Mutex::default(),
        }
    }

    pub fn lend(&self) -> Result<Worker, FitError> {
        let idle = lock(&self.idle).pop();
        idle.map_or_else(|| self.start(), Ok)
    }

    pub fn take_back(&self, worker: Worker) {
        lock(&self.idle).push(worker);
    }

    /// A worker that has made no call yet.
    pub fn start(&self) -> Result<Worker, FitError> {
        let (started, rewrites) = (SystemTime::now(), Some(self.provenance.rewrites()?));
        let process = Process::start(&self.launch).map_err(|error| self.fatal(error.into(), ""))?;
        let mut worker = Worker {
            process,
            has_run: false,
            loaded: BTreeSet::new(),
            started,
            rewrites,
        };
        let mut reply = self.expect(&mut worker, &[], "ready")?;
        let version = reply.text().map_err(|how| self.garbled(how))?;
        self.provenance
            .note(Loaded::from([(INTERPRETER.into(), version)]))?;
        Ok(worker)
    }

    /// Whether no watched file has been written since `worker` started.
    pub fn is_current(&self, worker: &Worker) -> Result<bool, FitError> {
        Ok(worker.rewrites == Some(self.provenance.rewrites()?))
    }

    /// The digest of what each of these names would load, for those that are found.
    pub fn locate(&self, names: &[&str]) -> Result<Loaded, FitError> {
        let mut request = Request::new("locate");
        names.iter().for_each(|name| request.text(name));
        let request = request.into_bytes().map_err(FitError::Setup)?;
        let mut worker = self.lend()?;
        let reply = self.expect(&mut worker, &request, "located")?;
        // Some of the paths are in the worker's temporary folder.
        let digests = self.provenance.digests(reply);
        self.take_back(worker);
        digests
    }

    /// Sends a request that has only one good answer.
    fn expect(&self, worker: &mut Worker, request: &[u8], wanted: &str) -> Result<Reply, FitError> {
        let reply = self.ask(worker, request, START_LIMIT)?;
        match reply {
            Ok((verb, reply)) if verb == wanted => Ok(reply),
            Ok((verb, reply)) => Err(self.refusal(&verb, reply)),
            Err(loss) => Err(self.fatal(loss, &worker.process.take_output())),
        }
    }

    /// Sends a request and returns the answer with its verb, noting what is loaded on the way.
    pub fn ask(
        &self,
        worker: &mut Worker,
        mut request: &[u8],
        limit: Duration,
    ) -> Result<Result<(String, Reply), Loss>, FitError> {
        let mut deadline = Instant::now() + limit;
        loop {
            let mut reply = match worker.process.exchange(request, deadline) {
                Ok(reply) => reply,
                Err(loss) => return Ok(Err(loss)),
            };
            let verb = reply.text().map_err(|how| self.garbled(how))?;
            let start = Instant::now();
            match &*verb {
                "watch" => self.watch(worker, reply)?,
                "loaded" => {
                    let digests = self.provenance.digests(reply)?;
                    worker.loaded.extend(digests.keys().cloned());
                    self.provenance.note(digests)?;
                }
                _ => return Ok(Ok((verb, reply))),
            }
            deadline += start.elapsed();
            request = &[];
        }
    }

    fn watch(&self, worker: &mut Worker, mut paths: Reply) -> Result<(), FitError> {
        while let Ok(path) = paths.text() {
            let written = self.provenance.watch(&path)?;
            // A time in the future is from another machine's clock.
            if (worker.started..SystemTime::now()).contains(&written) {
                worker.rewrites = None;
            }
        }
        Ok(())
    }

    /// The error for a reply that is not the one awaited.
    pub fn refusal(&self, verb: &str, mut reply: Reply) -> FitError {
        match (verb, reply.text()) {
            ("fatal", Ok(message)) => {
                let traceback = reply.text().unwrap_or_default();
                FitError::Setup(with_output(
                    format!("{}: {message}", self.launch.title),
                    &traceback,
                ))
            }
            _ => self.garbled(format!("`{verb}` is not the expected reply")),
        }
    }

    /// The error for a worker that broke the protocol in the way described.
    pub fn garbled(&self, how: String) -> FitError {
        self.fatal(Loss::Garbled(how), "")
    }

    /// The error for a loss that no data set is to blame for.
    pub fn fatal(&self, loss: Loss, output: &str) -> FitError {
        let words = self.launch.words.iter().map(|word| word.to_string_lossy());
        let command = words.collect::<Vec<_>>().join(" ");
        let what = match loss {
            Loss::TimedOut => format!("was not ready within {} s", START_LIMIT.as_secs()),
            Loss::Ended(how) => match self.launch.glue {
                Some(glue) => format!(
                    "{how} before it was ready; to use another, set `interpreter` or {}",
                    glue.variable
                ),
                None => format!("{how} before it was ready"),
            },
            Loss::Signalled => "was stopped by a signal to the whole job".into(),
            Loss::Garbled(how) => format!("broke the worker protocol: {how}"),
            Loss::System(error) => format!("cannot be run: {error}"),
        };
        FitError::System(with_output(format!("`{command}` {what}"), output))
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let mut idle = lock(&self.idle);
        idle.iter_mut().for_each(|worker| worker.process.hang_up());
        for mut worker in idle.drain(..) {
            // One that lingers is killed as it is dropped.
            let _ = worker.process.await_end();
        }
    }
}

/// `message`, and under it the end of what a worker printed.
pub(super) fn with_output(message: String, output: &str) -> String {
    let lines: Vec<&str> = output.trim().lines().collect();
    let last = &lines[lines.len().saturating_sub(SHOWN_LINES)..];
    let last = last
        .iter()
        .map(|line| &line[..line.floor_char_boundary(SHOWN_LINE_BYTES)]);
    last.fold(message, |message, line| message + "\n" + line)
}
