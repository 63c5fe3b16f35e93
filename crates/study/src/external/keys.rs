//! The keys that say how to run a user's function.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use super::language::Language;
use crate::study_file::{Checked, Node, Value};

/// The keys of every kind that runs in another process.
pub(super) const SHARED_KEYS: [&str; 3] = ["settings", "depends", "timeout"];
pub(super) const FUNCTION_KEYS: [&str; 4] = ["file", "code", "function", "interpreter"];
pub(super) const COMMAND_KEYS: [&str; 1] = ["command"];

#[derive(Deserialize, JsonSchema)]
pub(super) struct Shared {
    /// Passed to the function as they are.
    #[serde(default)]
    pub settings: Map<String, Json>,
    /// Other files or folders that the function reads. A change to one makes old results stale.
    #[serde(default)]
    pub depends: Vec<String>,
    /// The seconds that one call may take; 600 by default.
    pub timeout: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Function {
    /// The script, relative to the study file.
    pub file: Option<String>,
    /// The text of a script, in place of a `file`.
    pub code: Option<String>,
    /// The function in it: by default `fit` for a method and `generate` for a design.
    pub function: Option<String>,
    /// The interpreter's name or path, or a list of it and its arguments.
    pub interpreter: Option<Words>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Program {
    /// The program and its arguments, run in the study file's folder.
    pub command: Words,
}

#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected a program, or a list of a program and its arguments"
)]
pub(super) enum Words {
    One(String),
    Several(Vec<String>),
}

impl Words {
    pub fn into_list(self, node: &Node) -> Checked<Vec<String>> {
        let words = match self {
            Self::One(word) => vec![word],
            Self::Several(words) => words,
        };
        match words.first() {
            Some(program) if !program.is_empty() => Ok(words),
            _ => Err(node.problem("this names no program")),
        }
    }
}

pub(super) fn own_keys<L: Language>() -> Vec<&'static str> {
    let keys = if L::GLUE.is_some() {
        &FUNCTION_KEYS[..]
    } else {
        &COMMAND_KEYS
    };
    [keys, &SHARED_KEYS].concat()
}

/// `table` with only these keys.
pub(super) fn only(table: &Node, keys: &[&str]) -> Checked<Node> {
    let mut entries = table.table()?.clone();
    entries.retain(|key, _| keys.contains(&key.as_str()));
    Ok(table.with(Value::Table(entries)))
}

pub(crate) fn method_schema<L: Language>(generator: &mut SchemaGenerator) -> Schema {
    let own = match L::GLUE {
        Some(_) => Function::json_schema(generator),
        None => Program::json_schema(generator),
    };
    let parts = [own, Shared::json_schema(generator)];
    let keys = parts
        .iter()
        .filter_map(|part| part.get("properties")?.as_object());
    let keys: Map<_, _> = keys.flat_map(Map::clone).collect();
    schemars::json_schema!({ "type": "object", "properties": keys })
}

/// Any further key is one of the scenario's values.
pub(crate) fn design_schema<L: Language>(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = method_schema::<L>(generator);
    schema.insert("additionalProperties".into(), true.into());
    schema
}
