//! What an estimator returns.

mod method;
mod task;

use std::fmt;

pub use method::{Method, Worker};
use serde::{Deserialize, Serialize};
pub use task::{Alternative, Inference, Observer, Task};

use crate::{Frame, Name, numerics::linalg::Matrix};

/// How a fit ended.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// At a maximum, with standard errors.
    #[default]
    Converged,
    /// At a maximum where the covariance of the random effects is singular.
    Boundary,
    /// At a maximum whose information matrix cannot be inverted.
    NoSe,
    /// Stopped before the estimates settled.
    NotConverged,
    /// The likelihood rises without end as a parameter grows.
    Diverged,
    /// No estimate.
    Failed,
    /// Stopped at its time limit.
    Timeout,
    /// The worker's process died or ran out of memory, and so did a fresh one.
    Crashed,
}

impl Status {
    /// Every status, best first.
    pub const ALL: [Self; 8] = [
        Self::Converged,
        Self::Boundary,
        Self::NoSe,
        Self::NotConverged,
        Self::Diverged,
        Self::Failed,
        Self::Timeout,
        Self::Crashed,
    ];

    /// Whether the estimates count in a summary.
    pub fn is_usable(self) -> bool {
        self <= Self::NoSe
    }

    /// Whether the machine may be at fault, so that the same fit could succeed later.
    pub fn is_retryable(self) -> bool {
        matches!(self, Self::Timeout | Self::Crashed)
    }

    /// The word that result tables hold.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Converged => "converged",
            Self::Boundary => "boundary",
            Self::NoSe => "no_se",
            Self::NotConverged => "not_converged",
            Self::Diverged => "diverged",
            Self::Failed => "failed",
            Self::Timeout => "timeout",
            Self::Crashed => "crashed",
        }
    }

    /// The status that [`as_str`](Self::as_str) writes as `word`.
    pub fn parse(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|status| status.as_str() == word)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// One parameter's result. A number that the method does not give is NaN.
#[derive(Clone, Debug, PartialEq)]
pub struct Estimate {
    /// The parameter, such as `beta.x`.
    pub name: Name,
    /// The point estimate.
    pub estimate: f64,
    /// Its standard error.
    pub se: f64,
    /// The lower end of the confidence interval.
    pub lower: f64,
    /// The upper end of the confidence interval.
    pub upper: f64,
    /// The p-value against the parameter's null value.
    pub p_value: f64,
}

impl Estimate {
    /// A point estimate alone.
    pub fn point(name: impl Into<Name>, estimate: f64) -> Self {
        Self {
            name: name.into(),
            estimate,
            se: f64::NAN,
            lower: f64::NAN,
            upper: f64::NAN,
            p_value: f64::NAN,
        }
    }
}

/// A likelihood-ratio test against a smaller model.
#[derive(Clone, Debug, PartialEq)]
pub struct LikelihoodRatioTest {
    /// The smaller model, such as `var.x = 0`.
    pub hypothesis: String,
    /// Twice the difference in log-likelihood.
    pub statistic: f64,
    /// The p-value, allowing for the boundary where the hypothesis lies on it.
    pub p_value: f64,
}

/// The covariance of some of a fit's estimates, on the scales that they are reported on.
#[derive(Clone, Debug, PartialEq)]
pub struct EstimateCovariance {
    /// The parameters, coefficients first.
    pub names: Vec<Name>,
    /// Its diagonal has the squares of their standard errors.
    pub matrix: Matrix,
}

impl EstimateCovariance {
    /// For `estimates` that are positive multiples of the leading parameters of `covariance`, which
    /// gives their correlations. Their standard errors are their own, corrections included.
    pub fn rescaled(estimates: &[Estimate], covariance: &Matrix) -> Self {
        let scale = |k: usize| estimates[k].se / covariance[(k, k)].sqrt();
        let entry = |a, b| covariance[(a, b)] * (scale(a) * scale(b));
        Self {
            names: estimates.iter().map(|entry| entry.name.clone()).collect(),
            matrix: Matrix::from_fn(estimates.len(), estimates.len(), entry),
        }
    }
}

/// What a person fitting one data set wants beyond the estimates.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Details {
    /// Rows in the fit.
    pub rows_used: usize,
    /// Each reason for leaving rows out, with their number.
    pub rows_dropped: Vec<(String, usize)>,
    /// Events among the rows used.
    pub events: usize,
    /// Clusters, if the formula has any.
    pub clusters: Option<usize>,
    /// Strata, if the formula has any.
    pub strata: Option<usize>,
    /// The covariance of the coefficients, and of such other estimates as the method has it for.
    pub covariance: Option<EstimateCovariance>,
    /// The degrees of freedom of each parameter whose interval uses Student's t.
    pub degrees_of_freedom: Vec<(Name, f64)>,
    /// What a reader of this one fit should know about its method.
    pub notes: Vec<String>,
    /// Tests of smaller models.
    pub tests: Vec<LikelihoodRatioTest>,
    /// Columns `stratum` (if any), `time` and `cumhaz`: the cumulative hazard at covariates of 0.
    pub baseline: Option<Frame>,
    /// Columns `cluster`, `effect`, `estimate` and `se`, on the scale of the log hazard.
    pub cluster_effects: Option<Frame>,
    /// Columns `row` (from 1), then `stratum.LABEL`: each stratum's probability given the data.
    pub stratum_probabilities: Option<Frame>,
}

/// The result of fitting one method to one data set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fit {
    /// How it ended.
    pub status: Status,
    /// Why, or a warning; empty if there is nothing to say.
    pub message: String,
    /// Iterations of the outermost loop.
    pub iterations: Option<u32>,
    /// The maximised log-likelihood.
    pub loglik: Option<f64>,
    /// One entry per parameter.
    pub estimates: Vec<Estimate>,
    /// Named numbers about the fit, such as `acceptance_rate` or `rows_dropped`.
    pub diagnostics: Vec<(Name, f64)>,
    /// Set by a worker that times itself; otherwise the caller times the call.
    pub seconds: Option<f64>,
    /// Present when [`Task::details`](crate::Task::details) asked for it.
    pub details: Option<Box<Details>>,
}

impl Fit {
    /// A fit that gave no estimate.
    pub fn failed(message: impl Into<String>) -> Self {
        Self {
            status: Status::Failed,
            message: message.into(),
            ..Self::default()
        }
    }

    /// The result for one parameter.
    pub fn estimate(&self, name: &str) -> Option<&Estimate> {
        self.estimates.iter().find(|entry| &*entry.name == name)
    }

    /// Adds a clause to its message.
    pub(crate) fn remark(&mut self, clause: &str) {
        if !(self.message.is_empty() || clause.is_empty()) {
            self.message += "; ";
        }
        self.message += clause;
    }

    /// Those of one parameter's interval, if it uses Student's t and the fit has its details.
    pub fn degrees_of_freedom(&self, name: &str) -> Option<f64> {
        let mut all = self.details.as_ref()?.degrees_of_freedom.iter();
        all.find(|entry| &*entry.0 == name).map(|entry| entry.1)
    }
}

/// Why a worker returned no [`Fit`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FitError {
    /// The model cannot be fitted to this data set. A study records a failed fit and goes on.
    #[error("{0}")]
    Data(String),
    /// The method is set up wrongly and will fit no data set. A study stops.
    #[error("{0}")]
    Setup(String),
    /// The system failed under the worker. A study stops.
    #[error("{0}")]
    System(String),
}
