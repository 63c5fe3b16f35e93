//! The command line. Each command is one module with its `Args` and its `run`.

mod check;
mod fit;
mod init;
mod merge;
mod plan;
mod replay;
mod report;
mod run;
mod simulate;
mod status;
mod submit;
mod summarise;

use std::process::ExitCode;

use clap::Parser;

use crate::Registry;

/// Monte Carlo studies of survival estimators, from a TOML file to Parquet tables.
#[derive(Debug, Parser)]
#[command(name = "survmc", version)]
enum Command {
    Run(run::Args),
    Plan(plan::Args),
    Init(init::Args),
    Simulate(simulate::Args),
    Replay(replay::Args),
    Fit(fit::Args),
    Status(status::Args),
    Merge(merge::Args),
    Submit(submit::Args),
    Check(check::Args),
    Report(report::Args),
    Summarise(summarise::Args),
}

/// Runs the command line with these designs and methods.
pub fn main(registry: &Registry) -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(args) => run::run(args, registry),
        Command::Plan(args) => plan::run(args, registry),
        Command::Init(args) => init::run(args, registry),
        Command::Simulate(args) => simulate::run(args, registry),
        Command::Replay(args) => replay::run(args, registry),
        Command::Fit(args) => fit::run(args, registry),
        Command::Status(args) => status::run(args, registry),
        Command::Merge(args) => merge::run(args, registry),
        Command::Submit(args) => submit::run(args, registry),
        Command::Check(args) => check::run(args, registry),
        Command::Report(args) => report::run(args, registry),
        Command::Summarise(args) => summarise::run(args, registry),
    };
    let exit = outcome.unwrap_or_else(|error| {
        eprintln!("{:?}", error.report);
        error.exit
    });
    ExitCode::from(exit as u8)
}
