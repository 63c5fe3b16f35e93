//! From a maximum in the sample's units to named estimates, intervals and tests in the data's.

use super::{
    Correction, Pattern, VarianceCurve, entry_name, small_sample::CovarianceCurve,
    variance::boundary_test,
};
use crate::{
    Estimate, EstimateCovariance, Fit, FrailtyLaw, LikelihoodRatioTest, Name, Parameter, Status,
    Task, numerics::linalg::Matrix, sample::Sample,
};

/// The coefficients, then the entries of Σ in the order of [`Pattern::entries`]. The effects of
/// all groupings are numbered in turn.
pub(crate) struct Parameters {
    pub pattern: Pattern,
    /// How many are coefficients.
    pub coefficients: usize,
    pub names: Vec<Name>,
    /// What each is divided by to give the data's units.
    pub scales: Vec<f64>,
}

/// What a method found, in the sample's units and the order of [`Parameters`].
pub(crate) struct Estimates {
    pub values: Vec<f64>,
    /// The inverse of the information.
    pub covariance: Matrix,
    /// Whether Σ is.
    pub singular: bool,
    /// `None` for Wald's inference.
    pub correction: Option<Correction>,
}

/// A method's profile likelihood of each variance, in the sample's units.
pub(crate) trait VarianceProfile {
    /// Its approximate shape, and whether the interval's ends need refitting.
    fn curve(&self, effect: usize, estimate: f64, se: f64) -> (VarianceCurve, bool);

    /// Twice the fall in log-likelihood when `effect` has this variance. NaN, where a refit fails or
    /// would cost too much, leaves it to `curve`.
    fn refit(&mut self, effect: usize, variance: f64, curve: &VarianceCurve) -> f64;

    /// The statistic that `fit` prints for a variance of 0, where `refit` gave none.
    fn refit_for_details(&mut self, _effect: usize, _curve: &VarianceCurve) -> f64 {
        f64::NAN
    }
}

impl Parameters {
    pub fn new(sample: &Sample, law: FrailtyLaw) -> Self {
        let (mut sizes, mut effects) = (sample.effect_blocks.clone(), sample.effects.names.clone());
        let mut effect_scales = sample.effects.scales.clone();
        for term in &sample.further_terms {
            sizes.extend(&term.effect_blocks);
            effects.extend_from_slice(&term.effects.names);
            effect_scales.extend(&term.effects.scales);
        }
        let pattern = Pattern::new(&sizes);
        let mut names = sample.fixed.parameter_names("beta");
        let mut scales = sample.fixed.scales.clone();
        for (a, b) in pattern.entries() {
            names.push(match law {
                FrailtyLaw::Gamma => Parameter::FrailtyVariance.into(),
                _ => entry_name(&effects, (a, b)),
            });
            scales.push(effect_scales[a] * effect_scales[b]);
        }
        let coefficients = sample.fixed.len();
        Self {
            pattern,
            coefficients,
            names,
            scales,
        }
    }

    /// Estimates without standard errors.
    pub fn points(&self, values: &[f64]) -> Vec<Estimate> {
        let point = |k: usize| Estimate::point(self.names[k].clone(), values[k] / self.scales[k]);
        (0..self.names.len()).map(point).collect()
    }

