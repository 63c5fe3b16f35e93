//! Giving independent columns a covariance.

use crate::columns::{add_multiple, apply};

/// A lower triangular L with L·Lᵀ = `matrix`, if there is one. Unlike a plain Cholesky factor it
/// exists for a variance of 0 and a correlation of 1.
pub(crate) fn semidefinite_root(matrix: &[Vec<f64>]) -> Option<Vec<Vec<f64>>> {
    const ROUNDING: f64 = 1e-12;
    let mut root: Vec<Vec<f64>> = Vec::new();
    for (i, targets) in matrix.iter().enumerate() {
        let mut row: Vec<f64> = Vec::new();
        for (j, earlier) in root.iter().enumerate() {
            let rest = targets[j] - row.iter().zip(earlier).map(|(a, b)| a * b).sum::<f64>();
            if earlier[j] > 0.0 {
                row.push(rest / earlier[j]);
            } else if rest * rest <= ROUNDING * targets[i] * matrix[j][j] {
                row.push(0.0);
            } else {
                return None;
            }
        }
        let rest = targets[i] - row.iter().map(|a| a * a).sum::<f64>();
        if rest < -ROUNDING * targets[i] {
            return None;
        }
        row.push(if rest > ROUNDING * targets[i] {
            rest.sqrt()
        } else {
            0.0
        });
        root.push(row);
    }
    Some(root)
}

/// Replaces independent standardised `columns` by `root` times them.
pub(crate) fn correlate(root: &[Vec<f64>], columns: &mut [Vec<f64>]) {
    for (i, weights) in root.iter().enumerate().rev() {
        let (earlier, rest) = columns.split_at_mut(i);
        let own = weights[i];
        apply(&mut rest[0], move |value| value * own);
        for (column, &weight) in earlier.iter().zip(weights) {
            add_multiple(&mut rest[0], weight, column);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_root_exists_exactly_for_covariance_matrices() {
        let root = |a, c, b| semidefinite_root(&[vec![a, c], vec![c, b]]);
        assert_eq!(root(4.0, 2.0, 10.0), Some(vec![vec![2.0], vec![1.0, 3.0]]));
        assert_eq!(root(0.0, 0.0, 9.0), Some(vec![vec![0.0], vec![0.0, 3.0]]));
        assert_eq!(root(4.0, -6.0, 9.0), Some(vec![vec![2.0], vec![-3.0, 0.0]]));
        assert_eq!(root(4.0, 6.1, 9.0), None);
        assert_eq!(root(0.0, 0.1, 9.0), None);
        assert_eq!(root(9.0, 0.1, 0.0), None);
    }
}
