//! What is kept of a run for later runs to be compared with.
//!
//! The JSON form is committed by users, so every later release must go on reading it.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::Path,
};

use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    plan::{Outline, Scenario},
    summary::{Measure, Performance, Row, ScenarioSummary, Series, Value},
};

const FORMAT: u32 = 1;

/// The measures that are kept from all the replications of a run.
pub(super) const MEASURES: [Measure; 7] = [
    Measure::Mean,
    Measure::EmpiricalSe,
    Measure::ModelSe,
    Measure::Coverage,
    Measure::IntervalWidth,
    Measure::Power,
    Measure::Convergence,
];

/// A number that is kept from each replication.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Quantity {
    Estimate,
    Se,
    Lower,
    Upper,
    PValue,
}

impl Quantity {
    pub const ALL: [Self; 5] = [
        Self::Estimate,
        Self::Se,
        Self::Lower,
        Self::Upper,
        Self::PValue,
    ];

    fn of(self, row: &Row) -> f64 {
        match self {
            Self::Estimate => row.estimate,
            Self::Se => row.se,
            Self::Lower => row.lower,
            Self::Upper => row.upper,
            Self::PValue => row.p_value,
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Estimate => "estimates",
            Self::Se => "standard errors",
            Self::Lower => "lower interval ends",
            Self::Upper => "upper interval ends",
            Self::PValue => "p-values",
        }
    }
}

/// One method's results for one parameter.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Record {
    pub method: String,
    pub parameter: String,
    /// Value, Monte Carlo error and count. JSON has no NaN or infinity, so those are null.
    measures: BTreeMap<Measure, (Option<f64>, Option<f64>, u64)>,
    /// By replication from the first, with null for anything but a finite number that counts.
    /// A quantity that no replication has is left out.
    values: BTreeMap<Quantity, Vec<Option<f64>>>,
}

impl Record {
    /// Keeps the first `replications` replications of a series.
    pub fn new(series: &Series, performance: &Performance, replications: u64) -> Self {
        let finite = |number: f64| number.is_finite().then_some(number);
        let measures = (performance.measures.iter())
            .filter(|(measure, _)| MEASURES.contains(measure))
            .map(|&(measure, found)| (measure, (finite(found.value), finite(found.mcse), found.n)));
        let attempted = performance
            .get(Measure::Convergence)
            .map_or(0, |share| share.n);
        let column = |quantity: Quantity| {
            let mut column = vec![None; replications.min(attempted) as usize];
            for row in series.rows().filter(Row::counts) {
                match column.get_mut(row.replication as usize - 1) {
                    Some(cell) => *cell = finite(quantity.of(&row)),
                    None => break,
                }
            }
            (quantity, column)
        };
        Self {
            method: series.method.to_string(),
            parameter: series.parameter.to_string(),
            measures: measures.collect(),
            values: (Quantity::ALL.into_iter().map(column))
                .filter(|(quantity, column)| {
                    *quantity == Quantity::Estimate || column.iter().any(Option::is_some)
                })
                .collect(),
        }
    }

    /// How many replications are kept.
    pub fn kept(&self) -> usize {
        self.values.get(&Quantity::Estimate).map_or(0, Vec::len)
    }

    /// The kept values of a quantity, followed by `None` without end.
    pub fn values(&self, quantity: Quantity) -> impl Iterator<Item = Option<f64>> + Clone {
        let kept = self.values.get(&quantity).into_iter().flatten().copied();
        kept.chain(std::iter::repeat(None))
    }

    pub fn measure(&self, measure: Measure) -> Option<Value> {
        let &(value, mcse, n) = self.measures.get(&measure)?;
        let [value, mcse] = [value, mcse].map(|number| number.unwrap_or(f64::NAN));
        Some(Value { value, mcse, n })
    }

    /// The unit that changes are measured in: the standard deviation of the estimates or, if they
    /// do not vary, their size.
    pub fn unit(&self) -> f64 {
        let sizes = [Measure::EmpiricalSe, Measure::Mean].map(|measure| self.measure(measure));
        let mut sizes = sizes.into_iter().flatten().map(|found| found.value.abs());
        sizes.find(|size| size.is_normal()).unwrap_or(1.0)
    }

