//! The likelihood with a normal effect σu on the log hazard of each cluster, by adaptive quadrature:
//! equations 8 and 9 of `docs/methods/sieve.md`.
//!
//! At a node, u is one more covariate, and σ its coefficient. Cells move on the log scale.

use super::{Depth, Mixture, derivatives::Sums};
use crate::{
    FitError,
    methods::missing_strata::{block::blocks, logit::SEPARATION_RIDGE, subjects::Columns},
    numerics::{
        hermite::gauss_hermite,
        lanes::{add_scaled, sum},
        linalg::{Matrix, Vector},
        newton::{Maximum, Newton, Objective},
    },
    risk_sets::add_cross_products,
};

/// With pairs and a variance of 2, more nodes move no estimate by a hundredth of its error.
const NODES: usize = 9;
/// The information is a dense matrix here.
const MOST_PARAMETERS: usize = 1000;
/// Each cell is given so much of an event, at the rate of its bin, which keeps its logarithm finite.
const PRIOR_EVENTS: f64 = 0.01;
const START_SIGMA: f64 = 0.5;
/// The last step, in standard errors, while the nodes follow the parameters; then with the nodes
/// held, so that the likelihood is one smooth function.
const TOLERANCES: [f64; 2] = [0.3, 1e-3];
/// Each cluster's mode needs only a few digits, and starts from the last.
const MODE_STEPS: usize = 6;

pub struct SharedFrailty<'a> {
    /// Its `at` has the parameters last evaluated, with the cells on their own scale.
    pub mixture: Mixture<'a>,
    /// The log-likelihood there, with any smoothing, but without [`PRIOR_EVENTS`].
    pub loglik: f64,
    /// By subject.
    clusters: Vec<u32>,
    /// By step: the cell at which the prior peaks.
    typical_cells: Vec<f64>,
    rule: Vec<(f64, f64)>,
    /// By cluster: the centre and the spread of its nodes.
    modes: Vec<[f64; 2]>,
    is_adapting: bool,
    /// By node, then by cluster: its posterior probability.
    node_weights: Columns,
}

/// Expectations given the data.
pub struct Posterior {
    /// By stratum, then by subject: Q.
    pub strata: Columns,
    /// Likewise: Q times the frailty.
    pub risks: Columns,
    /// By cluster: the mean and the variance of its effect.
    pub effects: Vec<[f64; 2]>,
}

impl<'a> SharedFrailty<'a> {
    /// `mixture` is at its maximum without the frailty.
    pub fn new(mut mixture: Mixture<'a>) -> Result<Self, FitError> {
        let subjects = mixture.inputs.subjects;
        if mixture.at.len() > MOST_PARAMETERS {
            return Err(FitError::Data(format!(
                "with a frailty, the sieve takes {MOST_PARAMETERS} parameters at most; use fewer `bins`"
            )));
        }
        mixture.at.insert(subjects.covariates.len(), START_SIGMA);
        mixture.positions.covariates += 1;
        let positions = mixture.positions;
        let mut typical_cells = vec![0.0; positions.steps];
        for cells in mixture.at[positions.cells()].chunks(positions.steps) {
            add_scaled(&mut typical_cells, 1.0 / positions.strata as f64, cells);
        }
        Ok(Self {
            mixture,
            loglik: f64::NAN,
            clusters: subjects.sorted(&subjects.sample.clusters.codes),
            typical_cells,
            rule: gauss_hermite(NODES),
            modes: vec![[0.0, 1.0]; subjects.sample.clusters.len()],
            is_adapting: true,
            node_weights: Vec::new(),
        })
    }

    /// The maximum has the logarithms of the cells.
    pub fn maximise(&mut self) -> Maximum {
        let mut start = self.mixture.at.clone();
        let cells = start[self.mixture.positions.cells()].iter_mut();
        for (cell, typical) in cells.zip(self.typical_cells.iter().cycle()) {
            *cell = libm::log(cell.max(PRIOR_EVENTS * typical));
        }
        let [near, exact] = TOLERANCES.map(|tolerance| Newton {
            tolerance,
            ..Newton::default()
        });
        let first = near.maximise(self, start);
        self.move_to(&first.at);
        self.is_adapting = false;
        let mut maximum = exact.maximise(self, first.at);
        self.move_to(&maximum.at);
        maximum.iterations += first.iterations;
        maximum
    }

