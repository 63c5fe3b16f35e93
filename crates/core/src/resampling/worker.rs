//! Fits a data set and its resamples, one after another from one random stream.

use rand::RngExt;

use super::{
    COPIES, MOST_SAMPLES, Resampled, Resampling, inference,
    permutation::Allocation,
    scarcity::{Events, widen},
    units::{Labels, Units},
};
use crate::{
    Column, Estimate, EstimateCovariance, Fit, FitError, Frame, Model, Parameter, Status, Task,
    Worker,
    formula::Expression,
    numerics::{linalg::Matrix, stream::Stream},
    verdict::quoted,
};

pub(super) struct Resampler {
    method: Resampled,
    inner: Box<dyn Worker>,
    units: Units,
}

/// The resampled fits of one data set.
struct Refits<'a> {
    worker: &'a mut dyn Worker,
    task: &'a Task<'a>,
    model: &'a Model,
    stream: Stream,
    /// The estimates whose inference is replaced, each with its position in the fit.
    targets: Vec<(usize, Estimate)>,
    /// By target and resample; NaN where the resample gave none.
    values: Vec<Vec<f64>>,
    /// The resamples that gave no value for some target.
    failed: usize,
}

impl Refits<'_> {
    /// Fits `data`, and keeps `value(own estimate, resampled estimate)` for each target.
    fn add(
        &mut self,
        data: &Frame,
        value: impl Fn(&Estimate, &Estimate) -> f64,
    ) -> Result<(), FitError> {
        let outcome = self.worker.fit(&mut Task {
            data,
            model: self.model,
            seed: self.stream.seed(),
            details: false,
            observer: None,
            ..*self.task
        });
        let fit = match outcome {
            // A likelihood that rises without end still shows which way its estimates go.
            Ok(fit) if fit.status.is_usable() || fit.status == Status::Diverged => fit,
            Ok(_) | Err(FitError::Data(_)) => Fit::default(),
            Err(error) => return Err(error),
        };
        let find = |(place, own): &(usize, Estimate)| {
            let usual = fit.estimates.get(*place).filter(|at| at.name == own.name);
            usual.or_else(|| fit.estimate(&own.name))
        };
        // If a factor has lost a level, its other levels may have another reference.
        let lost = self.targets.iter().filter(|target| find(target).is_none());
        let lost: Vec<_> = lost.filter_map(|(_, own)| factor_of(&own.name)).collect();
        let mut is_whole = true;
        for (target, values) in self.targets.iter().zip(&mut self.values) {
            let found = find(target).filter(|at| {
                (fit.status.is_usable() || at.estimate.is_infinite())
                    && (lost.is_empty() || factor_of(&at.name).is_none_or(|at| !lost.contains(&at)))
            });
            values.push(found.map_or(f64::NAN, |found| value(&target.1, found)));
            is_whole &= values[values.len() - 1].is_finite();
        }
        self.failed += usize::from(!is_whole);
        Ok(())
    }
}

/// `grade` for `beta.grade.2`.
fn factor_of(parameter: &str) -> Option<&str> {
    match Parameter::parse(parameter) {
        Parameter::Coefficient(name) => Some(name.rsplit_once('.')?.0),
        _ => None,
    }
}

/// Whether `parameter` is the effect of a main term that is made of `column` alone.
fn is_effect_of(parameter: &str, column: &str, model: &Model) -> bool {
    let name = match Parameter::parse(parameter) {
        Parameter::Coefficient(name) | Parameter::Test(name) => Some(name),
        Parameter::Marginal(estimand) => estimand.contrast,
        _ => None,
    };
    let variables = model.formula.fixed.variables();
    let own = variables.filter(|at| at.columns().iter().all(|at| *at == column));
    let mut rests = own
        .map(Expression::name)
        .filter_map(|own| name?.strip_prefix(&own));
    rests.any(|rest| rest.is_empty() || (rest.starts_with('.') && !rest.contains(':')))
}

impl Resampler {
    pub fn new(method: Resampled) -> Result<Self, FitError> {
        Ok(Self {
            inner: method.method.worker()?,
            method,
            units: Units::default(),
        })
    }
}

