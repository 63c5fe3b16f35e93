//! `survmc check`, as users run it.

use predicates::{prelude::*, str::contains};

use crate::{Desk, STUDY};

pub const CHECK: &str = r#"
[[checks]]
method = "adjusted"
parameter = "beta.x"
measure = "coverage"
within = [0.9, 1]
"#;

#[test]
fn bands_set_the_exit_status_and_the_files() {
    let folder = Desk::empty();
    folder.run(STUDY, "r");
    folder
        .survmc("check r")
        .code(2)
        .stderr(contains("nothing to check"));

    // R's qbinom(0.009, 400, 0.9) is 0.8625 of 400.
    folder.run(&format!("{STUDY}{CHECK}"), "r");
    folder
        .survmc("plan study.toml")
        .success()
        .stdout(contains("0.8625..1.0000"));
    folder
        .survmc("check r --junit out/j.xml")
        .success()
        .stdout(contains("0.8625..1.0000"));
    assert!(folder.read("out/j.xml").contains(r#"failures="0""#));

    folder.run(
        &format!("{STUDY}{}", CHECK.replace("0.9, 1", "0.5, 0.7")),
        "r",
    );
    folder
        .survmc("check r --junit out/j.xml --markdown m.md")
        .code(1)
        .stdout(contains("above the band"));
    assert!(folder.read("out/j.xml").contains(r#"failures="1""#));
    assert!(folder.read("m.md").starts_with("## gate: FAILED"));
}

#[test]
fn an_incomplete_run_is_no_pass() {
    let folder = Desk::empty();
    folder.write("study.toml", &format!("{STUDY}{CHECK}"));
    folder.survmc("run study.toml --out r --shard 1/2");
    folder.survmc("check r --junit j.xml").code(3);
    assert!(folder.read("j.xml").contains(r#"failures="1""#));
    folder.survmc("merge r --partial");
    folder
        .survmc("check r")
        .code(3)
        .stderr(contains("incomplete"));
    folder.survmc("check r --save-baseline b.json").code(3);
}

#[test]
fn a_baseline_names_what_moved() {
    let folder = Desk::empty();
    folder.run(&format!("{STUDY}[vary]\nsubjects = [60, 80]\n"), "before");
    folder
        .survmc("check before --save-baseline b.json")
        .success();
    folder
        .survmc("check before --save-baseline study.toml")
        .code(2)
        .stderr(contains("reads it"));

    let reordered = format!("{STUDY}[vary]\nsubjects = [80, 40, 60]\n");
    folder.run(&reordered, "same");
    folder.run(&reordered.replace("seed = 1", "seed = 2"), "reseeded");
    folder.run(&reordered.replace("x + w", "x + w + x:w"), "moved");
    folder.run(STUDY, "fewer");
    for baseline in ["before", "b.json"] {
        let check = |options: &str| {
            folder.survmc(&format!("check {options} --as-run --baseline {baseline}"))
        };
        check("same --exact --max-slowdown 1e9")
            .success()
            .stdout(contains("Unchanged: 8 of 8").and(contains("slowdown")));
        check("reseeded")
            .success()
            .stdout(contains("other data sets"));
        check("fewer")
            .code(1)
            .stdout(contains("subjects = 80: this run has no scenario"));
        check("moved --exact --junit j.xml --markdown m.md")
            .code(1)
            .stdout(
                contains("FAIL scenario 3, <b>a_1 & 50%</b>, beta.x: estimates moved")
                    .and(contains("most in replication"))
                    .and(contains("adjusted").not()),
            );
        assert!(folder.read("j.xml").contains("&lt;b&gt;a_1 &amp; 50%"));
        assert!(folder.read("m.md").contains(r"\<b\>a\_1 \& 50%"));
    }
}

#[test]
fn run_time_is_compared_only_on_request() {
    let folder = Desk::empty();
    folder.run(STUDY, "r");
    folder.survmc("check r --save-baseline b.json").success();
    let mut baseline: serde_json::Value = serde_json::from_str(&folder.read("b.json")).unwrap();
    baseline["scenarios"][0][0]["seconds"]["adjusted"] = 1e6.into();
    folder.write("b.json", &baseline.to_string());
    folder.survmc("check r --baseline b.json").success();
    folder
        .survmc("check r --baseline b.json --max-slowdown 2")
        .code(1)
        .stdout(contains("times as slow"));
}

#[test]
fn a_baseline_file_of_the_first_release_opens_and_vouches_only_for_what_it_holds() {
    let (folder, study) = (Desk::empty(), include_str!("first-release/study.toml"));
    let baseline = include_str!("first-release/baseline.json");
    folder.write("b.json", baseline).run(study, "r");
    let check = |options: &str| folder.survmc(&format!("check r --baseline b.json {options}"));
    check("").success().stdout(contains("Unchanged: 1 of 1"));
    check("--exact").code(1).stdout(contains("saved again"));

    let mut moved: serde_json::Value = serde_json::from_str(baseline).unwrap();
    let mean = &mut moved["scenarios"][0][1][0]["measures"]["mean"][0];
    *mean = (mean.as_f64().unwrap() + 0.001).into();
    folder.write("b.json", &moved.to_string());
    check("").code(1).stdout(contains("after the 20"));

    folder.survmc("check r --save-baseline b.json").success();
    check("--exact").success();
}

#[test]
fn results_of_a_study_file_that_has_changed_are_not_current() {
    let (folder, study) = (Desk::empty(), format!("{STUDY}{CHECK}"));
    folder.run(&study, "r");
    folder.write("study.toml", &format!("# A remark.\n{study}\n"));
    folder.survmc("check r --junit j.xml").success();

    folder.write("study.toml", &study.replace("x = 0.5", "x = 2"));
    let says_so = || contains("study.toml has changed").and(contains("run study.toml --out r"));
    folder
        .survmc("check r --junit j.xml")
        .code(3)
        .stderr(says_so());
    assert!(folder.read("j.xml").contains(r#"failures="1""#));
    folder.survmc("check r --save-baseline b.json").code(3);
    folder.survmc("report r").code(3).stderr(says_so());
    assert!(folder.read("r/report.html").contains("out of date"));
    folder.survmc("check r --as-run").success();
    folder.survmc("report r --as-run").success();

    folder.survmc("run study.toml --out r --redo-all").success();
    let mut archives = folder.path("r/earlier").read_dir().unwrap();
    let archive = archives.next().unwrap().unwrap().path();
    for command in ["check", "report"] {
        let command = format!("{command} {}", survmc::support::quoted(&archive));
        folder
            .survmc(&command)
            .success()
            .stderr(contains("archive"));
    }
}

#[test]
#[ignore = "needs R"]
fn results_of_a_script_that_has_changed_are_not_current() {
    let folder = Desk::empty();
    let script = "fit <- function(data) list(parameter = 'beta.x', estimate = 1)";
    let study = format!("{STUDY}[methods.own]\nkind = 'r'\nfile = 'own.R'\n{CHECK}");
    folder.write("own.R", script).run(&study, "r");
    folder.survmc("check r --markdown own.R").code(2);
    folder.survmc("check r").success();
    folder.write("own.R", &script.replace('1', "2"));
    let refused = folder.survmc("check r").code(3);
    refused.stderr(contains("own.R has changed"));
}
