//! Normal effects. Quadrature nodes, importance draws and a chain's visits are all weighted
//! points, from which the same code takes the score and the information.

mod chain;
mod integrand;
mod louis;
mod nested;
mod partial;
mod points;
mod poisson;
mod risk_steps;
mod score;
mod subcluster;
mod table;
mod unrolled;

use std::collections::BTreeMap;

use self::{
    chain::Walkers,
    nested::Nested,
    partial::Partial,
    points::{ProductRule, WeightedPoints},
    poisson::Poisson,
    risk_steps::RiskSteps,
    table::Table,
    unrolled::Unrolled,
};
use super::{
    covariance::Covariance,
    integral::{Integral, Integration, Integrator},
    layout::Layout,
    own_baselines::WithinClusters,
};
use crate::{
    numerics::{
        lanes::{LANES, Simd},
        stream::Stream,
    },
    risk_sets::Ties,
};

/// Fewer nodes cannot see the fourth moments that the information needs.
const LEAST_NODES_FOR_INFORMATION: usize = 3;

/// How nearly the points are centred at the mode, in standard deviations. A coarse rule's value
/// depends on its centre, a finer one's hardly does, and a chain is right wherever it proposes.
fn mode_tolerance(integration: Integration) -> f64 {
    match integration {
        Integration::Nodes(..LEAST_NODES_FOR_INFORMATION) => 1e-9,
        Integration::Nodes(_) | Integration::Importance { .. } => 1e-4,
        Integration::Chains(_) => 0.1,
    }
}

/// The likelihood given the effects, for one batch of clusters at a time.
trait Conditional<S: Simd> {
    /// Starts a pass over the batches.
    fn prepare(
        &mut self,
        layout: &Layout,
        covariance: &Covariance,
        parameters: &[f64],
        integral: &mut Integral,
    );

    /// Turns to the batch with this number, and finds its modes from `start`, which receives them.
    fn centre(
        &mut self,
        layout: &Layout,
        exposure: &[f64],
        number: usize,
        start: &mut [f64],
        tolerance: f64,
    );

    /// The mode m, and C⁻¹, where C·Cᵀ is −∇²h there.
    fn laplace(&self) -> (&Table<S>, &Table<S>);

    /// From the points' `standard`, fills their `latent` and `density`.
    fn evaluate(&mut self, points: &mut WeightedPoints<S>);

    /// The points have been evaluated and weighted.
    fn add_gradient(&mut self, points: &mut WeightedPoints<S>, integral: &mut Integral);

    /// Takes the information from other points than those that gave the gradient.
    fn revisit(&mut self, points: &WeightedPoints<S>);

    fn add_information(
        &mut self,
        points: &WeightedPoints<S>,
        sampled: bool,
        integral: &mut Integral,
    );
}

struct Gaussian<S: Simd> {
    covariance: Covariance,
    integration: Integration,
    stream: Stream,
    /// By nodes and dimensions.
    rules: BTreeMap<(usize, usize), ProductRule>,
    /// By batch, entry of u and lane: where the search for the mode starts.
    modes: Vec<f64>,
    /// By batch and effect: the same, from the covariances in use before.
    last_modes: Vec<[f64; LANES]>,
    /// By batch, entry, chain and lane.
    states: Vec<f64>,
    /// For one effect, two, and so on; the last serves any more, and gaps.
    conditionals: Vec<Box<dyn Conditional<S>>>,
    points: WeightedPoints<S>,
    /// The finer rule that gives the information of a coarse one.
    finer: Option<WeightedPoints<S>>,
    walkers: Walkers<S>,
}

/// For the full likelihood.
pub(super) fn gaussian() -> Box<dyn Integrator> {
    crate::vectorised!(simd => Gaussian::boxed(simd, vec![
        Box::new(Unrolled::<_, 1>::new(simd)),
        Box::new(Unrolled::<_, 2>::new(simd)),
        Box::new(Poisson::new(simd)),
    ]))
}

/// For the partial likelihood. It ignores the exposures, and its parameters are β and then L.
pub(super) fn partial(
    within: &WithinClusters<'_>,
    layout: &Layout,
    ties: Ties,
) -> Box<dyn Integrator> {
    crate::vectorised!(simd => {
        let batches = RiskSteps::batches(simd, within, layout, ties);
        Gaussian::boxed(simd, vec![Box::new(Partial::new(simd, batches, within.coefficients.clone()))])
    })
}

