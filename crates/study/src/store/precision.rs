//! How many replications each scenario needs.
//!
//! With `[precision]`, a scenario stops at the first checkpoint whose replications are precise
//! enough. Nothing else enters that decision, so threads, shards and interruptions cannot move it.

use rayon::prelude::*;

use super::{Folder, Gathered, gather};
use crate::{
    Result,
    plan::{Outline, Precision, Scenario},
};

/// What is known about where a scenario stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stopping {
    /// The study asks for a fixed number.
    Fixed,
    /// Not all replications up to the checkpoint are done.
    Open,
    Precise,
    /// No target applies to it, so it stops at the least number.
    Untargeted,
    /// It has the greatest number of replications, and is not precise enough.
    Exhausted,
}

/// The replications that a scenario needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Goal {
    /// The checkpoint that it stops at or, while that is open, the next one.
    pub replications: u32,
    /// The checkpoint that it is likely to stop at.
    pub forecast: u32,
    pub stopping: Stopping,
}

/// A fifth more, rounded up to two significant digits.
fn next_checkpoint(last: u32, greatest: u32) -> u32 {
    let grown = last + last.div_ceil(5);
    let unit = 10u32.pow(grown.ilog10().saturating_sub(1));
    grown.next_multiple_of(unit).min(greatest)
}

impl Goal {
    /// The goal of a scenario with no results.
    pub fn first(study: &Outline, scenario: &Scenario) -> Self {
        let (replications, stopping) = match &study.precision {
            Some(precision) => (precision.min_replications.max(1), Stopping::Open),
            None => (study.replications_of(scenario), Stopping::Fixed),
        };
        Self {
            replications: replications as u32,
            forecast: replications as u32,
            stopping,
        }
    }

    /// The [`first`](Self::first) goal of each scenario.
    pub fn all_first(study: &Outline) -> Vec<Self> {
        study
            .scenarios
            .iter()
            .map(|scenario| Self::first(study, scenario))
            .collect()
    }

    /// Moves each scenario's goal past every checkpoint that is finished and not precise enough.
    pub fn advance_all(goals: &mut [Self], folder: &Folder) -> Result<()> {
        let study = &folder.manifest.study;
        let Some(precision) = &study.precision else {
            return Ok(());
        };
        for wave in folder.waves() {
            let scenarios = study.scenarios[wave.clone()].par_iter();
            (scenarios.zip(&mut goals[wave]))
                .try_for_each(|(scenario, goal)| goal.advance(folder, scenario, precision))?;
        }
        Ok(())
    }

    fn advance(
        &mut self,
        folder: &Folder,
        scenario: &Scenario,
        precision: &Precision,
    ) -> Result<()> {
        let greatest = folder.manifest.study.replications as u32;
        while self.stopping == Stopping::Open {
            let finished = (folder.store).finished(folder.keys(scenario), self.replications);
            if finished.count() < self.replications {
                break;
            }
            self.forecast = self.replications;
            let Some(excess) = excess(&gather(folder, scenario, &finished)?, precision) else {
                self.stopping = Stopping::Untargeted;
                break;
            };
            if excess <= 1.0 {
                self.stopping = Stopping::Precise;
            } else if self.replications >= greatest {
                self.stopping = Stopping::Exhausted;
            } else {
                // Monte Carlo errors shrink with the square root of the replications.
                let needed = f64::from(self.replications) * excess * excess;
                self.replications = next_checkpoint(self.replications, greatest);
                while f64::from(self.forecast) < needed && self.forecast < greatest {
                    self.forecast = next_checkpoint(self.forecast, greatest);
                }
                self.forecast = self.forecast.max(self.replications);
            }
        }
        Ok(())
    }
}

/// The largest ratio of a Monte Carlo error to its target, if any target applies. An error that
/// cannot be told yet counts as twice too large.
fn excess(found: &Gathered, precision: &Precision) -> Option<f64> {
    const UNKNOWN: f64 = 2.0;
    let among = |names: &[String], name: &str| names.is_empty() || names.iter().any(|n| n == name);
    let judged = found.performance.iter().filter(|entry| {
        among(&precision.methods, &entry.method) && among(&precision.parameters, &entry.parameter)
    });
    // Two usable fits show which measures a method has.
    let mut methods = found
        .timing
        .iter()
        .filter(|each| among(&precision.methods, &each.method));
    let may_yet_appear = methods.any(|method| method.usable() < 2).then_some(UNKNOWN);
    let worst = precision.mcse.iter().filter_map(|(measure, target)| {
        let found = judged.clone().filter_map(|entry| entry.get(*measure));
        let ratios = found.map(|found| found.mcse / target);
        let ratios = ratios.map(|ratio| if ratio.is_nan() { UNKNOWN } else { ratio });
        ratios.reduce(f64::max).or(may_yet_appear)
    });
    worst.reduce(f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checkpoints_grow_by_a_fifth_up_to_the_greatest() {
        let from = |least, count| {
            let checkpoints =
                std::iter::successors(Some(least), |at| Some(next_checkpoint(*at, 1500)));
            checkpoints.take(count).collect::<Vec<u32>>()
        };
        assert_eq!(from(500, 8), [500, 600, 720, 870, 1100, 1400, 1500, 1500]);
        assert_eq!(from(1, 8), [1, 2, 3, 4, 5, 6, 8, 10]);
    }
}
