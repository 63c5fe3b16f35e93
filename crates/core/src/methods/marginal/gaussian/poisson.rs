//! The full likelihood, which given the exposures has the form of a Poisson one, but for its gaps.

use super::{
    Conditional, integrand::Integrand, louis::Louis, points::WeightedPoints, score::Score,
    table::Table,
};
use crate::{
    methods::marginal::{covariance::Covariance, integral::Integral, layout::Layout},
    numerics::lanes::Simd,
};

pub(super) struct Poisson<S: Simd> {
    entries: Vec<(usize, usize)>,
    /// The batch's first slot.
    start: usize,
    integrand: Integrand<S>,
    score: Score<S>,
    louis: Louis<S>,
}

impl<S: Simd> Poisson<S> {
    pub fn new(simd: S) -> Self {
        Self {
            entries: Vec::new(),
            start: 0,
            integrand: Integrand::new(simd),
            score: Score::new(simd),
            louis: Louis::new(simd),
        }
    }
}

impl<S: Simd> Conditional<S> for Poisson<S> {
    fn prepare(
        &mut self,
        layout: &Layout,
        covariance: &Covariance,
        parameters: &[f64],
        integral: &mut Integral,
    ) {
        self.entries.clone_from(&covariance.entries);
        self.louis.landmarks = layout.landmarks();
        integral.reset(
            layout,
            parameters.len(),
            covariance.pivots.len() + self.louis.landmarks,
        );
        integral.within.variances.resize(layout.tiedness.len(), 0.0);
        self.integrand.basis.repeat(&covariance.basis);
        self.integrand
            .factor
            .repeat(&covariance.working_factor(parameters));
    }

    fn centre(
        &mut self,
        layout: &Layout,
        exposure: &[f64],
        number: usize,
        start: &mut [f64],
        tolerance: f64,
    ) {
        self.start = layout.batches[number].start;
        self.integrand
            .load(layout, exposure, layout.batches[number].clone());
        self.integrand.find_mode(start, tolerance);
    }

    fn laplace(&self) -> (&Table<S>, &Table<S>) {
        (&self.integrand.mode, &self.integrand.whitener)
    }

    fn evaluate(&mut self, points: &mut WeightedPoints<S>) {
        self.integrand.evaluate(points);
    }

    fn add_gradient(&mut self, points: &mut WeightedPoints<S>, integral: &mut Integral) {
        self.revisit(points);
        self.score
            .add_to(&self.integrand, points, &self.entries, self.start, integral);
    }

    fn revisit(&mut self, points: &WeightedPoints<S>) {
        self.score.at_points(&self.integrand, points, &self.entries);
    }

    fn add_information(
        &mut self,
        points: &WeightedPoints<S>,
        sampled: bool,
        integral: &mut Integral,
    ) {
        let parts = (&self.integrand, points, &self.score);
        self.louis
            .add_to(parts, &self.entries, sampled, self.start, integral);
    }
}
