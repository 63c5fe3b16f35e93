//! The Cox model, by partial likelihood.
