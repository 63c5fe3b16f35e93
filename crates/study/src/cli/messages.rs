//! What several commands say about a run: how it ended, and how to go on.

use std::{ffi::OsStr, path::Path, time::Instant};

use indicatif::HumanCount;

use super::arguments::AS_SOLVED;
use crate::{
    Result,
    run::{Ending, Outcome, Tables},
    store::{Completion, Folder, Manifest},
    summary::duration,
    support::{printable, quoted, quoted_words},
    terminal,
};

pub(super) fn print_tables(tables: &Tables) -> Result<()> {
    let heading = tables.heading.iter().map(|line| format!("{line}\n\n"));
    terminal::print(&(heading.collect::<String>() + &terminal::tables(&tables.summaries)))
}

pub(super) fn indented(lines: &[String]) -> String {
    lines.iter().map(|line| format!("  {line}\n")).collect()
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

/// The shell commands that make the missing fits and no others.
pub(super) fn finishing_commands(folder: &Folder, completion: &Completion) -> Vec<String> {
    let manifest = &folder.manifest;

    let (study, out) = (quoted_words(&manifest.arguments), quoted(&folder.path));
    let run = format!("survmc run {study} --out {out}");
    let shards = completion.unfinished_shards.iter().map(u32::to_string);
    let mut commands = match (manifest.shards, &manifest.submitted_with) {
        (None, _) => {
            let study = manifest
                .arguments
                .first()
                .map_or("STUDY.toml", String::as_str);
            return vec![printable(&resuming_command(manifest, study, &folder.path))];
        }
        (Some(count), Some(options)) => {
            let options = quoted_words(options);
            let submit = format!("survmc submit {study} --shards {count} --out {out} {options}");
            return vec![printable(submit.trim_end())];
        }
        (Some(count), None) if shards.len() <= 8 => {
            (shards.map(|index| format!("{run} --shard {index}/{count}"))).collect()
        }
        (Some(count), None) => {
            let list = match shards.len() == count as usize {
                true => format!("$(seq {count})"),
                false => shards.collect::<Vec<_>>().join(" "),
            };
            vec![format!(
                "for i in {list}; do {run} --shard $i/{count}; done"
            )]
        }
    };
    commands.push(format!("survmc merge {out}"));
    commands.iter().map(|line| printable(line)).collect()
}
