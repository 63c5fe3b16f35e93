//! The estimators for partly missing strata, on data from the `strata` design.

mod awkward;
mod clustered;
mod peers;
#[path = "../reference/mod.rs"]
mod reference;

use approx::assert_relative_eq;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use survmc_core::{
    Fit, FitError, Frame, Method, Name, Observer, Status, Task,
    methods::cox::Cox,
    methods::missing_strata::{Imputation, Ipw, Npmle, PriorWeights, Sieve},
};
use survmc_sim::{Design, DesignSettings, StrataDesign};

fn settings<S: DeserializeOwned>(keys: Value) -> S {
    serde_json::from_value(keys).unwrap()
}

/// Three strata, 60% of them missing, but for `changes`.
fn design(changes: Value) -> Box<dyn Design> {
    let mut keys = json!({
        "subjects": 300,
        "baselines": [
            { "exponential": { "rate": 0.3 } },
            { "exponential": { "rate": 3 } },
            { "weibull": { "rate": 1, "shape": 2 } },
        ],
        "censoring": { "uniform": { "max": 5, "end": 3 } },
        "covariates": { "x": { "normal": {} }, "w": { "normal": {} } },
        "correlation": { "x": { "w": 0.5 } },
        "beta": { "x": 0.7, "w": -0.3 },
        "gamma": { "2": { "w": 1 }, "3": { "intercept": -0.2, "w": -1 } },
        "missing": { "proportion": 0.6 },
        "cumhaz_times": [0.7],
    });
    keys.as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    settings::<StrataDesign>(keys).build().unwrap()
}

fn methods() -> [(&'static str, Box<dyn Method>); 5] {
    [
        ("sieve", Box::new(Sieve::default())),
        ("npmle", Box::new(Npmle::default())),
        ("prior-weights", Box::new(PriorWeights::default())),
        ("ipw", Box::new(Ipw::default())),
        ("imputation", Box::new(Imputation::default())),
    ]
}

fn try_fit(method: &dyn Method, design: &dyn Design, data: &Frame) -> Result<Fit, FitError> {
    let model = method
        .model(None, &design.model())
        .map_err(FitError::Setup)?;
    method.worker()?.fit(&mut Task {
        details: true,
        ..Task::new(data, &model)
    })
}

fn fit(method: &dyn Method, design: &dyn Design, data: &Frame) -> Fit {
    let fit = try_fit(method, design, data).unwrap();
    assert_eq!(fit.status, Status::Converged, "{}", fit.message);
    fit
}

fn column<'a>(data: &'a mut Frame, name: &str) -> &'a mut Vec<f64> {
    &mut data
        .columns
        .iter_mut()
        .find(|column| column.name == name)
        .unwrap()
        .values
}

fn tie_times(data: &mut Frame) {
    column(data, "time")
        .iter_mut()
        .for_each(|time| *time = (*time * 20.0).ceil() / 20.0);
}

/// Every parameter of `expected` has the same estimate and standard error in `found`.
fn assert_agree(found: &Fit, expected: &Fit, tolerance: f64) {
    for expected in &expected.estimates {
        let found = found.estimate(&expected.name).unwrap();
        let distance = (found.estimate - expected.estimate)
            .abs()
            .max((found.se - expected.se).abs());
        assert!(
            distance < tolerance && found.se > 0.0,
            "{found:?} is not {expected:?}"
        );
    }
}

fn by_breslow<S: DeserializeOwned>() -> S {
    settings(json!({ "ties": "breslow" }))
}

#[test]
fn with_nothing_missing_npmle_and_imputation_are_breslows_fit() {
    let design = design(json!({ "missing": { "proportion": 0 } }));
    let mut data = design.sample(1).unwrap();
    tie_times(&mut data);
    let npmle = fit(&by_breslow::<Npmle>(), &*design, &data);
    assert_agree(&npmle, &fit(&by_breslow::<Cox>(), &*design, &data), 1e-6);
    assert_agree(
        &npmle,
        &fit(&by_breslow::<Imputation>(), &*design, &data),
        1e-6,
    );
}

#[test]
fn with_nothing_missing_the_sieve_is_efrons_fit_however_small_the_strata() {
    let baselines = vec![json!({ "weibull": { "rate": 0.5, "shape": 1.3 } }); 30];
    let keys = json!({ "missing": { "proportion": 0 }, "baselines": baselines, "gamma": {} });
    let design = design(keys);
    let mut data = design.sample(1).unwrap();
    tie_times(&mut data);
    let cox = fit(&Cox::default(), &*design, &data);
    assert_agree(&fit(&Sieve::default(), &*design, &data), &cox, 1e-4);
    assert_agree(&fit(&Imputation::default(), &*design, &data), &cox, 1e-6);
}

