//! `manifest.json`: which study a folder holds, and what its tables contain.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, BufReader, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use rayon::prelude::*;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use survmc_core::Name;

use crate::{
    Error, Result,
    layout::{MANIFEST_FILE, Table},
    plan::Outline,
    support::{Draft, SmallMap, available_cpus},
};

/// The version of the folder's layout. Every release reads all earlier ones.
pub const FORMAT: u32 = 1;

/// What a results folder says about itself. A field added later needs `#[serde(default)]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The [`FORMAT`] that it was written in.
    pub format: u32,
    /// The version of survmc that last changed the study.
    pub version: String,
    /// Where that was.
    pub machine: Machine,
    /// The study file's path as it was typed, then any `--seed` and `--replications`: what
    /// `survmc run` or `survmc replay` needs to see the same study.
    pub arguments: Vec<String>,
    /// The way from the results folder to the study file, which holds if both are moved together.
    #[serde(default)]
    pub study_path: Option<PathBuf>,
    /// The number of shards that the study was last split into.
    pub shards: Option<u32>,
    /// If `survmc submit` made that split, its other options.
    pub submitted_with: Option<Vec<String>>,
    /// Which fits `--redo` has set aside.
    pub redo: Redo,
    /// The identity of each study that the folder has held, oldest first.
    pub history: Vec<String>,
    /// With `[precision]`, how far the shards should take each scenario; otherwise empty.
    pub wanted: Vec<u32>,
    /// The folders in `earlier/` that were made since the tables were last complete.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub set_aside: Vec<String>,
    /// The tables, if they were written since the study last changed.
    pub tables: Option<TablesRecord>,
    /// The study.
    pub study: Arc<Outline>,
}

/// A computer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    /// Its operating system.
    pub os: String,
    /// Its processor's architecture.
    pub arch: String,
    /// The processors that survmc could use.
    pub cpus: usize,
}

impl Machine {
    pub(super) fn this() -> Self {
        Self {
            os: std::env::consts::OS.to_owned(),
            arch: std::env::consts::ARCH.to_owned(),
            cpus: available_cpus(),
        }
    }
}

/// How often fits were set aside. The counts are part of the key that fits are stored under.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Redo {
    /// For the whole study.
    pub all: u32,
    /// For single methods.
    pub methods: BTreeMap<String, u32>,
    /// The methods whose new fits are not all made, so that the same command resumes them.
    pub unfinished: BTreeSet<String>,
}

/// What the tables of a folder hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TablesRecord {
    /// Whether they have every replication that the study asks for.
    pub complete: bool,
    /// When they were written, in RFC 3339 form.
    pub written: String,
    /// The BLAKE3 hash of each file.
    pub hashes: BTreeMap<Table, String>,
    /// The parts that they were made from, each with its number of sound blocks.
    #[serde(default)]
    pub parts: Option<BTreeMap<String, usize>>,
    /// One entry per scenario.
    pub scenarios: Arc<[ScenarioRecord]>,
}

/// What the tables hold of one scenario.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScenarioRecord {
    /// The replications in the tables; each has a fit of every method.
    pub replications: u32,
    /// The replications that the study asks for.
    pub wanted: u32,
    /// The mean of each diagnostic of the data sets, such as `share_censored`.
    pub data: SmallMap<Name, f64>,
    /// The true values that are known, by method and parameter.
    pub truth: SmallMap<Name, SmallMap<Name, f64>>,
    /// Its rows in each table.
    pub rows: SmallMap<Table, usize>,
}

impl ScenarioRecord {
    pub(crate) fn rows(&self, table: Table) -> usize {
        self.rows.get(&table).copied().unwrap_or(0)
    }

    pub(crate) fn add_rows(&mut self, table: Table, count: usize) {
        *self
            .rows
            .get_mut(&table)
            .expect("a new record lists every table") += count;
    }

    pub(crate) fn truth(&self, method: &str, parameter: &str) -> f64 {
        let known = self.truth.get(method).and_then(|all| all.get(parameter));
        known.copied().unwrap_or(f64::NAN)
    }
}

impl Manifest {
    /// The manifest of `folder`, if it has one.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }

