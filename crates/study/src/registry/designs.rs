//! The built-in designs.

use survmc_sim::{CoxDesign, FrailtyDesign, StrataDesign};

pub(super) fn register(registry: &mut super::Registry) {
    registry
        .design::<CoxDesign>("cox")
        .design::<FrailtyDesign>("frailty")
        .design::<StrataDesign>("strata");
}
