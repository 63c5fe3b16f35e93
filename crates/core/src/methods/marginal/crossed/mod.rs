//! Any groupings, crossed or nested: (23) to (25) of `docs/methods/marginal.md`.
//!
//! The *inner* grouping has the smallest clusters, where Laplace's approximation would be biased, and
//! is integrated by a rule. What remains is nearly normal in the *outer* groupings' effects. This file
//! finds their mode, and `laplace` integrates around it.

mod conditional;
mod laplace;
mod outer;

use std::{ops::Range, sync::Arc};

use self::{
    conditional::{Conditional, product},
    outer::{Mode, Outer},
};
use super::{
    covariance::Covariance,
    determinant::ExpectedInformation,
    gaps,
    gaussian::gaussian,
    integral::{Integral, Integration, Integrator},
    layout::{Groupings, Layout},
};
use crate::{
    effects::{EffectDesign, PrecisionSums},
    numerics::{lanes, newton::halve_step, stream::Stream},
};

/// Newton's method needs about two.
const MOST_STEPS: usize = 50;
/// It ends with a step of this squared length in standard errors, which is taken to first order.
const TOLERANCE: f64 = 1e-5;
/// A rule's value has a little noise, so a step of this squared length needs no check.
const TRUSTED: f64 = 0.01;
/// The most that a step moves any η.
const LONGEST_STEP: f64 = 2.0;

struct Crossed {
    integrator: Box<dyn Integrator>,
    groupings: Groupings,
    covariance: Covariance,
    /// Those of L's entries that are the inner grouping's.
    inner_entries: Range<usize>,
    /// Its z, in the basis of the covariance.
    inner_design: Vec<Vec<f64>>,
    /// These two are the working model's.
    information: ExpectedInformation,
    precision_sums: Vec<PrecisionSums>,
    /// From which the next is predicted.
    last: Option<Arc<Mode>>,
}

/// Where to integrate.
#[derive(Clone, Copy)]
struct At<'a> {
    layout: &'a Layout,
    exposure: &'a [f64],
    parameters: &'a [f64],
    wants_moments: bool,
}

pub(super) fn crossed(groupings: &Groupings) -> Box<dyn Integrator> {
    Box::new(Crossed {
        integrator: gaussian(),
        groupings: groupings.clone(),
        covariance: Covariance::default(),
        inner_entries: 0..0,
        inner_design: Vec::new(),
        information: ExpectedInformation::default(),
        precision_sums: vec![PrecisionSums::default(); groupings.all.effects()],
        last: None,
    })
}

/// The part of `step` that moves no η by more than `reach`.
fn share_within(design: &EffectDesign, step: &[f64], reach: f64) -> f64 {
    (reach * design.largest / lanes::largest(&design.times(step))).min(1.0)
}

/// G of (23).
fn value(given: &Conditional, spherical: &[f64]) -> f64 {
    given.integral.loglik - lanes::dot(spherical, spherical) / 2.0
}

impl Crossed {
    /// Given ξ; `None` if the integral overflows.
    fn condition(&mut self, at: At<'_>, shift: Vec<f64>) -> Option<Conditional> {
        let (layout, mut risks) = (at.layout, shift.clone());
        lanes::exp_in_place(&mut risks);
        let exposure = product(at.exposure, &risks);
        let mut integral = Integral {
            wants_moments: at.wants_moments,
            ..Integral::default()
        };
        match &at.parameters[self.inner_entries.clone()] {
            [] => gaps::without_effects(layout, &exposure, &mut integral),
            own => self
                .integrator
                .integrate(layout, &exposure, own, &mut integral),
        }
        integral.loglik += lanes::dot(&layout.events, &shift);
        let mut given = Conditional {
            shift,
            exposure: at.exposure.to_vec(),
            batches: layout.batches.clone(),
            integral,
        };
        given.take_out(&risks, &self.inner_design);
        given.integral.loglik.is_finite().then_some(given)
    }

