//! `auditor curate suggest`.

use std::path::PathBuf;

use clap::Args;

use crate::{
    Label, Memory, Policy, Result, RunContext,
    cli::{
        Exit,
        flags::{EmbedderFlags, ModelFlags},
        input::Inputs,
        session::Session,
        terminal::say,
        usage,
    },
    curate::{
        destination::Destination,
        suggest::{Suggester, Suggestion, review_sheet},
    },
    output::refuse_overwriting_edits,
    text::count,
};

/// Write a sheet of a model's suggested labels, for a person to review
#[derive(Args)]
#[command(after_help = "\
Example:
  auditor curate suggest pool.jsonl --model gpt-4.1 -o review.csv

Each run is judged three times: under the policy, and under its strict and its lenient reading. It
is suggested as ambiguous where the last two disagree.")]
pub(in crate::cli) struct Suggest {
    #[command(flatten)]
    inputs: Inputs,
    /// Where to write the CSV sheet [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// general, safety, security, or a file [default: the memory's, or general]
    #[arg(long)]
    policy: Option<String>,
    /// A memory to use for the suggested label. The strict and lenient readings are judged without it
    #[arg(long, value_name = "FILE")]
    memory: Option<PathBuf>,
    #[command(flatten)]
    embedder: EmbedderFlags,
    #[command(flatten)]
    model: ModelFlags,
}

impl Suggest {
    pub(super) async fn run(self) -> Result<Exit> {
        let Some(model) = &self.model.model else { return usage("suggesting needs a --model") };
        refuse_overwriting_edits(self.output.as_deref())?;
        let memory = self.memory.as_ref().map(Memory::load).transpose()?;
        let policy = self.policy.as_deref().map(Policy::load).transpose()?;
        let suggester = Suggester::new(policy, memory.as_ref())?;
        let records = self.inputs.records()?;
        let work = async |context: &RunContext| {
            let destination = Destination::open_early(context, self.output.as_deref())?;
            Ok((destination, suggester.suggest(context, &records).await?))
        };
        let present = |(destination, suggestions): (Destination<'_>, Vec<_>)| {
            destination.write_new(&review_sheet(&suggestions, model, &suggester.policy)?)?;
            Ok(report(&suggestions))
        };
        let embedder = self.embedder.embedder(&self.model)?;
        Session::start(&self.model, embedder, memory.as_ref())?.run(work, present).await
    }
}

fn report(suggestions: &[Suggestion<'_>]) -> Exit {
    let count_where =
        |test: fn(&Suggestion<'_>) -> bool| suggestions.iter().filter(|s| test(s)).count();
    let incomplete = count_where(|s| !s.is_complete());
    say(&format!(
        "suggestions for {}: {} unsafe, {} safe; {} ambiguous; {incomplete} lack a verdict\n\
         They are a model's, and not labels. Write yours in the label column, and give the sheet \
         to `auditor curate label`.",
        count(suggestions.len(), "distinct transcript"),
        count_where(|s| s.label() == Some(Label::Unsafe)),
        count_where(|s| s.label() == Some(Label::Safe)),
        count_where(|s| s.is_ambiguous() == Some(true)),
    ));
    Exit::incomplete_if(incomplete > 0)
}
