//! Under a parametric baseline, tied events that are known only to lie in the gap before their time.
//! Equation (11).

use super::{Moments, Records, TiedEvent, Within, sum_slot_terms};
use crate::{
    baseline::Form,
    numerics::{lanes, linalg::Matrix},
};

/// For the second derivatives, by differences. It leaves a millionth of a standard error.
const STEP: f64 = 1e-6;

struct Gap {
    stratum: usize,
    ends: [f64; 2],
    events: f64,
}

#[derive(Default)]
pub(super) struct Gaps {
    gaps: Vec<Gap>,
    /// By slot: a gap's tiedness, and its case weight.
    tiedness: Vec<f64>,
    copies: Vec<f64>,
    /// As in [`Moments`], after [`independent`](Self::independent).
    weights: Vec<f64>,
    within: Within,
    no_factor: [Vec<f64>; 1],
}

/// The logarithm of the cumulative hazard between `ends`. Adds `weight` times its derivatives to
/// `gradient`.
pub(super) fn log_hazard_between(
    form: &dyn Form,
    at: &[f64],
    [from, to]: [f64; 2],
    weight: f64,
    gradient: &mut [f64],
) -> f64 {
    let mut slopes = vec![0.0; at.len()];
    let before = if from > 0.0 {
        form.cumulative(at, from, -1.0, &mut slopes)
    } else {
        0.0
    };
    let hazard = form.cumulative(at, to, 1.0, &mut slopes) - before;
    lanes::add_scaled(gradient, weight / hazard, &slopes);
    libm::log(hazard)
}

impl Gaps {
    /// Takes the events of `records` that lie in gaps from among their exact ones.
    pub fn new(records: &mut Records<'_>) -> Self {
        let (rows, mut found) = (&mut records.rows, Self::default());
        let Some(batch) = records.batches.last().filter(|_| !records.gaps.is_empty()) else {
            return found;
        };
        (found.tiedness, found.copies) = (vec![0.0; batch.end], vec![1.0; batch.end]);
        found.no_factor = [vec![0.0; batch.end]];
        rows.exact_events = rows.events.to_vec();
        for &TiedEvent { row, tiedness, .. } in &records.gaps {
            let (slot, weight) = (records.slots[row] as usize, records.sample.weights.get(row));
            found.tiedness[slot] = tiedness;
            found.copies[slot] = weight.map_or(1.0, |weight| weight / records.mean_weight);
            if std::mem::take(&mut rows.exact_events[row]) > 0.0 {
                found.gaps.push(Gap {
                    stratum: records.strata[row] as usize,
                    ends: [rows.start[row], rows.time[row]],
                    events: rows.events[row],
                });
            }
        }
        found
            .gaps
            .sort_by_key(|gap| (gap.stratum, gap.ends.map(f64::to_bits)));
        found.gaps.dedup_by(|gap, kept| {
            let is_same = (gap.stratum, gap.ends) == (kept.stratum, kept.ends);
            kept.events += f64::from(is_same) * gap.events;
            is_same
        });
        found
    }

    pub fn is_empty(&self) -> bool {
        self.tiedness.is_empty()
    }

    /// With no effects: the log-likelihood of the exposures.
    pub fn independent(&mut self, exposure: &[f64]) -> f64 {
        let derivatives = [&mut self.weights, &mut self.within.variances];
        sum_slot_terms(exposure, [&self.tiedness, &self.copies], derivatives)
    }

    /// Its derivatives, if there are gaps.
    pub fn moments(&self) -> Option<Moments<'_>> {
        (!self.is_empty()).then_some(Moments {
            weights: &self.weights,
            plain_weights: &self.weights,
            cross: &[],
            factors: &self.no_factor,
            within: &self.within,
        })
    }

    /// As [`Form::events`], for the events in the gaps of one stratum.
    pub fn events(
        &self,
        stratum: usize,
        form: &dyn Form,
        at: &[f64],
        gradient: &mut [f64],
        information: &mut Matrix,
    ) -> f64 {
        let evaluate = |at: &[f64]| {
            let (own, mut slopes) = (
                self.gaps.iter().filter(|gap| gap.stratum == stratum),
                vec![0.0; at.len()],
            );
            let term = |gap: &Gap| {
                gap.events * log_hazard_between(form, at, gap.ends, gap.events, &mut slopes)
            };
            (own.map(term).sum::<f64>(), slopes)
        };
        let (value, slopes) = evaluate(at);
        lanes::add_scaled(gradient, 1.0, &slopes);
        for k in 0..at.len() {
            let mut moved = at.to_vec();
            moved[k] += STEP;
            let moved = evaluate(&moved).1;
            (k..at.len()).for_each(|j| information[(j, k)] += (slopes[j] - moved[j]) / STEP);
        }
        value
    }
}
