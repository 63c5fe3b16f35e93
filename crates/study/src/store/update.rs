//! Handing a results folder from one version of a study to the next.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    FORMAT, Folder, Machine, Manifest, Reading, Redo, Shard, Store,
    archive::{archive_name, archive_path, has_tables, move_tables},
    changes::Changes,
};
use crate::{
    Error, Result,
    layout::{PARTS_FOLDER, STUDY_FILE, replaced_files},
    plan::Plan,
    replicate::OwnCode,
    support::{Draft, quoted},
};

/// Stands for `--redo-all` in [`Redo::unfinished`].
const EVERYTHING: &str = "*";

/// Leave to set stored fits aside.
#[derive(Clone, Debug, Default)]
pub struct Redoing {
    /// The methods, or tables of methods, to fit afresh.
    pub methods: Vec<String>,
    /// Whether to fit everything afresh.
    pub all: bool,
}

/// Who wants a folder, and for what.
#[derive(Clone, Default)]
pub(crate) struct FolderRequest {
    pub arguments: Vec<String>,
    /// The shard that this process runs.
    pub shard: Option<Shard>,
    /// The number of shards that the study is split into.
    pub shards: Option<u32>,
    pub redoing: Redoing,
    /// A queued job, which may not change what the folder's study is.
    pub queued: bool,
    /// The fits will be made with other interpreters than this process would find.
    pub elsewhere: bool,
}

/// A folder about to take a study.
pub(crate) struct FolderUpdate {
    pub folder: Folder,
    /// The methods whose unfinished redo goes on.
    pub resumed_redos: Vec<String>,
    earlier: Option<Manifest>,
    /// The study file's path and text, unless they are a queued job's copy.
    source: Option<(PathBuf, String)>,
}

impl FolderUpdate {
    /// Works out what the folder at `path` becomes when it takes `plan` as its study, and refuses
    /// if stored fits would be set aside unasked. It writes nothing.
    pub fn prepare(path: &Path, plan: &Plan, request: FolderRequest) -> Result<Self> {
        let (found, store) = inspect(path, plan, &request)?;
        let is_new = found.is_none();
        let manifest = found.unwrap_or_else(|| first_manifest(plan, &store));
        let mut folder = Folder::new(path, manifest, store);
        let changes = Changes::find(&folder, plan, &request)?;
        let (redo, resumed_redos) = redo_counts(&folder, plan, &request.redoing, changes)?;

        let old_identity = folder.identity();
        let mut earlier = folder.manifest.clone();
        let is_same = Arc::ptr_eq(&earlier.study, &plan.outline) || earlier.study == plan.outline;
        if is_same {
            (earlier.study, folder.manifest.study) = (plan.outline.clone(), plan.outline.clone());
        }
        if !is_same || earlier.redo != redo {
            let manifest = Manifest {
                format: FORMAT,
                version: env!("CARGO_PKG_VERSION").to_owned(),
                machine: Machine::this(),
                redo,
                wanted: Vec::new(),
                study: plan.outline.clone(),
                tables: None,
                ..earlier.clone()
            };
            folder = Folder::new(path, manifest, folder.store);
        }
        let identity = folder.identity();
        if request.queued {
            if is_new || identity != old_identity {
                return Err(Error::input(format!(
                    "the study in {} is no longer the one that this job was submitted for",
                    path.display()
                )));
            }
            folder = Folder::new(path, earlier.clone(), folder.store);
        } else {
            let manifest = &mut folder.manifest;
            (manifest.arguments, manifest.shards) = (request.arguments, request.shards);
            manifest.submitted_with = None;
            if manifest.history.last() != Some(&identity) {
                manifest.history.push(identity);
            }
        }
        Ok(Self {
            folder,
            resumed_redos,
            earlier: (!is_new).then_some(earlier),
            source: (!request.queued).then(|| (plan.path.clone(), plan.text.clone())),
        })
    }

    /// Whether the folder held a study that asks for other fits, or split it differently.
    pub fn changes_work(&self) -> bool {
        let new = &self.folder.manifest;
        (self.earlier.as_ref())
            .is_some_and(|old| (&old.history, old.shards) != (&new.history, new.shards))
    }

    /// Writes the manifest and the study file, and archives the tables of any other study.
    pub fn commit(self) -> Result<Folder> {
        let (mut folder, earlier) = (self.folder, self.earlier);
        let path = &folder.path.clone();
        fs::create_dir_all(path).map_err(Error::io("create", path))?;
        let Some((study_path, text)) = self.source else {
            return Ok(folder);
        };
        folder.manifest.study_path = way_between(path, &study_path);
        let outgoing = (earlier.as_ref())
            .filter(|old| old.tables.is_some() && folder.manifest.tables.is_none());
        folder.manifest.set_aside.extend(outgoing.map(archive_name));
        if earlier.as_ref() != Some(&folder.manifest) {
            let draft = folder.manifest.draft(path)?;
            if let Some(old) = outgoing.filter(|_| has_tables(path)) {
                let archive = archive_path(path, &archive_name(old));
                move_tables(path, Some(old), &archive)?;
                folder.archives.push(archive);
            }
            draft.commit()?;
            folder.note_own_manifest();
        }
        Draft::write_file(&path.join(STUDY_FILE), text.as_bytes())?;
        Ok(folder)
    }
}

