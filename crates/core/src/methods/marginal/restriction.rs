//! The working model of a fit, and the restricted likelihood that it gives.

use super::{
    covariance::Covariance,
    determinant::{Determinant, ExpectedInformation, root},
    integral::Integral,
    likelihood::Problem,
};
use crate::{
    effects::{EffectDesign, Rows, Sensitivity, WorkingModel, cross_products},
    exposure::ExpectedEvents,
    numerics::{
        lanes::{self, LANES},
        linalg::{Matrix, column},
    },
};

pub(super) struct Working {
    /// With nested intercepts its clusters are the subclusters' slots, and with any other groupings
    /// the slots. Either has one effect, an intercept.
    pub model: WorkingModel,
    structure: Structure,
    /// The fixed parameters that the likelihood is still to be restricted by, unless that is all.
    kept: Option<Vec<usize>>,
}

enum Structure {
    OneGrouping,
    Nested(Nesting),
    /// With the basis of the effects.
    Crossed(Box<EffectDesign>, Matrix),
}

struct Nesting {
    outer_effect: usize,
    clusters: usize,
    /// By slot.
    lanes: Vec<u32>,
}

impl Working {
    /// With the expected events of the last evaluation as its weights.
    pub fn new(problem: &Problem<'_>) -> Self {
        let (layout, blocks) = (problem.layout, problem.hazard.expected_events());
        let (lanes, clusters) = (layout.lanes(), layout.batches.len() * LANES);
        let of_block = |spells: &ExpectedEvents| {
            let slots = || spells.slots.iter().map(|&slot| slot as usize);
            let by_spell = |z: &Vec<f64>| slots().map(|slot| z[slot]).collect();
            let by_slot = |clusters| (layout.len(), clusters, vec![vec![1.0; spells.slots.len()]]);
            let (cluster_count, clusters, effects) = match (&layout.groupings, layout.outer_effect)
            {
                (Some(_), _) => by_slot(spells.slots.clone()),
                (_, Some(_)) => by_slot(slots().map(|slot| layout.subclusters[slot]).collect()),
                _ => (
                    layout.clusters.len(),
                    slots().map(|slot| lanes[slot]).collect(),
                    layout.design.iter().map(by_spell).collect(),
                ),
            };
            WorkingModel::new(&Rows {
                cluster_count,
                clusters: &clusters,
                weights: &spells.expected,
                effects: &effects,
                columns: &spells.columns,
                strata: &spells.strata,
            })
        };
        let parts = blocks.iter().map(|at| (of_block(at), &at.parameters[..]));
        let model = match &blocks[..] {
            [only] => of_block(only),
            _ => WorkingModel::joined(parts, problem.fixed),
        };
        let structure = match (&layout.groupings, layout.outer_effect) {
            (Some(groupings), _) => {
                let effects = groupings.all.effects();
                Structure::Crossed(
                    groupings.all.clone().into(),
                    Matrix::identity(effects, effects),
                )
            }
            (_, Some(outer_effect)) => Structure::Nested(Nesting {
                outer_effect,
                clusters,
                lanes,
            }),
            _ => Structure::OneGrouping,
        };
        let kept = problem.kept.clone();
        Self {
            kept: kept.filter(|kept| kept.len() < model.fixed.ncols()),
            model,
            structure,
        }
    }

    /// Turns to the effects b̃ that give b = `basis`·b̃.
    pub fn rebase(&mut self, basis: &Matrix) {
        if let Structure::Crossed(_, own) = &mut self.structure {
            return own.clone_from(basis);
        }
        let by_effect = &mut self.model.by_effect;
        let effects = by_effect.len();
        let combined = |k: usize| {
            (0..effects)
                .map(|a| &by_effect[a] * basis[(a, k)])
                .sum::<Matrix>()
        };
        *by_effect = (0..effects).map(combined).collect();
        for sums in by_effect {
            let within = sums.columns(0, effects) * basis;
            sums.columns_mut(0, effects).copy_from(&within);
        }
    }

    pub fn sensitivity(&self, covariance: &Covariance, parameters: &[f64]) -> Option<Sensitivity> {
        let of = |model: &WorkingModel| match &self.structure {
            Structure::OneGrouping => {
                model.sensitivity(&covariance.pattern, &covariance.factor(parameters))
            }
            Structure::Nested(nesting) => nesting.sensitivity(model, covariance, parameters),
            Structure::Crossed(design, basis) => {
                crossed_sensitivity(model, &mut design.clone(), basis, covariance, parameters)
            }
        };
        let mut found = of(&self.model)?;
        if let Some(kept) = &self.kept {
            found.leave_out(of(&self.model.without(kept))?);
        }
        Some(found)
    }

