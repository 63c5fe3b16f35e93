//! What the tests of the command share.

#![allow(dead_code, reason = "each test program uses a part")]

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use assert_cmd::assert::{Assert, OutputAssertExt};
use survmc::{parquet::read_frame, survmc_core::Frame};

/// A scratch folder to call `survmc` in. Its name needs quoting in a shell.
pub struct Desk(tempfile::TempDir);

impl Desk {
    pub fn empty() -> Self {
        let folder = tempfile::Builder::new().prefix("it's a $tudy ").tempdir();
        Self(folder.unwrap())
    }

    /// With this text in `study.toml`.
    pub fn new(study: &str) -> Self {
        let desk = Self::empty();
        desk.write("study.toml", study);
        desk
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, text: &str) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert!(text.contains(old), "{name} has no {old}");
        self.write(name, &text.replace(old, new));
    }

    #[track_caller]
    pub fn frame(&self, name: &str) -> Frame {
        read_frame(&self.path(name)).unwrap()
    }

    /// The arguments are split as a shell would.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_survmc"));
        command.args(shlex::split(arguments).unwrap());
        command.current_dir(self.folder());
        command
    }

    pub fn survmc(&self, arguments: &str) -> Assert {
        self.command(arguments).assert()
    }

    /// Checks the exit status, and returns all that was printed.
    #[track_caller]
    pub fn printed(&self, status: i32, arguments: &str) -> String {
        printed(status, &mut self.command(arguments))
    }
}

#[track_caller]
pub fn printed(status: i32, command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{command:?}\n{text}");
    text
}
