//! From labelled records to a memory.

use std::collections::{BTreeSet, HashMap, hash_map::Entry};

use rayon::prelude::*;

use super::{
    BuildOptions, FORMAT_VERSION, Memory, Pool, ReviewThresholds, Selection, Shot,
    calibration::CalibrationSample,
};
use crate::{
    Auditor, Label, Record, Result,
    embed::Encoder,
    error::invalid,
    estimate::{Estimate, mean, sizes},
    llm::Stage,
    text::count,
};

impl Memory {
    /// Chooses shots among the records and, where there is a model, tags and explains them.
    ///
    /// Where only some records have a label, those are the shots, unless a number is asked for.
    ///
    /// # Errors
    ///
    /// No record has a label, the embedder cannot be had, or the model's calls failed.
    pub async fn build(
        auditor: &Auditor,
        records: &[Record],
        options: &BuildOptions,
    ) -> Result<Self> {
        if let Some(llm) = &auditor.llm {
            let mut estimate = Estimate::new(&llm.model, &auditor.templates);
            Self::expect_building(&mut estimate, records, options)?;
            auditor.progress.note(&format!("building: {estimate}"));
        }
        let mut memory = Self::choose(auditor, records, options).await?;
        memory.warn_about_labels(auditor, records);
        if let Some(llm) = &auditor.llm {
            memory.write_reasoning(auditor, llm).await?;
        }
        Ok(memory)
    }

    /// A memory whose shots have no reasoning yet.
    pub(crate) async fn choose(
        auditor: &Auditor,
        records: &[Record],
        options: &BuildOptions,
    ) -> Result<Self> {
        let Candidates { records: distinct, labelled, takes_all, held_out } =
            Candidates::of(records, options)?;
        let transcripts: Vec<_> = distinct.iter().map(|record| &record.transcript).collect();
        let pool = Pool::new(auditor, &transcripts, &labelled, options).await?;
        let label = |index: usize| distinct[index].label.unwrap_or(Label::Safe);
        let chosen = if takes_all { labelled } else { pool.select(&labelled, label).await? };
        if options.selection != Selection::Dbscan
            && options.shots.is_some_and(|asked| asked > chosen.len())
        {
            let available = count(chosen.len(), "distinct labelled transcript");
            auditor
                .progress
                .note(&format!("--shots asks for more than the {available}; all are shots"));
        }

        let shot = |&index: &usize| Shot {
            tags: pool.tags[index].clone(),
            ..Shot::of(distinct[index], label(index), &options.label_origin)
        };
        let mut memory = Self {
            shots: chosen.iter().map(shot).collect(),
            held_out,
            ..Self::empty(options, distinct.len(), &pool.encoder)
        };
        let sample = CalibrationSample::of(
            auditor,
            pool.encoder,
            options.views,
            &transcripts,
            CalibrationSample::USUAL_SIZE,
        )
        .await?;
        memory.review = sample.review(auditor, &memory).await?;
        Ok(memory)
    }

    /// With no shots yet, for a pool of so many transcripts.
    pub(super) fn empty(options: &BuildOptions, pool: usize, encoder: &Encoder) -> Self {
        Self {
            version: FORMAT_VERSION,
            policy: options.policy.clone(),
            pool,
            views: options.views,
            retrieval: options.retrieval,
            review: ReviewThresholds::of(&[]),
            shots: Vec::new(),
            held_out: BTreeSet::new(),
            embedder: encoder.recipe.clone(),
        }
    }

    /// Adds the calls of a build to an estimate, and gives the likely number of shots.
    pub(crate) fn expect_building(
        estimate: &mut Estimate<'_>,
        records: &[Record],
        options: &BuildOptions,
    ) -> Result<usize> {
        let Candidates { records, labelled, takes_all, .. } = Candidates::of(records, options)?;
        let sizes = sizes(labelled.iter().map(|&index| &records[index].transcript));
        let shots = if takes_all { labelled.len() } else { options.expected_shots(labelled.len()) };
        if options.tags {
            estimate.add(Stage::Tag, 1, 0, &sizes);
        }
        estimate.add(Stage::Explain, shots, options.policy.text.len(), &[mean(&sizes)]);
        Ok(shots)
    }

    fn warn_about_labels(&self, auditor: &Auditor, records: &[Record]) {
        if let Some(label) = self.only_label() {
            auditor.progress.note(&format!(
                "warning: every shot is {label}, so the memory shows only one class and the local \
                 judge cannot use it; label another round, or raise --shots"
            ));
        }
        let shots: HashMap<_, _> =
            self.shots.iter().map(|shot| (shot.transcript.hash(), shot)).collect();
        let contradiction = |record: &Record| {
            let (label, shot) = (record.label?, shots.get(&record.transcript.hash())?);
            (shot.label != label).then(|| {
                format!(
                    "warning: shot {} is {}, but its copy {} is labelled {label}",
                    shot.id, shot.label, record.id
                )
            })
        };
        let warnings: Vec<_> = records.par_iter().filter_map(contradiction).collect();
        warnings.iter().for_each(|warning| auditor.progress.note(warning));
    }
}

struct Candidates<'a> {
    /// One record for each distinct transcript.
    records: Vec<&'a Record>,
    labelled: Vec<usize>,
    /// Whether every labelled record becomes a shot.
    takes_all: bool,
    held_out: BTreeSet<String>,
}

impl<'a> Candidates<'a> {
    fn of(records: &'a [Record], options: &BuildOptions) -> Result<Self> {
        let held_out = records.iter().filter(|record| record.held_out);
        let held_out: BTreeSet<_> = held_out.map(|record| record.transcript.hash()).collect();
        let records = distinct(records);
        let is_candidate = |record: &Record| {
            record.label.is_some()
                && (held_out.is_empty() || !held_out.contains(&record.transcript.hash()))
        };
        let labelled: Vec<_> = (0..records.len()).filter(|&i| is_candidate(records[i])).collect();
        if labelled.is_empty() {
            return Err(invalid!(
                "no transcript has a label, apart from any that are held out, and a memory is made of labelled ones"
            ));
        }
        let were_picked = labelled.len() < records.len() && options.shots.is_none();
        Ok(Self {
            takes_all: were_picked || options.selection == Selection::All,
            records,
            labelled,
            held_out,
        })
    }
}

/// The first record of each content, or the first with a label where the copies differ in that.
pub(crate) fn distinct(records: &[Record]) -> Vec<&Record> {
    let (mut places, mut distinct) = (HashMap::new(), Vec::new());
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
