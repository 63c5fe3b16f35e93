//! `survmc run`.

use crate::{Error, Exit, Registry, Result};

#[derive(Debug, clap::Args)]
pub(super) struct Args {}

pub(super) fn run(_args: Args, _registry: &Registry) -> Result<Exit> {
    Err(Error::input("this command is not built yet"))
}
