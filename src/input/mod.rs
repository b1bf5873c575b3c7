//! Reads transcripts and tables from files, in every supported format.

mod content;
mod dialect;
mod file;
pub(crate) mod formats;
pub(crate) mod json;
pub(crate) mod label;
mod limits;
#[cfg(test)]
mod properties;
mod reader;
pub(crate) mod request;
pub(crate) mod table;
#[cfg(test)]
mod testing;

mod whole;

pub use self::reader::{Reader, read};
pub(crate) use self::whole::{collect_entries, nothing_readable, warn_if_unreadable};
