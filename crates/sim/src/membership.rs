//! Which stratum each subject is in.

use survmc_core::Terms;

use crate::{
    columns::{add_multiple, apply, bounded_exp, combine, combine_two, spread},
    covariates::{Covariates, Unit},
    draws::{Draws, Part},
    effects::INTERCEPT,
    settings::{Checked, Pairs, fault, finite, listed_values, require},
};

/// The way subjects come to their strata.
#[derive(Clone)]
pub(crate) enum Membership {
    /// Every stratum is equally likely.
    Even(Unit),
    /// A multinomial logit with the first stratum as reference.
    Logit {
        gamma: Pairs,
        /// The intercept and the covariates' coefficients, for each stratum after the first.
        log_odds: Vec<(f64, Vec<f64>)>,
    },
}

/// The position, from 0, of the stratum with this label.
pub(crate) fn stratum_index(label: &str, strata: usize) -> Option<usize> {
    (0..strata).find(|index| (index + 1).to_string() == label)
}

/// [`stratum_index`] for the last part of the setting `key`.
pub(crate) fn named_stratum(key: &str, label: &str, strata: usize) -> Checked<usize> {
    let message = format!("names no stratum: `baselines` makes strata 1 to {strata}");
    stratum_index(label, strata).ok_or_else(|| fault(key, message))
}

impl Membership {
    pub(crate) fn logit(gamma: &Pairs, strata: usize, covariates: &Covariates) -> Checked<Self> {
        let mut log_odds = vec![(0.0, Vec::new()); strata - 1];
        for (label, values) in gamma {
            let key = format!("gamma.{label}");
            let stratum = named_stratum(&key, label, strata)?;
            require(
                stratum > 0,
                &key,
                "is the reference, whose coefficients are 0: give those of the other strata",
            )?;
            let mut slopes = values.clone();
            let intercept = slopes.remove(INTERCEPT).unwrap_or(0.0);
            finite(format!("{key}.{INTERCEPT}"), intercept)?;
            log_odds[stratum - 1] = (intercept, covariates.coefficients(&key, &slopes)?);
        }
        Ok(Self::Logit {
            gamma: gamma.clone(),
            log_odds,
        })
    }

    /// Draws each subject's stratum, counted from 1.
    pub(crate) fn draw(
        &self,
        strata: usize,
        draws: &mut Draws,
        sizes: &[usize],
        covariates: &[Vec<f64>],
        spare: &mut Vec<f64>,
        out: &mut Vec<f64>,
    ) {
        let subjects = sizes.iter().sum();
        let any_stratum = |u: f64| f64::from((u * strata as f64) as u32 + 1);
        match self {
            Self::Even(Unit::Subject) => {
                draws.uniform(Part::Stratum, "", subjects, out);
                apply(out, any_stratum);
            }
            Self::Even(Unit::Cluster) => {
                draws.uniform(Part::Stratum, "", sizes.len(), spare);
                spread(spare.iter().copied().map(any_stratum), sizes, out);
            }
            Self::Logit { log_odds, .. } => {
                draws.uniform(Part::Stratum, "", subjects, out);
                for (block, uniforms) in out.chunks_mut(BLOCK).enumerate() {
                    choose(log_odds, covariates, block * BLOCK, spare, uniforms);
                }
            }
        }
    }

    /// The covariates of the logit.
    pub(crate) fn terms(&self, covariates: &Covariates) -> Option<Terms> {
        let Self::Logit { gamma, .. } = self else {
            return None;
        };
        let used = |name: &&String| gamma.values().any(|values| values.contains_key(*name));
        Some(Terms::of(covariates.names.iter().filter(used)))
    }

    /// The true `gamma.LABEL.NAME`.
    pub(crate) fn coefficient(&self, label: &str, name: &str) -> f64 {
        let Self::Logit { gamma, .. } = self else {
            return 0.0;
        };
        gamma
            .get(label)
            .and_then(|values| values.get(name))
            .copied()
            .unwrap_or(0.0)
    }

    pub(crate) fn describe(&self) -> Vec<String> {
        match self {
            Self::Logit { gamma, .. } if !gamma.is_empty() => gamma
                .iter()
                .map(|(label, values)| {
                    format!(
                        "The log odds of stratum {label} against stratum 1 have coefficients {}.",
                        listed_values(values)
                    )
                })
                .collect(),
            Self::Even(Unit::Cluster) => {
                vec!["Each cluster is equally likely to be in any stratum.".into()]
            }
            _ => vec!["Each subject is equally likely to be in any stratum.".into()],
        }
    }
}

const BLOCK: usize = 256;

/// Replaces the `uniforms` of the subjects from `first` on by their strata.
fn choose(
    log_odds: &[(f64, Vec<f64>)],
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
        for (&slope, column) in slopes.iter().zip(covariates) {
            add_multiple(&mut odds[start..], slope, &column[first..]);
        }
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
