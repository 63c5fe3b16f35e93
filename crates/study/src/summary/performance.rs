//! Which statistic of which rows each measure is.
//!
//! A first pass over the rows finds means and variances. A second finds the errors of their
//! ratios from the spread of influence values, so none assumes normal estimates. Only the median
//! needs a copy of a column.

use survmc_core::Name;

use super::{
    Measure, Row, Series, Settings, Value,
    statistics::{Moments, Share, excess, median, root, square, standard_deviation},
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
    /// Whether the null hypothesis holds, so that [`Measure::Power`] is the type I error.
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

    /// The replications that the method was fitted to, whether or not they count.
    pub fn attempts(&self) -> u64 {
        self.get(Measure::Convergence).map_or(0, |share| share.n)
    }

    /// What its [`Measure::Power`] is.
    pub fn rejections(&self) -> Rejections {
        match self.truth_is_null {
            true => Rejections::TypeOneError,
            false if self.truth.is_nan() => Rejections::Rate,
            false => Rejections::Power,
        }
    }
}

/// What a share of rejected tests is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejections {
    /// The null hypothesis is false.
    Power,
    /// It is true.
    TypeOneError,
    /// It may be either.
    Rate,
}

impl Rejections {
    /// Every kind.
    pub const ALL: [Self; 3] = [Self::Power, Self::TypeOneError, Self::Rate];

    /// The name that suits all the tests among `cells`.
    pub fn common<'a>(cells: impl IntoIterator<Item = &'a Performance>) -> Self {
        let tests = cells
            .into_iter()
            .filter(|each| each.get(Measure::Power).is_some());
        let common = |one, other| if one == other { one } else { Self::Rate };
        tests
            .map(Performance::rejections)
            .reduce(common)
            .unwrap_or(Self::Rate)
    }

    /// Its name in CSV, its heading, and its name within a sentence.
    pub fn names(self) -> [&'static str; 3] {
        match self {
            Self::Power => ["power", "Power", "power"],
            Self::TypeOneError => ["type_i_error", "Type I error", "type I error"],
            Self::Rate => ["rejection_rate", "Rejection rate", "rejection rate"],
        }
    }
}

/// A series with what its measures need from the rest of the scenario.
pub(super) struct SeriesInContext<'a> {
    pub series: &'a Series,
    pub reference: Option<&'a Series>,
    /// How many replications the method was fitted to.
    pub attempts: u64,
    /// The replications to leave out though they count, in increasing order.
    pub left_out: &'a [u32],
    pub settings: &'a Settings,
}

/// What the first pass gathers.
#[derive(Default)]
struct Sums {
    usable: u64,
    for_median: Vec<f64>,
    estimates: Moments,
    deviations: Moments,
    errors: Moments,
    squared_errors: Moments,
    absolute_errors: Moments,
    relative_errors: Moments,
    variances: Moments,
    widths: Moments,
    covered: Share,
    rejected: Share,
}

