//! Judges a study's `[[checks]]`.

use std::collections::BTreeMap;

use super::{
    BANDS_FALSE_ALARM, Finding, Section,
    limits::{Band, projected},
};
use crate::{
    plan::{Check, Outline},
    summary::{
        MISSING, Measure, Performance, ScenarioSummary, Value, decimals, significant, to_decimals,
    },
    terminal::Heading::{Number, Text},
};

/// The least share of its replications that a verdict may rest on, unless a check on
/// `convergence` allows fewer.
const LEAST_USABLE: f64 = 0.95;

/// The bands of a study, which share one chance of a false alarm.
pub(super) struct Bands<'a> {
    checks: &'a [Check],
    false_alarm: f64,
}

impl<'a> Bands<'a> {
    pub fn new(checks: &'a [Check]) -> Self {
        let count: usize = checks.iter().map(|check| check.scenarios.len()).sum();
        Self {
            checks,
            false_alarm: BANDS_FALSE_ALARM / count as f64,
        }
    }

    fn band(&self, check: &Check) -> Band {
        Band {
            measure: check.measure,
            within: check.within,
            false_alarm: self.false_alarm,
        }
    }

    /// Why `used` of a method's `replications` are too few for a verdict, if they are.
    pub fn too_few(
        &self,
        scenario: u32,
        method: &str,
        used: u64,
        replications: u64,
    ) -> Option<String> {
        let all = Value {
            value: 1.0,
            mcse: 0.0,
            n: replications,
        };
        let least = (self.checks.iter())
            .filter(|check| check.measure == Measure::Convergence && check.method == method)
            .filter(|check| check.scenarios.contains(&(scenario as usize)))
            .map(|check| self.band(check).limits(all)[0])
            .fold(LEAST_USABLE, f64::min);
        (used == 0 || (used as f64 / replications as f64) < least).then(|| {
            format!(
                "too many failed fits: only {used} of {replications} replications count. If that \
                 is expected, state it in a check on `convergence`"
            )
        })
    }

    /// Each check in each of its scenarios, with the performance that it names.
    fn cases<'b>(
        &self,
        summaries: &'b [ScenarioSummary],
    ) -> impl Iterator<Item = (&'a Check, u32, Option<&'b [Performance]>)> {
        let by_number: BTreeMap<_, _> = (summaries.iter())
            .map(|summary| (summary.scenario, &summary.performance[..]))
            .collect();
        let cases = (self.checks.iter())
            .flat_map(|check| check.scenarios.iter().map(move |&at| (check, at as u32)));
        cases.map(move |(check, scenario)| (check, scenario, by_number.get(&scenario).copied()))
    }

    /// Judges every band in every scenario that it applies to.
    pub fn judge(&self, summaries: &[ScenarioSummary]) -> Section {
        let headings = [
            Text("measure"),
            Number("value"),
            Text("band"),
            Text("limits"),
        ];
        let mut section = Section::new("Bands", headings);
        for (check, scenario, performance) in self.cases(summaries) {
            let band = self.band(check);
            let (value, limits, failure) = match measured(check, performance.unwrap_or(&[])) {
                Ok((found, replications)) => {
                    let [value, limits] = shown(&band, found);
                    let too_few = self.too_few(scenario, &check.method, found.n, replications);
                    let failure = (outside(&band, found).or(too_few))
                        .or_else(|| undecided(&band, found, replications));
                    (value, limits, failure)
                }
                Err(reason) => (MISSING.into(), MISSING.into(), Some(reason)),
            };
            let mut finding = finding(check, scenario, vec![value, range(check.within), limits]);
            finding.failure = failure.map(|reason| format!("{reason} (line {})", check.line));
            section.findings.push(finding);
        }
        section
    }
}

fn finding(check: &Check, scenario: u32, mut cells: Vec<String>) -> Finding {
    cells.insert(0, check.measure.to_string());
    Finding {
        scenario: Some(scenario),
        method: check.method.clone(),
        parameter: check.parameter.clone(),
        topic: format!("{} in {}", check.measure, range(check.within)),
        cells,
        ..Finding::default()
    }
}

