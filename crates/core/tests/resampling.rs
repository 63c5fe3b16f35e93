//! Resampling around a method whose answers are known, and around the Cox model.

#[allow(dead_code)]
mod model4;

use std::sync::{Arc, Mutex};

use approx::assert_relative_eq;
use serde_json::json;
use survmc_core::{
    Column, Estimate, Fit, FitError, Frame, Method, Model, Status, Supports, Task, Worker, fit,
    methods::{
        cox::Cox, marginal::Quadrature, nonparametric::KaplanMeier, parametric::Parametric,
        two_stage::TwoStage,
    },
    numerics::stream::Stream,
    resampling::Resampling::{self, Bootstrap, Jackknife, Permutation},
};

/// Gives Σ x · time / n as `beta.x`, and keeps every data set that it sees. It fails on one whose
/// first time is `fails_at`.
#[derive(Clone, Default)]
struct Mean {
    seen: Arc<Mutex<Vec<Frame>>>,
    fails_at: Option<f64>,
}

impl Method for Mean {
    fn supports(&self) -> Supports {
        Supports {
            random_effects: true,
            several_groupings: true,
            ..Supports::PLAIN
        }
    }

    fn worker(&self) -> Result<Box<dyn Worker>, FitError> {
        Ok(Box::new(self.clone()))
    }
}

impl Worker for Mean {
    fn fit(&mut self, task: &mut Task<'_>) -> Result<Fit, FitError> {
        self.seen.lock().unwrap().push(task.data.clone());
        let [x, time] = ["x", "time"].map(|name| task.data.values(name).unwrap());
        if self.fails_at == Some(time[0]) {
            return Err(FitError::Data("no".into()));
        }
        let mean = x.iter().zip(time).map(|(x, time)| x * time).sum::<f64>() / x.len() as f64;
        Ok(Fit {
            estimates: vec![Estimate::point("beta.x", mean)],
            ..Fit::default()
        })
    }
}

/// Times of 1, 2, …, in centres of `size` rows that have two wards each.
fn data(x: &[f64], size: usize) -> Frame {
    let column = |name, of: &dyn Fn(usize) -> usize| {
        Column::numbers(name, (0..x.len()).map(|row| of(row) as f64))
    };
    Frame::from(vec![
        column("time", &|row| row + 1),
        column("status", &|_| 1),
        column("centre", &|row| row / size),
        column("ward", &|row| 2 * (row / size) + row % 2),
        column("shift", &|row| row % 3),
        Column::numbers("x", x.to_vec()),
    ])
}

fn resampled(how: Resampling, method: &Mean, formula: &str, data: &Frame) -> Result<Fit, FitError> {
    fit(&*how.around(Box::new(method.clone())), formula, data)
}

fn permutation(samples: usize) -> Resampling {
    Permutation {
        covariate: None,
        samples,
    }
}

/// Five centres have means of 2.5, 6.5, …, 18.5, whose standard error is √8.
#[test]
fn curves_are_resampled_with_the_arm_that_their_estimand_names() {
    let data = data(&[0., 1., 0., 0., 1., 1., 0., 1., 1., 1.], 10);
    let method = Jackknife.around(Box::new(KaplanMeier::default()));
    let model = method.model(None, &Model::default()).unwrap();
    let mut task = Task {
        estimands: &["survival.x@5.5".into(), "survival@0.5".into()],
        ..Task::new(&data, &model)
    };
    let found = method.worker().unwrap().fit(&mut task).unwrap().estimates;
    // Of a share p among n, the rows left out give a sum of squares of n p (1 − p) / (n − 1)².
    let squares: f64 = 4.0 * 0.25 * 0.75 / 9.0 + 6.0 * (2.0 / 9.0) / 25.0;
    assert_relative_eq!(found[0].se, (0.9 * squares).sqrt(), epsilon = 1e-12);
    assert!(found[1].lower < 0.75, "{:?}", found[1]);
}

