//! Expectations over independent variables, with no random numbers.
//!
//! With few variables, the product of their trapezoid rules is refined until it settles; on smooth
//! integrands its error falls exponentially. Otherwise a fixed lattice covers them all at once.

use std::iter;

use survmc_core::numerics::stream::scramble;

use crate::{lattice::Lattice, settings::thresholds};

/// The points of the lattice, a prime, and the most that a product rule may have.
const POINTS: usize = 262_139;

/// Of 400 generators tried, this has the least worst-case error.
static LATTICE: Lattice = Lattice::new(POINTS, 107_337);

/// A product rule is accepted once halving its step changes the result by less than this share.
pub(crate) const TOLERANCE: f64 = 1e-6;

/// The first step of the trapezoid rule, in standard deviations. It integrates 1 to 1e-13.
const FIRST_STEP: f64 = 0.8;

/// Normal variables are followed this many standard deviations out, leaving 3e-12.
const REACH: f64 = 7.0;

/// Points are handed to the integrand so many at a time, to keep its columns in the cache.
const BLOCK: usize = 1024;

/// Values with their probabilities.
pub(crate) type Atoms = Vec<(f64, f64)>;

/// The distribution of one variable.
#[derive(Clone)]
pub(crate) enum Axis {
    /// Standard normal.
    Normal,
    Atoms(Atoms),
}

impl Axis {
    /// A variable that is always 0.
    pub(crate) fn fixed() -> Self {
        Self::Atoms(vec![(0.0, 1.0)])
    }

    /// Each of `values` equally likely.
    pub(crate) fn even(values: impl Iterator<Item = f64>) -> Self {
        Self::Atoms(normalised(values.map(|value| (value, 1.0))))
    }

    fn rule(&self, step: f64) -> Atoms {
        let reach = (REACH / step).ceil() as i32;
        // Off centre, so that no two steps can agree by putting a jump between the same nodes.
        let nodes = (-reach..reach).map(|node| (f64::from(node) + 1.0 / 3.0) * step);
        match self {
            Self::Normal => normalised(nodes.map(|z| (z, libm::exp(-0.5 * z * z)))),
            Self::Atoms(atoms) => atoms.clone(),
        }
    }
}

/// Values with probabilities in proportion to their weights.
pub(crate) fn normalised(weighted: impl Iterator<Item = (f64, f64)>) -> Atoms {
    let mut atoms: Atoms = weighted.collect();
    let total: f64 = atoms.iter().map(|atom| atom.1).sum();
    atoms.iter_mut().for_each(|atom| atom.1 /= total);
    atoms
}

/// The mean of `integrand` over independent `axes`. It takes a column of points for each axis, which
/// it may overwrite, and multiplies each point's weight by its value there.
pub(crate) fn expectation(
    axes: &[Axis],
    mut integrand: impl FnMut(&mut [Vec<f64>], &mut [f64]),
) -> f64 {
    let add = |sum: &mut f64, points: &mut [Vec<f64>], weights: &mut [f64]| {
        integrand(points, weights);
        *sum += weights.iter().sum::<f64>();
    };
    accumulate(axes, add, |before, after| {
        (after - before).abs() <= TOLERANCE * after.abs() || after.is_nan()
    })
}

/// Adds points to a total, given a column of them for each axis, and their weights.
pub(crate) trait Add<T>: FnMut(&mut T, &mut [Vec<f64>], &mut [f64]) {}

impl<T, F: FnMut(&mut T, &mut [Vec<f64>], &mut [f64])> Add<T> for F {}

/// The total over the first rule that `agrees` with the one before it, or else over the lattice.
pub(crate) fn accumulate<T: Default>(
    axes: &[Axis],
    mut add: impl Add<T>,
    agrees: impl Fn(&T, &T) -> bool,
) -> T {
    let (mut step, mut coarse) = (FIRST_STEP, None);
    while size(&rules(axes, step / 2.0)) <= POINTS {
        let before = coarse.unwrap_or_else(|| on_product(&rules(axes, step), &mut add));
        step /= 2.0;
        let after = on_product(&rules(axes, step), &mut add);
        if agrees(&before, &after) {
            return after;
        }
        coarse = Some(after);
    }
    on_lattice(axes, &mut add)
}

/// The points of the coarsest product rule that can be accepted.
pub(crate) fn least_points(axes: &[Axis]) -> usize {
    size(&rules(axes, FIRST_STEP / 2.0))
}

fn rules(axes: &[Axis], step: f64) -> Vec<Atoms> {
    axes.iter().map(|axis| axis.rule(step)).collect()
}

fn size(rules: &[Atoms]) -> usize {
    rules.iter().map(Vec::len).fold(1, usize::saturating_mul)
}

fn on_product<T: Default>(rules: &[Atoms], add: &mut impl Add<T>) -> T {
    let strides = Vec::from_iter((0..rules.len()).map(|axis| size(&rules[..axis])));
    let atom = |axis: usize, point: usize| rules[axis][point / strides[axis] % rules[axis].len()];
    total(rules.len(), size(rules), 1.0, atom, add)
}

fn on_lattice<T: Default>(axes: &[Axis], add: &mut impl Add<T>) -> T {
    let mut multiplier = 1;
    let lines = Vec::from_iter(axes.iter().map(|axis| {
        let cumulative = match axis {
            Axis::Normal => Vec::new(),
            Axis::Atoms(atoms) => thresholds(atoms.iter().map(|atom| atom.1)),
        };
        // The first powers make the best lattice, so a constant does not use one up.
        if matches!(axis, Axis::Normal) || !cumulative.is_empty() {
            multiplier = LATTICE.next_step(multiplier);
        }
        // Shifts avoid one point that is extreme on every axis.
        let shift = scramble(multiplier as u64) as usize % POINTS;
        (multiplier, shift, cumulative)
    }));
    let coordinate = |axis: usize, point: usize| {
        let (multiplier, shift, cumulative) = &lines[axis];
        let cell = (point * multiplier + shift) % POINTS;
        let value = match &axes[axis] {
            Axis::Normal => LATTICE.normal_quantiles()[cell],
            Axis::Atoms(atoms) => {
                atoms[cumulative.partition_point(|&sum| sum < LATTICE.midpoint(cell))].0
            }
        };
        (value, 1.0)
    };
    total(axes.len(), POINTS, 1.0 / POINTS as f64, coordinate, add)
}

/// Adds up points whose `coordinate` on each axis comes with a further factor of their `weight`.
fn total<T: Default>(
    axes: usize,
    points: usize,
    weight: f64,
    coordinate: impl Fn(usize, usize) -> (f64, f64),
    add: &mut impl Add<T>,
) -> T {
    let (mut columns, mut total) = (vec![Vec::new(); axes], T::default());
    for first in (0..points).step_by(BLOCK) {
        let weights = &mut [weight; BLOCK][..BLOCK.min(points - first)];
        for (axis, column) in columns.iter_mut().enumerate() {
            column.clear();
            for (point, weight) in iter::zip(first.., &mut *weights) {
                let (value, factor) = coordinate(axis, point);
                column.push(value);
                *weight *= factor;
            }
        }
        add(&mut total, &mut columns, weights);
    }
    total
}
