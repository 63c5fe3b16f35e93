//! Points that cover many dimensions far more evenly than a random sample does.

use std::sync::OnceLock;

use survmc_core::numerics::distributions::normal_quantile;

/// Korobov's lattice. Each axis has as many cells as there are points, and on the j-th axis
/// successive points are `generator`^j cells apart.
pub(crate) struct Lattice {
    /// A prime.
    points: usize,
    generator: usize,
    normal_quantiles: OnceLock<Vec<f64>>,
}

impl Lattice {
    pub(crate) const fn new(points: usize, generator: usize) -> Self {
        Self {
            points,
            generator,
            normal_quantiles: OnceLock::new(),
        }
    }

    /// The step along the axis after the one with this `step`. That before the first is 1.
    pub(crate) fn next_step(&self, step: usize) -> usize {
        step * self.generator % self.points
    }

    pub(crate) fn midpoint(&self, cell: usize) -> f64 {
        (cell as f64 + 0.5) / self.points as f64
    }

    /// By cell: the standard normal value at its midpoint.
    pub(crate) fn normal_quantiles(&self) -> &[f64] {
        let quantile = |cell| normal_quantile(self.midpoint(cell));
        (self.normal_quantiles).get_or_init(|| (0..self.points).map(quantile).collect())
    }
}
