//! The arguments that several commands take.

use std::path::{Path, PathBuf};

use super::guard::Guard;
use crate::{
    Error, Registry, Result,
    embed::STANDARD_INPUT,
    plan::{Overrides, Plan, Question},
    run::{Options, Redoing},
    store::{FolderRequest, Manifest},
    study_file::{self, MAX_REPLICATIONS},
    support::{available_cpus, keep_freed_memory},
};

pub(super) const AS_SOLVED: &str = "--as-solved";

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
            .start_handler(|_| keep_freed_memory())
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

// Which data set of which study; `replay` takes it too.
#[derive(Debug, clap::Args)]
pub(super) struct DataSet {
    /// The study file
    pub study: PathBuf,
    /// The scenario's number, as `survmc plan` lists it
    #[arg(long, value_name = "S", default_value_t = 1)]
    pub scenario: usize,
    /// The replication's number, from 1
    #[arg(long, value_name = "R", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    pub replication: u64,
}
