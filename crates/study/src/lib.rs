//! Monte Carlo studies of survival estimators, from a TOML file to Parquet tables.
//!
//! Data flows one way: study file → plan → replicate → store → summary → terminal, check or
//! report.

pub mod check;
pub mod cli;
pub mod data_file;
mod error;
pub mod external;
pub mod plan;
pub mod registry;
pub mod replicate;
pub mod report;
pub mod slurm;
pub mod store;
pub mod study_file;
pub mod summary;
pub mod tables;
pub mod terminal;

pub use error::{Error, Exit, Result};
pub use registry::Registry;
pub use survmc_core;
pub use survmc_sim;
