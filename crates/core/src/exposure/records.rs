//! A sample's rows, as a full likelihood sees them.

use std::{borrow::Cow, ops::Range};

use super::TiedEvent;
use crate::{
    baseline::Rows,
    numerics::lanes::{self, LANES},
    sample::Sample,
};

pub struct Records<'a> {
    pub(super) sample: &'a Sample,
    /// The unit of the case weights in `rows`. Tolerances are in standard errors, and hold for any
    /// weights once their mean is 1.
    pub mean_weight: f64,
    pub(super) rows: Rows<'a>,
    pub(super) covariates: Cow<'a, [Vec<f64>]>,
    pub(super) strata: Cow<'a, [u32]>,
    pub(super) slots: Cow<'a, [u32]>,
    pub(super) batches: Cow<'a, [Range<usize>]>,
    /// How many of those, the last, stand for survival until entry.
    pub(super) entry_batches: usize,
    /// By record beyond the sample's rows: the row of which it is a part.
    pub(super) sources: Vec<usize>,
    /// The records that have been cut down to a gap, each with a slot of its own.
    pub(super) gaps: Vec<TiedEvent>,
    /// The strata whose first jump is the hazard before anyone entered, each with a guess at it.
    pub(super) unseen: Vec<(usize, f64)>,
}

impl<'a> Records<'a> {
    /// `slots` has that of each row's group. A batch is the slots of eight clusters, one to a vector
    /// lane. With no slots the rows are independent.
    pub fn new(sample: &'a Sample, slots: &'a [u32], batches: &'a [Range<usize>]) -> Self {
        let (mut events, mut multipliers) = (Cow::from(&sample.status), sample.offset.clone());
        lanes::exp_in_place(&mut multipliers);
        let mut mean_weight = 1.0;
        if !sample.weights.is_empty() {
            mean_weight = lanes::sum(&sample.weights) / sample.len() as f64;
            multipliers.resize(sample.len(), 1.0);
            for values in [events.to_mut(), &mut multipliers] {
                values
                    .iter_mut()
                    .zip(&sample.weights)
                    .for_each(|(value, weight)| *value *= weight / mean_weight);
            }
        }
        let rows = Rows {
            start: Cow::from(&sample.start),
            time: Cow::from(&sample.time),
            events,
            exact_events: Vec::new(),
            multipliers,
            positions: &sample.rows,
        };
        Self {
            sample,
            mean_weight,
            rows,
            covariates: sample.fixed.columns().into(),
            strata: Cow::from(&sample.strata.codes),
            slots: slots.into(),
            batches: batches.into(),
            entry_batches: 0,
            sources: Vec::new(),
            gaps: Vec::new(),
            unseen: Vec::new(),
        }
    }

    /// For a model with no effects, in which all but the gaps of the `tied` can share a slot.
    pub fn independent(sample: &'a Sample, tied: &[TiedEvent]) -> Self {
        let mut records = Self::new(sample, &[], &[]);
        if !tied.is_empty() {
            records.slots = vec![0; sample.len()].into();
            records
                .batches
                .to_mut()
                .push(0..(1 + tied.len()).next_multiple_of(LANES));
            records.cut_gaps(tied, &Vec::from_iter(1..=tied.len() as u32));
        }
        records
    }

    /// Adds a record like `row` that ends at `time`, with no event.
    pub(super) fn add_censored_copy(&mut self, row: usize, time: f64) {
        fn repeat<T: Copy>(values: &mut Vec<T>, row: usize) {
            values.extend(values.get(row).copied());
        }
        let rows = &mut self.rows;
        rows.start.to_mut().resize(rows.time.len(), 0.0);
        rows.time.to_mut().push(time);
        rows.events.to_mut().push(0.0);
        let numbers = [rows.start.to_mut(), &mut rows.multipliers];
        numbers
            .into_iter()
            .chain(self.covariates.to_mut())
            .for_each(|values| repeat(values, row));
        repeat(self.slots.to_mut(), row);
        repeat(self.strata.to_mut(), row);
        self.sources.push(row);
    }

    /// How many exposures there are.
    pub fn slot_count(&self) -> usize {
        self.batches.last().map_or(0, |batch| batch.end)
    }
}
