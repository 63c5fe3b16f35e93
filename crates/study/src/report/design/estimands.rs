//! The parameters of a study, with their meanings and true values.

use indexmap::IndexSet;
use survmc_core::{
    CurveSummary, Estimand,
    Parameter::{self, *},
    text::list,
};

use crate::tabular::{Cell, Table};
use crate::{
    report::{
        Caption, Origin, Part,
        grid::{Grid, ParameterResults},
    },
    summary::{Measure, Performance, significant},
};

pub(super) fn parts(grid: &Grid<'_>) -> Vec<Part> {
    let is_run = matches!(grid.input.origin, Origin::Run(..));
    let mut table = Table::default();
    for parameter in &grid.parameters {
        let meaning = meaning(parameter.name).filter(|_| is_run);
        table.record([
            ("parameter", "Parameter", parameter.name.into()),
            (
                "label",
                "Shown as",
                if parameter.label == parameter.name {
                    ""
                } else {
                    &parameter.label
                }
                .into(),
            ),
            (
                "meaning",
                "Meaning",
                meaning.map_or(Cell::Empty, Cell::Text),
            ),
            ("truth", "True values", Cell::Text(true_values(parameter))),
        ]);
    }
    if table.is_empty() {
        return vec![Part::Paragraph("No fit gave an estimate.".into())];
    }
    let text = "The estimands. Where a method has no true value, it has no bias or coverage.";
    let nuisance = &grid.choices.nuisance;
    let left_out = (!nuisance.is_empty()).then(|| {
        Part::Paragraph(format!(
            "Nuisance parameters are in the summary but not shown here: {}.",
            list(nuisance)
        ))
    });
    let table = Part::Table(Caption::new("estimands", text), table);
    [table].into_iter().chain(left_out).collect()
}

fn true_values(parameter: &ParameterResults<'_>) -> String {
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
    let effect = |name: &str| match name {
        "intercept" => "the random intercept".to_owned(),
        _ => format!("the random slope of {name}"),
    };
    let of =
        |stratum: Option<&str>| stratum.map_or(String::new(), |it| format!(" in stratum {it}"));
    Some(match Parameter::parse(parameter) {
        Coefficient(term) => format!("Log hazard ratio of {term}, given the design's other terms"),
        Variance(name) => format!("Variance of {} on the log hazard", effect(name)),
        Covariance(a, b) => format!("Covariance of {} and {}", effect(a), effect(b)),
        FrailtyVariance => "Variance of the frailty, whose mean is 1".into(),
        Baseline { stratum, key } => format!("The baseline hazard's {key}{}", of(stratum)),
        Membership { stratum, term } => {
            format!("Log odds of stratum {stratum} against the first: {term}")
        }
        CumulativeHazard { stratum, time } => {
            format!("Cumulative baseline hazard{} at time {time}", of(stratum))
        }
        Marginal(Estimand {
            summary,
            contrast,
            time,
        }) => {
            let what = match summary {
                CurveSummary::Survival => format!("survival at time {time}"),
                CurveSummary::RestrictedMean => format!("mean survival restricted to time {time}"),
            };
            match contrast {
                Some(term) => format!("Difference that {term} makes to the population's {what}"),
                None => format!("The population's {what}"),
            }
        }
        NewCluster(term) => {
            format!("Log hazard ratio of {term} in a cluster that is not in the data")
        }
        Test(term) => format!("Test of whether {term} has any effect"),
        Other(_) => return None,
    })
}
