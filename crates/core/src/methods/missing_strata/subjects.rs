//! A data set in order of time, with the subjects whose stratum is missing kept in.

use std::ops::Range;

use crate::{
    CensoredTimes, FitError, Frame, Task, Terms, Ties,
    numerics::{lanes, sort::Sorter},
    sample::{Covariates, Grouping, MissingStrata, Sample},
};

/// Work and memory grow with the square of the strata, or faster.
const MOST_STRATA: usize = 50;
/// The same holds for the coefficients of the stratum model.
const MOST_GAMMAS: usize = 500;

/// Numbers by stratum (or covariate), then by subject.
pub type Columns = Vec<Vec<f64>>;

/// The subjects by increasing time. Loading reuses the memory.
#[derive(Default)]
pub struct Subjects {
    /// The same rows in their original order.
    pub sample: Sample,
    /// By subject: its position in `sample`.
    pub order: Vec<u32>,
    pub time: Vec<f64>,
    pub event: Vec<f64>,
    /// The runs of subjects who leave at one time.
    pub tied_runs: Vec<Range<usize>>,
    /// By subject: the chance that its censored time was rounded up. Empty if none was.
    rounded: Vec<f64>,
    /// By subject: its recorded stratum, or [`Grouping::MISSING`].
    pub recorded: Vec<u32>,
    /// X, in standard units.
    pub covariates: Columns,
    /// What each subject adds to β′X; empty if nothing.
    pub offset: Vec<f64>,
    /// How events at one time are treated.
    pub ties: Ties,
    /// A column of ones, then W in standard units.
    pub membership: Columns,
    /// The names and units of W.
    pub membership_terms: Covariates,
    /// Each stratum's name.
    pub labels: Vec<String>,
    /// How many subjects have no recorded stratum.
    pub unobserved: usize,
    sorter: Sorter,
}

fn sort_into<T: Copy>(order: &[u32], values: &[T], sorted: &mut Vec<T>) {
    sorted.clear();
    sorted.extend(order.iter().map(|&row| values[row as usize]));
}

/// `values` with mean 0 and variance 1; zeros if they are all equal.
pub fn standardised(values: &[f64]) -> Vec<f64> {
    let rows = values.len() as f64;
    let largest = values.iter().fold(f64::MIN_POSITIVE, |a, b| a.max(b.abs()));
    let mut values: Vec<f64> = values.iter().map(|value| value / largest).collect();
    let mean = lanes::sum(&values) / rows;
    values.iter_mut().for_each(|value| *value -= mean);
    let spread = (lanes::dot(&values, &values) / rows).sqrt().max(1e-8);
    values.iter_mut().for_each(|value| *value /= spread);
    values
}

impl Subjects {
    /// Takes the rows that are complete but for the stratum, in `more_terms` too.
    pub fn load(&mut self, task: &Task<'_>, more_terms: Option<&Terms>) -> Result<(), FitError> {
        let (model, data, sample) = (task.model, task.data, &mut self.sample);
        let more: Vec<&str> = more_terms.into_iter().flat_map(Terms::columns).collect();
        sample.load(model, data, MissingStrata::Keep, &more)?;
        let terms = model.stratum_model.as_ref().unwrap_or(&model.formula.fixed);
        self.membership_terms.load(terms, data, &sample.rows)?;

        self.sorter.order(&sample.time, &mut self.order);
        sort_into(&self.order, &sample.time, &mut self.time);
        sort_into(&self.order, &sample.status, &mut self.event);
        sort_into(&self.order, &sample.strata.codes, &mut self.recorded);
        self.rounded.clear();
        if model.censored_times == Some(CensoredTimes::Rounded) {
            sort_into(&self.order, &sample.rounded_shares(), &mut self.rounded);
        }
        self.tied_runs.clear();
        for (before, _) in (self.time.windows(2).enumerate()).filter(|(_, two)| two[0] == two[1]) {
            match self.tied_runs.last_mut() {
                Some(run) if run.end == before + 1 => run.end += 1,
                _ => self.tied_runs.push(before..before + 2),
            }
        }
        let ones = [vec![1.0; sample.len()]];
        let membership = ones.iter().chain(self.membership_terms.columns());
        self.membership = membership.map(|column| self.sorted(column)).collect();
        self.sort_covariates();
        let missing = |code: &&u32| **code == Grouping::MISSING;
        self.unobserved = self.recorded.iter().filter(missing).count();
        self.name_strata(task).map_err(FitError::Data)
    }

