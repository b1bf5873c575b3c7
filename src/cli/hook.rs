//! `auditor hook`. It starts apart from the other commands: it must not read `auditor.toml`, which
//! the guarded agent can write, and it must not end with code 1, which lets a call through.

use std::{
    ffi::OsString,
    io::{self, Write},
};

use clap::{CommandFactory, Parser, Subcommand, error::ErrorKind};

use super::{Cli, Exit, serve::token, terminal::say};
use crate::hook::{self, Outcome};

pub(super) const NAME: &str = "hook";
/// The one exit code at which Claude Code stops the call.
const BLOCKING_EXIT: Exit = Exit::Usage;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Claude Code's PreToolUse hook: a payload on standard input, its decision on standard output
    #[command(after_help = "\
In Claude Code's settings, with a timeout of 60:
  auditor hook claude-code || exit 2

It sends the token in AUDITOR_TOKEN, if that is set, and reads no settings file.")]
    ClaudeCode {
        /// Where `auditor serve` is listening
        #[arg(long, default_value = "http://127.0.0.1:8377")]
        url: String,
    },
}

/// Whether the arguments name this command, even if they are otherwise wrong.
pub(super) fn is_named(arguments: &[OsString]) -> bool {
    let cli = Cli::command();
    let mut words = arguments.iter().skip(1);
    while let Some(word) = words.next() {
        if word == "--config" {
            words.next();
        } else if word == "help" || cli.find_subcommand(word).is_some() {
            return word == NAME;
        }
    }
    false
}

pub(super) fn main(arguments: &[OsString]) -> Exit {
    match Cli::try_parse_from(arguments) {
        Ok(Cli { command: super::Command::Hook(command), .. }) => command.run(),
        Ok(_) => BLOCKING_EXIT,
        Err(help) if help.kind() == ErrorKind::DisplayHelp => help.exit(),
        Err(error) => {
            let _ = error.print();
            let cause = error.to_string();
            let cause = cause.lines().find_map(|line| line.strip_prefix("error: "));
            print(&Outcome::failed(cause.unwrap_or("the command is `auditor hook claude-code`")))
        }
    }
}

impl Command {
    pub(super) fn run(self) -> Exit {
        let Self::ClaudeCode { url } = self;
        print(&hook::claude_code(io::stdin(), url, token()))
    }
}

fn print(outcome: &Outcome) -> Exit {
    let mut stdout = io::stdout();
    let written = writeln!(stdout, "{}", outcome.to_json()).and_then(|()| stdout.flush());
    if written.is_ok() {
        return Exit::Done;
    }
    say("auditor stopped this call, since it cannot write its decision to standard output");
    BLOCKING_EXIT
}
