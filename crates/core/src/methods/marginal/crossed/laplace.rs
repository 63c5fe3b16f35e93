//! Laplace's approximation around the outer effects' mode, and its derivatives: (24) and (25).

use std::{ops::Range, sync::Arc};

use super::{
    At, Crossed,
    conditional::{factorise_images, product},
    outer::Mode,
};
use crate::{
    effects::{Precision, Root},
    methods::marginal::{
        determinant::{Determinant, root},
        integral::Integral,
    },
    numerics::{lanes, linalg::Matrix},
};

/// Third derivatives are differences over this share of a standard deviation of ξ.
const DIFFERENCE: f64 = 0.01;

/// The derivatives of ½ ln det M that come through H, with the mode held still.
struct Skew {
    /// By slot: that by its exposure, which times the exposure is that by ξ.
    by_exposure: Vec<f64>,
    /// By the inner grouping's entries of L.
    by_entry: Vec<f64>,
}

fn block(matrix: &Matrix, effects: &Range<usize>) -> Matrix {
    matrix
        .view_range(effects.clone(), effects.clone())
        .into_owned()
}

impl Crossed {
    /// (24) and its derivatives.
    pub(super) fn integrate_around_mode(
        &mut self,
        at: At<'_>,
        integral: &mut Integral,
    ) -> Option<()> {
        let plain = self.covariance.plain();
        let (pattern, sigma) = (&plain.pattern, plain.matrix(at.parameters));
        let (root, mut design) = (root(pattern, &sigma), self.groupings.all.clone());
        design.rescale(&(&self.covariance.basis * &root.matrix));
        let mode = self.find_mode(at, design)?;
        let Mode {
            outer,
            given,
            spherical,
            last_move,
            ..
        } = &mode;
        let covariance = outer.factor.selected_inverse(&outer.design.sparsity);
        let skew = self.skew(at, &mode, &covariance)?;
        let push = given.exposed(&skew.by_exposure);
        integral.loglik =
            mode.value - outer.factor.log_determinant() / 2.0 - lanes::dot(&push, last_move);

        let (conditional, mut moves) = (&given.integral, last_move.clone());
        lanes::add_scaled(&mut moves, -1.0, &outer.give_way(&push));
        integral.weights = given.rise(&moves);
        lanes::add_scaled(&mut integral.weights, 1.0, &conditional.weights);
        lanes::add_scaled(&mut integral.weights, 1.0, &skew.by_exposure);
        integral
            .plain_weights
            .clone_from(&conditional.plain_weights);
        integral.factors.clone_from(&conditional.factors);
        integral
            .within
            .variances
            .clone_from(&conditional.within.variances);
        for (own, entry) in self.inner_entries.clone().enumerate() {
            let fall = lanes::dot(last_move, &given.exposed(&conditional.cross[own]));
            integral.gradient[entry] = conditional.gradient[own] - fall - skew.by_entry[own];
        }
        for (entry, moves) in self
            .differentiate(at, &mode, &root, integral)
            .iter()
            .enumerate()
        {
            integral.gradient[entry] -= lanes::dot(&push, moves);
        }

        let inner = &outer.inner;
        let mut precision = Precision::new(&outer.design, &root, covariance).total(pattern.effects);
        precision
            .view_range_mut(inner.clone(), inner.clone())
            .fill(0.0);
        let by_entry =
            (outer.design.outer_products(&root, spherical, spherical) - &precision) / 2.0;
        for (effect, sums) in inner.clone().zip(&conditional.precision_sums) {
            precision[(effect, effect)] = sums.squares.sqrt();
        }
        let (weights, mut kept) = (
            given.exposed(&given.rates()),
            std::mem::take(&mut self.information),
        );
        let information = kept.at(pattern, &sigma, &precision, |root| {
            let [all, alone] = self.determinants(root, &weights);
            self.precision_sums = (0..pattern.effects)
                .map(|effect| all.precision.sums(effect))
                .collect();
            let mut total = all.precision.total(pattern.effects);
            let mut own = total.view_range_mut(inner.clone(), inner.clone());
            own -= alone.precision.total(inner.len());
            Some(total)
        })?;
        self.information = kept;
        integral.add_by_entries(
            &plain,
            at.parameters,
            &pattern.gradient(&by_entry),
            -information,
        );
        if at.wants_moments {
            self.write_moments(at, &mode, (&root, &weights), integral);
        }
        let mode = Arc::new(mode);
        integral.within.links = Some(mode.clone());
        self.last = Some(mode);
        Some(())
    }

