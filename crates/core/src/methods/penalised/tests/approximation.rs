//! Laplace's approximation at one Σ, against dense algebra and differences.

use approx::assert_abs_diff_eq;

use super::*;

fn some_covariance(cone: &Cone) -> Vector {
    cone.parameters(&Matrix::from_vec(2, 2, vec![0.5, -0.2, -0.2, 0.3]))
}

/// Many strata have wider bins.
fn leeway(formula: &str) -> f64 {
    if formula.contains("lot") { 2.0 } else { 1.0 }
}

/// How far pooling moves the log-likelihood, and by what factor the first coefficient's variance,
/// from what the dense information of all unknowns gives.
fn pooling_errors(laplace: &mut Laplace<'_>, point: &Candidate) -> [f64; 2] {
    let (found, unknowns) = (&point.evaluation, laplace.design.unknowns());
    let partial = laplace.return_to(found);
    let unit_column = |k| {
        laplace
            .design
            .times(&(0..unknowns).map(|j| f64::from(j == k)).collect::<Vec<_>>())
    };
    let mut columns: Vec<_> = (0..unknowns).map(unit_column).collect();
    columns.extend_from_slice(laplace.likelihood.columns());
    let mut dense = Matrix::from_fn(columns.len(), columns.len(), |j, k| {
        f64::from(j == k && j < unknowns)
    });
    laplace
        .likelihood
        .sweep
        .add_information(&columns, &mut dense);
    let factor = dense.cholesky().unwrap();
    let half_log_determinant: f64 = (0..if laplace.restricted {
        columns.len()
    } else {
        unknowns
    })
        .map(|k| libm::log(factor.l_dirty()[(k, k)]))
        .sum();
    let exact =
        partial - lanes::dot(&found.spherical, &found.spherical) / 2.0 - half_log_determinant;
    [
        found.loglik - exact,
        found.curvature.coefficient_factor.inverse()[0] / factor.inverse()[(unknowns, unknowns)],
    ]
}

#[test]
fn pooled_times_give_nearly_the_dense_determinant_and_covariance() {
    for (clusters, size) in [(6, 8), (20, 30), (100, 4)] {
        let data = simulate(clusters, size, 0.6, 1);
        for (formula, restricted) in FORMULAS
            .into_iter()
            .flat_map(|formula| [(formula, false), (formula, true)])
        {
            with_laplace(formula, &data, |laplace, cone, start| {
                laplace.restricted = restricted;
                let point =
                    Candidate::new(laplace, cone, some_covariance(cone), start, 1e-6).unwrap();
                let [loglik, variance] = pooling_errors(laplace, &point);
                assert_abs_diff_eq!(loglik, 0.0, epsilon = 0.15);
                assert_abs_diff_eq!(variance, 1.0, epsilon = 1e-3 * leeway(formula));
            });
        }
    }
}

#[test]
fn pooling_moves_a_variance_by_a_small_part_of_its_standard_error() {
    for (clusters, size, strata) in [
        (37, 63, 1),
        (500, 4, 1),
        (100, 20, 20),
        (300, 4, 20),
        (10, 40, 20),
        (300, 2, 24),
        (100, 5, 101),
    ] {
        let mut data = simulate(clusters, size, 0.6, 8);
        data.columns.push(Column::numbers(
            "stratum",
            (0..data.rows()).map(|row| (row % strata) as f64),
        ));
        with_laplace(
            "x + strata(stratum) + (1 | cluster)",
            &data,
            |laplace, cone, start| {
                let [(low, _), (high, information)] = [0.3, 0.31].map(|variance| {
                    let point =
                        Candidate::new(laplace, cone, Vector::repeat(1, variance), start, 1e-6)
                            .unwrap();
                    (pooling_errors(laplace, &point)[0], point.information[0])
                });
                let shift = (high - low) / 0.01 / information.sqrt();
                assert!(
                    shift.abs() < if strata == 1 { 0.01 } else { 0.05 },
                    "{shift}"
                );
            },
        );
    }
}

#[test]
fn the_gradient_matches_differences_of_the_value() {
    for (clusters, size) in [(6, 8), (20, 30), (100, 4), (600, 10)] {
        let data = simulate(clusters, size, 0.6, 2);
        for (formula, restricted) in FORMULAS
            .into_iter()
            .flat_map(|formula| [(formula, false), (formula, true)])
        {
            with_laplace(formula, &data, |laplace, cone, start| {
                laplace.restricted = restricted;
                let mut at =
                    |parameters| Candidate::new(laplace, cone, parameters, start, 1e-7).unwrap();
                let centre = at(some_covariance(cone));
                for k in 0..cone.entries.len() {
                    let [up, down] = [1e-4, -1e-4].map(|step| {
                        let mut parameters = centre.parameters.clone();
                        parameters[k] += step;
                        at(parameters).evaluation.loglik
                    });
                    let in_standard_errors = (centre.gradient[k] - (up - down) / 2e-4)
                        / centre.information[(k, k)].sqrt();
                    assert!(
                        in_standard_errors.abs() < 0.005 * leeway(formula),
                        "{formula}: {in_standard_errors}"
                    );
                }
            });
        }
    }
}

#[test]
fn a_rough_mode_of_large_clusters_still_gives_the_gradient() {
    with_laplace(
        FORMULAS[0],
        &simulate(8, 1000, 0.6, 9),
        |laplace, cone, start| {
            let [rough, exact] = [0.1, 1e-7].map(|tolerance| {
                Candidate::new(laplace, cone, some_covariance(cone), start, tolerance).unwrap()
            });
            let error = (rough.gradient - exact.gradient)
                .component_div(&exact.information.diagonal().map(f64::sqrt));
            assert!(error.amax() < 1e-3, "{error}");
        },
    );
}
