//! The functions that one study names, each set up once.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use indexmap::IndexMap;
use serde_json::{Map, Value as Json, json};
use survmc_sim::{FittedDesign, Origin, SettingError};

use super::{
    Script,
    dependency::{Dependency, folder_of},
    digest::shorten,
    keys::{COMMAND_KEYS, FUNCTION_KEYS, Function, Program, SHARED_KEYS, Shared, only},
    language::{Glue, Language},
    launch::{Launch, variable},
    origins::Origins,
    watch::Watch,
};
use crate::study_file::{Checked, Node, Problem};

/// Long enough for any sound fit; it is there for one that hangs.
const DEFAULT_TIMEOUT_SECONDS: f64 = 600.0;

/// A function of the user's, as one table sets it up.
#[derive(Clone)]
pub(super) struct Setup {
    pub script: Arc<Script>,
    pub settings: Json,
    pub timeout: Duration,
    /// The keys that choose the function. The interpreter counts by its version, not by its path.
    pub identity: Map<String, Json>,
    pub write_context: fn(&Json) -> String,
}

/// The scripts of one study. Tables that name the same function share its workers.
pub(crate) struct Scripts {
    study: PathBuf,
    folder: PathBuf,
    known: IndexMap<String, Arc<Script>>,
    origins: Origins,
}

impl Scripts {
    /// For the study file at this path.
    pub fn new(study: &Path) -> Self {
        Self {
            study: study.to_owned(),
            folder: folder_of(study),
            known: IndexMap::new(),
            origins: Origins::default(),
        }
    }

    /// Every file and folder that the scripts and the designs name.
    pub fn files(&self) -> Vec<PathBuf> {
        let files = self.known.values().flat_map(|script| script.files.keys());
        let files: indexmap::IndexSet<_> = files.chain(self.origins.files()).collect();
        files.into_iter().map(PathBuf::from).collect()
    }

    /// The fit that a `fitted` design draws from, and the digest of its data file.
    pub fn origin(
        &mut self,
        settings: &FittedDesign,
    ) -> Result<(Arc<Origin>, String), SettingError> {
        self.origins.get(&self.study, settings)
    }

    /// Reads the [`own_keys`](super::keys::own_keys) of `table`, and no others.
    pub(super) fn read<L: Language>(&mut self, table: &Node, function: &str) -> Checked<Setup> {
        let shared: Shared = only(table, &SHARED_KEYS)?.read()?;
        let seconds = shared.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        if seconds <= 0.0 || seconds > 1e9 {
            return Err(table
                .nearest("timeout")
                .mismatch("seconds, above 0 and up to 1e9"));
        }
        let mut source = match L::GLUE {
            Some(glue) => self.function(table, glue, function)?,
            None => self.command(table)?,
        };
        let depends = (1..).zip(shared.depends);
        source
            .files
            .extend(depends.map(|(n, path)| (path, format!("depends.{n}"))));
        let key = format!(
            "{:?}",
            (
                L::KIND,
                &source.launch.words,
                &source.identity,
                &source.files
            )
        );
        if !self.known.contains_key(&key) {
            let watch = Watch::default();
            let files = source.files.into_iter().map(|(path, key)| {
                let dependency = Dependency::of_study(&self.study, path.as_ref());
                let (digest, _) =
                    dependency
                        .and_then(|found| watch.add(found))
                        .map_err(|error| {
                            let problem = table
                                .nearest(&key)
                                .problem(format!("cannot read {path}: {error}"));
                            problem.help("a path is relative to the study file")
                        })?;
                Ok((path, digest))
            });
            let files = files.collect::<Checked<BTreeMap<_, _>>>()?;
            let script = Script::new(source.launch, files, watch);
            self.known.insert(key.clone(), Arc::new(script));
        }
        Ok(Setup {
            script: self.known[&key].clone(),
            settings: shared.settings.into(),
            timeout: Duration::from_secs_f64(seconds),
            identity: source.identity,
            write_context: L::write_context,
        })
    }

    fn function(&self, table: &Node, glue: &'static Glue, default: &str) -> Checked<ScriptKeys> {
        let keys: Function = only(table, &FUNCTION_KEYS)?.read()?;
        let function = keys.function.unwrap_or_else(|| default.into());
        let words = match keys.interpreter {
            Some(words) => {
                let words = words.into_list(table.nearest("interpreter"))?;
                words.into_iter().map(OsString::from).collect()
            }
            None => vec![default_interpreter(glue)],
        };
        let mut identity = Map::from_iter([("function".into(), json!(function))]);
        let mut environment = vec![("SURVMC_FUNCTION", function.clone().into())];
        let title = match (&keys.file, &keys.code) {
            (Some(file), None) => {
                identity.insert("file".into(), json!(file));
                environment.push(("SURVMC_FILE", file.into()));
                format!("`{function}` in {file}")
            }
            (None, Some(code)) => {
                let digest = shorten(blake3::Hasher::new().update(code.as_bytes()));
                identity.insert("code".into(), json!(digest));
                "the function in `code`".into()
            }
            (Some(_), Some(_)) => {
                return Err(table
                    .nearest("code")
                    .problem("give `file` or `code`, not both"));
            }
            (None, None) => {
                return Err(Problem::new("this table needs a `file`").at(&table.key_span));
            }
        };
        Ok(ScriptKeys {
            identity,
            launch: Launch {
                title,
                words,
                glue: Some(glue),
                code: keys.code,
                folder: self.folder.clone(),
                environment,
            },
            files: Vec::from_iter(keys.file.map(|file| (file, "file".into()))),
        })
    }

    fn command(&self, table: &Node) -> Checked<ScriptKeys> {
        let keys: Program = only(table, &COMMAND_KEYS)?.read()?;
        let words = keys.command.into_list(table.nearest("command"))?;
        // Any word that names a file is taken for a script, so that none is forgotten.
        let files = words.iter().filter(|word| self.folder.join(word).is_file());
        Ok(ScriptKeys {
            identity: Map::from_iter([("command".into(), json!(words))]),
            files: files.map(|path| (path.clone(), "command".into())).collect(),
            launch: Launch {
                title: format!("`{}`", words.join(" ")),
                words: words.into_iter().map(OsString::from).collect(),
                glue: None,
                code: None,
                folder: self.folder.clone(),
                environment: Vec::new(),
            },
        })
    }
}

/// What a [`Script`] is made from.
struct ScriptKeys {
    identity: Map<String, Json>,
    launch: Launch,
    /// Each path, with the key that names it.
    files: Vec<(String, String)>,
}

fn default_interpreter(glue: &Glue) -> OsString {
    match variable(glue.variable).filter(|name| !name.is_empty()) {
        // The user's shell is not in the study file's folder, where the worker starts.
        Some(path) if path.as_encoded_bytes().contains(&b'/') => {
            std::path::absolute(&path).map_or(path, OsString::from)
        }
        Some(name) => name,
        None => glue.interpreter.into(),
    }
}
