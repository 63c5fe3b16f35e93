//! `cox` and `penalised` against R's published fits, and under changes that must not matter.

mod reference;

use std::{
    io::Write,
    process::{Command, Stdio},
};

use approx::{assert_abs_diff_eq, assert_relative_eq};
use proptest::prelude::*;
use serde_json::json;
use survmc_core::{
    Column, Fit, Formula, Frame, Inference, Method, Status, Task, Ties, fit, methods::cox::Cox,
    methods::penalised::Penalised,
};
use survmc_sim::{DesignSettings, FrailtyDesign};

#[test]
#[ignore = "needs the reference data"]
fn cox_matches_the_survival_package() {
    let check = |name, ties, formula, expected: [[f64; 2]; 2], loglik| {
        let fit = fit(
            &Cox {
                ties,
                inference: Inference::Wald,
                weights: None,
                ..Cox::default()
            },
            formula,
            &reference::data(name),
        )
        .unwrap();
        assert_eq!(fit.status, Status::Converged);
        assert_abs_diff_eq!(fit.loglik.unwrap(), loglik, epsilon = 1e-6);
        for (k, expected) in expected.iter().enumerate() {
            assert_abs_diff_eq!(
                [fit.estimates[k].estimate, fit.estimates[k].se][..],
                expected[..],
                epsilon = 1e-6
            );
        }
        fit.details.unwrap().rows_used
    };
    check(
        "kidney",
        Ties::Efron,
        "age + sex",
        [[0.002031883, 0.009246389], [-0.829313832, 0.298954902]],
        -184.3445681,
    );
    check(
        "kidney",
        Ties::Breslow,
        "age + sex",
        [[0.002181517, 0.009224643], [-0.820995315, 0.298719655]],
        -184.6570937,
    );
    let recurrent = "Surv(tstart, tstop, status) ~ treat + sex + cluster(id)";
    check(
        "cgd",
        Ties::Efron,
        recurrent,
        [[-1.08606152, 0.3123575], [0.20379084, 0.3757602]],
        -331.8874554,
    );
    let full = "Surv(edrel, rel) ~ age + stage + strata(histol)";
    let all = check(
        "nwtco",
        Ties::Efron,
        full,
        [[0.005908531, 0.001233888], [0.347892654, 0.040295643]],
        -4114.869125,
    );
    let seen = "Surv(edrel, rel) ~ age + stage + strata(histol_seen)";
    let complete = check(
        "nwtco",
        Ties::Efron,
        seen,
        [[0.002332439, 0.001182846], [0.275177549, 0.041920286]],
        -3378.328386,
    );
    assert_eq!(all - complete, 2874);
}

#[test]
#[ignore = "needs the reference data"]
fn penalised_matches_coxme() {
    let check = |name, formula, betas: &[[f64; 2]], variances: &[f64], loglik| {
        let method = Penalised {
            inference: Inference::Wald,
            ..Penalised::default()
        };
        let fit = fit(&method, formula, &reference::data(name)).unwrap();
        assert_abs_diff_eq!(fit.loglik.unwrap(), loglik, epsilon = 0.01);
        for (found, &[beta, se]) in fit.estimates.iter().zip(betas) {
            assert_abs_diff_eq!(found.estimate, beta, epsilon = 0.002);
            assert_relative_eq!(found.se, se, max_relative = 0.005);
        }
        for (found, &variance) in fit.estimates[betas.len()..].iter().zip(variances) {
            assert_relative_eq!(found.estimate, variance, max_relative = 0.03);
        }
        fit.status
    };
    let shared = "Surv(y, uncens) ~ trt + (1 | center)";
    assert_eq!(
        check(
            "eortc",
            shared,
            &[[0.708613, 0.064244]],
            &[0.10838],
            -10520.655
        ),
        Status::Converged
    );
    let slope = "Surv(y, uncens) ~ trt + (1 | center) + (trt | center)";
    assert_eq!(
        check(
            "eortc",
            slope,
            &[[0.739468, 0.080966]],
            &[0.050267, 0.078931],
            -10515.651
        ),
        Status::Converged
    );
    let betas = [[-0.695138, 0.17510], [0.544254, 0.14934]];
    let shared = "Surv(Surtime, Status) ~ Chemo + Tustat + (1 | Center)";
    assert_eq!(
        check("bladder0", shared, &betas, &[0.068178], -1094.5012),
        Status::Converged
    );
    let slope = "Surv(Surtime, Status) ~ Chemo + Tustat + (1 + Chemo || Center)";
    assert_eq!(
        check("bladder0", slope, &betas, &[0.067839, 0.0], -1094.5028),
        Status::Boundary
    );
}

