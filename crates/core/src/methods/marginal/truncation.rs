//! Dividing each cluster's likelihood by its chance of surviving until entry: (9) of
//! `docs/methods/exposure.md`.

use super::{
    covariance::Covariance,
    integral::{Integral, Integration, Integrator},
    layout::Layout,
};
use crate::numerics::stream::Stream;

/// Its exposures come in two halves: those since time 0, and minus those before entry. So do the
/// columns of its [`Integral`], and the second half of the factors counts negatively.
pub(super) struct Truncated<'a> {
    since_zero: &'a mut dyn Integrator,
    until_entry: Box<dyn Integrator>,
    /// The same clusters, without their events.
    survivors: Layout,
    exposure: Vec<f64>,
    chance: Integral,
}

impl<'a> Truncated<'a> {
    /// The two integrators have the same law.
    pub fn new(since_zero: &'a mut dyn Integrator, until_entry: Box<dyn Integrator>) -> Self {
        Self {
            since_zero,
            until_entry,
            survivors: Layout::default(),
            exposure: Vec::new(),
            chance: Integral::default(),
        }
    }
}

impl Integrator for Truncated<'_> {
    fn begin(&mut self, layout: &Layout, mut stream: Stream) {
        self.survivors.clone_from(layout);
        self.survivors.events.fill(0.0);
        self.until_entry.begin(&self.survivors, stream.split());
        self.since_zero.begin(layout, stream);
    }

    fn use_covariance(&mut self, covariance: &Covariance, layout: &Layout) {
        self.since_zero.use_covariance(covariance, layout);
        self.until_entry.use_covariance(covariance, &self.survivors);
    }

    fn use_integration(&mut self, integration: Integration) {
        self.since_zero.use_integration(integration);
        self.until_entry.use_integration(integration);
    }

    fn integrate(
        &mut self,
        layout: &Layout,
        exposure: &[f64],
        parameters: &[f64],
        integral: &mut Integral,
    ) {
        let (whole, early) = exposure.split_at(layout.len());
        self.since_zero
            .integrate(layout, whole, parameters, integral);
        self.exposure.clear();
        self.exposure.extend(early.iter().map(|exposure| -exposure));
        let chance = &mut self.chance;
        self.until_entry
            .integrate(&self.survivors, &self.exposure, parameters, chance);
        integral.loglik -= chance.loglik;
        integral.gradient -= &chance.gradient;
        integral.information -= &chance.information;
        integral.weights.extend(&chance.weights);
        integral.plain_weights.extend(&chance.plain_weights);
        let (within, taken) = (&mut integral.within, &chance.within);
        within
            .variances
            .extend(taken.variances.iter().map(|variance| -variance));
        within.loadings.extend(&taken.loadings);
        let columns = integral.cross.iter_mut().chain(&mut integral.factors);
        columns
            .zip(chance.cross.iter().chain(&chance.factors))
            .for_each(|(column, rest)| column.extend(rest));
    }
}
