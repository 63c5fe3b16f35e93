//! Tests and intervals of variances where a cluster's own noise is almost nothing.

use serde_json::json;
use survmc_core::{Fit, Frame, methods::penalised::Penalised};

use crate::{data_sets, fit};

const FULL: &str = "x + (1 + x || cluster)";
/// Each variance, with the model that lacks it.
const WITHOUT: [(&str, &str); 2] = [
    ("var.intercept", "x + (0 + x | cluster)"),
    ("var.x", "x + (1 | cluster)"),
];

fn fit_by(kind: &str, formula: &str, data: &Frame) -> Fit {
    match kind {
        "penalised" => survmc_core::fit(&Penalised::default(), formula, data).unwrap(),
        _ => fit(kind, &json!({}), formula, data),
    }
}

#[test]
fn every_method_tests_a_variance_by_the_fall_in_likelihood() {
    for (clusters, size, variance) in [(40, 500, 0.8), (12, 1000, 3.0)] {
        let changes = json!({
            "covariates": {"x": {"normal": {}}},
            "var": {"intercept": variance / 2.0, "x": variance},
        });
        for data in data_sets(clusters, size, changes).take(4) {
            let exact = fit_by("quadrature", FULL, &data);
            let falls = WITHOUT.map(|(_, smaller)| {
                2.0 * (exact.loglik.unwrap() - fit_by("quadrature", smaller, &data).loglik.unwrap())
            });
            for kind in ["quadrature", "saem", "mcem", "penalised"] {
                let found = fit_by(kind, FULL, &data);
                let tests = &found.details.as_ref().unwrap().tests;
                for (((name, _), fall), test) in WITHOUT.iter().zip(falls).zip(tests) {
                    let [own, exact] = [&found, &exact].map(|fit| fit.estimate(name).unwrap());
                    // Allowing for the coefficients adds about the logarithm of a cluster's events.
                    assert!(
                        own.p_value < 1e-50 && (-1.0..15.0).contains(&(test.statistic - fall)),
                        "{kind} {own:?} {test:?} {fall}"
                    );
                    // `penalised` has a degree of freedom less, since it has lost the baseline's level.
                    let allowed = if kind == "penalised" { 0.15 } else { 0.05 };
                    for (end, expected) in [(own.lower, exact.lower), (own.upper, exact.upper)] {
                        assert!(
                            (end / expected - 1.0).abs() < allowed,
                            "{kind} {own:?} {exact:?}"
                        );
                    }
                }
            }
        }
    }
}
