//! An intercept for each cluster and another for each subcluster in it: (16) to (18) of
//! `docs/methods/marginal.md`.
//!
//! Given the outer effect the subclusters are independent, so the integral is one over the outer
//! effect of a product of integrals over each inner one. A subcluster is a group of the layout.

use std::collections::BTreeMap;

use super::table::{Table, dot, kernel};
use crate::{
    methods::marginal::{
        covariance::Covariance,
        effects::{Integral, Integration, Integrator},
        layout::Layout,
    },
    numerics::{hermite::gauss_hermite, lanes::*, stream::Stream},
};

const MOST_STEPS: usize = 200;
/// From below, Newton overshoots an exponential: no η may rise by more than this in a step.
const MOST_RISE: f64 = 2.0;
/// An inner mode is found to this many standard deviations.
const INNER_TOLERANCE: f64 = 1e-5;
/// The outer nodes stay where they are while their centre is within this many standard deviations
/// of its best, and their spread within this share. So near the maximum the rule is fixed, and its
/// derivatives are exact.
const DRIFT: [f64; 2] = [0.2, 0.1];
/// The inner rule's error adds up over a cluster's subclusters, whereas the information about the
/// baseline's level does not grow with them. So from the first of these many subclusters on, each
/// fourfold brings the second in further inner nodes.
const FINER_INSIDE: [usize; 2] = [64, 4];

/// The rows of [`Nested::given`], for each outer node. With f a subcluster's log-likelihood given
/// the outer effect, and σ the inner standard deviation:
mod given {
    /// −∂f/∂A of the rule.
    pub const WEIGHT: usize = 0;
    /// E exp η, and its variance.
    pub const MEAN: usize = 1;
    pub const VARIANCE: usize = 2;
    /// −∂²f/∂A∂σ.
    pub const CROSS: usize = 3;
    /// The mean of the inner effect, and of its square.
    pub const EFFECT: usize = 4;
    pub const SQUARE: usize = 5;
    pub const ROWS: usize = 6;
}

/// The rows of [`Nested::outer`].
mod outer {
    /// u, and its weight.
    pub const LATENT: usize = 0;
    pub const WEIGHT: usize = 1;
    /// With F the sum of f and a the outer effect: ∂F/∂a, −∂²F/∂a², ∂F/∂σ, −∂²F/∂a∂σ and −∂²F/∂σ².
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
    inner_rule: Vec<(f64, f64)>,
    rules: BTreeMap<usize, Vec<(f64, f64)>>,
    further_inner_nodes: usize,
    /// By batch: the lanes' centres of the outer nodes, then their spreads.
    placements: Vec<[Lanes<S>; 2]>,
    /// By group: A, d, and the inner mode.
    exposure: Table<S>,
    events: Table<S>,
    modes: Table<S>,
    /// By group.
    given: Table<S>,
    /// By outer node.
    outer: Table<S>,
    spares: [Table<S>; 3],
}

impl<S: Simd> Nested<S> {
    pub fn new(simd: S, outer_effect: usize) -> Self {
        Self {
            simd,
            covariance: Covariance::default(),
            outer_effect,
            rule: Vec::new(),
            inner_rule: Vec::new(),
            rules: BTreeMap::new(),
            further_inner_nodes: 0,
            placements: Vec::new(),
            exposure: Table::new(simd),
            events: Table::new(simd),
            modes: Table::new(simd),
            given: Table::new(simd),
            outer: Table::new(simd),
            spares: Table::spares(simd),
        }
    }

