//! Events that are known only to lie in the gap before their time.

use libm::{exp, expm1, lgamma, log, pow};
use nalgebra::Vector2;
use serde_json::{Value, json};
use survmc_core::{Column, Fit, Frame, Status};

use crate::{
    baselines::{data, values, variants},
    brute_force::assert_is_maximum,
    change_column, data_sets, fit, wald_fit,
};

const SIZE: usize = 4;
const YEARS: usize = 3;

/// Whole years, with events in each. A row in five enters after the first, and continues no other.
fn yearly(clusters: usize, variances: Value) -> Frame {
    let mut changes = json!({
        "baseline": {"weibull": {"rate": 0.3, "shape": 1.2}},
        "censoring": {"administrative": {"end": YEARS}}, "var": variances,
    });
    let mut size = SIZE;
    if variances.get("subcluster").is_some() {
        (changes["subclusters"], size) = (json!(2), SIZE / 2);
    }
    let exact = data_sets(clusters, size, changes).next().unwrap();
    let mut data = change_column(&exact, "time", |_, time| time.ceil());
    let time = data.values("time").unwrap().to_vec();
    let is_late = |row: usize| {
        let cluster = &time[row / SIZE * SIZE..][..SIZE];
        row.is_multiple_of(5) && cluster.iter().all(|&time| time > 1.0)
    };
    let start = (0..time.len()).map(|row| f64::from(is_late(row)));
    data.columns.push(Column::numbers("start", start));
    data
}

/// The effects on the intercept and on `x`, with their probability, on a fine grid.
fn grid(settings: &Value, variances: &[f64]) -> Vec<[f64; 3]> {
    let normal = || {
        let point = |u: f64| (u, exp(-u * u / 2.0) * 0.4 / std::f64::consts::TAU.sqrt());
        (-15..=15).map(move |step| point(f64::from(step) * 0.4))
    };
    match *variances {
        [variance] if settings["frailty"] == "gamma" => {
            let shape = 1.0 / variance;
            let density = |b: f64| exp(shape * (log(shape) + b - exp(b)) - lgamma(shape));
            let points = (-120..=20).map(|step| f64::from(step) * 0.25);
            points.map(|b| [b, 0.0, density(b) * 0.25]).collect()
        }
        [variance] => normal()
            .map(|(u, p)| [u * variance.sqrt(), 0.0, p])
            .collect(),
        [first, second] => normal()
            .flat_map(|(u, p)| {
                normal().map(move |(v, q)| [u * first.sqrt(), v * second.sqrt(), p * q])
            })
            .collect(),
        _ => unreachable!(),
    }
}

/// `cumulative` is H at each whole year, and `tiedness` how far each year's events count as grouped.
fn loglik(data: &Frame, settings: &Value, at: &[f64], cumulative: &[f64], tiedness: &[f64]) -> f64 {
    let [start, time, status, x] =
        ["start", "time", "status", "x"].map(|name| data.values(name).unwrap());
    let (outer, inner, size) = match data.values("subcluster").is_some() {
        true => (
            grid(settings, &at[1..2]),
            grid(settings, &at[2..]),
            SIZE / 2,
        ),
        false => (grid(settings, &at[1..]), vec![[0.0, 0.0, 1.0]], SIZE),
    };
    let is_truncated = settings["late_entry"] == "truncation";
    // The chances of a subcluster's outcomes and of its entry.
    let given = |first: usize, intercept: f64, slope: f64| {
        let [mut logs, mut early] = [0.0; 2];
        for row in first..first + size {
            let (risk, year) = (
                exp(intercept + (at[0] + slope) * x[row]),
                time[row] as usize,
            );
            let (gap, tied) = (
                risk * (cumulative[year] - cumulative[year - 1]),
                tiedness[year - 1],
            );
            let last = match status[row] {
                1.0 => tied * log(-expm1(-gap)) + (1.0 - tied) * (log(gap) - gap),
                _ => -gap,
            };
            logs += last - risk * cumulative[year - 1];
            early += risk * cumulative[start[row] as usize];
        }
        match is_truncated {
            true => Vector2::new(exp(logs), exp(-early)),
            false => Vector2::new(exp(logs + early), 1.0),
        }
    };
    let cluster = |first: usize| {
        let point = |&[intercept, slope, probability]: &[f64; 3]| {
            let subcluster = |first| {
                inner
                    .iter()
                    .map(|[own, _, p]| given(first, intercept + own, slope) * *p)
                    .sum()
            };
            let subclusters = (first..first + SIZE).step_by(size).map(subcluster);
            subclusters.fold(Vector2::repeat(probability), |all, one: Vector2<f64>| {
                all.component_mul(&one)
            })
        };
        let chances: Vector2<f64> = outer.iter().map(point).sum();
        log(chances[0] / chances[1])
    };
    (0..time.len()).step_by(SIZE).map(cluster).sum()
}

