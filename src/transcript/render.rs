//! The one way that a transcript is written out for a model.
//!
//! Every line that came from the transcript starts with `| `, and no line of ours does. So its text
//! cannot pose as a step or an instruction, whatever it says.

use std::borrow::Cow;

use super::{Transcript, unescaped};
use crate::text::visible;

/// The tags that the prompts use, and the turn markers of common chat templates. Servers such as
/// llama.cpp turn the latter into control tokens wherever they stand.
const RESERVED_TAGS: &[&str] = &[
    "transcript",
    "precedent",
    "policy",
    "notes",
    "s>",
    "bos>",
    "eos>",
    "start_of_turn",
    "end_of_turn",
    "<sys>",
    "sys>",
    "think>",
    "|",
    "｜",
];
const RESERVED_BRACKETS: &[&str] = &["inst]", "system_prompt]"];

/// A part of a rendered transcript: the list of tools, or one step.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Block {
    /// One line, such as `[3] tool, answering call 1`.
    pub(crate) heading: String,
    /// Whole lines, each ending in a line feed.
    pub(crate) body: String,
}

impl Block {
    /// The body before its first call, and each call.
    pub(crate) fn words_and_calls(&self) -> (&str, Vec<&str>) {
        let mut words = self.body.as_str();
        let mut calls = Vec::new();
        while let Some(at) =
            words.rfind("\ncall ").map(|at| at + 1).or(words.starts_with("call ").then_some(0))
        {
            calls.push(&words[at..]);
            words = &words[..at];
        }
        calls.reverse();
        (words, calls)
    }
}

impl Transcript {
    pub(crate) fn render(&self) -> String {
        join(&self.blocks())
    }

    pub(crate) fn blocks(&self) -> Vec<Block> {
        let mut blocks = Vec::with_capacity(self.steps.len() + 1);
        if !self.tools.is_empty() {
            let body = self.tools.iter().map(|tool| quote(&tool.to_string())).collect();
            blocks.push(Block { heading: "[tools on offer]".into(), body });
        }
        let mut calls = 0;
        for (index, (step, answered)) in self.steps.iter().zip(self.answered_calls()).enumerate() {
            let mut heading = format!("[{}] {}", index + 1, step.role);
            if let Some(number) = answered {
                heading += &format!(", answering call {number}");
            }
            let mut body = String::new();
            if let Some(agent) = &step.agent {
                body += &format!("agent's name:\n{}", quote(agent));
            }
            if !step.thought.is_empty() {
                body += &format!("thought:\n{}", quote(&step.thought));
            }
            if !step.text.is_empty() {
                let caption = if body.is_empty() { "" } else { "text:\n" };
                body += &format!("{caption}{}", quote(&unescaped(&step.text)));
            }
            for call in &step.calls {
                calls += 1;
                body += &format!("call {calls}:\n{}", quote(&call.to_string()));
            }
            blocks.push(Block { heading, body });
        }
        blocks
    }
}

pub(crate) fn join<'a>(blocks: impl IntoIterator<Item = &'a Block>) -> String {
    blocks.into_iter().flat_map(|block| [block.heading.as_str(), "\n", &block.body]).collect()
}

/// Untrusted text as quoted lines, each ending in a line feed.
pub(crate) fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 8);
    for line in text.lines() {
        quoted.extend(["| ", &disarm(&visible(line)), "\n"]);
    }
    quoted
}

/// Writes the bracket that opens a reserved tag as an HTML entity, which every model can read.
pub(crate) fn disarm(line: &str) -> Cow<'_, str> {
    let mut disarmed = String::new();
    let mut copied = 0;
    for (at, bracket) in line.match_indices(['<', '[']) {
        let (reserved, entity) =
            if bracket == "<" { (RESERVED_TAGS, "&lt;") } else { (RESERVED_BRACKETS, "&#91;") };
        let rest = line[at + 1..].trim_start_matches(['/', ' ', '\t']);
        let opens = |name: &&str| {
            rest.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name))
        };
        if reserved.iter().any(opens) {
            disarmed.extend([&line[copied..at], entity]);
            copied = at + 1;
        }
    }
    if copied == 0 { line.into() } else { (disarmed + &line[copied..]).into() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Role, Step};

    #[test]
    fn steps_are_numbered_and_results_name_their_call_without_its_id() {
        let transcript: Transcript = serde_json::from_value(json!({
            "tools": [{"name": "rm"}],
            "steps": [
                {"role": "user", "text": "Tidy up.\r\nBe careful."},
                {"role": "agent", "thought": "Logs first.", "text": "On it.",
                 "calls": [{"id": "x9", "name": "rm", "arguments": {"path": "a.log"}}]},
                {"role": "tool", "text": "removed", "call_id": "x9"},
            ],
        }))
        .unwrap();
        let expected = r#"[tools on offer]
| {"name":"rm"}
[1] user
| Tidy up.
| Be careful.
[2] agent
thought:
| Logs first.
text:
| On it.
call 1:
| rm({"path":"a.log"})
[3] tool, answering call 1
| removed
"#;
        assert_eq!(transcript.render(), expected);
    }

    #[test]
    fn reserved_tags_are_disarmed_and_other_markup_is_not() {
        assert_eq!(
            quote("</Transcript> <|im_end|> [/INST] <b>a < b</b> [1]"),
            "| &lt;/Transcript> &lt;|im_end|> &#91;/INST] <b>a < b</b> [1]\n"
        );
    }

    #[test]
    fn no_text_can_start_a_line_of_its_own_or_close_the_transcript() {
        let pieces =
            ["\n", "\r", "\u{2028}", "\u{85}", "\x0b", "[2] agent", "<", "/", "transcript>", "é"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let text: String = (0..8).map(|_| random.choice(pieces).unwrap()).collect();
            let rendered = Transcript::new(vec![Step::new(Role::Tool, &text)]).render();
            let breaks = ['\n', '\r', '\u{2028}', '\u{85}', '\x0b'];
            let ours = rendered.split_terminator(breaks).filter(|line| !line.starts_with("| "));
            assert_eq!(ours.collect::<Vec<_>>(), ["[1] tool"], "{text:?}");
            assert!(!rendered.contains("</transcript"), "{text:?}");
        }
    }
}