/// The value that a check names with the method's number of replications, or why there is none.
fn measured(check: &Check, scenario: &[Performance]) -> Result<(Value, u64), String> {
    let of_method = scenario.iter().filter(|each| *each.method == check.method);
    let Some(performance) = of_method
        .clone()
        .find(|each| *each.parameter == check.parameter)
    else {
        let names: Vec<&str> = of_method.map(|each| &*each.parameter).collect();
        let has = if names.is_empty() {
            "none".into()
        } else {
            names.join(", ")
        };
        return Err(format!(
            "the check matches nothing: the method's parameters are {has}"
        ));
    };
    let replications = performance
        .get(Measure::Convergence)
        .map_or(0, |share| share.n);
    let found = performance.get(check.measure).ok_or_else(|| {
        let lacks = match check.measure {
            _ if performance.get(Measure::Mean).is_none() => "a usable fit",
            Measure::ModelSe | Measure::RelativeErrorSe => "standard errors",
            Measure::BiasEliminatedCoverage | Measure::IntervalWidth => "intervals",
            Measure::Coverage => "intervals and a true value",
            Measure::Power => "p-values",
            Measure::RelativePrecision | Measure::Difference => "the reference method's estimates",
            Measure::RelativeBias => "a true value other than 0",
            Measure::EmpiricalSe => "two usable fits",
            Measure::StandardisedBias => "a true value and estimates that vary",
            _ => "a true value",
        };
        format!("the check matches nothing: {} needs {lacks}", check.measure)
    })?;
    Ok((found, replications))
}

fn outside(band: &Band, found: Value) -> Option<String> {
    let [lowest, highest] = band.limits(found);
    let side = match found.value {
        value if value < lowest || value == f64::NEG_INFINITY => "below",
        value if value > highest || value == f64::INFINITY => "above",
        _ => return None,
    };
    Some(format!(
        "{found} is {side} the band by more than Monte Carlo error explains"
    ))
}

fn undecided(band: &Band, found: Value, replications: u64) -> Option<String> {
    (!band.is_decided_by(found)).then(|| match band.replications_needed(found, replications) {
        Some(needed) => {
            format!("this band needs {needed} replications; the run has {replications}")
        }
        None => format!(
            "{replications} replications are far too few for this band; run more or widen it"
        ),
    })
}

fn range([low, high]: [f64; 2]) -> String {
    format!("{}..{}", significant(low, 6), significant(high, 6))
}

/// The value and the limits, to the same place.
fn shown(band: &Band, found: Value) -> [String; 2] {
    let places = if band.measure.is_share() {
        Some(4)
    } else {
        decimals(found.mcse)
    };
    let text = |number| {
        places.map_or_else(
            || significant(number, 4),
            |places| to_decimals(number, places),
        )
    };
    let [lowest, highest] = band.limits(found).map(text);
    [text(found.value), format!("{lowest}..{highest}")]
}

/// The limits that the planned replications would give each check, forecast from a pilot run.
/// Empty if the study has no checks.
pub fn effective_limits(outline: &Outline, pilot: &[ScenarioSummary]) -> String {
    let (bands, planned) = (Bands::new(&outline.checks), outline.replications);
    let mut section = Section::new("Checks", [Text("measure"), Text("band"), Text("limits")]);
    section.verdicts = ["", "weak"];
    for (check, scenario, performance) in bands.cases(pilot) {
        let band = bands.band(check);
        let forecast = match performance.map(|performance| measured(check, performance)) {
            Some(Ok((found, replications))) => Ok(projected(found, replications, planned)),
            Some(Err(reason)) => Err(Some(format!("in the pilot, {reason}"))),
            // A share's limits need no pilot.
            None if check.measure.is_share() => Ok(Value {
                value: 0.0,
                mcse: 0.0,
                n: planned,
            }),
            None => Err(None),
        };
        let (limits, failure) = match forecast {
            Ok(found) if !found.mcse.is_nan() => {
                let [_, limits] = shown(&band, found);
                (limits, undecided(&band, found, planned))
            }
            Ok(_) => (MISSING.into(), None),
            Err(reason) => (MISSING.into(), reason),
        };
        let finding = finding(check, scenario, vec![range(check.within), limits]);
        section.findings.push(Finding { failure, ..finding });
    }
    section.to_text()
}
