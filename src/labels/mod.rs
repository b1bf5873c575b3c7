//! Label sheets, and joining their labels to records.

pub(crate) mod sheet;
