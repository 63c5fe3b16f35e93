//! Deciding which labels of a column name the same group.

use std::collections::HashMap;

use indexmap::IndexSet;
use survmc_core::ColumnKind;
use unicode_normalization::UnicodeNormalization;

use super::{
    Reading,
    numbers::{NumberReader, is_grouped},
    shown,
};

/// An `f64` tells apart all numbers of up to this many digits.
const EXACT_DIGITS: usize = 15;

/// Turns `values`, which are positions in `words`, into numbers if every word is one, and
/// otherwise into positions in the list of distinct labels.
///
/// Two labels that are nearly the same are an error unless they are to be taken as `exact`: a slip
/// would silently split a group, and merging could silently join two.
pub(super) fn settle(
    words: &IndexSet<String>,
    values: &mut [f64],
    exact: bool,
    place: &dyn Fn(usize) -> String,
) -> Reading<ColumnKind> {
    if let Some(row) = stray_word(words, values).filter(|_| !exact) {
        let word = shown(&words[values[row] as usize]);
        return Err(format!(
            "numbers, but {word} in {}; correct it, list it in --na if it means a missing value, or pass --exact-labels if it is a group",
            place(row)
        ));
    }
    let numeric = words.iter().all(|word| number(word).is_some());
    let mut labels = IndexSet::with_capacity(words.len());
    let positions: Vec<usize> = words
        .iter()
        .map(|word| labels.insert_full(spelling(word, numeric && !exact)).0)
        .collect();
    let labels: Vec<String> = labels.into_iter().collect();

    let mut seen = HashMap::with_capacity(labels.len());
    let twins = labels.iter().enumerate().find_map(|(position, label)| {
        let key = number(label)
            .filter(|_| numeric)
            .map_or_else(|| gist(label), |value| value.to_string());
        Some([seen.insert(key, position)?, position])
    });
    if let Some(twins) = twins.filter(|_| !exact) {
        let [first, second] = twins.map(|twin| {
            let row = values
                .iter()
                .position(|&value| !value.is_nan() && positions[value as usize] == twin);
            format!("{} in {}", shown(&labels[twin]), place(row.unwrap_or(0)))
        });
        return Err(format!(
            "{first} and {second}; spell them alike, or pass --exact-labels if they are two groups"
        ));
    }

    let numbers: Option<Vec<f64>> = labels
        .iter()
        .map(|label| number(label).filter(|_| twins.is_none()))
        .collect();
    for value in values.iter_mut().filter(|value| !value.is_nan()) {
        let position = positions[*value as usize];
        *value = numbers
            .as_ref()
            .map_or(position as f64, |numbers| numbers[position]);
    }
    Ok(if numbers.is_some() {
        ColumnKind::Number
    } else {
        ColumnKind::Text(labels)
    })
}

/// The first row of the only word among numbers, if it is too rare to be taken for a group.
fn stray_word(words: &IndexSet<String>, values: &[f64]) -> Option<usize> {
    let mut reader = NumberReader::default();
    let mut others = (0..words.len()).filter(|&at| reader.read(&words[at], 0).is_none());
    let word = others
        .next()
        .filter(|_| words.len() > 2 && others.next().is_none())? as f64;
    let rows = values.iter().filter(|&&value| value == word).count();
    values
        .iter()
        .position(|&value| value == word)
        .filter(|_| rows <= 1 + values.len() / 100)
}

/// The number that a label surely is. A long identifier is not one, since it would be rounded.
fn number(label: &str) -> Option<f64> {
    let identifier = label.len() > EXACT_DIGITS && !label.contains(['.', ',']);
    let doubtful = identifier || is_grouped(label, ',');
    NumberReader::default().read(label, 0).filter(|_| !doubtful)
}

/// One way of writing labels that no reader could tell apart.
fn spelling(word: &str, numeric: bool) -> String {
    match word.strip_suffix(".0").or(word.strip_suffix(",0")) {
        Some(whole) if numeric && !whole.is_empty() => whole.into(),
        _ if word.is_ascii() => word.into(),
        _ => word.replace('\u{a0}', " ").nfc().collect(),
    }
}

/// A label without what typing or pasting changes: case, width, spacing, curly marks, a full stop.
fn gist(label: &str) -> String {
    if label.bytes().all(|byte| byte.is_ascii_graphic()) {
        return label.trim_end_matches('.').to_ascii_lowercase();
    }
    let letters = label
        .trim_end_matches('.')
        .nfkc()
        .flat_map(char::to_lowercase);
    let plain: String = letters
        .map(|letter| match letter {
            '‘' | '’' => '\'',
            '“' | '”' => '"',
            '‐' | '–' | '—' | '−' => '-',
            _ => letter,
        })
        .collect();
    plain.split_whitespace().collect::<Vec<_>>().join(" ")
}
