//! The partial likelihoods of eight clusters at once, one to a lane.
//!
//! Going back in time, each step changes a cluster's risk set by one row, and may then meet an event.

use super::table::{Table, dot, kernel, multiply};
use crate::{
    effects::centred,
    methods::marginal::{layout::Layout, own_baselines::WithinClusters},
    numerics::{lanes::*, linalg::Matrix},
    risk_sets::{FollowUp, Hidden, RiskSets, Ties},
    sample::{Grouping, Sample},
};

#[derive(Clone, Copy)]
struct Step {
    /// In the sample.
    row: usize,
    /// 1 if the row joins the risk set, −1 if it leaves, and otherwise 0.
    change: f64,
    /// Whether it is the first of its stratum, and of its time.
    starts: [bool; 2],
    /// Whether the row is an event.
    fails: bool,
    /// If an event is then met: the share of that time's events that its risk set leaves out.
    left_out: Option<f64>,
}

/// The steps of each cluster, and what its ties hide.
fn steps(sample: &Sample, strata: &Grouping, ties: Ties) -> Vec<(Vec<Step>, Hidden)> {
    let mut sets = RiskSets::default();
    sets.arrange(FollowUp {
        strata: Some((&strata.codes, strata.len())),
        ..sample.into()
    });
    let mut clusters = vec![(Vec::new(), Hidden::default()); sample.clusters.len()];
    let hides = ties == Ties::Efron && sets.tied_events();
    for stratum in sets
        .strata
        .iter()
        .filter(|stratum| !stratum.times.is_empty())
    {
        let at_risk = |&row: &usize| sets.entry[row] < sets.exit[row];
        let mut joining: Vec<usize> = stratum.rows.clone().filter(at_risk).collect();
        let mut leaving = joining.clone();
        leaving.sort_by_key(|&row| sets.entry[row]);
        let (own, hidden) =
            &mut clusters[sample.clusters.codes[sets.order[joining[0]] as usize] as usize];
        let first = own.len();
        let step = |row: usize, change| Step {
            row: sets.order[row] as usize,
            change,
            starts: [false; 2],
            fails: change == 1.0 && sets.event[row] == 1.0,
            left_out: None,
        };
        for time in stratum.times.clone().rev() {
            let (first, events) = (own.len(), sets.events[time]);
            while let Some(row) = leaving.pop_if(|row| sets.entry[*row] as usize > time) {
                own.push(step(row, -1.0));
            }
            while let Some(row) = joining.pop_if(|row| sets.exit[*row] as usize > time) {
                own.push(step(row, 1.0));
            }
            if hides {
                hidden.add((leaving.len() - joining.len()) as f64, events);
            }
            own[first].starts[1] = true;
            own.last_mut().expect("an event is at risk").left_out = Some(0.0);
            for (earlier, row) in (1..events).zip(sets.event_rows(time)) {
                let left_out =
                    Some(f64::from(ties == Ties::Efron) * f64::from(earlier) / f64::from(events));
                own.push(Step {
                    left_out,
                    ..step(row, 0.0)
                });
            }
        }
        own[first].starts[0] = true;
    }
    clusters
}

/// The steps of one batch, with a column for each. Shorter clusters end with empty steps.
pub(super) struct RiskSteps<S: Simd> {
    /// x, then z, then the offset; all centred within their stratum, and times a.
    columns: Table<S>,
    /// Their sums over the events.
    event_sums: Table<S>,
    /// The fields of each [`Step`], in the rows that follow.
    changes: Table<S>,
}

const CHANGE: usize = 0;
/// 0 at the start of a stratum, or of a time, and otherwise 1.
const SAME_STRATUM: usize = 1;
const SAME_TIME: usize = 2;
const FAILS: usize = 3;
/// 1/a if an event is met.
const EVENTS: usize = 4;
const LEFT_OUT: usize = 5;

