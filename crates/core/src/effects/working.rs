//! The linear mixed model that stands in for a fit, to say how the coefficients' covariance depends
//! on Σ: (2) to (4) of `docs/methods/effects.md`.

use super::{Pattern, copies};
use crate::{
    numerics::{
        lanes,
        linalg::{Matrix, Vector, cholesky},
        products::sums_by_group,
    },
    sample::SparseColumns,
};

/// The most strata that each get a level of their own. Those of more strata, if they cross the
/// clusters, say little about Σ and cost much, so they share one.
const MOST_LEVELS: usize = 100;

/// The rows of a fit, or any other terms that sum to its cumulative hazards.
pub(crate) struct Rows<'a> {
    /// More than any number in `clusters`.
    pub cluster_count: usize,
    pub clusters: &'a [u32],
    /// The expected events, effects included.
    pub weights: &'a [f64],
    /// z, by effect.
    pub effects: &'a [Vec<f64>],
    /// x, by coefficient.
    pub columns: &'a [Vec<f64>],
    /// Each row's stratum; empty if `columns` has the baseline's levels.
    pub strata: &'a [u32],
}

/// Information, with the effects taken as coefficients. The fixed parameters are those of
/// [`Rows::columns`], then the strata's levels.
#[derive(Clone)]
pub(crate) struct WorkingModel {
    /// By effect, a row for each cluster: the information with each effect, then with each fixed
    /// parameter. Integrating the effects out turns this from [W C] into [Π B].
    pub by_effect: Vec<Matrix>,
    /// That of the fixed parameters.
    pub fixed: Matrix,
}

/// How the covariance Φ of the fixed parameters depends on the entries θ of Σ.
pub(crate) struct Sensitivity {
    /// ∂Φ/∂θ, by entry.
    pub slopes: Vec<Matrix>,
    /// ½ ln det Φ, which the restricted likelihood adds to the ordinary one.
    pub restriction: f64,
    /// Its gradient.
    pub gradient: Vector,
    /// Minus its Hessian, nearly: the information about θ that the fixed parameters use up.
    pub used: Matrix,
    /// J, the expected information about θ if the fixed parameters were known.
    pub information: Matrix,
}

/// `leftᵀ·right`.
pub(crate) fn cross_products(left: &Matrix, right: &Matrix) -> Matrix {
    Matrix::from_fn(left.ncols(), right.ncols(), |a, b| {
        lanes::dot(left.column(a).as_slice(), right.column(b).as_slice())
    })
}

impl Sensitivity {
    /// From Φ⁻¹, minus its derivative by each entry, and J. `None` if Φ⁻¹ is singular.
    pub fn new(precision: &Matrix, falls: &[Matrix], information: Matrix) -> Option<Self> {
        let factor = cholesky(precision)?;
        let (covariance, size) = (factor.inverse(), falls.len());
        let slope = |fall| cross_products(&covariance, &cross_products(fall, &covariance));
        let slopes: Vec<_> = falls.iter().map(slope).collect();
        let pivots = factor.l_dirty().diagonal();
        Some(Self {
            restriction: -pivots.iter().map(|&pivot| libm::log(pivot)).sum::<f64>(),
            gradient: Vector::from_fn(size, |k, _| covariance.dot(&falls[k]) / 2.0),
            used: Matrix::from_fn(size, size, |k, l| slopes[k].dot(&falls[l]) / 2.0),
            slopes,
            information,
        })
    }

    /// For a likelihood that is already restricted by some of the fixed parameters, which have this
    /// sensitivity on their own.
    pub fn leave_out(&mut self, done: Self) {
        self.restriction -= done.restriction;
        self.gradient -= done.gradient;
        self.used -= &done.used;
        self.information -= done.used;
    }
}

