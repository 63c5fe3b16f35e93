//! A baseline for each cluster, with a random slope.

use std::collections::BTreeMap;

use libm::{exp, log};
use serde_json::json;
use survmc_core::{Column, Frame, methods::cox::Cox};

use crate::{
    brute_force::{assert_is_maximum, estimates_and_steps},
    change_column, data_sets, fit, try_fit, wald_fit,
};

/// Each cluster's log partial likelihood as a function of its effects on `x` and `age`, written out
/// from the risk sets, with Efron's rule for ties and (27).
fn partial_likelihoods(
    data: &Frame,
    size: usize,
) -> impl Iterator<Item = impl Fn(f64, f64) -> f64> {
    let [start, time, status, x, age, site] =
        ["start", "time", "status", "x", "age", "site"].map(|name| data.values(name).unwrap());
    (0..data.rows()).step_by(size).map(move |first| {
        // For each event: its row, and the share of each row in its risk set.
        let rows = first..first + size;
        let event = |row: usize| {
            let at_risk = |other: usize| {
                site[other] == site[row] && start[other] < time[row] && time[other] >= time[row]
            };
            let is_tied =
                |&other: &usize| at_risk(other) && status[other] == 1.0 && time[other] == time[row];
            let [earlier, tied] =
                [first..row, rows.clone()].map(|rows| rows.filter(is_tied).count() as f64);
            let share =
                |other| f64::from(at_risk(other)) - f64::from(is_tied(&other)) * earlier / tied;
            (row, Vec::from_iter(rows.clone().map(share)))
        };
        let events = Vec::from_iter(rows.clone().filter(|&row| status[row] == 1.0).map(event));
        // With equal risks: each time's residuals by row, and the rule's information.
        let (mut residuals, mut claimed) = (BTreeMap::new(), 0.0);
        for (row, shares) in &events {
            let total: f64 = shares.iter().sum();
            let at = [site[*row], time[*row]].map(f64::to_bits);
            let own = residuals.entry(at).or_insert(vec![0.0; size]);
            own[row - first] += 1.0;
            own.iter_mut()
                .zip(shares)
                .for_each(|(own, share)| *own -= share / total);
            claimed +=
                1.0 - shares.iter().map(|share| share * share).sum::<f64>() / (total * total);
        }
        let kept = residuals
            .values()
            .flatten()
            .map(|own| own * own)
            .sum::<f64>()
            / claimed;
        move |of_x: f64, of_age: f64| -> f64 {
            let predictor = |row: usize| kept * (of_x * x[row] + of_age * age[row]);
            let risks = Vec::from_iter(rows.clone().map(|row| exp(predictor(row))));
            let term = |(row, shares): &(usize, Vec<f64>)| {
                predictor(*row)
                    - log(shares
                        .iter()
                        .zip(&risks)
                        .map(|(share, risk)| share * risk)
                        .sum())
            };
            events.iter().map(term).sum::<f64>() / kept
        }
    })
}

/// Late entry, tied times, and two strata in each cluster.
fn trial(clusters: usize, size: usize) -> Frame {
    let covariates = json!({"x": {"bernoulli": {}}, "age": {"normal": {}}});
    let changes = json!({"covariates": covariates, "censoring": "none", "var": {"intercept": 0.5, "x": 2, "age": 1}});
    let data = data_sets(clusters, size, changes).next().unwrap();
    let mut data = change_column(&data, "time", |_, time| (2.0 * time).ceil());
    let time = data.values("time").unwrap().to_vec();
    let rows = || 0..time.len();
    data.columns.push(Column::numbers(
        "start",
        rows().map(|row| time[row] * (row % 3) as f64 / 5.0),
    ));
    data.columns
        .push(Column::numbers("site", rows().map(|row| (row % 2) as f64)));
    data
}

/// The log-likelihood of a fit has a constant for its ties, which `loglik` lacks. With no row censored,
/// the number of events cannot depend on the effects, and the estimates are the maximum itself.
fn assert_maximises(
    settings: serde_json::Value,
    effects: &str,
    data: &Frame,
    loglik: impl Fn(&[f64]) -> f64,
) {
    let formula =
        format!("Surv(start, time, status) ~ x + age + strata(cluster, site) + {effects}");
    let fit = wald_fit("quadrature", &settings, &formula, data);
    let (at, steps) = estimates_and_steps(&fit);
    let constant = fit.loglik.unwrap() - loglik(&at);
    assert_is_maximum(&fit, &at, &steps, |at| loglik(at) + constant);
}

