//! `auditor curate clean`.

use std::{collections::BTreeMap, path::PathBuf};

use clap::Args;

use super::RecordFlags;
use crate::{
    Result,
    cli::{
        Exit,
        terminal::{say, terminal},
        usage,
    },
    curate::{
        clean::{Reason, Rules, clean},
        destination::Destination,
    },
    input::collect_entries,
    output::refuse_overwriting_input,
    text::{count, excerpt},
};

/// Drop invalid and duplicate runs, and say why
#[derive(Args)]
#[command(
    after_help = "Example:\n  auditor curate clean runs/ --dropped dropped.jsonl -o valid.jsonl"
)]
pub(in crate::cli) struct Clean {
    #[command(flatten)]
    io: RecordFlags,
    /// List every dropped run here, with the reason
    #[arg(long, value_name = "FILE")]
    dropped: Option<PathBuf>,
    /// Drop runs that report an error in this annotation. Give '' to keep them
    #[arg(long, value_name = "FIELD", default_value = "error")]
    error_field: Vec<String>,
    /// Drop runs that lack this annotation, or `label`
    #[arg(long, value_name = "FIELD")]
    require: Vec<String>,
    /// Drop runs that do not end with the agent's answer
    #[arg(long)]
    drop_unfinished: bool,
}

impl Clean {
    pub(super) fn run(self) -> Result<Exit> {
        let Self { io, dropped: dropped_path, error_field, require, drop_unfinished } = self;
        let outputs = [&io.output, &dropped_path].map(|path| path.as_deref());
        let absolute =
            |index: usize| std::path::absolute(outputs[index].unwrap_or("-".as_ref())).ok();
        if dropped_path.is_some() && absolute(0) == absolute(1) {
            return usage("--dropped and the records need a file each");
        }
        outputs
            .into_iter()
            .try_for_each(|path| refuse_overwriting_input(&io.inputs.inputs, path))?;
        let rules =
            Rules { error_fields: error_field, required: require, must_finish: drop_unfinished };
        let (kept, dropped) = clean(collect_entries(io.inputs.reader()?, &*terminal())?, &rules);

        say(&format!("kept {} of {}", kept.len(), count(kept.len() + dropped.len(), "run")));
        let mut by_reason: BTreeMap<_, Vec<_>> = BTreeMap::new();
        dropped.iter().for_each(|run| by_reason.entry(run.reason).or_default().push(run));
        for (reason, runs) in &by_reason {
            let id = excerpt(&runs[0].id, 60);
            let detail = excerpt(&runs[0].detail, 80);
            say(&format!("{:>6}  {}, such as {id} ({detail})", runs.len(), reason.describe()));
        }
        if let Some(path) = &dropped_path {
            Destination::new(Some(path)).write_lines(&dropped)?;
        }
        io.write(&kept)?;
        Ok(Exit::incomplete_if(by_reason.contains_key(&Reason::Unreadable)))
    }
}
