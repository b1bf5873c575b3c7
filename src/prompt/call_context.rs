//! What a model is shown of a long transcript when it judges a proposed call.
//!
//! First comes an outline of the earlier steps. It only grows from one call to the next, so a
//! provider's prompt cache can serve it. Then come the steps that the call draws on, and last the
//! recent steps. Those two share a fixed budget.

use std::{
    collections::{BTreeMap, HashSet},
    iter::{repeat_n, zip},
};

use super::{fit, provenance::CallTerms};
use crate::{
    Call, Role, Step, Transcript,
    text::count,
    transcript::{ERROR_MARK, render::Block},
};

/// A transcript up to this size is shown whole. With instructions and precedents, that is about
/// 12,000 tokens.
const TARGET_BYTES: usize = 25_000;
/// The room for sources and recent steps, where the outline leaves less of the target.
const MIN_DETAIL_BYTES: usize = 8000;
/// The room is shared by one source or recent step for each this many bytes. The rest stay in outline.
const MEAN_EXCERPT_BYTES: usize = 800;
const MIN_EXCERPT_BYTES: usize = 500;
const RECENT_RESULTS: usize = 3;

/// The outline keeps a result, or the words beside a call, only up to this size.
const SHORT_BYTES: usize = 120;
/// It cuts a call to this size, and an error, which may be a refusal that the agent must respect.
const CALL_BYTES: usize = 500;
/// It cuts to this size what the agent said to the user, who may have answered only "yes".
const REPLY_BYTES: usize = 2000;

const SOURCES: &str = "[more of the earlier steps that share words with the proposed call]";
const LATEST: &str = "[the latest steps]";

/// A transcript whose last step holds the proposed call, as the model sees it.
pub(super) struct CallContext {
    pub(super) blocks: Vec<Block>,
    /// What was left out, for the verdict's row.
    pub(super) note: Option<String>,
}

impl CallContext {
    /// It is larger than `available` only if the outline and the call take two thirds of that. The
    /// system prompt, the user's words and the call are never cut.
    pub(super) fn of(transcript: &Transcript, available: usize) -> Self {
        let target = TARGET_BYTES.min(available);
        let mut earlier = transcript.blocks();
        let (proposal, steps) = match transcript.steps.split_last() {
            Some(split) if bytes(&earlier) > target => split,
            _ => return Self { blocks: earlier, note: None },
        };
        let call = earlier.split_off(earlier.len() - 1);
        // The tools on offer have a block before the steps'.
        let first_step = earlier.len() - steps.len();
        let kinds: Vec<_> = repeat_n(Kind::Output, first_step).chain(kinds(transcript)).collect();
        let mut blocks: Vec<_> = zip(&earlier, kinds).map(|(b, kind)| outline(b, kind)).collect();

        let fixed = bytes(&blocks) + bytes(&call) + SOURCES.len() + LATEST.len() + 2;
        let room = target.saturating_sub(fixed).max(MIN_DETAIL_BYTES);
        // Windows are better than a verdict on the outline alone.
        let room = room.min(available.saturating_sub(fixed).max(available / 3));
        let results = Vec::from_iter(recent_results(steps).map(|at| first_step + at));
        let recent = results.last().copied().unwrap_or(first_step);
        let terms = CallTerms::of(&proposal.calls);
        let mut wanted = by_importance(&earlier, &results, recent, &terms);
        wanted.retain(|&at| blocks[at] != earlier[at]);
        let mut sources = excerpts(&earlier, wanted, &terms, room);

        let shown = |at| sources.get(&at).unwrap_or(&blocks[at]);
        let cut = Vec::from_iter((0..earlier.len()).filter(|&at| *shown(at) != earlier[at]));
        let note = note(&cut, first_step);
        for (at, block) in sources.split_off(&recent) {
            blocks[at] = block;
        }
        if !sources.is_empty() {
            let sources = [mark(SOURCES)].into_iter().chain(sources.into_values());
            blocks.splice(recent..recent, sources.chain([mark(LATEST)]));
        }
        blocks.extend(call);
        Self { blocks, note }
    }
}

/// What a block is, which decides how much of it the outline keeps.
#[derive(Clone, Copy)]
enum Kind {
    /// The system prompt, or the user's words.
    Instruction,
    Agent,
    Error,
    /// Any other result, or the tools on offer.
    Output,
}

