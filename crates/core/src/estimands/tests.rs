//! The lattice against the plain double sum, and the gradient against finite differences.

use approx::assert_abs_diff_eq;
use libm::{exp, pow};

use super::{evaluation::Evaluation, *};
use crate::{
    Column, CurveSummary, Estimand, Fit, Frame, Model, Name, Task,
    numerics::{
        lanes::{dot, sum},
        stream::Stream,
    },
    sample::MissingStrata,
};

const ROWS: usize = 40;

/// H(t) = rate · t^0.6 in each of two strata, or the same frozen between `jumps`.
#[derive(Clone)]
struct Curves {
    rates: [f64; 2],
    jumps: Option<Vec<f64>>,
}

impl Curves {
    fn hazard(&self, stratum: usize, time: f64) -> f64 {
        let last = |jumps: &Vec<f64>| *jumps.iter().rfind(|&&jump| jump <= time).unwrap_or(&0.0);
        self.rates[stratum] * pow(self.jumps.as_ref().map_or(time, last), 0.6)
    }
}

impl FittedCurves for Curves {
    fn shape(&self, _: usize) -> CurveShape<'_> {
        (self.jumps.as_deref()).map_or(CurveShape::Smooth(&[]), CurveShape::Steps)
    }

    fn cumulative_hazards(&self, stratum: usize, times: &[f64]) -> Vec<f64> {
        times.iter().map(|&t| self.hazard(stratum, t)).collect()
    }

    fn variance(&mut self, _: &Gradient) -> (f64, f64) {
        (0.0, f64::INFINITY)
    }
}

fn load(formula: &str) -> (Frame, Model, Sample) {
    let mut stream = Stream::new(1);
    let cycle = |name, period| Column::numbers(name, (0..ROWS).map(|row| (row % period) as f64));
    let data = Frame::from(vec![
        cycle("time", 7),
        Column::numbers("status", [1.0; ROWS]),
        cycle("arm", 2),
        cycle("id", 5),
        Column::numbers("s", (0..ROWS).map(|row| f64::from(row < 15))),
        Column::numbers("z", (0..ROWS).map(|_| stream.normal())),
    ]);
    let model = Model::from(formula.parse::<crate::Formula>().unwrap());
    let mut sample = Sample::default();
    sample
        .load(&model, &data, MissingStrata::Drop, &[])
        .unwrap();
    (data, model, sample)
}

/// Equation 3 for `rmst@3`, by the midpoint rule in the normal effect and in the fifth root of time.
fn plain(fitted: &Standardisation<'_>, curves: &Curves) -> f64 {
    let times: Vec<(f64, f64)> = match &curves.jumps {
        Some(_) => vec![(0.0, 0.5), (0.5, 0.7), (1.2, 1.8)],
        None => (0..1500)
            .map(|step| (f64::from(step) + 0.5) / 1500.0)
            .map(|u| (3.0 * pow(u, 5.0), 15.0 * pow(u, 4.0) / 1500.0))
            .collect(),
    };
    let [log_risks, variances] = fitted.risks(&fitted.observed());
    let row_mean = |row: usize, hazard: f64| {
        let (hazard, variance) = (hazard * exp(log_risks[row]), variances[row]);
        let normal = |z: f64| exp(-hazard * exp(variance.sqrt() * z) - z * z / 2.0);
        match fitted.frailty {
            FittedFrailty::None => exp(-hazard),
            FittedFrailty::Gamma(_) => pow(1.0 + variance * hazard, -1.0 / variance),
            FittedFrailty::Normal(_) => {
                let total: f64 = (-140..=140).map(|k| normal(f64::from(k) / 20.0)).sum();
                total / 20.0 / std::f64::consts::TAU.sqrt()
            }
        }
    };
    let cells = (0..ROWS).flat_map(|row| times.iter().map(move |time| (row, time)));
    let term = |(row, &(time, weight)): (usize, &(f64, f64))| {
        let stratum = fitted.sample.strata.codes[row] as usize;
        weight * row_mean(row, curves.hazard(stratum, time))
    };
    cells.map(term).sum::<f64>() / ROWS as f64
}

fn slope(value: impl Fn(f64) -> f64) -> f64 {
    (value(1e-4) - value(-1e-4)) / 2e-4
}