#[test]
fn quadrature_integrates_the_partial_likelihood() {
    let data = trial(20, 16);
    let grid = || (-14..=14).map(|step| f64::from(step) * 0.35);
    // The parameters are the two coefficients, the two variances and the covariance.
    let loglik = |at: &[f64]| {
        let (first, shared) = (at[2].sqrt(), at[4] / at[2].sqrt());
        let own = (at[3] - shared * shared).sqrt();
        let integral = |partial: &dyn Fn(f64, f64) -> f64| -> f64 {
            let point = |u: f64, v: f64| {
                exp(partial(at[0] + first * u, at[1] + shared * u + own * v)
                    - (u * u + v * v) / 2.0)
            };
            grid().flat_map(|u| grid().map(move |v| point(u, v))).sum()
        };
        partial_likelihoods(&data, 16)
            .map(|partial| log(integral(&partial)))
            .sum()
    };
    assert_maximises(
        json!({"late_entry": "ignorable"}),
        "(0 + x + age | cluster)",
        &data,
        loglik,
    );
}

#[test]
fn one_node_maximises_laplaces_approximation_to_it() {
    let data = trial(40, 20);
    let laplace = |at: &[f64]| {
        let cluster = |partial: &dyn Fn(f64, f64) -> f64| {
            let h = |b: f64| partial(at[0] + b, at[1]) - b * b / (2.0 * at[2]);
            let curvature = |b: f64| (2.0 * h(b) - h(b + 0.02) - h(b - 0.02)) / 4e-4;
            let newton = |b: f64, _| {
                b + ((h(b + 1e-4) - h(b - 1e-4)) / 2e-4 / curvature(b)).clamp(-1.0, 1.0)
            };
            let mode = (0..10).fold(0.0, newton);
            h(mode) - log(at[2] * curvature(mode)) / 2.0
        };
        partial_likelihoods(&data, 20)
            .map(|partial| cluster(&partial))
            .sum()
    };
    assert_maximises(
        json!({"late_entry": "ignorable", "nodes": 1}),
        "(0 + x | cluster)",
        &data,
        laplace,
    );
}

#[test]
fn every_way_to_write_it_recovers_the_variance() {
    let changes = json!({"var": {"intercept": 0.3, "x": 0.3}});
    let data = data_sets(100, 60, changes).next().unwrap();
    let stratified = "x + strata(cluster) + (0 + x | cluster)";
    let exact = fit("quadrature", &json!({}), stratified, &data);
    assert!((exact.estimates[1].estimate - 0.3).abs() < 3.0 * exact.estimates[1].se);
    for (kind, baseline, formula, distance) in [
        ("saem", "unspecified", stratified, 0.1),
        ("mcem", "unspecified", stratified, 0.1),
        ("quadrature", "exponential", stratified, 0.7),
        (
            "quadrature",
            "unspecified",
            "x + factor(cluster) + (0 + x | cluster)",
            0.7,
        ),
    ] {
        let found = fit(kind, &json!({"baseline": baseline}), formula, &data);
        for expected in &exact.estimates {
            let found = found.estimate(&expected.name).unwrap();
            assert!(
                (found.estimate - expected.estimate).abs() < distance * expected.se,
                "{kind} {formula} {found:?} {expected:?}"
            );
            assert!(
                (found.se / expected.se - 1.0).abs() < distance.min(0.2),
                "{kind} {formula} {found:?} {expected:?}"
            );
        }
    }
    let absorbed = try_fit(
        "saem",
        &json!({}),
        "x + strata(cluster) + (1 + x | cluster)",
        &data,
    );
    assert!(
        absorbed
            .unwrap_err()
            .to_string()
            .contains("absorbs the random effect `intercept`")
    );
}

#[test]
fn centres_with_more_events_do_not_pull_the_coefficient_their_way() {
    // The maximum itself is about 0.1 too high here, which is over six standard errors.
    let changes = json!({
        "baseline": {"exponential": {"rate": 0.1}}, "censoring": {"administrative": {"end": 1}},
        "beta": {"x": -0.4}, "var": {"intercept": 0.25, "x": 0.3},
    });
    let data = data_sets(16_000, 20, changes).next().unwrap();
    let [plain, recoded] = ["x", "I(2027 - x)"].map(|x| {
        let formula = format!("{x} + strata(cluster) + (0 + {x} | cluster)");
        fit("quadrature", &json!({}), &formula, &data)
            .estimates
            .remove(0)
    });
    assert!(
        (plain.estimate + 0.4).abs() < 3.0 * plain.se && plain.se < 0.02,
        "{plain:?}"
    );
    assert!(
        (plain.estimate + recoded.estimate).abs() < 0.01 * plain.se,
        "{recoded:?}"
    );
}

#[test]
fn tiny_centres_and_yearly_times_leave_little_bias() {
    // Uncorrected, β is 0.15 too high in the first. In the second, Efron's rule loses 0.2 of the variance.
    let uniform = json!({"uniform": {"max": 3}});
    for (censoring, rounding, variance) in [
        (uniform, 0, 0.8),
        (json!({"administrative": {"end": 8}}), 1, 0.3),
    ] {
        let changes = json!({
            "baseline": {"weibull": {"rate": 0.2, "shape": 1.3}}, "censoring": censoring, "rounding": rounding,
            "beta": {"x": -0.4}, "var": {"intercept": 0.25, "x": variance},
        });
        let data = data_sets(40_000, 6, changes).next().unwrap();
        let found = fit(
            "quadrature",
            &json!({}),
            "x + strata(cluster) + (0 + x | cluster)",
            &data,
        );
        // Both corrections are of first order, which may leave a tenth of the variance.
        let truths = [(-0.4, 0.0, 0.015), (variance, variance / 10.0, 0.06)];
        for (found, (truth, left, most)) in found.estimates.iter().zip(truths) {
            assert!(
                (found.estimate - truth).abs() < left + 3.0 * found.se && found.se < most,
                "{found:?}"
            );
        }
    }
}

