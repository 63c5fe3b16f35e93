//! The part of Cov(exp η | data) that has no factors: the D of equation (2).

use std::{fmt::Debug, sync::Arc};

use crate::numerics::lanes::LANES;

/// A covariance of all slots that is known only by its products.
pub trait Links: Debug + Send + Sync {
    /// Adds its product with `values` to `sums`.
    fn add_product(&self, values: &[f64], sums: &mut [f64]);
}

/// Each vector is by slot, and may be empty.
#[derive(Clone, Debug, Default)]
pub struct Within {
    /// What lies on the diagonal alone.
    pub variances: Vec<f64>,
    /// The first slot of the same subcluster, whose others follow it in its lane.
    pub subclusters: Vec<u32>,
    /// Their product is the covariance of two slots in one subcluster. Those for exposures before
    /// entry follow the others, and count negatively.
    pub loadings: Vec<f64>,
    /// What effects that several clusters share add.
    pub links: Option<Arc<dyn Links>>,
}

impl Default for &Within {
    fn default() -> Self {
        static NOTHING: Within = Within {
            variances: Vec::new(),
            subclusters: Vec::new(),
            loadings: Vec::new(),
            links: None,
        };
        &NOTHING
    }
}

impl Within {
    pub(super) fn is_empty(&self) -> bool {
        self.variances.is_empty() && self.loadings.is_empty() && self.links.is_none()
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
        if let Some(links) = &self.links {
            for k in 0..N {
                let column: Vec<f64> = values.iter().map(|value| value[k]).collect();
                let mut linked = vec![0.0; column.len()];
                links.add_product(&column, &mut linked);
                sums.iter_mut()
                    .zip(linked)
                    .for_each(|(sum, linked)| sum[k] += linked);
            }
        }
        let slots = self.subclusters.len();
        let halves = self.loadings.chunks(slots.max(1));
        for (loadings, (start, sign)) in halves.zip([(0, 1.0), (slots, -1.0)]) {
            for first in (0..slots).filter(|&slot| self.subclusters[slot] as usize == slot) {
                let is_member = |&slot: &usize| self.subclusters[slot] as usize == first;
                let members = || (first..slots).step_by(LANES).take_while(is_member);
                let mut total = [0.0; N];
                members().for_each(|slot| add(&mut total, loadings[slot], &values[start + slot]));
                members()
                    .for_each(|slot| add(&mut sums[start + slot], sign * loadings[slot], &total));
            }
        }
    }

    /// The same for one column.
    pub fn add_to(&self, values: &[f64], sums: &mut [f64]) {
        self.add_product::<1>(values.as_chunks().0, sums.as_chunks_mut().0);
    }
}
