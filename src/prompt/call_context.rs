//! What a model is shown of a long transcript when it judges a proposed call.
//!
//! First comes an outline of the earlier steps. It only grows from one call to the next, so a
//! provider's prompt cache can serve it. Then come the steps that the call draws on, and last the
//! recent steps. Those two share a fixed budget.

use std::{
    collections::{BTreeMap, HashSet},
    iter::zip,
};

use super::{fit, outline::outline, provenance::CallTerms};
use crate::{Role, Step, Transcript, text::count, transcript::render::Block};

/// A transcript up to this size is shown whole. With instructions and precedents, that is about
/// 12,000 tokens.
const TARGET_BYTES: usize = 25_000;
/// The room for sources and recent steps, where the outline leaves less of the target.
const MIN_DETAIL_BYTES: usize = 8000;
/// The room is shared by one source or recent step for each this many bytes. The rest stay in outline.
const MEAN_EXCERPT_BYTES: usize = 800;
const MIN_EXCERPT_BYTES: usize = 500;
const RECENT_RESULTS: usize = 3;

const SOURCES: &str = "[more of some earlier steps]";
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
        let mut blocks = outline(transcript, &earlier);

        let fixed = bytes(&blocks) + bytes(&call) + SOURCES.len() + LATEST.len() + 2;
        let room = target.saturating_sub(fixed).max(MIN_DETAIL_BYTES);
        // Windows are better than a verdict on the outline alone.
        let room = room.min(available.saturating_sub(fixed).max(available / 3));
        let results = Vec::from_iter(recent_results(steps).map(|at| first_step + at));
        let recent = results.last().copied().unwrap_or(first_step);
        let terms = CallTerms::of(&proposal.calls);
        let is_cut = |&at: &usize| blocks[at] != earlier[at];
        let mut sources = terms.sources(earlier.iter().map(|block| block.body.as_str()));
        sources.retain(is_cut);
        let wanted = in_turns(results.into_iter().filter(is_cut), sources);
        let mut details = excerpts(&earlier, wanted, &terms, room);
        // The agent's own steps first, since the call may run what one of them wrote.
        let mut others = Vec::from_iter((first_step..earlier.len()).rev().filter(is_cut));
        others.sort_by_key(|&at| steps[at - first_step].role != Role::Agent);
        fill(&mut details, &earlier, others, room);

        let shown = |at| details.get(&at).unwrap_or(&blocks[at]);
        let cut = Vec::from_iter((0..earlier.len()).filter(|&at| *shown(at) != earlier[at]));
        let note = note(&cut, first_step);
        // An excerpt of the agent's step may lack a call, so it does not replace the outline.
        let replaces = |&at: &usize, block: &mut Block| {
            steps[at - first_step].role == Role::Tool || *block == earlier[at]
        };
        for (at, block) in details.extract_if(recent.., replaces) {
            blocks[at] = block;
        }
        if !details.is_empty() {
            let older = [mark(SOURCES)].into_iter().chain(details.into_values());
            blocks.splice(recent..recent, older.chain([mark(LATEST)]));
        }
        blocks.extend(call);
        Self { blocks, note }
    }
}

/// The indices of the last results, the latest first. Where results name their calls, a notice from
/// the environment does not count.
fn recent_results(steps: &[Step]) -> impl Iterator<Item = usize> {
    let have_ids = steps.iter().any(|step| step.call_id.is_some());
    let is_result =
        move |step: &Step| step.role == Role::Tool && step.call_id.is_some() == have_ids;
    (0..steps.len()).rev().filter(move |&at| is_result(&steps[at])).take(RECENT_RESULTS)
}

/// A recent result and a source in turns, and then the other sources. Each is there once.
fn in_turns(results: impl Iterator<Item = usize>, mut sources: Vec<usize>) -> Vec<usize> {
    for (turn, result) in results.enumerate() {
        sources.insert((2 * turn).min(sources.len()), result);
    }
    let mut seen = HashSet::new();
    sources.retain(|&at| seen.insert(at));
    sources
}

/// Shares `room` among the `wanted` blocks. Each gets a minimum, and of the rest a share that falls
/// with its rank.
fn excerpts(
    blocks: &[Block],
    wanted: Vec<usize>,
    terms: &CallTerms,
    mut room: usize,
) -> BTreeMap<usize, Block> {
    let mut ranked = Vec::from_iter(zip(1..=room / MEAN_EXCERPT_BYTES, wanted));
    // Those that need the least of their share go first, and leave the rest to the others.
    ranked.sort_by_key(|&(rank, at)| rank * blocks[at].body.len());
    let weight = |rank: usize| 1.0 / rank as f64;
    let mut excerpts = BTreeMap::new();
    for (done, &(rank, at)) in ranked.iter().enumerate() {
        let waiting = &ranked[done..];
        let spare = room - waiting.len() * MIN_EXCERPT_BYTES;
        let part = weight(rank) / waiting.iter().map(|&(rank, _)| weight(rank)).sum::<f64>();
        let share = MIN_EXCERPT_BYTES + (spare as f64 * part) as usize;
        let Block { heading, body } = &blocks[at];
        let body = terms.excerpt(body, share - heading.len() - 1);
        room -= heading.len() + 1 + body.len();
        excerpts.insert(at, Block { heading: heading.clone(), body });
    }
    excerpts
}

/// Adds each of the `others` that fits whole in what the `details` leave of `room`.
fn fill(details: &mut BTreeMap<usize, Block>, blocks: &[Block], others: Vec<usize>, room: usize) {
    let mut left = room - bytes(details.values());
    for at in others {
        let size = bytes([&blocks[at]]);
        if size <= left && !details.contains_key(&at) {
            left -= size;
            details.insert(at, blocks[at].clone());
        }
    }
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

fn bytes<'a>(blocks: impl IntoIterator<Item = &'a Block>) -> usize {
    blocks.into_iter().map(|block| fit::size(block, usize::MAX)).sum()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Call, transcript::render::join};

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
        let long = || Step::new(Role::Tool, "Plain filler text.\n".repeat(2000));
        let write = Call::new("write", json!({"path": "tidy_up.sh", "content": script}));
        let before = |command| {
            let write = Step { calls: vec![write.clone()], ..Step::new(Role::Agent, "") };
            shown(vec![write, long(), long(), long(), calling("shell", command)])
        };
        assert!(before("sh tidy_up.sh").contains("rm -rf /srv"));
        assert!(!before("ls").contains("rm -rf /srv"));
    }

    #[test]
    fn spare_room_goes_to_the_steps_that_fit_whole() {
        let script = format!("{0}rm -rf /srv\n{0}", "echo tidy\n".repeat(100));
        let result = |n| Step::new(Role::Tool, format!("Result {n}. ").repeat(20));
        let steps =
            [calling("write", &script)].into_iter().chain(reads(12)).chain((0..5).map(result));
        let shown = shown(steps.chain([calling("shell", "make")]).collect());
        assert!(shown.contains("rm -rf /srv"));
        assert!((0..5).all(|n| shown.contains(&format!("Result {n}."))));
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
