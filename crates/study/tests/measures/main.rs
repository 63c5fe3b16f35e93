//! `survmc summarise` and `survmc check`, as users run them.

#[path = "../common/mod.rs"]
mod common;
mod gate;
mod outputs;

use std::{collections::BTreeSet, env, fs, path::Path};

use approx::{assert_abs_diff_eq, assert_relative_eq};
use common::Desk;
use predicates::str::contains;
use survmc_core::Frame;

impl Desk {
    /// Summarises the table `e.csv`.
    fn summarise(&self, table: &str, options: &str) -> Frame {
        self.write("e.csv", table);
        self.survmc(&format!(
            "summarise e.csv --estimate b --out s.parquet {options}"
        ))
        .success();
        self.frame("s.parquet")
    }

    /// Runs `study` into the folder `out`.
    fn run(&self, study: &str, out: &str) {
        self.write("study.toml", study)
            .survmc(&format!("run study.toml --out {out}"))
            .success();
    }
}

/// The value, Monte Carlo error and count of a measure, in each scenario.
fn measured(summary: &Frame, method: &str, measure: &str) -> Vec<[f64; 3]> {
    let is = |name, row: usize, text| {
        let column = summary.column(name).unwrap();
        column.label(column.values[row]) == text
    };
    (0..summary.rows())
        .filter(|&row| is("method", row, method) && is("measure", row, measure))
        .map(|row| ["value", "mcse", "n"].map(|name| summary.values(name).unwrap()[row]))
        .collect()
}

fn value(summary: &Frame, measure: &str) -> f64 {
    measured(summary, "all", measure)[0][0]
}

#[test]
#[ignore = "needs the reference data"]
fn misim_gives_the_table_of_rsimsum() {
    let data = env::var_os("SURVMC_DATA").expect("SURVMC_DATA names the folder of reference data");
    let table = fs::read_to_string(Path::new(&data).join("misim.csv")).unwrap();
    let summary = Desk::empty().summarise(
        &table,
        "--se se --truth 0.5 --method method --replication dataset",
    );
    let published = [
        (
            "bias",
            [(0.0168, 0.0048), (0.0009, 0.0042), (-0.0012, 0.0043)],
        ),
        (
            "relative_bias",
            [(0.0335, 0.0096), (0.0018, 0.0083), (-0.0024, 0.0085)],
        ),
        (
            "empirical_se",
            [(0.1511, 0.0034), (0.1320, 0.0030), (0.1344, 0.0030)],
        ),
        (
            "relative_precision",
            [(0.0, 0.0), (0.310463, 0.039375), (0.263682, 0.038424)],
        ),
        (
            "mse",
            [(0.0231, 0.0011), (0.0174, 0.0009), (0.0181, 0.0009)],
        ),
        (
            "model_se",
            [(0.1471, 0.0005), (0.1349, 0.0006), (0.1338, 0.0006)],
        ),
        (
            "relative_error_se",
            [
                (-0.026594, 0.022055),
                (0.022233, 0.023323),
                (-0.004412, 0.022695),
            ],
        ),
        (
            "coverage",
            [(0.9430, 0.0073), (0.9490, 0.0070), (0.9430, 0.0073)],
        ),
        (
            "bias_eliminated_coverage",
            [(0.9400, 0.0075), (0.9490, 0.0070), (0.9430, 0.0073)],
        ),
        (
            "power",
            [(0.9460, 0.0071), (0.9690, 0.0055), (0.9630, 0.0060)],
        ),
    ];
    for (measure, by_method) in published {
        for (method, (value, mcse)) in ["CC", "MI_LOGT", "MI_T"].into_iter().zip(by_method) {
            let [found, error, n] = measured(&summary, method, measure)[0];
            let six_digits = ["relative_precision", "relative_error_se"].contains(&measure);
            assert_abs_diff_eq!(found, value, epsilon = if six_digits { 5e-7 } else { 5e-5 });
            // For these three, rsimsum takes the estimates to be normal.
            let allowed = if six_digits || measure == "empirical_se" {
                0.15 * mcse
            } else {
                5e-5
            };
            assert_abs_diff_eq!(error, mcse, epsilon = allowed);
            assert_eq!(n, 1000.0);
        }
    }
}

