//! Methods and designs in R, Python and other programs, with real interpreters.

mod agreement;
mod clusters;
#[path = "../common/mod.rs"]
mod common;
mod designs;
mod edits;
mod machine;
mod misbehaviour;
mod staleness;

use std::{fs, path::PathBuf, process::Command};

use common::Desk;
use survmc::{
    Registry, Result,
    plan::{Overrides, Plan},
    replicate::Replicator,
    survmc_core::{Fit, Frame},
};

const STUDY: &str = "name = 'own'
seed = 3
replications = 24

[design]
kind = 'cox'
subjects = 30
baseline = { kind = 'exponential', rate = 1 }
covariates.x = 'normal'
beta.x = 0.5
";

const RUN: &str = "run study.toml --out out --threads 1";

impl Desk {
    /// A small design and the method `own`, whose table ends with `keys`.
    fn with_method(kind: &str, code: &str, keys: &str) -> Self {
        let study = Self::empty();
        let method = format!("[methods.own]\nkind = '{kind}'\nfile = 'own.{kind}'\n{keys}");
        study.write("study.toml", &format!("{STUDY}{method}"));
        study.write(&format!("own.{kind}"), code);
        study
    }

    fn plan(&self) -> Result<Plan> {
        Plan::load(
            &self.path("study.toml"),
            &Registry::built_in(),
            &Overrides::default(),
        )
    }

    /// Every method's fit to the first data set, in order, on one thread.
    fn fits(&self) -> Vec<Result<Fit>> {
        let plan = self.plan().unwrap();
        let mut replicator = Replicator::new(&plan);
        replicator.generate(&plan.scenarios[0], 1).unwrap();
        let analyses = plan.scenarios[0].analyses.iter();
        analyses
            .map(|analysis| replicator.fit(analysis, None))
            .collect()
    }

    /// Asserts the exit status, and returns all that was printed with its lines joined.
    #[track_caller]
    fn expect(&self, arguments: &str, status: i32) -> String {
        let text = self.printed(status, arguments);
        let words = text.split_whitespace().filter(|word| *word != "│");
        words.collect::<Vec<_>>().join(" ")
    }

    fn table(&self, name: &str) -> Frame {
        self.frame(&format!("{name}.parquet"))
    }
}

#[track_caller]
fn assert_says(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "no `{words}` in: {text}");
}

/// The cells of a column as text.
fn cells(table: &Frame, name: &str) -> Vec<String> {
    let column = table.column(name).unwrap();
    column
        .values
        .iter()
        .map(|&value| column.label(value))
        .collect()
}