impl<S: Simd> RiskSteps<S> {
    pub fn batches(simd: S, within: &WithinClusters<'_>, layout: &Layout, ties: Ties) -> Vec<Self> {
        let WithinClusters {
            sample,
            strata,
            coefficients,
        } = within;
        let (ones, mut offset) = (vec![1.0; sample.len()], sample.offset.clone());
        offset.resize(sample.len(), 0.0);
        let given = coefficients
            .iter()
            .map(|&k| &sample.fixed.columns()[k])
            .chain(sample.effects.columns())
            .chain([&offset]);
        let centre = |column: &Vec<f64>| centred(column, &ones, &strata.codes, strata.len());
        let columns: Vec<_> = given.map(centre).collect();
        let mut event_sums = Matrix::zeros(sample.clusters.len(), columns.len());
        for (k, column) in columns.iter().enumerate() {
            for ((&cluster, status), value) in
                sample.clusters.codes.iter().zip(&sample.status).zip(column)
            {
                event_sums[(cluster as usize, k)] += status * value;
            }
        }
        let steps = steps(sample, strata, ties);
        let batch = |clusters: &[u32]| {
            let own = || {
                clusters
                    .iter()
                    .map(|&cluster| (cluster as usize, &steps[cluster as usize]))
            };
            let width = own().fold(1, |most, (_, (steps, _))| steps.len().max(most));
            let [mut values, mut sums, mut changes] = Table::spares(simd);
            values.zeros(columns.len(), width);
            sums.zeros(columns.len(), 1);
            changes.zeros(LEFT_OUT + 1, width);
            for (lane, (cluster, (steps, hidden))) in own().enumerate() {
                (0..columns.len()).for_each(|k| sums[(k, 0)][lane] = event_sums[(cluster, k)]);
                let kept = hidden.kept();
                sums[(columns.len() - 1, 0)][lane] += (1.0 / kept - 1.0) * hidden.logs;
                for (place, step) in steps.iter().enumerate() {
                    (0..columns.len())
                        .for_each(|k| values[(k, place)][lane] = kept * columns[k][step.row]);
                    let flags = [
                        !step.starts[0],
                        !step.starts[1],
                        step.fails,
                        step.left_out.is_some(),
                    ];
                    (SAME_STRATUM..)
                        .zip(flags)
                        .for_each(|(row, flag)| changes[(row, place)][lane] = f64::from(flag));
                    changes[(EVENTS, place)][lane] /= kept;
                    changes[(CHANGE, place)][lane] = step.change;
                    changes[(LEFT_OUT, place)][lane] = step.left_out.unwrap_or(0.0);
                }
            }
            Self {
                columns: values,
                event_sums: sums,
                changes,
            }
        };
        layout.clusters.chunks(LANES).map(batch).collect()
    }
}

/// One batch's log partial likelihoods at some β, as functions of u.
pub(super) struct Sweep<S: Simd> {
    simd: S,
    /// By column, after [`differentiate`](Self::differentiate): the gradient, and minus the Hessian.
    pub gradient: Table<S>,
    pub information: Table<S>,
    /// z̃, by step.
    pub loadings: Table<S>,
    /// The columns in the covariance's basis, without the offset.
    steps: RiskSteps<S>,
    /// What turns the given columns into those, and into x·β plus the offset.
    basis: Table<S>,
    beta: Table<S>,
    coefficients: usize,
    /// x·β plus the offset, by step; its sum over the events; and that of z̃.
    predictor: Table<S>,
    event_predictor: Table<S>,
    event_loadings: Table<S>,
    /// By step: what joins the risk set; and the sum of that so far where there are events, or else 1.
    risk: Table<S>,
    at_risk: Table<S>,
    spares: [Table<S>; 4],
}

/// Replaces what each step adds to the risk set by the sum over that set, by Efron's rule.
#[inline(always)]
fn cumulate<S: Simd>(simd: S, values: &mut [Lanes<S>], changes: &Table<S>) {
    let (mut sum, mut tied) = (splat(simd, 0.0), splat(simd, 0.0));
    for (step, value) in values.iter_mut().enumerate() {
        sum = fma(sum, changes[(SAME_STRATUM, step)], *value);
        tied = fma(
            tied,
            changes[(SAME_TIME, step)],
            *value * changes[(FAILS, step)],
        );
        *value = fma(-tied, changes[(LEFT_OUT, step)], sum);
    }
}

impl<S: Simd> Sweep<S> {
    pub fn new(simd: S) -> Self {
        let [columns, event_sums, changes] = Table::spares(simd);
        Self {
            simd,
            gradient: Table::new(simd),
            information: Table::new(simd),
            loadings: Table::new(simd),
            steps: RiskSteps {
                columns,
                event_sums,
                changes,
            },
            basis: Table::new(simd),
            beta: Table::new(simd),
            coefficients: 0,
            predictor: Table::new(simd),
            event_predictor: Table::new(simd),
            event_loadings: Table::new(simd),
            risk: Table::new(simd),
            at_risk: Table::new(simd),
            spares: Table::spares(simd),
        }
    }

