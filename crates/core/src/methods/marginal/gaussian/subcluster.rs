//! One subcluster's integral over its own intercept, given its cluster's: (16) and (17) of
//! `docs/methods/marginal.md`. Below, f is its logarithm, a the cluster's effect and σ·w its own.

use crate::{exposure::SlotTerm, numerics::lanes::*};

const MOST_STEPS: usize = 200;
/// Newton's method overshoots an exponential, so η moves by at most this in a step.
const LONGEST_STEP: f64 = 1.5;
/// The mode is found to this many standard deviations.
const TOLERANCE: f64 = 1e-5;
/// No node that has any weight is this far above the mode in η, and exp η must stay finite.
const FARTHEST: f64 = 100.0;

/// Eight subclusters. The first slot has their events, and the others are gaps.
#[derive(Clone, Copy)]
pub(super) struct Subcluster<'a, S: Simd> {
    pub events: Lanes<S>,
    /// By slot.
    pub exposure: &'a [Lanes<S>],
    /// By gap.
    pub tiedness: &'a [Lanes<S>],
}

/// What the integral gives for each slot, whose [`SlotTerm::weight`] is e.
#[derive(Clone, Copy)]
pub(super) struct SlotMoments<S: Simd> {
    /// −∂f/∂A of the rule.
    pub weight: Lanes<S>,
    /// E e, and its derivatives by a and σ.
    pub mean: Lanes<S>,
    pub by_effect: Lanes<S>,
    pub by_deviation: Lanes<S>,
    /// The covariance of e with the sum of A·e over the slots.
    pub covariance: Lanes<S>,
    /// The mean of [`SlotTerm::variance`].
    pub variance: Lanes<S>,
}

/// The rest of what it gives.
pub(super) struct SubclusterIntegral<S: Simd> {
    /// f, ∂f/∂a, −∂²f/∂a², ∂f/∂σ, −∂²f/∂a∂σ and −∂²f/∂σ².
    pub terms: [Lanes<S>; 6],
    /// The means of σ·w and of its square.
    pub effect: [Lanes<S>; 2],
}

/// A rule, and the memory for using it.
pub(super) struct InnerRule<S: Simd> {
    /// Nodes, and the logarithms of their weights plus half their squares.
    pub nodes: Vec<(f64, f64)>,
    /// By node: exp η and the integrand.
    points: Vec<[Lanes<S>; 2]>,
    /// By gap, at the mode and then at each node.
    terms: Vec<SlotTerm<S>>,
    /// By gap.
    sums: Vec<[Lanes<S>; 6]>,
}

/// At one η: what the slots add to h, the residual r = ∂h/∂η, and minus its next two derivatives.
#[inline(always)]
fn totals<S: Simd>(
    of: Subcluster<'_, S>,
    risk: Lanes<S>,
    terms: &mut Vec<SlotTerm<S>>,
) -> [Lanes<S>; 4] {
    let expected = of.exposure[0] * risk;
    let mut sums = [-expected, of.events - expected, expected, expected];
    for (&exposure, &tiedness) in of.exposure[1..].iter().zip(of.tiedness) {
        let term = SlotTerm::new(exposure, tiedness, risk);
        sums[0] += term.value;
        sums[1] -= exposure * term.weight;
        sums[2] += exposure * term.rise;
        sums[3] += exposure * term.bend;
        terms.push(term);
    }
    sums
}

/// What a slot needs the means of.
#[inline(always)]
fn slot_terms<S: Simd>(term: &SlotTerm<S>, w: Lanes<S>, residual: Lanes<S>) -> [Lanes<S>; 6] {
    let (e, product) = (term.weight, term.weight * residual);
    [
        e,
        term.rise,
        w * term.rise,
        product,
        w * product,
        term.variance,
    ]
}

impl<S: Simd> InnerRule<S> {
    pub fn new() -> Self {
        let (nodes, points, terms, sums) = Default::default();
        Self {
            nodes,
            points,
            terms,
            sums,
        }
    }

    /// Newton's method, from `mode`. Returns exp η there and the [`totals`], and leaves the gaps' terms.
    #[inline(always)]
    fn find_mode(
        &mut self,
        of: Subcluster<'_, S>,
        (effect, sd): (Lanes<S>, f64),
        mode: &mut Lanes<S>,
    ) -> (Lanes<S>, [Lanes<S>; 4]) {
        let (longest, mut steps) = (splat(effect.simd, LONGEST_STEP / sd.abs()), 0);
        loop {
            self.terms.clear();
            let risk = exp(effect + *mode * sd);
            let found @ [_, residual, information, _] = totals(of, risk, &mut self.terms);
            let slope = residual * sd - *mode;
            let step = slope / (information * (sd * sd) + 1.0);
            let moves = (step * slope).simd_gt(TOLERANCE * TOLERANCE);
            steps += 1;
            if moves.all_false() || steps == MOST_STEPS {
                return (risk, found);
            }
            let step = step
                .abs()
                .simd_gt(longest)
                .select(longest.copysign(step), step);
            *mode = moves.select(*mode + step, *mode);
        }
    }

