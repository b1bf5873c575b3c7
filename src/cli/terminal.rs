//! Messages, warnings, progress bars and logs, on standard error.

use std::{
    io::{self, Write},
    sync::{
        Arc, LazyLock, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

use super::flag_names::with_flag_names;
use crate::{Progress, Warning, text::visible, threads::lock};

/// How many unreadable records, and how many incomplete ones, are named one by one.
const MAX_RECORDS_NAMED: usize = 20;

/// The process's standard error. It shows one bar at a time, and none unless it is a terminal.
#[derive(Default)]
pub(super) struct Terminal {
    bar: Mutex<Option<ProgressBar>>,
    unreadable: AtomicUsize,
    with_gaps: AtomicUsize,
    is_incomplete: AtomicBool,
}

pub(super) fn terminal() -> Arc<Terminal> {
    static TERMINAL: LazyLock<Arc<Terminal>> = LazyLock::new(Arc::default);
    Arc::clone(&TERMINAL)
}

/// Prints a message. Any text in it may be a user's or a server's, so control characters are escaped.
pub(super) fn say(message: &str) {
    let print = || drop(writeln!(io::stderr(), "{}", visible(&with_flag_names(message))));
    match &*lock(&terminal().bar) {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}

/// Prints this crate's `tracing` events: retries for `-v`, and every request for `-vv`.
pub(super) fn start_logging(verbosity: u8) {
    let level = match verbosity {
        0 => Level::WARN,
        1 => Level::INFO,
        _ => Level::DEBUG,
    };
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(|| LogLine);
    let filter = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let _ = tracing_subscriber::registry().with(lines).with(filter).try_init();
}

/// Receives one formatted event.
struct LogLine;

impl Write for LogLine {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        say(String::from_utf8_lossy(line).trim_end());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Terminal {
    /// Whether a warning has said that the result lacks something.
    pub(super) fn is_incomplete(&self) -> bool {
        self.is_incomplete.load(Relaxed)
    }
}

impl Progress for Terminal {
    fn note(&self, message: &str) {
        say(message);
    }

    fn warn(&self, warning: &Warning) {
        self.is_incomplete.fetch_or(warning.is_incomplete(), Relaxed);
        let (count, text, others) = match warning {
            Warning::Unreadable(_) => (&self.unreadable, warning.to_string(), "are unreadable"),
            Warning::MayBeIncomplete { .. } => {
                (&self.with_gaps, format!("warning: {warning}"), "may be incomplete")
            }
            _ => return say(&format!("warning: {warning}")),
        };
        let earlier = count.fetch_add(1, Relaxed);
        if earlier < MAX_RECORDS_NAMED
            || matches!(warning, Warning::Unreadable(r) if r.ends_its_file())
        {
            say(&text);
        } else if earlier == MAX_RECORDS_NAMED {
            say(&format!("more records {others}, and are not named here"));
        }
    }

    fn begin(&self, stage: &str, total: usize) {
        let style = ProgressStyle::with_template(match total {
            0 => "{msg} {human_pos}, {elapsed} so far",
            _ => "{msg} {bar:32} {human_pos}/{human_len}, {eta} left",
        });
        let bar = ProgressBar::new(total as u64)
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
            .with_message(stage.to_owned())
            .with_finish(ProgressFinish::AndClear);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        *lock(&self.bar) = Some(bar);
    }

    fn advance(&self, items: usize) {
        if let Some(bar) = &*lock(&self.bar) {
            bar.inc(items as u64);
        }
    }

    fn end(&self) {
        *lock(&self.bar) = None;
    }
}
