//! Any groupings, crossed or nested: (23) to (25) of `docs/methods/marginal.md`.
//!
//! The *inner* grouping has the smallest clusters, where Laplace's approximation would be biased, and
//! is integrated by a rule. What remains is nearly normal in the *outer* groupings' effects, and they
//! are integrated by Laplace's method.

mod conditional;
mod outer;

use std::{ops::Range, sync::Arc};

use self::{
    conditional::{Conditional, product},
    outer::{Outer, OuterLinks},
};
use super::{
    covariance::Covariance,
    determinant::{Determinant, ExpectedInformation, root},
    gaps,
    gaussian::gaussian,
    integral::{Integral, Integration, Integrator},
    layout::{Groupings, Layout},
};
use crate::{
    effects::{EffectDesign, Root},
    numerics::{lanes, linalg::Matrix, newton::halve_step, stream::Stream},
};

/// Newton's method needs about two.
const MOST_STEPS: usize = 50;
/// It ends with a step of this squared length in standard errors, which is taken to first order.
const TOLERANCE: f64 = 1e-5;
/// A rule's value has a little noise, so a step of this squared length needs no check.
const TRUSTED: f64 = 0.01;
/// The most that a step moves any η.
const LONGEST_STEP: f64 = 2.0;

pub(super) struct Crossed {
    integrator: Box<dyn Integrator>,
    groupings: Groupings,
    covariance: Covariance,
    /// Those of L's entries that are the inner grouping's.
    inner_entries: Range<usize>,
    information: ExpectedInformation,
    /// The last mode, from which the next is predicted.
    last: Option<Arc<OuterLinks>>,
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
        information: ExpectedInformation::default(),
        last: None,
    })
}

/// The part of `step` that moves no η by more than `reach`.
fn share_within(design: &EffectDesign, step: &[f64], reach: f64) -> f64 {
    (reach * design.largest / lanes::largest(&design.times(step))).min(1.0)
}

impl Crossed {
    /// `None` if the integral overflows.
    fn condition(
        &mut self,
        at: At<'_>,
        design: &EffectDesign,
        spherical: Vec<f64>,
    ) -> Option<Conditional> {
        let (layout, shift) = (at.layout, design.times(&spherical));
        let mut risks = shift.clone();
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
        if integral.factors.is_empty() {
            integral.factors.push(vec![0.0; layout.len()]);
        }
        integral.loglik +=
            lanes::dot(&layout.events, &shift) - lanes::dot(&spherical, &spherical) / 2.0;
        let mut given = Conditional {
            spherical,
            shift,
            exposure: at.exposure.to_vec(),
            batches: layout.batches.clone(),
            integral,
            rates: Vec::new(),
            rate_slopes: Vec::new(),
        };
        given.take_out(&risks, &layout.tiedness);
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
        lanes::add_scaled(&mut slopes, 1.0, &last.information_times(&kept));
        let mode = outer.solve(last, outer.totals(&slopes));
        let share = share_within(
            &outer.design,
            &mode,
            lanes::largest(&last.shift) + LONGEST_STEP,
        );
        mode.iter().map(|value| share * value).collect()
    }

    /// Climbs (23). Also gives the last step, which is too short to need evaluating.
    fn find_mode(&mut self, at: At<'_>, design: EffectDesign) -> Option<(OuterLinks, Vec<f64>)> {
        let (last, zeros) = (self.last.take(), vec![0.0; design.unknowns()]);
        let weights = match &last {
            Some(last) => last.given.exposed(&last.given.rates),
            None => at.exposure.iter().map(|exposure| exposure.abs()).collect(),
        };
        let outer = Outer {
            factor: design.factorise(&weights),
            inner: self.groupings.inner_effects.clone(),
            design,
        };
        let mut given = last
            .and_then(|last| {
                self.condition(at, &outer.design, Self::predict(at, &outer, &last.given))
            })
            .or_else(|| self.condition(at, &outer.design, zeros))?;
        for _ in 0..MOST_STEPS {
            let mut gradient = outer.totals(&given.residuals(&at.layout.events));
            lanes::add_scaled(&mut gradient, -1.0, &given.spherical);
            let step = outer.solve(&given, gradient.clone());
            let gain = lanes::dot(&step, &gradient);
            if gain <= TOLERANCE {
                given.integral.loglik += gain / 2.0;
                return Some((OuterLinks { outer, given }, step));
            }
            given = halve_step(
                share_within(&outer.design, &step, LONGEST_STEP),
                |fraction| {
                    let mut spherical = given.spherical.clone();
                    lanes::add_scaled(&mut spherical, fraction, &step);
                    let next = self.condition(at, &outer.design, spherical)?;
                    (gain < TRUSTED || next.integral.loglik >= given.integral.loglik)
                        .then_some(next)
                },
            )?;
        }
        None
    }

