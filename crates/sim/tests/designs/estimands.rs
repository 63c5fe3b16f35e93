//! True survival and restricted means, against closed forms and against the generators.

use approx::assert_abs_diff_eq;

use super::*;

fn truth(design: &dyn Design, estimand: &str) -> f64 {
    design.truth(estimand, &Model::default()).unwrap()
}

#[test]
fn a_few_variables_give_closed_forms_to_seven_digits() {
    let check = |changes: Value, estimand: &str, expected: f64| {
        let found = truth(&*frailty(changes).unwrap(), estimand);
        assert_abs_diff_eq!(found, expected, epsilon = 1e-7);
    };
    let area = |rate: f64, until: f64| (1.0 - exp(-rate * until)) / rate;
    let doubled = json!({ "beta": { "x": log(2.0) } });
    check(doubled.clone(), "survival@1", (exp(-1.0) + exp(-2.0)) / 2.0);
    check(doubled.clone(), "rmst.x@3", area(2.0, 3.0) - area(1.0, 3.0));
    check(doubled, "rmst@1000", 0.75);
    check(
        json!({ "frailty": { "gamma": { "var": 1.0 } } }),
        "rmst@5",
        log(6.0),
    );
    check(
        json!({ "frailty": { "inverse-gaussian": { "var": 2.0 } } }),
        "survival@2",
        exp(-1.0),
    );
    check(
        json!({ "baseline": { "weibull": { "rate": 1.0, "shape": 0.5 } } }),
        "rmst@4",
        2.0 - 6.0 * exp(-2.0),
    );
    let delayed = json!({ "beta": { "x": steps(json!([1.0]), json!([0.0, log(0.5)])) } });
    check(
        delayed,
        "rmst.x@3",
        exp(-1.0) * (area(0.5, 2.0) - area(1.0, 2.0)),
    );
    let slope =
        json!({ "var": { "intercept": 4.0, "x": 9.0 }, "cov": { "intercept": { "x": -2.0 } } });
    let lognormal = |sd: f64| over_normal(|z| exp(-0.5 * exp(sd * z)));
    check(slope, "survival.x@0.5", lognormal(3.0) - lognormal(2.0));
    let factor =
        json!({ "covariates": arms(true), "beta": { "arm": { "high": 1.0, "high:age": 0.5 } } });
    check(
        factor.clone(),
        "survival.arm.high@1",
        over_normal(|z| exp(-exp(1.0 + 0.5 * z))) - exp(-1.0),
    );
    assert_eq!(truth(&*frailty(factor).unwrap(), "rmst.arm.low@1"), 0.0);
}

#[test]
fn any_number_of_normal_covariates_give_closed_forms_to_seven_digits() {
    let mut keys = json!({ "beta": { "x": 0.4 }, "correlation": { "a": { "b": -0.5 } } });
    keys["covariates"]["x"] = json!({ "bernoulli": {} });
    for name in "abcdefgh".chars().map(String::from) {
        keys["covariates"][&name] = json!({ "normal": { "mean": 0.1, "sd": 2.0 } });
        keys["beta"][&name] = json!(0.25);
    }
    let check = |keys: &Value, [control, treated]: [f64; 2]| {
        let area = |mean: f64, variance: f64| {
            let rate = |z: f64| exp(mean + variance.sqrt() * z);
            over_normal(|z| -libm::expm1(-rate(z)) / rate(z))
        };
        let found = truth(&*frailty(keys.clone()).unwrap(), "rmst.x@1");
        assert_abs_diff_eq!(
            found,
            area(0.6, treated) - area(0.2, control),
            epsilon = 1e-7
        );
    };
    check(&keys, [1.75; 2]);
    // With its own slope in one arm, `h` stays apart from the others.
    keys["covariates"]["h"] = json!({ "normal": { "sd": 2.0 } });
    keys["covariates"]["g"]["normal"]["mean"] = json!(0.2);
    keys["beta"]["h:x"] = json!(-0.25);
    check(&keys, [1.75, 1.5]);
}

