//! Random sequences of edits, kills, shards, redos and partial merges.
//!
//! After each step, every row of every whole table that the folder has ever had is in whole tables
//! that open, in the folder or in an archive. At the end the folder equals a clean run.

use std::{collections::BTreeSet, fs, process::Stdio, thread::sleep, time::Duration};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use survmc::tables::Results;

use crate::{Desk, STUDY};

/// A design and a method in R, each with a file that it sources.
pub const SCRIPTED: &str = r#"
name = "small"
seed = 11
replications = 50
[design]
kind = "r"
file = "design.R"
rate = 0.5
[vary]
subjects = [5, 60]
[methods.cox]
kind = "cox"
[methods.own]
kind = "r"
file = "method.R"
settings.ties = "breslow"
"#;

pub fn write_scripts(desk: &Desk, [horizon, shift]: [u32; 2]) {
    let design = "source('horizon.R')
generate <- function(subjects, rate) {
  time <- rexp(subjects, rate)
  data <- list(time = pmin(time, horizon), status = time < horizon, x = rnorm(subjects))
  list(data = list2DF(data), truth = c(beta.x = 0))
}";
    let method = "source('shift.R')
fit <- function(data, settings) {
  list(parameter = 'beta.x', estimate = mean(data$time) + shift + nchar(settings$ties))
}";
    for (file, text) in [
        ("design.R", design),
        ("method.R", method),
        ("horizon.R", &format!("horizon <- {horizon}")),
        ("shift.R", &format!("shift <- {shift}")),
    ] {
        fs::write(desk.path(file), text).unwrap();
    }
}

/// Each estimate of whole tables that open, with what it is an estimate of.
fn whole_rows(desk: &Desk, folder: &str) -> Option<BTreeSet<String>> {
    let results = Results::open(&desk.path(folder))
        .ok()
        .filter(Results::is_complete)?;
    let mut rows = BTreeSet::new();
    for scenario in &results.outline().scenarios {
        for series in results.series(scenario.number).ok()? {
            let about = format!(
                "{} {} {}",
                scenario.fingerprint, series.method, series.parameter
            );
            rows.extend(
                series
                    .rows()
                    .map(|row| format!("{about} {} {}", row.replication, row.estimate)),
            );
        }
    }
    Some(rows)
}

struct Walk {
    desk: Desk,
    random: StdRng,
    is_scripted: bool,
    /// The place of each edit in its list of spellings.
    edits: [usize; 5],
    helpers: [u32; 2],
    /// How long a run takes, roughly.
    milliseconds: u64,
    log: Vec<String>,
}

impl Walk {
    fn edit(&mut self) {
        const EDITS: [&[&str]; 5] = [
            &[
                "replications = 50",
                "replications = 80",
                "replications = 30",
            ],
            &["[5, 60]", "[5, 20, 60]", "[60, 20]"],
            &["\"breslow\"", "\"efron\""],
            &["seed = 11", "seed = 12"],
            &["rate = 0.5", "rate = 0.6"],
        ];
        let choices = EDITS.len() + if self.is_scripted { 2 } else { 0 };
        // Asking for more or less is the commonest edit.
        let which = self.random.random_range(0..choices + 2) % choices;
        if let Some(spellings) = EDITS.get(which) {
            let (old, new) = (self.edits[which], (self.edits[which] + 1) % spellings.len());
            self.desk.edit_study(spellings[old], spellings[new]);
            self.edits[which] = new;
        } else {
            self.helpers[which - EDITS.len()] ^= 3;
            write_scripts(&self.desk, self.helpers);
        }
        self.log
            .push(format!("edit {:?} {:?}", self.edits, self.helpers));
    }

