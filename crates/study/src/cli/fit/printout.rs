//! A fit for people, laid out as R's summaries are.

use survmc_core::{Baseline, Details, Estimate, Fit, FrailtyLaw};

use super::Outcome;
use crate::{
    summary::MISSING,
    terminal::{Heading, Table, printable},
};

/// The title of each table of parameters other than coefficients, with the names that it holds.
const GROUPS: [(&str, &[&str]); 4] = [
    ("Random effects", &["var.", "cov.", "frailty."]),
    (
        "Baseline hazard, at covariates of 0",
        &["baseline", "cumhaz"],
    ),
    ("Log odds of each stratum against the first", &["gamma."]),
    ("Other parameters", &[""]),
];

pub(super) fn text(outcome: &Outcome<'_>) -> String {
    let interval = format!("{}% interval", (outcome.level * 1e8).round() / 1e6);
    let known = outcome
        .fit
        .estimates
        .iter()
        .filter(|entry| !entry.estimate.is_nan());
    let (coefficients, mut rest): (Vec<_>, Vec<_>) =
        known.partition(|entry| entry.name.starts_with("beta."));
    let mut tables = vec![("Coefficients", coefficient_table(&coefficients, &interval))];
    for (title, prefixes) in GROUPS {
        let group: Vec<_> = rest
            .extract_if(.., |entry| {
                prefixes.iter().any(|prefix| entry.name.starts_with(prefix))
            })
            .collect();
        tables.push((title, parameter_table(&group, &interval)));
    }
    tables.extend(
        outcome
            .fit
            .details
            .as_deref()
            .map(|details| ("Likelihood-ratio tests", test_table(details))),
    );
    tables.push(("About the fit", diagnostic_table(outcome.fit)));
    let tables = tables
        .iter()
        .filter(|(_, table)| !table.is_empty())
        .map(|(title, table)| format!("{title}\n{}", table.to_text()));
    let sections: Vec<String> = [paragraph(opening(outcome))]
        .into_iter()
        .chain(tables)
        .chain([paragraph(closing(outcome))])
        .collect();
    sections.join("\n")
}

