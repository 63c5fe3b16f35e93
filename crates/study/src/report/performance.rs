//! The tables of one parameter's performance.

use super::{
    Caption, Part,
    grid::{Grid, ParameterResults},
    percent,
};
use crate::summary::{Measure, Performance, Rejections};
use crate::tabular::{Cell, Field, Table};

pub(super) const PARENTHESES: &str = "Monte Carlo standard errors are in parentheses.";

type Cells = Vec<Field<'static>>;

pub(super) fn tables(grid: &Grid<'_>, parameter: &ParameterResults<'_>) -> Vec<Part> {
    let name = &parameter.label;
    let level = grid.input.settings.level;
    let reference = grid.reference_label();
    let any = |wanted: &dyn Fn(&Performance) -> bool| parameter.cells.values().any(|c| wanted(c));
    let table = |kind: &str, text: String, cells: &dyn Fn(&Performance) -> Cells| {
        let mut table = Table::default();
        let mut is_measured = false;
        for (&(scenario, _), each) in &parameter.cells {
            let mut cells = cells(each);
            is_measured |= cells.iter().any(|cell| matches!(cell.2, Cell::Measured(_)));
            cells.insert(0, grid.method_field(&each.method));
            grid.add_row(&mut table, &grid.scenarios()[scenario], cells);
        }
        let name = format!("{kind}-{}", parameter.slug);
        is_measured.then(|| Part::Table(Caption::new(name, format!("{text} {PARENTHESES}")), table))
    };

    let needs_mean =
        any(&|each| each.get(Measure::Mean).is_some() && each.get(Measure::Bias).is_none());
    let bias = table(
        "bias",
        format!("Bias and precision of the estimates of {name}, from n replications."),
        &|each| {
            vec![
                ("truth", "True", Cell::Number(each.truth, 4)),
                measured_if(needs_mean, each, Measure::Mean),
                measured(each, Measure::Bias),
                measured(each, Measure::EmpiricalSe),
                measured(each, Measure::Rmse),
                count(each, &[Measure::Bias, Measure::Mean]),
            ]
        },
    );
    let coverage = table(
        "coverage",
        format!(
            "The {} intervals and the standard errors of {name}; n replications gave an interval.",
            percent(level)
        ),
        &|each| {
            vec![
                measured(each, Measure::Coverage),
                measured(each, Measure::IntervalWidth),
                measured(each, Measure::ModelSe),
                count(each, &[Measure::Coverage, Measure::IntervalWidth]),
            ]
        },
    );

    let is_compared =
        |each: &Performance| &*each.method != grid.reference() && !parameter.is_test();
    let mut text = Vec::new();
    if any(&|each| each.get(Measure::Power).is_some()) {
        let (null, size) = (
            grid.hypothesis(parameter),
            percent(grid.input.settings.size()),
        );
        text.push(format!("Rejections of {null} at the {size} level."));
    }
    if any(&|each| is_compared(each) && each.get(Measure::Difference).is_some()) {
        text.push(format!(
            "Each method's estimates of {name} are compared with those of {reference} on the same \
             data sets; a positive relative precision is a gain."
        ));
    }
    let comparison = table("comparison", text.join(" "), &|each| {
        let rejections = Rejections::ALL.map(|kind| {
            let [name, heading, _] = kind.names();
            (
                name,
                heading,
                measured_if(each.rejections() == kind, each, Measure::Power).2,
            )
        });
        let others = [Measure::Difference, Measure::RelativePrecision];
        let others = others.map(|measure| measured_if(is_compared(each), each, measure));
        rejections.into_iter().chain(others).collect()
    });

    let estimates = [bias, coverage]
        .into_iter()
        .filter(|_| !parameter.is_test());
    let parts: Vec<_> = estimates.chain([comparison]).flatten().collect();
    match parts.is_empty() {
        true => vec![Part::Paragraph(format!(
            "No fit gave a usable estimate of {name}."
        ))],
        false => parts,
    }
}

fn measured(of: &Performance, measure: Measure) -> Field<'static> {
    measured_if(true, of, measure)
}

fn measured_if(wanted: bool, of: &Performance, measure: Measure) -> Field<'static> {
    let value = of.get(measure).filter(|_| wanted);
    (measure.as_str(), measure.title(), value.into())
}

/// The rows behind the first of `measures` that there is.
fn count(of: &Performance, measures: &[Measure]) -> Field<'static> {
    let found = measures.iter().find_map(|&measure| of.get(measure));
    ("n", "n", Cell::Count(found.map_or(0, |found| found.n)))
}
