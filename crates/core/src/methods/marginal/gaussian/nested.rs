//! An intercept for each cluster and another for each subcluster in it: (16) to (18) of
//! `docs/methods/marginal.md`.
//!
//! Given the outer effect the subclusters are independent, so the integral is one over the outer
//! effect of a product of integrals over each inner one.

use std::{collections::BTreeMap, ops::Range};

use super::{
    subcluster::{InnerRule, SlotMoments, Subcluster},
    table::{Table, dot, kernel},
};
use crate::{
    methods::marginal::{
        covariance::Covariance,
        integral::{Integral, Integration, Integrator},
        layout::Layout,
    },
    numerics::{hermite::gauss_hermite, lanes::*, stream::Stream},
};

const MOST_STEPS: usize = 200;
/// From below, Newton overshoots an exponential: no η may rise by more than this in a step.
const MOST_RISE: f64 = 2.0;
/// The outer nodes stay where they are while their centre is within this many standard deviations
/// of its best, and their spread within this share. So near the maximum the rule is fixed, and its
/// derivatives are exact.
const DRIFT: [f64; 2] = [0.2, 0.1];
/// The inner rule's error adds up over a cluster's subclusters, whereas the information about the
/// baseline's level does not grow with them. So from the first of these many subclusters on, each
/// fourfold brings the second in further inner nodes.
const FINER_INSIDE: [usize; 2] = [64, 4];

/// The rows of [`Nested::outer`].
mod outer {
    /// u, and its weight.
    pub const LATENT: usize = 0;
    pub const WEIGHT: usize = 1;
    /// With F the sum of the subclusters' f: ∂F/∂a, −∂²F/∂a², ∂F/∂σ, −∂²F/∂a∂σ and −∂²F/∂σ².
    pub const SLOPE: usize = 2;
    pub const CURVATURE: usize = 3;
    pub const INNER_SLOPE: usize = 4;
    pub const CROSS: usize = 5;
    pub const INNER_CURVATURE: usize = 6;
    pub const ROWS: usize = 7;
}

pub(super) struct Nested<S: Simd> {
    simd: S,
    covariance: Covariance,
    /// Which of the two effects is the outer.
    outer_effect: usize,
    /// Nodes, and the logarithms of their weights plus half their squares; and by number of nodes.
    rule: Vec<(f64, f64)>,
    rules: BTreeMap<usize, Vec<(f64, f64)>>,
    inner_rule: InnerRule<S>,
    further_inner_nodes: usize,
    /// By batch: the lanes' centres of the outer nodes, then their spreads.
    placements: Vec<[Lanes<S>; 2]>,
    /// By slot of one batch.
    exposure: Table<S>,
    events: Table<S>,
    tiedness: Table<S>,
    /// By subcluster: its slots, and its mode.
    spans: Vec<Range<usize>>,
    modes: Table<S>,
    /// By outer node and slot.
    given: Vec<SlotMoments<S>>,
    /// By outer node and subcluster: the mean of its effect, and of the square.
    effects: Vec<[Lanes<S>; 2]>,
    /// By outer node.
    outer: Table<S>,
}

impl<S: Simd> Nested<S> {
    pub fn new(simd: S, outer_effect: usize) -> Self {
        Self {
            simd,
            covariance: Covariance::default(),
            outer_effect,
            rule: Vec::new(),
            inner_rule: InnerRule::new(),
            rules: BTreeMap::new(),
            further_inner_nodes: 0,
            placements: Vec::new(),
            exposure: Table::new(simd),
            events: Table::new(simd),
            modes: Table::new(simd),
            tiedness: Table::new(simd),
            spans: Vec::new(),
            given: Vec::new(),
            effects: Vec::new(),
            outer: Table::new(simd),
        }
    }

    /// The inner integrals at the outer `node`, whose effect is `effect`. Returns F.
    #[inline(never)]
    fn integrate_inner(&mut self, node: usize, effect: Lanes<S>, sd: f64) -> Lanes<S> {
        kernel!(self.simd, {
            let mut sums = [splat(self.simd, 0.0); 6];
            for (span, mode) in self.spans.iter().zip(self.modes.cells_mut()) {
                let subcluster = Subcluster {
                    events: self.events[(0, span.start)],
                    exposure: &self.exposure.cells()[span.clone()],
                    tiedness: self
                        .tiedness
                        .cells()
                        .get(span.start + 1..span.end)
                        .unwrap_or(&[]),
                };
                let found =
                    self.inner_rule
                        .integrate(subcluster, (effect, sd), mode, &mut self.given);
                sums.iter_mut()
                    .zip(found.terms)
                    .for_each(|(sum, term)| *sum += term);
                self.effects.push(found.effect);
            }
            for (row, &sum) in (outer::SLOPE..).zip(&sums[1..]) {
                self.outer[(row, node)] = sum;
            }
            sums[0]
        })
    }

