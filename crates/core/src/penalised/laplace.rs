//! Laplace's approximation to the integrated partial likelihood at one Σ, and its gradient.

use super::{
    batch::Batch,
    curvature::{Curvature, Unknowns},
    effects::Effects,
};
use crate::{
    cox::{PartialLikelihood, predict},
    numerics::{
        lanes,
        linalg::{Matrix, Vector},
    },
};

const MOST_STEPS: usize = 100;
/// The furthest that one step moves a coefficient or an effect.
const LONGEST_STEP: f64 = 4.0;

/// The maximum of the penalised likelihood at one Σ, as a start for another.
#[derive(Clone)]
pub(super) struct Mode {
    pub beta: Vector,
    /// b.
    pub effects: Batch,
    /// The score of b, without the penalty.
    scores: Batch,
    /// D.
    pub within: Batch,
}

/// The integrated log-likelihood at one Σ.
pub(super) struct Evaluation {
    pub loglik: f64,
    /// Its derivative in each entry of Σ.
    pub gradient: Matrix,
    pub mode: Mode,
    pub beta_covariance: Matrix,
    /// See [`Sensitivity`](super::curvature::Sensitivity).
    pub posterior: Batch,
    pub precision: Batch,
}

pub(super) struct Laplace<'a> {
    pub likelihood: &'a mut PartialLikelihood,
    pub effects: Effects,
}

