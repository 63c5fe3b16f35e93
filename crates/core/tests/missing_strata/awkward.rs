//! Awkward data and wrong settings.

use survmc_core::{Column, Model, numerics::stream::Stream};

use super::*;

/// What each method says of the standard data after `change`: its status, or `error`, and why.
fn outcomes(change: impl Fn(&mut Frame)) -> Vec<String> {
    let design = design(json!({}));
    let mut data = design.sample(7).unwrap();
    change(&mut data);
    let describe =
        |(name, method): (&str, Box<dyn Method>)| match try_fit(&*method, &*design, &data) {
            Ok(fit) => {
                let sound = |entry: &survmc_core::Estimate| {
                    entry.se.is_finite() || (!entry.estimate.is_finite() && !fit.message.is_empty())
                };
                assert!(
                    fit.status != Status::Converged || fit.estimates.iter().all(sound),
                    "{name}: {fit:?}"
                );
                format!("{name} {}: {}", fit.status, fit.message)
            }
            Err(error) => format!("{name} error: {error}"),
        };
    methods().map(describe).into()
}

fn assert_all_say(text: &str, change: impl Fn(&mut Frame)) {
    let outcomes = outcomes(change);
    assert!(
        outcomes.iter().all(|outcome| outcome.contains(text)),
        "{outcomes:#?}"
    );
}

/// Replaces each cell of the column `name` by `value(cell, that row of the column from)`.
fn rewrite(data: &mut Frame, name: &str, from: &str, mut value: impl FnMut(f64, f64) -> f64) {
    let others = column(data, from).clone();
    for (cell, other) in column(data, name).iter_mut().zip(others) {
        *cell = value(*cell, other);
    }
}

#[test]
fn a_stratum_that_is_never_observed_is_named() {
    assert_all_say("error: stratum 1 is never observed", |data| {
        rewrite(
            data,
            "stratum",
            "x",
            |s, _| if s == 1.0 { f64::NAN } else { s },
        );
    });
    assert_all_say("`stratum` is missing in every row", |data| {
        column(data, "stratum").fill(f64::NAN)
    });
}

#[test]
fn a_stratum_with_one_subject_or_no_event_is_named() {
    assert_all_say("stratum 3 has only one observed subject", |data| {
        let mut seen = false;
        let later = |s: f64, _| {
            if s == 3.0 && std::mem::replace(&mut seen, true) {
                f64::NAN
            } else {
                s
            }
        };
        rewrite(data, "stratum", "x", later);
    });
    for from in ["stratum", "true_stratum"] {
        assert_all_say("converged: stratum 1 has no observed event", |data| {
            rewrite(
                data,
                "status",
                from,
                |event, s| if s == 1.0 { 0.0 } else { event },
            );
        });
    }
}

#[test]
fn a_covariate_that_separates_the_strata_is_named() {
    let outcomes = outcomes(|data| rewrite(data, "w", "true_stratum", |w, s| s + 0.01 * w));
    let is_named = |text: &String| text.contains("converged: the covariates separate the strata");
    // The sieve's prior keeps γ finite.
    assert_eq!(outcomes[0], "sieve converged: ");
    assert!(outcomes[1..].iter().all(is_named), "{outcomes:#?}");
}

#[test]
fn imputed_strata_do_not_hide_a_separation_without_a_gap() {
    let design = design(json!({}));
    let mut data = design.sample(1).unwrap();
    rewrite(&mut data, "w", "true_stratum", |w, s| w.abs() * (s - 1.5));
    let fit = try_fit(&Imputation::default(), &*design, &data).unwrap();
    assert_eq!(fit.estimate("gamma.2.w").unwrap().estimate, f64::INFINITY);
    assert!(fit.message.contains("`gamma.2.w`"), "{}", fit.message);
}

#[test]
fn on_whole_times_from_zero_the_sieve_is_efrons_fit() {
    let design = design(json!({ "missing": { "proportion": 0 } }));
    let mut data = design.sample(7).unwrap();
    rewrite(&mut data, "time", "time", |time, _| time.round().min(1.0));
    let sieve = fit(&Sieve::default(), &*design, &data);
    assert_agree(&sieve, &fit(&Cox::default(), &*design, &data), 1e-4);
}

#[test]
fn where_half_tie_in_each_step_the_cumulative_hazard_is_the_true_one() {
    let hazard = json!({ "exponential": { "rate": 1.4 } });
    let design = design(json!({
        "subjects": 90_000,
        "baselines": [hazard, hazard, hazard],
        "censoring": { "administrative": { "end": 2 } },
        "beta": { "x": 0, "w": 0 },
        "missing": { "proportion": 0 },
        "rounding": 0.5,
        "cumhaz_times": [1],
    }));
    let found = fit(&Sieve::default(), &*design, &design.sample(1).unwrap());
    // Events placed halfway through their step would give 1.345, which is five errors less.
    let cumhaz = found.estimate("cumhaz.1@1").unwrap();
    assert!(cumhaz.se < 0.012, "{cumhaz:?}");
    assert_relative_eq!(cumhaz.estimate, 1.4, epsilon = 3.0 * cumhaz.se);
}

