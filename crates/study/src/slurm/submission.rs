//! One call of `survmc submit`: a job array, and a job that merges when it has ended.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use super::{
    Queued,
    freeze::{freeze, frozen_study},
    scheduler::{Job, sbatch, slurm_folder},
};
use crate::{
    Error, Result,
    plan::Plan,
    support::{quoted, quoted_words, ranges},
};

/// Options of `sbatch` that `submit` sets itself.
const OURS: [(&str, &str); 2] = [("--array", "-a"), ("--wrap", "--wrap")];
/// Options that say whose a job is and where it may run, without which many clusters take none.
const SHARED: [(&str, &str); 3] = [("--account", "-A"), ("--partition", "-p"), ("--qos", "-q")];
const CLUSTERS: [(&str, &str); 1] = [("--clusters", "-M")];

static PROGRAM: OnceLock<Vec<OsString>> = OnceLock::new();

/// Says how a job starts the command, where this process's executable is an interpreter.
pub fn set_program(words: Vec<OsString>) {
    PROGRAM.get_or_init(|| words);
}

/// The command, as a shell script spells it.
fn program() -> Result<String> {
    let Some(words) = PROGRAM.get() else {
        let own = std::env::current_exe().map_err(Error::io("find", Path::new("survmc")))?;
        return Ok(quoted(own));
    };
    Ok(quoted_words(words))
}

/// What the user says about the jobs.
#[derive(Debug, clap::Args)]
pub(crate) struct JobOptions {
    /// A shell line to run before survmc in each job, such as "module load R"; may be repeated.
    #[arg(long, value_name = "LINE")]
    pub setup: Vec<String>,
    /// The most shards that may run at once.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_running: Option<u32>,
    /// An sbatch option for the merge job, such as --merge-option=--mem=2G; may be repeated.
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    merge_option: Vec<String>,
    /// Options for sbatch. The merge job gets only --account, --partition and --qos, and goes to
    /// the array's cluster.
    #[arg(last = true, value_name = "SBATCH_ARGS")]
    sbatch_args: Vec<String>,
}

/// Whether `word` is one of these options and, if so, whether its value is the next word.
fn find_option(word: &str, options: &[(&str, &str)]) -> Option<bool> {
    let name = word.split('=').next()?;
    options.iter().find_map(|(long, short)| {
        // sbatch takes any beginning of a long option, as in --cluster.
        if name.len() > "--".len() && long.starts_with(name) {
            Some(name == word)
        } else {
            word.starts_with(short).then_some(word == *short)
        }
    })
}

/// Those of `words` that are one of these options or its value.
fn pick(words: &[String], options: &[(&str, &str)]) -> Vec<String> {
    let (mut words, mut kept) = (words.iter(), Vec::new());
    while let Some(word) = words.next() {
        if let Some(value_follows) = find_option(word, options) {
            kept.push(word.clone());
            kept.extend(words.by_ref().take(value_follows.into()).cloned());
        }
    }
    kept
}

impl JobOptions {
    pub fn check(&self) -> Result<()> {
        if let Some(word) = pick(&self.merge_option, &CLUSTERS).first() {
            return Err(Error::input(format!(
                "the merge job goes to the cluster of the array that it waits for, so leave out \
                 --merge-option={word}"
            )));
        }
        let mut words = self.sbatch_args.iter().chain(&self.merge_option);
        match words.find(|word| find_option(word, &OURS).is_some()) {
            Some(word) => Err(Error::input(format!(
                "submit sets the array and the script itself, so leave out \
                 `{word}`. --shards and --max-running shape the array"
            ))),
            None => Ok(()),
        }
    }

    /// These options as they would be typed.
    pub fn words(&self) -> Vec<String> {
        let setup = self.setup.iter().map(|line| format!("--setup={line}"));
        let most = self.max_running.map(|most| format!("--max-running={most}"));
        let merge = (self.merge_option.iter()).map(|word| format!("--merge-option={word}"));
        let dashes = (!self.sbatch_args.is_empty()).then(|| "--".to_owned());
        let sbatch = dashes.into_iter().chain(self.sbatch_args.iter().cloned());
        setup.chain(most).chain(merge).chain(sbatch).collect()
    }

