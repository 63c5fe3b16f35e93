//! Small matrices, eight at a time: one to a lane.

use std::ops::{Index, IndexMut};

use crate::numerics::{
    lanes::{self, Lanes, Select, Simd, SimdBase, SimdFloat, splat},
    linalg::Matrix,
};

/// Compiles `body` for the instructions of `simd`, without inlining it into the caller.
macro_rules! kernel {
    ($simd:expr, $body:block) => {
        $simd.vectorize(
            #[inline(always)]
            || $body,
        )
    };
}
pub(super) use kernel;

/// Stored by rows. An operation reshapes the table it writes to, and keeps its memory.
pub(super) struct Table<S: Simd> {
    pub rows: usize,
    pub width: usize,
    cells: Vec<Lanes<S>>,
    simd: S,
}

impl<S: Simd> Index<(usize, usize)> for Table<S> {
    type Output = Lanes<S>;

    #[inline(always)]
    fn index(&self, (row, column): (usize, usize)) -> &Lanes<S> {
        &self.cells[row * self.width + column]
    }
}

impl<S: Simd> IndexMut<(usize, usize)> for Table<S> {
    #[inline(always)]
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut Lanes<S> {
        &mut self.cells[row * self.width + column]
    }
}

#[inline(always)]
pub(super) fn dot<S: Simd>(simd: S, left: &[Lanes<S>], right: &[Lanes<S>]) -> Lanes<S> {
    let ((left, left_rest), (right, right_rest)) = (left.as_chunks::<2>(), right.as_chunks::<2>());
    let (mut even, mut odd) = (splat(simd, 0.0), splat(simd, 0.0));
    for (a, b) in left.iter().zip(right) {
        even += a[0] * b[0];
        odd += a[1] * b[1];
    }
    if let ([a], [b]) = (left_rest, right_rest) {
        even += *a * *b;
    }
    even + odd
}

#[inline(always)]
pub(super) fn multiply<S: Simd>(products: &mut [Lanes<S>], left: &[Lanes<S>], right: &[Lanes<S>]) {
    for ((product, a), b) in products.iter_mut().zip(left).zip(right) {
        *product = *a * *b;
    }
}

/// A loop of its own, as a longer one leaves too few registers to overlap the exponentials.
#[inline(always)]
pub(super) fn exponentiate<S: Simd>(cells: &mut [Lanes<S>]) {
    let (pairs, rest) = cells.as_chunks_mut::<2>();
    for pair in pairs {
        *pair = lanes::exp_each(*pair);
    }
    if let [cell] = rest {
        *cell = lanes::exp(*cell);
    }
}

impl<S: Simd> Table<S> {
    pub fn new(simd: S) -> Self {
        Self {
            rows: 0,
            width: 0,
            cells: Vec::new(),
            simd,
        }
    }

    /// Tables for intermediate results, which each function names as it uses them.
    pub fn spares<const N: usize>(simd: S) -> [Self; N] {
        std::array::from_fn(|_| Self::new(simd))
    }

    /// Sets the shape, leaving arbitrary values.
    #[inline(always)]
    pub fn reshape(&mut self, rows: usize, width: usize) {
        (self.rows, self.width) = (rows, width);
        if self.cells.len() < rows * width {
            self.grow();
        }
    }

