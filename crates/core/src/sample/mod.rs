//! From a formula and a data set to checked columns: the one way into every built-in estimator.

mod arms;
mod censoring;
mod coding;
mod covariates;
mod evaluate;
mod grouping;
mod names;
mod numbering;
mod rank;
mod response;
mod rounding;
mod rows;
mod sparsity;

pub use arms::{Contrast, Counterfactual};
pub use covariates::Covariates;
pub use evaluate::column;
pub use grouping::Grouping;
pub use names::{effect_names, parameter_names};
pub(crate) use rounding::tie_rounded_times;
pub(crate) use sparsity::SparseColumns;

use self::{coding::Source, evaluate::Variables};
use crate::{Details, Fit, FitError, Frame, Model, formula::Expression};

/// What to do with a row whose stratum is missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissingStrata {
    /// Leave it out.
    Drop,
    /// Keep it, with the code [`Grouping::MISSING`].
    Keep,
}

/// The usable rows of a data set, in their original order. Loading reuses the memory.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// Each row's position in the data set.
    pub rows: Vec<u32>,
    /// When each row enters the risk set; empty unless the formula has start times.
    pub start: Vec<f64>,
    /// When each row leaves it.
    pub time: Vec<f64>,
    /// 1 for an event and 0 for censoring.
    pub status: Vec<f64>,
    /// Each row's case weight, which is positive; empty unless the model has weights.
    pub weights: Vec<f64>,
    /// What each row adds to its linear predictor, less `offset_centre`; empty without an offset.
    pub offset: Vec<f64>,
    /// The mean offset, which the baseline absorbs as it does the covariates' centres.
    pub offset_centre: f64,
    /// The number of events, which is positive.
    pub events: usize,
    /// The covariates with fixed coefficients: centred, scaled and of full rank.
    pub fixed: Covariates,
    /// The strata; one group if the formula has none.
    pub strata: Grouping,
    /// The clusters of the first random term, or else of `cluster(...)`; one group if neither.
    pub clusters: Grouping,
    /// The design of the first random term, scaled but not centred; its ones are named `intercept`.
    pub effects: Covariates,
    /// How many columns of `effects` each independent block has.
    pub effect_blocks: Vec<usize>,
    /// The formula's random terms after the first.
    pub further_terms: Vec<RandomTerm>,
    /// Each reason for leaving rows out, with their number.
    pub dropped: Vec<(String, usize)>,
}

/// The random effects of one grouping, in fields like those that [`Sample`] has for the first.
#[derive(Clone, Debug, Default)]
pub struct RandomTerm {
    /// The clusters.
    pub clusters: Grouping,
    /// The design of their effects.
    pub effects: Covariates,
    /// How many columns of `effects` each independent block has.
    pub effect_blocks: Vec<usize>,
}

impl Sample {
    /// Takes the rows that are complete in the variables of `model` and in `more_columns`.
    pub fn load(
        &mut self,
        model: &Model,
        data: &Frame,
        missing_strata: MissingStrata,
        more_columns: &[&str],
    ) -> Result<(), FitError> {
        let (formula, keeps_missing) = (&model.formula, missing_strata == MissingStrata::Keep);
        let variables = self.load_rows(model, data, keeps_missing, more_columns)?;
        let source = Source::new(&variables, &self.rows);
        let absorbing = Some(&self.strata).filter(|strata| !keeps_missing && strata.len() > 1);
        self.fixed.load_within(&formula.fixed, source, absorbing)?;

        let first = formula.random.first();
        let cluster = first
            .map(|random| &random.cluster)
            .or(formula.cluster.as_ref());
        self.clusters.group(
            cluster.map_or(&[], std::slice::from_ref),
            &variables,
            &self.rows,
        )?;
        let blocks = first.map_or(&[][..], |random| &random.blocks);
        self.effect_blocks = self.effects.load_effects(blocks, "", source)?;
        let further = formula.random.len().saturating_sub(1);
        self.further_terms.resize_with(further, RandomTerm::default);
        for (index, term) in (1..).zip(&mut self.further_terms) {
            let (random, prefix) = (&formula.random[index], formula.effect_prefix(index));
            term.clusters.group(
                std::slice::from_ref(&random.cluster),
                &variables,
                &self.rows,
            )?;
            term.effect_blocks = term.effects.load_effects(&random.blocks, &prefix, source)?;
        }
        Ok(())
    }

    /// The same rows with only their outcomes, weights and strata, for a method that has no
    /// coefficients and so needs no columns for its covariates.
    pub fn load_follow_up(&mut self, model: &Model, data: &Frame) -> Result<(), FitError> {
        self.load_rows(model, data, false, &[]).map(drop)
    }

    fn load_rows<'a>(
        &mut self,
        model: &'a Model,
        data: &'a Frame,
        keeps_missing_strata: bool,
        more_columns: &[&str],
    ) -> Result<Variables<'a>, FitError> {
        let formula = &model.formula;
        formula.check_complete().map_err(FitError::Setup)?;
        let more: Vec<Expression> = more_columns.iter().map(|&name| name.into()).collect();
        let variables = Variables::new(data, model.expressions())?;
        let is_stratum = |used: &Expression| formula.strata.iter().any(|at| std::ptr::eq(at, used));
        let required = model
            .expressions()
            .filter(|used| !(keeps_missing_strata && is_stratum(used)));
        self.select_rows(required.chain(&more), &variables)?;
        self.load_outcomes(model, &variables)?;
        self.strata.group(&formula.strata, &variables, &self.rows)?;
        Ok(variables)
    }

    /// The clusters of each random term, and the design of their effects.
    pub fn random_terms(&self) -> impl Iterator<Item = (&Grouping, &Covariates)> + Clone {
        let further = self.further_terms.iter();
        std::iter::once((&self.clusters, &self.effects))
            .chain(further.map(|term| (&term.clusters, &term.effects)))
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether nothing has been loaded.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// A fit with no estimates yet: the `rows_dropped` diagnostic, and the counts of
    /// [`Details`] if they are wanted.
    pub fn empty_fit(&self, details: bool) -> Fit {
        let dropped: usize = self.dropped.iter().map(|(_, rows)| rows).sum();
        Fit {
            diagnostics: vec![("rows_dropped".into(), dropped as f64)],
            details: details.then(|| {
                Box::new(Details {
                    rows_used: self.len(),
                    rows_dropped: self.dropped.clone(),
                    events: self.events,
                    clusters: self.clusters.is_named().then(|| self.clusters.len()),
                    strata: self.strata.is_named().then(|| self.strata.len()),
                    ..Details::default()
                })
            }),
            ..Fit::default()
        }
    }
}

#[cfg(test)]
mod tests;
