//! What is estimated and tested, against which true values.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use survmc::{
    Registry,
    plan::Plan,
    run::{self, Ending, Options, Progress, Watcher},
    summary::Measure,
    survmc_core::{Column, Estimate, Fit, FitError, Frame, Method, Model, Name, Task, Worker},
    survmc_sim::{Design, DesignSettings, Generator, SettingError},
    tables::Results,
};

use crate::{Desk, STUDY};

/// Its one number is also the true value of `drawn`.
#[derive(Clone, Copy, Deserialize, Serialize, JsonSchema)]
struct OneNumber {
    #[serde(skip)]
    last: f64,
}

impl DesignSettings for OneNumber {
    fn build(&self) -> Result<Box<dyn Design>, SettingError> {
        Ok(Box::new(*self))
    }
}

impl Design for OneNumber {
    fn columns(&self) -> Option<Vec<String>> {
        None
    }

    fn model(&self) -> Model {
        Model::default()
    }

    fn truth(&self, parameter: &str, _: &Model) -> Option<f64> {
        (parameter == "beta.a").then_some(0.5)
    }

    fn stated_parameters(&self) -> Vec<Name> {
        vec!["beta.c".into(), "drawn".into()]
    }

    fn generator(&self) -> Result<Box<dyn Generator>, FitError> {
        Ok(Box::new(*self))
    }
}

impl Generator for OneNumber {
    fn generate(&mut self, seed: u64, data: &mut Frame) -> Result<Vec<(Name, f64)>, FitError> {
        self.last = seed as f64 / u64::MAX as f64;
        *data = vec![Column::numbers("u", [self.last])].into();
        Ok(Vec::new())
    }

    fn drawn_truth(&self, parameter: &str, _: &Model) -> Option<f64> {
        (parameter == "drawn").then_some(self.last)
    }
}

/// Misses `drawn` by a quarter, and has the number as the p-value of a test with no estimate.
#[derive(Clone, Copy, Deserialize, Serialize, JsonSchema)]
struct Echo {
    #[serde(default)]
    names_vary: bool,
}

impl Method for Echo {
    fn worker(&self) -> Result<Box<dyn Worker>, FitError> {
        Ok(Box::new(*self))
    }
}

impl Worker for Echo {
    fn fit(&mut self, task: &mut Task<'_>) -> Result<Fit, FitError> {
        let u = task.data.columns[0].values[0];
        let name = if self.names_vary {
            format!("at@{u}")
        } else {
            "beta.b".into()
        };
        let test = Estimate {
            p_value: u,
            ..Estimate::point("test.a", f64::NAN)
        };
        let mut estimates = vec![
            Estimate::point("drawn", u + 0.25),
            test,
            task.wald(name, -1.0, 1.0),
        ];
        estimates.extend(
            task.estimands
                .iter()
                .take(1)
                .map(|name| Estimate::point(name.clone(), u)),
        );
        Ok(Fit {
            estimates,
            ..Fit::default()
        })
    }
}

#[derive(Default)]
struct Listener {
    notes: String,
    patience: Option<u64>,
    done: u64,
}

impl Watcher for Listener {
    fn progress(&mut self, progress: Progress) {
        self.done = progress.done;
    }

    fn is_interrupted(&mut self) -> bool {
        self.patience.is_some_and(|fits| self.done >= fits)
    }

    fn note(&mut self, text: &str) {
        self.notes += text;
    }
}

fn run_with(top: &str, folder: &Path, listener: &mut Listener) -> survmc::Result<run::Outcome> {
    let text =
        format!("name = 'a'\nseed = 1\ndesign.kind = 'one'\nmethods.echo.kind = 'echo'\n{top}");
    let mut registry = Registry::built_in();
    registry.design::<OneNumber>("one").method::<Echo>("echo");
    let plan = Plan::parse(&text, Path::new("a.toml"), &registry, &Default::default())?;
    run::run(&plan.into(), folder, &Options::default(), listener)
}

/// The rows of a parameter, and one of its measures.
fn found(folder: &Path, parameter: &str, measure: Measure) -> (Vec<survmc::summary::Row>, f64) {
    let results = Results::open(folder).unwrap();
    let series = results
        .series(1)
        .unwrap()
        .into_iter()
        .find(|it| &*it.parameter == parameter);
    let summary = results.summaries().unwrap().remove(0).performance;
    let entry = summary
        .iter()
        .find(|it| &*it.parameter == parameter)
        .unwrap();
    (
        series.unwrap().rows().collect(),
        entry.get(measure).unwrap().value,
    )
}

