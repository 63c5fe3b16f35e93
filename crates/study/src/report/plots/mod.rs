//! The figures of a report, and those of a single fit.

mod fit;

pub use fit::{cluster_effects, cumulative_hazards, trace};

pub use super::figure::Figure;
