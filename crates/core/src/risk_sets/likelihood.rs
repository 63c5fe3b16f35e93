//! The partial likelihood as a function of the coefficients, and its maximum.

use super::{FollowUp, Sweep, Ties, sparse_columns::SparseColumns};
use crate::{
    Status,
    non_finite::NonFinite,
    numerics::{
        lanes,
        limit::{Floors, Limit},
        linalg::{Matrix, Vector},
        newton::{Maximum, Newton, Objective, Stop},
    },
    sample::Sample,
    verdict,
};

/// The last step, in standard errors. The information is that before it, and good to six digits.
const TOLERANCE: f64 = 2e-5;
/// The same for a single column, where [`allow_for_last_step`] restores those digits.
const SINGLE_TOLERANCE: f64 = 3e-3;
/// A linear predictor beyond this is near the overflow of `exp`.
const OVERFLOWING: f64 = 300.0;
/// A column takes part in an overflow if it has this share of the largest column's.
const PART_IN_OVERFLOW: f64 = 0.1;

/// A Cox model on plain columns. Loading reuses the memory.
#[derive(Clone, Debug, Default)]
pub struct PartialLikelihood {
    /// The risk sets, with their sums at the last coefficients evaluated.
    pub sweep: Sweep,
    columns: Vec<Vec<f64>>,
    /// The same columns, where that form is faster.
    sparse: Option<SparseColumns>,
    /// By row; empty if there is none.
    offset: Vec<f64>,
}

/// Where [`PartialLikelihood::maximise_to_limit`] stopped.
#[derive(Clone, Debug)]
pub struct Solution {
    /// β, in the units of the columns.
    pub coefficients: Vec<f64>,
    /// The inverse of the information; NaN where it has none.
    pub covariance: Matrix,
    /// The log partial likelihood.
    pub loglik: f64,
    /// The same at β = 0.
    pub null_loglik: f64,
    /// Newton steps taken.
    pub iterations: u32,
    /// How it ended.
    pub status: Status,
    /// Why, unless it converged.
    pub message: String,
    /// Present if some coefficients have no finite estimate. Their values are then only where
    /// iteration stopped, and their variances mean nothing.
    pub limit: Option<Limit>,
}

/// Replaces `predictor` by the sum of the columns times their coefficients.
pub(crate) fn predict(columns: &[Vec<f64>], coefficients: &[f64], predictor: &mut [f64]) {
    let mut terms = columns.iter().zip(coefficients);
    let Some((first, &coefficient)) = terms.next() else {
        return predictor.fill(0.0);
    };
    crate::vectorised!(_simd => predictor.iter_mut().zip(first).for_each(|(sum, x)| *sum = coefficient * x));
    for (column, &coefficient) in terms {
        lanes::add_scaled(predictor, coefficient, column);
    }
}

impl PartialLikelihood {
    /// Takes a data set with at least one event. The columns are centred and scaled to about 1,
    /// and the case weights are positive.
    pub fn load(
        &mut self,
        data: FollowUp<'_>,
        columns: &[Vec<f64>],
        weights: Option<&[f64]>,
        ties: Ties,
    ) {
        self.sweep.arrange(data, weights, ties);
        self.offset.clear();
        self.columns.resize_with(columns.len(), Vec::new);
        for (sorted, column) in self.columns.iter_mut().zip(columns) {
            self.sweep.sets.sort(column, sorted);
        }
        self.sparse = SparseColumns::new(&self.columns, &self.sweep.sets);
    }

    /// Takes a sample, with its weights and offset.
    pub fn load_sample(&mut self, sample: &Sample, ties: Ties) {
        let weights = (!sample.weights.is_empty()).then_some(&sample.weights[..]);
        self.load(sample.into(), sample.fixed.columns(), weights, ties);
        if !sample.offset.is_empty() {
            self.load_offset(&sample.offset);
        }
    }

    /// Adds to the data last loaded a term of each row's linear predictor.
    pub fn load_offset(&mut self, offset: &[f64]) {
        self.sweep.sets.sort(offset, &mut self.offset);
    }

