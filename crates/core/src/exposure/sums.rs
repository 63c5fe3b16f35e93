//! Exposures as sums over spells, and their derivatives: equations (1) and (2).

use std::ops::Range;

use super::{Moments, Records};
use crate::{
    baseline::Spells,
    numerics::{
        lanes::{self, LANES},
        linalg::{Matrix, Vector},
    },
    risk_sets::add_cross_products,
    sample::SparseColumns,
};

/// Spells that depend on the same parameters: β, and a few of one stratum's baseline.
#[derive(Debug, Default)]
pub(super) struct Block {
    pub spells: Spells,
    /// The first of the stratum's parameters, among all.
    pub first: usize,
    /// By spell: its group's slot.
    pub slots: Vec<u32>,
    /// By coefficient and spell: x.
    pub covariates: Vec<Vec<f64>>,
    sparsity: SparseColumns,
}

impl Block {
    /// Takes the slots and the covariates of the spells' rows.
    pub fn gather(&mut self, records: &Records<'_>) {
        fn gather<T: Copy>(rows: &[u32], values: &[T], into: &mut Vec<T>) {
            into.clear();
            if !values.is_empty() {
                into.extend(rows.iter().map(|&row| values[row as usize]));
            }
        }
        gather(&self.spells.rows, &records.slots, &mut self.slots);
        self.covariates.resize(records.covariates.len(), Vec::new());
        for (x, column) in records.covariates.iter().zip(&mut self.covariates) {
            gather(&self.spells.rows, x, column);
        }
        self.sparsity = SparseColumns::of(&self.covariates);
    }

    /// Each parameter's index, in increasing order, with the derivatives of the spells' logarithms.
    fn columns(&self) -> impl Iterator<Item = (usize, &Vec<f64>)> {
        let own = (self.first + self.spells.first..).zip(&self.spells.columns);
        self.covariates.iter().enumerate().chain(own)
    }
}

#[derive(Debug, Default)]
pub struct Exposures {
    pub(super) blocks: Vec<Block>,
    pub(super) batches: Vec<Range<usize>>,
    /// How many of those, the first, add to the log-likelihood. The rest are taken from it.
    pub(super) added: usize,
    /// By slot of the added batches: the last plain weights.
    weights: Vec<f64>,
    /// By coefficient: the sum of its covariate over the events.
    event_sums: Vec<f64>,
    /// The same of the offset.
    event_offsets: f64,
    /// By slot: A.
    totals: Vec<f64>,
    /// By parameter and slot: the derivative of A.
    pub(super) slopes: Vec<Vec<f64>>,
    /// By parameter, batch, factor and lane: `slopes` times the factor, summed within the cluster.
    pub(super) loadings: Vec<Vec<f64>>,
    /// By spell of one block: its cumulative hazard times its group's plain weight.
    expected: Vec<f64>,
    /// That times one column.
    product: Vec<f64>,
}

/// The spells of one block, as the rows of a Poisson model.
pub struct ExpectedEvents {
    pub slots: Vec<u32>,
    pub expected: Vec<f64>,
    /// The parameters that they depend on, and a column for each.
    pub parameters: Vec<usize>,
    pub columns: Vec<Vec<f64>>,
    /// Each spell's stratum; empty if the strata's levels are among the parameters.
    pub strata: Vec<u32>,
}

impl ExpectedEvents {
    /// Sums the spells of each row, given each spell's row. A row's columns are then the derivatives
    /// of its own log cumulative hazard by all the `parameters`, and no weight is negative.
    pub(super) fn by_row(blocks: &[Self], rows: &[Vec<usize>], parameters: usize) -> Self {
        let count = rows.iter().flatten().max().map_or(0, |last| last + 1);
        let (mut expected, mut slots) = (vec![0.0; count], vec![0; count]);
        let mut columns = vec![vec![0.0; count]; parameters];
        for (block, rows) in blocks.iter().zip(rows) {
            for (spell, &row) in rows.iter().enumerate() {
                expected[row] += block.expected[spell];
                slots[row] = block.slots[spell];
                for (&parameter, column) in block.parameters.iter().zip(&block.columns) {
                    columns[parameter][row] += block.expected[spell] * column[spell];
                }
            }
        }
        for (sum, &total) in columns
            .iter_mut()
            .flat_map(|sums| sums.iter_mut().zip(&expected))
        {
            *sum = if total > 0.0 { *sum / total } else { 0.0 };
        }
        Self {
            slots,
            expected: expected.iter().map(|total| total.max(0.0)).collect(),
            parameters: (0..parameters).collect(),
            columns,
            strata: Vec::new(),
        }
    }
}