#[test]
fn an_offset_moves_its_own_coefficient_and_nothing_else() {
    let design = design(json!({}));
    let data = design.sample(2).unwrap();
    for (name, method) in methods() {
        let fit = |formula| survmc_core::fit(&*method, formula, &data).unwrap();
        let mut moved = fit("x + w + offset(x) + strata(stratum)");
        moved.estimates[0].estimate += 1.0;
        // The climb starts elsewhere, which may change a draw, or which maximum the NPMLE reaches.
        let tolerance = if ["npmle", "imputation"].contains(&name) {
            0.1
        } else {
            2e-3
        };
        assert_agree(&moved, &fit("x + w + strata(stratum)"), tolerance);
    }
}

#[test]
fn the_npmle_solves_the_slides_equations() {
    let design = design(json!({}));
    for seed in 0..6 {
        let mut data = design.sample(seed).unwrap();
        if seed % 2 == 0 {
            tie_times(&mut data);
        }
        let fit = fit(&by_breslow::<Npmle>(), &*design, &data);
        let value = |name: &str| fit.estimate(name).map_or(0.0, |entry| entry.estimate);
        let [time, status, x, w, recorded] =
            ["time", "status", "x", "w", "stratum"].map(|name| data.values(name).unwrap());
        let baseline = fit.details.as_ref().unwrap().baseline.as_ref().unwrap();
        let [strata, times, cumhaz] =
            ["stratum", "time", "cumhaz"].map(|name| baseline.values(name).unwrap());
        let hazard = |k: usize, t: f64| {
            let row = (0..times.len()).rfind(|&row| strata[row] == k as f64 && times[row] <= t);
            row.map_or(0.0, |row| cumhaz[row])
        };
        let jump = |k: usize, t: f64| hazard(k, t) - hazard(k, t.next_down());
        let risk = |i: usize| libm::exp(value("beta.x") * x[i] + value("beta.w") * w[i]);
        let shares = |terms: [f64; 3]| terms.map(|term| term / terms.iter().sum::<f64>());
        let prior = |i: usize| {
            let gamma = |k: usize, term: &str| value(&format!("gamma.{k}.{term}"));
            shares([1, 2, 3].map(|k| libm::exp(gamma(k, "intercept") + gamma(k, "w") * w[i])))
        };
        let posterior = |i: usize| {
            shares([0, 1, 2].map(|k| {
                let possible = f64::from(recorded[i].is_nan() || recorded[i] == k as f64 + 1.0);
                let density = if status[i] == 1.0 {
                    jump(k, time[i])
                } else {
                    1.0
                };
                possible * prior(i)[k] * density * libm::exp(-risk(i) * hazard(k, time[i]))
            }))
        };
        let q: Vec<[f64; 3]> = (0..time.len()).map(posterior).collect();
        let sum = |term: &dyn Fn(usize) -> f64| (0..time.len()).map(term).sum::<f64>();

        let expected = |i: usize| {
            (0..3)
                .map(|k| q[i][k] * risk(i) * hazard(k, time[i]))
                .sum::<f64>()
        };
        for covariate in [x, w] {
            assert!(sum(&|i| covariate[i] * (status[i] - expected(i))).abs() < 1e-7);
        }
        let reported = fit
            .details
            .as_ref()
            .unwrap()
            .stratum_probabilities
            .as_ref()
            .unwrap();
        for (k, reported) in reported.columns[1..].iter().enumerate() {
            assert!(sum(&|i| q[i][k] - prior(i)[k]).abs() < 1e-7);
            assert!(sum(&|i| w[i] * (q[i][k] - prior(i)[k])).abs() < 1e-7);
            assert!(sum(&|i| (q[i][k] - reported.values[i]).abs()) < 1e-4);
            for &t in time {
                let events = sum(&|i| q[i][k] * status[i] * f64::from(time[i] == t));
                let at_risk = sum(&|i| q[i][k] * risk(i) * f64::from(time[i] >= t));
                assert_relative_eq!(jump(k, t) * at_risk, events, epsilon = 1e-7);
            }
        }
    }
}

#[derive(Default)]
struct Logliks(Vec<f64>);

impl Observer for Logliks {
    fn iteration(&mut self, _number: u32, values: &[(Name, f64)]) {
        self.0.push(values.last().unwrap().1);
    }
}

#[test]
fn the_likelihood_never_falls_and_tracing_changes_nothing() {
    let design = design(json!({}));
    for (_, method) in &methods()[..2] {
        let (model, mut worker) = (
            method.model(None, &design.model()).unwrap(),
            method.worker().unwrap(),
        );
        for data in (0..20).map(|seed| design.sample(seed).unwrap()) {
            let mut trace = Logliks::default();
            let task = Task {
                observer: Some(&mut trace),
                ..Task::new(&data, &model)
            };
            let traced = worker.fit(&mut { task }).unwrap();
            trace.0.extend(traced.loglik);
            assert!(trace.0.len() > 3 && trace.0.windows(2).all(|pair| pair[1] > pair[0] - 1e-9));
            let fresh = fit(&**method, &*design, &data);
            assert_eq!(
                format!("{:?}", traced.estimates),
                format!("{:?}", fresh.estimates)
            );
        }
    }
}

