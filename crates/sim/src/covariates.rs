//! A design's covariates, independent or joined by a Gaussian copula, and the terms they make.

use std::{collections::BTreeMap, mem};

use survmc_core::numerics::distributions::normal_quantile;

use crate::{
    columns::{add_multiple, spread},
    correlation::{correlate, semidefinite_root},
    covariate::Covariate,
    draws::{Draws, Part},
    groups::{Groups, Unit},
    integration::Axis,
    settings::{Checked, Pairs, Values, entries, fault, listed, require, thresholds},
    terms::{Coding, Predictor, Term},
};

const MAX_COVARIATES: usize = 500;

/// The most covariates in one interaction. Its true model has every product of them.
const MAX_ORDER: usize = 4;

/// A design's checked covariates, in the order of their names.
#[derive(Clone)]
pub(crate) struct Covariates {
    pub(crate) names: Vec<String>,
    pub(crate) laws: Vec<Covariate>,
    /// The [`thresholds`] of each one that takes the values 0, 1, …
    thresholds: Vec<Vec<f64>>,
    /// Which of them the copula joins.
    correlated: Vec<bool>,
    /// The root of the copula's correlation matrix, over all covariates; empty with no copula.
    root: Vec<Vec<f64>>,
    correlation: Pairs,
}

impl Covariates {
    pub(crate) fn new(laws: &BTreeMap<String, Covariate>, correlation: &Pairs) -> Checked<Self> {
        let too_many = format!("may hold at most {MAX_COVARIATES} covariates");
        require(laws.len() <= MAX_COVARIATES, "covariates", too_many)?;
        for (name, law) in laws {
            let key = format!("covariates.{name}");
            let plain = name.starts_with(char::is_alphabetic)
                && name
                    .chars()
                    .all(|letter| letter.is_alphanumeric() || letter == '_');
            require(
                plain,
                &key,
                "needs a name of letters, digits and `_` that starts with a letter",
            )?;
            law.check(&key)?;
        }
        let mut covariates = Self {
            names: laws.keys().cloned().collect(),
            laws: laws.values().cloned().collect(),
            thresholds: laws.values().map(|law| thresholds(law.chances())).collect(),
            correlated: vec![false; laws.len()],
            root: Vec::new(),
            correlation: correlation.clone(),
        };
        covariates.join(correlation)?;
        Ok(covariates)
    }