fn zero(values: &mut Vec<f64>, length: usize) {
    values.clear();
    values.resize(length, 0.0);
}

/// Adds each of `values` to the sum in its slot. Neighbours tend to share a slot, and would wait
/// for each other, so four distant stretches go side by side.
fn add_by_slot(slots: &[u32], values: &[f64], sums: &mut [f64]) {
    let quarter = slots.len() / 4;
    let stretches: [_; 4] = std::array::from_fn(|k| {
        (
            &slots[k * quarter..][..quarter],
            &values[k * quarter..][..quarter],
        )
    });
    for at in 0..quarter {
        for (slots, values) in stretches {
            sums[slots[at] as usize] += values[at];
        }
    }
    for (&slot, value) in slots.iter().zip(values).skip(4 * quarter) {
        sums[slot as usize] += value;
    }
}

fn multiply(left: &[f64], right: &[f64], product: &mut Vec<f64>) {
    product.resize(left.len(), 0.0);
    let entries = product.iter_mut().zip(left).zip(right);
    crate::vectorised!(_simd => entries.for_each(|((product, a), b)| *product = a * b));
}

impl Exposures {
    /// All but the blocks.
    pub(super) fn load(&mut self, records: &Records<'_>) {
        let (events, offset) = (&records.rows.events, &records.sample.offset);
        self.event_sums = records
            .covariates
            .iter()
            .map(|x| lanes::dot(x, events))
            .collect();
        self.event_offsets = lanes::dot(offset, &events[..offset.len()]);
        records.batches[..].clone_into(&mut self.batches);
        self.added = self.batches.len() - records.entry_batches;
    }

    pub(super) fn coefficients(&self) -> usize {
        self.event_sums.len()
    }

    pub(super) fn slots(&self) -> usize {
        self.batches.last().map_or(0, |batch| batch.end)
    }

    /// Sets each spell's value to x·β, and returns the sum of the events' linear predictors.
    pub(super) fn predict(&mut self, parameters: &[f64]) -> f64 {
        for Block {
            spells, covariates, ..
        } in &mut self.blocks
        {
            zero(&mut spells.values, spells.rows.len());
            for (x, &coefficient) in covariates.iter().zip(parameters) {
                lanes::add_scaled(&mut spells.values, coefficient, x);
            }
        }
        lanes::dot(&self.event_sums, &parameters[..self.coefficients()]) + self.event_offsets
    }

    /// A, by slot.
    pub fn by_slot(&mut self) -> &[f64] {
        let slots = self.slots();
        zero(&mut self.totals, slots);
        for block in &self.blocks {
            add_by_slot(&block.slots, &block.spells.values, &mut self.totals);
        }
        &self.totals
    }