#[test]
fn an_infinite_coefficient_is_named_and_the_rest_is_the_fit_without_its_rows() {
    let design = design(json!({ "missing": { "proportion": 0 } }));
    let mut data = design.sample(7).unwrap();
    rewrite(&mut data, "x", "status", |x, event| {
        f64::from(event == 0.0 && x > 0.0)
    });
    let mut others = data.clone();
    rewrite(
        &mut others,
        "w",
        "x",
        |w, x| if x == 1.0 { f64::NAN } else { w },
    );
    let expected = survmc_core::fit(&Cox::default(), "w + strata(stratum)", &others).unwrap();
    for (name, method) in methods() {
        let fit = fit(&*method, &*design, &data);
        assert_eq!(
            fit.estimate("beta.x").unwrap().estimate,
            f64::NEG_INFINITY,
            "{name}"
        );
        let (own, expected) = (fit.estimate("beta.w").unwrap(), &expected.estimates[0]);
        assert_relative_eq!(own.estimate, expected.estimate, epsilon = 1e-3);
    }
    assert_all_say("no finite estimate for `x`", |data| {
        rewrite(data, "x", "status", |x, event| {
            f64::from(event == 0.0 && x > 0.0)
        })
    });
}

#[test]
fn a_covariate_that_is_constant_within_strata_is_named() {
    assert_all_say("converged: the rows at risk say nothing of `x`", |data| {
        rewrite(data, "stratum", "true_stratum", |_, s| s);
        rewrite(data, "x", "true_stratum", |_, s| s);
    });
}

#[test]
fn one_rare_stratum_leaves_the_coefficients_of_cox() {
    let design = design(json!({ "missing": { "proportion": 0 } }));
    let mut data = design.sample(7).unwrap();
    let highest = column(&mut data, "w").iter().copied().fold(0.0, f64::max);
    rewrite(&mut data, "stratum", "w", |s, w| {
        if w == highest { 4.0 } else { s }
    });
    column(&mut data, "stratum")[0] = f64::NAN;
    let formula = "x + w + strata(stratum)";
    let cox = survmc_core::fit(&Cox::default(), formula, &data).unwrap();
    for (name, method) in methods() {
        let fit = survmc_core::fit(&*method, formula, &data).unwrap();
        // The sieve's prior keeps γ finite.
        assert!(
            fit.message.contains("`gamma.4.w`")
                || (name == "sieve" && fit.estimate("gamma.4.w").unwrap().upper.is_finite()),
            "{name}: {}",
            fit.message
        );
        assert!(
            fit.estimate("gamma.2.w").unwrap().se > 0.0,
            "{name}: {fit:?}"
        );
        assert_agree(&fit, &cox, 0.03);
    }
}

#[test]
fn units_origins_and_the_order_of_rows_change_nothing() {
    let design = design(json!({ "cumhaz_times": [] }));
    let data = design.sample(8).unwrap();
    let mut moved = data.clone();
    rewrite(&mut moved, "x", "x", |x, _| 2000.0 + x);
    rewrite(&mut moved, "time", "time", |time, _| time * 3.15e7);
    let mut reversed = moved.clone();
    reversed
        .columns
        .iter_mut()
        .for_each(|column| column.values.reverse());
    for (name, method) in methods() {
        // Subjects with equal times take their random draws in the order of the rows.
        let moved = if name == "imputation" {
            &moved
        } else {
            &reversed
        };
        assert_agree(
            &fit(&*method, &*design, moved),
            &fit(&*method, &*design, &data),
            1e-6,
        );
    }
}

#[test]
fn tiny_and_tied_data_never_panic_or_hide_a_missing_standard_error() {
    let mut stream = Stream::new(9);
    for case in 0..400 {
        let rows = 2 + case % 25;
        let mut draw = |levels: f64| -> Vec<f64> {
            (0..rows)
                .map(|_| (stream.uniform() * levels).floor())
                .collect()
        };
        let strata = draw(2.0 + (case % 3) as f64)
            .into_iter()
            .map(|s| if s == 0.0 { f64::NAN } else { s });
        let data = Frame::from(vec![
            Column::numbers("s", strata),
            Column::numbers("time", draw([1.0, 3.0, 1e6][case / 3 % 3])),
            Column::numbers("status", draw(2.0)),
            Column::numbers("x", draw([2.0, 100.0][case % 2])),
        ]);
        for (name, method) in methods() {
            match survmc_core::fit(&*method, "x + strata(s)", &data) {
                Ok(fit) if fit.status == Status::Converged => {
                    assert!(
                        fit.estimates
                            .iter()
                            .filter(|entry| entry.estimate.is_finite())
                            .all(|entry| entry.se > 0.0 && entry.se < 1e4),
                        "{name} {case}: {:?}",
                        fit.estimates
                    );
                }
                Ok(fit) => assert!(!fit.message.is_empty()),
                Err(error) => assert!(matches!(error, FitError::Data(_))),
            }
        }
    }
}

