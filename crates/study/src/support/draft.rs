//! Files that appear whole or not at all.

use std::{
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
    time::Duration,
};

use tempfile::NamedTempFile;

use crate::{Error, Result};

/// How the name of a [`Draft`] starts.
const DRAFT_PREFIX: &str = ".survmc-draft-";
/// A draft that has not grown for this long has no writer.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);

/// A file written under a temporary name beside its own, and removed unless it is committed.
pub struct Draft {
    path: PathBuf,
    /// Where `path` leads.
    target: PathBuf,
    file: NamedTempFile,
    /// Whether the disk has all that was written.
    is_synced: bool,
}

impl Draft {
    /// Starts the file that will be `path`, with the mode and group of any that it replaces.
    pub fn new(path: &Path) -> Result<Self> {
        // Renaming would replace a link or a device, not write to it.
        let old = path.metadata().ok();
        let target = old.as_ref().and_then(|_| path.canonicalize().ok());
        if old.is_some() && !target.as_ref().is_some_and(|target| target.is_file()) {
            return Err(Error::input(format!(
                "cannot write {}: it is not a plain file",
                path.display()
            )));
        }
        let target = target.unwrap_or_else(|| path.to_owned());
        let folder = target.parent().unwrap_or(Path::new(""));
        let mode = old.map_or(0o666, |old| old.mode() & 0o777);
        let file = (tempfile::Builder::new().prefix(DRAFT_PREFIX))
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(folder)
            .map_err(|cause| Error::io("write", path)(cause.kind().into()))?;
        let path = path.to_owned();
        let draft = Self {
            path,
            target,
            file,
            is_synced: false,
        };
        // The umask has narrowed the mode.
        draft.copy_mode(&draft.target);
        Ok(draft)
    }

    /// Gives the file the mode and group of `model`, if there is such a file.
    pub(crate) fn copy_mode(&self, model: &Path) {
        // Some file systems have neither groups nor modes.
        if let Ok(model) = model.metadata() {
            let _ = fchown(&self.file, None, Some(model.gid()));
            let _ =
                (self.file.as_file()).set_permissions(Permissions::from_mode(model.mode() & 0o777));
        }
    }

    /// Writes a whole file at once, unless it already holds these bytes.
    pub fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
        if path.is_file() && fs::read(path).is_ok_and(|old| old == bytes) {
            return Ok(());
        }
        let mut draft = Self::new(path)?;
        draft.write_all(bytes).map_err(Error::io("write", path))?;
        draft.commit()
    }

    /// Removes the drafts that killed processes left in `folder`, as far as it can.
    pub(crate) fn remove_abandoned(folder: &Path) {
        for file in fs::read_dir(folder).into_iter().flatten().flatten() {
            if !file.file_name().to_string_lossy().starts_with(DRAFT_PREFIX) {
                continue;
            }
            let modified = file.metadata().and_then(|file| file.modified());
            let age = modified.ok().and_then(|time| time.elapsed().ok());
            if age.is_some_and(|age| age > ABANDONED_AFTER) {
                let _ = fs::remove_file(file.path());
            }
        }
    }

    /// Waits until the disk has what was written.
    pub(crate) fn sync(&mut self) -> Result<()> {
        if !self.is_synced {
            (self.file.as_file().sync_data()).map_err(Error::io("write", &self.path))?;
            self.is_synced = true;
        }
        Ok(())
    }

    /// Waits for the disk, then gives the file its name.
    pub fn commit(mut self) -> Result<()> {
        self.sync()?;
        let failed = Error::io("write", &self.path);
        let renamed = self.file.persist(&self.target);
        renamed.map(drop).map_err(|refusal| failed(refusal.error))
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.is_synced = false;
        self.file.as_file_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