#[test]
fn each_arm_and_stratum_keeps_its_own_hazard_ratios() {
    let pieces = json!({ "piecewise": { "cuts": [1.0], "rates": [2.0, 0.5] } });
    let design = frailty(json!({
        "covariates": { "x": { "bernoulli": {} }, "w": { "normal": {} } }, "beta": { "x": 1.0, "w": 0.6 },
        "var": { "intercept": 0.64 }, "baseline": null, "baselines": [exponential(0.3), pieces],
    }));
    let design = design.unwrap();
    let area = |rate: f64| -libm::expm1(-rate) / rate;
    let summaries: [(&str, &dyn Fn(f64) -> f64); 2] = [
        ("survival", &|r| exp(-0.6 * r) + exp(-2.5 * r)),
        ("rmst", &|r| {
            2.0 * area(0.6 * r) + area(2.0 * r) + exp(-2.0 * r) * area(0.5 * r)
        }),
    ];
    for (name, sum_of_strata) in summaries {
        let [control, treated] =
            [0.0, 1.0].map(|x| over_normal(|z| sum_of_strata(exp(x + z))) / 2.0);
        let found = [".x@2", "@2"].map(|rest| truth(&*design, &format!("{name}{rest}")));
        let expected = [treated - control, treated.midpoint(control)];
        assert_abs_diff_eq!(found[..], expected[..], epsilon = 1e-7);
    }
}

#[test]
fn many_variables_give_closed_forms_to_four_digits() {
    // Six normal covariates, six binary ones and an effect: the log hazard ratio is a normal
    // variable of variance 1.9, plus 0.4 times a binomial count.
    let mut keys = json!({ "var": { "intercept": 0.4 }, "beta": { "x": 0.4 }, "covariates": { "x": { "bernoulli": {} } } });
    for (names, law, beta) in [("abcdef", "normal", 0.5), ("ghijk", "bernoulli", 0.4)] {
        for name in names.chars().map(String::from) {
            keys["covariates"][&name] = json!({ law: {} });
            keys["beta"][&name] = json!(beta);
        }
    }
    let design = frailty(keys).unwrap();
    let over_population = |summary: fn(f64) -> f64| {
        let counts = zip(0.., [1.0, 6.0, 15.0, 20.0, 15.0, 6.0, 1.0]);
        let given =
            |count: i32| over_normal(|z| summary(exp(0.4 * f64::from(count) + 1.9f64.sqrt() * z)));
        counts
            .map(|(count, ways)| ways / 64.0 * given(count))
            .sum::<f64>()
    };
    let expected = [
        over_population(|rate| exp(-0.3 * rate)),
        over_population(|rate| (1.0 - exp(-rate)) / rate),
    ];
    let found = ["survival@0.3", "rmst@1"].map(|estimand| truth(&*design, estimand));
    assert_abs_diff_eq!(found[..], expected[..], epsilon = 1e-4);
}

#[test]
fn every_law_s_true_curve_is_that_of_its_data() {
    let slopes = json!({ "intercept": 1.0, "x": 0.5 });
    let mixture = json!({ "mixture": { "weights": [0.5, 0.5], "components": [exponential(0.2), { "gompertz": { "rate": 1.0, "shape": 1.0 } }] } });
    for keys in [
        json!({ "frailty": { "student": { "df": 3.0 } }, "var": slopes, "cov": { "intercept": { "x": 0.3 } } }),
        json!({ "frailty": { "two-point": { "p": 0.2 } }, "var": slopes, "baseline": mixture }),
        json!({ "frailty": { "normal-mixture": { "separation": 6.0 } }, "var": slopes }),
        json!({ "subclusters": 1, "frailty": { "gamma": { "var": 2.0 } }, "var": { "subcluster": slopes } }),
        json!({
            "covariates": { "x": { "bernoulli": { "p": 0.3 } }, "w": { "uniform": { "max": 3.0 } } }, "correlation": { "x": { "w": 0.7 } },
            "beta": { "x": 1.0, "w": -0.5 }, "baseline": null, "baselines": [exponential(0.2), exponential(3.0)], "gamma": { "2": { "w": 1.0 } },
        }),
        json!({ "covariates": { "x": { "switch": { "rate": 1.0 } } }, "beta": { "x": -1.0 }, "var": slopes }),
    ] {
        let design = frailty(keys).unwrap();
        let data = design.sample(1).unwrap();
        let time = data.values("time").or(data.values("stop")).unwrap();
        let time = rows_where(time, |row| data.values("status").unwrap()[row] == 1.0);
        assert_mean(
            time.iter().map(|&time| time > 0.8),
            truth(&*design, "survival@0.8"),
        );
        assert_mean(
            time.iter().map(|time| time.min(2.0)),
            truth(&*design, "rmst@2"),
        );
    }
}