    /// The outer integrals of one batch, moving their nodes until they are well placed.
    #[inline(always)]
    fn integrate_outer(&mut self, number: usize, [sd, inner_sd]: [f64; 2]) -> Lanes<S> {
        let (simd, nodes) = (self.simd, self.rule.len());
        self.outer.reshape(outer::ROWS, nodes);
        self.modes.zeros(1, self.spans.len());
        for _ in 0..MOST_STEPS {
            self.given.clear();
            self.effects.clear();
            let [centre, spread] = self.placements[number];
            let mut highest = splat(simd, f64::NEG_INFINITY);
            for node in 0..nodes {
                let (v, log_weight) = self.rule[node];
                let u = centre + spread * v;
                let log = self.integrate_inner(node, u * sd, inner_sd) - u * u * 0.5 + log_weight;
                (
                    self.outer[(outer::LATENT, node)],
                    self.outer[(outer::WEIGHT, node)],
                ) = (u, log);
                highest = log.simd_gt(highest).select(log, highest);
            }
            let mut sum = splat(simd, 0.0);
            for weight in self.outer.row_mut(outer::WEIGHT) {
                *weight = exp(*weight - highest);
                sum += *weight;
            }
            self.outer
                .row_mut(outer::WEIGHT)
                .iter_mut()
                .for_each(|weight| *weight /= sum);

            // The mean, and a step of Newton's from there in case the nodes miss the peak.
            let (mean, one) = (self.mean(outer::LATENT), splat(simd, 1.0));
            let curvature = self.mean(outer::CURVATURE) * (sd * sd) + 1.0;
            let curvature = curvature.simd_gt(1.0).select(curvature, one);
            let step = (self.mean(outer::SLOPE) * sd - mean) / curvature;
            let step = (step * sd)
                .abs()
                .simd_gt(MOST_RISE)
                .select(step / (step * sd).abs() * MOST_RISE, step);
            let (best, best_spread) = (mean + step, one / curvature.sqrt());
            let moves = (best - centre).abs().simd_gt(best_spread * DRIFT[0])
                | (best_spread / spread - 1.0).abs().simd_gt(DRIFT[1]);
            if moves.all_false() {
                return highest + ln(sum * spread);
            }
            self.placements[number] = [
                moves.select(best, centre),
                moves.select(best_spread, spread),
            ];
        }
        self.placements[number] = [splat(simd, 0.0), splat(simd, 1.0)];
        splat(simd, f64::NAN)
    }

    /// The average of a row of `outer`.
    #[inline(always)]
    fn mean(&self, row: usize) -> Lanes<S> {
        dot(
            self.simd,
            self.outer.row(outer::WEIGHT),
            self.outer.row(row),
        )
    }

    /// The average over the outer nodes of `value(node)`.
    #[inline(always)]
    fn average(&self, value: impl Fn(usize) -> Lanes<S>) -> Lanes<S> {
        let mut sum = splat(self.simd, 0.0);
        for (node, &weight) in self.outer.row(outer::WEIGHT).iter().enumerate() {
            sum += weight * value(node);
        }
        sum
    }

    /// (18): Fisher's identity and Louis' formula over the outer nodes. `sides` says for each
    /// parameter whether it is the outer standard deviation, 0, or the inner, 1.
    #[inline(always)]
    fn write(
        &self,
        number: usize,
        start: usize,
        sd: f64,
        sides: &[usize],
        integral: &mut Integral,
    ) {
        let outer = |row, node| self.outer[(row, node)];
        let latent = |node| outer(outer::LATENT, node);
        let score = |side, node| {
            [
                latent(node) * outer(outer::SLOPE, node),
                outer(outer::INNER_SLOPE, node),
            ][side]
        };
        let means = [
            self.average(|node| score(0, node)),
            self.mean(outer::INNER_SLOPE),
        ];
        let centred = |side, node| score(side, node) - means[side];
        for (parameter, &side) in sides.iter().enumerate() {
            integral.gradient[parameter] += total(means[side]);
            for (other, &other_side) in sides.iter().enumerate() {
                let complete = |node| match side + other_side {
                    0 => latent(node) * latent(node) * outer(outer::CURVATURE, node),
                    1 => latent(node) * outer(outer::CROSS, node),
                    _ => outer(outer::INNER_CURVATURE, node),
                };
                let observed = self.average(|node| {
                    complete(node) - centred(side, node) * centred(other_side, node)
                });
                integral.information[(parameter, other)] += total(observed);
            }
        }
        let shrink = splat(self.simd, 1.0) / (self.mean(outer::CURVATURE) * (sd * sd) + 1.0);
        let (outer_effect, inner_effect) = (self.outer_effect, 1 - self.outer_effect);
        integral.add_precisions(outer_effect, self.mean(outer::CURVATURE) * shrink);
        if integral.wants_moments {
            let square = self.average(|node| latent(node) * latent(node)) * (sd * sd);
            store(
                self.mean(outer::LATENT) * sd,
                &mut integral.means[outer_effect],
                number * LANES,
            );
            store(
                square,
                &mut integral.products[3 * outer_effect],
                number * LANES,
            );
        }
        let zero = splat(self.simd, 0.0);
        let given = |node: usize, column: usize| &self.given[node * self.exposure.width + column];
        for (subcluster, span) in self.spans.iter().enumerate() {
            // The variance of its residual, and minus that residual's derivative by a.
            let [mut variance, mut own] = [zero; 2];
            for column in span.clone() {
                let exposure = self.exposure[(0, column)];
                variance += exposure * self.average(|node| given(node, column).covariance);
                own += exposure * self.average(|node| given(node, column).by_effect);
            }
            integral.add_precisions(inner_effect, own - own * own * shrink * (sd * sd));
            let scale = variance
                .simd_gt(0.0)
                .select(variance.sqrt() / variance, zero);
            for column in span.clone() {
                let (slot, given) = (start + column * LANES, |node| given(node, column));
                let (mean, within) = (self.average(|node| given(node).mean), &mut integral.within);
                store(
                    self.average(|node| given(node).weight),
                    &mut integral.weights,
                    slot,
                );
                store(mean, &mut integral.plain_weights, slot);
                store(
                    self.average(|node| given(node).variance),
                    &mut within.variances,
                    slot,
                );
                store(
                    scale * self.average(|node| given(node).covariance),
                    &mut within.loadings,
                    slot,
                );
                for (node, factor) in integral.factors.iter_mut().enumerate() {
                    store(
                        (given(node).mean - mean) * outer(outer::WEIGHT, node).sqrt(),
                        factor,
                        slot,
                    );
                }
                for (cross, &side) in integral.cross.iter_mut().zip(sides) {
                    let complete = |node| match side {
                        0 => latent(node) * given(node).by_effect,
                        _ => given(node).by_deviation,
                    };
                    let observed = self
                        .average(|node| complete(node) + given(node).mean * centred(side, node));
                    store(observed, cross, slot);
                }
            }
            if integral.wants_moments {
                let slot = start + span.start * LANES;
                let moment = |k: usize| {
                    self.average(|node| self.effects[node * self.spans.len() + subcluster][k])
                };
                store(moment(0), &mut integral.means[inner_effect], slot);
                store(moment(1), &mut integral.products[3 * inner_effect], slot);
            }
        }
    }
}

