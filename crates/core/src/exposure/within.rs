//! The part of Cov(exp η | data) that links a slot to few others: the D of equation (2).

/// Each field is by slot, and may be empty.
#[derive(Clone, Debug, Default)]
pub struct Within {
    /// What lies on the diagonal alone.
    pub variances: Vec<f64>,
    /// The first slot of the same subcluster.
    pub subclusters: Vec<u32>,
    /// Their product is the covariance of two slots in one subcluster. Those for exposures before
    /// entry follow the others, and count negatively.
    pub loadings: Vec<f64>,
}

impl Default for &Within {
    fn default() -> Self {
        static NOTHING: Within = Within {
            variances: Vec::new(),
            subclusters: Vec::new(),
            loadings: Vec::new(),
        };
        &NOTHING
    }
}

impl Within {
    pub(super) fn is_empty(&self) -> bool {
        self.variances.is_empty() && self.loadings.is_empty()
    }

    /// Adds D times each of the `N` columns of `values` to `sums`.
    #[inline(always)]
    pub(super) fn add_product<const N: usize>(&self, values: &[[f64; N]], sums: &mut [[f64; N]]) {
        let add = |sum: &mut [f64; N], factor: f64, value: &[f64; N]| {
            (0..N).for_each(|k| sum[k] += factor * value[k]);
        };
        for ((sum, &variance), value) in sums.iter_mut().zip(&self.variances).zip(values) {
            add(sum, variance, value);
        }
        let slots = self.subclusters.len();
        let halves = self.loadings.chunks(slots.max(1));
        for (loadings, (start, sign)) in halves.zip([(0, 1.0), (slots, -1.0)]) {
            let members = || self.subclusters.iter().zip(loadings);
            let mut totals = vec![[0.0; N]; slots];
            for ((&first, &loading), value) in members().zip(&values[start..]) {
                add(&mut totals[first as usize], loading, value);
            }
            for ((&first, &loading), sum) in members().zip(&mut sums[start..]) {
                add(sum, sign * loading, &totals[first as usize]);
            }
        }
    }

    /// The same for one column.
    pub(super) fn add_to(&self, values: &[f64], sums: &mut [f64]) {
        self.add_product::<1>(values.as_chunks().0, sums.as_chunks_mut().0);
    }
}
