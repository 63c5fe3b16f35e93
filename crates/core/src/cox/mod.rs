//! Cox's partial likelihood, and the risk-set sweep that other estimators build on.

mod risk_sets;
mod rounding;

pub use risk_sets::{FollowUp, RiskSets, Stratum};
pub use rounding::tie_rounded_times;
