//! A baseline that jumps at the event times, as the estimands read it: equations 8 to 11 of
//! `docs/methods/estimands.md`.

use super::{
    CurveShape, FittedCurves, FittedFrailty, Gap, Gaps, Gradient, HIDDEN_SQUARE, HazardSlopes,
    LifeTable, Standardisation, subject_weight,
};
use crate::{
    Model,
    numerics::{
        lanes::{exp_in_place, sum},
        sort::Sorter,
    },
};

/// With fewer rows a stratum, so many curves end with their last row that the estimands are biased.
const FEWEST_ROWS: f64 = 3.0;

/// How one jump is changed: equation 10.
#[derive(Clone, Copy)]
struct Change {
    /// What it is multiplied by.
    factor: f64,
    /// The share of the result that makes it a product limit.
    product: f64,
    /// The mean risk of the rows at risk.
    risk: f64,
}

const UNCHANGED: Change = Change {
    factor: 1.0,
    product: 0.0,
    risk: 1.0,
};

/// One of the fit's jumps, spread over its gap.
struct Rise {
    gap: Gap,
    change: Change,
    /// The cumulative hazard before the gap, and its rise in it.
    level: f64,
    height: f64,
}

/// One stratum's cumulative hazard.
struct Rises {
    rises: Vec<Rise>,
    kinks: Vec<f64>,
}

impl Rises {
    /// The last rise that has begun by `time`, and how much of it has passed.
    fn place(&self, time: f64) -> Option<(usize, f64)> {
        let has_begun = |rise: &Rise| rise.gap.from < time || rise.gap.to <= time;
        let last = self.rises.partition_point(has_begun).checked_sub(1)?;
        Some((last, self.rises[last].gap.passed(time)))
    }

    fn hazard(&self, time: f64) -> f64 {
        let at = |(k, passed): (usize, f64)| self.rises[k].level + passed * self.rises[k].height;
        self.place(time).map_or(0.0, at)
    }

    /// From derivatives in the cumulative hazard at `times` to those in each rise's height.
    fn in_heights(&self, times: &[f64], slopes: &[f64]) -> Vec<f64> {
        let (mut own, mut in_levels) = (vec![0.0; self.rises.len()], vec![0.0; self.rises.len()]);
        for (&time, slope) in times.iter().zip(slopes) {
            if let Some((k, passed)) = self.place(time) {
                own[k] += slope * passed;
                in_levels[k] += slope;
            }
        }
        let mut later = 0.0;
        for (own, in_level) in own.iter_mut().zip(in_levels).rev() {
            *own += later;
            later += in_level;
        }
        own
    }

    /// From derivatives in this cumulative hazard to those in the fit's, at its jumps.
    fn carry_back(&self, own: &HazardSlopes) -> HazardSlopes {
        let (mut slopes, mut in_next) = (self.in_heights(&own.times, &own.slopes), 0.0);
        for (slope, rise) in slopes.iter_mut().zip(&self.rises).rev() {
            let in_jump = rise.change.factor * *slope;
            (*slope, in_next) = (in_jump - in_next, in_jump);
        }
        let times = self.rises.iter().map(|rise| rise.gap.to).collect();
        HazardSlopes { times, slopes }
    }
}

pub(super) struct Steps<'a> {
    population: &'a Standardisation<'a>,
    fitted: &'a mut dyn FittedCurves,
    has_gaps: bool,
    /// By stratum; empty where the jumps stay as they are.
    strata: Vec<Rises>,
}

