//! The design as it would be with everyone in one arm, for standardisation.

use super::{
    Covariates, Grouping, Sample,
    coding::{ModelMatrix, Part, Source, levels_in},
    covariates::expand_effects,
    evaluate::{Scope, Variables},
    response::sum_offsets,
};
use crate::{FitError, Frame, Model, formula::Expression};

/// Two values of one column to compare.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Contrast<'a> {
    /// The column.
    pub column: &'a str,
    /// The control's value, then the other, as the column holds them.
    pub values: [f64; 2],
}

/// The variables that act on the hazard.
fn predictors(model: &Model) -> impl Iterator<Item = &Expression> {
    let formula = &model.formula;
    let slopes = formula.random.iter().flat_map(|random| random.slopes());
    (formula.fixed.variables().chain(slopes))
        .chain(&formula.offsets)
        .chain(&formula.strata)
}

impl<'a> Contrast<'a> {
    /// Reads `arm`, for 1 against 0 or the second of two levels against the first, or `arm.LEVEL`,
    /// for that level against the model's reference among `rows`. `None` if the model's hazard
    /// does not depend on such a column.
    pub fn resolve(
        text: &str,
        model: &'a Model,
        data: &Frame,
        rows: &[u32],
    ) -> Result<Option<Self>, FitError> {
        let level_of = |column: &str| match text.strip_prefix(column)? {
            "" => Some(None),
            rest => rest.strip_prefix('.').map(Some),
        };
        let columns = predictors(model).flat_map(Expression::columns);
        let named = columns.filter_map(|column| Some((column, level_of(column)?)));
        let Some((column, level)) = named.max_by_key(|(column, _)| column.len()) else {
            return Ok(None);
        };
        let stored = super::column(data, column)?;
        if level.is_none() && (stored.kind.labels().is_none() || stored.kind.is_logical()) {
            return Ok(Some(Self {
                column,
                values: [0.0, 1.0],
            }));
        }
        let plain = Expression::from(column);
        let variable = predictors(model).find(|variable| variable.named_after() == Some(column));
        let variable = variable.unwrap_or(&plain);
        let variables = Variables::new(data, [variable])?;
        let factor = variables.column(variable)?;
        let levels = levels_in(factor, rows);
        let chosen = match level {
            None if levels.len() == 2 => Some(1),
            None => None,
            Some(level) => (1..levels.len()).find(|&at| factor.label(levels[at]) == level),
        };
        let Some(chosen) = chosen else {
            let names = levels.iter().skip(1).take(20);
            let names: Vec<_> = names
                .map(|&at| format!("`{column}.{}`", factor.label(at)))
                .collect();
            return Err(FitError::Data(match names.is_empty() {
                true => format!("`{column}` has only one level in the rows used"),
                false => format!(
                    "`{text}` is no contrast in the data, which have {}",
                    names.join(", ")
                ),
            }));
        };
        let value = |at: usize| {
            let row = rows
                .iter()
                .find(|&&row| factor.values[row as usize] == levels[at]);
            row.map_or(f64::NAN, |&row| stored.values[row as usize])
        };
        Ok(Some(Self {
            column,
            values: [0, chosen].map(value),
        }))
    }
}

/// A [`Sample`]'s rows with one column set for everyone, in its own columns, units and codes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counterfactual {
    /// The columns of [`Sample::fixed`].
    pub fixed: Vec<Vec<f64>>,
    /// The columns of [`Sample::effects`], then those of [`Sample::further_terms`].
    pub effects: Vec<Vec<f64>>,
    /// In place of [`Sample::offset`].
    pub offset: Vec<f64>,
    /// The codes of [`Sample::strata`].
    pub strata: Vec<u32>,
}

impl Sample {
    /// The rows in each arm of a [`Contrast`], the control first. Knots, centres and levels stay
    /// as they were fitted. `model` and `data` are those that were loaded.
    pub fn arms(
        &self,
        model: &Model,
        data: &Frame,
        contrast: &str,
    ) -> Result<Option<[Counterfactual; 2]>, FitError> {
        let Some(Contrast { column, values }) =
            Contrast::resolve(contrast, model, data, &self.rows)?
        else {
            return Ok(None);
        };
        let observed = Variables::new(data, predictors(model))?;
        let [control, other] = values.map(|value| {
            let setting = Some((column, value));
            let coded = Variables::new(Scope { data, setting }, predictors(model))?;
            coded.check_computed(&self.rows)?;
            self.counterfactual(
                model,
                Source {
                    coded: &coded,
                    ..Source::new(&observed, &self.rows)
                },
            )
        });
        Ok(Some([control?, other?]))
    }

