//! The `survmc` command.

fn main() -> std::process::ExitCode {
    survmc::cli::main(&survmc::Registry::built_in())
}
