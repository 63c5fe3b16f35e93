//! The information matrix, factored in time linear in the number of steps.
//!
//! It is the backward recursion of equation (4), an exact LDLᵀ factorisation of the dense matrix.

use crate::{
    FitError,
    methods::missing_strata::{logit::SEPARATION_RIDGE, positions::Positions},
    numerics::{linalg::Matrix, stream::Stream},
};

/// A pivot below this share of its diagonal entry is rounding error.
const SINGULAR: f64 = 1e-12;
/// A cell whose curvature is smaller than this has no bearing on the likelihood.
const FLAT: f64 = 1e-8;

/// A normal prior with a standard deviation of 10 in standard units. Without one, draws are
/// arbitrary where the covariates separate the strata.
pub const PRIOR_PRECISION: f64 = 0.01;

/// Steps that are copied together from their layout by entry, in which each read would miss the cache.
const TILE: usize = 16;

/// A fit holds about two and a half times this many numbers: 2.5 GB.
const MOST_ENTRIES: usize = 125_000_000;

/// How a parameter takes part in a solve.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// Solved for.
    Free,
    /// Moved by a given amount.
    Pinned(f64),
    /// Left out.
    Held,
}

/// Minus the second derivatives of the log-likelihood in each step's local variables, as lower
/// triangles.
#[derive(Default)]
pub struct Information {
    positions: Positions,
    /// Coefficients by coefficients, summed over all steps.
    coefficients: Vec<f64>,
    /// For each step, its levels and cells by all local variables.
    steps: Vec<f64>,
    /// Cells by cells: what a prior adds. It ties every step to every other.
    pub coupling: Option<Matrix>,
}

impl Information {
    fn entries(positions: Positions) -> usize {
        positions.steps * 2 * positions.strata * positions.locals()
    }

    pub fn check_size(positions: Positions) -> Result<(), FitError> {
        if Self::entries(positions) <= MOST_ENTRIES {
            return Ok(());
        }
        Err(FitError::Data(format!(
            "{} strata with {} hazards each would need over 2.5 GB; use `sieve`, with fewer `bins`",
            positions.strata, positions.steps
        )))
    }

    pub fn reset(&mut self, positions: Positions) {
        (self.positions, self.coupling) = (positions, None);
        self.coefficients.clear();
        self.coefficients
            .resize(positions.coefficients().pow(2), 0.0);
        self.steps.clear();
        self.steps.resize(Self::entries(positions), 0.0);
    }

    /// The entry of two coefficients, `row >= column`.
    pub fn coefficient_entry(&mut self, row: usize, column: usize) -> &mut f64 {
        &mut self.coefficients[row * self.positions.coefficients() + column]
    }

    /// One entry for each step: a level or cell `row` by the local variable `column <= row`.
    pub fn step_entries(&mut self, row: usize, column: usize) -> &mut [f64] {
        let start = self.start_of(row, column);
        &mut self.steps[start..start + self.positions.steps]
    }

    /// The whole matrix, over the coefficients and the cells.
    pub fn dense(&self) -> Matrix {
        let (positions, size) = (self.positions, self.positions.parameters());
        let (fixed, strata) = (positions.coefficients(), positions.strata);
        let coefficient = |a: usize, b: usize| self.coefficients[a.max(b) * fixed + a.min(b)];
        let mut dense = Matrix::from_fn(fixed, fixed, coefficient).resize(size, size, 0.0);
        // For each level, its entries with the coefficients and the levels in all later steps.
        let mut later = Matrix::zeros(strata, fixed + strata);
        for step in (0..positions.steps).rev() {
            let local = |a: usize, b: usize| self.steps[self.start_of(a.max(b), a.min(b)) + step];
            for k in 0..strata {
                let (own, cell) = (positions.cell(step, k), positions.local_cell(k));
                let mut set =
                    |other, entry| (dense[(own, other)], dense[(other, own)]) = (entry, entry);
                (0..fixed).for_each(|index| set(index, later[(k, index)] + local(cell, index)));
                for l in 0..strata {
                    let level = positions.local_level(l);
                    let with_level = later[(k, level)] + local(cell, level);
                    (0..step).for_each(|earlier| set(positions.cell(earlier, l), with_level));
                    set(
                        positions.cell(step, l),
                        later[(k, level)] + local(cell, positions.local_cell(l)),
                    );
                }
            }
            later += Matrix::from_fn(strata, fixed + strata, |k, at| {
                local(positions.local_level(k), at)
            });
        }
        dense
    }