#[test]
fn the_restricted_mean_and_its_gradient_match_the_plain_sum() {
    let (_, _, sample) = load("arm + z + strata(s) + (1 + z | id)");
    let covariance = Matrix::from_row_slice(2, 2, &[6.0, 0.4, 0.4, 0.9]);
    let estimand = Estimand {
        summary: CurveSummary::RestrictedMean,
        contrast: None,
        time: 3.0,
    };
    let steps = Some(vec![0.5, 1.2, 3.5]);
    for (frailty, jumps) in [
        (FittedFrailty::None, None),
        (FittedFrailty::Gamma(1.3), None),
        (FittedFrailty::Gamma(0.2), steps.clone()),
        (FittedFrailty::Normal(&covariance), steps),
    ] {
        let rates = [0.3, 2.0];
        let curves = Curves { rates, jumps };
        let fitted = Standardisation {
            sample: &sample,
            coefficients: &[0.4, -0.9],
            frailty,
            memberships: &[],
        };
        let Evaluation {
            by_row, gradient, ..
        } = fitted.evaluate(&curves, estimand, &[fitted.observed()]);
        let assert_close = |found, expected| assert_abs_diff_eq!(found, expected, epsilon = 1e-6);
        assert_close(sum(&by_row), plain(&fitted, &curves));

        let with_beta = |step| {
            let coefficients = &[0.4, step - 0.9];
            let moved = Standardisation {
                coefficients,
                ..fitted
            };
            plain(&moved, &curves)
        };
        assert_close(gradient.coefficients[1], slope(with_beta));

        let with_rate = |step| {
            let rates = [0.3, 2.0 + step];
            let jumps = curves.jumps.clone();
            plain(&fitted, &Curves { rates, jumps })
        };
        let HazardSlopes { times, slopes } = &gradient.baseline[1];
        let hazards = curves.cumulative_hazards(1, times);
        assert_close(dot(slopes, &hazards) / 2.0, slope(with_rate));

        let with_frailty = |frailty| plain(&Standardisation { frailty, ..fitted }, &curves);
        if let FittedFrailty::Gamma(variance) = frailty {
            let moved = |step| with_frailty(FittedFrailty::Gamma(variance + step));
            assert_close(gradient.effects[(0, 0)], slope(moved));
        }
        if let FittedFrailty::Normal(_) = frailty {
            let moved = |step| {
                let covariance = covariance.add_scalar(step);
                let frailty = FittedFrailty::Normal(&covariance);
                plain(&Standardisation { frailty, ..fitted }, &curves)
            };
            assert_close(gradient.effects.sum(), slope(moved));
        }
    }
}

#[test]
fn a_contrast_sets_the_column_for_everyone() {
    let (data, model, sample) = load("arm");
    let mut curves = Curves {
        rates: [0.5, 0.5],
        jumps: None,
    };
    let task = Task {
        estimands: &["survival.arm@1", "survival@1", "rmst.z@1"].map(Name::from),
        ..Task::new(&data, &model)
    };
    // Half are treated, so the standard units are ±1 and the log risks ±0.3.
    let fitted = Standardisation {
        sample: &sample,
        coefficients: &[0.3],
        frailty: FittedFrailty::None,
        memberships: &[],
    };
    let mut fit = Fit::default();
    fitted.add_plain_estimates(&mut curves, &task, &mut fit);
    let [control, treated] = [-0.3, 0.3].map(|log_risk| exp(-0.5 * exp(log_risk)));
    let [contrast, whole] = &fit.estimates[..] else {
        panic!("{:?}", fit.estimates);
    };
    assert_abs_diff_eq!(contrast.estimate, treated - control, epsilon = 1e-7);
    assert_abs_diff_eq!(contrast.se, 0.0, epsilon = 1e-12);
    assert_abs_diff_eq!(whole.estimate, (treated + control) / 2.0, epsilon = 1e-7);
    let spread = (control - treated) / 2.0;
    assert_abs_diff_eq!(whole.se, spread / (ROWS as f64).sqrt(), epsilon = 1e-7);
}

/// Arms of equal risk, whose log hazards have independent errors of these sizes.
struct Uncertain {
    curves: Curves,
    errors: [f64; 2],
}

impl FittedCurves for Uncertain {
    fn shape(&self, stratum: usize) -> CurveShape<'_> {
        self.curves.shape(stratum)
    }

    fn cumulative_hazards(&self, stratum: usize, times: &[f64]) -> Vec<f64> {
        self.curves.cumulative_hazards(stratum, times)
    }

    fn variance(&mut self, gradient: &Gradient) -> (f64, f64) {
        let HazardSlopes { times, slopes } = &gradient.baseline[0];
        let (level, beta) = (
            dot(slopes, &self.cumulative_hazards(0, times)),
            gradient.coefficients[0],
        );
        let loadings = [
            (level - beta) * self.errors[0] / 2.0,
            (level + beta) * self.errors[1] / 2.0,
        ];
        (dot(&loadings, &loadings), f64::INFINITY)
    }
}

