//! Estimators for Cox, frailty and partly stratified survival models.
//!
//! Data arrive as a [`Frame`], a [`Formula`] says what to fit, and every estimator is a
//! [`Method`] whose [`Worker`] returns a [`Fit`]. This crate opens no files and starts no threads.

pub mod cox;
mod fit;
pub mod formula;
pub mod frailty;
mod frame;
mod method;
mod model;
pub mod numerics;
pub mod penalised;
mod random_effects;
pub mod sample;
pub mod strata;

pub use fit::{Details, Estimate, Fit, FitError, LikelihoodRatioTest, Name, Status};
pub use formula::{Formula, Terms};
pub use frame::{Column, ColumnKind, Frame};
pub use method::{Method, Observer, Task, Worker, fit};
pub use model::{Baseline, FrailtyLaw, Model};
