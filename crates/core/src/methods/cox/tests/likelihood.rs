//! The partial likelihood and its maximum, against cases worked by hand.

use super::*;
use crate::{
    Observer,
    numerics::{
        linalg::{Matrix, Vector},
        newton::Objective,
    },
    risk_sets::FollowUp,
};

/// The log-likelihood, score and information of one column.
fn derivatives(
    data: FollowUp<'_>,
    x: &[f64],
    weights: Option<&[f64]>,
    ties: Ties,
    beta: f64,
) -> [f64; 3] {
    let mut likelihood = PartialLikelihood::default();
    likelihood.load(data, &[x.to_vec()], weights, ties);
    let (mut score, mut information) = (Vector::zeros(1), Matrix::zeros(1, 1));
    [
        likelihood.evaluate(&[beta], &mut score, &mut information),
        score[0],
        information[0],
    ]
}

/// The same where the events' x add up to `events`, and each step has ν and a total risk of
/// a·exp(β) + b, given as (ν, a, b).
fn by_hand(events: f64, steps: &[(f64, f64, f64)], beta: f64) -> [f64; 3] {
    steps.iter().fold(
        [events * beta, events, 0.0],
        |[loglik, score, information], &(count, a, b)| {
            let total = a * libm::exp(beta) + b;
            let mean = 1.0 - b / total;
            [
                loglik - count * libm::log(total),
                score - count * mean,
                information + count * mean * (1.0 - mean),
            ]
        },
    )
}

#[test]
fn derivatives_match_cases_worked_by_hand() {
    let plain = FollowUp {
        time: &TIME,
        event: &STATUS,
        ..FollowUp::default()
    };
    // The fourth row enters at time 2, so it misses the events then.
    let late = FollowUp {
        start: Some(&[0.0, 0.0, 1.0, 2.0, 0.0, 0.0]),
        ..plain
    };
    let stratified = FollowUp {
        strata: Some((&[2, 0, 0, 2, 2, 1], 3)),
        ..plain
    };
    let weights = [1.0, 2.0, 4.0, 0.5, 1.0, 9.0];
    for beta in [0.0, 0.8, -3.0] {
        let check = |data, weights, ties, events, steps: &[_]| {
            let (found, expected) = (
                derivatives(data, &X, weights, ties, beta),
                by_hand(events, steps, beta),
            );
            assert_abs_diff_eq!(found[..], expected[..], epsilon = 1e-13);
        };
        let last = (1.0, 1.0, 1.0);
        check(plain, None, Ties::Breslow, 2.0, &[(2.0, 3.0, 2.0), last]);
        check(
            plain,
            None,
            Ties::Efron,
            2.0,
            &[(1.0, 3.0, 2.0), (1.0, 2.5, 1.5), last],
        );
        check(
            late,
            None,
            Ties::Efron,
            2.0,
            &[(1.0, 2.0, 2.0), (1.0, 1.5, 1.5), last],
        );
        check(
            stratified,
            None,
            Ties::Efron,
            2.0,
            &[(1.0, 1.0, 1.0), (1.0, 0.5, 0.5), last],
        );
        let last = (0.5, 0.5, 1.0);
        check(
            plain,
            Some(&weights[..]),
            Ties::Breslow,
            2.5,
            &[(6.0, 3.5, 5.0), last],
        );
        check(
            plain,
            Some(&weights[..]),
            Ties::Efron,
            2.5,
            &[(3.0, 3.5, 5.0), (3.0, 2.5, 3.0), last],
        );
    }
}

#[test]
fn the_maximum_and_baseline_match_a_case_worked_by_hand() {
    // With r = exp(β), the score 2 − 6r/(3r + 2) − r/(r + 1) is 0 where 3r² − 2r − 4 = 0.
    let r = (1.0 + 13f64.sqrt()) / 3.0;
    let data = frame(&[("time", &TIME), ("status", &STATUS), ("x", &X)]);
    let fit = crate::fit(
        &Cox {
            ties: Ties::Breslow,
            ..Cox::default()
        },
        "x",
        &data,
    )
    .unwrap();
    let [loglik, _, information] = by_hand(2.0, &[(2.0, 3.0, 2.0), (1.0, 1.0, 1.0)], libm::log(r));
    assert_eq!(fit.status, Status::Converged);
    assert_abs_diff_eq!(fit.estimates[0].estimate, libm::log(r), epsilon = 1e-9);
    assert_abs_diff_eq!(
        fit.estimates[0].se,
        1.0 / information.sqrt(),
        epsilon = 1e-5
    );
    assert_abs_diff_eq!(fit.loglik.unwrap(), loglik, epsilon = 1e-12);
    let details = fit.details.unwrap();
    assert_abs_diff_eq!(
        details.tests[0].statistic,
        2.0 * (loglik + libm::log(50.0)),
        epsilon = 1e-12
    );
    let baseline = details.baseline.unwrap();
    let first = 2.0 / (3.0 * r + 2.0);
    assert_eq!(baseline.values("time").unwrap(), [2.0, 5.0]);
    assert_abs_diff_eq!(
        baseline.values("cumhaz").unwrap(),
        &[first, first + 1.0 / (r + 1.0)][..],
        epsilon = 1e-9
    );
}