    pub fn sigma(&self) -> f64 {
        self.mixture.at[self.mixture.positions.covariates - 1]
    }

    pub fn cluster_sums(&self, by_subject: &[f64]) -> Vec<f64> {
        let mut sums = vec![0.0; self.modes.len()];
        for (&cluster, value) in self.clusters.iter().zip(by_subject) {
            sums[cluster as usize] += value;
        }
        sums
    }

    fn by_subject(&self, by_cluster: &[f64]) -> Vec<f64> {
        self.clusters
            .iter()
            .map(|&c| by_cluster[c as usize])
            .collect()
    }

    /// Gives each cluster the u that lies `spreads` from its mode, and returns them.
    fn place(&mut self, spreads: f64) -> Vec<f64> {
        let nodes: Vec<f64> = self
            .modes
            .iter()
            .map(|[mode, spread]| mode + spread * spreads)
            .collect();
        self.mixture.inputs.effect = self.by_subject(&nodes);
        nodes
    }

    fn e_step(&mut self) {
        let at = self.mixture.at.clone();
        self.mixture.evaluate(&at, Depth::Posterior);
    }

    /// Centres the nodes as if each cluster's events were Poisson, with the strata's present weights.
    fn adapt(&mut self) {
        self.place(0.0);
        self.e_step();
        let events = self.cluster_sums(&self.mixture.inputs.subjects.event);
        let (expected, sigma) = (self.cluster_sums(&self.mixture.expected), self.sigma());
        for ((place, events), expected) in self.modes.iter_mut().zip(events).zip(expected) {
            let [start, _] = *place;
            for _ in 0..MODE_STEPS {
                let expected = expected * libm::exp(sigma * (place[0] - start));
                let curvature = 1.0 + sigma * sigma * expected;
                let step = (sigma * (events - expected) - place[0]) / curvature;
                *place = [place[0] + step.clamp(-1.0, 1.0), curvature.sqrt().recip()];
            }
            if !place[0].is_finite() {
                *place = [0.0, 1.0];
            }
        }
    }

    /// Sets the parameters, the log-likelihood and the nodes' weights.
    fn move_to(&mut self, logged: &[f64]) {
        self.mixture.at.copy_from_slice(logged);
        let cells = self.mixture.positions.cells();
        crate::numerics::lanes::exp_in_place(&mut self.mixture.at[cells]);
        if self.is_adapting {
            self.adapt();
        }
        self.node_weights.clear();
        for (node, log_weight) in self.rule.clone() {
            let nodes = self.place(node);
            let mut logs = self.cluster_sums(&self.mixture.subject_logliks(&self.mixture.at));
            for (log, u) in logs.iter_mut().zip(nodes) {
                *log += log_weight + (node * node - u * u) / 2.0;
            }
            self.node_weights.push(logs);
        }
        self.loglik = self.mixture.log_jacobian + self.mixture.log_prior(&self.mixture.at);
        for (cluster, [_, spread]) in self.modes.iter().enumerate() {
            let logs = self.node_weights.iter().map(|logs| logs[cluster]);
            let largest = logs.clone().fold(f64::NEG_INFINITY, f64::max);
            let total = largest + libm::log(logs.map(|log| libm::exp(log - largest)).sum());
            for weights in &mut self.node_weights {
                weights[cluster] = libm::exp(weights[cluster] - total);
            }
            self.loglik += total + libm::log(*spread);
        }
    }

