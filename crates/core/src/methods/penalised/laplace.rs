//! Laplace's approximation to the integrated partial likelihood at one Σ, and its gradient:
//! equations (2) to (4), (8) and (9).

use std::rc::Rc;

use super::curvature::Curvature;
use crate::{
    effects::{EffectDesign, Precision, Root},
    numerics::{
        lanes,
        linalg::{self, Matrix, Vector},
        newton::{halve_step, is_no_lower},
    },
    risk_sets::{PartialLikelihood, predict},
};

/// Newton's method needs about five.
const MOST_STEPS: usize = 100;
/// The furthest that one step moves a coefficient or an effect. The likelihood of a cluster with
/// few events is far from quadratic over that range.
const LONGEST_STEP: f64 = 4.0;
/// A factorisation costs several steps, so an old one serves until a step gains more than this
/// share of what the one before it did…
const SLOW_PROGRESS: f64 = 0.03;
/// …and the steps since it was made have gained this much a cluster, which shows it is to blame.
const STALE_GAIN: f64 = 0.003;
/// So does that of an earlier Σ, if no column of L differs by more than this share.
const NEAR_ROOT: f64 = 0.08;
/// The error of a pooled solve adds up over clusters. From this many on, it is refined twice.
const MANY_CLUSTERS: usize = 200;

/// The maximum of the penalised likelihood at one Σ, as a start for another.
pub(super) struct Mode {
    pub beta: Vec<f64>,
    /// Zb, by row.
    effects: Vec<f64>,
    /// By row: the expected events.
    expected: Vec<f64>,
    /// By row: the observed events less those.
    residuals: Vec<f64>,
    /// L⁻¹ and the information there; none at Σ = 0.
    factorised: Option<(Matrix, Rc<Curvature>)>,
}

/// The integrated log-likelihood at one Σ.
pub(super) struct Evaluation {
    pub loglik: f64,
    /// Its derivative in each entry of Σ.
    pub gradient: Matrix,
    pub precision: Precision,
    pub root: Root,
    pub mode: Mode,
    /// u at the mode.
    pub spherical: Vec<f64>,
    pub curvature: Rc<Curvature>,
    /// The mean of u given the data, to second order.
    mean_spherical: Vec<f64>,
    /// See [`Posterior::variances`](super::curvature::Posterior::variances).
    row_variances: Vec<f64>,
}

/// A point of the penalised likelihood.
struct Position {
    /// u, then β.
    unknowns: Vector,
    /// ZLu, by row.
    effects: Vec<f64>,
    value: f64,
}

pub(super) struct Laplace<'a> {
    pub likelihood: &'a mut PartialLikelihood,
    pub design: EffectDesign,
    /// Whether β is integrated out too.
    pub restricted: bool,
}

fn dot(left: &Vector, right: &Vector) -> f64 {
    lanes::dot(left.as_slice(), right.as_slice())
}

