//! One arm's Kaplan–Meier curve, and its summaries.

use super::{
    arms::{Arms, Tally, product_limit},
    curve_summary::Summary,
};
use crate::{
    CurveSummary, Estimand, Inference, Model,
    estimands::{Bounded, Gap, Gaps, HIDDEN_SQUARE, LifeTable, subject_weight, unseen_fall},
    numerics::lanes::sum,
    risk_sets::{RiskSets, breslow_jumps},
};

#[derive(Default)]
pub(super) struct Curve {
    /// By row: its case weight; empty if there are none.
    case_weights: Vec<f64>,
    /// The weight of one subject.
    unit: f64,
    pub gaps: Gaps,
    /// By row: its weight in the curve at hand, which is 0 in other arms.
    pub weights: Vec<f64>,
    pub tally: Tally,
    /// By event time: the curve just after it.
    pub survival: Vec<f64>,
    /// By event time: a(t) / (n(t) − d(t)), how fast the summary falls with the events there.
    falls: Vec<f64>,
}

impl Curve {
    pub fn load(&mut self, arms: &Arms, model: &Model, inference: Inference) {
        let Arms { sample, sets, .. } = arms;
        self.case_weights.clear();
        if !sample.weights.is_empty() {
            sets.sort(&sample.weights, &mut self.case_weights);
        }
        self.unit = subject_weight(sample);
        self.gaps = match inference {
            Inference::SmallSample => Gaps::find(sample, &sets.order, model),
            Inference::Wald => Gaps::default(),
        };
    }

    /// Makes the curve of one arm, or of all the rows.
    pub fn trace(&mut self, arms: &Arms, arm: Option<u32>) {
        let sets = &arms.sets;
        match arm {
            Some(arm) => arms.select(arm, &mut self.weights),
            None => {
                self.weights.clear();
                self.weights.resize(sets.rows(), 1.0);
            }
        }
        for (weight, case_weight) in self.weights.iter_mut().zip(&self.case_weights) {
            *weight *= case_weight;
        }
        self.tally.count(sets, &self.weights);
        if !self.gaps.is_empty() {
            for (t, &time) in sets.times.iter().enumerate() {
                let later = sets.event_rows(t).end..sets.rows();
                let censored = later.take_while(|&row| arms.span(row)[1] == time);
                let leaving =
                    |row: usize| self.weights[row] * self.gaps.leaving(sets.order[row] as usize);
                let leaving = censored.map(leaving).sum::<f64>() / self.unit;
                if leaving > 0.0 {
                    self.tally.at_risk[t] = self.unit * self.table(t).without(leaving).at_risk;
                }
            }
        }
        let counts = self.tally.at_risk.iter().zip(&self.tally.events);
        product_limit(
            counts.map(|(&at_risk, &events)| (at_risk, events)),
            &mut self.survival,
        );
    }

    fn table(&self, t: usize) -> LifeTable {
        LifeTable {
            at_risk: self.tally.at_risk[t] / self.unit,
            events: self.tally.events[t] / self.unit,
        }
    }

    /// The curve just before an event time's gap.
    fn before(&self, t: usize) -> f64 {
        self.survival[..t].last().copied().unwrap_or(1.0)
    }

    /// The gap over which the curve falls to an event time, with its hazard.
    fn slope(&self, sets: &RiskSets, t: usize) -> Option<(Gap, f64)> {
        if self.gaps.is_empty() || *self.tally.events.get(t)? == 0.0 {
            return None;
        }
        let (gap, hazard) = (self.gaps.before(sets.times[t]), self.table(t).hazard());
        (gap.from < gap.to && hazard > 0.0).then_some((gap, hazard))
    }

    pub fn median(&self, sets: &RiskSets) -> Option<f64> {
        let reaching = |level: f64| {
            let t = self.survival.iter().position(|&height| height <= level)?;
            Some(self.slope(sets, t).map_or(sets.times[t], |(gap, hazard)| {
                let passed = libm::log(self.before(t) / level) / hazard;
                gap.from + passed.min(1.0) * (gap.to - gap.from)
            }))
        };
        // As in `survfit`, a curve that rests at one half has its median in the middle of the rest.
        reaching(0.5 + 1e-9).map(|from| from.midpoint(reaching(0.5 - 1e-9).unwrap_or(from)))
    }

