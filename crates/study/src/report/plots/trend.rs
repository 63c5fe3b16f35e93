//! A measure against a design factor, with a line for each method: the figure that most papers have.

use super::{extent, interval, measure_axis};
use crate::report::{
    Caption, Part,
    comparison::{Comparison, Line},
    factors::{Facet, Factor, facets, factors},
    figure::{Axis, Figure, Key, Panel, Pen, Row, Shape, Symbol, colour},
    grid::{Grid, slug},
};

/// More lines than this cannot be told apart, so they are shared among several figures.
const MOST_LINES: usize = 7;
/// A figure with more panels than this fills several pages; the nested-loop plot has them all.
const MOST_PANELS: usize = 64;
/// With more levels than this, a numeric axis has round ticks and not one at each level.
const MOST_TICKS: usize = 7;
/// In pixels: the room that a row of panels has, and what a level needs by itself and for each line.
const PANELS_WIDTH: usize = 620;
const LEVEL_WIDTH: usize = 20;
const LINE_WIDTH: usize = 4;

/// One figure for each key of `against`, or else for the factor with the most levels. Numbers are
/// preferred, if there are enough for a curve.
pub(super) fn plots(grid: &Grid<'_>, of: &Comparison) -> Vec<Part> {
    let keys = || grid.factors.keys().copied();
    let asked = &grid.input.choices.against;
    let asked = keys().filter(|key| asked.iter().any(|name| name == key));
    let mut along: Vec<_> = asked
        .map(|key| Factor::new(grid, vec![key], &of.scenarios))
        .collect();
    along.retain(|factor| factor.levels.len() > 1);
    if along.is_empty() {
        let all = factors(grid, keys(), &of.scenarios).into_iter().rev();
        along.extend(all.max_by_key(|factor| {
            let (count, is_numeric) = (factor.levels.len(), factor.numbers().is_some());
            (is_numeric && count > 2, count, is_numeric)
        }));
    }
    let figures = of.lines.len().div_ceil(MOST_LINES);
    let at_once = of.lines.len().div_ceil(figures);
    let mut parts = Vec::new();
    for x in &along {
        let is_free = |key: &&str| {
            x.combinations(&Factor::new(grid, vec![key], &of.scenarios)) > x.levels.len()
        };
        let others = factors(grid, keys().filter(is_free), &of.scenarios);
        let room = LEVEL_WIDTH.max(LINE_WIDTH * at_once) * x.levels.len().min(MOST_TICKS + 3);
        let rows = facets(
            grid,
            &others,
            &of.scenarios,
            (PANELS_WIDTH / room).clamp(1, 5),
        );
        if rows.iter().map(|row| row.1.len()).sum::<usize>() > MOST_PANELS {
            continue;
        }
        for (index, lines) in of.lines.chunks(at_once).enumerate() {
            let [measure, parameter] = &of.slugs;
            let mut name = format!("{measure}-against-{}-{parameter}", slug(x.keys[0]));
            name.extend((figures > 1).then(|| format!("-part-{}", index + 1)));
            let nominal = match of.measure.is_share() && of.target.is_some() {
                true => " The black line is the nominal level.",
                false => "",
            };
            let (title, detail) = (&of.title, &of.detail);
            let text = format!("{title}{detail} The bars are 95% Monte Carlo intervals.{nominal}");
            parts.push(Part::Figure(
                Caption::new(name, text),
                figure(grid, of, lines, x, &rows),
            ));
        }
    }
    parts
}