    fn join(&mut self, correlation: &Pairs) -> Checked {
        let count = self.names.len();
        let unit_row = |i| (0..count).map(|j| f64::from(i == j)).collect();
        let mut matrix: Vec<Vec<f64>> = (0..count).map(unit_row).collect();
        for (key, [first, second], value) in entries("correlation", correlation)? {
            let (i, j) = (self.position(&key, first)?, self.position(&key, second)?);
            require(
                value.abs() <= 1.0,
                &key,
                format!("must be from -1 to 1, not {value}"),
            )?;
            require(
                !self.laws[i].is_balanced() && !self.laws[j].is_balanced(),
                &key,
                "cannot name a balanced covariate: make it `bernoulli`, or an unbalanced factor",
            )?;
            let same_unit = self.laws[i].unit() == self.laws[j].unit();
            require(same_unit, &key, "needs two covariates with the same `per`")?;
            (matrix[i][j], matrix[j][i]) = (value, value);
            (self.correlated[i], self.correlated[j]) = (true, true);
        }
        if self.correlated.contains(&true) {
            let impossible = "these correlations cannot hold together (their matrix has a negative eigenvalue): bring some nearer 0";
            self.root =
                semidefinite_root(&matrix).ok_or_else(|| fault("correlation", impossible))?;
        }
        Ok(())
    }

    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|known| known == name)
    }

    /// Where the covariate that the setting `key` names stands.
    fn position(&self, key: &str, name: &str) -> Checked<usize> {
        self.find(name).ok_or_else(|| {
            let known = match self.names.len() {
                0 => "there are none".into(),
                _ => format!("the design has {}", listed(&self.names)),
            };
            fault(
                key,
                format!(
                    "`{name}` is not a covariate ({known}): correct it, or add `covariates.{name}`"
                ),
            )
        })
    }

    /// The term that the setting `key` names, such as `age`, `arm.low` or `arm.low:age`.
    pub(crate) fn term(&self, key: &str, name: &str) -> Checked<Term> {
        let factors = name.split(':').map(|factor| self.factor(key, factor));
        let mut factors = factors.collect::<Checked<Vec<_>>>()?;
        factors.sort();
        let distinct = factors.is_sorted_by(|a, b| a.0 < b.0);
        let message = format!("must multiply different covariates, and at most {MAX_ORDER}");
        require(distinct && factors.len() <= MAX_ORDER, key, message)?;
        Ok(Term(factors))
    }

    fn factor(&self, key: &str, text: &str) -> Checked<(usize, Coding)> {
        let split = text.split_once('.');
        let (name, label) = split.map_or((text, None), |(name, label)| (name, Some(label)));
        let column = self.position(key, name)?;
        let coding = match (&self.laws[column], label) {
            (Covariate::Categorical { levels, .. }, _) => {
                let level = (1..levels.len()).find(|&level| Some(&*levels[level]) == label);
                let unknown = || {
                    let choices = levels[1..].iter().map(|level| format!("`{name}.{level}`"));
                    let message = format_args!(
                        "`{name}` is a factor whose reference is `{}`: its effects are {}",
                        levels[0],
                        listed(choices)
                    );
                    fault(key, message)
                };
                Coding::Level(level.ok_or_else(unknown)? as u32)
            }
            (Covariate::Switch { .. }, None) => Coding::Switched,
            (_, None) => Coding::Value,
            (_, Some(_)) => {
                let message = format!("`{name}` is not `categorical`, so it has no levels");
                return Err(fault(key, message));
            }
        };
        Ok((column, coding))
    }

    /// The entries of the table `key` by their terms.
    pub(crate) fn by_term<T: Clone>(
        &self,
        key: &str,
        table: &BTreeMap<String, T>,
    ) -> Checked<BTreeMap<Term, T>> {
        let mut terms = BTreeMap::new();
        for (name, value) in table {
            let key = format!("{key}.{name}");
            let earlier = terms.insert(self.term(&key, name)?, value.clone());
            require(
                earlier.is_none(),
                key,
                "is given twice, in different orders",
            )?;
        }
        Ok(terms)
    }

    /// The sum that the table `key` gives, for something that is settled at time 0.
    pub(crate) fn predictor(&self, key: &str, values: &Values) -> Checked<Predictor> {
        let terms = self.by_term(key, values)?;
        let message = "cannot name a `switch` covariate, which changes over time";
        require(!terms.keys().any(Term::has_switch), key, message)?;
        Ok(Predictor(terms.into_iter().collect()))
    }

    /// Draws one column per covariate. That of a switch holds the time of switching.
    pub(crate) fn draw(
        &self,
        draws: &mut Draws,
        groups: &Groups,
        columns: &mut Vec<Vec<f64>>,
        spare: &mut Vec<f64>,
    ) {
        columns.resize(self.names.len(), Vec::new());
        for (index, column) in columns.iter_mut().enumerate() {
            let count = groups.count(self.laws[index].unit());
            if self.starts_normal(index) {
                draws.normal(Part::Covariate, &self.names[index], count, column);
            } else {
                draws.uniform(Part::Covariate, &self.names[index], count, column);
            }
        }
        correlate(&self.root, columns);
        for (index, (column, law)) in columns.iter_mut().zip(&self.laws).enumerate() {
            let thresholds = &self.thresholds[index];
            if self.starts_normal(index) {
                law.shape_normal(thresholds, column);
            } else if law.is_balanced() {
                let (blocks, mut rest) = (groups.blocks(law.unit()), column.as_mut_slice());
                draws.uniform(Part::Rounding, &self.names[index], blocks.len(), spare);
                for (&size, &rounding) in blocks.iter().zip(&*spare) {
                    let block;
                    (block, rest) = rest.split_at_mut(size);
                    law.balance(thresholds, rounding, block);
                }
            } else {
                law.shape_uniform(thresholds, column);
            }
            if law.unit() != Unit::Subject {
                spread(column.iter().copied(), groups.sizes(law.unit()), spare);
                mem::swap(column, spare);
            }
        }
    }

    fn starts_normal(&self, index: usize) -> bool {
        self.correlated[index] || matches!(self.laws[index], Covariate::Normal { .. })
    }

    /// The independent normal variable behind each covariate, for an integral over those that
    /// `matter`.
    pub(crate) fn axes(&self, matter: impl Fn(usize) -> bool) -> Vec<Axis> {
        let joined_matter = (0..self.laws.len()).any(|at| self.correlated[at] && matter(at));
        let axis = |(index, law): (usize, &Covariate)| {
            let (chances, mut below) = (law.chances(), 0.0);
            match self.correlated[index] {
                true if joined_matter => Axis::Normal,
                _ if !matter(index) => Axis::fixed(),
                _ if chances.is_empty() => Axis::Normal,
                _ => Axis::Atoms(Vec::from_iter(chances.into_iter().map(|chance| {
                    below += chance;
                    (normal_quantile(below - chance / 2.0), chance)
                }))),
            }
        };
        self.laws.iter().enumerate().map(axis).collect()
    }

    /// The normal ones among `columns` whose sum is independent of all the rest that `matter`.
    pub(crate) fn separable(
        &self,
        mut columns: Vec<usize>,
        matter: impl Fn(usize) -> bool,
    ) -> Vec<usize> {
        columns.retain(|&at| matches!(self.laws[at], Covariate::Normal { .. }));
        let is_left = |at: usize| self.correlated[at] && matter(at) && !columns.contains(&at);
        if (0..self.laws.len()).any(is_left) {
            columns.retain(|&at| !self.correlated[at]);
        }
        columns
    }

    /// The standard deviation of a sum of normal covariates, each with its weight.
    pub(crate) fn spread_of_sum(&self, weighted: impl Iterator<Item = (usize, f64)>) -> f64 {
        let mut loadings = vec![0.0; self.laws.len()];
        for (column, weight) in weighted {
            let Covariate::Normal { sd, .. } = self.laws[column] else {
                unreachable!("only normal covariates have a normal sum");
            };
            match self.root.get(column) {
                Some(row) => add_multiple(&mut loadings[..row.len()], weight * sd, row),
                None => loadings[column] = weight * sd,
            }
        }
        loadings.iter().map(|at| at * at).sum::<f64>().sqrt()
    }

    /// Turns points of the [`axes`](Self::axes) into covariates.
    pub(crate) fn shape_points(&self, columns: &mut [Vec<f64>]) {
        correlate(&self.root, columns);
        for (index, column) in columns.iter_mut().enumerate() {
            self.laws[index].shape_normal(&self.thresholds[index], column);
        }
    }

    pub(crate) fn describe(&self) -> Vec<String> {
        let laws = self.names.iter().zip(&self.laws);
        let laws = laws.map(|(name, law)| format!("The covariate {name} is {}.", law.describe()));
        let pairs = self.correlation.iter().flat_map(|(first, values)| {
            values.iter().map(move |(second, value)| {
                format!("A Gaussian copula with correlation {value} joins {first} and {second}.")
            })
        });
        laws.chain(pairs).collect()
    }
}
