//! `earlier/`: tables that gave way to others, each set a results folder of its own.
//!
//! Tables leave a folder as soon as its manifest stops describing them, and their report goes
//! with them. An archive is removed only when later tables are known to have all its rows.

use std::{
    collections::{BTreeMap, HashMap},
    fs, io,
    path::{Path, PathBuf},
};

use super::{Folder, Manifest, TablesRecord, folder::keys_of};
use crate::{
    Error, Result,
    layout::{
        ARCHIVES_FOLDER, MANIFEST_FILE, SOLUTION_FILE, STUDY_FILE, Table, report_files,
        report_places,
    },
    support::Draft,
};

pub(super) fn archive_path(folder: &Path, name: &str) -> PathBuf {
    folder.join(ARCHIVES_FOLDER).join(name)
}

pub(super) fn has_tables(folder: &Path) -> bool {
    Table::ALL.iter().any(|table| table.path(folder).exists())
}

/// What is made from a folder's tables, and is out of date once they change.
pub(super) fn derived_files(folder: &Path) -> Vec<PathBuf> {
    report_files(folder)
        .chain([folder.join(SOLUTION_FILE)])
        .collect()
}

/// The same in every process that archives these tables.
pub(super) fn archive_name(manifest: &Manifest) -> String {
    let written = manifest.tables.as_ref().map(|tables| &tables.written);
    let words = written.into_iter().chain(manifest.history.last());
    let words = words.map(|text| text.replace(|c: char| !c.is_ascii_alphanumeric(), ""));
    words.collect::<Vec<_>>().join("-")
}

/// Moves the tables of `folder`, which `manifest` describes if there is one, to `archive`.
pub(super) fn move_tables(
    folder: &Path,
    manifest: Option<&Manifest>,
    archive: &Path,
) -> Result<()> {
    fs::create_dir_all(archive).map_err(Error::io("create", archive))?;
    if let Some(manifest) = manifest.filter(|_| !archive.join(MANIFEST_FILE).exists()) {
        // The study file in the folder may be the one being run, so it stays.
        if let Ok(text) = fs::read(folder.join(STUDY_FILE)) {
            Draft::write_file(&archive.join(STUDY_FILE), &text)?;
        }
        manifest.write(archive)?;
    }
    let tables = Table::ALL.map(|table| table.path(folder));
    for from in derived_files(folder)
        .into_iter()
        .chain(tables)
        .filter(|file| file.exists())
    {
        let to = archive.join(from.strip_prefix(folder).unwrap_or(&from));
        match fs::create_dir_all(to.with_file_name("")).and_then(|()| fs::rename(&from, &to)) {
            // Another shard was quicker.
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            moved => moved.map_err(Error::io("move", &from))?,
        }
    }
    remove_empty_folders(folder);
    Ok(())
}

pub(super) fn remove_files(files: impl IntoIterator<Item = PathBuf>) -> Result<()> {
    let mut files = files.into_iter().filter(|file| file.exists());
    files.try_for_each(|file| fs::remove_file(&file).map_err(Error::io("remove", &file)))
}

/// Those of the report and of the archives, unless the user keeps files in them.
pub(super) fn remove_empty_folders(folder: &Path) {
    let [_, report] = report_places(folder);
    for inner in [report, archive_path(folder, "")] {
        let _ = fs::remove_dir(inner);
    }
}

impl Folder {
    /// The number of sound blocks in each part that has any, by its name.
    pub(super) fn sound_blocks(&self) -> BTreeMap<String, usize> {
        let parts = self.store.parts.iter().filter(|part| part.blocks > 0);
        let named = parts
            .filter_map(|part| Some((part.path.file_name()?.to_str()?.to_owned(), part.blocks)));
        named.collect()
    }

    /// Whether `new` tables have every row of `old` ones, which `manifest` describes. Fits that
    /// were lost and made again need not be the same, so the parts must be those of then.
    pub(super) fn contains(
        &self,
        new: &TablesRecord,
        manifest: &Manifest,
        old: &TablesRecord,
    ) -> bool {
        let is_same = |table| old.hashes.get(&table) == new.hashes.get(&table);
        if is_same(Table::Estimates) && is_same(Table::Diagnostics) {
            return true;
        }
        let parts = old.parts.as_ref().zip(new.parts.as_ref());
        if !parts.is_some_and(|(old, new)| {
            old.iter()
                .all(|(name, blocks)| new.get(name) >= Some(blocks))
        }) {
            return false;
        }
        let scenarios = self.manifest.study.scenarios.iter().zip(&*new.scenarios);
        let replications: HashMap<_, _> = scenarios
            .flat_map(|(scenario, record)| {
                self.keys(scenario).iter().map(move |key| (*key, record))
            })
            .collect();
        let mut old = keys_of(&manifest.study, &manifest.redo)
            .into_iter()
            .zip(&*old.scenarios);
        old.all(|(keys, old)| {
            keys.iter().all(|key| {
                // Which replications a partial table has is known only within one study.
                let reach = if new.complete && old.replications < old.wanted {
                    old.wanted
                } else {
                    old.replications
                };
                replications
                    .get(key)
                    .is_some_and(|new| new.replications >= reach)
            })
        })
    }

    /// Removes the archive `name` if `new` tables have all its rows, and says whether it is gone.
    pub(super) fn absorb(&self, new: &TablesRecord, name: &str) -> Result<bool> {
        let archive = archive_path(&self.path, name);
        let is_plain =
            name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') && !name.is_empty();
        let manifest = Manifest::read(&archive).ok().flatten().filter(|_| is_plain);
        let is_contained = manifest.is_some_and(|manifest| {
            (manifest.tables.as_ref()).is_some_and(|old| self.contains(new, &manifest, old))
        });
        if is_contained {
            let tables = Table::ALL.map(|table| table.path(&archive));
            let notes = [STUDY_FILE, MANIFEST_FILE].map(|name| archive.join(name));
            remove_files(
                derived_files(&archive)
                    .into_iter()
                    .chain(tables)
                    .chain(notes),
            )?;
            remove_empty_folders(&archive);
            let _ = fs::remove_dir(&archive);
            remove_empty_folders(&self.path);
        }
        Ok(is_contained || !archive.exists())
    }
}
