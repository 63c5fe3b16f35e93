//! Which stratum each subject is in.

use std::{collections::BTreeMap, iter};

use crate::{
    coefficients::{Coefficients, constants},
    columns::{LARGEST_LOG, add_multiple, apply, bounded_exp, combine, combine_two, spread},
    covariates::Covariates,
    draws::{Draws, Part},
    effects::INTERCEPT,
    groups::{Groups, Unit},
    integration::Axis,
    settings::{Checked, Pairs, fault, listed_values, require},
    subjects::Subjects,
    terms::{Predictor, Term},
};

/// The way subjects come to their strata.
#[derive(Clone)]
pub(crate) enum Membership {
    /// Each of so many strata is equally likely.
    Even(usize, Unit),
    /// A multinomial logit with the first stratum as reference.
    Logit {
        gamma: Pairs,
        /// The intercept and the other terms, for each stratum after the first.
        log_odds: Vec<(f64, Predictor)>,
    },
}

/// The position, from 0, of the stratum with this label.
pub(crate) fn stratum_index(label: &str, strata: usize) -> Option<usize> {
    let number: usize = label.parse().ok()?;
    ((1..=strata).contains(&number) && number.to_string() == label).then(|| number - 1)
}

/// [`stratum_index`] for the last part of the setting `key`.
pub(crate) fn named_stratum(key: &str, label: &str, strata: usize) -> Checked<usize> {
    let message = format!("names no stratum: `baselines` makes strata 1 to {strata}");
    stratum_index(label, strata).ok_or_else(|| fault(key, message))
}

impl Membership {
    pub(crate) fn logit(
        given: &BTreeMap<String, Coefficients>,
        strata: usize,
        covariates: &Covariates,
    ) -> Checked<Self> {
        let (mut gamma, mut log_odds) = (Pairs::new(), vec![Default::default(); strata - 1]);
        for (label, coefficients) in given {
            let key = format!("gamma.{label}");
            let stratum = named_stratum(&key, label, strata)?;
            require(
                stratum > 0,
                &key,
                "is the reference, whose coefficients are 0: give those of the other strata",
            )?;
            let mut values = constants(&key, coefficients)?;
            gamma.insert(label.clone(), values.clone());
            let intercept = values.remove(INTERCEPT).unwrap_or(0.0);
            log_odds[stratum - 1] = (intercept, covariates.predictor(&key, &values)?);
        }
        Ok(Self::Logit { gamma, log_odds })
    }

    fn log_odds(&self) -> &[(f64, Predictor)] {
        match self {
            Self::Even(..) => &[],
            Self::Logit { log_odds, .. } => log_odds,
        }
    }

    /// Draws each subject's stratum, counted from 1.
    pub(crate) fn draw(
        &self,
        draws: &mut Draws,
        groups: &Groups,
        subjects: &mut Subjects,
        spare: &mut Vec<f64>,
    ) {
        let out = &mut subjects.stratum;
        let Self::Even(strata, unit) = *self else {
            draws.uniform(Part::Stratum, "", groups.subjects, out);
            for (block, uniforms) in out.chunks_mut(BLOCK).enumerate() {
                let first = block * BLOCK;
                choose(
                    self.log_odds(),
                    &subjects.covariates,
                    first,
                    spare,
                    uniforms,
                );
            }
            return;
        };
        draws.uniform(Part::Stratum, "", groups.count(unit), out);
        apply(out, move |u| f64::from((u * strata as f64) as u32 + 1));
        if unit != Unit::Subject {
            spread(out.iter().copied(), groups.sizes(unit), spare);
            std::mem::swap(out, spare);
        }
    }

    /// The strata as if equally likely, which [`weigh`](Self::weigh) then corrects.
    pub(crate) fn axis(&self) -> Axis {
        let strata = match self {
            Self::Even(strata, _) => *strata,
            Self::Logit { log_odds, .. } => log_odds.len() + 1,
        };
        Axis::even((1..).map(f64::from).take(strata))
    }

