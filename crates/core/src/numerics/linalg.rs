//! Dense symmetric systems.

use super::{lanes, products::add_combination};
use crate::vectorised;

/// A dense matrix, stored by columns.
pub type Matrix = nalgebra::DMatrix<f64>;
/// A dense column vector.
pub type Vector = nalgebra::DVector<f64>;

/// LL′, with L in the lower triangle.
pub type Cholesky = nalgebra::Cholesky<f64, nalgebra::Dyn>;

/// A pivot below this share of its diagonal entry is taken for 0.
pub const SINGULAR: f64 = 1e-11;
/// From this size on, a matrix is inverted several times faster by vector instructions.
const LARGE: usize = 48;

/// One column's entries.
#[inline(always)]
pub fn column(matrix: &Matrix, index: usize) -> &[f64] {
    &matrix.as_slice()[index * matrix.nrows()..][..matrix.nrows()]
}

/// Replaces a column by (LL′)⁻¹ times it.
pub fn solve(factor: &Cholesky, values: &mut [f64]) {
    let size = values.len();
    factor.solve_mut(&mut nalgebra::DVectorViewMut::from_slice(values, size));
}

/// Cholesky's method on the lower triangle. `choose` sees each column's index and pivot, which is
/// the square of L's diagonal entry, and gives the pivot to go on with.
pub fn cholesky_with_pivots(
    matrix: &Matrix,
    mut choose: impl FnMut(usize, f64) -> Option<f64>,
) -> Option<Cholesky> {
    let (size, mut factor) = (matrix.nrows(), matrix.clone());
    vectorised!(simd => {
        for j in 0..size {
            let (done, rest) = factor.as_mut_slice().split_at_mut(j * size);
            let column = &mut rest[j..size];
            add_combination(simd, column, j, |k| (-done[k * size + j], &done[k * size + j..]));
            let root = choose(j, column[0])?.sqrt();
            column[0] = root;
            column[1..].iter_mut().for_each(|entry| *entry /= root);
        }
        Some(())
    })?;
    Some(Cholesky::pack_dirty(factor))
}

/// The Cholesky factorisation, if `matrix` is finite and safely positive definite. Only the lower
/// triangle is read.
pub fn cholesky(matrix: &Matrix) -> Option<Cholesky> {
    cholesky_with_pivots(matrix, |k, pivot| {
        (pivot > SINGULAR * matrix[(k, k)].abs()).then_some(pivot)
    })
}

/// The inverse of a positive definite matrix, from its lower triangle.
pub fn inverse(matrix: &Matrix) -> Option<Matrix> {
    cholesky(matrix).as_ref().map(inverse_of_factor)
}

/// log det LL′.
pub fn log_determinant(factor: &Cholesky) -> f64 {
    let mut logs = factor.l_dirty().diagonal();
    lanes::ln_in_place(logs.as_mut_slice());
    2.0 * logs.sum()
}

/// (LL′)⁻¹.
pub fn inverse_of_factor(factor: &Cholesky) -> Matrix {
    match factor.l_dirty().nrows() {
        ..LARGE => factor.inverse(),
        _ => inverse_by_columns(factor),
    }
}

/// G = (LL′)⁻¹. As GL is upper triangular, each column of G follows from the later ones.
pub fn inverse_by_columns(factor: &Cholesky) -> Matrix {
    let (size, lower) = (factor.l_dirty().nrows(), factor.l_dirty().as_slice());
    let mut inverse = Matrix::zeros(size, size);
    vectorised!(simd => for j in (0..size).rev() {
        let (root, below) = (lower[j * size + j], &lower[j * size..][j + 1..size]);
        let (column, later) = inverse.as_mut_slice()[j * size..].split_at_mut(size);
        let (diagonal, column) = column[j..].split_at_mut(1);
        add_combination(simd, column, below.len(), |k| (below[k], &later[k * size + j + 1..]));
        column.iter_mut().for_each(|entry| *entry /= -root);
        diagonal[0] = (1.0 / root - lanes::dot(column, below)) / root;
        for (k, &entry) in column.iter().enumerate() {
            later[k * size + j] = entry;
        }
    });
    inverse
}

/// The first column that earlier ones determine, given the lower triangle of their cross-products.
pub fn first_dependent_column(products: &Matrix) -> Option<usize> {
    let sizes: Vec<usize> = (1..=products.nrows()).collect();
    let independent =
        |&size: &usize| cholesky(&products.view((0, 0), (size, size)).into()).is_some();
    cholesky(products)
        .is_none()
        .then(|| sizes.partition_point(independent))
}

/// Newton's step, turned uphill where `information` is not positive definite, and whether it is.
pub fn ascent_step(information: &Matrix, gradient: &Vector) -> Option<(Vector, bool)> {
    if let Some(factor) = cholesky(information) {
        return Some((factor.solve(gradient), true));
    }
    let eigen = eigen_by_size(information)?;
    let along = eigen
        .eigenvectors
        .tr_mul(gradient)
        .component_div(&eigen.eigenvalues);
    Some((&eigen.eigenvectors * along, false))
}

/// The diagonal of the inverse of `information`, with any negative curvature taken as positive.
pub fn pseudo_variances(information: &Matrix) -> Option<Vector> {
    if let Some(inverse) = inverse(information) {
        return Some(inverse.diagonal());
    }
    let eigen = eigen_by_size(information)?;
    Some(eigen.eigenvectors.map(|entry| entry * entry) * eigen.eigenvalues.map(f64::recip))
}

/// The eigendecomposition, with each eigenvalue replaced by its size, kept away from 0.
fn eigen_by_size(matrix: &Matrix) -> Option<nalgebra::SymmetricEigen<f64, nalgebra::Dyn>> {
    let mut eigen = matrix
        .clone()
        .try_symmetric_eigen(f64::EPSILON, 100 * (matrix.nrows() + 1))?;
    let floor = (SINGULAR * eigen.eigenvalues.amax()).max(f64::MIN_POSITIVE);
    eigen
        .eigenvalues
        .apply(|value| *value = value.abs().max(floor));
    Some(eigen)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_matrix_times_its_inverse_is_the_identity() {
        for size in [1, 7, LARGE + 5] {
            let root =
                Matrix::from_fn(size, size, |i, j| libm::sin((i * i + 7 * j * i + j) as f64));
            let matrix = root.tr_mul(&root) + Matrix::identity(size, size);
            let product = inverse(&matrix.lower_triangle()).unwrap() * matrix;
            assert!((product - Matrix::identity(size, size)).amax() < 1e-12);
        }
    }
}