fn figure(
    grid: &Grid<'_>,
    of: &Comparison,
    lines: &[Line],
    factor: &Factor<'_>,
    rows: &[(String, Vec<Facet>)],
) -> Figure {
    let (x, places, x_label) = factor_axis(grid, factor);
    let y = measure_axis(of, of.values().flat_map(|found| extent(of.measure, found)));
    let columns = rows[0].1.len();
    // Lines stand a little apart, so that their bars do not hide each other.
    let stride = (smallest_gap(&places) * 0.55 / lines.len() as f64)
        .min((x.end - x.start) * 0.006 * (columns + 1) as f64);
    let radius = if columns > 2 || places.len() > MOST_TICKS {
        2.2
    } else {
        3.0
    };
    let pen = |line: &Line| Pen {
        colour: colour(line.method),
        width: 1.1,
        ..Pen::series(line.style)
    };
    let symbol = |line: &Line| Symbol {
        colour: colour(line.method),
        radius,
        ..Symbol::series(line.style)
    };
    let panel = |(title, scenarios): &Facet, is_last: bool| {
        let x = if is_last {
            x.clone()
        } else {
            x.clone().unlabelled()
        };
        let mut panel = Panel::new(title, x, y.clone());
        of.target
            .into_iter()
            .for_each(|target| panel.horizontal(target, Pen::TARGET));
        let mut scenarios: Vec<_> = scenarios
            .iter()
            .map(|at| (places[factor.of[at]], *at))
            .collect();
        scenarios.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (index, line) in lines.iter().enumerate() {
            let offset = stride * (index as f64 - (lines.len() - 1) as f64 / 2.0);
            let found =
                (scenarios.iter()).filter_map(|&(x, at)| Some((x + offset, line.values[at]?)));
            for (x, found) in found.clone() {
                let bar = Pen::solid(colour(line.method), 0.8);
                panel.line(interval(of.measure, found).map(|end| (x, end)), bar);
            }
            let points = found.map(|(x, found)| (x, found.value));
            panel.line(points.clone(), pen(line));
            panel.points(points, symbol(line));
        }
        panel
    };
    let row = |(index, (heading, facets)): (usize, &(String, Vec<Facet>))| Row {
        heading: heading.clone(),
        height: (420.0 / rows.len().max(columns) as f64).clamp(115.0, 210.0),
        panels: Vec::from_iter(
            facets
                .iter()
                .map(|facet| panel(facet, index + 1 == rows.len())),
        ),
    };
    Figure {
        x_label,
        y_label: of.title.clone(),
        rows: rows.iter().enumerate().map(row).collect(),
        legend: Vec::from_iter(
            lines
                .iter()
                .map(|at| (Key::Both(pen(at), symbol(at)), at.label.clone())),
        ),
        shape: Shape::Roomy,
    }
}

/// The axis, each level's place on it, and its label.
fn factor_axis(grid: &Grid<'_>, factor: &Factor<'_>) -> (Axis, Vec<f64>, String) {
    let count = factor.levels.len();
    let mut label =
        Vec::from_iter(factor.keys.iter().map(|key| grid.choices.heading(key))).join(", ");
    let evenness = |places: &[f64]| {
        let axis = Axis::linear(places.iter().copied());
        smallest_gap(places) / (axis.end - axis.start)
    };
    let mut places: Vec<f64> = (0..count).map(|at| at as f64).collect();
    if let Some(numbers) = factor.numbers() {
        if count > MOST_TICKS {
            return (Axis::linear(numbers.iter().copied()), numbers, label);
        }
        let logs = Vec::from_iter(numbers.iter().map(|&number| libm::log(number)));
        let is_log =
            numbers.iter().all(|&it| it > 0.0) && evenness(&logs) > 1.5 * evenness(&numbers);
        label.extend(is_log.then_some(" (log scale)"));
        places = if is_log { logs } else { numbers };
    }
    let name = |level| {
        Vec::from_iter(factor.settings(grid, level).iter().map(|pair| &*pair[1])).join(", ")
    };
    let mut ticks = Vec::from_iter(places.iter().copied().zip((0..count).map(name)));
    ticks.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (first, last) = (ticks[0].0, ticks[count - 1].0);
    let margin = 0.4 * (last - first) / (count - 1) as f64;
    (
        Axis::named(first - margin, last + margin, ticks),
        places,
        label,
    )
}

fn smallest_gap(places: &[f64]) -> f64 {
    let mut sorted = places.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
        .windows(2)
        .map(|pair| pair[1] - pair[0])
        .fold(f64::INFINITY, f64::min)
}
