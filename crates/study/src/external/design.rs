//! A user's function as a [`Design`].

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value as Json, json};
use survmc_core::{ColumnKind, FitError, Formula, Frame, Model, Name, Terms};
use survmc_sim::{Design, Generator};

use super::{
    Scripted, Scripts,
    estimates::{numbers, texts},
    keys::own_keys,
    language::Language,
    message::Request,
    pool::with_output,
    script::{CallEnd, crash_message},
    scripts::Setup,
};
use crate::study_file::{Checked, Node, Problem};

/// The seeds of the calls that a plan makes to learn a scenario's columns, and which of its true
/// values are the same in every replication.
const TRIAL_SEEDS: [u64; 2] = [1 << 33, 2 << 33];

/// One scenario's function, with the values that it is called with.
struct BoundFunction {
    setup: Setup,
    context: String,
}

struct Draw {
    data: Frame,
    truth: BTreeMap<String, f64>,
    diagnostics: BTreeMap<String, f64>,
    warned: bool,
}

#[derive(Clone)]
struct OwnDesign {
    source: Arc<BoundFunction>,
    columns: Vec<String>,
    text_columns: Vec<String>,
    rows: usize,
    has_factors: bool,
    /// The true values that both trials gave.
    fixed_truth: BTreeMap<String, f64>,
    /// Those of the last data set.
    truth: BTreeMap<String, f64>,
    formula: Formula,
}

pub(crate) fn build<L: Language>(
    table: &Node,
    taken: &[&str],
    scripts: &mut Scripts,
) -> Checked<Scripted<dyn Design>> {
    let setup = scripts.read::<L>(table, "generate")?;
    let formula: Option<Formula> = table.read_key("formula")?;
    let mut values: Json = table.read_without(&[taken, &own_keys::<L>(), &["formula"]].concat())?;
    let context = json!({ "scenario": values, "settings": setup.settings });
    values["settings"] = setup.settings.clone();
    for (key, value) in &setup.identity {
        values[key] = value.clone();
    }
    let script = setup.script.clone();
    let source = BoundFunction {
        context: (setup.write_context)(&context),
        setup,
    };
    let trial =
        |seed| (source.draw(seed)).map_err(|error| Problem::from(error).at(&table.key_span));
    let Draw { data, truth, .. } = trial(TRIAL_SEEDS[0])?;
    let mut fixed_truth = trial(TRIAL_SEEDS[1])?.truth;
    fixed_truth.retain(|name, value| truth.get(name) == Some(value));
    let columns: Vec<_> = data.columns.iter().map(|at| at.name.clone()).collect();
    let formula = formula.unwrap_or_else(|| implied_formula(&columns, &truth));
    let formula = formula.for_columns(&columns);
    let texts = (data.columns.iter()).filter(|at| matches!(at.kind, ColumnKind::Text(_)));
    let design = OwnDesign {
        source: Arc::new(source),
        formula: formula.map_err(|fault| table.nearest("formula").problem(fault))?,
        text_columns: texts.map(|at| at.name.clone()).collect(),
        rows: data.rows(),
        has_factors: (data.columns.iter()).any(|at| matches!(at.kind, ColumnKind::Factor(_))),
        fixed_truth,
        columns,
        truth,
    };
    Ok((Box::new(design), values, script))
}

