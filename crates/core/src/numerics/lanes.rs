//! Vector kernels, with instructions chosen at run time.
//!
//! Every kernel works on eight lanes and always fuses its multiply-adds, whatever the processor,
//! so the choice changes the speed and never the result. Write a kernel as an `#[inline(always)]`
//! function generic in `S: Simd` and call it through [`vectorised!`](crate::vectorised).

use std::sync::LazyLock;

#[doc(hidden)]
pub use fearless_simd::dispatch;
use fearless_simd::{Level, f64x8, u64x8};
pub use fearless_simd::{Simd, prelude::*};

/// How many numbers a kernel handles at once.
pub const LANES: usize = 8;

/// Eight numbers in registers. Multiply-add with [`fma`], and add the lanes up with [`total`].
pub type Lanes<S> = f64x8<S>;

/// The best instructions of this processor, or the plainest if `SURVMC_SIMD` is `off`.
#[doc(hidden)]
pub fn level() -> Level {
    static LEVEL: LazyLock<Level> =
        LazyLock::new(|| match std::env::var("SURVMC_SIMD").as_deref() {
            Ok("off") => Level::baseline(),
            _ => Level::new(),
        });
    *LEVEL
}

/// Evaluates `simd => expression` with the processor's vector instructions. They reach only code
/// that is inlined into the expression.
#[macro_export]
macro_rules! vectorised {
    ($simd:pat => $work:expr) => {
        $crate::numerics::lanes::dispatch!($crate::numerics::lanes::level(), $simd => $work)
    };
}

/// `value` in every lane.
#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: f64) -> Lanes<S> {
    Lanes::splat(simd, value)
}

/// The eight values from `at` on.
#[inline(always)]
pub fn load<S: Simd>(simd: S, values: &[f64], at: usize) -> Lanes<S> {
    Lanes::from_slice(simd, &values[at..at + LANES])
}

/// Writes eight values from `at` on.
#[inline(always)]
pub fn store<S: Simd>(lanes: Lanes<S>, values: &mut [f64], at: usize) {
    lanes.store_slice(&mut values[at..at + LANES]);
}

/// Each lane's sum of products over these `places`, which are a whole number of vectors.
#[inline(always)]
pub fn dot_by_lane<S: Simd>(
    simd: S,
    places: &std::ops::Range<usize>,
    left: &[f64],
    right: &[f64],
) -> Lanes<S> {
    let mut sum = splat(simd, 0.0);
    for at in places.clone().step_by(LANES) {
        sum += load(simd, left, at) * load(simd, right, at);
    }
    sum
}

/// `a * b + c`, rounded once.
#[inline(always)]
pub fn fma<S: Simd>(a: Lanes<S>, b: Lanes<S>, c: Lanes<S>) -> Lanes<S> {
    a.mul_add_precise(b, c)
}

/// Adds `weight` times each of `terms` to its sum.
#[inline(always)]
pub fn add_weighted<S: Simd, const N: usize>(
    sums: &mut [Lanes<S>; N],
    weight: Lanes<S>,
    terms: [Lanes<S>; N],
) {
    for (sum, term) in sums.iter_mut().zip(terms) {
        *sum = fma(weight, term, *sum);
    }
}

/// The sum of the lanes, in a fixed order.
#[inline(always)]
pub fn total<S: Simd>(x: Lanes<S>) -> f64 {
    ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7]))
}

/// The polynomial with these coefficients, highest power first, at each `x`.
#[inline(always)]
fn polynomial<S: Simd, const N: usize, const TERMS: usize>(
    x: [Lanes<S>; N],
    coefficients: [f64; TERMS],
) -> [Lanes<S>; N] {
    let simd = x[0].simd;
    let mut values = [splat(simd, coefficients[0]); N];
    for &coefficient in &coefficients[1..] {
        for k in 0..N {
            values[k] = fma(values[k], x[k], splat(simd, coefficient));
        }
    }
    values
}

/// ln 2 in two parts, the first short enough to multiply exactly by an exponent.
const LN_2_HIGH: f64 = f64::from_bits(std::f64::consts::LN_2.to_bits() & !0xffff_ffff);
const LN_2_LOW: f64 = (std::f64::consts::LN_2 - LN_2_HIGH) + 2.319_046_813_846_299_6e-17;
/// Adding this leaves the nearest whole number in the low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// e^x to 2 units in the last place; 0 below −708 and infinite above 709.
#[inline(always)]
pub fn exp<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    exp_each([x])[0]
}