    /// Gives `fit` these parameters' estimates, then those of new clusters; its status; and its
    /// details' covariance, degrees of freedom and tests.
    pub fn report(
        &self,
        task: &Task<'_>,
        found: &Estimates,
        profile: &mut impl VarianceProfile,
        fit: &mut Fit,
    ) {
        let mut report = Report {
            parameters: self,
            task,
            found,
            degrees: Vec::new(),
            curves: Vec::new(),
            tests: Vec::new(),
        };
        let entries = self.pattern.entries();
        let estimate = |k: usize| match k.checked_sub(self.coefficients).map(|entry| entries[entry])
        {
            None => report.coefficient(k),
            Some((a, b)) if a == b => report.variance(a, profile),
            Some(effects) => report.covariance(k, effects),
        };
        fit.estimates = (0..self.names.len()).map(estimate).collect();
        let (coefficients, entries) = fit.estimates.split_at(self.coefficients);
        if let Some(lost) = coefficients.iter().find(|estimate| estimate.se.is_nan()) {
            fit.status = Status::NoSe;
            fit.message = format!(
                "the coefficients use up all the clusters, so `{}` has no standard error; more clusters are needed",
                lost.name
            );
        } else if found.singular {
            fit.status = Status::Boundary;
            fit.message = match entries[..self.pattern.effects]
                .iter()
                .find(|variance| variance.estimate == 0.0)
            {
                Some(zero) => format!("`{}` is estimated as 0", zero.name),
                None => "the estimated covariance of the random effects is singular".into(),
            };
        }
        let predictions: Vec<_> = task
            .estimands
            .iter()
            .filter_map(|name| report.new_cluster(name, &fit.estimates))
            .collect();
        if let Some(details) = &mut fit.details {
            let mut covariance = found.covariance.clone();
            if let Some(correction) = &found.correction {
                correction.widen(&mut covariance, self.coefficients);
            }
            // An entry that is held at 0 is correlated with nothing.
            covariance.set_diagonal(
                &covariance.map_diagonal(|variance| variance.max(f64::MIN_POSITIVE.sqrt())),
            );
            details.covariance = Some(EstimateCovariance::rescaled(&fit.estimates, &covariance));
            (details.degrees_of_freedom, details.tests) = (report.degrees, report.tests);
        }
        fit.estimates.extend(predictions);
    }
}

/// Estimates in the making, in the order of [`Parameters`].
struct Report<'a, 't> {
    parameters: &'a Parameters,
    task: &'a Task<'t>,
    found: &'a Estimates,
    degrees: Vec<(Name, f64)>,
    /// By effect: the curve that its interval follows, and how much the correction widened it.
    curves: Vec<(VarianceCurve, f64)>,
    tests: Vec<LikelihoodRatioTest>,
}

/// The gradient of the coefficient `k`.
fn unit(k: usize) -> Vec<f64> {
    (0..=k).map(|other| f64::from(other == k)).collect()
}

impl Report<'_, '_> {
    fn student(&self, k: usize, variance: f64, degrees: f64) -> Estimate {
        let (name, scale) = (self.parameters.names[k].clone(), self.parameters.scales[k]);
        self.task.student(
            name,
            self.found.values[k] / scale,
            variance.sqrt() / scale,
            degrees,
        )
    }

    fn wald(&self, k: usize) -> Estimate {
        self.student(k, self.found.covariance[(k, k)], f64::INFINITY)
    }

    fn coefficient(&mut self, k: usize) -> Estimate {
        let Some(correction) = &self.found.correction else {
            return self.wald(k);
        };
        let (variance, degrees) = correction.apply(&unit(k), self.found.covariance[(k, k)]);
        self.degrees
            .push((self.parameters.names[k].clone(), degrees));
        self.student(k, variance, degrees)
    }

    /// With the interval and the p-value of its profile likelihood.
    fn variance(&mut self, effect: usize, profile: &mut impl VarianceProfile) -> Estimate {
        let (task, k) = (self.task, self.parameters.coefficients + effect);
        let (mut reported, scale) = (self.wald(k), self.parameters.scales[k]);
        let (own, refits_ends) =
            profile.curve(effect, reported.estimate * scale, reported.se * scale);
        let curve = (self.found.correction.as_ref())
            .map_or(own, |correction| own.restricted(correction.shares[effect]));
        let bias = f64::from(self.found.correction.is_some()) * curve.root_bias();
        let widening = curve.se() / own.se();
        self.curves.push((curve, widening));
        reported.se *= widening;

        let deviance = |refitted: f64, variance| match refitted.is_nan() {
            true => curve.deviance(variance),
            false => own.restrict_refit(&curve, variance, refitted),
        };
        let refitted = match reported.estimate {
            0.0 => 0.0,
            _ => profile.refit(effect, 0.0, &own),
        };
        let (at_zero, removed) = (
            deviance(refitted, 0.0),
            self.parameters.pattern.block_size(effect),
        );
        let mut test = boundary_test(&reported.name, at_zero, removed);
        reported.p_value = match task.null(&reported.name) * scale {
            null if null > 0.0 => {
                let root = deviance(profile.refit(effect, null, &own), null).sqrt();
                task.p_value(
                    &reported.name,
                    root.copysign(curve.estimate() - null) + bias,
                    f64::INFINITY,
                )
            }
            _ => test.p_value,
        };
        if task.details && refitted.is_nan() {
            let statistic = deviance(profile.refit_for_details(effect, &own), 0.0);
            test = boundary_test(&reported.name, statistic, removed);
        }
        self.tests.push(test);
        let mut end = |root| match refits_ends {
            true => curve.refitted_variance_at(root, at_zero, |at| {
                deviance(profile.refit(effect, at, &own), at)
            }),
            false => curve.variance_at(root),
        };
        let critical = task.critical_value();
        [reported.lower, reported.upper] =
            [(bias - critical).min(0.0), bias + critical].map(|root| end(root) / scale);
        reported
    }