    /// The working model's determinant with these `weights`, and that of its inner grouping alone.
    fn determinants(&mut self, root: &Root, weights: &[f64]) -> [Determinant; 2] {
        let (groupings, basis) = (&mut self.groupings, &self.covariance.basis);
        let inner = &groupings.inner_effects;
        let block = |matrix: &Matrix| matrix.view_range(inner.clone(), inner.clone()).into_owned();
        let inner_root = Root {
            matrix: block(&root.matrix),
            inverse: block(&root.inverse),
        };
        [
            Determinant::new(&mut groupings.all, basis, root, weights),
            Determinant::new(&mut groupings.inner, &block(basis), &inner_root, weights),
        ]
    }

    /// The sum of Π over clusters, less that of the inner grouping alone.
    fn net_precision(&self, [all, alone]: [&Determinant; 2]) -> Matrix {
        let inner = &self.groupings.inner_effects;
        let mut total = all.precision.total(self.groupings.all.effects());
        let mut own = total.view_range_mut(inner.clone(), inner.clone());
        own -= alone.precision.total(inner.len());
        total
    }

    /// (24) and its derivatives.
    fn integrate_around_mode(&mut self, at: At<'_>, integral: &mut Integral) -> Option<()> {
        let plain = self.covariance.plain();
        let (pattern, sigma) = (&plain.pattern, plain.matrix(at.parameters));
        let (root, mut design) = (root(pattern, &sigma), self.groupings.all.clone());
        design.rescale(&(&self.covariance.basis * &root.matrix));
        let (mut mode, step) = self.find_mode(at, design)?;
        let weights = mode.given.exposed(&mode.given.rates);
        let [all, alone] = &self.determinants(&root, &weights);
        mode.outer.factor.clone_from(&all.factor);
        let OuterLinks { outer, given } = &mode;
        let (mut spherical, last_move) = (given.spherical.clone(), outer.design.times(&step));
        lanes::add_scaled(&mut spherical, 1.0, &step);

        // By slot: the slope of half the log determinant in its expected events.
        let mut slopes = outer.design.quadratic_forms(&all.covariance);
        lanes::add_scaled(
            &mut slopes,
            -1.0,
            &self.groupings.inner.quadratic_forms(&alone.covariance),
        );
        for (slope, rate_slope) in slopes.iter_mut().zip(&given.rate_slopes) {
            *slope *= rate_slope / 2.0;
        }
        let push = given.information_times(&slopes);
        let mut moves = last_move.clone();
        lanes::add_scaled(&mut moves, 1.0, &slopes);
        lanes::add_scaled(&mut moves, -1.0, &outer.give_way(given, &push));

        let conditional = &given.integral;
        integral.loglik = conditional.loglik
            - (all.factor.log_determinant() - alone.factor.log_determinant()) / 2.0
            - lanes::dot(&push, &last_move);
        integral.weights.clone_from(&conditional.weights);
        lanes::add_scaled(&mut integral.weights, 1.0, &given.rise(&moves));
        integral
            .plain_weights
            .clone_from(&conditional.plain_weights);
        integral.factors.clone_from(&conditional.factors);
        integral
            .within
            .variances
            .clone_from(&conditional.within.variances);
        integral.precision_sums = (0..pattern.effects)
            .map(|effect| all.precision.sums(effect))
            .collect();
        self.differentiate(at, &mode, (&root, &spherical), integral);
        for (entry, gradient) in integral.gradient.iter_mut().enumerate() {
            *gradient -= lanes::dot(&slopes, &given.exposed(&integral.cross[entry]));
        }
        for (entry, cross) in self.inner_entries.clone().zip(&conditional.cross) {
            integral.gradient[entry] -= lanes::dot(&last_move, &given.exposed(cross));
        }
        if at.wants_moments {
            self.write_moments(at, given, (&root, &spherical), [all, alone], integral);
        }

        let precision = self.net_precision([all, alone]);
        let mut kept = std::mem::take(&mut self.information);
        let information = kept.at(pattern, (&sigma, &precision), |root| {
            let [all, alone] = &self.determinants(root, &weights);
            Some(self.net_precision([all, alone]))
        })?;
        self.information = kept;
        let by_entry =
            (outer.design.outer_products(&root, &spherical, &spherical) - precision) / 2.0;
        integral.add_by_entries(
            &plain,
            at.parameters,
            &pattern.gradient(&by_entry),
            -information,
        );
        let mode = Arc::new(mode);
        integral.within.links = Some(mode.clone());
        self.last = Some(mode);
        Some(())
    }

