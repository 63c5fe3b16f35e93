//! What is wrong with a folder's parts, and who is writing to them.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, HashSet},
};

use super::{
    Folder,
    part::{Damage, Start},
};
use crate::{replicate::is_of_design, support::printable};

impl Folder {
    /// Whether each part comes from a study that this folder has never held, and is of no use.
    pub(super) fn foreign_parts(&self) -> Vec<bool> {
        let used = LazyCell::new(|| {
            let used = self.all_keys().flat_map(|key| self.store.parts_with(key));
            used.collect::<HashSet<_>>()
        });
        let is_unknown = |start: &Start| !self.manifest.history.contains(&start.study);
        let parts = self.store.parts.iter().enumerate();
        let foreign = parts
            .map(|(at, part)| part.start.as_ref().is_some_and(is_unknown) && !used.contains(&at));
        foreign.collect()
    }

    /// A line for each part that is foreign or, if `with_damage`, damaged.
    pub fn faults(&self, with_damage: bool) -> Vec<String> {
        let parts = self.store.parts.iter().zip(self.foreign_parts());
        let faults = parts.filter_map(|(part, foreign)| {
            let path = part.path.display();
            Some(printable(&match part.damage.filter(|_| with_damage) {
                _ if foreign => format!("foreign: {path} is from another study, and is not used"),
                Some(Damage::CutShort) => format!("damaged: {path} is cut short"),
                Some(Damage::Checksum) => format!("damaged: {path} fails a checksum"),
                None => return None,
            }))
        });
        faults.collect()
    }

    /// The number of live processes, and of their threads.
    pub fn running(&self) -> (usize, u32) {
        let running = self.store.parts.iter().filter(|part| part.running);
        let starts = running.clone().filter_map(|part| part.start.as_ref());
        (running.count(), starts.map(|start| start.threads).sum())
    }

    /// A method whose fits were made with two versions of one package, and that package.
    pub fn disagreement(&self) -> Option<(&str, &str)> {
        let study = &self.manifest.study;
        let mut seen = BTreeMap::new();
        for scenario in &study.scenarios {
            for (analysis, key) in scenario.analyses.iter().zip(&self.keys(scenario)[1..]) {
                let method = &*study.methods[analysis.method].name;
                for (package, digest) in self.store.loaded(*key).flatten() {
                    // All methods share the data.
                    let user = Some(method).filter(|_| !is_of_design(package));
                    if *seen.entry((user, package)).or_insert(digest) != digest {
                        return Some((method, package));
                    }
                }
            }
        }
        None
    }
}
