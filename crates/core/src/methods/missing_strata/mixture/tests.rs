//! The likelihood against its formula, and its derivatives against finite differences.

use approx::assert_relative_eq;
use libm::{exp, log};

use super::{
    information::{Factor, Role},
    *,
};
use crate::{
    Column, Frame, Method, Model, Task, Ties,
    methods::missing_strata::{Sieve, sieve, weighted::WeightedCox, weighted_score::WeightedScore},
    numerics::{
        linalg::{Matrix, Vector},
        newton::{Newton, Stop},
        stream::Stream,
    },
    sample::Grouping,
};

const CONFUSION: [[f64; 3]; 3] = [[0.8, 0.2, 0.0], [0.1, 0.7, 0.2], [0.05, 0.05, 0.9]];
const DELTA: [f64; 3] = [0.0, 0.7, -0.4];

/// Three strata, half of them missing, with times rounded up to multiples of `unit`.
fn subjects(rows: usize, unit: f64, seed: u64) -> Subjects {
    let mut stream = Stream::new(seed);
    let mut columns = ["time", "status", "x", "w", "s"].map(|name| Column::numbers(name, []));
    for _ in 0..rows {
        let (x, w) = (stream.normal(), stream.normal());
        let stratum = (1.5 + 0.6 * w + stream.normal()).clamp(0.0, 2.0).floor();
        let time = -log(stream.uniform()) / exp(0.5 * x + stratum - 1.0);
        let end = 3.0 * stream.uniform();
        let record = if stream.uniform() < 0.5 {
            stratum
        } else {
            f64::NAN
        };
        let row = [
            (time.min(end) / unit).ceil() * unit,
            f64::from(time < end),
            x,
            w,
            record,
        ];
        for (column, value) in columns.iter_mut().zip(row) {
            column.values.push(value);
        }
    }
    let formula = "x + w + strata(s)".parse().unwrap();
    let method = Sieve {
        stratum_model: Some("w".parse().unwrap()),
        ..Sieve::default()
    };
    let model = method.model(Some(&formula), &Model::default()).unwrap();
    let (data, mut subjects) = (Frame::from(columns.to_vec()), Subjects::default());
    subjects.ties = Ties::Breslow;
    subjects.load(&Task::new(&data, &model), None).unwrap();
    subjects
}

