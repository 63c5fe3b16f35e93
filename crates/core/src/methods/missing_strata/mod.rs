//! Stratified Cox models in which the stratum is missing, or wrong, for some subjects.
//!
//! [`Sieve`] is the estimator to use. [`Npmle`] maximises the same likelihood as Detais and Dupuy
//! print it, and [`PriorWeights`], [`Ipw`] and [`Imputation`] are what one would compare them with.
//! All report `beta.*`, `gamma.STRATUM.*` and `cumhaz.STRATUM@TIME`.

mod block;
mod clustered;
mod cox_step;
mod grid;
mod imputation;
mod imputer;
mod ipw;
mod logit;
mod mixture;
mod model;
mod npmle;
mod positions;
mod prior_weights;
mod readings;
mod report;
mod sandwich;
mod sieve;
mod subjects;
mod weighted;
mod weighted_score;
mod worker;

pub use imputation::{Imputation, ImputationModel};
pub use ipw::Ipw;
pub use npmle::{Npmle, NpmleEm, NpmleStart};
pub use prior_weights::PriorWeights;
pub use sieve::Sieve;
