//! Shared gamma frailty ω with mean 1 and variance v; the parameter is √v.
//!
//! A cluster contributes Σ_{j<d} ln(1 + jv) − (1/v + d)·ln(1 + vA), and given its data ω is gamma
//! with shape 1/v + d and rate 1/v + A: (12) of `docs/methods/marginal.md`.

use special::Gamma as _;

use super::{
    integral::{Chains, Integral, Integration, Integrator},
    layout::Layout,
};
use crate::numerics::{lanes, roots::find_root, stream::Stream};

/// Below this variance a draw of ω is 1 to within rounding.
const NEGLIGIBLE: f64 = 1e-7;
/// Below this the closed form of [`log_ratio`] cancels, and nine terms of its series are exact.
const SERIES_BELOW: f64 = 0.01;

pub(super) struct Gamma {
    /// `None` for the closed form.
    chains: Option<Chains>,
    stream: Stream,
    /// For each j, how many clusters have more than j events.
    exceeding: Vec<f64>,
    logarithms: Vec<f64>,
}

impl Gamma {
    pub fn new() -> Self {
        Self {
            chains: None,
            stream: Stream::new(0),
            exceeding: Vec::new(),
            logarithms: Vec::new(),
        }
    }

    /// Gibbs draws take the place of E(ln ω | data), the one moment that is not rational.
    fn sample(
        &mut self,
        chains: Chains,
        layout: &Layout,
        exposure: &[f64],
        sd: f64,
        integral: &mut Integral,
    ) {
        let precision = 1.0 / (sd * sd).max(NEGLIGIBLE);
        let count = chains.chains * chains.sweeps;
        let mut draws = vec![0.0; count];
        for (slot, exposure) in exposure.iter().enumerate().take(layout.clusters.len()) {
            let (shape, rate) = (precision + layout.events[slot], precision + exposure);
            draws.fill_with(|| self.stream.gamma(shape).max(f64::MIN_POSITIVE));
            let controls: f64 = draws.iter().map(|&draw| control_variate(draw, shape)).sum();
            let mean = lanes::sum(&draws) / count as f64;
            lanes::ln_in_place(&mut draws);
            let mean_log = lanes::sum(&draws) / count as f64;
            let error = mean_log + controls / count as f64 - shape.digamma();
            integral.gradient[0] -= 2.0 * sd * precision * precision * error;
            if chains.plain {
                integral.plain_weights[slot] = mean / rate;
                integral.means[0][slot] = mean_log - libm::log(rate);
            }
        }
        integral.acceptance = 1.0;
    }
}

/// Minus the first three terms, of mean 0, of the Laguerre series of ln x for a gamma draw x.
fn control_variate(x: f64, shape: f64) -> f64 {
    let first = shape - x;
    let second = ((shape + 2.0 - x) * first - shape) / 2.0;
    let third = ((shape + 4.0 - x) * second - (shape + 1.0) * first) / 3.0;
    (first + (second + 2.0 * third / (shape + 2.0)) / (shape + 1.0)) / shape
}

/// ln(1 + x)/x and its first two derivatives.
fn log_ratio(x: f64, logarithm: f64) -> [f64; 3] {
    if x > SERIES_BELOW {
        let ratio = logarithm / x;
        let slope = (1.0 / (1.0 + x) - ratio) / x;
        return [
            ratio,
            slope,
            -(1.0 / ((1.0 + x) * (1.0 + x)) + 2.0 * slope) / x,
        ];
    }
    (1..10)
        .rev()
        .fold([0.0; 3], |[value, slope, curvature], k| {
            [
                1.0 / f64::from(k) - x * value,
                -value - x * slope,
                -2.0 * slope - x * curvature,
            ]
        })
}

impl Integrator for Gamma {
    fn begin(&mut self, layout: &Layout, stream: Stream) {
        let most = layout
            .events
            .iter()
            .fold(0.0, |most: f64, &events| most.max(events));
        self.exceeding = vec![0.0; most as usize];
        for &events in &layout.events {
            self.exceeding[..events as usize]
                .iter_mut()
                .for_each(|count| *count += 1.0);
        }
        self.stream = stream;
    }

    fn use_integration(&mut self, integration: Integration) {
        self.chains = if let Integration::Chains(chains) = integration {
            Some(chains)
        } else {
            None
        };
    }

    fn integrate(
        &mut self,
        layout: &Layout,
        exposure: &[f64],
        parameters: &[f64],
        integral: &mut Integral,
    ) {
        let (sd, variance) = (parameters[0], parameters[0] * parameters[0]);
        integral.reset(layout, 1, 1);
        let (mut slope, mut curvature) = (0.0, 0.0);
        self.logarithms.clear();
        self.logarithms
            .extend((0..self.exceeding.len()).map(|j| 1.0 + j as f64 * variance));
        for (j, (count, term)) in self.exceeding.iter().zip(&self.logarithms).enumerate() {
            let ratio = j as f64 / term;
            slope += count * ratio;
            curvature -= count * ratio * ratio;
        }
        self.logarithms
            .extend(exposure.iter().map(|exposure| 1.0 + variance * exposure));
        lanes::ln_in_place(&mut self.logarithms);
        let (by_count, by_slot) = self.logarithms.split_at(self.exceeding.len());
        integral.loglik = lanes::dot(by_count, &self.exceeding);
        for (slot, (&exposure, &events)) in exposure.iter().zip(&layout.events).enumerate() {
            let shrink = 1.0 / (1.0 + variance * exposure);
            let precision = exposure * shrink;
            let ratio = log_ratio(variance * exposure, by_slot[slot]);
            integral.loglik -= exposure * ratio[0] + events * by_slot[slot];
            slope -= exposure * exposure * ratio[1] + events * precision;
            curvature -= exposure * exposure * exposure * ratio[2] - events * precision * precision;
            let weight = (1.0 + variance * events) * shrink;
            integral.weights[slot] = weight;
            integral.plain_weights[slot] = weight;
            integral.factors[0][slot] = (weight * variance * shrink).sqrt();
            integral.cross[0][slot] = 2.0 * sd * (events - exposure) * shrink * shrink;
            integral.precision_sums[0].squares += precision * precision;
            integral.precision_sums[0].cubes += precision * precision * precision;
            if integral.wants_moments && variance > NEGLIGIBLE {
                let shape = 1.0 / variance + events;
                let mean = shape.digamma() + libm::log(variance * shrink);
                integral.means[0][slot] = mean;
                integral.products[0][slot] = shape.trigamma() + mean * mean;
            }
        }
        integral.gradient[0] = 2.0 * sd * slope;
        integral.information[0] = -2.0 * slope - 4.0 * variance * curvature;
        if let Some(chains) = self.chains {
            self.sample(chains, layout, exposure, sd, integral);
        }
    }
}

/// The M-step: the standard deviation under which ω − ln ω has this mean.
pub(super) fn deviation_for(mean: f64) -> f64 {
    let excess = |log: f64| 1.0 + log - libm::exp(log).digamma() - mean;
    let widest = -libm::log(NEGLIGIBLE);
    libm::exp(-0.5 * find_root(excess, [-widest, widest], 1e-10).unwrap_or(widest))
}