#[test]
fn a_score_residual_is_the_scores_derivative_in_the_log_of_the_case_weight() {
    let data = FollowUp {
        time: &TIME,
        event: &STATUS,
        ..FollowUp::default()
    };
    let weights = [1.0, 2.0, 4.0, 0.5, 1.0, 9.0];
    let mut likelihood = PartialLikelihood::default();
    likelihood.load(data, &[X.to_vec()], Some(&weights), Ties::Breslow);
    for (row, residual) in likelihood.score_residuals(&[0.3])[0].iter().enumerate() {
        let [up, down] = [1.0 + 1e-5, 1.0 - 1e-5].map(|factor| {
            let mut weights = weights;
            weights[row] *= factor;
            derivatives(data, &X, Some(&weights), Ties::Breslow, 0.3)[1]
        });
        assert_abs_diff_eq!(*residual, (up - down) / 2e-5, epsilon = 1e-8);
    }
}

#[test]
fn the_trace_starts_at_zero_and_takes_newtons_step() {
    struct Trace(Vec<f64>);
    impl Observer for Trace {
        fn iteration(&mut self, _number: u32, values: &[(Name, f64)]) {
            self.0.push(values[0].1);
        }
    }
    let data = frame(&[("time", &TIME), ("status", &STATUS), ("x", &X)]);
    let model = "x".parse::<Formula>().unwrap().into();
    let mut trace = Trace(Vec::new());
    let mut task = Task {
        observer: Some(&mut trace),
        ..Task::new(&data, &model)
    };
    Cox {
        ties: Ties::Breslow,
        ..Cox::default()
    }
    .worker()
    .unwrap()
    .fit(&mut task)
    .unwrap();
    assert_abs_diff_eq!(trace.0[..2], [0.0, 0.3 / 0.73][..], epsilon = 1e-12);
}

#[test]
fn whole_weights_count_as_copies_of_rows() {
    let data = centres(&[]);
    let copies = data.values("copies").unwrap();
    let repeated = |column: &Column| {
        let values = column.values.iter().zip(copies);
        Column::numbers(
            column.name.clone(),
            values.flat_map(|(&value, &times)| vec![value; times as usize]),
        )
    };
    let long = Frame::from(data.columns.iter().map(repeated).collect::<Vec<_>>());
    let plain = Cox {
        ties: Ties::Breslow,
        ..Cox::default()
    };
    let weighted = Cox {
        weights: Some("copies".into()),
        ..plain.clone()
    };
    let [weighted, long] = [(weighted, data), (plain, long)]
        .map(|(cox, data)| crate::fit(&cox, "x + w", &data).unwrap());
    assert_same(&weighted, &long, "beta.x");
    assert_abs_diff_eq!(
        weighted.loglik.unwrap(),
        long.loglik.unwrap(),
        epsilon = 1e-9
    );
}

#[test]
fn no_covariates_give_the_nelson_aalen_estimate() {
    let data = frame(&[("time", &TIME), ("status", &STATUS)]);
    for (ties, first) in [(Ties::Breslow, 0.4), (Ties::Efron, 0.45)] {
        let fit = crate::fit(
            &Cox {
                ties,
                ..Cox::default()
            },
            "1",
            &data,
        )
        .unwrap();
        let baseline = fit.details.unwrap().baseline.unwrap();
        assert_abs_diff_eq!(
            baseline.values("cumhaz").unwrap(),
            &[first, first + 0.5][..],
            epsilon = 1e-15
        );
    }
}

#[test]
fn the_short_cut_for_one_column_keeps_six_digits() {
    let mut stream = crate::numerics::stream::Stream::new(1);
    for (rows, beta, cut) in [
        (20, 0.7, 0.0),
        (60, 0.0, 0.5),
        (300, 2.0, 1.5),
        (1000, 0.01, 0.0),
    ]
    .repeat(50)
    {
        let x: Vec<f64> = (0..rows)
            .map(|row| f64::from(row == 0 || stream.normal() > cut))
            .collect();
        let time: Vec<f64> = x
            .iter()
            .map(|x| libm::exp(stream.normal() - beta * x))
            .collect();
        let event = vec![1.0; rows];
        // Straight to the worker, since the front would tie the closest of these times.
        let data = frame(&[("time", &time), ("status", &event), ("x", &x)]);
        let model = Model::from("x".parse::<Formula>().unwrap());
        let mut worker = Cox::default().worker().unwrap();
        let fit = worker.fit(&mut Task::new(&data, &model)).unwrap();
        if fit.status == Status::Converged {
            let data = FollowUp {
                time: &time,
                event: &event,
                ..FollowUp::default()
            };
            let [loglik, score, information] =
                derivatives(data, &x, None, Ties::Efron, fit.estimates[0].estimate);
            assert_abs_diff_eq!(score / information, 0.0, epsilon = 1e-7);
            assert_abs_diff_eq!(
                fit.estimates[0].se,
                1.0 / information.sqrt(),
                epsilon = 1e-6
            );
            assert_abs_diff_eq!(fit.loglik.unwrap(), loglik, epsilon = 1e-7);
        } else {
            assert_eq!((fit.status, rows), (Status::Diverged, 20));
        }
    }
}
