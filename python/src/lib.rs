//! `agent_auditor._native`. Each function converts its arguments, calls the library's public API,
//! and gives the result as JSON. `agent_auditor/_native.pyi` has the signatures.

mod arguments;
mod errors;
mod events;
mod judging;
mod memory;
mod scoring;
mod task;

use std::ffi::OsString;

use pyo3::prelude::*;

/// The same as the command's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _native {
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    use crate::{
        judging::{Judge, read},
        memory::{MemoryFile, pick},
        run_command,
        scoring::{compare, experiment, read_run, score},
        task::{Output, Task},
    };
}

#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| agent_auditor::run_command(&arguments))
}
