//! Integrating the jumps of many strata's baselines out: (26) of `docs/methods/marginal.md`.
//!
//! Each stratum's baseline takes up part of the differences between its clusters. Maximised over, they
//! leave Σ and β too near 0, however many strata there are.

use super::{
    covariance::Covariance,
    determinant::{ExpectedInformation, root},
    integral::Integral,
    layout::Layout,
    likelihood::{Likelihood, Problem},
    solution::{Position, Solution},
};
use crate::{
    FitError, FrailtyLaw, Ties,
    effects::{EffectDesign, EffectInformation, Precision, Root, Turnover, sums_by},
    numerics::lanes,
    risk_sets::PartialLikelihood,
    sample::Sample,
};

/// Fewer strata cost no more than a few coefficients do, which the small-sample rule allows for.
pub(super) const MANY_STRATA: usize = 5;
/// The gradient is differenced over this many standard errors, but at most the second number.
const DIFFERENCE: [f64; 2] = [0.05, 0.02];

/// Adds (26) to a `problem` whose hazard was last at the fit without effects.
pub(super) fn integrate_jumps(
    problem: &mut Problem<'_>,
    sample: &Sample,
    ties: Ties,
) -> Result<(), FitError> {
    let mut jumps = IntegratedJumps::new(sample, problem.layout, ties)?;
    // Survivors' gamma frailties are smaller, but as varied on the log scale.
    if problem.is_truncated && problem.law == FrailtyLaw::Lognormal {
        let early = &problem.hazard.exposures()[problem.layout.len()..];
        let rows = sums_by(jumps.slots.iter().map(|_| 1.0), &jumps.slots, early.len());
        let share = |&slot: &u32| -early[slot as usize] / rows[slot as usize];
        jumps.before_entry = jumps.slots.iter().map(share).collect();
    }
    problem.integrated_jumps = Some(jumps);
    problem.kept = Some((0..problem.fixed).collect());
    Ok(())
}

/// The second derivatives of (26) leave out how the risks follow Σ, which in pairs is a third of the
/// information. This puts differences of the gradient in the place of those of a `solution`.
pub(super) fn refine_information(
    problem: &mut Problem<'_>,
    covariance: &Covariance,
    solution: &mut Solution,
) {
    let Position {
        parameters,
        log_jumps,
    } = &solution.position;
    let mut likelihood =
        Likelihood::marginal(problem, covariance, solution.follow_up.0, log_jumps.clone());
    let step = |information: f64| (DIFFERENCE[0] / information.sqrt()).min(DIFFERENCE[1]);
    solution.information = likelihood.difference(problem, parameters, problem.fixed, step);
}

pub(super) struct IntegratedJumps {
    likelihood: PartialLikelihood,
    design: EffectDesign,
    /// By row of the risk sets.
    slots: Vec<u32>,
    /// By the same: the events expected before entry, if surviving those narrows the effects' law.
    before_entry: Vec<f64>,
    information: ExpectedInformation,
    /// The term's slope in each coefficient, apart from what comes through the exposures.
    pub slopes: Vec<f64>,
}

impl IntegratedJumps {
    pub fn new(sample: &Sample, layout: &Layout, ties: Ties) -> Result<Self, FitError> {
        let mut likelihood = PartialLikelihood::default();
        likelihood.load_sample(sample, ties);
        let sets = &likelihood.sweep.sets;
        let design = EffectDesign::new(sample, sets, &Turnover::new(sets))?;
        design.check_size(false)?;
        Ok(Self {
            design,
            slots: sets.sorted(&layout.slots),
            before_entry: vec![0.0; sets.rows()],
            slopes: vec![0.0; sample.fixed.len()],
            information: ExpectedInformation::default(),
            likelihood,
        })
    }

    /// M at this root, with M⁻¹ − A⁻¹ as a sparse matrix.
    fn couple(
        &mut self,
        covariance: &Covariance,
        root: &Root,
        slopes: Option<&mut [f64]>,
    ) -> Option<(EffectInformation, Vec<f64>)> {
        let (sweep, design) = (&self.likelihood.sweep, &mut self.design);
        design.rescale(&(&covariance.basis * &root.matrix));
        let mut expected = self.before_entry.clone();
        lanes::add_scaled(&mut expected, 1.0, sweep.expected());
        let (information, mut rise) = (
            EffectInformation::new(sweep, design, &expected)?,
            design.sparsity.zeros(),
        );
        information.add_coupling(sweep, design, &mut rise, slopes);
        Some((information, rise))
    }

    /// Adds (26) and its derivatives to `integral`, which was taken at β and the entries of L `at`.
    pub fn add_to(
        &mut self,
        layout: &Layout,
        covariance: &Covariance,
        at: &[f64],
        integral: &mut Integral,
    ) -> Option<()> {
        let (beta, parameters) = at.split_at(self.slopes.len());
        let means = self
            .slots
            .iter()
            .map(|&slot| integral.plain_weights[slot as usize]);
        let mut effects: Vec<f64> = means.collect();
        lanes::ln_in_place(&mut effects);
        self.likelihood.move_with_effects(beta, &effects);
        let plain = covariance.plain();
        let (pattern, sigma) = (&plain.pattern, plain.matrix(parameters));
        let (root, mut slopes) = (root(pattern, &sigma), vec![0.0; effects.len()]);
        let (information, rise) = self.couple(covariance, &root, Some(&mut slopes))?;
        let (design, sparse) = (&self.design, &information.sparse);
        let through_rows = self
            .likelihood
            .sweep
            .information_times(&design.quadratic_forms(&rise));
        lanes::add_scaled(&mut slopes, -0.5, &through_rows);

        integral.loglik -= (information.log_determinant - sparse.log_determinant()) / 2.0;
        for (slope, x) in self.slopes.iter_mut().zip(self.likelihood.columns()) {
            *slope = lanes::dot(x, &slopes);
        }
        let own = |(slope, &slot): (&f64, &u32)| slope / integral.plain_weights[slot as usize];
        let by_weight = sums_by(
            slopes.iter().zip(&self.slots).map(own),
            &self.slots,
            integral.weights.len(),
        );
        let through_weights = integral.covary(&layout.batches, &by_weight);
        lanes::add_scaled(&mut integral.weights, 1.0, &through_weights);
        for (gradient, cross) in integral.gradient.iter_mut().zip(&integral.cross) {
            *gradient += lanes::dot(cross, &by_weight);
        }

        let mut whole = sparse.selected_inverse(&design.sparsity);
        lanes::add_scaled(&mut whole, 1.0, &rise);
        let whole = Precision::new(design, &root, whole);
        integral.precision_sums = (0..pattern.effects)
            .map(|effect| whole.sums(effect))
            .collect();
        let change = Precision::change(design, &root, &rise).total(pattern.effects);
        let mut kept = std::mem::take(&mut self.information);
        let information = kept.at(pattern, &sigma, &change, |root| {
            let rise = self.couple(covariance, root, None)?.1;
            Some(Precision::change(&self.design, root, &rise).total(pattern.effects))
        })?;
        self.information = kept;
        integral.add_by_entries(
            &plain,
            parameters,
            &pattern.gradient(&(change / -2.0)),
            -information,
        );
        Some(())
    }
}
