//! The marginal-likelihood estimators.

mod baselines;
mod brute_force;
mod coarse_times;
mod few_clusters;
mod groupings;
mod invariance;
mod large_clusters;
mod many_strata;
#[path = "../model4/mod.rs"]
mod model4;
mod nested;
mod own_baselines;
mod profile;
mod published;
#[path = "../reference/mod.rs"]
mod reference;
mod stochastic;

use serde_json::{Value, json};
use survmc_core::{
    Fit, FitError, Frame, Method, Task,
    methods::marginal::{Mcem, Quadrature, Saem},
};

/// Data sets of model (4), with the keys of `changes` replaced.
fn data_sets(clusters: usize, size: usize, changes: Value) -> impl Iterator<Item = Frame> {
    let design = model4::design(clusters, size, changes);
    (0..).map(move |seed| design.sample(seed).unwrap())
}

fn method(kind: &str, settings: &Value) -> Box<dyn Method> {
    match kind {
        "saem" => Box::new(serde_json::from_value::<Saem>(settings.clone()).unwrap()),
        "mcem" => Box::new(serde_json::from_value::<Mcem>(settings.clone()).unwrap()),
        _ => Box::new(serde_json::from_value::<Quadrature>(settings.clone()).unwrap()),
    }
}

fn try_fit(kind: &str, settings: &Value, formula: &str, data: &Frame) -> Result<Fit, FitError> {
    survmc_core::fit(&*method(kind, settings), formula, data)
}

fn fit(kind: &str, settings: &Value, formula: &str, data: &Frame) -> Fit {
    try_fit(kind, settings, formula, data).unwrap()
}

/// With the standard errors of the observed information, as other programs give them.
fn wald_fit(kind: &str, settings: &Value, formula: &str, data: &Frame) -> Fit {
    let mut settings = settings.clone();
    settings["inference"] = json!("wald");
    fit(kind, &settings, formula, data)
}

/// One worker's fits of all the data sets, each with its own seed, as in a study.
fn fit_all(kind: &str, settings: &Value, formula: &str, data_sets: &[Frame]) -> Vec<Fit> {
    let method = method(kind, settings);
    let model = method
        .checked_model(Some(&formula.parse().unwrap()), &Default::default())
        .unwrap();
    let mut worker = method.worker().unwrap();
    let fit = |(seed, data)| {
        worker
            .fit(&mut Task {
                seed,
                ..Task::new(data, &model)
            })
            .unwrap()
    };
    (0..).zip(data_sets).map(fit).collect()
}

fn change_column(data: &Frame, name: &str, change: impl Fn(usize, f64) -> f64) -> Frame {
    let mut changed = data.clone();
    let column = changed
        .columns
        .iter_mut()
        .find(|column| column.name == name)
        .unwrap();
    column
        .values
        .iter_mut()
        .enumerate()
        .for_each(|(row, value)| *value = change(row, *value));
    changed
}

#[test]
fn refusals_name_the_cause() {
    let data = data_sets(10, 6, json!({})).next().unwrap();
    for (kind, settings, formula, cause) in [
        ("saem", json!({}), "x", "no random effect"),
        (
            "saem",
            json!({"frailty": "gamma"}),
            "x + (1 + x || cluster)",
            "shared by its whole cluster",
        ),
        (
            "saem",
            json!({"step_exponent": 0.5}),
            "(1 | cluster)",
            "step_exponent",
        ),
        (
            "saem",
            json!({"start": {"var": {"x": 1}}}),
            "(1 | cluster)",
            "`var.x`",
        ),
        (
            "saem",
            json!({"start": {"var": {"intercept": 0}}}),
            "(1 | cluster)",
            "positive",
        ),
        (
            "mcem",
            json!({"baseline": "piecewise", "cuts": [2, 1]}),
            "(1 | cluster)",
            "increasing",
        ),
        (
            "quadrature",
            json!({"nodes": 0}),
            "(1 | cluster)",
            "`nodes`",
        ),
        (
            "quadrature",
            json!({}),
            "(1 + x + time + status + x:time || cluster)",
            "use `saem`",
        ),
    ] {
        let message = try_fit(kind, &settings, formula, &data)
            .unwrap_err()
            .to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn an_arm_without_events_has_an_infinite_coefficient() {
    let data = data_sets(20, 10, json!({})).next().unwrap();
    let x = data.values("x").unwrap();
    let data = change_column(&data, "status", |row, status| status * x[row]);
    for (kind, baseline) in [
        ("saem", "unspecified"),
        ("quadrature", "weibull"),
        ("mcem", "exponential"),
    ] {
        let fit = fit(
            kind,
            &json!({"baseline": baseline}),
            "x + (1 | cluster)",
            &data,
        );
        assert_eq!(fit.estimates[0].estimate, f64::INFINITY, "{kind} {fit:?}");
        assert!(fit.message.contains("`x`"));
    }
}

#[test]
fn a_fit_does_not_depend_on_those_before_it() {
    let mut data: Vec<_> = [(30, 5), (9, 40), (12, 8)]
        .map(|(n, size)| data_sets(n, size, json!({})).next().unwrap())
        .into();
    for kind in ["saem", "quadrature", "mcem"] {
        for settings in [json!({}), json!({"baseline": "weibull"})] {
            let first = fit_all(kind, &settings, "x + (1 + x | cluster)", &data);
            data.swap(0, 1);
            let second = fit_all(kind, &settings, "x + (1 + x | cluster)", &data);
            assert_eq!(format!("{:?}", first[2]), format!("{:?}", second[2]));
        }
    }
}
