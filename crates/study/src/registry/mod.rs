//! The designs and methods that a study file can name.

mod cox;
mod designs;
mod frailty;
mod strata;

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
}
