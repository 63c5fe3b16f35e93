//! Many levels that each hold a few clusters, from a factor or from a parametric baseline's strata.
//!
//! They bias the full likelihood's Σ as many strata's jumps do, and so does the restricted one's the
//! other way. So β and Σ are those of the model that has an unspecified baseline for each level.

use super::{
    covariance::Covariance,
    integral::{Integral, Integration, Integrator},
    laws::integrator,
    layout::Layout,
    likelihood::{Likelihood, Problem},
    many_strata::IntegratedJumps,
    own_baselines::is_constant_within,
};
use crate::{
    Baseline, Column, FrailtyLaw, Frame, Model, Ties,
    effects::lies_within,
    exposure::{Breslow, HazardModel, Jumps, Records, coarse_events},
    numerics::stream::Stream,
    sample::{Grouping, Sample},
};

/// Fewer levels are left to the small-sample rule. So are fewer than half the root of their
/// clusters, which bias a variance by under about 0.3 standard errors.
const MANY_LEVELS: usize = 10;

/// By row: its level in the longest run of columns that are indicators of whole clusters, and exclude
/// each other. The reference level is 0.
fn factor_levels(sample: &Sample) -> Vec<f64> {
    let (mut longest, mut run, mut lengths) = (vec![0.0; sample.len()], Vec::new(), [0, 0]);
    for x in sample.fixed.columns() {
        let other = x.iter().find(|&value| *value != x[0]);
        let is_indicator = x.iter().all(|value| *value == x[0] || Some(value) == other)
            && sample
                .random_terms()
                .any(|(clusters, _)| is_constant_within(clusters, x));
        let overlaps = || run.iter().zip(x).any(|(&level, &x)| level > 0.0 && x > 0.0);
        if !is_indicator || lengths[1] == 0 || overlaps() {
            (run, lengths[1]) = (vec![0.0; sample.len()], 0);
        }
        if is_indicator {
            lengths[1] += 1;
            let members = run.iter_mut().zip(x).filter(|(_, x)| **x > 0.0);
            members.for_each(|(level, _)| *level = f64::from(lengths[1]));
        }
        if lengths[1] > lengths[0] {
            (longest, lengths[0]) = (run.clone(), lengths[1]);
        }
    }
    longest
}

/// The strata of `sample` split by its factor, if that makes many levels.
fn many_levels(sample: &Sample, baseline: &Baseline) -> Option<Grouping> {
    let has_jumps = *baseline == Baseline::Unspecified;
    if sample.fixed.len() + if has_jumps { 1 } else { sample.strata.len() } < MANY_LEVELS {
        return None;
    }
    let columns = Frame::from(vec![
        Column::numbers("factor", factor_levels(sample)),
        Column::numbers(
            "stratum",
            sample.strata.codes.iter().map(|&code| f64::from(code)),
        ),
    ]);
    let rows: Vec<u32> = (0..sample.len() as u32).collect();
    let is_many = |names: &[&str]| {
        let (mut levels, names) = (
            Grouping::default(),
            Vec::from_iter(names.iter().map(|&name| name.into())),
        );
        levels.load(&names, &columns, &rows).ok()?;
        let is_held = |clusters: &Grouping| {
            clusters.len() < (2 * levels.len()).pow(2)
                && lies_within(&clusters.codes, clusters.len(), &levels.codes)
        };
        let is_many = levels.len() >= MANY_LEVELS
            && sample.random_terms().any(|(clusters, _)| is_held(clusters));
        let mut effects = sample
            .random_terms()
            .flat_map(|(clusters, z)| z.columns().iter().map(move |z| (clusters, z)));
        let absorbs = effects
            .any(|(clusters, z)| clusters.len() <= levels.len() && is_constant_within(&levels, z));
        (is_many && !absorbs).then_some(levels)
    };
    let both = || {
        is_many(&["factor", "stratum"])
            .filter(|levels| !has_jumps || levels.len() > sample.strata.len())
    };
    both().or_else(|| is_many(&["factor"]))
}

