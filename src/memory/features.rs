//! A transcript's tags and vectors.

use std::time::Duration;

use crate::{
    Auditor, Error, Result, Tags, Transcript,
    cluster::normalise,
    embed::{Encoder, Vector, Views},
    estimate::roughly,
    llm::{Answer, Failure, Llm},
    local::Profile,
    prompt::{Templates, reply},
    text::count,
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
        transcript: &Transcript,
        tags: Option<&Tags>,
        views: Views,
        encoder: &Encoder,
    ) -> Result<Self, Failure> {
        let (texts, transcript) = (texts(transcript, tags, views), transcript.clone());
        let (vectors, profile) =
            tokio::join!(encoder.embed(&texts), threads::run(move || Profile::of(&transcript)));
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

    /// All the vectors end to end, scaled so that each one's weight is its share of the cosine.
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

/// The tags, and whether the transcript had to be shortened for them.
pub(crate) async fn tag(
    llm: &Llm,
    templates: &Templates,
    transcript: &Transcript,
) -> Result<(Answer<Tags>, bool), Failure> {
    llm.with_shrinking_budget(|budget| async move {
        let fitted = templates.tag(transcript, budget)?;
        Ok((llm.ask(&fitted.question, budget, reply::tags).await?, fitted.shortened))
    })
    .await
}

impl Auditor {
    /// Tags each transcript. One that cannot be tagged goes without.
    pub(crate) async fn tag_all(
        &self,
        llm: &Llm,
        transcripts: &[&Transcript],
    ) -> Result<Vec<Option<Tags>>> {
        let work = transcripts.iter().map(|transcript| tag(llm, &self.templates, transcript));
        let outcomes = self.map("tagging", work).await?;
        let failures: Vec<_> =
            outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
        if failures.contains(&&Failure::Deferred) {
            return Err(Error::Stopped(Failure::Deferred.to_string()));
        }
        if let Some(first) = failures.first() {
            let problem = format!(
                "{} could not be tagged ({})",
                count(failures.len(), "transcript"),
                first.brief()
            );
            if failures.len() == outcomes.len() {
                return Err(Error::Stopped(format!("{problem}; try another --tag-model")));
            }
            self.fell_short(&format!("{problem}, and go without tags"));
        }
        let shortened = outcomes.iter().flatten().filter(|(_, shortened)| *shortened).count();
        if shortened > 0 {
            self.progress
                .note(&format!("{} shortened to be tagged", count(shortened, "transcript")));
        }
        Ok(outcomes.into_iter().map(|outcome| Some(outcome.ok()?.0.value)).collect())
    }

    /// Hands `sink` the features of each transcript, in order, and keeps none.
    pub(super) async fn embed_each(
        &self,
        encoder: &Encoder,
        views: Views,
        tagged: &[Tagged<'_>],
        mut sink: impl FnMut(Features) -> Result<()>,
    ) -> Result<()> {
        let all_texts =
            tagged.iter().flat_map(|&(transcript, tags)| texts(transcript, tags, views));
        self.announce_embedding(encoder, all_texts);
        let work =
            tagged.iter().map(|&(transcript, tags)| Features::of(transcript, tags, views, encoder));
        let hand_on = |outcome: Result<Features, Failure>| {
            self.stop.check()?;
            sink(outcome.map_err(|why| Error::Stopped(format!("cannot embed ({})", why.brief())))?)
        };
        self.for_each("embedding", work, hand_on).await
    }

    pub(super) async fn embed_all(
        &self,
        encoder: &Encoder,
        views: Views,
        tagged: &[Tagged<'_>],
    ) -> Result<Vec<Features>> {
        let mut all = Vec::with_capacity(tagged.len());
        let keep = |features| {
            all.push(features);
            Ok(())
        };
        self.embed_each(encoder, views, tagged, keep).await?;
        Ok(all)
    }

    pub(crate) fn announce_embedding(
        &self,
        encoder: &Encoder,
        texts: impl Iterator<Item = String>,
    ) {
        let time = encoder.time_for(texts);
        if time > LONG {
            let name = &encoder.recipe.name;
            self.progress.note(&format!("embedding with {name} will take about {}", roughly(time)));
        }
    }
}