    /// The length of β.
    pub fn coefficients(&self) -> usize {
        self.coefficients
    }

    /// `basis` has a row for each x and z.
    pub fn prepare(&mut self, beta: &[f64], basis: &Matrix) {
        let offset = basis.nrows();
        let coefficient = |k: usize, _| beta.get(k).copied().unwrap_or(f64::from(k == offset));
        self.beta
            .repeat(&Matrix::from_fn(offset + 1, 1, coefficient));
        self.basis.repeat(&basis.clone().insert_row(offset, 0.0));
        self.coefficients = beta.len();
    }

    /// `factor` is L, with a row of zeros for each x.
    #[inline(never)]
    pub fn load(&mut self, given: &RiskSteps<S>, factor: &Table<S>) {
        kernel!(self.simd, {
            let steps = &mut self.steps;
            steps
                .columns
                .transposed_product(&self.basis, &given.columns);
            steps
                .event_sums
                .transposed_product(&self.basis, &given.event_sums);
            steps
                .changes
                .reshape(given.changes.rows, given.changes.width);
            steps
                .changes
                .cells_mut()
                .copy_from_slice(given.changes.cells());
            self.predictor
                .transposed_product(&self.beta, &given.columns);
            self.event_predictor
                .transposed_product(&self.beta, &given.event_sums);
            self.loadings.transposed_product(factor, &steps.columns);
            self.event_loadings
                .transposed_product(factor, &steps.event_sums);
        });
    }

    #[inline(always)]
    fn sum_risks(&mut self, latent: &Table<S>) {
        let (changes, [exponentials, ..]) = (&self.steps.changes, &mut self.spares);
        exponentials.transposed_product(latent, &self.loadings);
        exponentials.add(splat(self.simd, 1.0), &self.predictor);
        exponentials.exp();
        self.risk.weighted(exponentials, changes.row(CHANGE));
        self.at_risk.weighted(exponentials, changes.row(CHANGE));
        cumulate(self.simd, self.at_risk.cells_mut(), changes);
        for (sum, events) in self.at_risk.cells_mut().iter_mut().zip(changes.row(EVENTS)) {
            *sum = events.simd_gt(0.0).select(*sum, splat(self.simd, 1.0));
        }
    }

    #[inline(never)]
    pub fn value(&mut self, latent: &Table<S>) -> Lanes<S> {
        kernel!(self.simd, {
            self.sum_risks(latent);
            self.at_risk.ln();
            self.event_predictor[(0, 0)]
                + dot(self.simd, self.event_loadings.cells(), latent.cells())
                - dot(
                    self.simd,
                    self.at_risk.cells(),
                    self.steps.changes.row(EVENTS),
                )
        })
    }

    #[inline(never)]
    pub fn differentiate(&mut self, latent: &Table<S>) {
        kernel!(self.simd, {
            self.sum_risks(latent);
            let (
                simd,
                RiskSteps {
                    columns,
                    event_sums,
                    changes,
                },
            ) = (self.simd, &self.steps);
            let [expected, sums, weighted, between] = &mut self.spares;
            // From here on `at_risk` holds the events over the square of the sum.
            expected.reshape(1, columns.width);
            let (mut hazard, mut spared) = (splat(simd, 0.0), splat(simd, 0.0));
            for step in (0..columns.width).rev() {
                let reciprocal = splat(simd, 1.0) / self.at_risk[(0, step)];
                let jump = changes[(EVENTS, step)] * reciprocal;
                hazard += jump;
                spared = fma(jump, changes[(LEFT_OUT, step)], spared);
                expected[(0, step)] =
                    self.risk[(0, step)] * fma(-spared, changes[(FAILS, step)], hazard);
                self.at_risk[(0, step)] = jump * reciprocal;
                hazard *= changes[(SAME_STRATUM, step)];
                spared *= changes[(SAME_TIME, step)];
            }
            self.gradient.reshape(columns.rows, 1);
            sums.reshape(columns.rows, columns.width);
            for k in 0..columns.rows {
                self.gradient[(k, 0)] =
                    event_sums[(k, 0)] - dot(simd, columns.row(k), expected.cells());
                multiply(sums.row_mut(k), columns.row(k), self.risk.cells());
                cumulate(simd, sums.row_mut(k), changes);
            }
            weighted.weighted(columns, expected.cells());
            self.information.inner(weighted, columns);
            weighted.weighted(sums, self.at_risk.cells());
            between.inner(weighted, sums);
            self.information.add(splat(simd, -1.0), between);
        });
    }
}
