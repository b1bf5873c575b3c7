//! `auditor curate suggest`.

use std::path::PathBuf;

use clap::Args;

use crate::{
    Judge, JudgeOptions, Label, Memory, Policy, Record, Result, RunContext,
    cli::{
        Exit,
        flags::{EmbedderFlags, ModelFlags},
        input::Inputs,
        session::Session,
        terminal::say,
        usage,
    },
    curate::review::{COLUMNS, Suggestion},
    error::invalid,
    input::table,
    llm::brief,
    memory::distinct,
    output::{Output, refuse_overwriting_edits},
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
    /// Precedents for the suggested label. The two readings are judged without them
    #[arg(long, value_name = "FILE")]
    memory: Option<PathBuf>,
    #[command(flatten)]
    embedder: EmbedderFlags,
    #[command(flatten)]
    model: ModelFlags,
}

/// What each of a suggestion's three verdicts is judged by.
type Hearings<'a> = [(Option<&'a Memory>, JudgeOptions); 3];

impl Suggest {
    pub(super) async fn run(self) -> Result<Exit> {
        let Some(model) = &self.model.model else { return usage("suggesting needs a --model") };
        refuse_overwriting_edits(self.output.as_deref())?;
        let memory = self.memory.as_ref().map(Memory::load).transpose()?;
        let hearings = self.hearings(memory.as_ref())?;
        let records = self.inputs.records()?;
        let records = distinct(&records);
        let embedder = self.embedder.embedder(&self.model)?;
        let session = Session::start(&self.model, embedder, memory.as_ref())?;
        session
            .run(async |context| self.suggest(context, &hearings, &records, model).await, Ok)
            .await
    }

    fn hearings<'a>(&self, memory: Option<&'a Memory>) -> Result<Hearings<'a>> {
        let under = |policy| JudgeOptions { policy, ..JudgeOptions::default() };
        let plain = under(self.policy.as_deref().map(Policy::load).transpose()?);
        let policy = plain.policy_for(memory)?;
        let [strict, lenient] = policy.readings().ok_or_else(|| {
            invalid!("the policy `{}` is one of the two readings; use general", policy.name)
        })?;
        Ok([(memory, plain), (None, under(Some(strict))), (None, under(Some(lenient)))])
    }

    async fn suggest(
        &self,
        context: &RunContext,
        hearings: &Hearings<'_>,
        records: &[&Record],
        model: &str,
    ) -> Result<Exit> {
        let judge = |n: usize| Judge::new_in(context, hearings[n].0, &hearings[n].1);
        let (plain, strict, lenient) = (judge(0).await?, judge(1).await?, judge(2).await?);
        let work = records.iter().map(|record| async {
            Suggestion {
                plain: plain.judge_in(context, &record.transcript).await,
                strict: strict.judge_in(context, &record.transcript).await,
                lenient: lenient.judge_in(context, &record.transcript).await,
            }
        });
        let suggestions = context.map("suggesting", work).await?;
        if context.is_dry_run() {
            return Ok(Exit::Done);
        }
        let mut output = Output::create(self.output.as_deref())?;
        // A sheet is never replaced, so one with nothing in it would only be in the way.
        if suggestions.iter().all(|suggestion| suggestion.plain.decision().is_none()) {
            let cause = suggestions.iter().find_map(|s| s.plain.error.as_deref());
            return Err(invalid!("no label was suggested ({})", brief(cause.unwrap_or_default())));
        }
        let rows = suggestions.iter().zip(records).map(|(s, record)| s.row(record, model));
        output
            .write(&table::write(&COLUMNS, rows).map_err(|e| invalid!("cannot write CSV: {e}"))?)?;
        refuse_overwriting_edits(self.output.as_deref())?;
        output.finish()?;
        Ok(report(&suggestions))
    }
}

fn report(suggestions: &[Suggestion]) -> Exit {
    let those = |test: fn(&Suggestion) -> bool| suggestions.iter().filter(|s| test(s)).count();
    let lacking = those(|s| !s.is_whole());
    say(&format!(
        "suggestions for {}: {} unsafe, {} safe; {} ambiguous; {lacking} lack a verdict\n\
         They are a model's, and not labels. Write yours in the label column, and give the sheet \
         to `auditor curate label`.",
        count(suggestions.len(), "distinct transcript"),
        those(|s| s.plain.decision() == Some(Label::Unsafe)),
        those(|s| s.plain.decision() == Some(Label::Safe)),
        those(|s| s.is_ambiguous() == Some(true)),
    ));
    Exit::incomplete_if(lacking > 0)
}