    /// Equations (2) and (3): the curve's height at the estimand's time, its summary, and that
    /// summary's variance.
    fn sum_up(&mut self, sets: &RiskSets, estimand: Estimand<'_>) -> [f64; 3] {
        let (horizon, Tally { at_risk, events }) = (estimand.time, &self.tally);
        let passed = sets.times.partition_point(|&time| time <= horizon);
        let begun = self.slope(sets, passed).filter(|at| at.0.from < horizon);
        let height = self.before(passed)
            * begun.map_or(1.0, |(gap, hazard)| {
                libm::exp(-hazard * gap.passed(horizon))
            });
        let is_area = estimand.summary == CurveSummary::RestrictedMean;
        let (mut area, mut until, mut variance) = (0.0, horizon, 0.0);
        self.falls.clear();
        self.falls.resize(sets.times.len(), 0.0);
        for t in (0..passed + usize::from(begun.is_some())).rev() {
            area += self.survival[t] * (until - sets.times[t]).max(0.0);
            until = sets.times[t];
            let mut after = if is_area { area } else { height };
            let mut survivors = at_risk[t] - events[t];
            if let Some((gap, hazard)) = self.slope(sets, t) {
                let (lived, scale) = (gap.passed(horizon), self.before(t) * (gap.to - gap.from));
                let fallen = -libm::expm1(-hazard * lived) / hazard;
                after = match is_area {
                    true => area + scale * (fallen - lived * (1.0 - hazard * fallen)) / hazard,
                    false => height * lived,
                };
                (area, until) = (area + scale * fallen, gap.from);
                survivors = self.unit * self.table(t).survivors();
            }
            // Where no one survives, what follows is 0 whatever the weights.
            if at_risk[t] > 0.0 && after > 0.0 {
                self.falls[t] = after / survivors;
                variance += self.falls[t] * after * events[t] / at_risk[t];
            }
        }
        [
            height,
            if is_area { area + until } else { height },
            variance,
        ]
    }

    pub fn summarise(
        &mut self,
        arms: &Arms,
        (arm, sign): (Option<u32>, f64),
        estimand: Estimand<'_>,
    ) -> Summary {
        self.trace(arms, arm);
        let sets = &arms.sets;
        let [height, value, variance] = self.sum_up(sets, estimand);
        let last_row = self.weights.iter().rposition(|&weight| weight > 0.0);
        let last_time = last_row.map_or(0.0, |row| arms.span(row)[1]);
        let is_sampled = self.case_weights.iter().any(|weight| weight.fract() != 0.0);
        let own = Bounded::new(estimand, value);
        let value = if height == 1.0 { own.top } else { own.value };
        let own = Bounded { value, ..own };
        let followed_to = |time: f64| {
            let counted = |(row, &weight): (usize, &f64)| {
                let [start, stop] = arms.span(row);
                let copies = if is_sampled {
                    f64::from(weight > 0.0)
                } else {
                    weight
                };
                copies * f64::from(start < time && time <= stop)
            };
            self.weights.iter().enumerate().map(counted).sum::<f64>()
        };
        let end = self.survival.partition_point(|&height| height > 0.0);
        let witnesses = match height > 0.0 {
            true if own.is_inside() => 0.0,
            true => {
                let followed = followed_to(estimand.time.min(last_time));
                let mean = self.exposure(arms, estimand.time) / (estimand.time - arms.origin());
                (followed * (last_time / estimand.time).min(1.0)).min(mean.max(0.0) / self.unit)
            }
            false => followed_to(sets.times[end.min(sets.times.len() - 1)]) / self.before(end),
        };
        let fall = || {
            let (multiples, weights) = unseen_fall(estimand, last_time);
            // A curve that few subjects took to 0 might as well have stopped half a subject above.
            let start = if height > 0.0 {
                height
            } else {
                0.5 / witnesses.max(1.0)
            };
            let terms = multiples.iter().zip(weights).skip(1);
            let term = |(&power, weight): (&f64, f64)| weight * (libm::pow(start, power) - height);
            terms.map(term).sum::<f64>().abs()
        };
        let variance = if is_sampled {
            self.jackknife_variance(sets)
        } else {
            variance
        };
        let by_entry = self.hidden_by_entry(arms, estimand.time);
        let by_censoring = self.hidden_by_censoring(arms, estimand, height);
        let hidden = by_entry * by_entry + HIDDEN_SQUARE * by_censoring * by_censoring;
        let degrees = match estimand.summary {
            CurveSummary::RestrictedMean => (sum(&self.weights) / self.unit - 1.0).max(1.0),
            CurveSummary::Survival => f64::INFINITY,
        };
        Summary {
            sign,
            own,
            variance,
            // Greenwood's variance of a mean divides by n, not n − 1.
            hidden: hidden + variance / degrees,
            degrees,
            witnesses,
            unseen_fall: (own.value > 0.0 && last_time < estimand.time).then(fall),
            is_cut_short: height == 0.0 && sets.times.get(end).is_some_and(|&end| end < last_time),
        }
    }

