//! A fit for people, laid out as R's summaries are.

use std::fmt;

use super::FittedModel;
use crate::{
    Baseline, Estimate, Fit, FrailtyLaw, Parameter,
    text::{MISSING, counted, printable, table, to_decimals, to_digits},
};

/// A column's heading, and its cell for one estimate.
type Cell<'a> = (&'a str, &'a dyn Fn(&Estimate) -> String);

const COEFFICIENTS: &str = "Coefficients";

fn title(name: &str) -> &'static str {
    match Parameter::parse(name) {
        Parameter::Coefficient(_) => COEFFICIENTS,
        parameter if parameter.is_random_effect() => "Random effects",
        Parameter::Baseline { .. } | Parameter::CumulativeHazard { .. } => {
            "Baseline hazard, at covariates of 0"
        }
        Parameter::Membership { .. } => "Log odds of each stratum against the first",
        Parameter::Marginal(_) => "Survival of the whole population",
        Parameter::NewCluster(_) => {
            "Log hazard ratio in a new cluster, with its prediction interval"
        }
        Parameter::Test(_) => "Tests",
        _ => "Other parameters",
    }
}

impl fmt::Display for FittedModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fit = &self.fit;
        let mut groups = indexmap::IndexMap::from([(COEFFICIENTS, Vec::new())]);
        let is_known = |entry: &&Estimate| !(entry.estimate.is_nan() && entry.p_value.is_nan());
        for entry in fit.estimates.iter().filter(is_known) {
            groups.entry(title(&entry.name)).or_default().push(entry);
        }
        let estimates = (groups.iter())
            .map(|(&title, group)| (title, self.estimate_rows(group, title == COEFFICIENTS)));
        let others = [
            ("Likelihood-ratio tests", test_rows(fit)),
            ("About the fit", diagnostic_rows(fit)),
        ];
        f.write_str(&paragraph(opening(self)))?;
        for (title, rows) in estimates.chain(others).filter(|(_, rows)| rows.len() > 1) {
            let is_number: Vec<bool> = (0..rows[0].len()).map(|column| column > 0).collect();
            write!(f, "\n{title}\n{}", table(&rows, &is_number))?;
        }
        write!(f, "\n{}", paragraph(closing(fit)))
    }
}

impl FittedModel {
    /// The headings, then a row for each estimate. A column that would be empty is left out.
    fn estimate_rows(&self, group: &[&Estimate], coefficients: bool) -> Vec<Vec<String>> {
        let interval = format!("{}% interval", (self.level * 1e8).round() / 1e6);
        let degrees = |entry: &Estimate| self.fit.degrees_of_freedom(&entry.name);
        let is_student = group.iter().any(|entry| degrees(entry).is_some());
        let se: Cell = ("se", &|entry| four_digits(entry.se));
        let df: Cell = ("df", &|entry| match degrees(entry) {
            Some(1000.0..) => ">1000".into(),
            degrees => to_decimals(degrees.unwrap_or(f64::NAN), 1),
        });
        let p: Cell = ("p", &|entry| p_value(entry.p_value));
        let cells: &[Cell] = if coefficients {
            &[
                ("term", &|entry| entry.name["beta.".len()..].into()),
                ("coef", &|entry| four_digits(entry.estimate)),
                se,
                (
                    if is_student { "t" } else { "z" },
                    &|entry| match entry.estimate / entry.se {
                        ratio if ratio.is_finite() => format!("{ratio:.2}"),
                        _ => MISSING.into(),
                    },
                ),
                df,
                p,
                ("hazard ratio", &|entry| {
                    four_digits(libm::exp(entry.estimate))
                }),
                (&interval, &|entry| {
                    range(libm::exp(entry.lower), libm::exp(entry.upper))
                }),
            ]
        } else {
            &[
                ("parameter", &|entry| entry.name.to_string()),
                ("estimate", &|entry| four_digits(entry.estimate)),
                se,
                df,
                (&interval, &|entry| range(entry.lower, entry.upper)),
                p,
            ]
        };
        let shown = |(_, cell): &&Cell| group.iter().any(|entry| cell(entry) != MISSING);
        let cells: Vec<&Cell> = cells.iter().filter(shown).collect();
        let headings = cells
            .iter()
            .map(|(heading, _)| heading.to_string())
            .collect();
        let row = |entry: &&Estimate| cells.iter().map(|(_, cell)| cell(entry)).collect();
        [headings]
            .into_iter()
            .chain(group.iter().map(row))
            .collect()
    }
}

