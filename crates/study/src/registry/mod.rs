//! The designs and methods that a study file can name.

mod built_in;
mod fitted;
mod schema;

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, Mutex},
};

use indexmap::IndexMap;
pub(crate) use schema::SchemaMaker;
pub use schema::schema;
use schemars::{JsonSchema, SchemaGenerator};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value as Json;
use survmc_core::{Method, resampling::Resampling};
use survmc_sim::{Design, DesignSettings, SettingError};

use crate::{
    Error, Result,
    external::{Language, Script, Scripts, design, design_schema, method, method_schema},
    study_file::{Checked, Node, Problem, Value, canonical},
    support::lock,
};

/// The setting that every method in this process has, whatever its kind.
const RESAMPLING: &str = "resampling";

/// The designs and methods that a study file can name.
///
/// Settings are plain `derive(Deserialize)` types. An enum among them is written
/// `{ kind = "variant", ... }`, or as a bare string if it needs no keys. Every setting that changes
/// the numbers must be serialised, because that is how a resumed study sees a change.
///
/// ```
/// use schemars::JsonSchema;
/// use serde::{Deserialize, Serialize};
/// use survmc::survmc_core::{Column, FitError, Frame, Model, Name, numerics::stream::Stream};
/// use survmc::survmc_sim::{Design, DesignSettings, Generator, SettingError};
///
/// #[derive(Clone, Deserialize, Serialize, JsonSchema)]
/// struct Uniform {
///     rows: usize,
/// }
///
/// impl DesignSettings for Uniform {
///     fn build(&self) -> Result<Box<dyn Design>, SettingError> {
///         Ok(Box::new(self.clone()))
///     }
/// }
///
/// impl Design for Uniform {
///     fn columns(&self) -> Option<Vec<String>> {
///         Some(vec!["y".into()])
///     }
///     fn model(&self) -> Model {
///         Model::default()
///     }
///     fn truth(&self, parameter: &str, _fitted: &Model) -> Option<f64> {
///         (parameter == "mean").then_some(0.5)
///     }
///     fn generator(&self) -> Result<Box<dyn Generator>, FitError> {
///         Ok(Box::new(self.clone()))
///     }
/// }
///
/// impl Generator for Uniform {
///     fn generate(&mut self, seed: u64, data: &mut Frame) -> Result<Vec<(Name, f64)>, FitError> {
///         let mut stream = Stream::new(seed);
///         *data = vec![Column::numbers("y", (0..self.rows).map(|_| stream.uniform()))].into();
///         Ok(Vec::new())
///     }
/// }
///
/// let mut registry = survmc::Registry::built_in();
/// registry.design::<Uniform>("uniform");
/// let schema = survmc::registry::schema(&registry).to_string();
/// assert!(schema.contains(r#""rows":{"#));
/// ```
#[derive(Default)]
pub struct Registry {
    designs: IndexMap<String, Kind<BuiltDesign>>,
    methods: IndexMap<String, Kind<BuiltMethod>>,
}

/// Builds one kind from its table, of which the caller reads some keys itself. Designs are built
/// on many threads, but those that name files take turns.
pub(crate) type Builder<T> = fn(table: &Node, taken: &[&str], &Mutex<Scripts>) -> Checked<T>;

pub(crate) struct Kind<T> {
    pub build: Builder<T>,
    pub schema: SchemaMaker,
}

pub(crate) struct BuiltDesign {
    pub design: Box<dyn Design>,
    /// The values that are not defaults, without the `kind`.
    pub values: Json,
    pub reporting_keys: &'static [&'static str],
    /// The digest of each file that the data depend on.
    pub files: BTreeMap<String, String>,
    pub script: Option<Arc<Script>>,
}

pub(crate) struct BuiltMethod {
    pub method: Box<dyn Method>,
    /// Everything that the numbers depend on, defaults included.
    pub settings: Json,
    pub script: Option<Arc<Script>>,
}

