//! Types, range checks and defaults that the settings of every design share.

use std::{collections::BTreeMap, fmt::Display};

use survmc_core::numerics::lanes;

use crate::SettingError;

/// Numbers by name. They are kept sorted, so that the order of a study file's keys never changes
/// the data.
pub type Values = BTreeMap<String, f64>;

/// Numbers by a pair of names, as in `correlation.x.w`.
pub type Pairs = BTreeMap<String, Values>;

pub(crate) type Checked<T = ()> = Result<T, SettingError>;

pub(crate) fn fault(key: impl Display, message: impl Display) -> SettingError {
    SettingError {
        key: key.to_string(),
        message: message.to_string(),
    }
}

pub(crate) fn require(holds: bool, key: impl Display, message: impl Display) -> Checked {
    if holds {
        Ok(())
    } else {
        Err(fault(key, message))
    }
}

fn in_range(holds: bool, key: impl Display, value: f64, range: &str) -> Checked {
    let message = format_args!("must be {range}, not {value}");
    require(holds && value.is_finite(), key, message)
}

pub(crate) fn finite(key: impl Display, value: f64) -> Checked {
    in_range(true, key, value, "a finite number")
}

pub(crate) fn positive(key: impl Display, value: f64) -> Checked {
    in_range(value > 0.0, key, value, "above 0")
}

pub(crate) fn not_negative(key: impl Display, value: f64) -> Checked {
    in_range(value >= 0.0, key, value, "0 or more")
}

pub(crate) fn share(key: impl Display, value: f64) -> Checked {
    in_range((0.0..=1.0).contains(&value), key, value, "from 0 to 1")
}

pub(crate) fn strict_share(key: impl Display, value: f64) -> Checked {
    let inside = value > 0.0 && value < 1.0;
    in_range(inside, key, value, "above 0 and below 1")
}

pub(crate) fn count(key: impl Display, value: usize, limit: usize) -> Checked {
    let message = format_args!("must be from 1 to {limit}, not {value}");
    require((1..=limit).contains(&value), key, message)
}

/// Each entry of `pairs` as its dotted key, its two names and its value.
pub(crate) fn entries<'a>(
    key: &str,
    pairs: &'a Pairs,
) -> Checked<Vec<(String, [&'a str; 2], f64)>> {
    let mut entries = Vec::new();
    for (first, values) in pairs {
        for (second, &value) in values {
            let path = format!("{key}.{first}.{second}");
            finite(&path, value)?;
            require(first != second, &path, "needs two different names")?;
            let mirrored = pairs.get(second).is_some_and(|row| row.contains_key(first));
            let twice = format_args!("is given twice: remove it or `{key}.{second}.{first}`");
            require(!mirrored, &path, twice)?;
            entries.push((path, [first.as_str(), second.as_str()], value));
        }
    }
    Ok(entries)
}

/// A lower triangular L with L·Lᵀ = `matrix`, if there is one. Unlike a plain Cholesky factor it
/// exists for a variance of 0 and a correlation of 1.
pub(crate) fn semidefinite_root(matrix: &[Vec<f64>]) -> Option<Vec<Vec<f64>>> {
    const ROUNDING: f64 = 1e-12;
    let mut root: Vec<Vec<f64>> = Vec::new();
    for (i, targets) in matrix.iter().enumerate() {
        let mut row: Vec<f64> = Vec::new();
        for (j, earlier) in root.iter().enumerate() {
            let rest = targets[j] - row.iter().zip(earlier).map(|(a, b)| a * b).sum::<f64>();
            if earlier[j] > 0.0 {
                row.push(rest / earlier[j]);
            } else if rest * rest <= ROUNDING * targets[i] * matrix[j][j] {
                row.push(0.0);
            } else {
                return None;
            }
        }
        let rest = targets[i] - row.iter().map(|a| a * a).sum::<f64>();
        if rest < -ROUNDING * targets[i] {
            return None;
        }
        row.push(if rest > ROUNDING * targets[i] {
            rest.sqrt()
        } else {
            0.0
        });
        root.push(row);
    }
    Some(root)
}

/// Replaces independent standardised `columns` by `root` times them.
pub(crate) fn correlate(root: &[Vec<f64>], columns: &mut [Vec<f64>]) {
    for (i, weights) in root.iter().enumerate().rev() {
        let (earlier, rest) = columns.split_at_mut(i);
        rest[0].iter_mut().for_each(|value| *value *= weights[i]);
        for (column, &weight) in earlier.iter().zip(weights) {
            add_multiple(&mut rest[0], weight, column);
        }
    }
}

/// `sums += weight · values`, at no cost for the many weights that are 0.
pub(crate) fn add_multiple(sums: &mut [f64], weight: f64, values: &[f64]) {
    if weight != 0.0 {
        lanes::add_scaled(sums, weight, &values[..sums.len()]);
    }
}

/// `a`, `a and b`, `a, b and c`.
pub(crate) fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// `0.7 for x and 2 for w`.
pub(crate) fn listed_values(values: &Values) -> String {
    listed(
        values
            .iter()
            .map(|(name, value)| format!("{value} for {name}")),
    )
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub(crate) fn one() -> f64 {
    1.0
}

pub(crate) fn is_one(value: &f64) -> bool {
    *value == one()
}

pub(crate) fn half() -> f64 {
    0.5
}

pub(crate) fn is_half(value: &f64) -> bool {
    *value == half()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_root_exists_exactly_for_covariance_matrices() {
        let root = |a, c, b| semidefinite_root(&[vec![a, c], vec![c, b]]);
        assert_eq!(root(4.0, 2.0, 10.0), Some(vec![vec![2.0], vec![1.0, 3.0]]));
        assert_eq!(root(0.0, 0.0, 9.0), Some(vec![vec![0.0], vec![0.0, 3.0]]));
        assert_eq!(root(4.0, -6.0, 9.0), Some(vec![vec![2.0], vec![-3.0, 0.0]]));
        assert_eq!(root(4.0, 6.1, 9.0), None);
        assert_eq!(root(0.0, 0.1, 9.0), None);
        assert_eq!(root(9.0, 0.1, 0.0), None);
    }
}