#[test]
fn accelerated_em_usually_reaches_the_maximum_that_plain_em_does() {
    let design = design(json!({ "subjects": 200 }));
    let methods: [Npmle; 2] = ["accelerated", "plain"].map(|em| settings(json!({ "em": em })));
    let agrees = |&seed: &u64| {
        let data = design.sample(seed).unwrap();
        let [fast, plain] = [0, 1].map(|index| fit(&methods[index], &*design, &data));
        assert!(fast.iterations < plain.iterations);
        (fast.estimates[0].estimate - plain.estimates[0].estimate).abs()
            < 0.01 * plain.estimates[0].se
    };
    assert!((0..20).filter(agrees).count() > 10);
}

/// The share of the 95% intervals of each parameter that hold its true value, the estimands' too.
fn coverages(method: &dyn Method, design: &dyn Design) -> Vec<f64> {
    const REPLICATIONS: u64 = 200;
    let model = method.model(None, &design.model()).unwrap();
    let (mut shares, mut worker) = (Vec::new(), method.worker().unwrap());
    let estimands = &["survival@1", "rmst@1.5"].map(Name::from);
    let truth = |name: &Name| design.truth(name, &model).unwrap();
    let mut truths = Vec::new();
    for data in (0..REPLICATIONS).map(|seed| design.sample(seed).unwrap()) {
        let task = Task {
            estimands,
            ..Task::new(&data, &model)
        };
        let fit = worker.fit(&mut { task }).unwrap();
        assert!(
            fit.status.is_usable() && fit.estimate("rmst@1.5").is_some(),
            "{fit:?}"
        );
        if truths.is_empty() {
            truths.extend(fit.estimates.iter().map(|entry| truth(&entry.name)));
            shares.resize(truths.len(), 0.0);
        }
        for ((share, entry), truth) in shares.iter_mut().zip(&fit.estimates).zip(&truths) {
            *share += f64::from((entry.lower..entry.upper).contains(truth)) / REPLICATIONS as f64;
        }
    }
    shares
}

/// `corrected` covers everything, to four Monte Carlo errors, where `naive` misses something badly.
fn assert_corrects(corrected: &dyn Method, naive: &dyn Method, changes: Value) {
    let design = design(changes);
    let shares = coverages(corrected, &*design);
    assert!(shares.iter().all(|share| *share > 0.888), "{shares:?}");
    assert!(coverages(naive, &*design).iter().any(|share| *share < 0.6));
}

#[test]
fn intervals_cover_when_few_strata_are_known() {
    let design = design(json!({ "subjects": 450, "missing": { "proportion": 0.85 } }));
    let mean = |method: &dyn Method| {
        let shares = coverages(method, &*design);
        shares.iter().sum::<f64>() / shares.len() as f64
    };
    // As many bins as the default has, but no prior.
    let plain = mean(&settings::<Sieve>(json!({ "bins": 9 })));
    for own in [mean(&Sieve::default()), mean(&Imputation::default())] {
        assert!(own > 0.925 && own > plain, "{own} {plain}");
    }
}

#[test]
fn a_confusion_matrix_corrects_misclassified_strata() {
    let matrix = json!([[0.8, 0.2, 0.0], [0.05, 0.85, 0.1], [0.1, 0.0, 0.9]]);
    let changes = json!({ "subjects": 1000, "missing": { "proportion": 0.2 }, "misclassification": { "matrix": matrix } });
    assert_corrects(
        &settings::<Sieve>(json!({ "confusion": matrix })),
        &Sieve::default(),
        changes,
    );
}

#[test]
fn the_true_delta_corrects_strata_missing_not_at_random() {
    let delta = json!({ "2": 1.5, "3": -0.5 });
    let changes = json!({ "subjects": 1000, "missing": { "proportion": 0.5, "status": -1, "stratum": delta } });
    assert_corrects(
        &settings::<Sieve>(json!({ "delta": delta })),
        &Sieve::default(),
        changes.clone(),
    );

    assert_corrects(
        &settings::<Imputation>(json!({ "imputations": 5, "delta": delta })),
        &settings::<Imputation>(json!({ "imputations": 5 })),
        changes,
    );
}

#[test]
fn weighting_corrects_missingness_that_depends_on_the_outcome() {
    let changes = json!({ "subjects": 1000, "missing": { "proportion": 0.5, "status": -2 } });
    assert_corrects(
        &Ipw::default(),
        &settings::<Ipw>(json!({ "observed_model": "1" })),
        changes,
    );
}
