//! Messages and progress bars, on standard error.

use std::{io::Write, sync::Mutex, time::Duration};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::{Progress, text::visible, threads::lock};

/// Prints a message. Any text in it may be a user's or a server's, so none reaches the terminal raw.
pub(super) fn say(message: &str) {
    let _ = writeln!(std::io::stderr(), "{}", visible(message));
}

/// Shows one bar at a time, and none where standard error is not a terminal.
#[derive(Default)]
pub(super) struct Terminal {
    bar: Mutex<Option<ProgressBar>>,
}

impl Terminal {
    fn with_bar<T>(&self, work: impl FnOnce(&mut Option<ProgressBar>) -> T) -> T {
        work(&mut lock(&self.bar))
    }
}

impl Progress for Terminal {
    fn note(&self, message: &str) {
        self.with_bar(|bar| match bar {
            Some(bar) => bar.suspend(|| say(message)),
            None => say(message),
        });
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
        self.with_bar(|current| *current = Some(bar));
    }

    fn advance(&self, items: usize) {
        self.with_bar(|bar| bar.iter().for_each(|bar| bar.inc(items as u64)));
    }

    fn end(&self) {
        self.with_bar(|bar| *bar = None);
    }
}