        let path = folder.join(MANIFEST_FILE);
        let manifest = match parse::<Self>(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(cause) if cause.kind() == io::ErrorKind::NotADirectory => {
                return Err(Error::input(format!(
                    "{} is not a folder",
                    folder.display()
                )));
            }
            read => read.map_err(Error::io("read", &path))?,
        };
        let fault = match manifest {
            Ok(manifest) if manifest.format <= FORMAT && manifest.is_coherent() => {
                return Ok(Some(manifest));
            }
            Ok(_) => "its parts do not fit together".to_owned(),
            Err(cause) => cause.to_string(),
        };
        let (versioned, path) = (parse(&path), path.display());
        Err(Error::input(match versioned {
            Ok(Ok(Versioned { format })) if format > FORMAT => format!(
                "{path} has format {format}, and this survmc reads up to {FORMAT}: \
                 install a newer release"
            ),
            _ => format!(
                "{path} is damaged or is not survmc's ({fault}). If this is a results folder, \
                 remove that file and run the study again, which reuses the saved fits"
            ),
        }))
    }

    /// The manifest of a folder that the user says holds results.
    pub fn require(folder: &Path) -> Result<Self> {
        Self::read(folder)?.ok_or_else(|| {
            Error::input(format!(
                "{} is not a results folder: it has no {MANIFEST_FILE}. `survmc run` writes one, \
                 by default in results/NAME",
                folder.display()
            ))
        })
    }

    /// Just the [`history`](Self::history) that is on disk now.
    pub(super) fn history(folder: &Path) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct History {
            history: Vec<String>,
        }

        let path = folder.join(MANIFEST_FILE);
        let read = parse::<History>(&path).and_then(|parsed| Ok(parsed?));
        Ok(read.map_err(Error::io("read", &path))?.history)
    }

    /// Replaces the manifest of `folder`.
    pub fn write(&self, folder: &Path) -> Result<()> {
        self.draft(folder)?.commit()
    }

    /// Writes it under a temporary name. Each scenario is one line, made on any thread.
    pub(super) fn draft(&self, folder: &Path) -> Result<Draft> {
        const LIST: &str = "\n    \"scenarios\": [";
        let path = folder.join(MANIFEST_FILE);
        let mut draft = Draft::new(&path)?;
        let mut frame = self.clone();
        frame.study = self.study.without_scenarios().into();
        frame.tables = self.tables.as_ref().map(|tables| TablesRecord {
            scenarios: Arc::default(),
            ..tables.clone()
        });
        let mut write = || {
            let frame = serde_json::to_string_pretty(&frame)? + "\n";
            let mut pieces = frame.split_inclusive(LIST).map(str::as_bytes);
            let mut next = || pieces.next().unwrap_or_default();
            if let Some(tables) = &self.tables {
                draft.write_all(next())?;
                write_lines(&mut draft, &tables.scenarios)?;
            }
            draft.write_all(next())?;
            write_lines(&mut draft, &self.study.scenarios)?;
            draft.write_all(next())
        };
        write().map_err(Error::io("write", &path))?;
        Ok(draft)
    }

    /// Whether every position in it is in range, so that readers may index by them.
    fn is_coherent(&self) -> bool {
        let study = &self.study;
        let count = study.scenarios.len();
        let scenarios_fit = study.scenarios.iter().zip(1..).all(|(scenario, number)| {
            scenario.number == number
                && scenario.levels.len() == study.varied.len()
                && (scenario.analyses.iter()).all(|each| each.method < study.methods.len())
        });
        scenarios_fit
            && self.shards != Some(0)
            && u32::try_from(study.replications).is_ok()
            && [0, count].contains(&self.wanted.len())
            && (self.tables.iter()).all(|tables| tables.scenarios.len() == count)
    }
}

/// Reads JSON without holding its text, which can be a hundred megabytes.
fn parse<T: DeserializeOwned>(path: &Path) -> io::Result<serde_json::Result<T>> {
    match serde_json::from_reader(BufReader::new(File::open(path)?)) {
        Err(cause) if cause.is_io() => Err(cause.into()),
        parsed => Ok(parsed),
    }
}

/// Writes the inside of a JSON list, an item to a line.
fn write_lines<T: Serialize + Sync>(file: &mut Draft, items: &[T]) -> io::Result<()> {
    // Enough for every thread, and little memory.
    const AT_ONCE: usize = 8192;
    const FOR_ONE_THREAD: usize = 64;
    let mut skipped = ",".len();
    for items in items.chunks(AT_ONCE) {
        let texts = items.par_chunks(FOR_ONE_THREAD).map(|items| {
            let mut text = Vec::new();
            for item in items {
                text.extend(b",\n      ");
                serde_json::to_writer(&mut text, item)?;
            }
            Ok(text)
        });
        for text in texts.collect::<io::Result<Vec<_>>>()? {
            file.write_all(&text[std::mem::take(&mut skipped)..])?;
        }
    }
    file.write_all(b"\n    ")
}