/// [`exp`] of several at once, so that none waits for its own chain of multiply-adds.
#[inline(always)]
pub fn exp_each<S: Simd, const N: usize>(x: [Lanes<S>; N]) -> [Lanes<S>; N] {
    const RECIPROCAL_FACTORIALS: [f64; 13] = {
        let (mut coefficients, mut power, mut factorial) = ([1.0; 13], 1, 1.0);
        while power < 13 {
            factorial *= power as f64;
            coefficients[12 - power] = 1.0 / factorial;
            power += 1;
        }
        coefficients
    };
    let simd = x[0].simd;
    let (mut rests, mut scales) = (x, x);
    for k in 0..N {
        let rounded = fma(
            x[k],
            splat(simd, std::f64::consts::LOG2_E),
            splat(simd, ROUNDER + 1023.0),
        );
        let power = rounded - (ROUNDER + 1023.0);
        rests[k] = fma(
            power,
            splat(simd, -LN_2_LOW),
            fma(power, splat(simd, -LN_2_HIGH), x[k]),
        );
        scales[k] = (rounded.bitcast::<u64x8<S>>() << 52).bitcast();
    }
    let mut values = polynomial(rests, RECIPROCAL_FACTORIALS);
    for k in 0..N {
        let value = x[k]
            .simd_lt(-708.0)
            .select(splat(simd, 0.0), values[k] * scales[k]);
        values[k] = x[k]
            .simd_gt(709.0)
            .select(splat(simd, f64::INFINITY), value);
    }
    values
}

/// The natural logarithm to 2 units in the last place; −∞ below the smallest normal number.
#[inline(always)]
pub fn ln<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    ln_each([x])[0]
}

/// [`ln`] of several at once.
#[inline(always)]
pub fn ln_each<S: Simd, const N: usize>(x: [Lanes<S>; N]) -> [Lanes<S>; N] {
    const ODD_RECIPROCALS: [f64; 9] = {
        let (mut coefficients, mut index) = ([0.0; 9], 0);
        while index < 9 {
            coefficients[index] = 2.0 / (19 - 2 * index) as f64;
            index += 1;
        }
        coefficients
    };
    const LOWEST: u64 = std::f64::consts::FRAC_1_SQRT_2.to_bits();
    let simd = x[0].simd;
    let (mut powers, mut excesses, mut ratios, mut squares) = (x, x, x, x);
    for k in 0..N {
        // Split x into 2^power times a fraction between √½ and √2.
        let shifted = x[k].bitcast::<u64x8<S>>() + (1f64.to_bits() - LOWEST);
        powers[k] =
            ((shifted >> 52) + ROUNDER.to_bits()).bitcast::<Lanes<S>>() - (ROUNDER + 1023.0);
        excesses[k] = ((shifted & ((1u64 << 52) - 1)) + LOWEST).bitcast::<Lanes<S>>() - 1.0;
        // ln(1 + e) = 2 atanh(r) with r = e / (2 + e), and 2r = e − er.
        ratios[k] = excesses[k] / (excesses[k] + 2.0);
        squares[k] = ratios[k] * ratios[k];
    }
    let mut values = polynomial(squares, ODD_RECIPROCALS);
    for k in 0..N {
        let correction = fma(squares[k], values[k], -excesses[k]);
        let small = fma(ratios[k], correction, powers[k] * LN_2_LOW) + excesses[k];
        let value = fma(powers[k], splat(simd, LN_2_HIGH), small);
        let value = x[k].simd_lt(f64::INFINITY).select(value, x[k]);
        let value = x[k]
            .simd_lt(f64::MIN_POSITIVE)
            .select(splat(simd, f64::NEG_INFINITY), value);
        values[k] = x[k].simd_lt(0.0).select(splat(simd, f64::NAN), value);
    }
    values
}

macro_rules! in_place {
    ($values:ident, $function:ident) => {
        vectorised!(simd => {
            let (whole, rest) = $values.as_chunks_mut::<{ 2 * LANES }>();
            let mut padded = [1.0; 2 * LANES];
            padded[..rest.len()].copy_from_slice(rest);
            for chunk in whole.iter_mut().chain((!rest.is_empty()).then_some(&mut padded)) {
                let [low, high] = $function([load(simd, chunk, 0), load(simd, chunk, LANES)]);
                store(low, chunk, 0);
                store(high, chunk, LANES);
            }
            rest.copy_from_slice(&padded[..rest.len()]);
        })
    };
}

