//! The `parametric` estimator.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use approx::assert_relative_eq;
use serde_json::{Value, json};
use survmc_core::{
    Column, Fit, FitError, Frame, Status, methods::parametric::Parametric, numerics::stream::Stream,
};

/// Weibull times, a covariate far from 0, a factor, and whole and fractional weights.
fn data(rows: usize, seed: u64) -> Frame {
    let mut stream = Stream::new(seed);
    let mut column = |name, draw: &mut dyn FnMut(usize, f64) -> f64| {
        Column::numbers(name, (0..rows).map(|row| draw(row, stream.uniform())))
    };
    let x = column("x", &mut |_, u| 50.0 + 4.0 * u);
    let time = column("time", &mut |row, u| {
        libm::pow(-libm::log(u) / libm::exp(0.3 * (x.values[row] - 52.0)), 0.7).min(1.5)
    });
    let status = column("status", &mut |row, _| f64::from(time.values[row] < 1.5));
    let group = column("group", &mut |row, _| (row % 3) as f64);
    let copies = column("copies", &mut |_, u| (3.0 * u).ceil());
    let share = column("share", &mut |_, u| 0.001 * (0.2 + u));
    Frame::from(vec![
        time,
        status,
        x,
        group,
        copies,
        share,
        column("one", &mut |_, _| 1.0),
    ])
}

fn try_fit(settings: Value, formula: &str, data: &Frame) -> Result<Fit, FitError> {
    survmc_core::fit(
        &serde_json::from_value::<Parametric>(settings).unwrap(),
        formula,
        data,
    )
}

fn fit(settings: Value, formula: &str, data: &Frame) -> Fit {
    let fit = try_fit(settings, formula, data).unwrap();
    assert_eq!(fit.status, Status::Converged, "{fit:?}");
    fit
}

/// The log-likelihood, then each estimate with its standard error.
fn numbers(fit: &Fit) -> Vec<f64> {
    let pairs = fit
        .estimates
        .iter()
        .flat_map(|found| [found.estimate, found.se]);
    fit.loglik.into_iter().chain(pairs).collect()
}

fn select(data: &Frame, rows: &[usize]) -> Frame {
    let column =
        |column: &Column| Column::numbers(&column.name, rows.iter().map(|&row| column.values[row]));
    Frame::from(data.columns.iter().map(column).collect::<Vec<_>>())
}

#[test]
fn a_factor_of_many_levels_gives_the_ratios_of_their_rates() {
    const LEVELS: usize = 40;
    let mut data = data(20 * LEVELS, 1);
    let levels = (0..data.rows()).map(|row| (row % LEVELS) as f64);
    data.columns.push(Column::numbers("centre", levels));
    let found = fit(
        json!({ "baseline": "exponential" }),
        "factor(centre)",
        &data,
    );
    let total = |name, level| -> f64 {
        data.values(name).unwrap()[level..]
            .iter()
            .step_by(LEVELS)
            .sum()
    };
    let log_rate = |level| libm::log(total("status", level) / total("time", level));
    for level in 1..LEVELS {
        let beta = found.estimate(&format!("beta.centre.{level}")).unwrap();
        let variance = 1.0 / total("status", 0) + 1.0 / total("status", level);
        assert_relative_eq!(beta.estimate, log_rate(level) - log_rate(0), epsilon = 1e-7);
        assert_relative_eq!(beta.se, variance.sqrt(), epsilon = 1e-6);
    }
}

const FAMILIES: [&str; 5] = ["exponential", "weibull", "gompertz", "piecewise", "spline"];

