//! Generating data sets and fitting methods to them, one at a time or on many threads.

mod fitter;
mod replicator;

pub use fitter::Fitter;
pub(crate) use fitter::catch_panic;
pub use replicator::Replicator;