/// Under a Weibull baseline, and under an unspecified one.
fn assert_both_reach_the_maximum(
    data: &Frame,
    mut settings: Value,
    effects: &str,
    variances: usize,
) {
    let (formula, size) = (
        format!("Surv(start, time, status) ~ x + {effects}"),
        1 + variances,
    );
    let steps = |at: &[f64]| Vec::from_iter(at.iter().map(|at| at * 5e-4));

    let fit = wald_fit("quadrature", &settings, &formula, data);
    let table = fit.details.as_ref().unwrap().baseline.as_ref().unwrap();
    let at = [&values(&fit)[..size], table.values("cumhaz").unwrap()].concat();
    let [start, time, status] = ["start", "time", "status"].map(|name| data.values(name).unwrap());
    let events = |year: usize| {
        (0..time.len())
            .filter(|&row| time[row] * status[row] == year as f64)
            .count()
    };
    let tiedness: Vec<f64> = (1..=YEARS)
        .map(|year| {
            let is_at_risk = |&row: &usize| start[row] < year as f64 && time[row] >= year as f64;
            let at_risk = (0..time.len()).filter(is_at_risk).count();
            1.0 - 1.0 / events(year) as f64 + 1.0 / (at_risk + 1) as f64
        })
        .collect();
    let value = |at: &[f64]| {
        loglik(
            data,
            &settings,
            &at[..size],
            &[&[0.0], &at[size..]].concat(),
            &tiedness,
        )
    };
    let constant = fit.loglik.unwrap() - value(&at);
    let model = Fit {
        estimates: fit.estimates[..size].into(),
        ..fit.clone()
    };
    assert_is_maximum(&model, &at, &steps(&at), |at| value(at) + constant);

    settings["baseline"] = json!("weibull");
    let fit = wald_fit("quadrature", &settings, &formula, data);
    assert_is_maximum(&fit, &values(&fit), &steps(&values(&fit)), |at| {
        let cumulative = [0.0, 1.0, 2.0, 3.0].map(|year| at[size] * pow(year, at[size + 1]));
        loglik(data, &settings, &at[..size], &cumulative, &[1.0; YEARS])
    });
}

#[test]
fn a_shared_frailty_has_the_likelihood_of_grouped_times() {
    let data = yearly(120, json!({"intercept": 1.2}));
    for settings in variants(json!({})) {
        assert_both_reach_the_maximum(&data, settings, "(1 | cluster)", 1);
    }
}

#[test]
fn so_has_a_random_slope() {
    let data = yearly(100, json!({"intercept": 1, "x": 2}));
    let settings = json!({"late_entry": "ignorable"});
    assert_both_reach_the_maximum(&data, settings, "(1 + x || cluster)", 2);
}

#[test]
fn so_have_nested_intercepts() {
    let data = yearly(
        150,
        json!({"intercept": 1, "subcluster": {"intercept": 1.5}}),
    );
    for late_entry in ["ignorable", "truncation"] {
        // The default rule is near the maximum too, but leaves 1.4% in a standard error.
        let settings = json!({"late_entry": late_entry, "nodes": 13});
        assert_both_reach_the_maximum(&data, settings, "(1 | cluster/subcluster)", 2);
    }
}

