//! The `outgate` binary: the server's wiring, and a command line that is a client of its API.

mod apply;
mod client;
mod columns;
mod commands;
mod demo;
mod failure;
mod options;
mod output;
mod policy;
mod resave;
mod secrets;
mod server;
mod verify;
mod when;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tokio::runtime::{Handle, Runtime};

use crate::client::{Client, Target};
use crate::commands::{audit, people};
use crate::output::{Format, Printer};

/// It replaces C's `malloc` too, which librdkafka calls for every record and every header.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Keeps versioned datasets and streams, and is the one gate through which they leave.
#[derive(Parser)]
#[command(name = "outgate", version, max_term_width = 110, after_help = AFTER_HELP)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
    /// Prints JSON in place of tables and sentences
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
}

const AFTER_HELP: &str = "Resources go by name, by path (/Operations/flights) or by id.\n\
    Every option has a variable: --data-dir is OUTGATE_DATA_DIR.\n\
    Exit codes: 0 success, 1 failure, 2 wrong usage, 3 denied.\n\
    New here? Run `outgate demo`.";

#[derive(Subcommand)]
enum Command {
    /// Tells the whole story on bundled flights data, with nothing else installed
    Demo(demo::Demo),
    /// Runs the API and the console, with a worker inside
    Serve(Box<server::Serve>),
    /// Runs jobs and schedules, without the API
    Worker(Box<server::Worker>),
    /// The operator's Casbin models and rules
    #[command(subcommand)]
    Policy(policy::Command),
    #[command(flatten)]
    Client(Box<commands::Command>),
    #[command(flatten)]
    Operation(Box<server::Operation>),
    /// Prints the completions for a shell
    Completions { shell: clap_complete::Shell },
}

fn command_line() -> clap::Command {
    options::with_variables(options::with_switches(Arguments::command()))
}

fn main() -> ExitCode {
    let matches = command_line().get_matches();
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let outcome = Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = run(arguments, runtime.handle());
        runtime.shutdown_background();
        outcome
    });
    outcome.map_or_else(|error| failure::report(&error), |()| ExitCode::SUCCESS)
}

fn run(Arguments { command, target, json }: Arguments, runtime: &Handle) -> Result<()> {
    use commands::Command::{Audit, Token};
    // It fails only if a provider is installed already.
    #[expect(deprecated, reason = "ring is the provider that this workspace builds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let out = Printer(if json { Format::Json } else { Format::Text });
    match command {
        Command::Demo(demo) => demo.run(runtime, out),
        Command::Serve(serve) => serve.run(&target.data_dir, runtime),
        Command::Worker(worker) => worker.run(&target.data_dir, runtime),
        Command::Operation(operation) => operation.run(&target.data_dir, runtime, out),
        Command::Completions { shell } => {
            let mut script = vec![];
            clap_complete::generate(shell, &mut command_line(), "outgate", &mut script);
            output::data_line(script.trim_ascii_end())
        }
        Command::Policy(policy) => policy.run(out),
        Command::Client(command) => match *command {
            Audit(audit::Command::Verify(verify)) => verify.run(out),
            Token(people::TokenCommand::Recover(recover)) => recover.run(&target.data_dir, runtime, out),
            command => command.run(&Client::find(&target, runtime)?, out),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(command: &clap::Command) {
        assert!(command.get_about().is_some(), "{} has no help", command.get_name());
        for option in command.get_arguments() {
            let Some(long) = option.get_long() else { continue };
            let variable = format!("OUTGATE_{}", long.to_uppercase().replace('-', "_"));
            assert_eq!(option.get_env(), Some(variable.as_ref()));
            assert!(option.get_help().is_some(), "--{long} of {} has no help", command.get_name());
        }
        command.get_subcommands().for_each(check);
    }

    #[test]
    fn every_option_has_help_and_a_variable() {
        let command = command_line();
        check(&command);
        command.debug_assert();
    }
}
