//! Generating one data set and fitting methods to it.

mod fitter;
mod mismatches;
mod own_code;
mod replicator;

pub use fitter::Fitter;
pub(crate) use mismatches::Mismatches;
pub use own_code::OwnCode;
pub(crate) use own_code::{Role, is_of_design};
pub use replicator::Replicator;
