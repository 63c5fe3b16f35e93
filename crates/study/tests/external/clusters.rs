//! `submit`, against stand-ins for `sbatch` and `squeue`, and what its jobs then run.

use std::os::unix::fs::PermissionsExt;

use super::*;

/// Numbers its jobs from 11, and puts them on the cluster that the file `cluster` names.
const SBATCH: &str = r#"#!/bin/sh
echo "$@" >> .submitted
echo "$(( $(wc -l < .submitted) + 10 ))$(cat .cluster 2> /dev/null)"
"#;

/// Returns what it says, and the arguments of each call of `sbatch`.
fn submit(study: &Desk, queue: &str, options: &str) -> (String, Vec<String>) {
    let squeue = format!("#!/bin/sh\nprintf '{queue}'");
    for (name, script) in [(".bin/sbatch", SBATCH), (".bin/squeue", &squeue)] {
        study.write(name, script);
        fs::set_permissions(study.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let calls = || fs::read_to_string(study.path(".submitted")).unwrap_or_default();
    let before = calls().lines().count();
    let path = std::env::var("PATH").unwrap();
    let mut command = study.command(&format!("submit study.toml --out out --shards 2{options}"));
    command.env("PATH", format!("{}:{path}", study.path(".bin").display()));
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let calls = calls().lines().skip(before).map(String::from).collect();
    (String::from_utf8(output.stderr).unwrap(), calls)
}

fn cox_study() -> Desk {
    let study = Desk::empty();
    study.write("study.toml", &format!("{STUDY}[methods.cox]\nkind = 'cox'"));
    study
}

#[test]
fn the_merge_job_follows_its_array_to_its_cluster() {
    for choice in ["--cluster=b", "--clusters=a,b", "-M a,b"] {
        let study = cox_study();
        study.write(".cluster", ";b");
        let (_, calls) = submit(&study, "", &format!(" -- {choice}"));
        assert_says(&calls[0], choice);
        assert_says(
            &calls[1],
            "merge.log --clusters=b --dependency=afterany:11 ",
        );

        // A job on one cluster cannot wait for a job on another.
        study.write(".cluster", ";a");
        let (_, calls) = submit(&study, "11 1 RUNNING\\n", &format!(" -- {choice}"));
        assert_says(
            &calls[1],
            "merge.log --clusters=a --dependency=afterany:13 ",
        );
    }
}

#[test]
fn a_task_that_is_completing_is_not_sent_again() {
    let study = cox_study();
    submit(&study, "", "");
    let (said, calls) = submit(&study, "11 2 COMPLETING\\n12 N/A PENDING\\n", "");
    assert_says(said, "still ending the tasks of shards 2");
    assert_says(&calls[1], "afterany:11:13 ");
    let script = fs::read_to_string(study.path("out/slurm/2/shards.sh")).unwrap();
    assert_says(script, "--array=1\n");
}

/// Builds and installs the package `tiny`, in which `value()` is as given.
fn install_release(study: &Desk, value: u32, library: &str) {
    let description = "Package: tiny\nVersion: 1.0\nPackaged: 2020-01-01 10:00:00 UTC; someone\n";
    study.write(".tiny/DESCRIPTION", description);
    study.write(".tiny/NAMESPACE", "export(value)");
    let code = format!("built <- Sys.time()\nvalue <- function() {value}");
    study.write(".tiny/R/value.R", &code);
    study.write(&format!("{library}/.keep"), "");
    let mut install = Command::new("R");
    install.args(["CMD", "INSTALL", "--no-test-load", "-l", library, ".tiny"]);
    let output = install.current_dir(study.path("")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    study.write(&format!("{library}/tiny/libs/unused.so"), library);
}

#[test]
#[ignore = "needs R"]
fn builds_of_one_release_share_a_study_and_other_code_does_not() {
    let code = "fit <- function(data) list(parameter = 'a', estimate = tiny::value())";
    let study = Desk::with_method("r", code, "");
    let run = |library: &str, value, shard: &str| {
        install_release(&study, value, library);
        let mut command = study.command(&format!("run study.toml --out out --shard {shard}"));
        command.env("R_LIBS", study.path(library)).output().unwrap()
    };
    assert!(run("one-processor", 1, "1/2").status.success());
    let patched = run("patched", 2, "2/2").stderr;
    assert_says(
        String::from_utf8_lossy(&patched),
        "package tiny has changed",
    );
    assert!(run("another-processor", 1, "2/2").status.success());
    study.expect("merge out", 0);
}

#[test]
#[ignore = "needs R"]
fn a_job_starts_r_as_a_local_run_does() {
    let code = "fit <- function(data) {
  list(parameter = 'a', estimate = tiny::value() + k + as.numeric(Sys.getenv('K')) + scan('k.txt'))
}";
    let study = Desk::with_method("r", code, "depends = ['.']");
    install_release(&study, 1, "renv/library");
    study.write("renv/activate.R", ".libPaths('renv/library')");
    let files = [
        (".Rprofile", "source('renv/activate.R'); k <- 20\n"),
        (".Renviron", "K=300\n"),
        ("k.txt", "4000\n"),
    ];
    for (name, text) in files {
        study.write(name, text);
    }
    submit(&study, "", "");
    for (name, _) in files {
        study.write(name, "edited");
    }
    for (script, task) in [("shards", "1"), ("shards", "2"), ("merge", "")] {
        let mut job = Command::new("bash");
        job.arg(study.path(format!("out/slurm/1/{script}.sh")));
        let output = job.env("SLURM_ARRAY_TASK_ID", task).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    for (name, text) in files {
        study.write(name, text);
    }
    assert_says(study.expect("run study.toml --out out", 0), "reused 24");
    assert_eq!(
        cells(&study.table("out/estimates"), "estimate"),
        ["4321"; 24]
    );
}
