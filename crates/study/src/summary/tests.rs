use approx::assert_relative_eq;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use survmc_core::{Alternative, Status, numerics::distributions::normal_quantile};

use super::{statistics::Moments, *};

const NAN: f64 = f64::NAN;

fn row(replication: u32, truth: f64, estimate: f64, se: f64) -> Row {
    Row {
        replication,
        status: Status::Converged,
        truth,
        estimate,
        se,
        lower: estimate - 2.0 * se,
        upper: estimate + 2.0 * se,
        p_value: NAN,
    }
}

fn failed(replication: u32) -> Row {
    Row {
        status: Status::NotConverged,
        ..row(replication, 2.0, 1000.0, 1.0)
    }
}

fn series(method: &str, rows: impl IntoIterator<Item = Row>) -> Series {
    let mut series = Series::new(method, "beta");
    series.extend(rows);
    series
}

fn alone(rows: impl IntoIterator<Item = Row>) -> Performance {
    summarise(&[series("a", rows)], &Settings::default()).remove(0)
}

fn value(performance: &Performance, measure: Measure) -> f64 {
    performance.get(measure).unwrap().value
}

#[test]
fn a_case_worked_by_hand() {
    let rows = [
        (1.0, 0.25, 0.05),
        (2.0, 0.25, 0.051),
        (3.0, 1.0, 0.001),
        (6.0, 1.0, 0.9),
    ];
    let rows = rows
        .into_iter()
        .zip(1..)
        .map(|((estimate, se, p_value), at)| Row {
            p_value,
            ..row(at, 2.0, estimate, se)
        });
    let found = alone(rows.chain([failed(5)]));
    let sd = (14.0_f64 / 3.0).sqrt();
    let model_se = (2.125_f64 / 4.0).sqrt();
    let expected = [
        3.0,
        2.5,
        1.0,
        0.5,
        1.0 / sd,
        sd,
        4.5,
        4.5_f64.sqrt(),
        1.5,
        model_se,
        model_se / sd - 1.0,
        0.5,
        0.25,
        2.5,
        0.5,
        0.0,
        0.0,
        0.8,
    ];
    for (measure, expected) in Measure::ALL.into_iter().zip(expected) {
        assert_relative_eq!(value(&found, measure), expected, max_relative = 1e-14);
        let n = if measure == Measure::Convergence {
            5
        } else {
            4
        };
        assert_eq!(found.get(measure).unwrap().n, n);
    }
    let mcse = |measure| found.get(measure).unwrap().mcse;
    assert_relative_eq!(mcse(Measure::Bias), sd / 2.0);
    assert_relative_eq!(mcse(Measure::Mse), (177.0_f64 / 12.0).sqrt());
    assert_relative_eq!(mcse(Measure::Coverage), 0.25);
}

#[test]
fn methods_are_paired_by_replication_and_not_by_position() {
    let first = series(
        "a",
        [
            row(1, 2.0, 1.0, NAN),
            failed(2),
            row(3, 2.0, 3.0, NAN),
            row(4, 2.0, 7.0, NAN),
        ],
    );
    let second = series(
        "b",
        [
            row(2, 2.0, 50.0, NAN),
            row(3, 2.0, 4.0, NAN),
            row(4, 2.0, 6.0, NAN),
        ],
    );
    let both = [first, second];
    let found = summarise(&both, &Settings::default());
    assert_eq!(
        found[1].get(Measure::Difference),
        Some(Value::new(0.0, 1.0, 2))
    );
    assert_eq!(value(&found[1], Measure::RelativePrecision), 3.0);

    let settings = Settings {
        reference: Some("b".into()),
        complete_replications: true,
        ..Settings::default()
    };
    assert_eq!(left_out(&both, &settings)["beta"], [1, 2]);
    let found = summarise(&both, &settings);
    assert_eq!(value(&found[0], Measure::RelativePrecision), -0.75);
    assert_eq!(found[1].get(Measure::Mean), Some(Value::new(5.0, 1.0, 2)));
    assert_eq!(value(&found[0], Measure::Convergence), 0.75);
}

#[test]
fn an_infinite_coefficient_is_left_out_alone() {
    let named = |method, parameter, second: f64| {
        let mut series = Series::new(method, parameter);
        series.extend([row(1, 0.0, 1.0, 1.0), row(2, 0.0, second, NAN)]);
        series
    };
    let all = [
        named("a", "beta.x", 3.0),
        named("a", "beta.z", f64::NEG_INFINITY),
        named("b", "beta.x", 3.0),
        named("b", "beta.z", 3.0),
    ];
    for (complete_replications, expected) in
        [(false, [2.0, 1.0, 2.0, 2.0]), (true, [2.0, 1.0, 2.0, 1.0])]
    {
        let found = summarise(
            &all,
            &Settings {
                complete_replications,
                ..Settings::default()
            },
        );
        assert!(
            found
                .iter()
                .map(|each| value(each, Measure::Mean))
                .eq(expected)
        );
        assert_eq!(value(&found[1], Measure::Convergence), 0.5);
    }
}

