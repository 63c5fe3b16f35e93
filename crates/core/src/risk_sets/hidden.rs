//! The information that ties hide in small risk sets: (27) of `docs/methods/marginal.md`.

use super::RiskSets;

/// A cluster in which all tie says nothing, and this much keeps its terms finite.
const LEAST_KEPT: f64 = 0.01;

/// What ties hide of a cluster's information, which Efron's rule counts as if its events had an order.
#[derive(Clone, Copy, Default)]
pub(crate) struct Hidden {
    /// With equal risks: the information by that rule, what it has above the variance of the score,
    /// and minus the log partial likelihood.
    claimed: f64,
    surplus: f64,
    pub logs: f64,
}

impl Hidden {
    pub fn of(sets: &RiskSets) -> Self {
        let mut hidden = Self::default();
        for (at_risk, &events) in sets.sizes().into_iter().zip(&sets.events) {
            hidden.add(at_risk, events);
        }
        hidden
    }

    pub fn add(&mut self, at_risk: f64, events: u32) {
        let (tied, mut claimed) = (f64::from(events), 0.0);
        for earlier in (0..events).map(f64::from) {
            let (left, share) = (at_risk - earlier, 1.0 - earlier / tied);
            claimed += 1.0 - (at_risk - tied + tied * share * share) / (left * left);
            self.logs += libm::log(left);
        }
        self.claimed += claimed;
        self.surplus += f64::from(events > 1) * (claimed - score_variance(at_risk, events));
    }

    /// The share a that is not hidden.
    pub fn kept(&self) -> f64 {
        (1.0 - self.surplus / self.claimed.max(f64::MIN_POSITIVE)).max(LEAST_KEPT)
    }
}

/// With equal risks: the variance of Efron's score at one time, for a covariate of variance 1.
pub(crate) fn score_variance(at_risk: f64, events: u32) -> f64 {
    let hazard: f64 = (0..events)
        .map(|earlier| 1.0 / (at_risk - f64::from(earlier)))
        .sum();
    (at_risk / f64::from(events) - 1.0) * at_risk * hazard * hazard
}
