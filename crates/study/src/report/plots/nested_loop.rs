//! A measure across all scenarios, above a key to the levels that they have.

use super::{Plot, measure_axis};
use crate::report::{
    comparison::{Comparison, Line},
    figure::{Axis, Figure, GREY, INK, Key, Mark, Panel, Pen, Point, Row, colour},
    grid::Grid,
};

/// Lines in one panel: as many as there are patterns of dashes.
const MOST_LINES: usize = 3;

pub(super) fn plot(grid: &Grid<'_>, of: &Comparison) -> Plot {
    let count = grid.scenarios().len();
    let y = measure_axis(of, of.values().map(|found| found.value));
    let strips = of.lines.len().div_ceil(MOST_LINES);
    let row = |lines: &[Line]| {
        let mut panel = strip(grid, of, &y);
        for line in lines {
            let pen = Pen {
                width: if count > 50 { 1.1 } else { 1.5 },
                colour: colour(line.method),
                ..Pen::series(line.style)
            };
            panel.line(steps(grid, |at| Some(line.values[at]?.value)), pen);
            panel.legend.push((Key::Line(pen), line.label.clone()));
        }
        Row {
            heading: String::new(),
            height: (420.0 / strips as f64).clamp(110.0, 170.0),
            panels: vec![panel],
        }
    };
    let rows = of.lines.chunks(of.lines.len().div_ceil(strips)).map(row);
    let text = format!(
        "{}{} In this nested-loop plot, the steps at the foot give each scenario's levels, listed \
         from the lowest step to the highest.",
        of.title, of.detail,
    );
    (count > 2).then(|| (over_factors(grid, of, rows.collect()), text))
}

/// A line that is level across each scenario, and broken where one has no value.
fn steps(grid: &Grid<'_>, value: impl Fn(usize) -> Option<f64>) -> Vec<Point> {
    let mut points: Vec<Point> = Vec::new();
    for (index, scenario) in grid.scenarios().iter().enumerate() {
        let (x, y) = (
            f64::from(scenario.scenario),
            value(index).unwrap_or(f64::NAN),
        );
        match points.last_mut() {
            Some(last) if last.1 == y => last.0 = x + 0.5,
            _ => points.extend([(x - 0.5, y), (x + 0.5, y)]),
        }
    }
    points
}

fn scenario_axis(grid: &Grid<'_>) -> Axis {
    let last = grid.scenarios().last().map_or(1, |each| each.scenario);
    let mut axis = Axis::count([]);
    (axis.start, axis.end) = (0.5, f64::from(last) + 0.5);
    axis
}

/// An empty panel with the scenarios along it, and a line at the target.
pub(super) fn strip(grid: &Grid<'_>, of: &Comparison, y: &Axis) -> Panel {
    let mut panel = Panel::new("", scenario_axis(grid).unlabelled(), y.clone());
    of.target
        .into_iter()
        .for_each(|target| panel.horizontal(target, Pen::solid(GREY, 0.75)));
    panel
}

/// Puts the steps of the varied keys under `rows` of [strips](strip).
pub(super) fn over_factors(grid: &Grid<'_>, of: &Comparison, mut rows: Vec<Row>) -> Figure {
    const LONGEST_LABEL: usize = 120;
    let count = grid.factors.len() as f64;
    let mut panel = Panel::new("", scenario_axis(grid), Axis::named(count, 0.0, Vec::new()));
    for (place, (key, levels)) in (0..).map(f64::from).zip(&grid.factors) {
        let rise = 0.4 / (levels.len() - 1).max(1) as f64;
        let height = |index: usize| {
            let step = levels.get_index_of(grid.scenarios()[index].level(key))?;
            Some(place + 0.92 - rise * step as f64)
        };
        panel.line(steps(grid, height), Pen::solid(INK, 0.75));
        let levels = Vec::from_iter(levels.iter().map(|level| grid.choices.level(key, level)));
        let mut label = format!("\u{a0}{}: {}", grid.choices.heading(key), levels.join(", "));
        if let Some((cut, _)) = label.char_indices().nth(LONGEST_LABEL) {
            label.replace_range(cut.., "…");
        }
        panel.marks.push(Mark::Label((0.5, place + 0.48), label));
    }
    rows.push(Row {
        heading: String::new(),
        height: 32.0 * count,
        panels: vec![panel],
    });
    Figure {
        x_label: "Scenario".into(),
        y_label: of.title.clone(),
        rows,
        ..Figure::default()
    }
}