    /// The second derivatives of G by L's entries as its mode follows, and the inner ones' gradient.
    fn differentiate(
        &mut self,
        at: At<'_>,
        OuterLinks { outer, given }: &OuterLinks,
        (root, spherical): (&Root, &[f64]),
        integral: &mut Integral,
    ) {
        let (plain, inner, conditional) = (
            self.covariance.plain(),
            &self.inner_entries,
            &given.integral,
        );
        integral
            .gradient
            .rows_range_mut(inner.clone())
            .copy_from(&conditional.gradient);
        integral
            .information
            .view_range_mut(inner.clone(), inner.clone())
            .copy_from(&conditional.information);
        // By entry: the rise of the expected events, and that of ξ less what it then gives way.
        let (mut pushes, mut shifts, mut moves) = (Vec::new(), Vec::new(), Vec::new());
        for (entry, slopes) in plain.slopes(at.parameters).row_iter().enumerate() {
            let (shift, rise) = if inner.contains(&entry) {
                (
                    vec![0.0; at.layout.len()],
                    conditional.cross[entry - inner.start].clone(),
                )
            } else {
                let change = plain.pattern.matrix(&slopes.transpose());
                let design = &mut self.groupings.all;
                design.rescale(&(&self.covariance.basis * change * root.inverse.transpose()));
                let shift = design.times(spherical);
                let rise = given.rise(&shift);
                (shift, rise)
            };
            let push = given.exposed(&rise);
            let way = outer.give_way(given, &push);
            integral.cross[entry] = rise;
            lanes::add_scaled(&mut integral.cross[entry], -1.0, &given.rise(&way));
            pushes.push(push);
            shifts.push(shift);
            moves.push(way);
        }
        for (j, k) in (0..pushes.len()).flat_map(|j| (0..=j).map(move |k| (j, k))) {
            let (own, other) = if inner.contains(&j) { (j, k) } else { (k, j) };
            integral.information[(j, k)] +=
                lanes::dot(&pushes[own], &shifts[other]) - lanes::dot(&pushes[j], &moves[k]);
        }
    }

    /// By cluster. The inner grouping's are its rule's, widened by what the others leave unknown.
    fn write_moments(
        &self,
        at: At<'_>,
        given: &Conditional,
        (root, spherical): (&Root, &[f64]),
        [all, alone]: [&Determinant; 2],
        integral: &mut Integral,
    ) {
        let Groupings {
            all: design,
            inner: own_design,
            inner_effects: inner,
        } = &self.groupings;
        let (loadings, effects) = (&self.covariance.basis * &root.matrix, design.effects());
        let own_loadings = loadings
            .view_range(inner.clone(), inner.clone())
            .into_owned();
        let mut moments = all.moments(design, loadings, spherical);
        if !self.inner_entries.is_empty() {
            let alone = alone.moments(own_design, own_loadings, &vec![0.0; own_design.unknowns()]);
            for (own, moments) in moments[inner.clone()].iter_mut().enumerate() {
                for (lane, &cluster) in at.layout.clusters.iter().enumerate() {
                    let (cluster, mean) = (cluster as usize, given.integral.means[own][lane]);
                    let variance =
                        given.integral.products[own * (inner.len() + 1)][lane] - mean * mean;
                    moments[cluster] = [
                        mean,
                        variance + moments[cluster][1] - alone[own][cluster][1],
                    ];
                }
            }
        }
        (integral.means, integral.products) = (Vec::new(), vec![Vec::new(); effects * effects]);
        for (effect, moments) in moments.iter().enumerate() {
            let (means, squares) = moments
                .iter()
                .map(|&[mean, variance]| (mean, variance + mean * mean))
                .unzip();
            integral.means.push(means);
            integral.products[effect * (effects + 1)] = squares;
        }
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
            integral
                .precision_sums
                .resize(self.groupings.all.effects(), Default::default());
        }
    }
}
