//! `survmc report`, and what it puts in its tables and figures.

#[path = "../common/mod.rs"]
mod common;
mod formats;

use std::{
    fs,
    path::{Path, PathBuf},
};

use common::Desk;
use survmc::{
    report::{self, Input, Origin},
    summary::{Row, ScenarioSummary, Series, Settings, summarise},
    survmc_core::{Status, numerics::stream::Stream},
    tables::Results,
};

const MARKUP: &str = "<b>a_1 & 50%</b>";

/// With 6 subjects, many fits have a monotone likelihood.
const STUDY: &str = r#"
name = "awkward"
aims = "Is <script>alert(1)</script> text?"
seed = 7
replications = 60

[design]
kind = "cox"
subjects = 50
baseline = { kind = "exponential", rate = 0.2 }
censoring = { kind = "uniform", max = 20.0 }
covariates = { x = { kind = "bernoulli", p = 0.5 }, z = { kind = "normal" } }
beta = { x = 0.7, z = 0.0 }

[vary]
subjects = [6, 50]
censoring = [{ max = 20, label = "<i>$β^2$ {#1}\\" }, { max = 10, label = "@SUM(A1)|[x]" }]

[methods."<b>a_1 & 50%</b>"]
kind = "cox"

[methods."=1+1"]
kind = "cox"
formula = "x"

[methods."[a]-name-so-long-that-no-column-of-a-table-could-hold-it-on-one-line"]
kind = "cox"
ties = "breslow"
"#;

/// A folder with `study` run and reported in `out`.
fn reported(study: &str) -> Desk {
    let folder = Desk::empty();
    folder.write("my study.toml", study);
    folder.printed(0, "run 'my study.toml' --out out --seed 8");
    folder.printed(0, "report out");
    folder
}

fn read(folder: &Desk, name: &str) -> String {
    folder.read(&format!("out/{name}"))
}

fn files(folder: &Desk, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder.path("out/report")).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|end| end == extension));
    assert!(!paths.is_empty());
    paths
}

fn csv_column(folder: &Desk, table: &str, column: &str) -> Vec<String> {
    let text = read(folder, &format!("report/{table}.csv"));
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let at = reader
        .headers()
        .unwrap()
        .iter()
        .position(|name| name == column)
        .unwrap();
    reader
        .records()
        .map(|record| record.unwrap()[at].into())
        .collect()
}

/// The report of 150 scenarios and 8 methods from another program, whose drawn scenarios have
/// `replications`.
fn large_report(parameters: &[&str], replications: u32) -> Desk {
    let series = |scenario: u32, replications: u32| {
        let mut random = Stream::new(scenario.into());
        let mut all = Vec::new();
        for method in 1..=8 {
            for parameter in parameters {
                let mut series = Series::new(format!("method-{method}"), *parameter);
                series.extend((1..=replications).map(|replication| {
                    let estimate = random.uniform();
                    Row {
                        replication,
                        status: Status::Converged,
                        truth: 0.5,
                        estimate,
                        se: 0.29,
                        lower: estimate - 0.45,
                        upper: estimate + 0.45,
                        p_value: estimate,
                    }
                }));
                all.push(series);
            }
        }
        all
    };
    let settings = Settings::default();
    let summary = |scenario: u32| ScenarioSummary {
        scenario,
        levels: [("a", 30), ("b", 6), ("c", 1)]
            .map(|(key, step)| (key.into(), ((scenario - 1) / step % 6).to_string()))
            .into(),
        performance: summarise(&series(scenario, 50), &settings),
        timing: Vec::new(),
    };
    let input = Input {
        title: "large",
        summaries: &Vec::from_iter((1..=150).map(summary)),
        settings: &settings,
        origin: Origin::Table(Path::new("estimates.csv")),
        drawn: &[],
        choices: &Default::default(),
        warnings: &[],
    };
    let folder = Desk::empty();
    let out = folder.path("out");
    report::write(&input, |scenario| Ok(series(scenario, replications)), &out).unwrap();
    folder
}

