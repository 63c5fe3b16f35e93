//! Late entry: subjects who come under observation after time 0, if they are still alive.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    columns::{apply, spread},
    draws::{Draws, Part},
    groups::Groups,
    process::Process,
    settings::{Checked, is_default, not_negative, require},
    subjects::Subjects,
};

/// Past this cumulative hazard at entry, the time from entry to an event is lost in rounding.
const MOST_HAZARD_AT_ENTRY: f64 = 1e9;

/// Entry at a time that is uniform from `min` to `max`. Follow-up counts from there.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    /// The earliest time of entry.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = 0))]
    pub min: f64,
    /// The latest time of entry.
    pub max: f64,
    /// What has to survive until entry to be in the data.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = "subjects"))]
    pub selects: Selection,
}

/// What has to survive until entry to be in the data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Selection {
    /// Each subject has its own entry, and is drawn given that it is alive then.
    #[default]
    Subjects,
    /// A cluster enters together, and is left out unless all its members are alive then.
    Clusters,
}

impl Entry {
    pub(crate) fn check(self, process: &Process, clustered: bool) -> Checked {
        not_negative("entry.max", self.max)?;
        not_negative("entry.min", self.min)?;
        require(self.min <= self.max, "entry.min", "must be at most `max`")?;
        let within = |hazard: f64| hazard < MOST_HAZARD_AT_ENTRY;
        require(
            (process.hazards.iter()).all(|hazard| within(hazard.cumulative(self.max))),
            "entry.max",
            "is far later than anyone lives under this baseline: lower it",
        )?;
        require(
            clustered || !self.selects_clusters(),
            "entry.selects",
            "needs a design with clusters: remove it",
        )
    }

    pub(crate) fn selects_clusters(self) -> bool {
        self.selects == Selection::Clusters
    }

    pub(crate) fn draw(
        self,
        draws: &mut Draws,
        groups: &Groups,
        out: &mut Vec<f64>,
        spare: &mut Vec<f64>,
    ) {
        if self.selects_clusters() {
            draws.uniform(Part::Entry, "", groups.clusters.len(), spare);
            spread(spare.iter().copied(), &groups.clusters, out);
        } else {
            draws.uniform(Part::Entry, "", groups.subjects, out);
        }
        apply(out, move |u| self.min + u * (self.max - self.min));
    }

    pub(crate) fn describe(self) -> String {
        let when = format!("a time that is uniform from {} to {}", self.min, self.max);
        match self.selects {
            Selection::Subjects => format!("Each subject is alive at its entry, at {when}."),
            Selection::Clusters => format!(
                "Each cluster enters at {when}, and is left out if a member has had an event."
            ),
        }
    }
}

/// Marks the subjects of each cluster in which nobody has an event before entry. What happens
/// after entry is independent of that, given the cluster's effects.
pub(crate) fn mark_survivors(
    process: &Process,
    draws: &mut Draws,
    groups: &Groups,
    subjects: &Subjects,
    endurances: &mut Vec<f64>,
    kept: &mut Vec<bool>,
) {
    draws.exponential(Part::Selection, "", groups.clusters.len(), endurances);
    kept.clear();
    for (&size, &endurance) in groups.clusters.iter().zip(&*endurances) {
        let members = kept.len()..kept.len() + size;
        let hazards = members.map(|at| process.cumulative(subjects, at, subjects.entry[at]));
        kept.resize(kept.len() + size, hazards.sum::<f64>() < endurance);
    }
}
