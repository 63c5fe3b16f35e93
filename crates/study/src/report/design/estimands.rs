//! The parameters of a study, with their meanings and true values.

use indexmap::IndexSet;

use super::list;
use crate::{
    report::{
        Caption, Origin, Part,
        grid::{Grid, Parameter},
        table::{Cell, Table},
    },
    summary::{Measure, Performance, significant},
};

pub(super) fn parts<'a>(grid: &Grid<'a>) -> Vec<Part<'a>> {
    let is_run = matches!(grid.input.origin, Origin::Run(..));
    let mut table = Table::default();
    for parameter in &grid.parameters {
        let meaning = meaning(parameter.name).filter(|_| is_run);
        table.row(
            None,
            [
                ("parameter", "Parameter", parameter.name.into()),
                (
                    "meaning",
                    "Meaning",
                    meaning.map_or(Cell::Empty, Cell::Text),
                ),
                ("truth", "True values", Cell::Text(true_values(parameter))),
            ],
        );
    }
    if table.is_empty() {
        return vec![Part::Paragraph("No fit gave an estimate.".into())];
    }
    let text = "The estimands. Where a method has no true value, it has no bias or coverage.";
    vec![Part::Table(Caption::new("estimands", text), table)]
}

fn true_values(parameter: &Parameter<'_>) -> String {
    let describe = |each: &&Performance| match each.get(Measure::Bias) {
        _ if !each.truth.is_nan() => Some(significant(each.truth, 6)),
        Some(_) => Some("one for each replication".into()),
        None => None,
    };
    let values: IndexSet<_> = parameter.cells.values().filter_map(describe).collect();
    match values.is_empty() {
        true => "none".into(),
        false => list(values),
    }
}

/// What the results' names for parameters stand for.
fn meaning(parameter: &str) -> Option<String> {
    let (family, rest) = parameter.split_once('.')?;
    let effect = |name: &str| match name {
        "intercept" => "the random intercept".to_owned(),
        _ => format!("the random slope of {name}"),
    };
    Some(match (family, rest.split_once(['.', '@'])) {
        ("beta", _) => format!("Log hazard ratio of {rest}, given the design's other terms"),
        ("var", _) => format!("Variance of {} on the log hazard", effect(rest)),
        ("cov", Some((a, b))) => format!("Covariance of {} and {}", effect(a), effect(b)),
        ("frailty", None) if rest == "var" => "Variance of the frailty, whose mean is 1".into(),
        ("baseline", _) => format!("The baseline hazard's {rest}"),
        ("baselines", Some((stratum, key))) => {
            format!("The baseline hazard's {key} in stratum {stratum}")
        }
        ("gamma", Some((stratum, term))) => {
            format!("Log odds of stratum {stratum} against the first: {term}")
        }
        ("cumhaz", _) => {
            let (stratum, time) = rest.rsplit_once('@')?;
            format!("Cumulative baseline hazard of stratum {stratum} at time {time}")
        }
        _ => return None,
    })
}