impl WorkingModel {
    pub fn new(rows: &Rows<'_>) -> Self {
        let count = rows
            .strata
            .iter()
            .max()
            .map_or(0, |&last| last as usize + 1);
        if count > 0 && lies_within(rows.strata, count, rows.clusters) {
            // Each level then concerns one cluster, and centring takes it out exactly.
            let centre = |columns: &[Vec<f64>]| -> Vec<_> {
                let centred = |column: &Vec<f64>| centred(column, rows.weights, rows.strata, count);
                columns.iter().map(centred).collect()
            };
            let (effects, columns) = (&centre(rows.effects), &centre(rows.columns));
            return Self::sum(
                &Rows {
                    effects,
                    columns,
                    ..*rows
                },
                0,
            );
        }
        Self::sum(rows, if count > MOST_LEVELS { 1 } else { count })
    }

    fn sum(rows: &Rows<'_>, levels: usize) -> Self {
        let (effects, columns) = (rows.effects.len(), rows.columns.len());
        let level = |row: usize| {
            if levels > 1 {
                rows.strata[row] as usize
            } else {
                0
            }
        };
        let mut weighted = rows.weights.to_vec();
        let weigh = |weighted: &mut [f64], column: &[f64]| {
            for ((product, weight), value) in weighted.iter_mut().zip(rows.weights).zip(column) {
                *product = weight * value;
            }
        };
        let mut by_effect =
            vec![Matrix::zeros(rows.cluster_count, effects + columns + levels); effects];
        let others = rows.effects.iter().chain(rows.columns);
        let others: Vec<_> = others.map(Vec::as_slice).collect();
        for (sums, z) in by_effect.iter_mut().zip(rows.effects) {
            weigh(&mut weighted, z);
            let (by_column, by_level) = sums
                .as_mut_slice()
                .split_at_mut((effects + columns) * rows.cluster_count);
            let found = sums_by_group(rows.clusters, rows.cluster_count, &weighted, &others);
            by_column.copy_from_slice(found.as_slice());
            for row in 0..rows.strata.len().min(levels * weighted.len()) {
                by_level[level(row) * rows.cluster_count + rows.clusters[row] as usize] +=
                    weighted[row];
            }
        }
        let mut fixed = Matrix::zeros(columns + levels, columns + levels);
        let by_level = |values: &[f64]| match levels {
            0 => Vec::new(),
            1 => vec![lanes::sum(values)],
            _ => sums_by(values.iter().copied(), rows.strata, levels),
        };
        let sparsity = SparseColumns::of(rows.columns);
        for (j, column) in rows.columns.iter().enumerate() {
            weigh(&mut weighted, column);
            let product_with = sparsity.products(&weighted);
            let products = (j..columns).map(|k| product_with(k, &rows.columns[k]));
            for (k, product) in (j..).zip(products.chain(by_level(&weighted))) {
                (fixed[(j, k)], fixed[(k, j)]) = (product, product);
            }
        }
        for (k, total) in (columns..).zip(by_level(rows.weights)) {
            // A stratum without events has no level, and nothing depends on it.
            fixed[(k, k)] = if total > 0.0 { total } else { 1.0 };
        }
        Self { by_effect, fixed }
    }