#[test]
#[ignore = "needs R with survival"]
fn estimates_errors_and_likelihood_equal_survreg() {
    let data = data(200, 1);
    let line = |cell: &dyn Fn(&Column) -> String| {
        data.columns.iter().map(cell).collect::<Vec<_>>().join(" ") + "\n"
    };
    let mut table = line(&|column| column.name.clone());
    table.extend((0..data.rows()).map(|row| line(&|column| column.values[row].to_string())));
    for (baseline, weights) in [
        ("weibull", "one"),
        ("weibull", "share"),
        ("exponential", "copies"),
    ] {
        let mut r = Command::new("Rscript")
            .args([
                concat!(env!("CARGO_MANIFEST_DIR"), "/tests/parametric.R"),
                baseline,
                weights,
            ])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("Rscript is on PATH");
        r.stdin.take().unwrap().write_all(table.as_bytes()).unwrap();
        let output = String::from_utf8(r.wait_with_output().unwrap().stdout).unwrap();
        let expected: Vec<f64> = output
            .split(' ')
            .map(|cell| cell.parse().unwrap())
            .collect();
        let found = fit(
            json!({"baseline": baseline, "weights": weights}),
            "x + factor(group)",
            &data,
        );
        assert_relative_eq!(
            numbers(&found)[..],
            expected[..],
            epsilon = 0.0,
            max_relative = 1e-6
        );
    }
}

#[test]
fn a_piecewise_rate_is_its_events_over_its_exposure() {
    let data = Frame::from(vec![
        Column::numbers("start", [0.0, 1.0, 0.0, 2.5]),
        Column::numbers("time", [2.0, 3.0, 6.0, 4.0]),
        Column::numbers("status", [1.0, 1.0, 0.0, 1.0]),
    ]);
    let found = fit(
        json!({"baseline": "piecewise", "cuts": [2, 5]}),
        "Surv(start, time, status) ~ 1",
        &data,
    );
    let loglik = libm::log(0.2) + 2.0 * libm::log(2.0 / 5.5) - 3.0;
    assert_relative_eq!(
        numbers(&found)[..6],
        [loglik, 0.2, 0.2, 2.0 / 5.5, 2f64.sqrt() / 5.5, 0.0][..],
        epsilon = 1e-9
    );
}

#[test]
fn a_spline_with_one_degree_of_freedom_is_weibull() {
    let formula = "Surv(time * (group == 1) / 2, time, status) ~ x";
    let [weibull, spline] = [json!({}), json!({"baseline": "spline", "df": 1})]
        .map(|settings| numbers(&fit(settings, formula, &data(100, 2))));
    let [loglik, beta, beta_se, rate, rate_se, shape, shape_se] = weibull[..] else {
        panic!("{weibull:?}")
    };
    assert_relative_eq!(
        spline[..],
        [
            loglik,
            beta,
            beta_se,
            libm::log(rate),
            rate_se / rate,
            shape,
            shape_se
        ][..],
        max_relative = 1e-6
    );
}

#[test]
fn splines_converge_with_many_knots_few_events_and_coarse_times() {
    for seed in 0..40 {
        for (rows, time) in [
            (15, "time"),
            (60, "time"),
            (60, "ceiling(4 * time)"),
            (400, "time^6"),
        ] {
            for df in [2, 5, 9, 20] {
                fit(
                    json!({"baseline": "spline", "df": df}),
                    &format!("Surv({time}, status) ~ x"),
                    &data(rows, seed),
                );
            }
        }
    }
}

#[test]
fn whole_weights_count_copies() {
    let data = data(60, 3);
    let copies = data.values("copies").unwrap().iter().enumerate();
    let rows: Vec<usize> = copies
        .flat_map(|(row, &copies)| vec![row; copies as usize])
        .collect();
    for baseline in &FAMILIES[..3] {
        let weighted = fit(
            json!({"baseline": baseline, "weights": "copies"}),
            "x + strata(group)",
            &data,
        );
        let copied = fit(
            json!({"baseline": baseline}),
            "x + strata(group)",
            &select(&data, &rows),
        );
        assert_relative_eq!(
            numbers(&weighted)[..],
            numbers(&copied)[..],
            max_relative = 1e-6
        );
    }
}

