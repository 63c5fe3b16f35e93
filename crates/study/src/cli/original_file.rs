//! The study file that a results folder came from, as it is now.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::messages::resuming_command;
use crate::{
    external,
    layout::{ARCHIVES_FOLDER, STUDY_FILE},
    store::Manifest,
    study_file,
};

pub(super) const ARCHIVED: &str =
    "These results are from an archive: a later run has replaced them.";

/// The user's own study file, if it can still be found.
pub(super) struct OriginalFile {
    pub path: PathBuf,
    pub text: String,
    /// What has changed since the run and how to catch up, if the results no longer answer to it.
    pub change: Option<String>,
}

impl OriginalFile {
    /// An archive has none: it is meant to hold an earlier study.
    pub fn of(folder: &Path, manifest: &Manifest) -> Option<Self> {
        let copy = study_file::read_text(&folder.join(STUDY_FILE)).ok();
        let copy = settings(&copy.filter(|_| !is_archive(folder))?)?;
        let read = |path: PathBuf| Some((study_file::read_text(&path).ok()?, path));
        // The path as it was typed may lead to another study's file from here.
        let typed = || {
            let found = read(manifest.arguments.first()?.into())?;
            (settings(&found.0)?.get("name") == copy.get("name")).then_some(found)
        };
        let recorded = manifest.study_path.as_ref().map(|path| folder.join(path));
        let (text, path) = recorded.and_then(read).or_else(typed)?;
        let path = nearest_spelling(path);

        let changed = match settings(&text).map(|now| now.to_string()) == Some(copy.to_string()) {
            false => Some(path.clone()),
            true => (manifest.study.named_files().into_iter())
                .find(|(file, digest)| !external::is_unchanged(&path, file, digest))
                .map(|(file, _)| path.with_file_name(file)),
        };
        let change = changed.map(|changed| {
            format!(
                "{} has changed since these results were made. `{}` brings them up to date",
                changed.display(),
                resuming_command(manifest, &path, folder),
            )
        });
        Some(Self { path, text, change })
    }

    /// The file, and the scripts and data that it named for the run.
    pub fn files(&self, manifest: &Manifest) -> Vec<PathBuf> {
        let scripts = manifest.study.named_files().into_iter();
        let scripts = scripts.map(|(file, _)| self.path.with_file_name(file));
        scripts.chain([self.path.clone()]).collect()
    }
}

/// Whether `folder` is one that a later run put aside in `earlier/`.
pub(super) fn is_archive(folder: &Path) -> bool {
    let real = fs::canonicalize(folder).unwrap_or_default();
    real.parent()
        .is_some_and(|up| up.ends_with(ARCHIVES_FOLDER))
}

/// What a study file says that can bear on its results: neither comments nor `[report]`.
fn settings(text: &str) -> Option<toml::Table> {
    let mut table: toml::Table = text.parse().ok()?;
    table.retain(|key, _| key != "report");
    Some(table)
}

/// `results/a/../../a.toml` as `a.toml`.
fn nearest_spelling(path: PathBuf) -> PathBuf {
    let shorter = || {
        let (home, here) = (path.with_file_name("."), fs::canonicalize(".").ok()?);
        let real = fs::canonicalize(home).ok()?.join(path.file_name()?);
        Some(real.strip_prefix(here).unwrap_or(&real).to_owned())
    };
    shorter().unwrap_or(path)
}
