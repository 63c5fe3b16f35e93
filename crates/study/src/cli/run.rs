//! `survmc run`.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use indicatif::HumanCount;

use super::{guard::Guard, merge::print_tables, progress::Console};
use crate::{
    Error, Exit, Registry, Result,
    embed::STANDARD_INPUT,
    layout::STUDY_FILE,
    plan::{Overrides, Plan, Question},
    replicate::OwnCode,
    run::{self, Ending, Options, Outcome, Redoing, Shard},
    store::{FolderRequest, Manifest},
    study_file::{self, MAX_REPLICATIONS},
    summary::duration,
    support::{available_cpus, note, quoted},
};

pub(super) const AS_SOLVED: &str = "--as-solved";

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

/// A study and its results folder, as `run` and `submit` take them.
#[derive(Debug, clap::Args)]
pub(super) struct StudyArgs {
    /// The study file, or - to read its text from standard input.
    #[arg(value_name = "STUDY.toml")]
    study: PathBuf,
    /// The results folder [default: results/NAME].
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    overrides: OverrideArgs,
    /// Fit this method afresh, whether or not it has changed; may be repeated.
    #[arg(long, value_name = "METHOD")]
    redo: Vec<String>,
    /// Fit everything afresh, as after a change of seed or design.
    #[arg(long)]
    redo_all: bool,
    /// Make the fits that timed out or crashed again, on the same data.
    #[arg(long)]
    pub retry_timeouts: bool,
    /// Go on even if a method fails on every one of its first 20 data sets.
    #[arg(long)]
    pub keep_going: bool,
}

impl StudyArgs {
    /// The plan, its folder, and a request for that folder.
    pub fn load(&self, registry: &Registry) -> Result<(Plan, PathBuf, FolderRequest)> {
        let plan = Plan::parse(
            &self.text()?,
            &self.study,
            registry,
            &self.overrides.read()?,
        )?;
        let folder = self.folder(&plan.name)?;
        Ok((plan, folder, self.options().request()))
    }

    pub fn question(&self) -> Result<Question> {
        Question::parse(&self.text()?, &self.study, &self.overrides.read()?)
    }

    fn text(&self) -> Result<String> {
        study_file::read_text(match self.study == Path::new(STANDARD_INPUT) {
            true => Path::new("/dev/stdin"),
            false => &self.study,
        })
    }

    /// The results folder of the study that has this name.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let default = || Path::new("results").join(name);
        let folder = self.out.clone().unwrap_or_else(default);
        Guard::default().claim(&folder)?;
        Ok(folder)
    }

    pub fn options(&self) -> Options {
        let mut arguments = vec![self.study.to_string_lossy().into_owned()];
        let OverrideArgs {
            seed, replications, ..
        } = self.overrides;
        for (flag, value) in [("--seed", seed), ("--replications", replications)] {
            arguments.extend(value.iter().flat_map(|n| [flag.to_owned(), n.to_string()]));
        }
        if let Some(folder) = &self.overrides.as_solved {
            arguments.extend([AS_SOLVED.into(), folder.to_string_lossy().into()]);
        }
        Options {
            arguments,
            redoing: Redoing {
                methods: self.redo.clone(),
                all: self.redo_all,
            },
            retry_timeouts: self.retry_timeouts,
            keep_going: self.keep_going,
            ..Options::default()
        }
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct OverrideArgs {
    /// Use this seed, not the study file's.
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Use this many replications of each scenario, not the study file's.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=MAX_REPLICATIONS))]
    replications: Option<u64>,
    /// Use the scenarios that `survmc solve` tried in this folder, not the study file's.
    #[arg(long, value_name = "DIR")]
    as_solved: Option<PathBuf>,
}

impl OverrideArgs {
    pub fn read(&self) -> Result<Overrides> {
        let probes = self.as_solved.as_ref().map(|folder| {
            let probes = Manifest::require(folder)?.study.probes.clone();
            match probes.is_empty() {
                true => Err(Error::input(format!(
                    "{} holds no search; `survmc solve` makes one",
                    folder.display()
                ))),
                false => Ok(probes),
            }
        });
        Ok(Overrides {
            seed: self.seed,
            replications: self.replications,
            probes: probes.transpose()?.unwrap_or_default(),
        })
    }
}

#[derive(Debug, Default, clap::Args)]
pub(super) struct Threads {
    /// The number of threads [default: the processors, or as many as Slurm granted].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,
}

impl Threads {
    /// Limits the threads that read parts and write tables, and returns their number.
    pub fn apply(&self) -> Result<usize> {
        let threads = self.threads.map_or_else(available_cpus, usize::from);
        match rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build_global()
        {
            // With no source, a program that embeds survmc has already chosen.
            Err(cause) if std::error::Error::source(&cause).is_some() => {
                Err(Error::system(format!("cannot start threads: {cause}")))
            }
            _ => Ok(threads),
        }
    }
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

/// What to say of a run that has not finished, without a full stop.
pub(super) fn stopped(outcome: &Outcome, folder: &Path) -> Option<String> {
    let why = match outcome.ending {
        Ending::Finished => return None,
        Ending::Interrupted => "Interrupted",
        Ending::OutOfTime => "Stopped at --max-time",
    };
    let (stored, wanted) = (HumanCount(outcome.stored), HumanCount(outcome.wanted));
    Some(format!(
        "{why}: {stored} of {wanted} fits are saved in {}.\nThe same command resumes",
        quoted(folder)
    ))
}

pub(super) fn computed(outcome: &Outcome, start: Instant) -> String {
    let reused = outcome.stored.saturating_sub(outcome.made);
    let (made, reused) = (HumanCount(outcome.made), HumanCount(reused));
    let time = duration(start.elapsed().as_secs_f64());
    format!("Computed {made} fits and reused {reused}, in {time}.")
}

/// The command that carries on with the study of `folder`, when its study file is at `study`.
pub(super) fn resuming_command(
    manifest: &Manifest,
    study: impl AsRef<OsStr>,
    folder: &Path,
) -> String {
    let verb = if manifest.study.probes.is_empty() {
        "run"
    } else {
        "solve"
    };
    let options = manifest
        .arguments
        .iter()
        .skip(1)
        .take_while(|word| *word != AS_SOLVED);
    let options: String = options.map(|word| format!(" {}", quoted(word))).collect();
    format!(
        "survmc {verb} {}{options} --out {}",
        quoted(study),
        quoted(folder)
    )
}
