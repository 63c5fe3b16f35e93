//! Old results never pass for those of changed code.

use super::*;

#[test]
fn scripts_and_depends_count_by_their_contents() {
    let fingerprint = |study: &Desk| study.plan().unwrap().scenarios[0].analyses[0].clone();
    let make = || {
        let study = Desk::with_method("r", "fit <- 1", "depends = ['lib']\nsettings.k = 1");
        study.write("lib/deep/helper.R", "1");
        study
    };
    let original = fingerprint(&make());
    assert_eq!(
        make().plan().unwrap().files,
        ["lib", "own.r"].map(PathBuf::from)
    );
    for (file, old, new, counts) in [
        ("own.r", "1", "2", true),
        ("lib/deep/helper.R", "1", "2", true),
        ("study.toml", "k = 1", "k = 2", true),
        ("study.toml", "k = 1", "k = 1\nfunction = 'other'", true),
        (
            "study.toml",
            "k = 1",
            "k = 1.0\ntimeout = 5\ninterpreter = '/usr/bin/Rscript'",
            false,
        ),
    ] {
        let study = make();
        study.edit(file, old, new);
        assert_eq!(fingerprint(&study) != original, counts, "{new}");
    }
}

/// Changes the 1 in `file`, which the estimate is, and checks the way on from there.
pub(super) fn assert_stale_after_edit(study: &Desk, file: &str, named: &str) {
    let greatest = || {
        cells(&study.table("out/estimates"), "estimate")
            .into_iter()
            .max()
    };
    study.expect(RUN, 0);
    study.expect(RUN, 0);
    assert_eq!(greatest().unwrap(), "1");
    study.edit(file, "1", "2");
    assert_says(study.expect(RUN, 2), named);
    assert_says(
        study.expect(&format!("{RUN} --replications 48 --shard 2/2"), 2),
        named,
    );
    study.expect(&format!("{RUN} --redo own"), 0);
    assert_eq!(greatest().unwrap(), "2");
}

#[test]
#[ignore = "needs Rscript"]
fn an_edited_script_is_a_changed_method() {
    let code = "fit <- function(data) list(parameter = 'a', estimate = 1)";
    assert_stale_after_edit(&Desk::with_method("r", code, ""), "own.r", "own.r");
}

#[test]
#[ignore = "needs Rscript"]
fn code_in_the_study_file_counts_as_a_script_does() {
    let study = Desk::empty();
    let method = "[methods.own]\nkind = 'r'\ncode = 'fit <- function(data) list(parameter = \"a\", estimate = 1)'";
    study.write("study.toml", &format!("{STUDY}{method}"));
    study.expect(RUN, 0);
    study.edit("study.toml", "estimate = 1", "estimate = 2");
    assert_says(study.expect(RUN, 2), "--redo own");
    study.edit("study.toml", "code =", "file = 'own.r'\ncode =");
    assert_says(study.expect(RUN, 2), "not both");
}

#[test]
#[ignore = "needs Rscript"]
fn a_file_that_r_sources_counts_though_it_is_not_declared() {
    let code =
        "source('more/value.R')\nfit <- function(data) list(parameter = 'a', estimate = value)";
    let study = Desk::with_method("r", code, "");
    study.write("more/value.R", "value <- 1");
    assert_stale_after_edit(&study, "more/value.R", "file more/value.R has changed");
}

#[test]
#[ignore = "needs python3 with pandas"]
fn a_module_that_only_some_replications_load_counts() {
    let code = "def fit(data):
    if data.x[0] < 1: return {'parameter': 'a', 'estimate': 0}
    import rare.inner
    return {'parameter': 'a', 'estimate': rare.inner.VALUE}";
    let study = Desk::with_method("python", code, "");
    study.write("rare/__init__.py", "");
    study.write("rare/inner.py", "VALUE = 1");
    assert_stale_after_edit(&study, "rare/inner.py", "module rare has changed");
}

#[test]
#[ignore = "needs Rscript"]
fn a_reinstalled_r_package_counts_wherever_the_function_finds_it() {
    let code = "fit <- function(data) {
  list(parameter = 'a', estimate = loadNamespace('tiny', lib.loc = 'library')$value)
}";
    let study = Desk::with_method("r", code, "");
    study.write("tiny/DESCRIPTION", "Package: tiny\nVersion: 1.0\n");
    study.write("tiny/NAMESPACE", "");
    study.write("library/.keep", "");
    let install = |value: u32| {
        study.write("tiny/R/value.R", &format!("value <- {value}"));
        let code = "install.packages('tiny', 'library', NULL, INSTALL_opts = '--no-test-load')";
        let mut command = Command::new("Rscript");
        let output = command
            .args(["-e", code])
            .current_dir(study.path(""))
            .output();
        assert!(output.unwrap().status.success());
    };
    install(1);
    study.expect(RUN, 0);
    study.expect(RUN, 0);
    install(2);
    assert_says(study.expect(RUN, 2), "package tiny has changed");
}

#[test]
#[ignore = "needs Rscript"]
fn another_interpreter_counts_and_reading_results_runs_none() {
    let code = "cat('started\\n', file = 'log', append = TRUE)
fit <- function(data) list(parameter = 'beta.x', estimate = data$x[1])";
    let check =
        "[[checks]]\nmethod = 'own'\nparameter = 'beta.x'\nmeasure = 'bias'\nwithin = [-9, 9]";
    let study = Desk::with_method("r", code, check);
    study.expect(RUN, 0);
    fs::remove_file(study.path("log")).unwrap();
    for command in ["check out", "report out", "merge out", "status out"] {
        study.expect(command, 0);
    }
    assert!(!study.path("log").exists());

    let profile = "unlockBinding('R.version.string', baseenv())
assign('R.version.string', 'R version 9', baseenv())\n";
    study.write("site.R", profile);
    let interpreter = "interpreter = ['env', 'R_PROFILE=site.R', 'Rscript']\n[[checks]]";
    study.edit("study.toml", "[[checks]]", interpreter);
    assert_says(study.expect(RUN, 2), "and is now R version 9");
}

#[test]
#[ignore = "needs Rscript"]
fn a_script_edited_during_a_run_reaches_no_worker() {
    let study = Desk::with_method("r", "fit <- function(data) 1", "");
    let plan = study.plan().unwrap();
    study.edit("own.r", "1", "2");
    assert_says(
        survmc::replicate::OwnCode(&plan).try_methods().unwrap_err(),
        "own.r changed while the study ran",
    );
}
