//! Splines, offsets, ties, late entry and estimands, against the likelihood of a shared frailty
//! written out from its definition.

use libm::{exp, lgamma, log};
use serde_json::{Value, json};
use survmc_core::{
    Column, Fit, Frame, Status, Task,
    baseline::{Curve, Gompertz, Piecewise, Spline, Weibull},
    numerics::linalg::{Matrix, Vector},
};

use crate::{
    brute_force::assert_is_maximum, change_column, data_sets, fit, method, try_fit, wald_fit,
};

const FORMULA: &str = "Surv(start, time, status) ~ x + offset(shift) + (1 | cluster)";

/// Times by halves. A third of the rows enter late, and none of them where another ends.
pub fn data() -> Frame {
    let changes = json!({
        "baseline": {"weibull": {"rate": 0.2, "shape": 1.3}},
        "censoring": {"uniform": {"max": 5}}, "var": {"intercept": 1.0},
    });
    let exact = data_sets(80, 5, changes).next().unwrap();
    let mut data = change_column(&exact, "time", |_, time| (2.0 * time).ceil() / 2.0);
    let time = data.values("time").unwrap().to_vec();
    let start = |row: usize| f64::from(row.is_multiple_of(3)) * 0.43 * time[row];
    data.columns.extend([
        Column::numbers("start", (0..time.len()).map(start)),
        Column::numbers("shift", (0..time.len()).map(|row| 0.2 * (row % 4) as f64)),
        Column::numbers("exact", exact.values("time").unwrap().to_vec()),
    ]);
    data
}

/// ln E(ω^events · exp(−ω·exposure)).
fn log_moment(gamma: bool, variance: f64, events: f64, exposure: f64) -> f64 {
    if gamma {
        let shape = 1.0 / variance;
        return lgamma(shape + events) - lgamma(shape) + shape * log(shape)
            - (shape + events) * log(shape + exposure);
    }
    let integrand = |step: i32| {
        let (u, eta) = (
            f64::from(step) * 0.2,
            f64::from(step) * 0.2 * variance.sqrt(),
        );
        exp(events * eta - exposure * exp(eta) - u * u / 2.0)
    };
    log((-35..=35).map(integrand).sum::<f64>() * 0.2 / std::f64::consts::TAU.sqrt())
}

/// `at` starts with β and the variance. `baseline` gives h and H at a time, for an event or not.
fn loglik(
    data: &Frame,
    settings: &Value,
    at: &[f64],
    baseline: &dyn Fn(f64, bool) -> [f64; 2],
) -> f64 {
    let [start, time, status, x, shift] =
        ["start", "time", "status", "x", "shift"].map(|name| data.values(name).unwrap());
    let moment =
        |events, exposure| log_moment(settings["frailty"] == "gamma", at[1], events, exposure);
    let cluster = |first: usize| {
        let [mut logs, mut events, mut whole, mut early] = [0.0; 4];
        for row in first..first + 5 {
            let (risk, [hazard, cumulative]) = (
                exp(at[0] * x[row] + shift[row]),
                baseline(time[row], status[row] == 1.0),
            );
            logs += if status[row] == 1.0 {
                log(risk * hazard)
            } else {
                0.0
            };
            events += status[row];
            whole += risk * cumulative;
            early += risk * baseline(start[row], false)[1];
        }
        logs + match settings["late_entry"].as_str() {
            Some("truncation") => moment(events, whole) - moment(0.0, early),
            _ => moment(events, whole - early),
        }
    };
    (0..time.len()).step_by(5).map(cluster).sum()
}

/// Both laws with both meanings of late entry, added to `settings`.
pub fn variants(settings: Value) -> impl Iterator<Item = Value> {
    let pairs =
        ["gamma", "lognormal"].map(|law| ["truncation", "ignorable"].map(|entry| (law, entry)));
    pairs.into_iter().flatten().map(move |(law, entry)| {
        let mut settings = settings.clone();
        (settings["frailty"], settings["late_entry"]) = (json!(law), json!(entry));
        settings
    })
}

pub fn values(fit: &Fit) -> Vec<f64> {
    fit.estimates.iter().map(|found| found.estimate).collect()
}

