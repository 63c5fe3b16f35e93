//! Products with columns that mostly hold one value, as those of a factor do.

use crate::numerics::lanes::{self, LANES};

/// With fewer columns, looking for such ones costs more than it saves.
const LEAST_COLUMNS: usize = 24;

#[derive(Debug)]
struct SparseColumn {
    usual: f64,
    /// Each other row, and how far it is from the usual value.
    entries: Vec<(usize, f64)>,
}

impl SparseColumn {
    /// `None` if so many rows are unusual that a vectorised product is faster.
    fn new(values: &[f64]) -> Option<Self> {
        values.first()?;
        // Not evenly spaced, since levels may take turns.
        let mut five = [0, 1, 2, 3, 4].map(|k| values[(values.len() * k / 5 + k) % values.len()]);
        five.sort_by(f64::total_cmp);
        let (usual, most) = (five[2], values.len() / LANES);
        let unusual = values.iter().enumerate().filter(|at| *at.1 != usual);
        let entries = unusual.map(|(row, value)| (row, value - usual));
        let entries = Vec::from_iter(entries.take(most + 1));
        (entries.len() <= most).then_some(Self { usual, entries })
    }
}

/// Which of some columns are sparse.
#[derive(Debug, Default)]
pub(crate) struct SparseColumns(Vec<Option<SparseColumn>>);

impl SparseColumns {
    pub fn of(columns: &[Vec<f64>]) -> Self {
        let wide = columns.iter().filter(|_| columns.len() >= LEAST_COLUMNS);
        Self(wide.map(|values| SparseColumn::new(values)).collect())
    }

    /// Gives the product of `values` with a column, from its position and its cells. Any position
    /// past those that were looked at is dense.
    pub fn products(&self, values: &[f64]) -> impl Fn(usize, &[f64]) -> f64 {
        let total = if self.0.is_empty() {
            0.0
        } else {
            lanes::sum(values)
        };
        move |position, column| match self.0.get(position) {
            Some(Some(SparseColumn { usual, entries })) => {
                let parts = entries.iter().map(|&(row, excess)| excess * values[row]);
                usual * total + parts.sum::<f64>()
            }
            _ => lanes::dot(values, column),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn products_are_those_of_a_plain_loop() {
        let rows = || (0..300).map(f64::from);
        let level = |level| {
            rows()
                .map(|row| f64::from(row % 30.0 == level) - 0.1)
                .collect()
        };
        let mut columns: Vec<Vec<f64>> = rows().take(30).map(level).collect();
        columns.push(rows().map(libm::cos).collect());
        let (sparsity, values) = (
            SparseColumns::of(&columns),
            Vec::from_iter(rows().map(libm::sin)),
        );
        assert_eq!(sparsity.0.iter().flatten().count(), 30);
        for (position, column) in columns.iter().enumerate() {
            let expected: f64 = column.iter().zip(&values).map(|(a, b)| a * b).sum();
            assert!((sparsity.products(&values)(position, column) - expected).abs() < 1e-12);
        }
    }
}