#[test]
fn a_failed_fit_has_the_parameters_of_a_good_one() {
    let design = design(json!({}));
    let data = design.sample(1).unwrap();
    let method = Sieve::default();
    let names: Vec<Name> = fit(&method, &*design, &data)
        .estimates
        .into_iter()
        .map(|entry| entry.name)
        .collect();
    assert_eq!(
        method.parameters(&method.model(None, &design.model()).unwrap(), &data),
        names
    );
}

#[test]
fn hazards_before_the_first_event_and_after_the_last_subject() {
    let design = design(json!({ "cumhaz_times": [1e-9, 4] }));
    let fit = fit(&Npmle::default(), &*design, &design.sample(1).unwrap());
    let early = fit.estimate("cumhaz.1@0.000000001").unwrap();
    assert!(
        early.estimate == 0.0 && (0.01..0.1).contains(&early.upper),
        "{early:?}"
    );
    assert!(fit.estimate("cumhaz.1@4").unwrap().estimate.is_nan());
    assert!(fit.message.contains("no subject is followed up to time 4"));
}

#[test]
fn wrong_settings_are_refused_before_any_fit() {
    let model = design(json!({})).model();
    for (keys, cause) in [
        (json!({ "bins": 0 }), "`bins`"),
        (json!({ "delta": { "4": 1 } }), "the strata are 1, 2, 3"),
        (json!({ "delta": { "2": 1e9 } }), "log odds ratio"),
        (json!({ "confusion": [[1, 0], [0, 1]] }), "has 2 rows"),
        (
            json!({ "confusion": [[1, 0, 0], [0, 1, 0], [0, 1]] }),
            "square",
        ),
        (
            json!({ "confusion": [[1, 0, 0], [0, 1, 0], [0, 1, 1]] }),
            "row 3",
        ),
        (
            json!({ "confusion": [[1, 0, 0], [0, 1, 0], [0, 1, 0]] }),
            "singular",
        ),
        (json!({ "stratum_model": "stratum" }), "it is the stratum"),
        (json!({ "stratum_model": "status" }), "the outcome"),
        (json!({ "observed_model": "stratum" }), "it is the stratum"),
        (json!({ "cumhaz_times": [-1] }), "not negative"),
    ] {
        let message = settings::<Sieve>(keys).model(None, &model).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
    for formula in [
        "x",
        "x + strata(s) + (1 + x | id)",
        "Surv(a, b, c) ~ x + strata(s)",
    ] {
        assert!(
            Sieve::default()
                .checked_model(Some(&formula.parse().unwrap()), &Model::default())
                .is_err()
        );
    }
}

#[test]
fn a_hazard_at_covariates_that_have_no_event_is_refused() {
    let design = design(json!({ "missing": { "proportion": 0.3 } }));
    for eventless in [0.0, 1.0] {
        let mut data = design.sample(7).unwrap();
        rewrite(&mut data, "x", "status", |x, event| {
            f64::from((event == 0.0 && x > 0.0) == (eventless == 1.0))
        });
        for (name, method) in methods() {
            let hazard = fit(&*method, &*design, &data)
                .estimate("cumhaz.1@0.7")
                .unwrap()
                .estimate;
            assert_eq!(hazard.is_nan(), eventless == 0.0, "{name}: {hazard}");
        }
    }
}

#[test]
fn a_censored_time_that_was_rounded_up_counts_for_half_its_step() {
    // In each stratum, two events and two losses in the first year, and six who go on.
    let rows = |values: [f64; 10]| values.into_iter().cycle().take(20);
    let data = Frame::from(vec![
        Column::numbers("time", rows([1., 1., 1., 1., 2., 2., 3., 3., 3., 3.])),
        Column::numbers("status", rows([1., 1., 0., 0., 0., 0., 0., 0., 0., 0.])),
        Column::numbers("x", rows([0., 1., 0., 1., 0., 1., 0., 1., 0., 1.])),
        Column::numbers("s", (0..20).map(|row| f64::from(row / 10))),
    ]);
    for (censored_times, at_risk) in [("exact", 10.0), ("rounded", 9.0)] {
        let keys = json!({ "censored_times": censored_times, "cumhaz_times": [1] });
        let (sieve, ipw) = (settings::<Sieve>(keys.clone()), settings::<Ipw>(keys));
        for method in [&sieve as &dyn Method, &ipw] {
            let fit = survmc_core::fit(method, "x + strata(s)", &data).unwrap();
            let hazard = fit.estimate("cumhaz.0@1").unwrap().estimate;
            let efron = 1.0 / at_risk + 1.0 / (at_risk - 1.0);
            assert_relative_eq!(hazard, efron, max_relative = 1e-3);
        }
    }
}
