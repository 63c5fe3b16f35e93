//! Confidence intervals, ranked by how nearly they miss the true value.

use super::{Plot, Subject, bulk};
use crate::{
    report::{
        figure::{Axis, Figure, INK, Key, PALE, Panel, Pen, Shape, colour},
        percent,
        sample::Sample,
    },
    summary::Row,
};

const MOST_INTERVALS: usize = 200;
const HEIGHT: f64 = 130.0;

pub(super) fn plot(of: &Subject<'_>) -> Plot {
    let (name, level) = (&of.parameter.label, of.grid.input.settings.level);
    let (covers, nominal) = (Pen::solid(PALE, 1.0), Pen::solid(INK, 1.0).dashed());
    let ticks = [0, 25, 50, 75, 100].map(|tick| (f64::from(tick), tick.to_string()));
    let y = Axis::named(0.0, 101.0, ticks.into());
    let panels = |sample: &Sample| {
        let zip = |method| ranked(sample.rows(of.grid.method(method).0, of.parameter.name));
        let zips = (0..of.grid.method_count()).map(|method| (method, zip(method)));
        let zips: Vec<_> = zips.filter(|(_, rows)| !rows.is_empty()).collect();
        let extent = zips.iter().flat_map(|(_, rows)| {
            bulk(
                rows.iter()
                    .flat_map(|row| [row.lower - row.truth, row.upper - row.truth]),
            )
        });
        let x = Axis::linear(extent.chain([0.0]));
        let panel = |(method, rows): &(usize, Vec<Row>)| {
            let mut panel = Panel::new(of.grid.method(*method).1, x.clone(), y.clone());
            let width = (HEIGHT / rows.len() as f64).min(2.0);
            for (rank, row) in rows.iter().enumerate() {
                let centile = 100.0 * (rank as f64 + 0.5) / rows.len() as f64;
                let ends =
                    [row.lower, row.upper].map(|end| (end - row.truth).clamp(x.start, x.end));
                let pen = if row.covers(row.truth) {
                    covers
                } else {
                    Pen::solid(colour(*method), 1.0)
                };
                panel.line(ends.map(|end| (end, centile)), Pen { width, ..pen });
            }
            panel.vertical(0.0, Pen::TARGET);
            panel.horizontal(100.0 * level, nominal);
            panel
        };
        zips.iter().map(panel).collect()
    };
    let figure = Figure {
        x_label: format!("Interval for {name}, minus the true value"),
        y_label: "Centile".into(),
        rows: of.by_scenario(HEIGHT, panels),
        legend: vec![
            (
                Key::Line(Pen {
                    width: 3.0,
                    ..covers
                }),
                "Covers (misses are in colour)".into(),
            ),
            (Key::Line(nominal), percent(level)),
        ],
        shape: Shape::Narrow,
    };
    let text = format!(
        "Zip plot of the {} intervals for {name}, ranked by how far the true value is towards \
         their end. With correct coverage, the misses start at the dashed line. Up to \
         {MOST_INTERVALS} intervals are drawn, evenly spaced in rank, and the longest are cut at \
         the panel's edge.{}",
        percent(level),
        of.selection(),
    );
    Some((figure, text))
}

/// Evenly spaced ranks, with every miss above every interval that covers. For Wald intervals the
/// order is that of |estimate − truth| / SE.
fn ranked(rows: impl Iterator<Item = Row>) -> Vec<Row> {
    let nearness = |row: &Row| {
        let end = if row.truth < row.estimate {
            row.lower
        } else {
            row.upper
        };
        // `max` turns the NaN of an estimate on both the truth and its end into 0.
        ((row.estimate - row.truth) / (row.estimate - end))
            .abs()
            .max(0.0)
    };
    let mut rows: Vec<_> = (rows.filter(|row| row.has_interval() && row.truth.is_finite()))
        .map(|row| (!row.covers(row.truth), nearness(&row), row))
        .collect();
    rows.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let count = rows.len().min(MOST_INTERVALS);
    (0..count)
        .map(|rank| rows[(2 * rank + 1) * rows.len() / (2 * count)].2)
        .collect()
}

#[cfg(test)]
mod tests {
    use survmc_core::Status;

    use super::*;

    #[test]
    fn thinning_keeps_the_share_of_misses_and_puts_them_on_top() {
        // Estimates are uniform on (−1, 1), so intervals of ±0.9 miss 10% of the time.
        let rows = (0..10_000).map(|replication| {
            let estimate = (f64::from(replication) + 0.5) / 5000.0 - 1.0;
            Row {
                replication,
                status: Status::Converged,
                truth: 0.0,
                estimate,
                se: f64::NAN,
                lower: estimate - 0.9,
                upper: estimate + 0.9,
                p_value: f64::NAN,
            }
        });
        let drawn = ranked(rows);
        assert_eq!(drawn.len(), 200);
        assert_eq!(drawn.iter().position(|row| !row.covers(0.0)), Some(180));
        assert!(drawn.is_sorted_by_key(|row| row.estimate.abs()));
    }
}