    /// Drops the digits worth less than a tenth of the least change that can fail a comparison.
    fn shorten(&mut self) {
        let unit = self.unit();
        for (&quantity, column) in &mut self.values {
            let least = super::change::tolerance(quantity, unit) / 10.0;
            let places = (-libm::log10(least)).ceil().max(0.0) as usize;
            for value in column.iter_mut().flatten() {
                *value = format!("{value:.places$}").parse().unwrap_or(*value);
            }
        }
    }
}

/// One scenario of a run, apart from its estimates.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ScenarioKey {
    /// Its levels, for people.
    pub label: String,
    design: serde_json::Value,
    fingerprint: String,
    stream_key: String,
    /// Each method's median time for a fit.
    pub seconds: BTreeMap<String, f64>,
}

impl ScenarioKey {
    pub fn new(outline: &Outline, scenario: &Scenario, summary: &ScenarioSummary) -> Self {
        let timed = summary.timing.iter().filter(|row| row.median_seconds > 0.0);
        Self {
            label: outline.label(scenario),
            design: scenario.design.clone(),
            fingerprint: scenario.fingerprint.clone(),
            stream_key: format!("{:016x}", scenario.stream_key),
            seconds: timed
                .map(|row| (row.method.to_string(), row.median_seconds))
                .collect(),
        }
    }

    /// Finds, among `keys`, the position of the scenario with a given one's design, whatever their
    /// seeds.
    pub fn finder(keys: &[Self]) -> impl Fn(&Self) -> Option<usize> {
        let fingerprints: HashMap<_, _> =
            keys.iter().map(|key| &key.fingerprint).zip(0..).collect();
        let designs: HashMap<_, _> = keys.iter().map(|key| &key.design).zip(0..).collect();
        move |key| {
            fingerprints
                .get(&key.fingerprint)
                .or(designs.get(&key.design))
                .copied()
        }
    }

    /// Whether the two drew their data sets from the same random streams.
    pub fn has_streams_of(&self, other: &Self) -> bool {
        self.stream_key == other.stream_key
    }
}

/// A baseline small enough to commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct BaselineFile {
    survmc_baseline: u32,
    pub scenarios: Vec<(ScenarioKey, Vec<Record>)>,
}

impl BaselineFile {
    pub fn new(mut scenarios: Vec<(ScenarioKey, Vec<Record>)>) -> Self {
        let records = scenarios.iter_mut().flat_map(|(_, records)| records);
        records.for_each(Record::shorten);
        Self {
            survmc_baseline: FORMAT,
            scenarios,
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            survmc_baseline: u32,
        }
        let refuse = |reason: String| {
            Error::input(format!(
                "cannot read the baseline {}: {reason}",
                path.display()
            ))
        };
        let unknown = |cause: serde_json::Error| {
            refuse(format!(
                "{cause}. Name a results folder, or a file written by `--save-baseline`"
            ))
        };
        let bytes = fs::read(path).map_err(|cause| refuse(cause.to_string()))?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let version: Version = serde_json::from_str(&text).map_err(unknown)?;
        if version.survmc_baseline > FORMAT {
            return Err(refuse("a later release of survmc wrote it".into()));
        }
        serde_json::from_str(&text).map_err(unknown)
    }

    /// JSON with a line for each scenario and each record, so that a diff shows which changed.
    pub fn to_json(&self) -> serde_json::Result<String> {
        let mut scenarios = Vec::new();
        for (key, records) in &self.scenarios {
            let records: Vec<String> = records
                .iter()
                .map(serde_json::to_string)
                .collect::<Result<_, _>>()?;
            scenarios.push(format!(
                "[{}, [\n{}\n]]",
                serde_json::to_string(key)?,
                records.join(",\n")
            ));
        }
        Ok(format!(
            "{{\"survmc_baseline\": {FORMAT}, \"scenarios\": [\n{}\n]}}\n",
            scenarios.join(",\n")
        ))
    }
}
