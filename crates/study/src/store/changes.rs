//! Saying why a study's stored fits no longer apply.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::Path,
    sync::Arc,
};

use indexmap::IndexSet;
use rayon::prelude::*;
use serde_json::Value;

use super::{Folder, FolderRequest, folder::keys_of};
use crate::{
    Result,
    plan::{Analysis, Outline, Plan, Scenario},
    replicate::{OwnCode, Replicator, Role},
    support::quoted,
};

/// How a study differs from the one that a folder holds, apart from asking for more or less.
#[derive(Default)]
pub(super) struct Changes {
    /// Changes to the data sets.
    pub data: IndexSet<String>,
    /// Changes to each method, by name.
    pub methods: BTreeMap<String, IndexSet<String>>,
}

impl Changes {
    /// A change is passed over if no fit was stored before it, which a shard cannot tell.
    pub fn find(folder: &Folder, plan: &Plan, request: &FolderRequest) -> Result<Self> {
        let old = &folder.manifest.study;
        let mut changes = Self::default();
        if !request.elsewhere && OwnCode(plan).is_used() {
            changes.find_in_packages(folder, plan)?;
        }
        if !request.queued {
            changes.find_in_failures(folder, plan)?;
        }
        if Arc::ptr_eq(old, &plan.outline) || *old == plan.outline {
            return Ok(changes);
        }
        let is_upgrade = folder.store.has_other_releases();
        let stored = |key| request.shard.is_some() || folder.store.entries(key).next().is_some();
        let by_fingerprint: HashMap<_, _> = (plan.scenarios.iter())
            .map(|scenario| (&scenario.fingerprint, scenario))
            .collect();
        let by_label: HashMap<_, _> = (plan.scenarios.iter())
            .map(|scenario| (plan.label(scenario), scenario))
            .collect();
        for before in &old.scenarios {
            let keys = &folder.keys(before)[1..];
            let Some(after) = by_fingerprint.get(&before.fingerprint) else {
                if keys.iter().copied().any(stored) {
                    let same_levels = by_label.get(&old.label(before)).copied();
                    (changes.data).extend(design_changes((old, before), plan, same_levels));
                }
                continue;
            };
            for (was, key) in before.analyses.iter().zip(keys) {
                let name = &old.methods[was.method].name;
                let same_name = |each: &&Analysis| plan.methods[each.method].name == *name;
                let Some(now) = after.analyses.iter().find(same_name) else {
                    continue;
                };
                if now.fingerprint != was.fingerprint && stored(*key) {
                    changes.add(name, method_changes((old, was), (plan, now), is_upgrade));
                }
            }
        }
        Ok(changes)
    }

    fn add(&mut self, method: &str, found: impl IntoIterator<Item = String>) {
        for change in found {
            self.methods
                .entry(method.to_owned())
                .or_default()
                .insert(change);
        }
    }

