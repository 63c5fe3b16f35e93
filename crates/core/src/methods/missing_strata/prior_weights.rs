//! The slides' "simpler weights".

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    grid::Grid,
    logit::Logit,
    report::note_bias,
    subjects::{Columns, Subjects, product},
    weighted::WeightedFit,
    worker::{Estimator, method},
};
use crate::{
    CensoredTimes, Fit, FitError, Inference, Task, Terms, Ties, numerics::lanes::add_scaled,
    sample::Grouping,
};

/// A stratified Cox fit that spreads each unobserved subject over the strata by πₖ(W).
///
/// Those weights ignore what the outcome says of the stratum, so β is biased. γ comes from the
/// observed subjects, and the sandwich variance allows for its estimation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PriorWeights {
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
}

method!(PriorWeights, revision = 4);

impl Estimator for PriorWeights {
    fn estimate(&self, subjects: &Subjects, task: &mut Task<'_>) -> Result<Fit, FitError> {
        let (observed, unobserved) = (subjects.indicators(), subjects.indicator(Grouping::MISSING));
        let logit = Logit::of_strata(subjects, &observed);
        let membership = logit.fit(None);
        let prior = logit.probabilities(&membership.coefficients);
        let among_unobserved = |columns: &Columns| -> Columns {
            columns
                .iter()
                .map(|column| product(column, &unobserved))
                .collect()
        };
        let mut weights = among_unobserved(&prior);
        for (weights, observed) in weights.iter_mut().zip(&observed) {
            add_scaled(weights, 1.0, observed);
        }

        let grid = Grid::jumps(subjects);
        let mut cox = WeightedFit::new(subjects, &grid, &weights, &membership)?;
        let is_clustered = subjects.sample.clusters.is_named();
        let robust = cox.robust(if is_clustered {
            self.inference
        } else {
            Inference::Wald
        });
        let readings = cox.fitted().read(task, &mut |sum| {
            cox.robust_spread(&robust, sum, (logit, &prior), |slopes, _| {
                logit.pass_on(&membership, &prior, &among_unobserved(slopes))
            })
        });
        let mut fit = cox.fitted().report(task, cox.verdict(), readings);
        note_bias(&mut fit, "Its weights ignore the outcome");
        Ok(fit)
    }
}
