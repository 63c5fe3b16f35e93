//! Estimators for Cox, frailty and partly stratified survival models.
//!
//! A [`Fitting`] takes a formula in R's notation and a [`Frame`] of columns, and gives a
//! [`FittedModel`], just as `survmc fit` does. This fits a shared frailty to four wards:
//!
//! ```
//! use survmc_core::{Column, Fitting, Frame};
//! let data = Frame::from(vec![
//!     Column::numbers("time", [2., 5., 1., 3., 9., 14., 6., 11., 4., 8., 7., 10., 20., 16., 12., 18.]),
//!     Column::numbers("status", [1., 1., 1., 1., 1., 0., 1., 1., 1., 1., 1., 0., 0., 1., 1., 1.]),
//!     Column::numbers("treated", (0..16).map(|row| f64::from(row % 2))),
//!     Column::numbers("ward", (0..16).map(|row| f64::from(row / 4))),
//! ]);
//! let fitted = Fitting::new("Surv(time, status) ~ treated + (1 | ward)").fit(&data).unwrap();
//! println!("{fitted}");
//! assert!(fitted.fit.estimate("var.intercept").unwrap().estimate > 0.0);
//! ```
//!
//! The estimators are in [`methods`]. Each is a [`Method`] whose [`Worker`] returns a [`Fit`], and
//! so can yours be. This crate opens no files and starts no threads.

pub mod baseline;
mod data;
mod effects;
mod estimands;
mod exposure;
mod fit;
mod fitted;
pub mod formula;
pub mod methods;
mod model;
mod non_finite;
pub mod numerics;
pub mod resampling;
mod risk_sets;
pub mod sample;
pub mod text;
mod verdict;

pub use baseline::Baseline;
pub use data::{Column, ColumnKind, Frame};
pub use estimands::ESTIMANDS_REVISION;
pub use fit::{
    Alternative, Details, Estimate, EstimateCovariance, Fit, FitError, Inference,
    LikelihoodRatioTest, Method, Observer, Status, Task, Worker,
};
pub use fitted::{ColumnSource, FittedModel, Fitting, fit};
pub use formula::{Formula, Terms};
pub use model::{
    CensoredTimes, CurveSummary, Estimand, FrailtyLaw, LateEntry, Model, Name, Parameter, Supports,
};
pub use risk_sets::Ties;