    /// Newton's method for each inner mode, which leaves exp η there in the first spare table.
    #[inline(always)]
    fn find_modes(&mut self, effect: Lanes<S>, sd: f64) {
        let (simd, [risks, ..]) = (self.simd, &mut self.spares);
        risks.reshape(1, self.modes.width);
        for _ in 0..MOST_STEPS {
            for (risk, &mode) in risks.cells_mut().iter_mut().zip(self.modes.cells()) {
                *risk = effect + mode * sd;
            }
            risks.exp();
            let (mut settled, most) = (true, splat(simd, MOST_RISE));
            for (group, mode) in self.modes.cells_mut().iter_mut().enumerate() {
                let expected = self.exposure[(0, group)] * risks[(0, group)];
                let slope = (self.events[(0, group)] - expected) * sd - *mode;
                let step = slope / (expected * (sd * sd) + 1.0);
                let moves = (step * slope).simd_gt(INNER_TOLERANCE * INNER_TOLERANCE);
                let step = (step * sd).simd_gt(most).select(most / sd, step);
                *mode = moves.select(*mode + step, *mode);
                settled &= moves.all_false();
            }
            if settled {
                break;
            }
        }
    }

    /// (16): the inner integrals at the outer `node`, whose effect is `effect`. Returns F.
    #[inline(never)]
    fn integrate_inner(&mut self, node: usize, effect: Lanes<S>, sd: f64) -> Lanes<S> {
        kernel!(self.simd, {
            self.find_modes(effect, sd);
            let (simd, [risks, ratios, weights]) = (self.simd, &mut self.spares);
            let (zero, one) = (splat(simd, 0.0), splat(simd, 1.0));
            let (mut value, mut sums) = (zero, [zero; outer::ROWS]);
            ratios.reshape(1, self.inner_rule.len());
            weights.reshape(1, self.inner_rule.len());
            for group in 0..self.modes.width {
                let [exposure, events, mode, risk] =
                    [&self.exposure, &self.events, &self.modes, &*risks]
                        .map(|table| table[(0, group)]);
                let expected = exposure * risk;
                let variance = one / (expected * (sd * sd) + 1.0);
                let spread = variance.sqrt();
                for (ratio, &(v, _)) in ratios.cells_mut().iter_mut().zip(&self.inner_rule) {
                    *ratio = spread * (sd * v);
                }
                ratios.exp();
                // The integrand over its value at the mode, which it never passes.
                for ((weight, &ratio), &(v, log_weight)) in weights
                    .cells_mut()
                    .iter_mut()
                    .zip(ratios.cells())
                    .zip(&self.inner_rule)
                {
                    let away = spread * v;
                    *weight = away * (events * sd - mode - away * 0.5) - expected * (ratio - 1.0)
                        + log_weight;
                }
                weights.exp();

                // Sums of 1, w, w², e, e², w·e, w²·e, the score s by σ, s², e·s, and (w − mode)·∇h.
                let mut moments = [zero; 11];
                for ((&weight, &ratio), &(v, _)) in weights
                    .cells()
                    .iter()
                    .zip(ratios.cells())
                    .zip(&self.inner_rule)
                {
                    // Far out the weight is 0 and the ratio may be infinite.
                    let (w, e) = (
                        mode + spread * v,
                        weight.simd_gt(0.0).select(risk * ratio, zero),
                    );
                    let residual = events - exposure * e;
                    let (s, slope) = (w * residual, residual * sd - w);
                    let terms = [
                        one,
                        w,
                        w * w,
                        e,
                        e * e,
                        w * e,
                        w * w * e,
                        s,
                        s * s,
                        e * s,
                        spread * v * slope,
                    ];
                    for (sum, term) in moments.iter_mut().zip(terms) {
                        *sum = fma(weight, term, *sum);
                    }
                }
                value += ln(moments[0] * spread) + events * (effect + mode * sd)
                    - expected
                    - mode * mode * 0.5;
                let share = one / moments[0];
                moments.iter_mut().for_each(|sum| *sum *= share);
                let [_, w, ww, e, ee, we, wwe, s, ss, es, stein] = moments;

                // (17): the nodes follow the mode and its curvature.
                let by_curvature = (stein + 1.0) * variance * 0.5;
                let by_log_expected = by_curvature * expected * (sd * sd);
                let by_mode = ((events - exposure * e) * sd - w - by_log_expected * sd) * variance;
                let weight = e + risk * (by_mode * sd + by_curvature * (sd * sd));
                sums[outer::SLOPE] += events - exposure * weight;
                sums[outer::INNER_SLOPE] += s + by_mode
                    * (events - expected - expected * mode * sd)
                    - by_log_expected * mode
                    - by_curvature * expected * (2.0 * sd);
                let (variance, cross) = (ee - e * e, we + es - e * s);
                sums[outer::CURVATURE] += exposure * (e - exposure * variance);
                sums[outer::CROSS] += exposure * cross;
                sums[outer::INNER_CURVATURE] += exposure * wwe - (ss - s * s);
                for (row, cell) in
                    (node * given::ROWS..).zip([weight, e, variance, cross, w * sd, ww * (sd * sd)])
                {
                    self.given[(row, group)] = cell;
                }
            }
            (outer::SLOPE..outer::ROWS).for_each(|row| self.outer[(row, node)] = sums[row]);
            value
        })
    }

