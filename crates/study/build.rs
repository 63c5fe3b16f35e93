//! Puts every file of `configs/` into the binary, for `survmc init`.

use std::{env, fs, io, path::Path};

fn main() -> io::Result<()> {
    // A link to the workspace's folder, which `cargo package` replaces by a copy.
    println!("cargo::rerun-if-changed=configs");
    let mut entries = Vec::new();
    for entry in fs::read_dir("configs")? {
        let path = std::path::absolute(entry?.path())?;
        let is_source = |ending: &std::ffi::OsStr| ["toml", "R", "py"].iter().any(|e| ending == *e);
        if let Some(name) = path
            .file_name()
            .filter(|_| path.extension().is_some_and(is_source))
        {
            entries.push(format!("({name:?}, include_str!({path:?}))"));
        }
    }
    entries.sort();
    let folder = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    let list = format!("&[{}]", entries.join(","));
    fs::write(Path::new(&folder).join("configs.rs"), list)
}
