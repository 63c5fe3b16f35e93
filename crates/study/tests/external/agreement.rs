//! What crosses to a worker and back is exact, and repeats.

use survmc::survmc_core::{Column, ColumnKind};

use super::*;

/// The values of `column` in the rows of one method.
fn of_method(table: &Frame, method: &str, column: &str) -> Vec<f64> {
    let rows = cells(table, "method")
        .into_iter()
        .zip(table.values(column).unwrap());
    rows.filter(|(name, _)| name == method)
        .map(|(_, value)| *value)
        .collect()
}

#[test]
#[ignore = "needs Rscript with survival"]
fn cox_and_coxph_agree_on_500_data_sets() {
    let study = Desk::empty();
    study.expect("init coxph", 0);
    study.expect("run coxph.toml --out out", 0);
    let (estimates, fits) = (study.table("out/estimates"), study.table("out/fits"));
    let columns = ["truth", "estimate", "se", "lower", "upper", "p_value"];
    let columns = columns.map(|column| (&estimates, column, 1000));
    for (table, column, count) in columns.into_iter().chain([(&fits, "loglik", 500)]) {
        let [ours, theirs] = ["cox", "coxph"].map(|method| of_method(table, method, column));
        assert_eq!((ours.len(), theirs.len()), (count, count));
        for (ours, theirs) in ours.iter().zip(theirs) {
            assert!(
                (ours - theirs).abs() < 1e-6,
                "{column}: {ours} and {theirs}"
            );
        }
    }
}

#[test]
#[ignore = "needs python3 with pandas"]
fn the_python_template_with_one_piece_is_the_ratio_of_event_rates() {
    let study = Desk::empty();
    study.expect("init python --out study.toml", 0);
    let plan = study.plan().unwrap();
    let scenario = &plan.scenarios[0];
    let mut replicator = Replicator::new(&plan);
    replicator.generate(scenario, 1).unwrap();
    let fit = replicator.fit(&scenario.analyses[1], None).unwrap();
    let column = |name| replicator.data().values(name).unwrap();
    let total = |name, arm| -> f64 {
        let rows = column(name).iter().zip(column("x"));
        rows.filter(|(_, x)| **x == arm)
            .map(|(value, _)| value)
            .sum()
    };
    let [control, treated] = [0.0, 1.0].map(|arm| total("status", arm) / total("time", arm));
    let found = fit.estimate("hazard_ratio").unwrap().estimate;
    assert!((found - treated / control).abs() < 1e-9, "{found}");
    assert_eq!(
        plan.truth(scenario, &scenario.analyses[1], "hazard_ratio"),
        Some(2.0)
    );
}

const ECHO_R: &str = r#"
generate <- function(p) list(
  data = data.frame(
    real = c(p$tiny, NA, 1 / 3), count = c(7L, NA, -1L), text = c("é \"b\"", NA, "a")
  ),
  truth = list(mean = list(real = c(ignored = p$tiny)))
)
fit <- function(data, scenario, settings, level) {
  stopifnot(is.integer(data$count), identical(data$real[2], NA_real_), is.na(data$text[2]))
  stopifnot(identical(settings$flags, c(TRUE, FALSE)), scenario$n == 3)
  data.frame(
    parameter = c(data$text[c(1, 3)], settings$name), estimate = c(data$real[c(1, 3)], level)
  )
}"#;

const ECHO_PYTHON: &str = r#"
import pandas as pd

def generate(tiny, n):
    count = pd.array([7, None, -1], dtype="Int64")
    text = ['é "b"', None, "a"]
    data = pd.DataFrame({"real": [tiny, None, 1 / 3], "count": count, "text": text})
    return data, {"mean": {"real": tiny}}

def fit(data, scenario, settings, level):
    assert data.iloc[1].isna().all() and data["count"][0] == 7
    assert settings.pop("flags") == [True, False] and scenario["n"] == 3
    names, values = [*data.text[[0, 2]], settings["name"]], [*data.real[[0, 2]], level]
    data.loc[0, "real"] = 0.0
    return [{"parameter": name, "estimate": value} for name, value in zip(names, values)]
"#;

