//! The one built-in design that reads a file.

use std::sync::Mutex;

use schemars::JsonSchema;
use survmc_sim::FittedDesign;

use super::{BuiltDesign, Kind, Registry, add, at_its_key};
use crate::{
    external::Scripts,
    study_file::{Node, canonical},
    support::lock,
};

impl Registry {
    pub(super) fn fitted_design(&mut self, kind: &str) -> &mut Self {
        let build = |table: &Node, taken: &[&str], scripts: &Mutex<Scripts>| {
            let settings: FittedDesign = table.read_without(taken)?;
            let origin = lock(scripts).origin(&settings);
            let (origin, digest) = origin.map_err(|error| at_its_key(table, error))?;
            let design = settings.build(origin);
            Ok(BuiltDesign {
                design: design.map_err(|error| at_its_key(table, error))?,
                values: canonical(&settings)?,
                reporting_keys: &[],
                files: [(settings.data, digest)].into(),
                script: None,
            })
        };
        let schema = FittedDesign::json_schema;
        add(&mut self.designs, kind, Kind { build, schema });
        self
    }
}