#[test]
fn gaps_and_unequal_counts_are_paired_by_replication() {
    let table = "size,rep,m,b,se\n20,r1,new,9,1\n\
        10,r3,new,4,1\n10,r1,old,1,1\n10,r2,old,NA,\n10,r4,new,6,\n10,r3,old,3,1\n\
        10,r4,old,7,1\n10,r2,new,50,1\n";
    let folder = Desk::empty();
    let options = "--se se --truth -2 --null -.5 --method m --by size";
    let summary = folder.summarise(
        table,
        &format!("{options} --replication rep --reference old"),
    );
    let names: Vec<&str> = summary.columns.iter().map(|column| &*column.name).collect();
    assert_eq!(
        names,
        [
            "scenario",
            "size",
            "method",
            "parameter",
            "measure",
            "value",
            "mcse",
            "n"
        ]
    );
    assert_eq!(measured(&summary, "new", "difference"), [[0.0, 1.0, 2.0]]);
    assert_eq!(measured(&summary, "old", "convergence")[0][0], 0.75);
    let bias = measured(&summary, "new", "bias");
    assert_eq!([bias[0][0], bias[0][2], bias[1][0]], [22.0, 3.0, 11.0]);
    assert_eq!(measured(&summary, "new", "coverage")[0][2], 2.0);

    assert!(measured(&folder.summarise(table, options), "old", "difference").is_empty());
    folder
        .survmc(&format!(
            "summarise e.csv --estimate b {options} --out s.csv --report report"
        ))
        .success();
    assert!(
        folder
            .read("s.csv")
            .starts_with("scenario,size,method,parameter,measure,value,mcse,n")
    );
    assert!(folder.read("report/report.html").contains("<svg"));
}

#[test]
fn intervals_are_normal_t_or_as_given() {
    let table =
        "b,se,df,low,high,theta\n2.2,1,5,0.5,3,1\n3,1,5,1,4,0\n0,1,1e9,-1,1,1\n1,1,5,-1,5,1\n";
    let folder = Desk::empty();
    let normal = folder.summarise(table, "--se se --truth 0");
    assert_eq!(
        [value(&normal, "coverage"), value(&normal, "power")],
        [0.5, 0.5]
    );
    let student = folder.summarise(table, "--se se --truth 0 --df df");
    assert_eq!(
        [value(&student, "coverage"), value(&student, "power")],
        [0.75, 0.25]
    );
    // R's qt(0.95, 5).
    let narrower = folder.summarise(table, "--se se --truth 0 --df 5 --level 0.9");
    assert_relative_eq!(
        value(&narrower, "interval_width"),
        2.0 * 2.015048373333,
        max_relative = 1e-9
    );
    let given = folder.summarise(table, "--lower low --upper high --truth theta --null 3.5");
    assert_eq!(
        [value(&given, "coverage"), value(&given, "power")],
        [0.75, 0.5]
    );
    assert_relative_eq!(value(&given, "bias"), 0.8);
    assert!(measured(&given, "all", "model_se").is_empty());
}

#[test]
fn a_bad_table_is_refused_with_its_row() {
    let folder = Desk::empty();
    folder.write("e.csv", "rep,b,se,method\n1,1,1,a\n1,2,-1,\n");
    for (options, message) in [
        ("--se se", "in row 2, `se` is -1"),
        ("--replication rep", "rows 1 and 2 both have `rep` = 1"),
        ("--method method", "in row 2, `method` is missing"),
        ("--lower b --upper se", "`b` is above `se`"),
        ("--status se", "a status is one of"),
        ("--level 95", "such as 0.95"),
        ("--out e.csv", "e.csv"),
    ] {
        let arguments = format!("summarise e.csv --estimate b --truth 0 {options}");
        folder.survmc(&arguments).code(2).stderr(contains(message));
    }
    folder
        .survmc("summarise e.csv --estimate b --truth 0")
        .success()
        .stderr(contains("pooled"));
}

