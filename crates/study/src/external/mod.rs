//! Methods and designs that run in another process: R, Python, or any command.
//!
//! A `Script` is one function of the user's. Its `Pool` lends a long-lived worker to each call, and
//! its `Provenance` knows the files and packages that its results depend on. `docs/protocol.md`
//! describes what crosses the pipes.

mod dependency;
pub(crate) mod design;
mod digest;
mod estimates;
mod keys;
mod language;
mod launch;
mod message;
pub(crate) mod method;
mod origins;
mod pool;
mod process;
mod provenance;
mod script;
mod scripts;
mod watch;

pub(crate) use dependency::{Dependency, folder_of, is_unchanged};
pub(crate) use keys::{design_schema, method_schema};
pub(crate) use language::{Command, Language, Python, R};
pub(crate) use launch::{ORIGIN_FILE, R_STARTUP_FILES, inherit};
pub(crate) use provenance::Loaded;
pub(crate) use script::Script;
pub(crate) use scripts::Scripts;

/// A design or a method, the values that its numbers depend on, and the function behind it.
pub(crate) type Scripted<T> = (Box<T>, serde_json::Value, std::sync::Arc<Script>);
