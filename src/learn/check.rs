//! Finding the shots that are probably mislabelled or poisoned.

use rayon::prelude::*;
use serde::Serialize;

use crate::{
    Judge, Label, Memory, Origin, Result, RunContext, Verdict,
    judge::rounded,
    local::{Profile, doubts, nearest_opposites},
};

/// A shot, and the evidence against its label.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Suspect {
    /// The shot's id.
    pub id: String,
    /// Its label.
    pub label: Label,
    /// Where that label came from.
    pub origin: Origin,
    /// From 0 to 1: how strongly the other shots predict the opposite label.
    pub doubt: f64,
    /// The id of the most similar shot that has the opposite label.
    pub rival: Option<String>,
    /// A model's verdict, given without the label, the reasoning or any precedent.
    pub second_opinion: Option<Label>,
    /// The model's reasoning for that verdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<String>,
    /// Why the model gave no verdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Suspect {
    /// A model's disagreement adds only 0.5, since the memory exists to correct the model.
    fn suspicion(&self) -> f64 {
        self.doubt
            + 0.5 * f64::from(self.second_opinion.is_some_and(|opinion| opinion != self.label))
    }
}

impl Memory {
    /// Every shot, the one that is most likely mislabelled first. Where there is a model, it also
    /// judges each shot without seeing its label.
    ///
    /// # Errors
    ///
    /// The run had to stop.
    pub async fn check(&self, context: &RunContext) -> Result<Vec<Suspect>> {
        let mut opinions = self.second_opinions(context).await?.into_iter();
        let profiles: Vec<_> =
            self.shots.par_iter().map(|shot| Profile::of(&shot.transcript)).collect();
        let labels: Vec<_> = self.shots.iter().map(|shot| shot.label).collect();
        let measure = move || {
            let profiles = Vec::from_iter(&profiles);
            (doubts(&profiles, &labels), nearest_opposites(&profiles, &labels))
        };
        let (doubts, rivals) = context.compute("comparing the shots", measure).await?;

        let mut suspects = Vec::new();
        for ((shot, doubt), rival) in self.shots.iter().zip(doubts).zip(rivals) {
            let opinion = opinions.next();
            suspects.push(Suspect {
                id: shot.id.clone(),
                label: shot.label,
                origin: shot.label_origin(),
                doubt: rounded(doubt),
                rival: rival.map(|rival| self.shots[rival].id.clone()),
                second_opinion: opinion.as_ref().and_then(Verdict::decision),
                reasoning: opinion.as_ref().and_then(|opinion| opinion.reasoning.clone()),
                error: opinion.and_then(|opinion| opinion.error),
            });
        }
        suspects.sort_by(|a, b| b.suspicion().total_cmp(&a.suspicion()));
        Ok(suspects)
    }

    async fn second_opinions(&self, context: &RunContext) -> Result<Vec<Verdict>> {
        if context.llm.is_none() {
            return Ok(Vec::new());
        }
        let judge = Judge::blind(&context.auditor, &self.policy, Vec::new());
        judge.judge_shots(context, "checking", &Vec::from_iter(&self.shots)).await
    }
}