#[test]
fn tests_may_be_one_sided_of_any_size_and_without_an_estimate() {
    let folder = Desk::empty();
    let table = "b,se,low,high\n-1.7,1,-3.7,0.3\n-2,1,-4,-0.1\n-1.5,1,-3.5,0.5\n2.5,1,0.5,4.5\n";
    for (options, power) in [
        ("--se se", 0.5),
        ("--se se --alpha 0.1", 0.75),
        ("--se se --alternative less", 0.5),
        ("--se se --alternative greater", 0.25),
        (
            "--lower low --upper high --alternative less --alpha 0.025",
            0.25,
        ),
    ] {
        let summary = folder.summarise(table, &format!("--truth -1 {options}"));
        assert_eq!(value(&summary, "power"), power, "{options}");
    }
    let table = "b,p,s\nNA,0.01,converged\nNA,0.2,converged\nNA,0.01,failed\n";
    let summary = folder.summarise(table, "--truth 0 --p-value p --status s");
    assert_eq!(value(&summary, "power"), 0.5);
}

const STUDY: &str = r#"
name = "gate"
seed = 1
replications = 400
[design]
kind = "cox"
subjects = 60
baseline = { kind = "exponential", rate = 1 }
covariates = { x = { kind = "normal" }, w = { kind = "normal" } }
beta = { x = 0.5, w = 0.2 }
[methods.adjusted]
kind = "cox"
[methods."<b>a_1 & 50%</b>"]
kind = "cox"
formula = "x + w"
"#;

#[test]
fn a_resampled_study_is_the_same_on_any_number_of_threads() {
    let folder = Desk::empty();
    let study = STUDY.replace("400", "12")
        + "resampling = { kind = 'bootstrap', samples = 39 }\n\
           [methods.permuted]\nkind = 'cox'\n\
           resampling = { kind = 'permutation', covariate = 'w', samples = 39 }\n";
    folder.write("study.toml", &study);
    let [one, three] = [1, 3].map(|threads| {
        folder
            .survmc(&format!(
                "run study.toml --out r{threads} --threads {threads}"
            ))
            .success();
        folder.frame(&format!("r{threads}/summary.parquet"))
    });
    assert_eq!(format!("{one:?}"), format!("{three:?}"));
    let [plain, bootstrap] = ["adjusted", "<b>a_1 & 50%</b>"].map(|method| {
        ["mean", "model_se"].map(|measure| {
            measured(&one, method, measure)
                .iter()
                .map(|at| at[0])
                .sum::<f64>()
        })
    });
    assert_relative_eq!(plain[0], bootstrap[0], max_relative = 1e-9);
    assert!(
        (1.001..1.3).contains(&(bootstrap[1] / plain[1])),
        "{bootstrap:?} {plain:?}"
    );

    folder.write("study.toml", &study.replace("39", "49"));
    let refused = folder.survmc("run study.toml --out r1").code(2);
    refused.stderr(contains("resampling.samples was 39 and is now 49"));
}

#[test]
fn a_run_and_a_summary_of_its_estimates_agree() {
    let folder = Desk::empty();
    folder.run(&format!("{STUDY}[vary]\nsubjects = [5, 30]\n"), "r");
    let arguments = "summarise r/estimates.parquet --estimate estimate --se se --lower lower --upper upper \
        --p-value p_value --status status --truth truth --method method --by subjects,parameter \
        --replication replication --out s.parquet";
    folder.survmc(arguments).success();
    let [ours, theirs] = ["r/summary.parquet", "s.parquet"].map(|name| {
        let summary = folder.frame(name);
        let cells = |row: usize| {
            summary
                .columns
                .iter()
                .map(move |column| column.label(column.values[row]))
        };
        let rows: BTreeSet<Vec<String>> = (0..summary.rows())
            .map(|row| cells(row).collect())
            .collect();
        (summary.column("subjects").unwrap().kind.clone(), rows)
    });
    assert_eq!(ours.1.len(), 2 * 2 * 2 * 18);
    assert_eq!(ours, theirs);
}
