//! Designs for Monte Carlo studies: a random stream goes in, a data set and true values come out.
//!
//! ```
//! use survmc_sim::{DesignSettings, FrailtyDesign};
//!
//! let settings: FrailtyDesign = serde_json::from_value(serde_json::json!({
//!     "clusters": 37,
//!     "cluster_size": 63,
//!     "baseline": { "exponential": { "rate": 0.077 } },
//!     "censoring": { "uniform": { "proportion": 0.4 } },
//!     "covariates": { "x": { "bernoulli": { "p": 0.5 } } },
//!     "beta": { "x": 0.7 },
//!     "var": { "intercept": 0.4, "x": 0.8 },
//! }))?;
//! let design = settings.build()?;
//! assert_eq!(design.sample(1)?.rows(), 37 * 63);
//! assert_eq!(design.truth("var.x", &design.model()), Some(0.8));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod built_in;
mod censoring;
mod coefficients;
mod columns;
mod correlation;
mod covariate;
mod covariates;
mod design;
mod draws;
mod dropout;
mod effects;
mod entry;
mod episodes;
mod event_times;
mod fitted;
mod frailty;
mod generator;
mod groups;
mod hazard;
mod integration;
mod inverse_table;
mod kinds;
mod lattice;
mod marginal;
mod membership;
mod observation;
mod pilot;
mod population;
mod process;
mod ratios;
mod recording;
mod rounding;
mod settings;
mod sizes;
mod stopping;
mod subjects;
mod terms;
mod true_model;
mod truth;
mod wide;

pub use censoring::Censoring;
pub use coefficients::{Coefficient, Coefficients, Steps};
pub use covariate::Covariate;
pub use design::{Design, DesignSettings, Generator, SettingError};
pub use dropout::Dropout;
pub use entry::{Entry, Selection};
pub use fitted::{FittedBaseline, FittedDesign, FittedFrailty, Origin};
pub use frailty::Frailty;
pub use groups::Unit;
pub use hazard::{Hazard, Mixture};
pub use kinds::{CoxDesign, FrailtyDesign, StrataDesign};
pub use recording::{Misclassification, Missing};
pub use settings::{Pairs, Values};
pub use sizes::{ClusterSize, RandomSize, SizeLaw};
