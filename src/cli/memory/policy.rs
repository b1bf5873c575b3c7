//! `auditor memory policy`.

use std::path::PathBuf;

use clap::Args;

use super::{edit::Target, say_what_is_missing, say_written};
use crate::{
    Memory, Policy, Result, RunContext,
    cli::{Exit, flags::ModelFlags, session::Session, terminal::say},
    learn::PolicyChange,
    output::refuse_overwriting_input,
    text::count,
};

/// Change the policy, and keep the labels. A model lists those that the new text seems to contradict
#[derive(Args)]
#[command(after_help = "\
Example:
  auditor memory policy memory.json policy.md --model gpt-4.1

The shots' reasoning and the learned guidelines were written for the old text. With a --model they
are written again. Without one, the reasoning is dropped and those guidelines are not used.")]
pub(in crate::cli) struct ChangePolicy {
    #[command(flatten)]
    target: Target,
    /// general, safety, security, strict, lenient, or a file
    policy: String,
    #[command(flatten)]
    model: ModelFlags,
}

impl ChangePolicy {
    pub(super) async fn run(self) -> Result<Exit> {
        let file = self.target.file();
        refuse_overwriting_input([&PathBuf::from(&self.policy)], Some(file.path()))?;
        let policy = Policy::load(&self.policy)?;
        let memory = Memory::open(&self.target.memory)?;
        if !self.model.dry_run {
            file.check_writable()?;
        }
        let save = |change: PolicyChange| {
            let changed = self.target.save(|memory| change.apply(memory))?;
            change.learning.iter().for_each(|learning| say(&learning.to_string()));
            say(&change.to_string());
            let pinned =
                changed.guidelines().iter().filter(|each| each.is_pinned() && each.outdated);
            if let pinned @ 1.. = pinned.count() {
                let pinned = count(pinned, "pinned guideline");
                say(&format!(
                    "warning: {pinned} from before the change will outrank the policy; see `auditor memory guidelines`"
                ));
            }
            say_what_is_missing(&changed);
            say_written(&file)?;
            Ok(Exit::incomplete_if(
                change.learning.is_some_and(|learning| learning.failure.is_some()),
            ))
        };
        let prepare =
            async |context: &RunContext| PolicyChange::prepare(context, &memory, &policy).await;
        Session::start(&self.model, None, None)?.run(prepare, save).await
    }
}