    /// The outer integrals of one batch, moving their nodes until they are well placed.
    #[inline(always)]
    fn integrate_outer(&mut self, number: usize, [sd, inner_sd]: [f64; 2]) -> Lanes<S> {
        let (simd, nodes) = (self.simd, self.rule.len());
        self.given.reshape(nodes * given::ROWS, self.exposure.width);
        self.outer.reshape(outer::ROWS, nodes);
        self.modes.zeros(1, self.exposure.width);
        for _ in 0..MOST_STEPS {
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
        for group in 0..self.exposure.width {
            let (slot, exposure) = (start + group * LANES, self.exposure[(0, group)]);
            let given = |row, node| self.given[(node * given::ROWS + row, group)];
            let mean_of = |row| self.average(|node| given(row, node));
            let (mean, variance) = (mean_of(given::MEAN), mean_of(given::VARIANCE));
            store(mean_of(given::WEIGHT), &mut integral.weights, slot);
            store(mean, &mut integral.plain_weights, slot);
            store(variance, &mut integral.variances, slot);
            for (node, factor) in integral.factors.iter_mut().enumerate() {
                store(
                    (given(given::MEAN, node) - mean) * outer(outer::WEIGHT, node).sqrt(),
                    factor,
                    slot,
                );
            }
            for (cross, &side) in integral.cross.iter_mut().zip(sides) {
                let complete = |node| match side {
                    0 => {
                        latent(node)
                            * (given(given::MEAN, node) - exposure * given(given::VARIANCE, node))
                    }
                    _ => given(given::CROSS, node),
                };
                let observed = self.average(|node| {
                    complete(node) + given(given::MEAN, node) * centred(side, node)
                });
                store(observed, cross, slot);
            }
            let own = exposure * (mean - exposure * variance);
            integral.add_precisions(inner_effect, own - own * own * shrink * (sd * sd));
            if integral.wants_moments {
                store(
                    mean_of(given::EFFECT),
                    &mut integral.means[inner_effect],
                    slot,
                );
                store(
                    mean_of(given::SQUARE),
                    &mut integral.products[3 * inner_effect],
                    slot,
                );
            }
        }
    }
}

impl<S: Simd> Integrator for Nested<S> {
    fn begin(&mut self, layout: &Layout, _: Stream) {
        self.placements =
            vec![[0.0, 1.0].map(|value| splat(self.simd, value)); layout.batches.len()];
        let widths = layout.batches.iter().map(|slots| slots.len() / LANES);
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
        [self.rule, self.inner_rule] = [nodes, nodes + self.further_inner_nodes].map(|nodes| {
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
        integral.variances.resize(layout.len(), 0.0);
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
                integral.loglik += total(self.integrate_outer(number, deviations));
                self.write(number, slots.start, deviations[0], &sides, integral);
            }
        });
    }
}