/// No resample has an event in the arm that has none, so the percentiles leave its error out.
#[test]
fn with_few_events_an_interval_is_no_narrower_than_the_methods_own() {
    let ends = |events: usize, resampling: Option<Resampling>| {
        let mut data = data(&[[0.0; 40], [1.0; 40]].concat(), 80);
        data.columns[0].values = (0..80)
            .map(|row| f64::from(row % 40 + 1) + 0.01 * f64::from(row))
            .collect();
        let mut method: Box<dyn Method> = Box::new(KaplanMeier::default());
        data.columns[1].values = (0..80)
            .map(|row| f64::from(row < 20 || (40..40 + events).contains(&row)))
            .collect();
        if let Some(resampling) = resampling {
            method = resampling.around(method);
        }
        let model = method.model(None, &Model::default()).unwrap();
        let mut task = Task {
            estimands: &["survival.x@25".into()],
            ..Task::new(&data, &model)
        };
        let found = method
            .worker()
            .unwrap()
            .fit(&mut task)
            .unwrap()
            .estimates
            .remove(0);
        [found.lower, found.upper]
    };
    for resampling in [Jackknife, Bootstrap { samples: 199 }] {
        let ([lower, upper], own) = (ends(0, Some(resampling.clone())), ends(0, None));
        assert!(lower <= own[0] && upper >= own[1]);
        let (resampled, own) = (ends(20, Some(resampling)), ends(20, None));
        assert!(resampled[0] != own[0] && resampled[1] != own[1]);
    }
}

#[test]
fn the_error_of_a_mean_of_clusters_is_the_usual_one() {
    let data = data(&[1.0; 20], 4);
    let of = |how| {
        resampled(how, &Mean::default(), "x + cluster(centre)", &data)
            .unwrap()
            .estimates
            .remove(0)
    };
    let (jackknife, bootstrap) = (of(Jackknife), of(Bootstrap { samples: 20_000 }));
    assert_relative_eq!(jackknife.se, 8.0_f64.sqrt(), max_relative = 1e-12);
    assert_relative_eq!(
        jackknife.upper,
        10.5 + 2.776_445_1 * jackknife.se,
        max_relative = 1e-7
    );
    assert_relative_eq!(bootstrap.se, jackknife.se, max_relative = 0.02);
    // The tail is Φ(−√1.25 × 2.776) = 0.00095. Of the 5⁵ resamples, 1 has a mean of 2.5 and 5 of 3.3.
    assert_relative_eq!(bootstrap.lower, 3.3, max_relative = 1e-12);
    assert_relative_eq!(bootstrap.upper, 17.7, max_relative = 1e-12);
}

#[test]
fn a_cluster_that_is_drawn_twice_is_two_clusters_with_their_own_wards() {
    let (method, data) = (Mean::default(), data(&[1.0; 12], 4));
    for formula in [
        "x + (1 | centre) + (1 | ward)",
        "x + (1 | ward) + (1 | centre)",
    ] {
        resampled(Bootstrap { samples: 50 }, &method, formula, &data).unwrap();
    }
    let seen = method.seen.lock().unwrap();
    for resample in seen.iter() {
        for (name, size) in [("centre", 4), ("ward", 2)] {
            let labels = resample.values(name).unwrap();
            assert!(
                labels
                    .iter()
                    .all(|a| labels.iter().filter(|b| a == *b).count() == size)
            );
        }
        assert!(
            resample
                .values("time")
                .unwrap()
                .chunks(4)
                .all(|centre| centre[3] == centre[0] + 3.0)
        );
    }
    assert!(
        seen.iter()
            .any(|at| at.values("time").unwrap()[0] == at.values("time").unwrap()[4])
    );
    let crossed = resampled(
        Jackknife,
        &Mean::default(),
        "x + (1 | centre) + (1 | shift)",
        &data,
    );
    assert!(crossed.unwrap_err().to_string().contains("crossed"));
}

#[test]
fn resamples_that_fail_are_counted_and_not_drawn_again() {
    let method = Mean {
        fails_at: Some(2.0),
        ..Mean::default()
    };
    let found = resampled(Bootstrap { samples: 99 }, &method, "x", &data(&[1.0; 5], 5)).unwrap();
    let seen = method.seen.lock().unwrap();
    let failed = seen
        .iter()
        .filter(|at| at.values("time").unwrap()[0] == 2.0)
        .count();
    assert!(seen.len() == 100 && failed > 0 && found.status == Status::Converged);
    assert_eq!(
        found.diagnostics,
        [("resamples_failed".into(), failed as f64)]
    );
    assert!(found.message.contains(&format!("{failed} of 99")));
}

