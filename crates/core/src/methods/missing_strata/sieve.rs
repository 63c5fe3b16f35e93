//! The likelihood over piecewise-constant hazards.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    clustered,
    cox_step::CoxStep,
    grid::Grid,
    mixture::{Acceleration, Em, Mixture, Optimum, Selection, Watch, tracer},
    model::{check_delta, delta_by_stratum},
    readings::StrataFit,
    sandwich::Sandwich,
    subjects::Subjects,
    worker::{Estimator, SUPPORTED_BY_ALL, method},
};
use crate::{
    CensoredTimes, Fit, FitError, Frame, Inference, Model, Status, Supports, Task, Terms, Ties,
    numerics::{
        lanes::add_scaled,
        linalg::{Matrix, cholesky},
        newton::Stop,
    },
    verdict::Verdict,
};

const MOST_BINS: usize = 10_000;
/// Times the cube root of the events of two strata. Fewer bins miss a hazard's shape, and many more
/// bring the NPMLE's bias.
const BINS_PER_CUBE_ROOT: f64 = 1.5;
/// EM steps bring the start near enough for Newton's method. Under the prior, one does.
const EM_STEPS: usize = 3;
/// The last step, in standard errors.
const TOLERANCE: f64 = 1e-3;
/// Known strata are few if some stratum has fewer than this, times the odds of being unknown. Above
/// it, the corrections for that are a few percent of a standard error.
const FEW_KNOWN: f64 = 50.0;
/// Those odds, at least, where records may be wrong.
const ODDS_OF_CONFUSION: f64 = 1.5;

/// Maximum likelihood for a stratified Cox model whose strata are partly missing or misclassified.
///
/// Each stratum's hazard is constant on bins whose number grows as the cube root of the events,
/// and membership follows a multinomial logit. A last step takes β to the root of Cox's score, so that
/// with nothing missing it is the stratified Cox estimate. See `docs/methods/sieve.md`.
///
/// ```
/// use survmc_core::{Column, Frame, methods::missing_strata::Sieve};
///
/// let ward = [Some("a"), None, Some("b"), Some("a"), None, Some("b"), Some("b"), Some("a")];
/// let data = Frame::from(vec![
///     Column::numbers("time", [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]),
///     Column::numbers("status", [1.0, 1.0, 1.0, 0.0, 1.0, 1.0, 0.0, 1.0]),
///     Column::numbers("x", [1.0, 0.0, 1.0, 1.0, 1.0, 0.0, 0.0, 0.0]),
///     Column::texts("ward", ward),
/// ]);
/// let fit = survmc_core::fit(&Sieve::default(), "x + strata(ward)", &data).unwrap();
/// assert!(fit.estimate("gamma.b.x").is_some());
/// assert_eq!(fit.details.unwrap().rows_used, 8);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sieve {
    /// The covariates that predict the stratum. By default the design's, or else the formula's.
    pub stratum_model: Option<Terms>,
    /// Times at which to report each stratum's cumulative hazard. By default the design's.
    pub cumhaz_times: Option<Vec<f64>>,
    /// How events at the same time are treated.
    pub ties: Ties,
    /// With coarse times: whether censored times were rounded up too. By default the design's, or
    /// else `exact`.
    pub censored_times: Option<CensoredTimes>,
    /// Whether to allow for few known strata, and for few clusters.
    pub inference: Inference,
    /// The number of bins, or fewer where times are tied. By default it follows the events, and
    /// weak priors keep the strata from differing by chance. A given number has no priors.
    pub bins: Option<usize>,
    /// One row per true stratum, in sorted order, with the probability of recording each stratum.
    /// By default every record is right.
    pub confusion: Option<Vec<Vec<f64>>>,
    /// By stratum: what being in it adds to the log odds of being unobserved. 0 by default.
    pub delta: BTreeMap<String, f64>,
    /// With `delta`, what else being observed depends on. By default the covariates, those of
    /// `stratum_model`, the status and the time.
    pub observed_model: Option<Terms>,
}

method!(Sieve, revision = 4);

