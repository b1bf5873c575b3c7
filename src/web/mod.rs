//! Pages for people to read, and the server. Transcript text is always text in them.

mod map;
mod page;
mod reading;
mod report_data;
pub(crate) mod server;
mod sources;

pub(crate) use self::{
    page::report_page,
    report_data::{PageOptions, ReportData},
    sources::Sources,
};