    #[cold]
    fn grow(&mut self) {
        self.cells
            .resize(self.rows * self.width, splat(self.simd, 0.0));
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[Lanes<S>] {
        &self.cells[row * self.width..][..self.width]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [Lanes<S>] {
        &mut self.cells[row * self.width..][..self.width]
    }

    #[inline(always)]
    pub fn cells(&self) -> &[Lanes<S>] {
        &self.cells[..self.rows * self.width]
    }

    #[inline(always)]
    pub fn cells_mut(&mut self) -> &mut [Lanes<S>] {
        &mut self.cells[..self.rows * self.width]
    }

    /// Fills a row from consecutive values.
    #[inline(always)]
    pub fn load_row(&mut self, row: usize, values: &[f64]) {
        let simd = self.simd;
        for (cell, chunk) in self
            .row_mut(row)
            .iter_mut()
            .zip(values.chunks_exact(lanes::LANES))
        {
            *cell = lanes::load(simd, chunk, 0);
        }
    }

    /// Takes this shape, and all its cells from consecutive values.
    #[inline(always)]
    pub fn load(&mut self, rows: usize, width: usize, values: &[f64]) {
        self.reshape(1, rows * width);
        self.load_row(0, values);
        self.reshape(rows, width);
    }

    /// The same matrix in every lane.
    pub fn repeat(&mut self, matrix: &Matrix) {
        let simd = self.simd;
        self.reshape(matrix.nrows(), matrix.ncols());
        for (cell, &value) in self.cells_mut().iter_mut().zip(&matrix.transpose()) {
            *cell = splat(simd, value);
        }
    }

    #[inline(always)]
    pub fn zeros(&mut self, rows: usize, width: usize) {
        let zero = splat(self.simd, 0.0);
        self.reshape(rows, width);
        self.cells_mut().fill(zero);
    }

    /// Adds `factor` times `other`.
    #[inline(always)]
    pub fn add(&mut self, factor: Lanes<S>, other: &Self) {
        for (cell, &term) in self.cells_mut().iter_mut().zip(other.cells()) {
            *cell += factor * term;
        }
    }

    /// Becomes one column of `table`.
    #[inline(always)]
    pub fn take_column(&mut self, table: &Self, column: usize) {
        self.reshape(table.rows, 1);
        (0..table.rows).for_each(|row| self[(row, 0)] = table[(row, column)]);
    }

    #[inline(always)]
    pub fn set_column(&mut self, column: usize, values: &Self) {
        (0..self.rows).for_each(|row| self[(row, column)] = values[(row, 0)]);
    }

    /// The inverse of [`load`](Self::load).
    #[inline(always)]
    pub fn store(&self, values: &mut [f64]) {
        for (index, &cell) in self.cells().iter().enumerate() {
            lanes::store(cell, values, index * lanes::LANES);
        }
    }

    #[inline(never)]
    pub fn exp(&mut self) {
        kernel!(self.simd, { exponentiate(self.cells_mut()) });
    }

    /// Takes the exponential of each cell less the highest, which it returns.
    #[inline(always)]
    pub fn exp_below_highest(&mut self) -> Lanes<S> {
        let mut highest = splat(self.simd, f64::NEG_INFINITY);
        for &cell in self.cells() {
            highest = cell.simd_gt(highest).select(cell, highest);
        }
        for cell in self.cells_mut() {
            *cell -= highest;
        }
        self.exp();
        highest
    }

    #[inline(never)]
    pub fn ln(&mut self) {
        kernel!(self.simd, {
            let (pairs, rest) = self.cells_mut().as_chunks_mut::<2>();
            for pair in pairs {
                *pair = lanes::ln_each(*pair);
            }
            if let [cell] = rest {
                *cell = lanes::ln(*cell);
            }
        });
    }

    /// `left · right`.
    #[inline(always)]
    pub fn product(&mut self, left: &Self, right: &Self) {
        self.combine_rows(left.rows, left, (left.width, 1), right);
    }

    /// `leftᵀ · right`.
    #[inline(always)]
    pub fn transposed_product(&mut self, left: &Self, right: &Self) {
        self.combine_rows(left.width, left, (1, left.width), right);
    }

    /// Takes the rows of `right` in twos, which halves the writes.
    #[inline(never)]
    fn combine_rows(&mut self, rows: usize, left: &Self, strides: (usize, usize), right: &Self) {
        kernel!(self.simd, {
            self.reshape(rows, right.width);
            let start = 2 - right.rows % 2;
            for row in 0..rows {
                let (sums, factors) = (self.row_mut(row), &left.cells[row * strides.0..]);
                let first = factors[0];
                if start == 1 {
                    for (sum, a) in sums.iter_mut().zip(right.row(0)) {
                        *sum = first * *a;
                    }
                } else {
                    let second = factors[strides.1];
                    for ((sum, a), b) in sums.iter_mut().zip(right.row(0)).zip(right.row(1)) {
                        *sum = first * *a + second * *b;
                    }
                }
                let mut k = start;
                while k < right.rows {
                    let (first, second) = (factors[k * strides.1], factors[(k + 1) * strides.1]);
                    for ((sum, a), b) in sums.iter_mut().zip(right.row(k)).zip(right.row(k + 1)) {
                        *sum += first * *a + second * *b;
                    }
                    k += 2;
                }
            }
        });
    }

    /// `left · rightᵀ`. Takes the rows of both in twos, which halves the reads.
    #[inline(never)]
    pub fn inner(&mut self, left: &Self, right: &Self) {
        kernel!(self.simd, {
            self.reshape(left.rows, right.rows);
            let (rows, columns) = (left.rows & !1, right.rows & !1);
            for row in (0..rows).step_by(2) {
                for column in (0..columns).step_by(2) {
                    let mut sums = [splat(self.simd, 0.0); 4];
                    let lefts = left.row(row).iter().zip(left.row(row + 1));
                    for ((&a, &b), (&c, &d)) in
                        lefts.zip(right.row(column).iter().zip(right.row(column + 1)))
                    {
                        sums = [
                            sums[0] + a * c,
                            sums[1] + a * d,
                            sums[2] + b * c,
                            sums[3] + b * d,
                        ];
                    }
                    [
                        self[(row, column)],
                        self[(row, column + 1)],
                        self[(row + 1, column)],
                        self[(row + 1, column + 1)],
                    ] = sums;
                }
            }
            for row in 0..left.rows {
                for column in (if row < rows { columns } else { 0 })..right.rows {
                    self[(row, column)] = dot(self.simd, left.row(row), right.row(column));
                }
            }
        });
    }

    /// `table`, each column times its weight.
    #[inline(always)]
    pub fn weighted(&mut self, table: &Self, weights: &[Lanes<S>]) {
        self.reshape(table.rows, table.width);
        for row in 0..table.rows {
            multiply(self.row_mut(row), table.row(row), weights);
        }
    }

    /// C⁻¹, where C is the lower Cholesky factor of the identity plus `matrix`, which it overwrites.
    #[inline(never)]
    pub fn whitener(&mut self, matrix: &mut Self) {
        kernel!(self.simd, {
            let size = matrix.rows;
            self.reshape(size, size);
            for row in 0..size {
                let mut pivot = matrix[(row, row)] + 1.0;
                for column in 0..row {
                    let mut entry = matrix[(row, column)];
                    for k in 0..column {
                        entry -= matrix[(row, k)] * matrix[(column, k)];
                    }
                    entry *= self[(column, column)];
                    matrix[(row, column)] = entry;
                    pivot -= entry * entry;
                }
                let reciprocal = splat(self.simd, 1.0) / pivot.sqrt();
                self[(row, row)] = reciprocal;
                for column in 0..row {
                    let mut entry = splat(self.simd, 0.0);
                    for k in column..row {
                        entry -= matrix[(row, k)] * self[(k, column)];
                    }
                    self[(row, column)] = entry * reciprocal;
                    self[(column, row)] = splat(self.simd, 0.0);
                }
            }
        });
    }
}
