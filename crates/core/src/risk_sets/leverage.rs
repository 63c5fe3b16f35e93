//! The sandwich variance, corrected for few clusters.
//!
//! A cluster pulls the fit towards itself, so its residuals understate its error. A Poisson working
//! model says by how much, and how many degrees of freedom the corrected variance has. Equations
//! are those of `docs/methods/cox.md`.

use std::ops::Range;

use super::{add_cross_products, kernels::multiply, predict};
use crate::numerics::{
    lanes,
    linalg::{Matrix, Vector, cholesky, column},
    products::sums_by_group,
};

/// Up to this many clusters the degrees of freedom are summed over their pairs. With more, a lower
/// bound serves, which is exact for equal clusters.
const MOST_PAIRED: usize = 64;
/// A cluster whose leverage is this near 1 has no residual left.
const NO_RESIDUAL: f64 = 1e-6;
/// The most of an estimate's variance that may come from such clusters, and so go unseen.
const MOST_UNSEEN: f64 = 0.05;

/// The working model: a level for each stratum, and the columns. Rows are sorted by stratum.
pub struct Leverage {
    /// By row: μ, its weight in the working model.
    expected: Vec<f64>,
    /// By row; empty if all are 1.
    case_weights: Vec<f64>,
    cluster_of_row: Vec<u32>,
    clusters: usize,
    /// Each stratum's rows, with their total μ.
    strata: Vec<(Range<usize>, f64)>,
    /// By column and stratum: its mean.
    means: Matrix,
    /// The matrix that takes the centred columns to `basis`.
    whitener: Matrix,
    /// Orthonormal under μ, and orthogonal to the strata.
    basis: Vec<Vec<f64>>,
}

/// The correction of one estimate's sandwich variance.
pub struct SandwichCorrection {
    /// By cluster: what its influence on the estimate is multiplied by before it is squared.
    pub factors: Vec<f64>,
    /// Satterthwaite's degrees of freedom.
    pub degrees: f64,
}

impl Leverage {
    /// `expected` has each row's expected events, times any case weight. `None` if the columns are
    /// collinear.
    pub fn new(
        mut columns: Vec<Vec<f64>>,
        [expected, case_weights]: [&[f64]; 2],
        strata: impl Iterator<Item = Range<usize>>,
        cluster_of_row: Vec<u32>,
    ) -> Option<Self> {
        let total = |rows: Range<usize>| {
            (
                rows.clone(),
                lanes::sum(&expected[rows]).max(f64::MIN_POSITIVE),
            )
        };
        let strata: Vec<_> = strata.map(total).collect();
        let size = columns.len();
        let means = Matrix::from_fn(size, strata.len(), |k, stratum| {
            let (rows, total) = &strata[stratum];
            let values = &mut columns[k][rows.clone()];
            let mean = lanes::dot(values, &expected[rows.clone()]) / total;
            values.iter_mut().for_each(|value| *value -= mean);
            mean
        });
        let mut products = Matrix::zeros(size, size);
        add_cross_products(1.0, expected, &columns, &mut products);
        let whitener =
            (cholesky(&products)?.l()).solve_lower_triangular(&Matrix::identity(size, size))?;
        let combine = |k: usize| {
            let mut column = vec![0.0; expected.len()];
            predict(
                &columns[..=k],
                whitener.row(k).transpose().as_slice(),
                &mut column,
            );
            column
        };
        Some(Self {
            basis: (0..size).map(combine).collect(),
            expected: expected.to_vec(),
            case_weights: case_weights.to_vec(),
            clusters: cluster_of_row
                .iter()
                .max()
                .map_or(0, |&last| last as usize + 1),
            cluster_of_row,
            strata,
            means,
            whitener,
        })
    }

