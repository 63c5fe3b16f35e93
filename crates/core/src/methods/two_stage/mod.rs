//! Two-stage meta-analysis: a Cox fit in each centre, and then their pooling.

mod centre;
mod pooling;

use centre::Centre;
use pooling::{Pool, Study};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Column, Estimate, EstimateCovariance, Fit, FitError, Formula, Frame, Method, Model, Name,
    Parameter, Status, Supports, Task, Worker,
    effects::cluster_levels,
    non_finite::NonFinite,
    numerics::{
        distributions::normal_quantile,
        linalg::{Matrix, Vector},
    },
    risk_sets::Ties,
    sample::{MissingStrata, Sample, parameter_names},
    text::counted,
};

/// A Q below this is the tolerance of the centres' fits.
const NO_SPREAD: f64 = 1e-12;
/// The centres' predicted effects have settled when they move less than this, in standard units.
const SETTLED: f64 = 1e-5;
/// Ten times what an ordinary fit takes.
const MOST_PASSES: u32 = 100;

/// A column with more values than this is a measurement.
const MOST_DOSES: usize = 5;

/// How the centres' estimates are made and weighted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TwoStageEstimator {
    /// Estimates that are finite and nearly unbiased with few events, and weights that do not
    /// follow them.
    #[default]
    BiasReduced,
    /// Each centre's Cox estimate, weighted by its own variance, as with `coxph` and metafor. With
    /// few events in a centre it is biased towards no effect.
    Classical,
}

/// A Cox model in each centre, with each coefficient pooled by restricted maximum likelihood and
/// given Hartung and Knapp's interval. A centre with no estimate of a coefficient is left out of its
/// pool, and counted.
///
/// The formula names the centres as `cluster(centre)`.
///
/// ```
/// use survmc_core::{Column, Frame, methods::two_stage::TwoStage};
///
/// let data = Frame::from(vec![
///     Column::numbers("time", [1., 2., 3., 1., 2., 3., 1., 2., 3.]),
///     Column::numbers("status", [1.; 9]),
///     Column::numbers("x", [0., 1., 0., 0., 1., 0., 1., 1., 0.]),
///     Column::numbers("centre", [1., 1., 1., 2., 2., 2., 3., 3., 3.]),
/// ]);
/// let fit = survmc_core::fit(&TwoStage::default(), "x + cluster(centre)", &data).unwrap();
/// assert!(fit.estimate("beta.x").unwrap().estimate > 0.0);
/// assert_eq!(fit.estimate("var.x").unwrap().estimate, 0.0);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TwoStage {
    /// How events at the same time share their risk set.
    pub ties: Ties,
    /// How the centres' estimates are made and weighted.
    pub estimator: TwoStageEstimator,
}

impl Method for TwoStage {
    fn revision(&self) -> u32 {
        3
    }

    fn supports(&self) -> Supports {
        Supports {
            start_times: true,
            robust_variance: true,
            ..Supports::PLAIN
        }
    }

    fn model(&self, formula: Option<&Formula>, design: &Model) -> Result<Model, String> {
        let mut formula = formula.unwrap_or(&design.formula).clone();
        let outermost = formula.random.drain(..).next().map(|random| random.cluster);
        formula.cluster = formula.cluster.or(outermost);
        match formula.cluster.is_some() && !formula.fixed.0.is_empty() {
            true => Ok(formula.into()),
            false => {
                Err("this method needs a covariate and centres, as in `x + cluster(centre)`".into())
            }
        }
    }

    fn parameters(&self, model: &Model, data: &Frame) -> Vec<Name> {
        let names =
            ["beta", "var"].map(|prefix| parameter_names(prefix, &model.formula.fixed, data));
        names.concat()
    }

    fn worker(&self) -> Result<Box<dyn Worker>, FitError> {
        Ok(Box::new(TwoStageWorker {
            settings: *self,
            ..TwoStageWorker::default()
        }))
    }
}

#[derive(Default)]
struct TwoStageWorker {
    settings: TwoStage,
    sample: Sample,
    /// Each centre's rows of the sample.
    members: Vec<Vec<usize>>,
    /// Those with an event.
    centres: Vec<Centre>,
    /// For each coefficient, the centres' estimates in the sample's units.
    studies: Vec<Vec<Study>>,
    /// Of every centre, those with no event too.
    levels: (Vec<f64>, f64),
}

impl TwoStageWorker {
    fn load_centres(&mut self) {
        let sample = &self.sample;
        self.members.resize_with(sample.clusters.len(), Vec::new);
        self.members.iter_mut().for_each(Vec::clear);
        for (row, &centre) in sample.clusters.codes.iter().enumerate() {
            self.members[centre as usize].push(row);
        }
        let has_event = |rows: &[usize]| rows.iter().any(|&row| sample.status[row] == 1.0);
        let used = self.members.iter().enumerate();
        let used = used.filter(|(_, rows)| has_event(rows));
        self.centres
            .resize_with(used.clone().count(), Centre::default);
        for (centre, (position, rows)) in self.centres.iter_mut().zip(used) {
            centre.load(position, sample, rows, self.settings);
        }
        self.studies = vec![Vec::new(); sample.fixed.len()];
    }

