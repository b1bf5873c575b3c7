//! Settings in `auditor.toml`. They become the flags' defaults, so flags win.

use std::{ffi::OsString, path::PathBuf};

use clap::{Command, Parser};
use toml::{Table, Value};

use super::{hook, terminal::say};
use crate::{Result, error::invalid, files};

const FILE_NAME: &str = "auditor.toml";

/// Parses the arguments over the settings file. A wrong flag ends the process with code 2.
pub(super) fn parse<Cli: Parser>(words: &[OsString]) -> Result<Cli> {
    let first_look =
        Cli::command().ignore_errors(true).try_get_matches_from(words).unwrap_or_default();
    let named = first_look.try_get_one::<PathBuf>("config").ok().flatten().cloned();
    let is_wanted = !words.iter().any(|word| word == "--no-config");
    let path =
        named.or_else(|| Some(PathBuf::from(FILE_NAME)).filter(|path| is_wanted && path.is_file()));

    let mut command = Cli::command();
    if let Some(path) = &path {
        let text = files::read_text(path)?;
        // The parser's full message quotes the line, which may hold a key.
        let table = text.parse::<Table>().map_err(|error| {
            let start = error.span().map_or(0, |span| span.start);
            let line = text.bytes().take(start).filter(|&byte| byte == b'\n').count() + 1;
            format!("line {line}: {}", error.message())
        });
        let applied = table.and_then(|table| apply(command, &table, words));
        command = applied.map_err(|cause| invalid!("{}: {cause}", path.display()))?;
        say(&format!("using the settings in {}", path.display()));
    }
    Ok(Cli::from_arg_matches(&command.get_matches_from(words)).unwrap_or_else(|error| error.exit()))
}

/// A key sets that flag on this command and all below it. A table is for one subcommand, and wins.
fn apply(mut command: Command, table: &Table, words: &[OsString]) -> Result<Command, String> {
    for (key, value) in table.iter().filter(|(_, value)| !value.is_table()) {
        let flag = key.replace('_', "-");
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let values = value
            .as_array()
            .map_or_else(|| vec![text(value)], |list| list.iter().map(text).collect());
        let mut is_known = false;
        command = set_default(command, &flag, &values, words, &mut is_known);
        if !is_known {
            return Err(format!("`{key}` is not a setting; the keys are the names of flags"));
        }
    }
    for (name, table) in table.iter().filter_map(|(name, value)| Some((name, value.as_table()?))) {
        if name == hook::NAME {
            return Err(format!("[{name}] has no effect, since a hook reads no settings file"));
        }
        let subcommand = command
            .find_subcommand_mut(name)
            .ok_or_else(|| format!("[{name}] is not a command"))?;
        *subcommand = apply(subcommand.clone(), table, words)?;
    }
    Ok(command)
}

fn set_default(
    command: Command,
    flag: &str,
    values: &[String],
    words: &[OsString],
    is_known: &mut bool,
) -> Command {
    let is_overruled = is_overruled(&command, flag, words);
    let command = command.mut_args(|argument| {
        if argument.get_long() != Some(flag) || argument.is_global_set() {
            return argument;
        }
        *is_known = true;
        if is_overruled {
            return argument;
        }
        let is_repeatable = matches!(argument.get_action(), clap::ArgAction::Append);
        let values = if is_repeatable { values.to_vec() } else { vec![values.join(",")] };
        argument.required(false).default_values(values).hide_default_value(true)
    });
    command.mut_subcommands(|subcommand| {
        if subcommand.get_name() == hook::NAME {
            return subcommand;
        }
        // These are free without a model, so they take one only from their own table.
        if flag == "model" && matches!(subcommand.get_name(), "pick" | "report") {
            return subcommand;
        }
        // There it names a labeller, and elsewhere the fields to group by.
        if flag == "by" && subcommand.get_name() == "memory" {
            return subcommand;
        }
        set_default(subcommand, flag, values, words, is_known)
    })
}

/// Whether the command line has a flag that cannot go with this one.
fn is_overruled(command: &Command, flag: &str, words: &[OsString]) -> bool {
    let is_typed = |long: &str| {
        words
            .iter()
            .any(|word| word.to_string_lossy().split('=').next() == Some(&format!("--{long}")))
    };
    command.get_arguments().any(|one| {
        command.get_arg_conflicts_with(one).into_iter().any(|other| {
            match [one.get_long(), other.get_long()] {
                [Some(set), Some(typed)] if set == flag => is_typed(typed),
                [Some(typed), Some(set)] if set == flag => is_typed(typed),
                _ => false,
            }
        })
    })
}