/// Replaces each value by its [`exp`].
pub fn exp_in_place(values: &mut [f64]) {
    in_place!(values, exp_each);
}

/// Replaces each value by its [`ln`].
pub fn ln_in_place(values: &mut [f64]) {
    in_place!(values, ln_each);
}

/// The sum of the values.
pub fn sum(values: &[f64]) -> f64 {
    vectorised!(simd => {
        let (whole, rest) = values.as_chunks::<LANES>();
        let mut sums = splat(simd, 0.0);
        for chunk in whole {
            sums += Lanes::load_array(simd, *chunk);
        }
        rest.iter().fold(total(sums), |sum, value| sum + value)
    })
}

/// The sum of the products of two slices of one length.
pub fn dot(left: &[f64], right: &[f64]) -> f64 {
    assert_eq!(left.len(), right.len());
    vectorised!(simd => {
        // Two running sums, so that one multiply-add need not wait for the last.
        let (left, left_rest) = left.as_chunks::<{ 2 * LANES }>();
        let (right, right_rest) = right.as_chunks::<{ 2 * LANES }>();
        let (mut even, mut odd) = (splat(simd, 0.0), splat(simd, 0.0));
        for (a, b) in left.iter().zip(right) {
            even = fma(load(simd, a, 0), load(simd, b, 0), even);
            odd = fma(load(simd, a, LANES), load(simd, b, LANES), odd);
        }
        left_rest.iter().zip(right_rest).fold(total(even + odd), |sum, (a, b)| sum + a * b)
    })
}

/// The largest absolute value, or NaN if there is one.
pub fn largest(values: &[f64]) -> f64 {
    // The bits of a positive number increase with it, and integers need no order of operations.
    f64::from_bits(
        vectorised!(_simd => values.iter().fold(0, |most, value| value.abs().to_bits().max(most))),
    )
}

/// Adds `factor` times `values` to `sums`.
pub fn add_scaled(sums: &mut [f64], factor: f64, values: &[f64]) {
    assert_eq!(sums.len(), values.len());
    vectorised!(_simd => for (sum, value) in sums.iter_mut().zip(values) {
        *sum += factor * value;
    });
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::numerics::stream::Stream;

    fn spread(low: f64, high: f64) -> Vec<f64> {
        let mut stream = Stream::new(1);
        (0..20_003)
            .map(|_| stream.generator().random_range(low..high))
            .collect()
    }

    fn assert_agrees(kernel: fn(&mut [f64]), scalar: fn(f64) -> f64, inputs: &[f64]) {
        let mut outputs = inputs.to_vec();
        kernel(&mut outputs);
        for (&input, output) in inputs.iter().zip(outputs) {
            let expected = scalar(input);
            let close = output.to_bits().abs_diff(expected.to_bits()) <= 2;
            assert!(
                close || (output.is_nan() && expected.is_nan()),
                "{input}: {output} {expected}"
            );
        }
    }

    #[test]
    fn exp_and_ln_agree_with_scalar_maths() {
        let edges = [
            0.0,
            1.0,
            -1e300,
            1e300,
            f64::INFINITY,
            f64::NEG_INFINITY,
            f64::NAN,
        ];
        let wide: Vec<f64> = spread(-700.0, 700.0).into_iter().map(libm::exp).collect();
        for inputs in [&spread(-708.0, 709.0)[..], &spread(-1.0, 1.0), &edges] {
            assert_agrees(exp_in_place, libm::exp, inputs);
        }
        for inputs in [&wide[..], &spread(0.5, 2.0), &edges] {
            assert_agrees(ln_in_place, libm::log, inputs);
        }
    }

    #[test]
    fn plain_and_vector_instructions_give_the_same_bits() {
        for chunk in spread(-30.0, 30.0).chunks_exact(LANES) {
            let [plain, best] = [Level::baseline(), Level::new()].map(
                |level| dispatch!(level, simd => ln(exp(load(simd, chunk, 0)) + 1.0).to_array()),
            );
            assert_eq!(plain, best);
        }
    }

    #[test]
    fn sums_match_closed_forms_at_every_length() {
        for n in 0..40 {
            let values: Vec<f64> = (1..=n).map(f64::from).collect();
            assert_eq!(sum(&values), f64::from(n * (n + 1) / 2));
            assert_eq!(
                dot(&values, &values),
                f64::from(n * (n + 1) * (2 * n + 1) / 6)
            );
        }
    }
}
