//! Everything about a study that can be written down, so that a results folder explains itself.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{SeqAccess, Visitor},
};
use survmc_core::{Alternative, Model, Name};

use super::{PackedJson, Probe, keys};
use crate::{
    layout::{Level, VariedKey},
    summary::{self, Measure, Performance, ScenarioSummary, Timing, levels_label},
};

/// A study's scenarios, methods and checks as plain data. Reading one runs nothing.
///
/// It is stored as JSON, so a field added later needs `#[serde(default)]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    /// The study's name; safe as the name of a folder.
    pub name: String,
    /// What the study is for, in its author's words.
    pub aims: Option<String>,
    /// The seed that every stream's key includes.
    pub seed: u64,
    /// Replications of each scenario; with [`precision`](Self::precision), the greatest number.
    pub replications: u64,
    /// The confidence level of intervals.
    pub level: f64,
    /// Null values that are not 0, by parameter.
    pub nulls: BTreeMap<String, f64>,
    /// The size of tests, if it is not one minus the level.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alpha: Option<f64>,
    /// The parameters whose tests are one-sided.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub alternatives: BTreeMap<String, Alternative>,
    /// Further parameters, which every method estimates if it can.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub estimands: Vec<Name>,
    /// The name of the method that others are compared with.
    pub reference: String,
    /// Whether a summary keeps only the replications in which every method counts.
    pub complete_replications: bool,
    /// The design keys across whose levels the same subjects are drawn.
    pub common_random_numbers: Vec<String>,
    /// Stop each scenario once it is precise enough.
    pub precision: Option<Precision>,
    /// The design keys that differ between scenarios, in file order.
    pub varied: Vec<VariedKey>,
    /// The methods, in file order, with `vary` expanded.
    pub methods: Vec<MethodOutline>,
    /// The scenarios, in order of their numbers.
    #[serde(deserialize_with = "compact_scenarios")]
    pub scenarios: Vec<Scenario>,
    /// The `[[checks]]`.
    pub checks: Vec<Check>,
    /// What `survmc solve` has tried, if the scenarios are those and not the study file's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub probes: Vec<Probe>,
}

/// One method, the same in every scenario.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MethodOutline {
    /// Its name in the results: `NAME`, or `NAME:KEY=LEVEL,...` if the table has a `vary`.
    pub name: String,
    /// The `NAME` of its `[methods.NAME]` table.
    pub table: String,
    /// Its kind in the registry.
    pub kind: String,
    /// Its settings as an object, defaults included.
    pub settings: serde_json::Value,
    /// Its [`Method::revision`](survmc_core::Method::revision).
    #[serde(default)]
    pub revision: u32,
    /// The digest of each script and `depends` path of a user's function.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
    /// Keys its random stream. It depends on the name alone.
    #[serde(with = "keys::hex")]
    pub stream_key: u64,
}

impl MethodOutline {
    /// What it fits in `analysis`, in a line: its formula, or else the user's function, whose
    /// model is unknown.
    pub fn fits(&self, analysis: &Analysis) -> String {
        let text = |key: &str| {
            self.settings[key]
                .as_str()
                .filter(|_| !self.files.is_empty())
        };
        match (
            text("function"),
            text("file"),
            self.settings["command"].as_array(),
        ) {
            (Some(function), Some(file), _) => format!("{function}() in {file}"),
            (_, _, Some(words)) => {
                let words = words.iter().filter_map(serde_json::Value::as_str);
                words.collect::<Vec<_>>().join(" ")
            }
            _ => analysis.model.formula.to_string(),
        }
    }

    /// This method's seed for the data set that has `data_seed`.
    pub fn seed(&self, data_seed: u64) -> u64 {
        keys::derive_seed(self.stream_key, data_seed)
    }
}

/// One design with its values, and the methods that are fitted to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scenario {
    /// Its number, from 1.
    pub number: usize,
    /// One value for each of [`Outline::varied`].
    pub levels: Vec<Level>,
    /// The design's `kind` and values as an object, for
    /// [`Task::scenario`](survmc_core::Task::scenario). A default is there only if the file gives
    /// it, so compare designs by their [`fingerprint`](Self::fingerprint).
    pub design: PackedJson,
    /// The design's [`revision`](survmc_sim::Design::revision).
    #[serde(default)]
    pub revision: u32,
    /// The digest of each script and `depends` path of a user's function.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
    /// Its replications, if they are not the study's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replications: Option<u32>,
    /// How the data arise, in sentences.
    pub description: String,
    /// Roughly how many rows a data set has.
    pub expected_rows: f64,
    /// Keys the data's random streams. Scenarios with common random numbers share it.
    #[serde(with = "keys::hex")]
    pub stream_key: u64,
    /// 32 hexadecimal digits that change with anything that changes the data, the seed included.
    /// No two scenarios of a study share them.
    pub fingerprint: String,
    /// The methods that run here, in the order of [`Outline::methods`]; at least one.
    pub analyses: Vec<Analysis>,
}

impl Scenario {
    /// The seed of the data set of `replication`, which counts from 1.
    pub fn data_seed(&self, replication: u64) -> u64 {
        keys::derive_seed(self.stream_key, replication)
    }
}

/// Reads scenarios without the memory that plain reading wastes, above all on copies of a model.
fn compact_scenarios<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<Scenario>, D::Error> {
    struct Compacting;

    impl<'de> Visitor<'de> for Compacting {
        type Value = Vec<Scenario>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list of scenarios")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
            let (mut scenarios, mut last_models) = (Vec::new(), BTreeMap::new());
            while let Some(mut scenario) = list.next_element::<Scenario>()? {
                scenario.analyses.shrink_to_fit();
                scenario.levels.shrink_to_fit();
                for Analysis { method, model, .. } in &mut scenario.analyses {
                    match last_models.get(method).filter(|last| *last == model) {
                        Some(last) => *model = Arc::clone(last),
                        None => drop(last_models.insert(*method, model.clone())),
                    }
                }
                scenarios.push(scenario);
            }
            Ok(scenarios)
        }
    }

    list.deserialize_seq(Compacting)
}

