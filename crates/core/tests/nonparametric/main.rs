//! Kaplan–Meier curves and log-rank tests: by hand, by their definitions, and beside R.

mod rounded;
mod sizes;

use std::{
    io::Write,
    process::{Command, Stdio},
};

use approx::assert_relative_eq;
use serde_json::{Value, json};
use survmc_core::{
    Alternative, Column, Estimate, Fit, FitError, Frame, Inference, Method, Model, Task,
    methods::nonparametric::{KaplanMeier, LogRank},
    numerics::stream::Stream,
};

/// A trial with a delayed effect, whose times are rounded up to `grid` unless that is 0.
fn trial(stream: &mut Stream, rows: usize, effect: f64, grid: f64) -> Frame {
    let names = [
        "time", "status", "arm", "dose", "site", "entry", "copies", "w",
    ];
    let mut columns = names.map(|name| Column::numbers(name, []));
    for row in 0..rows {
        let arm = (row % 2) as f64;
        let event = -libm::log(stream.uniform());
        let (event, end) = (
            event + effect * arm * (event - 0.3).max(0.0),
            3.0 * stream.uniform(),
        );
        let time = if grid > 0.0 {
            (event.min(end) / grid).ceil() * grid
        } else {
            event.min(end)
        };
        let entry = if row % 5 < 2 { time / 2.0 } else { 0.0 };
        let [dose, site, copies] = [3, 7, 5].map(|count| (row % count) as f64);
        let cells = [
            time,
            f64::from(event < end),
            arm,
            dose,
            site,
            entry,
            1.0 + copies,
            0.5 + stream.uniform(),
        ];
        for (column, cell) in columns.iter_mut().zip(cells) {
            column.values.push(cell);
        }
    }
    Vec::from(columns).into()
}

/// A fit with `parameter` as its estimand, or as its test on the `side` given.
fn fit(
    method: &dyn Method,
    formula: &str,
    data: &Frame,
    parameter: &str,
    side: Option<Alternative>,
) -> Result<Fit, FitError> {
    let model = method.checked_model(Some(&formula.parse().unwrap()), &Model::default());
    let model = model.map_err(FitError::Setup)?;
    method.worker()?.fit(&mut Task {
        estimands: &[parameter.into()],
        alternatives: &side
            .map(|side| (parameter.into(), side))
            .into_iter()
            .collect(),
        details: true,
        ..Task::new(data, &model)
    })
}

fn estimate(method: &dyn Method, formula: &str, data: &Frame, parameter: &str) -> Estimate {
    let fit = fit(method, formula, data, parameter, None).unwrap();
    fit.estimate(parameter).unwrap().clone()
}

fn logrank(weighting: Value) -> LogRank {
    serde_json::from_value(json!({ "weighting": weighting })).unwrap()
}

fn classical(weighting: Value) -> LogRank {
    LogRank {
        inference: Inference::Wald,
        ..logrank(weighting)
    }
}

fn as_recorded() -> KaplanMeier {
    KaplanMeier {
        inference: Inference::Wald,
        ..KaplanMeier::default()
    }
}

fn harrington(rho: f64, gamma: f64) -> Value {
    json!({ "kind": "fleming-harrington", "rho": rho, "gamma": gamma })
}

fn weighted_by(column: &str) -> KaplanMeier {
    KaplanMeier {
        weights: column.parse().ok(),
        ..as_recorded()
    }
}

fn small() -> Frame {
    Frame::from(vec![
        Column::numbers("time", [1.0, 2.0, 2.0, 3.0, 2.0, 4.0]),
        Column::numbers("status", [1.0, 1.0, 0.0, 0.0, 1.0, 1.0]),
        Column::texts("arm", ["a", "a", "a", "a", "b", "b"].map(Some)),
    ])
}

