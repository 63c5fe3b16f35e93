//! How events arise: a subject's hazard is its stratum's baseline times exp(β(t)·x + b·z).

use std::collections::BTreeMap;

use crate::{
    coefficients::Steps,
    columns::{LARGEST_LOG, add_multiple, combine_two, spread},
    effects::Effects,
    groups::Groups,
    hazard::Hazard,
    settings::{Checked, count, require},
    subjects::Subjects,
    terms::Term,
};

const MAX_EVENTS: usize = 10_000;

/// The most times at which effects may change. Each costs a pass over the subjects.
const MAX_CUTS: usize = 1_000;

/// The random effects b of clusters, and those of subclusters: a column for each effect.
pub(crate) type DrawnEffects = [Vec<Vec<f64>>; 2];

/// The hazard of every subject, given its covariates, its stratum and its groups' effects.
#[derive(Clone)]
pub(crate) struct Process {
    /// One per stratum.
    pub(crate) hazards: Vec<Hazard>,
    /// The coefficient of each term that has one, or has a random slope.
    pub(crate) beta: BTreeMap<Term, Steps>,
    /// Every time at which a coefficient changes.
    pub(crate) cuts: Vec<f64>,
    /// The effects of clusters, and those of subclusters.
    pub(crate) effects: [Effects; 2],
    /// The columns that hold the time of a switch.
    pub(crate) switches: Vec<usize>,
    pub(crate) max_events: usize,
}

impl Process {
    pub(crate) fn new(
        hazards: Vec<Hazard>,
        mut beta: BTreeMap<Term, Steps>,
        effects: [Effects; 2],
        switches: Vec<usize>,
        max_events: usize,
    ) -> Checked<Self> {
        count("max_events", max_events, MAX_EVENTS)?;
        let slopes = effects.iter().flat_map(|effects| &effects.terms);
        for term in slopes.filter(|&term| *term != Term::INTERCEPT) {
            beta.entry(term.clone()).or_insert(0.0.into());
        }
        let changing = beta.values().filter(|steps| steps.constant().is_none());
        let mut cuts = Vec::from_iter(changing.flat_map(|steps| &steps.cuts).copied());
        cuts.sort_by(f64::total_cmp);
        cuts.dedup();
        let message = format_args!("may change at {MAX_CUTS} times at most");
        require(cuts.len() <= MAX_CUTS, "beta", message)?;
        Ok(Self {
            hazards,
            beta,
            cuts,
            effects,
            switches,
            max_events,
        })
    }

    /// Whether a subject can have several start-stop rows.
    pub(crate) fn has_episodes(&self) -> bool {
        self.max_events > 1 || !self.switches.is_empty()
    }

    /// The terms that change some subject's hazard.
    pub(crate) fn acting(&self) -> impl Iterator<Item = &Term> {
        let varies = |term| self.effects.iter().any(|effects| effects.varies(term));
        (self.beta.iter())
            .filter(move |(term, steps)| steps.constant() != Some(0.0) || varies(term))
            .map(|(term, _)| term)
    }

    /// The coefficient of the covariate in `column`, if that is the one way in which it acts: the
    /// same at all times, in all groups and at all values of the others.
    pub(crate) fn sole_coefficient(&self, column: usize) -> Option<f64> {
        let mut terms = self
            .acting()
            .filter(|term| term.columns().any(|at| at == column));
        let (Some(term), None) = (terms.next(), terms.next()) else {
            return None;
        };
        let is_fixed = !self.effects.iter().any(|effects| effects.varies(term));
        term.plain().filter(|_| is_fixed)?;
        self.beta[term].constant()
    }