impl SeriesInContext<'_> {
    pub fn performance(&self) -> Performance {
        let mut truths = self
            .series
            .truths()
            .iter()
            .filter(|truth| truth.is_finite());
        let first = truths.next().copied().unwrap_or(f64::NAN);
        let truth_varies = truths.any(|&truth| truth != first);
        let truth = if truth_varies { f64::NAN } else { first };

        let sums = self.first_pass(truth_varies);
        let mut measures = self.second_pass(&sums, truth_varies).to_vec();
        measures.extend(self.comparison(truth_varies).into_iter().flatten());
        let usable = Share {
            hits: sums.usable,
            n: self.attempts,
        };
        measures.extend([
            (Measure::Mean, sums.estimates.mean()),
            (Measure::Median, median(sums.for_median)),
            (Measure::Bias, sums.errors.mean()),
            (Measure::Mse, sums.squared_errors.mean()),
            (Measure::Rmse, root(sums.squared_errors.mean())),
            (Measure::Mae, sums.absolute_errors.mean()),
            (Measure::ModelSe, root(sums.variances.mean())),
            (Measure::Coverage, sums.covered.value()),
            (Measure::IntervalWidth, sums.widths.mean()),
            (Measure::Power, sums.rejected.value()),
            (Measure::Convergence, usable.value()),
        ]);
        if sums.relative_errors.n == sums.errors.n {
            measures.push((Measure::RelativeBias, sums.relative_errors.mean()));
        }
        measures.retain(|(_, found)| found.n > 0 && !found.value.is_nan());
        measures.sort_by_key(|(measure, _)| *measure);

        Performance {
            method: self.series.method.clone(),
            parameter: self.series.parameter.clone(),
            truth,
            truth_is_null: self.settings.is_null(&self.series.parameter, truth),
            measures,
        }
    }

    #[inline(always)]
    fn keeps(&self, row: &Row) -> bool {
        row.counts()
            && (self.left_out.is_empty() || self.left_out.binary_search(&row.replication).is_err())
    }

    fn first_pass(&self, truth_varies: bool) -> Sums {
        let size = self.settings.size();
        let mut sums = Sums::default();
        sums.for_median
            .reserve_exact(self.series.replications().len());
        for row in self.series.rows() {
            sums.usable += u64::from(row.counts());
            if !self.keeps(&row) {
                continue;
            }
            if !row.p_value.is_nan() {
                sums.rejected.add(row.p_value <= size);
            }
            if row.estimate.is_nan() {
                continue;
            }
            sums.for_median.push(row.estimate);
            sums.estimates.add(row.estimate);
            if let Some(origin) = origin(&row, truth_varies) {
                sums.deviations.add(row.estimate - origin);
                if row.se.is_finite() {
                    sums.variances.add(square(row.se));
                }
            }
            if row.truth.is_finite() {
                let error = row.estimate - row.truth;
                sums.errors.add(error);
                sums.squared_errors.add(square(error));
                sums.absolute_errors.add(error.abs());
                if row.truth != 0.0 {
                    sums.relative_errors.add(error / row.truth);
                }
                if row.has_interval() {
                    sums.covered.add(row.covers(row.truth));
                }
            }
            if row.has_interval() {
                sums.widths.add(row.upper - row.lower);
            }
        }
        sums
    }

    fn second_pass(&self, sums: &Sums, truth_varies: bool) -> [(Measure, Value); 4] {
        let (centre, standardise) = (sums.deviations.mean().value, sums.deviations.standardiser());
        let standardised_bias = sums.errors.mean().value / sums.errors.sd();
        let model_variance = sums.variances.mean();
        // Rows with a standard error stand in for those without.
        let weight = sums.deviations.n as f64 / model_variance.n as f64;

        let [mut squares, mut on_bias, mut on_se] = [Moments::default(); 3];
        let mut covered = Share::default();
        for row in self.series.rows() {
            let Some(origin) = origin(&row, truth_varies).filter(|_| self.keeps(&row)) else {
                continue;
            };
            let z = standardise(row.estimate - origin);
            squares.add(square(z));
            on_bias.add(z - standardised_bias * square(z) / 2.0);
            let on_model = match row.se.is_finite() {
                true => weight * (square(row.se) / model_variance.value - 1.0),
                false => 0.0,
            };
            on_se.add((on_model - square(z)) / 2.0);
            if row.has_interval() {
                covered.add(row.covers(origin + centre));
            }
        }
        let se_ratio = model_variance.value.sqrt() / sums.deviations.sd();
        [
            (
                Measure::StandardisedBias,
                Value::new(standardised_bias, on_bias.se(), sums.errors.n),
            ),
            (
                Measure::EmpiricalSe,
                standard_deviation(sums.deviations, squares),
            ),
            (
                Measure::RelativeErrorSe,
                excess(se_ratio, on_se, model_variance.n),
            ),
            (Measure::BiasEliminatedCoverage, covered.value()),
        ]
    }

    /// The method beside the reference method, on the replications where both count.
    fn comparison(&self, truth_varies: bool) -> Option<[(Measure, Value); 2]> {
        let pairs = self.series.paired_with(self.reference?);
        let pairs = pairs.filter(|(own, other)| {
            self.keeps(own) && other.counts() && !(own.estimate - other.estimate).is_nan()
        });
        let deviation = |row: &Row| Some(row.estimate - origin(row, truth_varies)?);

        let [mut differences, mut own_spread, mut other_spread] = [Moments::default(); 3];
        for (own, other) in pairs.clone() {
            differences.add(own.estimate - other.estimate);
            if let Some((own, other)) = deviation(&own).zip(deviation(&other)) {
                own_spread.add(own);
                other_spread.add(other);
            }
        }
        let (own_z, other_z) = (own_spread.standardiser(), other_spread.standardiser());
        let influence = Moments::of(pairs.filter_map(|(own, other)| {
            Some(square(other_z(deviation(&other)?)) - square(own_z(deviation(&own)?)))
        }));
        let ratio = other_spread.variance() / own_spread.variance();
        Some([
            (
                Measure::RelativePrecision,
                excess(ratio, influence, influence.n),
            ),
            (Measure::Difference, differences.mean()),
        ])
    }
}

/// What an estimate's spread is measured from: a truth that moves between replications is no
/// part of the estimator's variance.
#[inline(always)]
fn origin(row: &Row, truth_varies: bool) -> Option<f64> {
    match truth_varies {
        _ if row.estimate.is_nan() => None,
        true => row.truth.is_finite().then_some(row.truth),
        false => Some(0.0),
    }
}
