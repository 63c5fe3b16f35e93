//! A fit for scripts. A number that a method does not give is null.

use serde_json::{Value, json};

use super::FittedModel;

impl FittedModel {
    /// What `survmc fit --format json` prints.
    pub fn to_json(&self) -> Value {
        let Self {
            method,
            model,
            level,
            fit,
            ..
        } = self;
        let details = fit.details.as_deref();
        let parameters = fit.estimates.iter().map(|entry| {
            json!({
                "name": entry.name,
                "estimate": entry.estimate,
                "se": entry.se,
                "lower": entry.lower,
                "upper": entry.upper,
                "p_value": entry.p_value,
                "df": fit.degrees_of_freedom(&entry.name),
            })
        });
        let tests = details.iter().flat_map(|details| &details.tests);
        let tests = tests.map(|test| {
            json!({
                "hypothesis": test.hypothesis,
                "statistic": test.statistic,
                "p_value": test.p_value,
            })
        });
        let vcov = details
            .and_then(|details| details.covariance.as_ref())
            .map(|covariance| {
                let rows = covariance
                    .matrix
                    .row_iter()
                    .map(|row| Value::from_iter(row.iter().copied()));
                json!({ "names": covariance.names, "matrix": Value::from_iter(rows) })
            });
        json!({
            "method": method,
            "formula": model.formula,
            "status": fit.status,
            "message": fit.message,
            "level": level,
            "loglik": fit.loglik,
            "iterations": fit.iterations,
            "rows_used": details.map(|details| details.rows_used),
            "rows_dropped": details.map(|details| details.rows_dropped.iter().map(|(_, rows)| rows).sum::<usize>()),
            "events": details.map(|details| details.events),
            "clusters": details.and_then(|details| details.clusters),
            "parameters": Value::from_iter(parameters),
            "vcov": vcov,
            "tests": Value::from_iter(tests),
            "diagnostics": Value::from_iter(fit.diagnostics.iter().map(|(name, value)| (&**name, *value))),
        })
    }
}
