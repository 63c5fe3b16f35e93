//! A gamma frailty with coarse times, whose [gaps](SlotTerm) leave it no closed form.
//!
//! Its logarithm has a long left tail, which Gauss–Hermite rules follow badly, so the trapezoid rule
//! takes the integral. The parameter is σ = √v, and η = σ·u.

use super::{
    integral::{Integral, Integration, Integrator},
    layout::Layout,
};
use crate::{
    exposure::SlotTerm,
    numerics::{lanes::*, stream::Stream},
};

/// The rule's spacing, in units of the posterior's width or of η, whichever is the finer. With the
/// reach below, it leaves about 10⁻⁷ of a cluster's likelihood.
const SPACING: f64 = 0.75;
/// The rule goes out from the mode until the logarithm of the integrand has fallen this far.
const REACH: f64 = 21.0;
/// Bounds the work at a variance that no data could support.
const MOST_POINTS_ON_A_SIDE: usize = 400;
/// The rule hardly depends on its centre, which may be this many standard deviations off the mode.
const MODE_TOLERANCE: f64 = 0.3;
const MOST_STEPS: usize = 200;
/// Below this the closed forms cancel, and their series are exact to ten digits.
const SERIES_BELOW: f64 = 0.02;

/// (eˣ − 1 − x)/x² and its first two derivatives.
#[inline(always)]
fn excess<S: Simd>(x: Lanes<S>, exponential: Lanes<S>) -> [Lanes<S>; 3] {
    let value = (exponential - 1.0 - x) / (x * x);
    let slope = ((x - 2.0) * value + 1.0) / x;
    let closed = [value, slope, ((x - 3.0) * slope + value) / x];
    let mut series = [splat(x.simd, 0.0); 3];
    for factorial in [5040.0, 720.0, 120.0, 24.0, 6.0, 2.0] {
        let [value, slope, bend] = series;
        series = [
            x * value + 1.0 / factorial,
            x * slope + value,
            x * bend + slope * 2.0,
        ];
    }
    let is_small = x.abs().simd_lt(SERIES_BELOW);
    [
        is_small.select(series[0], closed[0]),
        is_small.select(series[1], closed[1]),
        is_small.select(series[2], closed[2]),
    ]
}

/// h at one u, where η = σ·u.
struct Point<S: Simd> {
    density: Lanes<S>,
    /// The slope and minus the curvature, by u and by σ.
    by_latent: [Lanes<S>; 2],
    by_deviation: [Lanes<S>; 2],
    /// Minus the curvature of the data's part, by η.
    information: Lanes<S>,
    /// (exp η − 1)/σ, which stays in proportion to u as σ vanishes.
    frailty: Lanes<S>,
}

struct CoarseGamma<S: Simd> {
    simd: S,
    /// By batch.
    modes: Vec<Lanes<S>>,
    /// By slot of one batch: its terms at one point, and their sums.
    terms: Vec<SlotTerm<S>>,
    sums: Vec<[Lanes<S>; 5]>,
}

/// The slots of one batch, at some σ.
#[derive(Clone, Copy)]
struct Batch<'a> {
    deviation: f64,
    /// By lane.
    events: &'a [f64],
    exposure: &'a [f64],
    tiedness: &'a [f64],
}

/// By lane: a batch's integrals, and the moments that all slots share.
struct Integrals<S: Simd> {
    /// The logarithm, its derivative by σ, and minus the second.
    logarithm: [Lanes<S>; 3],
    information: Lanes<S>,
    /// The means of u and u².
    latent: [Lanes<S>; 2],
    /// The means of the first four powers of the frailty, measured from that at the mode.
    powers: [Lanes<S>; 4],
    /// What turns a sum over the points into a mean.
    reciprocal: Lanes<S>,
}

pub(super) fn coarse_gamma() -> Box<dyn Integrator> {
    crate::vectorised!(simd => {
        let (modes, terms, sums) = Default::default();
        Box::new(CoarseGamma { simd, modes, terms, sums }) as Box<dyn Integrator>
    })
}

