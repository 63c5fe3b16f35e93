//! What a function's results depend on: the files that it reads, its interpreter and its packages.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Mutex,
    time::SystemTime,
};

use survmc_core::FitError;

use super::{dependency::Dependency, digest::digest, message::Reply, watch::Watch};
use crate::support::lock;

/// A digest of each interpreter and package that a user's functions have loaded, by name.
pub(crate) type Loaded = BTreeMap<String, String>;

/// The interpreter's name in a [`Loaded`], where its version stands for a digest.
pub(super) const INTERPRETER: &str = "the interpreter";

/// What all the workers of one function have reported.
pub(super) struct Provenance {
    /// The folder that their paths are relative to.
    folder: PathBuf,
    watch: Watch,
    loaded: Mutex<Loaded>,
    /// What a worker would load now, for names that were asked about.
    located: Mutex<Loaded>,
}

impl Provenance {
    /// `watch` has the files that the study file names.
    pub fn new(folder: &Path, watch: Watch) -> Self {
        Self {
            folder: folder.to_owned(),
            watch,
            loaded: Mutex::default(),
            located: Mutex::default(),
        }
    }

    /// The interpreter and packages that have been loaded so far.
    pub fn loaded(&self) -> Loaded {
        lock(&self.loaded).clone()
    }

    /// Adds to those, unless another worker loaded something else by the same name.
    pub fn note(&self, digests: Loaded) -> Result<(), FitError> {
        let mut loaded = lock(&self.loaded);
        for (name, digest) in digests {
            if *loaded.entry(name.clone()).or_insert_with(|| digest.clone()) != digest {
                return Err(changed_meanwhile(&name));
            }
        }
        Ok(())
    }

    /// The digest of each name in a reply of names and paths.
    pub fn digests(&self, reply: Reply) -> Result<Loaded, FitError> {
        let mut paths = BTreeMap::<String, Vec<PathBuf>>::new();
        for (name, path) in reply.pairs() {
            let path = self.folder.join(path);
            paths.entry(name).or_default().push(path);
        }
        let digests = paths.into_iter().map(|(name, paths)| match digest(&paths) {
            Ok(digest) => Ok((name, digest)),
            Err(error) => Err(unreadable(&name, &error)),
        });
        digests.collect()
    }

    /// Watches a file or folder from now on, and returns when it was last written.
    pub fn watch(&self, path: &str) -> Result<SystemTime, FitError> {
        let added = self.watch.add(Dependency::whole(self.folder.join(path)));
        Ok(added.map_err(|error| unreadable(path, &error))?.1)
    }

    /// See [`Watch::rewrites`].
    pub fn rewrites(&self) -> Result<u64, FitError> {
        self.watch.rewrites().map_err(|path| {
            let folder = self.folder.canonicalize().unwrap_or_default();
            changed_meanwhile(&path.strip_prefix(folder).unwrap_or(&path).to_string_lossy())
        })
    }

    /// Says which of these names would no longer load with its digest. `locate` finds those that
    /// no worker has loaded.
    pub fn first_change(
        &self,
        earlier: &[(&str, &str)],
        locate: impl FnOnce(&[&str]) -> Result<Loaded, FitError>,
    ) -> Result<Option<String>, FitError> {
        let (loaded, mut located) = (self.loaded(), lock(&self.located));
        // What was not found is sought again: once run, the function may have shown where it looks.
        let unknown = |name: &&str| !loaded.contains_key(*name) && !located.contains_key(*name);
        let unknown: Vec<_> = earlier
            .iter()
            .map(|(name, _)| *name)
            .filter(unknown)
            .collect();
        if !unknown.is_empty() {
            located.extend(locate(&unknown)?);
        }
        Ok(earlier.iter().find_map(|&(name, before)| {
            match loaded.get(name).or(located.get(name)) {
                None => Some(format!("{name} is no longer there")),
                Some(now) if now == before => None,
                Some(now) if name == INTERPRETER => {
                    Some(format!("{name} was {before} and is now {now}"))
                }
                Some(_) => Some(format!("{name} has changed")),
            }
        }))
    }
}

fn unreadable(name: &str, error: &std::io::Error) -> FitError {
    FitError::System(format!("cannot read {name}: {error}"))
}

fn changed_meanwhile(name: &str) -> FitError {
    FitError::Setup(format!(
        "{name} changed while the study ran, and no fit made since is kept. Put it back and \
         resume, or run again to be told what to redo"
    ))
}