fn paragraph(lines: Vec<String>) -> String {
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn opening(fitted: &FittedModel) -> Vec<String> {
    let FittedModel {
        method,
        model,
        fit,
        notes,
        ..
    } = fitted;
    let baseline = match model.baseline {
        Baseline::Unspecified => None,
        Baseline::Exponential => Some("exponential baseline"),
        Baseline::Weibull => Some("Weibull baseline"),
        Baseline::Gompertz => Some("Gompertz baseline"),
        Baseline::Spline(_) => Some("Royston–Parmar spline baseline"),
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
        .map(|_| "standard errors that allow for clusters");
    let strata = model
        .stratum_model
        .as_ref()
        .map(|terms| format!("strata predicted by {terms}"));
    let traits: Vec<&str> = [
        Some(&**method),
        baseline,
        frailty,
        robust,
        strata.as_deref(),
    ]
    .into_iter()
    .flatten()
    .collect();
    let mut lines = vec![
        format!("Formula: {}", model.formula),
        format!("Method:  {}", traits.join(", ")),
    ];
    if let Some(details) = &fit.details {
        let has_start = model.formula.response.start.is_some();
        let counts = [
            (
                Some(details.rows_used),
                if has_start { "interval" } else { "subject" },
            ),
            (Some(details.events), "event"),
            (details.clusters, "cluster"),
            (details.strata, "stratum"),
        ];
        let counts: Vec<String> = counts
            .into_iter()
            .filter_map(|(count, noun)| Some(counted(count?, noun)))
            .collect();
        lines.push(format!("Data:    {}", counts.join(", ")));
        lines.extend(
            details
                .rows_dropped
                .iter()
                .map(|(reason, rows)| format!("Dropped: {} where {reason}", counted(*rows, "row"))),
        );
    }
    lines.extend(notes.iter().cloned());
    lines
}

fn closing(fit: &Fit) -> Vec<String> {
    let iterations = fit
        .iterations
        .map(|count| format!(" after {}", counted(count as usize, "iteration")));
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
        .chain(fit.details.iter().flat_map(|details| details.notes.clone()))
        .collect()
}

fn test_rows(fit: &Fit) -> Vec<Vec<String>> {
    let mut rows = vec![["hypothesis", "chi-squared", "p"].map(String::from).into()];
    for test in fit.details.iter().flat_map(|details| &details.tests) {
        let statistic = format!("{:.2}", test.statistic);
        rows.push(vec![
            test.hypothesis.clone(),
            statistic,
            p_value(test.p_value),
        ]);
    }
    rows
}

fn diagnostic_rows(fit: &Fit) -> Vec<Vec<String>> {
    let mut rows = vec![vec!["diagnostic".into(), "value".into()]];
    // Dropped rows stand at the top, with their reasons.
    for (name, value) in (fit.diagnostics.iter()).filter(|(name, _)| &**name != "rows_dropped") {
        let is_count = *value == f64::from(*value as i32);
        let value = if is_count {
            value.to_string()
        } else {
            four_digits(*value)
        };
        rows.push(vec![name.to_string(), value]);
    }
    rows
}

fn four_digits(value: f64) -> String {
    to_digits(value, 4)
}

fn range(lower: f64, upper: f64) -> String {
    if lower.is_nan() && upper.is_nan() {
        MISSING.into()
    } else {
        format!("{} to {}", four_digits(lower), four_digits(upper))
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
    fn a_tiny_p_value_keeps_its_size() {
        assert_eq!(
            [0.005_54, 3.12e-7, 0.0].map(p_value),
            ["0.0055", "3.1e-7", "<2e-16"]
        );
    }
}
