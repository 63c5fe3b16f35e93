//! Curves from times that were rounded up, from thin risk sets and from small strata.

use approx::assert_relative_eq;
use libm::{exp, log};
use survmc_core::{
    CensoredTimes, Column, Estimate, Frame, Inference, Method, Model, Task,
    methods::{cox::Cox, nonparametric::KaplanMeier},
    numerics::stream::Stream,
};

use super::{as_recorded, estimate, fit, trial};

/// Rows from counts of (time, status).
fn table(cells: &[(f64, f64, f64)]) -> Frame {
    let rows =
        || (cells.iter()).flat_map(|&cell| std::iter::repeat_n(cell, cell.2.round() as usize));
    Frame::from(vec![
        Column::numbers("time", rows().map(|row| row.0)),
        Column::numbers("status", rows().map(|row| row.1)),
    ])
}

/// The expected counts by year for a hazard of 0.4, censoring uniform up to `longest`, and an end at 3.
fn expected_counts(longest: f64) -> Frame {
    let followed = |t: f64| 1e5 * exp(-0.4 * t) * (1.0 - t / longest);
    let later_events = |t: f64| followed(t) - 1e5 * exp(-0.4 * t) / (0.4 * longest);
    let years = [1.0, 2.0, 3.0].into_iter().flat_map(|t| {
        let events = later_events(t - 1.0) - later_events(t);
        let staying = if t < 3.0 { followed(t) } else { 0.0 };
        [
            (t, 1.0, events),
            (t, 0.0, followed(t - 1.0) - events - staying),
        ]
    });
    table(&Vec::from_iter(years))
}

#[test]
fn yearly_counts_give_back_the_exponential_curve() {
    let censored_times = Some(CensoredTimes::Rounded);
    let curves = KaplanMeier {
        censored_times,
        ..KaplanMeier::default()
    };
    let cox = Cox {
        censored_times,
        ..Cox::default()
    };
    for data in [f64::INFINITY, 6.0].map(expected_counts) {
        for (name, truth) in [
            ("survival@1.5", exp(-0.6)),
            ("survival@3", exp(-1.2)),
            ("rmst@2.5", (1.0 - exp(-1.0)) / 0.4),
        ] {
            for method in [&curves as &dyn Method, &cox] {
                assert_relative_eq!(
                    estimate(method, "1", &data, name).estimate,
                    truth,
                    max_relative = 5e-3
                );
            }
        }
        let notes = fit(&curves, "1", &data, "rmst@1", None)
            .unwrap()
            .details
            .unwrap()
            .notes;
        assert!(notes[0].contains("median survival 1.73"), "{notes:?}");
    }
}

#[test]
fn one_gap_has_the_binomial_error() {
    let data = table(&[(2.0, 1.0, 400.0), (2.0, 0.0, 600.0)]);
    let area = |p: f64| 2.0 * (p.sqrt() - 1.0) / log(p);
    for (name, of) in [
        ("survival@1", f64::sqrt as fn(f64) -> f64),
        ("rmst@1", area),
    ] {
        let se = (of(0.600_01) - of(0.599_99)) / 2e-5 * f64::sqrt(0.24 / 1000.0);
        for (method, closeness) in [
            (&KaplanMeier::default() as &dyn Method, 1e-8),
            (&Cox::default(), 2e-3),
        ] {
            let found = estimate(method, "1", &data, name);
            assert_relative_eq!(found.estimate, of(0.6), max_relative = closeness);
            assert_relative_eq!(found.se, se, max_relative = closeness);
        }
    }
}

#[test]
fn times_with_few_ties_stay_as_recorded_and_whole_weights_are_ties() {
    let data = trial(&mut Stream::new(1), 200, 1.0, 0.002);
    let [own, recorded] = [KaplanMeier::default(), as_recorded()]
        .map(|method| estimate(&method, "arm", &data, "rmst.arm@2"));
    assert_eq!((own.estimate, own.se), (recorded.estimate, recorded.se));

    let cells = [(1.0, 1.0, 3.0), (2.0, 1.0, 4.0), (3.0, 0.0, 5.0)];
    let mut counted = table(&cells.map(|(time, status, _)| (time, status, 1.0)));
    counted
        .columns
        .push(Column::numbers("n", cells.map(|cell| cell.2)));
    let weighted = KaplanMeier {
        weights: Some("n".into()),
        ..KaplanMeier::default()
    };
    let [counted, copied] = [(weighted, counted), (KaplanMeier::default(), table(&cells))]
        .map(|(method, data)| estimate(&method, "1", &data, "rmst@2.5"));
    assert_eq!((counted.estimate, counted.se), (copied.estimate, copied.se));
}

