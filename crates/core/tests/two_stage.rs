//! Two-stage meta-analysis against a closed form, against metafor, and over many trials.

#[allow(dead_code)]
mod model4;

use std::{fmt::Write, process::Command};

use approx::{assert_abs_diff_eq, assert_relative_eq};
use serde_json::json;
use survmc_core::{
    Column, Fit, Frame, Method, Name, Status, Task, fit,
    methods::{
        cox::Cox,
        two_stage::{TwoStage, TwoStageEstimator},
    },
};

/// Centres in which the rows die in order, with these values of `x`.
fn centres(arms: &[&str]) -> Frame {
    let rows = || {
        arms.iter()
            .zip(1..)
            .flat_map(|(arm, centre)| arm.bytes().zip(1..).map(move |at| (centre, at)))
    };
    Frame::from(vec![
        Column::numbers("time", rows().map(|(_, (_, time))| f64::from(time))),
        Column::numbers("status", rows().map(|_| 1.0)),
        Column::numbers("x", rows().map(|(_, (x, _))| f64::from(x - b'0'))),
        Column::numbers("centre", rows().map(|(centre, _)| f64::from(centre))),
    ])
}

fn classical() -> TwoStage {
    TwoStage {
        estimator: TwoStageEstimator::Classical,
        ..TwoStage::default()
    }
}

fn pooled(data: &Frame) -> Fit {
    fit(&classical(), "x + cluster(centre)", data).unwrap()
}

/// Swapping the arms turns an estimate b into −b and keeps its variance v. With equal variances
/// the REML estimate is s² − v, the interval is Student's, and Q is (k − 1) s² / (v + τ²).
#[test]
fn equal_variances_give_the_closed_form() {
    let (arm, swapped) = ("1111101100010000", "0000010011101111");
    let one = fit(&Cox::default(), "x", &centres(&[arm]))
        .unwrap()
        .estimates
        .remove(0);
    let (b, v) = (one.estimate, one.se * one.se);
    // The last three centres have an infinite estimate or none.
    let found = pooled(&centres(&[arm, arm, swapped, "1100", "111", "0"]));
    let (beta, variance) = (&found.estimates[0], &found.estimates[1]);
    let s2 = 4.0 * b * b / 3.0;
    let expected = [
        (beta.estimate, b / 3.0),
        (beta.se, (s2 / 3.0).sqrt()),
        (beta.upper, b / 3.0 + 4.302_652_73 * (s2 / 3.0).sqrt()),
        (variance.estimate, s2 - v),
        (variance.se, s2),
        // On 2 degrees of freedom the tail of χ² is exp(−Q / 2).
        (variance.upper, -s2 / libm::log(0.975) - v),
        (variance.lower, -s2 / libm::log(0.025) - v),
        (variance.p_value, libm::exp(-s2 / v)),
    ];
    for (found, expected) in expected {
        assert_relative_eq!(found, expected, max_relative = 1e-5);
    }
    assert!(
        found
            .diagnostics
            .contains(&("centres_left_out.x".into(), 3.0))
    );
    assert!(
        found.message.contains("3 of 6 centres for `x`"),
        "{}",
        found.message
    );
}

#[test]
fn centres_that_agree_are_on_the_boundary_and_one_centre_is_refused() {
    let found = pooled(&centres(&["10100", "01100", "10010"]));
    assert_eq!(
        (found.status, found.estimates[1].estimate),
        (Status::Boundary, 0.0)
    );
    for (formula, reason) in [
        ("x + cluster(centre)", "two centres"),
        ("x", "cluster(centre)"),
    ] {
        let refusal = fit(&TwoStage::default(), formula, &centres(&["1010", "1111"])).unwrap_err();
        assert!(refusal.to_string().contains(reason), "{refusal}");
    }
}

#[test]
fn few_events_bias_only_the_classical_estimator() {
    const TRIALS: u64 = 500;
    for (share, variance) in [(0.5, 0.3), (0.25, 0.3), (0.25, 0.0)] {
        let changes = json!({
            "covariates": {"x": {"bernoulli": {"p": share}}},
            "beta": {"x": -0.7}, "var": {"intercept": 0.3, "x": variance},
        });
        let design = model4::design(30, 20, changes);
        let [own, classical] = [TwoStage::default(), classical()].map(|method| {
            let error = |seed| {
                let found = fit(
                    &method,
                    "x + cluster(cluster)",
                    &design.sample(seed).unwrap(),
                );
                found.unwrap().estimates[0].estimate + 0.7
            };
            (0..TRIALS).map(error).sum::<f64>() / TRIALS as f64
        });
        // The standard error of one estimate is about 0.2.
        assert!(
            own.abs() < 0.06 && classical > 4.0 * own.abs(),
            "{own} {classical}"
        );
    }
}

#[test]
fn yearly_times_in_small_centres_do_not_hide_the_variance() {
    const TRIALS: u64 = 300;
    let changes = json!({
        "baseline": {"exponential": {"rate": 0.5}}, "censoring": {"administrative": {"end": 4}},
        "beta": {"x": -0.4}, "var": {"intercept": 0.3, "x": 0.3}, "rounding": 1,
    });
    let design = model4::design(100, 12, changes);
    let variance = |seed| {
        let data = design.sample(seed).unwrap();
        let found = fit(&TwoStage::default(), "x + cluster(cluster)", &data).unwrap();
        found.estimate("var.x").unwrap().estimate
    };
    // The standard error of this mean is 0.007.
    let mean = (0..TRIALS).map(variance).sum::<f64>() / TRIALS as f64;
    assert_abs_diff_eq!(mean, 0.3, epsilon = 0.05);
}

