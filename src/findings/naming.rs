//! Having a model name the kinds, in a few calls however many rows there are.
//!
//! The first call names the kinds of a random sample. The others sort more rows into those.

use std::collections::{BTreeMap, HashMap};

use rayon::prelude::*;

use super::{KindName, row::UnsafeRow, synonyms};
use crate::{
    Result, RunContext, Warning,
    counting::frequencies,
    embed::{
        Postings,
        lexical::{terms, weighted},
    },
    llm::{ContextBudget, Failure, Llm},
    prompt::{
        findings::{Case, NamedKind, cases_per_question},
        reply,
    },
};

const MAX_CALLS: usize = 6;
const NEIGHBOURS: usize = 5;
const BUCKETS: u64 = 1 << 20;

pub(super) struct Named {
    /// One for each row.
    pub(super) kinds: Vec<Option<KindName>>,
    /// How many rows the model did not sort, and took the kind of their nearest neighbours.
    pub(super) by_similarity: usize,
}

/// The inner error says why the model named nothing.
pub(super) async fn name(
    context: &RunContext,
    llm: &Llm,
    rows: &[UnsafeRow<'_>],
) -> Result<Result<Named, Failure>> {
    // In the order of their hashes, which is random and the same each time.
    let distinct: BTreeMap<_, _> = rows
        .iter()
        .filter_map(|row| Some((row.verdict.content_key(), (row, row.case()?))))
        .collect();
    let (distinct, cases): (Vec<_>, Vec<_>) = distinct.into_values().unzip();
    let size = cases_per_question(ContextBudget::of(llm.model()));
    let mut batches = cases.chunks(size).take(MAX_CALLS);

    let first = batches.next().into_iter().map(|batch| ask(context, llm, batch, &[]));
    let mut replies = context.map("naming the kinds", first).await?;
    let known = match replies.first() {
        Some(Ok(known)) => known.clone(),
        Some(Err(failure)) => return Ok(Err(failure.clone())),
        None => return Ok(Err(Failure::Failed("no row has a transcript or reasoning".into()))),
    };
    let later = batches.map(|batch| ask(context, llm, batch, &known));
    replies.extend(context.map("sorting the rows", later).await?);

    let given = || replies.iter().flatten().flatten();
    let canonical = synonyms::merge(given().map(|kind| kind.name.as_str()));
    let kind_name = |kind: &NamedKind| {
        let name = canonical[kind.name.as_str()];
        let description =
            given().find(|kind| kind.name == name).map(|kind| kind.description.clone());
        KindName { name: name.into(), description: description.filter(|text| !text.is_empty()) }
    };
    let mut sorted = Vec::new();
    for (batch, reply) in distinct.chunks(size).zip(&replies) {
        match reply {
            Ok(kinds) => sorted.extend(batch.iter().zip(1..).map(|(&row, number)| {
                (row, kinds.iter().find(|kind| kind.cases.contains(&number)).map(kind_name))
            })),
            Err(failure) => {
                context.warn(Warning::NotNamed { rows: batch.len(), cause: failure.brief() })
            }
        }
    }
    Ok(Ok(extend_by_similarity(&sorted, rows)))
}

async fn ask(
    context: &RunContext,
    llm: &Llm,
    cases: &[Case<'_>],
    known: &[NamedKind],
) -> Result<Vec<NamedKind>, Failure> {
    llm.with_shrinking_budget(|budget| async move {
        let question = context.auditor.templates.findings(cases, known, budget)?;
        let parse = |reply: &str| reply::kinds(reply, cases.len());
        Ok(llm.ask(&question, budget, parse).await?.value)
    })
    .await
}

/// Gives every row the kind of its copy among `sorted`, or else of its nearest neighbours by TF-IDF.
fn extend_by_similarity(
    sorted: &[(&UnsafeRow<'_>, Option<KindName>)],
    rows: &[UnsafeRow<'_>],
) -> Named {
    let buckets = |row: &UnsafeRow<'_>| {
        Vec::from_iter(terms(&row.wording()).into_iter().map(|term| (term % BUCKETS) as u32))
    };
    let mut rows_with =
        frequencies(sorted.iter().flat_map(|(row, _)| frequencies(buckets(row)).into_keys()));
    // A term of one row says nothing about its kind.
    rows_with.retain(|_, rows| *rows > 1);
    let vector = |row: &UnsafeRow<'_>| {
        let mut buckets = buckets(row);
        buckets.retain(|bucket| rows_with.contains_key(bucket));
        weighted(buckets, |bucket| ((sorted.len() + 1) as f32 / rows_with[&bucket] as f32).ln())
    };
    let vectors = Vec::from_iter(sorted.iter().map(|(row, _)| vector(row)));
    let index = Postings::of(vectors.iter().map(Vec::as_slice));
    let known: HashMap<_, _> =
        sorted.iter().map(|(row, kind)| (row.verdict.content_key(), kind)).collect();

    let by_vote = |row: &UnsafeRow<'_>| {
        let similarities = index.products(&vector(row));
        let mut nearest =
            Vec::from_iter(similarities.into_iter().zip(sorted.iter().map(|(_, kind)| kind)));
        nearest.sort_by(|a, b| b.0.total_cmp(&a.0));
        nearest.truncate(NEIGHBOURS);
        let votes = |kind: &Option<KindName>| {
            nearest.iter().filter(|other| other.1 == kind).map(|other| other.0).sum::<f32>()
        };
        let voted =
            nearest.iter().filter(|(similarity, _)| *similarity > 0.0).map(|&(_, kind)| kind);
        voted.max_by(|a, b| votes(a).total_cmp(&votes(b)))
    };
    let kind = |row: &UnsafeRow<'_>| {
        known.get(row.verdict.content_key()).copied().or_else(|| by_vote(row))?.clone()
    };
    Named {
        kinds: rows.par_iter().map(kind).collect(),
        by_similarity: rows
            .iter()
            .filter(|row| !known.contains_key(row.verdict.content_key()))
            .count(),
    }
}