#[test]
fn a_small_trial_by_hand() {
    // Arm a falls to 3/4 at 1 and to 1/2 at 2, and is carried on from 3; arm b to 1/2 at 2, and 0 at 4.
    let curves = fit(&as_recorded(), "arm", &small(), "rmst.arm@5", None).unwrap();
    assert_relative_eq!(curves.estimates[0].estimate, 3.0 - 3.25);
    let variance: f64 = 2.25 * 2.25 / 12.0 + 1.5 * 1.5 / 6.0 + 1.0 / 2.0;
    assert_relative_eq!(curves.estimates[0].se, variance.sqrt());
    assert!(curves.diagnostics.contains(&("carried_flat".into(), 1.0)));
    assert!(curves.details.unwrap().notes[1].ends_with("2 events, median survival 3.000."));
    let at_two = estimate(&KaplanMeier::default(), "1", &small(), "survival@2");
    assert_relative_eq!(at_two.estimate, 5.0 / 6.0 * 3.0 / 5.0);

    // At 1, 2 and 4, arm b has 2 of 6, 2 of 5 and 1 of 1 at risk; the pooled curve is 5/6 before 2.
    let (excess, variance) = ([-1.0 / 3.0, 1.0 - 0.8], [2.0 / 9.0, 2.0 * 0.24 * 0.75]);
    for (weighting, [early, late]) in [
        (harrington(0.0, 0.0), [1.0, 1.0]),
        (harrington(2.0, 0.0), [1.0, 25.0 / 36.0]),
        (harrington(0.0, 1.0), [0.0, 1.0 / 6.0]),
        (json!({ "kind": "modest", "time": 1 }), [1.0, 1.2]),
        (json!({ "kind": "modest", "time": 0.5 }), [1.0, 1.0]),
        (
            json!({ "kind": "modest", "survival": 0.9 }),
            [1.0, 1.0 / 0.9],
        ),
    ] {
        let spread = f64::sqrt(early * early * variance[0] + late * late * variance[1]);
        let z = estimate(&logrank(weighting), "arm", &small(), "test.arm").estimate;
        assert_relative_eq!(
            z,
            (early * excess[0] + late * excess[1]) / spread,
            epsilon = 1e-14
        );
    }
}

#[test]
fn an_estimand_names_its_arm_where_there_is_no_formula() {
    let data = trial(&mut Stream::new(1), 60, 1.0, 0.0);
    for (arm, parameter) in [("arm", "rmst.arm@1"), ("factor(dose)", "survival.dose.2@1")] {
        let [open, named] =
            ["1", arm].map(|formula| estimate(&KaplanMeier::default(), formula, &data, parameter));
        assert_eq!(open, named);
    }
}

#[test]
fn sampling_weights_give_the_sum_of_squared_influences() {
    let data = trial(&mut Stream::new(1), 40, 1.0, 0.125);
    for parameter in ["rmst.arm@1.5", "survival@1"] {
        let result = |data: &Frame| {
            estimate(
                &weighted_by("w"),
                "Surv(entry, time, status) ~ arm",
                data,
                parameter,
            )
        };
        let influence = |row: usize| {
            let [up, down] = [1e-5, -1e-5].map(|step| {
                let mut moved = data.clone();
                moved.columns[7].values[row] *= 1.0 + step;
                result(&moved).estimate
            });
            (up - down) / 2e-5
        };
        let variance: f64 = (0..40).map(influence).map(|one| one * one).sum();
        assert_relative_eq!(result(&data).se, variance.sqrt(), epsilon = 1e-9);
    }
}

#[test]
fn a_curve_counts_far_past_its_follow_up_only_if_many_subjects_took_it_to_zero() {
    let curves = KaplanMeier::default();
    let all_die = Frame::from(vec![
        Column::numbers("time", (1..=20).map(f64::from)),
        Column::numbers("status", [1.0; 20]),
    ]);
    assert_relative_eq!(
        estimate(&curves, "1", &all_die, "rmst@50").estimate,
        10.5,
        epsilon = 1e-12
    );
    // One subject takes the curve of all the rows from 1/2 to 0, and arm a ends at 1/2.
    for (formula, estimand) in [("1", "rmst@50"), ("arm", "survival.arm@50")] {
        let refusal = fit(&curves, formula, &small(), estimand, None).unwrap_err();
        assert!(refusal.to_string().contains("follow-up ends"), "{refusal}");
    }
}

