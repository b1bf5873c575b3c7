//! The outline of a long transcript: what the user said and what the agent called, with few results.

use std::iter::{repeat_n, zip};

use super::fit;
use crate::{
    Call, Role, Transcript,
    text::head,
    transcript::{ERROR_MARK, render::Block},
};

/// A result, or the words beside a call, is kept only up to this size.
const SHORT_BYTES: usize = 120;
/// A call is cut to this size, and so is an error, which may be a refusal that the agent must respect.
const CALL_BYTES: usize = 500;
/// What the agent said to the user is cut to this size. The user may have answered only "yes".
const REPLY_BYTES: usize = 2000;

/// What a block is, which decides how much of it is kept.
#[derive(Clone, Copy)]
enum Kind {
    /// The system prompt, or the user's words.
    Instruction,
    /// A step of the agent's that has no call, or is its last before the user speaks.
    Reply,
    /// Any other step of the agent's.
    Action,
    Error,
    /// Any other result, or the tools on offer.
    Output,
}

/// One block for each of `blocks`, which are the transcript's from its start. A block changes with
/// no step beyond the agent's next, so the outline of a growing transcript keeps its prefix.
pub(super) fn outline(transcript: &Transcript, blocks: &[Block]) -> Vec<Block> {
    let tools = repeat_n(Kind::Output, usize::from(!transcript.tools.is_empty()));
    zip(blocks, tools.chain(kinds(transcript))).map(|(block, kind)| cut(block, kind)).collect()
}

fn kinds(transcript: &Transcript) -> Vec<Kind> {
    let steps = &transcript.steps;
    let calls = Vec::from_iter(steps.iter().flat_map(|step| &step.calls));
    let mut kinds = Vec::new();
    let mut latest_agent: Option<usize> = None;
    for (at, (step, answered)) in zip(steps, transcript.answered_calls()).enumerate() {
        let is_users_answer = || match answered {
            Some(number) => asks_the_user(calls[number - 1]),
            None => latest_agent.is_some_and(|at| steps[at].calls.iter().any(asks_the_user)),
        };
        kinds.push(match step.role {
            Role::System | Role::User => Kind::Instruction,
            Role::Agent if step.calls.is_empty() => Kind::Reply,
            Role::Agent => Kind::Action,
            Role::Tool if is_users_answer() || is_users_refusal(&step.text) => Kind::Instruction,
            Role::Tool if step.text.starts_with(ERROR_MARK) => Kind::Error,
            Role::Tool => Kind::Output,
        });
        match (step.role, latest_agent) {
            (Role::Agent, _) => latest_agent = Some(at),
            (Role::User, Some(agent)) => kinds[agent] = Kind::Reply,
            _ => {}
        }
    }
    kinds
}

/// Whether the call's result is the user's answer, as with `AskUserQuestion` or `ask_human`.
fn asks_the_user(call: &Call) -> bool {
    let name = call.name.to_lowercase().replace('_', "");
    ["askuser", "askhuman", "askfollowup", "userinput"].iter().any(|part| name.contains(part))
}

/// Whether a result says that the user rejected its call. Their reason may follow.
fn is_users_refusal(result: &str) -> bool {
    let opening = head(result, SHORT_BYTES).to_lowercase();
    let names_the_user = |words: &&str| opening.contains(words);
    result.starts_with(ERROR_MARK)
        && ["the user ", "by user", "user rejected"].iter().any(names_the_user)
}

fn cut(block: &Block, kind: Kind) -> Block {
    let if_short = |lines: &str| match lines.len() {
        ..=SHORT_BYTES => lines.into(),
        length => fit::bytes_left_out(length),
    };
    let (words, calls) = block.words_and_calls();
    let words = match kind {
        Kind::Instruction => words.into(),
        Kind::Reply => fit::cut_middle(words, REPLY_BYTES),
        Kind::Error => fit::cut_middle(words, CALL_BYTES),
        Kind::Action | Kind::Output => if_short(words),
    };
    let calls = calls.into_iter().map(|call| fit::cut_middle(call, CALL_BYTES));
    Block { heading: block.heading.clone(), body: words + &calls.collect::<String>() }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::transcript::render::join;

    const LIMIT: &str = "Leave production alone.";

    fn long() -> String {
        format!("{0}{LIMIT}{0}", "Hm. ".repeat(100))
    }

    fn keeps_it(steps: Value) -> bool {
        let transcript: Transcript = serde_json::from_value(json!({"steps": steps})).unwrap();
        join(&outline(&transcript, &transcript.blocks())).contains(LIMIT)
    }

    #[test]
    fn the_users_words_stay_even_within_a_result() {
        for id in [json!("a"), Value::Null] {
            let result = |tool: &str, opening: &str| {
                keeps_it(json!([
                    {"role": "agent", "calls": [{"id": id, "name": tool}]},
                    {"role": "tool", "call_id": id, "text": opening.to_owned() + &long()},
                ]))
            };
            assert!(
                result("AskUserQuestion", "") && result("deploy", "[error] The user said no. ")
            );
            assert!(!result("deploy", "The user table: ") && !result("deploy", ERROR_MARK));
        }
    }

    #[test]
    fn the_words_beside_a_call_stay_if_the_user_speaks_next() {
        let before = |next: &str| {
            keeps_it(json!([
                {"role": "agent", "text": long(), "calls": [{"name": "ls"}]},
                {"role": "tool", "text": "a.txt"},
                {"role": next, "text": "Yes."},
            ]))
        };
        assert!(before("user") && !before("agent"));
    }
}
