//! The method to use when none is named.

use crate::{
    FitError, Formula, Frame, Method, Model,
    formula::RandomEffects,
    methods::{
        cox::Cox,
        marginal::{Quadrature, Saem},
        missing_strata::Sieve,
        parametric::Parametric,
        penalised::Penalised,
    },
    sample::effect_names,
};

/// Quadrature's cost grows as a power of the number of effects.
const MOST_EFFECTS_BY_QUADRATURE: usize = 3;

pub(super) struct Choice {
    pub kind: &'static str,
    pub method: Box<dyn Method>,
    pub reason: String,
}

fn choice<M: Method + Default + 'static>(kind: &'static str, reason: impl Into<String>) -> Choice {
    Choice {
        kind,
        method: Box::new(M::default()),
        reason: reason.into(),
    }
}

impl Choice {
    /// With the user's settings. Those that only `parametric` has, such as `baseline`, choose it
    /// in place of `cox`.
    pub fn configured<E>(
        self,
        configure: impl Fn(&str, Box<dyn Method>) -> Result<Box<dyn Method>, E>,
    ) -> Result<Self, E> {
        let apply = |choice: Self| {
            let method = configure(choice.kind, choice.method)?;
            Ok(Self { method, ..choice })
        };
        let is_cox = self.kind == "cox";
        apply(self).or_else(|fault| match is_cox {
            true => apply(choice::<Parametric>(
                "parametric",
                "the settings are its own",
            ))
            .or(Err(fault)),
            false => Err(fault),
        })
    }
}

pub(super) fn choose(formula: &Formula, data: &Frame) -> Result<Choice, FitError> {
    let complete_case = for_complete_rows(formula, data);
    let unstratified = rows_lacking_only_a_stratum(formula, data);
    if unstratified == 0 {
        return Ok(complete_case);
    }
    let rows = data.rows();
    let reason = format!("the stratum is missing in {unstratified} of {rows} rows");
    match Sieve::default().checked_model(Some(formula), &Model::default()) {
        Ok(_) => Ok(choice::<Sieve>("sieve", reason)),
        Err(_) => Err(FitError::Data(format!(
            "{reason}, and no method handles that together with the rest of this formula; to drop \
             those rows, which can bias the fit, name the method `{}`",
            complete_case.kind
        ))),
    }
}

fn for_complete_rows(formula: &Formula, data: &Frame) -> Choice {
    if formula.random.len() > 1 {
        let effects = |random: &RandomEffects| {
            let alone = Formula {
                random: vec![random.clone()],
                ..formula.clone()
            };
            effect_names(&alone, data).0.len()
        };
        return match formula.random.iter().map(effects).min() {
            Some(..=Quadrature::MOST_EFFECTS) => {
                choice::<Quadrature>("quadrature", "the formula has several groupings")
            }
            _ => choice::<Penalised>(
                "penalised",
                "every grouping has too many effects for quadrature",
            ),
        };
    }
    match effect_names(formula, data).0.len() {
        0 => choice::<Cox>("cox", "the formula has no random effects"),
        count @ ..=MOST_EFFECTS_BY_QUADRATURE => {
            let effects = crate::text::counted(count, "random effect");
            choice::<Quadrature>("quadrature", format!("each cluster has {effects}"))
        }
        count => choice::<Saem>(
            "saem",
            format!("{count} random effects per cluster make quadrature slow or impossible"),
        ),
    }
}

pub(super) fn rows_lacking_only_a_stratum(formula: &Formula, data: &Frame) -> usize {
    let others = Formula {
        strata: Vec::new(),
        ..formula.clone()
    };
    let others: Vec<&[f64]> = others
        .columns()
        .iter()
        .filter_map(|name| data.values(name))
        .collect();
    let strata: Vec<&[f64]> = formula
        .strata
        .iter()
        .flat_map(|stratum| stratum.columns())
        .filter_map(|name| data.values(name))
        .collect();
    let lacks = |columns: &[&[f64]], row: usize| columns.iter().any(|values| values[row].is_nan());
    (0..data.rows())
        .filter(|&row| lacks(&strata, row) && !lacks(&others, row))
        .count()
}