    fn start_of(&self, row: usize, column: usize) -> usize {
        let positions = self.positions;
        ((row - positions.coefficients()) * positions.locals() + column) * positions.steps
    }
}

/// One eliminated parameter.
struct Pivot {
    parameter: usize,
    /// The step of a cell; none for a coefficient, or where the cells are coupled.
    step: Option<usize>,
    /// Its place among the local variables, and so the length of its row.
    local: usize,
    /// Where its row starts in [`Factor::rows`].
    start: usize,
    value: f64,
    pinned: Option<f64>,
}

/// The factored information.
#[derive(Default)]
pub struct Factor {
    positions: Positions,
    /// The number of variables in the form being eliminated.
    size: usize,
    /// In order of elimination: last step first, coefficients last.
    pivots: Vec<Pivot>,
    rows: Vec<f64>,
    /// The parameter whose pivot was not positive, if any. The factorisation stopped there.
    pub indefinite: Option<usize>,
}

impl Factor {
    /// Factors `information`, with `ridge` added to each parameter's diagonal, over the
    /// coefficients and the cells that `roles` does not hold.
    pub fn compute(
        &mut self,
        information: &Information,
        roles: &[Role],
        ridge: impl Fn(usize) -> f64,
    ) {
        let positions = information.positions;
        self.positions = positions;
        self.pivots.clear();
        self.rows.clear();
        let fixed = positions.coefficients();
        let (mut form, rest);
        if let Some(coupling) = &information.coupling {
            let mut dense = information.dense();
            let mut cells = dense.view_mut((fixed, fixed), coupling.shape());
            cells += coupling;
            (self.size, rest, form) = (dense.nrows(), dense.nrows(), dense.data.into());
        } else {
            (self.size, rest) = (positions.locals(), fixed);
            form = vec![0.0; self.size * self.size];
            self.indefinite = self.eliminate_steps(&mut form, information, roles, &ridge);
            if self.indefinite.is_some() {
                return;
            }
        }
        self.indefinite = (0..rest).rev().find(|&index| {
            let separation = SEPARATION_RIDGE * f64::from(positions.gammas().contains(&index));
            let value = form[index * self.size + index] + ridge(index) + separation;
            let diagonal = information.coefficients.get(index * fixed + index);
            let is_singular = value < SINGULAR * diagonal.map_or(FLAT, |at| at.abs().max(FLAT));
            if !is_singular {
                self.eliminate(&mut form, index, None, index, value, None);
            }
            is_singular
        });
    }

    /// Leaves in `form` what remains of the coefficients' information, unless it returns a cell
    /// whose pivot is negative.
    fn eliminate_steps(
        &mut self,
        form: &mut [f64],
        information: &Information,
        roles: &[Role],
        ridge: impl Fn(usize) -> f64,
    ) -> Option<usize> {
        let (positions, size) = (self.positions, self.size);
        let (fixed, strata) = (positions.coefficients(), positions.strata);
        for (row, entries) in information.coefficients.chunks(fixed.max(1)).enumerate() {
            form[row * size..][..fixed].copy_from_slice(entries);
        }
        let mut tile = vec![[0.0; TILE]; 2 * strata * size];
        for step in (0..positions.steps).rev() {
            if step % TILE == TILE - 1 || step + 1 == positions.steps {
                let steps = step - step % TILE..step + 1;
                for (row, entries) in (fixed..).zip(tile.chunks_mut(size)) {
                    for (column, entries) in entries[..=row].iter_mut().enumerate() {
                        let all = &information.steps[information.start_of(row, column)..];
                        entries[..steps.len()].copy_from_slice(&all[steps.clone()]);
                    }
                }
            }
            let local =
                |row: usize, column: usize| tile[(row - fixed) * size + column][step % TILE];
            let role = |k| roles[positions.cell(step, k)];
            let present = || (0..strata).filter(|&k| role(k) != Role::Held);
            for k in present() {
                let (level, cell) = (positions.local_level(k), positions.local_cell(k));
                for column in 0..=cell {
                    // A cell moves the later steps just as its level does.
                    let twin = if column < fixed + strata {
                        column
                    } else {
                        column - strata
                    };
                    let later = form[level.max(twin) * size + level.min(twin)];
                    form[cell * size + column] = later + local(cell, column);
                }
            }
            for level in fixed..fixed + strata {
                for column in 0..=level {
                    form[level * size + column] += local(level, column);
                }
            }
            for k in present().rev() {
                let (parameter, cell) = (positions.cell(step, k), positions.local_cell(k));
                let value = form[cell * size + cell] + ridge(parameter);
                let pinned = match role(k) {
                    Role::Pinned(amount) => Some(amount),
                    _ => None,
                };
                if pinned.is_none() && value < -FLAT {
                    return Some(parameter);
                }
                self.eliminate(form, parameter, Some(step), cell, value.max(FLAT), pinned);
            }
        }
        None
    }

