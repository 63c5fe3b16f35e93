//! `survmc summarise`.

use std::{
    convert::Infallible,
    path::{Path, PathBuf},
    str::FromStr,
};

use indexmap::IndexMap;
use survmc_core::{Alternative, Frame};

use super::guard::Guard;
use crate::{
    Error, Exit, Registry, Result,
    data_file::{self, DataFile, ReadOptions, Role, Wanted},
    layout::report_places,
    parquet::read_frame,
    plan::{LevelKind, VariedKey},
    report,
    summary::{
        ScenarioSummary, Settings,
        foreign::{Columns, Estimates, Source},
    },
    support::note,
    tables::{self, Table},
    terminal,
};

/// Work out performance measures for estimates made by any program
#[derive(Debug, clap::Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "Examples:
  survmc summarise estimates.csv --estimate b --se se --truth 0.5 --method method --replication rep
  survmc summarise estimates.parquet --estimate b --lower low --upper high --truth beta \\
      --by n,beta --out summary.parquet --report report"
)]
pub(super) struct Args {
    /// A CSV or Parquet table with one estimate in each row
    file: PathBuf,
    /// The estimates; a missing one counts as a failed fit
    #[arg(long, value_name = "COL")]
    estimate: String,
    /// The true value
    #[arg(long, value_name = "NUMBER_OR_COL", allow_hyphen_values = true)]
    truth: NumberOrColumn,
    /// The standard errors
    #[arg(long, value_name = "COL")]
    se: Option<String>,
    /// The lower ends of the intervals [default: from the standard errors]
    #[arg(long, value_name = "COL", requires = "upper")]
    lower: Option<String>,
    /// The upper ends of the intervals
    #[arg(long, value_name = "COL", requires = "lower")]
    upper: Option<String>,
    /// The p-values [default: tests from the standard errors, or else the intervals]
    #[arg(long, value_name = "COL")]
    p_value: Option<String>,
    /// The degrees of freedom, for t intervals and tests
    #[arg(long, value_name = "NUMBER_OR_COL", requires = "se")]
    df: Option<NumberOrColumn>,
    /// How each fit ended, in the words of estimates.parquet
    #[arg(long, value_name = "COL")]
    status: Option<String>,
    /// The method
    #[arg(long, value_name = "COL")]
    method: Option<String>,
    /// The parameter, if the table has several
    #[arg(long, value_name = "COL")]
    parameter: Option<String>,
    /// The columns that make up a scenario
    #[arg(long, value_name = "COL,...", value_delimiter = ',')]
    by: Vec<String>,
    /// The data set; needed to compare methods with each other
    #[arg(long, value_name = "COL")]
    replication: Option<String>,
    /// The method that the others are compared with [default: the first row's]
    #[arg(long, value_name = "METHOD", requires = "replication")]
    reference: Option<String>,
    /// Keep only the replications in which every method counts
    #[arg(long, requires = "replication")]
    complete_replications: bool,
    /// The confidence level
    #[arg(long, value_name = "FRACTION", default_value_t = 0.95)]
    level: f64,
    /// The size of the tests [default: one minus the level]
    #[arg(long, value_name = "FRACTION")]
    alpha: Option<f64>,
    /// Make the tests one-sided
    #[arg(long, value_name = "SIDE", value_parser = ["less", "greater"])]
    alternative: Option<String>,
    /// The null value of the tests
    #[arg(
        long,
        value_name = "NUMBER",
        default_value_t = 0.0,
        allow_hyphen_values = true
    )]
    null: f64,
    /// Write the columns of summary.parquet, as .parquet, .csv or .tsv
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write DIR/report.html, with its figures and tables
    #[arg(long, value_name = "DIR")]
    report: Option<PathBuf>,
    #[command(flatten)]
    reading: ReadOptions,
}

#[derive(Clone, Debug)]
enum NumberOrColumn {
    Number(f64),
    Column(String),
}

