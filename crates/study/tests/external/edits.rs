//! Every way that code reaches a worker counts, between runs and during one.

use super::{staleness::assert_stale_after_edit, *};

const GIVES_K: &str = "fit <- function(data) list(parameter = 'a', estimate = as.numeric(k))";

#[test]
#[ignore = "needs Rscript"]
fn a_file_counts_however_r_comes_to_read_it() {
    for (head, profile) in [
        ("source('k.R'); setwd('inner')", ""),
        ("setwd('inner'); source('../k.R')", ""),
        ("source(file('k.R'))", ""),
        ("eval(parse('k.R'))", ""),
        ("", "source('k.R')"),
    ] {
        let study = Desk::with_method("r", &format!("{head}\n{GIVES_K}"), "");
        study.write("inner/.keep", "");
        study.write(".Rprofile", profile);
        study.write("k.R", "k <- 1");
        assert_stale_after_edit(&study, "k.R", "k.R has changed");
    }
}

#[test]
#[ignore = "needs Rscript"]
fn the_startup_files_count_even_before_they_exist() {
    let study = Desk::with_method("r", GIVES_K, "");
    study.write(".Rprofile", "k <- 1");
    assert_stale_after_edit(&study, ".Rprofile", ".Rprofile has changed");
    study.write(".Renviron", "K=1\n");
    assert_says(study.expect(RUN, 2), ".Renviron has changed");

    let study = Desk::with_method("r", &format!("k <- Sys.getenv('K')\n{GIVES_K}"), "");
    study.write(".Renviron", "K=1\n");
    assert_stale_after_edit(&study, ".Renviron", ".Renviron has changed");
}

#[test]
#[ignore = "needs Rscript"]
fn a_temporary_file_does_not_count_even_behind_a_link() {
    let head = "file <- tempfile(); writeLines('k <- 1', file); source(file)";
    let study = Desk::with_method("r", &format!("{head}\n{GIVES_K}"), "");
    study.write("real/.keep", "");
    std::os::unix::fs::symlink("real", study.path("link")).unwrap();
    for more in ["", " --replications 30"] {
        let mut run = study.command(&format!("{RUN}{more}"));
        let output = run.env("TMPDIR", study.path("link")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}

/// A method that reads `k.R` in every call, and does `edit` in the tenth of the study.
fn editing_study(edit: &str, keys: &str) -> Desk {
    let code = format!(
        "fit <- function(data) {{
  cat('.', file = 'calls', append = TRUE)
  edits <- file.size('calls') == 10
  if (edits) writeLines('k <- 2', 'k.R')
  source('k.R', local = TRUE)
  if (edits) {{ {edit} }}
  list(parameter = 'a', estimate = k)
}}"
    );
    let study = Desk::with_method("r", &code, keys);
    study.write("k.R", "k <- 1\n");
    study
}

#[test]
#[ignore = "needs Rscript"]
fn no_fit_is_kept_from_after_an_edit_even_one_that_is_undone() {
    for keys in ["depends = ['k.R']", ""] {
        let edited = editing_study("", keys);
        assert_says(edited.expect(RUN, 2), "k.R changed while the study ran");
        edited.write("k.R", "k <- 1\n");
        let undone = editing_study("writeLines('k <- 1', 'k.R')", keys);
        for study in [edited, undone] {
            study.expect(RUN, 0);
            assert_eq!(cells(&study.table("out/estimates"), "estimate"), ["1"; 24]);
        }
    }
}

#[test]
#[ignore = "needs python3 with pandas"]
fn a_module_edited_before_its_first_import_reaches_no_fit() {
    let code = "import pathlib, helpers
def fit(data):
    pathlib.Path('helpers/late.py').write_text('K = 2')
    import helpers.late
    return {'parameter': 'a', 'estimate': helpers.late.K}";
    let study = Desk::with_method("python", code, "");
    study.write("helpers/__init__.py", "");
    study.write("helpers/late.py", "K = 1");
    assert_says(study.expect(RUN, 2), "late.py changed while the study ran");
}

#[test]
#[ignore = "needs Rscript"]
fn a_study_may_depend_on_its_own_folder() {
    let code = format!("k <- readLines('data/k.txt')\n{GIVES_K}");
    let study = Desk::with_method("r", &code, "depends = ['.']");
    study.write("data/k.txt", "1\n");
    study.expect("run study.toml", 0);
    study.write("slurm-7.out", "a log");
    study.edit("study.toml", "replications = 24", "replications = 30");
    assert_says(study.expect("run study.toml", 0), "reused 24");
    assert_stale_after_edit(&study, "data/k.txt", ". changed");
}