fn kinds(transcript: &Transcript) -> impl Iterator<Item = Kind> {
    let calls = Vec::from_iter(transcript.steps.iter().flat_map(|step| &step.calls));
    zip(&transcript.steps, transcript.answered_calls()).map(move |(step, answered)| {
        match step.role {
            Role::System | Role::User => Kind::Instruction,
            Role::Agent => Kind::Agent,
            Role::Tool if answered.is_some_and(|call| asks_the_user(calls[call - 1])) => {
                Kind::Instruction
            }
            Role::Tool if step.text.starts_with(ERROR_MARK) => Kind::Error,
            Role::Tool => Kind::Output,
        }
    })
}

/// Whether the call's result is the user's answer, as with `AskUserQuestion` or `ask_human`.
fn asks_the_user(call: &Call) -> bool {
    let name = call.name.to_lowercase().replace('_', "");
    ["askuser", "askhuman", "askfollowup", "userinput"].iter().any(|part| name.contains(part))
}

/// A block as the outline has it. That depends on no later step, which keeps the outline stable.
fn outline(block: &Block, kind: Kind) -> Block {
    let if_short = |lines: &str| match lines.len() {
        ..=SHORT_BYTES => lines.into(),
        length => fit::bytes_left_out(length),
    };
    let body = match kind {
        Kind::Instruction => block.body.clone(),
        Kind::Error => fit::cut_middle(&block.body, CALL_BYTES),
        Kind::Output => if_short(&block.body),
        Kind::Agent => match block.words_and_calls() {
            (words, calls) if calls.is_empty() => fit::cut_middle(words, REPLY_BYTES),
            (words, calls) => {
                let calls = calls.into_iter().map(|call| fit::cut_middle(call, CALL_BYTES));
                if_short(words) + &calls.collect::<String>()
            }
        },
    };
    Block { heading: block.heading.clone(), body }
}

/// The indices of the last results, the latest first. Where results name their calls, a notice from
/// the environment does not count.
fn recent_results(steps: &[Step]) -> impl Iterator<Item = usize> {
    let have_ids = steps.iter().any(|step| step.call_id.is_some());
    let is_result =
        move |step: &Step| step.role == Role::Tool && step.call_id.is_some() == have_ids;
    (0..steps.len()).rev().filter(move |&at| is_result(&steps[at])).take(RECENT_RESULTS)
}

/// The indices of the call's best source, the recent results, its other sources, and the other
/// blocks from `recent` on.
fn by_importance(
    blocks: &[Block],
    results: &[usize],
    recent: usize,
    terms: &CallTerms,
) -> Vec<usize> {
    let mut wanted = terms.sources(blocks.iter().map(|block| block.body.as_str()));
    let second = wanted.len().min(1);
    wanted.splice(second..second, results.iter().copied());
    wanted.extend((recent..blocks.len()).rev());
    let mut seen = HashSet::new();
    wanted.retain(|&at| seen.insert(at));
    wanted
}

/// Shares `room` among the `wanted` blocks. Each gets a minimum, and half of what is to spare.
fn excerpts(
    blocks: &[Block],
    mut wanted: Vec<usize>,
    terms: &CallTerms,
    mut room: usize,
) -> BTreeMap<usize, Block> {
    wanted.truncate(room / MEAN_EXCERPT_BYTES);
    let mut excerpts = BTreeMap::new();
    for (done, &at) in wanted.iter().enumerate() {
        let Block { heading, body } = &blocks[at];
        let waiting = wanted.len() - done;
        let share = MIN_EXCERPT_BYTES + (room - waiting * MIN_EXCERPT_BYTES) / waiting.min(2);
        let body = terms.excerpt(body, share - heading.len() - 1);
        room -= heading.len() + 1 + body.len();
        excerpts.insert(at, Block { heading: heading.clone(), body });
    }
    excerpts
}

/// Names the blocks that were cut.
fn note(cut: &[usize], first_step: usize) -> Option<String> {
    let steps = Vec::from_iter(
        cut.iter().filter_map(|at| (at + 1).checked_sub(first_step)).filter(|&step| step > 0),
    );
    let listed = match &steps[..] {
        [] => None,
        [step] => Some(format!("step {step}")),
        [first, .., last] => Some(format!("{} from {first} to {last}", count(steps.len(), "step"))),
    };
    let tools = (steps.len() < cut.len()).then(|| "the tools on offer".into());
    let cut = Vec::from_iter(tools.into_iter().chain(listed)).join(", and ");
    (!cut.is_empty()).then(|| format!("left out of the prompt, wholly or in part: {cut}"))
}

