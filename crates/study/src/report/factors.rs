//! The factors of a design, found from its scenarios, and panels that line up with them.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashSet},
};

use indexmap::IndexSet;

use super::grid::Grid;

/// Varied keys that move together, such as the number and the size of clusters.
#[derive(Clone, Debug)]
pub(super) struct Factor<'a> {
    pub keys: Vec<&'a str>,
    /// For each level, in order of first appearance, the level of each key.
    pub levels: IndexSet<Vec<&'a str>>,
    /// The position of each scenario's level.
    pub of: BTreeMap<usize, usize>,
}

impl<'a> Factor<'a> {
    pub fn new(grid: &Grid<'a>, keys: Vec<&'a str>, scenarios: &[usize]) -> Self {
        let mut levels = IndexSet::new();
        let place = |&index: &usize| {
            let level = keys.iter().map(|key| grid.scenarios()[index].level(key));
            (index, levels.insert_full(level.collect::<Vec<_>>()).0)
        };
        let of = scenarios.iter().map(place).collect();
        Self { keys, levels, of }
    }

    /// How many combinations of the two factors' levels occur.
    pub fn combinations(&self, other: &Self) -> usize {
        let pairs = self.of.values().zip(other.of.values());
        pairs.collect::<HashSet<_>>().len()
    }

    /// Its levels, if it is one key and they are all numbers.
    pub fn numbers(&self) -> Option<Vec<f64>> {
        let number = |level: &Vec<&str>| match level[..] {
            [only] => only.parse().ok().filter(|number: &f64| number.is_finite()),
            _ => None,
        };
        self.levels.iter().map(number).collect()
    }

    /// The keys that a level sets, each with its value, as readers see them.
    pub fn settings<'g>(&'g self, grid: &'g Grid<'_>, level: usize) -> Vec<[Cow<'g, str>; 2]> {
        let pairs = self.keys.iter().zip(&self.levels[level]);
        let set = pairs.filter(|(_, level)| !level.is_empty());
        set.map(|(key, level)| {
            [
                grid.choices.heading(key).into(),
                grid.choices.level(key, level),
            ]
        })
        .collect()
    }

    /// `clusters = 20, size = 150`, in which a short level is never broken.
    fn title(&self, grid: &Grid<'_>, level: usize) -> String {
        const SHORT: usize = 18;
        let settings = self.settings(grid, level).into_iter();
        let setting = |[key, level]: [Cow<'_, str>; 2]| {
            let space = if level.len() <= SHORT { "\u{a0}" } else { " " };
            format!("{key}\u{a0}= {}", level.replace(' ', space))
        };
        match Vec::from_iter(settings.map(setting)).join(", ") {
            none if none.is_empty() => format!("no {}", grid.choices.label(self.keys[0])),
            title => title,
        }
    }
}

/// The factors that vary among `scenarios`. Keys are one factor if at most half of their
/// combinations occur, so that a cell missing from a factorial design merges nothing.
pub(super) fn factors<'a>(
    grid: &Grid<'a>,
    keys: impl Iterator<Item = &'a str>,
    scenarios: &[usize],
) -> Vec<Factor<'a>> {
    let mut found: Vec<Factor<'_>> = Vec::new();
    for key in keys {
        let mut factor = Factor::new(grid, vec![key], scenarios);
        let mut place = found.len();
        while let Some(partner) = found.iter().position(|other| {
            2 * factor.combinations(other) <= factor.levels.len() * other.levels.len()
        }) {
            factor = Factor::new(
                grid,
                [found.remove(partner).keys, factor.keys].concat(),
                scenarios,
            );
            place = place.min(partner);
        }
        if factor.levels.len() > 1 {
            found.insert(place.min(found.len()), factor);
        }
    }
    found
}

/// One panel's title, and its scenarios; none where the design has no such combination.
pub(super) type Facet = (String, Vec<usize>);

/// Rows of at most `most` panels, each under its heading. A column has the same levels in every
/// row, and only the first row names them.
pub(super) fn facets(
    grid: &Grid<'_>,
    factors: &[Factor<'_>],
    scenarios: &[usize],
    most: usize,
) -> Vec<(String, Vec<Facet>)> {
    let across = across(factors, most);
    let down = Vec::from_iter((0..factors.len()).filter(|at| !across.contains(at)));
    let levels =
        |side: &[usize], scenario| Vec::from_iter(side.iter().map(|&at| factors[at].of[scenario]));
    let mut rows: BTreeMap<_, BTreeMap<_, Vec<usize>>> = BTreeMap::new();
    for scenario in scenarios {
        let row = rows.entry(levels(&down, scenario)).or_default();
        row.entry(levels(&across, scenario))
            .or_default()
            .push(*scenario);
    }
    let mut columns = IndexSet::<_>::from_iter(rows.values().flat_map(BTreeMap::keys));
    columns.sort();
    let title = |side: &[usize], levels: &[usize], joint: &str| {
        let titles = side
            .iter()
            .zip(levels)
            .map(|(&at, &level)| factors[at].title(grid, level));
        Vec::from_iter(titles).join(joint)
    };
    // One factor may have more levels than fit across, and then it takes several lines.
    let lines = columns.len().div_ceil(most).max(1);
    let mut laid_out = Vec::new();
    for (index, (levels, row)) in rows.iter().enumerate() {
        let facet = |column: &&Vec<usize>| {
            let is_named = index == 0 || lines > 1;
            let title = String::from_iter(is_named.then(|| title(&across, column, "\n")));
            (title, row.get(*column).cloned().unwrap_or_default())
        };
        let facets: Vec<_> = columns.iter().map(facet).collect();
        let mut heading = title(&down, levels, ", ");
        let line = |facets: &[Facet]| (std::mem::take(&mut heading), facets.to_vec());
        laid_out.extend(facets.chunks(columns.len().div_ceil(lines)).map(line));
    }
    laid_out
}

/// The factors that run across the page: one that nearly fills it, or else two that fit while a
/// third runs down, or else the last, on several lines. Later factors are preferred, as they move fastest.
fn across(factors: &[Factor<'_>], most: usize) -> Vec<usize> {
    let size = |at: usize| factors[at].levels.len();
    let all = || 0..factors.len();
    let single = all()
        .filter(|&at| size(at) <= most)
        .max_by_key(|&at| size(at));
    let pairs = all().flat_map(|second| (0..second).map(move |first| vec![first, second]));
    let pair = pairs
        .rev()
        .find(|pair| size(pair[0]) * size(pair[1]) <= most);
    match (single, pair) {
        (Some(single), Some(pair)) if size(single) < 3 && factors.len() > 2 => pair,
        (Some(single), _) => vec![single],
        (None, _) => Vec::from_iter(all().last()),
    }
}
