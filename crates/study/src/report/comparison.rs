//! One measure of several methods over the scenarios: what a paper's own tables and figures show.

use survmc_core::Parameter;

use super::{
    Caption, Part,
    choices::without_article,
    grid::{Grid, ParameterResults},
    percent,
    performance::PARENTHESES,
};
use crate::{
    summary::{Measure, Performance, Rejections, Value},
    tabular::{Cell, Table},
};

/// More tests than this are not put side by side unasked.
const MOST_TESTS: usize = 21;

pub(super) struct Comparison {
    pub measure: Measure,
    /// Stand for the measure and the parameter in the names of files.
    pub slugs: [String; 2],
    /// Such as `Bias of beta.x`.
    pub title: String,
    /// What a caption says after the title; it ends in a full stop.
    pub detail: String,
    /// The value of a perfect method, or the nominal level.
    pub target: Option<f64>,
    pub lines: Vec<Line>,
    /// The positions of the scenarios in which some line has a value.
    pub scenarios: Vec<usize>,
    /// For each scenario, the parameters whose null hypothesis holds, if the title leaves it open.
    true_nulls: Vec<String>,
}

/// One method's values for one parameter.
pub(super) struct Line {
    /// Its column in CSV.
    name: String,
    pub label: String,
    /// The method's position, which gives the colour.
    pub method: usize,
    /// Gives the dashes and the symbol.
    pub style: usize,
    /// By position of scenario.
    pub values: Vec<Option<Value>>,
}

impl Comparison {
    /// Nothing if no method has the measure. Rejections come apart by what they are called.
    pub fn of(grid: &Grid<'_>, parameter: &ParameterResults<'_>, measure: Measure) -> Vec<Self> {
        let one = |[name, title]: [&str; 2], is_wanted: &dyn Fn(&Performance) -> bool| {
            let slugs = [name.replace('_', "-"), parameter.slug.clone()];
            let joint = if measure == Measure::Power {
                "for"
            } else {
                "of"
            };
            let title = format!("{title} {joint} {}", parameter.label);
            Self::new(
                grid,
                measure,
                slugs,
                title,
                lines(grid, parameter, measure, is_wanted),
            )
        };
        let of_kind = |kind: Rejections| {
            let [name, title, _] = kind.names();
            let mut found = one([name, title], &|each| each.rejections() == kind)?;
            found.detail = format!(
                ": rejections of {}{}",
                grid.hypothesis(parameter),
                found.detail
            );
            Some(found)
        };
        match measure {
            Measure::Power => Rejections::ALL.into_iter().filter_map(of_kind).collect(),
            _ if parameter.is_test() && measure != Measure::Convergence => Vec::new(),
            _ => Vec::from_iter(one([measure.as_str(), measure.title()], &|_| true)),
        }
    }

