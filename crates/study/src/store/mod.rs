//! The results folder: its manifest, and the parts that hold every finished fit.

mod files;
mod manifest;

pub use files::{Draft, quoted};
pub use manifest::{FORMAT, Machine, Manifest, Redo, STUDY_FILE, ScenarioRecord, TablesRecord};
