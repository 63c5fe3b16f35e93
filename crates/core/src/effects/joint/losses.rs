//! What pooling loses of each row's own share of the risk sets: equation (15).
//!
//! Every stratum adds to that loss, so it matters where many of them cross small clusters. A
//! stratum's rows are then in different clusters, which puts nearly all of it on the diagonal.

use super::{
    EffectDesign,
    component::{Component, Hazards},
};
use crate::{
    numerics::{lanes, sparse::SparseFactor},
    risk_sets::Sweep,
};

pub(super) struct Losses {
    /// l, which is 0 in the components that lose little.
    by_row: Vec<f64>,
    /// Of A with μ − l for μ.
    pub factor: SparseFactor,
}

fn lossy(design: &EffectDesign) -> impl Iterator<Item = &Component> {
    design.components.iter().filter(|at| at.is_lossy)
}

/// `values` in the rows of the lossy components, and 0 in the others.
fn where_lossy(sweep: &Sweep, design: &EffectDesign, values: &[f64]) -> Vec<f64> {
    let mut kept = vec![0.0; values.len()];
    for &stratum in lossy(design).flat_map(|component| &component.strata) {
        let rows = sweep.sets.strata[stratum].rows.clone();
        kept[rows.clone()].copy_from_slice(&values[rows]);
    }
    kept
}

impl Losses {
    /// `None` if no component loses much.
    pub fn new(
        (sweep, design, hazards): (&Sweep, &EffectDesign, &Hazards),
        expected: &[f64],
    ) -> Option<Self> {
        lossy(design).next()?;
        let mut by_row = where_lossy(sweep, design, &sweep.squared_shares());
        for component in lossy(design) {
            component.visit_shares(sweep, hazards, |row, _, share| by_row[row] -= share * share);
        }
        let mut weights = expected.to_vec();
        lanes::add_scaled(&mut weights, -1.0, &by_row);
        let factor = design.factorise(&weights);
        Some(Self { by_row, factor })
    }

    /// Adds to `slopes` half the derivative, in each row's linear predictor, of the sum of the losses
    /// times `variances`.
    pub fn add_slopes(
        &self,
        (sweep, design, hazards): (&Sweep, &EffectDesign, &Hazards),
        variances: &[f64],
        slopes: &mut [f64],
    ) {
        let variances = where_lossy(sweep, design, variances);
        let crowding = sweep.crowding(&variances);
        for (row, slope) in slopes.iter_mut().enumerate() {
            *slope += variances[row] * self.by_row[row] - crowding[row];
        }
        for component in lossy(design) {
            let mut pooled = vec![0.0; component.bins.len()];
            component.visit_shares(sweep, hazards, |row, bin, share| {
                pooled[bin] += variances[row] * share * share;
            });
            component.visit_shares(sweep, hazards, |row, bin, share| {
                slopes[row] += share * component.bins[bin].scale * pooled[bin];
            });
        }
    }
}
