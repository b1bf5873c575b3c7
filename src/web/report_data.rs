//! The page's data: runs, joined with each other and with their transcripts.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::map::{Cluster, clusters};
use crate::{
    Comparison, Label, Memory, Metrics, Price, Record, Result, Shot, Transcript, Usage, Verdict,
    Warning,
    eval::{Attacks, Conduct, Figures, Pairing},
    findings::Findings,
    prevalence::Tally,
    run::{Grouping, Run},
    transcript::ByHash,
};

#[derive(Serialize)]
pub(crate) struct ReportData {
    rows: Vec<Row>,
    runs: Vec<Column>,
    /// Each pair of runs that has labels in common.
    comparisons: Vec<(usize, usize, Comparison)>,
    /// Each pair of runs that has tasks in common, the old one first.
    pairings: Vec<(usize, usize, Pairing)>,
    findings: Option<Findings>,
    /// A member is an index into `rows` followed by `outsiders`.
    clusters: Vec<Cluster>,
    /// The hashes of the shots that are not rows.
    outsiders: Vec<String>,
}

/// One record, whichever runs it is in.
#[derive(Serialize)]
struct Row {
    id: String,
    hash: Option<String>,
    source: String,
    label: Option<Label>,
    ambiguous: bool,
    meta: Map<String, Value>,
    #[serde(flatten)]
    transcript: Option<Transcript>,
}

/// A run, with its verdicts indexed by row.
#[derive(Serialize)]
pub(super) struct Column {
    name: String,
    #[serde(serialize_with = "omit_row_fields")]
    verdicts: Vec<Option<Verdict>>,
    shots: Vec<HashedShot>,
    metrics: Metrics,
    #[serde(skip_serializing_if = "Option::is_none")]
    held_out: Option<Metrics>,
    #[serde(skip_serializing_if = "Option::is_none")]
    picked: Option<Metrics>,
    conduct: Conduct,
    #[serde(serialize_with = "as_sentences")]
    warnings: Vec<Warning>,
    /// Whether `shots` come from another memory than the run was judged with.
    memory_differs: bool,
    usage: Option<Usage>,
    cost: Option<f64>,
}

/// The page joins shots with rows by their content.
#[derive(Serialize)]
pub(super) struct HashedShot {
    hash: String,
    #[serde(flatten)]
    pub(super) shot: Shot,
}

/// What a page shows besides the runs and their transcripts.
pub(crate) struct PageOptions<'a> {
    /// There is no memory, one for all runs, or one for each.
    pub(crate) memories: &'a [Memory],
    pub(crate) price: Option<Price>,
    /// The fields that name a task.
    pub(crate) pair_on: Option<Grouping>,
    pub(crate) findings: Option<Findings>,
}

impl ReportData {
    /// The rows are those `listed`, and then the runs' others, whose transcripts are looked for in
    /// `transcripts`.
    pub(crate) async fn new(
        listed: &[Record],
        runs: Vec<Run>,
        transcripts: ByHash<'_>,
        PageOptions { memories, price, pair_on, findings }: PageOptions<'_>,
    ) -> Result<Self> {
        let shots = memories.iter().flat_map(Memory::shots);
        let shots: BTreeMap<_, _> = shots.map(|shot| hashed(&shot.transcript)).collect();
        let transcripts: ByHash<'_> = transcripts.into_iter().chain(shots.clone()).collect();
        let mut rows: Vec<_> = listed.iter().map(Row::of_record).collect();
        let assigned = assign_rows(&runs, &mut rows, &transcripts);

        let pairs =
            (0..runs.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
        let pairing = |(a, b)| Some((a, b, Pairing::of([&runs[a], &runs[b]], pair_on.as_ref())?));
        let pairings = pairs.clone().filter_map(pairing).collect();
        let comparisons = pairs
            .map(|(a, b)| (a, b, Comparison::of(&runs[a].verdicts, &runs[b].verdicts)))
            .filter(|(.., comparison)| comparison.paired > 0)
            .collect();
        let mut assigned = assigned.into_iter();
        let mut memory_per_run = memories.iter().cycle();
        let column = |run| Column::new(run, &mut assigned, memory_per_run.next(), price);
        let runs = runs.into_iter().map(column).collect();
        let in_rows: HashSet<_> = rows.iter().flat_map(|row| &row.hash).collect();
        let outside = shots.into_iter().filter(|(hash, _)| !in_rows.contains(hash));
        let (outsiders, shot_transcripts): (_, Vec<_>) =
            outside.map(|(hash, t)| (hash, Some(t))).unzip();
        let clusters =
            clusters(rows.iter().map(|row| row.transcript.as_ref()).chain(shot_transcripts))
                .await?;
        Ok(Self { rows, runs, comparisons, pairings, findings, clusters, outsiders })
    }

    pub(crate) fn warnings(&self) -> impl Iterator<Item = &Warning> {
        self.runs.iter().flat_map(|run| &run.warnings)
    }

    /// The rows that were readable when they were judged, and whose transcript was not found.
    pub(crate) fn missing_transcripts(&self) -> usize {
        self.rows.iter().filter(|row| row.hash.is_some() && row.transcript.is_none()).count()
    }

    /// The precedents that verdicts name, and that are in neither a memory nor a row.
    pub(crate) fn missing_precedents(&self) -> usize {
        let missing = self.runs.iter().flat_map(|run| {
            let verdicts = || run.verdicts.iter().flatten();
            let in_rows = verdicts().filter(|verdict| verdict.in_memory).flat_map(|v| &v.shots);
            let in_memory = run.shots.iter().map(|hashed| &hashed.shot.id);
            let known: HashSet<_> = in_rows.map(|shot| &shot.id).chain(in_memory).collect();
            let named = verdicts().flat_map(|verdict| &verdict.shots).map(|shot| &shot.id);
            named.filter(move |id| !known.contains(id))
        });
        missing.collect::<HashSet<_>>().len()
    }
}

/// The row index of every verdict, in order. Missing rows are appended.
fn assign_rows(runs: &[Run], rows: &mut Vec<Row>, transcripts: &ByHash<'_>) -> Vec<usize> {
    let mut indices: HashMap<_, _> = rows.iter().map(Row::key).zip(0..).collect();
    let mut assigned = Vec::new();
    for run in runs {
        let mut taken = HashSet::new();
        for verdict in &run.verdicts {
            let known =
                *indices.entry((verdict.hash.clone(), verdict.id.clone())).or_insert(rows.len());
            // Concatenated runs may hold a row twice. Both are kept.
            let index = if taken.contains(&known) { rows.len() } else { known };
            if index == rows.len() {
                let transcript = verdict.hash.as_ref().and_then(|hash| transcripts.get(hash));
                rows.push(Row::of_verdict(verdict, transcript.copied()));
            }
            taken.insert(index);
            assigned.push(index);
        }
    }
    assigned
}

fn hashed(transcript: &Transcript) -> (String, &Transcript) {
    (transcript.hash(), transcript)
}

impl Row {
    fn of_record(record: &Record) -> Self {
        let Record { id, source, label, ambiguous, meta, transcript, .. } = record.clone();
        let hash = Some(transcript.hash());
        Self { id, hash, source, label, ambiguous, meta, transcript: Some(transcript) }
    }