impl Registry {
    /// Every built-in design and method.
    pub fn built_in() -> Self {
        let mut registry = Self::default();
        built_in::register(&mut registry);
        registry
    }

    /// Lets `[design]` have this `kind`, with the keys of `S`.
    ///
    /// # Panics
    ///
    /// If the kind is taken: two designs under one name would pass for each other in results.
    pub fn design<S>(&mut self, kind: &str) -> &mut Self
    where
        S: DesignSettings + DeserializeOwned + Serialize + JsonSchema + 'static,
    {
        let build = |table: &Node, taken: &[&str], _: &Mutex<Scripts>| {
            let settings: S = table.read_without(taken)?;
            let design = settings.build().map_err(|error| at_its_key(table, error))?;
            Ok(BuiltDesign {
                design,
                values: canonical(&settings)?,
                reporting_keys: S::REPORTING_KEYS,
                files: BTreeMap::new(),
                script: None,
            })
        };
        let schema = S::json_schema;
        add(&mut self.designs, kind, Kind { build, schema });
        self
    }

    /// Lets a `[methods.NAME]` table have this `kind`, with the keys of `M` and `resampling`.
    ///
    /// # Panics
    ///
    /// If the kind is taken: two methods under one name would pass for each other in results.
    pub fn method<M>(&mut self, kind: &str) -> &mut Self
    where
        M: Method + DeserializeOwned + Serialize + JsonSchema + 'static,
    {
        let build = |table: &Node, taken: &[&str], _: &Mutex<Scripts>| {
            let method: M = table.read_without(&[taken, &[RESAMPLING]].concat())?;
            let mut settings = canonical(&method)?;
            let mut method: Box<dyn Method> = Box::new(method);
            if let Some(resampling) = table.read_key::<Resampling>(RESAMPLING)? {
                settings[RESAMPLING] = canonical(&resampling)?;
                method = resampling.around(method);
            }
            Ok(BuiltMethod {
                settings,
                method,
                script: None,
            })
        };
        let schema = |generator: &mut SchemaGenerator| {
            let mut schema = M::json_schema(generator);
            let keys = schema
                .ensure_object()
                .entry("properties")
                .or_insert(Json::Null);
            keys[RESAMPLING] = Resampling::json_schema(generator).into();
            schema
        };
        add(&mut self.methods, kind, Kind { build, schema });
        self
    }

    /// Lets designs and methods be functions in this language.
    fn language<L: Language>(&mut self) -> &mut Self {
        let build = |table: &Node, taken: &[&str], scripts: &Mutex<Scripts>| {
            let (design, values, script) = design::build::<L>(table, taken, &mut lock(scripts))?;
            Ok(BuiltDesign {
                design,
                values,
                reporting_keys: &[],
                files: script.files.clone(),
                script: Some(script),
            })
        };
        let schema = design_schema::<L>;
        add(&mut self.designs, L::KIND, Kind { build, schema });
        let build = |table: &Node, taken: &[&str], scripts: &Mutex<Scripts>| {
            let (method, settings, script) = method::build::<L>(table, taken, &mut lock(scripts))?;
            Ok(BuiltMethod {
                method,
                settings,
                script: Some(script),
            })
        };
        let schema = method_schema::<L>;
        add(&mut self.methods, L::KIND, Kind { build, schema });
        self
    }

