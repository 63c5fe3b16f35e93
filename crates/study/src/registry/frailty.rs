//! The estimators built on the marginal likelihood.

use survmc_core::frailty::{Mcem, Quadrature, Saem};

pub(super) fn register(registry: &mut super::Registry) {
    registry.method::<Saem>("saem");
    registry.method::<Quadrature>("quadrature");
    registry.method::<Mcem>("mcem");
}
