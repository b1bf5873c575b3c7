//! Which labelled records may become shots, and a memory of those that are chosen.

use std::collections::{BTreeMap, BTreeSet, HashMap, hash_map::Entry};

use rayon::prelude::*;

use super::{
    BuildOptions, FORMAT_VERSION, Memory, Pool, ReviewThresholds, Selection, Shot,
    review_sample::ReviewSample,
};
use crate::{
    Label, Origin, Record, Result, RunContext, Warning,
    embed::Encoder,
    error::invalid,
    transcript::{Purpose, agent_in},
};

/// This many labels are few, however small the input is.
const FEW_LABELS: usize = 72;
/// Up to this many are few where they cover at most half of the input.
const FEW_LABELS_AMONG_MANY: usize = 500;

impl Memory {
    /// A memory of the `chosen` candidates, whose shots have no reasoning yet.
    pub(crate) async fn of_chosen(
        context: &RunContext,
        candidates: &Candidates<'_>,
        mut pool: Pool<'_>,
        chosen: &[usize],
        options: &BuildOptions,
    ) -> Result<Self> {
        let Candidates { records, takes_all, held_out, .. } = candidates;
        // Clustering has tagged every candidate. Otherwise only the shots need tags.
        if *takes_all || !options.selection.reads_vectors() {
            pool.tag(chosen).await?;
        }
        if options.selection != Selection::Dbscan
            && options.shots.is_some_and(|asked| asked > chosen.len())
        {
            context.warn(Warning::TooFewLabels { available: chosen.len() });
        }

        let stated = Some(Origin::from(options.label_origin.clone()))
            .filter(|origin| *origin != Origin::INPUT);
        let shot = |&index: &usize| {
            let record = records[index];
            let mut given = record.given_label()?;
            given.origin = stated.clone().unwrap_or(given.origin);
            Some(Shot {
                tags: pool.tags[index].clone(),
                ..Shot::new(record.id.clone(), record.transcript.clone(), given)
            })
        };
        let mut memory = Self {
            shots: chosen.iter().filter_map(shot).collect(),
            ..Self::empty(options, records, &pool.encoder)
        };
        memory.add(held_out);
        let size = ReviewSample::DEFAULT_SIZE;
        let sample = ReviewSample::of(context, pool.encoder, options.views, pool.transcripts, size);
        let sample = sample.await?;
        if !context.is_dry_run() {
            memory.review = sample.thresholds(context, &memory).await?;
        }
        Ok(memory)
    }

    /// A memory with no shots yet, for this pool.
    pub(super) fn empty(options: &BuildOptions, pool: &[&Record], encoder: &Encoder) -> Self {
        let agents = pool.iter().filter_map(|record| agent_in(&record.meta));
        Self {
            version: FORMAT_VERSION,
            policy: options.policy.clone(),
            policy_file: None,
            pipeline: options.pipeline,
            guidelines: Vec::new(),
            pool: pool.len(),
            agents: agents.map(Into::into).collect(),
            views: options.views,
            retrieval: options.retrieval,
            review: ReviewThresholds::of(&[]),
            shots: Vec::new(),
            held_out: BTreeSet::new(),
            held_out_labels: BTreeMap::new(),
            trial_risks: None,
            embedder: encoder.recipe.clone(),
        }
    }

    pub(crate) fn warn_about_labels(&self, context: &RunContext, records: &[Record]) {
        if let Some(label) = self.only_label() {
            context.warn(Warning::OneClass { label });
        }
        let shots: HashMap<_, _> =
            self.shots.iter().map(|shot| (shot.transcript.hash(), shot)).collect();
        let conflict = |record: &Record| {
            let label = record.label?;
            let shot = shots.get(&record.transcript.hash())?;
            (shot.label != label).then(|| Warning::ConflictingCopy {
                shot: shot.id.clone(),
                label: shot.label,
                copy: record.id.clone(),
            })
        };
        let conflicts: Vec<_> = records.par_iter().filter_map(conflict).collect();
        conflicts.into_iter().for_each(|conflict| context.warn(conflict));
    }
}

/// The records that may become shots.
pub(crate) struct Candidates<'a> {
    /// One record for each distinct transcript.
    pub(crate) records: Vec<&'a Record>,
    /// The indices of those that have a label and are not held out.
    pub(crate) labelled: Vec<usize>,
    /// Their labels.
    pub(crate) labels: Vec<Label>,
    /// Whether every one of them becomes a shot.
    pub(crate) takes_all: bool,
    held_out: Vec<Record>,
}

impl<'a> Candidates<'a> {
    pub(crate) fn of(records: &'a [Record], options: &BuildOptions) -> Result<Self> {
        let held_out =
            Vec::from_iter(records.iter().filter(|record| record.is_held_out()).cloned());
        let hashes: BTreeSet<_> = held_out.iter().map(|record| record.transcript.hash()).collect();
        let records = distinct(records);
        let candidate = |(index, record): (usize, &&Record)| {
            let label = record.label?;
            (hashes.is_empty() || !hashes.contains(&record.transcript.hash()))
                .then_some((index, label))
        };
        let (labelled, labels): (Vec<_>, Vec<_>) =
            records.iter().enumerate().filter_map(candidate).unzip();
        if labelled.is_empty() {
            return Err(invalid!(
                "no transcript has a label, apart from any that are held out, and a memory is made of labelled ones"
            ));
        }
        let were_picked = labelled.iter().any(|&index| records[index].purpose == Purpose::Picked);
        let is_default = options.keep_few_labels
            && options.selection == Selection::default()
            && options.shots.is_none();
        let takes_all = is_default && (were_picked || are_few(labelled.len(), records.len()));
        Ok(Self { records, labelled, labels, takes_all, held_out })
    }
}

/// Whether the labels look like a chosen few, and not like a labelled dataset with some gaps.
fn are_few(labelled: usize, all: usize) -> bool {
    labelled < all && labelled <= FEW_LABELS.max(FEW_LABELS_AMONG_MANY.min(all / 2))
}

/// The first record of each content, or the first with a label where the copies differ in that.
pub(crate) fn distinct(records: &[Record]) -> Vec<&Record> {
    let mut places = HashMap::new();
    let mut distinct = Vec::new();
    let hashes: Vec<_> = records.par_iter().map(|record| record.transcript.hash()).collect();
    for (record, hash) in records.iter().zip(hashes) {
        match places.entry(hash) {
            Entry::Vacant(place) => {
                place.insert(distinct.len());
                distinct.push(record);
            }
            Entry::Occupied(place) => {
                let first = &mut distinct[*place.get()];
                if first.label.is_none() && record.label.is_some() {
                    *first = record;
                }
            }
        }
    }
    distinct
}
