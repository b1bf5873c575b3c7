//! Reads transcripts and tables from files, in every supported format.

mod content;
mod dialect;
mod file;
pub(crate) mod formats;
pub(crate) mod json;
pub(crate) mod label;
mod limits;
mod location;
#[cfg(test)]
mod properties;
mod reader;
pub(crate) mod request;
pub(crate) mod table;
#[cfg(test)]
mod testing;
mod whole;

pub(crate) use self::whole::{collect_entries, nothing_readable, warn_if_unreadable};
pub use self::{
    location::Input,
    reader::{Reader, read},
};
