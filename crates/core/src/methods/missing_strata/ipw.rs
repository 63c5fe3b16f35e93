//! Inverse probability weighting.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    grid::{Grid, ratio},
    logit::{Logit, SELECTION_RIDGE, totals},
    readings::{Reading, StrataFit},
    subjects::{Columns, Subjects, product},
    weighted::WeightedFit,
    worker::{Estimator, method},
};
use crate::{
    CensoredTimes, Fit, FitError, Inference, Parameter, Status, Task, Terms, Ties,
    numerics::newton::Stop, sample::Grouping,
};

/// No observed subject stands for one whose chance of being observed is below this.
const NO_CHANCE: f64 = 1e-5;
/// A residual with a leverage near 1 is rounding error.
const LARGEST_LEVERAGE: f64 = 0.75;
/// Fewer events than this leave too few residuals for a sandwich.
const FEW_EVENTS: f64 = 10.0;

/// The observed subjects alone, each weighted by the inverse of its probability of being observed.
///
/// That probability comes from a logistic model, and the sandwich variance allows for its
/// estimation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ipw {
    /// The covariates that predict the stratum. By default the design's, or else the formula's.
    pub stratum_model: Option<Terms>,
    /// Times at which to report each stratum's cumulative hazard. By default the design's.
    pub cumhaz_times: Option<Vec<f64>>,
    /// How events at the same time are treated.
    pub ties: Ties,
    /// With coarse times: whether censored times were rounded up too. By default the design's, or
    /// else `exact`.
    pub censored_times: Option<CensoredTimes>,
    /// Whether the sandwich variance allows for large weights, or few clusters.
    pub inference: Inference,
    /// What being observed depends on. By default the covariates, those of `stratum_model`, the
    /// status and the time.
    pub observed_model: Option<Terms>,
}

method!(Ipw, revision = 4);

impl Estimator for Ipw {
    const KEEPS_UNOBSERVED: bool = false;

    fn observed_model(&self) -> Option<&Terms> {
        self.observed_model.as_ref()
    }

    fn estimate(&self, subjects: &Subjects, task: &mut Task<'_>) -> Result<Fit, FitError> {
        let strata = subjects.indicators();
        let outcomes = [totals(&strata), subjects.indicator(Grouping::MISSING)];
        let selection = Logit {
            columns: &subjects.selection(self.observed_model(), task.data)?,
            counts: &outcomes,
            ridge: SELECTION_RIDGE,
        };
        let selected = selection.fit(None);
        let chances = selection.probabilities(&selected.coefficients);
        let pairs = outcomes[0].iter().zip(&chances[0]);
        let inverses: Vec<f64> = pairs.map(|(&seen, &chance)| ratio(seen, chance)).collect();
        let weights: Columns = strata
            .iter()
            .map(|column| product(column, &inverses))
            .collect();
        let logit = Logit::of_strata(subjects, &weights);
        let membership = logit.fit(None);
        let prior = logit.probabilities(&membership.coefficients);

        let grid = Grid::jumps(subjects);
        let mut cox = WeightedFit::new(subjects, &grid, &weights, &membership)?;
        let robust = cox.robust(self.inference);
        let fitted = cox.fitted();
        // Both logits fit an observed subject's own residual in part, which the jackknife undoes.
        let jackknife = |leverage: f64| 1.0 / (1.0 - leverage.min(LARGEST_LEVERAGE));
        let in_selection = product(&selection.leverages(&selected, &chances), &inverses);
        let in_membership = logit.leverages(&membership, &prior);
        let mut readings = fitted.read(task, &mut |sum| {
            let mut others = sum[fitted.positions.beta()]
                .iter()
                .chain(&sum[fitted.positions.cells()]);
            let is_gamma = others.all(|&slope| slope == 0.0);
            cox.robust_spread(&robust, sum, (logit, &prior), |_, direct| {
                // A weight's logarithm is minus that of the chance of being observed.
                let slopes = direct.iter().map(|slope| -slope).collect();
                let slopes = vec![slopes, vec![0.0; subjects.len()]];
                let mut added = selection.pass_on(&selected, &chances, &slopes);
                if is_gamma && self.inference == Inference::SmallSample {
                    for (i, added) in added.iter_mut().enumerate() {
                        let factor = jackknife(in_selection[i]) * jackknife(in_membership[i]);
                        *added += (*added + direct[i]) * (factor - 1.0);
                    }
                }
                added
            })
        });
        readings
            .iter_mut()
            .for_each(|reading| review_hazard(&fitted, self.inference, reading));

        let (mut status, mut message) = cox.verdict();
        let hopeless = chances[0]
            .iter()
            .filter(|&&chance| chance < NO_CHANCE)
            .count();
        if status.is_usable() && selected.stop != Stop::Converged {
            (status, message) = (
                Status::NotConverged,
                "`observed_model` did not settle".into(),
            );
        } else if status == Status::Converged && hopeless > 0 {
            message = format!(
                "`observed_model` gives {hopeless} subjects no chance of being observed, so the \
                 estimates leave out their like"
            );
        }
        let mut fit = fitted.report(task, (status, message), readings);
        if let Some(details) = &mut fit.details {
            details.stratum_probabilities = None;
        }
        let largest = inverses.iter().copied().fold(0.0, f64::max);
        fit.diagnostics.push(("largest_weight".into(), largest));
        Ok(fit)
    }
}

/// A stratum's cumulative hazard is unknown after its last observed subject has left. With few
/// events, its variance is at least Poisson's.
fn review_hazard(fitted: &StrataFit<'_>, inference: Inference, reading: &mut Reading) {
    let Parameter::CumulativeHazard {
        stratum: Some(label),
        time,
    } = Parameter::parse(&reading.name)
    else {
        return;
    };
    let StrataFit { subjects, grid, .. } = fitted;
    let stratum = subjects
        .labels
        .iter()
        .position(|own| own == label)
        .unwrap_or(0);
    let is_own = subjects.indicator(stratum as u32);
    let followed = &is_own[subjects.time.partition_point(|&exit| exit < time)..];
    if !followed.is_empty() && !followed.contains(&1.0) {
        reading.remark = format!(
            "no observed subject of stratum {label} is followed up to time {time}, so it has no cumhaz"
        );
        reading.value = f64::NAN;
    }
    let steps = grid.times.partition_point(|&at| at <= time);
    let jumps = &fitted.at[fitted.positions.hazard(stratum)][..steps];
    let events = grid.products(&is_own, &subjects.event);
    let squares = jumps
        .iter()
        .zip(events)
        .map(|(jump, events)| ratio(jump * jump, events));
    let total: f64 = jumps.iter().sum();
    let poisson = ratio(squares.sum(), total * total);
    if inference == Inference::SmallSample
        && poisson > 1.0 / FEW_EVENTS
        && poisson > reading.variance
    {
        reading.variance = poisson;
    }
}
