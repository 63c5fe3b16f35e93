use super::*;
use crate::Formula;

fn data() -> Frame {
    let arms = ["b", "A", "c", "b", "A", "c", "b"];
    Frame::from(vec![
        Column::numbers("time", [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]),
        Column::numbers("status", [1.0, 0.0, 1.0, 1.0, 0.0, 1.0, 1.0]),
        Column::numbers("x", [0.5, 2.0, 1.0, 3.0, -1.0, 4.0, 0.0]),
        Column::numbers("twice", [1.0, 4.0, 2.0, 6.0, -2.0, 8.0, 0.0]),
        Column::numbers("site", [9.5, f64::NAN, -2.0, 9.5, -2.0, -2.0, 9.5]),
        Column::numbers("zero", [0.0; 7]),
        Column::texts("arm", arms.map(Some)),
    ])
}

fn load(formula: &str, missing: MissingStrata) -> Result<Sample, FitError> {
    let mut sample = Sample::default();
    let model = formula.parse::<Formula>().unwrap().into();
    sample.load(&model, &data(), missing, &[]).map(|()| sample)
}

#[test]
fn factors_and_interactions_are_coded_as_in_r() {
    let fixed = load("arm * x", MissingStrata::Drop).unwrap().fixed;
    assert_eq!(fixed.names, ["arm.b", "arm.c", "x", "arm.b:x", "arm.c:x"]);
    let restored = fixed.columns()[4]
        .iter()
        .map(|value| value * fixed.scales[4] + fixed.centres[4]);
    assert_eq!(
        restored.map(f64::round).collect::<Vec<_>>(),
        [0.0, 0.0, 1.0, 0.0, 0.0, 4.0, 0.0]
    );
    let nested = load("arm + arm:x", MissingStrata::Drop).unwrap().fixed;
    assert_eq!(nested.names[2..], ["arm.A:x", "arm.b:x", "arm.c:x"]);
}

#[test]
fn a_missing_stratum_is_dropped_or_kept() {
    let dropped = load("x + strata(site)", MissingStrata::Drop).unwrap();
    assert_eq!(dropped.dropped, [("`site` is missing".to_string(), 1)]);
    assert_eq!(dropped.strata.codes, [1, 0, 1, 0, 0, 1]);
    let kept = load("x + strata(site, arm)", MissingStrata::Keep).unwrap();
    assert_eq!(kept.strata.codes, [2, Grouping::MISSING, 1, 2, 0, 1, 2]);
    assert_eq!(kept.strata.label(2, &data()), "9.5.b");
}

#[test]
fn faults_name_their_column() {
    for (formula, cause) in [
        ("x + twice", "`twice` is collinear"),
        ("zero", "`zero` is constant"),
        ("site + strata(site)", "`site` is constant within"),
        ("Surv(x, status) ~ 1", "`x` cannot be negative, but row 5"),
        ("Surv(time, x) ~ 1", "`x` must be 1 for an event"),
        ("Surv(time, zero) ~ x", "`zero` shows no event"),
        ("sit", "the nearest is `site`"),
    ] {
        let message = load(formula, MissingStrata::Drop).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
