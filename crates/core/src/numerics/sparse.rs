//! Sparse positive definite systems, as LDL′ with a unit lower triangle L.
//!
//! Unknowns are eliminated in their own order. A matrix is a slice of values: the diagonal, then
//! the entries that [`Sparsity`] allows below it, column by column.

use std::ops::Range;

use super::lanes;
use crate::vectorised;

/// Where L may be other than 0.
#[derive(Clone, Debug, Default)]
pub struct Sparsity {
    /// By column: its first entry; then the number of entries.
    starts: Vec<usize>,
    /// By entry, increasing within a column.
    rows: Vec<u32>,
    /// By entry.
    columns: Vec<u32>,
    /// The columns that have entries.
    linked: Vec<u32>,
}

/// A factorised matrix.
#[derive(Debug)]
pub struct SparseFactor {
    /// D, then the entries of L.
    values: Vec<f64>,
    /// D to the power −½.
    scales: Vec<f64>,
}

impl Sparsity {
    /// For a matrix whose entries off the diagonal link these pairs. `None` if a factorisation would
    /// take more than `most_work` operations.
    pub fn new(
        size: usize,
        pairs: impl Iterator<Item = (u32, u32)>,
        most_work: usize,
    ) -> Option<Self> {
        let (mut sparsity, mut below, mut work) = (Self::default(), vec![Vec::new(); size], 0);
        for (a, b) in pairs.filter(|(a, b)| a != b) {
            below[a.min(b) as usize].push(a.max(b));
        }
        for column in 0..size {
            sparsity.starts.push(sparsity.rows.len());
            if below[column].is_empty() {
                continue;
            }
            let mut rows = std::mem::take(&mut below[column]);
            rows.sort_unstable();
            rows.dedup();
            work += rows.len() * rows.len();
            if work > most_work {
                return None;
            }
            // Eliminating a column links all its rows, and the first of them passes that on.
            below[rows[0] as usize].extend(&rows[1..]);
            sparsity.rows.extend(rows);
            sparsity.columns.resize(sparsity.rows.len(), column as u32);
            sparsity.linked.push(column as u32);
        }
        sparsity.starts.push(sparsity.rows.len());
        Some(sparsity)
    }

    /// The number of unknowns.
    pub fn size(&self) -> usize {
        self.starts.len() - 1
    }

    /// The values of a matrix of zeros.
    pub fn zeros(&self) -> Vec<f64> {
        vec![0.0; self.size() + self.rows.len()]
    }

    /// Where a matrix keeps its entry for one of the pairs, or one on its diagonal.
    pub fn position(&self, (a, b): (u32, u32)) -> usize {
        if a == b {
            return a as usize;
        }
        let entries = self.entries(a.min(b));
        self.size() + entries.start + self.rows[entries].partition_point(|&row| row < a.max(b))
    }

    fn entries(&self, column: u32) -> Range<usize> {
        self.starts[column as usize]..self.starts[column as usize + 1]
    }

    /// The entries among these unknowns, which are linked to no others: each one's index, and its
    /// row and column counted from the first of them.
    #[inline(always)]
    fn among(
        &self,
        unknowns: &Range<usize>,
    ) -> impl DoubleEndedIterator<Item = (usize, usize, usize)> {
        let (first, entries) = (
            unknowns.start,
            self.starts[unknowns.start]..self.starts[unknowns.end],
        );
        let places = self.rows[entries.clone()]
            .iter()
            .zip(&self.columns[entries.clone()]);
        entries.zip(places).map(move |(entry, (&row, &column))| {
            (entry, row as usize - first, column as usize - first)
        })
    }

    /// The rows of `later`, which follow `entry` in its column, are also in the column of that
    /// entry's row. Shows `visit` each run of them: its entries here, and its first one there.
    #[inline(always)]
    fn match_rows(
        &self,
        entry: usize,
        later: Range<usize>,
        mut visit: impl FnMut(Range<usize>, usize),
    ) {
        let mut there = self.entries(self.rows[entry]);
        if there.len() == later.len() {
            return visit(later, there.start);
        }
        // Crossed groupings fill most columns, and a full one needs no search.
        let (start, first) = (there.start, self.rows[entry] + 1);
        let is_full = self.rows[there.clone()].last() == Some(&(first + there.len() as u32 - 1));
        for here in later {
            let row = self.rows[here];
            there.start = match is_full {
                true => start + (row - first) as usize,
                false => {
                    there.start + self.rows[there.clone()].partition_point(|&other| other < row)
                }
            };
            visit(here..here + 1, there.start);
        }
    }

    /// Factorises the identity plus a positive semi-definite matrix.
    pub fn factorise_identity_plus(&self, mut values: Vec<f64>) -> SparseFactor {
        let (pivots, lower) = values.split_at_mut(self.size());
        let mut scales = vec![0.0; pivots.len()];
        vectorised!(_simd => {
            pivots.iter_mut().for_each(|pivot| *pivot += 1.0);
            for &column in &self.linked {
                let (entries, reciprocal) = (self.entries(column), 1.0 / pivots[column as usize]);
                let (done, rest) = lower.split_at_mut(entries.end);
                for entry in entries.clone() {
                    let factor = done[entry] * reciprocal;
                    pivots[self.rows[entry] as usize] -= factor * done[entry];
                    self.match_rows(entry, entry + 1..entries.end, #[inline(always)] |here, there| {
                        for (target, value) in rest[there - entries.end..].iter_mut().zip(&done[here]) {
                            *target -= factor * value;
                        }
                    });
                    done[entry] = factor;
                }
            }
            scales.iter_mut().zip(&*pivots).for_each(|(scale, pivot)| *scale = 1.0 / pivot.sqrt());
        });
        SparseFactor { values, scales }
    }

    /// Adds to a matrix its share of `left` × `right`′, a symmetric product. Their columns lie end
    /// to end, with a row for each of `unknowns`.
    pub fn add_product(
        &self,
        unknowns: &Range<usize>,
        [left, right]: [&[f64]; 2],
        values: &mut [f64],
    ) {
        let (diagonal, lower) = values.split_at_mut(self.size());
        let diagonal = &mut diagonal[unknowns.clone()];
        vectorised!(_simd => for (left, right) in left.chunks(unknowns.len()).zip(right.chunks(unknowns.len())) {
            for ((sum, a), b) in diagonal.iter_mut().zip(left).zip(right) {
                *sum += a * b;
            }
            for (entry, row, column) in self.among(unknowns) {
                lower[entry] += left[row] * right[column];
            }
        });
    }
}

