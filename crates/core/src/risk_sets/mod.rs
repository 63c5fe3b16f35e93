//! Risk sets and Cox's partial likelihood, which several estimators build on.
//!
//! [`RiskSets`] orders the rows, [`Sweep`] gives the likelihood of any linear predictor, and
//! [`PartialLikelihood`] maximises it over coefficients.

mod baseline;
mod curves;
mod hidden;
mod kernels;
mod leverage;
mod likelihood;
mod sets;
mod sparse_columns;
mod sums;
mod sweep;

pub use baseline::{baseline_table, breslow_jumps, cumulative_hazard_table};
pub(crate) use curves::StepCurves;
pub(crate) use hidden::{Hidden, score_variance};
pub(crate) use kernels::add_cross_products;
pub use leverage::{Leverage, SandwichCorrection};
pub(crate) use likelihood::predict;
pub use likelihood::{PartialLikelihood, Solution};
pub use sets::{FollowUp, RiskSets};
pub use sweep::{Sweep, Ties};
