//! Numbers with a decimal point or a decimal comma.

use super::{Decimal, Reading, shown};

/// A whole number that is written in the one usual way, and that an `f64` holds exactly.
#[inline]
pub(super) fn plain_whole_number(cell: &str) -> Option<f64> {
    let digits = cell.as_bytes();
    if !matches!(digits, [b'0'] | [b'1'..=b'9', ..]) || digits.len() > 15 {
        return None;
    }
    let append = |sum: i64, digit: &u8| {
        digit
            .is_ascii_digit()
            .then(|| 10 * sum + i64::from(digit - b'0'))
    };
    digits.iter().try_fold(0, append).map(|sum| sum as f64)
}

/// Whether `whole` is digits in groups of three with `mark` between them, like `12,500`.
pub(super) fn is_grouped(whole: &str, mark: char) -> bool {
    let groups_of_three = |groups: &str| {
        groups
            .split(mark)
            .all(|group| group.len() == 3 && plain_digits(group))
    };
    let has_group = whole.len() > 4 && whole.as_bytes()[whole.len() - 4] == mark as u8;
    has_group
        && whole
            .trim_start_matches(['-', '+'])
            .split_once(mark)
            .is_some_and(|(first, rest)| {
                first.len() <= 3 && plain_whole_number(first) > Some(0.0) && groups_of_three(rest)
            })
}

fn plain_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn finite(text: &str) -> Option<f64> {
    text.parse().ok().filter(|value: &f64| value.is_finite())
}

/// The cells of one column that have one of the two marks.
#[derive(Default)]
struct Sightings {
    /// The row and text of the first.
    first: Option<(usize, String)>,
    /// Whether in any of them the mark cannot be one that groups thousands.
    decimal: bool,
}

/// Reads one column's numbers, and notes their marks so that [`check_marks`] can judge them.
#[derive(Default)]
pub(super) struct NumberReader {
    given: Option<Decimal>,
    points: Sightings,
    commas: Sightings,
    rewritten: String,
}

impl NumberReader {
    pub(super) fn new(given: Option<Decimal>) -> Self {
        Self {
            given,
            ..Self::default()
        }
    }

    /// The finite number in `cell`, if it holds one.
    #[inline]
    pub(super) fn read(&mut self, cell: &str, row: usize) -> Option<f64> {
        let (value, mark) = match self.given {
            Some(Decimal::Point) => return finite(cell).or_else(|| self.rewrite(cell, '.', ',')),
            Some(Decimal::Comma) => return self.rewrite(cell, ',', '.'),
            None => match finite(cell) {
                Some(value) => (value, '.'),
                None if cell.contains('.') => return None,
                None => (self.rewrite(cell, ',', '.')?, ','),
            },
        };
        let sightings = if mark == '.' {
            &mut self.points
        } else {
            &mut self.commas
        };
        if !sightings.decimal && cell.contains(mark) {
            sightings.first.get_or_insert_with(|| (row, cell.into()));
            sightings.decimal = !is_grouped(cell, mark);
        }
        Some(value)
    }

    fn rewrite(&mut self, cell: &str, decimal: char, grouping: char) -> Option<f64> {
        let (whole, fraction) = cell.split_at(cell.find(decimal).unwrap_or(cell.len()));
        if fraction.contains(grouping) || whole.contains(grouping) && !is_grouped(whole, grouping) {
            return None;
        }
        self.rewritten.clear();
        self.rewritten.extend(whole.split(grouping));
        if let Some(digits) = fraction.strip_prefix(decimal) {
            self.rewritten.extend([".", digits]);
        }
        finite(&self.rewritten)
    }
}

/// Refuses a column with both marks, and one whose marks may all be grouping thousands unless the
/// rest of the file shows which mark is the decimal one.
pub(super) fn check_marks<'a>(
    columns: impl Iterator<Item = (&'a str, &'a NumberReader)> + Clone,
    points_are_suspect: bool,
    place: &dyn Fn(usize) -> String,
) -> Reading<()> {
    let any_point = columns.clone().any(|(_, numbers)| numbers.points.decimal);
    let any_comma = columns.clone().any(|(_, numbers)| numbers.commas.decimal);
    let cell = |(row, text): &(usize, String)| format!("{} in {}", shown(text), place(*row));
    for (name, NumberReader { points, commas, .. }) in columns {
        let fault = match (&points.first, &commas.first) {
            (Some(point), Some(comma)) => format!("{} but {}", cell(point), cell(comma)),
            (Some(first), None)
                if !points.decimal && (any_comma || points_are_suspect && !any_point) =>
            {
                format!("{}, whose point may group thousands", cell(first))
            }
            (None, Some(first)) if !commas.decimal && (any_point || !any_comma) => {
                format!("{}, whose comma may group thousands", cell(first))
            }
            _ => continue,
        };
        return Err(format!(
            "column `{name}` has {fault}; say which mark is the decimal one with --decimal point or --decimal comma"
        ));
    }
    Ok(())
}