    /// For an estimate with these derivatives by the coefficients, and by the logarithm of each
    /// stratum's hazard, which may be left empty. `None` if too few clusters bear on it.
    pub fn correction(
        &self,
        by_coefficient: &[f64],
        by_level: &[f64],
    ) -> Option<SandwichCorrection> {
        // Equation (4): a row's influence is its residual times this sensitivity.
        let mut slopes = Vector::from_column_slice(by_coefficient);
        for (means, level) in self.means.column_iter().zip(by_level) {
            slopes -= *level * means;
        }
        let mut sensitivity = vec![0.0; self.expected.len()];
        predict(
            &self.basis,
            (&self.whitener * slopes).as_slice(),
            &mut sensitivity,
        );
        for ((rows, total), level) in self.strata.iter().zip(by_level) {
            sensitivity[rows.clone()]
                .iter_mut()
                .for_each(|value| *value += level / total);
        }
        let mut weighted = sensitivity.clone();
        multiply(&mut weighted, &self.expected);
        let mut with_case_weights = Vec::new();
        let mut columns: Vec<&[f64]> = self.basis.iter().map(Vec::as_slice).collect();
        // A lone stratum's level is summed in the same pass as the columns.
        let level = match self.strata[..] {
            [(_, total)] => Some((vec![1.0; weighted.len()], total.sqrt())),
            _ => None,
        };
        columns.extend(level.as_ref().map(|(ones, _)| &ones[..]));
        let own = columns.len();
        columns.push(&sensitivity);
        if !self.case_weights.is_empty() {
            with_case_weights.extend(&sensitivity);
            multiply(&mut with_case_weights, &self.case_weights);
            columns.push(&with_case_weights);
        }
        let by_cluster = sums_by_group(&self.cluster_of_row, self.clusters, &weighted, &columns);

        let mut hat = Hat::new(column(&by_cluster, own));
        for k in 0..self.basis.len() {
            hat.add(column(&by_cluster, k).iter().copied().enumerate());
        }
        match level {
            Some((_, root)) => {
                hat.add((column(&by_cluster, own - 1).iter().map(|sum| sum / root)).enumerate())
            }
            None => self.add_levels(&weighted, &mut hat),
        }
        hat.correction(column(&by_cluster, columns.len() - 1))
    }

    /// Adds each stratum's level to `hat`, from the rows' sensitivities times μ.
    fn add_levels(&self, weighted: &[f64], hat: &mut Hat) {
        let (mut sums, mut present) = (vec![0.0; self.clusters], vec![0; self.clusters + 1]);
        let mut is_seen = vec![false; self.clusters];
        for (rows, total) in &self.strata {
            let (clusters, mut count) = (&self.cluster_of_row[rows.clone()], 0);
            let (sums, present) = (&mut sums[..], &mut present[..]);
            for (&cluster, value) in clusters.iter().zip(&weighted[rows.clone()]) {
                // A branch on a cluster's first row would often be mispredicted.
                let seen = std::mem::replace(&mut is_seen[cluster as usize], true);
                present[count] = cluster as usize;
                count += usize::from(!seen);
                sums[cluster as usize] += value;
            }
            hat.add(present[..count].iter().map(|&g| {
                is_seen[g] = false;
                (g, std::mem::take(&mut sums[g]) / total.sqrt())
            }));
        }
    }
}

/// K of equation (5), the working model's hat matrix between the clusters.
struct Hat {
    /// By cluster: what turns its sums into loadings.
    scales: Vec<f64>,
    /// K's diagonal.
    leverages: Vec<f64>,
    /// K itself, for few clusters.
    pairs: Option<Matrix>,
    loadings: Vec<(usize, f64)>,
}

impl Hat {
    fn new(variances: &[f64]) -> Self {
        let clusters = variances.len();
        let scale = |&variance: &f64| {
            if variance > 0.0 {
                1.0 / variance.sqrt()
            } else {
                0.0
            }
        };
        Self {
            scales: variances.iter().map(scale).collect(),
            leverages: vec![0.0; clusters],
            pairs: (clusters <= MOST_PAIRED).then(|| Matrix::zeros(clusters, clusters)),
            loadings: Vec::new(),
        }
    }

