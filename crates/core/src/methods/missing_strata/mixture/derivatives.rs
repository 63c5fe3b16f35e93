//! The gradient and the observed information, summed over blocks of subjects.
//!
//! Parameters reach a subject through a few *channels*, such as β′X. A channel's *slope* is s and
//! its *score* g, in equations (2) and (3).

use std::ops::Range;

use super::{e_step::BlockTerms, information::Information};
use crate::{
    methods::missing_strata::{
        block::{ONES, Strip, ZEROS, update},
        grid::{Grid, add_later_levels},
        logit::SELECTION_RIDGE,
        positions::Positions,
        subjects::Columns,
    },
    numerics::lanes::dot,
};

/// In the order of the local variables.
#[derive(Clone, Copy, PartialEq)]
enum Channel {
    /// β′X.
    Risk,
    /// The log odds of being unobserved.
    Selection,
    /// γₖ′W.
    Membership(usize),
    /// Λₖ at the start of the subject's step.
    Level(usize),
    /// The cell of stratum k in that step.
    Cell(usize),
}

impl Channel {
    /// The strata whose terms it enters.
    fn strata(self, count: usize) -> Range<usize> {
        match self {
            Self::Risk | Self::Selection => 0..count,
            Self::Membership(k) | Self::Level(k) | Self::Cell(k) => k..k + 1,
        }
    }

    /// Its first local variable, and the multiplier of each of its variables.
    fn variables(self, positions: Positions, terms: &BlockTerms) -> (usize, &[Strip]) {
        match self {
            Self::Risk => (0, &terms.covariates),
            Self::Selection => (positions.selection().start, &terms.selection),
            Self::Membership(k) => (positions.gamma(k).start, &terms.membership),
            Self::Level(k) => (positions.local_level(k), &[ONES]),
            Self::Cell(k) => (positions.local_cell(k), &[ONES]),
        }
    }
}

/// The sums so far.
pub struct Sums<'a> {
    positions: Positions,
    channels: Vec<Channel>,
    gradient: &'a mut Vec<f64>,
    /// Laid out as the parameters: the gradient in each step's levels.
    level_gradient: Vec<f64>,
    information: &'a mut Information,
    /// By channel: g, without the parts that all strata share.
    scores: Vec<Strip>,
    /// The slopes of the risk by stratum, then of any level and of any cell.
    slopes: Vec<Strip>,
}

impl<'a> Sums<'a> {
    pub fn new(
        positions: Positions,
        gradient: &'a mut Vec<f64>,
        information: &'a mut Information,
    ) -> Self {
        let strata = 0..positions.strata;
        let mut channels = vec![Channel::Risk];
        channels.extend((positions.selection_terms > 0).then_some(Channel::Selection));
        channels.extend(strata.clone().skip(1).map(Channel::Membership));
        channels.extend(strata.clone().map(Channel::Level));
        channels.extend(strata.map(Channel::Cell));
        gradient.clear();
        gradient.resize(positions.parameters(), 0.0);
        information.reset(positions);
        Self {
            positions,
            level_gradient: gradient.clone(),
            gradient,
            information,
            scores: vec![ZEROS; channels.len()],
            slopes: vec![ZEROS; positions.strata + 2],
            channels,
        }
    }

    /// Adds one block to the gradient alone.
    pub fn add_scores(&mut self, terms: &BlockTerms, grid: &Grid, rows: &Range<usize>) {
        let (by_stratum, shared) = self.slopes.split_at_mut(self.positions.strata);
        for (slope, cumulative) in by_stratum.iter_mut().zip(&terms.cumulative) {
            update(slope, |i, _| -cumulative[i]);
        }
        update(&mut shared[0], |i, _| -terms.risk[i]);
        update(&mut shared[1], |i, _| -terms.risk[i] * terms.exposure[i]);
        (0..self.channels.len()).for_each(|c| self.add_score(c, terms, grid, rows));
    }

    /// Adds one block. In the information each subject counts by its `weights`, if there are any.
    pub fn add(&mut self, terms: &BlockTerms, grid: &Grid, rows: &Range<usize>, weights: &[f64]) {
        self.add_scores(terms, grid, rows);
        let mut weight = ZEROS;
        for c in 0..self.channels.len() {
            for d in 0..=c {
                self.pair(c, d, terms, &mut weight);
                let own = weights.get(rows.clone()).unwrap_or_default();
                (weight.iter_mut().zip(own)).for_each(|(weight, own)| *weight *= own);
                self.add_information(c, d, &weight, terms, grid, rows);
            }
        }
    }

    /// Adds the scores of the block last added, by parameter and then by cluster, those of the
    /// levels apart.
    pub fn add_by_cluster(
        &self,
        terms: &BlockTerms,
        grid: &Grid,
        rows: &Range<usize>,
        clusters: &[u32],
        [scores, level_scores]: [&mut Columns; 2],
    ) {
        for (c, &channel) in self.channels.iter().enumerate() {
            let score = self.whole_score(c, terms);
            let (first, columns) = channel.variables(self.positions, terms);
            for (i, row) in rows.clone().enumerate() {
                let cluster = clusters[row] as usize;
                let cell = |k| self.positions.cell(grid.step[row] as usize, k);
                match channel {
                    Channel::Level(k) => level_scores[cell(k)][cluster] += score[i],
                    Channel::Cell(k) => scores[cell(k)][cluster] += score[i],
                    _ => {
                        for (index, column) in (first..).zip(columns) {
                            scores[index][cluster] += score[i] * column[i];
                        }
                    }
                }
            }
        }
    }