/// One method in one scenario.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Analysis {
    /// The method's position in [`Outline::methods`].
    pub method: usize,
    /// What it fits here.
    pub model: Arc<Model>,
    /// 32 hexadecimal digits that change with anything that changes its fit to given data: name,
    /// settings, model, level, null values, alternatives, estimands, scripts and revision. The
    /// design is not in them, and neither are the [`truth`](Self::truth) overrides, which need no new fits.
    pub fingerprint: String,
    /// True values that replace the design's; `None` says that there is no true value.
    pub truth: BTreeMap<String, Option<f64>>,
}

impl Analysis {
    /// The true value of `parameter`, given the one that the design has for this model.
    pub fn truth_of(&self, parameter: &str, from_design: Option<f64>) -> Option<f64> {
        self.truth.get(parameter).copied().unwrap_or(from_design)
    }
}

/// A band that a measure must lie in, for one method.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// The method's name. A check on a table with `vary` becomes one check for each method.
    pub method: String,
    /// The parameter.
    pub parameter: String,
    /// The measure.
    pub measure: Measure,
    /// The lower and upper end; finite, and in order.
    pub within: [f64; 2],
    /// The numbers of the scenarios that its `where` selects and the method runs in; at least one.
    pub scenarios: Vec<usize>,
    /// Its line in the study file.
    pub line: usize,
}

/// The `[precision]` table: Monte Carlo errors at which a scenario may stop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Precision {
    /// The least number of replications; at most [`Outline::replications`].
    pub min_replications: u64,
    /// The greatest Monte Carlo standard error of each measure; positive, and at least one.
    pub mcse: Vec<(Measure, f64)>,
    /// The names of the methods that count; all, if empty.
    pub methods: Vec<String>,
    /// The parameters that count; all, if empty.
    pub parameters: Vec<String>,
}

impl Outline {
    /// The position in [`methods`](Self::methods) of the method with this name.
    pub fn method_index(&self, name: &str) -> Option<usize> {
        self.methods.iter().position(|method| method.name == name)
    }

    /// The scenario with this number, or a message that says which there are.
    pub fn scenario(&self, number: usize) -> crate::Result<&Scenario> {
        let count = self.scenarios.len();
        let found = number.checked_sub(1).and_then(|at| self.scenarios.get(at));
        found.ok_or_else(|| {
            crate::Error::input(format!(
                "there is no scenario {number}: the study has scenarios 1 to {count}, \
                 which `survmc plan` lists"
            ))
        })
    }

    /// The replications of a scenario; with [`precision`](Self::precision), the greatest number.
    pub fn replications_of(&self, scenario: &Scenario) -> u64 {
        scenario.replications.map_or(self.replications, u64::from)
    }

    /// The scripts and data that the study names, with their digests.
    pub(crate) fn named_files(&self) -> BTreeMap<&String, &String> {
        let methods = self.methods.iter().flat_map(|each| &each.files);
        let designs = self.scenarios.iter().flat_map(|each| &each.files);
        methods.chain(designs).collect()
    }

    /// A copy of everything but the scenarios.
    pub(crate) fn without_scenarios(&self) -> Self {
        Self {
            name: self.name.clone(),
            aims: self.aims.clone(),
            nulls: self.nulls.clone(),
            alternatives: self.alternatives.clone(),
            estimands: self.estimands.clone(),
            reference: self.reference.clone(),
            common_random_numbers: self.common_random_numbers.clone(),
            precision: self.precision.clone(),
            varied: self.varied.clone(),
            methods: self.methods.clone(),
            scenarios: Vec::new(),
            checks: self.checks.clone(),
            probes: self.probes.clone(),
            ..*self
        }
    }

    /// Every analysis of every scenario, in order.
    pub fn analyses(&self) -> impl Iterator<Item = (&Scenario, &Analysis)> {
        let scenarios = self.scenarios.iter();
        scenarios.flat_map(|scenario| scenario.analyses.iter().map(move |at| (scenario, at)))
    }

    /// Each varied key that a scenario sets, with its value.
    pub fn levels(&self, scenario: &Scenario) -> Vec<(String, String)> {
        let pairs = self.varied.iter().zip(&scenario.levels);
        pairs
            .filter(|(_, level)| **level != Level::Missing)
            .map(|(varied, level)| (varied.key.clone(), level.to_string()))
            .collect()
    }

    /// A scenario's varied values, such as `clusters = 37, var.x = 0.2`.
    pub fn label(&self, scenario: &Scenario) -> String {
        levels_label(&self.levels(scenario))
    }

    /// Labels a scenario's measures and times with its number and levels.
    pub fn scenario_summary(
        &self,
        scenario: &Scenario,
        performance: Vec<Performance>,
        timing: Vec<Timing>,
    ) -> ScenarioSummary {
        ScenarioSummary {
            scenario: scenario.number as u32,
            levels: self.levels(scenario),
            performance,
            timing,
        }
    }

    /// The choices that this study's summaries depend on.
    pub fn summary_settings(&self) -> summary::Settings {
        summary::Settings {
            level: self.level,
            nulls: self.nulls.clone(),
            reference: Some(self.reference.clone()),
            complete_replications: self.complete_replications,
            alpha: self.alpha,
            alternatives: self.alternatives.clone(),
        }
    }
}
