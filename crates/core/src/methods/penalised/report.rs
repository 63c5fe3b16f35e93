//! From the search's result to a [`Fit`].

use super::{
    cone::Cone,
    estimands::{self, Estimands},
    inference::{Profile, covariance, differences, fall, fall_at_zero, sensitivity},
    laplace::Laplace,
    search::{Candidate, Optimum},
};
use crate::{
    Details, Fit, Inference, Name, Parameter, Task, Ties,
    effects::{Correction, Estimates, Parameters, Sensitivity, cluster_effects, lies_within},
    exposure::coarse_events,
    numerics::linalg::{Matrix, Vector, inverse_of_factor},
    risk_sets::baseline_table,
    sample::{Grouping, Sample},
    verdict::unsettled,
};

/// With fewer events a cluster, Laplace's approximation is visibly biased.
const FEW_EVENTS: usize = 5;

/// β, then the entries of Σ.
pub(super) fn values(candidate: &Candidate) -> Vec<f64> {
    [
        &candidate.evaluation.mode.beta,
        candidate.parameters.as_slice(),
    ]
    .concat()
}

pub(super) struct Report<'a, 't> {
    pub task: &'a Task<'t>,
    pub sample: &'a Sample,
    pub parameters: &'a Parameters,
    pub cone: &'a Cone,
    pub optimum: &'a Optimum,
    pub inference: Inference,
    pub loglik_without_effects: f64,
}

impl Report<'_, '_> {
    pub fn complete(&self, laplace: &mut Laplace<'_>, fit: &mut Fit) {
        let Self {
            cone,
            optimum,
            parameters,
            ..
        } = *self;
        let at = &optimum.candidate;
        let is_marginal = |name: &Name| matches!(Parameter::parse(name), Parameter::Marginal(_));
        let fixed_part = (self.task.estimands.iter().any(is_marginal))
            .then(|| estimands::fixed_part(laplace, at));
        // The same refits give the observed information, and below it the slopes of the fixed part.
        let measure = |laplace: &mut Laplace<'_>, moved: &Candidate, step: &Vector| {
            let mut changes = fall(at, moved, step);
            if let Some(before) = &fixed_part {
                changes.extend(
                    estimands::fixed_part(laplace, moved)
                        .iter()
                        .zip(before)
                        .map(|(after, before)| after - before),
                );
            }
            changes
        };
        let entries = cone.entries.len();
        let slopes = (optimum.converged && (!optimum.singular || fixed_part.is_some()))
            .then(|| differences(laplace, cone, at, measure))
            .flatten();
        let observed = slopes
            .as_ref()
            .map(|slopes| slopes.rows(0, entries).into_owned());
        let Some(of_entries) = covariance(optimum, observed).filter(|_| optimum.converged) else {
            (fit.status, fit.message) = unsettled();
            fit.estimates = parameters.points(&values(at));
            return;
        };
        let sensitivity = (self.inference == Inference::SmallSample)
            .then(|| sensitivity(laplace, cone, at))
            .flatten();
        let restricted = laplace.restricted;
        let correction = |slopes| self.correction(sensitivity.as_ref()?, slopes, restricted);
        // As in coxme, β and Σ are taken as uncorrelated.
        let (fixed, all) = (parameters.coefficients, parameters.names.len());
        let mut covariance =
            inverse_of_factor(&at.evaluation.curvature.coefficient_factor).resize(all, all, 0.0);
        covariance
            .view_mut((fixed, fixed), of_entries.shape())
            .copy_from(&of_entries);
        let estimates = Estimates {
            values: values(at),
            covariance,
            singular: optimum.singular,
            correction: sensitivity
                .as_ref()
                .and_then(|own| correction(own.slopes.clone())),
        };
        let mut profile = Profile {
            laplace,
            cone,
            optimum,
            loglik_without_effects: self.loglik_without_effects,
        };
        parameters.report(self.task, &estimates, &mut profile, fit);
        if let (Some(fixed), Some(slopes)) = (&fixed_part, slopes) {
            let estimands = Estimands {
                cone,
                at,
                fixed,
                slopes: slopes.remove_rows(0, entries),
                covariance: &of_entries,
                correction: &correction,
            };
            estimands.add(self.task, self.sample, laplace, fit);
        }
        if let Some(details) = &mut fit.details {
            self.predict(laplace, details);
        }
    }

    /// The small-sample rule for estimates whose covariance has these derivatives by entry of Σ.
    fn correction(
        &self,
        of_beta: &Sensitivity,
        slopes: Vec<Matrix>,
        restricted: bool,
    ) -> Option<Correction> {
        let sensitivity = Sensitivity {
            slopes,
            gradient: of_beta.gradient.clone(),
            used: of_beta.used.clone(),
            information: of_beta.information.clone(),
            ..*of_beta
        };
        let (at, pattern) = (&self.optimum.candidate, &self.parameters.pattern);
        let falls: Vec<f64> = (0..pattern.effects)
            .map(|effect| fall_at_zero(at, effect))
            .collect();
        Correction::new(
            sensitivity,
            pattern,
            at.parameters.as_slice(),
            &falls,
            restricted,
        )
    }

    /// The baseline and the clusters' effects, at the mode.
    fn predict(&self, laplace: &mut Laplace<'_>, details: &mut Details) {
        let (sample, data, at) = (
            self.sample,
            self.task.data,
            &self.optimum.candidate.evaluation,
        );
        laplace.return_to(at);
        let (sweep, design) = (&laplace.likelihood.sweep, &laplace.design);
        details.baseline = Some(baseline_table(
            &sweep.sets,
            sweep.hazard(),
            &at.mode.beta,
            sample,
            data,
        ));
        let strata = &sample.strata;
        let has_own = |(clusters, _): (&Grouping, _)| {
            lies_within(&strata.codes, strata.len(), &clusters.codes)
        };
        let cause = if sample.events < FEW_EVENTS * design.clusters() {
            Some(format!("under {FEW_EVENTS} events a cluster"))
        } else if !coarse_events(sample, self.task.model, Ties::Efron).is_empty() {
            Some("coarse times".into())
        } else {
            sample
                .random_terms()
                .any(has_own)
                .then(|| "a stratum for each cluster".into())
        };
        details.notes.extend(cause.map(|cause| {
            format!("Like coxme, this method is biased with {cause}; `quadrature` is not.")
        }));
        let covariance = self.cone.matrix(&self.optimum.candidate.parameters);
        let mode = (&covariance, &at.root, &at.spherical[..]);
        details.cluster_effects = Some(cluster_effects(sample, data, |cluster, effect| {
            at.precision.predict(design, mode, cluster, effect)
        }));
    }
}
