//! Tables of performance measures.

use std::iter;

use indexmap::{IndexMap, IndexSet};
use survmc_core::Parameter;

use super::{
    Heading::{Number, Text},
    Table, extremes, number, section, too_long,
};
use crate::{
    summary::{
        MISSING, Measure, Performance, Rejections, ScenarioSummary, round_to_mcse, significant,
    },
    support::{grouped, printable},
};

const PARENTHESES: &str = "Monte Carlo standard errors in parentheses";

pub(super) fn bias(scenarios: &[ScenarioSummary]) -> Option<String> {
    if too_long(scenarios, |scenario| scenario.performance.len()) {
        return ranges(scenarios, Measure::Bias, None);
    }
    let headings = [
        Text("parameter"),
        Text("method"),
        Number("truth"),
        Number("mean"),
        Number("bias"),
        Number("empirical SE"),
        Number("n"),
    ];
    let mut table = Table::new(headings);
    for (scenario, each) in by_parameter(scenarios) {
        let mean = each.get(Measure::Mean);
        let has_only_tests = mean.is_none() && each.get(Measure::Power).is_some();
        if has_only_tests || matches!(Parameter::parse(&each.parameter), Parameter::Test(_)) {
            continue;
        }
        let cells = [
            each.parameter.to_string(),
            each.method.to_string(),
            significant(each.truth, 4),
            // Beside a bias, the mean's error would only repeat the bias's.
            match (mean, each.get(Measure::Bias)) {
                (Some(mean), Some(_)) => round_to_mcse(mean.value, mean.mcse).0,
                _ => cell(each, Measure::Mean),
            },
            cell(each, Measure::Bias),
            cell(each, Measure::EmpiricalSe),
            mean.map_or(0, |mean| mean.n).to_string(),
        ];
        table.under(number(scenarios, scenario)).row(cells);
    }
    section(&format!("Bias ({PARENTHESES})"), &table)
}

pub(super) fn coverage(scenarios: &[ScenarioSummary]) -> Option<String> {
    if too_long(scenarios, |scenario| scenario.performance.len()) {
        let tests = Rejections::ALL.map(|kind| ranges(scenarios, Measure::Power, Some(kind)));
        let all = [ranges(scenarios, Measure::Coverage, None)]
            .into_iter()
            .chain(tests);
        return all.flatten().reduce(|text, more| text + "\n" + &more);
    }
    let rejections = Rejections::common(scenarios.iter().flat_map(|each| &each.performance));
    let headings = [
        Text("parameter"),
        Text("method"),
        Number("coverage"),
        Number("error of SE"),
        Number(rejections.names()[2]),
        Number("n"),
    ];
    let shown = [Measure::Coverage, Measure::RelativeErrorSe, Measure::Power];
    let mut table = Table::new(headings);
    let mut any_null = false;
    for (scenario, each) in by_parameter(scenarios) {
        let counts = shown
            .iter()
            .filter_map(|&measure| Some(each.get(measure)?.n));
        let n = match counts.clone().min().zip(counts.max()) {
            None => continue,
            Some((least, most)) if least == most => most.to_string(),
            Some((least, most)) => format!("{least}..{most}"),
        };
        let [coverage, error, mut power] = shown.map(|measure| cell(each, measure));
        if rejections == Rejections::Rate && each.truth_is_null && power != MISSING {
            any_null = true;
            power.insert_str(0, "* ");
        }
        let (parameter, method) = (each.parameter.to_string(), each.method.to_string());
        table
            .under(number(scenarios, scenario))
            .row([parameter, method, coverage, error, power, n]);
    }
    let title = "Coverage (the error of SE is model SE / empirical SE - 1)";
    let note = "* type I error: the null hypothesis holds\n";
    section(title, &table).map(|text| text + if any_null { note } else { "" })
}

