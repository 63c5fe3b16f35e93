//! `survmc run`.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    arguments::{StudyArgs, Threads},
    messages::{computed, print_tables, stopped},
    progress::Console,
};
use crate::{
    Exit, Registry, Result,
    embed::STANDARD_INPUT,
    layout::STUDY_FILE,
    replicate::OwnCode,
    run::{self, Options, Shard},
    support::{note, quoted},
};

/// Run, resume or extend a study, then print its tables.
///
/// Finished fits are saved every two seconds. Running the same command again makes only the fits
/// that are missing, also after adding replications, methods or levels to the study file.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  survmc run configs/model4.toml
  survmc run configs/model4.toml --replications 5000 --max-time 2h
  survmc run configs/model4.toml --shard 3/10")]
pub(super) struct Args {
    #[command(flatten)]
    study: StudyArgs,
    #[command(flatten)]
    threads: Threads,
    /// Run only shard I of N, counting from 1; `survmc merge` joins them.
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Save and stop after this long, such as 90s, 45m or "3h 30m".
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    max_time: Option<Duration>,
    /// Set by `survmc submit`: stop if the folder now holds another study.
    #[arg(long, hide = true)]
    queued: bool,
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit> {
    let start = Instant::now();
    let mut console = Console::listen()?;
    let threads = Some(args.threads.apply()?);
    let (plan, path, _) = args.study.load(registry)?;
    let mut options = Options {
        threads,
        shard: args.shard,
        max_time: args
            .max_time
            .map(|time| time.saturating_sub(start.elapsed())),
        queued: args.queued,
        ..args.study.options()
    };
    if plan.path == Path::new(STANDARD_INPUT) && plan.files.is_empty() {
        // The commands that messages offer then work.
        options.arguments[0] = path.join(STUDY_FILE).to_string_lossy().into_owned();
    }
    let plan = Arc::new(plan);
    let outcome = run::run(&plan, &path, &options, &mut console)?;
    console.clear();
    let out = quoted(&path);
    if let Some(stop) = stopped(&outcome, &path) {
        note(format!(
            "{stop}; `survmc merge {out} --partial` makes tables of these."
        ));
        return Ok(Exit::Incomplete);
    }
    let next = match (&outcome.tables, args.shard) {
        (None, Some(shard)) => {
            format!("Shard {shard} is done; once all are, run `survmc merge {out}`.")
        }
        _ => format!("The tables are in {out}."),
    };
    outcome.tables.iter().try_for_each(print_tables)?;
    note(format!("{} {next}", computed(&outcome, start)));
    if !OwnCode(&plan).is_used() {
        // The process is about to end, and has no interpreter to close.
        std::mem::forget((plan, outcome));
    }
    Ok(Exit::Done)
}