    /// Runs the study, and after a refusal does as the message advises.
    fn run(&mut self, more: &str, kill: bool) {
        let mut arguments = format!("run study.toml --out out --threads 1 {more}");
        for _ in 0..2 {
            self.log.push(format!("{arguments}, killed: {kill}"));
            let mut command = self.desk.command(&arguments);
            let mut child = command
                .stdout(Stdio::null())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap();
            if kill {
                sleep(Duration::from_millis(
                    self.random.random_range(0..self.milliseconds),
                ));
                child.kill().unwrap();
            }
            let output = child.wait_with_output().unwrap();
            let text = String::from_utf8(output.stderr).unwrap();
            match (output.status.code(), text.split_once("in this one, add ")) {
                (Some(0) | None, _) => return,
                (Some(2), Some((_, advice))) => arguments += &format!(" {}", advice.trim()),
                _ => panic!("{text}\n{:#?}", self.log),
            }
        }
        panic!("the advice did not help: {:#?}", self.log);
    }

    fn step(&mut self) {
        let count = self.random.random_range(2..4);
        let shard = format!("--shard {}/{count}", self.random.random_range(1..=count));
        let redo = format!("--redo {}", if self.is_scripted { "own" } else { "other" });
        match self.random.random_range(0..12) {
            0..3 => self.edit(),
            3..6 => self.run("", false),
            6 | 7 => self.run(&shard, false),
            8 => {
                let more = *["", &shard, &redo].choose(&mut self.random).unwrap();
                self.run(more, true);
            }
            9 => {
                let more = *[&redo, "--redo-all"].choose(&mut self.random).unwrap();
                self.run(&format!("{more} {shard}"), false);
            }
            _ => {
                let mut folders = self.desk.archives();
                folders.truncate(1);
                folders.extend(["out".into(), "out".into()]);
                let merge = format!(
                    "merge {} --partial",
                    folders.choose(&mut self.random).unwrap()
                );
                let output = self.desk.command(&merge).output().unwrap();
                assert!(
                    matches!(output.status.code(), Some(0 | 3)),
                    "{output:?}\n{:#?}",
                    self.log
                );
                self.log.push(merge);
            }
        }
    }
}

/// `SURVMC_SEQUENCES=50` gives the long form.
fn walk(study: &str, sequences: u64, steps: usize) {
    let sequences =
        std::env::var("SURVMC_SEQUENCES").map_or(sequences, |count| count.parse().unwrap());
    for seed in 0..sequences {
        let mut walk = Walk {
            desk: Desk::new(study),
            random: StdRng::seed_from_u64(seed),
            is_scripted: study == SCRIPTED,
            edits: [0; 5],
            helpers: [1; 2],
            milliseconds: 0,
            log: vec![format!("seed {seed}")],
        };
        write_scripts(&walk.desk, walk.helpers);
        let start = std::time::Instant::now();
        walk.run("", false);
        walk.milliseconds = start.elapsed().as_millis() as u64 + 1;
        let mut seen = BTreeSet::from([whole_rows(&walk.desk, "out").unwrap()]);
        for step in 0..=steps {
            match step < steps {
                true => walk.step(),
                false => walk.run("", false),
            }
            let desk = &walk.desk;
            seen.extend(whole_rows(desk, "out"));
            let folders = desk.archives().into_iter().chain(["out".into()]);
            let kept: Vec<_> = folders
                .filter_map(|folder| whole_rows(desk, &folder))
                .collect();
            let is_kept = |rows: &BTreeSet<_>| kept.iter().any(|kept| rows.is_subset(kept));
            // A kill can fall between two renames, which the next run puts right.
            let was_killed = walk
                .log
                .iter()
                .rfind(|line| line.starts_with("run"))
                .unwrap()
                .ends_with("true");
            assert!(
                was_killed || seen.iter().all(is_kept),
                "a table is lost: {:#?}",
                walk.log
            );
        }
        walk.desk.assert_as_one_run("");
    }
}

#[test]
fn no_sequence_loses_a_table_or_differs_from_a_clean_run() {
    walk(STUDY, 3, 25);
}

#[test]
#[ignore = "needs R"]
fn nor_does_one_with_a_scripted_design_and_method() {
    walk(SCRIPTED, 2, 20);
}