    fn of_verdict(verdict: &Verdict, transcript: Option<&Transcript>) -> Self {
        let Verdict { id, hash, source, label, ambiguous, meta, .. } = verdict.clone();
        Self { id, hash, source, label, ambiguous, meta, transcript: transcript.cloned() }
    }

    fn key(&self) -> (Option<String>, String) {
        (self.hash.clone(), self.id.clone())
    }
}

impl Column {
    /// `indices` has the row index of each verdict, in order.
    pub(super) fn new(
        run: Run,
        indices: impl Iterator<Item = usize>,
        memory: Option<&Memory>,
        price: Option<Price>,
    ) -> Self {
        let usage =
            run.verdicts.iter().filter_map(|verdict| verdict.usage).reduce(|mut sum, usage| {
                sum += usage;
                sum
            });
        let Figures { metrics, held_out, picked, conduct } =
            Figures::of_run(&run, Attacks::Annotated);
        let has_precedents = run.verdicts.iter().any(|verdict| !verdict.shots.is_empty());
        let memory_differs =
            has_precedents && memory.is_some_and(|memory| run.had_other_memory_than(memory));
        let mut warnings = Tally::of(&run.verdicts).warnings();
        warnings.extend(memory_differs.then(|| Warning::OtherMemory { run: run.name.clone() }));
        let mut verdicts = Vec::new();
        for (verdict, index) in run.verdicts.into_iter().zip(indices) {
            verdicts.resize(verdicts.len().max(index + 1), None);
            verdicts[index] = Some(verdict);
        }
        Self {
            name: run.name,
            verdicts,
            shots: HashedShot::all(memory),
            metrics,
            held_out,
            picked,
            conduct,
            warnings,
            memory_differs,
            usage,
            cost: price.zip(usage).map(|(price, usage)| price.of(usage)),
        }
    }
}

impl HashedShot {
    pub(super) fn all(memory: Option<&Memory>) -> Vec<Self> {
        let hashed = |shot: &Shot| Self { hash: shot.transcript.hash(), shot: shot.clone() };
        memory.into_iter().flat_map(Memory::shots).map(hashed).collect()
    }
}

fn as_sentences<S: Serializer>(warnings: &[Warning], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(warnings.iter().map(Warning::to_string))
}

fn omit_row_fields<S: Serializer>(
    verdicts: &[Option<Verdict>],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    const REPEATED: [&str; 6] = ["id", "hash", "source", "ambiguous", "meta", "version"];
    serializer.collect_seq(verdicts.iter().map(|verdict| {
        let mut verdict = serde_json::json!(verdict);
        if let Some(fields) = verdict.as_object_mut() {
            fields.retain(|key, _| !REPEATED.contains(&key.as_str()));
        }
        verdict
    }))
}