#[test]
fn a_permutation_moves_a_covariate_as_it_was_allocated() {
    for (x, formula, allocations) in [
        // Among the 4 centres, within each of them, among all rows, and within two strata.
        ([0, 0, 0, 0, 1, 1, 1, 1], "x + cluster(centre)", 6),
        ([0, 1, 0, 1, 0, 1, 0, 1], "x + cluster(centre)", 16),
        ([0, 0, 0, 0, 1, 1, 1, 1], "x", 70),
        ([0, 0, 0, 0, 0, 1, 1, 1], "x + strata(shift)", 3 * 3 * 2),
    ] {
        let (method, data) = (Mean::default(), data(&x.map(f64::from), 2));
        let found = resampled(permutation(999), &method, formula, &data).unwrap();
        // No other allocation puts the treatment on such late times.
        assert_relative_eq!(found.estimates[0].p_value, 1.0 / allocations as f64);
        assert_eq!(method.seen.lock().unwrap().len(), 1 + allocations);
    }
    let data = data(
        &[0, 0, 0, 0, 0, 1, 0, 1, 1, 1, 1, 0, 1, 1].map(f64::from),
        2,
    );
    let p_value = |samples| {
        resampled(permutation(samples), &Mean::default(), "x", &data)
            .unwrap()
            .estimates[0]
            .p_value
    };
    assert_relative_eq!(p_value(3000), p_value(4000), epsilon = 0.005);
    let unnamed = resampled(permutation(99), &Mean::default(), "x + shift", &data);
    assert!(unnamed.unwrap_err().to_string().contains("x and shift"));
}

/// Eight clusters of unequal size, half of them treated to no effect.
#[test]
fn a_cluster_permutation_test_holds_its_size() {
    const TRIALS: u64 = 1500;
    let method = permutation(999).around(Box::new(Cox::default()));
    let formula = "x + cluster(centre)".parse().unwrap();
    let model = method
        .checked_model(Some(&formula), &Default::default())
        .unwrap();
    let (mut worker, mut rejected) = (method.worker().unwrap(), 0.0);
    for seed in 0..TRIALS {
        let mut stream = Stream::new(seed);
        let mut rows = Vec::new();
        for centre in 0..8 {
            let (size, effect) = (3.0 + 12.0 * stream.uniform(), 0.7 * stream.normal());
            rows.extend(
                (0..size as u32)
                    .map(|_| (centre, -libm::log(stream.uniform()) * libm::exp(effect))),
            );
        }
        let data = Frame::from(vec![
            Column::numbers("time", rows.iter().map(|row| row.1)),
            Column::numbers("status", rows.iter().map(|_| 1.0)),
            Column::numbers("centre", rows.iter().map(|row| f64::from(row.0))),
            Column::numbers("x", rows.iter().map(|row| f64::from(row.0 % 2))),
        ]);
        let found = worker.fit(&mut Task::new(&data, &model)).unwrap();
        rejected += f64::from(found.estimates[0].p_value <= 0.06) / TRIALS as f64;
    }
    // The 70 allocations are 35 mirrored pairs, so the size at 0.06 is 2/35, with an error of 0.006.
    println!("rejected {rejected:.4}");
    assert!((rejected - 2.0 / 35.0_f64).abs() < 0.018, "{rejected}");
}

/// Weights of 1 make no difference to a fit, but they rule out
/// the short cut of weighting each cluster by its copies.
#[test]
fn weighting_a_cluster_is_copying_it() {
    let mut data = model4::design(12, 10, json!({})).sample(1).unwrap();
    data.columns
        .push(Column::numbers("one", vec![1.0; data.rows()]));
    let [weighted, copied] = [json!({}), json!({"weights": "one"})].map(|settings| {
        let method: Parametric = serde_json::from_value(settings).unwrap();
        let method = Bootstrap { samples: 99 }.around(Box::new(method));
        let found = fit(&*method, "x + cluster(cluster)", &data).unwrap();
        let beta = found.estimate("beta.x").unwrap();
        [beta.se, beta.lower, beta.upper]
    });
    assert_relative_eq!(weighted[..], copied[..], max_relative = 1e-5);
}

#[test]
fn a_bootstrap_keeps_the_estimates_and_owes_nothing_to_earlier_fits() {
    let design = model4::design(40, 25, json!({}));
    let [data, other] = [1, 2].map(|seed| design.sample(seed).unwrap());
    let methods: [fn() -> Box<dyn Method>; 3] = [
        || Box::new(Cox::default()),
        || Box::new(TwoStage::default()),
        || Box::new(Quadrature::default()),
    ];
    for plain in methods {
        let method = Bootstrap { samples: 199 }.around(plain());
        let model = method.checked_model(None, &design.model()).unwrap();
        let beta = |worker: &mut dyn Worker, data| {
            worker
                .fit(&mut Task::new(data, &model))
                .unwrap()
                .estimates
                .remove(0)
        };
        let mut worker = method.worker().unwrap();
        beta(&mut *worker, &other);
        let found = beta(&mut *worker, &data);
        assert_eq!(found, beta(&mut *method.worker().unwrap(), &data));
        // Each method's own error allows for the clusters too.
        let own = beta(&mut *plain().worker().unwrap(), &data);
        assert_eq!(found.estimate, own.estimate);
        assert_relative_eq!(found.se, own.se, max_relative = 0.2);
    }
}