    /// Fills the derivatives by the first `count` parameters, all but the events' log baseline
    /// hazards'. With no `moments` there are no effects.
    pub(super) fn differentiate(
        &mut self,
        count: usize,
        moments: Option<Moments<'_>>,
        gradient: &mut Vector,
        information: &mut Matrix,
    ) {
        gradient.rows_mut(0, count).fill(0.0);
        gradient.as_mut_slice()[..self.coefficients()].copy_from_slice(&self.event_sums);
        information.view_mut((0, 0), (count, count)).fill(0.0);
        let uncertain =
            moments.filter(|moments| !moments.cross.is_empty() || !moments.factors.is_empty());
        if let Some(moments) = moments {
            moments.plain_weights[..self.batches[self.added - 1].end].clone_into(&mut self.weights);
        }
        for block in &self.blocks {
            self.expected.clone_from(&block.spells.values);
            if let Some(moments) = moments {
                for (expected, &slot) in self.expected.iter_mut().zip(&block.slots) {
                    *expected *= moments.plain_weights[slot as usize];
                }
            }
            for (j, column) in block.columns() {
                multiply(&self.expected, column, &mut self.product);
                let product_with = block.sparsity.products(&self.product);
                for (k, other) in block.columns().take_while(|&(k, _)| k <= j) {
                    information[(j, k)] += product_with(k, other);
                }
                if uncertain.is_none() {
                    gradient[j] -= lanes::sum(&self.product);
                }
            }
            if let Some((last, _)) = block
                .columns()
                .last()
                .filter(|_| !block.spells.curvatures.is_empty())
            {
                information[(last, last)] += lanes::dot(&self.expected, &block.spells.curvatures);
            }
        }
        self.loadings.resize(count, Vec::new());
        self.loadings.iter_mut().for_each(Vec::clear);
        if let Some(moments) = uncertain {
            self.allow_for_effects(moments, gradient, information);
        }
    }

    /// The terms of (2) that come through the derivatives of whole exposures.
    fn allow_for_effects(
        &mut self,
        moments: Moments<'_>,
        gradient: &mut Vector,
        information: &mut Matrix,
    ) {
        let (count, slots) = (self.loadings.len(), self.slots());
        self.slopes.resize(count, Vec::new());
        self.slopes
            .iter_mut()
            .for_each(|slopes| zero(slopes, slots));
        for block in &self.blocks {
            for (j, column) in block.columns() {
                multiply(&block.spells.values, column, &mut self.product);
                add_by_slot(&block.slots, &self.product, &mut self.slopes[j]);
            }
        }
        for (j, slopes) in self.slopes.iter().enumerate() {
            gradient[j] -= lanes::dot(moments.weights, slopes);
            for (entry, cross) in moments.cross.iter().enumerate() {
                information[(count + entry, j)] = lanes::dot(cross, slopes);
            }
            load_on_factors(
                &self.batches,
                moments.factors,
                slopes,
                &mut self.loadings[j],
            );
            if !moments.within.is_empty() {
                zero(&mut self.product, slots);
                moments.within.add_to(slopes, &mut self.product);
                for (k, other) in self.slopes[..=j].iter().enumerate() {
                    information[(j, k)] -= lanes::dot(&self.product, other);
                }
            }
        }
        let (signs, width) = (&mut self.product, moments.factors.len() * LANES);
        signs.clear();
        signs.resize(self.added * width, 1.0);
        signs.resize(self.batches.len() * width, -1.0);
        add_cross_products(-1.0, signs, &self.loadings, information);
    }

    pub(super) fn expected_events(&self) -> Vec<ExpectedEvents> {
        // A spell before entry cancels its share of the one since time 0.
        let half = self.weights.len() as u32;
        let after_entry = |&slot: &u32| slot.checked_sub(half).unwrap_or(slot);
        let of_block = |block: &Block| {
            let slots = Vec::from_iter(block.slots.iter().map(after_entry));
            let weighted = |(&slot, value): (&u32, &f64)| value * self.weights[slot as usize];
            let (parameters, columns) = block.columns().map(|(j, x)| (j, x.clone())).unzip();
            ExpectedEvents {
                expected: slots
                    .iter()
                    .zip(&block.spells.values)
                    .map(weighted)
                    .collect(),
                slots,
                parameters,
                columns,
                strata: Vec::new(),
            }
        };
        self.blocks.iter().map(of_block).collect()
    }
}

fn load_on_factors(
    batches: &[Range<usize>],
    factors: &[Vec<f64>],
    slopes: &[f64],
    loadings: &mut Vec<f64>,
) {
    loadings.resize(batches.len() * factors.len() * LANES, 0.0);
    crate::vectorised!(simd => {
        let mut at = 0;
        for batch in batches {
            for factor in factors {
                lanes::store(lanes::dot_by_lane(simd, batch, factor, slopes), loadings, at);
                at += LANES;
            }
        }
    });
}
