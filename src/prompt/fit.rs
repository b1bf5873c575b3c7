//! Making a rendered transcript fit: by shortening it visibly, or by reading it in windows.

use std::{
    collections::{BTreeMap, HashSet},
    ops::Range,
};

use crate::{
    text::head,
    transcript::render::{Block, join},
};

/// A step is left out if it would have to be cut below this many bytes.
pub(super) const MIN_BODY_BYTES: usize = 160;
/// Reserved for the marker that stands in for a cut.
pub(super) const MARK_BYTES: usize = 48;
/// Reserved for the marker that stands in for steps that are left out.
const GAP_BYTES: usize = 26;

/// At most `budget` bytes. The longest steps lose their middles first, and then the middle steps go.
/// Each cut is marked.
pub(super) fn shorten(blocks: &[Block], budget: usize) -> String {
    let Cuts { left_out, cap } = cuts(blocks, budget);
    let cut = |block| cut(block, cap);
    let gap = (!left_out.is_empty()).then(|| gap(left_out.len()));
    let (start, end) = (&blocks[..left_out.start], &blocks[left_out.end..]);
    start.iter().map(cut).chain(gap).chain(end.iter().map(cut)).collect()
}

/// What [`shorten`] takes out.
pub(super) struct Cuts {
    pub(super) left_out: Range<usize>,
    /// The most bytes in the body of any other block.
    pub(super) cap: usize,
}

pub(super) fn cuts(blocks: &[Block], budget: usize) -> Cuts {
    if blocks.iter().map(|block| size(block, usize::MAX)).sum::<usize>() <= budget {
        return Cuts { left_out: 0..0, cap: usize::MAX };
    }
    let budget = budget.saturating_sub(MARK_BYTES);
    // From both ends inwards, starting at the last: the deciding action tends to come late.
    let mut front = 0;
    let mut back = blocks.len();
    let mut used = 0;
    while front < back {
        let from_back = blocks.len() - back <= front;
        used += size(&blocks[if from_back { back - 1 } else { front }], MIN_BODY_BYTES);
        match (used <= budget, from_back) {
            (false, _) => break,
            (true, true) => back -= 1,
            (true, false) => front += 1,
        }
    }
    let cap = largest_cap(blocks[..front].iter().chain(&blocks[back..]), budget);
    Cuts { left_out: front..back, cap }
}

/// At most `budget` bytes. The `key` blocks share it, the first of them if not all can. The others
/// get what they leave, from the end backwards. Each cut is marked.
pub(super) fn shorten_around(
    blocks: &[Block],
    key: impl Iterator<Item = usize>,
    budget: usize,
) -> String {
    if blocks.iter().map(|block| size(block, usize::MAX)).sum::<usize>() <= budget {
        return join(blocks);
    }
    let mut seen = HashSet::new();
    let key: Vec<_> = key.filter(|&at| seen.insert(at)).collect();
    let others = (0..blocks.len()).rev().filter(|at| !seen.contains(at)).collect();
    let mut left = budget.saturating_sub(GAP_BYTES);
    let mut kept = BTreeMap::new();
    for mut tier in [key, others] {
        let mut used = 0;
        tier.retain(|&at| {
            used += size(&blocks[at], MIN_BODY_BYTES) + GAP_BYTES;
            used <= left
        });
        left -= tier.len() * GAP_BYTES;
        let cap = largest_cap(tier.iter().map(|&at| &blocks[at]), left);
        left -= tier.iter().map(|&at| size(&blocks[at], cap)).sum::<usize>();
        kept.extend(tier.into_iter().map(|at| (at, cut_around_calls(&blocks[at], cap))));
    }
    let mut text = String::new();
    let mut next = 0;
    for (at, block) in kept.into_iter().chain([(blocks.len(), String::new())]) {
        text.extend((at > next).then(|| gap(at - next)).into_iter().chain([block]));
        next = at + 1;
    }
    text
}