#[test]
fn other_weights_have_the_variance_of_the_infinitesimal_jackknife() {
    let data = data(50, 4);
    let formula = "Surv(time * (group == 1) / 2, time, status) ~ x";
    for (baseline, grid) in FAMILIES
        .map(|family| (family, 1e9))
        .into_iter()
        .chain([("weibull", 6.0)])
    {
        let data = {
            let mut data = data.clone();
            data.columns[0]
                .values
                .iter_mut()
                .for_each(|time| *time = (*time * grid).ceil() / grid);
            data
        };
        let refit = |data: &Frame| {
            fit(
                json!({"baseline": baseline, "weights": "share"}),
                formula,
                data,
            )
            .estimates[0]
                .clone()
        };
        let whole = refit(&data);
        let influence = |row: usize| {
            let mut moved = data.clone();
            moved.columns[5].values[row] *= 1.0001;
            1e4 * (refit(&moved).estimate - whole.estimate)
        };
        let variance: f64 = (0..50).map(influence).map(|one| one * one).sum();
        assert_relative_eq!(whole.se, variance.sqrt(), max_relative = 1e-2);
    }
}

#[test]
fn an_offset_moves_only_its_own_coefficient() {
    for baseline in FAMILIES {
        let [plain, mut offset] = ["x", "x + offset(x / 4)"]
            .map(|formula| numbers(&fit(json!({"baseline": baseline}), formula, &data(80, 5))));
        offset[1] += 0.25;
        assert_relative_eq!(plain[..], offset[..], epsilon = 0.0, max_relative = 1e-5);
    }
}

#[test]
fn a_level_without_events_leaves_the_fit_of_the_other_rows() {
    let data = data(90, 6);
    let rest = select(&data, &Vec::from_iter((0..90).filter(|row| row % 3 != 2)));
    for baseline in FAMILIES {
        let formula = "Surv(time, status * (group != 2)) ~ x + factor(group)";
        let [mut all, rest] =
            [&data, &rest].map(|data| fit(json!({"baseline": baseline}), formula, data));
        assert_eq!(all.estimates.remove(2).estimate, f64::NEG_INFINITY);
        assert_relative_eq!(
            numbers(&all)[..],
            numbers(&rest)[..],
            epsilon = 0.0,
            max_relative = 1e-5
        );
    }
}

#[test]
fn coarse_times_are_taken_as_grouped() {
    let data = Frame::from(vec![
        Column::numbers("time", [2.0, 2.0, 4.0, 4.0, 4.0, 4.0, 4.0, 4.0].repeat(2)),
        Column::numbers("status", [1.0, 1.0, 1.0, 1.0, 1.0, 0.0, 0.0, 0.0].repeat(2)),
    ]);
    let grouped = |baseline| fit(json!({"baseline": baseline}), "1", &data);
    // Of 28 gaps of length 2 that someone enters, 18 are survived.
    let constant = grouped("exponential").estimates.remove(0);
    assert_relative_eq!(
        constant.estimate,
        -libm::log(9.0 / 14.0) / 2.0,
        epsilon = 1e-6
    );
    assert_relative_eq!(
        constant.se,
        (10.0f64 / 18.0 / 28.0).sqrt() / 2.0,
        epsilon = 1e-6
    );
    // Two parameters can give each gap its own chance, 1 in 4 and then 1 in 2.
    for baseline in ["weibull", "gompertz", "spline"] {
        let loglik = 4.0 * libm::log(0.25) + 12.0 * libm::log(0.75) + 12.0 * libm::log(0.5);
        assert_relative_eq!(grouped(baseline).loglik.unwrap(), loglik, epsilon = 1e-6);
    }
    assert!(grouped("weibull").details.unwrap().notes[0].contains("`ties = \"breslow\"`"));
    let exact = fit(
        json!({"baseline": "exponential", "ties": "breslow"}),
        "1",
        &data,
    );
    assert_relative_eq!(exact.estimates[0].estimate, 5.0 / 28.0, epsilon = 1e-9);
}

