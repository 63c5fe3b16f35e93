//! The bootstrap, the jackknife and permutation tests, around any [`Method`].

mod inference;
mod permutation;
mod scarcity;
mod units;
mod worker;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{FitError, Formula, Frame, Method, Model, Name, Supports, Worker, model::COPIES};

/// The most resamples of one data set. More would take days, and move no result.
const MOST_SAMPLES: usize = 100_000;
/// The fewest with which a test can reject at 5%.
const FEWEST_SAMPLES: usize = 19;

/// Inference from refitting the method to resampled data: whole clusters, where the formula has any.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Resampling {
    /// Standard errors, percentile intervals and tests from drawing with replacement.
    Bootstrap {
        /// The number of resamples.
        #[serde(default = "usual_samples")]
        samples: usize,
    },
    /// Standard errors, t intervals and tests from leaving out each cluster or row in turn.
    Jackknife,
    /// A test that one covariate has no effect, from allocating it anew.
    Permutation {
        /// Its column; needed unless the formula has only one.
        #[serde(default)]
        covariate: Option<String>,
        /// The number of random allocations. If there are no more than this, each is fitted once.
        #[serde(default = "usual_samples")]
        samples: usize,
    },
}

fn usual_samples() -> usize {
    999
}

impl Resampling {
    /// `method`, with its inference replaced. Its estimates stay as they are.
    ///
    /// ```
    /// use survmc_core::{Column, Frame, methods::cox::Cox, resampling::Resampling};
    ///
    /// let data = Frame::from(vec![
    ///     Column::numbers("time", [1., 2., 4., 3., 5., 6.]),
    ///     Column::numbers("status", [1.; 6]),
    ///     Column::numbers("x", [1., 1., 1., 0., 0., 0.]),
    /// ]);
    /// let test = Resampling::Permutation { covariate: None, samples: 999 };
    /// let fit = survmc_core::fit(&*test.around(Box::new(Cox::default())), "x", &data).unwrap();
    /// // Of the 20 allocations, two have no finite estimate, and two of the rest are as extreme.
    /// assert!((fit.estimate("beta.x").unwrap().p_value - 2.0 / 18.0).abs() < 1e-12);
    /// ```
    pub fn around(self, method: Box<dyn Method>) -> Box<dyn Method> {
        Box::new(Resampled {
            method: method.into(),
            resampling: self,
        })
    }

    /// The column that a permutation of this formula moves.
    fn permuted<'a>(covariate: Option<&'a str>, formula: &'a Formula) -> Result<&'a str, String> {
        let mut columns = formula.fixed.columns();
        let found = match covariate {
            Some(name) => columns.find(|column| *column == name),
            None => columns
                .next()
                .filter(|first| columns.all(|other| other == *first)),
        };
        found.ok_or_else(|| {
            let columns = indexmap::IndexSet::<_>::from_iter(formula.fixed.columns());
            format!(
                "a permutation needs `covariate` to name one of the formula's: {}",
                crate::text::list(columns)
            )
        })
    }
}

#[derive(Clone)]
struct Resampled {
    method: Arc<dyn Method>,
    resampling: Resampling,
}

impl Resampled {
    /// What changes to the numbers of resampling itself add to the method's revision.
    fn own_revision(&self) -> u32 {
        u32::from(!matches!(self.resampling, Resampling::Permutation { .. }))
    }

    /// `cluster(...)` may name the units for a method that has no use for it.
    fn inner_formula(&self, formula: &Formula) -> Formula {
        let cluster = formula.cluster.clone();
        Formula {
            cluster: cluster.filter(|_| self.method.supports().robust_variance),
            ..formula.clone()
        }
    }

    /// Where only estimates are wanted, a robust variance is wasted work. And where clusters then
    /// play no part, a bootstrap weights each unit by its copies: that is a third fewer rows, and
    /// makes no ties of its own.
    fn model_for_resamples(&self, model: &Model) -> Model {
        let mut plain = model.clone();
        plain.formula.cluster = None;
        let needs_clusters = || {
            self.method
                .checked_model(Some(&plain.formula), &plain)
                .is_err()
        };
        if matches!(self.resampling, Resampling::Permutation { .. }) || needs_clusters() {
            return self.inner_model(model);
        }
        let takes_copies = self.method.supports().weights && plain.formula.random.is_empty();
        if takes_copies && matches!(self.resampling, Resampling::Bootstrap { .. }) {
            plain.weights.get_or_insert(COPIES.into());
        }
        plain
    }

    fn inner_model(&self, model: &Model) -> Model {
        Model {
            formula: self.inner_formula(&model.formula),
            ..model.clone()
        }
    }
}

impl Method for Resampled {
    fn revision(&self) -> u32 {
        self.method.revision() + self.own_revision()
    }

    fn revision_for(&self, model: &Model) -> u32 {
        self.method.revision_for(&self.inner_model(model)) + self.own_revision()
    }

    fn supports(&self) -> Supports {
        Supports {
            robust_variance: true,
            ..self.method.supports()
        }
    }

    fn model(&self, formula: Option<&Formula>, design: &Model) -> Result<Model, String> {
        let inner = formula.map(|formula| self.inner_formula(formula));
        let mut model = self.method.checked_model(inner.as_ref(), design)?;
        let units = match formula {
            Some(formula) => formula.cluster.clone(),
            // A method that leaves out the design's random effects must not resample their rows.
            None if model.formula.random.is_empty() => {
                let outermost = design.formula.random.first().map(|at| at.cluster.clone());
                design.formula.cluster.clone().or(outermost)
            }
            None => None,
        };
        model.formula.cluster = model.formula.cluster.or(units);
        let samples = match &self.resampling {
            Resampling::Jackknife => return Ok(model),
            Resampling::Bootstrap { samples } => samples,
            Resampling::Permutation { covariate, samples } => {
                Resampling::permuted(covariate.as_deref(), &model.formula)?;
                samples
            }
        };
        match (FEWEST_SAMPLES..=MOST_SAMPLES).contains(samples) {
            true => Ok(model),
            false => Err(format!(
                "`samples` must be between {FEWEST_SAMPLES} and {MOST_SAMPLES}"
            )),
        }
    }

    fn columns(&self, model: &Model) -> Vec<String> {
        let mut columns = self.method.columns(&self.inner_model(model));
        let units = model
            .formula
            .cluster
            .iter()
            .flat_map(|cluster| cluster.columns());
        columns.extend(units.map(String::from));
        columns
    }

    fn parameters(&self, model: &Model, data: &Frame) -> Vec<Name> {
        self.method.parameters(&self.inner_model(model), data)
    }

    fn worker(&self) -> Result<Box<dyn Worker>, FitError> {
        Ok(Box::new(worker::Resampler::new(self.clone())?))
    }
}