fn paragraph(lines: Vec<String>) -> String {
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn opening(
    Outcome {
        kind,
        model,
        fit,
        notes,
        ..
    }: &Outcome<'_>,
) -> Vec<String> {
    let baseline = match model.baseline {
        Baseline::Unspecified => None,
        Baseline::Exponential => Some("exponential baseline"),
        Baseline::Weibull => Some("Weibull baseline"),
        Baseline::Gompertz => Some("Gompertz baseline"),
        Baseline::Piecewise(_) => Some("piecewise-constant baseline"),
    };
    let frailty = match model.frailty {
        Some(FrailtyLaw::Lognormal) => Some("normal effects on the log hazard"),
        Some(FrailtyLaw::Gamma) => Some("gamma frailty"),
        Some(FrailtyLaw::Other) | None => None,
    };
    let robust = model
        .formula
        .cluster
        .as_ref()
        .map(|_| "cluster-robust standard errors");
    let strata = model
        .stratum_model
        .as_ref()
        .map(|terms| format!("strata predicted by {terms}"));
    let traits: Vec<&str> = [Some(*kind), baseline, frailty, robust, strata.as_deref()]
        .into_iter()
        .flatten()
        .collect();
    let mut lines = vec![
        format!("Formula: {}", model.formula),
        format!("Method:  {}", traits.join(", ")),
    ];
    if let Some(details) = &fit.details {
        let rows = if model.formula.response.start.is_some() {
            ["interval", "intervals"]
        } else {
            ["subject", "subjects"]
        };
        let counts = [
            (Some(details.rows_used), rows),
            (Some(details.events), ["event", "events"]),
            (details.clusters, ["cluster", "clusters"]),
            (details.strata, ["stratum", "strata"]),
        ];
        let counts: Vec<String> = counts
            .into_iter()
            .filter_map(|(count, noun)| Some(counted(count?, noun)))
            .collect();
        lines.push(format!("Data:    {}", counts.join(", ")));
        lines.extend(details.rows_dropped.iter().map(|(reason, rows)| {
            format!(
                "Dropped: {} where {reason}",
                counted(*rows, ["row", "rows"])
            )
        }));
    }
    lines.extend(notes.iter().cloned());
    lines
}

fn closing(Outcome { fit, .. }: &Outcome<'_>) -> Vec<String> {
    let iterations = fit.iterations.map(|count| {
        format!(
            " after {}",
            counted(count as usize, ["iteration", "iterations"])
        )
    });
    let lines = [
        fit.loglik
            .map(|loglik| format!("Log-likelihood: {loglik:.3}")),
        Some(format!(
            "Status: {}{}",
            fit.status,
            iterations.unwrap_or_default()
        )),
        (!fit.status.is_usable()).then(|| "There is no usable estimate.".into()),
    ];
    lines
        .into_iter()
        .flatten()
        .chain(fit.message.lines().map(String::from))
        .collect()
}

fn counted(count: usize, [one, many]: [&str; 2]) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

fn table(first: &str, numbers: &[&str]) -> Table {
    Table::new(
        [Heading::Text(first)]
            .into_iter()
            .chain(numbers.iter().map(|name| Heading::Number(name))),
    )
}

fn coefficient_table(coefficients: &[&Estimate], interval: &str) -> Table {
    let mut table = table("term", &["coef", "se", "z", "p", "hazard ratio", interval]);
    for entry in coefficients {
        let z = entry.estimate / entry.se;
        table.row([
            entry.name["beta.".len()..].to_string(),
            significant(entry.estimate),
            significant(entry.se),
            if z.is_finite() {
                format!("{z:.2}")
            } else {
                MISSING.into()
            },
            p_value(entry.p_value),
            significant(libm::exp(entry.estimate)),
            range(libm::exp(entry.lower), libm::exp(entry.upper)),
        ]);
    }
    table
}

fn parameter_table(parameters: &[&Estimate], interval: &str) -> Table {
    let tested = parameters.iter().any(|entry| !entry.p_value.is_nan());
    let mut table = table(
        "parameter",
        &["estimate", "se", interval, "p"][..3 + usize::from(tested)],
    );
    for entry in parameters {
        let cells = [
            entry.name.to_string(),
            significant(entry.estimate),
            significant(entry.se),
            range(entry.lower, entry.upper),
        ];
        table.row(
            cells
                .into_iter()
                .chain(tested.then(|| p_value(entry.p_value))),
        );
    }
    table
}

fn test_table(details: &Details) -> Table {
    let mut table = table("hypothesis", &["chi-squared", "p"]);
    for test in &details.tests {
        table.row([
            test.hypothesis.clone(),
            format!("{:.2}", test.statistic),
            p_value(test.p_value),
        ]);
    }
    table
}

fn diagnostic_table(fit: &Fit) -> Table {
    let mut table = table("diagnostic", &["value"]);
    // Dropped rows stand at the top, with their reasons.
    for (name, value) in fit
        .diagnostics
        .iter()
        .filter(|(name, _)| &**name != "rows_dropped")
    {
        let is_count = *value == f64::from(*value as i32);
        table.row([
            name.to_string(),
            if is_count {
                value.to_string()
            } else {
                significant(*value)
            },
        ]);
    }
    table
}

/// Four significant digits, with an exponent only for the very small and the very large.
fn significant(value: f64) -> String {
    let scientific = format!("{value:.3e}");
    match scientific
        .split_once('e')
        .and_then(|(_, exponent)| exponent.parse::<i32>().ok())
    {
        _ if value.is_nan() => MISSING.into(),
        _ if value == 0.0 => "0".into(),
        Some(exponent @ -4..=5) => format!("{value:.*}", (3 - exponent).max(0) as usize),
        _ => scientific,
    }
}

fn range(lower: f64, upper: f64) -> String {
    if lower.is_nan() && upper.is_nan() {
        MISSING.into()
    } else {
        format!("{} to {}", significant(lower), significant(upper))
    }
}

fn p_value(p: f64) -> String {
    match p {
        _ if p.is_nan() => MISSING.into(),
        ..2e-16 => "<2e-16".into(),
        ..1e-4 => format!("{p:.1e}"),
        _ => format!("{p:.4}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_four_digits_at_any_size() {
        let values = [
            0.002_031_883,
            -0.999_96,
            12_345.6,
            2.187_4e-7,
            -0.0,
            f64::INFINITY,
        ];
        assert_eq!(
            values.map(significant),
            ["0.002032", "-1.000", "12346", "2.187e-7", "0", "inf"]
        );
        assert_eq!(
            [0.005_54, 3.12e-7, 0.0].map(p_value),
            ["0.0055", "3.1e-7", "<2e-16"]
        );
    }
}