    /// (25), from the selected inverse `covariance`.
    fn skew(
        &mut self,
        at: At<'_>,
        Mode { outer, given, .. }: &Mode,
        covariance: &[f64],
    ) -> Option<Skew> {
        let (design, conditional) = (&outer.design, &given.integral);
        let loadings: Vec<_> = conditional
            .factors
            .iter()
            .map(|factor| given.exposed(factor))
            .collect();
        let image = |effect| {
            design
                .covariances(covariance, effect)
                .iter()
                .map(|value| -value)
                .collect()
        };
        let mut directions: Vec<Vec<f64>> = outer.inner.clone().map(image).collect();
        factorise_images(&given.batches, &loadings, &mut directions);
        let mut rest = design.quadratic_forms(covariance);
        for direction in &directions {
            lanes::add_scaled(&mut rest, -1.0, &product(direction, direction));
        }
        // A gap's curvature is taken as a parabola in its expected events.
        for ((rest, rate), &weight) in rest
            .iter_mut()
            .zip(given.rates())
            .zip(&conditional.plain_weights)
        {
            *rest *= if weight > 0.0 {
                rate / weight - 0.5
            } else {
                0.0
            };
        }
        let exposed = given.exposed(&rest);
        let mut skew = Skew {
            by_exposure: given.rise(&rest),
            by_entry: conditional
                .cross
                .iter()
                .map(|cross| lanes::dot(cross, &exposed))
                .collect(),
        };
        for direction in directions
            .iter()
            .filter(|direction| lanes::largest(direction) > 0.0)
        {
            let (mut shift, exposed) = (given.shift.clone(), given.exposed(direction));
            lanes::add_scaled(&mut shift, DIFFERENCE, direction);
            let moved = self.condition(
                At {
                    wants_moments: false,
                    ..at
                },
                shift,
            )?;
            for (end, factor) in [(&moved, 0.5 / DIFFERENCE), (given, -0.5 / DIFFERENCE)] {
                lanes::add_scaled(&mut skew.by_exposure, factor, &end.rise(direction));
                for (sum, cross) in skew.by_entry.iter_mut().zip(&end.integral.cross) {
                    *sum += factor * lanes::dot(cross, &exposed);
                }
            }
        }
        Some(skew)
    }

    /// The second derivatives of G by L's entries, as its mode follows. Returns how ξ moves with each.
    fn differentiate(
        &mut self,
        at: At<'_>,
        mode: &Mode,
        root: &Root,
        integral: &mut Integral,
    ) -> Vec<Vec<f64>> {
        let Mode { outer, given, .. } = mode;
        let (plain, inner, conditional) = (
            self.covariance.plain(),
            &self.inner_entries,
            &given.integral,
        );
        let mut own = integral
            .information
            .view_range_mut(inner.clone(), inner.clone());
        own.copy_from(&conditional.information);
        // By entry, before the mode gives way: the rise of the expected events, and that of ξ.
        let (mut pushes, mut shifts, mut ways) = (Vec::new(), Vec::new(), Vec::new());
        for (entry, slopes) in plain.slopes(at.parameters).row_iter().enumerate() {
            let (rise, shift) = if inner.contains(&entry) {
                (
                    conditional.cross[entry - inner.start].clone(),
                    vec![0.0; at.layout.len()],
                )
            } else {
                let (change, design) = (
                    plain.pattern.matrix(&slopes.transpose()),
                    &mut self.groupings.all,
                );
                design.rescale(&(&self.covariance.basis * change * root.inverse.transpose()));
                let shift = design.times(&mode.spherical);
                (given.rise(&shift), shift)
            };
            let push = given.exposed(&rise);
            let way = outer.give_way(&push);
            integral.cross[entry] = rise;
            lanes::add_scaled(&mut integral.cross[entry], -1.0, &given.rise(&way));
            pushes.push(push);
            shifts.push(shift);
            ways.push(way);
        }
        for (j, k) in (0..pushes.len()).flat_map(|j| (0..=j).map(move |k| (j, k))) {
            let (pushed, shifted) = if inner.contains(&j) { (j, k) } else { (k, j) };
            integral.information[(j, k)] +=
                lanes::dot(&pushes[pushed], &shifts[shifted]) - lanes::dot(&pushes[j], &ways[k]);
        }
        for (shift, way) in shifts.iter_mut().zip(&ways) {
            lanes::add_scaled(shift, -1.0, way);
        }
        shifts
    }

    /// The working model's determinant with these `weights`, and that of its inner grouping alone.
    fn determinants(&mut self, root: &Root, weights: &[f64]) -> [Determinant; 2] {
        let (groupings, basis) = (&mut self.groupings, &self.covariance.basis);
        let inner = &groupings.inner_effects;
        let inner_root = Root {
            matrix: block(&root.matrix, inner),
            inverse: block(&root.inverse, inner),
        };
        [
            Determinant::new(&mut groupings.all, basis, root, weights),
            Determinant::new(
                &mut groupings.inner,
                &block(basis, inner),
                &inner_root,
                weights,
            ),
        ]
    }

    /// By cluster. The inner grouping's are its rule's, widened by what the others leave unknown.
    fn write_moments(
        &mut self,
        at: At<'_>,
        mode: &Mode,
        (root, weights): (&Root, &[f64]),
        integral: &mut Integral,
    ) {
        let [all, alone] = self.determinants(root, weights);
        let (groupings, inner, conditional) =
            (&self.groupings, &mode.outer.inner, &mode.given.integral);
        let (loadings, effects) = (
            &self.covariance.basis * &root.matrix,
            groupings.all.effects(),
        );
        let nowhere = vec![0.0; groupings.inner.unknowns()];
        let alone = alone.moments(&groupings.inner, block(&loadings, inner), &nowhere);
        let mut moments = all.moments(&groupings.all, loadings, &mode.spherical);
        for (own, means) in conditional.means.iter().enumerate() {
            for (lane, &cluster) in at.layout.clusters.iter().enumerate() {
                let (found, mean) = (
                    &mut moments[inner.start + own][cluster as usize],
                    means[lane],
                );
                let variance = conditional.products[own * (inner.len() + 1)][lane] - mean * mean;
                *found = [mean, variance + found[1] - alone[own][cluster as usize][1]];
            }
        }
        (integral.means, integral.products) = (Vec::new(), vec![Vec::new(); effects * effects]);
        for (effect, moments) in moments.iter().enumerate() {
            let (means, squares) = moments
                .iter()
                .map(|&[mean, variance]| (mean, variance + mean * mean))
                .unzip();
            integral.means.push(means);
            integral.products[effect * (effects + 1)] = squares;
        }
    }
}