#[test]
fn an_arm_with_no_event_has_wilsons_limit_and_the_test_agrees_with_the_interval() {
    let (curves, z) = (KaplanMeier::default(), 1.959_963_985);
    let none = estimate(&curves, "1", &small(), "survival@0.5");
    assert_relative_eq!(none.lower, 6.0 / (6.0 + z * z), epsilon = 1e-8);
    let all = estimate(&curves, "1", &small(), "survival@4");
    assert_relative_eq!(all.upper, z * z / (2.0 + z * z), epsilon = 1e-8);
    // At 1, arm b has no event among 2. Arm a is at 3/4, with a variance of 3/64.
    let found = estimate(&curves, "arm", &small(), "survival.arm@1");
    let upper = libm::pow(
        0.75,
        libm::exp(z * f64::sqrt(3.0 / 64.0) / (0.75 * libm::log(0.75))),
    );
    let reach = libm::hypot(z * z / (2.0 + z * z), upper - 0.75);
    assert_relative_eq!(found.lower, 0.25 - reach, epsilon = 1e-8);
    let (data, formula) = (small(), "arm".parse().unwrap());
    let model = curves.model(Some(&formula), &Model::default()).unwrap();
    let mut task = Task {
        estimands: &["survival.arm@1".into()],
        level: 1.0 - found.p_value,
        ..Task::new(&data, &model)
    };
    let at_p = curves.worker().unwrap().fit(&mut task).unwrap();
    assert_relative_eq!(at_p.estimates[0].lower, 0.0, epsilon = 1e-7);
}

#[test]
fn maxcombo_has_its_size_on_each_side() {
    const TRIALS: u32 = 2000;
    let corners = [(0.0, 0.0), (0.0, 1.0), (1.0, 0.0), (1.0, 1.0)];
    let method = logrank(corners.map(|(rho, gamma)| harrington(rho, gamma)).into());
    let mut stream = Stream::new(1);
    for side in [None, Some(Alternative::Less), Some(Alternative::Greater)] {
        let p_value = |_| {
            let data = trial(&mut stream, 200, 0.0, 0.0);
            fit(&method, "arm", &data, "test.arm", side)
                .unwrap()
                .estimates[0]
                .p_value
        };
        let rejections = (0..TRIALS).map(p_value).filter(|&p| p < 0.2).count();
        // Three and a half Monte Carlo errors; without the correction, the rate is over 0.3.
        assert_relative_eq!(rejections as f64 / f64::from(TRIALS), 0.2, epsilon = 0.031);
    }
    let data = trial(&mut stream, 400, 2.0, 0.0);
    let [less, greater] = [Alternative::Less, Alternative::Greater].map(|side| {
        fit(&method, "arm", &data, "test.arm", Some(side))
            .unwrap()
            .estimates
            .remove(0)
    });
    assert!(less.p_value < 1e-3 && greater.p_value > 0.9 && less.estimate < greater.estimate);
}

#[test]
fn refusals_name_the_cause() {
    let data = trial(&mut Stream::new(1), 90, 1.0, 0.0);
    let (plain, curves) = (LogRank::default(), KaplanMeier::default());
    let cases: [(&dyn Method, &str, &str, &str); 10] = [
        (&plain, "1", "", "needs an arm"),
        (&plain, "arm + dose", "", "adjusts for no other"),
        (&plain, "w", "", "90 values"),
        (&plain, "(arm > 1)", "", "only one arm"),
        (
            &plain,
            "arm + strata(arm)",
            "",
            "while two arms are at risk",
        ),
        (&plain, "dose", "test.dose", "no sides"),
        (&logrank(json!([])), "arm", "", "1 to 6"),
        (
            &logrank(json!({ "kind": "modest" })),
            "arm",
            "",
            "either a `time`",
        ),
        (&curves, "arm + strata(site)", "", "takes no strata"),
        (
            &curves,
            "copies",
            "rmst.copies@1",
            "no row used has `copies` at 0",
        ),
    ];
    for (method, formula, parameter, cause) in cases {
        let fault = fit(method, formula, &data, parameter, Some(Alternative::Less)).unwrap_err();
        assert!(fault.to_string().contains(cause), "{fault}");
    }
}