    /// The method of this kind with these `KEY=VALUE` settings, as `fit --set` takes them. A value
    /// is TOML, except that text needs no quotes.
    pub fn build_method(&self, kind: &str, settings: &[String]) -> Result<Box<dyn Method>> {
        let mut table = Node::default();
        for setting in settings {
            let Some((key, value)) = setting.split_once('=') else {
                return Err(Error::input(format!("--set {setting}: write KEY=VALUE")));
            };
            let key = key.trim();
            if table.get(key).is_some() {
                return Err(Error::input(format!("--set gives `{key}` twice")));
            }
            Node::parse_argument(value.trim())
                .and_then(|value| table.set(key, &value))
                .map_err(|problem| problem.during(format!("--set {setting}")))?;
        }
        let kind_node = table.with(Value::Text(kind.into()));
        let build = find(&self.methods, &kind_node, "method")?.build;
        let built = build(&table, &[], &Mutex::new(Scripts::new(Path::new(""))));
        let built = built.map_err(|problem| problem.during(kind))?;
        Ok(built.method)
    }

    /// What builds the design that a `[design]` table describes.
    pub(crate) fn design_builder(&self, table: &Node) -> Checked<Builder<BuiltDesign>> {
        Ok(find(&self.designs, kind_of(table, &self.designs)?, "design kind")?.build)
    }

    /// The method that a `[methods.NAME]` table describes.
    pub(crate) fn read_method(
        &self,
        table: &Node,
        scripts: &Mutex<Scripts>,
    ) -> Checked<BuiltMethod> {
        let kind = find(&self.methods, kind_of(table, &self.methods)?, "method kind")?;
        (kind.build)(table, &crate::study_file::METHOD_KEYS, scripts)
    }

    /// The defaults that a kind of design states for its keys.
    pub(crate) fn design_defaults(&self, kind: &str) -> Json {
        defaults(self.designs.get(kind))
    }

    /// The same for a kind of method, with null for a setting that may be left unset.
    pub(crate) fn method_defaults(&self, kind: &str) -> Json {
        defaults(self.methods.get(kind))
    }

    pub(crate) fn design_schemas(&self) -> impl Iterator<Item = (&str, SchemaMaker)> {
        schemas(&self.designs)
    }

    pub(crate) fn method_schemas(&self) -> impl Iterator<Item = (&str, SchemaMaker)> {
        schemas(&self.methods)
    }
}

/// A design's refusal, pointing at the line of its key.
fn at_its_key(table: &Node, error: SettingError) -> Problem {
    let message = format!("`{}`: {}", error.key, error.message);
    table.nearest(&error.key).problem(message)
}

/// Serialising leaves some defaults out, so that adding a key moves no fingerprint.
fn defaults<T>(kind: Option<&Kind<T>>) -> Json {
    let schema = kind.map(|kind| (kind.schema)(&mut Default::default()));
    let keys = schema
        .iter()
        .filter_map(|it| it.get("properties")?.as_object());
    let stated = keys
        .flatten()
        .filter_map(|(key, it)| Some((key, it.get("default")?.clone())));
    stated.collect()
}

fn add<T>(kinds: &mut IndexMap<String, Kind<T>>, name: &str, kind: Kind<T>) {
    let earlier = kinds.insert(name.into(), kind);
    assert!(earlier.is_none(), "the kind `{name}` is registered twice");
}

fn schemas<T>(kinds: &IndexMap<String, Kind<T>>) -> impl Iterator<Item = (&str, SchemaMaker)> {
    kinds.iter().map(|(name, kind)| (&**name, kind.schema))
}

fn kind_of<'a, T>(table: &'a Node, kinds: &IndexMap<String, Kind<T>>) -> Checked<&'a Node> {
    table.table()?.get("kind").ok_or_else(|| {
        let names: Vec<_> = kinds.keys().map(String::as_str).collect();
        Problem::new("this table needs a `kind`")
            .at(&table.key_span)
            .help(format!("the choices are {}", names.join(", ")))
    })
}

fn find<'a, T>(
    kinds: &'a IndexMap<String, Kind<T>>,
    name: &Node,
    what: &str,
) -> Checked<&'a Kind<T>> {
    let word: String = name.read()?;
    let known = kinds.keys().map(String::as_str);
    let found = kinds.get(&word);
    found.ok_or_else(|| Problem::unknown(what, &word, known).at(&name.span))
}
