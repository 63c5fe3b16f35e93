//! Putting a report on disk.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use rayon::prelude::*;

use crate::{
    Error, Result,
    layout::{REPORT_INDEX, report_files, report_places},
    support::Draft,
};

/// A file's name in the report's folder, and its text.
pub(super) type File = (String, String);

/// Returns the page's path.
pub(super) fn save(folder: &Path, html: &str, mut files: Vec<File>) -> Result<PathBuf> {
    let [page, inner] = report_places(folder);
    fs::create_dir_all(&inner).map_err(Error::io("create", &inner))?;
    let index = files.iter().flat_map(|(name, _)| [name, "\n"]).collect();
    files.push((REPORT_INDEX.into(), index));
    let mut files: HashMap<_, _> = (files.iter())
        .map(|(name, text)| (inner.join(name), text.as_str()))
        .collect();
    files.insert(page.clone(), html);
    // A figure of a parameter that the study no longer has must not pass for a current one.
    for stale in report_files(folder).filter(|path| !files.contains_key(path) && path.exists()) {
        fs::remove_file(&stale).map_err(Error::io("remove", &stale))?;
    }
    (files.par_iter()).try_for_each(|(path, text)| Draft::write_file(path, text.as_bytes()))?;
    Ok(page)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_report_removes_only_what_an_old_one_wrote() {
        let folder = tempfile::tempdir().unwrap();
        let inner = folder.path().join(crate::layout::REPORT_FOLDER);
        let file = |name: &str| (name.to_owned(), String::new());
        save(folder.path(), "", vec![file("old.svg"), file("kept.svg")]).unwrap();
        fs::write(inner.join("notes.svg"), "mine").unwrap();
        save(folder.path(), "", vec![file("kept.svg")]).unwrap();
        let exists = ["old.svg", "kept.svg", "notes.svg"].map(|name| inner.join(name).exists());
        assert_eq!(exists, [false, true, true]);
    }
}
