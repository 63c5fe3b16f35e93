//! The log determinant of the working model's information on the effects, as a function of Σ.
//!
//! Its gradient is the sum of Π over clusters, and −½ of it has the second derivatives J.

use crate::{
    effects::{EffectDesign, Pattern, Precision, Root},
    numerics::linalg::Matrix,
};

/// The least eigenvalue at which Σ is evaluated, which leaves nine digits in Π.
const LEAST_EIGENVALUE: f64 = 1e-7;
/// A difference moves a variance by this share of itself, and of this least scale.
const DIFFERENCE: [f64; 2] = [1e-5, 0.1];
/// J serves until an entry of Π has moved by this share.
const STALE: f64 = 0.015;

pub(super) fn root(pattern: &Pattern, sigma: &Matrix) -> Root {
    Root::new(pattern, sigma, LEAST_EIGENVALUE)
}

pub(super) struct Determinant {
    /// That of the standard normal effects, as a sparse matrix.
    covariance: Vec<f64>,
    pub precision: Precision,
}

impl Determinant {
    /// For rows with these `weights`, and effects `basis`·b̃ where `root` is that of b̃.
    pub fn new(design: &mut EffectDesign, basis: &Matrix, root: &Root, weights: &[f64]) -> Self {
        design.rescale(&(basis * &root.matrix));
        let covariance = design.factorise(weights).selected_inverse(&design.sparsity);
        Self {
            precision: Precision::new(design, root, covariance.clone()),
            covariance,
        }
    }

    /// By effect and cluster: the mean and variance of `loadings`·u, where u has the mean `spherical`.
    pub fn moments(
        &self,
        design: &EffectDesign,
        loadings: Matrix,
        spherical: &[f64],
    ) -> Vec<Vec<[f64; 2]>> {
        let sigma = &loadings * loadings.transpose();
        let root = Root {
            inverse: loadings.clone().try_inverse().expect("no eigenvalue is 0"),
            matrix: loadings,
        };
        let precision = Precision::new(design, &root, self.covariance.clone());
        let of_effect = |(effect, clusters): (usize, &Vec<u32>)| {
            let own =
                |cluster| precision.predict(design, (&sigma, &root, spherical), cluster, effect);
            (0..clusters.len()).map(own).collect()
        };
        design
            .unknown_of_cluster
            .iter()
            .enumerate()
            .map(of_effect)
            .collect()
    }
}

/// J by the entries of Σ. Each entry costs a factorisation, so it is kept while Σ stays near.
#[derive(Default)]
pub(super) struct ExpectedInformation(Option<(Pattern, Matrix, Matrix)>);

impl ExpectedInformation {
    /// At `sigma`, from the sum of Π that `precision` gives for a root. The entries of `at` move with Π.
    pub fn at(
        &mut self,
        pattern: &Pattern,
        sigma: &Matrix,
        at: &Matrix,
        mut precision: impl FnMut(&Root) -> Option<Matrix>,
    ) -> Option<Matrix> {
        if let Some((kept_pattern, kept_at, information)) = &self.0
            && kept_pattern == pattern
        {
            let is_near = |&(a, b): &(usize, usize)| {
                (at[(a, b)] - kept_at[(a, b)]).abs()
                    <= STALE * (at[(a, a)] * at[(b, b)]).abs().sqrt()
            };
            if pattern.entries().iter().all(is_near) {
                return Some(information.clone());
            }
        }
        // Eigenvalues that were raised to the least would otherwise swallow part of a step.
        let own = root(pattern, sigma);
        let (floored, here) = (&own.matrix * own.matrix.transpose(), precision(&own)?);
        let size = |effect: usize| DIFFERENCE[0] * (sigma[(effect, effect)] + DIFFERENCE[1]);
        let falls = pattern.differences(size, |step| {
            let moved = precision(&root(pattern, &(&floored + pattern.matrix(step))))?;
            Some(pattern.gradient(&(&here - moved)) / 2.0)
        });
        let information = falls?.symmetric_part();
        self.0 = Some((pattern.clone(), at.clone(), information.clone()));
        Some(information)
    }
}
