//! Judges a study's `[[checks]]`.

use std::collections::HashMap;

use rayon::prelude::*;

use super::{
    BANDS_FALSE_ALARM, Finding, Section,
    limits::{Band, fewest_hits, projected},
};
use crate::{
    plan::{Check, Outline},
    summary::{
        MISSING, Measure, Performance, ScenarioSummary, Value, decimals, significant, to_decimals,
    },
    tabular::Heading::{Number, Text},
};

/// The least share of its replications that a verdict may rest on, unless a check on
/// `convergence` allows fewer.
const LEAST_USABLE: f64 = 0.95;

/// The bands of a study, which share one chance of a false alarm.
pub(super) struct Bands<'a> {
    checks: &'a [Check],
    false_alarm: f64,
    /// The lowest band on `convergence`, by scenario and method.
    expected_failures: HashMap<(u32, &'a str), [f64; 2]>,
}

impl<'a> Bands<'a> {
    pub fn new(checks: &'a [Check]) -> Self {
        let count: usize = checks.iter().map(|check| check.scenarios.len()).sum();
        let mut expected_failures = HashMap::new();
        for check in checks
            .iter()
            .filter(|at| at.measure == Measure::Convergence)
        {
            for &scenario in &check.scenarios {
                let lowest = expected_failures.entry((scenario as u32, &*check.method));
                let lowest = lowest.or_insert(check.within);
                lowest[0] = lowest[0].min(check.within[0]);
            }
        }
        Self {
            checks,
            false_alarm: BANDS_FALSE_ALARM / count as f64,
            expected_failures,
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
        let is_expected = || {
            let band = self.expected_failures.get(&(scenario, method));
            band.is_some_and(|band| used >= fewest_hits(replications, band[0], self.false_alarm))
        };
        let is_few = (used as f64 / replications as f64) < LEAST_USABLE;
        (used == 0 || (is_few && !is_expected())).then(|| {
            format!(
                "too many failed fits: only {used} of {replications} replications count. If that \
                 is expected, state it in a check on `convergence`"
            )
        })
    }

    /// A finding for each check in each of its scenarios. `judge` gives the cells that end
    /// with the limits, and any failure.
    fn findings(
        &self,
        summaries: &[ScenarioSummary],
        judge: impl Fn(Case<'_>) -> (Vec<String>, Option<String>) + Sync,
    ) -> Vec<Finding> {
        let by_number: HashMap<_, _> = (summaries.iter())
            .map(|summary| (summary.scenario, &summary.performance[..]))
            .collect();
        let of_check = |check: &Check| {
            let band = &Band::new(check.measure, check.within, self.false_alarm);
            let within = check.within.map(|end| significant(end, 6)).join("..");
            let topic = format!("{} in {within}", check.measure);
            let finding = |&scenario: &usize| {
                let scenario = scenario as u32;
                let measured = by_number.get(&scenario).map(|all| measured(check, all));
                let (mut cells, failure) = judge(Case {
                    check,
                    band,
                    scenario,
                    measured,
                });
                cells.insert(cells.len() - 1, within.clone());
                cells.insert(0, check.measure.to_string());
                Finding {
                    scenario: Some(scenario),
                    method: check.method.clone(),
                    parameter: check.parameter.clone(),
                    topic: topic.clone(),
                    failure,
                    cells,
                }
            };
            Vec::from_iter(check.scenarios.iter().map(finding))
        };
        self.checks.par_iter().flat_map_iter(of_check).collect()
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
        section.findings = self.findings(summaries, |case| {
            let Case { check, band, .. } = case;
            let (cells, failure) = match case.measured.unwrap_or_else(|| measured(check, &[])) {
                Ok((found, replications)) => {
                    let failure = outside(band, found)
                        .or_else(|| {
                            self.too_few(case.scenario, &check.method, found.n, replications)
                        })
                        .or_else(|| undecided(band, found, replications));
                    (shown(band, found), failure)
                }
                Err(reason) => ([MISSING; 2].map(String::from), Some(reason)),
            };
            let failure = failure.map(|reason| format!("{reason} (line {})", check.line));
            (cells.into(), failure)
        });
        section
    }
}

/// One check in one scenario.
struct Case<'a> {
    check: &'a Check,
    band: &'a Band,
    scenario: u32,
    /// See [`measured`]; `None` if the scenario has no summary.
    measured: Option<Result<(Value, u64), String>>,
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
    let replications = performance.attempts();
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
    section.findings = bands.findings(pilot, |case| {
        let forecast = match case.measured {
            Some(Ok((found, replications))) => Ok(projected(found, replications, planned)),
            Some(Err(reason)) => Err(Some(format!("in the pilot, {reason}"))),
            // A share's limits need no pilot.
            None if case.check.measure.is_share() => Ok(Value {
                value: 0.0,
                mcse: 0.0,
                n: planned,
            }),
            None => Err(None),
        };
        match forecast {
            Ok(found) if !found.mcse.is_nan() => {
                let [_, limits] = shown(case.band, found);
                (vec![limits], undecided(case.band, found, planned))
            }
            other => (vec![MISSING.into()], other.err().flatten()),
        }
    });
    section.to_text()
}
