//! `survmc merge`.

use std::path::PathBuf;

use indicatif::HumanCount;

use super::{
    arguments::Threads,
    messages::{finishing_commands, indented, print_tables},
    signals::Stop,
};
use crate::{
    Exit, Registry, Result,
    run::{tell_archives, write_tables},
    store::{Completion, Folder, Reading},
    support::{note, quoted, ranges},
};

/// Join the shards of a study, and write and print its tables.
///
/// If fits are missing, it names the shards, prints the commands that make just those fits, and
/// exits with status 3. It needs only the results folder, and runs no method.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  survmc merge results/model4
  survmc merge results/model4 --partial")]
pub(super) struct Args {
    /// The results folder.
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Write tables of the finished replications even if others are missing.
    #[arg(long)]
    partial: bool,
    #[command(flatten)]
    threads: Threads,
}

pub(super) fn run(args: Args, _registry: &Registry) -> Result<Exit> {
    Stop::listen()?;
    args.threads.apply()?;
    let mut folder = Folder::open(&args.folder, Reading::Everything)?;
    let completion = Completion::of(&folder)?;
    let complete = completion.is_complete();
    let faults = folder.faults(!complete);
    if complete {
        let conclusion = conclude(&mut folder, &completion)?;
        let fits = HumanCount(completion.fits().0);
        note(format!(
            "{}Merged {fits} fits. {conclusion}",
            indented(&faults)
        ));
        return Ok(Exit::Done);
    }

    let mut report = String::new();
    let wanted = completion.wanted();
    let imprecise = completion.imprecise(&folder);
    if wanted != folder.manifest.wanted {
        folder.manifest.wanted = wanted;
        folder.save_manifest()?;
    }
    if folder.has_greater_tables(&completion) {
        report += "The tables that were written earlier have more, and are left as they are.\n";
    } else if args.partial {
        report += &format!("{}\n", conclude(&mut folder, &completion)?);
    }
    let (stored, wanted) = completion.fits();
    let (stored, wanted) = (HumanCount(stored), HumanCount(wanted));
    report += &format!("The study is incomplete: {stored} of {wanted} fits are saved.\n");
    if !imprecise.is_empty() {
        let scenarios = ranges(imprecise);
        report += &format!("  not precise enough yet: scenarios {scenarios}\n");
    }
    report += &indented(&[completion.shard_lines(&folder), faults].concat());
    report += &format!(
        "To finish it:\n{}",
        indented(&finishing_commands(&folder, &completion))
    );
    note(report.trim_end());
    Ok(Exit::Incomplete)
}

/// Writes and prints the tables, and returns a sentence about them.
fn conclude(folder: &mut Folder, completion: &Completion) -> Result<String> {
    print_tables(&write_tables(folder, completion)?)?;
    tell_archives(folder).for_each(note);
    let kind = if completion.is_complete() {
        "The"
    } else {
        "Partial"
    };
    Ok(format!("{kind} tables are in {}.", quoted(&folder.path)))
}