impl<S: Simd> CoarseGamma<S> {
    /// Also fills `terms`.
    #[inline(always)]
    fn point(&mut self, batch: Batch<'_>, u: Lanes<S>) -> Point<S> {
        let (simd, deviation) = (self.simd, batch.deviation);
        let (eta, events) = (u * deviation, load(simd, batch.events, 0));
        let (risk, square, zero) = (exp(eta), u * u, splat(simd, 0.0));
        let (mut density, mut residual, mut information) = (events * eta, events, zero);
        self.terms.clear();
        for slot in (0..batch.exposure.len()).step_by(LANES) {
            let exposure = load(simd, batch.exposure, slot);
            let term = SlotTerm::new(exposure, load(simd, batch.tiedness, slot), risk);
            density += term.value;
            residual -= exposure * term.weight;
            information += exposure * term.rise;
            self.terms.push(term);
        }
        // Minus the logarithm of the law's density is u² times the first of these.
        let [value, slope, bend] = excess(eta, risk);
        let frailty = u * (eta * value + 1.0);
        Point {
            density: density - square * value,
            by_latent: [
                residual * deviation - frailty,
                information * (deviation * deviation) + risk,
            ],
            by_deviation: [
                u * (residual - square * slope),
                square * (information + square * bend),
            ],
            information,
            frailty,
        }
    }

    /// Moves `mode` to the top of h, and returns h there.
    #[inline(always)]
    fn find_mode(&mut self, batch: Batch<'_>, mode: &mut Lanes<S>) -> Point<S> {
        // A step that moves η by more than 1 can overshoot.
        let (longest, mut steps) = (splat(self.simd, 1.0 / batch.deviation.abs()), 0);
        loop {
            let point = self.point(batch, *mode);
            let [slope, curvature] = point.by_latent;
            let step = slope / curvature;
            steps += 1;
            let is_near = (step * slope).simd_lt(MODE_TOLERANCE * MODE_TOLERANCE);
            if is_near.all_true() || steps == MOST_STEPS {
                return point;
            }
            *mode += step
                .abs()
                .simd_lt(longest)
                .select(step, longest.copysign(step));
        }
    }

    /// h is concave, so the rule can walk out from its mode until nothing is left. Also fills `sums`.
    #[inline(always)]
    fn walk(&mut self, batch: Batch<'_>, mode: &mut Lanes<S>) -> Integrals<S> {
        let (top, zero) = (self.find_mode(batch, mode), splat(self.simd, 0.0));
        let sharpness = top.by_latent[1] + batch.deviation * batch.deviation;
        let spacing = splat(self.simd, SPACING) / sharpness.sqrt();
        let (mut mass, mut shared) = (zero, [zero; 9]);
        self.sums.clear();
        self.sums.resize(self.terms.len(), [zero; 5]);
        for (first, side) in [(0, 1.0), (1, -1.0)] {
            for step in first..MOST_POINTS_ON_A_SIDE {
                let u = *mode + spacing * (side * step as f64);
                let point = self.point(batch, u);
                let fall = top.density - point.density;
                let (weight, [score, bend]) = (exp(-fall), point.by_deviation);
                let x = point.frailty - top.frailty;
                let (square, curvature) = (x * x, bend - score * score);
                mass += weight;
                add_weighted(
                    &mut shared,
                    weight,
                    [
                        score,
                        curvature,
                        point.information,
                        u,
                        u * u,
                        x,
                        square,
                        square * x,
                        square * square,
                    ],
                );
                for (sums, term) in self.sums.iter_mut().zip(&self.terms) {
                    let (own, cross) = (term.weight, term.rise * u + term.weight * score);
                    add_weighted(
                        sums,
                        weight,
                        [own, own * x, own * square, term.variance, cross],
                    );
                }
                if fall.simd_lt(REACH).all_false() {
                    break;
                }
            }
        }
        let reciprocal = splat(self.simd, 1.0) / mass;
        shared.iter_mut().for_each(|sum| *sum *= reciprocal);
        let [
            score,
            curvature,
            information,
            mean,
            mean_square,
            powers @ ..,
        ] = shared;
        Integrals {
            logarithm: [
                top.density + ln(mass * spacing),
                score,
                curvature + score * score,
            ],
            information,
            latent: [mean, mean_square],
            powers,
            reciprocal,
        }
    }

