//! The vector loops of the sweep.

use crate::{
    numerics::{
        lanes::{LANES, Lanes, Simd, SimdBase, fma, ln, load, splat, total},
        linalg::Matrix,
    },
    vectorised,
};

/// Multiplies each value by its factor.
pub(super) fn multiply(values: &mut [f64], factors: &[f64]) {
    vectorised!(_simd => values.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor));
}

/// The sum of the values' logarithms, taking one logarithm for every eight. `None` unless all lie
/// between 1e-36 and 1e36, where such products are safe.
pub(super) fn log_of_product(values: &[f64]) -> Option<f64> {
    vectorised!(simd => {
        let is_safe = |safe, &value: &f64| safe & (value > 1e-36) & (value < 1e36);
        if !values.iter().fold(true, is_safe) {
            return None;
        }
        let (whole, rest) = values.as_chunks::<{ 8 * LANES }>();
        let mut last = [1.0; 8 * LANES];
        last[..rest.len()].copy_from_slice(rest);
        let mut sums = splat(simd, 0.0);
        for chunk in whole.iter().chain([&last]) {
            let mut product = load(simd, chunk, 0);
            for part in 1..8 {
                product *= load(simd, chunk, part * LANES);
            }
            sums += ln(product);
        }
        Some(total(sums))
    })
}

/// Adds `sign` times the columns' weighted cross-products to the lower triangle of `sums`.
pub(crate) fn add_cross_products(
    sign: f64,
    weights: &[f64],
    columns: &[Vec<f64>],
    sums: &mut Matrix,
) {
    /// Rows taken at a time, so that many long columns stay in the cache.
    const BAND: usize = 512;
    vectorised!(simd => for (band, weights) in weights.chunks(BAND).enumerate() {
        let part = |column: usize| &columns[column][band * BAND..][..weights.len()];
        for j in 0..columns.len() {
            let mut k = 0;
            while k + 3 < j + 1 {
                let four = products(simd, weights, part(j), [part(k), part(k + 1), part(k + 2), part(k + 3)]);
                (0..4).for_each(|next| sums[(j, k + next)] += sign * four[next]);
                k += 4;
            }
            for k in k..=j {
                sums[(j, k)] += sign * products(simd, weights, part(j), [part(k)])[0];
            }
        }
    });
}

/// The weighted sum of the products of `left` with each of `rights`.
#[inline(always)]
fn products<S: Simd, const N: usize>(
    simd: S,
    weights: &[f64],
    left: &[f64],
    rights: [&[f64]; N],
) -> [f64; N] {
    let (whole, _) = weights.as_chunks::<LANES>();
    let chunks = |values| &<[f64]>::as_chunks::<LANES>(values).0[..whole.len()];
    let (lefts, mut parts) = (chunks(left), [whole; N]);
    for (part, right) in parts.iter_mut().zip(rights) {
        *part = chunks(right);
    }
    let mut sums = [splat(simd, 0.0); N];
    for at in 0..whole.len() {
        let weighted = Lanes::load_array(simd, whole[at]) * Lanes::load_array(simd, lefts[at]);
        for (sum, part) in sums.iter_mut().zip(parts) {
            *sum = fma(weighted, Lanes::load_array(simd, part[at]), *sum);
        }
    }
    let mut totals = [0.0; N];
    for ((sum, lanes), right) in totals.iter_mut().zip(sums).zip(rights) {
        *sum = total(lanes);
        for at in whole.len() * LANES..weights.len() {
            *sum += weights[at] * left[at] * right[at];
        }
    }
    totals
}

#[cfg(test)]
mod tests {
    use approx::assert_relative_eq;

    use super::*;

    #[test]
    fn kernels_agree_with_plain_loops() {
        for rows in [0, 5, 64, 100, 1030] {
            let column = |k: u32| {
                (0..rows)
                    .map(|i| 2.0 + libm::sin(f64::from(i * (k + 1))))
                    .collect()
            };
            let (weights, columns): (Vec<f64>, Vec<Vec<f64>>) =
                (column(9), (0..9).map(column).collect());
            let logs: f64 = weights.iter().map(|&weight| libm::log(weight)).sum();
            assert_relative_eq!(
                log_of_product(&weights).unwrap(),
                logs,
                max_relative = 1e-13
            );
            let mut sums = Matrix::zeros(9, 9);
            add_cross_products(-1.0, &weights, &columns, &mut sums);
            for (j, k) in (0..9).flat_map(|j| (0..=j).map(move |k| (j, k))) {
                let terms = (0..weights.len()).map(|i| weights[i] * columns[j][i] * columns[k][i]);
                assert_relative_eq!(sums[(j, k)], -terms.sum::<f64>(), max_relative = 1e-13);
            }
        }
        assert_eq!(log_of_product(&[1.0, 1e300]), None);
    }
}
