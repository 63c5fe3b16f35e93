//! Each method's estimates against the reference method's, data set by data set.

use super::{Plot, Subject, bulk};
use crate::{
    report::{
        figure::{Axis, Figure, Panel, Pen, Point, Shape, Symbol, colour},
        sample::Sample,
    },
    summary::Measure,
};

const MOST_POINTS: usize = 250;

pub(super) fn plot(of: &Subject<'_>) -> Plot {
    let (name, label) = (of.parameter.name, &of.parameter.label);
    let methods = of.parameter.methods_with(Measure::Mean);
    // A reference method may not have this parameter at all.
    let reference = *(methods.iter())
        .find(|&&method| of.grid.method(method).0 == of.grid.reference())
        .or(methods.first())?;
    let (reference_name, reference_label) = of.grid.method(reference);
    let panels = |sample: &Sample| {
        let clouds = methods.iter().filter(|&&method| method != reference);
        let clouds = clouds.filter_map(|&method| {
            let own = sample.series(of.grid.method(method).0, name)?;
            let pairs = sample.series(reference_name, name)?.paired_with(own);
            let points: Vec<Point> = (pairs
                .filter(|(x, y)| sample.keeps(name, x) && sample.keeps(name, y)))
            .map(|(x, y)| (x.estimate, y.estimate))
            .take(MOST_POINTS)
            .collect();
            (!points.is_empty()).then_some((method, points))
        });
        let clouds: Vec<_> = clouds.collect();
        let extent = clouds.iter().flat_map(|(_, points)| {
            [
                bulk(points.iter().map(|p| p.0)),
                bulk(points.iter().map(|p| p.1)),
            ]
            .concat()
        });
        let axis = Axis::linear(extent);
        let panel = |(method, points): (usize, Vec<Point>)| {
            let mut panel = Panel::new(of.grid.method(method).1, axis.clone(), axis.clone());
            panel.line([axis.start, axis.end].map(|end| (end, end)), Pen::TARGET);
            panel.points(points, Symbol::dot(colour(method), 1.5).faded(0.5));
            panel
        };
        clouds.into_iter().map(panel).collect()
    };
    let figure = Figure {
        x_label: format!("Estimate of {label} by {reference_label}"),
        y_label: "Estimate by the other method".into(),
        rows: of.by_scenario(135.0, panels),
        shape: Shape::Square,
        ..Figure::default()
    };
    let text = format!(
        "Estimates of {label} by each method against those by {reference_label} on the same data \
         set, with the line of equality. Up to {MOST_POINTS} replications are drawn, and a point \
         beyond the axes is put on their edge.{}",
        of.selection()
    );
    Some((figure, text))
}
