//! How far a study has got.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use survmc_core::Status;

use super::{Folder, Goal, Replications, Shard, Stopping};
use crate::{Result, plan::Scenario, support::ranges};

/// How far one scenario has got.
pub(crate) struct ScenarioCompletion {
    pub goal: Goal,
    /// How far shards should take it, which may be beyond the next checkpoint.
    pub wanted: u32,
    /// Those of the goal's replications that have all their fits.
    pub finished: Replications,
    pub fits: u64,
    pub fits_wanted: u64,
    /// The fits that do not count in a summary, by method position and status.
    pub unusable: BTreeMap<(usize, Status), u64>,
}

impl ScenarioCompletion {
    /// Its `finished` goes as far as `wanted`.
    fn new(folder: &Folder, scenario: &Scenario, goal: Goal, shard: Option<Shard>) -> Self {
        let asked = folder.manifest.wanted.get(scenario.number - 1).copied();
        let wanted = match goal.stopping {
            Stopping::Open => goal.forecast.max(asked.unwrap_or(0)),
            _ => goal.replications,
        };
        let (share, keys) = (
            shard.unwrap_or(Shard::WHOLE).share(scenario, wanted),
            folder.keys(scenario),
        );
        let mut own = Self {
            goal,
            wanted,
            finished: folder.store.finished(&keys[..1], wanted),
            fits: 0,
            fits_wanted: u64::from(share.count) * scenario.analyses.len() as u64,
            unusable: BTreeMap::new(),
        };
        for (analysis, key) in scenario.analyses.iter().zip(&keys[1..]) {
            let stored = folder.store.stored(*key);
            own.finished = own.finished.intersection(&stored);
            own.fits += u64::from(stored.positions_in(share).count());
            for (replication, status) in folder.store.unusable(*key) {
                if share.contains(replication) {
                    *own.unusable.entry((analysis.method, status)).or_default() += 1;
                }
            }
        }
        own
    }

    pub fn replications(&self) -> u32 {
        self.finished.count()
    }
}

/// How far a study has got.
pub(crate) struct Completion {
    pub scenarios: Vec<ScenarioCompletion>,
    /// The shards, of the manifest's split, that have fits left to make.
    pub unfinished_shards: BTreeSet<u32>,
}

impl Completion {
    pub fn of(folder: &Folder) -> Result<Self> {
        let mut goals = Goal::all_first(&folder.manifest.study);
        Goal::advance_all(&mut goals, folder)?;
        Ok(Self::towards(&goals, folder, None))
    }

    /// With a `shard`, only its share of the fits is counted.
    pub fn towards(goals: &[Goal], folder: &Folder, shard: Option<Shard>) -> Self {
        let manifest = &folder.manifest;
        let scenarios = manifest.study.scenarios.par_iter().zip(goals);
        let mut scenarios: Vec<_> = scenarios
            .map(|(scenario, &goal)| ScenarioCompletion::new(folder, scenario, goal, shard))
            .collect();
        let mut unfinished = Vec::new();
        for (scenario, own) in manifest.study.scenarios.iter().zip(&mut scenarios) {
            if let Some(count) = manifest.shards.filter(|_| shard.is_none()) {
                let missing = own.finished.gaps(1..own.wanted + 1);
                unfinished.extend(
                    missing
                        .runs()
                        .iter()
                        .flat_map(|run| Shard::owners(count, scenario, run)),
                );
            }
            if own.goal.replications < own.wanted {
                own.finished = own
                    .finished
                    .intersection(&Replications::first(own.goal.replications));
            }
        }
        Self {
            scenarios,
            unfinished_shards: Replications::from_iter(unfinished).iter().collect(),
        }
    }

    pub fn is_complete(&self) -> bool {
        (self.scenarios.iter())
            .all(|scenario| scenario.replications() == scenario.goal.replications)
    }

    /// The fits that are stored, and those that are wanted.
    pub fn fits(&self) -> (u64, u64) {
        (self.scenarios.iter()).fold((0, 0), |(done, wanted), scenario| {
            (done + scenario.fits, wanted + scenario.fits_wanted)
        })
    }

    /// What [`Manifest::wanted`](super::Manifest::wanted) should be.
    pub fn wanted(&self) -> Vec<u32> {
        let open = (self.scenarios.iter()).filter(|each| each.goal.stopping != Stopping::Fixed);
        open.map(|scenario| scenario.wanted).collect()
    }

    /// The numbers of the scenarios that stop in this way.
    pub fn with_stopping(&self, stopping: Stopping) -> Vec<u32> {
        let numbered = self.scenarios.iter().zip(1..);
        let found = numbered.filter(|(each, _)| each.goal.stopping == stopping);
        found.map(|(_, number)| number).collect()
    }

    /// The numbers of the scenarios that have passed a checkpoint and need more replications.
    pub fn imprecise(&self, folder: &Folder) -> Vec<u32> {
        let first = Goal::all_first(&folder.manifest.study);
        let mut open = self.with_stopping(Stopping::Open);
        open.retain(|number| {
            self.scenarios[*number as usize - 1].goal != first[*number as usize - 1]
        });
        open
    }

    /// A line for each way in which shards are unfinished, such as `missing: shards 3, 7-9 of 10`.
    pub fn shard_lines(&self, folder: &Folder) -> Vec<String> {
        let Some(count) = folder.manifest.shards else {
            return Vec::new();
        };
        const STATES: [&str; 4] = ["missing", "unfinished", "damaged", "running"];
        let mut states: BTreeMap<_, _> = self.unfinished_shards.iter().map(|at| (*at, 0)).collect();
        for (part, foreign) in folder.store.parts.iter().zip(folder.foreign_parts()) {
            let shard = part.shard.filter(|shard| shard.count == count && !foreign);
            if let Some(state) = shard.and_then(|shard| states.get_mut(&shard.index)) {
                let own = if part.running {
                    3
                } else {
                    1 + usize::from(part.damage.is_some())
                };
                *state = own.max(*state);
            }
        }
        let lines = STATES.iter().enumerate().filter_map(|(state, word)| {
            let shards = states.iter().filter(|(_, each)| **each == state);
            let shards: Vec<_> = shards.map(|(index, _)| *index).collect();
            let noun = if shards.len() == 1 { "shard" } else { "shards" };
            (!shards.is_empty()).then(|| format!("{word}: {noun} {} of {count}", ranges(shards)))
        });
        lines.collect()
    }
}
