//! Which integrator serves a law of the effects.

use super::{
    coarse_gamma::coarse_gamma,
    crossed::crossed,
    gamma::Gamma,
    gaussian::{gaussian, nested},
    integral::Integrator,
    layout::Layout,
};
use crate::FrailtyLaw;

/// The one that `layout` needs, unless that is the usual one for `law`.
pub(super) fn special_integrator(law: FrailtyLaw, layout: &Layout) -> Option<Box<dyn Integrator>> {
    match (law, &layout.groupings) {
        (FrailtyLaw::Gamma, _) => layout.has_gaps().then(coarse_gamma),
        (_, Some(groupings)) => Some(crossed(groupings)),
        _ => layout.outer_effect.map(nested),
    }
}

pub(super) fn integrator(law: FrailtyLaw, layout: &Layout) -> Box<dyn Integrator> {
    special_integrator(law, layout).unwrap_or_else(|| match law {
        FrailtyLaw::Gamma => Box::new(Gamma::new()),
        _ => gaussian(),
    })
}