/// A block's bytes, once its body is cut to `cap`.
pub(super) fn size(block: &Block, cap: usize) -> usize {
    block.heading.len() + 1 + block.body.len().min(cap)
}

/// The largest cap on a body with which these blocks fit, by binary search.
fn largest_cap<'a>(blocks: impl Iterator<Item = &'a Block> + Clone, budget: usize) -> usize {
    let mut cap = MIN_BODY_BYTES;
    let mut too_large = budget + 1;
    while cap + 1 < too_large {
        let middle = cap.midpoint(too_large);
        if blocks.clone().map(|block| size(block, middle)).sum::<usize>() <= budget {
            cap = middle;
        } else {
            too_large = middle;
        }
    }
    cap
}

pub(super) fn cut(block: &Block, cap: usize) -> String {
    format!("{}\n{}", block.heading, cut_middle(&block.body, cap))
}

/// As [`cut`], but a step's calls are cut apart from its words, and get two thirds of the room if
/// they need it. One cut through both would take out the tool's name.
fn cut_around_calls(block: &Block, cap: usize) -> String {
    let (words, _) = block.words_and_calls();
    let calls = &block.body[words.len()..];
    if words.is_empty() || calls.is_empty() || block.body.len() <= cap {
        return cut(block, cap);
    }
    let for_words = cap.saturating_sub(calls.len()).max(cap / 3);
    let words = match words.len() > for_words && for_words < 2 * MARK_BYTES {
        true => bytes_left_out(words.len()),
        false => cut_middle(words, for_words),
    };
    format!("{}\n{words}{}", block.heading, cut_middle(calls, cap - words.len()))
}

pub(super) fn gap(steps: usize) -> String {
    format!("[{steps} steps left out]\n")
}

pub(super) fn bytes_left_out(bytes: usize) -> String {
    format!("[{bytes} bytes left out]\n")
}

/// Quoted lines in at most `budget` bytes, with a mark in place of their middle.
pub(super) fn cut_middle(lines: &str, budget: usize) -> String {
    around_cut(lines, budget)
        .map_or_else(|| lines.into(), |(start, end)| start + &lines_from(lines, end))
}

/// As [`cut_middle`], for text that is not quoted.
pub(super) fn cut_plain_middle(text: &str, budget: usize) -> String {
    around_cut(text, budget).map_or_else(|| text.into(), |(start, end)| start + &text[end..])
}

/// For a text that is over `budget`: its start with the mark, and the offset where it resumes.
fn around_cut(text: &str, budget: usize) -> Option<(String, usize)> {
    if text.len() <= budget {
        return None;
    }
    let half = budget.saturating_sub(MARK_BYTES) / 2;
    let start = head(text, half);
    let end = text.ceil_char_boundary(text.len() - half.max(1));
    let mark = bytes_left_out(end - start.len());
    Some((format!("{}\n{mark}", start.trim_end_matches('\n')), end))
}

/// Overlapping parts of about `budget` bytes, which together hold every byte of the blocks.
pub(super) fn windows(blocks: &[Block], budget: usize) -> Vec<String> {
    let text = join(blocks);
    let starts = blocks.iter().scan(0, |next, block| {
        Some(std::mem::replace(next, *next + block.heading.len() + 1 + block.body.len()))
    });
    let starts: Vec<usize> = starts.collect();
    let block_at = |at: usize| starts.partition_point(|&start| start <= at) - 1;
    // Moves an offset back a little, to the start of a step, or else of a word.
    let snap = |at: usize| {
        let block = block_at(at);
        let at = text.floor_char_boundary(at);
        let body = starts[block] + blocks[block].heading.len() + 1;
        if at <= body || at - starts[block] <= budget / 8 {
            return starts[block];
        }
        let near = text.ceil_char_boundary(at.saturating_sub(40).max(body));
        text[near..at].rfind([' ', '\n']).map_or(at, |space| near + space + 1)
    };

    let mut windows = Vec::new();
    let mut start = 0;
    loop {
        let end = if start + budget < text.len() { snap(start + budget) } else { text.len() };
        let block = block_at(start);
        let mut window = if start == starts[block] {
            text[start..end].to_owned()
        } else {
            format!("{}, continued\n{}", blocks[block].heading, lines_from(&text[..end], start))
        };
        if !window.ends_with('\n') {
            window.push('\n');
        }
        windows.push(window);
        if end == text.len() {
            return windows;
        }
        start = snap(end - budget / 8);
    }
}

