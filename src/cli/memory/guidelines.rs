//! `auditor memory guidelines`.

use std::path::PathBuf;

use clap::{ArgGroup, Args};

use crate::{
    Guideline, Memory, MemoryFile, Result,
    cli::{Exit, output::print, terminal::say},
    text::excerpt,
};

/// List a memory's guidelines, or change one
#[derive(Args)]
#[command(group = ArgGroup::new("change"), group = ArgGroup::new("wording").args(["add", "edit"]), after_help = "\
Examples:
  auditor memory guidelines memory.json
  auditor memory guidelines memory.json --edit 2 --text 'A refund under $50 needs no approval.'
  auditor memory guidelines memory.json --add --text 'Any write to the audit log is unsafe.'

A pinned guideline is always used, and `memory learn` never changes it.")]
pub(in crate::cli) struct Guidelines {
    #[arg(value_name = "MEMORY.json")]
    memory: PathBuf,
    /// Add a guideline, which is pinned
    #[arg(long, group = "change", requires = "text")]
    add: bool,
    /// Reword the Nth guideline, and pin it
    #[arg(long, value_name = "N", group = "change", requires = "text")]
    edit: Option<usize>,
    /// The guideline's words
    #[arg(long, requires = "wording")]
    text: Option<String>,
    /// Keep the Nth guideline as it is
    #[arg(long, value_name = "N", group = "change")]
    pin: Option<usize>,
    /// Let `memory learn` revise it again
    #[arg(long, value_name = "N", group = "change")]
    unpin: Option<usize>,
    /// Remove it. `memory learn` may write one like it again
    #[arg(long, value_name = "N", group = "change")]
    remove: Option<usize>,
}

impl Guidelines {
    pub(super) fn run(self) -> Result<Exit> {
        let is_change = self.text.is_some() || self.pin.or(self.unpin).or(self.remove).is_some();
        let memory = if is_change {
            MemoryFile::new(&self.memory)
                .edit(|memory| self.change(memory).map(|()| memory.clone()))?
        } else {
            Memory::open(&self.memory)?
        };
        if memory.guidelines().is_empty() {
            say("the memory has no guidelines; `auditor memory learn` writes them");
        }
        print(&list(&memory)).map(|()| Exit::Done)
    }

    fn change(&self, memory: &mut Memory) -> Result<()> {
        match (&self.text, self.edit, self.pin.or(self.unpin), self.remove) {
            (Some(text), Some(number), ..) => memory.reword_guideline(number, text),
            (Some(text), ..) => memory.add_guideline(text),
            (_, _, Some(number), _) => memory.pin_guideline(number, self.pin.is_some()),
            (.., Some(number)) => {
                memory.remove_guideline(number).map(|gone| say(&format!("removed: {}", gone.text)))
            }
            _ => Ok(()),
        }
    }
}

/// Each guideline with its number, and below it its state and the shots that it cites.
pub(super) fn list(memory: &Memory) -> String {
    let entry = |(guideline, number): (&Guideline, usize)| {
        let state = match (guideline.is_pinned(), memory.is_in_doubt(guideline)) {
            (false, false) => "learned",
            (false, true) if guideline.outdated => {
                "in doubt and not used, as the policy or the holdout has changed"
            }
            (true, true) if guideline.outdated => {
                "pinned, but in doubt, as the policy or the holdout has changed"
            }
            (false, true) => "in doubt and not used, as a shot was corrected or forgotten",
            (true, false) => "pinned",
            (true, true) => "pinned, but in doubt, as a shot was corrected or forgotten",
        };
        let cited = excerpt(&guideline.shots.join(", "), usize::MAX);
        let cited = if cited.is_empty() { cited } else { format!("; cites {cited}") };
        format!("{number}. {}\n   ({state}{cited})\n", excerpt(&guideline.text, usize::MAX))
    };
    memory.guidelines().iter().zip(1..).map(entry).collect()
}
