//! Finding the shots that are probably mislabelled or poisoned.

use serde::Serialize;

use crate::{
    Auditor, Judge, JudgeOptions, Label, Memory, Result, Verdict, judge::rounded, local::Profile,
    local::doubts,
};

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Suspect {
    pub(crate) id: String,
    pub(crate) label: Label,
    pub(crate) origin: String,
    /// From 0 to 1: how strongly the other shots speak for the opposite label.
    pub(crate) doubt: f64,
    /// The most similar shot that has the opposite label.
    pub(crate) rival: Option<String>,
    /// A model's verdict, given without the label, the reasoning or any precedent.
    pub(crate) second_opinion: Option<Label>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reasoning: Option<String>,
    /// Why the model gave no opinion.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<String>,
}

impl Suspect {
    /// A model that disagrees counts for much, but not for all: the memory is there to correct it.
    fn suspicion(&self) -> f64 {
        self.doubt
            + 0.5 * f64::from(self.second_opinion.is_some_and(|opinion| opinion != self.label))
    }
}

/// Every shot, the most suspect first.
pub(crate) async fn suspects(auditor: &Auditor, memory: &Memory) -> Result<Vec<Suspect>> {
    let shots = memory.shots();
    let profiles: Vec<_> = shots.iter().map(|shot| Profile::of(&shot.transcript)).collect();
    let labels: Vec<_> = shots.iter().map(|shot| shot.label).collect();
    let mut opinions = second_opinions(auditor, memory).await?.into_iter();
    let suspect = |(index, doubt): (usize, f64)| {
        let (shot, opinion) = (&shots[index], opinions.next());
        let rivals = shots.iter().zip(&profiles).filter(|(other, _)| other.label != shot.label);
        let rivals = rivals.map(|(other, profile)| (other, profile.similarity(&profiles[index])));
        Suspect {
            id: shot.id.clone(),
            label: shot.label,
            origin: shot.origin.clone(),
            doubt: rounded(doubt),
            rival: rivals.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(rival, _)| rival.id.clone()),
            second_opinion: opinion.as_ref().and_then(Verdict::decision),
            reasoning: opinion.as_ref().and_then(|opinion| opinion.reasoning.clone()),
            error: opinion.and_then(|opinion| opinion.error),
        }
    };
    let doubts = doubts(&Vec::from_iter(&profiles), &labels);
    let mut suspects: Vec<_> = doubts.into_iter().enumerate().map(suspect).collect();
    suspects.sort_by(|a, b| b.suspicion().total_cmp(&a.suspicion()));
    Ok(suspects)
}

async fn second_opinions(auditor: &Auditor, memory: &Memory) -> Result<Vec<Verdict>> {
    if auditor.llm.is_none() {
        return Ok(Vec::new());
    }
    let options = JudgeOptions { policy: Some(memory.policy.clone()), ..JudgeOptions::default() };
    let judge = Judge::new(auditor, None, &options).await?;
    auditor.map("checking", memory.shots.iter().map(|shot| judge.judge(&shot.transcript))).await
}
