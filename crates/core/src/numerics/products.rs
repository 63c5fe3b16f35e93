//! Products of dense matrices, summed in registers a band of rows at a time.

use super::{
    lanes::{LANES, Lanes, Simd, fma, load, splat, store, total},
    linalg::{Matrix, column},
};
use crate::vectorised;

/// The columns of a product that are summed together, so that each load serves them all.
const TILE: usize = 4;

/// Adds to `sums` the `count` columns that `term` gives, in order, each times its factor. A column
/// may be longer than `sums`. The bits are those of a plain loop.
#[inline(always)]
pub fn add_combination<'a, S: Simd>(
    simd: S,
    sums: &mut [f64],
    count: usize,
    term: impl Fn(usize) -> (f64, &'a [f64]),
) {
    match sums.len() / LANES {
        0 => {
            for (factor, column) in (0..count).map(term) {
                sums.iter_mut()
                    .zip(column)
                    .for_each(|(sum, value)| *sum += factor * value);
            }
        }
        1 => add_in_bands::<S, 1>(simd, sums, count, &term),
        2 | 3 => add_in_bands::<S, 2>(simd, sums, count, &term),
        _ => add_in_bands::<S, 4>(simd, sums, count, &term),
    }
}

#[inline(always)]
fn add_in_bands<'a, S: Simd, const WIDTH: usize>(
    simd: S,
    sums: &mut [f64],
    count: usize,
    term: &impl Fn(usize) -> (f64, &'a [f64]),
) {
    // The last band overlaps the one before, so it starts from a copy of its sums.
    let (band, last) = (WIDTH * LANES, sums.len() - WIDTH * LANES);
    let before = load_band::<S, WIDTH>(simd, &sums[last..]);
    for top in (0..last).step_by(band).chain([last]) {
        let mut totals = if top == last {
            before
        } else {
            load_band(simd, &sums[top..])
        };
        for k in 0..count {
            let (factor, column) = term(k);
            let values = load_band::<S, WIDTH>(simd, &column[top..]);
            for part in 0..WIDTH {
                totals[part] += values[part] * factor;
            }
        }
        for (part, total) in totals.into_iter().enumerate() {
            store(total, sums, top + part * LANES);
        }
    }
}

#[inline(always)]
fn load_band<S: Simd, const WIDTH: usize>(simd: S, values: &[f64]) -> [Lanes<S>; WIDTH] {
    let (values, mut band) = (&values[..WIDTH * LANES], [splat(simd, 0.0); WIDTH]);
    for (part, lanes) in band.iter_mut().enumerate() {
        *lanes = load(simd, values, part * LANES);
    }
    band
}

/// `matrix`′ × `matrix`. Only its lower triangle is sure to be filled.
pub fn column_products(matrix: &Matrix) -> Matrix {
    let (rows, size) = matrix.shape();
    let mut products = Matrix::zeros(size, size);
    vectorised!(simd => for top in (0..size).step_by(TILE) {
        for first in (0..=top).step_by(TILE) {
            // A tile that passes the edge repeats the last column.
            let [down, across] = [top, first].map(|start| -> [usize; TILE] {
                std::array::from_fn(|next| (start + next).min(size - 1))
            });
            let [left, right] = [down, across].map(|tile| tile.map(|k| column(matrix, k)));
            let mut sums = [[splat(simd, 0.0); TILE]; TILE];
            let whole = rows / LANES * LANES;
            for at in (0..whole).step_by(LANES) {
                for j in 0..TILE {
                    for k in 0..TILE {
                        sums[j][k] = fma(load(simd, left[j], at), load(simd, right[k], at), sums[j][k]);
                    }
                }
            }
            let mut totals = [[0.0; TILE]; TILE];
            for j in 0..TILE {
                for k in 0..TILE {
                    totals[j][k] = total(sums[j][k]);
                }
            }
            for at in whole..rows {
                for j in 0..TILE {
                    for k in 0..TILE {
                        totals[j][k] += left[j][at] * right[k][at];
                    }
                }
            }
            for j in 0..TILE {
                for k in 0..TILE {
                    products[(down[j], across[k])] = totals[j][k];
                }
            }
        }
    });
    products
}

/// By group and column: the sum over the group's rows of the weight times the column. `groups` has
/// each row's, below `count`. The bits are those of a plain loop.
pub fn sums_by_group(groups: &[u32], count: usize, weights: &[f64], columns: &[&[f64]]) -> Matrix {
    let (mut by_group, mut sums) = (
        Matrix::zeros(count, columns.len()),
        vec![[0.0; TILE]; count],
    );
    for (number, tile) in columns.chunks(TILE).enumerate() {
        let values: [_; TILE] = std::array::from_fn(|k| &tile[k % tile.len()][..weights.len()]);
        for (row, (weight, &group)) in weights.iter().zip(groups).enumerate() {
            let sums = &mut sums[group as usize];
            *sums = std::array::from_fn(|k| sums[k] + weight * values[k][row]);
        }
        for (group, sums) in sums.iter_mut().enumerate() {
            for (k, &sum) in (number * TILE..).zip(&std::mem::take(sums)[..tile.len()]) {
                by_group[(group, k)] = sum;
            }
        }
    }
    by_group
}

/// `left` × `right`′. If that is `symmetric`, only its lower triangle is sure to be filled.
pub fn times_transposed(left: &Matrix, right: &Matrix, symmetric: bool) -> Matrix {
    let mut product = Matrix::zeros(left.nrows(), right.nrows());
    vectorised!(simd => match left.nrows() / LANES {
        bands if bands == 0 || right.nrows() < TILE => product = left * right.transpose(),
        1 => multiply_in_tiles::<_, 1>(simd, [left, right], symmetric, &mut product),
        _ => multiply_in_tiles::<_, 2>(simd, [left, right], symmetric, &mut product),
    });
    product
}

/// The last band of rows, and the last tile of columns, overlap the ones before.
#[inline(always)]
fn multiply_in_tiles<S: Simd, const WIDTH: usize>(
    simd: S,
    [left, right]: [&Matrix; 2],
    symmetric: bool,
    product: &mut Matrix,
) {
    let ((rows, columns), band) = (product.shape(), WIDTH * LANES);
    for top in (0..rows).step_by(band).map(|top| top.min(rows - band)) {
        let needed = if symmetric { top + band } else { columns };
        for first in (0..needed)
            .step_by(TILE)
            .map(|first| first.min(columns - TILE))
        {
            let mut sums = [[splat(simd, 0.0); WIDTH]; TILE];
            for (values, factors) in left
                .as_slice()
                .chunks_exact(rows)
                .zip(right.as_slice().chunks_exact(columns))
            {
                let (values, factors) = (
                    load_band::<S, WIDTH>(simd, &values[top..]),
                    &factors[first..first + TILE],
                );
                for column in 0..TILE {
                    for part in 0..WIDTH {
                        sums[column][part] = fma(
                            values[part],
                            splat(simd, factors[column]),
                            sums[column][part],
                        );
                    }
                }
            }
            for (column, sums) in (first..).zip(sums) {
                for (part, sum) in sums.into_iter().enumerate() {
                    store(
                        sum,
                        product.as_mut_slice(),
                        column * rows + top + part * LANES,
                    );
                }
            }
        }
    }
}
