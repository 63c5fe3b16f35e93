//! A measure for every method and scenario, with its Monte Carlo interval.

use super::{Plot, Subject, extent, interval, measure_axis, nested_loop};
use crate::{
    report::figure::{Axis, Figure, Panel, Pen, Point, Row, Symbol, colour},
    summary::{Measure, Value},
};

/// With more scenarios than this, they run along the x axis and each method has a panel.
const MOST_PANELS: usize = 12;

pub(super) fn plot(of: &Subject<'_>, measure: Measure) -> Plot {
    let methods = of.parameter.methods_with(measure);
    let values = of
        .parameter
        .cells
        .values()
        .filter_map(|cell| cell.get(measure));
    let ends = values.flat_map(|found| extent(measure, found));
    let axis = measure_axis(measure, ends, of.target(measure));
    let figure = match of.grid.scenarios().len() {
        _ if methods.is_empty() => return None,
        ..=MOST_PANELS => panel_per_scenario(of, measure, &methods, &axis),
        _ => panel_per_method(of, measure, &methods, &axis),
    };
    let text = format!(
        "{}. Each stem runs from {} to the value, and the bar around the value is its 95% Monte \
         Carlo interval.",
        of.axis_label(measure),
        of.target(measure),
    );
    Some((figure, text))
}

fn panel_per_scenario(of: &Subject<'_>, measure: Measure, methods: &[usize], x: &Axis) -> Figure {
    let y = Axis::list(methods.iter().map(|&method| of.grid.methods[method].into()));
    let panel = |scenario| {
        let mut panel = Panel::new(of.scenario_label(scenario), x.clone(), y.clone());
        panel.vertical(of.target(measure), Pen::TARGET);
        for (place, &method) in methods.iter().enumerate() {
            let found = of.parameter.get(scenario, method, measure);
            let values = Vec::from_iter(found.map(|found| (place as f64, found)));
            draw(
                &mut panel,
                of,
                measure,
                (method, 3.0),
                &values,
                |at, value| (value, at),
            );
        }
        panel
    };
    let panels: Vec<_> = (0..of.grid.scenarios().len()).map(panel).collect();
    let most = if panels.len() == 4 { 2 } else { 3 };
    Figure {
        x_label: of.axis_label(measure),
        rows: Row::wrap("", &panels, most, 8.0 + 17.0 * methods.len() as f64),
        ..Figure::default()
    }
}

fn panel_per_method(of: &Subject<'_>, measure: Measure, methods: &[usize], y: &Axis) -> Figure {
    let scenarios = of.grid.scenarios();
    let radius = (240.0 / scenarios.len() as f64).clamp(1.0, 3.0);
    let strip = |&method: &usize| {
        let mut panel = nested_loop::strip(of, y, of.target(measure));
        let values = scenarios
            .iter()
            .enumerate()
            .filter_map(|(index, scenario)| {
                Some((
                    scenario.scenario.into(),
                    of.parameter.get(index, method, measure)?,
                ))
            });
        let values: Vec<_> = values.collect();
        draw(
            &mut panel,
            of,
            measure,
            (method, radius),
            &values,
            |at, value| (at, value),
        );
        Row {
            heading: of.grid.methods[method].into(),
            height: (520.0 / methods.len() as f64).clamp(64.0, 160.0),
            panels: vec![panel],
        }
    };
    nested_loop::over_factors(of, measure, methods.iter().map(strip).collect())
}

/// Draws one method's `values`, each with its position; `place` turns the two into a point.
fn draw(
    panel: &mut Panel,
    of: &Subject<'_>,
    measure: Measure,
    (method, radius): (usize, f64),
    values: &[(f64, Value)],
    place: fn(f64, f64) -> Point,
) {
    let bar = Pen::solid(colour(method), 1.6 * radius).faded(0.35);
    for &(at, found) in values {
        panel.line(interval(measure, found).map(|end| place(at, end)), bar);
    }
    let stem = Pen::solid(colour(method), radius / 3.0);
    for &(at, found) in values {
        panel.line(
            [of.target(measure), found.value].map(|end| place(at, end)),
            stem,
        );
    }
    let heads = values.iter().map(|&(at, found)| place(at, found.value));
    panel.points(heads, Symbol::dot(colour(method), radius));
}