impl Worker for Resampler {
    fn fit(&mut self, task: &mut Task<'_>) -> Result<Fit, FitError> {
        let model = &self.method.inner_model(task.model);
        let observer = task.observer.as_mut().map(|observer| &mut **observer as _);
        let mut fit = self.inner.fit(&mut Task {
            model,
            observer,
            ..*task
        })?;
        if !fit.status.is_usable() {
            return Ok(fit);
        }
        let mut needed = crate::Method::columns(&self.method, task.model);
        // With no formula, it is an estimand that names the arms.
        let contrasts = task
            .estimands
            .iter()
            .filter_map(|name| match Parameter::parse(name) {
                Parameter::Marginal(estimand) => estimand.contrast,
                _ => None,
            });
        for contrast in contrasts {
            let names = task.data.columns.iter().map(|column| &column.name);
            needed.extend(names.filter(|name| contrast.starts_with(*name)).cloned());
        }
        self.units.load(&task.model.formula, &needed, task.data)?;
        let task = &Task {
            observer: None,
            estimates_only: !matches!(self.method.resampling, Resampling::Permutation { .. }),
            ..*task
        };
        let mut refits = Refits {
            worker: &mut *self.inner,
            task,
            model: &self.method.model_for_resamples(task.model),
            stream: Stream::new(task.seed).split(),
            targets: Vec::new(),
            values: Vec::new(),
            failed: 0,
        };
        let note = match &self.method.resampling {
            Resampling::Bootstrap { samples } => {
                spread(&mut refits, &mut self.units, Some(*samples), &mut fit)?
            }
            Resampling::Jackknife => spread(&mut refits, &mut self.units, None, &mut fit)?,
            Resampling::Permutation { covariate, samples } => {
                let covariate = Resampling::permuted(covariate.as_deref(), &model.formula);
                permute(
                    &mut refits,
                    &self.units,
                    covariate.map_err(FitError::Setup)?,
                    *samples,
                    &mut fit,
                )?
            }
        };
        let (failed, all) = (refits.failed, refits.values.first().map_or(0, Vec::len));
        fit.diagnostics
            .push(("resamples_failed".into(), failed as f64));
        if failed > 0 {
            fit.remark(&format!("{failed} of {all} resamples lack a finite result"));
        }
        if let Some(details) = &mut fit.details {
            details.notes.push(note);
        }
        Ok(fit)
    }
}

impl Refits<'_> {
    /// One of `count` units.
    fn draw(&mut self, count: usize) -> usize {
        self.stream.generator().random_range(0..count as u32) as usize
    }

    /// Makes targets of the estimates that count and are `wanted`.
    fn choose(&mut self, fit: &Fit, wanted: impl Fn(&str) -> bool) {
        let counts = |own: &Estimate| own.estimate.is_finite() || !own.p_value.is_nan();
        let all = fit.estimates.iter().cloned().enumerate();
        self.targets = all
            .filter(|(_, own)| counts(own) && wanted(&own.name))
            .collect();
        self.values = vec![Vec::new(); self.targets.len()];
    }
}

/// A result that rests on a minority of the resamples says more of which ones failed than of the data.
fn are_enough(values: &[f64]) -> bool {
    let finite = values.iter().filter(|value| value.is_finite()).count();
    finite > 1 && 2 * finite >= values.len()
}

/// Whether a spread of resamples can test it. A variance or a rate is at the edge of its range at 0.
fn is_free_at_zero(parameter: &str) -> bool {
    match Parameter::parse(parameter) {
        Parameter::Coefficient(_) | Parameter::Membership { .. } | Parameter::Other(_) => true,
        Parameter::Marginal(estimand) => estimand.contrast.is_some(),
        _ => false,
    }
}

