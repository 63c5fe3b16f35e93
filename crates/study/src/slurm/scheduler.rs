//! Calling `sbatch` and `squeue`.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    support::{Draft, note},
};

/// How long to wait for a task that is completing, and how often to ask. Slurm gives a job 30 s to
/// end by default, but survmc takes about one.
const COMPLETING_WAIT: Duration = Duration::from_secs(5);
const COMPLETING_POLL: Duration = Duration::from_secs(1);

/// A job that `sbatch` accepted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Job {
    pub id: u64,
    /// Given only where there are several clusters.
    pub cluster: Option<String>,
    is_merge: bool,
}

impl Job {
    /// The option that sends a Slurm command to this job's cluster.
    pub fn cluster_option(&self) -> Option<String> {
        (self.cluster.as_ref()).map(|name| format!("--clusters={name}"))
    }
}

/// Returns what the command prints, and passes on its warnings.
fn call(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.stdin(Stdio::null()).output().map_err(|cause| {
        Error::system(match cause.kind() {
            io::ErrorKind::NotFound => format!(
                "{program} is not on the PATH. Submit from a login node of a Slurm cluster; \
                 under another scheduler, have each job call `survmc run --shard I/N`"
            ),
            _ => format!("cannot start {program}: {cause}"),
        })
    })?;
    let messages = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() {
        let (status, messages) = (output.status, messages.trim());
        return Err(Error::system(format!(
            "{program} failed ({status}):\n{messages}"
        )));
    }
    if !messages.trim().is_empty() {
        note(messages.trim());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The folder, inside a results folder, with everything about its Slurm jobs.
pub(super) fn slurm_folder(results: &Path) -> PathBuf {
    results.join(crate::layout::SLURM_FOLDER)
}

fn jobs_file(results: &Path) -> PathBuf {
    slurm_folder(results).join("jobs.json")
}

fn submitted(results: &Path) -> Result<Vec<Job>> {
    let path = jobs_file(results);
    match fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        read => read.map_err(Error::io("read", &path)),
    }
}

/// Submits a job, and adds it to the results folder's list.
pub(super) fn sbatch(arguments: &[OsString], results: &Path, is_merge: bool) -> Result<Job> {
    let printed = call(Command::new("sbatch").args(arguments))?;
    // With --parsable the line is ID or ID;CLUSTER. Some sites print a banner before it.
    let job = printed.lines().rev().find_map(|line| {
        let mut fields = line.trim().split(';');
        Some(Job {
            id: fields.next()?.parse().ok()?,
            cluster: fields.next().map(String::from),
            is_merge,
        })
    });
    let job = job.ok_or_else(|| Error::system(format!("sbatch gave no job number: {printed}")))?;
    let mut jobs = submitted(results)?;
    jobs.push(job.clone());
    let text = serde_json::to_vec_pretty(&jobs).map_err(Error::system)?;
    Draft::write_file(&jobs_file(results), &text)?;
    Ok(job)
}

/// The jobs of a results folder that are waiting or running.
#[derive(Default)]
pub(crate) struct Queued {
    pub arrays: BTreeSet<Job>,
    /// The shards that those arrays still have.
    pub shards: BTreeSet<u32>,
    /// Those of them that are completing. `squeue` shows a task that will start again as it shows
    /// one that will not, so they count as queued.
    pub completing: BTreeSet<u32>,
    /// The newest merge job, if it is one of them.
    pub merge: Option<u64>,
}

impl Queued {
    /// Asks Slurm, unless nothing was ever submitted, and gives completing tasks a moment to end.
    pub fn of(results: &Path) -> Result<Self> {
        let deadline = Instant::now() + COMPLETING_WAIT;
        loop {
            let queued = Self::now(results)?;
            if queued.completing.is_empty() || Instant::now() >= deadline {
                return Ok(queued);
            }
            std::thread::sleep(COMPLETING_POLL);
        }
    }

    /// The commands that cancel the arrays.
    pub fn cancel_commands(&self) -> String {
        let commands = self.arrays.iter().map(|job| {
            let cluster = job
                .cluster_option()
                .map_or(String::new(), |word| word + " ");
            format!("scancel {cluster}{}", job.id)
        });
        commands.collect::<Vec<_>>().join("; ")
    }

    fn now(results: &Path) -> Result<Self> {
        let jobs = submitted(results)?;
        let mut clusters: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        for job in &jobs {
            clusters
                .entry(&job.cluster)
                .or_default()
                .insert(job.id, job);
        }
        let mut queued = Self::default();
        for (cluster, own) in clusters {
            // Not --jobs, which is an error for a job that Slurm has forgotten.
            let mut squeue = Command::new("squeue");
            squeue.args([
                "--me",
                "--all",
                "--array",
                "--noheader",
                "--format=%F %K %T",
            ]);
            squeue.args(cluster.iter().map(|name| format!("--clusters={name}")));
            for (name, _) in std::env::vars_os() {
                if name.as_encoded_bytes().starts_with(b"SQUEUE_") {
                    squeue.env_remove(name);
                }
            }
            for line in call(&mut squeue)?.lines() {
                let [id, shard, state] = line.split_whitespace().collect::<Vec<_>>()[..] else {
                    continue;
                };
                let is_completing = state == "COMPLETING";
                match id.parse().ok().and_then(|id| own.get(&id)) {
                    Some(&job) if !job.is_merge => {
                        let shard = shard.parse::<u32>().ok();
                        queued.arrays.insert(job.clone());
                        queued.shards.extend(shard);
                        queued.completing.extend(shard.filter(|_| is_completing));
                    }
                    Some(&job) if !is_completing && jobs.last() == Some(job) => {
                        queued.merge = Some(job.id);
                    }
                    _ => {}
                }
            }
        }
        Ok(queued)
    }
}
