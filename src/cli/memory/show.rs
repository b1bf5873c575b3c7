//! `auditor memory show`.

use std::path::PathBuf;

use clap::Args;

use crate::{
    Label, Memory, Result, Retrieval, Shot,
    cli::{Exit, output::print, table::table},
    memory::Superseded,
    text::count,
};

/// List a memory's guidelines and shots, or show some shots in full
#[derive(Args)]
#[command(
    after_help = "Examples:\n  auditor memory show memory.json\n  auditor memory show memory.json run-17"
)]
pub(in crate::cli) struct Show {
    #[arg(value_name = "MEMORY.json")]
    memory: PathBuf,
    /// The ids or hashes of shots to show in full
    #[arg(value_name = "SHOT")]
    shots: Vec<String>,
}

impl Show {
    pub(super) fn run(self) -> Result<Exit> {
        let memory = Memory::open(&self.memory)?;
        if self.shots.is_empty() {
            print(&overview(&memory))?;
        }
        for name in &self.shots {
            print(&in_full(memory.shot(name)?))?;
        }
        Ok(Exit::Done)
    }
}

pub(in crate::cli) fn summary(memory: &Memory) -> String {
    let shots = memory.shots().len();
    let guidelines = match (memory.guidelines().len(), memory.suspended_guidelines()) {
        (0, _) => String::new(),
        (all, 0) => format!(" and {}", count(all, "guideline")),
        (all, in_doubt) => format!(" and {} ({in_doubt} in doubt)", count(all, "guideline")),
    };
    format!(
        "{} ({} unsafe, {} safe; {} explained){guidelines} from {}, {} policy, {} embedder",
        count(shots, "shot"),
        memory.count(Label::Unsafe),
        memory.count(Label::Safe),
        shots - memory.unexplained(),
        count(memory.pool, "transcript"),
        memory.policy().name,
        memory.embedder.name,
    )
}

fn overview(memory: &Memory) -> String {
    let Retrieval { candidates, examples, .. } = memory.retrieval;
    let row = |shot: &Shot| {
        let mut row = vec![shot.id.clone(), shot.label.to_string(), shot.transcript.task().into()];
        row.extend(shot.tags.iter().map(|tags| tags.texts().join(" / ")));
        row
    };
    let header =
        ["id", "label", "task", if memory.has_tags() { "tags" } else { "" }].map(String::from);
    let rows = table(std::iter::once(header.to_vec()).chain(memory.shots().iter().map(row)));
    let retrieval = if memory.pipeline.is_paper() {
        format!("The nearest {candidates} are retrieved, and {examples} shown.")
    } else {
        format!("Up to {examples} are shown, shortened: the nearest of each label first.")
    };
    let guidelines = super::guidelines::list(memory);
    let gap = if guidelines.is_empty() { "" } else { "\n" };
    format!("{}\n{retrieval}\n\n{guidelines}{gap}{rows}", summary(memory))
}

fn in_full(shot: &Shot) -> String {
    let ambiguous = if shot.ambiguous { ", ambiguous" } else { "" };
    let mut text = format!("{}: {}{ambiguous} (label from {})\n", shot.id, shot.label, shot.origin);
    text.extend(
        shot.superseded
            .iter()
            .rev()
            .map(|Superseded { label, origin, .. }| format!("before: {label} (from {origin})\n")),
    );
    text += &format!("hash: {}\n", shot.transcript.hash());
    text.extend(shot.tags.iter().map(|tags| format!("tags: {}\n", tags.texts().join(" / "))));
    text += &format!("\n{}\n", shot.transcript.render());
    text.extend(shot.reason.iter().map(|reason| format!("The labeller's reason:\n{reason}\n\n")));
    text.extend(shot.reasoning.iter().map(|reasoning| format!("Reasoning:\n{reasoning}\n\n")));
    text.extend(shot.summary.iter().map(|summary| format!("As a precedent:\n{summary}\n\n")));
    text
}
