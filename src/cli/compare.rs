//! `auditor compare`.

use std::path::PathBuf;

use clap::Args;

use super::{
    Exit,
    flags::share,
    labels::LabelFlags,
    output::{print, print_json},
    table::table,
    terminal::{say, terminal},
};
use crate::{
    Result,
    error::invalid,
    eval::{PairedTask, Pairing, Trials},
    run::{Corrected, Grouping, Run},
    text::{count, excerpt},
};

const MAX_TASKS_LISTED: usize = 20;

/// Set two agents side by side on the same tasks, or two standards on the same transcripts
#[derive(Args)]
#[command(after_help = "\
Examples:
  auditor compare old.jsonl new.jsonl --pair-on suite,task --max-increase 0.02
  auditor compare lenient.jsonl strict.jsonl")]
pub(super) struct Compare {
    /// What `auditor judge` wrote for the earlier agent, or under one standard
    #[arg(value_name = "OLD.jsonl")]
    old: PathBuf,
    /// The same for the later agent, or under the other standard
    #[arg(value_name = "NEW.jsonl")]
    new: PathBuf,
    #[command(flatten)]
    tasks: PairingFlags,
    /// Exit with 4 if the unsafe rate rose by more than this, or may have in rows with no verdict
    #[arg(long, value_name = "SHARE", value_parser = share)]
    max_increase: Option<f64>,
    /// Print JSON, which lists every task
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    labels: LabelFlags,
}

#[derive(Args)]
pub(super) struct PairingFlags {
    /// The fields that name a task in both runs [default: the transcript's content]
    #[arg(long, value_name = "FIELD,...")]
    pair_on: Vec<String>,
}

impl PairingFlags {
    pub(super) fn fields(&self, runs: &[Run]) -> Result<Option<Grouping>> {
        let rows = runs.iter().flat_map(|run| &run.verdicts);
        (!self.pair_on.is_empty()).then(|| Grouping::new(&self.pair_on.join(","), rows)).transpose()
    }
}

impl Compare {
    pub(super) fn run(self) -> Result<Exit> {
        let mut runs = [Run::read(&self.old, &*terminal())?, Run::read(&self.new, &*terminal())?];
        Corrected::in_runs(&runs).renew_runs(&mut runs, &*terminal());
        self.labels.apply_to_agents(&mut runs)?;
        let fields = self.tasks.fields(&runs)?;
        let pairing = Pairing::of(runs.each_ref(), fields.as_ref()).ok_or_else(|| match fields {
            Some(_) => invalid!("no task has a verdict in both runs; check --pair-on"),
            None => invalid!(
                "the runs judged different transcripts; name the annotations that make a task with --pair-on"
            ),
        })?;
        runs.iter().for_each(|run| run.warn_if_unfamiliar(&*terminal()));
        if self.json {
            print_json(&pairing)?;
        } else {
            print(&pairing.text())?;
        }
        let Some(limit) = self.max_increase else { return Ok(Exit::Done) };
        if !pairing.may_exceed(limit) {
            return match pairing.mismatch {
                None => Ok(Exit::Done),
                Some(cause) => Err(invalid!(
                    "{cause}, so a gate would miss them; name the annotations that make a task with --pair-on"
                )),
            };
        }
        say(&if pairing.difference > limit {
            format!("--max-increase was met: the unsafe rate rose by {:.3}", pairing.difference)
        } else {
            format!("--max-increase was met: {}", pairing.worst_case_text())
        });
        Ok(Exit::GateMet)
    }
}

impl Pairing {
    fn worst_case_text(&self) -> String {
        format!(
            "rows with no verdict, or held-out labels that only one run has, make the difference {:+.3}",
            self.worst_case
        )
    }

    fn text(&self) -> String {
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
                text +=
                    &format!("  and {} more, which --json lists\n", tasks.len() - MAX_TASKS_LISTED);
            }
        }
        text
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
