//! What the packages for R and Python share. They only convert values and call this.
//!
//! A fit, a data set and a folder's tables are made in the caller's process. A study runs in a
//! [`Child`], which is the command itself.

mod child;
mod settings;

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::{LazyLock, Once},
};

pub use child::{Child, Event};
use miette::{GraphicalReportHandler, GraphicalTheme};
use survmc_core::{Column, ColumnSource, Estimate, Fit, FittedModel, Fitting, Frame, Parameter};
pub use toml::{Table as Settings, Value as Setting};

use crate::{
    Error, Registry, Result, external,
    layout::{LevelKind, Table},
    parquet::read_frame,
    plan::{Overrides, Plan},
    replicate::Replicator,
    study_file,
    support::{catch_panic, keep_freed_memory},
    tables::Results,
    terminal,
};

/// In place of a study file's path: its text is on standard input.
pub(crate) const STANDARD_INPUT: &str = "-";

static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::built_in);

/// What the command would print for `error`, without its colours and its margin.
pub fn message(error: &Error) -> String {
    let handler = GraphicalReportHandler::new_themed(GraphicalTheme::unicode_nocolor());
    let mut text = String::new();
    let handler = handler.with_wrap_lines(false);
    (handler.render_report(&mut text, &*error.report)).expect("a string takes any text");
    let lines = text.trim_end().lines().map(|line| {
        let mut margins = ["  × ", "  │ "].into_iter();
        (margins.find_map(|margin| line.strip_prefix(margin))).unwrap_or(line)
    });
    let text = lines.collect::<Vec<_>>().join("\n");
    // A study that was given as keys has no file to name.
    let nameless = text.strip_prefix(&format!("{STANDARD_INPUT}: "));
    nameless.unwrap_or(&text).to_owned()
}

/// The options of `survmc fit`.
pub struct FitRequest {
    /// The model.
    pub formula: String,
    /// The estimator's kind; with none, one is chosen.
    pub method: Option<String>,
    /// The keys of the estimator's table.
    pub settings: Settings,
    /// Further parameters.
    pub estimands: Vec<String>,
    /// The confidence level.
    pub level: f64,
    /// Starts the random stream of a stochastic method.
    pub seed: u64,
}

impl FitRequest {
    /// Fits one data set, as the command does.
    pub fn fit<S>(&self, data: S) -> Result<FittedModel, S::Error>
    where
        S: ColumnSource<Error: From<Error>>,
    {
        static HEAP: Once = Once::new();
        HEAP.call_once(keep_freed_memory);
        let settings = settings::assignments(&self.settings);
        let build = |kind: &str| REGISTRY.build_method(kind, &settings);
        let requested = self.method.as_deref().map(build).transpose()?;
        let fitting = Fitting {
            method: self.method.as_deref().zip(requested.as_deref()),
            level: self.level,
            seed: self.seed,
            estimands: &self.estimands,
            ..Fitting::new(&self.formula)
        };
        let configure = |kind: &str, default| match settings.is_empty() {
            true => Ok(default),
            false => Ok(build(kind)?),
        };
        catch_panic(|| fitting.fit_configured(data, configure)).map_err(Error::system)?
    }
}

/// The error for a column that is not among `names`.
pub fn missing_column(name: &str, names: impl IntoIterator<Item = String>) -> Error {
    let columns = names.into_iter().map(|name| Column::numbers(name, []));
    match survmc_core::sample::column(&Vec::from_iter(columns).into(), name) {
        Err(error) => error.into(),
        Ok(_) => Error::input(format!("the data have more than one column `{name}`")),
    }
}