    /// What the restricted log-likelihood adds to the ordinary one: (3) of `docs/methods/effects.md`.
    pub fn restriction(&self, covariance: &Covariance, parameters: &[f64]) -> f64 {
        let found = self.sensitivity(covariance, parameters);
        found.map_or(f64::NAN, |found| found.restriction)
    }

    /// Adds that, and its derivatives, to `integral`, whose last parameters these are.
    pub fn restrict(&self, covariance: &Covariance, parameters: &[f64], integral: &mut Integral) {
        let Some(found) = self.sensitivity(covariance, parameters) else {
            integral.loglik = f64::NAN;
            return;
        };
        integral.loglik += found.restriction;
        integral.add_by_entries(covariance, parameters, &found.gradient, found.used);
    }
}

/// (2) to (4) there, by sparse algebra.
fn crossed_sensitivity(
    model: &WorkingModel,
    design: &mut EffectDesign,
    basis: &Matrix,
    covariance: &Covariance,
    parameters: &[f64],
) -> Option<Sensitivity> {
    let (pattern, sigma, by_slot) = (
        &covariance.pattern,
        covariance.matrix(parameters),
        &model.by_effect[0],
    );
    let (weights, root) = (column(by_slot, 0), root(pattern, &sigma));
    let precision = |root: &_| {
        Some(
            Determinant::new(design, basis, root, weights)
                .precision
                .total(pattern.effects),
        )
    };
    let information = ExpectedInformation::default().at(pattern, &sigma, &sigma, precision)?;
    design.rescale(&(basis * &root.matrix));
    let totals: Vec<_> = (1..by_slot.ncols())
        .map(|k| design.totals(column(by_slot, k)))
        .collect();
    let (factor, mut responses) = (design.factorise(weights), totals.clone());
    responses
        .iter_mut()
        .for_each(|response| design.solve(&factor, response));
    let fixed = model
        .fixed
        .map_with_location(|j, k, whole| whole - lanes::dot(&totals[j], &responses[k]));
    Sensitivity::new(
        &fixed,
        &design.falls(pattern, &root, &responses),
        information,
    )
}

impl Nesting {
    /// (2) to (4) there, integrating the inner effects out and then the outer ones.
    fn sensitivity(
        &self,
        model: &WorkingModel,
        covariance: &Covariance,
        parameters: &[f64],
    ) -> Option<Sensitivity> {
        let variances = covariance.matrix(parameters).diagonal();
        let [outer_variance, inner_variance] =
            [self.outer_effect, 1 - self.outer_effect].map(|effect| variances[effect]);
        let root = |variance: f64| Matrix::repeat(1, 1, variance.sqrt());
        let WorkingModel {
            mut by_effect,
            fixed,
        } = model.integrated(&root(inner_variance));
        let mut inner = by_effect.remove(0);
        let (mut sums, mut squares) = (
            Matrix::zeros(self.clusters, inner.ncols()),
            vec![0.0; self.clusters],
        );
        for (row, &lane) in inner.row_iter().zip(&self.lanes) {
            let mut sum = sums.row_mut(lane as usize);
            sum += row;
            squares[lane as usize] += row[0] * row[0];
        }
        let WorkingModel {
            mut by_effect,
            fixed,
        } = WorkingModel {
            by_effect: vec![sums],
            fixed,
        }
        .integrated(&root(outer_variance));
        let outer = by_effect.remove(0);
        // Twice J: for the outer variance, for both, and for the inner.
        let mut twice = [outer.column(0).norm_squared(), 0.0, 0.0];
        for (mut row, &lane) in inner.row_iter_mut().zip(&self.lanes) {
            let (own, cluster) = (row[0], outer.row(lane as usize));
            let shrink = 1.0 - outer_variance * cluster[0];
            let shared = outer_variance * shrink;
            twice[1] += own * own * shrink * shrink;
            twice[2] +=
                own * own * (1.0 - 2.0 * shared * own + shared * shared * squares[lane as usize]);
            row.zip_apply(&cluster, |entry, of_cluster| {
                *entry -= own * outer_variance * of_cluster
            });
        }
        let side = |(effect, _)| usize::from(effect != self.outer_effect);
        let sides: Vec<_> = covariance.pattern.entries().into_iter().map(side).collect();
        let with_fixed = [outer, inner].map(|sums| sums.remove_column(0));
        let falls: Vec<_> = sides
            .iter()
            .map(|&side| cross_products(&with_fixed[side], &with_fixed[side]))
            .collect();
        Sensitivity::new(
            &fixed,
            &falls,
            Matrix::from_fn(sides.len(), sides.len(), |k, l| {
                twice[sides[k] + sides[l]] / 2.0
            }),
        )
    }
}