impl Estimator for Sieve {
    const SUPPORTS: Supports = Supports {
        random_effects: true,
        ..SUPPORTED_BY_ALL
    };

    fn observed_model(&self) -> Option<&Terms> {
        self.observed_model.as_ref()
    }

    fn check(&self, model: &Model) -> Result<(), String> {
        if self
            .bins
            .is_some_and(|bins| !(1..=MOST_BINS).contains(&bins))
        {
            return Err(format!("`bins` must be from 1 to {MOST_BINS}"));
        }
        if let Some(matrix) = &self.confusion {
            check_confusion(matrix, &model.strata)?;
        }
        if !(self.delta.is_empty() || model.formula.random.is_empty()) {
            return Err("`delta` takes no frailty; write `cluster(COLUMN)` in its place".into());
        }
        check_delta(&self.delta, model)
    }

    fn estimate(&self, subjects: &Subjects, task: &mut Task<'_>) -> Result<Fit, FitError> {
        let grid = bins(subjects, self.bins);
        let mut mixture = self.likelihood(subjects, &grid, task.data)?;
        let optimum = climb(&mut mixture, self.smooths(subjects), &mut tracer(task));
        if !task.model.formula.random.is_empty() && optimum.stop == Stop::Converged {
            return clustered::fit(subjects, mixture, self.inference, task);
        }
        let mut step = cox_step(&mixture, &optimum);
        if let Ok(step) = &mut step {
            let gains = self.gamma_step(&mut mixture, &optimum);
            add_scaled(
                &mut step.at[mixture.positions.gammas()][..gains.len()],
                1.0,
                &gains,
            );
        }
        let (verdict, step) = (step.as_ref().err().cloned().unwrap_or_default(), step.ok());
        let sandwich = Sandwich::of_clusters(subjects, &mixture.posterior, self.inference)?;
        let fitted = StrataFit {
            at: step.as_ref().map_or(&mixture.at, |step| &step.at),
            ..mixture.fitted()
        };
        let readings = fitted.read(task, &mut |sum| {
            mixture.spread(&optimum, step.as_ref(), sandwich.as_ref(), sum)
        });
        let mut fit = Fit {
            iterations: Some(mixture.iterations),
            loglik: Some(mixture.loglik),
            ..fitted.report(task, verdict, readings)
        };
        let cells = &mixture.at[mixture.positions.cells()];
        let zeros = cells.iter().filter(|&&cell| cell == 0.0).count();
        fit.diagnostics.extend([
            ("bins".into(), grid.steps() as f64),
            ("zero_hazards".into(), zeros as f64),
        ]);
        Ok(fit)
    }
}

impl Sieve {
    /// Whether the strata's differences get their prior.
    pub(super) fn smooths(&self, subjects: &Subjects) -> bool {
        self.bins.is_none() && (subjects.unobserved > 0 || self.confusion.is_some())
    }

    pub(super) fn likelihood<'a>(
        &self,
        subjects: &'a Subjects,
        grid: &'a Grid,
        data: &Frame,
    ) -> Result<Mixture<'a>, FitError> {
        if let Some(matrix) = &self.confusion {
            check_confusion(matrix, &subjects.labels).map_err(FitError::Data)?;
        }
        let delta = delta_by_stratum(&self.delta, &subjects.labels).map_err(FitError::Data)?;
        // Where the strata are equally likely to go unobserved, the model of that factors out.
        let selection = if subjects.unobserved > 0 && delta.iter().any(|&d| d != delta[0]) {
            let columns = subjects.selection(self.observed_model(), data)?;
            Some(Selection { columns, delta })
        } else {
            None
        };
        let mut mixture = Mixture::new(subjects, grid, self.confusion.as_deref(), selection)?;
        mixture.has_degrees = self.inference == Inference::SmallSample && self.is_scant(subjects);
        Ok(mixture)
    }

    /// Whether the corrections for few known strata apply.
    fn is_scant(&self, subjects: &Subjects) -> bool {
        let odds = subjects.unobserved as f64 / (subjects.len() - subjects.unobserved) as f64;
        let odds = odds.max(ODDS_OF_CONFUSION * f64::from(self.confusion.is_some()));
        let known = |code| subjects.recorded.iter().filter(|&&k| k == code).count() as f64;
        let mut codes = 0..subjects.labels.len() as u32;
        self.smooths(subjects) && codes.any(|code| known(code) < FEW_KNOWN * odds)
    }

    /// What γ gains after the last step, where few strata are known. Otherwise empty.
    pub(super) fn gamma_step(&self, mixture: &mut Mixture<'_>, optimum: &Optimum) -> Vec<f64> {
        match self.is_scant(mixture.fitted().subjects) {
            true => mixture.gamma_step(optimum),
            false => Vec::new(),
        }
    }
}

