//! The tables of a results folder and their columns.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use survmc_core::Status;

use LevelKind::{Integer, Number, Text};

/// A table of a results folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
}

/// A design key that differs between scenarios.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VariedKey {
    /// The dotted key, such as `var.x`.
    pub key: String,
    /// Its column in the result tables: the key, or `design.KEY` where that name is taken.
    pub column: String,
    /// The type of that column. Each of its [`Level`]s has this type or is missing.
    pub kind: LevelKind,
}

impl VariedKey {
    /// With a column whose name is not `scenario` nor one of `taken`.
    pub(crate) fn new<'a>(
        key: &str,
        kind: LevelKind,
        taken: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let is_taken = taken
            .into_iter()
            .chain(["scenario"])
            .any(|name| name == key);
        let prefix = if is_taken { "design." } else { "" };
        Self {
            key: key.into(),
            column: format!("{prefix}{key}"),
            kind,
        }
    }
}

/// The type of a varied key's column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LevelKind {
    /// [`Level::Integer`].
    Integer,
    /// [`Level::Number`].
    Number,
    /// [`Level::Boolean`].
    Boolean,
    /// [`Level::Text`].
    Text,
}

/// A varied key's value in one scenario.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Level {
    /// A count.
    Integer(i64),
    /// Any other number.
    Number(f64),
    /// `true` or `false`.
    Boolean(bool),
    /// A string, or the label or canonical text of a table or list.
    Text(String),
    /// The scenario has no value for the key.
    Missing,
}

impl Level {
    /// The level as a column of numbers holds it: NaN for text and for a missing one.
    pub fn number(&self) -> f64 {
        match self {
            Self::Integer(value) => *value as f64,
            Self::Number(value) => *value,
            Self::Boolean(value) => f64::from(*value),
            Self::Text(_) | Self::Missing => f64::NAN,
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => value.fmt(f),
            Self::Number(value) => value.fmt(f),
            Self::Boolean(value) => value.fmt(f),
            Self::Text(text) => f.pad(text),
            Self::Missing => f.pad(""),
        }
    }
}