/// A small stratified trial whose times are rounded, so that some are tied.
fn trial(seed: u64) -> Frame {
    let design = json!({
        "clusters": 15, "cluster_size": 12,
        "baselines": [{"exponential": {"rate": 0.1}}, {"weibull": {"rate": 0.1, "shape": 1.5}}],
        "censoring": {"uniform": {"max": 20}},
        "covariates": {"x": {"bernoulli": {}}, "w": {"normal": {}}},
        "beta": {"x": 0.7, "w": -0.3}, "var": {"intercept": 0.4, "x": 0.5},
    });
    let design = serde_json::from_value::<FrailtyDesign>(design)
        .unwrap()
        .build()
        .unwrap();
    let mut data = design.sample(seed).unwrap();
    change(&mut data, "time", |time| (time * 20.0).ceil());
    data
}

fn change(data: &mut Frame, name: &str, by: impl Fn(f64) -> f64) {
    let column = data
        .columns
        .iter_mut()
        .find(|column| column.name == name)
        .unwrap();
    column
        .values
        .iter_mut()
        .for_each(|value| *value = by(*value));
}

fn methods() -> [(Box<dyn Method>, &'static str); 4] {
    [
        (
            Box::new(Cox::default()),
            "x + w + strata(stratum) + cluster(cluster)",
        ),
        (
            Box::new(Cox {
                ties: Ties::Breslow,
                ..Cox::default()
            }),
            "x + w",
        ),
        (Box::new(Penalised::default()), "x + w + (1 + x || cluster)"),
        (
            Box::new(Penalised::default()),
            "x + w + strata(stratum) + (1 + x | cluster)",
        ),
    ]
}

fn numbers(fit: &Fit) -> Vec<f64> {
    let estimates = fit
        .estimates
        .iter()
        .flat_map(|e| [e.estimate, e.se, e.lower, e.upper, e.p_value]);
    estimates.chain(fit.loglik).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn row_order_labels_the_time_unit_and_a_shift_change_nothing(
        seed in any::<u64>(),
        order in Just((0..180).collect::<Vec<usize>>()).prop_shuffle(),
    ) {
        let data = trial(seed);
        let mut changed = data.clone();
        for column in &mut changed.columns {
            column.values = order.iter().map(|&row| column.values[row]).collect();
        }
        change(&mut changed, "cluster", |label| (label * 7.0) % 17.0 * 1000.0);
        change(&mut changed, "time", |time| time * 1e6);
        change(&mut changed, "w", |w| w + 2000.0);
        for (method, formula) in methods() {
            let [before, after] = [&data, &changed].map(|data| fit(&*method, formula, data).unwrap());
            prop_assert!(before.status.is_usable());
            prop_assert_eq!(before.status, after.status);
            assert_abs_diff_eq!(numbers(&before)[..], numbers(&after)[..], epsilon = 1e-6);
        }
    }

    #[test]
    fn splitting_follow_up_into_intervals_changes_nothing(seed in any::<u64>(), share in 0.1..0.9f64) {
        let data = trial(seed);
        let mut split = data.clone();
        split.columns.iter_mut().for_each(|column| column.values.extend_from_within(..));
        let cuts: Vec<f64> = data.values("time").unwrap().iter().map(|time| (time * share).floor()).collect();
        for column in &mut split.columns {
            match &*column.name {
                "time" => column.values[..cuts.len()].copy_from_slice(&cuts),
                "status" => column.values[..cuts.len()].fill(0.0),
                _ => {}
            }
        }
        split.columns.push(Column::numbers("start", cuts.iter().map(|_| 0.0).chain(cuts.clone())));
        for (method, formula) in methods() {
            let whole = fit(&*method, formula, &data).unwrap();
            let parts = fit(&*method, &format!("Surv(start, time, status) ~ {formula}"), &split).unwrap();
            // `penalised` pools event times by how many rows enter and leave, which splitting moves.
            let allowed = if formula.contains('|') { 0.02 } else { 1e-6 };
            for (whole, parts) in whole.estimates.iter().zip(&parts.estimates) {
                assert_abs_diff_eq!([whole.estimate, whole.se][..], [parts.estimate, parts.se][..], epsilon = allowed * whole.se);
            }
        }
    }
}

#[test]
fn a_worker_gives_the_same_bits_after_other_fits_and_without_details() {
    let data = trial(1);
    let mut other = trial(2);
    other
        .columns
        .iter_mut()
        .for_each(|column| column.values.extend_from_within(..100));
    for (method, formula) in methods() {
        let mut worker = method.worker().unwrap();
        let model = formula.parse::<Formula>().unwrap().into();
        worker.fit(&mut Task::new(&other, &model)).unwrap();
        let reused = worker.fit(&mut Task::new(&data, &model)).unwrap();
        assert_eq!(
            numbers(&reused),
            numbers(&fit(&*method, formula, &data).unwrap())
        );
    }
}

#[test]
#[ignore = "needs R with survival"]
fn cox_matches_coxph_with_ties_strata_late_entry_and_clusters_at_once() {
    let mut data = trial(3);
    change(&mut data, "time", |time| (time / 20.0).ceil());
    let entries = data
        .values("time")
        .unwrap()
        .iter()
        .zip(0..)
        .map(|(time, row)| (time * f64::from(row % 3) / 3.0).floor());
    data.columns.push(Column::numbers("start", entries));
    let columns: Vec<String> = data
        .columns
        .iter()
        .map(|column| format!("{} = c({:?})", column.name, column.values).replace(['[', ']'], "\n"))
        .collect();
    for (ties, word) in [(Ties::Efron, "efron"), (Ties::Breslow, "breslow")] {
        let formula = "Surv(start, time, status) ~ x * w + strata(stratum) + cluster(cluster)";
        let script = format!(
            "library(survival)
            data <- data.frame({})
            fit <- coxph({formula}, data, ties = '{word}')
            curves <- survfit(fit, data.frame(x = 0, w = 0), censor = FALSE)
            cat(sprintf('%.12f', c(rbind(coef(fit), sqrt(diag(vcov(fit)))), fit$loglik[2], curves$cumhaz)))\n",
            columns.join(",").replace(", ", ",\n")
        );
        let mut r = Command::new("Rscript")
            .arg("-")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        r.stdin
            .take()
            .unwrap()
            .write_all(script.as_bytes())
            .unwrap();
        let printed = String::from_utf8(r.wait_with_output().unwrap().stdout).unwrap();
        let expected: Vec<f64> = printed
            .split_whitespace()
            .map(|word| word.parse().unwrap())
            .collect();

        let fit = fit(
            &Cox {
                ties,
                inference: Inference::Wald,
                weights: None,
                ..Cox::default()
            },
            formula,
            &data,
        )
        .unwrap();
        let mut found: Vec<f64> = fit
            .estimates
            .iter()
            .flat_map(|e| [e.estimate, e.se])
            .chain(fit.loglik)
            .collect();
        found.extend(
            fit.details
                .unwrap()
                .baseline
                .unwrap()
                .values("cumhaz")
                .unwrap(),
        );
        assert_eq!(found.len(), expected.len());
        assert_abs_diff_eq!(found[..], expected[..], epsilon = 1e-6);
    }
}