#[test]
fn a_grid_is_seen_in_a_small_sample_with_few_ties() {
    let data = Frame::from(vec![
        Column::numbers("time", [1.0, 1.0, 2.0, 3.0, 4.0, 5.0, 7.0, 9.0]),
        Column::numbers("status", [1.0; 8]),
    ]);
    // Of the 32 steps that someone enters, 24 are survived.
    let rate = fit(json!({"baseline": "exponential"}), "1", &data).estimates[0].estimate;
    assert_relative_eq!(rate, -libm::log(24.0 / 32.0), epsilon = 1e-6);
}

#[test]
fn rare_events_and_rounded_censoring_have_the_likelihood_of_their_intervals() {
    // Events, one of them alone after a year with none; dropouts; and those who meet the end.
    let groups = [
        (1.0, 1.0, 4),
        (2.0, 1.0, 3),
        (4.0, 1.0, 1),
        (2.0, 0.0, 100),
        (5.0, 0.0, 400),
    ];
    let rows = || {
        groups
            .iter()
            .flat_map(|&(time, status, count)| vec![[time, status]; count])
    };
    let data = Frame::from(vec![
        Column::numbers("time", rows().map(|row| row[0])),
        Column::numbers("status", rows().map(|row| row[1])),
    ]);
    for (meaning, early) in [("exact", [0.0, 0.0]), ("rounded", [1.0, 0.25])] {
        let loglik = |rate: f64| {
            let chance = -libm::expm1(-rate);
            let last = |early: f64| early * libm::log(chance / rate) - (1.0 - early) * rate;
            // The life table's rate of censoring in the second year, and an event's chance beside it.
            let mu = early[0] * 100.0 / (504.0 - 51.5) + 1e-300;
            let before = rate * libm::expm1(-rate - mu) / (rate + mu) * mu / libm::expm1(-mu);
            let events = 5.0 * libm::log(chance) + 3.0 * libm::log(before) - 6.0 * rate;
            events + 100.0 * (last(early[0]) - rate) + 400.0 * (last(early[1]) - 4.0 * rate)
        };
        let found = fit(
            json!({"baseline": "exponential", "censored_times": meaning}),
            "1",
            &data,
        );
        let [top, rate, se] = numbers(&found)[..] else {
            panic!("{found:?}")
        };
        assert_relative_eq!(top, loglik(rate), epsilon = 1e-8);
        for side in [-0.001, 0.001] {
            assert_relative_eq!(top - loglik(rate + side * se), 5e-7, max_relative = 0.01);
        }
    }
}

#[test]
fn a_spline_converges_when_every_row_enters_late() {
    for seed in 0..100 {
        for (start, time) in [
            ("x", "10 * time"),
            ("x - 50", "time"),
            ("floor(x - 50)", "ceiling(2 * time)"),
        ] {
            let formula = format!("Surv({start}, {start} + {time}, status) ~ group");
            let found = fit(json!({"baseline": "spline"}), &formula, &data(100, seed));
            assert!(found.estimates[0].se < 0.3, "{formula} {found:?}");
        }
    }
}

#[test]
fn refusals_name_the_cause() {
    for (settings, formula, cause) in [
        (json!({"baseline": "unspecified"}), "x", "use `cox`"),
        (json!({"df": 2}), "x", "`df` needs"),
        (
            json!({"baseline": "spline", "df": 0}),
            "x",
            "between 1 and 20",
        ),
        (
            json!({"baseline": "spline"}),
            "Surv(time * group, status) ~ x",
            "event at time 0",
        ),
        (json!({}), "x + (1 | group)", "no random effects"),
    ] {
        let message = try_fit(settings, formula, &data(30, 7))
            .unwrap_err()
            .to_string();
        assert!(message.contains(cause), "{message}");
    }
}
