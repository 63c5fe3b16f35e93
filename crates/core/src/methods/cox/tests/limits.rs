//! Coefficients with no finite estimate.

use super::*;

fn ordered(rows: u32, x: impl Fn(f64) -> f64) -> Frame {
    let time = || (0..rows).map(f64::from);
    Frame::from(vec![
        Column::numbers("time", time()),
        Column::numbers("status", time().map(|_| 1.0)),
        Column::numbers("x", time().map(x)),
        Column::numbers("noise", time().map(|t| libm::sin(t * t))),
    ])
}

#[test]
fn a_monotone_likelihood_is_reported_with_its_column() {
    for rows in [8, 30, 100, 300, 1000, 3000, 20_000] {
        let half = f64::from(rows / 2);
        let separated = [
            ordered(rows, |t| f64::from(t < half)),
            ordered(rows, |t| f64::from(t == 0.0)),
            ordered(rows, |t| f64::from(t == 2.0 * half - 1.0)),
            ordered(rows, |t| t),
        ];
        for (case, data) in separated.iter().enumerate() {
            let fit = |formula| crate::fit(&Cox::default(), formula, data).unwrap();
            let (alone, beside) = (fit("x"), fit("noise + x"));
            assert_eq!(alone.status, Status::Diverged, "{rows} rows, case {case}");
            for fit in [&alone, &beside] {
                assert!(fit.message.contains("`x`"), "{rows} {case}: {fit:?}");
                assert!(fit.estimate("beta.x").unwrap().se.is_nan());
            }
            if case == 3 {
                assert_eq!(beside.status, Status::Diverged, "{rows} rows");
            } else {
                // In the limit, rows with different x no longer compete.
                assert_same(&beside, &fit("noise + strata(x)"), "beta.noise");
                assert!(beside.estimates[1].estimate.is_infinite());
            }
        }
    }
}

#[test]
fn centres_without_events_leave_the_fit_of_the_others() {
    for empty in [&[2][..], &[0], &[0, 3], &[4, 1]] {
        let fit = |formula| crate::fit(&Cox::default(), formula, &centres(empty)).unwrap();
        let (all, rest) = (fit("x + factor(centre)"), fit("x + factor(kept)"));
        assert_same(&all, &rest, "beta.x");
        for (centre, estimate) in (1..).zip(&all.estimates[1..]) {
            match [0, centre].map(|centre| empty.contains(&centre)) {
                [false, false] => {
                    let expected = rest.estimate(&format!("beta.kept.{centre}")).unwrap();
                    assert_abs_diff_eq!(estimate.se, expected.se, epsilon = 1e-5);
                }
                [false, true] => assert_eq!(estimate.estimate, f64::NEG_INFINITY),
                [true, false] => assert_eq!(estimate.estimate, f64::INFINITY),
                [true, true] => assert!(!estimate.estimate.is_finite()),
            }
        }
        assert_same(
            &fit("x + factor(centre) + cluster(centre)"),
            &fit("x + factor(kept) + cluster(kept)"),
            "beta.x",
        );
    }
}

#[test]
fn a_direction_that_mixes_columns_takes_them_all_and_no_other() {
    let fit = |formula| crate::fit(&Cox::default(), formula, &centres(&[2])).unwrap();
    let all = fit("w + x + mixed");
    let mut rest = centres(&[2]);
    rest.columns[3]
        .values
        .iter_mut()
        .for_each(|kept| *kept *= 0.0);
    assert_same(
        &all,
        &crate::fit(&Cox::default(), "w + x + strata(kept)", &rest).unwrap(),
        "beta.x",
    );
    assert_eq!(
        [0, 2].map(|k| all.estimates[k].estimate),
        [f64::INFINITY, f64::NEG_INFINITY]
    );
    assert_eq!(
        &*all.details.unwrap().covariance.unwrap().names,
        ["beta.x".into()]
    );
}

#[test]
fn one_discordant_row_keeps_a_large_coefficient_finite() {
    let data = ordered(2000, |t| f64::from((t < 1000.0) != (t == 990.0)));
    let fit = crate::fit(&Cox::default(), "x", &data).unwrap();
    assert_eq!(fit.status, Status::Converged);
    assert!(fit.estimates[0].estimate > 7.0 && fit.estimates[0].se < 2.0);
}

#[test]
fn a_column_that_varies_only_before_the_first_event_is_named() {
    let early = [0.0, 0.0, 0.0, 0.0, 0.0, 1.0];
    let data = frame(&[
        ("time", &TIME),
        ("status", &STATUS),
        ("x", &X),
        ("early", &early),
    ]);
    let fit = |formula| crate::fit(&Cox::default(), formula, &data).unwrap();
    let both = fit("early + x");
    assert_same(&both, &fit("x"), "beta.x");
    assert!(both.estimates[0].estimate.is_nan() && both.message.contains("`early`"));
    assert_eq!(fit("early").status, Status::Failed);
}
