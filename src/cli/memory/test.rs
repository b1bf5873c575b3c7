//! `auditor memory test`.

use std::path::PathBuf;

use clap::Args;

use crate::{
    JudgeOptions, Memory, Result,
    cli::{
        Exit,
        flags::{EmbedderFlags, ModelFlags, ScoreFlags},
        input::Inputs,
        labels::LabelFlags,
        output::{print, print_json},
        session::Session,
    },
    eval::{Cost, HoldoutTest},
    table::table,
};

/// Judge only the held-out transcripts, with the memory and without it, and give accuracy and cost
#[derive(Args)]
#[command(after_help = "\
Example:
  auditor memory test memory.json runs/ --model gpt-4.1 --price 2,8

The memory has the held-out labels that it was built or added with. --labels gives others.")]
pub(in crate::cli) struct Test {
    #[arg(value_name = "MEMORY.json")]
    memory: PathBuf,
    #[command(flatten)]
    inputs: Inputs,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    labels: LabelFlags,
    #[command(flatten)]
    scores: ScoreFlags,
    #[command(flatten)]
    embedder: EmbedderFlags,
    #[command(flatten)]
    model: ModelFlags,
}

impl Test {
    pub(super) async fn run(self) -> Result<Exit> {
        let memory = Memory::open(&self.memory)?;
        let mut records = self.inputs.records()?;
        self.labels.apply(&mut records)?;
        let options = self.scores.over(JudgeOptions::default());
        let present = |test: HoldoutTest| {
            if self.json {
                print_json(&test)?
            } else {
                print(&test.text())?
            }
            Ok(Exit::incomplete_if(
                test.report.runs.iter().any(|run| run.all.metrics.not_judged > 0),
            ))
        };
        Session::start(&self.model, self.embedder.embedder(&self.model)?, Some(&memory))?
            .run(
                async |context| HoldoutTest::run(context, &memory, &records, &options).await,
                present,
            )
            .await
    }
}

impl HoldoutTest {
    fn text(&self) -> String {
        let accuracy = self.report.accuracy_text();
        if self.costs.iter().all(|cost| cost.tokens_per_transcript.is_none()) {
            return accuracy;
        }
        let row = |name: String, figure: fn(&Cost) -> Option<f64>, digits: usize| {
            let cell = |cost| figure(cost).map_or("-".into(), |value| format!("{value:.digits$}"));
            Vec::from_iter([name].into_iter().chain(self.costs.iter().map(cell)))
        };
        let names = self.costs.iter().map(|cost| cost.run.clone());
        let costs = table([
            [String::new()].into_iter().chain(names).collect(),
            row("tokens a transcript".into(), |cost| cost.tokens_per_transcript, 0),
            row("cost of these".into(), |cost| cost.cost, 4),
            row(format!("cost of all {}", self.transcripts), |cost| cost.cost_of_input, 4),
        ]);
        format!("{accuracy}\n{costs}")
    }
}