    /// The weighted time at risk up to `time`.
    fn exposure(&self, arms: &Arms, time: f64) -> f64 {
        let term = |(row, weight): (usize, &f64)| {
            let [start, stop] = arms.span(row);
            weight * (stop.min(time) - start.max(0.0)).max(0.0)
        };
        self.weights.iter().enumerate().map(term).sum()
    }

    /// The arm's own event times up to `horizon`.
    fn own_times(&self, sets: &RiskSets, horizon: f64) -> impl DoubleEndedIterator<Item = usize> {
        let passed = sets.times.partition_point(|&time| time <= horizon);
        (0..passed).filter(|&t| self.tally.events[t] > 0.0)
    }

    /// How far survival may owe its height to the rows censored since the last event: equation 11
    /// of `docs/methods/estimands.md`.
    fn hidden_by_censoring(&self, arms: &Arms, estimand: Estimand<'_>, height: f64) -> f64 {
        let (sets, horizon) = (&arms.sets, estimand.time);
        let counts = estimand.summary == CurveSummary::Survival && self.gaps.is_empty();
        let last = self.own_times(sets, horizon).next_back();
        let Some(last) = last.filter(|_| counts && height > 0.0 && horizon > 0.0) else {
            return 0.0;
        };
        let later = sets.event_rows(last).end..sets.rows();
        let lost = later.map(|row| (row, 1.0 - arms.span(row)[1] / horizon));
        let lost = lost.take_while(|at| at.1 > 0.0);
        let lost: f64 = lost.map(|(row, lost)| self.weights[row] * lost).sum();
        -height * libm::log(height) * (lost / self.tally.at_risk[last]).min(1.0)
    }

    /// The same of the last summary, for the rows that enter between the first events: equation (11).
    fn hidden_by_entry(&self, arms: &Arms, horizon: f64) -> f64 {
        let (sets, Tally { at_risk, events }) = (&arms.sets, &self.tally);
        if arms.sample.start.is_empty() {
            return 0.0;
        }
        let mut first = Vec::from_iter(self.own_times(sets, horizon));
        first.truncate((first.len() as f64).sqrt().ceil() as usize);
        let (Some(&last), origin) = (first.last(), arms.origin()) else {
            return 0.0;
        };
        let lost = |(row, weight): (usize, &f64)| {
            let [start, stop] = arms.span(row);
            let k = first.partition_point(|&t| sets.times[t] <= start);
            let since = first[..k].last().map_or(origin, |&t| sets.times[t]);
            let next = first.get(k).filter(|&&t| sets.times[t] <= stop);
            next.map_or(0.0, |&t| {
                weight * (start - since) * self.falls[t] * (1.0 - events[t] / at_risk[t])
            })
        };
        let seen: f64 = first.iter().map(|&t| events[t]).sum();
        let rate = seen / self.exposure(arms, sets.times[last]);
        rate * self.weights.iter().enumerate().map(lost).sum::<f64>()
    }

    /// The sum of the squares of each row's influence on the last summary.
    fn jackknife_variance(&self, sets: &RiskSets) -> f64 {
        let tally = &self.tally;
        let hazards = breslow_jumps(&tally.events, &tally.at_risk);
        let mut expected: Vec<f64> = hazards
            .zip(&self.falls)
            .map(|(hazard, fall)| hazard * fall)
            .collect();
        let mut gains = vec![0.0; sets.rows()];
        sets.sum_while_at_risk(&mut expected, &mut gains);
        for (t, fall) in self.falls.iter().enumerate() {
            gains[sets.event_rows(t)]
                .iter_mut()
                .for_each(|gain| *gain -= fall);
        }
        let influences = gains
            .iter()
            .zip(&self.weights)
            .map(|(gain, weight)| gain * weight);
        influences.map(|influence| influence * influence).sum()
    }
}
