//! What the study file's `[report]` picks, and the names that readers see.

use std::{borrow::Cow, collections::BTreeMap};

use indexmap::{IndexMap, IndexSet};
use survmc_core::Parameter;

use super::{Input, Origin};
use crate::{
    Result,
    study_file::Problem,
    summary::{self, Measure, ScenarioSummary},
};

/// What the main tables and figures show, unless `measures` says otherwise.
const USUAL_MEASURES: [Measure; 4] = [
    Measure::Bias,
    Measure::Rmse,
    Measure::Coverage,
    Measure::Power,
];

/// `[report]`, checked against the results and with its defaults filled in.
pub(super) struct Choices<'a> {
    /// Each shown method's label, by name. Its position gives its colour in every figure.
    pub methods: IndexMap<&'a str, String>,
    pub parameters: IndexSet<&'a str>,
    /// The parameters that no one has asked to see.
    pub nuisance: Vec<&'a str>,
    pub measures: IndexSet<Measure>,
    labels: BTreeMap<String, &'a str>,
    headings: BTreeMap<String, String>,
}

impl<'a> Choices<'a> {
    pub fn new(input: &Input<'a>) -> Result<Self> {
        let asked = input.choices;
        let cells = || input.summaries.iter().flat_map(|each| &each.performance);
        // Each method's name, with that of its table in the study file.
        let mut tables: IndexMap<&str, &str> = IndexMap::new();
        if let Origin::Run(results, _) = input.origin {
            let methods = results.outline().methods.iter();
            tables.extend(methods.map(|method| (&*method.name, &*method.table)));
        }
        for each in cells() {
            tables.entry(&each.method).or_insert(&each.method);
        }
        let methods: IndexSet<&str> = tables.iter().flat_map(|(a, b)| [*a, *b]).collect();
        let parameters: IndexSet<&str> = cells().map(|each| &*each.parameter).collect();
        let keys = summary::varied_levels(input.summaries);

        let labels = asked.labels();
        let levels = keys
            .iter()
            .flat_map(|(key, all)| all.iter().map(|at| pair(key, at)));
        let levels: Vec<String> = levels.collect();
        let names = methods
            .iter()
            .chain(&parameters)
            .chain(keys.keys())
            .copied();
        let names = names.chain(levels.iter().map(String::as_str)).collect();
        check("name to label", labels.keys(), &names)?;
        check("method", &asked.methods, &methods)?;
        check("parameter", &asked.parameters, &parameters)?;
        check(
            "varied key",
            &asked.against,
            &keys.keys().copied().collect(),
        )?;

        let mut choices = Self {
            methods: IndexMap::new(),
            parameters: asked.parameters.iter().map(String::as_str).collect(),
            nuisance: Vec::new(),
            measures: asked.measures.iter().copied().collect(),
            headings: labels
                .iter()
                .map(|(name, label)| (name.clone(), as_heading(label)))
                .collect(),
            labels,
        };
        let named = |wanted: &'a String| {
            let all = tables.iter();
            all.filter(move |(name, table)| **name == wanted || **table == wanted)
        };
        let picked: Vec<_> = match asked.methods.is_empty() {
            true => tables.iter().collect(),
            false => asked.methods.iter().flat_map(named).collect(),
        };
        choices.methods = (picked.into_iter())
            .map(|(name, table)| (*name, choices.method_label(name, table)))
            .collect();
        if choices.parameters.is_empty() {
            let incidental = summary::incidental(input.summaries);
            let is_shown = |name: &&str| {
                !incidental.contains(name)
                    && !matches!(Parameter::parse(name), Parameter::Baseline { .. })
            };
            let are_all_hidden = !parameters.iter().any(is_shown);
            let (shown, hidden): (Vec<_>, _) =
                (parameters.into_iter()).partition(|name| are_all_hidden || is_shown(name));
            (choices.parameters, choices.nuisance) = (shown.into_iter().collect(), hidden);
        }
        if choices.measures.is_empty() {
            choices.measures.extend(USUAL_MEASURES);
        }
        Ok(choices)
    }

    /// A scenario's summary with only what is shown, and the methods in their order.
    pub fn shown(&self, summary: &ScenarioSummary) -> ScenarioSummary {
        let mut shown = summary.clone();
        shown.performance.retain(|each| {
            self.methods.contains_key(&*each.method) && self.parameters.contains(&*each.parameter)
        });
        (shown.timing).retain(|each| self.methods.contains_key(&*each.method));
        (shown.timing).sort_by_key(|each| self.methods.get_index_of(&*each.method));
        shown
    }

    /// The label of a parameter, a varied key or a method's table, or else its name.
    pub fn label<'b>(&'b self, name: &'b str) -> &'b str {
        self.labels.get(name).unwrap_or(&name)
    }

    /// The same where it stands alone, as on an axis or over a column.
    pub fn heading<'b>(&'b self, name: &'b str) -> &'b str {
        self.headings.get(name).map_or(name, String::as_str)
    }

    /// The label of one level of a varied key, or else the level.
    pub fn level<'b>(&'b self, key: &str, level: &'b str) -> Cow<'b, str> {
        match self.labels.get(&pair(key, level)) {
            Some(label) => (*label).into(),
            None if level.parse::<f64>().is_ok() => level.replace('-', "−").into(),
            None => level.into(),
        }
    }

    /// By default `spline:baseline=weibull,df=3` is `spline (weibull, df 3)`.
    pub fn method_label(&self, name: &str, table: &str) -> String {
        let varied = name
            .strip_prefix(table)
            .and_then(|rest| rest.strip_prefix(':'));
        let Some(varied) = varied.filter(|_| !self.labels.contains_key(name)) else {
            return self.label(name).into();
        };
        // A table or a list among the levels has spaces after its own commas, and around its `=`.
        let varied = varied.replace(" = ", " ").replace(['{', '}', '"'], "");
        let speaks_for_itself = |level: &str| {
            level.trim().starts_with(char::is_alphabetic) && level.parse::<bool>().is_err()
        };
        let pieces = varied.split(',').map(|piece| match piece.split_once('=') {
            Some((_, level)) if speaks_for_itself(level) => level.trim().replace("kind ", ""),
            _ => piece.trim().replacen('=', " ", 1),
        });
        format!(
            "{} ({})",
            self.label(table),
            Vec::from_iter(pieces).join(", ")
        )
    }
}

