//! The interpreters and packages that a user's functions run on, which no plan can know ahead.

use std::collections::BTreeMap;

use super::{Analysis, Plan, Scenario};
use crate::{Error, Result, external::Script, replicate::Replicator};

/// A digest of each interpreter and package that a user's functions have loaded, by name.
pub type Loaded = BTreeMap<String, String>;

impl Plan {
    /// What the user's design and method have loaded so far; empty for built-in kinds. Results
    /// are stored with it, because a function may load a package at any replication.
    pub fn loaded(&self, scenario: &Scenario, analysis: &Analysis) -> Loaded {
        let scripts = self.scripts(scenario, analysis);
        let named = scripts.flat_map(|(suffix, script)| {
            let loaded = script.loaded().into_iter();
            loaded.map(move |(name, digest)| (name + suffix, digest))
        });
        named.collect()
    }

    /// Says what is no longer installed as it was when `earlier` was [`loaded`](Self::loaded).
    /// Rows stored with `earlier` are then stale. It may start the interpreter.
    pub fn changed_since(
        &self,
        scenario: &Scenario,
        analysis: &Analysis,
        earlier: &Loaded,
    ) -> Result<Option<String>> {
        for (suffix, script) in self.scripts(scenario, analysis) {
            let own = earlier
                .iter()
                .filter_map(|(name, digest)| Some((name.strip_suffix(suffix)?, digest.as_str())));
            let own: Vec<_> = own.collect();
            let mut change = script.first_change(&own)?;
            // A function may look for its packages in places of its own, which only a call shows.
            if change.is_some() && !script.has_been_called() {
                self.try_once(scenario, analysis)?;
                change = script.first_change(&own)?;
            }
            if let Some(change) = change {
                return Ok(Some(format!("for {}, {change}", script.title)));
            }
        }
        Ok(None)
    }

    /// Starts the interpreter of each of the user's methods, and calls those that a run would reach
    /// only after its first scenario. A missing package or a wrong return value then stops the run
    /// in its first seconds, not hours in.
    pub fn try_own_methods(&self) -> Result<()> {
        for (index, built) in self.built_methods.iter().enumerate() {
            let Some(script) = &built.script else {
                continue;
            };
            script.warm_up().map_err(|error| {
                let name = &self.methods[index].name;
                let message = format!("method `{name}` cannot start: {error}");
                Error::new(Error::from(error).exit, message)
            })?;
            let first = self.analyses().find(|(_, at)| at.method == index);
            if let Some((scenario, analysis)) = first.filter(|(at, _)| at.number > 1) {
                self.try_once(scenario, analysis)?;
            }
        }
        Ok(())
    }

    pub(super) fn try_once(&self, scenario: &Scenario, analysis: &Analysis) -> Result<()> {
        let mut replicator = Replicator::new(self);
        replicator.generate(scenario, 1)?;
        replicator.fit(analysis, None).map(drop)
    }

    /// The scripts behind an analysis, each with the ending that marks its names in a [`Loaded`].
    fn scripts(
        &self,
        scenario: &Scenario,
        analysis: &Analysis,
    ) -> impl Iterator<Item = (&'static str, &Script)> {
        let design = self.designs[scenario.number - 1].script.as_deref();
        let method = self.built_methods[analysis.method].script.as_deref();
        let scripts = [(" of the design", design), (" of the method", method)].into_iter();
        scripts.filter_map(|(suffix, script)| Some((suffix, script?)))
    }
}
