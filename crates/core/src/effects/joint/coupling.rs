//! The matrix I − WW′, through which shared risk sets couple the clusters.
//!
//! It has the determinant of I − W′W, and by Woodbury's identity either inverse gives the other,
//! so only the smaller of the two is formed.

use crate::{
    numerics::{
        lanes,
        linalg::{Cholesky, Matrix, cholesky, column, inverse_by_columns, log_determinant, solve},
        products::{add_combination, column_products, times_transposed},
    },
    vectorised,
};

pub(super) struct Coupling {
    /// W, with a row for each unknown and a column for each bin.
    pub loadings: Matrix,
    /// Of I − WW′ if W is wide, and otherwise of I − W′W.
    factor: Cholesky,
}

fn is_wide(matrix: &Matrix) -> bool {
    matrix.nrows() < matrix.ncols()
}

impl Coupling {
    /// `None` unless I − WW′ is safely positive definite.
    pub fn new(loadings: Matrix) -> Option<Self> {
        let size = loadings.nrows().min(loadings.ncols());
        let mut inner = Matrix::identity(size, size);
        inner -= match is_wide(&loadings) {
            true => times_transposed(&loadings, &loadings, true),
            false => column_products(&loadings),
        };
        Some(Self {
            factor: cholesky(&inner)?,
            loadings,
        })
    }

    pub fn log_determinant(&self) -> f64 {
        log_determinant(&self.factor)
    }

    /// Replaces a column by (I − WW′)⁻¹ times it.
    pub fn solve(&self, values: &mut [f64]) {
        if is_wide(&self.loadings) {
            return solve(&self.factor, values);
        }
        let bins = 0..self.loadings.ncols();
        let mut along: Vec<f64> = bins
            .map(|bin| lanes::dot(column(&self.loadings, bin), values))
            .collect();
        solve(&self.factor, &mut along);
        vectorised!(simd => add_combination(simd, values, along.len(), |bin| (along[bin], column(&self.loadings, bin))));
    }

    /// (I − WW′)⁻¹W, which is also W(I − W′W)⁻¹.
    pub fn solved_loadings(&self) -> Matrix {
        let inverse = inverse_by_columns(&self.factor);
        match is_wide(&self.loadings) {
            true => times_transposed(&inverse, &self.loadings.transpose(), false),
            false => times_transposed(&self.loadings, &inverse, false),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_side_agrees_with_dense_algebra() {
        for (rows, columns) in [(3, 2), (2, 3), (13, 9), (9, 13), (45, 11), (35, 50)] {
            let entry = |i: usize, j: usize| libm::sin((i * i + 7 * j * (i + j)) as f64) / 25.0;
            let w = Matrix::from_fn(rows, columns, entry);
            let outer = Matrix::identity(rows, rows) - &w * w.transpose();
            let coupling = Coupling::new(w.clone()).unwrap();
            assert!((coupling.log_determinant() - libm::log(outer.determinant())).abs() < 1e-12);
            assert!((&outer * coupling.solved_loadings() - &w).amax() < 1e-12);
            let mut solved = w.column(1).into_owned();
            coupling.solve(solved.as_mut_slice());
            assert!((outer * solved - w.column(1)).amax() < 1e-12);
        }
    }
}
