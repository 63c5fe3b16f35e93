//! From results to a paper: one HTML page, with its figures and tables as files.

#[allow(dead_code)]
mod figure;
pub mod plots;

use std::{io::Write, path::Path};

use atomic_write_file::AtomicWriteFile;

use crate::{Error, Result};

fn write_file(path: &Path, text: &str) -> Result<()> {
    let write = || {
        let mut file = AtomicWriteFile::open(path)?;
        file.write_all(text.as_bytes())?;
        file.commit()
    };
    write().map_err(Error::io("write", path))
}
