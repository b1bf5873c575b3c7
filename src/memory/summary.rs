//! A memory in one line.

use std::fmt;

use super::Memory;
use crate::{Label, text::count};

/// Its counts, policy and embedder.
impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shots = self.shots().len();
        let guidelines = match (self.guidelines().len(), self.suspended_guidelines()) {
            (0, _) => String::new(),
            (all, 0) => format!(" and {}", count(all, "guideline")),
            (all, in_doubt) => format!(" and {} ({in_doubt} in doubt)", count(all, "guideline")),
        };
        let held_out = self.held_out_rows();
        let held_out =
            match (held_out.len(), held_out.iter().filter(|row| row.history.is_some()).count()) {
                (0, _) => String::new(),
                (all, labelled) => format!("; {all} held out ({labelled} labelled)"),
            };
        write!(
            f,
            "{} ({} unsafe, {} safe; {} explained){guidelines} from {}, {} policy, {} embedder{held_out}",
            count(shots, "shot"),
            self.count(Label::Unsafe),
            self.count(Label::Safe),
            shots - self.unexplained(),
            count(self.pool, "transcript"),
            self.policy().name,
            self.embedder.name,
        )
    }
}
