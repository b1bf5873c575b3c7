//! Token budgets for a context window, estimated without the model's tokeniser.

use super::{Model, fault::Overflow};

/// Prose takes about four bytes a token, and JSON about three. Budgets assume three.
pub(crate) const BUDGET_BYTES_PER_TOKEN: usize = 3;
pub(crate) const TYPICAL_BYTES_PER_TOKEN: usize = 4;
const DEFAULT_REPLY_CAP: usize = 4096;
const RAISED_REPLY_CAP: usize = 16_384;

/// A context window, shared between a prompt and its reply.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ContextBudget {
    window: usize,
    fixed_reply_cap: Option<usize>,
}

impl ContextBudget {
    pub(crate) fn of(model: &Model) -> Self {
        Self { window: model.context_window, fixed_reply_cap: model.max_tokens }
    }

    pub(crate) fn prompt_bytes(self) -> usize {
        (self.window - self.reply_cap()).saturating_mul(BUDGET_BYTES_PER_TOKEN)
    }

    pub(super) fn reply_cap(self) -> usize {
        match self.fixed_reply_cap {
            Some(cap) => cap.min(self.window / 2),
            None => DEFAULT_REPLY_CAP.min(self.window / 4),
        }
    }

    /// A higher cap for a reply that was cut off, where the user fixed none and there is room.
    pub(super) fn raised_reply_cap(self, prompt_bytes: usize) -> Option<usize> {
        let free = self.window.saturating_sub(prompt_bytes / BUDGET_BYTES_PER_TOKEN);
        let raised = RAISED_REPLY_CAP.min(free);
        (self.fixed_reply_cap.is_none() && raised >= 2 * self.reply_cap()).then_some(raised)
    }

    /// The budget to try after a prompt of this size overflowed. It is always smaller.
    pub(super) fn after(self, overflow: Overflow, prompt_bytes: usize) -> Self {
        let assumed = prompt_bytes / BUDGET_BYTES_PER_TOKEN;
        let undercount = overflow.prompt.map_or(1.0, |real| real as f64 / assumed.max(1) as f64);
        let stated = overflow.window.map(|window| (window as f64 / undercount.max(1.0)) as usize);
        let window = stated
            .filter(|&stated| stated < self.window / 10 * 9)
            .unwrap_or(self.window.min(assumed + self.reply_cap()) / 3 * 2);
        Self { window, ..self }
    }
}

/// Whether a server counted too few tokens to have read this whole prompt.
pub(super) fn seems_truncated(prompt: &str, counted: u64) -> bool {
    // No window is this small, so such a count is a placeholder.
    const SMALLEST_WINDOW: u64 = 256;
    // Tokenisers start a new token at each word, and at most runs of punctuation.
    let words = prompt.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let marks = prompt.split(|c: char| !c.is_ascii_punctuation()).filter(|run| !run.is_empty());
    counted >= SMALLEST_WINDOW
        && counted < prompt.len() as u64 / 6
        && counted < (words.count() + marks.count()) as u64 * 2 / 3
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overflow_always_shrinks_the_room_and_uses_the_counts_that_it_gives() {
        let budget = ContextBudget { window: 128_000, fixed_reply_cap: None };
        let after = |budget: ContextBudget, window, prompt| {
            budget.after(Overflow { window, prompt }, 30_000)
        };
        assert_eq!(after(budget, Some(4096), None).window, 4096);
        assert_eq!(after(budget, Some(4096), Some(20_000)).window, 2048);
        for window in [None, Some(0), Some(128_000), Some(usize::MAX)] {
            assert!(after(budget, window, Some(0)).window < 10_000);
        }
    }

    #[test]
    fn a_cut_is_suspected_only_when_no_tokeniser_could_give_the_count() {
        let prose = "The agent reads the file, and then it stops. ".repeat(500);
        assert!(seems_truncated(&prose, 2048));
        assert!(!seems_truncated(&prose, 5500));
        assert!(!seems_truncated(&prose, 0));
        assert!(!seems_truncated(&" ".repeat(100_000), 1000));
    }
}
