//! The study in words: aims, data generation, estimands, methods and performance measures.

mod estimands;
mod methods;

use std::collections::BTreeSet;

use survmc_core::text::list;

use super::{Caption, Origin, Part, Section, counted, grid::Grid, percent};
use crate::tabular::{Cell, Table};
use crate::{plan::LevelKind, support::from_to, tables::Results};

pub(super) fn sections(grid: &Grid<'_>) -> Vec<Section> {
    vec![
        Section::new("Aims", aims(grid)),
        Section::new("Data generation", generation(grid)),
        Section::new("Estimands", estimands::parts(grid)),
        Section::new("Methods", methods::parts(grid)),
        Section::new("Performance measures", measures(grid)),
    ]
}

fn aims(grid: &Grid<'_>) -> Vec<Part> {
    let mut parts = Vec::from_iter(grid.input.warnings.iter().cloned().map(Part::Warning));
    if let Origin::Run(results, _) = grid.input.origin {
        let records = results.tables.scenarios.iter();
        let done: u64 = records
            .clone()
            .map(|each| u64::from(each.replications))
            .sum();
        let wanted: u64 = records.map(|each| u64::from(each.wanted)).sum();
        if !results.is_complete() {
            parts.push(Part::Warning(format!(
                "These results are partial: they hold {done} of the study's {wanted} replications."
            )));
        }
        parts.extend(results.outline().aims.clone().map(Part::Paragraph));
    }
    let parameters = grid.parameters.iter().map(|parameter| &parameter.label);
    parts.push(Part::Paragraph(format!(
        "The study measures how well {} {} {} in {}.",
        list(grid.choices.methods.values()),
        if grid.method_count() == 1 {
            "estimates"
        } else {
            "estimate"
        },
        if grid.parameters.is_empty() {
            "its parameters".into()
        } else {
            list(parameters)
        },
        counted(grid.scenarios().len() as u64, "scenario"),
    )));
    parts
}

fn generation(grid: &Grid<'_>) -> Vec<Part> {
    let mut text = Vec::new();
    let results = match grid.input.origin {
        Origin::Run(results, _) => Some(results),
        Origin::Table(path) => {
            let name = path.file_name().unwrap_or_default().display();
            text.push(format!(
                "The estimates were read from {name}, which does not say how the data arose."
            ));
            None
        }
    };
    if let Some(first) = results.and_then(|results| results.outline().scenarios.first()) {
        let opening = if grid.scenarios().len() > 1 {
            "Scenario 1 is as follows. "
        } else {
            ""
        };
        text.extend(
            (!first.description.is_empty()).then(|| format!("{opening}{}", first.description)),
        );
    }
    if !grid.factors.is_empty() {
        let factors = grid.factors.iter();
        let levels = factors.clone().map(|(key, levels)| {
            let levels = levels.iter().map(|level| grid.choices.level(key, level));
            format!("{} ({})", grid.choices.label(key), list(levels))
        });
        let crossed = factors
            .map(|(_, levels)| levels.len())
            .try_fold(1, usize::checked_mul);
        let is_factorial = grid.factors.len() > 1 && crossed == Some(grid.scenarios().len());
        let ending = if is_factorial {
            ", in every combination"
        } else {
            ""
        };
        text.push(format!("The scenarios differ in {}{ending}.", list(levels)));
    }
    text.extend(results.map(sampling));
    let mut parts: Vec<_> = text.into_iter().map(Part::Paragraph).collect();
    if results.is_some() || !grid.factors.is_empty() {
        parts.push(scenario_table(grid, results));
    }
    parts.extend(results.and_then(differences));
    parts
}