/// The relative path that leads from `folder` to `file`, if JSON can hold it.
fn way_between(folder: &Path, file: &Path) -> Option<PathBuf> {
    // A study's own paths start from the folder that it was named in, even if it is a link.
    let home = file.with_file_name(".").canonicalize().ok()?;
    let (from, to) = (folder.canonicalize().ok()?, home.join(file.file_name()?));
    let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
    let up = from.iter().skip(shared).map(|_| "..".as_ref());
    let way: PathBuf = up.chain(to.iter().skip(shared)).collect();
    (to.is_file() && way.to_str().is_some()).then_some(way)
}

/// Reads what is at `path`, and refuses a folder that is someone else's or in use.
fn inspect(path: &Path, plan: &Plan, request: &FolderRequest) -> Result<(Option<Manifest>, Store)> {
    let reading = (request.shard).map_or(Reading::Everything, |shard| Reading::Shard {
        shard,
        peer_indexes: OwnCode(plan).is_used(),
    });
    // Looked for first, because a process starting beside this one writes its manifest first.
    let in_the_way = replaced_files(path).find(|file| file.exists());
    let (found, store) = rayon::join(
        || Manifest::read(path),
        || Store::open(&path.join(PARTS_FOLDER), reading),
    );
    let (found, store) = (found?, store?);
    if let Some(file) = in_the_way.filter(|_| found.is_none() && store.parts.is_empty()) {
        return Err(Error::input(format!(
            "{} exists, but its folder is not a results folder of survmc. Choose another \
             with --out",
            file.display()
        )));
    }
    if (store.parts.iter()).any(|part| part.locked && part.shard == request.shard) {
        let what = (request.shard).map_or("this study".into(), |shard| format!("shard {shard}"));
        return Err(Error::input(format!(
            "another process is running {what} in {0}. Wait for it or stop it; \
             `survmc status {0}` shows its progress",
            quoted(path)
        )));
    }
    Ok((found, store))
}

fn first_manifest(plan: &Plan, store: &Store) -> Manifest {
    // Parts that have lost their manifest must not bring back fits that were set aside.
    let mut redo = Redo::default();
    for start in store.parts.iter().filter_map(|part| part.start.as_ref()) {
        redo.all = redo.all.max(start.redo.all);
        for (name, count) in &start.redo.methods {
            let most = redo.methods.entry(name.clone()).or_default();
            *most = (*count).max(*most);
        }
    }
    Manifest {
        format: FORMAT,
        version: env!("CARGO_PKG_VERSION").to_owned(),
        machine: Machine::this(),
        arguments: Vec::new(),
        study_path: None,
        set_aside: Vec::new(),
        shards: None,
        submitted_with: None,
        redo,
        history: Vec::new(),
        wanted: Vec::new(),
        tables: None,
        study: plan.outline.clone(),
    }
}

/// Applies `--redo`, and refuses any change that it does not cover. Also returns what was being
/// redone already.
fn redo_counts(
    old: &Folder,
    plan: &Plan,
    asked: &Redoing,
    mut changes: Changes,
) -> Result<(Redo, Vec<String>)> {
    let mut redo = old.manifest.redo.clone();
    let mut resumed = Vec::new();
    let mut starts = |name: &str, changed: bool| {
        let starts = redo.unfinished.insert(name.to_owned()) || changed;
        if !starts {
            resumed.push(
                if name == EVERYTHING {
                    "everything"
                } else {
                    name
                }
                .to_owned(),
            );
        }
        starts
    };
    if asked.all {
        let changes = std::mem::take(&mut changes);
        let changed = !changes.data.is_empty() || !changes.methods.is_empty();
        redo.all += u32::from(starts(EVERYTHING, changed));
    }
    for name in &asked.methods {
        let named = (plan.methods.iter()).filter(|each| [&each.name, &each.table].contains(&name));
        if named.clone().next().is_none() {
            let names: Vec<_> = plan.methods.iter().map(|each| &*each.name).collect();
            let names = names.join(", ");
            return Err(Error::input(format!(
                "--redo: the study has no method `{name}`; it has {names}"
            )));
        }
        for method in named {
            if starts(&method.name, changes.methods.remove(&method.name).is_some()) {
                *redo.methods.entry(method.name.clone()).or_default() += 1;
            }
        }
    }
    match changes.refusal(&old.path) {
        Some(message) => Err(Error::input(message)),
        None => Ok((redo, resumed)),
    }
}
