//! A results folder: its manifest, and the keys under which its study's fits are stored.

use std::{
    ops::Range,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use rayon::prelude::*;

use super::{Key, Manifest, PartWriter, Reading, Redo, Shard, Store, block::digest};
use crate::{
    Error, Result,
    layout::{MANIFEST_FILE, PARTS_FOLDER},
    plan::{Outline, Scenario},
};

/// The stored fits of the scenarios that are in memory together, unless one alone is larger.
const WAVE_BYTES: u64 = 128 << 20;

/// A file's inode, size and time of writing.
type FileIdentity = (u64, u64, i64, i64);

/// A results folder with its manifest and the index of its parts.
pub(crate) struct Folder {
    pub path: PathBuf,
    pub manifest: Manifest,
    pub store: Store,
    /// The folders in `earlier/` that hold tables which this process or its study displaced.
    pub archives: Vec<PathBuf>,
    keys: Vec<Vec<Key>>,
    /// Tells the manifest that this process wrote from any other.
    own_manifest: Option<FileIdentity>,
}

impl Folder {
    /// Opens a folder as it is. It runs nothing that the folder names.
    pub fn open(path: &Path, reading: Reading) -> Result<Self> {
        let (manifest, store) = rayon::join(
            || Manifest::require(path),
            || Store::open(&path.join(PARTS_FOLDER), reading),
        );
        Ok(Self::new(path, manifest?, store?))
    }

    pub(super) fn new(path: &Path, manifest: Manifest, store: Store) -> Self {
        Self {
            path: path.to_owned(),
            keys: keys_of(&manifest.study, &manifest.redo),
            manifest,
            store,
            archives: Vec::new(),
            own_manifest: None,
        }
    }

    /// The keys of a scenario: that of its data sets' diagnostics, then one for each analysis.
    pub fn keys(&self, scenario: &Scenario) -> &[Key] {
        &self.keys[scenario.number - 1]
    }

    pub(super) fn all_keys(&self) -> impl Iterator<Item = Key> {
        self.keys.iter().flatten().copied()
    }

    /// The stored size of a scenario.
    pub fn bytes(&self, scenario: &Scenario) -> u64 {
        let keys = self.keys(scenario).iter();
        keys.map(|key| self.store.bytes(*key)).sum()
    }

    /// Splits the scenarios' positions into runs that fit in memory together.
    pub fn waves(&self) -> Vec<Range<usize>> {
        let (mut waves, mut bytes) = (Vec::<Range<usize>>::new(), 0);
        let scenarios = self.manifest.study.scenarios.par_iter();
        let sizes: Vec<_> = scenarios.map(|scenario| self.bytes(scenario)).collect();
        for (at, own) in sizes.into_iter().enumerate() {
            match waves.last_mut().filter(|_| bytes + own <= WAVE_BYTES) {
                Some(wave) => (wave.end, bytes) = (at + 1, bytes + own),
                None => {
                    waves.push(at..at + 1);
                    bytes = own;
                }
            }
        }
        waves
    }

    /// Stands for the fits that the study asks for.
    pub fn identity(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&self.manifest.study.replications.to_le_bytes());
        let scenarios = self.manifest.study.scenarios.iter();
        for own in scenarios.filter_map(|scenario| scenario.replications) {
            hasher.update(&own.to_le_bytes());
        }
        // One long input is hashed many times faster than its pieces.
        hasher.update(Vec::from_iter(self.all_keys().map(|key| key.0)).as_flattened());
        hasher.finalize().to_hex()[..16].to_owned()
    }

    /// Starts this process's part.
    pub fn start_part(&mut self, shard: Option<Shard>, threads: usize) -> Result<PartWriter> {
        let ended = self
            .store
            .parts
            .iter()
            .filter(|part| part.start.is_some() && !part.running);
        ended.for_each(|part| part.remove_lock());
        let study = (self.identity(), self.manifest.redo.clone());
        let (writer, part) =
            PartWriter::create(&self.path.join(PARTS_FOLDER), shard, study, threads)?;
        self.store.parts.push(part);
        Ok(writer)
    }

    /// Saves the manifest, unless another process has given the folder a different study.
    pub fn save_manifest(&self) -> Result<()> {
        self.ensure_unchanged()?;
        self.manifest.write(&self.path)
    }

    fn manifest_identity(&self) -> Option<FileIdentity> {
        let file = self.path.join(MANIFEST_FILE).metadata().ok()?;
        Some((file.ino(), file.size(), file.mtime(), file.mtime_nsec()))
    }

    /// Spares [`ensure_unchanged`](Self::ensure_unchanged) reading what was just written.
    pub(super) fn note_own_manifest(&mut self) {
        self.own_manifest = self.manifest_identity();
    }

    pub fn ensure_unchanged(&self) -> Result<()> {
        let is_own = self.own_manifest.is_some() && self.own_manifest == self.manifest_identity();
        if is_own || Manifest::history(&self.path)?.last() == self.manifest.history.last() {
            return Ok(());
        }
        Err(Error::input(format!(
            "another command changed the study in {} meanwhile. No fit is lost: run the study \
             that you want again",
            self.path.display()
        )))
    }
}

/// [`Folder::keys`] for each scenario. Every stored fit depends on these staying as they are.
pub(super) fn keys_of(study: &Outline, redo: &Redo) -> Vec<Vec<Key>> {
    let keys = study.scenarios.par_iter().map(|scenario| {
        let data = format!("{} {}", scenario.fingerprint, redo.all);
        let analyses = scenario.analyses.iter().map(|analysis| {
            let redone = redo.methods.get(&study.methods[analysis.method].name);
            format!("{data} {} {}", analysis.fingerprint, redone.unwrap_or(&0))
        });
        let texts = [data.clone()].into_iter().chain(analyses);
        texts.map(|text| Key(digest(text.as_bytes()))).collect()
    });
    keys.collect()
}
