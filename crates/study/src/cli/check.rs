//! `survmc check`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{
    guard::Guard,
    original_file::{ARCHIVED, OriginalFile, is_archive},
};
use crate::{
    Error, Exit, Registry, Result,
    check::{self, Baseline, Slowdown, Verdict},
    store::Manifest,
    support::{note, quoted},
    tables::Results,
    terminal,
};

/// Judge a run by its study's [[checks]], and compare it with an earlier run
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  survmc check results/gate --junit check.xml
  survmc check results/gate --save-baseline baseline.json
  survmc check results/gate --baseline baseline.json --max-slowdown 1.5

Exit status: 0 passed; 1 a check failed; 2 nothing to check; 3 the run is incomplete or out of date.")]
pub(super) struct Args {
    /// The results folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Also compare with an earlier results folder, or a file from --save-baseline
    #[arg(long, value_name = "DIR_OR_FILE")]
    baseline: Option<PathBuf>,
    /// Fail on any change from the baseline, even one that an algorithm's randomness could explain
    #[arg(long, requires = "baseline")]
    exact: bool,
    /// Fail if a method's time, divided by the reference method's, grew by more than this factor
    #[arg(long, value_name = "FACTOR", requires = "baseline", value_parser = factor)]
    max_slowdown: Option<f64>,
    /// The method that times are divided by [default: the study's reference]
    #[arg(long, value_name = "METHOD", requires = "max_slowdown")]
    time_reference: Option<String>,
    /// Write the run as a baseline small enough to commit, replacing any baseline there
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    save_baseline: Option<PathBuf>,
    /// How many replications the saved baseline keeps one by one
    #[arg(long, value_name = "N", default_value_t = 100, requires = "save_baseline",
          value_parser = clap::value_parser!(u64).range(20..))]
    keep: u64,
    /// Judge the study as it was run, though its file or scripts have changed since
    #[arg(long)]
    as_run: bool,
    /// Write the verdict as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the verdict as Markdown, for a job summary
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
}

fn factor(text: &str) -> Result<f64, &'static str> {
    let factor = text
        .parse()
        .ok()
        .filter(|factor| (1.0..f64::INFINITY).contains(factor));
    factor.ok_or("give a factor of at least 1, such as 1.5")
}

pub(super) fn run(args: Args, _registry: &Registry) -> Result<Exit> {
    let manifest = Manifest::require(&args.folder).ok();
    let original =
        (manifest.as_ref()).and_then(|manifest| OriginalFile::of(&args.folder, manifest));
    let study_files = original.iter().zip(manifest);
    let study_files = study_files.flat_map(|(original, manifest)| original.files(&manifest));
    let baseline = args.baseline.clone().filter(|path| !path.is_dir());
    let mut guard = Guard::reading(study_files.chain(baseline));
    (args.save_baseline.iter()).try_for_each(|path| guard.claim_baseline(path))?;
    (args.junit.iter().chain(&args.markdown)).try_for_each(|path| guard.claim(path))?;

    let change = original.and_then(|original| original.change);
    let verdict = judge(&args, change.filter(|_| !args.as_run)).or_else(|error| {
        write_files(
            &args,
            &Verdict::not_judged(&args.folder.to_string_lossy(), &error),
        )?;
        Err(error)
    })?;
    write_files(&args, &verdict)?;
    if !verdict.sections.is_empty() {
        terminal::print(&verdict.to_text())?;
    }
    let passed = verdict.failures().next().is_none();
    Ok(if passed {
        Exit::Done
    } else {
        Exit::CheckFailed
    })
}

/// `change` says how the study differs from the one that was run.
fn judge(args: &Args, change: Option<String>) -> Result<Verdict> {
    if let Some(change) = change {
        let message = format!("{change}; `--as-run` judges them as they are");
        return Err(Error::new(Exit::Incomplete, message));
    }
    if is_archive(&args.folder) {
        note(ARCHIVED);
    }
    let results = Results::open(&args.folder)?;
    let outline = results.outline();
    if !results.is_complete() {
        let folder = quoted(&args.folder);
        let message = format!(
            "{folder} is incomplete, so it cannot pass. `survmc status {folder}` shows what is left to run"
        );
        return Err(Error::new(Exit::Incomplete, message));
    }
    if let Some(path) = &args.save_baseline {
        make_parent(path)?;
        check::save_baseline(&results, args.keep, path)?;
        note(format_args!("Saved the baseline {}", path.display()));
    } else if outline.checks.is_empty() && args.baseline.is_none() {
        return Err(Error::input(
            "there is nothing to check. Add [[checks]] to the study file and run it again, which \
             reuses every fit; or name an earlier run with `--baseline`",
        ));
    }
    let reference = args.time_reference.as_ref().unwrap_or(&outline.reference);
    if outline.method_index(reference).is_none() {
        let names: Vec<&str> = outline.methods.iter().map(|method| &*method.name).collect();
        let message = format!(
            "there is no method `{reference}`: the study has {}",
            names.join(", ")
        );
        return Err(Error::input(message));
    }
    let baseline = args.baseline.as_ref().map(|path| Baseline {
        path,
        exact: args.exact,
        slowdown: args.max_slowdown.map(|limit| Slowdown {
            limit,
            reference: reference.clone(),
        }),
    });
    check::judge(&results, baseline.as_ref())
}

/// Writes in place, since a CI service may hand over a file that it already has open.
fn write_files(args: &Args, verdict: &Verdict) -> Result<()> {
    let write = |path: &Path, text: String| {
        make_parent(path)?;
        fs::write(path, text).map_err(Error::io("write", path))
    };
    if let Some(path) = &args.junit {
        write(path, verdict.to_junit().map_err(Error::system)?)?;
    }
    (args.markdown.iter()).try_for_each(|path| write(path, verdict.to_markdown()))
}

fn make_parent(path: &Path) -> Result<()> {
    let parent = path.parent().unwrap_or(Path::new(""));
    fs::create_dir_all(parent).map_err(Error::io("create", parent))
}
