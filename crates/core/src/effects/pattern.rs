//! Which entries of the effects' covariance Σ a formula leaves free.

use crate::numerics::linalg::{Matrix, Vector};

/// How often an entry stands in Σ.
pub(crate) fn copies((row, column): (usize, usize)) -> f64 {
    if row == column { 1.0 } else { 2.0 }
}

/// A block-diagonal pattern.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Pattern {
    /// The number of effects, which are the rows of Σ.
    pub effects: usize,
    /// The effects that are correlated with each other. Those in no block have no variance.
    pub blocks: Vec<Vec<usize>>,
}

impl Pattern {
    /// Consecutive blocks of these sizes.
    pub fn new(sizes: &[usize]) -> Self {
        let mut effects = 0..;
        let block = |&size: &usize| effects.by_ref().take(size).collect();
        Self {
            effects: sizes.iter().sum(),
            blocks: sizes.iter().map(block).collect(),
        }
    }

    /// The same covariances, except that `effect` has no variance.
    pub fn without(&self, effect: usize) -> Self {
        let mut smaller = self.clone();
        for block in &mut smaller.blocks {
            block.retain(|&other| other != effect);
        }
        smaller.blocks.retain(|block| !block.is_empty());
        smaller
    }

    /// How many parameters go when `effect` has no variance.
    pub fn block_size(&self, effect: usize) -> usize {
        let block = self.blocks.iter().find(|block| block.contains(&effect));
        block.map_or(0, Vec::len)
    }

    /// The row and column of each free entry, as they are reported: variances, then covariances.
    pub fn entries(&self) -> Vec<(usize, usize)> {
        let mut entries: Vec<_> = self.blocks.iter().flatten().map(|&a| (a, a)).collect();
        for block in &self.blocks {
            for (place, &a) in block.iter().enumerate() {
                entries.extend(block[place + 1..].iter().map(|&b| (a, b)));
            }
        }
        entries
    }

    /// Σ, from its free entries.
    pub fn matrix(&self, values: &Vector) -> Matrix {
        let mut matrix = Matrix::zeros(self.effects, self.effects);
        for ((row, column), &value) in self.entries().into_iter().zip(values) {
            (matrix[(row, column)], matrix[(column, row)]) = (value, value);
        }
        matrix
    }

    /// The free entries of Σ.
    pub fn values(&self, matrix: &Matrix) -> Vector {
        let entries = self.entries();
        Vector::from_fn(entries.len(), |k, _| matrix[entries[k]])
    }

    /// The derivatives by each free entry, in columns, from the `change` over steps in them. A step
    /// raises an effect's variance by its `size`.
    pub fn differences(
        &self,
        size: impl Fn(usize) -> f64,
        change: impl FnMut(&Vector) -> Option<Vector>,
    ) -> Option<Matrix> {
        // A covariance moves with its two variances, so that Σ stays positive definite.
        let step = |(row, column): (usize, usize)| {
            let mut direction = Matrix::zeros(self.effects, 1);
            (direction[row], direction[column]) = (size(row).sqrt(), size(column).sqrt());
            self.values(&(&direction * direction.transpose()))
        };
        let steps: Vec<_> = self.entries().into_iter().map(step).collect();
        let changes: Vec<_> = steps.iter().map(change).collect::<Option<_>>()?;
        Some(Matrix::from_columns(&changes) * Matrix::from_columns(&steps).lu().try_inverse()?)
    }

    /// The gradient in the free entries, from the symmetric one in each entry of Σ.
    pub fn gradient(&self, by_entry: &Matrix) -> Vector {
        let entries = self.entries();
        Vector::from_fn(entries.len(), |k, _| {
            copies(entries[k]) * by_entry[entries[k]]
        })
    }
}
