//! Against the likelihood written out from its definition and integrated on a fine grid.

use libm::{exp, log, pow};
use serde_json::json;
use survmc_core::{
    Column, Fit, Frame, Status,
    numerics::linalg::{Matrix, Vector},
};

use crate::{change_column, data_sets, wald_fit};

/// A stratum's hazard at a time and its integral from 0, given the baseline's parameters.
type Curve<'a> = &'a dyn Fn(&[f64], usize, f64) -> [f64; 2];

/// Late entry, two strata, and a continuous covariate with a correlated slope. Clusters have more
/// rows than the information has landmarks.
fn data(clusters: usize) -> Frame {
    let changes = json!({"covariates": {"x": {"normal": {}}}, "var": {"intercept": 1.0, "x": 0.8}});
    let mut data = data_sets(clusters, 11, changes).next().unwrap();
    let time = data.values("time").unwrap().to_vec();
    let rows = || 0..time.len();
    data.columns.push(Column::numbers(
        "start",
        rows().map(|row| time[row] * (row % 3) as f64 / 8.0),
    ));
    data.columns
        .push(Column::numbers("site", rows().map(|row| (row % 2) as f64)));
    data
}

/// The parameters are β, the two variances, the covariance and then the baseline's.
fn loglik(data: &Frame, curve: Curve<'_>, at: &[f64]) -> f64 {
    let [start, time, status, x, site, cluster] =
        ["start", "time", "status", "x", "site", "cluster"].map(|name| data.values(name).unwrap());
    let (first, shared) = (at[1].sqrt(), at[3] / at[1].sqrt());
    let own = (at[2] - shared * shared).sqrt();
    let rows: Vec<usize> = (0..data.rows()).collect();
    let contribution = |rows: &[usize]| {
        let (mut constant, mut terms) = (0.0, Vec::new());
        for &row in rows {
            let [entry, exit] =
                [start[row], time[row]].map(|t| curve(&at[4..], site[row] as usize, t));
            constant += if status[row] == 1.0 {
                log(exit[0])
            } else {
                0.0
            };
            terms.push((status[row], x[row], exit[1] - entry[1]));
        }
        // The trapezoid rule converges geometrically on an integrand like this.
        let grid = || (-30..=30).map(|step| f64::from(step) * 0.2);
        let integrand = |(u, v): (f64, f64)| {
            let term = |&(status, x, exposure): &(f64, f64, f64)| {
                let eta = first * u + x * (at[0] + shared * u + own * v);
                status * eta - exposure * exp(eta)
            };
            exp(terms.iter().map(term).sum::<f64>() - (u * u + v * v) / 2.0)
        };
        let sum: f64 = grid()
            .flat_map(|u| grid().map(move |v| (u, v)))
            .map(integrand)
            .sum();
        constant + log(sum * 0.04 / std::f64::consts::TAU)
    };
    rows.chunk_by(|&a, &b| cluster[a] == cluster[b])
        .map(contribution)
        .sum()
}

/// Checks that `at` is the maximum of `loglik`, and that the fit's errors are its curvature's.
/// Returns the covariance, in units of the steps.
pub fn assert_is_maximum(
    fit: &Fit,
    at: &[f64],
    steps: &[f64],
    loglik: impl Fn(&[f64]) -> f64,
) -> Matrix {
    assert_is_near_maximum(fit, at, steps, [0.01, 0.005, 0.01], loglik)
}

/// The same, to within a distance in standard errors, a gap in log-likelihood and a share of each error.
pub fn assert_is_near_maximum(
    fit: &Fit,
    at: &[f64],
    steps: &[f64],
    [most_distance, most_gap, most_share]: [f64; 3],
    loglik: impl Fn(&[f64]) -> f64,
) -> Matrix {
    assert_eq!(fit.status, Status::Converged);
    let moved = |moves: &[(usize, f64)]| {
        let mut moved = at.to_vec();
        moves
            .iter()
            .for_each(|&(k, sign)| moved[k] += sign * steps[k]);
        loglik(&moved)
    };
    let (size, top) = (at.len(), moved(&[]));
    let sides: Vec<_> = (0..size)
        .map(|k| [moved(&[(k, 1.0)]), moved(&[(k, -1.0)])])
        .collect();
    let gradient = Vector::from_fn(size, |k, _| (sides[k][0] - sides[k][1]) / 2.0);
    let fall = |k: usize| 2.0 * top - sides[k][0] - sides[k][1];
    let information = Matrix::from_fn(size, size, |j, k| match j.cmp(&k) {
        std::cmp::Ordering::Less => 0.0,
        std::cmp::Ordering::Equal => fall(k),
        _ => {
            (2.0 * top
                - moved(&[(j, 1.0), (k, 1.0)])
                - moved(&[(j, -1.0), (k, -1.0)])
                - fall(j)
                - fall(k))
                / 2.0
        }
    });
    let covariance = information.cholesky().unwrap().inverse();
    let distance = (&covariance * &gradient).dot(&gradient).sqrt();
    assert!(
        distance < most_distance,
        "{distance} standard errors from the maximum"
    );
    assert!(
        (fit.loglik.unwrap() - top).abs() < most_gap,
        "{:?} {top}",
        fit.loglik
    );
    for (k, reported) in fit.estimates.iter().enumerate() {
        let se = covariance[(k, k)].sqrt() * steps[k];
        assert!(
            (reported.se / se - 1.0).abs() < most_share,
            "{reported:?} {se}"
        );
    }
    covariance
}

