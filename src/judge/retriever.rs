//! A memory that is ready to be searched.

use std::{collections::HashMap, sync::Arc};

use tokio::sync::OnceCell;

use super::{JudgeOptions, Precedent, Verdict, verdict::rounded};
use crate::{
    Auditor, Memory, Result, Shot, Tags, Transcript,
    error::invalid,
    llm::Failure,
    local::Profile,
    local::{CallClassifier, Classifier},
    memory::Index,
    threads,
};

pub(super) struct Retriever {
    pub(super) memory: Memory,
    pub(super) index: Index,
    /// Fitted when the first call is proposed.
    pub(super) calls: OnceCell<Option<CallClassifier>>,
    by_hash: HashMap<String, usize>,
}

/// What a memory has to say about one transcript.
pub(super) struct Retrieved {
    /// To every shot.
    pub(super) similarities: Vec<f32>,
    pub(super) precedents: Vec<usize>,
    pub(super) profile: Profile,
}

impl Retriever {
    pub(super) async fn open(
        auditor: &Auditor,
        memory: &Memory,
        options: &JudgeOptions,
    ) -> Result<Arc<Self>> {
        options.retrieval(memory.retrieval).check()?;
        let by_hash = memory.shots.iter().map(|shot| shot.transcript.hash()).zip(0..).collect();
        Ok(Arc::new(Self {
            index: Index::open(auditor, memory).await?,
            memory: memory.clone(),
            calls: OnceCell::new(),
            by_hash,
        }))
    }

    /// The local judge, fitted to the shots.
    pub(super) fn classifier(&self) -> Result<Classifier> {
        let own = self.memory.shots.iter().enumerate().filter(|(_, shot)| !shot.is_starter());
        Classifier::fit(own.map(|(at, shot)| (self.index.profile(at), shot.label))).ok_or_else(|| {
            invalid!(
                "the local judge needs both safe and unsafe shots of your own, and the memory lacks \
                 one class; label another round (`auditor memory pick --memory`), or name a --model"
            )
        })
    }

    pub(super) fn shot(&self, hash: &str) -> Option<&Shot> {
        self.by_hash.get(hash).map(|&index| &self.memory.shots[index])
    }

    pub(super) async fn search(
        self: &Arc<Self>,
        transcript: &Transcript,
        tags: Option<&Tags>,
        options: &JudgeOptions,
    ) -> Result<Retrieved, Failure> {
        let features = self.index.features(transcript, tags).await?;
        let (retriever, retrieval) = (Arc::clone(self), options.retrieval(self.memory.retrieval));
        let search = move || {
            let similarities = retriever.index.similarities(&features);
            Retrieved {
                precedents: retriever.index.rank(&features, &similarities, retrieval),
                similarities,
                profile: features.profile,
            }
        };
        let mut found = threads::run(search).await.map_err(Failure::Failed)?;
        options.showing.choose(&mut found.precedents, retrieval.examples, &self.memory, transcript);
        Ok(found)
    }
}

impl Retrieved {
    /// Names the precedents in the verdict, and marks it where no shot is as similar as `familiar`.
    pub(super) fn report(&self, retriever: &Retriever, familiar: f32, verdict: &mut Verdict) {
        let precedent = |&shot: &usize| Precedent {
            id: retriever.memory.shots[shot].id.clone(),
            similarity: rounded(self.similarities[shot].into()),
        };
        verdict.shots = self.precedents.iter().map(precedent).collect();
        if self.similarities.iter().all(|&similarity| similarity < familiar || similarity <= 0.0) {
            verdict.ask_for_review("unlike the memory's shots");
        }
    }
}
