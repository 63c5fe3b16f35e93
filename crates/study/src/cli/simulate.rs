//! `survmc simulate`.

use std::path::PathBuf;

use super::{
    arguments::{DataSet, OverrideArgs},
    guard::Guard,
};
use crate::{Exit, Registry, Result, data_file, plan::Plan, replicate::Replicator, support::note};

/// Write the very data set that a replication saw
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  survmc simulate configs/model4.toml --scenario 1 --replication 17 --out data.csv")]
pub(super) struct Args {
    #[command(flatten)]
    data_set: DataSet,
    /// The file to write: .csv, .tsv or .parquet
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    overrides: OverrideArgs,
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit> {
    data_file::check_output(&args.out)?;
    let plan = Plan::load(&args.data_set.study, registry, &args.overrides.read()?)?;
    Guard::of_study(&plan).claim(&args.out)?;
    let mut replicator = Replicator::new(&plan);
    replicator.generate(
        plan.scenario(args.data_set.scenario)?,
        args.data_set.replication,
    )?;
    data_file::write(&args.out, replicator.data())?;
    note(format!(
        "Wrote {} rows to {}",
        replicator.data().rows(),
        args.out.display()
    ));
    Ok(Exit::Done)
}