/// A fit's estimates, one in each row.
pub fn estimates(fit: &Fit) -> Frame {
    let numbers =
        |name, value: fn(&Estimate) -> f64| Column::numbers(name, fit.estimates.iter().map(value));
    let names = fit.estimates.iter().map(|entry| Some(&*entry.name));
    Frame::from(vec![
        Column::texts("parameter", names),
        numbers("estimate", |entry| entry.estimate),
        numbers("se", |entry| entry.se),
        numbers("lower", |entry| entry.lower),
        numbers("upper", |entry| entry.upper),
        numbers("p_value", |entry| entry.p_value),
    ])
}

/// The number of parameters that the likelihood was maximised over, as an AIC needs.
pub fn free_parameters(fit: &Fit) -> usize {
    let is_free = |entry: &&Estimate| match Parameter::parse(&entry.name) {
        _ if entry.estimate.is_nan() => false,
        Parameter::Coefficient(_) | Parameter::Baseline { .. } | Parameter::Membership { .. } => {
            true
        }
        parameter => parameter.is_random_effect(),
    };
    fit.estimates.iter().filter(is_free).count()
}

/// Leaves no thread behind. A forked process would wait for ever on rayon's global pool, whose
/// threads it lacks.
fn in_own_pool<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let builder = rayon::ThreadPoolBuilder::new().num_threads(1);
    let outcome = builder.build_scoped(rayon::ThreadBuilder::run, |pool| pool.install(work));
    outcome.map_err(Error::system)?
}

/// A study file, or what one would hold.
pub enum Study {
    /// Its path.
    File(PathBuf),
    /// Its keys. Paths among them are relative to the working folder.
    Keys(Settings),
}

impl Study {
    fn path(&self) -> &Path {
        match self {
            Self::File(path) => path,
            Self::Keys(_) => STANDARD_INPUT.as_ref(),
        }
    }

    fn text(&self) -> Result<String> {
        match self {
            Self::File(path) => study_file::read_text(path),
            Self::Keys(keys) => Ok(settings::study_text(keys)),
        }
    }

    /// The very data set that a replication sees. Both count from 1. The `environment` is a [`Child`]'s.
    pub fn simulate(
        &self,
        scenario: usize,
        replication: u64,
        seed: Option<u64>,
        environment: Vec<(String, OsString)>,
    ) -> Result<Frame> {
        external::inherit(environment);
        if replication == 0 {
            return Err(Error::input("replications count from 1"));
        }
        let overrides = Overrides {
            seed,
            ..Overrides::default()
        };
        let simulate = || {
            let text = self.text()?;
            let plan = in_own_pool(|| Plan::parse(&text, self.path(), &REGISTRY, &overrides))?;
            let mut replicator = Replicator::new(&plan);
            replicator.generate(plan.scenario(scenario)?, replication)?;
            Ok(replicator.data().clone())
        };
        catch_panic(simulate).map_err(Error::system)?
    }
}

/// All the tables of a results folder.
pub struct Tables {
    /// Each table by its name, such as `summary`.
    pub frames: Vec<(String, Frame)>,
    /// The columns whose 0 and 1 stand for false and true.
    pub booleans: Vec<String>,
    /// Whether they have every replication that the study asks for.
    pub is_complete: bool,
    /// What `survmc run` prints of them.
    pub printout: String,
}

impl Tables {
    /// Reads them, and checks each against the manifest.
    pub fn read(folder: &Path) -> Result<Self> {
        in_own_pool(|| Self::read_in_pool(folder))
    }

    fn read_in_pool(folder: &Path) -> Result<Self> {
        let results = Results::open(folder)?;
        let frames = Table::ALL.into_iter().map(|table| {
            results.verify(table)?;
            let path = table.path(folder);
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            Ok((name.into_owned(), read_frame(&path)?))
        });
        let varied = results.outline().varied.iter();
        let booleans = varied.filter(|key| key.kind == LevelKind::Boolean);
        Ok(Self {
            frames: frames.collect::<Result<_>>()?,
            booleans: booleans.map(|key| key.column.clone()).collect(),
            is_complete: results.is_complete(),
            printout: terminal::tables(&results.summaries()?),
        })
    }
}
