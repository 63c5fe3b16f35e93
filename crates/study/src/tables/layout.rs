//! The tables of a results folder and their columns.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use survmc_core::Status;

use super::encode::Schema;
use crate::plan::{
    LevelKind::{self, Integer, Number, Text},
    VariedKey,
};

/// A table of a results folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Table {
    /// One row per replication, method and parameter.
    Estimates,
    /// One row per replication and method.
    Fits,
    /// One row per named number about a fit or a data set.
    Diagnostics,
    /// One row per method, parameter and measure.
    Summary,
    /// One row per method.
    Timing,
}

impl Table {
    /// Every table.
    pub const ALL: [Self; 5] = [
        Self::Estimates,
        Self::Fits,
        Self::Diagnostics,
        Self::Summary,
        Self::Timing,
    ];

    /// Its file in the results folder `folder`.
    pub fn path(self, folder: &Path) -> PathBuf {
        folder.join(match self {
            Self::Estimates => "estimates.parquet",
            Self::Fits => "fits.parquet",
            Self::Diagnostics => "diagnostics.parquet",
            Self::Summary => "summary.parquet",
            Self::Timing => "timing.parquet",
        })
    }

    /// Its columns after `scenario` and the varied keys.
    pub fn columns(self) -> Vec<(&'static str, LevelKind)> {
        let (replication, method) = (("replication", Integer), ("method", Text));
        let (parameter, status) = (("parameter", Text), ("status", Text));
        match self {
            Self::Estimates => vec![
                replication,
                method,
                parameter,
                ("truth", Number),
                ("estimate", Number),
                ("se", Number),
                ("lower", Number),
                ("upper", Number),
                ("p_value", Number),
                status,
            ],
            Self::Fits => vec![
                replication,
                method,
                status,
                ("message", Text),
                ("iterations", Integer),
                ("loglik", Number),
                ("seconds", Number),
            ],
            Self::Diagnostics => vec![replication, method, ("diagnostic", Text), ("value", Number)],
            Self::Summary => vec![
                method,
                parameter,
                ("measure", Text),
                ("value", Number),
                ("mcse", Number),
                ("n", Integer),
            ],
            Self::Timing => {
                let times = ["mean_seconds", "median_seconds", "p95_seconds"];
                [method, ("fits", Integer)]
                    .into_iter()
                    .chain(times.map(|name| (name, Number)))
                    .chain(Status::ALL.map(|status| (status.as_str(), Integer)))
                    .collect()
            }
        }
    }

    pub(super) fn schema(self, varied: &[VariedKey]) -> Schema {
        let varied = varied.iter().map(|key| (&*key.column, key.kind));
        let leading = [("scenario", Integer)].into_iter().chain(varied);
        Schema::new(leading.chain(self.columns()))
    }
}
