//! Printing results to standard output.

use std::io::{self, Write};

use serde::Serialize;

use crate::{
    Error, Result,
    output::{STDOUT, json_pretty},
    text::visible,
};

/// Prints text for a person to read.
pub(super) fn print(text: &str) -> Result<()> {
    io::stdout().write_all(visible(text).as_bytes()).map_err(Error::writing(STDOUT))
}

pub(super) fn print_json(value: &impl Serialize) -> Result<()> {
    print(&json_pretty(value)?)
}
