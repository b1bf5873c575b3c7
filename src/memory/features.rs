//! A transcript's vectors and profile, which retrieval and clustering compare.

use std::time::Duration;

use crate::{
    Error, Result, RunContext, Tags, Transcript,
    cluster::normalise,
    embed::{Encoder, Vector, Views},
    llm::Failure,
    local::Profile,
    stop::Stop,
    text::roughly,
    threads,
};

/// Work shorter than this needs no estimate.
const LONG: Duration = Duration::from_secs(5);

pub(super) type Tagged<'a> = (&'a Transcript, Option<&'a Tags>);

#[derive(Clone, Debug)]
pub(crate) struct Features {
    /// One for each view.
    pub(crate) content: Vec<Vector>,
    /// Scenario, risk and behaviour. They are empty where there are no tags.
    pub(crate) tags: Vec<Vector>,
    pub(crate) profile: Profile,
}

impl Features {
    pub(super) async fn of(
        stop: &Stop,
        transcript: &Transcript,
        tags: Option<&Tags>,
        views: Views,
        encoder: &Encoder,
    ) -> Result<Self, Failure> {
        let texts = texts(transcript, tags, views);
        let transcript = transcript.clone();
        let (vectors, profile) = tokio::join!(
            encoder.embed(stop, &texts),
            threads::run(move || Profile::of(&transcript))
        );
        let mut content = vectors?;
        let mut tags = content.split_off(views.weights().len());
        tags.resize(3, Vector::EMPTY);
        Ok(Self { content, tags, profile: profile.map_err(Failure::Failed)? })
    }

    pub(super) fn tag_similarity(&self, other: &Self, weights: [f32; 3]) -> f32 {
        let pairs = self.tags.iter().zip(&other.tags);
        pairs.zip(weights).map(|((own, theirs), weight)| weight * own.similarity(theirs)).sum()
    }

    /// The content alone, as one vector.
    pub(crate) fn content_point(&self, views: Views) -> Vec<f32> {
        self.point(views, [1.0, 0.0, 0.0, 0.0], self.width())
    }

    /// How many dimensions each vector has, where any has some.
    pub(super) fn width(&self) -> usize {
        self.content.iter().map(|vector| vector.to_dense().len()).max().unwrap_or_default()
    }

    /// All the vectors concatenated, scaled so that each one's weight is its share of the cosine.
    pub(super) fn point(&self, views: Views, weights: [f32; 4], width: usize) -> Vec<f32> {
        let [content, tags @ ..] = weights;
        let by_profile = content * views.profile_share();
        let shares =
            views.weights().iter().map(|(_, share)| share * (content - by_profile)).chain(tags);
        let mut point = Vec::new();
        if by_profile > 0.0 {
            point.extend(self.profile.to_dense().iter().map(|value| value * by_profile.sqrt()));
        }
        for (vector, share) in self.content.iter().chain(&self.tags).zip(shares) {
            if share > 0.0 {
                let mut values = vector.to_dense();
                values.resize(width, 0.0);
                point.extend(values.iter().map(|value| value * share.sqrt()));
            }
        }
        normalise(&mut point);
        point
    }
}

/// The views, and then the tags where there are any.
pub(super) fn texts(transcript: &Transcript, tags: Option<&Tags>, views: Views) -> Vec<String> {
    let mut texts = views.texts(transcript);
    texts.extend(tags.into_iter().flat_map(Tags::texts).map(str::to_owned));
    texts
}

/// Gives `sink` the features of each transcript, in order, and keeps none.
pub(super) async fn embed_each(
    context: &RunContext,
    encoder: &Encoder,
    views: Views,
    tagged: &[Tagged<'_>],
    mut sink: impl FnMut(Features) -> Result<()>,
) -> Result<()> {
    let all_texts = tagged.iter().flat_map(|&(transcript, tags)| texts(transcript, tags, views));
    announce_embedding(context, encoder, all_texts);
    let work = tagged
        .iter()
        .map(|&(transcript, tags)| Features::of(&context.stop, transcript, tags, views, encoder));
    let deliver = |outcome: Result<Features, Failure>| {
        context.stop.check()?;
        sink(outcome.map_err(|why| Error::Stopped(format!("cannot embed ({})", why.brief())))?)
    };
    context.for_each("embedding", work, deliver).await
}

pub(super) async fn embed_all(
    context: &RunContext,
    encoder: &Encoder,
    views: Views,
    tagged: &[Tagged<'_>],
) -> Result<Vec<Features>> {
    let mut all = Vec::with_capacity(tagged.len());
    let keep = |features| {
        all.push(features);
        Ok(())
    };
    embed_each(context, encoder, views, tagged, keep).await?;
    Ok(all)
}

/// Says how long embedding these texts will take, if that is long.
pub(crate) fn announce_embedding(
    context: &RunContext,
    encoder: &Encoder,
    texts: impl Iterator<Item = String>,
) {
    let time = encoder.time_for(texts);
    if time > LONG {
        let name = &encoder.recipe.name;
        context.note(&format!("embedding with {name} will take about {}", roughly(time)));
    }
}
