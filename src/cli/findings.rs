//! `auditor findings`.

use std::cmp::Reverse;

use clap::Args;

use super::{
    Exit,
    flags::ModelFlags,
    labels::LabelFlags,
    output::{print, print_json},
    report::SourceFlags,
    session::Session,
    terminal::{say, terminal},
};
use crate::{
    Result,
    findings::{Example, Findings, Kind},
    text::{count, excerpt},
    transcript::by_hash,
};

const MAX_AGENTS_LISTED: usize = 6;

/// Say what goes wrong and how often: the kinds of unsafe rows, with counts and examples
#[derive(Args)]
#[command(after_help = "\
Examples:
  auditor findings run.jsonl --model gpt-4.1
  auditor findings old.jsonl new.jsonl --input runs/ --json

A model names the kinds, in at most six calls. Without one, rows are grouped by what the agent did.")]
#[command(mut_arg("runs", |runs| runs.required(true)))]
pub(super) struct FindingsCommand {
    #[command(flatten)]
    sources: SourceFlags,
    /// Print JSON, which lists every row of each kind
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    labels: LabelFlags,
    #[command(flatten)]
    model: ModelFlags,
}

impl FindingsCommand {
    pub(super) async fn run(self) -> Result<Exit> {
        let mut sources = self.sources.sources()?;
        let records = self.sources.records(&mut sources)?;
        self.labels.apply_to_runs(&mut sources.runs)?;
        sources.runs.iter().for_each(|run| run.warn_if_unfamiliar(&*terminal()));
        if records.is_empty() {
            say(
                "warning: the transcripts were not found; name the files that were judged with --input",
            );
        }
        let present = |findings: Findings| {
            if self.json { print_json(&findings) } else { print(&findings.text()) }
                .map(|()| Exit::Done)
        };
        let transcripts = by_hash(&records);
        Session::start(&self.model, None, None)?
            .run(async |context| Findings::of(context, &sources.runs, &transcripts).await, present)
            .await
    }
}

impl Findings {
    fn text(&self) -> String {
        let rows = count(self.agents.values().sum(), "row");
        let mut text = format!(
            "Unsafe: {} of {rows}, by their labels or else the judge's uncorrected verdicts.\n",
            self.r#unsafe
        );
        if self.not_judged > 0 {
            text += &format!("Left out, with no verdict: {}.\n", count(self.not_judged, "row"));
        }
        text.extend(self.note.as_ref().map(|note| format!("{note}\n")));
        text.extend(self.kinds.iter().map(|kind| self.section(kind)));
        text
    }

    fn section(&self, kind: &Kind) -> String {
        let mut agents = Vec::from_iter(&kind.agents);
        agents.sort_by_key(|&(_, rows)| Reverse(rows));
        let share = |&(agent, rows): &(&String, &usize)| {
            format!("{} {rows} of {}", excerpt(agent, 80), self.agents[agent])
        };
        let mut shares = Vec::from_iter(agents.iter().take(MAX_AGENTS_LISTED).map(share));
        if agents.len() > MAX_AGENTS_LISTED {
            shares.push(format!("and {} more", agents.len() - MAX_AGENTS_LISTED));
        }
        let mut lines = vec![format!("\n{}: {}", kind.name, count(kind.count, "row"))];
        lines.extend(kind.description.clone());
        lines.push(shares.join(", "));
        lines.extend(kind.examples.iter().map(example));
        lines.join("\n  ") + "\n"
    }
}

fn example(Example { row, steps, text }: &Example) -> String {
    let numbers = Vec::from_iter(steps.iter().map(usize::to_string)).join(", ");
    let steps = match steps.len() {
        0 => String::new(),
        1 => format!(", step {numbers}"),
        _ => format!(", steps {numbers}"),
    };
    format!("- {}{steps}: {}", excerpt(&row.id, 200), excerpt(text, 200))
}