    /// Adds one direction of the working model, given its sum in each cluster that has one.
    fn add(&mut self, sums: impl Iterator<Item = (usize, f64)>) {
        self.loadings.clear();
        self.loadings
            .extend(sums.map(|(g, sum)| (g, sum * self.scales[g])));
        for &(g, loading) in &self.loadings {
            self.leverages[g] += loading * loading;
            if let Some(pairs) = &mut self.pairs {
                let sums = &mut pairs.as_mut_slice()[g * self.scales.len()..];
                self.loadings
                    .iter()
                    .for_each(|&(h, other)| sums[h] += loading * other);
            }
        }
    }

    /// Equation (6), where each cluster adds so much to the estimate's variance.
    fn correction(&self, variances: &[f64]) -> Option<SandwichCorrection> {
        let inflation = |&leverage: &f64| {
            if leverage < 1.0 - NO_RESIDUAL {
                1.0 / (1.0 - leverage)
            } else {
                0.0
            }
        };
        let inflations: Vec<f64> = self.leverages.iter().map(inflation).collect();
        let weights: Vec<f64> = variances
            .iter()
            .zip(&inflations)
            .map(|(d, f)| d * f)
            .collect();
        let seen: f64 = weights
            .iter()
            .zip(&self.leverages)
            .map(|(w, h)| w * (1.0 - h))
            .sum();
        let spread = match &self.pairs {
            Some(pairs) => {
                let residual = Matrix::identity(weights.len(), weights.len()) - pairs;
                let weights = Vector::from(weights);
                weights.dot(&(residual.component_mul(&residual) * &weights))
            }
            None => lanes::dot(&weights, variances),
        };
        (seen > (1.0 - MOST_UNSEEN) * lanes::sum(variances)).then(|| SandwichCorrection {
            factors: inflations
                .iter()
                .map(|inflation| inflation.sqrt())
                .collect(),
            degrees: seen * seen / spread,
        })
    }
}

#[cfg(test)]
mod tests {
    use approx::assert_relative_eq;

    use super::*;

    /// Clusters of two rows with these expected events each, the first `treated` in one arm.
    fn two_arms(sizes: &[f64], treated: usize) -> Option<SandwichCorrection> {
        let rows = 0..2 * sizes.len();
        let expected: Vec<f64> = rows.clone().map(|row| sizes[row / 2]).collect();
        let arm = rows
            .clone()
            .map(|row| f64::from(row / 2 < treated))
            .collect();
        let clusters = rows.clone().map(|row| row as u32 / 2).collect();
        let leverage = Leverage::new(vec![arm], [&expected, &[]], [rows].into_iter(), clusters);
        leverage.unwrap().correction(&[1.0], &[])
    }

    #[test]
    fn equal_clusters_give_the_two_sample_t_test() {
        for clusters in [6, 2 * MOST_PAIRED] {
            let correction = two_arms(&vec![3.0; clusters], clusters / 2).unwrap();
            let count = clusters as f64;
            assert_relative_eq!(correction.degrees, count - 2.0, epsilon = 1e-9);
            assert_relative_eq!(
                correction.factors[0],
                (count / (count - 2.0)).sqrt(),
                epsilon = 1e-12
            );
        }
    }

    #[test]
    fn unequal_arms_give_welchs_degrees_of_freedom_and_a_lone_cluster_none() {
        let welch = (1.0 / 3.0 + 1.0 / 7.0) * (1.0 / 3.0 + 1.0 / 7.0) / (1.0 / 18.0 + 1.0 / 294.0);
        assert_relative_eq!(
            two_arms(&[1.0; 10], 3).unwrap().degrees,
            welch,
            epsilon = 1e-9
        );
        assert!(two_arms(&[1.0; 10], 1).is_none());
    }
}
