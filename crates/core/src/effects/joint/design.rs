//! Z, the design of the random effects of all groupings, and products with it.
//!
//! An *effect* is one column of a random term, and an *unknown* is its value in one cluster.
//! Products are with ZL, where LL′ = Σ, so that the unknowns u are standard normal.

use super::{
    Root,
    component::{self, Component},
    pair, pairs,
    pooling::Turnover,
};
use crate::{
    FitError,
    effects::{Pattern, copies},
    numerics::{
        lanes,
        linalg::Matrix,
        sparse::{SparseFactor, Sparsity},
    },
    risk_sets::RiskSets,
    sample::{Covariates, Grouping, Sample},
};

/// Stands for a row that has no effects.
pub(crate) const NO_ROW: u32 = u32::MAX;
/// The most operations in one factorisation, which is that of 2,000 clusters all linked.
const MOST_WORK: usize = 2_700_000_000;
/// Up to this value of (14), leaving U out moves a variance by under 0.3 standard errors.
const MOST_OVERLAP: f64 = 1.0;

#[derive(Clone, Debug)]
pub(crate) struct EffectDesign {
    /// Z, by effect.
    columns: Vec<Vec<f64>>,
    /// ZL, by effect, for the last L given to [`rescale`](Self::rescale).
    pub scaled: Vec<Vec<f64>>,
    /// The largest entry of Z, which is at least 1.
    pub largest: f64,
    /// By effect: its random term.
    pub term_of: Vec<usize>,
    /// By effect, then by the sample's code of a cluster.
    pub unknown_of_cluster: Vec<Vec<u32>>,
    /// By effect, then by row.
    pub unknown_of_row: Vec<Vec<u32>>,
    /// By [`pair`] of terms.
    cells: Vec<Cells>,
    /// By [`pair`] of effects, then by cell: its position in a sparse matrix.
    pub positions: Vec<Vec<u32>>,
    pub sparsity: Sparsity,
    /// Empty unless the rows are those of risk sets.
    pub(super) components: Vec<Component>,
}

/// The combinations of two terms' clusters that have rows. A term with itself has its clusters.
#[derive(Clone, Debug)]
struct Cells {
    of_row: Vec<u32>,
    /// By cell: its cluster in the later term, and in the earlier.
    clusters: Vec<[u32; 2]>,
}

/// The random terms, before their unknowns are numbered.
#[derive(Default)]
pub(super) struct Terms {
    /// By term: each row's cluster, and the number of clusters.
    pub codes: Vec<Vec<u32>>,
    pub counts: Vec<usize>,
    columns: Vec<Vec<f64>>,
    pub term_of: Vec<usize>,
}

impl Terms {
    fn new<'a>(terms: impl Iterator<Item = (&'a Grouping, &'a Covariates)>, rows: &[u32]) -> Self {
        fn gather<T: Copy + Default>(values: &[T], rows: &[u32]) -> Vec<T> {
            let value = |&row: &u32| values.get(row as usize).copied().unwrap_or_default();
            rows.iter().map(value).collect()
        }
        let mut all = Self::default();
        for (term, (clusters, effects)) in terms.enumerate() {
            all.codes.push(gather(&clusters.codes, rows));
            all.counts.push(clusters.len());
            all.columns
                .extend(effects.columns().iter().map(|z| gather(z, rows)));
            all.term_of.resize(all.columns.len(), term);
        }
        all
    }

    /// By effect and cluster: the number that `next` gives to the term and the cluster.
    ///
    /// The largest grouping comes first, and so is eliminated first. Nested ones then fill in no
    /// entry, and crossed ones only among the smaller groupings.
    pub fn number(&self, mut next: impl FnMut(usize, usize) -> u32) -> Vec<Vec<u32>> {
        let mut effects: Vec<usize> = (0..self.term_of.len()).collect();
        effects.sort_by_key(|&effect| std::cmp::Reverse(self.counts[self.term_of[effect]]));
        let mut numbers = vec![Vec::new(); effects.len()];
        for effect in effects {
            let term = self.term_of[effect];
            numbers[effect].extend((0..self.counts[term]).map(|cluster| next(term, cluster)));
        }
        numbers
    }
}

impl Cells {
    fn crossing(later: &[u32], earlier: &[u32]) -> Self {
        let by_row = || {
            later
                .iter()
                .zip(earlier)
                .map(|(&a, &b)| u64::from(a) << 32 | u64::from(b))
        };
        let mut keys: Vec<u64> = by_row().collect();
        keys.sort_unstable();
        keys.dedup();
        Self {
            of_row: by_row()
                .map(|key| keys.partition_point(|&other| other < key) as u32)
                .collect(),
            clusters: keys
                .iter()
                .map(|&key| [(key >> 32) as u32, key as u32])
                .collect(),
        }
    }
}

impl EffectDesign {
    /// For the rows in the order of the risk sets.
    pub fn new(sample: &Sample, sets: &RiskSets, turnover: &Turnover) -> Result<Self, FitError> {
        let terms = Terms::new(sample.random_terms(), &sets.order);
        let (components, unknown_of_cluster) = component::find(sets, &terms);
        let mut design = Self::link(terms, unknown_of_cluster)?;
        design.components = components;
        design.pool(sets, turnover);
        Ok(design)
    }

