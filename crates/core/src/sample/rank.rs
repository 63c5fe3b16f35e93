//! Finding the columns that others determine.

use super::{SparseColumns, rows::any};
use crate::numerics::linalg::{Matrix, SINGULAR, cholesky_with_pivots};

/// The columns that the baselines and the columns before them determine, in order.
///
/// `strata` are the rows' codes and their number; with none, the columns have been centred.
pub(super) fn aliased(columns: &[Vec<f64>], strata: Option<(&[u32], usize)>) -> Vec<usize> {
    let Some((codes, count)) = strata else {
        return dependent(columns);
    };
    // Differences from one row of each stratum lose what its baseline absorbs, and leave most of
    // a factor's cells at 0.
    let mut anchors = vec![0; count];
    for (row, &code) in codes.iter().enumerate() {
        anchors[code as usize] = row;
    }
    let differences = |values: &Vec<f64>| -> Vec<f64> {
        let cells = values.iter().zip(codes);
        cells
            .map(|(value, &code)| value - values[anchors[code as usize]])
            .collect()
    };
    dependent(&columns.iter().map(differences).collect::<Vec<_>>())
}

/// The columns that are combinations of those before them: as in `coxph`, those whose pivot
/// vanishes in a Cholesky factorisation of the cross-products.
pub(super) fn dependent(columns: &[Vec<f64>]) -> Vec<usize> {
    let size = columns.len();
    if size < 2 {
        return Vec::from_iter(
            (0..size).filter(|&only| !any(&columns[only], |value| value != 0.0)),
        );
    }
    let (sparsity, mut lower) = (SparseColumns::of(columns), Matrix::zeros(size, size));
    for (j, column) in columns.iter().enumerate() {
        let product = sparsity.products(column);
        (0..=j).for_each(|k| lower[(j, k)] = product(k, &columns[k]));
    }
    let mut found = Vec::new();
    cholesky_with_pivots(&lower, |k, pivot| {
        let is_dependent = pivot <= SINGULAR * lower[(k, k)];
        found.extend(is_dependent.then_some(k));
        // An infinite pivot leaves the later columns as if this one were not there.
        Some(if is_dependent { f64::INFINITY } else { pivot })
    });
    found
}