/// A Cox model in the columns that have a true `beta`.
fn implied_formula(columns: &[String], truth: &BTreeMap<String, f64>) -> Formula {
    let has_beta = |column: &&String| {
        let beta = format!("beta.{column}");
        let mut rests = truth.keys().filter_map(|name| name.strip_prefix(&beta));
        rests.any(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    Formula {
        fixed: Terms::of(columns.iter().filter(has_beta)),
        ..Formula::default()
    }
}

impl BoundFunction {
    /// A design that fails stops the study: drawing again would select the data sets.
    fn draw(&self, seed: u64) -> Result<Draw, FitError> {
        let Setup {
            script, timeout, ..
        } = &self.setup;
        let fault = |fault: String| FitError::Setup(format!("{} {fault}", script.title()));
        let mut request = Request::new("generate");
        request.text(&self.context);
        request.seed(seed);
        let call = script.call(request, *timeout)?;
        let (warnings, mut tables) = match call.outcome {
            CallEnd::Returned { warnings, tables } => (warnings, tables),
            CallEnd::Failed(message) => {
                return Err(fault(with_output(
                    format!("failed: {message}"),
                    &call.output,
                )));
            }
            CallEnd::Crashed(how) => {
                let message = format!("{} {}", script.title(), crash_message(&how));
                return Err(FitError::System(with_output(message, &call.output)));
            }
            CallEnd::TimedOut => {
                let seconds = timeout.as_secs_f64();
                return Err(fault(format!("took over its `timeout` of {seconds} s")));
            }
        };
        let data = tables.table().map_err(|how| script.garbled(how))?;
        let truth = tables.table().map_err(|how| script.garbled(how))?;
        let diagnostics = tables.optional_table().map_err(|how| script.garbled(how))?;
        check_data(&data).map_err(fault)?;
        Ok(Draw {
            data,
            truth: read_truth(&truth).map_err(fault)?,
            diagnostics: read_diagnostics(&diagnostics).map_err(fault)?,
            warned: !warnings.is_empty(),
        })
    }
}

fn check_data(data: &Frame) -> Result<(), String> {
    for column in &data.columns {
        let mut seen = indexmap::IndexSet::new();
        let mut labels = column.kind.labels().unwrap_or_default().iter();
        if let Some(level) = labels.find(|level| !seen.insert(*level)) {
            return Err(format!(
                "returned the level `{level}` of `{}` twice",
                column.name
            ));
        }
    }
    let mut seen = indexmap::IndexSet::new();
    match data.columns.iter().find(|at| !seen.insert(&at.name)) {
        Some(column) => Err(format!("returned the column `{}` twice", column.name)),
        None if data.columns.is_empty() => Err("returned data with no columns".into()),
        None => Ok(()),
    }
}

/// A table of names and numbers, each of which is a `what`.
fn named_numbers(
    table: &Frame,
    [names, values]: [&str; 2],
    what: &str,
) -> Result<BTreeMap<String, f64>, String> {
    let mut found = BTreeMap::new();
    let values = numbers(table, values)?.unwrap_or_default();
    for (name, &value) in texts(table, names)?.into_iter().zip(values) {
        let name = name.filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| format!("returned a {what} with no name"))?;
        if found.insert(name.to_owned(), value).is_some() {
            return Err(format!("returned two {what}s of `{name}`"));
        }
    }
    Ok(found)
}

fn read_truth(table: &Frame) -> Result<BTreeMap<String, f64>, String> {
    let truth = named_numbers(table, ["parameter", "truth"], "true value")?;
    match truth.iter().find(|(_, value)| !value.is_finite()) {
        Some((name, value)) => Err(format!("returned {value} as the true value of `{name}`")),
        None => Ok(truth),
    }
}

fn read_diagnostics(table: &Frame) -> Result<BTreeMap<String, f64>, String> {
    let mut diagnostics = named_numbers(table, ["name", "value"], "diagnostic")?;
    diagnostics.retain(|_, value| !value.is_nan());
    Ok(diagnostics)
}

impl Design for OwnDesign {
    /// Factors were text in the first revision, whose reference was the first in sorted order.
    fn revision(&self) -> u32 {
        1 + u32::from(self.has_factors)
    }

    fn columns(&self) -> Option<Vec<String>> {
        Some(self.columns.clone())
    }

    fn text_columns(&self) -> &[String] {
        &self.text_columns
    }

    fn model(&self) -> Model {
        self.formula.clone().into()
    }

    fn truth(&self, parameter: &str, _fitted: &Model) -> Option<f64> {
        self.fixed_truth.get(parameter).copied()
    }

    fn stated_parameters(&self) -> Vec<Name> {
        self.truth.keys().map(|name| name.as_str().into()).collect()
    }

    fn describe(&self) -> String {
        let (title, columns) = (self.source.setup.script.title(), self.columns.join(", "));
        format!(
            "Data come from {}, with the columns {columns}.",
            title.replace('`', "")
        )
    }

    fn expected_rows(&self) -> f64 {
        self.rows.max(1) as f64
    }

    fn generator(&self) -> Result<Box<dyn Generator>, FitError> {
        Ok(Box::new(self.clone()))
    }
}

impl Generator for OwnDesign {
    fn generate(&mut self, seed: u64, data: &mut Frame) -> Result<Vec<(Name, f64)>, FitError> {
        let draw = self.source.draw(seed)?;
        (*data, self.truth) = (draw.data, draw.truth);
        let mut diagnostics = draw.diagnostics;
        let status = self.formula.response.status.as_column();
        let status = status.and_then(|name| data.column(name));
        let status = status.filter(|column| column.kind.labels().is_none());
        let is_indicator = |values: &&Vec<f64>| values.iter().all(|&at| at == 0.0 || at == 1.0);
        if let Some(events) = status.map(|column| &column.values).filter(is_indicator) {
            let share = 1.0 - events.iter().sum::<f64>() / events.len() as f64;
            diagnostics.entry("share_censored".into()).or_insert(share);
        }
        if draw.warned {
            diagnostics.insert("warned".into(), 1.0);
        }
        let diagnostics = diagnostics.into_iter();
        Ok(diagnostics
            .map(|(name, value)| (name.into(), value))
            .collect())
    }

    /// A value that the trials gave and this data set lacks is NaN.
    fn drawn_truth(&self, parameter: &str, _fitted: &Model) -> Option<f64> {
        let drawn = self.truth.get(parameter);
        (drawn != self.fixed_truth.get(parameter)).then(|| drawn.copied().unwrap_or(f64::NAN))
    }
}
