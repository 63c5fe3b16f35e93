//! Types, range checks and defaults that the settings of every design share.

use std::{collections::BTreeMap, fmt::Display};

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

pub(crate) fn increasing_times(key: impl Display, times: &[f64]) -> Checked {
    for (number, &time) in (1..).zip(times) {
        positive(format_args!("{key}.{number}"), time)?;
    }
    require(times.is_sorted_by(|a, b| a < b), key, "must increase")
}

/// How far from 1 probabilities may sum, so that thirds can be written with six digits.
const SUM_TOLERANCE: f64 = 1e-5;

/// Checks the probabilities of `count` outcomes, all of which can happen.
pub(crate) fn probabilities(key: impl Display, values: &[f64], count: usize) -> Checked {
    let message = format_args!("needs {count} numbers, not {}", values.len());
    require(values.len() == count, &key, message)?;
    for (number, &value) in (1..).zip(values) {
        strict_share(format_args!("{key}.{number}"), value)?;
    }
    let sum: f64 = values.iter().sum();
    let message = format_args!("must sum to 1, not {sum}");
    require((sum - 1.0).abs() < SUM_TOLERANCE, key, message)
}

/// The chance of each outcome or an earlier one, leaving out the last, which is 1.
pub(crate) fn thresholds(chances: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut sums = Vec::from_iter(chances);
    sums.pop();
    (1..sums.len()).for_each(|at| sums[at] += sums[at - 1]);
    sums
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

/// `a`, `a and b`, `a, b and c`.
pub(crate) fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    survmc_core::text::list(items.into_iter().map(|item| item.to_string()))
}

/// `0.7 for x and 2 for w`. Unlike a list in a message, it is never cut short.
pub(crate) fn listed_values(values: &Values) -> String {
    let mut items = Vec::from_iter(
        values
            .iter()
            .map(|(name, value)| format!("{value} for {name}")),
    );
    let last = items.pop();
    let others = Some(items.join(", ")).filter(|others| !others.is_empty());
    listed(others.into_iter().chain(last))
}

/// A calibrated or fitted value has five digits that mean something.
pub(crate) fn rounded(value: f64) -> f64 {
    format!("{value:.4e}").parse().unwrap_or(value)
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
