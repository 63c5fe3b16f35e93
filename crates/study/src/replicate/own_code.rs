//! The interpreters and packages that a user's functions run on, which no plan can know ahead.

use super::Replicator;
use crate::{
    Error, Result,
    external::{Loaded, Script},
    plan::{Analysis, Plan, Scenario},
};

/// What a user's function does in a study.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Design,
    Method,
}

impl Role {
    /// Ends the names of what such a function has [`Loaded`].
    fn suffix(self) -> &'static str {
        match self {
            Self::Design => " of the design",
            Self::Method => " of the method",
        }
    }
}

/// Whether the design loaded what has this name in a [`Loaded`].
pub(crate) fn is_of_design(name: &str) -> bool {
    name.ends_with(Role::Design.suffix())
}

/// The functions of the user's that a plan names.
#[derive(Clone, Copy)]
pub struct OwnCode<'a>(pub &'a Plan);

impl<'a> OwnCode<'a> {
    /// Whether there are any.
    pub(crate) fn is_used(self) -> bool {
        let plan = self.0;
        (0..plan.methods.len()).any(|method| plan.method_script(method).is_some())
            || (plan.scenarios.iter()).any(|scenario| plan.design_script(scenario).is_some())
    }

    /// What the design and any method have loaded so far; empty for built-in kinds. Results are
    /// stored with it, because a function may load a package at any replication.
    pub(crate) fn loaded(self, scenario: &Scenario, analysis: Option<&Analysis>) -> Loaded {
        let named = self.scripts(scenario, analysis).flat_map(|(role, script)| {
            let loaded = script.loaded().into_iter();
            loaded.map(move |(name, digest)| (name + role.suffix(), digest))
        });
        named.collect()
    }

    /// Says, for each function, what is no longer installed as it was when `earlier` was loaded.
    /// Rows stored with `earlier` are then stale. It may start the interpreter.
    pub(crate) fn changed_since(
        self,
        scenario: &Scenario,
        analysis: Option<&Analysis>,
        earlier: &Loaded,
    ) -> Result<Vec<(Role, String)>> {
        let mut changes = Vec::new();
        for (role, script) in self.scripts(scenario, analysis) {
            let own = earlier.iter().filter_map(|(name, digest)| {
                Some((name.strip_suffix(role.suffix())?, digest.as_str()))
            });
            let own: Vec<_> = own.collect();
            let mut change = script.first_change(&own)?;
            // A function may look for its packages in places of its own, which only a call shows.
            if change.is_some() && !script.has_been_called() {
                self.try_once(scenario, analysis)?;
                change = script.first_change(&own)?;
            }
            changes
                .extend(change.map(|change| (role, format!("for {}, {change}", script.title()))));
        }
        Ok(changes)
    }

    /// Starts the interpreter of each of the user's methods, and calls those that a run would reach
    /// only after its first scenario. A missing package or a wrong return value then stops the run
    /// in its first seconds, not hours in.
    pub fn try_methods(self) -> Result<()> {
        for (index, method) in self.0.methods.iter().enumerate() {
            let Some(script) = self.0.method_script(index) else {
                continue;
            };
            script.warm_up().map_err(|error| {
                let message = format!("method `{}` cannot start: {error}", method.name);
                Error::new(Error::from(error).exit, message)
            })?;
            let first = self.0.analyses().find(|(_, at)| at.method == index);
            if let Some((scenario, analysis)) = first.filter(|(at, _)| at.number > 1) {
                self.try_once(scenario, Some(analysis))?;
            }
        }
        Ok(())
    }

    pub(crate) fn try_once(self, scenario: &Scenario, analysis: Option<&Analysis>) -> Result<()> {
        let mut replicator = Replicator::new(self.0);
        replicator.generate(scenario, 1)?;
        analysis.map_or(Ok(()), |analysis| replicator.fit(analysis, None).map(drop))
    }

    fn scripts(
        self,
        scenario: &Scenario,
        analysis: Option<&Analysis>,
    ) -> impl Iterator<Item = (Role, &'a Script)> {
        let design = self.0.design_script(scenario);
        let method = analysis.and_then(|analysis| self.0.method_script(analysis.method));
        let scripts = [(Role::Design, design), (Role::Method, method)].into_iter();
        scripts.filter_map(|(role, script)| Some((role, script?)))
    }
}
