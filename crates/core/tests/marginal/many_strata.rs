//! Many strata, which hold the clusters as centres hold patients, or cross them.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use libm::{exp, log};
use serde_json::json;
use survmc_core::{Column, Frame, methods::marginal::Quadrature};

use crate::{
    brute_force::{assert_is_near_maximum, estimates_and_steps, normal_mean},
    data_sets, fit, fit_all, model4, nested, wald_fit,
};

const FORMULA: &str = "x + strata(cluster) + (1 | subcluster)";

/// With two clusters in a stratum, the partial likelihood has only the difference of their effects.
/// The maximum over the jumps is at a variance of 0 here.
#[test]
fn the_fit_is_near_the_maximum_of_the_integrated_partial_likelihood() {
    let data = nested::data(100, 2, 6, json!({}));
    let [time, status, x] = ["time", "status", "x"].map(|name| data.values(name).unwrap());
    let loglik = |at: &[f64]| {
        let stratum = |first: usize| {
            let rows = || first..first + 12;
            log(normal_mean(|u| {
                let difference = (2.0 * at[1]).sqrt() * u;
                let risk =
                    |row: usize| exp(at[0] * x[row] + f64::from(row < first + 6) * difference);
                let at_risk = |row: usize| rows().filter(move |&other| time[other] >= time[row]);
                let chance = |row: usize| risk(row) / at_risk(row).map(risk).sum::<f64>();
                rows()
                    .filter(|&row| status[row] == 1.0)
                    .map(chance)
                    .product()
            }))
        };
        (0..data.rows()).step_by(12).map(stratum).sum()
    };
    let fit = wald_fit("quadrature", &json!({}), FORMULA, &data);
    let (at, steps) = estimates_and_steps(&fit);
    assert_is_near_maximum(&fit, &at, &steps, [0.1, 0.2, 0.04], loglik);
}

#[test]
fn chains_reach_the_same_fit() {
    let data = nested::data(60, 4, 4, json!({}));
    for frailty in ["lognormal", "gamma"] {
        let settings = json!({"frailty": frailty});
        let exact = fit("quadrature", &settings, FORMULA, &data);
        for kind in ["saem", "mcem"] {
            let found = fit(kind, &settings, FORMULA, &data);
            for (found, exact) in found.estimates.iter().zip(&exact.estimates) {
                assert_abs_diff_eq!(found.estimate, exact.estimate, epsilon = 0.15 * exact.se);
                assert_relative_eq!(found.se, exact.se, max_relative = 0.1);
            }
        }
    }
}

#[test]
fn a_factor_or_a_parametric_baseline_for_each_gives_the_same_estimates() {
    let data = nested::data(20, 4, 8, json!({}));
    let expected = wald_fit("quadrature", &json!({}), FORMULA, &data);
    for (kind, settings, formula) in [
        (
            "quadrature",
            json!({}),
            "x + factor(cluster) + (1 | subcluster)",
        ),
        ("quadrature", json!({"baseline": "exponential"}), FORMULA),
        (
            "saem",
            json!({"baseline": "weibull"}),
            "x + factor(cluster) + (1 | subcluster)",
        ),
    ] {
        let found = wald_fit(kind, &settings, formula, &data);
        let errors = if kind == "saem" { 0.15 } else { 0.02 };
        for expected in &expected.estimates {
            let found = found.estimate(&expected.name).unwrap();
            assert_abs_diff_eq!(
                found.estimate,
                expected.estimate,
                epsilon = errors * expected.se
            );
            assert_relative_eq!(found.se, expected.se, max_relative = 0.03);
        }
        assert!(found.estimates.len() > 20 && found.estimates.iter().all(|level| level.se > 0.0));
        assert_eq!(found.details.unwrap().cluster_effects.unwrap().rows(), 80);
    }
}

/// Pairs with a variance of 0.5, whose rows are dealt out to so many strata.
fn crossed_pairs(pairs: usize, strata: usize) -> Frame {
    let design = model4::design(pairs, 2, json!({"var": {"intercept": 0.5}}));
    let mut data = design.sample(1).unwrap();
    let lots = (0..data.rows()).map(|row| (row % strata) as f64);
    data.columns.push(Column::numbers("lot", lots));
    data
}

#[test]
fn strata_that_cross_very_many_clusters_are_fitted_if_large_and_else_refused() {
    const CROSSED: &str = "x + strata(lot) + (1 | cluster)";
    let data = crossed_pairs(100_000, 401);
    // The strata share a baseline, so the fit without them has the same aim.
    let [found, pooled] = [CROSSED, "x + (1 | cluster)"].map(|formula| {
        wald_fit("quadrature", &json!({}), formula, &data)
            .estimates
            .remove(1)
    });
    assert_abs_diff_eq!(found.estimate, pooled.estimate, epsilon = 0.5 * pooled.se);

    let refusal = survmc_core::fit(&Quadrature::default(), CROSSED, &crossed_pairs(6000, 3001));
    assert!(
        refusal
            .unwrap_err()
            .to_string()
            .contains("merge some strata")
    );
}

/// The maximum over the jumps is at under half of the variance here.
#[test]
fn pairs_that_were_selected_by_survival_keep_their_variance() {
    let changes = json!({
        "baseline": {"weibull": {"rate": 0.2, "shape": 1.3}},
        "censoring": {"administrative": {"end": 5}},
        "entry": {"max": 2, "selects": "clusters"},
        "covariates": {"x": {"bernoulli": {}}, "z": {"normal": {"per": "cluster"}}},
        "var": {"intercept": 0.6},
    });
    let data = Vec::from_iter(data_sets(400, 2, changes).take(100));
    let formula = "Surv(start, stop, status) ~ x + strata(cut(z, 12)) + (1 | cluster)";
    let settings = json!({"late_entry": "truncation"});
    let fits = fit_all("quadrature", &settings, formula, &data);
    // The standard error of this mean is 0.022.
    let mean = fits
        .iter()
        .map(|fit| fit.estimates[1].estimate)
        .sum::<f64>()
        / 100.0;
    assert_abs_diff_eq!(mean, 0.6, epsilon = 0.1);
}
