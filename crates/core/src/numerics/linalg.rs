//! Small dense symmetric systems.

/// A dense matrix, stored by columns.
pub type Matrix = nalgebra::DMatrix<f64>;
/// A dense column vector.
pub type Vector = nalgebra::DVector<f64>;

/// A pivot below this share of its diagonal entry is taken for 0.
const SINGULAR: f64 = 1e-11;

/// The Cholesky factorisation, if `matrix` is finite and safely positive definite. Only the lower
/// triangle is read.
pub fn cholesky(matrix: &Matrix) -> Option<nalgebra::Cholesky<f64, nalgebra::Dyn>> {
    matrix.clone().cholesky().filter(|factor| {
        let pivots = factor.l_dirty();
        (0..matrix.nrows()).all(|k| pivots[(k, k)] * pivots[(k, k)] > SINGULAR * matrix[(k, k)])
    })
}

/// The inverse of a positive definite matrix, from its lower triangle.
pub fn inverse(matrix: &Matrix) -> Option<Matrix> {
    cholesky(matrix).map(|factor| factor.inverse())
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
