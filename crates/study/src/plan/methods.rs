//! Expands `[methods.*]` and gives each scenario its analyses.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use serde_json::json;
use survmc_core::{Formula, Method, Model};
use survmc_sim::Design;

use super::{
    Analysis, MethodOutline, Outline, Scenario, keys,
    packed::json_at,
    parameters::Mentions,
    scenarios::{Scenarios, build_each},
};
use crate::{
    Registry,
    external::Scripts,
    registry::BuiltMethod,
    study_file::{Checked, Grid, MAX_METHODS, Node, Point, Problem, Value},
};

/// What the outline does not keep of each method.
#[derive(Default)]
pub(super) struct Methods {
    pub built: Vec<BuiltMethod>,
    tables: Vec<Node>,
}

impl Methods {
    /// Builds every method, and gives `outline` its list of them.
    pub fn read(
        section: &Node,
        registry: &Registry,
        scripts: &Mutex<Scripts>,
        outline: &mut Outline,
    ) -> Checked<Self> {
        let mut methods = Self::default();
        for (table_name, table) in section.table()? {
            check_name(table_name, table)?;
            let mut base = table.clone();
            let vary = base.remove("vary");
            let grid = Grid::new(&base, None, vary.as_ref(), MAX_METHODS, "methods")?;
            for point in grid.points() {
                let point = point?;
                let name = varied_name(table_name, &grid, &point);
                let refuse = |message: String| Problem::new(message).at(&table.key_span);
                if outline.method_index(&name).is_some() {
                    return Err(refuse(format!("two methods are named `{name}`")));
                }
                if outline.methods.len() == MAX_METHODS {
                    return Err(refuse(format!("this makes over {MAX_METHODS} methods")));
                }
                let built = registry.read_method(&point.table, scripts)?;
                outline.methods.push(MethodOutline {
                    stream_key: keys::method_stream(&name),
                    name,
                    table: table_name.clone(),
                    kind: point.table.text_at("kind").unwrap_or_default().into(),
                    settings: built.settings.clone(),
                    revision: built.method.revision(),
                    files: built
                        .script
                        .iter()
                        .flat_map(|script| script.files.clone())
                        .collect(),
                });
                methods.built.push(built);
                methods.tables.push(point.table);
            }
        }
        if methods.built.is_empty() {
            let problem = section.problem("the study has no methods");
            return Err(problem.help("add a table such as [methods.cox] with kind = \"cox\""));
        }
        Ok(methods)
    }

    /// Gives each scenario of `outline` an analysis for each method that runs in it.
    pub fn assign(
        &self,
        scenarios: &Scenarios,
        outline: &mut Outline,
        mentions: &mut Mentions,
    ) -> Checked<()> {
        for (index, table) in self.tables.iter().enumerate() {
            let (about, method) = (&outline.methods[index], &*self.built[index].method);
            let formula: Option<Formula> = table.read_key("formula")?;
            let overrides = Override::read_all(table.child("truth"), scenarios)?;
            for item in &overrides {
                mentions.add(&item.parameter, &item.value.key_span, Some(index));
            }
            let mut numbers = scenarios.select(table.child("where"))?;
            numbers.retain(|number| scenarios.admits(*number, index));
            let analyse = |last: &mut Option<(Arc<Model>, u32, String)>, number: usize| {
                let design = &*scenarios.design(number);
                let model = model(method, formula.as_ref(), design, table)?;
                // A function in another language codes its own columns.
                let coding = match self.built[index].script {
                    Some(_) => 1,
                    None => model.coding_revision(design.text_columns()),
                };
                last.take_if(|earlier| (&*earlier.0, earlier.1) != (&model, coding));
                let (model, _, fingerprint) = last.get_or_insert_with(|| {
                    let fingerprint = fingerprint(about, method, &model, coding, outline);
                    (model.into(), coding, fingerprint)
                });
                Ok(Analysis {
                    method: index,
                    model: model.clone(),
                    fingerprint: fingerprint.clone(),
                    truth: Override::resolve(&overrides, &outline.scenarios[number - 1], design)?,
                })
            };
            let analyses = build_each(
                numbers.len(),
                || None,
                |last, at| {
                    analyse(last, numbers[at]).map_err(|problem: Problem| {
                        let problem = problem.during(format!("method `{}`", about.name));
                        scenarios.locate(problem, numbers[at])
                    })
                },
            )?;
            for (number, analysis) in numbers.into_iter().zip(analyses) {
                let analyses = &mut outline.scenarios[number - 1].analyses;
                analyses.reserve_exact(usize::from(analyses.is_empty()));
                analyses.push(analysis);
            }
        }
        match outline.scenarios.iter().find(|at| at.analyses.is_empty()) {
            None => Ok(()),
            Some(idle) => {
                let problem = self.tables[0]
                    .nearest("where")
                    .problem("no method runs here");
                let problem = problem.help("widen a method's `where`, or remove the scenario");
                Err(scenarios.locate(problem, idle.number))
            }
        }
    }
}

/// See [`Analysis::fingerprint`].
fn fingerprint(
    about: &MethodOutline,
    method: &dyn Method,
    model: &Model,
    coding: u32,
    outline: &Outline,
) -> String {
    let mut values = json!({
        "name": about.name,
        "kind": about.kind,
        "settings": about.settings,
        "revision": method.revision_for(model),
        "files": about.files,
        "model": model,
        "level": outline.level,
        "nulls": outline.nulls,
    });
    // Left out at their defaults, so that fits from before these keys stay valid.
    if coding > 1 {
        values["coding"] = json!(coding);
    }
    if !outline.alternatives.is_empty() {
        values["alternatives"] = json!(outline.alternatives);
    }
    if !outline.estimands.is_empty() {
        values["estimands"] = json!([outline.estimands, survmc_core::ESTIMANDS_REVISION]);
    }
    keys::fingerprint(&values)
}

