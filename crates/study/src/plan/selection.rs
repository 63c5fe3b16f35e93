//! `where`: the scenarios that have given design values.

use std::sync::Arc;

use indexmap::IndexSet;

use super::scenarios::{Scenarios, build_each};
use crate::{
    study_file::{Checked, Node, Point, Value},
    support::lock,
};

/// The canonical texts that one key answers to: its labels, values and kinds.
pub(super) struct Spellings {
    all: IndexSet<String>,
    /// For each scenario, positions in `all`.
    own: Vec<Vec<usize>>,
}

impl Scenarios {
    /// The numbers of the scenarios that a `where` table selects; all, if there is none.
    ///
    /// Every value must be met somewhere, so that a slip never quietly drops scenarios.
    pub fn select(&self, conditions: Option<&Node>) -> Checked<Vec<usize>> {
        let own = self.select_in_grid(conditions)?;
        let probes = (1..).zip(&self.probes);
        let probes = probes.filter(|(_, probe)| own.binary_search(&probe.scenario).is_ok());
        let probes = probes.map(|(number, _)| number).collect();
        Ok(if self.probes.is_empty() { own } else { probes })
    }

    fn select_in_grid(&self, conditions: Option<&Node>) -> Checked<Vec<usize>> {
        let mut numbers: Vec<usize> = (1..=self.grid.len()).collect();
        let Some(conditions) = conditions else {
            return Ok(numbers);
        };
        for (key, wanted) in conditions.leaves(|_| false)? {
            self.check_key(&key)
                .map_err(|problem| problem.at(&wanted.key_span))?;
            let spellings = self.spellings(&key)?;
            let met = &spellings.all;
            let is_met = |level: &Node| met.contains(&level.to_string());
            let levels = match wanted.value {
                Value::List(_) if !is_met(wanted) => wanted.items()?,
                _ => std::slice::from_ref(wanted),
            };
            if let Some(unmet) = levels.iter().find(|level| !is_met(level)) {
                let some: Vec<_> = met.iter().take(12).map(|text| text.as_str()).collect();
                return Err(unmet
                    .problem(format!("no scenario has {key} = {unmet}"))
                    .help(format!("its levels include {}", some.join(", "))));
            }
            let levels: IndexSet<_> = levels
                .iter()
                .filter_map(|level| met.get_index_of(&level.to_string()))
                .collect();
            numbers.retain(|number| {
                spellings.own[number - 1]
                    .iter()
                    .any(|at| levels.contains(at))
            });
        }
        if numbers.is_empty() {
            return Err(conditions.problem("no scenario has all of these values together"));
        }
        Ok(numbers)
    }

    fn spellings(&self, key: &str) -> Checked<Arc<Spellings>> {
        if let Some(spellings) = lock(&self.spellings).get(key) {
            return Ok(spellings.clone());
        }
        let texts = |(): &mut (), at| Ok(self.texts(&self.grid.point(at)?, key));
        let mut all = IndexSet::new();
        let own = (build_each(self.grid.len(), || (), texts)?.into_iter())
            .map(|texts| {
                texts
                    .into_iter()
                    .map(|text| all.insert_full(text).0)
                    .collect()
            })
            .collect();
        let spellings = Arc::new(Spellings { all, own });
        lock(&self.spellings).insert(key.into(), spellings.clone());
        Ok(spellings)
    }

    fn texts(&self, point: &Point, key: &str) -> Vec<String> {
        let shown = self.grid.keys.get_index_of(key);
        let shown = shown.and_then(|at| point.shown[at].as_ref());
        let bare_kind = || {
            let node = point.table.get(key.strip_suffix(".kind")?)?;
            matches!(node.value, Value::Text(_)).then_some(node)
        };
        let value = point.table.get(key).or_else(bare_kind);
        let kind = value.and_then(|value| value.child("kind"));
        let nodes = [shown, value, kind].into_iter().flatten();
        nodes.map(Node::to_string).collect()
    }
}