    /// Works out each subject's log hazard ratio at time 0, and what each switch will add to it.
    pub(crate) fn sum_log_ratios(
        &self,
        groups: &Groups,
        drawn: &DrawnEffects,
        subjects: &mut Subjects,
        [slopes, inner]: &mut [Vec<f64>; 2],
    ) {
        let effect = |level: usize, term| Some(&drawn[level][self.effects[level].position(term)?]);
        let mut spread_slopes = |term, mean: f64, out: &mut Vec<f64>| {
            match effect(0, term) {
                Some(effect) => spread(effect.iter().map(|b| mean + b), &groups.clusters, out),
                None => spread([mean], &[groups.subjects], out),
            }
            if let Some(effect) = effect(1, term) {
                spread(effect.iter().copied(), &groups.subclusters, inner);
                add_multiple(out, 1.0, inner);
            }
        };
        let (sums, columns) = (&mut subjects.log_ratio, &subjects.covariates);
        let intercept = Term::INTERCEPT;
        spread_slopes(&intercept, 0.0, sums);
        subjects.switch_effects.resize(self.beta.len(), Vec::new());
        for ((term, steps), on_switch) in self.beta.iter().zip(&mut subjects.switch_effects) {
            let beta = steps.values[0];
            if term.has_switch() {
                spread_slopes(term, beta, on_switch);
                term.multiply(on_switch, columns, 0);
            } else if effect(0, term).or(effect(1, term)).is_none() {
                term.add_to(sums, beta, columns, 0);
            } else if let Some(column) = term.plain() {
                spread_slopes(term, beta, slopes);
                combine_two(sums, [slopes, &columns[column]], move |sum, slope, x| {
                    sum + slope * x
                });
            } else {
                spread_slopes(term, beta, slopes);
                term.multiply(slopes, columns, 0);
                add_multiple(sums, 1.0, slopes);
            }
        }
    }

    /// Adds to the log hazard ratios of subjects with no switch their change from time 0 to just
    /// after `time`.
    pub(crate) fn add_changes(&self, time: f64, columns: &[Vec<f64>], log_ratios: &mut [f64]) {
        for (term, steps) in &self.beta {
            term.add_to(log_ratios, steps.after(time) - steps.values[0], columns, 0);
        }
    }

    /// The first time after `time` at which one of a subject's covariates switches.
    pub(crate) fn next_switch(&self, subjects: &Subjects, subject: usize, time: f64) -> f64 {
        let times = self
            .switches
            .iter()
            .map(|&at| subjects.covariates[at][subject]);
        (times.filter(|&switch| switch > time)).fold(f64::INFINITY, f64::min)
    }

    /// The first time after `time` at which a coefficient changes.
    pub(crate) fn next_cut(&self, time: f64) -> f64 {
        let next = self.cuts.get(self.cuts.partition_point(|&cut| cut <= time));
        next.copied().unwrap_or(f64::INFINITY)
    }

    /// A subject's hazard ratio just after `time`.
    pub(crate) fn ratio(&self, subjects: &Subjects, subject: usize, time: f64) -> f64 {
        let (mut log_ratio, columns) = (subjects.log_ratio[subject], &subjects.covariates);
        if !self.switches.is_empty() || !self.cuts.is_empty() {
            for ((term, steps), on_switch) in self.beta.iter().zip(&subjects.switch_effects) {
                if term.has_switch() && term.is_on(columns, subject, time) {
                    log_ratio += on_switch[subject];
                }
                if !steps.cuts.is_empty() {
                    let change = steps.after(time) - steps.values[0];
                    log_ratio += change * term.value(columns, subject, time);
                }
            }
        }
        libm::exp(log_ratio.clamp(-LARGEST_LOG, LARGEST_LOG))
    }

    /// A subject's cumulative hazard at `time`.
    pub(crate) fn cumulative(&self, subjects: &Subjects, subject: usize, time: f64) -> f64 {
        let hazard = &self.hazards[subjects.stratum_of(subject)];
        let (mut from, mut passed, mut sum) = (0.0, 0.0, 0.0);
        while from < time && passed < f64::INFINITY {
            let to = (self.next_switch(subjects, subject, from)).min(self.next_cut(from));
            let reached = hazard.cumulative(to.min(time));
            sum += self.ratio(subjects, subject, from) * (reached - passed);
            (from, passed) = (to, reached);
        }
        sum
    }
}
