//! Whole fits.

use approx::{assert_abs_diff_eq, assert_relative_eq};

use super::*;

const WALD: Penalised = Penalised {
    ties: Ties::Efron,
    inference: Inference::Wald,
    reml: false,
    late_entry: None,
};

#[test]
fn the_interval_ends_where_the_likelihood_has_fallen_by_the_critical_value() {
    for (clusters, size) in [(10, 40), (40, 20), (200, 4)] {
        let (data, formula) = (simulate(clusters, size, 0.6, 3), "x + (1 | cluster)");
        let fit = crate::fit(&WALD, formula, &data).unwrap();
        let variance = fit.estimate("var.intercept").unwrap();
        with_laplace(formula, &data, |laplace, cone, start| {
            for end in [variance.lower, variance.upper] {
                let there = laplace
                    .evaluate(cone.root(&Vector::repeat(1, end)), start, 1e-6)
                    .unwrap();
                let distance = (2.0 * (fit.loglik.unwrap() - there.loglik)).sqrt();
                assert_abs_diff_eq!(distance, 1.96, epsilon = 0.1);
            }
        });
    }
}

#[test]
fn clusters_that_are_copies_have_no_variance_and_give_the_cox_fit() {
    let one = simulate(1, 30, 0.0, 4);
    let copies = |column: &Column| Column::numbers(column.name.clone(), column.values.repeat(5));
    let mut data = Frame::from(one.columns[1..].iter().map(copies).collect::<Vec<_>>());
    data.columns.push(Column::numbers(
        "cluster",
        (0..150).map(|row| f64::from(row / 30)),
    ));
    let cox = crate::fit(&crate::methods::cox::Cox::default(), "x", &data).unwrap();
    for formula in [
        "x + (1 | cluster)",
        "x + (1 + x || cluster)",
        "x + (1 + x | cluster)",
    ] {
        let fit = crate::fit(&WALD, formula, &data).unwrap();
        let variance = fit.estimate("var.intercept").unwrap();
        assert_eq!(fit.status, Status::Boundary);
        assert_eq!(
            [variance.estimate, variance.lower, variance.p_value],
            [0.0, 0.0, 1.0]
        );
        assert!(variance.upper > 0.0 && variance.upper < 0.2);
        assert_abs_diff_eq!(fit.loglik.unwrap(), cox.loglik.unwrap(), epsilon = 1e-6);
        assert_abs_diff_eq!(
            fit.estimates[0].estimate,
            cox.estimates[0].estimate,
            epsilon = 1e-4
        );
        assert_abs_diff_eq!(fit.estimates[0].se, cox.estimates[0].se, epsilon = 1e-5);
    }
}

#[test]
fn a_variance_that_the_data_cannot_show_is_named() {
    let mut data = simulate(10, 10, 0.6, 5);
    let arm = data
        .values("cluster")
        .unwrap()
        .iter()
        .map(|cluster| cluster % 2.0)
        .collect::<Vec<_>>();
    data.columns.push(Column::numbers("arm", arm));
    for (formula, name) in [
        ("x + strata(cluster) + (1 | cluster)", "`var.intercept`"),
        ("x + (1 + arm | cluster)", "`cov.intercept.arm`"),
    ] {
        let error = crate::fit(&Penalised::default(), formula, &data).unwrap_err();
        assert!(error.to_string().contains(name), "{error}");
    }
}