/// The last step, or why there is none.
pub(super) fn cox_step(mixture: &Mixture<'_>, optimum: &Optimum) -> Result<CoxStep, Verdict> {
    let solve = |score: &[f64]| optimum.factor.solved(score);
    match mixture.verdict(optimum) {
        (Status::Converged, _) => CoxStep::new(mixture, [&mixture.posterior; 2], solve),
        verdict => Err(verdict),
    }
}

/// Maximises the likelihood, times any prior, from β = γ = 0 and the records' own weights.
pub(super) fn climb(mixture: &mut Mixture<'_>, smooths: bool, watch: Watch<'_>) -> Optimum {
    // EM knows no prior, so under one it only makes the start.
    let unwatched = &mut |_: &Mixture<'_>| {};
    let (steps, start_watch): (_, Watch<'_>) = match smooths {
        true => (1, unwatched),
        false => (EM_STEPS, watch),
    };
    mixture.start(start_watch);
    let mut em = Em::new(mixture, Acceleration::Plain);
    for _ in 0..steps {
        em.step(mixture, start_watch);
    }
    if smooths {
        mixture.smooth();
    }
    mixture.maximise(TOLERANCE, watch)
}

/// Bins that end at quantiles of the event times.
pub(super) fn bins(subjects: &Subjects, count: Option<usize>) -> Grid {
    let times = subjects.event_times();
    let per_pair = 2.0 * times.len() as f64 / subjects.labels.len().max(2) as f64;
    let automatic = (BINS_PER_CUBE_ROOT * libm::cbrt(per_pair)).round().max(1.0) as usize;
    let (splits, count) = (count.is_none(), count.unwrap_or(automatic).min(times.len()));
    let quantile = |bin: usize| times[(bin * times.len()).div_ceil(count) - 1];
    let mut ends: Vec<f64> = (1..=count).map(quantile).collect();
    // Events at time 0 have no exposure in a bin, so they get a jump of their own.
    if times[0] == 0.0 {
        ends.insert(0, 0.0);
    }
    ends.dedup();
    let mut grid = Grid::bins(subjects, ends);
    grid.splits = splits;
    grid
}

/// Checks a confusion matrix, against the strata too if `labels` has any.
fn check_confusion(matrix: &[Vec<f64>], labels: &[String]) -> Result<(), String> {
    let size = matrix.len();
    if size == 0 || matrix.iter().any(|row| row.len() != size) {
        return Err("`confusion` must be square, with one row per true stratum".into());
    }
    if !labels.is_empty() && labels.len() != size {
        let labels = labels.join(", ");
        return Err(format!(
            "`confusion` has {size} rows, but the strata are {labels}"
        ));
    }
    for (number, row) in (1..).zip(matrix) {
        let sum: f64 = row.iter().sum();
        if !(row.iter().all(|&chance| chance >= 0.0) && (sum - 1.0).abs() < 1e-6) {
            return Err(format!(
                "row {number} of `confusion` must be probabilities that sum to 1"
            ));
        }
    }
    let rows = Matrix::from_fn(size, size, |k, l| matrix[k][l]);
    if cholesky(&(&rows * rows.transpose())).is_none() {
        return Err("`confusion` is singular, so the records cannot tell the strata apart".into());
    }
    Ok(())
}