    /// Takes X and the offset from the sample.
    pub fn sort_covariates(&mut self) {
        let sample = &mut self.sample;
        // With no event at a tiny risk, no cell is huge, and the tolerances on cells hold.
        let events = sample
            .offset
            .iter()
            .zip(&sample.status)
            .filter(|(_, event)| **event == 1.0);
        let least = events
            .map(|(offset, _)| *offset)
            .reduce(f64::min)
            .unwrap_or(0.0);
        sample.offset.iter_mut().for_each(|offset| *offset -= least);
        sample.offset_centre += least;
        self.covariates = (self.sample.fixed.columns().iter().map(|x| self.sorted(x))).collect();
        self.offset = match self.sample.offset.is_empty() {
            true => Vec::new(),
            false => self.sorted(&self.sample.offset),
        };
    }

    /// By subject, from `values` in the sample's order.
    pub fn sorted<T: Copy>(&self, values: &[T]) -> Vec<T> {
        self.order.iter().map(|&row| values[row as usize]).collect()
    }

    /// The inverse of [`sorted`](Self::sorted).
    pub fn unsorted(&self, values: &[f64]) -> Vec<f64> {
        let mut unsorted = vec![0.0; self.len()];
        for (&row, &value) in self.order.iter().zip(values) {
            unsorted[row as usize] = value;
        }
        unsorted
    }

    /// Each event that shares its time with others, and the share of that time's hazard that it
    /// outlives on average. A subject of unknown stratum counts as an equal part in each. One whose
    /// censored time was rounded up to theirs outlives half.
    pub fn tied_exits(&self) -> Vec<(usize, f64)> {
        let (mut tied, strata) = (Vec::new(), self.labels.len());
        let code = |i: usize| (self.recorded[i] as usize).min(strata);
        let (mut at_risk, mut counted) = (vec![0.0; strata + 1], self.len());
        for run in self
            .tied_runs
            .iter()
            .rev()
            .filter(|_| self.ties == Ties::Efron)
        {
            (run.start..counted).for_each(|i| at_risk[code(i)] += 1.0);
            counted = run.start;
            let events = run.clone().filter(|&i| self.event[i] == 1.0);
            let mut counts = vec![0.0; strata + 1];
            events.clone().for_each(|i| counts[code(i)] += 1.0);
            let (total, all_at_risk) = (lanes::sum(&counts), (self.len() - counted) as f64);
            let mut shares = vec![None; strata + 1];
            tied.extend(events.map(|i| {
                let fellows = |counts: &[f64], total: f64| match code(i) {
                    code if code == strata => 1.0 + (total - 1.0) / strata as f64,
                    code => counts[code] + counts[strata] / strata as f64,
                };
                let share = || mean_place(fellows(&counts, total), fellows(&at_risk, all_at_risk));
                (i, *shares[code(i)].get_or_insert_with(share))
            }));
            if total > 0.0 && !self.rounded.is_empty() {
                let censored = run.clone().filter(|&i| self.event[i] == 0.0);
                tied.extend(censored.map(|i| (i, 1.0 - self.rounded[i] / 2.0)));
            }
        }
        tied
    }

