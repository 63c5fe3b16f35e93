//! The full likelihood with one or two effects, which is nearly every fit.
//!
//! It gives what [`poisson`](super::poisson) does, and a test holds it to that. But with R effects
//! known to the compiler, the small matrices and the sums over points stay in registers.
#![expect(
    clippy::needless_range_loop,
    reason = "the indices are those of the equations"
)]

mod derivatives;
mod small;
mod sums;

use self::{
    small::{Column, Square, inner, times, transposed_times, whitener, zeros},
    sums::{GroupMoments, Moments},
};
use super::{
    Conditional,
    integrand::{MOST_RISE, MOST_STEPS, STALE_START},
    points::WeightedPoints,
    table::{Table, exponentiate, kernel},
};
use crate::{
    methods::marginal::{covariance::Covariance, integral::Integral, layout::Layout},
    numerics::lanes::*,
};

#[derive(Clone, Copy)]
struct Group<S: Simd, const R: usize> {
    /// A, d, z and z̃.
    exposure: Lanes<S>,
    events: Lanes<S>,
    design: Column<S, R>,
    loadings: Column<S, R>,
}

/// The effects are numbered as the columns of L that they lead, so L is lower triangular.
pub(super) struct Unrolled<S: Simd, const R: usize> {
    simd: S,
    /// Their numbers in the layout.
    effects: [usize; R],
    /// Each parameter's place in L.
    entries: Vec<(usize, usize)>,
    /// T and L.
    basis: Square<S, R>,
    factor: Square<S, R>,
    landmarks: usize,
    /// The batch's first slot.
    start: usize,
    groups: Vec<Group<S, R>>,
    /// By group: exp η at the mode.
    risks: Vec<Lanes<S>>,
    /// Σ d·z.
    event_design: Column<S, R>,
    /// The largest size of each entry of z̃.
    reach: Column<S, R>,
    /// m and C⁻¹, and the same as tables.
    mode: Column<S, R>,
    whitener: Square<S, R>,
    laplace: [Table<S>; 2],
    /// r, by effect and point.
    residuals: Table<S>,
    moments: Moments<S, R>,
    group_moments: Vec<GroupMoments<S, R>>,
    /// By landmark: what the later groups need of it.
    marks: Vec<derivatives::Regression<S, R>>,
    spares: [Table<S>; 2],
}

impl<S: Simd, const R: usize> Unrolled<S, R> {
    pub fn new(simd: S) -> Self {
        let square = zeros(simd);
        Self {
            simd,
            effects: [0; R],
            entries: Vec::new(),
            basis: square,
            factor: square,
            landmarks: 0,
            start: 0,
            groups: Vec::new(),
            risks: Vec::new(),
            event_design: square[0],
            reach: square[0],
            mode: square[0],
            whitener: square,
            laplace: Table::spares(simd),
            residuals: Table::new(simd),
            moments: Moments::zeros(simd),
            group_moments: Vec::new(),
            marks: Vec::new(),
            spares: Table::spares(simd),
        }
    }

    #[inline(always)]
    fn load(&mut self, layout: &Layout, exposure: &[f64], number: usize) {
        let (simd, zero) = (self.simd, splat(self.simd, 0.0));
        let (mut event_design, mut reach) = ([zero; R], [zero; R]);
        self.start = layout.batches[number].start;
        self.groups.clear();
        for slot in layout.batches[number].clone().step_by(LANES) {
            let (mut given, events) = ([zero; R], load(simd, &layout.events, slot));
            for (z, &effect) in given.iter_mut().zip(&self.effects) {
                *z = load(simd, &layout.design[effect], slot);
            }
            let design = transposed_times(&self.basis, &given);
            for (sum, z) in event_design.iter_mut().zip(design) {
                *sum = fma(events, z, *sum);
            }
            let (exposure, loadings) = (
                load(simd, exposure, slot),
                transposed_times(&self.factor, &design),
            );
            for (most, loading) in reach.iter_mut().zip(loadings) {
                *most = loading.abs().simd_gt(*most).select(loading.abs(), *most);
            }
            self.groups.push(Group {
                exposure,
                events,
                design,
                loadings,
            });
        }
        (self.event_design, self.reach) = (event_design, reach);
        self.risks.resize(self.groups.len(), zero);
    }

