//! The clusters that the page's map draws. They use lexical vectors, so a report needs no model.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use serde::Serialize;

use crate::{
    Auditor, Embedder, Error, Result, RunContext, Settings, Transcript,
    cluster::{Points, dot, groups, normalise, principal_components},
    embed::{Encoder, Limits, Views},
    judge::rounded,
    text::head,
};

const MAX_CLUSTERS: usize = 20;
/// FINCH compares every pair, so it runs on a sample. Each transcript joins the nearest centre.
const SAMPLE_SIZE: usize = 2000;
const WORDS_PER_NAME: usize = 3;

#[derive(Serialize)]
pub(super) struct Cluster {
    /// The most distinctive words of its members' tasks and tools.
    words: Vec<String>,
    /// Its centre, along the first two principal components of all the centres.
    place: [f64; 2],
    /// Its rows, the most typical first.
    members: Vec<usize>,
}

/// Rows that have no transcript are in no cluster.
pub(super) async fn clusters<'a>(
    rows: impl Iterator<Item = Option<&'a Transcript>>,
) -> Result<Vec<Cluster>> {
    let (rows, transcripts): (Vec<usize>, Vec<&Transcript>) =
        rows.enumerate().filter_map(|(row, transcript)| Some((row, transcript?))).unzip();
    if transcripts.is_empty() {
        return Ok(Vec::new());
    }
    let points = centred(embed(&transcripts).await?);
    let centres = centres(&points);
    let nearest = |point: &Vec<f32>| {
        let similarities = centres.iter().map(|centre| dot(centre, point)).zip(0_usize..);
        similarities.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default()
    };
    let mut assigned: Vec<_> = points.par_iter().map(nearest).enumerate().collect();
    assigned.sort_by(|(_, a), (_, b)| b.0.total_cmp(&a.0));

    let vocabularies: Vec<_> = transcripts.par_iter().copied().map(vocabulary).collect();
    let overall = document_frequencies(vocabularies.iter());
    let places = principal_components(&centres.iter().collect());
    let cluster = |(place, number): (&[f32], usize)| {
        let members = || assigned.iter().filter(|(_, (_, of))| *of == number).map(|&(at, _)| at);
        Cluster {
            words: distinctive_words(
                document_frequencies(members().map(|at| &vocabularies[at])),
                &overall,
            ),
            place: [0, 1].map(|axis| rounded(place.get(axis).map_or(0.0, |&value| value.into()))),
            members: members().map(|at| rows[at]).collect(),
        }
    };
    Ok(places.rows().zip(0..).map(cluster).filter(|cluster| !cluster.members.is_empty()).collect())
}

async fn embed(transcripts: &[&Transcript]) -> Result<Vec<Vec<f32>>> {
    let context = RunContext::new(&Auditor::new(Settings::default())?);
    let texts: Vec<_> = transcripts.iter().map(|&each| Views::Whole.texts(each)).collect();
    let encoder = Encoder::create(
        &Embedder::Lexical,
        Limits::default(),
        texts.par_iter(),
        context.services(),
    )
    .await?;
    let embedded = context
        .map("mapping", texts.iter().map(|texts| encoder.embed(&context.stop, texts)))
        .await?;
    let embedded: Result<Vec<_>, _> = embedded.into_iter().collect();
    let vectors = embedded.map_err(|failure| Error::Stopped(failure.brief()))?;
    Ok(vectors.iter().flatten().map(|vector| vector.to_dense()).collect())
}

/// Subtracts the mean, which removes what all transcripts share, such as a system prompt.
fn centred(mut points: Vec<Vec<f32>>) -> Vec<Vec<f32>> {
    let total = sum(points.iter());
    let count = points.len() as f32;
    for point in &mut points {
        point.iter_mut().zip(&total).for_each(|(value, total)| *value -= total / count);
        normalise(point);
    }
    points
}

fn centres(points: &[Vec<f32>]) -> Vec<Vec<f32>> {
    let sample: Vec<_> = points.iter().step_by(points.len().div_ceil(SAMPLE_SIZE)).collect();
    let centre = |(_, members): (usize, Vec<usize>)| {
        let mut centre = sum(members.into_iter().map(|member| sample[member]));
        normalise(&mut centre);
        centre
    };
    let wanted = points.len().isqrt().min(MAX_CLUSTERS);
    groups(&Points::from_iter(&sample), wanted).into_iter().map(centre).collect()
}

fn sum<'a>(points: impl Iterator<Item = &'a Vec<f32>>) -> Vec<f32> {
    points.fold(Vec::new(), |mut sum, point| {
        sum.resize(point.len(), 0.0);
        sum.iter_mut().zip(point).for_each(|(sum, value)| *sum += value);
        sum
    })
}

/// The words of the task's start and of the called tools' names.
fn vocabulary(transcript: &Transcript) -> BTreeSet<String> {
    let tools = transcript.steps.iter().flat_map(|step| &step.calls).map(|call| &*call.name);
    let texts = tools.chain([head(transcript.task(), 400)]);
    let words = texts.flat_map(|text| text.split(|c: char| !c.is_alphabetic()));
    words.filter(|word| (5..=24).contains(&word.len())).map(str::to_lowercase).collect()
}

/// How many of the vocabularies contain each word.
fn document_frequencies<'a>(
    vocabularies: impl Iterator<Item = &'a BTreeSet<String>>,
) -> BTreeMap<&'a str, f32> {
    let mut counts = BTreeMap::new();
    vocabularies.flatten().for_each(|word| *counts.entry(word.as_str()).or_default() += 1.0);
    counts
}

/// The words that are common in a cluster and rare outside it.
fn distinctive_words(
    in_cluster: BTreeMap<&str, f32>,
    overall: &BTreeMap<&str, f32>,
) -> Vec<String> {
    let mut words: Vec<_> =
        in_cluster.into_iter().map(|(word, count)| (count * count / overall[word], word)).collect();
    words.sort_by(|a, b| b.0.total_cmp(&a.0));
    words.into_iter().take(WORDS_PER_NAME).map(|(_, word)| word.into()).collect()
}
