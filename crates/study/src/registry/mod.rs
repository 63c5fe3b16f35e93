//! The designs and methods that a study file can name.

mod cox;
mod designs;
mod frailty;
mod strata;

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use survmc_core::Method;
use survmc_sim::DesignSettings;

use crate::{Error, Result};

/// The designs and methods that a study file can name.
#[derive(Default)]
pub struct Registry {}

impl Registry {
    /// Every built-in design and method.
    pub fn built_in() -> Self {
        let mut registry = Self::default();
        designs::register(&mut registry);
        cox::register(&mut registry);
        frailty::register(&mut registry);
        strata::register(&mut registry);
        registry
    }

    /// Lets `[design]` have this `kind`, with the keys of `S`.
    pub fn design<S>(&mut self, _kind: &str) -> &mut Self
    where
        S: DesignSettings + DeserializeOwned + Serialize + JsonSchema + 'static,
    {
        self
    }

    /// Lets a `[methods.NAME]` table have this `kind`, with the keys of `M`.
    pub fn method<M>(&mut self, _kind: &str) -> &mut Self
    where
        M: Method + DeserializeOwned + Serialize + JsonSchema + 'static,
    {
        self
    }

    /// The method of this kind with these `KEY=VALUE` settings, as `fit --set` takes them.
    pub fn build_method(&self, _kind: &str, _settings: &[String]) -> Result<Box<dyn Method>> {
        Err(Error::input("settings are not read yet"))
    }
}
