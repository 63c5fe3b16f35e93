//! The estimators built on the partial likelihood.

use survmc_core::{cox::Cox, penalised::Penalised};

pub(super) fn register(registry: &mut super::Registry) {
    registry.method::<Cox>("cox");
    registry.method::<Penalised>("penalised");
}
