//! Arithmetic on whole columns, with the processor's widest instructions.
//!
//! Pass `move` closures: a loop that reads a constant through a reference is not vectorised.

use std::iter::zip;

use survmc_core::{numerics::lanes, vectorised};

/// Replaces each value by `function` of it.
pub(crate) fn apply(values: &mut [f64], function: impl Fn(f64) -> f64) {
    vectorised!(_simd => {
        let function = function;
        for value in values {
            *value = function(*value);
        }
    });
}

/// Replaces each value by `function` of it and of the other in its row.
pub(crate) fn combine(values: &mut [f64], others: &[f64], function: impl Fn(f64, f64) -> f64) {
    vectorised!(_simd => {
        let function = function;
        for (value, &other) in zip(values, others) {
            *value = function(*value, other);
        }
    });
}

/// Replaces each value by `function` of it and of the two others in its row.
pub(crate) fn combine_two(
    values: &mut [f64],
    [firsts, seconds]: [&[f64]; 2],
    function: impl Fn(f64, f64, f64) -> f64,
) {
    vectorised!(_simd => {
        let function = function;
        for (value, (&first, &second)) in zip(values, zip(firsts, seconds)) {
            *value = function(*value, first, second);
        }
    });
}

/// `sums += weight · values`, at no cost for the many weights that are 0.
pub(crate) fn add_multiple(sums: &mut [f64], weight: f64, values: &[f64]) {
    if weight != 0.0 {
        lanes::add_scaled(sums, weight, &values[..sums.len()]);
    }
}

/// The mean of `term` over `values`, in an order that the compiler can vectorise.
pub(crate) fn mean(values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    let (blocks, rest) = values.as_chunks::<8>();
    let sums = vectorised!(_simd => {
        let mut sums = [0.0; 8];
        for block in blocks {
            for (sum, &value) in zip(&mut sums, block) {
                *sum += term(value);
            }
        }
        sums
    });
    let rest = rest.iter().map(|&value| term(value));
    sums.into_iter().chain(rest).sum::<f64>() / values.len() as f64
}

/// The largest log hazard ratio or log odds; beyond it, sums of exponentials could overflow.
pub(crate) const LARGEST_LOG: f64 = 690.0;

/// Exponentiates log hazard ratios or log odds, keeping the results finite and above 0.
pub(crate) fn bounded_exp(logs: &mut [f64]) {
    apply(logs, move |log| log.clamp(-LARGEST_LOG, LARGEST_LOG));
    lanes::exp_in_place(logs);
}

/// Gives each subject its cluster's value.
pub(crate) fn spread(
    per_cluster: impl IntoIterator<Item = f64>,
    sizes: &[usize],
    out: &mut Vec<f64>,
) {
    // Whole blocks are quicker to write than exact lengths; the next cluster overwrites the excess.
    const BLOCK: usize = 4;
    let subjects = sizes.iter().sum();
    out.resize(subjects + BLOCK, 0.0);
    let (slots, mut first) = (out.as_mut_slice(), 0);
    vectorised!(_simd => for (value, &size) in zip(per_cluster, sizes) {
        if size <= BLOCK {
            slots[first..first + BLOCK].fill(value);
        } else {
            slots[first..first + size].fill(value);
        }
        first += size;
    });
    out.truncate(subjects);
}
