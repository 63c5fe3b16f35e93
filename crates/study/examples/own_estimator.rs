//! The whole survmc command line, with one more method: `kind = "event-rates"`.
//!
//! `cargo run --release --example own_estimator -- run STUDY.toml`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use survmc::survmc_core::{Fit, FitError, Method, Task, Worker};

/// The log ratio of two arms' events per unit of time.
#[derive(Clone, Deserialize, Serialize, JsonSchema)]
struct EventRates {
    /// The column that is 0 in one arm and 1 in the other.
    arm: String,
}

impl Method for EventRates {
    fn worker(&self) -> Result<Box<dyn Worker>, FitError> {
        Ok(Box::new(self.clone()))
    }
}

impl Worker for EventRates {
    fn fit(&mut self, task: &mut Task<'_>) -> Result<Fit, FitError> {
        let missing = |name| FitError::Setup(format!("there is no column `{name}`"));
        let column = |name| task.data.values(name).ok_or_else(|| missing(name));
        let (arm, time, status) = (column(&self.arm)?, column("time")?, column("status")?);
        let (mut events, mut exposure) = ([0.0; 2], [0.0; 2]);
        for row in 0..task.data.rows() {
            events[usize::from(arm[row] != 0.0)] += status[row];
            exposure[usize::from(arm[row] != 0.0)] += time[row];
        }
        if events.contains(&0.0) {
            return Ok(Fit::failed("an arm has no events"));
        }
        let beta = libm::log(events[1] / exposure[1] * exposure[0] / events[0]);
        let se = (1.0 / events[0] + 1.0 / events[1]).sqrt();
        let estimates = vec![task.wald(format!("beta.{}", self.arm), beta, se)];
        Ok(Fit {
            estimates,
            ..Fit::default()
        })
    }
}

fn main() -> std::process::ExitCode {
    survmc::cli::main(survmc::Registry::built_in().method::<EventRates>("event-rates"))
}
