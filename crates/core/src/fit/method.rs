//! What every estimator implements.

use crate::{Fit, FitError, Formula, Frame, Model, Name, Supports, Task};

/// An estimator with its settings. One is shared by all threads.
pub trait Method: Send + Sync {
    /// Raised whenever a change to the code changes the numbers, so that a resumed study never
    /// mixes old rows with new.
    fn revision(&self) -> u32 {
        1
    }

    /// The revision of its fits of one model, for a method that changed only for some.
    fn revision_for(&self, _model: &Model) -> u32 {
        self.revision()
    }

    /// The parts of a model that this method takes into account. Any other is refused.
    fn supports(&self) -> Supports {
        Supports::UNDECLARED
    }

    /// [`model`](Self::model), unless it or `formula` has a part that the method does not support.
    /// Callers use this one, and methods implement the other.
    fn checked_model(&self, formula: Option<&Formula>, design: &Model) -> Result<Model, String> {
        if let Some(formula) = formula {
            self.supports().check(&formula.clone().into())?;
        }
        let mut model = self.model(formula, design)?;
        model.censored_times = model.censored_times.or(design.censored_times);
        model.drawn = model.fixed_clusters(design);
        self.supports().check(&model).map(|()| model)
    }

    /// Checks the settings and gives the model that this method fits: that of `formula`, or with
    /// no formula as much of the design's true model as the method can express.
    fn model(&self, formula: Option<&Formula>, design: &Model) -> Result<Model, String> {
        Ok(formula.unwrap_or(&design.formula).clone().into())
    }

    /// The columns that the method reads, so that a missing one is refused before any work.
    fn columns(&self, model: &Model) -> Vec<String> {
        model.columns().into_iter().map(String::from).collect()
    }

    /// The parameters that a fit to `data` would have, as far as they are known without fitting.
    /// A failed fit gets a row for each.
    fn parameters(&self, _model: &Model, _data: &Frame) -> Vec<Name> {
        Vec::new()
    }

    /// Makes one thread's worker.
    fn worker(&self) -> Result<Box<dyn Worker>, FitError>;
}

/// Fits data sets one after another, keeping its buffers. A result never depends on earlier fits.
pub trait Worker {
    /// Fits one data set.
    fn fit(&mut self, task: &mut Task<'_>) -> Result<Fit, FitError>;
}