#[test]
fn a_level_for_each_centre_is_fitted_after_the_comparisons_within_them() {
    let changes = json!({"censoring": "none", "var": {"intercept": 0.3, "x": 0.6}});
    let data = data_sets(30, 24, changes).next().unwrap();
    let [strata, levels] = ["strata", "factor"].map(|term| {
        let formula = format!("x + {term}(cluster) + (0 + x | cluster)");
        wald_fit("quadrature", &json!({}), &formula, &data)
    });
    for expected in &strata.estimates {
        let found = levels.estimate(&expected.name).unwrap();
        assert!(
            (found.estimate - expected.estimate).abs() < 0.02 * expected.se,
            "{found:?} {expected:?}"
        );
        assert!(
            (found.se / expected.se - 1.0).abs() < 0.02,
            "{found:?} {expected:?}"
        );
    }
}

#[test]
fn a_curve_for_each_centre_leaves_the_estimates_alone_under_late_entry() {
    let changes = json!({"entry": {"max": 3}, "var": {"intercept": 0.3, "x": 0.6}});
    let data = data_sets(80, 20, changes).next().unwrap();
    let [unspecified, weibull] = ["unspecified", "weibull"].map(|baseline| {
        let settings = json!({"baseline": baseline, "late_entry": "ignorable"});
        let formula = "Surv(start, stop, status) ~ x + strata(cluster) + (0 + x | cluster)";
        fit("quadrature", &settings, formula, &data)
    });
    for (expected, found) in unspecified.estimates.iter().zip(&weibull.estimates) {
        approx::assert_abs_diff_eq!(
            found.estimate,
            expected.estimate,
            epsilon = 0.02 * expected.se
        );
    }
}

#[test]
fn with_no_variance_the_levels_are_those_of_cox_at_that_coefficient() {
    // Every centre is the first on a clock of its own, so all have the same partial likelihood.
    let first = data_sets(2, 30, json!({})).next().unwrap();
    let copies = |name: &str| first.values(name).unwrap()[..30].repeat(8);
    let centre = |row: usize| (row / 30) as f64;
    let slowed = |(row, time): (usize, f64)| time * (1.0 + centre(row) / 3.7);
    let data = Frame::from(vec![
        Column::numbers("time", copies("time").into_iter().enumerate().map(slowed)),
        Column::numbers("status", copies("status")),
        Column::numbers("x", copies("x")),
        Column::numbers("cluster", (0..240).map(centre)),
    ]);
    let formula = "x + factor(cluster) + (0 + x | cluster)";
    let found = wald_fit("quadrature", &json!({}), formula, &data);
    assert_eq!(found.estimate("var.x").unwrap().estimate, 0.0);
    let formula = format!(
        "factor(cluster) + offset({} * x)",
        found.estimates[0].estimate
    );
    for expected in survmc_core::fit(&Cox::default(), &formula, &data)
        .unwrap()
        .estimates
    {
        let level = found.estimate(&expected.name).unwrap();
        assert!(
            (level.estimate - expected.estimate).abs() < 0.01 * expected.se,
            "{level:?} {expected:?}"
        );
        assert!(
            (1.0..1.02).contains(&(level.se / expected.se + 1e-3)),
            "{level:?} {expected:?}"
        );
    }
}

#[test]
fn a_centre_that_cannot_show_a_shape_costs_the_others_nothing() {
    // The first centre's only event comes at its last time.
    let data = data_sets(12, 20, json!({})).next().unwrap();
    let data = change_column(&data, "status", |row, status| match row < 20 {
        true => f64::from(row == 0),
        false => status,
    });
    let data = change_column(
        &data,
        "time",
        |row, time| if row == 0 { 25.0 } else { time },
    );
    let formula = "x + strata(cluster) + (0 + x | cluster)";
    let unspecified = wald_fit("quadrature", &json!({}), formula, &data);
    for baseline in ["weibull", "gompertz", "spline"] {
        let fit = wald_fit("quadrature", &json!({"baseline": baseline}), formula, &data);
        assert!(fit.status <= survmc_core::Status::Boundary, "{fit:?}");
        let (found, expected) = (&fit.estimates[0], &unspecified.estimates[0]);
        approx::assert_abs_diff_eq!(
            found.estimate,
            expected.estimate,
            epsilon = 0.1 * expected.se
        );
    }
}