    fn name_strata(&mut self, task: &Task<'_>) -> Result<(), String> {
        let (strata, column) = (&self.sample.strata, self.sample.strata.name());
        if strata.is_empty() {
            return Err(format!("`{column}` is missing in every row"));
        }
        if strata.len() > MOST_STRATA {
            return Err(format!(
                "`{column}` has {} strata, and this method takes at most {MOST_STRATA}",
                strata.len()
            ));
        }
        if (strata.len() - 1) * self.membership.len() > MOST_GAMMAS {
            return Err(format!(
                "`stratum_model` would have more than {MOST_GAMMAS} coefficients over all strata"
            ));
        }
        self.labels = (0..strata.len())
            .map(|k| strata.label(k, task.data))
            .collect();
        let mut expected = task.model.strata.iter();
        if let Some(label) = expected.find(|label| !self.labels.contains(label)) {
            return Err(format!(
                "stratum {label} is never observed, so nothing tells it from the others"
            ));
        }
        if strata.len() == 1 && self.unobserved > 0 {
            return Err(format!(
                "only stratum {} of `{column}` is ever observed, so nothing tells whether the \
                 other {} rows belong to it",
                self.labels[0], self.unobserved
            ));
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.time.len()
    }

    /// The time of each event, in order.
    pub fn event_times(&self) -> Vec<f64> {
        // Without a branch, because censoring comes at random.
        let (mut times, mut count) = (vec![0.0; self.len()], 0);
        for (&time, &event) in self.time.iter().zip(&self.event) {
            times[count] = time;
            count += usize::from(event != 0.0);
        }
        times.truncate(count);
        times
    }

    /// By subject: 1 if its record is `code`, and otherwise 0.
    pub fn indicator(&self, code: u32) -> Vec<f64> {
        let is_code = |&recorded: &u32| f64::from(recorded == code);
        self.recorded.iter().map(is_code).collect()
    }

    /// The [`indicator`](Self::indicator) of each stratum.
    pub fn indicators(&self) -> Columns {
        let codes = 0..self.labels.len() as u32;
        codes.map(|code| self.indicator(code)).collect()
    }

    /// By subject: exp(β′X), with its offset. Parameters after β are ignored.
    pub fn risks(&self, beta: &[f64]) -> Vec<f64> {
        let mut risks = combination(&self.covariates, beta, self.len());
        (risks.iter_mut().zip(&self.offset)).for_each(|(risk, offset)| *risk += offset);
        lanes::exp_in_place(&mut risks);
        risks
    }

    /// Ones, W, the rest of X, the event indicator and `follow_up`: what an auxiliary model sees.
    pub fn predictors(&self, follow_up: &[f64]) -> Columns {
        let named = self.sample.fixed.names.iter().zip(&self.covariates);
        let rest = named.filter(|(name, _)| !self.membership_terms.names.contains(name));
        let mut columns = self.membership.clone();
        columns.extend(rest.map(|(_, column)| column.clone()));
        columns.extend([standardised(&self.event), standardised(follow_up)]);
        columns
    }

    /// The columns of the logistic model of being unobserved, the first being ones.
    pub fn selection(&self, terms: Option<&Terms>, data: &Frame) -> Result<Columns, FitError> {
        let Some(terms) = terms else {
            return Ok(self.predictors(&self.time));
        };
        let mut covariates = Covariates::default();
        covariates.load(terms, data, &self.sample.rows)?;
        let columns = covariates
            .columns()
            .iter()
            .map(|column| self.sorted(column));
        Ok([self.membership[0].clone()]
            .into_iter()
            .chain(columns)
            .collect())
    }

    /// Strata whose records are thin, and columns of W that were left out.
    pub fn warnings(&self) -> Vec<String> {
        let mut counts = vec![(0, 0.0); self.labels.len() + 1];
        for (&code, event) in self.recorded.iter().zip(&self.event) {
            let count = &mut counts[(code as usize).min(self.labels.len())];
            *count = (count.0 + 1, count.1 + event);
        }
        let warn = |(label, (subjects, events))| match (subjects, events == 0.0) {
            (1, _) => Some(format!("stratum {label} has only one observed subject")),
            (_, true) => Some(format!("stratum {label} has no observed event")),
            _ => None,
        };
        let aliased = self.membership_terms.aliased.iter().map(|(_, name)| {
            format!("the stratum model leaves out `{name}`, which is constant or collinear")
        });
        (self
            .labels
            .iter()
            .zip(counts)
            .filter_map(warn)
            .chain(aliased))
        .collect()
    }
}

/// Where in their gap so many tied `events` lie on average, under a constant hazard. With it, events
/// over exposure is Efron's jump, and for rare events it is the mean of Efron's shares.
fn mean_place(events: f64, at_risk: f64) -> f64 {
    let hazard = libm::log((at_risk + 0.5) / (at_risk - events + 0.5));
    let haste = 0.5 - hazard.recip() + libm::expm1(hazard).recip();
    (events + 1.0) / (2.0 * events) - (1.0 - (events * events).recip()) * haste
}

/// The sum of columns of this length, each times its factor.
pub fn combination(columns: &[Vec<f64>], factors: &[f64], length: usize) -> Vec<f64> {
    let mut sum = vec![0.0; length];
    crate::risk_sets::predict(columns, factors, &mut sum);
    sum
}

/// The product of two columns.
pub fn product(left: &[f64], right: &[f64]) -> Vec<f64> {
    left.iter().zip(right).map(|(a, b)| a * b).collect()
}
