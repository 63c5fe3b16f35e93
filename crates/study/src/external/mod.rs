//! Methods and designs that run in another process: R, Python, or any command.
//!
//! A `Script` is one function of the user's. It keeps a pool of long-lived workers, lends one to
//! each call, and knows the files and packages that its results depend on. `docs/protocol.md`
//! describes what crosses the pipes.

mod design;
mod digest;
mod estimates;
mod language;
mod message;
mod method;
mod process;
mod script;
mod settings;

use language::{Command, Language, Python, R};
pub(crate) use script::Script;
pub(crate) use settings::Scripts;

use crate::{Registry, registry::Kind};

pub(crate) fn register(registry: &mut Registry) {
    fn add<L: Language>(registry: &mut Registry) {
        let design = Kind {
            build: design::build::<L>,
            schema: settings::design_schema::<L>,
        };
        let method = Kind {
            build: method::build::<L>,
            schema: settings::method_schema::<L>,
        };
        registry.external(L::KIND, design, method);
    }
    add::<R>(registry);
    add::<Python>(registry);
    add::<Command>(registry);
}
