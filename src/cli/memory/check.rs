//! `auditor memory check`.

use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use crate::{
    Memory, Result, RunContext, Suspect,
    cli::{
        Exit,
        flags::{EmbedderFlags, ModelFlags},
        input::readable,
        output::{print, print_json},
        session::Session,
        terminal::terminal,
    },
    learn::{Coverage, coverage},
    read,
    table::table_with_ids,
    text::count,
};

/// Rank the shots that are probably mislabelled, and show what the memory does not cover
#[derive(Args)]
#[command(after_help = "\
Examples:
  auditor memory check memory.json
  auditor memory check memory.json runs/ --model gpt-4.1

With a --model, each shot also gets a second opinion that is blind to its label.")]
pub(in crate::cli) struct Check {
    #[arg(value_name = "MEMORY.json")]
    memory: PathBuf,
    /// Transcripts that the memory should cover
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// How many shots to list. JSON has them all
    #[arg(long, value_name = "N", default_value_t = 8)]
    top: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    embedder: EmbedderFlags,
    #[command(flatten)]
    model: ModelFlags,
}

#[derive(Serialize)]
struct Findings {
    suspects: Vec<Suspect>,
    coverage: Option<Coverage>,
}

impl Check {
    pub(super) async fn run(self) -> Result<Exit> {
        let memory = Memory::open(&self.memory)?;
        let mut records = Vec::new();
        if !self.inputs.is_empty() {
            records = readable(read(&self.inputs)?.reporting_to(terminal()))?;
        }
        let check = async |context: &RunContext| {
            let coverage = if records.is_empty() {
                None
            } else {
                Some(coverage(context, &memory, &records).await?)
            };
            Ok(Findings { suspects: memory.check(context).await?, coverage })
        };
        let present = |findings: Findings| {
            if self.json {
                print_json(&findings)?
            } else {
                print(&findings.text(self.top))?
            }
            Ok(Exit::incomplete_if(findings.suspects.iter().any(|suspect| suspect.error.is_some())))
        };
        let embedder = self.embedder.embedder(&self.model)?;
        Session::start(&self.model, embedder, Some(&memory))?.run(check, present).await
    }
}

impl Findings {
    fn text(&self, top: usize) -> String {
        let has_model =
            self.suspects.iter().any(|s| s.second_opinion.is_some() || s.error.is_some());
        let header = ["shot", "label", "doubt", "most like, with the other label", "label from"];
        let header = header.into_iter().chain(has_model.then_some("second opinion"));
        let row = |suspect: &Suspect| {
            let Suspect { id, label, origin, doubt, rival, second_opinion, .. } = suspect.clone();
            let opinion = second_opinion.map_or_else(|| "none".into(), |label| label.to_string());
            let cells = [
                id,
                label.to_string(),
                format!("{doubt:.2}"),
                rival.unwrap_or_default(),
                origin.into(),
            ];
            cells.into_iter().chain(has_model.then_some(opinion)).collect::<Vec<_>>()
        };
        let rows = self.suspects.iter().take(top).map(row);
        let mut text = table_with_ids(
            std::iter::once(header.map(String::from).collect()).chain(rows),
            &[0, 3],
        );
        text += "\nAbove 0.5, the other shots predict the opposite label. A hard case can score as high \
                 as a wrong\none, so read it (`auditor memory show`) before you correct or forget it.\n";
        if let Some(Coverage { transcripts, uncovered, gaps }) = &self.coverage {
            let all = count(*transcripts, "transcript");
            text += &format!("\n{uncovered} of {all} are unlike every shot. About 5% is usual.\n");
            let header = ["transcripts", "typical one", "similarity", "its task"].map(String::from);
            let rows = gaps.iter().map(|gap| {
                [
                    gap.ids.len().to_string(),
                    gap.example.clone(),
                    format!("{:.2}", gap.similarity),
                    gap.task.clone(),
                ]
            });
            text.extend(
                (!gaps.is_empty())
                    .then(|| table_with_ids(std::iter::once(header).chain(rows), &[1])),
            );
        }
        text
    }
}