/// The bootstrap with this many `samples`, or else the jackknife. Returns a sentence about it.
fn spread(
    refits: &mut Refits<'_>,
    units: &mut Units,
    samples: Option<usize>,
    fit: &mut Fit,
) -> Result<String, FitError> {
    let (task, count) = (refits.task, units.len());
    let noun = if units.are_clusters() {
        "cluster"
    } else {
        "row"
    };
    let is_test = |name: &str| matches!(Parameter::parse(name), Parameter::Test(_));
    if fit.estimates.iter().all(|own| is_test(&own.name)) {
        return Err(FitError::Setup(
            "this method gives only tests, whose resampling is a `permutation`".into(),
        ));
    }
    if count < 2 || samples.unwrap_or(count) > MOST_SAMPLES {
        return Err(FitError::Data(format!(
            "resampling needs 2 or more {noun}s, and a jackknife at most {MOST_SAMPLES}; there are {count}"
        )));
    }
    // A cluster's own coefficient, or its own baseline, means another cluster's in each resample.
    let is_by_cluster = |expression: &Expression| {
        expression
            .columns()
            .iter()
            .any(|column| units.identifiers.iter().any(|at| at == column))
    };
    let has_cluster_strata = task.model.formula.strata.iter().any(is_by_cluster);
    let by_cluster = task
        .model
        .formula
        .fixed
        .variables()
        .filter(|at| is_by_cluster(at));
    let by_cluster: Vec<_> = by_cluster.map(|variable| variable.name() + ".").collect();
    refits.choose(fit, |name| match Parameter::parse(name) {
        Parameter::Test(_) | Parameter::NewCluster(_) => false,
        Parameter::Coefficient(name) => !name
            .split(':')
            .any(|at| by_cluster.iter().any(|own| at.starts_with(own))),
        Parameter::Baseline { stratum, .. } | Parameter::CumulativeHazard { stratum, .. } => {
            by_cluster.is_empty() && (stratum.is_none() || !has_cluster_strata)
        }
        _ => true,
    });

    let mut resample = units.copy(task.data);
    let estimate = |_: &Estimate, found: &Estimate| found.estimate;
    if let Some(samples) = samples.filter(|_| refits.model.weights != task.model.weights) {
        resample.columns.push(Column::numbers(COPIES, []));
        let mut copies = vec![0; count];
        for _ in 0..samples {
            copies.fill(0);
            (0..count).for_each(|_| copies[refits.draw(count)] += 1);
            units.take_weighted(&copies, task.data, &mut resample);
            refits.add(&resample, estimate)?;
        }
    } else if let Some(samples) = samples {
        let (labels, mut draws) = (
            Labels::new(units, task.data, &mut resample)?,
            vec![0; count],
        );
        for _ in 0..samples {
            draws.fill_with(|| refits.draw(count));
            units.take(draws.iter().copied(), task.data, &mut resample);
            labels.apply(units, &draws, &mut resample);
            refits.add(&resample, estimate)?;
        }
    } else {
        for left_out in 0..count {
            units.take(
                (0..count).filter(|&unit| unit != left_out),
                task.data,
                &mut resample,
            );
            refits.add(&resample, estimate)?;
        }
    }

    let infer = if samples.is_some() {
        inference::bootstrap
    } else {
        inference::jackknife
    };
    // A method of the user's own may read the data otherwise.
    let (events, mut widened) = (Events::new(task).ok(), Vec::new());
    for ((place, own), values) in refits.targets.iter().zip(&refits.values) {
        // With no event by an estimand's time, no resample has one, and only the method can say more.
        if own.se == 0.0 {
            continue;
        }
        let mut found = Estimate::point(own.name.clone(), own.estimate);
        if are_enough(values) {
            found = infer(task, own, values, count as f64);
            if own.lower < own.upper && events.as_ref().is_some_and(|at| at.are_scarce(&own.name)) {
                widen(&mut found, own);
                widened.push(own.name.to_string());
            }
        }
        if !is_free_at_zero(&own.name) {
            found.p_value = own.p_value;
        }
        fit.estimates[*place] = found;
    }
    let has_errors = refits.values.iter().any(|values| are_enough(values));
    fit.status = match fit.status {
        _ if !has_errors => Status::NoSe,
        Status::NoSe => Status::Converged,
        status => status,
    };
    if let Some(details) = &mut fit.details {
        let targets = refits.targets.iter().zip(&refits.values);
        let (targets, values): (Vec<_>, Vec<_>) = (targets.filter(|at| are_enough(at.1)))
            .map(|((place, _), values)| (fit.estimates[*place].clone(), values))
            .unzip();
        let entry = |a: usize, b: usize| {
            let (products, count) = inference::products(values[a], values[b]);
            products / count
        };
        let products = Matrix::from_fn(targets.len(), targets.len(), entry);
        details.covariance = Some(EstimateCovariance::rescaled(&targets, &products));
        let degrees = targets
            .iter()
            .map(|at| (at.name.clone(), (count - 1) as f64));
        details.degrees_of_freedom = degrees.collect();
    }
    let source = match samples {
        Some(samples) => format!(
            "Errors, intervals and tests are from {samples} bootstrap samples of the {count} {noun}s."
        ),
        None => format!("Errors, intervals and tests are from a jackknife of the {count} {noun}s."),
    };
    Ok(match widened.is_empty() {
        true => source,
        false => format!(
            "{source} With few events, they are no bolder than the method's own for {}.",
            quoted(&widened)
        ),
    })
}

/// Replaces the p-values of `covariate`. Returns a sentence about it.
fn permute(
    refits: &mut Refits<'_>,
    units: &Units,
    covariate: &str,
    samples: usize,
    fit: &mut Fit,
) -> Result<String, FitError> {
    let task = refits.task;
    refits.choose(fit, |name| is_effect_of(name, covariate, task.model));
    if let Some((_, own)) = refits
        .targets
        .iter()
        .find(|(_, own)| task.null(&own.name) != 0.0)
    {
        let name = &own.name;
        return Err(FitError::Setup(format!(
            "a permutation tests only for no effect, so `{name}` can have no other `null`"
        )));
    }
    let mut allocation = Allocation::new(covariate, &task.model.formula, units, task.data)?;
    let all = allocation.count(samples + 1);
    let mut resample = units.copy(task.data);
    for _ in 0..all.unwrap_or(samples) {
        match all {
            Some(_) => allocation.advance(),
            None => allocation.shuffle(&mut refits.stream),
        }
        let columns = resample.columns.iter_mut();
        (columns.filter(|column| column.name == covariate))
            .for_each(|at| allocation.write(&mut at.values));
        refits.add(&resample, |own, found| {
            inference::evidence(task, own, found)
        })?;
    }
    for ((place, own), values) in refits.targets.iter().zip(&refits.values) {
        let p_value = || inference::permutation(task, own, values, all.is_some());
        fit.estimates[*place].p_value = are_enough(values).then(p_value).unwrap_or(f64::NAN);
    }
    let allocations = all.map_or(format!("{samples} random"), |all| format!("all {all}"));
    Ok(format!(
        "The p-values for `{covariate}` are from {allocations} allocations of it; the intervals are the method's own."
    ))
}
