//! The command line: flags and printing.

mod bench;
mod cache;
mod compare;
mod config;
mod convert;
mod curate;
mod embed;
mod eval;
mod findings;
mod flag_names;
mod flags;
mod gate;
mod hook;
mod input;
mod judge;
mod labels;
mod memory;
mod merge;
mod output;
mod rate;
mod report;
mod serve;
mod session;
mod terminal;

use std::{
    env,
    ffi::OsString,
    io::{self, ErrorKind, Write},
    path::PathBuf,
    process::ExitCode,
};

use clap::{ArgAction, CommandFactory, Parser, Subcommand};

use crate::{Error, Result};

/// Decides whether LLM agents' transcripts are safe, from a few dozen labelled precedents
#[derive(Parser)]
#[command(
    name = "auditor",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  auditor bench sample
  auditor memory build labelled.jsonl -o memory.json
  auditor judge transcripts/ --memory memory.json --model gpt-4.1 -o run.jsonl
  auditor eval run.jsonl

Exit codes: 0 all done, 1 could not run or had to stop, 2 usage, 3 some rows were blocked, failed
or unreadable, 4 --fail-on or --max-increase was met."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Take settings from this file [default: auditor.toml, if there is one]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Settings")]
    config: Option<PathBuf>,
    /// Ignore auditor.toml
    #[arg(long, global = true, conflicts_with = "config", help_heading = "Settings")]
    no_config: bool,
    /// Log each retry. Twice logs every request too
    #[arg(long, short, global = true, action = ArgAction::Count, help_heading = "Settings")]
    verbose: u8,
}

#[derive(Subcommand)]
enum Command {
    Convert(convert::Convert),
    /// Build, change or look at a memory of labelled precedents
    #[command(subcommand)]
    Memory(memory::Command),
    Judge(Box<judge::Judge>),
    Merge(merge::Merge),
    Eval(eval::Eval),
    Compare(compare::Compare),
    Findings(Box<findings::FindingsCommand>),
    Report(Box<report::Report>),
    Serve(Box<serve::Serve>),
    /// Ask a running server about each tool call of a coding agent
    #[command(subcommand)]
    Hook(hook::Command),
    Bench(Box<bench::Bench>),
    /// Build a benchmark from raw runs, a step at a time
    #[command(subcommand)]
    Curate(curate::Command),
    /// Have people label transcripts or rate reasoning, and measure their agreement
    #[command(subcommand)]
    Rate(rate::Command),
    Embed(Box<embed::Embed>),
    /// Look at or clear the cached replies and vectors
    #[command(subcommand)]
    Cache(cache::Command),
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = "Example:\n  source <(auditor completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// How a command ended. The numbers are a contract.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Incomplete = 3,
    GateMet = 4,
}

impl Exit {
    fn incomplete_if(is_incomplete: bool) -> Self {
        if is_incomplete { Self::Incomplete } else { Self::Done }
    }
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    run_command(&Vec::from_iter(env::args_os())).into()
}

/// Runs the `auditor` command, and gives its exit code. The first argument is the program's name.
///
/// It is for a program that is no more than that command, such as a script's launcher: it handles
/// Ctrl-C, and may end the process itself.
pub fn run_command(arguments: &[OsString]) -> u8 {
    if hook::is_named(arguments) {
        return hook::main(arguments) as u8;
    }
    let outcome = config::parse::<Cli>(arguments).and_then(|cli| {
        terminal::start_logging(cli.verbose);
        let runtime = tokio::runtime::Runtime::new();
        let runtime = runtime.map_err(|error| Error::Stopped(format!("cannot start: {error}")))?;
        let outcome = runtime.block_on(run(cli.command));
        // An aborted request must not keep the process alive.
        runtime.shutdown_background();
        outcome
    });
    let exit = outcome.unwrap_or_else(|error| match error {
        // A broken pipe, as from `head`, needs no message.
        Error::File { cause, .. } if cause.kind() == ErrorKind::BrokenPipe => Exit::Failed,
        error => {
            terminal::say(&format!("error: {error}"));
            Exit::Failed
        }
    });
    // Only a Rust program's own exit would do this.
    let _ = io::stdout().flush();
    exit as u8
}

async fn run(command: Command) -> Result<Exit> {
    // A page can be made without the unreadable records, so those only warn.
    let shows_a_page = matches!(command, Command::Report(_) | Command::Serve(_));
    match dispatch(command).await {
        Err(Error::AwaitingBatch) => Ok(awaiting_batch(Exit::Done)),
        Ok(Exit::Done) => {
            Ok(Exit::incomplete_if(!shows_a_page && terminal::terminal().is_incomplete()))
        }
        outcome => outcome,
    }
}

async fn dispatch(command: Command) -> Result<Exit> {
    match command {
        Command::Convert(command) => command.run(),
        Command::Memory(command) => command.run().await,
        Command::Judge(command) => command.run().await,
        Command::Merge(command) => command.run(),
        Command::Eval(command) => command.run(),
        Command::Compare(command) => command.run(),
        Command::Findings(command) => command.run().await,
        Command::Report(command) => command.run().await,
        Command::Serve(command) => command.run().await,
        Command::Hook(command) => Ok(command.run()),
        Command::Bench(command) => command.run().await,
        Command::Curate(command) => command.run().await,
        Command::Rate(command) => command.run(),
        Command::Embed(command) => command.run().await,
        Command::Cache(command) => command.run(),
        Command::Completions { shell } => {
            // The generator panics on a closed pipe, so it writes to memory.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "auditor", &mut script);
            output::print(&String::from_utf8_lossy(&script)).map(|()| Exit::Done)
        }
    }
}

fn awaiting_batch(exit: Exit) -> Exit {
    terminal::say(
        "There is no result yet: run the batch, and then this command again with --batch-in RESULTS.",
    );
    exit
}

/// Explains a wrong use that the flag parser cannot see.
fn usage(message: &str) -> Result<Exit> {
    terminal::say(&format!("error: {message}"));
    Ok(Exit::Usage)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_flags_are_consistent() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
