//! A file or folder that a user's function depends on.

use std::{
    fs::{self, File, Metadata},
    io::{self, Read},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use super::digest::{IGNORED, digest, shorten};

/// What running a study leaves beside it: logs, Slurm's output, backups and R's stray plots.
const LITTER: [&str; 4] = [".log", ".out", "~", "Rplots.pdf"];

/// Folders of installed packages, which count as they are loaded.
const LIBRARIES: [&str; 3] = ["renv/library", "renv/staging", "packrat/lib"];

/// The keys that a results folder's manifest starts with, and how far in they are.
const MANIFEST_KEYS: [&str; 3] = ["\"format\":", "\"version\":", "\"machine\":"];
const MANIFEST_HEAD_BYTES: u64 = 200;

#[derive(Clone, Debug)]
pub(crate) struct Dependency {
    path: PathBuf,
    /// The study file, if this is a folder that holds it, as `depends = ["."]` is. Much in such a
    /// folder changes though the code does not.
    study: Option<PathBuf>,
}

impl Dependency {
    /// `path` with all that is in it.
    pub fn whole(path: PathBuf) -> Self {
        Self { path, study: None }
    }

    /// `path` as the file `study` names it.
    pub fn of_study(study: &Path, path: &Path) -> io::Result<Self> {
        let folder = folder_of(study).canonicalize()?;
        let path = folder.join(path);
        let real = path.canonicalize()?;
        Ok(match folder.starts_with(&real) {
            true => Self {
                path: real,
                study: Some(folder.join(study.file_name().unwrap_or_default())),
            },
            false => Self::whole(path),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The files and folders that count, through links, each folder before its contents.
    pub fn entries(&self) -> io::Result<Vec<(PathBuf, Metadata)>> {
        let mut entries = Vec::new();
        self.list(self.path.clone(), &mut Vec::new(), &mut entries)?;
        Ok(entries)
    }

    pub fn digest(&self) -> io::Result<String> {
        if self.study.is_none() {
            return digest(&[&self.path]);
        }
        // Only files count, since `results` is an empty folder once its own are left out.
        let mut hasher = blake3::Hasher::new();
        for (path, about) in self.entries()? {
            if let (true, Ok(name)) = (about.is_file(), path.strip_prefix(&self.path)) {
                hasher.update(name.as_os_str().as_bytes()).update(&[0]);
                hasher.update(digest(&[&path])?.as_bytes());
            }
        }
        Ok(shorten(&hasher))
    }

    fn list(
        &self,
        path: PathBuf,
        above: &mut Vec<(u64, u64)>,
        entries: &mut Vec<(PathBuf, Metadata)>,
    ) -> io::Result<()> {
        let about = fs::metadata(&path)?;
        let identity = (about.dev(), about.ino());
        if about.is_file() {
            entries.push((path, about));
        } else if about.is_dir() && !above.contains(&identity) {
            let inside = fs::read_dir(&path)?.map(|entry| Ok(entry?.path()));
            let mut inside = inside.collect::<io::Result<Vec<_>>>()?;
            inside.retain(|path| path.exists() && self.counts(path));
            inside.sort();
            entries.push((path, about));
            above.push(identity);
            for path in inside {
                self.list(path, above, entries)?;
            }
            above.pop();
        }
        Ok(())
    }

    fn counts(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_no_code = |study: &PathBuf| {
            path == study
                || name.starts_with('.')
                || LITTER.iter().any(|ending| name.ends_with(ending))
                || LIBRARIES.iter().any(|library| path.ends_with(library))
                || path.join("pyvenv.cfg").exists()
                || is_results_folder(path)
        };
        !IGNORED.contains(&&*name) && !self.study.as_ref().is_some_and(is_no_code)
    }
}

/// Whether a path that the file `study` names still has the digest that it was planned with.
pub(crate) fn is_unchanged(study: &Path, path: &str, planned: &str) -> bool {
    let now = Dependency::of_study(study, path.as_ref()).and_then(|found| found.digest());
    now.is_ok_and(|now| now == planned)
}

/// The folder that a study file's paths are relative to.
pub(crate) fn folder_of(study: &Path) -> PathBuf {
    Path::new(".").join(study.parent().unwrap_or(Path::new("")))
}

fn is_results_folder(path: &Path) -> bool {
    let mut head = Vec::new();
    let manifest = File::open(path.join(crate::layout::MANIFEST_FILE));
    let read = manifest.and_then(|file| file.take(MANIFEST_HEAD_BYTES).read_to_end(&mut head));
    let head = String::from_utf8_lossy(&head);
    read.is_ok() && MANIFEST_KEYS.iter().all(|key| head.contains(key))
}
