//! Frailty models, by marginal likelihood.
