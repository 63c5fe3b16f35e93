//! `survmc submit`.

use super::arguments::{StudyArgs, Threads};
use crate::{
    Error, Exit, Registry, Result,
    replicate::Mismatches,
    run::tell_archives,
    slurm::{JobOptions, Queued, Submission},
    store::{Completion, FolderUpdate, MOST_SHARDS},
    support::{note, quoted, ranges},
    terminal,
};

/// Send a study to Slurm as a job array, with a job that merges it.
///
/// The study file and the files it names are copied, so later edits cannot reach the jobs.
/// Calling it again submits only the shards that are neither finished nor in the queue.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  survmc submit configs/model4.toml --shards 20 -- --time=1:00:00 --cpus-per-task=8
  survmc submit study.toml --shards 200 --max-running 50 --setup 'module load R' --print")]
pub(super) struct Args {
    #[command(flatten)]
    study: StudyArgs,
    /// The number of shards, each a task of the array.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MOST_SHARDS)))]
    shards: u32,
    /// Print the scripts; submit and write nothing.
    #[arg(long)]
    print: bool,
    #[command(flatten)]
    jobs: JobOptions,
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit> {
    args.jobs.check()?;
    Threads::default().apply()?;
    let (plan, path, mut request) = args.study.load(registry)?;
    let mut run_options = request.arguments[1..].to_vec();
    request.shards = Some(args.shards);
    request.elsewhere = !args.jobs.setup.is_empty();
    // The queue comes first, so that a task that ends meanwhile is seen in one or the other.
    let (queued, out) = (Queued::of(&path)?, quoted(&path));
    let mut update = FolderUpdate::prepare(&path, &plan, request)?;
    if update.changes_work() && !queued.arrays.is_empty() {
        return Err(Error::input(format!(
            "jobs for an earlier version or split of the study in {out} are still in the queue. \
             Wait for them, or cancel them with `{}`; their finished fits are kept",
            queued.cancel_commands()
        )));
    }

    Mismatches::foresee(&plan)?
        .tell()
        .into_iter()
        .for_each(note);
    let completion = Completion::of(&update.folder)?;
    let mut shards = completion.unfinished_shards.clone();
    let mut statuses = completion
        .scenarios
        .iter()
        .flat_map(|each| each.unusable.keys());
    if args.study.retry_timeouts && statuses.any(|(_, status)| status.is_retryable()) {
        shards.extend(1..=args.shards);
        run_options.push("--retry-timeouts".to_owned());
    }
    let manifest = &mut update.folder.manifest;
    if shards.is_empty() && (manifest.tables.as_ref()).is_some_and(|tables| tables.complete) {
        note(format!(
            "Nothing to submit: the study in {out} is complete."
        ));
        return Ok(Exit::Done);
    }
    let completing: Vec<_> = shards.intersection(&queued.completing).copied().collect();
    if !completing.is_empty() {
        note(format!(
            "Slurm is still ending the tasks of shards {}, and may requeue them, so they are not \
             sent. If it does not, submit again.",
            ranges(completing)
        ));
    }
    shards.retain(|shard| !queued.shards.contains(shard));
    if let Some(merge) = queued.merge.filter(|_| shards.is_empty()) {
        note(format!(
            "Nothing to submit: every unfinished shard is in the queue, and job {merge} will merge."
        ));
        return Ok(Exit::Done);
    }
    let keep_going = args.study.keep_going.then(|| "--keep-going".to_owned());
    run_options.extend(keep_going.clone());
    manifest.wanted = completion.wanted();
    manifest.submitted_with = Some(keep_going.into_iter().chain(args.jobs.words()).collect());

    let split = (&shards, args.shards);
    let submission = Submission::new(&plan, &path, split, &run_options, &args.jobs)?;
    if args.print {
        terminal::print(&submission.describe(&queued))?;
        return Ok(Exit::Done);
    }
    tell_archives(&update.commit()?).for_each(note);
    let (array, merge) = submission.submit(&queued)?;
    let mut report = String::new();
    if let Some(array) = array {
        report += &format!(
            "job {array}: shards {} of {}\n",
            ranges(shards),
            args.shards
        );
    }
    terminal::print(&format!("{report}job {merge}: merge\n"))?;
    note(format!(
        "Logs go to {}. `survmc status {out}` shows the progress.",
        quoted(&submission.folder)
    ));
    Ok(Exit::Done)
}
