//! The positive semi-definite matrices Σ that a formula allows.
//!
//! The search works on the entries of Σ and not on a Cholesky factor: there a variance of 0 is a
//! stationary point whatever the data, while here its gradient says whether it is the maximum.

use crate::{
    effects::{Pattern, Precision, Root, copies},
    numerics::{
        lanes,
        linalg::{Matrix, Vector, cholesky},
    },
};

/// The least eigenvalue at which Σ is evaluated. It moves the log-likelihood by under 1e-10 a row,
/// and leaves six digits in the gradient.
const LEAST_EIGENVALUE: f64 = 1e-10;
/// Projected gradient ascent stops when a step is this share of the whole way…
const PROJECTION_TOLERANCE: f64 = 1e-9;
/// …which in its units takes some dozens of steps.
const MOST_PROJECTIONS: usize = 2000;

pub(super) struct Cone {
    pub pattern: Pattern,
    /// The row and column of each parameter.
    pub entries: Vec<(usize, usize)>,
}

/// The maximum of a quadratic model over a [`Cone`].
pub(super) struct Target {
    pub parameters: Vector,
    pub singular: bool,
}

impl Cone {
    pub fn new(pattern: Pattern) -> Self {
        Self {
            entries: pattern.entries(),
            pattern,
        }
    }

    pub fn effects(&self) -> usize {
        self.pattern.effects
    }

    /// The smaller cone in which `effect` has no variance.
    pub fn without(&self, effect: usize) -> Self {
        Self::new(self.pattern.without(effect))
    }

    pub fn matrix(&self, parameters: &Vector) -> Matrix {
        self.pattern.matrix(parameters)
    }

    pub fn parameters(&self, matrix: &Matrix) -> Vector {
        self.pattern.values(matrix)
    }

    /// Equation (10), from the entries of Π between clusters that share rows.
    pub fn expected_information(&self, precision: &Precision) -> Matrix {
        let total = |a: (usize, usize), b: (usize, usize)| {
            lanes::dot(precision.between(a.0, a.1), precision.between(b.0, b.1))
        };
        Matrix::from_fn(self.entries.len(), self.entries.len(), |a, b| {
            let ((i, j), (k, l)) = (self.entries[a], self.entries[b]);
            copies((i, j)) * copies((k, l)) / 4.0 * (total((i, k), (j, l)) + total((i, l), (j, k)))
        })
    }

    /// Each block of `matrix` with `change` applied to its eigenvalues, and 0 elsewhere.
    fn map_eigenvalues(&self, matrix: &Matrix, mut change: impl FnMut(f64) -> f64) -> Matrix {
        let mut changed = Matrix::zeros(self.effects(), self.effects());
        for block in &self.pattern.blocks {
            if let [only] = block[..] {
                changed[(only, only)] = change(matrix[(only, only)]);
                continue;
            }
            let mut eigen = matrix
                .select_rows(block)
                .select_columns(block)
                .symmetric_eigen();
            eigen.eigenvalues.apply(|value| *value = change(*value));
            for (at, &value) in eigen.recompose().iter().enumerate() {
                changed[(block[at % block.len()], block[at / block.len()])] = value;
            }
        }
        changed
    }

    pub fn root(&self, parameters: &Vector) -> Root {
        Root::new(&self.pattern, &self.matrix(parameters), LEAST_EIGENVALUE)
    }

    /// The nearest positive semi-definite matrix.
    fn project(&self, parameters: &Vector) -> Target {
        let mut singular = false;
        let matrix = self.map_eigenvalues(&self.matrix(parameters), |value| {
            singular |= value <= 0.0;
            value.max(0.0)
        });
        Target {
            parameters: self.parameters(&matrix),
            singular,
        }
    }

    /// Maximises the quadratic with this gradient and information at `from`. `precision` is the
    /// clusters' total, which gives units in which the information is nearly a multiple of I.
    pub fn maximise_quadratic(
        &self,
        from: &Vector,
        gradient: &Vector,
        information: &Matrix,
        precision: &Matrix,
    ) -> Option<Target> {
        let free = from + cholesky(information)?.solve(gradient);
        if !free.iter().chain(precision).all(|value| value.is_finite()) {
            return None;
        } else if !self.project(&free).singular {
            return Some(Target {
                parameters: free,
                singular: false,
            });
        }
        // Projected gradient ascent, in units that keep the cone as it is.
        let size = self.entries.len();
        let congruence = |by: Matrix| {
            let image = |k| {
                self.parameters(
                    &(&by * self.matrix(&Vector::from_fn(size, |j, _| f64::from(j == k))) * &by),
                )
            };
            Matrix::from_columns(&(0..size).map(image).collect::<Vec<_>>())
        };
        let whiten = congruence(self.map_eigenvalues(precision, |value| value.abs().sqrt()));
        let restore = congruence(self.map_eigenvalues(precision, |value| 1.0 / value.abs().sqrt()));
        let mut ascent = restore.transpose() * information * &restore;
        (0..size).for_each(|k| ascent.row_mut(k).unscale_mut(copies(self.entries[k])));
        ascent /= ascent.abs().column_sum().max();
        let (free, start) = (&whiten * free, &whiten * from);
        let tolerance = PROJECTION_TOLERANCE * (&free - &start).amax();
        let mut target = Target {
            parameters: start,
            singular: true,
        };
        for _ in 0..MOST_PROJECTIONS {
            let next = self.project(&(&target.parameters + &ascent * (&free - &target.parameters)));
            let moved = (&next.parameters - &target.parameters).amax();
            target = next;
            if moved <= tolerance {
                break;
            }
        }
        target.parameters = restore * target.parameters;
        Some(target)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quadratic_that_peaks_outside_is_maximised_on_the_boundary() {
        let precision = Matrix::from_diagonal(&Vector::from_vec(vec![3.0, 0.5]));
        let maximum = |cone: Cone, gradient: &[f64], information: Matrix| {
            let from = cone.parameters(&Matrix::identity(2, 2));
            let target = cone
                .maximise_quadratic(
                    &from,
                    &Vector::from_column_slice(gradient),
                    &information,
                    &precision,
                )
                .unwrap();
            assert!(target.singular);
            target.parameters
        };
        // The free maximum is (3, −2). With the second variance at 0, 1 − 2(a − 1) + 1 = 0.
        let independent = maximum(
            Cone::new(Pattern::new(&[1, 1])),
            &[1.0, -4.0],
            Matrix::from_vec(2, 2, vec![2.0, 1.0, 1.0, 2.0]),
        );
        assert!((independent[0] - 2.0).abs() < 1e-6 && independent[1] == 0.0);
        // The matrix nearest to variances of 1 with a covariance of 3 has 2 in every entry.
        let information = Matrix::from_diagonal(&Vector::from_vec(vec![1.0, 1.0, 2.0]));
        let correlated = maximum(Cone::new(Pattern::new(&[2])), &[0.0, 0.0, 6.0], information);
        assert!(correlated.add_scalar(-2.0).amax() < 1e-6);
    }
}