#[test]
fn every_parametric_baseline_reaches_the_maximum() {
    type Member = fn(&[f64], &[f64]) -> Box<dyn Curve>;
    let families: [(Value, Member); 4] = [
        (json!({"baseline": "weibull"}), |at, _| {
            Box::new(Weibull {
                rate: at[0],
                shape: at[1],
            })
        }),
        (json!({"baseline": "gompertz"}), |at, _| {
            Box::new(Gompertz {
                rate: at[0],
                shape: at[1],
            })
        }),
        (json!({"baseline": "piecewise", "cuts": [1.2]}), |at, _| {
            Box::new(Piecewise {
                cuts: vec![1.2],
                rates: at.into(),
            })
        }),
        (json!({"baseline": "spline"}), |at, knots| {
            Box::new(Spline {
                knots: knots.into(),
                coefficients: at.into(),
            })
        }),
    ];
    let data = data();
    for (mut family, member) in families {
        family["ties"] = json!("breslow");
        for settings in variants(family) {
            let fit = wald_fit("quadrature", &settings, FORMULA, &data);
            let knots = fit
                .diagnostics
                .iter()
                .filter(|(name, _)| name.starts_with("knot."));
            let knots: Vec<f64> = knots.map(|knot| knot.1).collect();
            let steps: Vec<f64> = fit
                .estimates
                .iter()
                .map(|found| found.se / 2000.0)
                .collect();
            assert_is_maximum(&fit, &values(&fit), &steps, |at| {
                let curve = member(&at[2..], &knots);
                loglik(&data, &settings, at, &|time, _| {
                    [curve.hazard(time), curve.cumulative(time)]
                })
            });
        }
    }
}

/// Checks a fit with an unspecified baseline. Returns its parameters, the jumps last, and their covariance.
fn check_jumps(fit: &Fit, settings: &Value, data: &Frame) -> (Vec<f64>, Matrix) {
    let table = fit.details.as_ref().unwrap().baseline.as_ref().unwrap();
    let [times, sums] = ["time", "cumhaz"].map(|name| table.values(name).unwrap());
    let [time, status] = ["time", "status"].map(|name| data.values(name).unwrap());
    let events = |at: &f64| {
        time.iter()
            .zip(status)
            .map(|(time, status)| f64::from(time == at) * status)
            .sum()
    };
    let events: Vec<f64> = times.iter().map(events).collect();
    let mut at = values(fit)[..2].to_vec();
    at.extend((0..sums.len()).map(|k| sums[k] - sums[..k].last().unwrap_or(&0.0)));
    let value = |at: &[f64]| {
        loglik(data, settings, at, &|time, event| {
            let passed = times.partition_point(|&jump| jump <= time);
            let sum: f64 = at[2..2 + passed].iter().sum();
            let (jump, tied) = if event {
                (at[1 + passed], events[passed - 1])
            } else {
                (0.0, 1.0)
            };
            let lived = if settings["ties"] == "breslow" {
                1.0
            } else {
                (tied + 1.0) / (2.0 * tied)
            };
            [jump, sum - (1.0 - lived) * jump]
        })
    };
    let (constant, steps) = (
        fit.loglik.unwrap() - value(&at),
        Vec::from_iter(at.iter().map(|at| at * 1e-4)),
    );
    let model = Fit {
        estimates: fit.estimates[..2].into(),
        ..fit.clone()
    };
    let covariance = assert_is_maximum(&model, &at, &steps, |at| value(at) + constant);
    (
        at,
        covariance.map_with_location(|j, k, entry| entry * steps[j] * steps[k]),
    )
}

#[test]
fn an_unspecified_baseline_reaches_the_maximum_under_either_rule_for_ties() {
    let coarse = data();
    for settings in variants(json!({"ties": "breslow"})) {
        check_jumps(
            &wald_fit("quadrature", &settings, FORMULA, &coarse),
            &settings,
            &coarse,
        );
    }
    // So few fail in each gap that their places in it are taken as even.
    let mut rare = coarse.clone();
    rare.columns
        .iter_mut()
        .for_each(|column| column.values = column.values.repeat(2));
    let rare = change_column(&rare, "cluster", |row, _| (row / 5) as f64);
    let [exact, start] = ["exact", "start"].map(|name| rare.values(name).unwrap());
    let early = change_column(&rare, "status", |row, status| {
        status * f64::from(exact[row] < 0.6)
    });
    let early = change_column(&early, "time", |row, _| {
        (exact[row].min(0.6) * 20.0).ceil() / 20.0
    });
    let early = change_column(&early, "start", |row, _| {
        f64::from(start[row] > 0.0) * 0.43 * exact[row].min(0.3)
    });
    for settings in variants(json!({})).take(2) {
        check_jumps(
            &wald_fit("quadrature", &settings, FORMULA, &early),
            &settings,
            &early,
        );
    }
}