#[test]
fn splitting_rows_and_changing_units_change_next_to_nothing() {
    let whole = model4::design(12, 15, json!({})).sample(1).unwrap();
    let column = |name: &str| {
        &whole
            .columns
            .iter()
            .find(|at| at.name == name)
            .unwrap()
            .values
    };
    let halves = |name, of, parts: fn(f64) -> [f64; 2]| {
        Column::numbers(name, column(of).iter().flat_map(|&value| parts(value)))
    };
    let split = Frame::from(vec![
        halves("start", "time", |time| [0.0, time / 2.0]),
        halves("stop", "time", |time| [time / 2.0, time]),
        halves("status", "status", |status| [0.0, status]),
        halves("x", "x", |x| [5.0 - 10.0 * x; 2]),
        halves("cluster", "cluster", |cluster| [cluster; 2]),
    ]);
    let [whole, split] =
        [("", &whole), ("Surv(start, stop, status) ~", &split)].map(|(left, data)| {
            let formula = format!("{left} x + cluster(cluster)");
            fit(&TwoStage::default(), &formula, data).unwrap().estimates
        });
    assert_relative_eq!(whole[1].estimate, 100.0 * split[1].estimate, epsilon = 1e-4);
    // Only the correction (7) takes a subject's rows to be different subjects.
    assert_abs_diff_eq!(
        whole[0].estimate,
        -10.0 * split[0].estimate,
        epsilon = 0.1 * whole[0].se
    );
}

#[test]
fn prediction_intervals_cover_a_new_centres_effect() {
    const TRIALS: u64 = 2000;
    let estimands = [Name::from("new_cluster.x")];
    for count in [10, 30] {
        let design = model4::design(count, 60, json!({"var": {"intercept": 0.4, "x": 0.3}}));
        let model = TwoStage::default()
            .checked_model(None, &design.model())
            .unwrap();
        let (mut worker, mut generator) = (
            TwoStage::default().worker().unwrap(),
            design.generator().unwrap(),
        );
        let (mut data, mut covered) = (Frame::default(), 0.0);
        for seed in 0..TRIALS {
            generator.generate(seed, &mut data).unwrap();
            let found = worker
                .fit(&mut Task {
                    estimands: &estimands,
                    ..Task::new(&data, &model)
                })
                .unwrap();
            let interval = found.estimate(&estimands[0]).unwrap();
            let truth = generator.drawn_truth(&estimands[0], &model).unwrap();
            covered +=
                f64::from(interval.lower <= truth && truth <= interval.upper) / TRIALS as f64;
        }
        println!("{count} centres: coverage {covered:.4}");
        assert!(
            (0.93..=0.97).contains(&covered),
            "{count} centres: {covered}"
        );
    }
}

const METAFOR: &str = r#"
suppressMessages({ library(survival); library(metafor) })
data <- read.csv(commandArgs(TRUE))
fits <- lapply(split(data, data$cluster), function(centre)
  coxph(Surv(time, status) ~ x + z + strata(s), centre))
for (term in c("x", "z")) {
  m <- rma(sapply(fits, function(f) coef(f)[[term]]), sapply(fits, function(f) vcov(f)[term, term]),
           test = "knha", control = list(threshold = 1e-10, stepadj = 0.5, maxiter = 10000))
  ends <- confint(m, control = list(tol = 1e-10))$random[1, 2:3]
  cat(sprintf("%.12g", c(m$b, m$se, m$ci.lb, m$ci.ub, m$pval, m$tau2, m$se.tau2, ends, m$QEp)), "")
}
"#;

#[test]
#[ignore = "needs R with survival and metafor"]
fn it_matches_metafor() {
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"));
    let (script, file) = (folder.join("metafor.R"), folder.join("centres.csv"));
    std::fs::write(&script, METAFOR).unwrap();
    let covariates = json!({"x": {"bernoulli": {}}, "z": {"normal": {}}, "s": {"bernoulli": {}}});
    for (count, variance) in [(4, 0.3), (12, 0.0), (30, 0.3)] {
        let changes = json!({"covariates": covariates, "var": {"x": variance}, "rounding": 0.5});
        let data = model4::design(count, 80, changes).sample(1).unwrap();
        let mut text = Vec::from_iter(data.columns.iter().map(|at| &*at.name)).join(",");
        for row in 0..data.rows() {
            let cells = data.columns.iter().map(|at| at.values[row].to_string());
            write!(text, "\n{}", Vec::from_iter(cells).join(",")).unwrap();
        }
        std::fs::write(&file, text + "\n").unwrap();
        let output = Command::new("Rscript")
            .args([&script, &file])
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        let theirs = String::from_utf8(output.stdout).unwrap();
        let theirs = Vec::from_iter(
            theirs
                .split_whitespace()
                .map(|at| at.parse::<f64>().unwrap()),
        );

        let found = fit(&classical(), "x + z + strata(s) + cluster(cluster)", &data).unwrap();
        let ours = ["beta.x", "var.x", "beta.z", "var.z"].map(|name| {
            let at = found.estimate(name).unwrap();
            [at.estimate, at.se, at.lower, at.upper, at.p_value]
        });
        let gaps = ours
            .as_flattened()
            .iter()
            .zip(&theirs)
            .map(|(a, b)| (a - b).abs());
        println!(
            "{count} centres: largest difference {:.1e}",
            gaps.fold(0.0, f64::max)
        );
        assert_abs_diff_eq!(ours.as_flattened(), &theirs[..], epsilon = 1e-5);
    }
}