/// For two nested intercepts, of which this one is the outer.
pub(super) fn nested(outer_effect: usize) -> Box<dyn Integrator> {
    crate::vectorised!(simd => Box::new(Nested::new(simd, outer_effect)) as Box<dyn Integrator>)
}

impl<S: Simd> Gaussian<S> {
    fn boxed(simd: S, conditionals: Vec<Box<dyn Conditional<S>>>) -> Box<dyn Integrator> {
        Box::new(Self {
            covariance: Covariance::default(),
            integration: Integration::Nodes(0),
            stream: Stream::new(0),
            rules: BTreeMap::new(),
            modes: Vec::new(),
            last_modes: Vec::new(),
            states: Vec::new(),
            conditionals,
            points: WeightedPoints::new(simd),
            finer: None,
            walkers: Walkers::new(simd),
        })
    }
}

impl<S: Simd> Integrator for Gaussian<S> {
    fn begin(&mut self, _: &Layout, stream: Stream) {
        self.stream = stream;
        self.covariance = Covariance::default();
        self.states.clear();
        self.last_modes.clear();
    }

    fn use_covariance(&mut self, covariance: &Covariance, layout: &Layout) {
        if covariance.entries != self.covariance.entries {
            // Each column of L starts from the mode that its leading effect had last.
            let (batches, effects) = (layout.batches.len(), covariance.pattern.effects);
            let places = |covariance: &Covariance| -> Vec<usize> {
                let leaders = covariance
                    .pivots
                    .iter()
                    .map(|&pivot| covariance.entries[pivot].0);
                let of_batch = |batch| leaders.clone().map(move |effect| batch * effects + effect);
                (0..batches).flat_map(of_batch).collect()
            };
            self.last_modes.resize(batches * effects, [0.0; LANES]);
            for (place, mode) in places(&self.covariance)
                .into_iter()
                .zip(self.modes.as_chunks().0)
            {
                self.last_modes[place] = *mode;
            }
            self.modes.clear();
            self.modes.extend(
                places(covariance)
                    .into_iter()
                    .flat_map(|place| self.last_modes[place]),
            );
            self.covariance.clone_from(covariance);
        }
    }

    fn use_integration(&mut self, integration: Integration) {
        let rank = self.covariance.pivots.len();
        (self.integration, self.finer) = (integration, None);
        match integration {
            Integration::Nodes(nodes) => {
                let mut place = |points: &mut WeightedPoints<S>, nodes| {
                    points.place(
                        self.rules
                            .entry((nodes, rank))
                            .or_insert_with(|| ProductRule::new(nodes, rank)),
                    )
                };
                place(&mut self.points, nodes);
                if nodes < LEAST_NODES_FOR_INFORMATION {
                    let finer = self.finer.insert(WeightedPoints::new(self.points.simd));
                    place(finer, LEAST_NODES_FOR_INFORMATION);
                }
            }
            Integration::Chains(chains) => {
                self.states.resize(self.modes.len() * chains.chains, 0.0)
            }
            Integration::Importance { .. } => {}
        }
    }