#[test]
fn the_printed_algorithm_climbs_the_same_likelihood() {
    let data = yearly(60, json!({"intercept": 1.2}));
    for frailty in ["lognormal", "gamma"] {
        let (mut settings, formula) = (json!({"frailty": frailty}), "x + (1 | cluster)");
        let exact = wald_fit("quadrature", &settings, formula, &data);
        (settings["algorithm"], settings["chains"]) = (json!("printed"), json!(100));
        let printed = wald_fit("saem", &settings, formula, &data);
        for (found, exact) in printed.estimates.iter().zip(&exact.estimates) {
            approx::assert_abs_diff_eq!(found.estimate, exact.estimate, epsilon = 0.15 * exact.se);
        }
    }
}

#[test]
fn years_may_be_counted_from_zero() {
    let data = yearly(60, json!({"intercept": 1.2}));
    let [up, down] = ["time", "time - 1"].map(|time| {
        let formula = format!("Surv({time}, status) ~ x + (1 | cluster)");
        values(&fit("quadrature", &json!({}), &formula, &data))
    });
    approx::assert_relative_eq!(up[..], down[..], max_relative = 1e-9);
}

#[test]
fn a_spline_fits_yearly_times_that_all_enter_late() {
    let changes = json!({
        "baseline": {"weibull": {"rate": 0.2, "shape": 1.3}}, "censoring": {"uniform": {"max": 8}},
        "entry": {"max": 3}, "rounding": 1, "var": {"intercept": 0.4},
    });
    let settings = json!({"baseline": "spline", "late_entry": "ignorable"});
    for data in data_sets(30, 8, changes).take(40) {
        let fit = fit(
            "quadrature",
            &settings,
            "Surv(start, stop, status) ~ x + (1 | cluster)",
            &data,
        );
        assert!(
            [Status::Converged, Status::Boundary].contains(&fit.status),
            "{fit:?}"
        );
    }
}

#[test]
fn the_rule_for_ties_leaves_untied_data_alone() {
    for baseline in ["unspecified", "weibull"] {
        let [efron, breslow] = ["efron", "breslow"].map(|ties| {
            let settings = json!({"baseline": baseline, "ties": ties});
            values(&fit(
                "quadrature",
                &settings,
                "Surv(exact, status) ~ x + (1 | cluster)",
                &data(),
            ))
        });
        assert_eq!(efron, breslow);
    }
}

#[test]
fn censored_times_that_are_rounded_too_give_nearly_the_fit_of_the_exact_ones() {
    let changes = json!({
        "baseline": {"weibull": {"rate": 0.2, "shape": 1.3}}, "censoring": {"uniform": {"max": 8}},
        "var": {"intercept": 1.5},
    });
    let data = data_sets(40_000, 2, changes).next().unwrap();
    for baseline in ["unspecified", "weibull"] {
        let [exact, rounded, at_visits] = [
            ("time", "exact"),
            ("ceiling(time)", "rounded"),
            ("ceiling(time)", "exact"),
        ]
        .map(|(time, meaning)| {
            let settings = json!({"baseline": baseline, "censored_times": meaning});
            let formula = format!("Surv({time}, status) ~ x + (1 | cluster)");
            fit("quadrature", &settings, &formula, &data)
                .estimates
                .remove(1)
        });
        assert!(
            (rounded.estimate - exact.estimate).abs() < 1.5 * exact.se,
            "{rounded:?} {exact:?}"
        );
        assert!(
            exact.estimate - at_visits.estimate > 2.0 * exact.se,
            "{at_visits:?} {exact:?}"
        );
    }
}

#[test]
fn very_coarse_times_give_nearly_the_fit_of_the_exact_ones() {
    let changes = json!({
    "baseline": {"exponential": {"rate": 0.3}}, "censoring": {"administrative": {"end": 5}}, "var": {"intercept": 0.4},
    });
    let data = data_sets(400, 30, changes).next().unwrap();
    for baseline in ["unspecified", "weibull", "spline"] {
        let settings = json!({"baseline": baseline});
        let [exact, coarse] = ["time", "ceiling(time)"].map(|time| {
            values(&fit(
                "quadrature",
                &settings,
                &format!("Surv({time}, status) ~ x + (1 | cluster)"),
                &data,
            ))
        });
        // Efron's rule falls short by 0.035 in each.
        approx::assert_abs_diff_eq!(coarse[..2], exact[..2], epsilon = 0.018);
    }
}