/// Every measure of a small study: one table for each parameter, with methods side by side.
/// A study with many scenarios or methods gets the [tables](super::tables) of a run instead.
pub fn all_measures(scenarios: &[ScenarioSummary]) -> String {
    const METHODS_ABREAST: usize = 3;
    let mut sections = Vec::new();
    if scenarios.len() > 2
        || scenarios
            .iter()
            .any(|scenario| scenario.performance.len() > 9)
    {
        return super::tables(scenarios);
    }
    for scenario in scenarios {
        for (parameter, methods) in parameters(scenario) {
            let about = [parameter, &scenario.label()].join(", ");
            let title = printable(&format!(
                "{} ({PARENTHESES})",
                about.trim_end_matches([',', ' '])
            ));
            for methods in methods.chunks(METHODS_ABREAST) {
                sections.push(section(&title, &side_by_side(methods)));
            }
        }
    }
    sections.push(super::timing::failures(scenarios));
    sections
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join("\n")
}

fn side_by_side(methods: &[&Performance]) -> Table {
    let headings = methods.iter().map(|each| Number(&each.method));
    let mut table = Table::new([Text("measure")].into_iter().chain(headings));
    for measure in Measure::ALL {
        let name = match measure {
            Measure::Power => Rejections::common(methods.iter().copied()).names()[2],
            _ => measure.as_str(),
        };
        if methods.iter().any(|each| each.get(measure).is_some()) {
            let cells = methods.iter().map(|each| cell(each, measure));
            table.row([name.to_owned()].into_iter().chain(cells));
        }
    }
    let counts = methods
        .iter()
        .map(|each| each.get(Measure::Mean).map_or(0, |mean| mean.n));
    table.row(
        ["n".to_owned()]
            .into_iter()
            .chain(counts.map(|n| n.to_string())),
    );
    table
}

fn cell(performance: &Performance, measure: Measure) -> String {
    let found = performance.get(measure);
    found.map_or(MISSING.into(), |value| value.to_string())
}

fn parameters(scenario: &ScenarioSummary) -> IndexMap<&str, Vec<&Performance>> {
    grouped(scenario.performance.iter().map(|at| (&*at.parameter, at)))
}

/// Puts the methods of one parameter on neighbouring rows, where they are easy to compare.
fn by_parameter(
    scenarios: &[ScenarioSummary],
) -> impl Iterator<Item = (&ScenarioSummary, &Performance)> {
    scenarios.iter().flat_map(|scenario| {
        let rows = parameters(scenario).into_values().flatten();
        rows.map(move |each| (scenario, each))
    })
}

/// One measure's range over the scenarios, for each parameter and method; of rejections, only
/// those of one `kind`.
fn ranges(
    scenarios: &[ScenarioSummary],
    measure: Measure,
    kind: Option<Rejections>,
) -> Option<String> {
    let mut groups: IndexMap<_, Vec<_>> = IndexMap::new();
    let mut order = IndexSet::new();
    let cells = scenarios
        .iter()
        .flat_map(|scenario| iter::repeat(scenario).zip(&scenario.performance));
    for (scenario, each) in cells {
        let is_wanted = match kind {
            Some(kind) => kind == each.rejections(),
            None => !matches!(Parameter::parse(&each.parameter), Parameter::Test(_)),
        };
        if let Some(value) = each.get(measure).filter(|_| is_wanted) {
            let key = (order.insert_full(&each.parameter).0, &each.method);
            groups
                .entry(key)
                .or_default()
                .push((scenario.scenario, value));
        }
    }
    groups.sort_by(|a, _, b, _| a.0.cmp(&b.0));
    let mut table = Table::new([
        Text("parameter"),
        Text("method"),
        Number("lowest"),
        Number("highest"),
    ]);
    for ((parameter, method), values) in groups {
        let [lowest, highest] = extremes(values.into_iter(), |at| at.value, |at| at.to_string());
        table.row([&**order[parameter], method, &lowest, &highest]);
    }
    let title = format!(
        "{} as value (Monte Carlo standard error) [scenario]; the report has every scenario",
        kind.map_or(measure.title(), |kind| kind.names()[1]),
    );
    section(&title, &table)
}