#[test]
fn the_tables_hold_the_means_of_the_estimates() {
    let folder = reported(STUDY);
    let results = Results::open(&folder.path("out")).unwrap();
    let (mut bias, mut coverage) = (Vec::new(), Vec::new());
    for series in (1..=4).flat_map(|scenario| results.series(scenario).unwrap()) {
        if &*series.parameter == "beta.x" {
            let rows: Vec<_> = series.rows().filter(Row::counts).collect();
            let mean = |of: fn(&Row) -> f64| rows.iter().map(of).sum::<f64>() / rows.len() as f64;
            bias.push(mean(|row| row.estimate - 0.7));
            coverage.push(mean(|row| f64::from(row.lower <= 0.7 && 0.7 <= row.upper)));
        }
    }
    for (measure, expected) in [("bias", bias), ("coverage", coverage)] {
        let found = csv_column(&folder, &format!("{measure}-beta-x"), measure);
        assert_eq!(found.len(), 12);
        for (found, expected) in found.iter().zip(expected) {
            approx::assert_abs_diff_eq!(found.parse::<f64>().unwrap(), expected, epsilon = 1e-12);
        }
    }
    assert!(
        csv_column(&folder, "comparison-beta-z", "type_i_error")
            .iter()
            .all(|x| !x.is_empty())
    );
    let page = read(&folder, "report.html");
    assert!(page.contains("with the seed 8") && page.contains("were censored"));
    let differences = csv_column(&folder, "scenario-differences", "difference");
    assert!(differences[0].contains("10") && !differences[0].contains("subjects"));
    assert_eq!(page.matches("<svg").count(), files(&folder, "svg").len());
    assert_eq!(files(&folder, "svg").len(), 2 * (4 + 9) + 1);
}

const TRIAL: &str = r#"
name = "trial"
seed = 1
replications = 12
[design]
kind = "frailty"
cluster_size = 10
baseline = { kind = "piecewise", cuts = [1, 2.5], rates = [0.3, 0.5, 0.4] }
covariates.arm = "bernoulli"
var.intercept = 0.3
[vary]
clusters = [5, 10, 20]
beta.arm = [0, -0.5]
[[scenarios]]
[[scenarios]]
censoring = { kind = "uniform", max = 8 }
[methods.fixed]
kind = "cox"
formula = "arm + factor(cluster)"
[methods.frailty]
kind = "quadrature"
vary.baseline = ["unspecified", "piecewise"]
"#;

fn names(folder: &Desk) -> String {
    read(folder, "report/.written")
}

#[test]
fn the_main_tables_and_figures_follow_the_design() {
    let folder = reported(TRIAL);
    assert!(!names(&folder).contains("beta-cluster") && !names(&folder).contains("baseline"));
    for (table, effect) in [("power", "-0.5"), ("type-i-error", "0")] {
        let table = format!("wide-{table}-beta-arm");
        assert_eq!(csv_column(&folder, &table, "beta.arm"), [effect; 6]);
    }
    let long = csv_column(&folder, "bias-beta-arm", "bias");
    let piecewise = csv_column(&folder, "wide-bias-beta-arm", "frailty:baseline=piecewise");
    assert!(piecewise.iter().eq(long.iter().skip(2).step_by(3)));
    assert_eq!(
        csv_column(&folder, "scenarios", "censoring")[5..7],
        ["none", "uniform"]
    );
    let settings = &csv_column(&folder, "methods", "settings")[2];
    for setting in [
        "cuts = 1, 2.5 (from the design)",
        "inference = small-sample",
    ] {
        assert!(settings.contains(setting), "{settings}");
    }

    // The third method is the second with a variance, and keeps its colour there.
    let [second, third] = ["#d55e00", "#009e73"];
    for path in files(&folder, "svg") {
        let svg = fs::read_to_string(&path).unwrap();
        let is_of_variance = path.to_string_lossy().contains("var-intercept");
        assert!(
            svg.contains(third) && !(is_of_variance && svg.contains("#0072b2")),
            "{path:?}"
        );
    }
    let figure = read(&folder, "report/coverage-against-clusters-beta-arm.svg");
    assert_eq!(figure.matches("#f5f5f5").count(), 4);
    assert_eq!(
        figure.matches(&format!("<g fill=\"{second}\"")).count(),
        4 + 1
    );
}

