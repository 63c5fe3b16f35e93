//! The size of log-rank tests in small trials, over every allocation of one set of times.

use approx::assert_relative_eq;
use serde_json::{Value, json};
use survmc_core::{
    Alternative, Column, Frame, methods::nonparametric::LogRank, numerics::stream::Stream,
};

use super::{classical, estimate, fit, harrington, logrank, trial};

/// The share of all the choices of `treated` among `rows` in which a test rejects at 0.025 for
/// harm. Every fourth row is censored.
fn exact_size(method: &LogRank, rows: u32, treated: u32) -> f64 {
    let mut data = Frame::from(vec![
        Column::numbers("time", (1..=rows).map(f64::from)),
        Column::numbers("status", (0..rows).map(|row| f64::from(row % 4 != 2))),
        Column::numbers("arm", []),
    ]);
    let choices = (0..1u32 << rows).filter(|choice| choice.count_ones() == treated);
    let rejects = Vec::from_iter(choices.map(|choice| {
        data.columns[2].values = (0..rows).map(|row| f64::from(choice >> row & 1)).collect();
        let found = fit(method, "arm", &data, "test.arm", Some(Alternative::Greater));
        f64::from(found.is_ok_and(|fit| fit.estimates[0].p_value < 0.025))
    }));
    rejects.iter().sum::<f64>() / rejects.len() as f64
}

#[test]
fn small_and_unequal_arms_keep_the_level() {
    let (plain, late) = (harrington(0.0, 0.0), harrington(0.0, 1.0));
    let cases: [(Value, u32, u32); 4] = [
        (plain.clone(), 24, 4),
        (late.clone(), 16, 8),
        (late.clone(), 22, 6),
        (json!([plain, late]), 20, 5),
    ];
    for (weighting, rows, treated) in cases {
        let [own, old] =
            [logrank, classical].map(|test| exact_size(&test(weighting.clone()), rows, treated));
        assert!(
            (0.008..0.031).contains(&own) && old > 0.035,
            "{weighting}: {own} and {old}"
        );
    }
}

#[test]
fn a_large_trial_has_the_classical_p_value_and_no_p_value_turns_on_the_arms_order() {
    let data = trial(&mut Stream::new(1), 1000, 0.2, 0.0);
    let [own, old] = [logrank, classical]
        .map(|test| estimate(&test(harrington(0.0, 0.0)), "arm", &data, "test.arm"));
    assert_eq!((own.estimate, own.p_value), (old.estimate, old.p_value));

    let mut data = trial(&mut Stream::new(1), 31, 1.0, 0.125);
    for (arm, column) in [("arm", 2), ("dose", 3)] {
        let p_value =
            |data: &Frame| estimate(&LogRank::default(), arm, data, &format!("test.{arm}")).p_value;
        let before = p_value(&data);
        data.columns[column]
            .values
            .iter_mut()
            .for_each(|level| *level = 2.0 - *level);
        assert_relative_eq!(p_value(&data), before, epsilon = 1e-7);
    }
}
