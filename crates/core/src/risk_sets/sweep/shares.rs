//! The squares of a row's shares of its risk sets, which the information has beside μ on its diagonal.

use super::{Sweep, multiply, shares_left_out};

impl Sweep {
    /// By row: Σ ν p² over its steps, where p is its share of the risk.
    pub(crate) fn squared_shares(&self) -> Vec<f64> {
        let (mut squares, tied) = self.squared_hazard();
        for (time, of_pair) in tied {
            (self.sets.event_rows(time)).for_each(|row| squares[row] += of_pair);
        }
        multiply(&mut squares, &self.risk);
        multiply(&mut squares, &self.risk);
        squares
    }

    /// By row: half the rate at which its linear predictor, by swelling the risk sets, lowers the sum
    /// of `weights` times [`squared_shares`](Self::squared_shares).
    pub(crate) fn crowding(&self, weights: &[f64]) -> Vec<f64> {
        let (mut weighted, mut means) = (weights.to_vec(), Vec::new());
        multiply(&mut weighted, &self.risk);
        self.step_means(&weighted, &mut means);
        // A tied event's risk is partly left out, and that part is squared too.
        let mut further = (means.iter_mut().zip(&self.reciprocal)).skip(self.sets.times.len());
        for &time in &self.split_times {
            let rows = self.sets.event_rows(time);
            let tied: f64 = rows.clone().map(|row| weighted[row] * self.risk[row]).sum();
            for (out, (mean, reciprocal)) in shares_left_out(rows.len()).zip(&mut further) {
                *mean += out * (out - 1.0) * tied * reciprocal;
            }
        }
        multiply(&mut means, &self.reciprocal);
        let mut by_row = self.hazard_weighted_by(means);
        multiply(&mut by_row, &self.risk);
        by_row
    }
}