    /// The sum of `parts`, each with the places of its fixed parameters among all `count`.
    pub fn joined<'a>(parts: impl Iterator<Item = (Self, &'a [usize])>, count: usize) -> Self {
        let (mut by_effect, mut fixed) = (Vec::new(), Matrix::zeros(count, count));
        for (part, places) in parts {
            let (effects, clusters) = (part.by_effect.len(), part.by_effect[0].nrows());
            by_effect.resize_with(effects, || Matrix::zeros(clusters, effects + count));
            for (sums, own) in by_effect.iter_mut().zip(&part.by_effect) {
                let columns = (0..effects).chain(places.iter().map(|place| effects + place));
                for (column, own) in columns.zip(own.column_iter()) {
                    sums.column_mut(column).axpy(1.0, &own, 1.0);
                }
            }
            for (&k, own) in places.iter().zip(part.fixed.column_iter()) {
                places
                    .iter()
                    .zip(&own)
                    .for_each(|(&j, own)| fixed[(j, k)] += own);
            }
        }
        Self { by_effect, fixed }
    }

    /// With the fixed parameters that are `known` taken out.
    pub fn without(&self, known: &[usize]) -> Self {
        let columns: Vec<_> = known.iter().map(|k| self.by_effect.len() + k).collect();
        let without = |sums: &Matrix| sums.clone().remove_columns_at(&columns);
        Self {
            by_effect: self.by_effect.iter().map(without).collect(),
            fixed: self
                .fixed
                .clone()
                .remove_rows_at(known)
                .remove_columns_at(known),
        }
    }

    /// (2): with the effects integrated out under Σ = `root`·`root`ᵀ, one column of it at a time.
    pub fn integrated(&self, root: &Matrix) -> Self {
        let (mut model, effects) = (self.clone(), self.by_effect.len());
        for loadings in root.column_iter() {
            let mut along = &model.by_effect[0] * loadings[0];
            for (sums, &loading) in model.by_effect.iter().zip(&loadings).skip(1) {
                lanes::add_scaled(along.as_mut_slice(), loading, sums.as_slice());
            }
            let scales = (along.columns(0, effects) * loadings).map(|own| 1.0 / (1.0 + own).sqrt());
            along
                .column_iter_mut()
                .for_each(|mut column| column.component_mul_assign(&scales));
            for (effect, sums) in model.by_effect.iter_mut().enumerate() {
                for (mut sum, other) in sums.column_iter_mut().zip(along.column_iter()) {
                    sum.zip_zip_apply(&other, &along.column(effect), |sum, a, b| *sum -= a * b);
                }
            }
            let with_fixed = along.remove_columns(0, effects);
            model.fixed -= cross_products(&with_fixed, &with_fixed);
        }
        model
    }

    /// (3) and (4), at Σ = `root`·`root`ᵀ.
    pub fn sensitivity(&self, pattern: &Pattern, root: &Matrix) -> Option<Sensitivity> {
        let (Self { by_effect, fixed }, entries) = (self.integrated(root), pattern.entries());
        let precisions = |(a, b): (usize, usize), (c, d): (usize, usize)| {
            lanes::dot(
                by_effect[a].column(b).as_slice(),
                by_effect[c].column(d).as_slice(),
            )
        };
        let information = Matrix::from_fn(entries.len(), entries.len(), |k, l| {
            let ((a, b), (c, d)) = (entries[k], entries[l]);
            copies((a, b)) * copies((c, d)) / 4.0
                * (precisions((a, c), (b, d)) + precisions((a, d), (b, c)))
        });
        let with_fixed = |sums: &Matrix| sums.columns(pattern.effects, fixed.ncols()).into_owned();
        let with_fixed: Vec<_> = by_effect.iter().map(with_fixed).collect();
        let fall = |&(a, b): &(usize, usize)| {
            cross_products(&with_fixed[a], &with_fixed[b]).symmetric_part() * copies((a, b))
        };
        Sensitivity::new(
            &fixed,
            &entries.iter().map(fall).collect::<Vec<_>>(),
            information,
        )
    }
}

/// Whether each of `count` groups, given by row, lies within one of the `others`.
pub(crate) fn lies_within(groups: &[u32], count: usize, others: &[u32]) -> bool {
    let mut homes = vec![None; count];
    let is_home =
        |(&group, &other): (&u32, &u32)| *homes[group as usize].get_or_insert(other) == other;
    groups.iter().zip(others).all(is_home)
}

/// The sums of `values` in each of `count` groups.
pub(crate) fn sums_by(values: impl Iterator<Item = f64>, groups: &[u32], count: usize) -> Vec<f64> {
    let mut sums = vec![0.0; count];
    groups
        .iter()
        .zip(values)
        .for_each(|(&group, value)| sums[group as usize] += value);
    sums
}

/// `values` less their weighted mean in each of `count` groups.
pub(crate) fn centred(values: &[f64], weights: &[f64], groups: &[u32], count: usize) -> Vec<f64> {
    let mut means = sums_by(
        values.iter().zip(weights).map(|(a, b)| a * b),
        groups,
        count,
    );
    for (mean, total) in means
        .iter_mut()
        .zip(sums_by(weights.iter().copied(), groups, count))
    {
        *mean /= total.max(f64::MIN_POSITIVE);
    }
    let centre = |(value, &group): (&f64, &u32)| value - means[group as usize];
    values.iter().zip(groups).map(centre).collect()
}