impl Laplace<'_> {
    /// The mode at Σ = 0, given the Cox model's coefficients.
    pub fn mode_without_effects(&mut self, beta: &[f64]) -> Mode {
        self.likelihood.move_to(beta);
        let sweep = &self.likelihood.sweep;
        Mode {
            beta: Vector::from_column_slice(beta),
            effects: Batch::zeros(self.effects.columns.len(), 1, self.effects.clusters()),
            scores: self.effects.totals(&sweep.residuals()),
            within: self.effects.cross_products(sweep.expected()),
        }
    }

    /// The log partial likelihood at β and b, to which the sweep then refers.
    pub fn move_to(&mut self, beta: &Vector, effects: &Batch) -> f64 {
        let offset = |predictor: &mut [f64]| self.effects.add(1.0, effects, predictor);
        self.likelihood.move_with_offset(beta.as_slice(), offset)
    }

    fn penalised(&mut self, root: &Batch, at: &Unknowns) -> f64 {
        self.move_to(&at.beta, &root.times(&at.spherical)) - at.spherical.dot(&at.spherical) / 2.0
    }

    /// X′v and Z′v.
    fn totals(&self, values: &[f64]) -> (Vector, Batch) {
        let columns = self.likelihood.columns();
        let fixed = Vector::from_fn(columns.len(), |k, _| lanes::dot(&columns[k], values));
        (fixed, self.effects.totals(values))
    }

    /// Evaluates at Σ = `root` × `root`′, finding the mode to within `tolerance` standard errors.
    pub fn evaluate(&mut self, root: &Matrix, near: &Mode, tolerance: f64) -> Option<Evaluation> {
        let inverse_root = Batch::repeat(
            &root.clone().pseudo_inverse(1e-5).ok()?,
            self.effects.clusters(),
        );
        let root = &Batch::repeat(root, self.effects.clusters());
        let mut at = predicted_mode(root, near);
        let mut value = self.penalised(root, &at);
        let mut curvature = Curvature::new(self.likelihood, &self.effects, root)?;
        let (mut is_current, mut last_gain) = (true, f64::INFINITY);
        for _ in 0..MOST_STEPS {
            let (beta, scores) = self.totals(&self.likelihood.sweep.residuals());
            let spherical = root.transposed().times(&scores).plus(-1.0, &at.spherical);
            let gradient = Unknowns { beta, spherical };
            let mut step = curvature.solve(&self.effects, &gradient);
            let settled = step.dot(&gradient) <= tolerance * tolerance;
            // A factorisation costs several steps, so an old one serves while it converges fast.
            if !is_current && (settled || step.dot(&gradient) > 0.03 * last_gain) {
                curvature = Curvature::new(self.likelihood, &self.effects, root)?;
                step = curvature.solve(&self.effects, &gradient);
            }
            if settled {
                let value = value + step.dot(&gradient) / 2.0;
                // A large cluster's score magnifies what is left of the step. After it, L′s = u.
                let surplus = gradient.spherical.clone().plus(-1.0, &step.spherical);
                let scores = scores.plus(-1.0, &inverse_root.transposed().times(&surplus));
                let at = Unknowns {
                    beta: at.beta + step.beta,
                    spherical: at.spherical.plus(1.0, &step.spherical),
                };
                return Some(self.integrate(root, at, value, &gradient, scores, curvature));
            }
            (at, value) = self.climb(root, &at, value, &step)?;
            (is_current, last_gain) = (false, step.dot(&gradient));
        }
        None
    }

    /// Takes as much of `step` as raises the penalised likelihood.
    fn climb(
        &mut self,
        root: &Batch,
        from: &Unknowns,
        value: f64,
        step: &Unknowns,
    ) -> Option<(Unknowns, f64)> {
        let reach = root
            .times(&step.spherical)
            .stacked
            .amax()
            .max(step.beta.amax());
        let first = (LONGEST_STEP / reach).min(1.0);
        (0..30)
            .map(|halvings| first / f64::from(1 << halvings))
            .find_map(|fraction| {
                let trial = Unknowns {
                    beta: &from.beta + fraction * &step.beta,
                    spherical: from.spherical.clone().plus(fraction, &step.spherical),
                };
                let reached = self.penalised(root, &trial);
                (reached.is_finite() && reached >= value - 1e-12 * value.abs())
                    .then_some((trial, reached))
            })
    }

    /// The log-likelihood is the penalised one at its mode, less half of log det M.
    ///
    /// A change dΣ acts on the determinant directly, and through the mode. With s the scores,
    /// the mode has b = Σs, so the linear predictor moves by (I − GH) Z dΣ s, where H is its
    /// information and G its covariance. One solve carries the determinant's slopes through that.
    fn integrate(
        &self,
        root: &Batch,
        at: Unknowns,
        value: f64,
        gradient: &Unknowns,
        scores: Batch,
        curvature: Curvature,
    ) -> Evaluation {
        let sensitivity = curvature.sensitivity(self.likelihood, &self.effects);
        let (beta, slopes) = self.totals(&sensitivity.slopes);
        let spherical = root.transposed().times(&slopes);
        let adjoint = curvature.solve(&self.effects, &Unknowns { beta, spherical });
        let mut moved = vec![0.0; sensitivity.slopes.len()];
        predict(
            self.likelihood.columns(),
            adjoint.beta.as_slice(),
            &mut moved,
        );
        self.effects
            .add(1.0, &root.times(&adjoint.spherical), &mut moved);
        let absorbed = self
            .effects
            .totals(&self.likelihood.sweep.information_times(&moved));
        let net_scores = absorbed.plus(-1.0, &slopes).plus(1.0, &scores);
        let twice = net_scores.times(scores.transposed()).total() - sensitivity.precision.total();
        Evaluation {
            // The last term allows for the last step to the mode, which was not evaluated.
            loglik: value - (curvature.log_determinant + adjoint.dot(gradient)) / 2.0,
            gradient: twice.symmetric_part() / 2.0,
            mode: Mode {
                effects: root.times(&at.spherical),
                beta: at.beta,
                scores,
                within: curvature.within,
            },
            beta_covariance: curvature.beta_covariance,
            posterior: sensitivity.posterior,
            precision: sensitivity.precision,
        }
    }
}

/// Where each cluster's effects would go if it were alone and its likelihood quadratic.
fn predicted_mode(root: &Batch, near: &Mode) -> Unknowns {
    let (whitener, _) = root
        .transposed()
        .times(&near.within)
        .times(root)
        .whitener_of_identity_plus();
    let pull = root
        .transposed()
        .times(&near.within.times(&near.effects).plus(1.0, &near.scores));
    let mut spherical = whitener.transposed().times(&whitener.times(&pull));
    // A small cluster of early events has a quadratic that peaks far beyond its likelihood.
    let reach = root
        .times(&spherical)
        .plus(-1.0, &near.effects)
        .stacked
        .amax();
    if reach > LONGEST_STEP {
        spherical.stacked *= LONGEST_STEP / reach;
    }
    Unknowns {
        beta: near.beta.clone(),
        spherical,
    }
}
