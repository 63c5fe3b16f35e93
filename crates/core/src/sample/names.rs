//! The names that a fit to a data set would have, without fitting.
//!
//! A fit that failed on these data still has the names found up to its fault.

use super::{
    coding::{ModelMatrix, Part, Source},
    covariates::expand_effects,
    evaluate::Variables,
};
use crate::{Formula, Frame, Name, Terms, formula::Expression};

fn names_of<'a, T>(
    data: &'a Frame,
    variables: impl Iterator<Item = &'a Expression>,
    expand: impl FnOnce(&mut ModelMatrix, Source<'_>) -> Option<T>,
) -> (Vec<String>, Option<T>) {
    let (rows, mut design) = (
        Vec::from_iter(0..data.rows() as u32),
        ModelMatrix::default(),
    );
    let variables = Variables::new(data, variables).ok();
    let outcome = variables.and_then(|all| expand(&mut design, Source::new(&all, &rows)));
    (design.names, outcome)
}

/// `PREFIX.NAME` for each column that `terms` expand to, for [`Method::parameters`](crate::Method::parameters).
pub fn parameter_names(prefix: &str, terms: &Terms, data: &Frame) -> Vec<Name> {
    let (names, _) = names_of(data, terms.variables(), |design, source| {
        design.expand(&terms.0, &mut Part::Fixed, source).ok()
    });
    names
        .iter()
        .map(|name| [prefix, ".", name].concat().into())
        .collect()
}

/// The names of the random effects of every grouping, and how many each independent block has.
pub fn effect_names(formula: &Formula, data: &Frame) -> (Vec<String>, Vec<usize>) {
    let (mut effects, mut blocks) = (Vec::new(), Vec::new());
    for (index, random) in formula.random.iter().enumerate() {
        let prefix = formula.effect_prefix(index);
        if let (names, Some(sizes)) = names_of(data, random.slopes(), |design, source| {
            expand_effects(design, &random.blocks, &prefix, source).ok()
        }) {
            effects.extend(names);
            blocks.extend(sizes);
        }
    }
    (effects, blocks)
}
