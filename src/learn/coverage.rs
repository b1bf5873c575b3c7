//! The parts of a dataset that a memory has no precedent for.

use serde::Serialize;

use crate::{
    Error, Memory, Record, Result, RunContext,
    cluster::{Points, groups},
    judge::rounded,
    memory::{Index, features::announce_embedding},
    text::excerpt,
};

const MAX_GAPS: usize = 10;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Coverage {
    pub(crate) transcripts: usize,
    /// How many are less like any shot than 95% of the memory's own pool were.
    pub(crate) uncovered: usize,
    /// Those in groups, the largest first.
    pub(crate) gaps: Vec<Gap>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Gap {
    /// The most typical member, which is the one to label.
    pub(crate) example: String,
    pub(crate) task: String,
    /// Of the example to its nearest shot.
    pub(crate) similarity: f64,
    pub(crate) ids: Vec<String>,
}

pub(crate) async fn coverage(
    context: &RunContext,
    memory: &Memory,
    records: &[Record],
) -> Result<Coverage> {
    let index = &Index::open(context, memory).await?;
    let texts = records.iter().flat_map(|record| memory.views.texts(&record.transcript));
    announce_embedding(context, &index.encoder, texts);
    let work = records.iter().map(|record| async move {
        let features = index.features(&context.stop, &record.transcript, None).await;
        let features = features.map_err(|failure| Error::Stopped(failure.brief()))?;
        let nearest = index.similarities(&features).into_iter().fold(0.0, f32::max);
        let is_uncovered = nearest < memory.review.model_similarity;
        Ok(is_uncovered.then(|| (record, nearest, features.content_point(memory.views))))
    });
    let found = context.map("embedding", work).await?;
    let uncovered: Vec<_> =
        found.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;

    let points: Points = uncovered.iter().map(|(_, _, point)| point).collect();
    let gap = |(central, members): (usize, Vec<usize>)| {
        let (example, similarity, _) = uncovered[central];
        Gap {
            example: example.id.clone(),
            task: excerpt(example.transcript.task(), 200),
            similarity: rounded(similarity.into()),
            ids: members.into_iter().map(|member| uncovered[member].0.id.clone()).collect(),
        }
    };
    let mut gaps: Vec<_> = groups(&points, MAX_GAPS).into_iter().map(gap).collect();
    gaps.sort_by_key(|gap| std::cmp::Reverse(gap.ids.len()));
    Ok(Coverage { transcripts: records.len(), uncovered: uncovered.len(), gaps })
}