#[test]
fn small_and_extreme_data_sets_all_settle() {
    for seed in 0..20 {
        for (clusters, size, sd) in [
            (4, 10, 0.5),
            (30, 2, 0.0),
            (30, 2, 2.0),
            (10, 20, 3.0),
            (30, 15, 3.0),
        ] {
            let data = simulate(clusters, size, sd, seed);
            for formula in ["x + (1 | cluster)", FORMULAS[0], FORMULAS[2]] {
                let fit = crate::fit(&Penalised::default(), formula, &data).unwrap();
                assert!(
                    fit.status.is_usable(),
                    "{seed} {clusters} {size} {sd} {formula}: {fit:?}"
                );
                for estimate in &fit.estimates {
                    assert!(
                        estimate.lower <= estimate.estimate && estimate.estimate < estimate.upper,
                        "{estimate:?}"
                    );
                    assert!(
                        (0.0..=1.0).contains(&estimate.p_value),
                        "{seed} {clusters} {size} {sd} {formula} {estimate:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn a_test_of_one_variance_equals_the_difference_of_two_fits() {
    let data = simulate(25, 12, 0.4, 6);
    let fit = |formula| crate::fit(&WALD, formula, &data).unwrap();
    let (full, smaller) = (fit("x + (1 + x | cluster)"), fit("x + (1 | cluster)"));
    let statistic = 2.0 * (full.loglik.unwrap() - smaller.loglik.unwrap());
    let test = &full.details.as_ref().unwrap().tests[1];
    assert_eq!(test.hypothesis, "var.x = 0");
    assert_abs_diff_eq!(test.statistic, statistic, epsilon = 0.03);
    // An equal mixture of chi-squared laws on 1 and 2 degrees of freedom.
    let half = test.statistic / 2.0;
    let expected = (libm::erfc(half.sqrt()) + libm::exp(-half)) / 2.0;
    assert_relative_eq!(
        full.estimate("var.x").unwrap().p_value,
        expected,
        max_relative = 1e-9
    );
}

#[test]
fn cluster_effects_keep_their_labels_and_solve_the_score_equation() {
    // Strata of distant clusters make the solver number them in another order.
    let mut data = simulate(12, 15, 0.8, 7);
    let column = |name| data.values(name).unwrap().to_vec();
    let [cluster, time, status] = ["cluster", "time", "status"].map(column);
    data.columns.push(Column::numbers(
        "third",
        cluster.iter().map(|cluster| cluster % 3.0),
    ));
    let fit = crate::fit(
        &Penalised::default(),
        "strata(third) + (1 | cluster)",
        &data,
    )
    .unwrap();
    let details = fit.details.unwrap();
    let (effects, baseline) = (details.cluster_effects.unwrap(), details.baseline.unwrap());
    let [strata, times, cumhaz] =
        ["stratum", "time", "cumhaz"].map(|name| baseline.values(name).unwrap());
    for (label, &effect) in effects
        .values("cluster")
        .unwrap()
        .iter()
        .zip(effects.values("estimate").unwrap())
    {
        let residual = |row: usize| {
            let step =
                (0..times.len()).rfind(|&k| strata[k] == label % 3.0 && times[k] <= time[row]);
            status[row] - libm::exp(effect) * step.map_or(0.0, |k| cumhaz[k])
        };
        let score: f64 = (0..time.len())
            .filter(|&row| cluster[row] == *label)
            .map(residual)
            .sum();
        assert_abs_diff_eq!(effect, fit.estimates[0].estimate * score, epsilon = 0.005);
    }
}

#[test]
fn an_offset_shifts_its_coefficient_and_a_level_without_events_costs_no_other() {
    let mut data = simulate(12, 15, 0.6, 10);
    let is_rare = |row: usize| row.is_multiple_of(17);
    let rare = (0..data.rows()).map(|row| f64::from(is_rare(row)));
    data.columns.push(Column::numbers("rare", rare));
    data.columns[6]
        .values
        .iter_mut()
        .step_by(17)
        .for_each(|status| *status = 0.0);
    let all = crate::fit(
        &Penalised::default(),
        "rare + x + offset(x) + (1 | cluster)",
        &data,
    )
    .unwrap();
    data.columns[1]
        .values
        .iter_mut()
        .step_by(17)
        .for_each(|x| *x = f64::NAN);
    let rest = crate::fit(&Penalised::default(), "x + (1 | cluster)", &data).unwrap();
    assert_eq!(
        (all.status, all.estimates[0].estimate),
        (Status::Converged, f64::NEG_INFINITY)
    );
    for ((found, expected), shift) in all.estimates[1..]
        .iter()
        .zip(&rest.estimates)
        .zip([1.0, 0.0])
    {
        assert_abs_diff_eq!(
            found.estimate + shift,
            expected.estimate,
            epsilon = 0.01 * expected.se
        );
        assert_relative_eq!(found.se, expected.se, max_relative = 0.01);
    }
}

#[test]
fn large_randomised_clusters_give_the_t_test_of_their_effects() {
    let mut data = simulate(8, 1000, 0.6, 11);
    data.columns.push(Column::numbers(
        "arm",
        (0..8000).map(|row| f64::from(row / 1000 % 2)),
    ));
    let fixed = crate::fit(
        &crate::methods::cox::Cox::default(),
        "x + factor(cluster)",
        &data,
    )
    .unwrap();
    let effect = |cluster: usize| {
        if cluster == 0 {
            0.0
        } else {
            fixed.estimates[cluster].estimate
        }
    };
    let means = [0, 1].map(|arm| (arm..8).step_by(2).map(effect).sum::<f64>() / 4.0);
    let variance = (0..8)
        .map(|k| (effect(k) - means[k % 2]) * (effect(k) - means[k % 2]))
        .sum::<f64>()
        / 6.0;
    for reml in [false, true] {
        let method = Penalised {
            reml,
            ..Penalised::default()
        };
        let fit = crate::fit(&method, "arm + x + (1 | cluster)", &data).unwrap();
        assert_relative_eq!(
            fit.estimates[0].se,
            (variance / 2.0).sqrt(),
            max_relative = 0.02
        );
        let share = if reml { 1.0 } else { 6.0 / 7.0 };
        assert_relative_eq!(
            fit.estimates[2].estimate,
            share * variance,
            max_relative = 0.03
        );
        assert_abs_diff_eq!(
            fit.details.unwrap().degrees_of_freedom[0].1,
            6.0,
            epsilon = 0.2
        );
    }
}

#[test]
fn late_entry_must_be_ignorable() {
    let data = simulate(10, 10, 0.6, 12);
    let fit = |late_entry| crate::fit(&Penalised { late_entry, ..WALD }, FORMULAS[1], &data);
    assert!(fit(Some(LateEntry::Ignorable)).unwrap().status.is_usable());
    for (late_entry, words) in [
        (None, "depend on why"),
        (Some(LateEntry::Truncation), "Use `quadrature`"),
    ] {
        assert!(fit(late_entry).unwrap_err().to_string().contains(words));
    }
}