    /// Fits a sample, first rid of its flat directions by [`NonFinite::hold`], as the start for a
    /// model with random effects. Those can neither make nor mend such a direction.
    pub fn fit_holding_non_finite(
        &mut self,
        sample: &mut Sample,
        ties: Ties,
    ) -> (Solution, NonFinite) {
        self.load_sample(sample, ties);
        let mut solution = self.maximise_to_limit(&sample.fixed.names, |_, _, _| {});
        let Some(limit) = solution.limit.take() else {
            return (solution, NonFinite::default());
        };
        let non_finite = NonFinite::hold(&limit, sample);
        self.load_sample(sample, ties);
        let kept: Vec<usize> = (0..limit.shift.len())
            .filter(|k| !limit.held.contains(k))
            .collect();
        solution.coefficients = kept
            .iter()
            .map(|&k| solution.coefficients[k] - limit.shift[k])
            .collect();
        solution.covariance = solution.covariance.select_rows(&kept).select_columns(&kept);
        (solution, non_finite)
    }

    /// The columns, in the order of the risk sets.
    pub fn columns(&self) -> &[Vec<f64>] {
        &self.columns
    }

    /// Climbs from β = 0 to the top, even one at infinity, showing `watch` each iteration's number,
    /// coefficients and log-likelihood. Messages call the columns by `names`.
    pub fn maximise_to_limit(
        &mut self,
        names: &[String],
        watch: impl FnMut(u32, &[f64], f64),
    ) -> Solution {
        let (size, mut floors) = (self.columns.len(), None);
        let mut climb = Climb {
            likelihood: self,
            watch,
            null_loglik: None,
            steps_before: 0,
            last_two: [[f64::NAN; 3]; 2],
        };
        let maximum = climb.run(size, &mut floors);
        let null_loglik = climb.null_loglik.expect("Newton evaluates its start");
        let (stop, limit) = match maximum.stop {
            Stop::Converged => {
                let limit = floors
                    .and_then(|floors| Limit::new(&maximum.at, &maximum.information, &floors));
                (Stop::Converged, limit)
            }
            stop => (self.overflow(&maximum.at).unwrap_or(stop), None),
        };
        let (status, message) = verdict::of_stop(&stop, limit.is_some(), names);
        let covariance = limit.as_ref().map(|limit| limit.covariance.clone());
        Solution {
            coefficients: maximum.at,
            covariance: covariance.unwrap_or_else(|| Matrix::repeat(size, size, f64::NAN)),
            loglik: maximum.value,
            null_loglik,
            iterations: maximum.iterations,
            status,
            message,
            limit: limit.filter(|limit| !limit.held.is_empty()),
        }
    }

    /// By column, then by row in the caller's order: each row's contribution to the score at
    /// `coefficients`, times its case weight.
    pub fn score_residuals(&mut self, coefficients: &[f64]) -> Vec<Vec<f64>> {
        self.move_to(coefficients);
        let unsorted = |column: &Vec<f64>| {
            self.sweep
                .sets
                .unsorted(&self.sweep.score_residuals(column))
        };
        self.columns.iter().map(unsorted).collect()
    }

    /// The log partial likelihood at `coefficients`, to which [`sweep`](Self::sweep) then refers.
    pub fn move_to(&mut self, coefficients: &[f64]) -> f64 {
        self.move_with_effects(coefficients, &[])
    }

    /// The same, with `effects` added to the rows' linear predictors, unless it is empty.
    pub fn move_with_effects(&mut self, coefficients: &[f64], effects: &[f64]) -> f64 {
        self.sweep.evaluate(|predictor| {
            match &self.sparse {
                Some(sparse) => sparse.predict(coefficients, predictor),
                None => predict(&self.columns, coefficients, predictor),
            }
            for known in [&self.offset[..], effects]
                .into_iter()
                .filter(|known| !known.is_empty())
            {
                lanes::add_scaled(predictor, 1.0, known);
            }
        })
    }