impl SparseFactor {
    /// That of the matrix.
    pub fn log_determinant(&self) -> f64 {
        let mut logs = self.values[..self.scales.len()].to_vec();
        lanes::ln_in_place(&mut logs);
        lanes::sum(&logs)
    }

    /// Multiplies by C = D^−½ L⁻¹, for which C′C is the matrix's inverse. The columns lie end to
    /// end, with a row for each of `unknowns`, which are linked to no others.
    pub fn whiten(&self, sparsity: &Sparsity, unknowns: &Range<usize>, columns: &mut [f64]) {
        let (lower, scales) = (
            &self.values[self.scales.len()..],
            &self.scales[unknowns.clone()],
        );
        vectorised!(_simd => for values in columns.chunks_mut(unknowns.len()) {
            for (entry, row, column) in sparsity.among(unknowns) {
                values[row] -= lower[entry] * values[column];
            }
            values.iter_mut().zip(scales).for_each(|(value, scale)| *value *= scale);
        });
    }

    /// Multiplies by C′ in the same way.
    pub fn whiten_transposed(
        &self,
        sparsity: &Sparsity,
        unknowns: &Range<usize>,
        columns: &mut [f64],
    ) {
        let (lower, scales) = (
            &self.values[self.scales.len()..],
            &self.scales[unknowns.clone()],
        );
        vectorised!(_simd => for values in columns.chunks_mut(unknowns.len()) {
            values.iter_mut().zip(scales).for_each(|(value, scale)| *value *= scale);
            for (entry, row, column) in sparsity.among(unknowns).rev() {
                values[column] -= lower[entry] * values[row];
            }
        });
    }

    /// The entries of the inverse that the sparsity allows, by Takahashi's equations: the inverse
    /// times L is upper triangular, so each column follows from later ones.
    pub fn selected_inverse(&self, sparsity: &Sparsity) -> Vec<f64> {
        let (mut values, factors) = (sparsity.zeros(), &self.values[self.scales.len()..]);
        let (diagonal, lower) = values.split_at_mut(self.scales.len());
        vectorised!(_simd => {
            diagonal.iter_mut().zip(&self.values).for_each(|(entry, pivot)| *entry = 1.0 / pivot);
            for &column in sparsity.linked.iter().rev() {
                let entries = sparsity.entries(column);
                let (own, known) = lower.split_at_mut(entries.end);
                for entry in entries.clone() {
                    let mut sum = diagonal[sparsity.rows[entry] as usize] * factors[entry];
                    sparsity.match_rows(entry, entry + 1..entries.end, #[inline(always)] |here, there| {
                        let known = &known[there - entries.end..][..here.len()];
                        sum += match known {
                            [only] => only * factors[here.start],
                            run => lanes::dot(run, &factors[here.clone()]),
                        };
                        for (target, value) in own[here].iter_mut().zip(known) {
                            *target -= factors[entry] * value;
                        }
                    });
                    own[entry] -= sum;
                    diagonal[column as usize] -= factors[entry] * own[entry];
                }
            }
        });
        values
    }
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;

    use super::*;
    use crate::numerics::linalg::{Matrix, Vector};

    #[test]
    fn crossed_factors_agree_with_dense_algebra() {
        const SIZE: usize = 19;
        let pairs: Vec<(u32, u32)> = (0..30)
            .map(|row| (row % 12, 12 + row * row % 7))
            .chain([(13, 15)])
            .collect();
        let sparsity = Sparsity::new(SIZE, pairs.iter().copied(), 1000).unwrap();
        assert!(Sparsity::new(SIZE, pairs.iter().copied(), 10).is_none());
        let (mut values, mut dense) = (sparsity.zeros(), Matrix::identity(SIZE, SIZE));
        for &(a, b) in &pairs {
            let mut row = Vector::zeros(SIZE);
            (row[a as usize], row[b as usize]) = (1.0, libm::sin(f64::from(a * b + 1)));
            dense += &row * row.transpose();
            sparsity.add_product(&(0..SIZE), [row.as_slice(); 2], &mut values);
        }
        let factor = sparsity.factorise_identity_plus(values);
        assert_abs_diff_eq!(
            factor.log_determinant(),
            libm::log(dense.determinant()),
            epsilon = 1e-12
        );
        let (expected, mut solved) = (dense.try_inverse().unwrap(), Matrix::identity(SIZE, SIZE));
        factor.whiten(&sparsity, &(0..SIZE), solved.as_mut_slice());
        factor.whiten_transposed(&sparsity, &(0..SIZE), solved.as_mut_slice());
        assert!((solved - &expected).amax() < 1e-14);
        let selected = factor.selected_inverse(&sparsity);
        for (a, b) in pairs.iter().flat_map(|&(a, b)| [(a, b), (a, a), (b, b)]) {
            assert_abs_diff_eq!(
                selected[sparsity.position((a, b))],
                expected[(a as usize, b as usize)],
                epsilon = 1e-14
            );
        }
    }
}
