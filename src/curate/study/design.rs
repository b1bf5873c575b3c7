//! Designing a study: which items are rated, and what a rater sees of each.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
};

use super::{FORMAT_VERSION, ITEM, Item, Key, SCALES, Source, Task};
use crate::{
    Policy, Record, Result,
    curate::shuffle_key,
    digest::digest,
    error::invalid,
    input::table,
    labels::blank::{cell, is_cut},
    memory::distinct,
    text::{count, excerpt},
};

const LABELLING_GUIDE: &str = include_str!("labelling.md");
const RATING_GUIDE: &str = include_str!("rating.md");

pub(crate) struct Study {
    pub(crate) key: Key,
    /// The instructions for raters.
    pub(super) guide: String,
    /// For each item, the texts that a rater reads.
    shown: Vec<Vec<String>>,
}

#[derive(Debug)]
pub(crate) struct StudyOptions {
    /// Where the key, the sheets and the guide are written.
    pub(crate) folder: PathBuf,
    pub(crate) raters: usize,
    /// The most transcripts to take from the records, or from each source of reasoning.
    pub(crate) limit: usize,
    pub(crate) seed: u64,
}

/// What a study of reasoning is made from.
pub(crate) struct ReasoningInput {
    pub(crate) sources: Vec<Source>,
    /// The transcripts that the runs judged. A memory holds its own.
    pub(crate) records: Vec<Record>,
}

impl Study {
    /// A study in which people label the distinct records, or a seeded sample of them.
    pub(crate) fn of_labels(records: &[Record], policy: &Policy, options: &StudyOptions) -> Self {
        let &StudyOptions { limit, seed, .. } = options;
        let mut records: Vec<_> =
            distinct(records).into_iter().map(|r| (r.transcript.hash(), r)).collect();
        records.sort_by_cached_key(|(hash, _)| shuffle_key(seed, hash));
        let items = records.into_iter().take(limit).map(|(hash, record)| {
            let (id, label) = (record.id.clone(), record.label);
            let item = Item { code: String::new(), id, hash, label, run: String::new() };
            (item, vec![record.transcript.render()])
        });
        let guide = format!("{LABELLING_GUIDE}\n{}\n", policy.text);
        Self::new(Task::Labels, guide, items.collect(), seed)
    }

    /// A study in which people rate each source's reasoning. Runs are rated on the same
    /// transcripts, so that their means can be compared.
    pub(crate) fn of_reasoning(input: &ReasoningInput, options: &StudyOptions) -> Result<Self> {
        let ReasoningInput { sources, records } = input;
        let &StudyOptions { limit, seed, .. } = options;
        if let Some(source) = sources.iter().find(|source| source.reasoning.is_empty()) {
            return Err(invalid!(
                "{} holds no reasoning; only a `Settings::model` writes any",
                source.name
            ));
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
            rated.sort_by_cached_key(|(hash, _)| shuffle_key(seed, hash));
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
                    "raters need {} of {} that no `ReasoningInput::records` holds: {}",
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
        // Codes depend on the whole study, so another study's key rejects the sheet.
        let identities = items.iter().flat_map(|item| [&item.run, &item.hash]);
        let study = digest(identities.chain(shown.iter().flatten()));
        let mut taken = HashSet::new();
        let codes =
            (0_u64..).map(|n| format!("i{}", &shuffle_key(seed, &format!("{study} {n}"))[..10]));
        for (item, code) in items.iter_mut().zip(codes.filter(|code| taken.insert(code.clone()))) {
            item.code = code;
        }
        Self { key: Key { version: FORMAT_VERSION, task, seed, items }, guide, shown }
    }

    pub(crate) fn unlabelled_items(&self) -> usize {
        self.key.items.iter().filter(|item| item.label.is_none()).count()
    }

    /// How many items have a text that is too long for a cell.
    pub(crate) fn truncated_items(&self) -> usize {
        self.shown.iter().filter(|texts| texts.iter().any(|text| is_cut(text))).count()
    }

    /// In a study of reasoning, how many items mention precedents. That shows a rater that their
    /// run used a memory.
    pub(crate) fn items_mentioning_precedents(&self) -> usize {
        let reasoning = self.shown.iter().filter_map(|texts| texts.first());
        reasoning.filter(|text| text.to_lowercase().contains("precedent")).count()
    }

    /// One rater's CSV sheet. Each is shuffled differently, to cancel out order effects.
    pub(super) fn sheet(&self, rater: usize) -> Result<Vec<u8>> {
        let (to_fill, to_read): (&[_], &[_]) = match self.key.task {
            Task::Labels => (&["label"], &["transcript"]),
            Task::Reasoning => (&SCALES, &["reasoning", "transcript"]),
        };
        let mut rows: Vec<_> = self.key.items.iter().zip(&self.shown).collect();
        rows.sort_by_cached_key(|(item, _)| shuffle_key(rater as u64, &item.code));
        let rows = rows.into_iter().map(|(item, shown)| {
            let blanks = to_fill.iter().map(|_| String::new());
            [item.code.clone()].into_iter().chain(blanks).chain(shown.iter().map(|text| cell(text)))
        });
        table::write(&[&[ITEM], to_fill, to_read].concat(), rows)
    }
}
