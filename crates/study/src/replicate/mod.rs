//! Generating data sets and fitting methods to them, one at a time or on many threads.

mod coordinator;
mod fitter;
mod probation;
mod progress;
mod queue;
mod replicator;
mod stop;
mod study;
#[cfg(test)]
mod tests;
mod worker;

pub use fitter::Fitter;
pub(crate) use fitter::catch_panic;
pub(crate) use progress::note;
pub use replicator::Replicator;
pub(crate) use stop::Stop;
pub(crate) use study::{Options, run_study};