#[test]
#[ignore = "needs Rscript, and python3 with pandas"]
fn data_and_settings_cross_without_losing_a_bit() {
    let tiny = 1.234_567_890_123_456_7e-301;
    for (kind, code) in [("r", ECHO_R), ("python", ECHO_PYTHON)] {
        let study = Desk::empty();
        study.write("echo", &format!("\u{feff}{}", code.replace('\n', "\r\n")));
        let keys = format!("kind = '{kind}'\nfile = 'echo'");
        study.write(
            "study.toml",
            &format!(
                "name = 'echo'\nseed = 1\nreplications = 1\nlevel = 0.9\nvary.n = [3]
[design]\n{keys}\ntiny = {tiny:e}
[methods.echo]\n{keys}\nsettings = {{ name = 'ü\"); 1 #', flags = [true, false] }}"
            ),
        );
        let plan = study.plan().unwrap();
        let (scenario, analysis) = plan.analyses().next().unwrap();
        assert_eq!(plan.varied[0].column, "design.n");
        assert_eq!(plan.truth(scenario, analysis, "mean.real"), Some(tiny));
        let mut replicator = Replicator::new(&plan);
        replicator.generate(scenario, 1).unwrap();
        let count = Column::numbers("count", [7.0, f64::NAN, -1.0]);
        let expected = [
            Column::numbers("real", [tiny, f64::NAN, 1.0 / 3.0]),
            Column {
                // NumPy has no whole number that is missing.
                kind: if kind == "r" {
                    ColumnKind::Integer
                } else {
                    ColumnKind::Number
                },
                ..count
            },
            Column::texts("text", [Some("é \"b\""), None, Some("a")]),
        ];
        assert_eq!(
            format!("{:?}", replicator.data().columns),
            format!("{expected:?}")
        );
        for _ in 0..2 {
            let fit = replicator.fit(analysis, None).unwrap();
            let found: Vec<_> = fit
                .estimates
                .iter()
                .map(|at| (&*at.name, at.estimate))
                .collect();
            let expected = [("é \"b\"", tiny), ("a", 1.0 / 3.0), ("ü\"); 1 #", 0.9)];
            assert_eq!(found, expected, "{}", fit.message);
        }
    }
}

#[test]
#[ignore = "needs Rscript, and python3 with pandas"]
fn random_designs_and_methods_repeat_for_any_threads_or_shards() {
    let study = Desk::empty();
    study.write(
        "own.R",
        "shift <- runif(1)
generate <- function(n) {
  x <- rnorm(n)
  list(data = data.frame(time = rexp(n, exp(x)), status = 1, x), truth = c(beta.x = 1))
}
fit <- function(data) {
  if (!isNamespaceLoaded('survival')) { loadNamespace('survival'); warning(runif(1)) }
  draw <- runif(1)
  RNGkind('Wichmann-Hill')
  list(parameter = 'u', estimate = draw + shift)
}",
    );
    study.write(
        "own.py",
        "import random, numpy
def fit(data, rng):
    draws = [random.random(), numpy.random.rand(), rng.normal(), hash('text') % 7]
    return {'parameter': 'u', 'estimate': sum(draws)}",
    );
    study.write(
        "study.toml",
        "name = 'own'\nseed = 1\nreplications = 40
design = { kind = 'r', file = 'own.R', n = 200 }
methods.cox.kind = 'cox'
methods.r = { kind = 'r', file = 'own.R' }
methods.py = { kind = 'python', file = 'own.py' }",
    );
    study.expect("run study.toml --out one --threads 1", 0);
    study.expect("run study.toml --out many --threads 2 --shard 2/2", 0);
    study.expect("run study.toml --out many --threads 1 --shard 1/2", 0);
    study.expect("merge many", 0);
    let [one, many] = ["one/estimates", "many/estimates"].map(|name| study.table(name));
    assert_eq!(cells(&one, "estimate"), cells(&many, "estimate"));
    assert_eq!(
        indexmap::IndexSet::<_>::from_iter(cells(&one, "estimate")).len(),
        120
    );
    assert!(
        cells(&study.table("many/fits"), "message")
            .iter()
            .all(String::is_empty)
    );
    // Each estimate has a standard deviation of about 0.1.
    let mean = of_method(&one, "cox", "estimate").iter().sum::<f64>() / 40.0;
    assert!((mean - 1.0).abs() < 0.08, "{mean}");
    assert_eq!(of_method(&one, "cox", "truth"), [1.0; 40]);
}
