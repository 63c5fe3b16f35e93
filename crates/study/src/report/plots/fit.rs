//! Figures of a single fit.

use indexmap::IndexMap;
use survmc_core::{Frame, Name, Parameter, numerics::distributions::normal_quantile};

use crate::report::{
    figure::{Axis, Figure, GREY, Key, Panel, Pen, Point, Row, Shape, Symbol, colour},
    percent,
};
use crate::support::grouped;

/// Each parameter against the iteration, with any true value as a dashed line.
///
/// `iterations` are what an [`Observer`](survmc_core::Observer) was given. The baseline hazard's
/// parameters are left out, so SAEM on a random intercept and slope gives the three panels of
/// El-Nouty and Kuhn's Figure 1.
pub fn trace(iterations: &[(u32, Vec<(Name, f64)>)], truth: &[(Name, f64)]) -> Figure {
    let points = iterations.iter().flat_map(|(number, values)| {
        (values.iter()).map(|(name, value)| (&**name, (f64::from(*number), *value)))
    });
    let mut paths = grouped(points.filter(|(_, point)| point.1.is_finite()));
    paths.retain(|name, _| !matches!(Parameter::parse(name), Parameter::Baseline { .. }));
    let x = Axis::count(iterations.iter().map(|step| f64::from(step.0)));
    let (path_pen, truth_pen) = (Pen::solid(colour(0), 1.25), Pen::TARGET.dashed());
    let mut legend = Vec::new();
    let mut panels = Vec::new();
    for (name, path) in paths {
        let truth = truth.iter().find(|entry| &*entry.0 == name);
        let truth = truth.map(|entry| entry.1).filter(|value| value.is_finite());
        let y = Axis::linear(path.iter().map(|point| point.1).chain(truth));
        let mut panel = Panel::new(name, x.clone(), y);
        if path.len() <= 30 {
            panel.points(path.clone(), Symbol::dot(colour(0), 2.0));
        }
        panel.line(path, path_pen);
        if let Some(truth) = truth {
            panel.horizontal(truth, truth_pen);
            legend = vec![
                (Key::Line(path_pen), "Estimate".into()),
                (Key::Line(truth_pen), "True value".into()),
            ];
        }
        panels.push(panel);
    }
    Figure {
        x_label: "Iteration".into(),
        rows: panels
            .chunks(3)
            .flat_map(|row| Row::wrap("", row, 3, 170.0))
            .collect(),
        legend,
        ..Figure::default()
    }
}

/// The cumulative hazard of each stratum, from
/// [`Details::baseline`](survmc_core::Details::baseline), drawn as steps at its times.
pub fn cumulative_hazards(baseline: &Frame) -> Figure {
    const MOST_IN_A_PANEL: usize = 3;
    let (Some(times), Some(hazards)) = (baseline.values("time"), baseline.values("cumhaz")) else {
        return Figure::default();
    };
    let strata = baseline.column("stratum");
    let origin = times.iter().copied().fold(0.0, f64::min);
    let mut curves: IndexMap<String, Vec<Point>> = IndexMap::new();
    for (row, (&time, &hazard)) in times.iter().zip(hazards).enumerate() {
        let name = strata.map(|column| format!("Stratum {}", column.label(column.values[row])));
        let curve = curves.entry(name.unwrap_or_default());
        let curve = curve.or_insert_with(|| vec![(origin, 0.0)]);
        curve.extend([(time, curve[curve.len() - 1].1), (time, hazard)]);
    }
    let x = Axis::linear(times.iter().copied().chain([origin]));
    let y = Axis::linear(hazards.iter().copied().chain([0.0]));
    let mut figure = Figure {
        x_label: "Time".into(),
        y_label: "Cumulative baseline hazard".into(),
        ..Figure::default()
    };
    if curves.len() > MOST_IN_A_PANEL {
        let panel = |(name, curve): (String, Vec<Point>)| {
            let mut panel = Panel::new(name, x.clone(), y.clone());
            panel.line(curve, Pen::series(0));
            panel
        };
        let panels: Vec<_> = curves.into_iter().map(panel).collect();
        figure.rows = Row::wrap("", &panels, 4, 120.0);
    } else if !curves.is_empty() {
        let mut panel = Panel::new("", x, y);
        for (index, (name, curve)) in curves.into_iter().enumerate() {
            panel.line(curve, Pen::series(index));
            if strata.is_some() {
                figure.legend.push((Key::Line(Pen::series(index)), name));
            }
        }
        figure.rows = Row::wrap("", &[panel], 1, 320.0);
    }
    figure
}

