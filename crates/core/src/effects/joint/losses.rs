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
    shares: Vec<Share>,
    /// By bin, through all lossy components: the root of its events, inverted.
    scales: Vec<f64>,
    /// Of A with μ − l for μ.
    pub factor: SparseFactor,
}

/// A row's own part of U in one bin.
struct Share {
    row: usize,
    bin: usize,
    value: f64,
}

fn shares(sweep: &Sweep, design: &EffectDesign, hazards: &Hazards) -> Vec<Share> {
    let (sets, risk, mut first) = (&sweep.sets, sweep.risk(), 0);
    let mut shares = Vec::with_capacity(2 * sets.rows());
    for component in lossy(design) {
        let by_stratum = component.bins.chunk_by(|_, next| !next.starts_stratum);
        for (bins, &stratum) in by_stratum.zip(&component.strata) {
            for (index, bin) in (first..).zip(bins) {
                for row in sets.strata[stratum].rows.clone() {
                    let (entry, exit) = (sets.entry[row] as usize, sets.exit[row] as usize);
                    let times = entry.max(bin.times.start)..exit.min(bin.times.end);
                    if !times.is_empty() {
                        let fails = times.end == exit && sets.event[row] != 0.0;
                        let value = risk[row] * hazards.within(bin, times, fails) * bin.scale;
                        shares.push(Share {
                            row,
                            bin: index,
                            value,
                        });
                    }
                }
            }
            first += bins.len();
        }
    }
    shares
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
        sweep: &Sweep,
        design: &EffectDesign,
        hazards: &Hazards,
        expected: &[f64],
    ) -> Option<Self> {
        lossy(design).next()?;
        let mut by_row = where_lossy(sweep, design, &sweep.squared_shares());
        let shares = shares(sweep, design, hazards);
        for share in &shares {
            by_row[share.row] -= share.value * share.value;
        }
        let mut weights = expected.to_vec();
        lanes::add_scaled(&mut weights, -1.0, &by_row);
        let bins = lossy(design).flat_map(|component| &component.bins);
        Some(Self {
            by_row,
            shares,
            scales: bins.map(|bin| bin.scale).collect(),
            factor: design.factorise(&weights),
        })
    }

    /// Adds to `slopes` half the derivative, in each row's linear predictor, of the sum of the losses
    /// times `variances`.
    pub fn add_slopes(
        &self,
        sweep: &Sweep,
        design: &EffectDesign,
        variances: &[f64],
        slopes: &mut [f64],
    ) {
        let variances = where_lossy(sweep, design, variances);
        let crowding = sweep.crowding(&variances);
        for (row, slope) in slopes.iter_mut().enumerate() {
            *slope += variances[row] * self.by_row[row] - crowding[row];
        }
        let mut pooled = vec![0.0; self.scales.len()];
        for &Share { row, bin, value } in &self.shares {
            pooled[bin] += variances[row] * value * value;
        }
        for &Share { row, bin, value } in &self.shares {
            slopes[row] += value * self.scales[bin] * pooled[bin];
        }
    }
}