    fn eliminate(
        &mut self,
        form: &mut [f64],
        parameter: usize,
        step: Option<usize>,
        local: usize,
        value: f64,
        pinned: Option<f64>,
    ) {
        let size = self.size;
        let (above, row) = form.split_at_mut(local * size);
        let row = &row[..local];
        self.pivots.push(Pivot {
            parameter,
            step,
            local,
            start: self.rows.len(),
            value,
            pinned,
        });
        self.rows.extend_from_slice(row);
        if pinned.is_some() {
            return;
        }
        let inverse = 1.0 / value;
        for (index, target) in above.chunks_exact_mut(size).enumerate() {
            let multiplier = row[index] * inverse;
            for (entry, source) in target[..=index].iter_mut().zip(row) {
                *entry -= multiplier * source;
            }
        }
    }

    /// Of their information with the coefficients known; NaN unless that is positive definite.
    pub fn log_determinant_of_cells(&self) -> f64 {
        let pivots = self.pivots.get(..self.positions.cells().len());
        pivots.map_or(f64::NAN, |all| {
            all.iter().map(|pivot| libm::log(pivot.value)).sum()
        })
    }

    fn row(&self, pivot: &Pivot) -> &[f64] {
        &self.rows[pivot.start..][..pivot.local]
    }

    /// Carries `right` through the elimination, giving what is left of it at each pivot.
    fn reduce(&self, right: &[f64]) -> Vec<f64> {
        let (fixed, strata) = (self.positions.coefficients(), self.positions.strata);
        let mut carried = vec![0.0; self.size];
        let mut current = None;
        let reduce = |pivot: &Pivot| {
            if pivot.step != current {
                current = pivot.step;
                carried.copy_within(fixed..fixed + strata, fixed + strata);
            }
            let rest = right[pivot.parameter] + carried[pivot.local];
            let amount = pivot.pinned.unwrap_or(rest / pivot.value);
            for (entry, coupling) in carried.iter_mut().zip(self.row(pivot)) {
                *entry -= amount * coupling;
            }
            rest
        };
        self.pivots.iter().map(reduce).collect()
    }

    /// Solves `information · solution = right` for the coefficients and the free cells.
    pub fn solved(&self, right: &[f64]) -> Vec<f64> {
        self.substitute_back(self.reduce(right))
    }

    /// A normal vector whose covariance is the inverse of the information.
    pub fn draw(&self, stream: &mut Stream) -> Vec<f64> {
        let rest =
            |pivot: &Pivot| stream.normal() * pivot.value / (pivot.value + PRIOR_PRECISION).sqrt();
        self.substitute_back(self.pivots.iter().map(rest).collect())
    }

    fn substitute_back(&self, rests: Vec<f64>) -> Vec<f64> {
        let (fixed, strata) = (self.positions.coefficients(), self.positions.strata);
        let mut solution = vec![0.0; self.positions.parameters()];
        let mut local = vec![0.0; self.size];
        let mut current = None;
        for (pivot, rest) in self.pivots.iter().zip(rests).rev() {
            if pivot.step != current {
                current = pivot.step;
                for level in fixed..fixed + strata {
                    local[level] += std::mem::take(&mut local[level + strata]);
                }
            }
            let known: f64 = self.row(pivot).iter().zip(&local).map(|(a, b)| a * b).sum();
            local[pivot.local] = pivot.pinned.unwrap_or((rest - known) / pivot.value);
            solution[pivot.parameter] = local[pivot.local];
        }
        solution
    }

    /// Their squares sum to the variance of the sum of the parameters with these `weights`, when no
    /// cell is pinned.
    pub fn loadings(&self, weights: &[f64]) -> Vec<f64> {
        let pairs = self.pivots.iter().zip(self.reduce(weights));
        pairs
            .map(|(pivot, rest)| rest / pivot.value.sqrt())
            .collect()
    }
}