impl<'a> Steps<'a> {
    pub fn new(
        population: &'a Standardisation<'a>,
        fitted: &'a mut dyn FittedCurves,
        model: &Model,
    ) -> Self {
        let (sample, mut order) = (population.sample, Vec::new());
        Sorter::default().order(&sample.time, &mut order);
        let gaps = Gaps::find(sample, &order, model);
        let mut steps = Self {
            population,
            fitted,
            has_gaps: !gaps.is_empty(),
            strata: Vec::new(),
        };
        if steps.has_gaps || steps.are_products() {
            let mut members = vec![Vec::new(); sample.strata.len()];
            for row in order {
                members[steps.group(row as usize)].push(row as usize);
            }
            let [mut risks, _] = population.risks(&population.observed());
            exp_in_place(&mut risks);
            let unit = subject_weight(sample);
            let changes = |rows: &Vec<usize>| steps.changes(rows, &risks, &gaps, unit);
            let changes = Vec::from_iter(members.iter().map(changes));
            let rises = |stratum| steps.rises(stratum, &changes[steps.group_of(stratum)], &gaps);
            steps.strata = (0..changes.len()).map(rises).collect();
        }
        steps
    }

    /// Whether the curves are product limits. The bias of exp(−H) goes with one over a stratum's
    /// size, and so does not shrink as strata are added.
    fn are_products(&self) -> bool {
        let population = self.population;
        matches!(population.frailty, FittedFrailty::None)
            && population.memberships.is_empty()
            && population.sample.strata.len() > 1
    }

    /// Why these curves give no estimands, whatever the outcomes.
    pub fn refusal(&self) -> Option<&'static str> {
        let sample = self.population.sample;
        let rows = f64::max(
            sample.len() as f64,
            sum(&sample.weights) / subject_weight(sample),
        );
        (self.are_products() && rows < FEWEST_ROWS * sample.strata.len() as f64).then_some(
            "strata of under 3 rows do not show their own curves; put their variable in `cluster()` \
             or in a random effect instead",
        )
    }

    /// Which rows show a stratum's follow-up: its own, or all if strata may be missing.
    fn group_of(&self, stratum: usize) -> usize {
        usize::from(self.population.memberships.is_empty()) * stratum
    }

    fn group(&self, row: usize) -> usize {
        self.group_of(self.population.sample.strata.codes[row] as usize)
    }

    fn jump_times(&self, stratum: usize) -> &[f64] {
        self.fitted.shape(stratum).breaks()
    }

    /// Each event time of `rows`, which are in order of time, with its jump's change.
    fn changes(&self, rows: &[usize], risks: &[f64], gaps: &Gaps, unit: f64) -> Vec<(f64, Change)> {
        let (sample, mut changes) = (self.population.sample, Vec::new());
        let (mut at_risk, mut risk) = (0.0, 0.0);
        let runs = rows.chunk_by(|&a, &b| sample.time[a] == sample.time[b]);
        for run in runs.rev() {
            let (mut events, mut censored_risk) = (0.0, 0.0);
            for &row in run {
                let weight = sample.weights.get(row).map_or(1.0, |weight| weight / unit);
                at_risk += weight;
                risk += weight * risks[row];
                events += weight * sample.status[row];
                censored_risk += weight * gaps.leaving(row) * risks[row];
            }
            let (time, table) = (sample.time[run[0]], LifeTable { at_risk, events });
            let leaving = match self.fitted.allows_for_rounded_censoring() {
                true => 0.0,
                false => at_risk * censored_risk / risk,
            };
            let fitted = match self.are_products() {
                true => libm::log((at_risk + 0.5) / (at_risk - events + 0.5)),
                false => table.hazard(),
            };
            if fitted > 0.0 {
                let hazard = table.without(leaving.min(at_risk - events)).hazard();
                let change = Change {
                    factor: (hazard / fitted).max(1.0),
                    product: (1.0 - fitted / table.hazard()).max(0.0),
                    risk: risk / at_risk,
                };
                changes.push((time, change));
            }
        }
        changes.reverse();
        changes
    }

    fn rises(&self, stratum: usize, changes: &[(f64, Change)], gaps: &Gaps) -> Rises {
        let times = self.jump_times(stratum);
        let hazards = self.fitted.cumulative_hazards(stratum, times);
        let (mut rises, mut level, mut before) = (Vec::new(), 0.0, 0.0);
        for (&time, hazard) in times.iter().zip(hazards) {
            let found = changes.binary_search_by(|at| at.0.total_cmp(&time));
            let change = found.map_or(UNCHANGED, |k| changes[k].1);
            let height = change.factor * (hazard - before);
            rises.push(Rise {
                gap: gaps.before(time),
                change,
                level,
                height,
            });
            (level, before) = (level + height, hazard);
        }
        let mut kinks = Vec::from_iter(rises.iter().flat_map(|at| [at.gap.from, at.gap.to]));
        kinks.dedup();
        Rises { rises, kinks }
    }

    /// Equation 11: what survival at one time may owe to events that censoring hid since the last.
    fn hidden_variance(&self, baseline: &[HazardSlopes]) -> f64 {
        let (sample, mut last) = (self.population.sample, vec![f64::INFINITY; baseline.len()]);
        let horizon = match baseline[0].times[..] {
            [time] if time > 0.0 && !self.has_gaps => time,
            _ => return 0.0,
        };
        for (stratum, last) in last.iter_mut().enumerate() {
            let times = self.jump_times(stratum);
            let passed = &times[..times.partition_point(|&time| time <= horizon)];
            *last = passed.last().copied().unwrap_or(*last);
        }
        let mut totals = vec![[0.0; 2]; last.len()];
        for (row, (&time, status)) in sample.time.iter().zip(&sample.status).enumerate() {
            let group = self.group(row);
            let counts = f64::from(time >= last[group]);
            totals[group][0] += counts;
            totals[group][1] += counts * (1.0 - status) * (1.0 - time / horizon).max(0.0);
        }
        let square = |(stratum, own): (usize, &HazardSlopes)| {
            let [followed, lost] = totals[self.group_of(stratum)];
            let hazard = self.cumulative_hazards(stratum, &[horizon])[0];
            let fall = own.slopes[0] * hazard * lost / followed.max(1.0);
            HIDDEN_SQUARE * fall * fall
        };
        baseline.iter().enumerate().map(square).sum()
    }
}