    /// The mode, if the likelihood were the quadratic that it was at the `last` one.
    fn predict(at: At<'_>, outer: &Outer, last: &Conditional) -> Vec<f64> {
        let ratios = last
            .exposure
            .iter()
            .zip(at.exposure)
            .map(|(old, new)| old / new);
        let mut kept: Vec<f64> = ratios
            .map(|ratio| if ratio.is_normal() { ratio.abs() } else { 1.0 })
            .collect();
        lanes::ln_in_place(&mut kept);
        lanes::add_scaled(&mut kept, 1.0, &last.shift);
        let mut slopes = last.residuals(&at.layout.events);
        lanes::add_scaled(&mut slopes, 1.0, &last.exposed(&last.rise(&kept)));
        let mode = outer.solve(outer.design.totals(&slopes));
        let share = share_within(
            &outer.design,
            &mode,
            lanes::largest(&last.shift) + LONGEST_STEP,
        );
        mode.iter().map(|value| share * value).collect()
    }

    /// Climbs (23), for a `design` that is scaled for Σ.
    fn find_mode(&mut self, at: At<'_>, mut design: EffectDesign) -> Option<Mode> {
        let (inner, mut start) = (self.groupings.inner_effects.clone(), None);
        if let Some(last) = self.last.take() {
            let outer = Outer::new(design, inner.clone(), &last.given);
            let spherical = Self::predict(at, &outer, &last.given);
            design = outer.design;
            start = self
                .condition(at, design.times(&spherical))
                .zip(Some(spherical));
        }
        let (mut given, mut spherical) = match start {
            Some(start) => start,
            None => (
                self.condition(at, vec![0.0; at.layout.len()])?,
                vec![0.0; design.unknowns()],
            ),
        };
        for _ in 0..MOST_STEPS {
            let outer = Outer::new(design, inner.clone(), &given);
            let mut gradient = outer.design.totals(&given.residuals(&at.layout.events));
            lanes::add_scaled(&mut gradient, -1.0, &spherical);
            let step = outer.solve(gradient.clone());
            let (gain, here) = (lanes::dot(&step, &gradient), value(&given, &spherical));
            if !gain.is_finite() {
                return None;
            } else if gain <= TOLERANCE {
                lanes::add_scaled(&mut spherical, 1.0, &step);
                return Some(Mode {
                    last_move: outer.design.times(&step),
                    value: here + gain / 2.0,
                    outer,
                    given,
                    spherical,
                });
            }
            design = outer.design;
            (given, spherical) =
                halve_step(share_within(&design, &step, LONGEST_STEP), |fraction| {
                    let mut moved = spherical.clone();
                    lanes::add_scaled(&mut moved, fraction, &step);
                    let next = self.condition(at, design.times(&moved))?;
                    (gain < TRUSTED || value(&next, &moved) >= here).then_some((next, moved))
                })?;
        }
        None
    }
}

impl Integrator for Crossed {
    fn begin(&mut self, layout: &Layout, stream: Stream) {
        self.integrator.begin(layout, stream);
    }

    fn use_covariance(&mut self, covariance: &Covariance, layout: &Layout) {
        let inner = covariance.of_effects(&self.groupings.inner_effects);
        let before = |&&(effect, _): &&(usize, usize)| effect < self.groupings.inner_effects.start;
        let first = covariance.entries.iter().filter(before).count();
        self.inner_entries = first..first + inner.entries.len();
        if !inner.entries.is_empty() {
            self.integrator.use_covariance(&inner, layout);
        }
        self.groupings.inner.rescale(&inner.basis);
        self.inner_design.clone_from(&self.groupings.inner.scaled);
        self.covariance.clone_from(covariance);
    }

    fn use_integration(&mut self, integration: Integration) {
        if !self.inner_entries.is_empty() {
            self.integrator.use_integration(integration);
        }
    }

    fn integrate(
        &mut self,
        layout: &Layout,
        exposure: &[f64],
        parameters: &[f64],
        integral: &mut Integral,
    ) {
        integral.reset(layout, parameters.len(), 1);
        let at = At {
            layout,
            exposure,
            parameters,
            wants_moments: integral.wants_moments,
        };
        if self.integrate_around_mode(at, integral).is_none() {
            integral.loglik = f64::NAN;
        }
        integral.precision_sums.clone_from(&self.precision_sums);
    }
}