    /// For these rows of a sample, which may repeat or be [`NO_ROW`].
    pub fn of_rows<'a>(
        terms: impl Iterator<Item = (&'a Grouping, &'a Covariates)>,
        rows: &[u32],
    ) -> Result<Self, FitError> {
        let (terms, mut count) = (Terms::new(terms, rows), 0);
        let unknown_of_cluster = terms.number(|_, _| {
            count += 1;
            count - 1
        });
        Self::link(terms, unknown_of_cluster)
    }

    fn link(terms: Terms, unknown_of_cluster: Vec<Vec<u32>>) -> Result<Self, FitError> {
        let Terms {
            codes,
            counts,
            columns,
            term_of,
        } = terms;
        let cells_of = |(later, earlier): (usize, usize)| match later == earlier {
            true => Cells {
                of_row: codes[later].clone(),
                clusters: (0..counts[later] as u32).map(|code| [code; 2]).collect(),
            },
            false => Cells::crossing(&codes[later], &codes[earlier]),
        };
        let cells: Vec<Cells> = pairs(codes.len()).map(cells_of).collect();
        let linked = |(j, k): (usize, usize)| {
            let (left, right) = (&unknown_of_cluster[j], &unknown_of_cluster[k]);
            let clusters = cells[pair(term_of[j], term_of[k])].clusters.iter();
            clusters.map(move |&[a, b]| (left[a as usize], right[b as usize]))
        };
        let unknowns = unknown_of_cluster.iter().map(Vec::len).sum();
        let sparsity = Sparsity::new(unknowns, pairs(columns.len()).flat_map(linked), MOST_WORK).ok_or_else(|| {
            FitError::Data(
                "the groupings cross too much: at most about 2,000 effects besides those of the largest \
                 grouping can be linked; leave out a grouping or a random slope"
                    .into(),
            )
        })?;
        let positions = |effects| {
            linked(effects)
                .map(|entry| sparsity.position(entry) as u32)
                .collect()
        };
        let by_row = |(unknowns, &term): (&Vec<u32>, &usize)| {
            codes[term]
                .iter()
                .map(|&code| unknowns[code as usize])
                .collect()
        };
        let largest = |column: &Vec<f64>| lanes::largest(column);
        Ok(Self {
            positions: pairs(columns.len()).map(positions).collect(),
            unknown_of_row: unknown_of_cluster
                .iter()
                .zip(&term_of)
                .map(by_row)
                .collect(),
            largest: columns.iter().map(largest).fold(1.0, f64::max),
            scaled: columns.clone(),
            columns,
            term_of,
            unknown_of_cluster,
            cells,
            sparsity,
            components: Vec::new(),
        })
    }

    /// Pools each component's event times anew.
    pub fn pool(&mut self, sets: &RiskSets, turnover: &Turnover) {
        let mut bin_of_time = vec![0; sets.times.len()];
        // The variance of a small grouping has less information, so it needs narrower bins.
        let fewest = self
            .unknown_of_cluster
            .iter()
            .map(Vec::len)
            .fold(usize::MAX, usize::min);
        let share = (fewest as f64 / self.clusters() as f64).sqrt();
        for component in &mut self.components {
            component.pool(sets, turnover, share, &mut bin_of_time);
        }
    }

    /// The components whose U is formed.
    pub(super) fn pooled(&self) -> impl Iterator<Item = &Component> {
        self.components.iter().filter(|at| !at.bins.is_empty())
    }

    /// Refuses a component that is too large for U, unless the log determinant is all that is wanted
    /// and the diagonal gives it nearly.
    pub fn check_size(&self, needs_solves: bool) -> Result<(), FitError> {
        let is_too_large =
            |at: &&Component| at.bins.is_empty() && (needs_solves || at.overlap > MOST_OVERLAP);
        let Some(component) = self.components.iter().find(is_too_large) else {
            return Ok(());
        };
        let instead = match component.overlap > MOST_OVERLAP {
            true => "merge some strata",
            false => "use `quadrature` or `saem`",
        };
        Err(FitError::Data(format!(
            "{} strata and the {} effects of their clusters overlap, which is too many; {instead}",
            component.strata.len(),
            component.unknowns.len()
        )))
    }

    pub fn effects(&self) -> usize {
        self.columns.len()
    }

    pub fn unknowns(&self) -> usize {
        self.sparsity.size()
    }

    /// Those of the largest grouping.
    pub fn clusters(&self) -> usize {
        self.unknown_of_cluster
            .iter()
            .map(Vec::len)
            .fold(0, usize::max)
    }

    /// Takes a new L.
    pub fn rescale(&mut self, root: &Matrix) {
        for (scaled, factors) in self.scaled.iter_mut().zip(root.column_iter()) {
            scaled.fill(0.0);
            for (column, &factor) in self
                .columns
                .iter()
                .zip(&factors)
                .filter(|(_, factor)| **factor != 0.0)
            {
                lanes::add_scaled(scaled, factor, column);
            }
        }
    }

    /// ZLu, by row.
    pub fn times(&self, unknowns: &[f64]) -> Vec<f64> {
        let mut sums = vec![0.0; self.scaled[0].len()];
        for (column, places) in self.scaled.iter().zip(&self.unknown_of_row) {
            for ((sum, z), &place) in sums.iter_mut().zip(column).zip(places) {
                *sum += z * unknowns[place as usize];
            }
        }
        sums
    }

    /// (ZL)′v, by unknown.
    pub fn totals(&self, values: &[f64]) -> Vec<f64> {
        let mut totals = vec![0.0; self.unknowns()];
        for (column, places) in self.scaled.iter().zip(&self.unknown_of_row) {
            for ((value, z), &place) in values.iter().zip(column).zip(places) {
                totals[place as usize] += value * z;
            }
        }
        totals
    }

    /// By row: where a sparse matrix keeps the entry of its unknowns for two effects.
    fn places(&self, j: usize, k: usize) -> impl Iterator<Item = usize> {
        let cells = &self.cells[pair(self.term_of[j], self.term_of[k])].of_row;
        let positions = &self.positions[pair(j, k)];
        cells.iter().map(|&cell| positions[cell as usize] as usize)
    }

    /// By row: the product of two columns of ZL, and its place.
    fn products(&self, j: usize, k: usize) -> impl Iterator<Item = (f64, usize)> {
        let rows = self.scaled[j].iter().zip(&self.scaled[k]);
        rows.map(|(a, b)| a * b).zip(self.places(j, k))
    }

    /// A = I + (ZL)′ diag(v) ZL, factorised.
    pub fn factorise(&self, values: &[f64]) -> SparseFactor {
        self.factorise_by(|_, _| values)
    }

    /// The same, with its own v for each pair of effects. An empty one stands for zeros.
    pub fn factorise_by<'a>(&self, values: impl Fn(usize, usize) -> &'a [f64]) -> SparseFactor {
        let mut matrix = self.sparsity.zeros();
        for (j, k) in pairs(self.effects()) {
            for ((product, place), value) in self.products(j, k).zip(values(j, k)) {
                matrix[place] += value * product;
            }
        }
        self.sparsity.factorise_identity_plus(matrix)
    }

    /// Replaces `values`, one for each unknown, by A⁻¹ times them.
    pub fn solve(&self, factor: &SparseFactor, values: &mut [f64]) {
        factor.whiten(&self.sparsity, &(0..self.unknowns()), values);
        factor.whiten_transposed(&self.sparsity, &(0..self.unknowns()), values);
    }

    /// The diagonal of ZL A (ZL)′, for a sparse matrix A.
    pub fn quadratic_forms(&self, matrix: &[f64]) -> Vec<f64> {
        let mut forms = vec![0.0; self.scaled[0].len()];
        for (j, k) in pairs(self.effects()) {
            let copies = copies((j, k));
            for ((product, place), form) in self.products(j, k).zip(&mut forms) {
                *form += copies * product * matrix[place];
            }
        }
        forms
    }

    /// By row: the covariance of ZLu with its own unknown for `effect`, if u has the sparse `covariance`.
    pub fn covariances(&self, covariance: &[f64], effect: usize) -> Vec<f64> {
        let mut sums = vec![0.0; self.scaled[0].len()];
        for (other, column) in self.scaled.iter().enumerate() {
            for ((sum, z), place) in sums.iter_mut().zip(column).zip(self.places(effect, other)) {
                *sum += z * covariance[place];
            }
        }
        sums
    }

    /// The sum over clusters of L⁻ᵀ `left` `right`′ L⁻¹, made symmetric. Each has an entry for each
    /// unknown. It is 0 between terms.
    pub fn outer_products(&self, root: &Root, left: &[f64], right: &[f64]) -> Matrix {
        let spherical = Matrix::from_fn(self.effects(), self.effects(), |j, k| {
            let places = self.unknown_of_cluster[j]
                .iter()
                .zip(&self.unknown_of_cluster[k]);
            let products = places.map(|(&a, &b)| left[a as usize] * right[b as usize]);
            if self.term_of[j] == self.term_of[k] {
                products.sum()
            } else {
                0.0
            }
        });
        (root.inverse.tr_mul(&spherical) * &root.inverse).symmetric_part()
    }

    /// Equation (12): by entry of Σ, how fast the information of fixed parameters falls as it rises,
    /// given how far u gives way to each of them.
    pub fn falls(&self, pattern: &Pattern, root: &Root, responses: &[Vec<f64>]) -> Vec<Matrix> {
        let size = responses.len();
        let mut falls = vec![Matrix::zeros(size, size); pattern.entries().len()];
        for (j, k) in pairs(size) {
            let by_entry =
                pattern.gradient(&self.outer_products(root, &responses[j], &responses[k]));
            for (fall, &value) in falls.iter_mut().zip(&by_entry) {
                (fall[(j, k)], fall[(k, j)]) = (value, value);
            }
        }
        falls
    }
}