    /// The parameter `k`, which is the covariance of the effects `a` and `b`.
    fn covariance(&mut self, k: usize, (a, b): (usize, usize)) -> Estimate {
        let (wald, scale) = (self.wald(k), self.parameters.scales[k]);
        let Some(correction) = &self.found.correction else {
            return wald;
        };
        let (entry, (first, second)) = (
            k - self.parameters.coefficients,
            (self.curves[a], self.curves[b]),
        );
        let mut se = wald.se * (first.1 * second.1).sqrt();
        if self.found.singular {
            // The observed information then knows only the directions along the boundary.
            se = se.max(correction.expected_error(entry) / scale);
        }
        let degrees = first.0.degrees().min(second.0.degrees());
        let curve = CovarianceCurve::new(correction.restricted[entry] / scale, se, degrees);
        // Where the curve takes the correlation for greater than it is, its short side is too short.
        let plain = self
            .task
            .student(wald.name.clone(), wald.estimate, se, curve.test_degrees());
        let [lower, upper] = curve.interval(self.task.level);
        let (lower, upper) = (lower.min(plain.lower), upper.max(plain.upper));
        let null = self.task.null(&wald.name);
        let (skewed, even) = (curve.statistic(null), (wald.estimate - null) / se);
        let statistic = if skewed.abs() < even.abs() {
            skewed
        } else {
            even
        };
        self.degrees.push((wald.name.clone(), curve.test_degrees()));
        let p_value = self
            .task
            .p_value(&wald.name, statistic, curve.test_degrees());
        Estimate {
            se,
            lower,
            upper,
            p_value,
            ..wald
        }
    }

    /// The effect of a term in a new cluster, if `name` asks for that and the model has the term.
    fn new_cluster(&self, name: &Name, estimates: &[Estimate]) -> Option<Estimate> {
        let Parameter::NewCluster(term) = Parameter::parse(name) else {
            return None;
        };
        let Parameters {
            names,
            scales,
            coefficients,
            ..
        } = self.parameters;
        let find = |wanted| {
            names
                .iter()
                .position(|name| Parameter::parse(name) == wanted)
        };
        let coefficient = find(Parameter::Coefficient(term))?;
        let mean = Estimate {
            name: name.clone(),
            p_value: f64::NAN,
            ..estimates[coefficient]
        };
        let Some(k) = find(Parameter::Variance(term)) else {
            return Some(mean);
        };
        let (effect, curve) = (k - coefficients, self.curves[k - coefficients].0);
        let se = (mean.se * mean.se + curve.estimate() / scales[k]).sqrt();
        let reach =
            self.found
                .correction
                .as_ref()
                .map_or(self.task.critical_value() * se, |correction| {
                    let slope = correction.variance_slope(&unit(coefficient), effect)
                        / (scales[coefficient] * scales[coefficient]);
                    let of_mean = |variance: f64| {
                        (mean.se * mean.se + slope * (variance - curve.estimate()))
                            .max(f64::MIN_POSITIVE)
                    };
                    curve.prediction_reach(self.task.level, |variance| {
                        of_mean(variance) + variance / scales[k]
                    })
                });
        Some(Estimate {
            se,
            lower: mean.estimate - reach,
            upper: mean.estimate + reach,
            ..mean
        })
    }
}