    #[inline(always)]
    fn find_mode(&mut self, tolerance: f64) {
        let simd = self.simd;
        for iteration in 1..=MOST_STEPS {
            let (mut slope, mut curvature) = (
                transposed_times(&self.factor, &self.event_design),
                zeros(simd),
            );
            for (predictor, group) in self.risks.iter_mut().zip(&self.groups) {
                *predictor = inner(&group.loadings, &self.mode);
            }
            exponentiate(&mut self.risks);
            for (group, &risk) in self.groups.iter().zip(&self.risks) {
                for a in 0..R {
                    let expected = group.exposure * risk * group.loadings[a];
                    slope[a] -= expected;
                    for b in 0..a + 1 {
                        curvature[a][b] = fma(expected, group.loadings[b], curvature[a][b]);
                    }
                }
            }
            for a in 0..R {
                slope[a] -= self.mode[a];
            }
            self.whitener = whitener(&curvature);
            let whitened = times(&self.whitener, &slope);
            let length = inner(&whitened, &whitened);
            if length.simd_lt(tolerance * tolerance).all_true() || iteration == MOST_STEPS {
                break;
            }
            let (step, mut rise) = (
                transposed_times(&self.whitener, &whitened),
                splat(simd, MOST_RISE),
            );
            let mut most = splat(simd, 0.0);
            for a in 0..R {
                most = fma(self.reach[a], step[a].abs(), most);
            }
            if !most.simd_lt(MOST_RISE).all_true() {
                for group in &self.groups {
                    let change = inner(&group.loadings, &step);
                    rise = change.simd_gt(rise).select(change, rise);
                }
            }
            let keep = length.simd_lt([f64::INFINITY, STALE_START][usize::from(iteration == 1)]);
            let share = splat(simd, MOST_RISE) / rise;
            for a in 0..R {
                self.mode[a] = keep.select(fma(step[a], share, self.mode[a]), splat(simd, 0.0));
            }
        }
    }
}

impl<S: Simd, const R: usize> Conditional<S> for Unrolled<S, R> {
    fn prepare(
        &mut self,
        layout: &Layout,
        covariance: &Covariance,
        parameters: &[f64],
        integral: &mut Integral,
    ) {
        let effects: [usize; R] =
            std::array::from_fn(|k| covariance.entries[covariance.pivots[k]].0);
        let place = |&(effect, k): &(usize, usize)| {
            (
                effects.iter().take_while(|&&other| other != effect).count(),
                k,
            )
        };
        (self.effects, self.entries) = (effects, covariance.entries.iter().map(place).collect());
        self.factor = zeros(self.simd);
        for (&(row, column), &value) in self.entries.iter().zip(parameters) {
            self.factor[row][column] = splat(self.simd, value);
        }
        self.basis = effects.map(|a| effects.map(|b| splat(self.simd, covariance.basis[(a, b)])));
        self.landmarks = layout.landmarks();
        integral.reset(layout, parameters.len(), R + self.landmarks);
    }

    fn centre(
        &mut self,
        layout: &Layout,
        exposure: &[f64],
        number: usize,
        start: &mut [f64],
        tolerance: f64,
    ) {
        kernel!(self.simd, {
            self.load(layout, exposure, number);
            for k in 0..R {
                self.mode[k] = load(self.simd, start, k * LANES);
            }
            self.find_mode(tolerance);
            let [mode, whitener] = &mut self.laplace;
            mode.reshape(R, 1);
            mode.cells_mut().copy_from_slice(&self.mode);
            mode.store(start);
            whitener.reshape(R, R);
            whitener
                .cells_mut()
                .copy_from_slice(self.whitener.as_flattened());
        });
    }

    fn laplace(&self) -> (&Table<S>, &Table<S>) {
        (&self.laplace[0], &self.laplace[1])
    }

    fn evaluate(&mut self, points: &mut WeightedPoints<S>) {
        let count = points.len();
        points.latent.reshape(R, count);
        points.density.reshape(1, count);
        points.risk.reshape(self.groups.len(), count);
        self.residuals.reshape(R, count);
        kernel!(self.simd, {
            self.locate(points);
            let groups = self.groups.len();
            for first in (1..groups).step_by(2) {
                self.expose::<2>(first - 1, points);
            }
            if groups % 2 == 1 {
                self.expose::<1>(groups - 1, points);
            }
        });
    }

    fn add_gradient(&mut self, points: &mut WeightedPoints<S>, integral: &mut Integral) {
        self.average(points);
        kernel!(self.simd, { self.write_gradient(integral) });
    }

    fn revisit(&mut self, points: &WeightedPoints<S>) {
        self.average(points);
    }

    fn add_information(
        &mut self,
        points: &WeightedPoints<S>,
        sampled: bool,
        integral: &mut Integral,
    ) {
        kernel!(self.simd, {
            self.write_information(points, sampled, integral)
        });
    }
}
