//! Study files, from text to plan.

mod expansion;
mod refusals;
mod streams;

use super::*;

const HEAD: &str = "name = 'test'\nseed = 1\nreplications = 100\n";

const DESIGN: &str = "[design]
kind = 'frailty'
clusters = 10
cluster_size = 5
baseline = { kind = 'weibull', rate = 0.1, shape = 2 }
covariates.x = 'normal'
beta.x = 0.7
var.intercept = 0.4
";

const METHOD: &str = "[methods.cox]\nkind = 'cox'\nformula = 'x'\n";

/// A small study, with `top` among its first keys and `rest` after its method's keys.
fn study(top: &str, rest: &str) -> String {
    format!("{HEAD}{top}\n{DESIGN}{METHOD}{rest}\n")
}

fn parse(text: &str) -> Result<Plan> {
    let path = Path::new("test.toml");
    Plan::parse(text, path, &Registry::built_in(), &Overrides::default())
}

fn plan(text: &str) -> Plan {
    parse(text).unwrap_or_else(|error| panic!("{:?}", error.report))
}
