//! The sandwich, and the errors of estimands.

use super::*;

#[test]
fn one_cluster_gives_no_robust_variance() {
    let data = frame(&[
        ("time", &TIME),
        ("status", &STATUS),
        ("x", &X),
        ("id", &[1.0; 6]),
    ]);
    let fit = crate::fit(&Cox::default(), "x + cluster(id)", &data).unwrap();
    assert_eq!(fit.status, Status::NoSe);
    assert!(fit.estimates[0].se.is_nan());
}

fn with_estimand(cox: &Cox, formula: &str, data: &Frame, estimand: &str) -> crate::Estimate {
    let model = cox
        .model(Some(&formula.parse().unwrap()), &Model::default())
        .unwrap();
    let mut task = Task {
        estimands: &[estimand.into()],
        ..Task::new(data, &model)
    };
    let fit = cox.worker().unwrap().fit(&mut task).unwrap();
    fit.estimate(estimand).unwrap().clone()
}

#[test]
fn survival_without_covariates_has_aalens_variance() {
    let data = frame(&[("time", &TIME), ("status", &STATUS)]);
    let cox = Cox {
        inference: Inference::Wald,
        ..Cox::default()
    };
    let found = with_estimand(&cox, "1", &data, "survival@6");
    let survival = libm::exp(-(1.0 / 5.0 + 1.0 / 4.0 + 1.0 / 2.0));
    assert_abs_diff_eq!(found.estimate, survival, epsilon = 1e-7);
    assert_abs_diff_eq!(
        found.se,
        survival * (1.0f64 / 25.0 + 1.0 / 16.0 + 1.0 / 4.0).sqrt(),
        epsilon = 1e-7
    );
}

#[test]
fn an_estimands_sandwich_sums_its_derivatives_in_the_clusters_weights() {
    // Each cluster has the same covariates, so reweighting one leaves the population as it is.
    let mut data = centres(&[]);
    data.columns.push(Column::numbers(
        "arm",
        (0..60).map(|row| f64::from(row / 5 % 2)),
    ));
    let cox = Cox {
        weights: Some("copies".into()),
        inference: Inference::Wald,
        ties: Ties::Breslow,
        ..Cox::default()
    };
    let mut fit = |centre: usize, weight: f64| {
        data.columns[7].values = (0..60)
            .map(|row| if row % 5 == centre { weight } else { 1.0 })
            .collect();
        with_estimand(&cox, "arm + cluster(centre)", &data, "rmst.arm@2.5")
    };
    let slope = |centre| (fit(centre, 1.001).estimate - fit(centre, 0.999).estimate) / 0.002;
    let variance: f64 = (0..5).map(slope).map(|slope| slope * slope).sum();
    assert_abs_diff_eq!(fit(0, 1.0).se / variance.sqrt(), 1.0, epsilon = 1e-4);
}