    /// Goes by the new study's keys, since it may bring back fits that the last one left out.
    fn find_in_packages(&mut self, folder: &Folder, plan: &Plan) -> Result<()> {
        let (code, mut asked) = (OwnCode(plan), BTreeSet::new());
        for (scenario, keys) in plan
            .scenarios
            .iter()
            .zip(keys_of(plan, &folder.manifest.redo))
        {
            let design = plan.design_script(scenario).map(std::ptr::from_ref);
            let analyses = [None].into_iter().chain(scenario.analyses.iter().map(Some));
            for (analysis, key) in analyses.zip(keys) {
                let method = analysis.map(|analysis| analysis.method);
                for loaded in folder.store.loaded(key) {
                    if !asked.insert((design, method, loaded)) {
                        continue;
                    }
                    for (role, change) in code.changed_since(scenario, analysis, loaded)? {
                        match method.filter(|_| role == Role::Method) {
                            Some(method) => self.add(&plan.methods[method].name, [change]),
                            None => drop(self.data.insert(change)),
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// A release may learn to use data sets that a built-in method gave up on, and move no estimate
    /// and so no revision. The old fits would then be a selected lot beside the new.
    fn find_in_failures(&mut self, folder: &Folder, plan: &Plan) -> Result<()> {
        /// For each analysis. Any change that is too rare to show in these is too rare to matter.
        const MOST_TRIED: usize = 100;
        if !folder.store.has_other_releases() {
            return Ok(());
        }
        let scenarios = plan
            .scenarios
            .par_iter()
            .zip(keys_of(plan, &folder.manifest.redo));
        let mended = scenarios.map(|(scenario, keys)| {
            let (mut replicator, mut mended) = (Replicator::new(plan), Vec::new());
            let analyses = scenario.analyses.iter().zip(&keys[1..]);
            for (analysis, key) in
                analyses.filter(|(at, _)| plan.method_script(at.method).is_none())
            {
                for replication in folder.store.given_up_elsewhere(*key).take(MOST_TRIED) {
                    replicator.generate(scenario, replication.into())?;
                    if replicator.fit(analysis, None)?.status.is_usable() {
                        mended.push(analysis.method);
                        break;
                    }
                }
            }
            Ok(mended)
        });
        for method in mended.collect::<Result<Vec<_>>>()?.concat() {
            let change = "this release of survmc fits data sets that an earlier one gave up on";
            self.add(&plan.methods[method].name, [change.into()]);
        }
        Ok(())
    }

    /// What differs and how to go on, if anything does.
    pub fn refusal(&self, folder: &Path) -> Option<String> {
        const MOST_LINES: usize = 12;
        let methods = self.methods.iter().flat_map(|(name, changes)| {
            (changes.iter()).map(move |change| format!("method `{name}`: {change}"))
        });
        let mut lines: Vec<_> = self.data.iter().cloned().chain(methods).collect();
        if lines.is_empty() {
            return None;
        }
        if lines.len() > MOST_LINES {
            let more = lines.split_off(MOST_LINES).len();
            lines.push(format!("and {more} more"));
        }
        let flags = match self.data.is_empty() {
            true => (self
                .methods
                .keys()
                .map(|name| format!("--redo {}", quoted(name))))
            .collect::<Vec<_>>()
            .join(" "),
            false => "--redo-all".to_owned(),
        };
        Some(format!(
            "the fits in {} cannot be mixed with this study's:\n  - {}\n\
             To start a new folder, add --out DIR.\n\
             To fit what changed afresh in this one, add {flags}",
            folder.display(),
            lines.join("\n  - ")
        ))
    }
}

/// Nothing, if the study has merely dropped the scenario.
fn design_changes(
    (old, before): (&Outline, &Scenario),
    new: &Outline,
    same_levels: Option<&Scenario>,
) -> Vec<String> {
    if old.seed != new.seed {
        return vec![format!("the seed was {} and is now {}", old.seed, new.seed)];
    }
    if old.common_random_numbers != new.common_random_numbers && same_levels.is_some() {
        return vec!["common_random_numbers changed".to_owned()];
    }
    let root = |key: &str| key.split('.').next().unwrap_or_default().to_owned();
    let varied: BTreeSet<_> = (old.varied.iter().chain(&new.varied))
        .filter(|_| same_levels.is_none())
        .map(|varied| root(&varied.key))
        .collect();
    let after = same_levels.unwrap_or(&new.scenarios[0]);
    let mut found = differences(&before.design.value(), &after.design.value());
    if before.revision != after.revision {
        let (was, now) = (before.revision, after.revision);
        return vec![format!(
            "for the design, {REVISION} was {was} and is now {now}"
        )];
    }
    found.retain(|(key, _)| !varied.contains(&root(key)));
    if found.is_empty() && same_levels.is_some() {
        return vec![format!(
            "for the design, {}",
            file_changes(&before.files, &after.files)
        )];
    }
    let sentence = |(key, change)| format!("design.{key} {change}");
    found.into_iter().map(sentence).collect()
}

const REVISION: &str = "the revision of its numerics in survmc";

/// For what has the same settings as before and yet another fingerprint.
fn file_changes(before: &BTreeMap<String, String>, after: &BTreeMap<String, String>) -> String {
    let changed = (after.iter()).filter(|(path, digest)| before.get(*path) != Some(digest));
    let changed: Vec<_> = changed.map(|(path, _)| path.as_str()).collect();
    match changed.is_empty() {
        true => "this release of survmc computes it differently".to_owned(),
        false => format!("{} changed", changed.join(" and ")),
    }
}

fn method_changes(
    (old, was): (&Outline, &Analysis),
    (new, now): (&Outline, &Analysis),
    is_upgrade: bool,
) -> Vec<String> {
    let described = |study: &Outline, analysis: &Analysis| {
        let method = &study.methods[analysis.method];
        let mut described = method.settings.as_object().cloned().unwrap_or_default();
        described.extend([
            ("kind".to_owned(), method.kind.clone().into()),
            ("formula".into(), analysis.model.formula.to_string().into()),
            (REVISION.into(), method.revision.into()),
            ("level".into(), study.level.into()),
            ("null".into(), serde_json::json!(study.nulls)),
            ("alternative".into(), serde_json::json!(study.alternatives)),
            ("estimands".into(), serde_json::json!(study.estimands)),
        ]);
        Value::Object(described)
    };
    let earlier = described(old, was);
    let mut found = differences(&earlier, &described(new, now));
    // An earlier release did not record every default, so these may well be as they were.
    let is_unrecorded = |(key, _): &mut (String, String)| {
        is_upgrade
            && earlier
                .get(key.split('.').next().unwrap_or_default())
                .is_none()
    };
    let unrecorded: Vec<_> = found
        .extract_if(.., is_unrecorded)
        .map(|(key, _)| key)
        .collect();
    if found.is_empty() {
        found = differences(&serde_json::json!(was.model), &serde_json::json!(now.model));
    }
    if found.is_empty() {
        let (before, after) = (&old.methods[was.method], &new.methods[now.method]);
        let mut change = file_changes(&before.files, &after.files);
        if before.files == after.files && !unrecorded.is_empty() {
            change += &format!(", unless you have just set {}", unrecorded.join(" or "));
        }
        return vec![change];
    }
    let sentence = |(key, change)| format!("{key} {change}");
    found.into_iter().map(sentence).collect()
}

/// Each dotted key whose value differs, with how.
fn differences(before: &Value, after: &Value) -> Vec<(String, String)> {
    let (before, after) = (leaves(before), leaves(after));
    let keys: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let shown =
        |value: Option<&&Value>| value.map_or("the default".to_owned(), ToString::to_string);
    let changed = (keys.into_iter()).filter(|key| before.get(*key) != after.get(*key));
    changed
        .map(|key| {
            let (was, now) = (shown(before.get(key)), shown(after.get(key)));
            (key.clone(), format!("was {was} and is now {now}"))
        })
        .collect()
}

fn leaves(value: &Value) -> BTreeMap<String, &Value> {
    let mut found = BTreeMap::new();
    let mut pending = vec![(String::new(), value)];
    while let Some((path, value)) = pending.pop() {
        let below = |key: &str| format!("{path}.{key}").trim_start_matches('.').to_owned();
        match value {
            Value::Null => {}
            Value::Object(table) => {
                pending.extend(table.iter().map(|(key, value)| (below(key), value)));
            }
            Value::Array(list) if list.iter().any(Value::is_object) => {
                let numbered = list.iter().zip(1..);
                pending.extend(numbered.map(|(value, at)| (below(&at.to_string()), value)));
            }
            _ => drop(found.insert(path, value)),
        }
    }
    found
}