    fn counterfactual(
        &self,
        model: &Model,
        source: Source<'_>,
    ) -> Result<Counterfactual, FitError> {
        let formula = &model.formula;
        let mut fixed = ModelMatrix::default();
        fixed.expand(&formula.fixed.0, &mut Part::Fixed, source)?;
        if fixed.names.len() > self.fixed.len() {
            let mut observed = ModelMatrix::default();
            observed.expand(
                &formula.fixed.0,
                &mut Part::Fixed,
                Source::new(source.observed, source.rows),
            )?;
            let is_needed = |&at: &usize| {
                !self.fixed.names.contains(&fixed.names[at])
                    && fixed.columns[at] != observed.columns[at]
            };
            if let Some(at) = (0..fixed.names.len()).find(is_needed) {
                return Err(FitError::Data(format!(
                    "it needs the coefficient of `{}`, which has no finite estimate",
                    fixed.names[at]
                )));
            }
        }
        let mut effects = Vec::new();
        let further = self.further_terms.iter().map(|term| &term.effects);
        for (index, fitted) in
            (0..formula.random.len()).zip([&self.effects].into_iter().chain(further))
        {
            let (mut design, prefix) = (ModelMatrix::default(), formula.effect_prefix(index));
            expand_effects(&mut design, &formula.random[index].blocks, &prefix, source)?;
            effects.extend(in_units_of(fitted, design));
        }
        // The sample's offset may also hold the terms of infinite coefficients.
        let (mut offset, mut set, mut observed) = (self.offset.clone(), Vec::new(), Vec::new());
        sum_offsets(&formula.offsets, source.coded, &self.rows, &mut set)?;
        sum_offsets(&formula.offsets, source.observed, &self.rows, &mut observed)?;
        for ((offset, set), observed) in offset.iter_mut().zip(set).zip(observed) {
            *offset += set - observed;
        }
        Ok(Counterfactual {
            fixed: in_units_of(&self.fixed, fixed),
            effects,
            offset,
            strata: self.strata_in(&formula.strata, source.coded)?,
        })
    }

    fn strata_in(
        &self,
        strata: &[Expression],
        coded: &Variables<'_>,
    ) -> Result<Vec<u32>, FitError> {
        let Scope { data, setting } = coded.scope;
        let mut columns = strata.iter().flat_map(Expression::columns);
        if !columns.any(|name| setting.is_some_and(|(set, _)| set == name)) {
            return Ok(self.strata.codes.clone());
        }
        let mut moved = Grouping::default();
        moved.group(strata, coded, &self.rows)?;
        let fitted = indexmap::IndexSet::<String>::from_iter(self.strata.labels(data));
        let code = |label: String| {
            let lacking =
                || FitError::Data(format!("it needs the stratum {label}, which has no row"));
            fitted
                .get_index_of(&label)
                .map(|code| code as u32)
                .ok_or_else(lacking)
        };
        let codes = moved
            .labels(data)
            .into_iter()
            .map(code)
            .collect::<Result<Vec<_>, _>>()?;
        let recode = |&own: &u32| {
            codes
                .get(own as usize)
                .copied()
                .unwrap_or(Grouping::MISSING)
        };
        Ok(moved.codes.iter().map(recode).collect())
    }
}

/// The columns of `design` that `fitted` has, centred and scaled as there.
fn in_units_of(fitted: &Covariates, design: ModelMatrix) -> Vec<Vec<f64>> {
    let columns = design.names.iter().zip(design.columns);
    let kept = columns.filter(|(name, _)| fitted.names.contains(name));
    let units = fitted.centres.iter().zip(&fitted.scales);
    let convert = |((_, mut values), (centre, scale)): ((_, Vec<f64>), (&f64, &f64))| {
        let reciprocal = 1.0 / scale;
        values
            .iter_mut()
            .for_each(|value| *value = (*value - centre) * reciprocal);
        values
    };
    kept.zip(units).map(convert).collect()
}
