//! The one check that every output option passes before its command writes anything.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Component, Path, PathBuf},
};

use crate::{
    Error, Result, check,
    layout::{
        ARCHIVES_FOLDER, MANIFEST_FILE, PARTS_FOLDER, SLURM_FOLDER, replaced_files, report_files,
    },
    plan::Plan,
    store::Manifest,
};

/// Links that lead on for longer than this go round in a circle; Linux stops at the same number.
const MOST_LINKS: usize = 40;

/// Refuses an output that would replace an input, another output, a study file, a baseline or a
/// file of a results folder, however its path is spelt.
#[derive(Default)]
pub(super) struct Guard {
    inputs: Vec<PathBuf>,
    outputs: Vec<PathBuf>,
}

impl Guard {
    /// For a command that reads these files, or everything in these folders.
    pub fn reading(inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let inputs = inputs.into_iter().map(|path| resolved(path.as_ref()));
        Self {
            inputs: inputs.collect(),
            outputs: Vec::new(),
        }
    }

    /// For a command that reads a study file, with its scripts and data.
    pub fn of_study(plan: &Plan) -> Self {
        let files = plan.files.iter().map(|file| plan.path.with_file_name(file));
        Self::reading(files.chain([plan.path.clone()]))
    }

    /// Lets the command write the file at `path`, or anything in the folder there.
    pub fn claim(&mut self, path: &Path) -> Result<()> {
        self.claim_baseline(path)?;
        match check::is_baseline(path) {
            true => Err(refusal(path, "it is a baseline")),
            false => Ok(()),
        }
    }

    /// As [`claim`](Self::claim), for an output that is meant to replace a baseline.
    pub fn claim_baseline(&mut self, path: &Path) -> Result<()> {
        // Writing to a terminal or a pipe replaces nothing.
        if path.exists() && !path.is_file() && !path.is_dir() {
            return Ok(());
        }
        let target = resolved(path);
        let overlaps = |other: &PathBuf| {
            target.starts_with(other) || other.starts_with(&target) || is_same(&target, other)
        };
        let reason = if target.exists() && self.inputs.iter().any(overlaps) {
            "this command or its study reads it".into()
        } else if self.outputs.iter().any(overlaps) {
            "it is named for two outputs".into()
        } else if let Some(folder) = results_folder_of(&target) {
            format!("it belongs to the results folder {}", folder.display())
        } else if is_study_file(&target) {
            "it is a study file".into()
        } else {
            self.outputs.push(target);
            return Ok(());
        };
        Err(refusal(path, &reason))
    }
}

fn refusal(path: &Path, reason: &str) -> Error {
    let path = path.display();
    Error::input(format!(
        "cannot write {path}: {reason}. Nothing was written; choose another name"
    ))
}

/// Where `path` leads, through every link, even if nothing is there yet.
fn resolved(path: &Path) -> PathBuf {
    let mut path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    for _ in 0..MOST_LINKS {
        let mut real = PathBuf::new();
        for part in path.components() {
            match part {
                Component::ParentDir => drop(real.pop()),
                _ => real.push(part),
            }
            real = real.canonicalize().unwrap_or(real);
        }
        match fs::read_link(&real) {
            Ok(target) => path = real.with_file_name("").join(target),
            Err(_) => return real,
        }
    }
    path
}

/// Sees through hard links, and file systems that ignore case.
fn is_same(one: &Path, other: &Path) -> bool {
    let identity = |path: &Path| path.metadata().map(|it| (it.dev(), it.ino())).ok();
    identity(one).is_some_and(|found| Some(found) == identity(other))
}

/// The results folder in which survmc writes `target` itself, now or later.
fn results_folder_of(target: &Path) -> Option<&Path> {
    let folders = target.ancestors().skip(1);
    folders
        .filter(|folder| folder.join(MANIFEST_FILE).exists())
        .find(|folder| {
            let names = [MANIFEST_FILE, PARTS_FOLDER, ARCHIVES_FOLDER, SLURM_FOLDER];
            let own = names.into_iter().map(|name| folder.join(name));
            let mut own = own
                .chain(replaced_files(folder))
                .chain(report_files(folder));
            own.any(|own| target.starts_with(&own) || is_same(target, &own))
                && (folder.join(PARTS_FOLDER).is_dir() || Manifest::require(folder).is_ok())
        })
}

/// No output is TOML, and a study file by another name still has these tables.
fn is_study_file(path: &Path) -> bool {
    const LONGEST: u64 = 1 << 20;
    let has_tables = || {
        let table = fs::read_to_string(path).ok()?.parse::<toml::Table>().ok()?;
        Some(table.contains_key("design") && table.contains_key("methods"))
    };
    path.metadata().is_ok_and(|found| {
        path.extension().is_some_and(|end| end == "toml")
            || (found.len() <= LONGEST && has_tables() == Some(true))
    })
}
