//! Where each method's estimates fall.

use super::{Plot, Subject, bulk};
use crate::{
    report::{
        figure::{Axis, Figure, INK, Key, Mark, Panel, Pen, Row, Symbol, colour},
        sample::Sample,
    },
    summary::{Measure, quantile},
};

pub(super) fn plot(of: &Subject<'_>) -> Plot {
    let name = &of.parameter.label;
    let methods = of.parameter.methods_with(Measure::Mean);
    let y = Axis::list(
        methods
            .iter()
            .map(|&method| of.grid.method(method).1.into()),
    );
    let (median, truth_pen) = (Symbol::dot(INK, 2.5), Pen::solid(INK, 1.0));
    let panel = |sample: &Sample| {
        let estimates = methods.iter().map(|&method| {
            let rows = sample.rows(of.grid.method(method).0, of.parameter.name);
            rows.map(|row| row.estimate).collect::<Vec<_>>()
        });
        let estimates: Vec<_> = estimates.collect();
        let truth = |&method: &usize| {
            let cell = of.parameter.cells.get(&(sample.scenario, method));
            cell.map_or(f64::NAN, |cell| cell.truth)
        };
        let extent = estimates
            .iter()
            .flat_map(|values| bulk(values.iter().copied()));
        let x = Axis::linear(extent.chain(methods.iter().map(truth)));
        let mut panel = Panel::new(of.scenario_label(sample.scenario), x, y.clone());
        panel.y.end -= 0.2;
        for ((place, method), mut values) in (0..).map(f64::from).zip(&methods).zip(estimates) {
            let outline = histogram(&values, &panel.x).into_iter();
            let outline = outline.map(|(x, height)| (x, place + 0.1 - 0.72 * height));
            let fill = Pen::solid(colour(*method), 0.0).faded(0.6);
            panel.marks.push(Mark::Area(outline.collect(), fill));
            let mut at = |share| (quantile(&mut values, share), place + 0.1);
            panel.line([at(0.025), at(0.975)], Pen::solid(INK, 0.75));
            panel.line([at(0.25), at(0.75)], Pen::solid(INK, 2.25));
            panel.points([at(0.5)], median);
            panel.line(
                [-0.68, 0.32].map(|end| (truth(method), place + end)),
                truth_pen.dashed(),
            );
        }
        panel
    };
    let panels: Vec<_> = of.samples.iter().map(panel).collect();
    let figure = Figure {
        x_label: format!("Estimate of {name}"),
        rows: Row::wrap("", &panels, 2, 12.0 + 34.0 * methods.len() as f64),
        legend: vec![
            (Key::Point(median), "Median".into()),
            (Key::Line(Pen::solid(INK, 2.25)), "Central 50%".into()),
            (Key::Line(Pen::solid(INK, 0.75)), "Central 95%".into()),
            (Key::Line(truth_pen.dashed()), "True value".into()),
        ],
        ..Figure::default()
    };
    let text = format!(
        "The distribution of the estimates of {name}. Each histogram has its own height, and the \
         axis holds at least the central 99% of each.{}",
        of.selection()
    );
    (!methods.is_empty()).then_some((figure, text))
}

/// The outline of a histogram of height 1, over the part of `axis` where the values are.
fn histogram(values: &[f64], axis: &Axis) -> Vec<(f64, f64)> {
    let inside = || {
        values
            .iter()
            .copied()
            .filter(|x| (axis.start..=axis.end).contains(x))
    };
    let (Some(low), Some(high)) = (inside().reduce(f64::min), inside().reduce(f64::max)) else {
        return Vec::new();
    };
    // Rice's rule, with bins wide enough to see even if every value is the same.
    let bins = (2.0 * libm::cbrt(values.len() as f64)).ceil().min(60.0);
    let width = ((high - low) / bins).max((axis.end - axis.start) / 200.0);
    let mut counts = vec![0.0; bins as usize];
    for value in inside() {
        counts[((value - low) / width).min(bins - 1.0) as usize] += 1.0;
    }
    let tallest = counts.iter().copied().fold(1.0, f64::max);
    let edge = |bin: usize| low + width * bin as f64;
    let tops = counts.iter().enumerate();
    let tops = tops.flat_map(|(bin, count)| [bin, bin + 1].map(|at| (edge(at), count / tallest)));
    let feet = [(edge(counts.len()), 0.0), (low, 0.0)];
    tops.chain(feet).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_histogram_counts_what_is_on_the_axis() {
        // Eight values give four bins; the last value is off the axis.
        let values = [0.0, 0.5, 0.5, 0.9, 1.5, 3.5, 4.0, 90.0];
        let outline = histogram(&values, &Axis::linear([0.0, 4.0]));
        let tops: Vec<_> = outline.into_iter().step_by(2).take(4).collect();
        assert_eq!(tops, [(0.0, 1.0), (1.0, 0.25), (2.0, 0.0), (3.0, 0.5)]);
    }
}