/// Each cluster's predicted effects with intervals at `level`, from
/// [`Details::cluster_effects`](survmc_core::Details::cluster_effects), ranked by the first effect.
pub fn cluster_effects(effects: &Frame, level: f64) -> Figure {
    const MOST_NAMED: usize = 60;
    let columns = ["cluster", "effect", "estimate", "se"].map(|name| effects.column(name));
    let [Some(cluster), Some(effect), Some(estimate), Some(se)] = columns else {
        return Figure::default();
    };
    let by_effect = grouped(
        effect
            .values
            .iter()
            .map(|&code| effect.label(code))
            .zip(0..),
    );
    let mut ranked = by_effect.values().next().cloned().unwrap_or_default();
    ranked.sort_by(|&a, &b| estimate.values[b].total_cmp(&estimate.values[a]));
    let name = |row: usize| cluster.label(cluster.values[row]);
    let ranks: indexmap::IndexSet<String> = ranked.into_iter().map(name).collect();

    let named = ranks.len() <= MOST_NAMED;
    let (y, height, radius) = if named {
        let height = 12.0 * ranks.len() as f64 + 10.0;
        (Axis::list(ranks.iter().cloned()), height, 2.5)
    } else {
        let count = ranks.len() as f64;
        (
            Axis::named(1.01 * count, -0.01 * count, Vec::new()),
            480.0,
            1.25,
        )
    };
    let reach = |row: usize| normal_quantile(0.5 + level / 2.0) * se.values[row];
    let ends = |row: usize| [-1.0, 1.0].map(|side| estimate.values[row] + side * reach(row));
    let rank = |row: usize| {
        ranks
            .get_index_of(&name(row))
            .map_or(f64::NAN, |r| r as f64)
    };
    let (interval_pen, dot) = (
        Pen::solid(GREY, radius / 2.0),
        Symbol::dot(colour(0), radius),
    );
    let panel = |(title, rows): (String, Vec<usize>)| {
        let extent = rows.iter().flat_map(|&row| ends(row));
        let centres = rows.iter().map(|&row| estimate.values[row]);
        let x = Axis::linear(extent.chain(centres).chain([0.0]));
        let mut panel = Panel::new(title, x, y.clone());
        for &row in &rows {
            panel.line(ends(row).map(|end| (end, rank(row))), interval_pen);
        }
        panel.vertical(0.0, Pen::TARGET);
        panel.points(
            rows.iter().map(|&row| (estimate.values[row], rank(row))),
            dot,
        );
        panel
    };
    let panels: Vec<_> = by_effect.into_iter().map(panel).collect();
    Figure {
        x_label: "Effect on the log hazard".into(),
        y_label: if named { "Cluster" } else { "Clusters, ranked" }.into(),
        rows: Row::wrap("", &panels, 3, height),
        legend: vec![
            (Key::Point(dot), "Prediction".into()),
            (Key::Line(interval_pen), percent(level) + " interval"),
        ],
        shape: Shape::Narrow,
    }
}

#[cfg(test)]
mod tests {
    use survmc_core::Column;

    use super::*;
    use crate::report::figure::Mark;

    fn lines(panel: &Panel) -> Vec<&[Point]> {
        let lines = panel.marks.iter().filter_map(|mark| match mark {
            Mark::Line(points, _) => Some(points.as_slice()),
            _ => None,
        });
        lines.collect()
    }

    #[test]
    fn a_trace_has_a_panel_per_parameter_with_its_true_value() {
        let named = |values: [f64; 4]| -> Vec<(Name, f64)> {
            let names = ["beta.x", "var.intercept", "var.x", "baseline.rate"];
            names.map(Name::from).into_iter().zip(values).collect()
        };
        let steps = [
            (0, named([2.0, 1.0, 1.0, 0.1])),
            (1, named([0.9, 0.5, 0.7, 0.2])),
        ];
        let figure = trace(&steps, &named([0.7, 0.4, 0.8, 0.1]));
        let panels = &figure.rows[0].panels;
        assert_eq!((figure.rows.len(), panels.len()), (1, 3));
        assert_eq!(lines(&panels[0])[0], [(0.0, 2.0), (1.0, 0.9)]);
        assert_eq!(lines(&panels[2])[1][0].1, 0.8);
        assert!(figure.svg().contains("var.intercept"));
    }

    #[test]
    fn each_stratum_steps_up_from_zero() {
        let figure = cumulative_hazards(&Frame::from(vec![
            Column::texts("stratum", ["<a>", "<a>", "b\u{1}"].map(Some)),
            Column::numbers("time", [1.0, 3.0, 2.0]),
            Column::numbers("cumhaz", [0.5, 0.75, 0.25]),
        ]));
        let curves = lines(&figure.rows[0].panels[0]);
        assert_eq!(curves[0][2..], [(1.0, 0.5), (3.0, 0.5), (3.0, 0.75)]);
        assert_eq!(curves[1], [(0.0, 0.0), (2.0, 0.0), (2.0, 0.25)]);
        let svg = figure.svg();
        assert!(svg.contains("Stratum &lt;a&gt;") && !svg.contains('\u{1}'));
    }

    #[test]
    fn clusters_keep_the_first_effects_order_in_every_panel() {
        let effects = Frame::from(vec![
            Column::numbers("cluster", [1.0, 1.0, 2.0, 2.0]),
            Column::texts("effect", ["intercept", "x", "intercept", "x"].map(Some)),
            Column::numbers("estimate", [-1.0, 3.0, 1.0, 2.0]),
            Column::numbers("se", [1.0; 4]),
        ]);
        let figure = cluster_effects(&effects, 0.95);
        let (lower, rank) = lines(&figure.rows[0].panels[1])[0][0];
        assert!((lower - (3.0 - 1.959_964)).abs() < 1e-6);
        assert_eq!(rank, 1.0);
    }
}