impl FittedCurves for Steps<'_> {
    fn shape(&self, stratum: usize) -> CurveShape<'_> {
        match self.has_gaps {
            true => CurveShape::Straight(&self.strata[stratum].kinks),
            false => self.fitted.shape(stratum),
        }
    }

    fn cumulative_hazards(&self, stratum: usize, times: &[f64]) -> Vec<f64> {
        match self.strata.get(stratum) {
            Some(rises) => times.iter().map(|&time| rises.hazard(time)).collect(),
            None => self.fitted.cumulative_hazards(stratum, times),
        }
    }

    fn by_risk(&self, stratum: usize, times: &[f64], weights: &[f64]) -> [f64; 2] {
        if !self.are_products() {
            return [0.0; 2];
        }
        let rises = &self.strata[stratum];
        let (mut total, mut terms) = (0.0, [0.0; 2]);
        for (rise, weight) in rises.rises.iter().zip(rises.in_heights(times, weights)) {
            let (part, Change { product, risk, .. }) = (weight * rise.height, rise.change);
            total += part;
            terms = [terms[0] - part * product, terms[1] + part * product / risk];
        }
        terms.map(|term| if total > 0.0 { term / total } else { 0.0 })
    }

    fn variance(&mut self, gradient: &Gradient) -> (f64, f64) {
        let carried = (!self.strata.is_empty()).then(|| {
            let strata = self.strata.iter().zip(&gradient.baseline);
            Gradient {
                coefficients: gradient.coefficients.clone(),
                baseline: strata.map(|(rises, own)| rises.carry_back(own)).collect(),
                effects: gradient.effects.clone(),
                memberships: gradient.memberships.clone(),
            }
        });
        let (variance, degrees) = self.fitted.variance(carried.as_ref().unwrap_or(gradient));
        (variance + self.hidden_variance(&gradient.baseline), degrees)
    }
}
