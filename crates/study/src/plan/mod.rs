//! The scenarios and methods that a study file expands to.

mod checks;
mod expand;
mod keys;
mod methods;
mod outline;
mod packed;
mod parameters;
mod question;
mod scenarios;
mod selection;
#[cfg(test)]
mod tests;
mod varied;

use std::{
    ops::Deref,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use outline::{Analysis, Check, MethodOutline, Outline, Precision, Scenario};
pub use packed::PackedJson;
pub use question::{Probe, Question, Target};
use scenarios::Scenarios;
use survmc_core::{Method, Name};
use survmc_sim::Design;

pub use crate::layout::{Level, LevelKind, VariedKey};
use crate::{Registry, Result, external::Script, registry::BuiltMethod, study_file};

/// Values from the command line that replace the study file's.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// Use this seed, not the study file's.
    pub seed: Option<u64>,
    /// Use this many replications of each scenario, not the study file's.
    pub replications: Option<u64>,
    /// If there are any, these scenarios, without `[[checks]]` and `[precision]`.
    pub probes: Vec<Probe>,
}

/// A valid study, ready to run. It dereferences to its [`Outline`].
///
/// ```
/// use survmc::{Registry, plan::Plan, replicate::Replicator};
///
/// let text = r#"
///     name = "small"
///     seed = 1
///     replications = 100
///     vary.subjects = [50, 200]
///     methods.cox.kind = "cox"
///
///     [design]
///     kind = "cox"
///     baseline = { kind = "exponential", rate = 1 }
///     covariates.x = "normal"
///     beta.x = 0.5
/// "#;
/// let plan = Plan::parse(text, "small.toml".as_ref(), &Registry::built_in(), &Default::default())?;
/// let scenario = plan.scenario(2)?;
/// assert_eq!(plan.label(scenario), "subjects = 200");
/// assert_eq!(plan.truth(scenario, &scenario.analyses[0], "beta.x"), Some(0.5));
///
/// let mut replicator = Replicator::new(&plan);
/// replicator.generate(scenario, 17)?;
/// assert!(replicator.fit(&scenario.analyses[0], None)?.status.is_usable());
/// # Ok::<(), survmc::Error>(())
/// ```
pub struct Plan {
    /// What can be written down.
    pub outline: Arc<Outline>,
    /// The study file's path.
    pub path: PathBuf,
    /// The study file's text.
    pub text: String,
    /// The scripts and `depends` (files or folders) that it names, as written: relative to its
    /// folder, or absolute.
    pub files: Vec<PathBuf>,
    /// The number of the scenario of each of [`Outline::probes`]. Two may share one.
    pub(crate) probe_scenarios: Vec<usize>,
    source: Scenarios,
    built_methods: Vec<BuiltMethod>,
}

impl Deref for Plan {
    type Target = Outline;

    fn deref(&self) -> &Outline {
        &self.outline
    }
}

impl Plan {
    /// Reads, checks and expands the study file at `path`.
    pub fn load(path: &Path, registry: &Registry, overrides: &Overrides) -> Result<Self> {
        Self::parse(&study_file::read_text(path)?, path, registry, overrides)
    }

    /// Checks and expands `text`, as if it were the file at `path`.
    pub fn parse(
        text: &str,
        path: &Path,
        registry: &Registry,
        overrides: &Overrides,
    ) -> Result<Self> {
        expand::plan(text, path, registry, overrides).map_err(|problem| problem.in_file(path, text))
    }

    /// The design of one of this plan's scenarios.
    pub fn design(&self, scenario: &Scenario) -> Arc<dyn Design> {
        self.source.design(scenario.number)
    }

    /// Its [`Design::stated_parameters`].
    pub(crate) fn stated_parameters(&self, scenario: &Scenario) -> &[Name] {
        &self.source.designs[scenario.number - 1].stated
    }

    /// The method at this position of [`Outline::methods`].
    pub fn method(&self, index: usize) -> &dyn Method {
        &*self.built_methods[index].method
    }

    /// The user's function behind a scenario's design, if it is one.
    pub(crate) fn design_script(&self, scenario: &Scenario) -> Option<&Script> {
        self.source.designs[scenario.number - 1].script.as_deref()
    }

    /// The user's function behind a method, if it is one.
    pub(crate) fn method_script(&self, index: usize) -> Option<&Script> {
        self.built_methods[index].script.as_deref()
    }

    /// The design's true value for the model of `analysis`, before any `truth` override.
    pub fn design_truth(
        &self,
        scenario: &Scenario,
        analysis: &Analysis,
        parameter: &str,
    ) -> Option<f64> {
        self.design(scenario).truth(parameter, &analysis.model)
    }

    /// The true value that estimates of `parameter` are judged against.
    pub fn truth(&self, scenario: &Scenario, analysis: &Analysis, parameter: &str) -> Option<f64> {
        analysis.truth_of(parameter, self.design_truth(scenario, analysis, parameter))
    }
}