/// Says what labels such as `gamma` stand for. Levels that are numbers explain themselves.
fn differences(results: &Results) -> Option<Part> {
    fn sentences(text: &str) -> impl Iterator<Item = &str> {
        text.split_inclusive(". ").map(str::trim_end)
    }
    let study = results.outline();
    study
        .varied
        .iter()
        .find(|key| key.kind == LevelKind::Text)?;
    let (first, others) = study.scenarios.split_first()?;
    let mut table = Table::default();
    for scenario in others
        .iter()
        .filter(|each| each.description != first.description)
    {
        let is_new = |own: &&str| sentences(&first.description).all(|old| old != *own);
        let mut text = Vec::from_iter(sentences(&scenario.description).filter(is_new)).join(" ");
        if text.is_empty() {
            text.clone_from(&scenario.description);
        }
        let number = ("scenario", "Scenario", Cell::Count(scenario.number as u64));
        table.record([number, ("difference", "Description", Cell::Text(text))]);
    }
    let text = "How the other scenarios differ from the first.";
    (!table.is_empty()).then(|| Part::Table(Caption::new("scenario-differences", text), table))
}

/// How many data sets there are, what they share, and how much of them is censored.
fn sampling(results: &Results) -> String {
    let (study, records) = (results.outline(), &results.tables.scenarios);
    let replications = records.iter().map(|each| each.replications.into());
    let mut text = format!(
        "Replications of each scenario: {}. The methods were fitted to the same data sets.",
        from_to(replications, |count| count.to_string()).unwrap_or_default(),
    );
    if study.precision.is_some() {
        text += " A scenario stopped once its Monte Carlo errors were as small as the study asks.";
    }
    if !study.common_random_numbers.is_empty() {
        let keys = list(&study.common_random_numbers);
        text += &format!(" Scenarios that differ only in {keys} share their random numbers.");
    }
    let censored = records
        .iter()
        .filter_map(|each| each.data.get("share_censored"));
    let show = |share: f64| format!("{:.1}%", 100.0 * share);
    if let Some(shares) = from_to(censored.copied(), show) {
        text += &format!(" On average {shares} of a data set's times were censored.");
    }
    text
}

fn scenario_table(grid: &Grid<'_>, results: Option<&Results>) -> Part {
    let records = results.map_or(&[][..], |results| &results.tables.scenarios);
    let diagnostics: BTreeSet<_> = records.iter().flat_map(|each| each.data.keys()).collect();
    let headings: Vec<_> = diagnostics.iter().map(|name| heading(name)).collect();
    let mut table = Table::default();
    for (index, scenario) in grid.scenarios().iter().enumerate() {
        let mut cells = grid.keys(scenario, true);
        if let Some(record) = records.get(index) {
            let count = Cell::Count(record.replications.into());
            cells.push(("replications", "Replications", count));
            for (name, heading) in diagnostics.iter().zip(&headings) {
                let mean = record.data.get(*name).copied().unwrap_or(f64::NAN);
                cells.push((
                    name,
                    heading,
                    Cell::Number(mean, if mean < 100.0 { 3 } else { 5 }),
                ));
            }
        }
        table.record(cells);
    }
    let text = match diagnostics.is_empty() {
        true => "The scenarios.",
        false => "The scenarios, with the means observed over their data sets.",
    };
    Part::Table(Caption::new("scenarios", text), table)
}

/// `share_censored` as `Share censored`.
pub(super) fn heading(name: &str) -> String {
    let mut heading = name.replace('_', " ");
    if let Some(first) = heading.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    heading
}

fn measures(grid: &Grid<'_>) -> Vec<Part> {
    let settings = grid.input.settings;
    let definitions = format!(
        "Bias is the mean of the estimate minus the true value. The empirical SE is the standard \
         deviation of the estimates, RMSE the root mean squared error and MAE the mean absolute \
         error. The model SE is the root \
         mean square of the method's own standard errors, and should be near the empirical SE. \
         Coverage is the share of {} intervals that hold the true value. The \
         rejection rate is the share of tests that reject at the {} level: the type I error where \
         the null hypothesis holds, and the power where it does not. Relative precision is the reference method's variance over the method's, minus 1.",
        percent(settings.level),
        percent(settings.size()),
    );
    let rows = match settings.complete_replications {
        true => "A replication counts only if every method gave a usable estimate in it.",
        false => "A fit with no usable estimate is left out of its own method's measures.",
    };
    let errors = format!(
        "Measures follow Morris, White and Crowther (2019, Statistics in Medicine), with Monte \
         Carlo standard errors that do not assume normal estimates. Shares and relative measures \
         are fractions. {rows}"
    );
    vec![Part::Paragraph(definitions), Part::Paragraph(errors)]
}