    fn for_merge(&self) -> Vec<String> {
        [pick(&self.sbatch_args, &SHARED), self.merge_option.clone()].concat()
    }
}

/// A job's script and what `sbatch` is called with.
struct Batch {
    path: PathBuf,
    script: String,
    options: Vec<String>,
}

impl Batch {
    /// What `sbatch` is called with, these last options included.
    fn arguments(&self, last: &[String]) -> Vec<OsString> {
        let mut words = vec![OsString::from("--parsable")];
        words.extend(self.options.iter().chain(last).map(OsString::from));
        words.push(self.path.clone().into());
        words
    }
}

/// The jobs that finish a study.
pub(crate) struct Submission<'a> {
    plan: &'a Plan,
    results: PathBuf,
    /// Holds its scripts, its logs and the frozen study.
    pub folder: PathBuf,
    study: PathBuf,
    array: Option<Batch>,
    merge: Batch,
    /// The user's choice of clusters.
    clusters: Vec<String>,
}

impl<'a> Submission<'a> {
    /// Jobs for these of `count` shards, each passing `run_options` to `survmc run`. This writes
    /// nothing.
    pub fn new(
        plan: &'a Plan,
        results: &Path,
        (shards, count): (&BTreeSet<u32>, u32),
        run_options: &[String],
        options: &JobOptions,
    ) -> Result<Self> {
        let results = std::path::absolute(results).map_err(Error::io("find", results))?;
        let program = program()?;
        if results.to_string_lossy().contains('\\') {
            return Err(Error::input(format!(
                "Slurm cannot write logs under {}, because it takes a backslash for an escape. \
                 Choose another folder with --out",
                results.display()
            )));
        }
        let mut numbered = (1..u32::MAX).map(|n| slurm_folder(&results).join(n.to_string()));
        let folder = numbered.find(|folder| !folder.exists()).unwrap_or_default();
        let study = frozen_study(plan, &folder.join("study"))?;

        let logs = folder.to_string_lossy().replace('%', "%%");
        let batch = |[name, log]: [&str; 2], directives: &[String], command, given: Vec<_>| {
            let shared = ["--nodes=1", "--ntasks=1", "--requeue", "--open-mode=append"];
            let directives = directives.iter().map(String::as_str).chain(shared);
            let mut lines = vec!["#!/bin/bash".to_owned()];
            lines.extend(directives.map(|option| format!("#SBATCH {option}")));
            lines.push("set -e".to_owned());
            lines.extend(options.setup.iter().cloned());
            // With exec, Slurm's signals reach survmc, which then saves.
            lines.push(format!("exec {program} {command}\n"));
            Batch {
                path: folder.join(name),
                script: lines.join("\n"),
                options: [vec![format!("--output={logs}/{log}")], given].concat(),
            }
        };
        let name = plan.name.replace(|c: char| !c.is_alphanumeric(), "-");
        let (out, frozen) = (quoted(&results), quoted(&study));
        let array = (!shards.is_empty()).then(|| {
            let most = (options.max_running).map_or(String::new(), |most| format!("%{most}"));
            let directives = [
                format!("--job-name={name}"),
                format!("--array={}{most}", ranges(shards.iter().copied())),
            ];
            let more: String =
                (run_options.iter().map(|word| format!(" {}", quoted(word)))).collect();
            let shard = format!("--shard \"$SLURM_ARRAY_TASK_ID/{count}\"");
            let command = format!("run {frozen} --out {out}{more} --queued {shard}");
            batch(
                ["shards.sh", "shard-%a.log"],
                &directives,
                command,
                options.sbatch_args.clone(),
            )
        });
        let directives = [format!("--job-name={name}-merge")];
        let merge = batch(
            ["merge.sh", "merge.log"],
            &directives,
            format!("merge {out}"),
            options.for_merge(),
        );
        Ok(Self {
            plan,
            results,
            folder,
            study,
            array,
            merge,
            clusters: pick(&options.sbatch_args, &CLUSTERS),
        })
    }