/// The mean of a function of a standard normal variable, by the trapezoid rule.
pub fn normal_mean(integrand: impl Fn(f64) -> f64) -> f64 {
    let points = (-24..=24).map(|step| f64::from(step) / 4.0);
    let sum: f64 = points.map(|u| integrand(u) * exp(-u * u / 2.0)).sum();
    sum / 4.0 / std::f64::consts::TAU.sqrt()
}

pub fn estimates_and_steps(fit: &Fit) -> (Vec<f64>, Vec<f64>) {
    fit.estimates
        .iter()
        .map(|reported| (reported.estimate, reported.se / 500.0))
        .unzip()
}

const FORMULA: &str = "Surv(start, time, status) ~ x + strata(site) + (1 + x | cluster)";

fn check_family(mut settings: serde_json::Value, curve: Curve<'_>) {
    let data = data(14);
    settings["late_entry"] = json!("ignorable");
    let fit = wald_fit("quadrature", &settings, FORMULA, &data);
    let (at, steps) = estimates_and_steps(&fit);
    assert_is_maximum(&fit, &at, &steps, |at| loglik(&data, curve, at));
    let table = fit.details.unwrap().baseline.unwrap();
    let [stratum, time, cumhaz] =
        ["stratum", "time", "cumhaz"].map(|name| table.values(name).unwrap());
    for row in 0..table.rows() {
        approx::assert_relative_eq!(
            cumhaz[row],
            curve(&at[4..], stratum[row] as usize, time[row])[1],
            max_relative = 1e-10
        );
    }
}

#[test]
fn exponential() {
    check_family(json!({"baseline": "exponential"}), &|p, s, t| {
        [p[s], p[s] * t]
    });
}

#[test]
fn weibull() {
    check_family(json!({"baseline": "weibull"}), &|p, s, t| {
        let cumulative = p[2 * s] * pow(t, p[2 * s + 1]);
        [cumulative * p[2 * s + 1] / t, cumulative]
    });
}

#[test]
fn gompertz() {
    check_family(json!({"baseline": "gompertz"}), &|p, s, t| {
        let (rate, shape) = (p[2 * s], p[2 * s + 1]);
        [rate * exp(shape * t), rate * libm::expm1(shape * t) / shape]
    });
}

#[test]
fn piecewise() {
    check_family(json!({"baseline": "piecewise", "cuts": [3]}), &|p, s, t| {
        [
            p[2 * s + usize::from(t > 3.0)],
            p[2 * s] * t.min(3.0) + p[2 * s + 1] * (t - 3.0).max(0.0),
        ]
    });
}

#[test]
fn unspecified_with_every_jump_as_a_parameter() {
    // Few distinct times keep the dense Hessian small.
    let coarse = |time: f64| 1.0 + f64::from(time > 1.5) + f64::from(time > 6.0);
    let data = change_column(&data(40), "time", |_, time| coarse(time));
    let time = data.values("time").unwrap().to_vec();
    let data = change_column(&data, "start", |row, _| {
        f64::from(row % 3 == 0 && time[row] > 1.0)
    });
    let settings = json!({"late_entry": "ignorable", "ties": "breslow"});
    let fit = wald_fit("quadrature", &settings, FORMULA, &data);
    let (mut at, mut steps) = estimates_and_steps(&fit);
    let table = fit.details.as_ref().unwrap().baseline.as_ref().unwrap();
    assert_eq!(table.rows(), 6);
    for sums in table.values("cumhaz").unwrap().chunks(3) {
        at.extend([sums[0], sums[1] - sums[0], sums[2] - sums[1]]);
    }
    steps.extend(at[4..].iter().map(|jump| jump / 1000.0));
    let curve: Curve<'_> = &|p, s, t| {
        [
            p[3 * s + (t as usize).max(1) - 1],
            p[3 * s..][..t as usize].iter().sum(),
        ]
    };
    let mut events = [0.0; 6];
    for (row, status) in data.values("status").unwrap().iter().enumerate() {
        events[3 * (row % 2) + time[row] as usize - 1] += status;
    }
    let to_partial_scale: f64 = events
        .iter()
        .map(|&events| events - events * log(events))
        .sum();
    assert_is_maximum(&fit, &at, &steps, |at| {
        loglik(&data, curve, at) + to_partial_scale
    });
}

#[test]
fn one_node_maximises_laplaces_approximation() {
    let data = data_sets(60, 3, json!({"var": {"intercept": 1.5}}))
        .next()
        .unwrap();
    let [time, status, x] = ["time", "status", "x"].map(|name| data.values(name).unwrap());
    let laplace = |at: &[f64]| -> f64 {
        let cluster = |first: usize| {
            let (rows, variance) = (first..first + 3, at[1]);
            let hazard = |row: usize| at[2] * exp(at[0] * x[row]);
            let events: f64 = status[rows.clone()].iter().sum();
            let exposure: f64 = rows.clone().map(|row| hazard(row) * time[row]).sum();
            let newton = |b: f64, _| {
                b + (events - exposure * exp(b) - b / variance)
                    / (exposure * exp(b) + 1.0 / variance)
            };
            let mode = (0..50).fold(0.0, newton);
            let at_mode = events * mode - exposure * exp(mode) - mode * mode / (2.0 * variance);
            rows.map(|row| status[row] * log(hazard(row))).sum::<f64>() + at_mode
                - log(1.0 + variance * exposure * exp(mode)) / 2.0
        };
        (0..data.rows()).step_by(3).map(cluster).sum()
    };
    let fit = wald_fit(
        "quadrature",
        &json!({"baseline": "exponential", "nodes": 1}),
        "x + (1 | cluster)",
        &data,
    );
    let (at, steps) = estimates_and_steps(&fit);
    assert_is_maximum(&fit, &at, &steps, laplace);
}
