//! The `auditor` command.

/// A record is allocated on one thread and freed on another, for which glibc's allocator takes locks.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    agent_auditor::cli::main()
}