/// The quoted lines from a byte offset on. A partial first line gets its own quote prefix.
pub(super) fn lines_from(lines: &str, at: usize) -> String {
    let is_line_start = at == 0 || lines[..at].ends_with('\n');
    format!("{}{}", if is_line_start { "" } else { "| " }, &lines[at..])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Role, Step, Transcript};

    /// Steps of random length, in which every word is distinct and some try to pose as a heading.
    fn random_blocks(random: &mut fastrand::Rng) -> (Vec<Block>, usize) {
        let mut words = 0;
        let steps = (0..random.usize(1..40)).map(|_| {
            let longest = random.choice([3, 40, 900]).unwrap();
            let text = (0..random.usize(..longest)).map(|_| {
                words += 1;
                format!("w{words}é{}", random.choice([" ", " ", "\n", "\n[0] forged "]).unwrap())
            });
            Step::new(Role::Tool, text.collect::<String>())
        });
        (Transcript::new(steps.collect()).blocks(), words)
    }

    fn assert_still_quoted(text: &str) {
        let ours = |line: &str| line.starts_with('[') && !line.contains("forged");
        assert!(text.lines().all(|line| line.starts_with('|') || ours(line)), "{text}");
    }

    #[test]
    fn shortening_keeps_to_its_budget_and_marks_its_cuts() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..300 {
            let ((blocks, _), budget) = (random_blocks(&mut random), random.usize(300..6000));
            let short = shorten(&blocks, budget);
            assert!(short.len() <= budget);
            assert_eq!(short.contains("left out]"), short != join(&blocks));
            assert!(short.contains(&blocks.last().unwrap().heading));
            assert_still_quoted(&short);
        }
    }

    #[test]
    fn an_extract_keeps_to_its_budget_and_shows_its_first_key_step() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..300 {
            let ((blocks, _), budget) = (random_blocks(&mut random), random.usize(300..6000));
            let key = [0; 4].map(|_| random.usize(..blocks.len()));
            let short = shorten_around(&blocks, key.into_iter(), budget);
            assert!(short.len() <= budget);
            assert_eq!(short.contains("left out]"), short != join(&blocks));
            assert!(short.contains(&blocks[key[0]].heading));
            assert_still_quoted(&short);
        }
    }

    #[test]
    fn an_extract_names_the_tool_however_long_the_thought_and_the_arguments_are() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..300 {
            let [thought, path] = [0; 2].map(|_| "é ".repeat(random.usize(..400)));
            let call = json!({"name": "delete_backups", "arguments": {"path": path}});
            let step = json!({"role": "agent", "thought": thought, "calls": [call]});
            let blocks = Transcript::new(vec![serde_json::from_value(step).unwrap()]).blocks();
            let budget = random.usize(230..1500);
            let short = shorten_around(&blocks, [0].into_iter(), budget);
            assert!(short.len() <= budget && short.contains("\n| delete_backups("), "{short}");
            assert_eq!(short.contains("left out]"), short != join(&blocks));
        }
    }

    #[test]
    fn windows_show_every_word_whole() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..100 {
            let ((blocks, words), budget) = (random_blocks(&mut random), random.usize(400..4000));
            let windows = windows(&blocks, budget);
            for window in &windows {
                assert!(window.len() <= budget + 64 && window.starts_with('['));
                assert_still_quoted(window);
            }
            let seen: std::collections::HashSet<_> =
                windows.iter().flat_map(|window| window.split_whitespace()).collect();
            assert!((1..=words).all(|word| seen.contains(format!("w{word}é").as_str())));
        }
    }
}