    /// A channel's score, with the parts that all strata share.
    fn whole_score(&self, c: usize, terms: &BlockTerms) -> Strip {
        let mut score = self.scores[c];
        match self.channels[c] {
            Channel::Risk => update(&mut score, |i, sum| sum + terms.event[i]),
            Channel::Membership(k) => {
                let prior = &terms.prior.probabilities[k];
                let (imagined, count) = (terms.imagined, terms.count());
                update(&mut score, |i, sum| sum + imagined - count * prior[i]);
            }
            _ => {}
        }
        score
    }

    /// Completes the gradient in the cells, each of which is part of all later levels.
    pub fn finish(self, at: &[f64]) {
        for k in 0..self.positions.strata {
            let cells = self.positions.hazard(k);
            add_later_levels(
                &mut self.gradient[cells.clone()],
                &self.level_gradient[cells],
            );
        }
        for index in self.positions.selection() {
            self.gradient[index] -= SELECTION_RIDGE * at[index];
            *self.information.coefficient_entry(index, index) += SELECTION_RIDGE;
        }
    }

    fn slope<'s>(&'s self, channel: Channel, stratum: usize, terms: &'s BlockTerms) -> &'s Strip {
        match channel {
            Channel::Risk => &self.slopes[stratum],
            Channel::Selection => &terms.selection_residual[stratum],
            Channel::Membership(_) => &ONES,
            Channel::Level(_) => &self.slopes[self.positions.strata],
            Channel::Cell(_) => &self.slopes[self.positions.strata + 1],
        }
    }

    fn add_score(&mut self, c: usize, terms: &BlockTerms, grid: &Grid, rows: &Range<usize>) {
        let (channel, event) = (self.channels[c], &terms.event);
        let mut score = ZEROS;
        for k in channel.strata(self.positions.strata) {
            let (posterior, slope) = (&terms.posterior[k], self.slope(channel, k, terms));
            update(&mut score, |i, sum| sum + posterior[i] * slope[i]);
        }
        if let Channel::Cell(k) = channel {
            let per_cell = &terms.posterior_per_cell[k];
            update(&mut score, |i, sum| sum + event[i] * per_cell[i]);
        }
        self.scores[c] = score;
        if let Channel::Level(k) | Channel::Cell(k) = channel {
            let sums = match channel {
                Channel::Level(_) => &mut self.level_gradient,
                _ => &mut *self.gradient,
            };
            let (score, sums) = (&score[..rows.len()], &mut sums[self.positions.hazard(k)]);
            return grid.add_products(rows.start, score, &ONES, sums);
        }
        let score = self.whole_score(c, terms);
        let (first, columns) = channel.variables(self.positions, terms);
        for (sum, column) in self.gradient[first..].iter_mut().zip(columns) {
            *sum += dot(&score, column);
        }
    }

    /// Each subject's information in the channels `c >= d`.
    fn pair(&self, c: usize, d: usize, terms: &BlockTerms, weight: &mut Strip) {
        let (left, right) = (&self.scores[c], &self.scores[d]);
        update(weight, |i, _| left[i] * right[i]);
        let (c, d, event) = (self.channels[c], self.channels[d], &terms.event);
        let strata = self.positions.strata;
        for k in c.strata(strata).filter(|k| d.strata(strata).contains(k)) {
            let posterior = &terms.posterior[k];
            let (left, right) = (self.slope(c, k, terms), self.slope(d, k, terms));
            // The slopes that are multiples of r are their own derivatives in β′X.
            let scales = matches!(c, Channel::Risk | Channel::Level(_) | Channel::Cell(_));
            let own = f64::from(scales && d == Channel::Risk);
            update(weight, |i, sum| {
                sum - posterior[i] * left[i] * (right[i] + own)
            });
            match (c, d) {
                (Channel::Cell(_), _) => {
                    let per_cell = &terms.posterior_per_cell[k];
                    let times = if c == d { 2.0 } else { 1.0 };
                    update(weight, |i, sum| {
                        sum - times * event[i] * per_cell[i] * right[i]
                    });
                }
                (Channel::Selection, Channel::Selection) => update(weight, |i, sum| {
                    sum + posterior[i] * left[i].abs() * (1.0 - left[i].abs())
                }),
                _ => {}
            }
        }
        if let (Channel::Membership(k), Channel::Membership(l)) = (c, d) {
            let prior = &terms.prior.probabilities;
            let (left, right, same) = (&prior[k], &prior[l], f64::from(k == l));
            let count = terms.count();
            update(weight, |i, sum| sum + count * left[i] * (same - right[i]));
        }
    }

    fn add_information(
        &mut self,
        c: usize,
        d: usize,
        weight: &Strip,
        terms: &BlockTerms,
        grid: &Grid,
        rows: &Range<usize>,
    ) {
        let (first_row, lefts) = self.channels[c].variables(self.positions, terms);
        let (first_column, rights) = self.channels[d].variables(self.positions, terms);
        if matches!(self.channels[c], Channel::Level(_) | Channel::Cell(_)) {
            for (column, right) in (first_column..).zip(rights) {
                let sums = self.information.step_entries(first_row, column);
                grid.add_products(rows.start, &weight[..rows.len()], right, sums);
            }
            return;
        }
        let mut weighted = ZEROS;
        for (row, left) in (first_row..).zip(lefts) {
            update(&mut weighted, |i, _| weight[i] * left[i]);
            for (column, right) in (first_column..=row).zip(rights) {
                *self.information.coefficient_entry(row, column) += dot(&weighted, right);
            }
        }
    }
}
