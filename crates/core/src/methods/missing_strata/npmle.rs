//! The likelihood over step functions, as Detais and Dupuy print it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    grid::Grid,
    mixture::{Acceleration, Em, Mixture, tracer},
    report::note_bias,
    sandwich::Sandwich,
    sieve,
    subjects::Subjects,
    worker::{Estimator, method},
};
use crate::{
    CensoredTimes, Fit, FitError, Inference, Task, Terms, Ties, numerics::newton::Stop,
    sample::Grouping,
};

/// The last step, in standard errors.
const TOLERANCE: f64 = 1e-6;
/// A weight this near 0 or 1 counts as there.
const NEGLIGIBLE_WEIGHT: f64 = 1e-6;

/// The nonparametric maximum likelihood estimator of Detais and Dupuy (2008).
///
/// Each stratum's cumulative hazard may jump at every event time. The maximum then gives almost
/// every event of unknown stratum wholly to one stratum, and the estimates are biased however many
/// subjects there are. It is here to be studied; analyse data with [`Sieve`](super::Sieve).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Npmle {
    /// The covariates that predict the stratum. By default the design's, or else the formula's.
    pub stratum_model: Option<Terms>,
    /// Times at which to report each stratum's cumulative hazard. By default the design's.
    pub cumhaz_times: Option<Vec<f64>>,
    /// How events at the same time are treated.
    pub ties: Ties,
    /// With coarse times: whether censored times were rounded up too. By default the design's, or
    /// else `exact`.
    pub censored_times: Option<CensoredTimes>,
    /// With clusters in the formula: whether to allow for their being few.
    pub inference: Inference,
    /// Where EM starts. The likelihood has many local maxima.
    pub start: NpmleStart,
    /// Whether EM is accelerated.
    pub em: NpmleEm,
}

/// The weights that EM starts from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NpmleStart {
    /// The sieve's weights, β and γ, which are consistent; `uniform` where it has none.
    #[default]
    Sieve,
    /// Equal weights on the strata, and β = γ = 0.
    Uniform,
}

/// The kind of EM step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NpmleEm {
    /// Steps that move the weights of unobserved events as many plain steps would.
    #[default]
    Accelerated,
    /// The textbook steps, of which it takes thousands.
    Plain,
}

method!(Npmle, revision = 4);

impl Estimator for Npmle {
    fn estimate(&self, subjects: &Subjects, task: &mut Task<'_>) -> Result<Fit, FitError> {
        let grid = Grid::jumps(subjects);
        let mut mixture = Mixture::new(subjects, &grid, None, None)?;
        if self.start == NpmleStart::Sieve && subjects.unobserved > 0 {
            let bins = sieve::bins(subjects, None);
            let mut pilot = Mixture::new(subjects, &bins, None, None)?;
            if sieve::climb(&mut pilot, false, &mut |_| {}).stop == Stop::Converged {
                mixture.take_start_from(pilot);
            }
        }
        let optimum = {
            let watch = &mut tracer(task);
            mixture.start(watch);
            // EM picks the local maximum. Newton's method then reaches it to full precision.
            let (acceleration, most_steps, least_gain) = match self.em {
                NpmleEm::Accelerated => (Acceleration::Boosted, 1000, 1e-2),
                NpmleEm::Plain => (Acceleration::Plain, 100_000, 1e-9),
            };
            let mut em = Em::new(&mixture, acceleration);
            for _ in (0..most_steps).filter(|_| subjects.unobserved > 0) {
                if em.step(&mut mixture, watch) < least_gain {
                    break;
                }
            }
            mixture.drop_vanishing_cells();
            mixture.maximise(TOLERANCE, watch)
        };
        let sandwich = Sandwich::of_clusters(subjects, &mixture.posterior, self.inference)?;
        let fitted = mixture.fitted();
        let readings = fitted.read(task, &mut |sum| {
            mixture.spread(&optimum, None, sandwich.as_ref(), sum)
        });
        let mut fit = Fit {
            iterations: Some(mixture.iterations),
            loglik: Some(mixture.loglik),
            ..fitted.report(task, mixture.verdict(&optimum), readings)
        };
        note_bias(
            &mut fit,
            "It gives each event of unknown stratum wholly to one stratum",
        );
        if let Some(share) = share_decided(subjects, &mixture.posterior) {
            fit.diagnostics.push(("share_weights_0_or_1".into(), share));
        }
        Ok(fit)
    }
}

/// Among the events of unknown stratum, if there are any, the share given wholly to one stratum.
fn share_decided(subjects: &Subjects, posterior: &[Vec<f64>]) -> Option<f64> {
    let unknown =
        |&i: &usize| subjects.recorded[i] == Grouping::MISSING && subjects.event[i] == 1.0;
    let decided = |&i: &usize| posterior.iter().any(|q| q[i] > 1.0 - NEGLIGIBLE_WEIGHT);
    let events = (0..subjects.len()).filter(unknown);
    let count = events.clone().count();
    (count > 0).then(|| events.filter(decided).count() as f64 / count as f64)
}
