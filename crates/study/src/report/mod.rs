//! From results to a paper: one HTML page, with its figures and tables as files.
//!
//! The tables and most figures need only the summaries. The estimates themselves are read for a
//! few scenarios, so neither time nor the page's size grows with the rest.

mod choices;
mod comparison;
mod design;
mod diagnostics;
mod factors;
mod figure;
mod files;
mod fits;
mod grid;
mod page;
mod performance;
pub mod plots;
mod repeating;
mod sample;

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::{
    Registry, Result,
    study_file::ReportTable,
    summary::{Measure, ScenarioSummary, Series, Settings},
    support::counted,
    tables::Results,
    tabular::Table,
};
use choices::Choices;
use comparison::Comparison;
use figure::Figure;
use grid::{Grid, ParameterResults};
use sample::{Sample, drawn_scenarios};

const RESULTS: &str = "Results";

/// What a report is about.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    /// The page's title.
    pub title: &'a str,
    /// One entry per scenario, in order. Times may be left out.
    pub summaries: &'a [ScenarioSummary],
    /// How the summaries were made.
    pub settings: &'a Settings,
    /// Where the estimates came from.
    pub origin: Origin<'a>,
    /// The scenarios whose estimates are drawn one by one. If empty, the report chooses.
    pub drawn: &'a [u32],
    /// What to show, and under which names.
    pub choices: &'a ReportTable,
    /// Said first and prominently.
    pub warnings: &'a [String],
}

/// Where estimates came from.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// A study that survmc ran, and the registry that describes its kinds of method.
    Run(&'a Results, &'a Registry),
    /// This file, written by any program.
    Table(&'a Path),
}

/// Writes `folder/report.html`, and its figures and tables in `folder/report/`. Returns the
/// page's path. `series` gives the estimates of the scenario with a given number.
pub fn write(
    input: &Input<'_>,
    mut series: impl FnMut(u32) -> Result<Vec<Series>>,
    folder: &Path,
) -> Result<PathBuf> {
    let choices = Choices::new(input)?;
    let summaries = &Vec::from_iter(input.summaries.iter().map(|each| choices.shown(each)));
    let grid = Grid::new(
        Input {
            summaries,
            ..*input
        },
        choices,
    );
    let samples = (drawn_scenarios(&grid)?.into_iter())
        .map(|index| {
            Ok(Sample::new(
                &grid,
                index,
                series(input.summaries[index].scenario)?,
            ))
        })
        .collect::<Result<Vec<_>>>()?;
    let mut results: Vec<_> = (grid.parameters.par_iter())
        .map(|parameter| results(&grid, parameter, &samples))
        .collect();
    let tests = Comparison::of_tests(&grid);
    results
        .extend(tests.map(|tests| Section::new("Tests side by side", main_parts(&grid, &tests))));
    let mut fits = fits::sections(&grid)?;
    fits.extend(diagnostics::section(&grid)?);
    let chapters = [
        Chapter::new("Design", design::sections(&grid)),
        Chapter::new(RESULTS, results),
        Chapter::new("Fits", fits),
        Chapter::new("Repeating the study", repeating::sections(&grid)?),
    ];
    let (html, files) = page::render(input.title, &chapters)?;
    files::save(folder, &html, files)
}

/// A parameter's main figures and tables, and then those for a supplement.
fn results(grid: &Grid<'_>, parameter: &ParameterResults<'_>, samples: &[Sample]) -> Section {
    let measures = grid.choices.measures.iter().flat_map(|&measure| {
        let found = Comparison::of(grid, parameter, measure);
        match measure {
            // With no true value there is no bias, but the methods can still be compared.
            Measure::Bias
                if found.is_empty() && !grid.choices.measures.contains(&Measure::Mean) =>
            {
                Comparison::of(grid, parameter, Measure::Mean)
            }
            _ => found,
        }
    });
    let mut parts: Vec<_> = measures.flat_map(|each| main_parts(grid, &each)).collect();
    parts.extend(performance::tables(grid, parameter));
    parts.extend(plots::of_parameter(grid, parameter, samples));
    Section::new(grid.choices.heading(parameter.name), parts)
}

fn main_parts(grid: &Grid<'_>, comparison: &Comparison) -> Vec<Part> {
    let mut parts = plots::main_figures(grid, comparison);
    parts.push(comparison.wide_table(grid));
    parts
}

struct Chapter {
    title: &'static str,
    sections: Vec<Section>,
}

impl Chapter {
    fn new(title: &'static str, sections: Vec<Section>) -> Self {
        Self { title, sections }
    }
}

struct Section {
    /// Empty if the chapter has no other section.
    title: String,
    parts: Vec<Part>,
}

impl Section {
    fn new(title: &str, parts: Vec<Part>) -> Self {
        let title = title.into();
        Self { title, parts }
    }
}

enum Part {
    Paragraph(String),
    /// Shown prominently.
    Warning(String),
    /// Shown letter for letter.
    Code(String),
    Table(Caption, Table),
    Figure(Caption, Figure),
}

/// What names a table or a figure.
struct Caption {
    /// The name of its files, without an extension.
    name: String,
    text: String,
}

impl Caption {
    fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            text: text.into(),
        }
    }
}

/// `0.95` as `95%`.
fn percent(share: f64) -> String {
    format!("{}%", survmc_core::text::significant(100.0 * share, 6))
}
