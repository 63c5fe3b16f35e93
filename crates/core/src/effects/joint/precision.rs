//! What the data say of each cluster's effects at one Σ: Π of equation (8).

use super::{EffectDesign, pair, pairs};
use crate::{
    effects::{Pattern, PrecisionSums},
    numerics::{lanes, linalg::Matrix},
};

/// L, whose columns are the eigenvectors of Σ times the roots of their eigenvalues.
pub(crate) struct Root {
    pub matrix: Matrix,
    pub inverse: Matrix,
}

impl Root {
    /// Of `covariance`, with no eigenvalue below `least`.
    pub fn new(pattern: &Pattern, covariance: &Matrix, least: f64) -> Self {
        let (mut vectors, mut values) = (
            Matrix::identity(pattern.effects, pattern.effects),
            covariance.diagonal(),
        );
        for block in pattern.blocks.iter().filter(|block| block.len() > 1) {
            let eigen = covariance
                .select_rows(block)
                .select_columns(block)
                .symmetric_eigen();
            for (k, &column) in block.iter().enumerate() {
                values[column] = eigen.eigenvalues[k];
                (0..block.len())
                    .for_each(|j| vectors[(block[j], column)] = eigen.eigenvectors[(j, k)]);
            }
        }
        let roots = values.map(|value| value.max(least).sqrt());
        Self {
            matrix: vectors.map_with_location(|_, column, entry| entry * roots[column]),
            inverse: vectors
                .map_with_location(|_, column, entry| entry / roots[column])
                .transpose(),
        }
    }
}

/// Π, between the effects of clusters that share rows.
pub(crate) struct Precision(Vec<Vec<f64>>);

impl Precision {
    /// From the covariance of u given the data.
    pub fn new(design: &EffectDesign, root: &Root, mut covariance: Vec<f64>) -> Self {
        covariance[..design.unknowns()]
            .iter_mut()
            .for_each(|variance| *variance -= 1.0);
        Self::change(design, root, &covariance)
    }

    /// What Π gains when the covariance of u gains `rise`.
    pub fn change(design: &EffectDesign, root: &Root, rise: &[f64]) -> Self {
        let gather = |positions: &Vec<u32>| positions.iter().map(|&at| rise[at as usize]).collect();
        let spherical: Vec<Vec<f64>> = design.positions.iter().map(gather).collect();
        let sources = |effect: usize| {
            (0..design.effects()).filter(move |&source| root.inverse[(source, effect)] != 0.0)
        };
        let entry = |(j, k): (usize, usize)| {
            let mut sums = vec![0.0; spherical[pair(j, k)].len()];
            for (a, b) in sources(j).flat_map(|a| sources(k).map(move |b| (a, b))) {
                lanes::add_scaled(
                    &mut sums,
                    -root.inverse[(a, j)] * root.inverse[(b, k)],
                    &spherical[pair(a, b)],
                );
            }
            sums
        };
        Self(pairs(design.effects()).map(entry).collect())
    }

    /// By cluster, or by combination of clusters for effects of two groupings.
    pub fn between(&self, j: usize, k: usize) -> &[f64] {
        &self.0[pair(j, k)]
    }

    /// The sums of those, for so many effects.
    pub fn total(&self, effects: usize) -> Matrix {
        Matrix::from_fn(effects, effects, |j, k| lanes::sum(self.between(j, k)))
    }

    pub fn sums(&self, effect: usize) -> PrecisionSums {
        let precisions = self.between(effect, effect);
        PrecisionSums {
            squares: lanes::dot(precisions, precisions),
            cubes: precisions.iter().map(|p| p * p * p).sum(),
        }
    }

    /// The mean and the variance of one effect in one cluster, where u has the mean `spherical` and
    /// Σ is `covariance`, with this `root`.
    pub fn predict(
        &self,
        design: &EffectDesign,
        (covariance, root, spherical): (&Matrix, &Root, &[f64]),
        cluster: usize,
        effect: usize,
    ) -> [f64; 2] {
        let own = || {
            (0..design.effects()).filter(|&other| design.term_of[other] == design.term_of[effect])
        };
        let part = |j: usize| {
            root.matrix[(effect, j)] * spherical[design.unknown_of_cluster[j][cluster] as usize]
        };
        let learnt = |(j, k)| {
            covariance[(effect, j)] * self.between(j, k)[cluster] * covariance[(k, effect)]
        };
        let learnt: f64 = own()
            .flat_map(|j| own().map(move |k| (j, k)))
            .map(learnt)
            .sum();
        match covariance[(effect, effect)] {
            prior if prior > 0.0 => [own().map(part).sum(), prior - learnt],
            _ => [0.0; 2],
        }
    }
}
