//! The command line. Each command is one module with its `Args` and its `run`.

mod arguments;
mod check;
mod fit;
mod guard;
mod init;
mod merge;
mod messages;
mod original_file;
mod plan;
mod progress;
mod replay;
mod report;
mod run;
mod signals;
mod simulate;
mod solve;

mod status;
mod submit;
mod summarise;
mod trace;

use std::{ffi::OsString, process::ExitCode};

use clap::{CommandFactory, Parser};

use crate::{
    Exit, Registry, Result, embed,
    registry::schema,
    support::{keep_freed_memory, note, relay},
    terminal,
};

/// Monte Carlo studies of survival estimators, from a TOML file to Parquet tables.
#[derive(Debug, Parser)]
#[command(
    name = "survmc",
    version,
    after_help = "Examples:
  survmc init model4
  survmc run model4.toml
  survmc report results/model4

Exit status: 0 done, 1 a check failed, 2 bad input, 3 incomplete, 4 the system failed"
)]
#[expect(clippy::large_enum_variant, reason = "there is one, for the whole run")]
enum Command {
    Run(run::Args),
    Plan(plan::Args),
    Solve(solve::Args),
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
    /// Print the JSON Schema of the study file, for editors
    #[command(after_help = "Example:\n  survmc schema > study.schema.json")]
    Schema,
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(survmc completions bash)")]
    Completions {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
}

/// Runs the command line with these designs and methods.
pub fn main(registry: &Registry) -> ExitCode {
    ExitCode::from(main_with(registry, std::env::args_os()) as u8)
}

/// As [`main`], with these words in place of the process's own. The first is the command's name.
pub fn main_with(registry: &Registry, words: impl IntoIterator<Item = OsString>) -> Exit {
    keep_freed_memory();
    // Wrapping would split the options and commands that a message offers for copying.
    let unwrapped = || miette::MietteHandlerOpts::new().wrap_lines(false).build();
    miette::set_hook(Box::new(move |_| Box::new(unwrapped()))).ok();
    let command = match Command::try_parse_from(words) {
        Ok(command) => command,
        Err(fault) if relay::is_on() => {
            let fault = fault.to_string();
            let fault = fault.split("\n\n").next().unwrap_or_default();
            note(format!(
                "{}{}",
                relay::ERROR,
                fault.trim_start_matches("error: ")
            ));
            return Exit::BadInput;
        }
        Err(fault) => fault.exit(),
    };
    let outcome = match command {
        Command::Run(args) => run::run(args, registry),
        Command::Plan(args) => plan::run(args, registry),
        Command::Solve(args) => solve::run(args, registry),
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
        Command::Schema => print(&format!("{:#}\n", schema(registry))),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "survmc", &mut script);
            print(&String::from_utf8_lossy(&script))
        }
    };
    outcome.unwrap_or_else(|error| {
        note(match relay::is_on() {
            true => format!("{}{}", relay::ERROR, embed::message(&error)),
            false => format!("{:?}", error.report),
        });
        error.exit
    })
}

fn print(text: &str) -> Result<Exit> {
    terminal::print(text).map(|()| Exit::Done)
}
