//! Reads `[[checks]]` and `[precision]`.

use super::{Check, Outline, Precision, methods, parameters::Mentions, scenarios::Scenarios};
use crate::study_file::{CheckTable, Checked, Node, PrecisionTable, line_of};

/// One check for each method that `table` names.
pub(super) fn expand(
    table: &CheckTable,
    node: &Node,
    text: &str,
    outline: &Outline,
    scenarios: &Scenarios,
    mentions: &mut Mentions,
) -> Checked<Vec<Check>> {
    check_band(table, node.nearest("within"))?;
    let selected = scenarios.select(node.child("where"))?;
    let named = methods::named(outline, &table.method, node.nearest("method"))?;
    let checks = named.into_iter().map(|index| {
        let name = &outline.methods[index].name;
        let runs = |number: &usize| {
            let analyses = &outline.scenarios[number - 1].analyses;
            analyses.iter().any(|analysis| analysis.method == index)
        };
        let numbers: Vec<_> = selected.iter().copied().filter(runs).collect();
        if numbers.is_empty() {
            let message = format!("`{name}` runs in none of these scenarios");
            return Err(node.nearest("where").problem(message));
        }
        mentions.add(
            &table.parameter,
            &node.nearest("parameter").span,
            Some(index),
        );
        Ok(Check {
            method: name.clone(),
            parameter: table.parameter.clone(),
            measure: table.measure,
            within: table.within,
            scenarios: numbers,
            line: line_of(text, &node.span),
        })
    });
    checks.collect()
}

fn check_band(table: &CheckTable, node: &Node) -> Checked<()> {
    let [low, high] = table.within;
    let (least, greatest) = table.measure.range();
    let measure = table.measure.as_str();
    if low >= high {
        let problem = node.problem("the band's lower end must be below its upper end");
        Err(problem.help("write `within = [low, high]`"))
    } else if table.measure.is_share() && (low < 0.0 || high > 1.0) {
        let problem = node.problem(format!("`{measure}` is a share between 0 and 1"));
        Err(problem.help("write 0.95, not 95"))
    } else if low <= least && high >= greatest {
        let problem = node.problem(format!("this band holds every value of `{measure}`"));
        Err(problem.help("narrow it, or the check can never fail"))
    } else {
        Ok(())
    }
}

/// `written_replications` is the study file's number, which `--replications` may have replaced.
pub(super) fn precision(
    table: PrecisionTable,
    node: &Node,
    written_replications: u64,
    outline: &Outline,
    mentions: &mut Mentions,
) -> Checked<Precision> {
    if table.mcse.is_empty() {
        let problem = node.nearest("mcse").problem("`mcse` names no measure");
        return Err(problem.help("write, for example, `mcse = { coverage = 0.005 }`"));
    }
    if let Some((measure, _)) = table.mcse.iter().find(|(_, mcse)| **mcse <= 0.0) {
        let value = node.nearest("mcse").nearest(measure.as_str());
        return Err(value.mismatch("a positive Monte Carlo error"));
    }
    if !(2..=written_replications).contains(&table.min_replications) {
        return Err(node
            .nearest("min_replications")
            .mismatch(&format!("2 to {written_replications}"))
            .help("`replications`, at the top, is the greatest number"));
    }
    let mut names = indexmap::IndexSet::new();
    for name in &table.methods {
        let named = methods::named(outline, name, node.nearest("methods"))?;
        names.extend(named.into_iter().map(|at| outline.methods[at].name.clone()));
    }
    for parameter in &table.parameters {
        mentions.add(parameter, &node.nearest("parameters").span, None);
    }
    Ok(Precision {
        min_replications: table.min_replications.min(outline.replications),
        mcse: table.mcse.into_iter().collect(),
        methods: names.into_iter().collect(),
        parameters: table.parameters,
    })
}
