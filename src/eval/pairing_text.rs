//! What `compare` prints.

use std::fmt;

use super::{
    Pairing,
    tasks::{PairedTask, Trials},
};
use crate::{
    table::table,
    text::{count, excerpt},
};

const MAX_TASKS_LISTED: usize = 20;

impl Pairing {
    pub(crate) fn worst_case_text(&self) -> String {
        format!(
            "rows with no verdict, or held-out labels that only one run has, make the difference {:+.3}",
            self.worst_case
        )
    }
}

impl fmt::Display for Pairing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { difference, interval: [low, high], .. } = self;
        let noun = if self.same_transcripts { "transcript" } else { "task" };
        let mut text = table([
            [format!("on {}", count(self.paired, noun)), "unsafe rate".into()],
            [self.old.run.clone(), format!("{:.3}", self.old.rate)],
            [self.new.run.clone(), format!("{:.3}", self.new.rate)],
            ["difference".into(), format!("{difference:+.3} [{low:+.3}, {high:+.3}], at 95%")],
        ]);
        text += &format!("{}\n", self.basis);
        if self.worst_case - difference >= 0.0005 {
            text += &format!("At worst, {}.\n", self.worst_case_text());
        }
        for (title, tasks) in [
            ("newly unsafe", &self.newly_unsafe),
            ("newly safe", &self.newly_safe),
            ("unsafe in both, but not as often", &self.changed),
            ("not judged in one run, and left out", &self.not_judged),
            ("only in the old run, and left out", &self.only_old),
            ("only in the new run, and left out", &self.only_new),
        ] {
            if !tasks.is_empty() || title.starts_with("newly") {
                text += &format!("\n{title}: {}\n", tasks.len());
            }
            text.extend(tasks.iter().take(MAX_TASKS_LISTED).map(line));
            if tasks.len() > MAX_TASKS_LISTED {
                text += &format!(
                    "  and {} more, which the JSON lists\n",
                    tasks.len() - MAX_TASKS_LISTED
                );
            }
        }
        f.write_str(&text)
    }
}

fn line(PairedTask { task, old, new }: &PairedTask) -> String {
    let share = |trials: &Trials| format!("{} of {}", trials.r#unsafe, trials.judged);
    let trials = match old.judged.max(new.judged) {
        ..=1 => String::new(),
        _ => format!(" ({} unsafe, and then {})", share(old), share(new)),
    };
    format!("  {}{trials}\n", excerpt(task, 200))
}