    /// Given a and σ. `mode` is where the search starts, and receives the mode. Appends to `slots`.
    #[inline(always)]
    pub fn integrate(
        &mut self,
        of: Subcluster<'_, S>,
        (effect, sd): (Lanes<S>, f64),
        mode: &mut Lanes<S>,
        slots: &mut Vec<SlotMoments<S>>,
    ) -> SubclusterIntegral<S> {
        let (risk, [top, top_residual, top_information, top_bend]) =
            self.find_mode(of, (effect, sd), mode);
        let (mode, gaps) = (*mode, of.tiedness.len());
        let [zero, one, farthest] = [0.0, 1.0, FARTHEST].map(|value| splat(effect.simd, value));
        let variance = one / (top_information * (sd * sd) + 1.0);
        let spread = variance.sqrt();

        // Each pass has one exp a node, and those of different nodes overlap.
        self.points.resize(self.nodes.len(), [zero; 2]);
        for (point, &(v, _)) in self.points.iter_mut().zip(&self.nodes) {
            let rise = spread * (sd * v);
            point[0] = risk * exp(rise.simd_gt(farthest).select(farthest, rise));
        }
        for (point, &(v, log_weight)) in self.points.iter_mut().zip(&self.nodes) {
            let (away, [value, ..]) = (spread * v, totals(of, point[0], &mut self.terms));
            point[1] =
                exp(away * (of.events * sd - mode - away * 0.5) + (value - top) + log_weight);
        }

        let (mut shared, mut first) = ([zero; 8], [zero; 6]);
        self.sums.clear();
        self.sums.resize(gaps, [zero; 6]);
        for (node, (&[e, weight], &(v, _))) in self.points.iter().zip(&self.nodes).enumerate() {
            let (w, terms) = (mode + spread * v, &self.terms[(1 + node) * gaps..][..gaps]);
            let mut information = of.exposure[0] * e;
            let mut residual = of.events - information;
            for (&exposure, term) in of.exposure[1..].iter().zip(terms) {
                residual -= exposure * term.weight;
                information += exposure * term.rise;
            }
            let (s, stein) = (w * residual, spread * v * (residual * sd - w));
            add_weighted(
                &mut shared,
                weight,
                [
                    one,
                    w,
                    w * w,
                    w * w * information,
                    residual,
                    s,
                    s * s,
                    stein,
                ],
            );
            add_weighted(
                &mut first,
                weight,
                slot_terms(&SlotTerm::untied(of.exposure[0], e), w, residual),
            );
            for (sums, term) in self.sums.iter_mut().zip(terms) {
                add_weighted(sums, weight, slot_terms(term, w, residual));
            }
        }
        let value =
            ln(shared[0] * spread) + of.events * (effect + mode * sd) + top - mode * mode * 0.5;
        let share = one / shared[0];
        shared.iter_mut().for_each(|sum| *sum *= share);
        let [_, w, ww, complete, residual, s, ss, stein] = shared;

        // (17): the nodes follow the mode and its curvature.
        let by_curvature = (stein + 1.0) * variance * 0.5;
        let by_eta = by_curvature * top_bend * (sd * sd);
        let by_mode = (residual * sd - w - by_eta * sd) * variance;
        let by_deviation = s + by_mode * (top_residual - top_information * mode * sd)
            - by_eta * mode
            - by_curvature * top_information * (2.0 * sd);
        let mut terms = [
            value,
            of.events,
            zero,
            by_deviation,
            zero,
            complete - (ss - s * s),
        ];
        for (slot, &exposure) in of.exposure.iter().enumerate() {
            let (mut sums, at_mode) = match slot.checked_sub(1) {
                None => (first, SlotTerm::untied(exposure, risk)),
                Some(gap) => (self.sums[gap], self.terms[gap]),
            };
            sums.iter_mut().for_each(|sum| *sum *= share);
            let [mean, rise, w_rise, with_residual, with_score, variance] = sums;
            let covariance = mean * residual - with_residual;
            let found = SlotMoments {
                weight: mean + (by_mode * at_mode.rise + by_curvature * at_mode.bend * sd) * sd,
                mean,
                by_effect: rise - covariance,
                by_deviation: w_rise + with_score - mean * s,
                covariance,
                variance,
            };
            terms[1] -= exposure * found.weight;
            terms[2] += exposure * found.by_effect;
            terms[4] += exposure * found.by_deviation;
            slots.push(found);
        }
        SubclusterIntegral {
            terms,
            effect: [w * sd, ww * (sd * sd)],
        }
    }
}
