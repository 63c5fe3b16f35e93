//! Errors, and the exit status that each leads to.

use std::{fmt, io, path::Path};

use survmc_core::FitError;

/// The exit status of a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Done.
    Done = 0,
    /// A check failed.
    CheckFailed = 1,
    /// Bad arguments, study file or data.
    BadInput = 2,
    /// Interrupted, shards missing, or no usable estimate.
    Incomplete = 3,
    /// The disk, a worker or the scheduler failed.
    System = 4,
}

/// Why a command stopped.
#[derive(Debug)]
pub struct Error {
    /// The exit status to give.
    pub exit: Exit,
    /// The message, with any line of a file that it points at.
    pub report: miette::Report,
}

/// The result of anything that can stop a command.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error that is only a message.
    pub fn new(exit: Exit, message: impl fmt::Display) -> Self {
        let report = miette::Report::msg(message.to_string());
        Self { exit, report }
    }

    /// The user's arguments, study file or data are at fault.
    pub fn input(message: impl fmt::Display) -> Self {
        Self::new(Exit::BadInput, message)
    }

    /// The system is at fault.
    pub fn system(message: impl fmt::Display) -> Self {
        Self::new(Exit::System, message)
    }

    /// For `map_err`: the system could not do `action`, such as "write", to `path`.
    pub fn io<'a>(action: &'a str, path: &'a Path) -> impl Fn(io::Error) -> Self + 'a {
        move |cause| Self::system(format!("cannot {action} {}: {cause}", path.display()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.report.fmt(f)
    }
}

impl std::error::Error for Error {}

impl From<FitError> for Error {
    fn from(error: FitError) -> Self {
        match error {
            FitError::Data(message) | FitError::Setup(message) => Self::input(message),
            FitError::System(message) => Self::system(message),
        }
    }
}
