//! The estimators for partly missing strata.

use survmc_core::strata::{Imputation, Ipw, Npmle, PriorWeights, Sieve};

pub(super) fn register(registry: &mut super::Registry) {
    registry
        .method::<Sieve>("sieve")
        .method::<Npmle>("npmle")
        .method::<PriorWeights>("prior-weights")
        .method::<Ipw>("ipw")
        .method::<Imputation>("imputation");
}