#[test]
fn chains_agree_with_quadrature() {
    let data = data();
    for baseline in ["unspecified", "spline"] {
        for settings in variants(json!({"baseline": baseline})) {
            let exact = wald_fit("quadrature", &settings, FORMULA, &data);
            for kind in ["saem", "mcem"] {
                let chain = wald_fit(kind, &settings, FORMULA, &data);
                assert_eq!(chain.status, Status::Converged, "{kind} {settings}");
                for (found, exact) in chain.estimates.iter().zip(&exact.estimates) {
                    let close = (found.estimate - exact.estimate).abs() < 0.15 * exact.se
                        && (found.se / exact.se - 1.0).abs() < 0.15;
                    assert!(close, "{kind} {settings} {found:?} {exact:?}");
                }
            }
        }
    }
}

#[test]
fn with_many_clusters_late_entry_needs_next_to_no_correction() {
    let changes = json!({
    "baseline": {"weibull": {"rate": 0.2, "shape": 2}}, "censoring": {"administrative": {"end": 4}},
    "entry": {"max": 3, "selects": "clusters"}, "var": {"intercept": 0.5},
    });
    for data in data_sets(400, 6, changes).take(10) {
        for baseline in ["weibull", "gompertz", "spline"] {
            let settings =
                json!({"baseline": baseline, "late_entry": "truncation", "frailty": "gamma"});
            let formula = "Surv(start, stop, status) ~ x + (1 | cluster)";
            let [corrected, wald] =
                [fit, wald_fit].map(|fit| fit("quadrature", &settings, formula, &data));
            for k in 0..2 {
                approx::assert_relative_eq!(
                    corrected.estimates[k].se,
                    wald.estimates[k].se,
                    max_relative = 0.08
                );
            }
        }
    }
}

#[test]
fn the_hazard_before_anyone_enters_is_estimated() {
    // Taken as 0, it would make β about 0.15 too small.
    let changes = json!({
        "baseline": {"gompertz": {"rate": 0.006, "shape": 0.03}}, "censoring": {"administrative": {"end": 20}},
        "entry": {"min": 50, "max": 70, "selects": "clusters"}, "frailty": {"gamma": {"var": 1}}, "var": {},
    });
    let data = data_sets(150_000, 2, changes).next().unwrap();
    let settings = json!({"late_entry": "truncation", "frailty": "gamma"});
    let fit = fit(
        "quadrature",
        &settings,
        "Surv(start, stop, status) ~ x + (1 | cluster)",
        &data,
    );
    let beta = &fit.estimates[0];
    assert!(
        (beta.estimate - 0.7).abs() < 3.0 * beta.se && beta.se < 0.025,
        "{beta:?}"
    );
    let table = fit.details.as_ref().unwrap().baseline.as_ref().unwrap();
    let unseen = table.values("cumhaz").unwrap()[0] / (0.2 * (exp(1.5) - 1.0));
    assert!((0.5..2.0).contains(&unseen), "{unseen}");
}