#[test]
fn a_one_sided_test_with_no_estimate_has_only_rejections() {
    let settings = Settings {
        alpha: Some(0.025),
        alternatives: [("beta".into(), Alternative::Less)].into(),
        ..Settings::default()
    };
    for (truth, kind) in [
        (-1.0, Rejections::Power),
        (0.0, Rejections::TypeOneError),
        (1.0, Rejections::TypeOneError),
        (NAN, Rejections::Rate),
    ] {
        let rows = (1..).zip([0.025, 0.04, 0.5, 0.9, NAN]);
        let rows = rows.map(|(at, p_value)| Row {
            p_value,
            ..row(at, truth, NAN, NAN)
        });
        let found = summarise(&[series("a", rows)], &settings).remove(0);
        let values = found
            .measures
            .iter()
            .map(|(measure, at)| (*measure, at.value));
        assert!(values.eq([(Measure::Power, 0.25), (Measure::Convergence, 0.8)]));
        assert_eq!(found.rejections(), kind);
    }
}

#[test]
fn a_moving_truth_is_no_part_of_the_spread() {
    let found = alone([
        row(1, 10.0, 11.0, 0.1),
        row(2, 20.0, 22.0, 0.1),
        row(3, 30.0, 33.0, 0.1),
    ]);
    assert!(found.truth.is_nan());
    assert_eq!(value(&found, Measure::EmpiricalSe), 1.0);
    assert_eq!(value(&found, Measure::RelativeBias), 0.1);
    assert_eq!(value(&found, Measure::BiasEliminatedCoverage), 1.0 / 3.0);
}

#[test]
fn what_is_not_defined_is_left_out() {
    let names = |found: Performance| {
        found
            .measures
            .iter()
            .map(|(name, _)| name.as_str())
            .collect::<Vec<_>>()
    };
    assert_eq!(names(alone([failed(1), failed(2)])), ["convergence"]);
    assert_eq!(
        names(alone([row(1, NAN, 1.0, NAN), row(2, NAN, 2.0, NAN)])),
        [
            "mean",
            "median",
            "empirical_se",
            "relative_precision",
            "difference",
            "convergence"
        ]
    );
    let at_null = alone([row(1, 0.0, 1.0, 1.0)]);
    assert!(at_null.truth_is_null && at_null.get(Measure::RelativeBias).is_none());
    assert!(at_null.get(Measure::Bias).unwrap().mcse.is_nan());
}

#[test]
fn a_share_of_one_still_has_an_error() {
    let coverage = alone((1..=998).map(|at| row(at, 0.0, 0.0, 1.0)))
        .get(Measure::Coverage)
        .unwrap();
    assert_eq!(coverage.value, 1.0);
    assert_relative_eq!(coverage.mcse, 0.001, max_relative = 1e-3);
}

#[test]
fn a_large_offset_costs_no_digits() {
    let found = alone((1..=3).map(|at| row(at, 1e15, 1e15 + f64::from(at), NAN)));
    assert_eq!(value(&found, Measure::EmpiricalSe), 1.0);
}

/// A Monte Carlo error is the standard deviation of its measure over repeated studies. The
/// estimates here are exponential, for which normal theory would halve that of the empirical SE.
#[test]
fn monte_carlo_errors_match_the_spread_of_repeated_studies() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut study = || {
        let mut both = [Series::new("a", "beta"), Series::new("b", "beta")];
        for at in 1..=500 {
            let skewed = -libm::log(1.0 - random.random::<f64>());
            let noisy = skewed + 0.7 * normal_quantile(random.random());
            let se = if at % 4 == 0 { NAN } else { 0.3 + 0.4 * skewed };
            let status = if random.random_bool(0.1) {
                Status::Failed
            } else {
                Status::Converged
            };
            both[0].push(row(at, 0.5, noisy, se));
            both[1].push(Row {
                p_value: random.random::<f64>() / 5.0,
                status,
                ..row(at, 0.5, skewed, se)
            });
        }
        summarise(&both, &Settings::default()).remove(1)
    };
    let studies: Vec<Performance> = (0..400).map(|_| study()).collect();
    for measure in Measure::ALL {
        let found = studies.iter().map(|study| study.get(measure).unwrap());
        let spread = Moments::of(found.clone().map(|each| each.value)).sd();
        let claimed = Moments::of(found.map(|each| each.mcse * each.mcse))
            .mean()
            .value
            .sqrt();
        // The spread of 400 studies is itself uncertain by about 4%.
        assert!(
            (claimed / spread - 1.0).abs() < 0.15,
            "{measure}: {claimed} for {spread}"
        );
    }
}
