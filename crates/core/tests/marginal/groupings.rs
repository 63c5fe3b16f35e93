//! Crossed groupings, and nested ones with slopes.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use libm::{exp, log};
use serde_json::json;
use survmc_core::{Column, Fit, Frame, Status, methods::penalised::Penalised};

use crate::{
    brute_force::{assert_is_near_maximum, estimates_and_steps, normal_mean},
    change_column, data_sets, fit, nested, try_fit, wald_fit,
};

/// Blocks of eight pairs. Each block has two surgeons, who see one member of every pair.
fn pairs_by_surgeons(blocks: usize) -> Frame {
    let changes = json!({"var": {"intercept": 1.2}, "censoring": "none"});
    let mut data = data_sets(8 * blocks, 2, changes).next().unwrap();
    let surgeon = |row: usize| (row / 16 * 2 + row % 2) as f64;
    data.columns
        .push(Column::numbers("surgeon", (0..data.rows()).map(surgeon)));
    change_column(&data, "time", |row, time| {
        time * exp(libm::sin(7.0 * surgeon(row)))
    })
}

#[test]
fn crossed_intercepts_are_near_the_maximum_of_the_triple_integral() {
    let data = pairs_by_surgeons(10);
    let [time, status, x] = ["time", "status", "x"].map(|name| data.values(name).unwrap());
    let loglik = |at: &[f64]| {
        let grid: Vec<f64> = (-24..=24).map(|step| f64::from(step) / 4.0).collect();
        let place = |u: f64| (4.0 * u + 24.0) as usize;
        // By the pair's effect and the surgeon's.
        let chances = |row: usize| -> Vec<Vec<f64>> {
            let given = |w: f64, u: f64| {
                let eta = log(at[3]) + at[0] * x[row] + at[1].sqrt() * w + at[2].sqrt() * u;
                exp(status[row] * eta - time[row] * exp(eta))
            };
            grid.iter()
                .map(|&w| grid.iter().map(|&u| given(w, u)).collect())
                .collect()
        };
        let rows: Vec<_> = (0..data.rows()).map(chances).collect();
        let block = |rows: &[Vec<Vec<f64>>]| {
            let given = |u: usize, v: usize| {
                let pair = |pair: &[Vec<Vec<f64>>]| {
                    normal_mean(|w| pair[0][place(w)][u] * pair[1][place(w)][v])
                };
                rows.chunks(2).map(pair).product()
            };
            log(normal_mean(|u| normal_mean(|v| given(place(u), place(v)))))
        };
        rows.chunks(16).map(block).sum()
    };
    let formula = "x + (1 | cluster) + (1 | surgeon)";
    let fit = wald_fit(
        "quadrature",
        &json!({"baseline": "exponential"}),
        formula,
        &data,
    );
    let (at, steps) = estimates_and_steps(&fit);
    assert_is_near_maximum(&fit, &at, &steps, [0.05, 0.1, 0.03], loglik);
}

fn assert_agree(found: &Fit, expected: &Fit, errors: f64, share: f64) {
    assert_eq!(found.status, Status::Converged, "{}", found.message);
    assert_eq!(found.estimates.len(), expected.estimates.len());
    for (found, expected) in found.estimates.iter().zip(&expected.estimates) {
        assert_abs_diff_eq!(
            found.estimate,
            expected.estimate,
            epsilon = errors * expected.se
        );
        assert_relative_eq!(found.se, expected.se, max_relative = share);
    }
}

#[test]
fn a_slope_on_a_constant_gives_the_exact_fit_of_nested_intercepts() {
    let mut data = nested::data(30, 8, 2, json!({}));
    data.columns
        .push(Column::numbers("minus", vec![-1.0; data.rows()]));
    let by_year = change_column(&data, "time", |_, time| (time / 4.0).ceil());
    for (data, settings) in [
        (&data, json!({})),
        (&data, json!({"baseline": "weibull", "reml": true})),
        (&by_year, json!({})),
    ] {
        let [exact, found] = ["1", "0 + minus"].map(|effect| {
            let formula = format!("x + (1 | cluster) + ({effect} | subcluster)");
            fit("quadrature", &settings, &formula, data)
        });
        assert_agree(&found, &exact, 0.05, 0.02);
        let [exact, found] = [exact, found].map(|fit| fit.details.unwrap());
        assert_relative_eq!(
            found.degrees_of_freedom[0].1,
            exact.degrees_of_freedom[0].1,
            max_relative = 0.1
        );
        let [exact, found] = [exact, found].map(|details| details.cluster_effects.unwrap());
        let [means, errors] = ["estimate", "se"]
            .map(|name| [&exact, &found].map(|table| table.values(name).unwrap()));
        for row in 0..exact.rows() {
            let sign = if row < 30 { 1.0 } else { -1.0 };
            assert_abs_diff_eq!(
                sign * means[1][row],
                means[0][row],
                epsilon = 0.15 * errors[0][row]
            );
            assert_relative_eq!(errors[1][row], errors[0][row], max_relative = 0.05);
        }
    }
}

#[test]
fn in_large_clusters_nested_slopes_are_those_of_the_restricted_partial_likelihood() {
    let changes = json!({
        "subclusters": 5,
        "var": {"intercept": 0.3, "x": 0.3, "subcluster": {"intercept": 0.2, "x": 0.2}},
    });
    let data = data_sets(12, 100, changes).next().unwrap();
    let formula = "x + (1 + x | cluster/subcluster)";
    let penalised = Penalised {
        reml: true,
        ..Penalised::default()
    };
    let expected = survmc_core::fit(&penalised, formula, &data).unwrap();
    let found = fit("quadrature", &json!({"reml": true}), formula, &data);
    assert_agree(&found, &expected, 0.1, 0.05);
}

#[test]
fn a_calendar_year_gives_the_fit_of_a_centred_one() {
    let changes = json!({
        "subclusters": 4, "covariates": {"x": {"normal": {}}},
        "var": {"intercept": 0.5, "x": 0.3, "subcluster": {"intercept": 0.5}},
    });
    let data = data_sets(25, 8, changes).next().unwrap();
    let [centred, far] = [0.0, 2000.0].map(|origin| {
        let data = change_column(&data, "x", |_, x| origin + x);
        fit(
            "quadrature",
            &json!({}),
            "x + (1 + x | cluster) + (1 | subcluster)",
            &data,
        )
    });
    for name in ["beta.x", "var.x", "var.subcluster.intercept"] {
        let [expected, found] = [&centred, &far].map(|fit| fit.estimate(name).unwrap());
        assert_abs_diff_eq!(
            found.estimate,
            expected.estimate,
            epsilon = 0.02 * expected.se
        );
        assert_relative_eq!(found.se, expected.se, max_relative = 0.02);
    }
}

#[test]
fn what_several_groupings_cannot_have_is_named() {
    let mut data = pairs_by_surgeons(3);
    let starts = data.values("time").unwrap().iter().map(|time| time / 2.0);
    data.columns
        .push(Column::numbers("start", starts.collect::<Vec<_>>()));
    for (settings, formula, cause) in [
        (json!({"frailty": "gamma"}), "x", "one grouping"),
        (json!({}), "x + strata(surgeon)", "absorbs"),
        (
            json!({"late_entry": "truncation"}),
            "Surv(start, time, status) ~ x",
            "\"ignorable\"",
        ),
    ] {
        let formula = format!("{formula} + (1 | cluster) + (1 | surgeon)");
        let message = try_fit("quadrature", &settings, &formula, &data)
            .unwrap_err()
            .to_string();
        assert!(message.contains(cause), "{message}");
    }
}