fn uncertain_fit(estimand: &str, errors: [f64; 2]) -> Fit {
    let (data, model, sample) = load("arm");
    let task = Task {
        estimands: &[estimand.into()],
        ..Task::new(&data, &model)
    };
    let fitted = Standardisation {
        sample: &sample,
        coefficients: &[0.0],
        frailty: FittedFrailty::None,
        memberships: &[],
    };
    let curves = Curves {
        rates: [0.1; 2],
        jumps: Some(vec![1.0]),
    };
    let mut fit = Fit::default();
    fitted.add_plain_estimates(&mut Uncertain { curves, errors }, &task, &mut fit);
    fit
}

#[test]
fn a_contrast_leans_as_its_less_certain_arm_does() {
    let ends = |errors| {
        let found = uncertain_fit("survival.arm@1", errors).estimates.remove(0);
        [found.lower, found.upper]
    };
    // Wald's ends are ±0.053, which is 0.012 or more from these.
    let exact = [1.96, -1.96].map(|z| exp(-0.1 * exp(0.3 * z)) - exp(-0.1));
    assert_abs_diff_eq!(ends([1e-4, 0.3])[..], exact[..], epsilon = 1e-5);
    assert_abs_diff_eq!(ends([0.3, 1e-4])[0], -exact[1], epsilon = 1e-5);
    let on_ellipse = |step: u32| {
        let (sin, cos) = libm::sincos(f64::from(step) / 1000.0);
        exp(-0.1 * exp(1.96 * 0.5 * sin)) - exp(-0.1 * exp(1.96 * 0.2 * cos))
    };
    let extremes = [f64::min, f64::max].map(|pick| (0..6284).map(on_ellipse).fold(0.0, pick));
    assert_abs_diff_eq!(ends([0.2, 0.5])[..], extremes[..], epsilon = 1e-5);
}

#[test]
fn a_flat_curve_counts_only_just_past_the_end_of_follow_up() {
    // Follow-up ends at 6 and the log hazard's error is 0.3 / √2, so the limit is near 6.38.
    let found = |estimand| uncertain_fit(estimand, [0.3; 2]);
    assert_abs_diff_eq!(
        found("survival@6.35").estimates[0].estimate,
        exp(-0.1),
        epsilon = 1e-6
    );
    for estimand in [
        "survival@6.42",
        "survival.arm@9",
        "rmst@12",
        "rmst.arm@1e300",
    ] {
        let fit = found(estimand);
        assert!(fit.estimates[0].estimate.is_nan(), "{estimand}");
        assert!(fit.message.contains("there is no"), "{estimand}");
    }
}

#[test]
fn an_arm_with_no_hazard_is_only_as_sure_as_its_subjects_make_it() {
    // Of the 40 rows, 34 are followed to 0.5.
    let none = uncertain_fit("survival@0.5", [0.3; 2]).estimates.remove(0);
    assert_abs_diff_eq!(
        none.lower,
        34.0 / (34.0 + 1.959964 * 1.959964),
        epsilon = 1e-6
    );
    let data = Frame::from(vec![
        Column::numbers("time", [1.0, 1.5, 3.0, 3.0, 3.0, 3.0, 3.0, 3.0]),
        Column::numbers("status", [1.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]),
        Column::numbers("x", [1.0, 1.0, 1.0, 1.0, 0.0, 0.0, 0.0, 0.0]),
    ]);
    let fitting = crate::Fitting {
        estimands: &["survival.x@2".into()],
        ..crate::Fitting::new("x")
    };
    // Fisher's exact test gives 0.43.
    let fit = fitting.fit(&data).unwrap().fit;
    assert!(
        fit.estimate("survival.x@2").unwrap().p_value > 0.1,
        "{fit:?}"
    );
}

#[test]
fn a_jump_moves_the_hazard_at_every_later_time() {
    let slopes = HazardSlopes {
        times: vec![0.0, 1.0, 2.5],
        slopes: vec![100.0, 10.0, 1.0],
    };
    assert_eq!(slopes.in_jumps(&[1.0, 2.0, 3.0]), [11.0, 1.0, 0.0]);
}