/// The slots of each subcluster in a batch, counted in vectors from its start.
fn spans(layout: &Layout, batch: &Range<usize>) -> Vec<Range<usize>> {
    let (vectors, mut end) = (layout.subclusters[batch.clone()].as_chunks::<LANES>().0, 0);
    let span = |same: &[[u32; LANES]]| {
        end += same.len();
        end - same.len()..end
    };
    vectors.chunk_by(|a, b| a == b).map(span).collect()
}

impl<S: Simd> Integrator for Nested<S> {
    fn begin(&mut self, layout: &Layout, _: Stream) {
        self.placements =
            vec![[0.0, 1.0].map(|value| splat(self.simd, value)); layout.batches.len()];
        let widths = layout
            .batches
            .iter()
            .map(|slots| spans(layout, slots).len());
        let fourfolds = (widths.max().unwrap_or(0) / FINER_INSIDE[0]).checked_ilog(4);
        self.further_inner_nodes =
            fourfolds.map_or(0, |more| (1 + more as usize) * FINER_INSIDE[1]);
    }

    fn use_covariance(&mut self, covariance: &Covariance, _: &Layout) {
        self.covariance.clone_from(covariance);
    }

    fn use_integration(&mut self, integration: Integration) {
        let Integration::Nodes(nodes) = integration else {
            unreachable!("only `quadrature` takes several groupings");
        };
        [self.rule, self.inner_rule.nodes] =
            [nodes, nodes + self.further_inner_nodes].map(|nodes| {
                let rule = self.rules.entry(nodes);
                let rule = rule.or_insert_with(|| gauss_hermite(nodes)).iter();
                rule.map(|&(v, log_weight)| (v, log_weight + v * v / 2.0))
                    .collect()
            });
    }

    fn integrate(
        &mut self,
        layout: &Layout,
        exposure: &[f64],
        parameters: &[f64],
        integral: &mut Integral,
    ) {
        integral.reset(layout, parameters.len(), self.rule.len());
        integral.within.variances.resize(layout.len(), 0.0);
        integral.within.loadings.resize(layout.len(), 0.0);
        integral.within.subclusters.clone_from(&layout.subclusters);
        let side = |&(effect, _): &(usize, usize)| usize::from(effect != self.outer_effect);
        let sides: Vec<_> = self.covariance.entries.iter().map(side).collect();
        let mut deviations = [0.0; 2];
        sides
            .iter()
            .zip(parameters)
            .for_each(|(&side, &value)| deviations[side] = value);
        kernel!(self.simd, {
            for (number, slots) in layout.batches.iter().enumerate() {
                self.exposure
                    .load(1, slots.len() / LANES, &exposure[slots.clone()]);
                self.events
                    .load(1, slots.len() / LANES, &layout.events[slots.clone()]);
                let tiedness = layout.tiedness.get(slots.clone()).unwrap_or(&[]);
                self.tiedness.load(1, tiedness.len() / LANES, tiedness);
                self.spans = spans(layout, slots);
                integral.loglik += total(self.integrate_outer(number, deviations));
                self.write(number, slots.start, deviations[0], &sides, integral);
            }
        });
    }
}
