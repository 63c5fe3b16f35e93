//! R's coding of terms as numeric columns (Chambers and Hastie 1992, section 2.4.1).

use super::{
    evaluate::{MOST_COLUMNS, Variables},
    numbering::Numbering,
    rows::gather,
};
use crate::{
    Column, ColumnKind, FitError,
    formula::{Expression, Term},
};

/// Where terms stand, which decides how their factors are coded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    /// Among fixed coefficients. As in `coxph`, a stated level has a column even if no row has it.
    Fixed,
    /// Among random effects that include an intercept. As in lme4, such a level has none.
    Random,
    /// Among random effects with no intercept, so that the first factor has every level.
    RandomWithoutIntercept,
}

/// Named columns. Loading reuses the memory.
#[derive(Clone, Debug, Default)]
pub(super) struct ModelMatrix {
    pub names: Vec<String>,
    /// Longer than `names` after a wider load, to keep the memory.
    pub columns: Vec<Vec<f64>>,
}

/// The rows to code.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    /// The data as they are, which give the levels.
    pub observed: &'a Variables<'a>,
    /// The values to code: the same, or those with a column set for everyone.
    pub coded: &'a Variables<'a>,
    pub rows: &'a [u32],
}

impl<'a> Source<'a> {
    pub fn new(observed: &'a Variables<'a>, rows: &'a [u32]) -> Self {
        Self {
            observed,
            coded: observed,
            rows,
        }
    }
}

impl ModelMatrix {
    pub fn push(&mut self, name: String) -> Result<&mut Vec<f64>, FitError> {
        let index = self.names.len();
        self.check_room(1, &name)?;
        if self.names.contains(&name) {
            return Err(FitError::Data(format!(
                "two columns of the model would be named `{name}`; rename or remove one"
            )));
        }
        self.names.push(name);
        self.columns
            .resize_with(self.columns.len().max(index + 1), Vec::new);
        self.columns[index].clear();
        Ok(&mut self.columns[index])
    }

    fn check_room(&self, width: usize, term: &dyn std::fmt::Display) -> Result<(), FitError> {
        if width > MOST_COLUMNS - self.names.len() {
            return Err(FitError::Data(format!(
                "with `{term}` the formula expands to more than {MOST_COLUMNS} columns"
            )));
        }
        Ok(())
    }

    /// Adds the columns of `terms`. The first factor that stands in for the intercept ends
    /// [`Part::RandomWithoutIntercept`].
    pub fn expand(
        &mut self,
        terms: &[Term],
        part: &mut Part,
        source: Source<'_>,
    ) -> Result<(), FitError> {
        for (index, term) in terms.iter().enumerate() {
            if let [variable] = &term.0[..]
                && let [only] = source.coded.columns(variable)?
                && only.kind.labels().is_none()
            {
                gather(&only.values, source.rows, self.push(variable.name())?);
                continue;
            }
            let (mut codings, mut width) = (Vec::new(), 1usize);
            for variable in &term.0 {
                let has_reference = term.has_margin(variable, &terms[..index]);
                codings.push(Coding::new(variable, has_reference, part, source)?);
                width = width.saturating_mul(codings[codings.len() - 1].names.len());
                self.check_room(width, term)?;
            }
            for mut combination in 0..width {
                // The first variable's level changes fastest, as in R.
                let choose = |coding: &Coding| {
                    let choice = combination % coding.names.len();
                    combination /= coding.names.len();
                    choice
                };
                let choices: Vec<usize> = codings.iter().map(choose).collect();
                let chosen = || codings.iter().zip(&choices);
                let names: Vec<&str> = chosen().map(|(coding, &at)| &*coding.names[at]).collect();
                let product = self.push(names.join(":"))?;
                product.resize(source.rows.len(), 1.0);
                chosen().for_each(|(coding, &choice)| coding.multiply(choice, product));
            }
        }
        Ok(())
    }
}

/// The values of `column` that `rows` have, in the order of its levels.
pub(super) fn levels_in(column: &Column, rows: &[u32]) -> Vec<f64> {
    let mut numbering = Numbering::default();
    numbering.number(&[column], rows, &mut Vec::new());
    let value = |&row: &u32| column.values[row as usize];
    numbering.examples.iter().map(value).collect()
}

pub(super) fn constant(name: &str) -> FitError {
    FitError::Data(format!(
        "`{name}` is constant in the rows used; remove it from the formula"
    ))
}

/// The columns that one variable brings to a term.
struct Coding {
    names: Vec<String>,
    /// The variable's own columns; a factor has one, of codes.
    values: Vec<Vec<f64>>,
    /// For a factor, the code of each level that has a column.
    levels: Option<Vec<f64>>,
}

impl Coding {
    fn new(
        variable: &Expression,
        has_reference: bool,
        part: &mut Part,
        Source {
            observed,
            coded,
            rows,
        }: Source<'_>,
    ) -> Result<Self, FitError> {
        let (name, column) = (variable.name(), observed.column(variable)?);
        let in_rows = |column: &Column| {
            let mut values = Vec::new();
            gather(&column.values, rows, &mut values);
            values
        };
        let values: Vec<_> = coded.columns(variable)?.iter().map(in_rows).collect();
        let Some(labels) = column.kind.labels() else {
            let names = match values.len() {
                1 => vec![name],
                count => (1..=count).map(|at| format!("{name}.{at}")).collect(),
            };
            return Ok(Self {
                names,
                values,
                levels: None,
            });
        };
        let is_inferred = matches!(column.kind, ColumnKind::Text(_))
            || variable
                .arguments_of("factor")
                .is_some_and(|all| all.len() == 1)
            || variable.arguments_of("strata").is_some();
        let mut levels = if is_inferred || *part != Part::Fixed {
            levels_in(column, rows)
        } else {
            (0..labels.len()).map(|code| code as f64).collect()
        };
        if levels.len() < 2 {
            return Err(constant(&name));
        } else if levels.len() > MOST_COLUMNS {
            return Err(FitError::Data(format!(
                "the factor `{name}` has {} levels, and the limit is {MOST_COLUMNS}",
                levels.len()
            )));
        }
        if coded.scope.setting.is_some()
            && let Some(&code) = values[0].iter().find(|code| !levels.contains(code))
        {
            let level = column.label(code);
            return Err(FitError::Data(format!(
                "no row used has the level `{level}` of `{name}`"
            )));
        }
        if has_reference && *part == Part::RandomWithoutIntercept {
            *part = Part::Random;
        } else if has_reference {
            levels.remove(0);
        }
        let is_condition = column.kind.is_logical() && variable.arguments_of("factor").is_none();
        let names = match levels[..] {
            [1.0] if is_condition => vec![name],
            _ => levels
                .iter()
                .map(|&code| format!("{name}.{}", column.label(code)))
                .collect(),
        };
        Ok(Self {
            names,
            values,
            levels: Some(levels),
        })
    }

    fn multiply(&self, choice: usize, product: &mut [f64]) {
        let cells = product.iter_mut();
        match self.levels.as_ref().map(|levels| levels[choice]) {
            Some(level) => cells
                .zip(&self.values[0])
                .for_each(|(cell, &code)| *cell *= f64::from(code == level)),
            None => cells
                .zip(&self.values[choice])
                .for_each(|(cell, value)| *cell *= value),
        }
    }
}
