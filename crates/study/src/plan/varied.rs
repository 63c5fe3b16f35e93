//! The columns that the varied keys have in the result tables.

use std::collections::HashMap;

use serde_json::Value as Json;

use super::{Level, LevelKind, Outline, Scenario, VariedKey, packed::json_at};
use crate::{
    Registry,
    layout::Table,
    study_file::{Grid, Node, Value, levels_in_words},
};

/// What one scenario shows for a varied key, and whether its design holds a real number there.
pub(super) type Shown = (Option<Node>, bool);

/// Gives `outline` the keys of `grid`, and each of its scenarios their levels.
pub(super) fn add_varied_keys(
    grid: &Grid,
    shown: &[Vec<Shown>],
    registry: &Registry,
    outline: &mut Outline,
) {
    let mut defaults = HashMap::new();
    for (at, key) in grid.keys.iter().enumerate() {
        let nodes = || shown.iter().map(|own| own[at].0.as_ref());
        let kind = match nodes().flatten().map(kind_of).reduce(common_kind) {
            Some(LevelKind::Integer) if shown.iter().any(|own| own[at].1) => LevelKind::Number,
            kind => kind.unwrap_or(LevelKind::Text),
        };
        let value = |(scenario, node): (&Scenario, Option<&Node>)| match node {
            Some(node) => node.read().unwrap_or_else(|_| node.unquoted().into()),
            None => {
                let design = scenario.design.value();
                let kind = design["kind"].as_str().unwrap_or_default();
                let defaults = (defaults.entry(kind.to_owned()))
                    .or_insert_with(|| registry.design_defaults(kind));
                let found = json_at(&design, key).or(json_at(defaults, key));
                found.cloned().unwrap_or_default()
            }
        };
        let values = Vec::from_iter(outline.scenarios.iter().zip(nodes()).map(value));
        for (scenario, level) in outline.scenarios.iter_mut().zip(levels(&values, kind)) {
            scenario.levels.push(level);
        }
        let taken = Table::ALL
            .into_iter()
            .flat_map(Table::columns)
            .map(|(name, _)| name);
        outline.varied.push(VariedKey::new(key, kind, taken));
    }
}

fn kind_of(node: &Node) -> LevelKind {
    match node.value {
        Value::Integer(_) => LevelKind::Integer,
        Value::Number(_) => LevelKind::Number,
        Value::Boolean(_) => LevelKind::Boolean,
        _ => LevelKind::Text,
    }
}

fn common_kind(one: LevelKind, other: LevelKind) -> LevelKind {
    use LevelKind::{Integer, Number, Text};
    match (one, other) {
        _ if one == other => one,
        (Integer, Number) | (Number, Integer) => Number,
        _ => Text,
    }
}

fn levels(values: &[Json], kind: LevelKind) -> Vec<Level> {
    let level = |value: &Json| match kind {
        LevelKind::Integer => value.as_i64().map(Level::Integer),
        LevelKind::Boolean => value.as_bool().map(Level::Boolean),
        _ => value.as_f64().map(Level::Number),
    };
    match kind {
        // Always a word: grouping by a column often drops its nulls.
        LevelKind::Text => levels_in_words(values)
            .into_iter()
            .map(Level::Text)
            .collect(),
        _ => Vec::from_iter(
            values
                .iter()
                .map(|value| level(value).unwrap_or(Level::Missing)),
        ),
    }
}
