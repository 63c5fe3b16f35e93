//! The figures of a report, and those of a single fit.

mod cost;
mod distribution;
mod fit;
mod lollipop;
mod nested_loop;
mod pairs;
mod trend;
mod zip;

pub use fit::{cluster_effects, cumulative_hazards, trace};
use survmc_core::numerics::distributions::normal_quantile;

pub use super::figure::Figure;
use super::{
    Caption, Part,
    comparison::Comparison,
    figure::{Axis, Panel, Row},
    grid::{Grid, ParameterResults},
    sample::Sample,
};
use crate::summary::{Measure, Value, quantile};

/// What one figure is drawn from.
struct Subject<'a> {
    grid: &'a Grid<'a>,
    parameter: &'a ParameterResults<'a>,
    samples: &'a [Sample],
}

/// A figure and its caption, if the results have what it needs.
type Plot = Option<(Figure, String)>;

/// The measure against a design factor. Rejections that no factor moves get a lollipop plot, as
/// bias and coverage do anyway.
pub(super) fn main_figures(grid: &Grid<'_>, of: &Comparison) -> Vec<Part> {
    let figures = trend::plots(grid, of);
    match figures.is_empty() && of.measure == Measure::Power {
        true => Vec::from_iter(part(
            &format!("lollipop-{}", of.slugs.join("-")),
            lollipop::plot(grid, of),
        )),
        false => figures,
    }
}

/// The figures for a supplement.
pub(super) fn of_parameter(
    grid: &Grid<'_>,
    parameter: &ParameterResults<'_>,
    samples: &[Sample],
) -> Vec<Part> {
    let of = &Subject {
        grid,
        parameter,
        samples,
    };
    let measured = |measure, plot: fn(&Grid<'_>, &Comparison) -> Plot| {
        plot(grid, Comparison::of(grid, parameter, measure).first()?)
    };
    let plots = (!parameter.is_test()).then(|| {
        [
            ("lollipop-bias", measured(Measure::Bias, lollipop::plot)),
            (
                "lollipop-coverage",
                measured(Measure::Coverage, lollipop::plot),
            ),
            ("zip", zip::plot(of)),
            ("distribution", distribution::plot(of)),
            (
                "nested-loop-bias",
                measured(Measure::Bias, nested_loop::plot),
            ),
            (
                "nested-loop-rmse",
                measured(Measure::Rmse, nested_loop::plot),
            ),
            (
                "nested-loop-coverage",
                measured(Measure::Coverage, nested_loop::plot),
            ),
            ("error-against-time", cost::plot(of)),
            ("method-against-method", pairs::plot(of)),
        ]
    });
    let named = |(kind, plot)| part(&format!("{kind}-{}", parameter.slug), plot);
    plots.into_iter().flatten().filter_map(named).collect()
}

fn part(name: &str, plot: Plot) -> Option<Part> {
    let (figure, text) = plot.filter(|(figure, _)| !figure.rows.is_empty())?;
    Some(Part::Figure(Caption::new(name, text), figure))
}

impl Subject<'_> {
    fn axis_label(&self, measure: Measure) -> String {
        format!("{} of {}", measure.title(), self.parameter.label)
    }

    fn scenario_label(&self, scenario: usize) -> String {
        let label = self.grid.label(&self.grid.scenarios()[scenario]);
        let word = if label.is_empty() { "" } else { "Scenario " };
        word.to_owned() + &label.replace(" = ", "\u{a0}=\u{a0}")
    }

    /// Ends the caption of a figure that has only some of the scenarios.
    fn selection(&self) -> String {
        let (drawn, all) = (self.samples.len(), self.grid.scenarios().len());
        let has_coverage = !self.parameter.methods_with(Measure::Coverage).is_empty();
        let why = match self.grid.input.drawn.is_empty() && has_coverage {
            true => ", among them the one with the worst coverage of any parameter",
            false => "",
        };
        match drawn == all {
            true => String::new(),
            false => format!(" The figure has {drawn} of the {all} scenarios{why}."),
        }
    }

    /// Rows of panels under each drawn scenario's heading, or side by side if each has only one.
    fn by_scenario(&self, height: f64, panels: impl Fn(&Sample) -> Vec<Panel>) -> Vec<Row> {
        let groups = self.samples.iter();
        let groups = groups.map(|sample| (self.scenario_label(sample.scenario), panels(sample)));
        let groups: Vec<_> = groups.collect();
        if groups.iter().any(|(_, panels)| panels.len() > 1) {
            let rows = |(label, panels): &(String, Vec<_>)| Row::wrap(label, panels, 4, height);
            return groups.iter().flat_map(rows).collect();
        }
        let titled = groups.into_iter().filter_map(|(label, mut panels)| {
            let mut panel = panels.pop()?;
            panel.title = format!("{label}\n{}", panel.title);
            Some(panel)
        });
        Row::wrap("", &titled.collect::<Vec<_>>(), 4, height)
    }
}

/// The ends of a 95% Monte Carlo interval.
fn interval(measure: Measure, found: Value) -> [f64; 2] {
    let (least, greatest) = measure.range();
    let reach = normal_quantile(0.975) * found.mcse;
    [found.value - reach, found.value + reach].map(|end| end.clamp(least, greatest))
}

/// What an axis must hold to show a value, which may have no interval.
fn extent(measure: Measure, found: Value) -> [f64; 3] {
    let [low, high] = interval(measure, found);
    [low, found.value, high]
}

/// The central 99% of `values`, so that a wild estimate does not flatten the rest.
fn bulk(values: impl Iterator<Item = f64>) -> [f64; 2] {
    let mut values: Vec<_> = values.filter(|value| value.is_finite()).collect();
    [0.005, 0.995].map(|share| quantile(&mut values, share))
}

/// An axis for values of a comparison's measure, which also holds its target.
fn measure_axis(of: &Comparison, values: impl Iterator<Item = f64>) -> Axis {
    let mut axis = Axis::linear(values.chain(of.target));
    if of.measure.is_share() {
        axis.end = axis.end.min(1.0 + 0.04 * (1.0 - axis.start));
    }
    axis
}