    /// The derivatives by the exposures of the batch that starts at the slot `start`. The factors are
    /// the weights' regressions on the frailty, and on the part of its square that is uncorrelated
    /// with it.
    #[inline(always)]
    fn write_slots(&self, found: &Integrals<S>, start: usize, integral: &mut Integral) {
        let [first, second, third, fourth] = found.powers;
        let (variance, skew) = (second - first * first, third - first * second);
        let rest = fourth - second * second - skew * skew / variance;
        let (regression, spreads) = (skew / variance, [variance.sqrt(), rest.sqrt()]);
        for (slot, sums) in (start..).step_by(LANES).zip(&self.sums) {
            let mut means = *sums;
            means.iter_mut().for_each(|sum| *sum *= found.reciprocal);
            let [weight, by_first, by_second, own, cross] = means;
            let linear = by_first - weight * first;
            let quadratic = by_second - weight * second - regression * linear;
            store(weight, &mut integral.weights, slot);
            store(own, &mut integral.within.variances, slot);
            store(
                cross - weight * found.logarithm[1],
                &mut integral.cross[0],
                slot,
            );
            store(linear / spreads[0], &mut integral.factors[0], slot);
            store(quadratic / spreads[1], &mut integral.factors[1], slot);
        }
    }

    #[inline(always)]
    fn integrate_batches(
        &mut self,
        layout: &Layout,
        exposure: &[f64],
        deviation: f64,
        integral: &mut Integral,
    ) {
        // A cluster with no data gives the law's own constant, with the rule's error in it.
        let empty = Batch {
            deviation,
            events: &[0.0; LANES],
            exposure: &[],
            tiedness: &[],
        };
        let constant = self.walk(empty, &mut splat(self.simd, 0.0)).logarithm;
        for (number, slots) in layout.batches.iter().enumerate() {
            let batch = Batch {
                events: &layout.events[slots.start..][..LANES],
                exposure: &exposure[slots.clone()],
                tiedness: &layout.tiedness[slots.clone()],
                deviation,
            };
            let mut mode = self.modes[number];
            let found = self.walk(batch, &mut mode);
            // A trial step that overflows must not spoil the next search.
            self.modes[number] = mode
                .abs()
                .simd_lt(f64::MAX)
                .select(mode, self.modes[number]);
            integral.loglik += total(found.logarithm[0] - constant[0]);
            integral.gradient[0] += total(found.logarithm[1] - constant[1]);
            integral.information[0] += total(found.logarithm[2] - constant[2]);
            let precision = found.information / (found.information * (deviation * deviation) + 1.0);
            integral.add_precisions(0, precision);
            self.write_slots(&found, slots.start, integral);
            if integral.wants_moments {
                let [mean, mean_square] = found.latent;
                store(mean * deviation, &mut integral.means[0], number * LANES);
                store(
                    mean_square * (deviation * deviation),
                    &mut integral.products[0],
                    number * LANES,
                );
            }
        }
    }
}

impl<S: Simd> Integrator for CoarseGamma<S> {
    fn begin(&mut self, layout: &Layout, _: Stream) {
        self.modes = vec![splat(self.simd, 0.0); layout.batches.len()];
    }

    fn use_integration(&mut self, _: Integration) {}

    fn integrate(
        &mut self,
        layout: &Layout,
        exposure: &[f64],
        parameters: &[f64],
        integral: &mut Integral,
    ) {
        integral.reset(layout, 1, 2);
        // A chain has nothing left to draw.
        integral.acceptance = 1.0;
        integral.within.variances.resize(layout.len(), 0.0);
        self.simd.vectorize(
            #[inline(always)]
            || self.integrate_batches(layout, exposure, parameters[0], integral),
        );
        integral.plain_weights.clone_from(&integral.weights);
    }
}
