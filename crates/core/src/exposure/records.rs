//! A sample's rows, as a full likelihood sees them.

use std::{borrow::Cow, ops::Range};

use crate::{baseline::Rows, numerics::lanes, sample::Sample};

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
    /// The records that have been cut down to a tied event's gap.
    pub(super) gaps: Vec<usize>,
    /// Whether each has a slot of its own, so that the integral over the effects allows for its ties.
    pub(super) gaps_have_slots: bool,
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
            gaps_have_slots: false,
        }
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
