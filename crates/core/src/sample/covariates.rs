//! The numeric columns that terms expand to, in standard units.

use super::{
    Grouping,
    coding::{ModelMatrix, Part, Source, constant},
    evaluate::Variables,
    rank,
    rows::any,
};
use crate::{FitError, Frame, Name, Terms, formula::EffectBlock, numerics::lanes};

/// Columns in standard units: a coefficient divided by its column's scale is in the data's units.
#[derive(Clone, Debug, Default)]
pub struct Covariates {
    /// Each column's name, such as `age`, `stage.3` or `age:stage.3`.
    pub names: Vec<String>,
    /// What was subtracted from each column.
    pub centres: Vec<f64>,
    /// What each column was then divided by.
    pub scales: Vec<f64>,
    /// The columns left out because others determine them, each with its place among all.
    pub aliased: Vec<(usize, String)>,
    /// Longer than `names` after a wider load, to keep the memory.
    columns: Vec<Vec<f64>>,
}

impl Covariates {
    /// The number of columns.
    pub fn len(&self) -> usize {
        self.names.len()
    }

    /// Whether there are no columns.
    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// The columns, each with one value per row.
    pub fn columns(&self) -> &[Vec<f64>] {
        &self.columns[..self.len()]
    }

    /// Takes out one column, with its name, centre and scale.
    pub fn remove(&mut self, index: usize) {
        self.names.remove(index);
        self.centres.remove(index);
        self.scales.remove(index);
        self.columns[index..].rotate_left(1);
    }

    /// `PREFIX.NAME` for each column.
    pub fn parameter_names(&self, prefix: &str) -> Vec<Name> {
        self.names
            .iter()
            .map(|name| [prefix, ".", name].concat().into())
            .collect()
    }

    /// Expands `terms` on `rows`, which are complete in their columns, to mean 0 and variance 1.
    /// A constant or collinear column goes to `aliased`, unless that leaves none.
    pub fn load(&mut self, terms: &Terms, data: &Frame, rows: &[u32]) -> Result<(), FitError> {
        let variables = Variables::new(data, terms.variables())?;
        variables.check_computed(rows)?;
        self.load_within(terms, Source::new(&variables, rows), None)
    }

    /// As [`load`](Self::load), where `strata` have baselines of their own that absorb columns.
    pub(super) fn load_within(
        &mut self,
        terms: &Terms,
        source: Source<'_>,
        strata: Option<&Grouping>,
    ) -> Result<(), FitError> {
        self.fill(|design| design.expand(&terms.0, &mut Part::Fixed, source))?;
        self.standardise(true)?;
        let strata = strata.map(|strata| (&strata.codes[..], strata.len()));
        let aliased = rank::aliased(self.columns(), strata);
        if !self.is_empty() && aliased.len() == self.len() {
            let name = &self.names[0];
            return Err(match self.scales[0] {
                0.0 => constant(name),
                _ => FitError::Data(format!(
                    "`{name}` is constant within each stratum; remove it from the formula"
                )),
            });
        }
        self.aliased = aliased
            .iter()
            .map(|&at| (at, self.names[at].clone()))
            .collect();
        aliased.into_iter().rev().for_each(|at| self.remove(at));
        Ok(())
    }

    /// Expands the design of one grouping's random effects, each named after `prefix`, and returns
    /// each block's number of columns.
    pub(super) fn load_effects(
        &mut self,
        blocks: &[EffectBlock],
        prefix: &str,
        source: Source<'_>,
    ) -> Result<Vec<usize>, FitError> {
        let sizes = self.fill(|design| expand_effects(design, blocks, prefix, source))?;
        self.standardise(false)?;
        match rank::dependent(self.columns()).first() {
            None => Ok(sizes),
            Some(&at) if self.scales[at] == 0.0 => Err(constant(&self.names[at])),
            Some(&at) => Err(FitError::Data(format!(
                "`{}` is collinear with the random effects before it; remove it from the formula",
                self.names[at]
            ))),
        }
    }

    /// Replaces the columns by those that `expand` adds, in the same memory.
    fn fill<T>(&mut self, expand: impl FnOnce(&mut ModelMatrix) -> T) -> T {
        self.names.clear();
        let mut design = ModelMatrix {
            names: std::mem::take(&mut self.names),
            columns: std::mem::take(&mut self.columns),
        };
        let outcome = expand(&mut design);
        (self.names, self.columns) = (design.names, design.columns);
        outcome
    }

    /// A column that says nothing becomes all 0, with a scale of 0.
    fn standardise(&mut self, centred: bool) -> Result<(), FitError> {
        self.centres.clear();
        self.scales.clear();
        for (name, values) in self.names.iter().zip(&mut self.columns) {
            let origin = values.first().copied().filter(|_| centred).unwrap_or(0.0);
            if !any(values, |value| value != origin) {
                values.fill(0.0);
                self.centres.push(origin);
                self.scales.push(0.0);
                continue;
            }
            let rows = values.len() as f64;
            let centre = if centred {
                lanes::sum(values) / rows
            } else {
                0.0
            };
            crate::vectorised!(_simd => values.iter_mut().for_each(|value| *value -= centre));
            let scale = (lanes::dot(values, values) / rows).sqrt();
            if !scale.is_normal() {
                return Err(FitError::Data(format!(
                    "the values of `{name}` are too large or too small; change their unit"
                )));
            }
            let reciprocal = 1.0 / scale;
            crate::vectorised!(_simd => values.iter_mut().for_each(|value| *value *= reciprocal));
            self.centres.push(centre);
            self.scales.push(scale);
        }
        Ok(())
    }
}

/// Adds the columns of one grouping's random effects, and returns how many each block has.
pub(super) fn expand_effects(
    design: &mut ModelMatrix,
    blocks: &[EffectBlock],
    prefix: &str,
    source: Source<'_>,
) -> Result<Vec<usize>, FitError> {
    let mut part = match blocks.iter().any(|block| block.intercept) {
        true => Part::Random,
        false => Part::RandomWithoutIntercept,
    };
    let mut sizes = Vec::new();
    for block in blocks {
        let before = design.names.len();
        if block.intercept {
            design
                .push("intercept".into())?
                .resize(source.rows.len(), 1.0);
        }
        design.expand(&block.slopes.0, &mut part, source)?;
        sizes.push(design.names.len() - before);
    }
    design
        .names
        .iter_mut()
        .for_each(|name| name.insert_str(0, prefix));
    Ok(sizes)
}