impl Laplace<'_> {
    /// The mode at Σ = 0, given the Cox model's coefficients.
    pub fn mode_without_effects(&mut self, beta: &[f64]) -> Mode {
        self.likelihood.move_to(beta);
        let sweep = &self.likelihood.sweep;
        Mode {
            beta: beta.to_vec(),
            effects: vec![0.0; sweep.sets.rows()],
            expected: sweep.expected().to_vec(),
            residuals: sweep.residuals(),
            factorised: None,
        }
    }

    /// Takes the design and the sweep back to an evaluation's mode, and returns the log partial
    /// likelihood there.
    pub fn return_to(&mut self, evaluation: &Evaluation) -> f64 {
        self.design.rescale(&evaluation.root.matrix);
        let effects = self.design.times(&evaluation.spherical);
        self.likelihood
            .move_with_effects(&evaluation.mode.beta, &effects)
    }

    /// Equation (11): the baseline's jumps with each row's risk at its mean given the data. It
    /// leaves the sweep there.
    pub fn marginal_jumps(&mut self, evaluation: &Evaluation) -> Vec<f64> {
        self.design.rescale(&evaluation.root.matrix);
        let mut effects = self.design.times(&evaluation.mean_spherical);
        lanes::add_scaled(&mut effects, 0.5, &evaluation.row_variances);
        self.likelihood
            .move_with_effects(&evaluation.mode.beta, &effects);
        self.likelihood.sweep.hazard()
    }

    /// Moves the sweep to these unknowns.
    fn position(&mut self, unknowns: Vector, effects: Vec<f64>) -> Position {
        let (spherical, beta) = unknowns.as_slice().split_at(self.design.unknowns());
        let value = self.likelihood.move_with_effects(beta, &effects)
            - lanes::dot(spherical, spherical) / 2.0;
        Position {
            unknowns,
            effects,
            value,
        }
    }

    /// The gradient in u and β of a function with these slopes in the rows' linear predictors.
    pub fn gradient(&self, slopes: &[f64]) -> Vector {
        let mut gradient = self.design.totals(slopes);
        gradient.extend(
            self.likelihood
                .columns()
                .iter()
                .map(|column| lanes::dot(column, slopes)),
        );
        gradient.into()
    }

    /// Adds `factor` times the u of `unknowns` to the u of `sums`.
    fn add_spherical(&self, sums: &mut Vector, factor: f64, unknowns: &Vector) {
        let count = self.design.unknowns();
        lanes::add_scaled(
            &mut sums.as_mut_slice()[..count],
            factor,
            &unknowns.as_slice()[..count],
        );
    }

    /// Evaluates at the Σ of this root, finding the mode to within `tolerance` standard errors.
    pub fn evaluate(&mut self, root: Root, near: &Mode, tolerance: f64) -> Option<Evaluation> {
        self.design.rescale(&root.matrix);
        let mut at = self.predicted_mode(near);
        let is_near = |inverse: &Matrix| (inverse * &root.matrix).is_identity(NEAR_ROOT);
        let (mut curvature, mut gain_since_factorised) = match &near.factorised {
            Some((inverse, curvature)) if is_near(inverse) => {
                (Rc::clone(curvature), Some(f64::INFINITY))
            }
            _ => (Curvature::new(self.likelihood, &self.design)?.into(), None),
        };
        let mut last_gain = f64::INFINITY;
        let stale_gain = STALE_GAIN * self.design.clusters() as f64;
        for _ in 0..MOST_STEPS {
            let residuals = self.likelihood.sweep.residuals();
            let mut gradient = self.gradient(&residuals);
            self.add_spherical(&mut gradient, -1.0, &at.unknowns);
            let mut step = curvature.solve(&self.design, &gradient);
            let gain = dot(&step, &gradient);
            let (settled, slow) = (
                gain <= tolerance * tolerance,
                gain > SLOW_PROGRESS * last_gain,
            );
            if gain_since_factorised.is_some_and(|gain| settled || (slow && gain > stale_gain)) {
                curvature = Curvature::new(self.likelihood, &self.design)?.into();
                step = curvature.solve(&self.design, &gradient);
                gain_since_factorised = None;
            }
            last_gain = dot(&step, &gradient);
            if settled {
                // The last step is too short to need evaluating.
                at.unknowns += step;
                at.value += last_gain / 2.0;
                return Some(self.integrate(root, at, residuals, &gradient, curvature));
            }
            at = self.climb(&at, &step)?;
            *gain_since_factorised.get_or_insert(0.0) += last_gain;
        }
        None
    }

    /// Where the effects would go if the likelihood were quadratic and the baseline held still.
    fn predicted_mode(&mut self, near: &Mode) -> Position {
        let (design, mut working) = (&self.design, near.residuals.clone());
        for ((sum, expected), effect) in working.iter_mut().zip(&near.expected).zip(&near.effects) {
            *sum += expected * effect;
        }
        let mut unknowns = design.totals(&working);
        design.solve(&design.factorise(&near.expected), &mut unknowns);
        let mut effects = design.times(&unknowns);
        // A small cluster of early events has a quadratic that peaks far beyond its likelihood.
        working.copy_from_slice(&effects);
        lanes::add_scaled(&mut working, -1.0, &near.effects);
        let fraction = LONGEST_STEP * design.largest / lanes::largest(&working);
        if fraction < 1.0 {
            unknowns
                .iter_mut()
                .chain(&mut effects)
                .for_each(|value| *value *= fraction);
        }
        unknowns.extend(&near.beta);
        self.position(unknowns.into(), effects)
    }

    /// Takes as much of `step` as raises the penalised likelihood.
    fn climb(&mut self, from: &Position, step: &Vector) -> Option<Position> {
        let (spherical, beta) = step.as_slice().split_at(self.design.unknowns());
        let change = self.design.times(spherical);
        let reach = (lanes::largest(&change) / self.design.largest).max(lanes::largest(beta));
        halve_step((LONGEST_STEP / reach).min(1.0), |fraction| {
            let (mut unknowns, mut effects) = (from.unknowns.clone(), from.effects.clone());
            lanes::add_scaled(unknowns.as_mut_slice(), fraction, step.as_slice());
            lanes::add_scaled(&mut effects, fraction, &change);
            Some(self.position(unknowns, effects)).filter(|to| is_no_lower(to.value, from.value))
        })
    }

    /// The inverse of the information of u and β, times `gradient`, rid of the error of pooling.
    pub fn solve_exactly(&self, curvature: &Curvature, gradient: &Vector) -> Vector {
        let mut solution = curvature.solve(&self.design, gradient);
        for _ in 0..1 + usize::from(self.design.clusters() >= MANY_CLUSTERS) {
            let (spherical, beta) = solution.as_slice().split_at(self.design.unknowns());
            let mut moved = vec![0.0; self.likelihood.sweep.sets.rows()];
            predict(self.likelihood.columns(), beta, &mut moved);
            lanes::add_scaled(&mut moved, 1.0, &self.design.times(spherical));
            let mut residual =
                gradient - self.gradient(&self.likelihood.sweep.information_times(&moved));
            self.add_spherical(&mut residual, -1.0, &solution);
            solution += curvature.solve(&self.design, &residual);
        }
        solution
    }

    /// The log-likelihood is the penalised one at its mode, less half of log det M. A change in Σ
    /// acts on the determinant directly, and through the mode, which the `adjoint` carries.
    fn integrate(
        &self,
        root: Root,
        mode: Position,
        residuals: Vec<f64>,
        last_gradient: &Vector,
        curvature: Rc<Curvature>,
    ) -> Evaluation {
        let (sweep, design) = (&self.likelihood.sweep, &self.design);
        let posterior = curvature.posterior(sweep, design, self.restricted);
        let adjoint = self.solve_exactly(&curvature, &self.gradient(&posterior.slopes));
        let precision = Precision::new(design, &root, posterior.covariance);
        let (spherical, beta) = mode.unknowns.as_slice().split_at(design.unknowns());
        let [net, mean_spherical] = [-1.0, -0.5].map(|factor| {
            let mut moved = spherical.to_vec();
            lanes::add_scaled(&mut moved, factor, &adjoint.as_slice()[..spherical.len()]);
            moved
        });
        // The second term allows for the last step to the mode.
        let mut log_determinant = curvature.effects.log_determinant + dot(&adjoint, last_gradient);
        if self.restricted {
            log_determinant += linalg::log_determinant(&curvature.coefficient_factor);
        }
        Evaluation {
            loglik: mode.value - log_determinant / 2.0,
            gradient: (design.outer_products(&root, &net, spherical)
                - precision.total(design.effects()))
                / 2.0,
            precision,
            spherical: spherical.to_vec(),
            mode: Mode {
                beta: beta.to_vec(),
                effects: mode.effects,
                expected: sweep.expected().to_vec(),
                residuals,
                factorised: Some((root.inverse.clone(), Rc::clone(&curvature))),
            },
            root,
            curvature,
            mean_spherical,
            row_variances: posterior.variances,
        }
    }
}