    fn integrate(
        &mut self,
        layout: &Layout,
        exposure: &[f64],
        parameters: &[f64],
        integral: &mut Integral,
    ) {
        let needed = if layout.has_gaps() {
            usize::MAX
        } else {
            self.covariance.pivots.len()
        };
        let chosen = needed.min(self.conditionals.len()) - 1;
        let (conditional, points) = (&mut *self.conditionals[chosen], &mut self.points);
        conditional.prepare(layout, &self.covariance, parameters, integral);
        let factor = self
            .covariance
            .factor(&parameters[parameters.len() - self.covariance.entries.len()..]);
        if let Integration::Importance { seed, .. } = self.integration {
            self.stream = Stream::new(seed);
        }
        for (number, mode) in self.modes.chunks_mut(factor.ncols() * LANES).enumerate() {
            conditional.centre(
                layout,
                exposure,
                number,
                mode,
                mode_tolerance(self.integration),
            );
            if let Integration::Chains(chains) = self.integration {
                let size = mode.len() * chains.chains;
                let saved = &mut self.states[number * size..][..size];
                if chains.plain {
                    Walkers::standardise(conditional.laplace(), &factor, saved);
                }
                let rates = self
                    .walkers
                    .run(chains, conditional, points, saved, &mut self.stream);
                if chains.plain {
                    Walkers::unstandardise(conditional.laplace(), &factor, saved);
                }
                let occupied = rates.iter().take(layout.clusters.len() - number * LANES);
                integral.acceptance += occupied.sum::<f64>() / layout.clusters.len() as f64;
                integral.loglik = f64::NAN;
            } else {
                if let Integration::Importance { count, .. } = self.integration {
                    points.draw_for_importance(factor.ncols(), count / 2, &mut self.stream);
                }
                conditional.evaluate(points);
                integral.loglik += points.integrate(conditional.laplace().1);
            }
            conditional.add_gradient(points, integral);
            if let Some(finer) = &mut self.finer {
                conditional.evaluate(finer);
                finer.weigh();
                conditional.revisit(finer);
            }
            let finest = self.finer.as_mut().unwrap_or(points);
            let sampled = matches!(self.integration, Integration::Chains(_));
            conditional.add_information(finest, sampled, integral);
            if integral.wants_moments {
                finest.write_moments(&factor, number, integral);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Column, Formula, Frame,
        effects::Pattern,
        methods::marginal::integral::{Chains, Sampler},
        numerics::linalg::Matrix,
        sample::{MissingStrata, Sample},
    };

    #[test]
    fn the_unrolled_kernels_agree_with_the_general_ones() {
        let mut stream = Stream::new(1);
        let data = Frame::from(vec![
            Column::numbers("time", [1.0; 110]),
            Column::numbers("status", (0..110).map(|row| f64::from(row % 3 > 0))),
            Column::numbers("x", (0..110).map(|_| stream.uniform())),
            Column::numbers("id", (0..110).map(|row| f64::from(row % 10))),
        ]);
        let (mut sample, mut layout) = (Sample::default(), Layout::default());
        let formula: Formula = "(1 + x | id)".parse().unwrap();
        sample
            .load(&formula.into(), &data, MissingStrata::Drop, &[])
            .unwrap();
        layout.load(&sample, &[]).unwrap();
        let exposure: Vec<_> = (0..layout.len()).map(|_| stream.uniform()).collect();
        let full = Covariance::new(
            Pattern::new(&[2]),
            Matrix::from_vec(2, 2, vec![1.0, 0.99, 0.99, 1.0]),
        );
        let chains = Chains {
            sampler: Sampler::Independence,
            chains: 1,
            sweeps: 30,
            plain: false,
        };
        for covariance in [full.led_by(1).0, full.without(0), full] {
            for integration in [
                Integration::Nodes(1),
                Integration::Nodes(4),
                Integration::Chains(chains),
            ] {
                let general = crate::vectorised!(simd => Gaussian::boxed(simd, vec![Box::new(Poisson::new(simd))]));
                let [expected, found] = [general, gaussian()].map(|mut integrator| {
                    let mut integral = Integral::default();
                    integrator.begin(&layout, Stream::new(2));
                    integrator.use_covariance(&covariance, &layout);
                    integrator.use_integration(integration);
                    integrator.integrate(
                        &layout,
                        &exposure,
                        &[0.4, -0.2, 0.7][..covariance.entries.len()],
                        &mut integral,
                    );
                    // The last landmarks' factors are mostly rounding, so their squares are summed.
                    let variance = |slot: usize| {
                        integral
                            .factors
                            .iter()
                            .map(|factor| factor[slot] * factor[slot])
                            .sum()
                    };
                    let mut numbers: Vec<f64> = (0..layout.len()).map(variance).collect();
                    numbers.extend([integral.loglik.max(-1e6), integral.precision_sums[1].cubes]);
                    numbers.extend(
                        integral
                            .gradient
                            .iter()
                            .chain(&integral.information.lower_triangle()),
                    );
                    [
                        numbers,
                        integral.weights,
                        integral.plain_weights,
                        integral.cross.concat(),
                    ]
                    .concat()
                });
                approx::assert_relative_eq!(
                    &found[..],
                    &expected[..],
                    epsilon = 1e-5,
                    max_relative = 1e-9
                );
            }
        }
    }
}
