//! `init`, `plan`, `replay` and the schema, as a user meets them.

mod common;

use std::fs;

use assert_cmd::assert::Assert;
use common::Desk;
use predicates::str::contains;
use survmc::{Registry, registry::schema};

fn printed(assert: Assert) -> String {
    String::from_utf8(assert.success().get_output().stdout.clone()).unwrap()
}

fn templates() -> Vec<String> {
    let paths = fs::read_dir("configs")
        .unwrap()
        .map(|at| at.unwrap().file_name());
    let names = paths.filter_map(|name| Some(name.to_str()?.strip_suffix(".toml")?.to_owned()));
    names.collect()
}

/// Exponential times at rate 1, followed until log 4: a quarter are censored.
const STUDY: &str = "name = 'quarter'
seed = 5
replications = 400
methods.cox.kind = 'cox'
vary.subjects = [400]
checks = [{ method = 'cox', parameter = 'beta.x', measure = 'coverage', within = [0.9, 0.99] }]

[design]
kind = 'cox'
baseline = { kind = 'exponential', rate = 1 }
censoring = { kind = 'administrative', end = 1.3862943611198906 }
covariates.x = 'normal'
beta.x = 0
";

#[test]
fn every_config_is_a_template_that_comes_with_its_scripts() {
    let listing = printed(Desk::empty().survmc("init"));
    for name in templates() {
        assert!(listing.contains(&format!("\n{name} ")), "{listing}");
        let folder = Desk::empty();
        folder
            .survmc(&format!("init {name} --out new/study.toml"))
            .success();
        // Planning a design in R needs R.
        if name != "own-design" {
            folder.survmc("plan new/study.toml --pilot 0s").success();
        }
    }
    Desk::empty()
        .survmc("init coxhp")
        .code(2)
        .stderr(contains("`coxph`"));
}

#[test]
fn init_overwrites_nothing() {
    let folder = Desk::empty();
    folder.survmc("init coxph").success();
    folder
        .survmc("init coxph")
        .code(2)
        .stderr(contains("coxph.toml is already there"));
    folder.survmc("init coxph --out second.toml").success();
    folder.write("coxph.R", "mine");
    folder
        .survmc("init coxph --out third.toml")
        .code(2)
        .stderr(contains("coxph.R"));
    assert_eq!(folder.read("coxph.R"), "mine");
    assert!(!folder.path("third.toml").exists());
}

#[test]
fn plan_forecasts_what_theory_gives() {
    let folder = Desk::empty();
    folder.write("s.toml", STUDY);
    let text = printed(folder.survmc("plan s.toml --pilot 1h"));
    let row = |start: &str| {
        let rows = text
            .lines()
            .map(|line| Vec::from_iter(line.split_whitespace()));
        let mut rows = rows.filter(|cells| cells.join(" ").starts_with(start));
        rows.next()
            .unwrap_or_else(|| panic!("no {start} in {text}"))
    };
    assert_eq!(row("1 400 400")[3], "25%");
    // With no effect, the variance of the estimate is one over the 300 events.
    let expected = 1.0 / (300.0f64 * 400.0).sqrt();
    let forecast: f64 = row("cox beta.x")[3].parse().unwrap();
    assert!((forecast / expected - 1.0).abs() < 0.15, "{text}");
    assert!(
        text.contains("MCSE of 0.011") && text.contains("limits"),
        "{text}"
    );
    assert!(!folder.path("results").exists());
}

#[test]
fn replay_repeats_the_fit_of_a_run() {
    let folder = Desk::empty();
    folder.write("s.toml", STUDY);
    folder
        .survmc("run s.toml --replications 7 --seed 9 --out out")
        .success();
    let estimates = folder.frame("out/estimates.parquet");
    let seventh = survmc::summary::significant(estimates.values("estimate").unwrap()[6], 7);

    let replay = "replay s.toml --scenario 1 --replication 7 --method cox --seed 9 --plot t.svg";
    let text = printed(folder.survmc(replay));
    let (trace, result) = text.split_once("Estimates").unwrap();
    assert!(
        trace.contains("iteration") && result.contains(&seventh),
        "{text}"
    );
    assert!(folder.read("t.svg").contains("beta.x"));
    folder
        .survmc("replay s.toml --scenario 2")
        .code(2)
        .stderr(contains("scenarios 1 to 1"));
    folder
        .survmc("replay s.toml --method cocks")
        .code(2)
        .stderr(contains("`cox`"));
}

#[test]
#[ignore = "needs python3 with jsonschema"]
fn the_schema_accepts_every_template_and_refuses_slips() {
    let as_json = |text: &str| serde_json::json!(text.parse::<toml::Table>().unwrap());
    let read = |name: &String| fs::read_to_string(format!("configs/{name}.toml")).unwrap();
    let mut good: Vec<_> = templates()
        .iter()
        .map(|name| as_json(&read(name)))
        .collect();
    good.push(as_json(STUDY));
    good.push(as_json(
        &STUDY.replace("'normal'", "{ kind = 'normal', sd = 2 }"),
    ));
    let bad = [
        ("seed", "sead"),
        ("rate", "rat"),
        ("'exponential'", "'exp'"),
        ("'coverage'", "'cover'"),
        ("beta.x = 0", "beta.x = 'none'"),
        ("cox.kind = 'cox'", "cox = { kind = 'cox', ties = 'exact' }"),
        ("cox.kind = 'cox'", "cox = { kind = 'r', script = 'a.R' }"),
        (
            "{ kind = 'exponential', rate = 1 }",
            "{ exponential = { rate = 1 } }",
        ),
    ];
    let bad = bad.map(|(right, wrong)| as_json(&STUDY.replace(right, wrong)));
    let program = "import json, sys, jsonschema
schema, good, bad = json.load(sys.stdin)
jsonschema.Draft7Validator.check_schema(schema)
validator = jsonschema.Draft7Validator(schema)
for study in good: validator.validate(study)
for study in bad: assert not validator.is_valid(study), study";
    let input = serde_json::json!([schema(&Registry::built_in()), good, bad]).to_string();
    assert_cmd::Command::new("python3")
        .args(["-c", program])
        .write_stdin(input)
        .assert()
        .success();
}
