//! An estimand's value and its gradient: equations 1 and 3 of `docs/methods/estimands.md`.

use super::{
    FittedCurves, FittedFrailty, Gradient, HazardSlopes, Standardisation,
    average::{Member, average},
    times, unseen_fall,
};
use crate::{
    Estimand, FrailtyLaw,
    numerics::{
        lanes::{add_scaled, dot, sum},
        linalg::Matrix,
    },
    sample::Sample,
};

/// The sample's rows, as observed or with one column set for everyone.
pub(super) struct Arm<'a> {
    /// −1 for a contrast's control arm.
    pub sign: f64,
    pub fixed: &'a [Vec<f64>],
    pub effects: Vec<&'a Vec<f64>>,
    pub offset: &'a [f64],
    pub strata: &'a [u32],
}

/// An estimand for given arms.
pub(super) struct Evaluation {
    /// Each row's part of it.
    pub by_row: Vec<f64>,
    /// Each arm's summary.
    pub by_arm: [f64; 2],
    pub gradient: Gradient,
    /// The mean over the arms of equation 7.
    pub unseen_fall: f64,
}

impl Standardisation<'_> {
    /// By stratum: the last time at which any of its rows is followed.
    fn last_times(&self) -> Vec<f64> {
        let Sample { strata, time, .. } = self.sample;
        if !self.memberships.is_empty() {
            return vec![time.iter().copied().fold(0.0, f64::max); strata.len()];
        }
        let mut last = vec![0.0; strata.len()];
        for (&stratum, time) in strata.codes.iter().zip(time) {
            last[stratum as usize] = time.max(last[stratum as usize]);
        }
        last
    }

    pub(super) fn observed(&self) -> Arm<'_> {
        let sample = self.sample;
        let further = sample.further_terms.iter().map(|term| &term.effects);
        let terms = [&sample.effects].into_iter().chain(further);
        Arm {
            sign: 1.0,
            fixed: sample.fixed.columns(),
            effects: terms.flat_map(|effects| effects.columns()).collect(),
            offset: &sample.offset,
            strata: &sample.strata.codes,
        }
    }

    /// By row: its share of the population.
    pub(super) fn shares(&self) -> Vec<f64> {
        let (weights, rows) = (&self.sample.weights, self.sample.len());
        if weights.is_empty() {
            return vec![1.0 / rows as f64; rows];
        }
        let total = sum(weights);
        weights.iter().map(|weight| weight / total).collect()
    }

    /// By row: the log risk, and the frailty's variance (equation 1).
    pub(super) fn risks(&self, arm: &Arm<'_>) -> [Vec<f64>; 2] {
        let rows = self.sample.len();
        let (mut log_risks, mut variances) = (arm.offset.to_vec(), vec![0.0; rows]);
        log_risks.resize(rows, 0.0);
        for (column, &coefficient) in arm.fixed.iter().zip(self.coefficients) {
            add_scaled(&mut log_risks, coefficient, column);
        }
        match self.frailty {
            FittedFrailty::None => {}
            FittedFrailty::Gamma(variance) => variances.fill(variance),
            FittedFrailty::Normal(covariance) => {
                for (a, b) in pairs(covariance.nrows()) {
                    let columns = arm.effects[a].iter().zip(arm.effects[b]);
                    for (variance, (left, right)) in variances.iter_mut().zip(columns) {
                        *variance += covariance[(a, b)] * left * right;
                    }
                }
            }
        }
        [log_risks, variances]
    }

    /// A product limit goes by a row's risk over its stratum's mean risk. This adds what the
    /// derivatives owe to that mean, from those in each stratum's logarithm of the ratio.
    fn centre_bends(&self, in_bends: &[f64], gradient: &mut [f64]) {
        if in_bends.iter().all(|&slope| slope == 0.0) {
            return;
        }
        let observed = self.observed();
        let ([mut risks, _], mut totals) = (self.risks(&observed), vec![0.0; in_bends.len()]);
        for ((risk, share), &stratum) in risks.iter_mut().zip(self.shares()).zip(observed.strata) {
            *risk = share * libm::exp(*risk);
            totals[stratum as usize] += *risk;
        }
        for (risk, &stratum) in risks.iter_mut().zip(observed.strata) {
            *risk *= in_bends[stratum as usize] / totals[stratum as usize].max(f64::MIN_POSITIVE);
        }
        for (slope, column) in gradient.iter_mut().zip(observed.fixed) {
            *slope -= dot(&risks, column);
        }
    }

    pub(super) fn evaluate(
        &self,
        curves: &dyn FittedCurves,
        estimand: Estimand<'_>,
        arms: &[Arm<'_>],
    ) -> Evaluation {
        let (rows, shares) = (self.sample.len(), self.shares());
        let (law, effects) = match self.frailty {
            FittedFrailty::None => (FrailtyLaw::Lognormal, 0),
            FittedFrailty::Gamma(_) => (FrailtyLaw::Gamma, 1),
            FittedFrailty::Normal(covariance) => (FrailtyLaw::Lognormal, covariance.nrows()),
        };
        let risks: Vec<[Vec<f64>; 2]> = arms.iter().map(|arm| self.risks(arm)).collect();
        // A contrast of the strata themselves puts every row in a known one.
        let keeps_strata = arms
            .iter()
            .all(|arm| arm.strata == self.sample.strata.codes);
        let memberships = if keeps_strata { self.memberships } else { &[] };
        // By stratum: the arm and the row of each member.
        let mut places = vec![Vec::new(); self.sample.strata.len()];
        for (index, arm) in arms.iter().enumerate() {
            if memberships.is_empty() {
                for (row, &stratum) in arm.strata.iter().enumerate() {
                    places[stratum as usize].push((index, row));
                }
            } else {
                for places in &mut places {
                    places.extend((0..rows).map(|row| (index, row)));
                }
            }
        }

        let mut by_row = vec![0.0; rows];
        let mut slopes = vec![[by_row.clone(), by_row.clone()]; arms.len()];
        let mut gradient = Gradient {
            coefficients: vec![0.0; self.coefficients.len()],
            baseline: Vec::new(),
            effects: Matrix::zeros(effects, effects),
            memberships: vec![by_row.clone(); memberships.len()],
        };
        let mut in_bends = vec![0.0; places.len()];
        let (mut by_arm, mut fall) = ([0.0; 2], 0.0);
        for (stratum, (places, last)) in places.iter().zip(self.last_times()).enumerate() {
            let membership = memberships.get(stratum);
            let (times, weights) =
                times::nodes(estimand.summary, estimand.time, curves.shape(stratum));
            let [a, b] = curves.by_risk(stratum, &times, &weights);
            // The log risk that stands for a row's own product limit, and its derivative less 1.
            let bent = |log_risk: f64| match b > 0.0 {
                true => {
                    let part = b * libm::exp(log_risk);
                    (log_risk + libm::log1p(a + part), part / (1.0 + a + part))
                }
                false => (log_risk, 0.0),
            };
            let member = |&(arm, row): &(usize, usize)| Member {
                share: arms[arm].sign * shares[row] * membership.map_or(1.0, |chance| chance[row]),
                log_risk: bent(risks[arm][0][row]).0,
                variance: risks[arm][1][row].max(0.0),
                ..Member::default()
            };
            let mut members: Vec<Member> = places.iter().map(member).collect();
            let hazards = curves.cumulative_hazards(stratum, &times);
            gradient.baseline.push(HazardSlopes {
                slopes: average(&mut members, law, &hazards, &weights),
                times,
            });
            for (&(arm, row), member) in places.iter().zip(&members) {
                by_row[row] += member.value;
                by_arm[arm] += arms[arm].sign * member.value;
                let further = member.slope * bent(risks[arm][0][row]).1;
                slopes[arm][0][row] += member.slope + further;
                in_bends[stratum] += further;
                slopes[arm][1][row] += member.variance_slope;
                if membership.is_some() {
                    gradient.memberships[stratum][row] += member.value;
                }
            }
            if last < estimand.time
                && let [hazard, later] =
                    curves.cumulative_hazards(stratum, &[last, estimand.time])[..]
                && hazard == later
                && hazard > 0.0
            {
                let (mut hazards, weights) = unseen_fall(estimand, last);
                hazards.iter_mut().for_each(|multiple| *multiple *= hazard);
                members.iter_mut().for_each(|at| at.share = at.share.abs());
                average(&mut members, law, &hazards, &weights);
                fall += members.iter().map(|member| member.value).sum::<f64>();
            }
        }
        for (arm, [in_risk, in_variance]) in arms.iter().zip(&slopes) {
            for (slope, column) in gradient.coefficients.iter_mut().zip(arm.fixed) {
                *slope += dot(in_risk, column);
            }
            for (a, b) in pairs(effects) {
                let columns = arm.effects[a].iter().zip(arm.effects[b]);
                let terms = columns
                    .zip(in_variance)
                    .map(|((a, b), slope)| a * b * slope);
                gradient.effects[(a, b)] += terms.sum::<f64>();
            }
        }
        self.centre_bends(&in_bends, &mut gradient.coefficients);
        Evaluation {
            by_row,
            by_arm,
            gradient,
            unseen_fall: fall / arms.len() as f64,
        }
    }
}

fn pairs(size: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..size).flat_map(move |a| (0..size).map(move |b| (a, b)))
}