/// `the effect variance` as `Effect variance`. What may be a symbol, such as `rho`, `n per arm` or
/// `eGFR slope`, keeps its case.
fn as_heading(label: &str) -> String {
    let mut heading = without_article(label).to_owned();
    let first = heading.split([' ', '-', ',']).next().unwrap_or_default();
    let is_word = first.len() > 2 && first.bytes().all(|letter| letter.is_ascii_lowercase());
    if is_word && label.contains(' ') {
        heading[..1].make_ascii_uppercase();
    }
    heading
}

pub(super) fn without_article(label: &str) -> &str {
    label.strip_prefix("the ").unwrap_or(label)
}

/// How `labels` names a level.
fn pair(key: &str, level: &str) -> String {
    format!("{key} = {level}")
}

fn check<'n>(
    what: &str,
    asked: impl IntoIterator<Item = &'n String>,
    known: &IndexSet<&str>,
) -> Result<()> {
    match asked
        .into_iter()
        .find(|name| !known.contains(name.as_str()))
    {
        Some(name) => {
            let problem = Problem::unknown(what, name, known.iter().copied());
            Err(problem.during("[report]").into())
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_phrase_becomes_a_heading_and_a_symbol_is_left_alone() {
        assert_eq!(super::as_heading("the effect variance"), "Effect variance");
        assert_eq!(super::as_heading("the slope"), "Slope");
        for label in [
            "rho",
            "n per arm",
            "eGFR slope",
            "β of the arm",
            "Centres",
            "",
        ] {
            assert_eq!(super::as_heading(label), label);
        }
    }
}
