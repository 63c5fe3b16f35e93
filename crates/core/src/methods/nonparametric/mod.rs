//! Comparing arms without a model: Kaplan–Meier curves and log-rank tests.
//!
//! `docs/methods/nonparametric.md` has the numbered equations.

mod arms;
mod curve;
mod curve_summary;
mod kaplan_meier;
mod logrank;
mod normal_maximum;
mod small_sample;
mod weighting;

pub use kaplan_meier::KaplanMeier;
pub use logrank::LogRank;
pub use weighting::{Weighting, Weightings};
