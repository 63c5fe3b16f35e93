//! The names of the files in a results folder.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::Table;

/// The copy of the study file.
pub const STUDY_FILE: &str = "study.toml";
pub(crate) const MANIFEST_FILE: &str = "manifest.json";
/// Holds every finished fit.
pub(crate) const PARTS_FOLDER: &str = "parts";
/// Holds an archive of each set of tables that a later run replaced.
pub(crate) const ARCHIVES_FOLDER: &str = "earlier";
/// Holds the scripts and logs of jobs.
pub(crate) const SLURM_FOLDER: &str = "slurm";
/// What `survmc solve` finds.
pub const SOLUTION_FILE: &str = "solution.parquet";
/// The folder of a report's figures and tables, beside the page.
pub(crate) const REPORT_FOLDER: &str = "report";
/// Lists the files that the last report wrote, which are the only ones that the next may remove.
pub(crate) const REPORT_INDEX: &str = ".written";

/// The page of a report in `folder`, and the folder of its figures and tables.
pub fn report_places(folder: &Path) -> [PathBuf; 2] {
    ["report.html", REPORT_FOLDER].map(|name| folder.join(name))
}

/// The page of a report in `folder`, and every other file that the last report wrote there.
pub fn report_files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let [page, inner] = report_places(folder);
    let index = fs::read_to_string(inner.join(REPORT_INDEX)).unwrap_or_default();
    let is_plain = |name: &&str| Path::new(name).file_name() == Some(name.as_ref());
    let names = index.lines().filter(is_plain).chain([REPORT_INDEX]);
    let files: Vec<_> = names.map(|name| inner.join(name)).collect();
    [page].into_iter().chain(files)
}

/// The files besides the manifest that a run or a search replaces in `folder`.
pub(crate) fn replaced_files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let files = [STUDY_FILE, SOLUTION_FILE].map(|name| folder.join(name));
    files
        .into_iter()
        .chain(Table::ALL.map(|table| table.path(folder)))
}
