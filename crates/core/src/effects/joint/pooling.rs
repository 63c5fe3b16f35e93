//! Which neighbouring event times share a bin.

use std::ops::Range;

use crate::risk_sets::RiskSets;

/// The widths of bins allow for risk sets this many times their effective size.
const USUAL_CONCENTRATION: f64 = 2.0;
/// Bins are made anew if the risks would make them narrower by more than this factor.
const WORTH_REPOOLING: f64 = 1.2;
/// The width of a bin for one unknown in one stratum. It keeps the error of a variance under 0.01
/// standard errors.
const NARROWEST: f64 = 1.0 / 50.0;
/// In a wider bin, the risk set at its end has little in common with that at its start.
const WIDEST: f64 = 0.8;

/// Consecutive event times of one stratum.
#[derive(Clone, Debug)]
pub(super) struct Bin {
    pub times: Range<usize>,
    /// The square root of its events, inverted.
    pub scale: f64,
    pub starts_stratum: bool,
}

/// The share of its risk set that a bin may lose. Pooling moves the log-likelihood by an amount
/// that does not grow with the clusters, while their information does, so many need fewer bins.
/// Each stratum has bins of its own, so many strata get wider ones.
pub(super) fn bin_width(unknowns: f64, strata: usize) -> f64 {
    (unknowns.sqrt() * libm::cbrt(strata as f64) * NARROWEST).min(WIDEST)
}

/// How the risk set changes from each event time to the next.
pub(crate) struct Turnover {
    at_risk: Vec<f64>,
    /// Rows that entered or left since the event time before.
    changes: Vec<u32>,
}

impl Turnover {
    pub fn new(sets: &RiskSets) -> Self {
        let at_risk = sets.sizes();
        let mut changes = vec![0; sets.times.len() + 1];
        for (&entry, &exit) in sets
            .entry
            .iter()
            .zip(&sets.exit)
            .filter(|(entry, exit)| entry < exit)
        {
            changes[exit as usize] += 1;
            if sets.late_entry {
                changes[entry as usize] += 1;
            }
        }
        Self { at_risk, changes }
    }

    /// Where a few rows hold most of the risk, the shares change as in a smaller risk set. Allows
    /// for that at these risks, and returns whether the bins would be much narrower for it.
    pub fn allow_for_risks(&mut self, sets: &RiskSets, risks: &[f64]) -> bool {
        let (mut sums, mut squares) = (self.at_risk.clone(), self.at_risk.clone());
        sets.sum_at_risk(|row| risks[row], &mut sums);
        sets.sum_at_risk(|row| risks[row] * risks[row], &mut squares);
        let (mut before, mut after) = (0.0, 0.0);
        for (time, at_risk) in self.at_risk.iter_mut().enumerate() {
            let effective = (sums[time] * sums[time] / squares[time]).max(1.0);
            before += f64::from(sets.events[time]) / *at_risk;
            *at_risk = at_risk.min(USUAL_CONCENTRATION * effective);
            after += f64::from(sets.events[time]) / *at_risk;
        }
        after > WORTH_REPOOLING * before
    }

    /// Splits one stratum's times into bins. The error of pooling goes as the product of a bin's
    /// events and its changes, each as a share of the risk set.
    pub(super) fn pool(
        &self,
        sets: &RiskSets,
        times: Range<usize>,
        width: f64,
        bins: &mut Vec<Bin>,
    ) {
        let mut start = times.start;
        while start < times.end {
            let (mut failed, mut changed) =
                (f64::from(sets.events[start]) / self.at_risk[start], 0.0);
            let fits = |&time: &usize| {
                failed += f64::from(sets.events[time]) / self.at_risk[time];
                changed += f64::from(self.changes[time]) / self.at_risk[time];
                failed * changed <= width * width
            };
            let end = start + 1 + (start + 1..times.end).take_while(fits).count();
            let events: u32 = sets.events[start..end].iter().sum();
            bins.push(Bin {
                times: start..end,
                scale: 1.0 / f64::from(events).sqrt(),
                starts_stratum: start == times.start,
            });
            start = end;
        }
    }
}