    /// The stop of a monotone likelihood whose top lies beyond the range of `exp`, as when a
    /// continuous covariate puts all the events in order.
    fn overflow(&self, at: &[f64]) -> Option<Stop> {
        let reach = |(column, beta): (&Vec<f64>, &f64)| {
            column
                .iter()
                .fold(0.0, |most: f64, x| most.max((x * beta).abs()))
        };
        let reaches: Vec<f64> = self.columns.iter().zip(at).map(reach).collect();
        let least = PART_IN_OVERFLOW * reaches.iter().copied().fold(0.0, f64::max);
        (reaches.iter().sum::<f64>() > OVERFLOWING)
            .then(|| Stop::Diverged((0..at.len()).filter(|&k| reaches[k] > least).collect()))
    }
}

impl Objective for PartialLikelihood {
    fn evaluate(&mut self, at: &[f64], gradient: &mut Vector, information: &mut Matrix) -> f64 {
        let loglik = self.move_to(at);
        if let Some(sparse) = &self.sparse
            && sparse.add_derivatives(&self.sweep, gradient.as_mut_slice(), information)
        {
            return loglik;
        }
        for (slope, column) in gradient.iter_mut().zip(&self.columns) {
            *slope += self.sweep.score(column);
        }
        self.sweep.add_information(&self.columns, information);
        loglik
    }
}

/// Newton's last step is not evaluated. The cubic through the last two scores and their slopes
/// tells how the information changes along it, which usually saves one sweep in four. Returns
/// false, changing nothing, if there was only one evaluation or the change is not small.
fn allow_for_last_step(maximum: &mut Maximum, last_two: [[f64; 3]; 2]) -> bool {
    let [
        [earlier, earlier_score, earlier_information],
        [beta, score, information],
    ] = last_two;
    let (gap, step) = (beta - earlier, maximum.at[0] - beta);
    let slope =
        (6.0 * (score - earlier_score) / gap + 2.0 * earlier_information + 4.0 * information) / gap;
    let is_small = (slope * step).abs() < 1e-3 * information && step.abs() < 0.1 * gap.abs();
    if is_small {
        maximum.at[0] -= slope * step * step / (2.0 * information);
        maximum.information[0] += slope * step;
    }
    is_small
}

/// The likelihood while it is being maximised.
struct Climb<'a, W> {
    likelihood: &'a mut PartialLikelihood,
    watch: W,
    null_loglik: Option<f64>,
    /// Steps taken before Newton's method was restarted.
    steps_before: u32,
    /// For a single column: β, the score and the information at the last two evaluations.
    last_two: [[f64; 3]; 2],
}

impl<W: FnMut(u32, &[f64], f64)> Climb<'_, W> {
    fn run(&mut self, size: usize, floors: &mut Option<Floors>) -> Maximum {
        let newton = |tolerance| Newton {
            tolerance,
            ..Newton::default()
        };
        if size != 1 {
            return newton(TOLERANCE).maximise_concave(self, vec![0.0; size], floors);
        }
        let mut maximum = newton(SINGLE_TOLERANCE).maximise_concave(self, vec![0.0], floors);
        if maximum.stop == Stop::Converged && !allow_for_last_step(&mut maximum, self.last_two) {
            self.steps_before = maximum.iterations + 1;
            maximum = newton(TOLERANCE).maximise_concave(self, maximum.at, floors);
            maximum.iterations += self.steps_before;
        }
        maximum
    }
}

impl<W: FnMut(u32, &[f64], f64)> Objective for Climb<'_, W> {
    fn evaluate(&mut self, at: &[f64], gradient: &mut Vector, information: &mut Matrix) -> f64 {
        let loglik = self.likelihood.evaluate(at, gradient, information);
        self.null_loglik.get_or_insert(loglik);
        if let [beta] = *at {
            self.last_two = [self.last_two[1], [beta, gradient[0], information[0]]];
        }
        loglik
    }

    fn accepted(&mut self, iteration: u32, at: &[f64], loglik: f64) {
        (self.watch)(self.steps_before + iteration, at, loglik);
    }
}