    /// The information at one node, in which each cluster counts by its weight. Fills `scores` by
    /// parameter and then by cluster; `later` is as large, and starts and ends as zeros.
    fn node_derivatives(
        &mut self,
        node: usize,
        scores: &mut Columns,
        later: &mut Columns,
    ) -> Matrix {
        self.place(self.rule[node].0);
        let weights = self.by_subject(&self.node_weights[node]);
        let mixture = &mut self.mixture;
        let (positions, levels) = (mixture.positions, mixture.levels(&mixture.at));
        scores.iter_mut().for_each(|scores| scores.fill(0.0));
        let mut sums = Sums::new(positions, &mut mixture.gradient, &mut mixture.information);
        for rows in blocks(weights.len()) {
            let (terms, grid) = (&mut mixture.terms, mixture.inputs.grid);
            terms.evaluate(&mixture.inputs, positions, &mixture.at, &levels, &rows);
            sums.add(terms, grid, &rows, &weights);
            sums.add_by_cluster(terms, grid, &rows, &self.clusters, [scores, later]);
        }
        let mut total = vec![0.0; self.modes.len()];
        for k in 0..positions.strata {
            total.fill(0.0);
            for cell in positions.hazard(k).rev() {
                add_scaled(&mut scores[cell], 1.0, &total);
                add_scaled(&mut total, 1.0, &later[cell]);
                later[cell].fill(0.0);
            }
        }
        mixture.information.dense()
    }

    /// At the last parameters evaluated.
    pub fn posterior(&mut self) -> Posterior {
        let zeros = vec![vec![0.0; self.clusters.len()]; self.mixture.positions.strata];
        let (mut strata, mut risks) = (zeros.clone(), zeros);
        let (mut moments, sigma) = (vec![[0.0; 2]; self.modes.len()], self.sigma());
        for node in 0..NODES {
            let nodes = self.place(self.rule[node].0);
            self.e_step();
            let weights = &self.node_weights[node];
            let frailties: Vec<f64> = nodes.iter().map(|u| libm::exp(sigma * u)).collect();
            for (k, posterior) in self.mixture.posterior.iter().enumerate() {
                for (i, &cluster) in self.clusters.iter().enumerate() {
                    let share = weights[cluster as usize] * posterior[i];
                    strata[k][i] += share;
                    risks[k][i] += share * frailties[cluster as usize];
                }
            }
            for ((moments, weight), u) in moments.iter_mut().zip(weights).zip(nodes) {
                add_scaled(moments, weight * sigma * u, &[1.0, sigma * u]);
            }
        }
        let effects = moments
            .iter()
            .map(|[mean, square]| [*mean, square - mean * mean])
            .collect();
        Posterior {
            strata,
            risks,
            effects,
        }
    }
}

impl Objective for SharedFrailty<'_> {
    fn evaluate(&mut self, at: &[f64], gradient: &mut Vector, information: &mut Matrix) -> f64 {
        self.move_to(at);
        if !self.loglik.is_finite() {
            return self.loglik;
        }
        let [mut means, mut scores, mut later] =
            [(); 3].map(|()| vec![vec![0.0; self.modes.len()]; at.len()]);
        for node in 0..NODES {
            *information += self.node_derivatives(node, &mut scores, &mut later);
            let weights = &self.node_weights[node];
            add_cross_products(-1.0, weights, &scores, information);
            for (means, scores) in means.iter_mut().zip(&scores) {
                for ((mean, score), weight) in means.iter_mut().zip(scores).zip(weights) {
                    *mean += weight * score;
                }
            }
        }
        add_cross_products(1.0, &vec![1.0; self.modes.len()], &means, information);
        *gradient += Vector::from_fn(at.len(), |k, _| sum(&means[k]));

        let (positions, mut value) = (self.mixture.positions, self.loglik);
        for (index, typical) in positions.cells().zip(self.typical_cells.iter().cycle()) {
            let cell = self.mixture.at[index];
            information.row_mut(index).scale_mut(cell);
            information.column_mut(index).scale_mut(cell);
            gradient[index] *= cell;
            information[(index, index)] += PRIOR_EVENTS * cell / typical - gradient[index];
            gradient[index] += PRIOR_EVENTS * (1.0 - cell / typical);
            value += PRIOR_EVENTS * (at[index] - cell / typical);
        }
        if let Some(prior) = self.mixture.smoothing() {
            let (cells, size) = (positions.cells(), prior.precision.shape());
            let mut slopes = gradient.rows_mut(cells.start, size.0);
            let mut curvatures = information.view_mut((cells.start, cells.start), size);
            slopes += prior.at(&self.mixture.at[cells]).1;
            curvatures += &prior.precision;
        }
        for index in positions.gammas() {
            information[(index, index)] += SEPARATION_RIDGE;
        }
        value
    }
}
