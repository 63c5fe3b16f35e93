//! Intercepts for clusters and for the subclusters in them.

use approx::assert_relative_eq;
use libm::{exp, log};
use serde_json::{Value, json};
use survmc_core::Frame;

use crate::{
    brute_force::{assert_is_maximum, estimates_and_steps, normal_mean},
    change_column, data_sets, fit, wald_fit,
};

const FORMULA: &str = "x + (1 | cluster/subcluster)";

pub fn data(clusters: usize, subclusters: usize, size: usize, mut changes: Value) -> Frame {
    changes["subclusters"] = json!(subclusters);
    changes["var"] = json!({"intercept": 0.8, "subcluster": {"intercept": 0.7}});
    data_sets(clusters, size, changes).next().unwrap()
}

/// By the trapezoid rule, for clusters of 4 × 3 rows. The parameters are β, the two variances and
/// the baseline's, of which `curve` gives the hazard at a time and its integral.
fn loglik(data: &Frame, at: &[f64], curve: impl Fn(&[f64], f64) -> [f64; 2]) -> f64 {
    let [time, status, x] = ["time", "status", "x"].map(|name| data.values(name).unwrap());
    let own = |row: usize| curve(&at[3..], time[row]).map(|value| value * exp(at[0] * x[row]));
    let subcluster = |first: usize| {
        (first..first + 3).fold((0.0, 0.0), |sums, row| {
            (sums.0 + status[row], sums.1 + own(row)[1])
        })
    };
    let subclusters: Vec<_> = (0..data.rows()).step_by(3).map(subcluster).collect();
    let cluster = |subclusters: &[(f64, f64)]| {
        log(normal_mean(|u| {
            let given = |&(events, exposure): &(f64, f64)| {
                normal_mean(|w| {
                    let effect = at[1].sqrt() * u + at[2].sqrt() * w;
                    exp(events * effect - exposure * exp(effect))
                })
            };
            subclusters.iter().map(given).product()
        }))
    };
    let events = (0..data.rows()).map(|row| status[row] * log(own(row)[0]));
    events.sum::<f64>() + subclusters.chunks(4).map(cluster).sum::<f64>()
}

#[test]
fn a_parametric_fit_is_the_maximum_of_the_double_integral() {
    let data = data(27, 4, 3, json!({}));
    let fit = wald_fit(
        "quadrature",
        &json!({"baseline": "weibull"}),
        FORMULA,
        &data,
    );
    let (at, steps) = estimates_and_steps(&fit);
    let weibull = |p: &[f64], t: f64| {
        [
            p[0] * p[1] * libm::pow(t, p[1] - 1.0),
            p[0] * libm::pow(t, p[1]),
        ]
    };
    assert_is_maximum(&fit, &at, &steps, |at| loglik(&data, at, weibull));

    let reversed = wald_fit(
        "quadrature",
        &json!({"baseline": "weibull"}),
        "x + (1 | subcluster) + (1 | cluster)",
        &data,
    );
    assert_relative_eq!(reversed.estimates[1].estimate, at[2], max_relative = 1e-6);
    assert_eq!(fit.details.unwrap().cluster_effects.unwrap().rows(), 27 * 5);
}

#[test]
fn so_is_one_with_every_jump_as_a_parameter() {
    // Three days of follow-up keep the dense Hessian small.
    let data = data(60, 4, 3, json!({}));
    let time = data.values("time").unwrap();
    let data = change_column(&data, "status", |row, status| {
        status * f64::from(time[row] < 3.0)
    });
    let data = change_column(&data, "time", |_, time| time.ceil().min(3.0));
    let fit = wald_fit("quadrature", &json!({"ties": "breslow"}), FORMULA, &data);
    let (mut at, mut steps) = estimates_and_steps(&fit);
    let table = fit.details.as_ref().unwrap().baseline.as_ref().unwrap();
    let sums = table.values("cumhaz").unwrap();
    at.extend([sums[0], sums[1] - sums[0], sums[2] - sums[1]]);
    steps.extend(at[3..].iter().map(|jump| jump / 1000.0));
    let jumps = |p: &[f64], t: f64| [p[t as usize - 1], p[..t as usize].iter().sum()];
    let constant = fit.loglik.unwrap() - loglik(&data, &at, jumps);
    assert_is_maximum(&fit, &at, &steps, |at| loglik(&data, at, jumps) + constant);
}

#[test]
fn each_level_has_the_degrees_of_freedom_of_a_split_plot() {
    let covariates =
        json!({"x": {"balanced": {"per": "cluster"}}, "w": {"balanced": {"per": "subcluster"}}});
    let data = data(8, 4, 500, json!({"covariates": covariates}));
    let fit = fit(
        "quadrature",
        &json!({"baseline": "exponential"}),
        "x + w + (1 | cluster/subcluster)",
        &data,
    );
    let degrees = fit.details.unwrap().degrees_of_freedom;
    assert_relative_eq!(degrees[0].1, 8.0 - 2.0, max_relative = 0.02);
    assert_relative_eq!(degrees[1].1, 32.0 - 8.0 - 1.0, max_relative = 0.02);
}

#[test]
fn hundreds_of_subclusters_need_no_more_outer_nodes() {
    let data = data(4, 500, 3, json!({}));
    let [default, fine] = [json!({}), json!({"nodes": 25})].map(|settings| {
        let fit = wald_fit("quadrature", &settings, FORMULA, &data);
        assert!(fit.iterations < Some(25), "{:?}", fit.iterations);
        fit
    });
    for (found, exact) in default.estimates.iter().zip(&fine.estimates) {
        assert_relative_eq!(found.estimate, exact.estimate, epsilon = 0.01 * exact.se);
        assert_relative_eq!(found.se, exact.se, max_relative = 0.01);
    }
}
