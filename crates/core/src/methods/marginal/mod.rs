//! Frailty models by marginal maximum likelihood.
//!
//! Row j of cluster i has the hazard λ₀(t)·exp(xᵢⱼ·β + zᵢⱼ·bᵢ), which is El-Nouty and Kuhn's
//! model (1). `exposure` turns β and λ₀ into exposures, `gaussian` or `gamma` integrates the effects
//! out, `likelihood` joins the two, an algorithm climbs it, and `inference` reports.
//! `docs/methods/marginal.md` and `docs/methods/saem.md` have the derivations.

mod coarse_gamma;
mod confirmation;
mod covariance;
mod crossed;
mod determinant;
mod estimands;
mod gamma;
mod gaps;
mod gaussian;
mod inference;
mod integral;
mod laws;
mod layout;
mod likelihood;
mod many_levels;
mod many_strata;
mod mcem;
mod method;
mod own_baselines;
mod printed;
mod profile;
mod quadrature;
mod restriction;
mod saem;
mod settings;
mod solution;
mod stochastic;
mod truncation;
mod units;
mod worker;

pub use integral::Sampler;
pub use mcem::Mcem;
pub use quadrature::Quadrature;
pub use saem::{Saem, SaemAlgorithm};
pub use settings::{Frailty, Start};
