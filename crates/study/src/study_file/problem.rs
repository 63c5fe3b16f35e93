//! What is wrong with a study file, and where.

use std::{fmt, ops::Range, path::Path};

use miette::{LabeledSpan, MietteDiagnostic, NamedSource, Report};
use serde::de::{self, Expected, Unexpected};
use survmc_core::FitError;

use crate::{Error, Exit};

/// A range of bytes in the study file.
pub(crate) type Span = Range<usize>;

/// Longer lines are named by number and not quoted.
const LONGEST_QUOTED_LINE: usize = 400;

/// A fault in a study file, or in what it names.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    message: String,
    help: Option<String>,
    spans: Vec<Span>,
    exit: Exit,
}

/// The result of reading part of a study file.
pub(crate) type Checked<T> = Result<T, Problem>;

impl Problem {
    pub fn new(message: impl fmt::Display) -> Self {
        Self {
            message: message.to_string(),
            help: None,
            spans: Vec::new(),
            exit: Exit::BadInput,
        }
    }

    /// `word` is not one of the `valid` names of a `what`.
    pub fn unknown<'a>(what: &str, word: &str, valid: impl IntoIterator<Item = &'a str>) -> Self {
        let valid: Vec<&str> = valid.into_iter().collect();
        let typed: String = word.to_lowercase().chars().take(100).collect();
        let likeness = |name: &&str| {
            let name = name.to_lowercase();
            strsim::jaro_winkler(&typed, &name)
                + strsim::normalized_damerau_levenshtein(&typed, &name)
        };
        let problem = Self::new(format!("unknown {what} `{word}`"));
        let nearest = valid
            .iter()
            .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        match nearest {
            None => problem.help(format!("remove it: no {what} can be given here")),
            Some(only) if valid.len() == 1 => problem.help(format!("the only one is `{only}`")),
            Some(nearest) if valid.len() > 30 => {
                problem.help(format!("the nearest is `{nearest}`"))
            }
            Some(nearest) => problem.help(format!(
                "the nearest is `{nearest}`; the choices are {}",
                valid.join(", ")
            )),
        }
    }

    /// Points at `span`, unless the problem already points somewhere more exact.
    pub fn at(self, span: &Span) -> Self {
        if self.spans.is_empty() {
            self.also_at(span)
        } else {
            self
        }
    }

    /// Points at one more place.
    pub fn also_at(mut self, span: &Span) -> Self {
        if !self.spans.contains(span) {
            self.spans.push(span.clone());
        }
        self
    }

    pub fn help(mut self, remedy: impl fmt::Display) -> Self {
        self.help = Some(remedy.to_string());
        self
    }

    /// Says which scenario or method was being built.
    pub fn during(mut self, context: impl fmt::Display) -> Self {
        self.message = format!("{context}: {}", self.message);
        self
    }

    /// The error to show, with the lines of `text` that are at fault.
    pub fn in_file(self, path: &Path, text: &str) -> Error {
        let quotable = |span: &Span| {
            let (before, after) = text.split_at_checked(span.start).unwrap_or((text, ""));
            let length = before.rsplit('\n').next().map_or(0, str::len)
                + after.split('\n').next().map_or(0, str::len);
            length <= LONGEST_QUOTED_LINE
        };
        let mut diagnostic = MietteDiagnostic::new(&self.message);
        diagnostic.help = self.help;
        match self.spans.first() {
            None => diagnostic.message = format!("{}: {}", path.display(), self.message),
            Some(_) if self.spans.iter().all(quotable) => {
                let first_line = |span: &Span| {
                    let length = text.get(span.clone()).and_then(|part| part.lines().next());
                    LabeledSpan::underline((span.start, length.map_or(0, str::len)))
                };
                diagnostic.labels = Some(self.spans.iter().map(first_line).collect());
            }
            Some(span) => {
                let line = line_of(text, span);
                diagnostic.message = format!("{}:{line}: {}", path.display(), self.message);
            }
        }
        let source = NamedSource::new(path.display().to_string(), text.to_owned());
        Error {
            exit: self.exit,
            report: Report::new(diagnostic).with_source_code(source),
        }
    }
}

/// The line, from 1, on which `span` starts.
pub(crate) fn line_of(text: &str, span: &Span) -> usize {
    let before = text.bytes().take(span.start);
    1 + before.filter(|&byte| byte == b'\n').count()
}

/// For settings that come from the command line, where there is no line to show.
impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::new(problem.exit, problem)
    }
}

impl From<FitError> for Problem {
    fn from(error: FitError) -> Self {
        let error = Error::from(error);
        Self {
            exit: error.exit,
            ..Self::new(error)
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.help {
            Some(help) => write!(f, "{}: {help}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Problem {}

impl de::Error for Problem {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        match found {
            Unexpected::Seq => Self::new(format!("expected {expected}, found a list")),
            Unexpected::Map => Self::new(format!("expected {expected}, found a table")),
            found => Self::new(format!("expected {expected}, found {found}")),
        }
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        Self::unknown("choice", variant, expected.iter().copied())
    }

    fn unknown_field(field: &str, expected: &'static [&'static str]) -> Self {
        Self::unknown("key", field, expected.iter().copied())
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new(format!("the key `{field}` is missing")).help(format!("add `{field} = ...`"))
    }
}

impl serde::ser::Error for Problem {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }
}