    /// Alternates between the stages. Returns the passes that it took, if it settled.
    fn reduce_bias(&mut self) -> Option<u32> {
        let [mut means, mut spreads] = [(); 2].map(|()| Vector::zeros(self.studies.len()));
        let passes = (1..=MOST_PASSES).find(|_| {
            self.studies.iter_mut().for_each(Vec::clear);
            for centre in &mut self.centres {
                centre.add_stepped_estimates(&spreads, &mut self.studies);
            }
            for (k, studies) in self.studies.iter().enumerate() {
                if let Some(pool) = Pool::new(studies, self.settings.estimator) {
                    let tau2 = pool.reml();
                    (means[k], spreads[k]) = (pool.sums(tau2).mean, tau2.sqrt());
                }
            }
            let moves = self.centres.iter_mut();
            let moves = moves.map(|centre| centre.predict(&means, &spreads));
            moves.fold(0.0, f64::max) < SETTLED
        });
        for (k, studies) in self.studies.iter_mut().enumerate() {
            for study in studies {
                let place = (self.centres).partition_point(|at| at.position < study.centre);
                let [own, others] = self.centres[place].biases(k);
                (study.estimate, study.bias) = (study.estimate - others, own);
            }
        }
        passes
    }

    /// Each centre's best linear prediction of its own effect less the mean, with its error.
    fn cluster_effects(&self, pooled: &[Option<Pooled<'_>>], data: &Frame) -> Frame {
        let labels = self.sample.clusters.labels(data);
        let mut rows = Vec::new();
        for ((name, studies), pooled) in self
            .sample
            .fixed
            .names
            .iter()
            .zip(&self.studies)
            .zip(pooled)
        {
            let Some(Pooled {
                pool, tau2, scale, ..
            }) = pooled
            else {
                continue;
            };
            let sums = pool.sums(*tau2);
            rows.extend(studies.iter().map(|study| {
                let share = tau2 / (tau2 + study.variance);
                let variance = share * (study.variance + share / sums.weights[0]);
                (
                    &*labels[study.centre],
                    &**name,
                    share * (study.estimate - sums.mean) / scale,
                    variance.sqrt() / scale,
                )
            }));
        }
        Frame::from(vec![
            Column::texts("cluster", rows.iter().map(|row| Some(row.0))),
            Column::texts("effect", rows.iter().map(|row| Some(row.1))),
            Column::numbers("estimate", rows.iter().map(|row| row.2)),
            Column::numbers("se", rows.iter().map(|row| row.3)),
        ])
    }
}

/// A centre's own effect of a treatment moves its number of events. That of a measurement, which
/// turns about the measurement's mean, hardly does.
fn is_treatment(column: &[f64]) -> bool {
    let mut doses = Vec::new();
    column.iter().all(|value| {
        doses.extend((!doses.contains(value)).then_some(*value));
        doses.len() <= MOST_DOSES
    })
}

/// One coefficient's second stage.
struct Pooled<'a> {
    pool: Pool<'a>,
    /// What a coefficient is divided by to go from the sample's units to the data's.
    scale: f64,
    /// τ̂², and what the weights add to the mean's variance, in the sample's units.
    tau2: f64,
    added: f64,
    mean: Estimate,
}

impl<'a> Pooled<'a> {
    fn new(task: &Task<'_>, worker: &'a TwoStageWorker, coefficient: usize) -> Option<Self> {
        let (pool, fixed) = (
            Pool::new(&worker.studies[coefficient], worker.settings.estimator)?,
            &worker.sample.fixed,
        );
        let (tau2, scale) = (pool.reml(), fixed.scales[coefficient]);
        let sums = pool.sums(tau2);
        let (mean, added) = match worker.settings.estimator {
            TwoStageEstimator::BiasReduced => {
                let is_treatment = is_treatment(&fixed.columns()[coefficient]);
                pool.unbiased_mean(tau2, is_treatment.then_some(&worker.levels))
            }
            TwoStageEstimator::Classical => (sums.mean, 0.0),
        };
        // Estimates that all agree have no spread to judge their mean by.
        let q = if sums.q > NO_SPREAD { sums.q } else { f64::NAN };
        let se = (q / pool.degrees() * (1.0 / sums.weights[0] + added)).sqrt();
        let name = Parameter::Coefficient(&fixed.names[coefficient]);
        let mean = task.student(name, mean / scale, se / scale, pool.degrees());
        Some(Self {
            pool,
            scale,
            tau2,
            added,
            mean,
        })
    }

