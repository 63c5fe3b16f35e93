//! The likelihood with no effects, in which only the gaps of coarse times need any work.

use super::{integral::Integral, layout::Layout};
use crate::exposure::sum_slot_terms;

/// The log-likelihood of the exposures, and its derivatives by them.
pub(super) fn without_effects(layout: &Layout, exposure: &[f64], integral: &mut Integral) {
    if !layout.has_gaps() {
        return integral.condition_on(&vec![1.0; exposure.len()], layout, exposure);
    }
    integral.reset(layout, 0, 1);
    integral.factors[0].resize(exposure.len(), 0.0);
    let derivatives = [&mut integral.weights, &mut integral.within.variances];
    integral.loglik = sum_slot_terms(exposure, [&layout.tiedness, &[]], derivatives);
    integral.plain_weights.clone_from(&integral.weights);
}
