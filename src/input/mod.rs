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

pub use self::reader::{Reader, read};
