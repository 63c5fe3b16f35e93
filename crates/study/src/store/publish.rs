//! Giving new tables their names, and recording them in the manifest.

use std::time::SystemTime;

use rayon::prelude::*;

use super::{
    Completion, Folder, ScenarioRecord, TablesRecord,
    archive::{
        archive_name, archive_path, derived_files, has_tables, move_tables, remove_empty_folders,
        remove_files,
    },
};
use crate::{
    Result,
    layout::Table,
    support::{Draft, hash_file},
};

/// Tables that are written and do not have their names yet.
pub(crate) struct DraftTables {
    /// Each of [`Table::ALL`], with its hash.
    pub files: Vec<(Draft, String)>,
    pub complete: bool,
    pub scenarios: Vec<ScenarioRecord>,
}

impl Folder {
    /// Whether its tables have more than new ones would, because saved fits have been lost.
    pub fn has_greater_tables(&self, completion: &Completion) -> bool {
        let lost = |old: &TablesRecord| {
            let mut pairs = old.scenarios.iter().zip(&completion.scenarios);
            old.complete || pairs.any(|(old, now)| old.replications > now.replications())
        };
        !completion.is_complete() && self.manifest.tables.as_ref().is_some_and(lost)
    }

    /// Puts `tables` in place of the folder's. No row of the old ones is lost.
    pub fn publish(&mut self, tables: DraftTables) -> Result<()> {
        Draft::remove_abandoned(&self.path);
        let (mut drafts, hashes): (Vec<_>, Vec<_>) = tables.files.into_iter().unzip();
        let new = TablesRecord {
            complete: tables.complete,
            written: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            hashes: Table::ALL.into_iter().zip(hashes).collect(),
            parts: Some(self.sound_blocks()),
            scenarios: tables.scenarios.into(),
        };
        if let Some(name) = self
            .manifest
            .set_aside
            .last()
            .filter(|_| !has_tables(&self.path))
        {
            let archive = archive_path(&self.path, name);
            (drafts.iter().zip(Table::ALL))
                .for_each(|(draft, table)| draft.copy_mode(&table.path(&archive)));
        }
        let mut manifest = self.manifest.clone();
        let mut set_aside = Vec::new();
        if new.complete {
            manifest.redo.unfinished.clear();
            set_aside = std::mem::take(&mut manifest.set_aside);
        }
        manifest.tables = Some(new);
        let (synced, manifest_draft) = rayon::join(
            || drafts.par_iter_mut().try_for_each(Draft::sync),
            || {
                manifest
                    .draft(&self.path)
                    .and_then(|mut draft| draft.sync().map(|()| draft))
            },
        );
        let manifest_draft = synced.and(manifest_draft)?;
        self.ensure_unchanged()?;

        let new = manifest.tables.as_ref().expect("it was just set");
        self.make_room(new)?;
        drafts
            .into_iter()
            .chain([manifest_draft])
            .try_for_each(Draft::commit)?;
        for name in set_aside {
            let archive = archive_path(&self.path, &name);
            self.archives.retain(|known| *known != archive);
            if !self.absorb(new, &name)? {
                self.archives.push(archive);
            }
        }
        self.manifest = manifest;
        Ok(())
    }

    /// Archives the present tables unless `new` has all their rows, and leaves no report of them.
    fn make_room(&mut self, new: &TablesRecord) -> Result<()> {
        let manifest = Some(&self.manifest).filter(|manifest| manifest.tables.is_some());
        let name = match &self.manifest.tables {
            Some(old) if old.hashes == new.hashes => return Ok(()),
            Some(old) if self.contains(new, &self.manifest, old) || !has_tables(&self.path) => {
                remove_files(derived_files(&self.path))?;
                remove_empty_folders(&self.path);
                return Ok(());
            }
            Some(_) => archive_name(&self.manifest),
            None if !has_tables(&self.path) => return Ok(()),
            // The manifest was lost, or its process was killed before writing it.
            None => {
                let hash = hash_file(&Table::Estimates.path(&self.path))
                    .unwrap_or_else(|_| "0".repeat(16));
                if new.hashes.get(&Table::Estimates) == Some(&hash) {
                    return remove_files(derived_files(&self.path));
                }
                format!("unrecorded-{}", &hash[..16])
            }
        };
        let archive = archive_path(&self.path, &name);
        move_tables(&self.path, manifest, &archive)?;
        self.archives.push(archive);
        Ok(())
    }
}
