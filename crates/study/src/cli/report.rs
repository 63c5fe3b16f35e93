//! `survmc report`.

use std::path::PathBuf;

use super::original_file::{ARCHIVED, OriginalFile, is_archive};
use crate::{
    Exit, Registry, Result,
    report::{self, Input, Origin},
    study_file::{self, ReportTable},
    support::note,
    tables::Results,
    terminal,
};

/// Write DIR/report.html, with its figures (SVG) and tables (CSV, Markdown, LaTeX) in DIR/report/.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  survmc report results/model4
  survmc report results/model4 --scenario 2,4")]
pub(super) struct Args {
    /// A results folder.
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Draw the single estimates (zip plots, distributions) of these scenarios [default: up to
    /// four, among them the one with the worst coverage].
    #[arg(long = "scenario", value_name = "S", value_delimiter = ',')]
    scenarios: Vec<u32>,
    /// Report the study as it was run, whatever its file says now.
    #[arg(long)]
    as_run: bool,
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit> {
    let results = Results::open(&args.folder)?;
    let study = results.outline();
    let original = OriginalFile::of(&args.folder, &results.manifest).filter(|_| !args.as_run);
    let change = original
        .as_ref()
        .and_then(|original| original.change.as_ref());
    let warning = match change {
        Some(change) => Some(format!("These results are out of date: {change}.")),
        None => is_archive(&args.folder).then(|| ARCHIVED.into()),
    };
    let text = match original.as_ref().filter(|_| change.is_none()) {
        Some(current) => current.text.clone(),
        None => study_file::read_text(&results.study_file())?,
    };
    let input = Input {
        title: &study.name,
        summaries: &results.summaries()?,
        settings: &study.summary_settings(),
        origin: Origin::Run(&results, registry),
        drawn: &args.scenarios,
        choices: &ReportTable::read(&text)?,
        warnings: warning.as_slice(),
    };
    let series = |scenario| results.series(scenario as usize);
    let page = report::write(&input, series, &args.folder)?;
    terminal::print(&format!("{}\n", page.display()))?;
    warning.iter().for_each(note);
    if !results.is_complete() {
        note("The results are partial, and the report says so.");
    }
    Ok(match results.is_complete() && change.is_none() {
        true => Exit::Done,
        false => Exit::Incomplete,
    })
}