#[test]
fn late_entry_is_asked_for_only_where_a_row_continues_no_other() {
    let question = try_fit("saem", &json!({}), FORMULA, &data())
        .unwrap_err()
        .to_string();
    assert!(question.contains("row 1 ") && question.contains("`late_entry = \"truncation\"`"));

    // Every row is cut in two, and the halves lie far apart.
    let whole = change_column(&data(), "start", |_, _| 0.0);
    let (rows, time) = (whole.rows(), whole.values("time").unwrap());
    let mut halves = whole.clone();
    for column in &mut halves.columns {
        column.values = column.values.repeat(2);
        match &*column.name {
            "time" | "status" => column.values[..rows]
                .iter_mut()
                .for_each(|value| *value *= 0.5 * f64::from(column.name == "time")),
            "start" => (0..rows).for_each(|row| column.values[rows + row] = time[row] / 2.0),
            _ => {}
        }
    }
    for settings in [
        json!({"baseline": "weibull", "ties": "breslow"}),
        json!({"baseline": "spline", "ties": "breslow", "late_entry": "truncation"}),
    ] {
        let [cut, uncut] =
            [&halves, &whole].map(|data| values(&fit("quadrature", &settings, FORMULA, data)));
        approx::assert_relative_eq!(cut[..], uncut[..], epsilon = 1e-6);
    }
}

#[test]
fn a_level_without_events_leaves_the_fit_of_the_other_rows() {
    let mut data = change_column(&data(), "start", |_, _| 0.0);
    let level = |row: usize| {
        if row.is_multiple_of(7) {
            0.0
        } else {
            1.0 + (row % 2) as f64
        }
    };
    data.columns
        .push(Column::numbers("level", (0..400).map(level)));
    let data = change_column(&data, "status", |row, status| status * level(row).min(1.0));
    let rest = change_column(
        &data,
        "level",
        |_, level| if level == 0.0 { f64::NAN } else { level },
    );
    for baseline in ["unspecified", "weibull", "spline"] {
        let (settings, formula) = (
            json!({"baseline": baseline}),
            "x + factor(level) + (1 | cluster)",
        );
        let [all, rest] =
            [&data, &rest].map(|data| wald_fit("quadrature", &settings, formula, data));
        assert_eq!(all.status, Status::Converged, "{all:?}");
        assert_eq!(
            all.estimate("beta.level.1").unwrap().estimate,
            f64::INFINITY
        );
        assert!(
            all.estimate("baseline.rate")
                .is_none_or(|rate| rate.estimate == 0.0)
        );
        for name in ["beta.x", "var.intercept"] {
            let [all, rest] = [&all, &rest].map(|fit| fit.estimate(name).unwrap());
            approx::assert_relative_eq!(all.estimate, rest.estimate, epsilon = 5e-3 * rest.se);
            approx::assert_relative_eq!(all.se, rest.se, max_relative = 5e-3);
        }
    }
}

#[test]
fn an_estimand_has_the_standard_error_of_the_delta_method_over_every_jump() {
    let data = change_column(&data(), "start", |_, _| 0.0);
    let [x, shift] = ["x", "shift"].map(|name| data.values(name).unwrap());
    for law in ["gamma", "lognormal"] {
        let settings = json!({"frailty": law, "inference": "wald", "ties": "breslow"});
        let method = method("quadrature", &settings);
        let formula = "x + offset(shift) + (1 | cluster)".parse().unwrap();
        let model = method
            .checked_model(Some(&formula), &Default::default())
            .unwrap();
        let estimands = ["survival@2".into()];
        let mut task = Task {
            details: true,
            estimands: &estimands,
            ..Task::new(&data, &model)
        };
        let fit = method.worker().unwrap().fit(&mut task).unwrap();
        let (at, covariance) = check_jumps(&fit, &settings, &data);
        let by_cluster = |at: &[f64]| {
            let survival = |row: usize| {
                let exposure = at[2..6].iter().sum::<f64>() * exp(at[0] * x[row] + shift[row]);
                exp(log_moment(law == "gamma", at[1], 0.0, exposure))
            };
            Vector::from_fn(80, |cluster, _| {
                (0..5)
                    .map(|member| survival(5 * cluster + member))
                    .sum::<f64>()
                    / 5.0
            })
        };
        let means = by_cluster(&at);
        let gradient = Vector::from_fn(at.len(), |k, _| {
            let mut moved = at.clone();
            moved[k] += 1e-6;
            (by_cluster(&moved).mean() - means.mean()) / 1e-6
        });
        let se = ((covariance * &gradient).dot(&gradient) + means.variance() / 79.0).sqrt();
        let found = fit.estimate("survival@2").unwrap();
        approx::assert_relative_eq!(found.estimate, means.mean(), max_relative = 1e-5);
        approx::assert_relative_eq!(found.se, se, max_relative = 3e-3);
    }
}