#[test]
fn each_replication_is_judged_against_its_own_true_value_unless_the_study_sets_one() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, listener) = (folder.path(), &mut Listener::default());
    run_with("replications = 200", folder, listener).unwrap();
    let (rows, rmse) = found(folder, "drawn", Measure::Rmse);
    assert!(rows.iter().all(|row| row.estimate == row.truth + 0.25));
    approx::assert_relative_eq!(rmse, 0.25, max_relative = 1e-12);

    let again = run_with(
        "replications = 200\nmethods.echo.truth.drawn = 3",
        folder,
        listener,
    );
    assert_eq!(again.unwrap().made, 0);
    assert!(
        found(folder, "drawn", Measure::Bias)
            .0
            .iter()
            .all(|row| row.truth == 3.0)
    );
}

#[test]
fn a_test_with_no_estimate_rejects_at_alpha_which_needs_no_new_fit() {
    let folder = tempfile::tempdir().unwrap();
    for (alpha, made) in [(0.1, 200), (0.3, 0)] {
        let top = format!("replications = 200\nalpha = {alpha}");
        assert_eq!(
            run_with(&top, folder.path(), &mut Listener::default())
                .unwrap()
                .made,
            made
        );
        let (rows, power) = found(folder.path(), "test.a", Measure::Power);
        assert_eq!(
            power,
            rows.iter().filter(|row| row.p_value <= alpha).count() as f64 / 200.0
        );
    }
}

#[test]
fn alternatives_and_estimands_reach_the_method_and_what_is_missed_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, listener) = (folder.path(), &mut Listener::default());
    let top =
        "replications = 5\nestimands = ['rmst@2.0', 'survival@1']\nalternative.beta.b = 'less'";
    run_with(top, folder, listener).unwrap();
    let (rows, _) = found(folder, "beta.b", Measure::Mean);
    approx::assert_relative_eq!(rows[0].p_value, 0.158_655_253_931, max_relative = 1e-9);
    assert_eq!(found(folder, "rmst@2", Measure::Convergence).1, 1.0);
    let notes = &listener.notes;
    assert!(
        notes.contains("no method estimates `beta.c`. The methods give `beta.b`"),
        "{notes}"
    );
    assert!(
        notes.contains("no method estimates `survival@1`."),
        "{notes}"
    );

    for (old, new, cause) in [
        ("less", "greater", "alternative.beta.b was"),
        ("@1", "@3", "estimands was"),
    ] {
        let error = run_with(&top.replace(old, new), folder, listener)
            .unwrap_err()
            .to_string();
        assert!(
            error.contains(cause) && error.contains("--redo echo"),
            "{error}"
        );
    }
}

#[test]
fn names_that_vary_with_the_data_are_refused_early() {
    let (folder, listener) = (tempfile::tempdir().unwrap(), &mut Listener::default());
    let top = "replications = 1000000\nmethods.echo.names_vary = true";
    let error = run_with(top, folder.path(), listener)
        .unwrap_err()
        .to_string();
    assert!(error.contains("may not depend on the data"), "{error}");
}

#[test]
fn a_watcher_can_stop_a_run_and_loses_no_fit() {
    let folder = tempfile::tempdir().unwrap();
    let mut listener = Listener {
        patience: Some(10),
        ..Listener::default()
    };
    let outcome = run_with("replications = 1000000000", folder.path(), &mut listener).unwrap();
    assert_eq!(
        (outcome.ending, outcome.stored),
        (Ending::Interrupted, outcome.made)
    );
    assert!(outcome.made >= 10 && outcome.tables.is_none());
}

#[test]
fn a_method_that_would_estimate_nothing_is_refused_before_anything_is_written() {
    let desk = Desk::new(STUDY);
    desk.edit_study("[methods.other]", "[methods.other]\nformula = '~ 1'");
    desk.run(2, "").says("`other` would estimate nothing");
    desk.expect(2, "plan study.toml --pilot 0s")
        .says("`other` would estimate nothing");
    assert!(!desk.path("out").exists());
}
