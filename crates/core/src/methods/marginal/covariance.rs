//! The covariance Σ of the random effects, as L·Lᵀ with L triangular in blocks.
//!
//! The entries of L are free of constraints, and a singular Σ is an ordinary point among them.

use std::ops::Range;

use crate::{
    effects::{Pattern, PrecisionSums},
    numerics::linalg::{Matrix, Vector, inverse},
};

/// A block gets a basis of its own if the other effects explain all but this share of one's sum of
/// squares, as an intercept does for a calendar year.
const COLLINEAR: f64 = 0.1;

/// L = T·L̃, where the entries of L̃ are the parameters. The triangular basis T keeps them all near
/// 1, however the effects' covariates are coded; usually it is the identity.
#[derive(Clone, Debug, Default)]
pub(super) struct Covariance {
    pub pattern: Pattern,
    /// The mean of z·zᵀ.
    products: Matrix,
    /// T.
    pub basis: Matrix,
    /// Each parameter's row and column in L̃.
    pub entries: Vec<(usize, usize)>,
    /// For each column of L, the parameter on its diagonal.
    pub pivots: Vec<usize>,
}

impl Covariance {
    pub fn new(pattern: Pattern, products: Matrix) -> Self {
        let mut basis = Matrix::identity(pattern.effects, pattern.effects);
        let (mut entries, mut pivots) = (Vec::new(), Vec::new());
        for block in &pattern.blocks {
            let inverted = inverse(&products.select_rows(block).select_columns(block));
            let collinear = inverted.filter(|inverse| inverse.diagonal().max() * COLLINEAR > 1.0);
            if let Some(root) = collinear.and_then(Matrix::cholesky) {
                for (at, &entry) in root.l().iter().enumerate() {
                    basis[(block[at % block.len()], block[at / block.len()])] = entry;
                }
            }
            for first in 0..block.len() {
                let column = pivots.len();
                pivots.push(entries.len());
                entries.extend(block[first..].iter().map(|&effect| (effect, column)));
            }
        }
        Self {
            pattern,
            products,
            basis,
            entries,
            pivots,
        }
    }

    /// The same covariances, except that `effect` has no variance.
    pub fn without(&self, effect: usize) -> Self {
        Self::new(self.pattern.without(effect), self.products.clone())
    }

    /// The covariances of L̃·L̃ᵀ, which have the same parameters.
    pub fn plain(&self) -> Self {
        let effects = self.pattern.effects;
        Self::new(self.pattern.clone(), Matrix::identity(effects, effects))
    }

    /// The blocks among these `effects`, which are numbered anew.
    pub fn of_effects(&self, effects: &Range<usize>) -> Self {
        let blocks = self
            .pattern
            .blocks
            .iter()
            .filter(|block| effects.contains(&block[0]));
        let renumbered =
            |block: &Vec<usize>| block.iter().map(|effect| effect - effects.start).collect();
        let pattern = Pattern {
            effects: effects.len(),
            blocks: blocks.map(renumbered).collect(),
        };
        Self::new(
            pattern,
            self.products
                .view_range(effects.clone(), effects.clone())
                .into_owned(),
        )
    }

    /// Whether T is not the identity.
    pub fn is_rebased(&self) -> bool {
        !self.basis.is_identity(0.0)
    }

    /// The variance that `effect` has when L̃ is the identity.
    pub fn unit_variance(&self, effect: usize) -> f64 {
        self.basis.row(effect).norm_squared()
    }

    /// The sums of `effect`, roughly, from those of the columns of T.
    pub fn precision_sums(&self, in_basis: &[PrecisionSums], effect: usize) -> PrecisionSums {
        let (sums, unit) = (
            in_basis[self.basis.row(effect).transpose().iamax()],
            self.unit_variance(effect),
        );
        PrecisionSums {
            squares: sums.squares / (unit * unit),
            cubes: sums.cubes / (unit * unit * unit),
        }
    }

    /// The same covariances, with the returned parameter in proportion to the standard deviation of
    /// `effect`.
    pub fn led_by(&self, effect: usize) -> (Self, usize) {
        let mut pattern = self.pattern.clone();
        for block in &mut pattern.blocks {
            block.sort_by_key(|&other| other != effect);
        }
        let led = Self::new(pattern, self.products.clone());
        let before = led.entries.iter().take_while(|entry| entry.0 != effect);
        let parameter = before.count();
        (led, parameter)
    }

    /// L, which has one column for each independent standard normal behind the effects.
    pub fn factor(&self, parameters: &[f64]) -> Matrix {
        &self.basis * self.working_factor(parameters)
    }

    /// L̃.
    pub fn working_factor(&self, parameters: &[f64]) -> Matrix {
        let mut factor = Matrix::zeros(self.pattern.effects, self.pivots.len());
        self.entries
            .iter()
            .zip(parameters)
            .for_each(|(&entry, &value)| factor[entry] = value);
        factor
    }

    /// Σ.
    pub fn matrix(&self, parameters: &[f64]) -> Matrix {
        let factor = self.factor(parameters);
        &factor * factor.transpose()
    }

    /// The parameters of the blocks of `matrix`, with the pivot of each effect at least
    /// `least(effect)`, which is positive.
    pub fn parameters(&self, matrix: &Matrix, least: impl Fn(usize) -> f64) -> Vec<f64> {
        let mut factor = Matrix::zeros(self.pattern.effects, self.pivots.len());
        let inverse = self.basis.clone().try_inverse().expect("T is triangular");
        let matrix = &inverse * matrix * inverse.transpose();
        let solve = |&(effect, column): &(usize, usize)| {
            let leader = self.entries[self.pivots[column]].0;
            let explained: f64 = (0..column)
                .map(|k| factor[(effect, k)] * factor[(leader, k)])
                .sum();
            let rest = matrix[(effect, leader)] - explained;
            factor[(effect, column)] = if effect == leader {
                rest.max(0.0).sqrt().max(least(effect))
            } else {
                rest / factor[(leader, column)]
            };
            factor[(effect, column)]
        };
        self.entries.iter().map(solve).collect()
    }

    /// The last pivot of each block, which moves one variance and nothing else.
    pub fn last_pivots(&self) -> impl Iterator<Item = usize> {
        self.pattern.blocks.iter().scan(0, |columns, block| {
            *columns += block.len();
            Some(self.pivots[*columns - 1])
        })
    }

    /// The derivatives of Σ's entries, in columns, by the parameters.
    pub fn slopes(&self, parameters: &[f64]) -> Matrix {
        let (factor, entries) = (self.factor(parameters), self.pattern.entries());
        Matrix::from_fn(self.entries.len(), entries.len(), |parameter, entry| {
            let ((row, column), (a, b)) = (self.entries[parameter], entries[entry]);
            self.basis[(a, row)] * factor[(b, column)] + self.basis[(b, row)] * factor[(a, column)]
        })
    }

    /// The second derivatives, by the parameters, of the sum of Σ's entries times `weights`.
    pub fn curvature(&self, weights: &Vector) -> Matrix {
        let mut by_rows = Matrix::zeros(self.pattern.effects, self.pattern.effects);
        for ((a, b), weight) in self.pattern.entries().into_iter().zip(weights) {
            by_rows[(a, b)] += weight;
            by_rows[(b, a)] += weight;
        }
        let by_rows = self.basis.tr_mul(&by_rows) * &self.basis;
        Matrix::from_fn(self.entries.len(), self.entries.len(), |j, k| {
            let ((a, first), (b, second)) = (self.entries[j], self.entries[k]);
            f64::from(first == second) * by_rows[(a, b)]
        })
    }
}