    /// The options that put the merge job on the cluster of the last of `arrays`, behind those that
    /// are there. A job cannot wait for one elsewhere, and each array has a merge job of its own.
    fn merge_after(&self, arrays: &[&Job]) -> Vec<String> {
        let Some(last) = arrays.last() else {
            return self.clusters.clone();
        };
        let beside = arrays.iter().filter(|job| job.cluster == last.cluster);
        let after = dependency(beside.map(|job| job.id.to_string()));
        last.cluster_option().into_iter().chain([after]).collect()
    }

    /// The scripts, each ending in a comment with the command that would submit it.
    pub fn describe(&self, queued: &Queued) -> String {
        let after = match self.array {
            None => self.merge_after(&Vec::from_iter(&queued.arrays)),
            Some(_) => {
                let ids = queued.arrays.iter().map(|job| job.id.to_string());
                let cluster = (self.clusters.first()).map(|_| "--clusters=ARRAY_CLUSTER".into());
                let after = dependency(ids.chain(["ARRAY_JOB".into()]));
                cluster.into_iter().chain([after]).collect()
            }
        };
        let jobs = self.array.iter().map(|array| (array, &[][..]));
        let texts = jobs
            .chain([(&self.merge, &after[..])])
            .map(|(batch, after)| {
                let words = quoted_words(&batch.arguments(after));
                format!("{}# sbatch {}\n", batch.script, words.replace('\n', "\n# "))
            });
        texts.collect::<Vec<_>>().join("\n")
    }

    /// Freezes the study and submits. Returns the numbers of the array, if any, and the merge job.
    pub fn submit(&self, queued: &Queued) -> Result<(Option<u64>, u64)> {
        freeze(self.plan, &self.study)?;
        let send = |batch: &Batch, last: &[String], is_merge| -> Result<Job> {
            fs::write(&batch.path, &batch.script).map_err(Error::io("write", &batch.path))?;
            sbatch(&batch.arguments(last), &self.results, is_merge)
        };
        let array = (self.array.as_ref().map(|array| send(array, &[], false))).transpose()?;
        let after = self.merge_after(&Vec::from_iter(queued.arrays.iter().chain(&array)));
        let array = array.map(|job| job.id);
        let merge = send(&self.merge, &after, true).map_err(|error| match array {
            Some(array) => Error::system(format!(
                "the shards are submitted as job {array}, but the merge job is not: {error}\n\
                 Submit again with a --merge-option, which sends only that job"
            )),
            None => error,
        })?;
        Ok((array, merge.id))
    }
}

/// Not afterok: when a shard fails, the merge job's log says which and what to do.
fn dependency(jobs: impl Iterator<Item = String>) -> String {
    jobs.fold("--dependency=afterany".into(), |option, id| {
        option + ":" + &id
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(words: &str) -> JobOptions {
        JobOptions {
            setup: Vec::new(),
            max_running: None,
            merge_option: vec!["--mem=1G".into()],
            sbatch_args: words.split(' ').map(String::from).collect(),
        }
    }

    #[test]
    fn the_merge_job_shares_only_the_account_and_the_place() {
        let options =
            options("-A lab --time 60 -plong --cpus-per-task=8 --qos=low --part x --profile=all");
        assert_eq!(
            options.for_merge().join(" "),
            "-A lab -plong --qos=low --part x --mem=1G"
        );
        assert!(options.check().is_ok());
    }

    #[test]
    fn an_array_of_the_users_is_refused() {
        for words in ["--array=1-3", "--arr=1", "-a 1-3", "-t 5 -a1"] {
            assert!(options(words).check().is_err(), "{words}");
        }
    }
}
