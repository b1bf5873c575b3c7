//! Keeps the lines of a log with its header.
//!
//! Only the first line of a Codex or Gemini CLI log is sure to name its format. A later one may
//! look like any chat message, or be of a type that is newer than the reader.

use serde_json::Value;

use super::{Format, codex, gemini_cli};
use crate::input::dialect::message::is_message;

/// The log that the previous line of a file was part of, if any.
#[derive(Default)]
pub(in crate::input) struct OpenLog {
    format: Option<&'static Format>,
    fork: codex::Fork,
}

impl OpenLog {
    /// The log that a part starts.
    pub(in crate::input) fn new(format: &'static Format, part: &Value) -> Self {
        let has_header = [codex::FORMAT.name, gemini_cli::FORMAT.name].contains(&format.name);
        Self { format: has_header.then_some(format), fork: codex::Fork::new(part) }
    }

    /// The log's format, if this is one more of its lines.
    pub(in crate::input) fn accept(&mut self, line: &Value) -> Option<&'static Format> {
        let format = self.format.filter(|_| line.is_object())?;
        let is_copied_header = self.fork.copied(line);
        let is_next = match Format::detect(line) {
            Some(own) if own.name == format.name => {
                is_copied_header || codex::id(line).or(gemini_cli::id(line)).is_none()
            }
            Some(_) => is_message(line),
            None => true,
        };
        is_next.then_some(format)
    }
}
