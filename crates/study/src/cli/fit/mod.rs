//! `survmc fit`.

mod outputs;

use std::path::PathBuf;

use survmc_core::{Column, ColumnSource, Fitting};

use self::outputs::Outputs;
use super::trace::Trace;
use crate::{
    Error, Exit, Registry, Result,
    data_file::{DataFile, ReadOptions, Role, Wanted},
    support::{catch_panic, note, printable},
    terminal,
};

/// Fit one real data set
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  survmc fit trial.csv --formula 'Surv(time, status) ~ arm + age + strata(sex)'
  survmc fit trial.csv --formula 'Surv(time, status) ~ arm + (1 + arm || centre)' \\
      --method saem --set baseline=weibull --save-effects centres.svg")]
pub(super) struct Args {
    /// A CSV, TSV or Parquet file
    data: PathBuf,
    /// The model, in the notation of R's survival and lme4
    #[arg(long, allow_hyphen_values = true)]
    formula: String,
    /// The estimator, such as cox, quadrature, saem or sieve [default: chosen from the formula and the data]
    #[arg(long, value_name = "KIND")]
    method: Option<String>,
    /// A setting of the method, as in a study file's [methods.NAME] table
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// A further parameter, such as rmst.arm@5, survival@3 or new_cluster.arm; may be repeated
    #[arg(long, value_name = "NAME")]
    estimand: Vec<String>,
    /// What to print
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// The confidence level of intervals
    #[arg(long, default_value_t = 0.95)]
    level: f64,
    /// Starts the random stream of a stochastic method
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten)]
    reading: ReadOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl ColumnSource for DataFile<'_> {
    type Error = Error;

    fn read(&self, wanted: &[(&str, Role)]) -> Result<Vec<Column>> {
        let wanted = wanted.iter().map(|&(name, role)| Wanted::new(name, role));
        Ok(self.columns(&wanted.collect::<Vec<_>>())?.columns)
    }

    fn names(&self, mentioned: &[&str]) -> Result<Vec<String>> {
        let wanted = mentioned
            .iter()
            .map(|&name| Wanted::new(name, Role::Labels));
        self.header(&wanted.collect::<Vec<_>>())
    }
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit> {
    args.outputs.check(&args.data)?;
    let build = |kind: &str| registry.build_method(kind, &args.set);
    let requested = args.method.as_deref().map(build).transpose()?;
    let file = DataFile::open(&args.data, &args.reading)?;
    let mut trace = Trace::default();
    let fitting = Fitting {
        formula: &args.formula,
        method: args.method.as_deref().zip(requested.as_deref()),
        level: args.level,
        seed: args.seed,
        estimands: &args.estimand,
        observer: Some(&mut trace),
    };
    let fitted = catch_panic(|| fitting.fit_configured(file, |kind, _| build(kind)));
    trace.output.lines().map(printable).for_each(note);
    let fitted = fitted.map_err(Error::system)??;
    match args.format {
        Format::Text => terminal::print(&fitted.to_string())?,
        Format::Json => {
            fitted.notes.iter().for_each(note);
            terminal::print(&format!("{:#}\n", fitted.to_json()))?;
        }
    }
    args.outputs.save(&fitted, &trace)?;
    Ok(if fitted.fit.status.is_usable() {
        Exit::Done
    } else {
        Exit::Incomplete
    })
}
