//! What a user's design gives beside plain columns, and what a user's method is told.

use super::*;

const TRIAL_R: &str = r#"
generate <- function() {
  arm <- factor(c(rep(c("placebo", "10", "2"), 400), NA), c("placebo", "unused", "2", "10"))
  time <- rexp(1201, ifelse(arm %in% "placebo", 1, exp(1)))
  list(
    data = data.frame(time, status = 1, arm, site = c("b", rep("a", 1200))),
    truth = c(beta.arm.2 = 1, beta.arm.10 = 1, first = time[1]),
    diagnostics = list(longest = max(time), late = TRUE)
  )
}
fit <- function(data, estimands, alternatives) {
  stopifnot(identical(levels(data$arm), c("placebo", "unused", "2", "10")), data$site[1] == "b")
  stopifnot(identical(as.character(data$arm[1200:1201]), c("2", NA)))
  stopifnot(identical(estimands, "rmst@1"), alternatives$beta.arm.2 == "greater")
  list(parameter = "first", estimate = data$time[1] + 1)
}
test <- function(data) list(parameter = "test.arm", p_value = 0.01)"#;

const TRIAL_PYTHON: &str = r#"
import numpy as np, pandas as pd

def generate(rng):
    arm = pd.Categorical(["placebo", 10, 2] * 400 + [None], ["placebo", "unused", 2, 10])
    time = rng.exponential(np.where(arm == "placebo", 1, np.exp(-1)))
    data = pd.DataFrame({"time": time, "status": 1, "arm": arm, "site": ["b"] + ["a"] * 1200})
    truth = {"beta.arm.2": 1, "beta.arm.10": 1, "first": time[0]}
    return data, truth, {"longest": time.max(), "late": True}

def fit(data, estimands, alternatives):
    assert list(data.arm.cat.categories) == ["placebo", "unused", "2", "10"] and data.site[0] == "b"
    assert data.arm[1199] == "2" and pd.isna(data.arm[1200])
    assert estimands == ["rmst@1"] and alternatives == {"beta.arm.2": "greater"}
    return {"parameter": "first", "estimate": data.time[0] + 1}

def test(data):
    return {"parameter": "test.arm", "p_value": 0.01}
"#;

/// The value of a measure of one method's parameter.
fn measured(summary: &Frame, key: [&str; 3]) -> f64 {
    let columns = ["method", "parameter", "measure"].map(|name| cells(summary, name));
    let row = (0..summary.rows()).find(|&row| columns.each_ref().map(|cells| &*cells[row]) == key);
    summary.values("value").unwrap()[row.unwrap_or_else(|| panic!("no {key:?}"))]
}

#[test]
#[ignore = "needs Rscript, and python3 with pandas"]
fn factors_drawn_truth_diagnostics_and_tests_cross_both_ways() {
    for (kind, code) in [("r", TRIAL_R), ("python", TRIAL_PYTHON)] {
        let study = Desk::empty();
        study.write("trial", code);
        let keys = format!("kind = '{kind}', file = 'trial'");
        study.write(
            "study.toml",
            &format!(
                "name = 'trial'\nseed = 1\nreplications = 20
estimands = ['rmst@1']
alternative.beta.arm.2 = 'greater'
design = {{ {keys} }}
methods.cox.kind = 'cox'
methods.own = {{ {keys} }}
methods.test = {{ {keys}, function = 'test' }}"
            ),
        );
        study.expect("run study.toml --out out --threads 1", 0);
        let summary = study.table("out/summary");
        // Its Monte Carlo error is 0.02, and any other reference would give 1.
        assert!(measured(&summary, ["cox", "beta.arm.2", "bias"]).abs() < 0.1);
        assert!((measured(&summary, ["own", "first", "bias"]) - 1.0).abs() < 1e-12);
        assert!((measured(&summary, ["own", "first", "mse"]) - 1.0).abs() < 1e-12);
        assert_eq!(measured(&summary, ["test", "test.arm", "power"]), 1.0);
        let names = cells(&study.table("out/diagnostics"), "diagnostic");
        for name in ["longest", "late", "share_censored"] {
            assert_eq!(names.iter().filter(|each| *each == name).count(), 20);
        }
    }
}
