//! `run`, `merge` and `status` as a user calls them. Whatever happens to a study, its tables must
//! be those of one plain run, byte for byte.

mod accidents;
mod archives;
#[path = "../common/mod.rs"]
mod common;
mod extending;
mod format;
mod same_bits;
mod sequences;
mod shards;
mod sizes;
mod solving;
mod truths;

use std::{fs, path::PathBuf, process::Command};

use common::Desk;
use survmc::tables::Results;

/// Four fits a replication.
const STUDY: &str = r#"
name = "small"
seed = 11
replications = 50

[design]
kind = "cox"
subjects = 30
baseline = { kind = "exponential", rate = 0.5 }
censoring = { kind = "uniform", max = 5.0 }
covariates.x = { kind = "normal" }
beta.x = 0.7

[vary]
subjects = [5, 60]

[methods.efron]
kind = "cox"

[methods.other]
kind = "cox"
ties = "breslow"
"#;

impl Desk {
    #[track_caller]
    fn edit_study(&self, old: &str, new: &str) {
        self.edit("study.toml", old, new);
    }

    /// Checks the exit status, and returns all that was printed.
    #[track_caller]
    fn expect(&self, status: i32, arguments: &str) -> Printed {
        finish(status, &mut self.command(arguments))
    }

    /// Runs the study into `out`, with more arguments.
    #[track_caller]
    fn run(&self, status: i32, more: &str) -> Printed {
        self.expect(status, &format!("run study.toml --out out {more}"))
    }

    fn results(&self, folder: &str) -> Results {
        Results::open(&self.path(folder)).unwrap()
    }

    /// The parts of a results folder, in order of name.
    fn parts(&self, folder: &str) -> Vec<PathBuf> {
        let files = fs::read_dir(self.path(folder).join("parts"));
        let files = files.into_iter().flatten().map(|file| file.unwrap().path());
        let mut parts: Vec<_> = files
            .filter(|file| file.extension().unwrap() == "part")
            .collect();
        parts.sort();
        parts
    }

    /// The archives of `out`, in order of name.
    fn archives(&self) -> Vec<String> {
        let folders = fs::read_dir(self.path("out/earlier")).into_iter().flatten();
        let names = folders.map(|folder| folder.unwrap().file_name().into_string().unwrap());
        let mut archives: Vec<_> = names.map(|name| format!("out/earlier/{name}")).collect();
        archives.sort();
        archives
    }

    #[track_caller]
    fn assert_same_tables(&self, one: &str, other: &str) {
        for table in ["estimates", "summary", "diagnostics"] {
            let read = |folder| fs::read(self.path(format!("{folder}/{table}.parquet"))).unwrap();
            assert!(read(one) == read(other), "{table} of {one} and {other}");
        }
    }

    /// Compares `out` with a new run on one thread.
    #[track_caller]
    fn assert_as_one_run(&self, more: &str) {
        let _ = fs::remove_dir_all(self.path("plain"));
        self.expect(0, &format!("run study.toml --out plain --threads 1 {more}"));
        self.assert_same_tables("out", "plain");
    }
}

#[track_caller]
fn finish(status: i32, command: &mut Command) -> Printed {
    Printed(common::printed(status, command))
}

struct Printed(String);

impl Printed {
    /// However its lines were wrapped.
    #[track_caller]
    fn says(&self, words: &str) -> &Self {
        let squeezed =
            |text: &str| text.replace(|c: char| c.is_whitespace() || "│|".contains(c), "");
        assert!(
            squeezed(&self.0).contains(&squeezed(words)),
            "{words}\n{}",
            self.0
        );
        self
    }

    /// The count that follows these words.
    #[track_caller]
    fn number_after(&self, words: &str) -> u64 {
        let (_, rest) = self.0.split_once(words).expect(&self.0);
        let number = rest.split_whitespace().next().unwrap();
        number.replace(',', "").parse().unwrap()
    }
}