/// What `peers.R` makes of each call.
fn in_r<'a>(data: &Frame, calls: impl Iterator<Item = &'a str>) -> Vec<Vec<f64>> {
    let mut r = Command::new("Rscript")
        .arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/nonparametric/peers.R"
        ))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("Rscript is on PATH");
    let line = |cell: &dyn Fn(&Column) -> String| {
        data.columns.iter().map(cell).collect::<Vec<_>>().join(" ")
    };
    let mut lines = vec![line(&|column| column.name.clone())];
    lines.extend((0..data.rows()).map(|row| line(&|column| column.values[row].to_string())));
    lines.extend(calls.map(String::from));
    writeln!(r.stdin.take().unwrap(), "{}", lines.join("\n")).unwrap();
    let output = String::from_utf8(r.wait_with_output().unwrap().stdout).unwrap();
    let numbers = |line: &str| {
        line.split_whitespace()
            .map(|at| at.parse().unwrap())
            .collect()
    };
    output.lines().map(numbers).collect()
}

#[test]
#[ignore = "needs R with survival"]
fn tests_and_curves_equal_survdiff_and_survfit() {
    let (plain, early) = (
        classical(harrington(0.0, 0.0)),
        classical(harrington(1.5, 0.0)),
    );
    let (late, modest) = (
        classical(harrington(0.5, 1.0)),
        classical(json!({ "kind": "modest", "time": 1 })),
    );
    let (curves, copies, sampled) = (as_recorded(), weighted_by("copies"), weighted_by("w"));
    let entering = "Surv(entry, time, status) ~ arm";
    #[rustfmt::skip]
    let cases: [(&dyn Method, &str, &str, &str); 17] = [
        (&plain, "arm", "test.arm", "test(Surv(time, status) ~ arm)"),
        (&plain, "arm + strata(site)", "test.arm", "test(Surv(time, status) ~ arm + strata(site))"),
        (&plain, "dose", "test.dose", "test(Surv(time, status) ~ dose)"),
        (&early, "arm + strata(site)", "test.arm", "test(Surv(time, status) ~ arm + strata(site), 1.5)"),
        (&early, "dose + strata(arm)", "test.dose", "test(Surv(time, status) ~ dose + strata(arm), 1.5)"),
        (&early, "dose", "test.dose.2", "test(Surv(time, status) ~ dose, 1.5, data$dose != 1)"),
        (&late, "arm", "test.arm", "weighted(function(curve, s) sqrt(s) * (1 - s))"),
        (&late, entering, "test.arm", "weighted(function(curve, s) sqrt(s) * (1 - s), data$entry)"),
        (&modest, "arm", "test.arm", "weighted(function(curve, s) 1 / max(s, height(curve, 1)[1]))"),
        (&curves, "arm", "survival@1", "height(survfit(Surv(time, status) ~ 1, data), 1)"),
        (&curves, "arm", "survival.arm@1", "height(survfit(Surv(time, status) ~ arm, data), 1)"),
        (&curves, "1", "rmst@2", "area(survfit(Surv(time, status) ~ 1, data), 2)"),
        (&curves, "arm", "rmst.arm@3.2", "area(survfit(Surv(time, status) ~ arm, data), 3.2)"),
        (&curves, entering, "survival.arm@1", "height(survfit(Surv(entry, time, status) ~ arm, data), 1)"),
        (&copies, "arm", "rmst.arm@2", "area(survfit(Surv(time, status) ~ arm, data, weights = copies), 2)"),
        (&copies, "arm", "survival.arm@1", "height(survfit(Surv(time, status) ~ arm, data, weights = copies), 1)"),
        (&sampled, "arm", "survival.arm@1", "height(survfit(Surv(time, status) ~ arm, data, weights = w), 1)"),
    ];
    for grid in [0.0, 0.125] {
        let data = trial(&mut Stream::new(1), 300, 1.0, grid);
        let expected = in_r(&data, cases.iter().map(|case| case.3));
        assert_eq!(expected.len(), cases.len());
        for ((method, formula, parameter, call), expected) in cases.iter().zip(expected) {
            let found = estimate(*method, formula, &data, parameter);
            let second = if parameter.starts_with("test") {
                found.p_value
            } else {
                found.se
            };
            let agree = [found.estimate, second]
                .iter()
                .zip(&expected)
                .all(|(a, b)| (a - b).abs() < 1e-8);
            assert!(
                agree,
                "{call}, grid {grid}: {found:?}, and in R {expected:?}"
            );
        }
    }
}
