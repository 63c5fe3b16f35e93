//! Which statistic of which rows each measure is.

use survmc_core::Name;

use super::{
    Measure, Row, Series, Settings, Value,
    statistics::{self, Moments, square},
};

/// How one method did on one parameter in one scenario.
#[derive(Clone, Debug, PartialEq)]
pub struct Performance {
    /// The method.
    pub method: Name,
    /// The parameter.
    pub parameter: Name,
    /// The true value; NaN if it is unknown or differs between replications.
    pub truth: f64,
    /// Whether the truth is the null value, so that [`Measure::Power`] is the type I error.
    pub truth_is_null: bool,
    /// The rows of `summary.parquet`, in the order of [`Measure::ALL`]. A measure that these
    /// estimates do not define, such as bias with no true value, is left out.
    pub measures: Vec<(Measure, Value)>,
}

impl Performance {
    /// One measure, if these estimates define it.
    pub fn get(&self, measure: Measure) -> Option<Value> {
        let found = self.measures.iter().find(|(each, _)| *each == measure);
        found.map(|(_, value)| *value)
    }
}

/// A series with what its measures need from the rest of the scenario.
pub(super) struct Subject<'a> {
    pub series: &'a Series,
    pub reference: Option<&'a Series>,
    /// How many replications the method was fitted to.
    pub attempts: u64,
    /// The replications to leave out though they count, in increasing order.
    pub left_out: &'a [u32],
    pub settings: &'a Settings,
}

impl Subject<'_> {
    pub fn performance(&self) -> Performance {
        let mut truths = self
            .series
            .rows()
            .map(|row| row.truth)
            .filter(|truth| truth.is_finite());
        let first = truths.next().unwrap_or(f64::NAN);
        let varies = truths.any(|truth| truth != first);
        let truth = if varies { f64::NAN } else { first };

        let mut measures = Vec::new();
        self.accuracy(&mut measures);
        self.precision(varies, &mut measures);
        self.comparison(varies, &mut measures);
        let usable = self.series.rows().filter(Row::counts).count() as u64;
        measures.push((
            Measure::Convergence,
            statistics::share_of(usable, self.attempts),
        ));
        measures.retain(|(_, found)| found.n > 0 && !found.value.is_nan());
        measures.sort_by_key(|(measure, _)| *measure);

        let null = self.settings.nulls.get(&*self.series.parameter);
        Performance {
            method: self.series.method.clone(),
            parameter: self.series.parameter.clone(),
            truth,
            truth_is_null: truth == null.copied().unwrap_or(0.0),
            measures,
        }
    }

    fn keeps(&self, row: &Row) -> bool {
        row.counts() && self.left_out.binary_search(&row.replication).is_err()
    }

    fn rows(&self) -> impl Iterator<Item = Row> + Clone {
        self.series.rows().filter(|row| self.keeps(row))
    }

    /// Where the estimates lie, and how far from the truth.
    fn accuracy(&self, measures: &mut Vec<(Measure, Value)>) {
        let estimates = self.rows().map(|row| row.estimate);
        let judged = self.rows().filter(|row| row.truth.is_finite());
        let errors = judged.clone().map(|row| row.estimate - row.truth);
        let mse = statistics::mean(errors.clone().map(square));
        let intervals = judged.clone().filter(Row::has_interval);
        measures.extend([
            (Measure::Mean, statistics::mean(estimates.clone())),
            (Measure::Median, statistics::median(estimates)),
            (Measure::Bias, statistics::mean(errors.clone())),
            (
                Measure::StandardisedBias,
                statistics::standardised_mean(errors),
            ),
            (Measure::Mse, mse),
            (Measure::Rmse, statistics::root(mse)),
            (
                Measure::Coverage,
                statistics::share(intervals.map(|row| row.covers(row.truth))),
            ),
        ]);
        if judged.clone().all(|row| row.truth != 0.0) {
            let relative = judged.map(|row| (row.estimate - row.truth) / row.truth);
            measures.push((Measure::RelativeBias, statistics::mean(relative)));
        }
    }

    /// How much the estimates vary, and whether standard errors, intervals and tests know it.
    fn precision(&self, truth_varies: bool, measures: &mut Vec<(Measure, Value)>) {
        let origin = move |row: &Row| origin(row, truth_varies);
        let placed = self.rows().filter(move |row| origin(row).is_finite());
        let deviation = move |row: Row| row.estimate - origin(&row);
        let deviations = placed.clone().map(deviation);
        let moments = Moments::of(deviations.clone());

        let se = |row: Row| if row.se.is_finite() { row.se } else { f64::NAN };
        let variances = placed.clone().map(se).filter(|se| !se.is_nan()).map(square);
        let model_se = statistics::root(statistics::mean(variances));
        let with_se = placed.clone().map(move |row| (deviation(row), se(row)));
        let relative_error = statistics::relative_error_of_se(with_se, moments, model_se);

        let intervals = placed.filter(Row::has_interval);
        let centred = intervals.map(|row| row.covers(origin(&row) + moments.mean));
        let widths = self
            .rows()
            .filter(Row::has_interval)
            .map(|row| row.upper - row.lower);
        // 1 − 0.95 is a little above 0.05, and 1 − 0.9 a little below 0.1.
        let size = ((1.0 - self.settings.level) * 1e12).round() / 1e12;
        let p_values = self.rows().map(|row| row.p_value).filter(|p| !p.is_nan());
        measures.extend([
            (
                Measure::EmpiricalSe,
                statistics::standard_deviation(deviations, moments),
            ),
            (Measure::ModelSe, model_se),
            (Measure::RelativeErrorSe, relative_error),
            (Measure::BiasEliminatedCoverage, statistics::share(centred)),
            (Measure::IntervalWidth, statistics::mean(widths)),
            (
                Measure::Power,
                statistics::share(p_values.map(|p| p <= size)),
            ),
        ]);
    }

    /// The method beside the reference method, on the replications where both count.
    fn comparison(&self, truth_varies: bool, measures: &mut Vec<(Measure, Value)>) {
        let Some(reference) = self.reference else {
            return;
        };
        let pairs = self.series.paired_with(reference);
        let pairs = pairs.filter(|(own, other)| self.keeps(own) && other.counts());
        let differences = pairs
            .clone()
            .map(|(own, other)| own.estimate - other.estimate);
        let deviation = move |row: Row| row.estimate - origin(&row, truth_varies);
        let deviations = pairs
            .map(move |(own, other)| (deviation(own), deviation(other)))
            .filter(|(own, other)| own.is_finite() && other.is_finite());
        measures.extend([
            (
                Measure::RelativePrecision,
                statistics::variance_gain(deviations),
            ),
            (Measure::Difference, statistics::mean(differences)),
        ]);
    }
}

/// What an estimate's spread is measured from: a truth that moves between replications is no
/// part of the estimator's variance.
fn origin(row: &Row, truth_varies: bool) -> f64 {
    if truth_varies { row.truth } else { 0.0 }
}