/// The positions of the methods that `name` stands for: one method, or all of one table.
pub(super) fn named(outline: &Outline, name: &str, node: &Node) -> Checked<Vec<usize>> {
    let methods = &outline.methods;
    let matches = |&at: &usize| methods[at].name == name || methods[at].table == name;
    let found: Vec<_> = (0..methods.len()).filter(matches).collect();
    if found.is_empty() {
        let names = methods.iter().map(|method| method.name.as_str());
        return Err(Problem::unknown("method", name, names).at(&node.span));
    }
    Ok(found)
}

fn check_name(name: &str, table: &Node) -> Checked<()> {
    if name.trim().is_empty() || name.len() > 200 || name.contains(char::is_control) {
        let problem = Problem::new("a method's name is one line of 1 to 200 bytes");
        return Err(problem.at(&table.key_span));
    }
    let help = "give each method its own table, such as [methods.cox]";
    table
        .table()
        .map(drop)
        .map_err(|problem| problem.help(help))
}

fn varied_name(table_name: &str, grid: &Grid, point: &Point) -> String {
    let pairs = grid.keys.iter().zip(point.shown.iter().flatten());
    let pairs = pairs.map(|(key, level)| {
        let key = key.strip_prefix("settings.").unwrap_or(key);
        format!("{key}={}", level.unquoted())
    });
    match pairs.collect::<Vec<_>>().join(",") {
        levels if levels.is_empty() => table_name.into(),
        levels => format!("{table_name}:{}", levels.replace(char::is_control, " ")),
    }
}

/// The model that `method` fits to `design`, whose data must have every column that it reads.
fn model(
    method: &dyn Method,
    formula: Option<&Formula>,
    design: &dyn Design,
    table: &Node,
) -> Checked<Model> {
    let true_model = design.model();
    let mut formula = formula.cloned();
    if let Some(formula) = formula.as_mut().filter(|_| !has_left_side(table)) {
        formula.response = true_model.formula.response.clone();
    }
    let columns = design.columns();
    if let (Some(formula), Some(columns)) = (&mut formula, &columns) {
        let filled = formula.for_columns(columns);
        *formula = filled.map_err(|message| table.nearest("formula").problem(message))?;
    }
    let model = method.checked_model(formula.as_ref(), &true_model);
    let model = model.map_err(|message| Problem::new(message).at(&table.key_span))?;
    let Some(columns) = columns else {
        return Ok(model);
    };
    let needed = method.columns(&model);
    match needed.iter().find(|name| !columns.contains(name)) {
        None => Ok(model),
        Some(name) => {
            let names_it = |node: &&Node| match &node.value {
                Value::Text(text) => {
                    let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
                    words.any(|word| word == name)
                }
                _ => false,
            };
            let culprit = table.table()?.values().find(names_it);
            let span = culprit.map_or(&table.key_span, |node| &node.span);
            Err(Problem::unknown("column", name, columns.iter().map(String::as_str)).at(span))
        }
    }
}

fn has_left_side(table: &Node) -> bool {
    let sides = table
        .text_at("formula")
        .and_then(|text| text.split_once('~'));
    sides.is_some_and(|(left, _)| !left.trim().is_empty())
}

/// One entry of a method's `truth`.
struct Override<'a> {
    parameter: String,
    /// The scenarios that it holds in, in order.
    scenarios: Vec<usize>,
    value: &'a Node,
}

impl<'a> Override<'a> {
    fn read_all(truth: Option<&'a Node>, scenarios: &Scenarios) -> Checked<Vec<Self>> {
        let mut overrides = Vec::new();
        let leaves = truth.map(|truth| truth.leaves(|_| false)).transpose()?;
        for (parameter, node) in leaves.unwrap_or_default() {
            let mut add = |value, conditions| {
                overrides.push(Self {
                    parameter: parameter.clone(),
                    scenarios: scenarios.select(conditions)?,
                    value,
                });
                Checked::Ok(())
            };
            let Value::List(_) = node.value else {
                add(node, None)?;
                continue;
            };
            for case in node.items()? {
                case.read_without::<()>(&["where", "value"])?;
                let value = case.child("value");
                let value = value.ok_or_else(|| case.problem("this case needs a `value`"))?;
                add(value, case.child("where"))?;
            }
        }
        Ok(overrides)
    }

    fn resolve(
        overrides: &[Self],
        scenario: &Scenario,
        design: &dyn Design,
    ) -> Checked<BTreeMap<String, Option<f64>>> {
        let mut truth = BTreeMap::new();
        let holds = |item: &&Self| item.scenarios.binary_search(&scenario.number).is_ok();
        for item in overrides.iter().filter(holds) {
            let value = match &item.value.value {
                Value::Boolean(false) => None,
                Value::Integer(_) | Value::Number(_) => Some(item.value.read()?),
                Value::Text(name) => {
                    let value = design.truth(name, &design.model());
                    let value = value.or_else(|| json_at(&scenario.design.value(), name)?.as_f64());
                    let unknown = format!("the design has no parameter or number `{name}`");
                    Some(value.ok_or_else(|| item.value.problem(unknown))?)
                }
                _ => return Err(item.value.mismatch("a number, a design key, or false")),
            };
            if truth.insert(item.parameter.clone(), value).is_some() {
                let message = format!("`{}` has two true values", item.parameter);
                return Err(item.value.problem(message).help("narrow a case's `where`"));
            }
        }
        Ok(truth)
    }
}
