//! Making a study: what is rated, and what a rater is shown of it.

use std::collections::{HashMap, HashSet};

use super::{FORMAT_VERSION, ITEM, Item, Key, SCALES, Task};
use crate::{
    Memory, Policy, Record, Result, Transcript, Verdict,
    curate::lot,
    digest::digest,
    error::invalid,
    input::table,
    labels::sheet::cell,
    text::{count, excerpt},
};

const LABELLING_GUIDE: &str = include_str!("labelling.md");
const RATING_GUIDE: &str = include_str!("rating.md");

pub(crate) struct Study {
    pub(crate) key: Key,
    /// The instructions for raters.
    pub(crate) guide: String,
    /// For each item, the texts that a rater reads.
    pub(crate) shown: Vec<Vec<String>>,
}

/// The reasoning in one run or memory.
pub(crate) struct Source {
    name: String,
    is_run: bool,
    /// By the transcript's hash: the record's id, and the reasoning.
    reasoning: HashMap<String, (String, String)>,
    transcripts: HashMap<String, Transcript>,
}

impl Source {
    /// Rows that repeat a shot are left out: their reasoning is the memory's, and not the judge's.
    pub(crate) fn run(name: String, verdicts: Vec<Verdict>) -> Self {
        let judged = verdicts.into_iter().filter(|row| row.decision().is_some() && !row.in_memory);
        let rows = judged.filter_map(|row| Some((row.hash?, (row.id, written(row.reasoning)?))));
        // Reversed, so that the first of several copies is kept.
        Self { name, is_run: true, reasoning: rows.rev().collect(), transcripts: HashMap::new() }
    }

    pub(crate) fn memory(name: String, memory: &Memory) -> Self {
        let (mut reasoning, mut transcripts) = (HashMap::new(), HashMap::new());
        for shot in memory.shots() {
            let Some(text) = written(shot.reasoning.clone()) else { continue };
            reasoning.insert(shot.transcript.hash(), (shot.id.clone(), text));
            transcripts.insert(shot.transcript.hash(), shot.transcript.clone());
        }
        Self { name, is_run: false, reasoning, transcripts }
    }
}

fn written(reasoning: Option<String>) -> Option<String> {
    reasoning.filter(|text| !text.trim().is_empty())
}

impl Study {
    /// Distinct records to label, or a seeded sample of `limit`.
    pub(crate) fn of_labels(records: &[&Record], policy: &Policy, limit: usize, seed: u64) -> Self {
        let mut records: Vec<_> = records.iter().map(|r| (r.transcript.hash(), r)).collect();
        records.sort_by_cached_key(|(hash, _)| lot(seed, hash));
        let items = records.into_iter().take(limit).map(|(hash, record)| {
            let (id, label) = (record.id.clone(), record.label);
            let item = Item { code: String::new(), id, hash, label, run: String::new() };
            (item, vec![record.transcript.render()])
        });
        let guide = format!("{LABELLING_GUIDE}\n{}\n", policy.text);
        Self::new(Task::Labels, guide, items.collect(), seed)
    }

    /// The reasoning on at most `limit` transcripts from each source. Runs are rated on the same
    /// transcripts, which `records` must hold, so that their means can be compared.
    pub(crate) fn of_reasoning(
        sources: &[Source],
        records: &[Record],
        limit: usize,
        seed: u64,
    ) -> Result<Self> {
        if let Some(source) = sources.iter().find(|source| source.reasoning.is_empty()) {
            return Err(invalid!("{} holds no reasoning; only a --model writes any", source.name));
        }
        let known: HashMap<_, _> =
            records.iter().map(|r| (r.transcript.hash(), &r.transcript)).collect();
        let runs = || sources.iter().filter(|source| source.is_run);
        let mut items = Vec::new();
        for source in sources {
            let is_shared = |hash: &String| runs().all(|run| run.reasoning.contains_key(hash));
            let mut rated: Vec<_> = source
                .reasoning
                .iter()
                .filter(|(hash, _)| !source.is_run || is_shared(hash))
                .collect();
            if rated.is_empty() {
                return Err(invalid!("the runs have reasoning on no transcript in common"));
            }
            rated.sort_by_cached_key(|(hash, _)| lot(seed, hash));
            let mut missing = Vec::new();
            for (hash, (id, reasoning)) in rated.into_iter().take(limit) {
                let Some(transcript) = source.transcripts.get(hash).or(known.get(hash).copied())
                else {
                    missing.push(id.as_str());
                    continue;
                };
                let (id, hash, run) = (id.clone(), hash.clone(), source.name.clone());
                let item = Item { code: String::new(), id, hash, label: None, run };
                items.push((item, vec![reasoning.clone(), transcript.render()]));
            }
            if !missing.is_empty() {
                return Err(invalid!(
                    "raters need {} of {} that no --input holds: {}",
                    count(missing.len(), "transcript"),
                    source.name,
                    excerpt(&missing.join(", "), 120)
                ));
            }
        }
        Ok(Self::new(Task::Reasoning, RATING_GUIDE.into(), items, seed))
    }

    fn new(task: Task, guide: String, items: Vec<(Item, Vec<String>)>, seed: u64) -> Self {
        let (mut items, shown): (Vec<Item>, Vec<Vec<String>>) = items.into_iter().unzip();
        // Codes depend on the whole study, so a sheet fits no key that would misread it.
        let identities = items.iter().flat_map(|item| [&item.run, &item.hash]);
        let study = digest(identities.chain(shown.iter().flatten()));
        let mut taken = HashSet::new();
        let codes = (0_u64..).map(|n| format!("i{}", &lot(seed, &format!("{study} {n}"))[..10]));
        for (item, code) in items.iter_mut().zip(codes.filter(|code| taken.insert(code.clone()))) {
            item.code = code;
        }
        Self { key: Key { version: FORMAT_VERSION, task, seed, items }, guide, shown }
    }

    /// One rater's CSV sheet. Each has an order of its own, so that fatigue favours no item.
    pub(crate) fn sheet(&self, rater: usize) -> csv::Result<Vec<u8>> {
        let (to_fill, to_read): (&[_], &[_]) = match self.key.task {
            Task::Labels => (&["label"], &["transcript"]),
            Task::Reasoning => (&SCALES, &["reasoning", "transcript"]),
        };
        let mut rows: Vec<_> = self.key.items.iter().zip(&self.shown).collect();
        rows.sort_by_cached_key(|(item, _)| lot(rater as u64, &item.code));
        let rows = rows.into_iter().map(|(item, shown)| {
            let blanks = to_fill.iter().map(|_| String::new());
            [item.code.clone()].into_iter().chain(blanks).chain(shown.iter().map(|text| cell(text)))
        });
        table::write(&[&[ITEM], to_fill, to_read].concat(), rows)
    }
}