/// The integrated partial likelihood of the model that has the levels as strata. It ignores the
/// exposures that it is given, and its parameters are all those of the model with the levels.
pub(super) struct Stratified {
    pub sample: Sample,
    /// Those that it keeps.
    pub coefficients: Vec<usize>,
    layout: Layout,
    hazard: Breslow,
    law: FrailtyLaw,
    integrator: Box<dyn Integrator>,
    integrated_jumps: Option<IntegratedJumps>,
    covariance: Covariance,
    integration: Integration,
    jumps: Jumps,
}

impl Stratified {
    /// If the levels are many.
    pub fn new(sample: &Sample, model: &Model, law: FrailtyLaw, ties: Ties) -> Option<Self> {
        let strata = many_levels(sample, &model.baseline)?;
        let mut sample = Sample {
            strata,
            ..sample.clone()
        };
        let varies = |k: &usize| !is_constant_within(&sample.strata, &sample.fixed.columns()[*k]);
        let (coefficients, levels): (Vec<_>, Vec<_>) = (0..sample.fixed.len()).partition(varies);
        levels
            .into_iter()
            .rev()
            .for_each(|k| sample.fixed.remove(k));
        let model = Model {
            baseline: Baseline::Unspecified,
            ..model.clone()
        };
        let (mut layout, mut hazard) = (Layout::default(), Breslow::default());
        let tied = coarse_events(&sample, &model, ties);
        let gap_slots = layout.load(&sample, &tied).ok()?;
        let mut records = Records::new(&sample, &layout.slots, &layout.batches);
        records.cut_gaps(&tied, &gap_slots);
        hazard.load(&records, ties);
        Some(Self {
            integrator: integrator(law, &layout),
            integrated_jumps: Some(IntegratedJumps::new(&sample, &layout, ties).ok()?),
            covariance: Covariance::default(),
            integration: Integration::Nodes(0),
            jumps: Jumps::still(hazard.start().1),
            sample,
            coefficients,
            layout,
            hazard,
            law,
        })
    }
}

impl Integrator for Stratified {
    fn begin(&mut self, _: &Layout, stream: Stream) {
        self.integrator.begin(&self.layout, stream);
    }

    fn use_covariance(&mut self, covariance: &Covariance, _: &Layout) {
        if covariance.entries != self.covariance.entries {
            self.jumps = Jumps::still(std::mem::take(&mut self.jumps.logs));
        }
        self.covariance.clone_from(covariance);
    }

    fn use_integration(&mut self, integration: Integration) {
        self.integration = integration;
    }

    fn integrate(&mut self, _: &Layout, _: &[f64], parameters: &[f64], integral: &mut Integral) {
        let (size, entries) = (parameters.len(), self.covariance.entries.len());
        let places: Vec<usize> = self
            .coefficients
            .iter()
            .copied()
            .chain(size - entries..size)
            .collect();
        let at: Vec<f64> = places.iter().map(|&place| parameters[place]).collect();
        let mut problem = Problem::new(
            &self.layout,
            &mut self.hazard,
            &mut *self.integrator,
            self.law,
            self.coefficients.len(),
            Stream::new(0),
        );
        problem.integrated_jumps = self.integrated_jumps.take();
        let log_jumps = self.jumps.moved(1.0, &at);
        let mut likelihood =
            Likelihood::marginal(&mut problem, &self.covariance, self.integration, log_jumps);
        let (loglik, found) = likelihood.evaluate(&mut problem, &at);
        self.integrated_jumps = problem.integrated_jumps;
        if found.gradient.iter().all(|slope| slope.is_finite()) {
            self.jumps = likelihood.jumps;
        }
        integral.reset(&self.layout, size, 0);
        (integral.loglik, integral.acceptance) = (loglik, likelihood.integral.acceptance);
        integral.precision_sums = likelihood.integral.precision_sums;
        integral.information.fill_diagonal(1.0);
        for (j, &row) in places.iter().enumerate() {
            integral.gradient[row] = found.gradient[j];
            for (k, &column) in places.iter().enumerate() {
                integral.information[(row, column)] = found.information[(j, k)];
            }
        }
    }
}