    /// Multiplies each subject's weight by how much likelier its stratum is than the average one.
    pub(crate) fn weigh(&self, subjects: &Subjects, weights: &mut [f64]) {
        let Self::Logit { log_odds, .. } = self else {
            return;
        };
        for (subject, weight) in weights.iter_mut().enumerate() {
            let others = log_odds.iter().map(|(intercept, slopes)| {
                let log = intercept + slopes.value(&subjects.covariates, subject);
                libm::exp(log.clamp(-LARGEST_LOG, LARGEST_LOG))
            });
            let mut odds = iter::once(1.0).chain(others);
            let total: f64 = odds.clone().sum();
            let own = odds.nth(subjects.stratum_of(subject)).unwrap_or(0.0);
            *weight *= own / total * (log_odds.len() + 1) as f64;
        }
    }

    /// The terms of the logit, with repeats.
    pub(crate) fn terms(&self) -> Option<impl Iterator<Item = &Term>> {
        let terms = self.log_odds().iter().flat_map(|odds| &odds.1.0);
        matches!(self, Self::Logit { .. }).then_some(terms.map(|entry| &entry.0))
    }

    /// Those whose coefficient is not 0.
    pub(crate) fn predictors(&self) -> impl Iterator<Item = &Term> {
        let terms = self.log_odds().iter().flat_map(|odds| &odds.1.0);
        terms.filter(|entry| entry.1 != 0.0).map(|entry| &entry.0)
    }

    /// The true log odds ratio of the stratum at this position.
    pub(crate) fn coefficient(&self, stratum: usize, term: &Term) -> f64 {
        match stratum
            .checked_sub(1)
            .and_then(|at| self.log_odds().get(at))
        {
            Some((intercept, _)) if *term == Term::INTERCEPT => *intercept,
            Some((_, slopes)) => slopes.weight(term),
            None => 0.0,
        }
    }

    pub(crate) fn describe(&self) -> Vec<String> {
        let unit = match self {
            Self::Logit { gamma, .. } if !gamma.is_empty() => {
                return Vec::from_iter(gamma.iter().map(|(label, values)| {
                    format!(
                        "The log odds of stratum {label} against stratum 1 have coefficients {}.",
                        listed_values(values)
                    )
                }));
            }
            Self::Even(_, unit) => unit.name(),
            Self::Logit { .. } => Unit::Subject.name(),
        };
        vec![format!(
            "Each {unit} is equally likely to be in any stratum."
        )]
    }
}

/// Subjects whose odds are worked out together, so that those stay in the cache.
const BLOCK: usize = 256;

/// Replaces the `uniforms` of the subjects from `first` on by their strata.
fn choose(
    log_odds: &[(f64, Predictor)],
    covariates: &[Vec<f64>],
    first: usize,
    odds: &mut Vec<f64>,
    uniforms: &mut [f64],
) {
    let count = uniforms.len();
    odds.clear();
    for (intercept, slopes) in log_odds {
        let start = odds.len();
        odds.resize(start + count, *intercept);
        slopes.add_to(&mut odds[start..], 1.0, covariates, first);
    }
    bounded_exp(odds);
    // A subject moves up from each stratum whose running total of odds its scaled draw passes.
    let (mut levels, mut totals) = ([1.0; BLOCK], [1.0; BLOCK]);
    odds.chunks(count)
        .for_each(|odds| add_multiple(&mut levels[..count], 1.0, odds));
    combine(&mut levels, uniforms, move |total, uniform| total * uniform);
    uniforms.fill(1.0);
    for odds in odds.chunks(count) {
        combine_two(
            uniforms,
            [&levels, &totals],
            move |stratum, level, total| stratum + f64::from(level >= total),
        );
        add_multiple(&mut totals[..count], 1.0, odds);
    }
}
