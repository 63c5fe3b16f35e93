//! Finding the wanted columns among a file's.

use unicode_normalization::UnicodeNormalization;

use super::{Reading, Wanted, shown};

/// A name without its letter case, and with one space between its words, so that `Follow up`,
/// `follow_up` and R's `Follow.up` are alike.
pub(super) fn plain_name(name: &str) -> String {
    let name = name.nfkc().collect::<String>().to_lowercase();
    let words = name.split(|letter: char| letter.is_whitespace() || matches!(letter, '_' | '.'));
    words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

/// Each wanted column that the `header` has, with its position there.
pub(super) fn locate<'a>(
    wanted: &'a [Wanted],
    header: &[String],
) -> Reading<Vec<(&'a Wanted, usize)>> {
    let plain: Vec<String> = header.iter().map(|name| plain_name(name)).collect();
    let mut found = Vec::new();
    for column in wanted {
        let positions = |names: &[String], name: &str| -> Vec<usize> {
            (0..names.len()).filter(|&at| names[at] == name).collect()
        };
        let mut matches = positions(header, &column.name);
        if matches.is_empty() {
            matches = positions(&plain, &plain_name(&column.name));
            // With both `x` and `X` wanted, a file's `x` cannot stand for the two.
            matches.retain(|&at| wanted.iter().all(|other| other.name != header[at]));
        }
        match matches[..] {
            [] if column.required => return Err(absent(&column.name, header, &plain)),
            [] => {}
            [position] => found.push((column, position)),
            [first, second, ..] => {
                return Err(format!(
                    "`{}` could be column {} ({}) or column {} ({}); rename one",
                    column.name,
                    first + 1,
                    shown(&header[first]),
                    second + 1,
                    shown(&header[second]),
                ));
            }
        }
    }
    Ok(found)
}

fn absent(name: &str, header: &[String], plain: &[String]) -> String {
    const MOST_LISTED: usize = 20;
    let target = plain_name(name);
    let likeness = |at: usize| strsim::jaro_winkler(&target, &plain[at]);
    let nearest = (0..header.len()).max_by(|&a, &b| likeness(a).total_cmp(&likeness(b)));
    let hint = nearest
        .filter(|&at| likeness(at) > 0.8)
        .map(|at| format!(" (did you mean {}?)", shown(&header[at])));
    let mut names: Vec<String> = header
        .iter()
        .filter(|name| !name.is_empty())
        .take(MOST_LISTED)
        .map(|name| shown(name))
        .collect();
    names.extend((header.len() > MOST_LISTED).then(|| "…".into()));
    format!(
        "there is no column `{name}`{}; the columns are {}",
        hint.unwrap_or_default(),
        names.join(", ")
    )
}
