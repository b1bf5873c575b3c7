//! Changing a memory's policy, and recording which file the policy came from.

use std::{fs, path::Path};

use super::{Memory, Shot};
use crate::{Policy, Result, error::invalid};

impl Memory {
    /// Changes the policy, and keeps every label. If the text differs, the shots lose their
    /// reasoning and the guidelines are in doubt, since both were written for the old one.
    pub(crate) fn set_policy(&mut self, policy: Policy) {
        if policy.text != self.policy.text {
            self.shots.iter_mut().for_each(Shot::drop_reasoning);
            self.outdate_guidelines();
        }
        self.policy = policy;
    }

    /// Refuses work that was done on a snapshot, if the memory no longer has that snapshot's policy.
    pub(crate) fn check_policy_is_still(&self, policy: &Policy) -> Result<()> {
        if self.policy != *policy {
            return Err(invalid!("the memory's policy changed meanwhile; run the command again"));
        }
        Ok(())
    }

    /// Sets [`Policy::file`] in a memory that was read from this path. One that records no file
    /// takes the file beside it that has the policy's name.
    pub(super) fn find_policy_file(&mut self, memory: &Path) {
        let recorded = self.policy_file.take();
        let is_built_in = Policy::built_in(&self.policy.name).is_some();
        let relative = Path::new(recorded.as_ref().unwrap_or(&self.policy.name));
        // An absolute path could name a network share, and a memory must not choose a host.
        if is_built_in || relative.has_root() {
            return;
        }
        let Ok(memory) = fs::canonicalize(memory) else { return };
        let file = memory.with_file_name(relative);
        self.policy.file = fs::canonicalize(&file).ok().or(recorded.and(Some(file)));
    }

    /// The policy's file as a memory at this path records it. It is relative, so that a team can
    /// keep both in a repository, and is left out where it is the policy's name.
    pub(super) fn policy_file_from(&self, memory: &Path) -> Option<String> {
        let memory = fs::canonicalize(memory).or_else(|_| std::path::absolute(memory)).ok()?;
        let folder = fs::canonicalize(memory.parent()?).ok()?;
        let relative = pathdiff::diff_paths(self.policy.file.as_ref()?, folder)?;
        let parts = relative.iter().map(|part| part.to_str()).collect::<Option<Vec<_>>>()?;
        Some(parts.join("/")).filter(|path| relative.is_relative() && *path != self.policy.name)
    }
}