/// Runs `check` at an arbitrary point of the NPMLE's likelihood, and of the sieve's with every
/// option. There is more than one block of subjects, and a cell of 0.
fn at_arbitrary_points(check: impl Fn(&mut Mixture<'_>)) {
    let subjects = subjects(150, 0.04, 1);
    let (jumps, bins) = (Grid::jumps(&subjects), sieve::bins(&subjects, Some(4)));
    let selection = Selection {
        columns: subjects.predictors(&subjects.time),
        delta: DELTA.into(),
    };
    for mut mixture in [
        Mixture::new(&subjects, &jumps, None, None).unwrap(),
        Mixture::new(
            &subjects,
            &bins,
            Some(&CONFUSION.map(Vec::from)),
            Some(selection),
        )
        .unwrap(),
    ] {
        let (mut stream, positions) = (Stream::new(2), mixture.positions);
        mixture.at[..positions.coefficients()].fill_with(|| 0.3 * stream.normal());
        mixture.at[positions.cells()]
            .fill_with(|| (0.5 + stream.uniform()) / positions.steps as f64);
        let empty = positions
            .cells()
            .find(|&cell| mixture.certain_events[cell] == 0.0);
        mixture.at[empty.unwrap()] = 0.0;
        check(&mut mixture);
    }
}

/// The formula of the slides, one subject at a time.
fn plain_loglik(mixture: &Mixture<'_>) -> f64 {
    let (
        Inputs {
            subjects,
            grid,
            selection,
            ..
        },
        positions,
        at,
    ) = (&mixture.inputs, mixture.positions, &mixture.at);
    let mut loglik =
        -0.5 * SELECTION_RIDGE * dot(&at[positions.selection()], &at[positions.selection()]);
    for (i, &time) in subjects.time.iter().enumerate() {
        let linear = |columns: &Columns, by: &[f64]| -> f64 {
            columns
                .iter()
                .zip(by)
                .map(|(column, b)| column[i] * b)
                .sum()
        };
        let risk = exp(linear(&subjects.covariates, &at[positions.beta()]));
        let odds = |k| match k {
            0 => 1.0,
            _ => exp(linear(&subjects.membership, &at[positions.gamma(k)])),
        };
        let term = |k: usize| {
            let (mut cumulative, mut hazard, mut from) = (0.0, 0.0, 0.0);
            for (&cell, &to) in at[positions.hazard(k)].iter().zip(&grid.times) {
                if grid.spread && from < time {
                    hazard = cell / (to - from);
                    cumulative += hazard * (time.min(to) - from);
                } else if !grid.spread && to <= time {
                    (hazard, cumulative) = (cell, cumulative + cell);
                }
                from = to;
            }
            let unobserved = |model: &Selection| {
                1.0 / (1.0 + exp(-linear(&model.columns, &at[positions.selection()]) - DELTA[k]))
            };
            let evidence = match (subjects.recorded[i], selection) {
                (Grouping::MISSING, None) => 1.0,
                (code, None) => f64::from(code as usize == k),
                (Grouping::MISSING, Some(model)) => unobserved(model),
                (code, Some(model)) => (1.0 - unobserved(model)) * CONFUSION[k][code as usize],
            };
            let density = if subjects.event[i] == 1.0 {
                risk * hazard
            } else {
                1.0
            };
            evidence * odds(k) * density * exp(-risk * cumulative)
        };
        loglik += log((0..3).map(term).sum::<f64>() / (0..3).map(odds).sum::<f64>());
    }
    loglik
}

/// The slope of `value` in one parameter.
fn difference<T>(
    mixture: &mut Mixture<'_>,
    index: usize,
    value: impl Fn(&mut Mixture<'_>) -> T,
) -> T
where
    T: std::ops::Sub<Output = T> + std::ops::Div<f64, Output = T>,
{
    let centre = mixture.at[index];
    let length = if index < mixture.positions.coefficients() {
        1e-5
    } else {
        1e-5 * centre.max(0.01)
    };
    let [above, below] = [centre + length, centre - length].map(|moved| {
        mixture.at[index] = moved;
        value(mixture)
    });
    mixture.at[index] = centre;
    (above - below) / (2.0 * length)
}

fn gradient(mixture: &mut Mixture<'_>) -> Vector {
    mixture.evaluate(&mixture.at.clone(), Depth::Derivatives);
    Vector::from(mixture.gradient.clone())
}

/// The information over these parameters, by differences of the gradient.
fn dense_information(mixture: &mut Mixture<'_>, indices: &[usize]) -> Matrix {
    let column = |&index: &usize| -difference(mixture, index, gradient).select_rows(indices);
    Matrix::from_columns(&indices.iter().map(column).collect::<Vec<_>>())
}

#[test]
fn the_likelihood_is_that_of_the_slides() {
    at_arbitrary_points(|mixture| {
        let loglik = mixture.evaluate(&mixture.at.clone(), Depth::Posterior);
        assert_relative_eq!(loglik, plain_loglik(mixture), max_relative = 1e-12);
    });
}

#[test]
fn the_gradient_matches_finite_differences() {
    at_arbitrary_points(|mixture| {
        for (index, &slope) in gradient(mixture).iter().enumerate() {
            let expected = difference(mixture, index, |mixture| plain_loglik(mixture));
            assert_relative_eq!(slope, expected, epsilon = 1e-5, max_relative = 1e-6);
        }
    });
}

#[test]
fn a_solve_with_pinned_and_held_cells_matches_the_dense_system() {
    const RIDGE: f64 = 2000.0;
    at_arbitrary_points(|mixture| {
        let all: Vec<usize> = (0..mixture.positions.parameters()).collect();
        let dense = dense_information(mixture, &all);
        let right = gradient(mixture);
        let role = |&index: &usize| match index % 5 {
            _ if index < mixture.positions.coefficients() || mixture.at[index] == 0.0 => Role::Free,
            0 => Role::Pinned(-0.01),
            1 => Role::Held,
            _ => Role::Free,
        };
        let roles: Vec<Role> = all.iter().map(role).collect();
        let mut factor = Factor::default();
        factor.compute(&mixture.information, &roles, |_| RIDGE);
        assert_eq!(factor.indefinite, None);
        let step = factor.solved(right.as_slice());
        let left = &dense * Vector::from(step.clone());
        for (index, role) in roles.into_iter().enumerate() {
            match role {
                Role::Free => {
                    let left = left[index] + RIDGE * step[index];
                    assert_relative_eq!(left, right[index], epsilon = 1e-5);
                }
                Role::Pinned(amount) => assert_eq!(step[index], amount),
                Role::Held => assert_eq!(step[index], 0.0),
            }
        }
    });
}

#[test]
fn variances_at_a_maximum_equal_the_dense_inverse() {
    for (seed, unit) in [(3, 1e-9), (4, 0.05)] {
        let subjects = subjects(140, unit, seed);
        for grid in [Grid::jumps(&subjects), sieve::bins(&subjects, None)] {
            let mut mixture = Mixture::new(&subjects, &grid, None, None).unwrap();
            mixture.start(&mut |_| {});
            let optimum = mixture.maximise(1e-8, &mut |_| {});
            assert_eq!(
                (&optimum.stop, optimum.factor.indefinite),
                (&Stop::Converged, None)
            );
            let positions = mixture.positions;
            let free: Vec<usize> = (0..positions.parameters())
                .filter(|&i| mixture.at[i] != 0.0)
                .collect();
            assert!(free.len() < positions.parameters());
            let covariance = dense_information(&mut mixture, &free)
                .try_inverse()
                .unwrap();
            let coefficients = (0..positions.coefficients()).map(|index| index..index + 1);
            let hazards =
                (0..3).map(|k| positions.cell(0, k)..positions.cell(positions.steps / 2, k));
            for sum in coefficients.chain(hazards) {
                let weights =
                    Vector::from_fn(positions.parameters(), |i, _| f64::from(sum.contains(&i)));
                let dense = weights.select_rows(&free);
                let (found, expected) = (
                    Vector::from(optimum.factor.loadings(weights.as_slice())).norm_squared(),
                    dense.dot(&(&covariance * &dense)),
                );
                assert_relative_eq!(found, expected, max_relative = 1e-6);
            }
        }
    }
}

#[test]
fn under_the_prior_the_maximum_and_its_variances_are_those_of_the_formula() {
    let subjects = subjects(140, 1e-9, 3);
    let grid = sieve::bins(&subjects, None);
    let mut mixture = Mixture::new(&subjects, &grid, None, None).unwrap();
    let optimum = sieve::climb(&mut mixture, true, &mut |_| {});
    let (top, cells) = (Vector::from(mixture.at.clone()), mixture.positions.cells());
    let precision = mixture.smoothing().unwrap().precision.clone();
    let positions = mixture.positions;
    // In the logarithms of the cells.
    let mut posterior = |step: Vector| {
        for (k, at) in mixture.at.iter_mut().enumerate() {
            *at = match cells.contains(&k) {
                true => top[k] * exp(step[k]),
                false => top[k] + step[k],
            };
        }
        let logs = Vector::from_column_slice(&mixture.at[cells.clone()]).map(log);
        // With two terms, one imagined subject in each stratum.
        let imagined = subjects.membership[1].iter().map(|w| {
            let odds = |k| dot(&mixture.at[positions.gamma(k)], &[1.0, *w]);
            (odds(1) + odds(2) - 3.0 * log(1.0 + exp(odds(1)) + exp(odds(2)))) / 140.0
        });
        plain_loglik(&mixture) + imagined.sum::<f64>() - logs.dot(&(&precision * &logs)) / 2.0
    };
    // Along a column of the covariance, the log-likelihood is a parabola with that variance.
    for index in [0, 3, cells.start, cells.end - 1] {
        let scale = |k| if cells.contains(&k) { top[k] } else { 1.0 };
        let weights = Vector::from_fn(top.len(), |k, _| f64::from(k == index) / scale(k));
        let column = optimum.factor.solved(weights.as_slice());
        let column = Vector::from_fn(top.len(), |k, _| column[k] / scale(k));
        let [below, middle, above] =
            [-0.01, 0.0, 0.01].map(|errors| posterior(&column * (errors / column[index].sqrt())));
        assert!((above - below).abs() < 1e-6, "{index}");
        assert_relative_eq!(2.0 * middle - above - below, 1e-4, max_relative = 0.005);
    }

    // Laplace's method, with the cells' curvature by differences of the formula.
    let odds = |k, w| exp(dot(&top.as_slice()[positions.gamma(k)], &[1.0, w]));
    let chance = |w| odds(2, w) / (1.0 + odds(1, w) + odds(2, w));
    let weights = Vec::from_iter(
        subjects.membership[1]
            .iter()
            .map(|&w| chance(w) * (1.0 - chance(w))),
    );
    let centre = dot(&weights, &subjects.membership[1]) / weights.iter().sum::<f64>();
    let mut half_log_determinant = |slope: usize, by: f64| {
        let curvature = Matrix::from_fn(cells.len(), cells.len(), |a, b| {
            let corners =
                [[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]].map(|[up, across]| {
                    let mut step = Vector::zeros(top.len());
                    (step[slope - 1], step[slope]) = (-by * centre, by);
                    step[cells.start + a] += 0.002 * up;
                    step[cells.start + b] += 0.002 * across;
                    -up * across * posterior(step)
                });
            corners.iter().sum::<f64>()
        });
        log(curvature.determinant()) / 2.0
    };
    let slope = positions.gamma(2).start + 1;
    let expected = (half_log_determinant(slope, -0.01) - half_log_determinant(slope, 0.01)) / 0.02;
    mixture.at = top.as_slice().into();
    assert_relative_eq!(mixture.pull()[slope], expected, max_relative = 0.01);
}

#[test]
fn the_weighted_score_is_that_of_a_row_for_each_subject_and_stratum() {
    for (unit, ties) in [
        (1e-9, Ties::Efron),
        (0.2, Ties::Efron),
        (0.2, Ties::Breslow),
    ] {
        let mut subjects = subjects(150, unit, 5);
        subjects.ties = ties;
        let grid = sieve::bins(&subjects, None);
        let mut mixture = Mixture::new(&subjects, &grid, None, None).unwrap();
        sieve::climb(&mut mixture, true, &mut |_| {});
        let shares = &mixture.posterior;
        let expected = WeightedCox::new(&subjects, shares).unwrap().solution;
        let score = &mut WeightedScore::new(&subjects, shares, shares);
        let root = Newton::default().maximise(score, vec![0.0; 2]);
        assert_relative_eq!(root.at[..], expected.coefficients[..], epsilon = 1e-6);
        let covariance = root.information.try_inverse().unwrap();
        assert!((covariance - expected.covariance).amax() < 1e-6);
    }
}