#[test]
fn censoring_since_the_last_event_widens_the_interval() {
    // Of the 4 at risk at the event, two lose a half and a quarter of the time to 4.
    let data = table(&[
        (1.0, 1.0, 1.0),
        (2.0, 0.0, 1.0),
        (3.0, 0.0, 1.0),
        (5.0, 0.0, 1.0),
    ]);
    let (lost, z) = (f64::sqrt(2.0) * 0.75 / 4.0, 1.959_963_985);
    let found = estimate(&KaplanMeier::default(), "1", &data, "survival@4");
    let spread = libm::hypot(f64::sqrt(1.0 / 12.0) / log(0.75), lost);
    assert_relative_eq!(
        found.lower,
        libm::pow(0.75, exp(z * spread)),
        epsilon = 1e-8
    );
    let found = estimate(&Cox::default(), "1", &data, "survival@4");
    assert_relative_eq!(
        found.se,
        exp(-0.25) * 0.25 * libm::hypot(1.0, lost),
        epsilon = 1e-7
    );
}

#[test]
fn late_entry_widens_the_interval_and_a_curve_that_ends_before_it_is_refused() {
    let mut data = table(&[(2.0, 1.0, 1.0), (4.0, 0.0, 1.0), (5.0, 0.0, 1.0)]);
    data.columns.push(Column::numbers("entry", [0.0, 1.0, 1.5]));
    let formula = "Surv(entry, time, status) ~ 1";
    let found = estimate(&KaplanMeier::default(), formula, &data, "survival@3");
    // One event in 3.5 of exposure, and the 3 at risk of it missed 2.5 between them.
    let spread = libm::hypot(f64::sqrt(1.0 / 6.0), 2.5 / 3.0 / 3.5) / log(1.5);
    assert_relative_eq!(
        found.lower,
        libm::pow(2.0 / 3.0, exp(1.959_963_985 * spread)),
        epsilon = 1e-8
    );
    data.columns[2].values = vec![0.0, 3.0, 3.0];
    let refusal = fit(&KaplanMeier::default(), formula, &data, "rmst@4", None).unwrap_err();
    assert!(refusal.to_string().contains("before the others entered"));
}

/// Survival at 3.5 in centres of 6 rows, where each has so many events by then.
fn of_centres(events: &[usize], method: &Cox, formula: &str, design: &str) -> Estimate {
    let rows = 0..6 * events.len();
    let time = |row: usize| (row % 6) as f64 / 2.0 + 0.5 + row as f64 / 1e3;
    let has_event = |row: usize| row % 6 < events[row / 6];
    let data = Frame::from(vec![
        Column::numbers(
            "time",
            rows.clone()
                .map(|row| time(row) + 9.0 * f64::from(!has_event(row))),
        ),
        Column::numbers("status", rows.clone().map(|row| f64::from(has_event(row)))),
        Column::numbers("centre", rows.map(|row| (row / 6) as f64)),
    ]);
    let design = Model::from(design.parse::<survmc_core::Formula>().unwrap());
    let model = method
        .checked_model(Some(&formula.parse().unwrap()), &design)
        .unwrap();
    let mut task = Task {
        estimands: &["survival@3.5".into()],
        ..Task::new(&data, &model)
    };
    method
        .worker()
        .unwrap()
        .fit(&mut task)
        .unwrap()
        .estimates
        .remove(0)
}

#[test]
fn pairs_show_no_curves_of_their_own() {
    let mut data = trial(&mut Stream::new(1), 40, 0.0, 0.0);
    data.columns[4].values = (0..40).map(|row| f64::from(row / 2)).collect();
    let found = fit(
        &Cox::default(),
        "arm + strata(site)",
        &data,
        "rmst@0.1",
        None,
    )
    .unwrap();
    assert!(found.estimates[1].estimate.is_nan() && found.message.contains("under 3 rows"));
}

#[test]
fn small_strata_give_the_share_that_survives_and_drawn_ones_its_spread() {
    let (events, cox) = ([1, 4, 1, 4, 0, 2], Cox::default());
    let fixed = of_centres(&events, &cox, "strata(centre)", "1");
    assert_relative_eq!(fixed.estimate, 24.0 / 36.0, epsilon = 3e-3);
    let plain = Cox {
        inference: Inference::Wald,
        ..Cox::default()
    };
    assert!(of_centres(&events, &plain, "strata(centre)", "1").estimate > 0.69);
    // The centres' counts have a variance of 2.8, and t on 5 degrees of freedom is 2.5706.
    for (formula, design) in [
        ("strata(centre)", "(1 | centre)"),
        ("strata(centre) + cluster(centre)", "1"),
    ] {
        let drawn = of_centres(&events, &cox, formula, design);
        assert_relative_eq!(drawn.se, f64::sqrt(2.8 / 6.0) / 6.0, max_relative = 0.02);
        let reach =
            log(log(drawn.lower) / log(drawn.estimate)) * drawn.estimate * -log(drawn.estimate);
        assert_relative_eq!(reach / drawn.se, 2.5706, epsilon = 1e-3);
    }
    assert!(fixed.se < 0.09, "{fixed:?}");
}
