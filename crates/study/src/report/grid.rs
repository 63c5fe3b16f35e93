//! The summaries arranged by parameter, scenario and method, as tables and figures read them.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};
use survmc_core::{Alternative, Parameter};

use super::{Input, Origin, choices::Choices};
use crate::{
    summary::{self, Measure, Performance, ScenarioSummary, Value},
    tabular::{Cell, Field, Table},
};

pub(super) struct Grid<'a> {
    /// With the summaries of only the methods and parameters that are shown.
    pub input: Input<'a>,
    pub choices: Choices<'a>,
    pub parameters: Vec<ParameterResults<'a>>,
    /// The levels of each varied key, in order of first appearance.
    pub factors: IndexMap<&'a str, IndexSet<&'a str>>,
    /// The names of their columns in CSV.
    columns: Vec<String>,
}

/// A parameter, with every method's performance on it.
pub(super) struct ParameterResults<'a> {
    pub name: &'a str,
    pub label: String,
    /// Stands for the parameter in the names of files.
    pub slug: String,
    /// By position of scenario and of method, in that order.
    pub cells: IndexMap<(usize, usize), &'a Performance>,
}

impl ParameterResults<'_> {
    /// Whether it is a test statistic, of which only the rejections mean anything.
    pub fn is_test(&self) -> bool {
        matches!(Parameter::parse(self.name), Parameter::Test(_))
    }

    pub fn get(&self, scenario: usize, method: usize, measure: Measure) -> Option<Value> {
        self.cells.get(&(scenario, method))?.get(measure)
    }

    /// The methods that have `measure` in some scenario.
    pub fn methods_with(&self, measure: Measure) -> Vec<usize> {
        let cells = self.cells.iter();
        let found = cells.filter(|(_, cell)| cell.get(measure).is_some());
        let methods: BTreeSet<_> = found.map(|(key, _)| key.1).collect();
        methods.into_iter().collect()
    }
}

impl<'a> Grid<'a> {
    pub fn new(input: Input<'a>, choices: Choices<'a>) -> Self {
        let factors = summary::varied_levels(input.summaries);
        let mut parameters: IndexMap<&str, IndexMap<_, _>> = (choices
            .parameters
            .iter()
            .map(|name| (*name, IndexMap::new())))
        .collect();
        for (index, scenario) in input.summaries.iter().enumerate() {
            for each in &scenario.performance {
                let method = choices.methods.get_index_of(&*each.method);
                parameters[&*each.parameter].extend(method.map(|method| ((index, method), each)));
            }
        }
        parameters.retain(|_, cells| !cells.is_empty());
        let mut slugs = IndexSet::new();
        let parameter = |(name, mut cells): (&'a str, IndexMap<_, _>)| {
            cells.sort_keys();
            let (label, slug) = (choices.label(name).into(), unique_slug(name, &mut slugs));
            ParameterResults {
                name,
                label,
                slug,
                cells,
            }
        };
        Self {
            input,
            parameters: parameters.into_iter().map(parameter).collect(),
            columns: factors.keys().map(|key| format!("design.{key}")).collect(),
            factors,
            choices,
        }
    }

    pub fn scenarios(&self) -> &'a [ScenarioSummary] {
        self.input.summaries
    }

    pub fn method_count(&self) -> usize {
        self.choices.methods.len()
    }

    /// The name and the label of the method at a position.
    pub fn method(&self, index: usize) -> (&'a str, &str) {
        let (name, label) = (self.choices.methods.get_index(index)).expect("a method's position");
        (name, label)
    }

    /// The column of a shown method.
    pub fn method_field(&self, name: &str) -> Field<'static> {
        let label = self.choices.methods[name].clone();
        ("method", "Method", Cell::Labelled(name.into(), label))
    }

    /// The method that others are compared with, which may not be shown.
    pub fn reference(&self) -> &'a str {
        let first = self.choices.methods.keys().next().copied();
        (self.input.settings.reference.as_deref().or(first)).unwrap_or_default()
    }

    pub fn reference_label(&self) -> String {
        let name = self.reference();
        let table = match self.input.origin {
            Origin::Run(results, _) => {
                let study = results.outline();
                (study.method_index(name)).map_or(name, |index| &study.methods[index].table)
            }
            Origin::Table(_) => name,
        };
        self.choices.method_label(name, table)
    }

    /// The null hypothesis of a parameter's tests, such as `beta.x ≥ 0`.
    pub fn hypothesis(&self, parameter: &ParameterResults<'_>) -> String {
        let settings = self.input.settings;
        let (sign, sides) = match settings.alternatives.get(parameter.name) {
            None => ('=', ""),
            Some(Alternative::Less) => ('≥', " in favour of fewer events"),
            Some(Alternative::Greater) => ('≤', " in favour of more events"),
        };
        match parameter.is_test() {
            true => format!("no effect{sides}"),
            false => format!(
                "{} {sign} {}",
                parameter.label,
                settings.null(parameter.name)
            ),
        }
    }

    /// `2: clusters = 37, var.x = 0.8`, or nothing if there is no other scenario.
    pub fn label(&self, scenario: &ScenarioSummary) -> String {
        let levels = (scenario.levels.iter()).map(|(key, level)| {
            [self.choices.heading(key), &self.choices.level(key, level)].join(" = ")
        });
        match self.scenarios().len() {
            1 => String::new(),
            _ => format!(
                "{}: {}",
                scenario.scenario,
                Vec::from_iter(levels).join(", ")
            ),
        }
    }

    /// A scenario's number and levels, as columns for people too or for CSV alone.
    pub fn keys(&self, scenario: &ScenarioSummary, are_shown: bool) -> Vec<Field<'_>> {
        let shown = |heading| if are_shown { heading } else { "" };
        let number = Cell::Count(scenario.scenario.into());
        let levels = self.factors.keys().zip(&self.columns).map(|(key, name)| {
            let cell = match scenario.level(key) {
                "" => Cell::Empty,
                level => Cell::Labelled(level.into(), self.choices.level(key, level).into()),
            };
            (&**name, shown(self.choices.heading(key)), cell)
        });
        [("scenario", shown("Scenario"), number)]
            .into_iter()
            .chain(levels)
            .collect()
    }

    /// Adds a row to `table` under its scenario.
    pub fn add_row<'n>(
        &'n self,
        table: &mut Table,
        scenario: &ScenarioSummary,
        fields: impl IntoIterator<Item = Field<'n>>,
    ) {
        let fields = self.keys(scenario, false).into_iter().chain(fields);
        table.under(self.label(scenario)).record(fields);
    }
}

/// Lower-case letters, digits and hyphens, which every file system and LaTeX accept.
pub(super) fn slug(name: &str) -> String {
    let words = name.split(|letter: char| !letter.is_ascii_alphanumeric());
    let mut stem = words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("-");
    stem.truncate(60);
    stem.to_ascii_lowercase()
}

fn unique_slug(name: &str, taken: &mut IndexSet<String>) -> String {
    let stem = slug(name);
    let mut slug = stem.clone();
    let mut number = taken.len();
    while slug.is_empty() || !taken.insert(slug.clone()) {
        number += 1;
        slug = format!("{stem}-{number}").trim_start_matches('-').into();
    }
    slug
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_parameter_gets_its_own_safe_file_name() {
        let mut taken = IndexSet::new();
        let names = ["beta.x", "beta.X", "../../etc", "β", "cumhaz.2@0.5", "γ"];
        assert_eq!(
            names.map(|name| unique_slug(name, &mut taken)),
            ["beta-x", "beta-x-2", "etc", "4", "cumhaz-2-0-5", "6"]
        );
    }
}