    /// Its interval and test invert the pool's confidence.
    fn variance(&self, task: &Task<'_>, name: Name) -> Estimate {
        let unit = self.scale * self.scale;
        if task.estimates_only {
            return Estimate::point(name, self.tau2 / unit);
        }
        let (tail, null) = ((1.0 - task.level) / 2.0, task.null(&name));
        let confidence = self.pool.confidence(null * unit);
        Estimate {
            se: self.pool.error_of(self.tau2) / unit,
            lower: self.pool.quantile(tail, self.tau2) / unit,
            upper: self.pool.quantile(1.0 - tail, self.tau2) / unit,
            p_value: match null > 0.0 {
                true => task.p_value(&name, -normal_quantile(confidence), f64::INFINITY),
                false => confidence,
            },
            ..Estimate::point(name, self.tau2 / unit)
        }
    }

    fn new_cluster(&self, task: &Task<'_>, name: Name) -> Estimate {
        let reach = self
            .pool
            .prediction_reach(self.tau2, self.added, task.level)
            / self.scale;
        Estimate {
            se: libm::hypot(self.tau2.sqrt() / self.scale, self.mean.se),
            lower: self.mean.estimate - reach,
            upper: self.mean.estimate + reach,
            ..Estimate::point(name, self.mean.estimate)
        }
    }
}

impl Worker for TwoStageWorker {
    fn fit(&mut self, task: &mut Task<'_>) -> Result<Fit, FitError> {
        (self.sample).load(task.model, task.data, MissingStrata::Drop, &[])?;
        self.load_centres();
        let (iterations, has_settled) = match self.settings.estimator {
            TwoStageEstimator::BiasReduced => {
                self.levels = cluster_levels(&self.sample);
                let passes = self.reduce_bias();
                (passes.or(Some(MOST_PASSES)), passes.is_some())
            }
            TwoStageEstimator::Classical => {
                for centre in &mut self.centres {
                    centre.add_own_estimates(&self.sample.fixed.names, &mut self.studies);
                }
                (None, true)
            }
        };
        let (names, centres) = (&self.sample.fixed.names, self.sample.clusters.len());
        let terms = || names.iter().zip(&self.studies);
        let pooled = Vec::from_iter((0..names.len()).map(|k| Pooled::new(task, self, k)));
        let lacking = terms().filter(|(_, studies)| studies.len() < centres);
        let lacking = lacking.map(|(term, studies)| {
            let (count, centres) = (centres - studies.len(), counted(centres, "centre"));
            format!("{count} of {centres} for `{term}`")
        });
        let mut message = Vec::from_iter(lacking).join(", ");
        if !message.is_empty() {
            message.insert_str(0, "left out for want of a finite estimate: ");
        }
        if pooled.iter().all(Option::is_none) {
            return Err(FitError::Data(format!(
                "pooling needs two centres, each with events and with a covariate that varies among \
                 its rows; {}",
                if message.is_empty() {
                    "these data lack them"
                } else {
                    &message
                }
            )));
        }

        let mut fit = Fit {
            message,
            iterations,
            ..self.sample.empty_fit(task.details)
        };
        let mut variances = Vec::new();
        for ((term, studies), pooled) in terms().zip(&pooled) {
            let left_out = (centres - studies.len()) as f64;
            fit.diagnostics
                .push((format!("centres_left_out.{term}").into(), left_out));
            let [mean, variance] = [Parameter::Coefficient(term), Parameter::Variance(term)];
            let (mean, variance) = match pooled {
                Some(pooled) => (pooled.mean.clone(), pooled.variance(task, variance.into())),
                None => (
                    Estimate::point(mean, f64::NAN),
                    Estimate::point(variance, f64::NAN),
                ),
            };
            if variance.estimate == 0.0 {
                fit.status = Status::Boundary;
            }
            fit.estimates.push(mean);
            variances.push(variance);
        }
        fit.estimates.extend(variances);
        if !has_settled {
            fit.status = Status::NotConverged;
            fit.remark("the centres' predicted effects did not settle");
        }
        fit.estimates
            .extend(task.estimands.iter().filter_map(|name| {
                let asks_for =
                    |term: &String| Parameter::parse(name) == Parameter::NewCluster(term);
                let pooled = pooled[names.iter().position(asks_for)?].as_ref()?;
                Some(pooled.new_cluster(task, name.clone()))
            }));
        if let Some(details) = &mut fit.details {
            let means = pooled.iter().flatten();
            details.degrees_of_freedom = means
                .map(|at| (at.mean.name.clone(), at.pool.degrees()))
                .collect();
            details.cluster_effects = Some(self.cluster_effects(&pooled, task.data));
            // Coefficients that are pooled one by one have no covariances.
            details.covariance = (pooled.len() == 1).then(|| {
                EstimateCovariance::rescaled(&fit.estimates[..1], &Matrix::identity(1, 1))
            });
        }
        NonFinite::default().report(&self.sample.fixed, &mut fit);
        Ok(fit)
    }
}