#[cfg(test)]
mod tests {
    use approx::assert_relative_eq;

    use super::*;
    use crate::numerics::stream::Stream;

    #[test]
    fn parts_with_their_own_columns_join_to_the_whole() {
        let mut stream = Stream::new(1);
        let mut column = || (0..20).map(|_| stream.uniform()).collect::<Vec<_>>();
        let [weights, z, x, mut first, mut second] = std::array::from_fn(|_| column());
        first[10..].fill(0.0);
        second[..10].fill(0.0);
        let clusters: Vec<u32> = (0..20).map(|row| row % 3).collect();
        let model = |rows: std::ops::Range<usize>, columns: &[&Vec<f64>]| {
            WorkingModel::new(&Rows {
                cluster_count: 3,
                clusters: &clusters[rows.clone()],
                weights: &weights[rows.clone()],
                effects: &[z[rows.clone()].into()],
                columns: &Vec::from_iter(columns.iter().map(|at| at[rows.clone()].into())),
                strata: &[],
            })
        };
        let parts = [model(0..10, &[&x, &first]), model(10..20, &[&x, &second])];
        let joined = WorkingModel::joined(parts.into_iter().zip([&[0, 1][..], &[0, 2]]), 3);
        let whole = model(0..20, &[&x, &first, &second]);
        assert!((joined.fixed - whole.fixed).amax() < 1e-14);
        assert!((&joined.by_effect[0] - &whole.by_effect[0]).amax() < 1e-14);
    }

    /// Against generalised least squares written out with one dense covariance of all rows.
    #[test]
    fn the_sensitivity_is_that_of_generalised_least_squares() {
        const ROWS: usize = 30;
        let mut stream = Stream::new(1);
        let mut column = || (0..ROWS).map(|_| stream.uniform()).collect::<Vec<_>>();
        let (weights, effects, columns) = (column(), [column(), column()], [column(), column()]);
        let clusters: Vec<u32> = (0..ROWS as u32).map(|row| row % 5).collect();
        let crossing: Vec<u32> = (0..ROWS as u32).map(|row| row % 2).collect();
        let root = Matrix::from_row_slice(2, 2, &[0.9, 0.0, -0.5, 1.2]);
        for (strata, levels) in [(&crossing, 2), (&clusters, 5)] {
            let x = Matrix::from_fn(ROWS, 2 + levels, |row, k| match columns.get(k) {
                Some(column) => column[row],
                None => f64::from(strata[row] as usize + 2 == k),
            });
            let covariance = |sigma: Matrix| {
                let z = |row: usize| Vector::from_fn(2, |k, _| effects[k][row]);
                let of_rows = Matrix::from_fn(ROWS, ROWS, |a, b| {
                    f64::from(a == b) / weights[a]
                        + f64::from(clusters[a] == clusters[b]) * z(a).dot(&(&sigma * z(b)))
                });
                x.tr_mul(&(of_rows.try_inverse().unwrap() * &x))
                    .try_inverse()
                    .unwrap()
            };
            let rows = Rows {
                cluster_count: 5,
                clusters: &clusters,
                weights: &weights,
                effects: &effects,
                columns: &columns,
                strata,
            };
            let pattern = Pattern::new(&[2]);
            let found = WorkingModel::new(&rows)
                .sensitivity(&pattern, &root)
                .unwrap();
            for (slope, (a, b)) in found.slopes.iter().zip(pattern.entries()) {
                let step = Matrix::from_fn(2, 2, |j, k| {
                    1e-5 * f64::from([(a, b), (b, a)].contains(&(j, k)))
                });
                let sigma = &root * root.transpose();
                let expected = (covariance(&sigma + &step) - covariance(sigma - step)) / 2e-5;
                for cell in [(0, 0), (0, 1), (1, 1)] {
                    assert_relative_eq!(slope[cell], expected[cell], epsilon = 1e-7);
                }
            }
        }
    }
}