impl FromStr for NumberOrColumn {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let number = text.parse().ok().filter(|number: &f64| number.is_finite());
        Ok(number.map_or_else(|| Self::Column(text.into()), Self::Number))
    }
}

impl NumberOrColumn {
    fn column(&self) -> Option<&String> {
        match self {
            Self::Number(_) => None,
            Self::Column(name) => Some(name),
        }
    }
}

/// Columns that nearly always divide a table, with the option that would name each.
const USUALLY_NAMED: [(&str, &str); 4] = [
    ("method", "--method"),
    ("parameter", "--parameter"),
    ("scenario", "--by"),
    ("status", "--status"),
];

pub(super) fn run(mut args: Args, _registry: &Registry) -> Result<Exit> {
    args.prepare()?;
    let table = args.read()?;
    let settings = Settings {
        level: args.level,
        alpha: args.alpha,
        reference: args.reference.clone(),
        complete_replications: args.complete_replications,
        ..Settings::default()
    };
    let estimates = Estimates::new(args.columns(&table), settings)
        .map_err(|reason| Error::input(format!("{}: {reason}", args.file.display())))?;
    let summaries = estimates.summaries();

    terminal::print(&terminal::all_measures(&summaries))?;
    args.remark_on(&table);
    if let Some(path) = &args.out {
        let varied: Vec<_> = args
            .by
            .iter()
            .zip(estimates.level_kinds())
            .map(varied_key)
            .collect();
        write_summary(path, &varied, &estimates, &summaries)?;
        note(format_args!("Wrote {}", path.display()));
    }
    if let Some(folder) = &args.report {
        let input = report::Input {
            title: &args.file.file_stem().unwrap_or_default().to_string_lossy(),
            summaries: &summaries,
            settings: estimates.settings(),
            origin: report::Origin::Table(&args.file),
            drawn: &[],
            choices: &Default::default(),
            warnings: &[],
        };
        let page = report::write(&input, |scenario| Ok(estimates.series(scenario)), folder)?;
        note(format_args!("Wrote {}", page.display()));
    }
    Ok(Exit::Done)
}

impl Args {
    /// Refuses what can be refused before the table is read.
    fn prepare(&mut self) -> Result<()> {
        for (option, value, usual) in [
            ("level", Some(self.level), 0.95),
            ("alpha", self.alpha, 0.05),
        ] {
            if value.is_some_and(|value| !(value > 0.0 && value < 1.0)) {
                return Err(Error::input(format!(
                    "`--{option}` is a fraction between 0 and 1, such as {usual}"
                )));
            }
        }
        if !self.null.is_finite() {
            return Err(Error::input("`--null` must be a finite number"));
        }
        if matches!(self.df, Some(NumberOrColumn::Number(..=0.0))) {
            return Err(Error::input("`--df` must be positive"));
        }
        // A summary has columns of these names, and that is where their levels belong.
        for (role, name) in [
            (&mut self.method, "method"),
            (&mut self.parameter, "parameter"),
        ] {
            if role.is_none() {
                *role = self.by.iter().find(|column| *column == name).cloned();
            }
            self.by.retain(|column| Some(column) != role.as_ref());
        }
        self.by = self
            .by
            .drain(..)
            .collect::<indexmap::IndexSet<_>>()
            .into_iter()
            .collect();
        let mut guard = Guard::reading([&self.file]);
        let report = self.report.iter().flat_map(|folder| report_places(folder));
        (report.chain(self.out.clone())).try_for_each(|path| guard.claim(&path))?;
        self.out.as_deref().map_or(Ok(()), data_file::check_output)
    }

    fn named(&self) -> IndexMap<&str, Role> {
        let labels = [
            &self.status,
            &self.method,
            &self.parameter,
            &self.replication,
        ];
        let labels = labels.into_iter().flatten().chain(&self.by);
        let numbers = [&self.se, &self.lower, &self.upper, &self.p_value]
            .into_iter()
            .flatten();
        let either = [Some(&self.truth), self.df.as_ref()].into_iter().flatten();
        let numbers = numbers
            .chain([&self.estimate])
            .chain(either.filter_map(NumberOrColumn::column));
        // A column in both lists is read as numbers.
        (labels.map(|name| (name.as_str(), Role::Labels)))
            .chain(numbers.map(|name| (name.as_str(), Role::Numbers)))
            .collect()
    }

