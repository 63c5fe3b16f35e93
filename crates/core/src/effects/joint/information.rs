//! The partial likelihood's information on u, factorised: equations (5) and (6).
//!
//! It is M = A − UU′, where A = I + D is sparse. If C′C = A⁻¹, then CMC′ = I − WW′ with W = CU.

use super::{EffectDesign, component::Hazards, coupling::Coupling, losses::Losses};
use crate::{
    numerics::{lanes, linalg::Matrix, sparse::SparseFactor},
    risk_sets::Sweep,
};

pub(crate) struct EffectInformation {
    /// Of A.
    pub sparse: SparseFactor,
    hazards: Hazards,
    /// For each component, U and the factorised I − WW′.
    couplings: Vec<(Matrix, Coupling)>,
    losses: Option<Losses>,
    /// log det M.
    pub log_determinant: f64,
}

impl EffectInformation {
    /// At the sweep's linear predictor, with μ in `expected`. `None` where rounding leaves M singular.
    pub fn new(sweep: &Sweep, design: &EffectDesign, expected: &[f64]) -> Option<Self> {
        let sparse = design.factorise(expected);
        let mut log_determinant = sparse.log_determinant();
        let hazards = Hazards::new(&design.components, sweep);
        let mut couplings = Vec::with_capacity(design.components.len());
        for component in design.pooled() {
            let shares = component.shares(&hazards, design, sweep.risk());
            let mut loadings = shares.clone();
            sparse.whiten(
                &design.sparsity,
                &component.unknowns,
                loadings.as_mut_slice(),
            );
            let coupling = Coupling::new(loadings)?;
            log_determinant += coupling.log_determinant();
            couplings.push((shares, coupling));
        }
        let losses = Losses::new(sweep, design, &hazards, expected);
        if let Some(losses) = &losses {
            log_determinant += losses.factor.log_determinant() - sparse.log_determinant();
        }
        log_determinant.is_finite().then_some(Self {
            sparse,
            hazards,
            couplings,
            losses,
            log_determinant,
        })
    }

    /// Replaces `values`, one for each unknown, by M⁻¹ times them.
    pub fn solve(&self, design: &EffectDesign, values: &mut [f64]) {
        let all = 0..design.unknowns();
        self.sparse.whiten(&design.sparsity, &all, values);
        for (component, (_, coupling)) in design.pooled().zip(&self.couplings) {
            coupling.solve(&mut values[component.unknowns.clone()]);
        }
        self.sparse
            .whiten_transposed(&design.sparsity, &all, values);
    }

    /// Adds M⁻¹ − A⁻¹ to the sparse `covariance`; by Woodbury's identity that is (M⁻¹U)(A⁻¹U)′. Adds to
    /// any `slopes` tr(U′M⁻¹ dU), by each row's linear predictor. Both allow for the losses of pooling.
    /// Returns tr(U′M⁻¹U).
    pub fn add_coupling(
        &self,
        sweep: &Sweep,
        design: &EffectDesign,
        covariance: &mut [f64],
        mut slopes: Option<&mut [f64]>,
    ) -> f64 {
        let (sparsity, mut common) = (&design.sparsity, 0.0);
        for (component, (shares, coupling)) in design.pooled().zip(&self.couplings) {
            let [coupled, alone] =
                [coupling.solved_loadings(), coupling.loadings.clone()].map(|mut solved| {
                    self.sparse.whiten_transposed(
                        sparsity,
                        &component.unknowns,
                        solved.as_mut_slice(),
                    );
                    solved
                });
            let (shares, coupled) = (shares.as_slice(), coupled.as_slice());
            sparsity.add_product(&component.unknowns, [coupled, alone.as_slice()], covariance);
            if let Some(slopes) = &mut slopes {
                let risk = sweep.risk();
                component.add_slopes_of_shares(
                    &self.hazards,
                    design,
                    risk,
                    [shares, coupled],
                    slopes,
                );
            }
            common += lanes::dot(shares, coupled);
        }
        if let Some(losses) = &self.losses {
            let inverse = losses.factor.selected_inverse(sparsity);
            lanes::add_scaled(covariance, 1.0, &inverse);
            lanes::add_scaled(covariance, -1.0, &self.sparse.selected_inverse(sparsity));
            if let Some(slopes) = slopes {
                let variances = design.quadratic_forms(&inverse);
                losses.add_slopes(sweep, design, &variances, slopes);
            }
        }
        common
    }
}
