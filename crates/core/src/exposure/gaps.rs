//! Under a parametric baseline, tied events that are known only to lie in the gap before their time.
//! Equation (11).

use super::{Exposures, Records};
use crate::{
    baseline::Form,
    numerics::{lanes, linalg::Matrix},
};

/// For the second derivatives, by differences. It leaves a millionth of a standard error.
const STEP: f64 = 1e-6;

/// A lower hazard hardly moves an event's mean place in its gap, and the formula would lose its digits.
const SMALL_HAZARD: f64 = 1e-4;

struct Gap {
    stratum: usize,
    ends: [f64; 2],
    events: f64,
}

#[derive(Default)]
pub(super) struct Gaps {
    gaps: Vec<Gap>,
    /// By record that is a tied event's gap: the record, and its case weight.
    records: Vec<(usize, f64)>,
    /// By record: the share of it that counts as exposure. Empty if there is no gap.
    lived: Vec<f64>,
    /// What the shares owe to the log-likelihood of grouped times.
    pub constant: f64,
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

/// For events with these cumulative hazards z over their gaps: the share m(z) that each lived
/// through on average, and what ln(1 − exp(−z)) has above ln z − z·m(z).
fn places(hazards: impl Iterator<Item = f64>) -> Vec<[f64; 2]> {
    let hazards: Vec<f64> = hazards.map(|hazard| hazard.max(SMALL_HAZARD)).collect();
    let mut survivals: Vec<f64> = hazards.iter().map(|hazard| -hazard).collect();
    lanes::exp_in_place(&mut survivals);
    let pairs = || hazards.iter().zip(&survivals);
    let mut logs: Vec<f64> = pairs()
        .map(|(hazard, survival)| (1.0 - survival) / hazard)
        .collect();
    lanes::ln_in_place(&mut logs);
    let place = |((hazard, survival), log): ((&f64, &f64), f64)| {
        let lived = 1.0 / hazard - survival / (1.0 - survival);
        [lived, log + hazard * lived]
    };
    pairs().zip(logs).map(place).collect()
}

impl Gaps {
    /// Takes the events of `records` that lie in gaps from among their exact ones.
    pub fn new(records: &mut Records<'_>) -> Self {
        let (rows, mut found) = (&records.rows, Self::default());
        for &row in &records.gaps {
            found.gaps.push(Gap {
                stratum: records.strata[row] as usize,
                ends: [rows.start[row], rows.time[row]],
                events: rows.events[row],
            });
            found.records.push((row, rows.events[row]));
        }
        found
            .gaps
            .sort_by_key(|gap| (gap.stratum, gap.ends.map(f64::to_bits)));
        found.gaps.dedup_by(|gap, kept| {
            let is_same = (gap.stratum, gap.ends) == (kept.stratum, kept.ends);
            kept.events += f64::from(is_same) * gap.events;
            is_same
        });
        if !found.is_empty() {
            records.rows.exact_events = records.rows.events.to_vec();
            found
                .records
                .iter()
                .for_each(|&(row, _)| records.rows.exact_events[row] = 0.0);
            found.lived = vec![1.0; records.rows.time.len()];
        }
        found
    }

    pub fn is_empty(&self) -> bool {
        self.gaps.is_empty()
    }

    /// The share of a record that counts as exposure.
    pub fn lived(&self, record: usize) -> f64 {
        self.lived.get(record).copied().unwrap_or(1.0)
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

    /// With no effects: gives each event the mean place in its gap, by its hazard there at the last
    /// evaluation. Before any, that is the middle.
    pub fn place(&mut self, exposures: &mut Exposures, has_hazards: bool) {
        let mut hazards = vec![0.0; self.lived.len()];
        for block in exposures.blocks.iter().filter(|_| has_hazards) {
            for (&row, value) in block.spells.rows.iter().zip(&block.spells.values) {
                hazards[row as usize] += value;
            }
        }
        let own = self
            .records
            .iter()
            .map(|&(row, weight)| hazards[row] / (weight * self.lived[row]));
        let (places, before) = (places(own), self.lived.clone());
        self.constant = 0.0;
        for (&(row, weight), [lived, owed]) in self.records.iter().zip(places) {
            self.lived[row] = lived;
            self.constant += weight * owed;
        }
        for spells in exposures.blocks.iter_mut().map(|block| &mut block.spells) {
            for (factor, &row) in spells.factors.iter_mut().zip(&spells.rows) {
                *factor *= self.lived[row as usize] / before[row as usize];
            }
        }
    }
}
