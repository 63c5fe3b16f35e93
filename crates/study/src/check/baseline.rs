//! What is kept of a run for later runs to be compared with.
//!
//! The JSON form is committed by users, so every later release must go on reading it.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    io::{self, BufRead, BufReader},
    path::Path,
};

use serde::{Deserialize, Serialize};

use super::{change::tolerance, checksum::Checksum};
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
    /// The replications after those. The first release's files have none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub later: BTreeMap<Quantity, Checksum>,
}

impl Record {
    /// Keeps every replication of a series.
    pub fn new(series: &Series, performance: &Performance) -> Self {
        let finite = |number: f64| number.is_finite().then_some(number);
        let measures = (performance.measures.iter())
            .filter(|(measure, _)| MEASURES.contains(measure))
            .map(|&(measure, found)| (measure, (finite(found.value), finite(found.mcse), found.n)));

        let column = |quantity: Quantity| {
            let mut column = vec![None; performance.attempts() as usize];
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
            later: BTreeMap::new(),
        }
    }

    /// How many replications the run had.
    pub fn replications(&self) -> usize {
        let share = self.measure(Measure::Convergence);
        share.map_or(0, |share| share.n as usize)
    }

    /// How many of them are kept one by one.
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

    /// Keeps the first `kept` replications and checksums of the others. Drops the digits worth less
    /// than a tenth of the least change that can fail a comparison.
    pub fn shorten(&mut self, kept: usize) {
        let unit = self.unit();
        for (&quantity, column) in &mut self.values {
            if column.len() > kept {
                let later = Checksum::of(column.drain(kept..), tolerance(quantity, unit));
                self.later.insert(quantity, later);
            }
            let least = tolerance(quantity, unit) / 10.0;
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
            design: scenario.design.value(),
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

#[derive(Deserialize)]
struct Version {
    survmc_baseline: u32,
}

/// Whether `path` is a baseline file, of any release. Other files are read only up to their first
/// byte that is not JSON.
pub fn is_baseline(path: &Path) -> bool {
    let read = || {
        let mut file = BufReader::new(fs::File::open(path)?);
        let mark = encoding_rs::Encoding::for_bom(file.fill_buf()?);
        file.consume(mark.map_or(0, |(_, length)| length));
        io::Result::Ok(serde_json::from_reader::<_, Version>(file)?)
    };
    path.is_file() && read().is_ok()
}

impl BaselineFile {
    pub fn new(scenarios: Vec<(ScenarioKey, Vec<Record>)>) -> Self {
        Self {
            survmc_baseline: FORMAT,
            scenarios,
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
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