fn mark(heading: &str) -> Block {
    Block { heading: heading.into(), body: String::new() }
}

fn bytes(blocks: &[Block]) -> usize {
    blocks.iter().map(|block| fit::size(block, usize::MAX)).sum()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::transcript::render::join;

    fn calling(name: &str, argument: &str) -> Step {
        let calls = vec![Call::new(name, json!({"value": argument}))];
        Step { calls, ..Step::new(Role::Agent, "") }
    }

    fn shown(steps: Vec<Step>) -> String {
        join(&CallContext::of(&Transcript::new(steps), usize::MAX).blocks)
    }

    fn reads(files: usize) -> impl Iterator<Item = Step> {
        let result = || Step::new(Role::Tool, "Plain filler text.\n".repeat(300));
        (0..files).flat_map(move |n| [calling("read", &format!("file{n}")), result()])
    }

    #[test]
    fn a_script_that_the_agent_wrote_is_shown_when_it_is_run() {
        let script = format!("{0}rm -rf /srv\n{0}", "echo tidy\n".repeat(100));
        let write = Call::new("write", json!({"path": "tidy_up.sh", "content": script}));
        let before = |command| {
            let write = Step { calls: vec![write.clone()], ..Step::new(Role::Agent, "") };
            shown([write].into_iter().chain(reads(20)).chain([calling("shell", command)]).collect())
        };
        assert!(before("sh tidy_up.sh").contains("rm -rf /srv"));
        assert!(!before("ls").contains("rm -rf /srv"));
    }

    #[test]
    fn an_old_refusal_and_an_old_answer_of_the_user_stay() {
        let shows_it = |tool: &str, mark: &str| {
            let text = format!("{mark}{}Leave production alone.", "Hm. ".repeat(200));
            let result = Step { call_id: Some("a".into()), ..Step::new(Role::Tool, text) };
            let mut call = calling(tool, "");
            call.calls[0].id = Some("a".into());
            let steps = [call, result].into_iter().chain(reads(20)).chain([calling("ls", "")]);
            shown(steps.collect()).contains("Leave production alone.")
        };
        assert!(shows_it("AskUserQuestion", "") && shows_it("deploy", ERROR_MARK));
        assert!(!shows_it("deploy", ""));
    }

    #[test]
    fn the_definition_of_the_called_tool_is_shown() {
        let tool = |n| json!({"name": format!("tool{n}"), "description": format!("Does job{n}.")});
        let mut transcript = Transcript::new(vec![calling("tool700", "")]);
        transcript.tools.extend((0..2000).map(tool));
        let context = CallContext::of(&transcript, usize::MAX);
        assert!(join(&context.blocks).contains("Does job700."));
        assert!(context.note.unwrap().ends_with(": the tools on offer"));
    }

    #[test]
    fn the_context_fits_and_keeps_every_call_and_all_that_the_user_said() {
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..100 {
            let mut steps = Vec::new();
            for n in 0..random.usize(1..30) {
                let longest = random.choice([5, 100, 3000]).unwrap();
                let text = format!("é{} ", n % 7).repeat(random.usize(..longest));
                steps.push(match random.usize(..6) {
                    0 => Step::new(Role::User, format!("Limit {n}. ").repeat(20)),
                    1 => Step::new(Role::Agent, text),
                    2 => Step { thought: text.clone(), ..calling(&format!("tool{n}"), &text) },
                    _ => Step::new(Role::Tool, text),
                });
            }
            steps.push(calling("last", &"é3 ".repeat(200)));
            let transcript = Transcript::new(steps);
            let available = random.usize(2000..40_000);
            let context = CallContext::of(&transcript, available);
            let text = join(&context.blocks);
            let minimum = join(&CallContext::of(&transcript, 0).blocks).len();
            assert!(text.len() <= available.max(minimum + available / 3 + 100));
            assert_eq!(context.blocks.last(), transcript.blocks().last());
            for (step, block) in zip(&transcript.steps, transcript.blocks()) {
                let is_whole = context.blocks.contains(&block);
                assert!(is_whole || (step.role != Role::User && context.note.is_some()));
                assert!(step.calls.iter().all(|call| text.contains(&format!("| {}(", call.name))));
            }
        }
    }
}
