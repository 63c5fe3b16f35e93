//! One worker process, its pipes, and the guard that ends it.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
    os::unix::process::{CommandExt, ExitStatusExt},
    path::Path,
    process::{Child, ChildStderr, Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

use rustix::{
    buffer::spare_capacity,
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{Mode, OFlags},
};

use super::{
    launch::{Launch, REPLIES, REQUESTS},
    message::Reply,
};

/// Leads the worker's process group. Its input closes when survmc ends in any way, SIGKILL
/// included; it then removes the worker's temporary folder and kills the group.
const GUARD: &str = r#"folder=$1
stop() { rm -rf -- "$folder"; kill -s KILL 0; }
trap stop HUP INT TERM USR1 USR2
read -r line
stop"#;

/// How much of the end of a call's output is kept.
const OUTPUT_BYTES: usize = 1 << 20;

/// What a pipe holds, and so the most that a worker can have printed unread when it replies.
const PIPE_BYTES: usize = 1 << 16;

/// How often a silent worker is checked: a child of its own may hold a dead worker's pipes open.
const TICK: Duration = Duration::from_millis(200);

/// How long a worker has to end by itself, and so to flush its files.
const FAREWELL: Duration = Duration::from_secs(1);

/// Why a worker gave no reply. It is of no further use.
#[derive(Debug)]
pub(super) enum Loss {
    TimedOut,
    /// It ended, in the way described.
    Ended(String),
    /// A signal reached its guard too, so it was sent to the whole job and is no fault of the fit.
    Signalled,
    /// It broke the protocol, in the way described.
    Garbled(String),
    System(io::Error),
}

impl From<io::Error> for Loss {
    fn from(error: io::Error) -> Self {
        Self::System(error)
    }
}

/// Dropping it ends the guard, and so the whole group.
struct GroupGuard(Child);

impl Drop for GroupGuard {
    fn drop(&mut self) {
        // `wait` closes the guard's input first.
        let _ = self.0.wait();
    }
}

pub(super) struct Process {
    worker: Child,
    guard: GroupGuard,
    requests: Option<File>,
    replies: File,
    /// Keeps the replies open until the first one: a wrapper such as `conda run` closes the
    /// worker's descriptors, and the worker then opens the pipes by name.
    spare_writer: Option<File>,
    /// Standard output and error together, until they close.
    prints: Option<ChildStderr>,
    received: Vec<u8>,
    output: VecDeque<u8>,
}

impl Process {
    pub fn start(launch: &Launch) -> io::Result<Self> {
        let scratch = tempfile::Builder::new().prefix("survmc-").tempdir()?;
        let folder = scratch.path().canonicalize()?;
        let guard = Command::new("/bin/sh")
            .args(["-c", GUARD, "survmc-guard"])
            .arg(&folder)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map(GroupGuard)?;
        // The folder is the guard's from here.
        let _ = scratch.keep();
        let (their_requests, requests) = named_pipe(&folder.join(REQUESTS))?;
        let (replies, their_replies) = named_pipe(&folder.join(REPLIES))?;
        let mut worker = launch
            .command(&folder)?
            .process_group(guard.0.id() as i32)
            .stdin(their_requests)
            .stdout(their_replies.try_clone()?)
            .stderr(Stdio::piped())
            .spawn()?;
        let prints = worker.stderr.take().expect("it is piped");
        rustix::io::ioctl_fionbio(&requests, true)?;
        rustix::io::ioctl_fionbio(&replies, true)?;
        rustix::io::ioctl_fionbio(&prints, true)?;
        Ok(Self {
            worker,
            guard,
            requests: Some(requests),
            replies,
            spare_writer: Some(their_replies),
            prints: Some(prints),
            received: Vec::new(),
            output: VecDeque::new(),
        })
    }

    /// Sends `request`, which may be empty, and waits for the next message.
    pub fn exchange(&mut self, mut request: &[u8], deadline: Instant) -> Result<Reply, Loss> {
        loop {
            if let Some(requests) = self.requests.as_mut().filter(|_| !request.is_empty()) {
                match requests.write(request) {
                    Ok(written) => request = &request[written..],
                    // What it said before it stopped listening still counts.
                    Err(error) if error.kind() == io::ErrorKind::BrokenPipe => request = &[],
                    Err(error) if !is_transient(&error) => return Err(error.into()),
                    Err(_) => {}
                }
            }
            if let Some(reply) = Reply::take(&mut self.received).map_err(Loss::Garbled)? {
                self.spare_writer = None;
                return Ok(reply);
            }
            let left = deadline.saturating_duration_since(Instant::now());
            let [replied, printed] = self.wait(!request.is_empty(), left.min(TICK))?;
            if printed {
                self.read_prints();
            }
            let before = self.received.len();
            let closed = replied && read_ready(&self.replies, &mut self.received)?;
            if self.received.len() > before {
                continue;
            }
            if closed || self.worker.try_wait()?.is_some() {
                return Err(self.cause_of_end()?);
            }
            if left.is_zero() {
                return Err(Loss::TimedOut);
            }
        }
    }

    /// What the worker has printed since this was last called.
    pub fn take_output(&mut self) -> String {
        String::from_utf8_lossy(&Vec::from(std::mem::take(&mut self.output))).into_owned()
    }

    /// Tells the worker that no more requests will come.
    pub fn hang_up(&mut self) {
        self.requests = None;
    }

    /// Gives a worker that has been [hung up](Self::hang_up) on a moment to end.
    pub fn await_end(&mut self) -> io::Result<Option<ExitStatus>> {
        let deadline = Instant::now() + FAREWELL;
        loop {
            let status = self.worker.try_wait()?;
            self.read_prints();
            if status.is_some() || Instant::now() > deadline {
                return Ok(status);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Whether there is something to read from the replies and from the prints.
    fn wait(&self, sending: bool, time: Duration) -> io::Result<[bool; 2]> {
        let mut watched = vec![PollFd::new(&self.replies, PollFlags::IN)];
        watched.extend(self.prints.iter().map(|fd| PollFd::new(fd, PollFlags::IN)));
        let requests = self.requests.iter().filter(|_| sending);
        watched.extend(requests.map(|fd| PollFd::new(fd, PollFlags::OUT)));
        let time = Timespec::try_from(time).map_err(io::Error::other)?;
        match poll(&mut watched, Some(&time)) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let ready = |at: usize| watched.get(at).is_some_and(|fd| !fd.revents().is_empty());
        Ok([ready(0), ready(1)])
    }

    fn read_prints(&mut self) {
        let mut bytes = Vec::new();
        self.prints
            .take_if(|prints| read_ready(prints, &mut bytes).unwrap_or(true));
        self.output.extend(bytes);
        let excess = self.output.len().saturating_sub(OUTPUT_BYTES);
        self.output.drain(..excess);
    }

    fn cause_of_end(&mut self) -> io::Result<Loss> {
        let status = self.await_end()?;
        // A signal to the whole job may reach the guard a little after the worker.
        std::thread::sleep(TICK / 2);
        if self.guard.0.try_wait()?.is_some() {
            return Ok(Loss::Signalled);
        }
        Ok(Loss::Ended(
            match status.map(|status| (status.code(), status.signal())) {
                Some((Some(code), _)) => format!("ended with exit status {code}"),
                Some((_, Some(signal))) => {
                    let name = signal_hook::low_level::signal_name(signal);
                    format!("was killed by {}", name.unwrap_or("a signal"))
                }
                _ => "closed its pipe".into(),
            },
        ))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Either fails only if the worker is gone already. The guard then ends its children.
        let _ = self.worker.kill();
        let _ = self.worker.wait();
    }
}

/// Makes a pipe at `path`, and returns its ends for reading and for writing.
fn named_pipe(path: &Path) -> io::Result<(File, File)> {
    // The command is on every Unix, which the system call in rustix is not.
    if !Command::new("/bin/sh")
        .args(["-c", r#"command -p mkfifo "$0""#])
        .arg(path)
        .stderr(Stdio::null())
        .status()?
        .success()
    {
        let message = format!(
            "{} cannot be a pipe; set TMPDIR to a local folder",
            path.display()
        );
        return Err(io::Error::other(message));
    }
    let open = |flags| rustix::fs::open(path, flags | OFlags::CLOEXEC, Mode::empty());
    // Opening would otherwise wait for the other end.
    let reader = open(OFlags::RDONLY | OFlags::NONBLOCK)?;
    rustix::io::ioctl_fionbio(&reader, false)?;
    Ok((reader.into(), open(OFlags::WRONLY)?.into()))
}

/// Appends what one read gives, and says whether the pipe has closed. One read at a time lets a
/// worker that prints without end still meet its deadline.
fn read_ready(pipe: &impl AsFd, bytes: &mut Vec<u8>) -> io::Result<bool> {
    bytes.reserve(PIPE_BYTES);
    match rustix::io::read(pipe, spare_capacity(bytes)).map_err(io::Error::from) {
        Ok(count) => Ok(count == 0),
        Err(error) if is_transient(&error) => Ok(false),
        Err(error) => Err(error),
    }
}

fn is_transient(error: &io::Error) -> bool {
    use io::ErrorKind::{Interrupted, WouldBlock};
    matches!(error.kind(), WouldBlock | Interrupted)
}