#[test]
fn the_study_file_picks_and_labels_with_no_new_run() {
    let folder = reported(TRIAL);
    let report = |status, table: &str| {
        folder.write("my study.toml", &format!("{TRIAL}[report]\n{table}"));
        folder.printed(status, "report out")
    };
    report(
        0,
        r#"
        parameters = ["baseline.rates.1", "beta.arm"]
        methods = ["frailty"]
        measures = ["mae"]
        against = ["censoring"]
        [report.labels]
        beta.arm = "treatment"
        frailty = "Shared"
        clusters = "Centres"
        "censoring = none" = "Complete"
        "#,
    );
    assert!(names(&folder).contains("mae-against-censoring-baseline-rates-1.svg"));
    assert!(!names(&folder).contains("var-intercept") && !names(&folder).contains("wide-bias"));
    for file in [
        "mae-against-censoring-beta-arm.svg",
        "wide-mae-beta-arm.tex",
    ] {
        let text = read(&folder, &format!("report/{file}"));
        for label in ["MAE of treatment", "Shared", "Centres", "Complete"] {
            assert!(
                text.contains(label) && !text.contains(">fixed<"),
                "{label} in {file}"
            );
        }
    }
    assert_eq!(
        csv_column(&folder, "wide-mae-beta-arm", "censoring")[0],
        "none"
    );
    folder.printed(0, "plan 'my study.toml' --pilot 0s");

    for (table, hint) in [
        ("methods = ['fixd']", "fixed"),
        ("labels.beta.arn = 'a'", "beta.arm"),
    ] {
        assert!(report(2, table).contains(hint), "{table}");
    }
}

#[test]
fn a_failure_comes_with_a_command_that_repeats_it() {
    let folder = reported(STUDY);
    let results = Results::open(&folder.path("out")).unwrap();
    let fits = (1..=4).flat_map(|scenario| results.fits(scenario).unwrap());
    let failed = fits.filter(|fit| !fit.status.is_usable()).count();
    let counts = csv_column(&folder, "failures", "fits");
    assert_eq!(
        counts
            .iter()
            .map(|n| n.parse::<usize>().unwrap())
            .sum::<usize>(),
        failed
    );
    assert_eq!(csv_column(&folder, "failed-fits", "replay").len(), failed);

    let replay_each_cause = || {
        let commands = csv_column(&folder, "failures", "replay");
        for (command, status) in commands
            .iter()
            .zip(csv_column(&folder, "failures", "status"))
        {
            let arguments = command.strip_prefix("survmc ").unwrap();
            let output = folder.command(arguments).output().unwrap();
            assert!(
                String::from_utf8_lossy(&output.stdout).contains(&status),
                "{command}"
            );
        }
    };
    replay_each_cause();
    // Once the study file is edited, only the folder's copy of it gives the same data.
    folder.edit("my study.toml", "[6, 50]", "[60, 50]");
    folder.printed(0, "report out --as-run");
    replay_each_cause();
}

#[test]
fn one_scenario_with_no_failures_says_so() {
    let (start, end) = (
        STUDY.find("[vary]").unwrap(),
        STUDY.find("[methods").unwrap(),
    );
    let folder = reported(&[&STUDY[..start], &STUDY[end..]].concat());
    assert!(read(&folder, "report.html").contains("No fit failed, out of 180."));
    folder.printed(2, "report out --scenario 2");
    folder.printed(2, "report .");
}

#[test]
fn partial_results_are_marked_as_such() {
    let folder = Desk::new(STUDY);
    folder.printed(0, "run study.toml --out out --shard 1/2");
    folder.survmc("merge out --partial").code(3);
    folder.printed(3, "report out");
    assert!(read(&folder, "report.html").contains("of the study&#x27;s 240 replications"));
}

#[test]
fn a_methods_diagnostics_are_averaged() {
    let study = r#"
        name = "strata"
        seed = 1
        replications = 200
        methods.complete = { kind = "cox", formula = "x + strata(stratum)" }
        [design]
        kind = "strata"
        subjects = 100
        baselines = [{ kind = "exponential", rate = 1 }, { kind = "exponential", rate = 2 }]
        covariates.x = { kind = "normal" }
        beta.x = 0.5
        missing.proportion = 0.3
    "#;
    let folder = reported(study);
    assert_eq!(
        csv_column(&folder, "diagnostics", "diagnostic"),
        ["rows_dropped"]
    );
    // The rows dropped are binomial, with mean 30 and a Monte Carlo error of 0.32.
    let mean: f64 = csv_column(&folder, "diagnostics", "mean")[0]
        .parse()
        .unwrap();
    assert!((mean - 30.0).abs() < 1.5, "{mean}");
}

#[test]
fn the_page_stays_under_5_mb() {
    let page = read(&large_report(&["a"], 100_000), "report.html");
    assert!(page.len() < 5_000_000 / 2 && !page.contains("no room"));

    let folder = large_report(&["a", "b", "c", "d", "e", "f", "g", "h"], 300);
    let page = read(&folder, "report.html");
    assert!(page.len() < 5_000_000 && page.contains("no room"));
    assert_eq!(files(&folder, "svg").len(), 8 * (4 * 2 + 8));
}