    fn not_named(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let named = self.named();
        let is_named =
            move |column: &str| named.keys().any(|name| name.eq_ignore_ascii_case(column));
        USUALLY_NAMED
            .into_iter()
            .filter(move |(column, _)| !is_named(column))
    }

    fn read(&self) -> Result<Frame> {
        let named = self.named().into_iter();
        let named: Vec<_> = named.map(|(name, role)| Wanted::new(name, role)).collect();
        let others = self
            .not_named()
            .map(|(name, _)| Wanted::new(name, Role::Labels).optional());
        let all: Vec<_> = named.iter().cloned().chain(others).collect();
        let file = DataFile::open(&self.file, &self.reading)?;
        // The other columns are read only for a remark, so a fault in them must stop nothing.
        file.columns(&all).or_else(|_| file.columns(&named))
    }

    fn columns<'a>(&self, table: &'a Frame) -> Columns<'a> {
        let column = |name: &String| {
            table
                .column(name)
                .expect("the reader returns every column that is required")
        };
        let optional = |name: &Option<String>| name.as_ref().map(column);
        let source = |given: &NumberOrColumn| match given {
            NumberOrColumn::Number(number) => Source::Number(*number),
            NumberOrColumn::Column(name) => Source::Column(column(name)),
        };
        Columns {
            estimate: column(&self.estimate),
            truth: source(&self.truth),
            se: optional(&self.se),
            interval: optional(&self.lower)
                .zip(optional(&self.upper))
                .map(Into::into),
            p_value: optional(&self.p_value),
            degrees: self
                .df
                .as_ref()
                .map_or(Source::Number(f64::INFINITY), source),
            null: self.null,
            alternative: self.alternative.as_deref().map(|side| match side {
                "less" => Alternative::Less,
                _ => Alternative::Greater,
            }),
            status: optional(&self.status),
            method: optional(&self.method),
            parameter: optional(&self.parameter),
            replication: optional(&self.replication),
            by: self.by.iter().map(column).collect(),
        }
    }

    fn remark_on(&self, table: &Frame) {
        for (name, option) in self.not_named() {
            // The columns in `--by` probably spell the scenario out.
            if option == "--by" && !self.by.is_empty() {
                continue;
            }
            let cells = table.values(name).unwrap_or_default();
            if cells
                .iter()
                .any(|cell| cell.to_bits() != cells[0].to_bits())
            {
                note(format_args!(
                    "Note: column `{name}` is not used, so its levels are pooled. `{option} {name}` uses it."
                ));
            }
        }
        if self.method.is_some() && self.replication.is_none() {
            note(format_args!(
                "Note: `difference` and `relative_precision` need `--replication`, to pair the methods."
            ));
        }
    }
}

fn varied_key((name, &kind): (&String, &LevelKind)) -> VariedKey {
    let taken = Table::Summary.columns().into_iter().map(|(name, _)| name);
    VariedKey::new(name, kind, taken)
}

/// Goes by way of Parquet, so that every format has the columns of `summary.parquet`.
fn write_summary(
    path: &Path,
    varied: &[VariedKey],
    estimates: &Estimates<'_>,
    summaries: &[ScenarioSummary],
) -> Result<()> {
    let levels: Vec<_> = summaries
        .iter()
        .map(|summary| estimates.levels(summary.scenario))
        .collect();
    let scratch =
        tempfile::tempdir().map_err(Error::io("make a folder in", &std::env::temp_dir()))?;
    let parquet = Table::Summary.path(scratch.path());
    tables::write_summary(
        &parquet,
        varied,
        levels.iter().map(Vec::as_slice).zip(summaries),
    )?;
    data_file::write(path, &read_frame(&parquet)?)
}
