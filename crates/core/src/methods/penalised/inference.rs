//! What the likelihood's shape around its maximum says of the estimates' errors.

use super::{
    cone::Cone,
    laplace::Laplace,
    search::{Candidate, Optimum, climb},
};
use crate::{
    effects::{Sensitivity, VarianceCurve, VarianceProfile, copies},
    numerics::{
        lanes,
        linalg::{Matrix, Vector, inverse},
    },
};

/// The step of a difference, in standard errors.
const DIFFERENCE: f64 = 0.02;
/// How exactly the mode is found there, so that its error is a small part of the difference.
const DIFFERENCE_TOLERANCE: f64 = 1e-4;
/// How exactly a smaller model is fitted, in standard errors. Its value is off by the square.
const TEST_TOLERANCE: f64 = 0.1;
/// Leaving out the entries of Π between clusters costs about one degree of freedom, which matters
/// only in a grouping of at most this many.
const FEW_CLUSTERS: usize = 30;

/// By entry of Σ: the derivatives of what `measure` gives, from differences. A column each.
pub(super) fn differences(
    laplace: &mut Laplace<'_>,
    cone: &Cone,
    at: &Candidate,
    mut measure: impl FnMut(&mut Laplace<'_>, &Candidate, &Vector) -> Vector,
) -> Option<Matrix> {
    let size = |effect: usize| DIFFERENCE / at.information[(effect, effect)].sqrt();
    cone.pattern.differences(size, |step| {
        let (parameters, near) = (&at.parameters + step, &at.evaluation.mode);
        let moved = Candidate::new(laplace, cone, parameters, near, DIFFERENCE_TOLERANCE)?;
        Some(measure(laplace, &moved, step))
    })
}

/// How much the gradient falls over `step`. The fall reflects the middle of the step, and the
/// expected information moves it to the start.
pub(super) fn fall(at: &Candidate, moved: &Candidate, step: &Vector) -> Vector {
    &at.gradient - &moved.gradient - (&moved.information - &at.information) * step / 2.0
}

/// The inverse of the `observed` information, or on the boundary, where that need not be positive
/// definite, of the expected.
pub(super) fn covariance(optimum: &Optimum, observed: Option<Matrix>) -> Option<Matrix> {
    let observed = observed.filter(|_| !optimum.singular);
    observed
        .and_then(|observed| inverse(&observed.symmetric_part()))
        .or_else(|| inverse(&optimum.candidate.information))
}

/// How the covariance of β depends on Σ, by equation (12).
pub(super) fn sensitivity(
    laplace: &Laplace<'_>,
    cone: &Cone,
    at: &Candidate,
) -> Option<Sensitivity> {
    let (curvature, root) = (&at.evaluation.curvature, &at.evaluation.root);
    let lower = curvature.coefficient_factor.l();
    let falls = laplace
        .design
        .falls(&cone.pattern, root, &curvature.responses);
    Sensitivity::new(
        &(&lower * lower.transpose()),
        &falls,
        full_information(laplace, cone, at),
    )
}

/// Equation (10), with all the entries of Π for groupings of few clusters.
fn full_information(laplace: &Laplace<'_>, cone: &Cone, at: &Candidate) -> Matrix {
    let (design, root) = (&laplace.design, &at.evaluation.root);
    let few = |effect: usize| {
        Some(design.unknown_of_cluster[effect].len()).filter(|&count| count <= FEW_CLUSTERS)
    };
    // The column of L′Π for one effect in one cluster.
    let column = |effect: usize, cluster: usize| {
        let mut unit = vec![0.0; design.unknowns()];
        for source in
            (0..design.effects()).filter(|&source| design.term_of[source] == design.term_of[effect])
        {
            unit[design.unknown_of_cluster[source][cluster] as usize] =
                root.inverse[(source, effect)];
        }
        let mut solved = unit.clone();
        at.evaluation.curvature.effects.solve(design, &mut solved);
        lanes::add_scaled(&mut unit, -1.0, &solved);
        unit
    };
    let of_effect = |effect| {
        (0..few(effect).unwrap_or(0))
            .map(|cluster| column(effect, cluster))
            .collect()
    };
    let columns: Vec<Vec<Vec<f64>>> = (0..design.effects()).map(of_effect).collect();
    let mut information = at.information.clone();
    for (k, &(a, b)) in cone.entries.iter().enumerate() {
        let products = columns[a]
            .iter()
            .zip(&columns[b])
            .map(|(left, right)| design.outer_products(root, left, right));
        if let Some(total) = products.reduce(|total, next| total + next) {
            let exact = cone.pattern.gradient(&total) * (copies((a, b)) / 2.0);
            information.set_column(k, &exact);
            information.set_row(k, &exact.transpose());
        }
    }
    information
}

/// The likelihood of each variance.
pub(super) struct Profile<'a, 'l> {
    pub laplace: &'a mut Laplace<'l>,
    pub cone: &'a Cone,
    pub optimum: &'a Optimum,
    pub loglik_without_effects: f64,
}

/// Minus the log-likelihood's slope in a variance that is estimated as 0; otherwise 0.
pub(super) fn fall_at_zero(at: &Candidate, effect: usize) -> f64 {
    if at.parameters[effect] == 0.0 {
        -at.gradient[effect]
    } else {
        0.0
    }
}

impl VarianceProfile for Profile<'_, '_> {
    fn curve(&self, effect: usize, estimate: f64, se: f64) -> (VarianceCurve, bool) {
        let at = &self.optimum.candidate;
        let sums = at.evaluation.precision.sums(effect);
        (
            VarianceCurve::new(estimate, se, fall_at_zero(at, effect), sums),
            false,
        )
    }

    /// Only a variance of 0 is refitted.
    fn refit(&mut self, effect: usize, variance: f64, _curve: &VarianceCurve) -> f64 {
        let (at, smaller) = (&self.optimum.candidate, self.cone.without(effect));
        let loglik = if variance > 0.0 {
            f64::NAN
        } else if smaller.entries.is_empty() {
            self.loglik_without_effects
        } else {
            let start = smaller.parameters(&self.cone.matrix(&at.parameters));
            Candidate::new(
                self.laplace,
                &smaller,
                start,
                &at.evaluation.mode,
                TEST_TOLERANCE / 4.0,
            )
            .map(|start| climb(self.laplace, &smaller, start, TEST_TOLERANCE, |_| {}))
            .filter(|refit| refit.converged)
            .map_or(f64::NAN, |refit| {
                refit.loglik.max(self.loglik_without_effects)
            })
        };
        2.0 * (self.optimum.loglik - loglik).clamp(0.0, f64::INFINITY)
    }
}