    /// The tests of several parameters side by side: those that `[report]` lists, or else those
    /// that ask about one term in different ways, or else those of all effects.
    pub fn of_tests(grid: &Grid<'_>) -> Option<Self> {
        let tested = grid.parameters.iter();
        let mut tested =
            Vec::from_iter(tested.filter(|at| !at.methods_with(Measure::Power).is_empty()));
        if grid.input.choices.parameters.is_empty() {
            tested.retain(|each| term(each.name).is_some());
            let terms: Vec<_> = tested.iter().map(|each| term(each.name)).collect();
            let is_shared = |name| terms.iter().filter(|at| **at == term(name)).count() > 1;
            if tested.iter().any(|each| is_shared(each.name)) {
                tested.retain(|each| is_shared(each.name) || term(each.name) == Some(""));
            }
        }
        let mut all: Vec<Line> = Vec::new();
        for parameter in tested.iter().filter(|_| tested.len() > 1) {
            for line in lines(grid, parameter, Measure::Power, &|_| true) {
                all.push(Line {
                    name: format!("{} {}", line.name, parameter.name),
                    label: format!("{}, {}", line.label, without_article(&parameter.label)),
                    ..line
                });
            }
        }
        if all.len() > MOST_TESTS && grid.input.choices.parameters.is_empty() {
            return None;
        }
        all.sort_by_key(|line| line.method);
        (all.iter_mut().zip(0..)).for_each(|(line, style)| line.style = style);
        let kind = Rejections::common(tested.iter().flat_map(|each| each.cells.values().copied()));
        let (slugs, title) = (["rejections".into(), "all-tests".into()], kind.names()[1]);
        let mut found = Self::new(grid, Measure::Power, slugs, title.into(), all)?;
        found.detail.insert_str(0, " of each test");
        for scenario in (0..grid.scenarios().len()).filter(|_| kind == Rejections::Rate) {
            let holds = |each: &&&ParameterResults<'_>| {
                let mut cells =
                    (0..grid.method_count()).filter_map(|at| each.cells.get(&(scenario, at)));
                cells.any(|cell| cell.truth_is_null)
            };
            let names = tested.iter().filter(holds).map(|each| &*each.label);
            found.true_nulls.push(Vec::from_iter(names).join(", "));
        }
        Some(found)
    }

    fn new(
        grid: &Grid<'_>,
        measure: Measure,
        slugs: [String; 2],
        title: String,
        lines: Vec<Line>,
    ) -> Option<Self> {
        let settings = grid.input.settings;
        let (target, detail) = match measure {
            Measure::Coverage | Measure::BiasEliminatedCoverage => (
                Some(settings.level),
                format!(" by {} intervals.", percent(settings.level)),
            ),
            Measure::Power => (
                Some(settings.size()),
                format!(" at the {} level.", percent(settings.size())),
            ),
            Measure::Difference | Measure::RelativePrecision => {
                (Some(0.0), format!(", against {}.", grid.reference_label()))
            }
            Measure::Mean | Measure::Median => (None, ".".into()),
            _ => ((measure.range().0 < 0.0).then_some(0.0), ".".into()),
        };
        let has_value = |&at: &usize| lines.iter().any(|line| line.values[at].is_some());
        let scenarios: Vec<_> = (0..grid.scenarios().len()).filter(has_value).collect();
        (!lines.is_empty()).then_some(Self {
            measure,
            slugs,
            title,
            detail,
            target,
            lines,
            scenarios,
            true_nulls: Vec::new(),
        })
    }

    /// Every value.
    pub fn values(&self) -> impl Iterator<Item = Value> {
        self.lines
            .iter()
            .flat_map(|line| line.values.iter().flatten().copied())
    }

    /// Scenarios down, methods across.
    pub fn wide_table(&self, grid: &Grid<'_>) -> Part {
        let mut table = Table::default().rounded_alike();
        for &index in &self.scenarios {
            let mut fields = grid.keys(&grid.scenarios()[index], true);
            // The levels say which scenario it is.
            fields[0].1 = "";
            let true_nulls = self.true_nulls.get(index).map_or("", String::as_str);
            fields.push(("true_nulls", "Null holds for", true_nulls.into()));
            let cells = self.lines.iter();
            fields.extend(
                cells.map(|line| (&*line.name, &*line.label, Cell::from(line.values[index]))),
            );
            table.record(fields);
        }
        let name = format!("wide-{}", self.slugs.join("-"));
        let text = format!("{}{} {PARENTHESES}", self.title, self.detail);
        Part::Table(Caption::new(name, text), table)
    }
}

/// The term whose effect a parameter measures; empty if a user's name does not say.
fn term(parameter: &str) -> Option<&str> {
    match Parameter::parse(parameter) {
        Parameter::Coefficient(term) | Parameter::Test(term) => Some(term),
        Parameter::Marginal(estimand) => estimand.contrast,
        Parameter::Other(_) => Some(""),
        _ => None,
    }
}

fn lines(
    grid: &Grid<'_>,
    parameter: &ParameterResults<'_>,
    measure: Measure,
    is_wanted: &dyn Fn(&Performance) -> bool,
) -> Vec<Line> {
    let lines = grid
        .choices
        .methods
        .iter()
        .enumerate()
        .map(|(method, (name, label))| {
            let value = |scenario| {
                let cell = parameter.cells.get(&(scenario, method));
                cell.filter(|cell| is_wanted(cell))?.get(measure)
            };
            Line {
                name: (*name).into(),
                label: label.clone(),
                method,
                style: method,
                values: (0..grid.scenarios().len()).map(value).collect(),
            }
        });
    lines
        .filter(|line| line.values.iter().any(Option::is_some))
        .collect()
}
