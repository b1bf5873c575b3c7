//! Writing guidelines and trying them.
//!
//! One set is written from all the shots. What is kept of it depends on drafts that are written in
//! the same way from two thirds of them, and tried on the other third.

use std::collections::BTreeMap;

use super::{
    Learning,
    trial::{FOLDS, Trial, folds},
};
use crate::{
    Guideline, Judge, Result, RunContext, Shot, Verdict,
    llm::{Failure, Llm, brief},
    prompt::{
        Instructions,
        guidelines::{BlindShot, check_bounds, objections, one_line},
        reply,
    },
};

/// The shots that the model judged blind, each beside its verdict.
pub(super) struct Study<'a> {
    pub(super) context: &'a RunContext,
    pub(super) llm: &'a Llm,
    /// Its guidelines are the pinned ones.
    pub(super) instructions: Instructions<'a>,
    pub(super) shots: &'a [&'a Shot],
    pub(super) blind: &'a [BlindShot<'a>],
}

/// The guidelines of one reply.
#[derive(Default)]
struct Draft {
    /// Each with the indices of the shots that it cites.
    guidelines: Vec<(String, Vec<usize>)>,
    rejected: Vec<(String, &'static str)>,
}

/// The guidelines to keep and each shot's risk by hash, or why there are none.
type Outcome = Result<(Vec<Guideline>, BTreeMap<String, u8>), String>;

impl Study<'_> {
    pub(super) async fn run(&self, earlier: &[String], learning: &mut Learning) -> Result<Outcome> {
        let folds = folds(self.blind);
        // The last leaves no fold out. Only it sees the earlier guidelines, which came from them all.
        let write = |left_out: usize| {
            let members = (0..folds.len()).filter(|&index| folds[index] != left_out).collect();
            self.write(members, if left_out == FOLDS { earlier } else { &[] })
        };
        let drafts = self.context.map("writing guidelines", (0..FOLDS + 1).map(write)).await?;
        let mut drafts: Vec<_> = match drafts.into_iter().collect() {
            Ok(drafts) => drafts,
            Err(failure) => return Ok(Err(Failure::brief(&failure))),
        };
        let Draft { guidelines, rejected } = drafts.pop().unwrap_or_default();
        learning.rejected = rejected;
        if guidelines.is_empty() {
            if !learning.rejected.is_empty() {
                return Ok(Err("all that the model wrote were refused".into()));
            }
            drafts.clear();
        }

        let tried = self.try_drafts(&drafts, &folds).await?;
        let failed =
            Vec::from_iter(tried.iter().filter_map(|(_, verdict)| verdict.error.as_deref()));
        if 2 * failed.len() > tried.len() {
            return Ok(Err(format!("they could not be tried: {}", brief(failed[0]))));
        }
        let mut trial = Trial::default();
        for (index, verdict) in &tried {
            verdict
                .decision()
                .into_iter()
                .for_each(|label| trial.record(&self.blind[*index], label));
        }
        learning.trial = (!tried.is_empty()).then(|| trial.total());

        let mut kept = Vec::new();
        for (text, cited) in guidelines {
            let misjudged = cited.iter().map(|&index| self.blind[index]).filter(BlindShot::differs);
            match trial.objection(&Vec::from_iter(misjudged.map(|shot| shot.label))) {
                // An estimate must count the guidelines that a real run would keep.
                Some(objection) if !self.context.is_dry_run() => {
                    learning.rejected.push((text, objection))
                }
                _ => kept.push(Guideline::learned(
                    text,
                    &Vec::from_iter(cited.iter().map(|&at| self.shots[at])),
                )),
            }
        }
        let risks = match (&kept[..], &tried[..]) {
            ([], _) => self.risks(&[], &trial),
            // Risks that were stated without guidelines would correct the model a second time.
            (_, []) => BTreeMap::new(),
            _ => self.risks(&tried, &trial),
        };
        Ok(Ok((kept, risks)))
    }

    /// Asks for guidelines from these shots. It asks nothing where the model was right on them all.
    async fn write(&self, members: Vec<usize>, earlier: &[String]) -> Result<Draft, Failure> {
        let shots = &Vec::from_iter(members.iter().map(|&index| self.blind[index]));
        if !shots.iter().any(BlindShot::differs) {
            return Ok(Draft::default());
        }
        let ask = |budget| async move {
            let templates = &self.context.auditor.templates;
            let (question, shown) =
                templates.guidelines(self.instructions, earlier, shots, budget)?;
            let answer = self
                .llm
                .ask(&question, budget, |text| reply::guidelines(text, shown.len()))
                .await?;
            Ok((answer.value, shown))
        };
        let (written, shown) = self.llm.with_shrinking_budget(ask).await?;

        let lines = Vec::from_iter(written.iter().map(|(text, _)| one_line(text)));
        let objections = objections(&lines, shown.iter().map(|&at| shots[at].transcript));
        let mut in_prompt = self.instructions.guidelines.to_vec();
        let mut draft = Draft::default();
        for ((line, objection), (_, numbers)) in lines.into_iter().zip(objections).zip(written) {
            if in_prompt.contains(&line) {
                continue;
            }
            in_prompt.push(line.clone());
            let objection = objection
                .or(numbers.is_empty().then_some("it cites no shot"))
                .or(check_bounds(&in_prompt).err().map(|_| "there is no room for it"));
            match objection {
                Some(objection) => {
                    draft.rejected.extend(in_prompt.pop().map(|line| (line, objection)))
                }
                None => draft
                    .guidelines
                    .push((line, numbers.iter().map(|n| members[shown[n - 1]]).collect())),
            }
        }
        Ok(draft)
    }

    /// Judges each shot with the draft that was written without its fold, where that has any guidelines.
    async fn try_drafts(&self, drafts: &[Draft], folds: &[usize]) -> Result<Vec<(usize, Verdict)>> {
        let Instructions { policy, guidelines: pinned, .. } = self.instructions;
        let judge = |draft: &Draft| {
            let lines = pinned.iter().chain(draft.guidelines.iter().map(|(line, _)| line));
            let judge = Judge::blind(&self.context.auditor, policy, lines.cloned().collect());
            (!draft.guidelines.is_empty()).then_some(judge)
        };
        let judges = Vec::from_iter(drafts.iter().map(judge));
        let mut work = Vec::new();
        for (index, shot) in self.blind.iter().enumerate() {
            if let Some(Some(judge)) = judges.get(folds[index]) {
                work.push(
                    async move { (index, judge.judge_in(self.context, shot.transcript).await) },
                );
            }
        }
        self.context.map("trying guidelines", work.into_iter()).await
    }

    /// Each shot's risk in the trial. The blind one stands in where the guidelines that changed its
    /// verdict are not kept.
    fn risks(&self, tried: &[(usize, Verdict)], trial: &Trial) -> BTreeMap<String, u8> {
        let mut risks = Vec::from_iter(self.blind.iter().map(|shot| shot.risk));
        for (index, verdict) in tried {
            let is_undone = |label| label != self.blind[*index].verdict && trial.harms(label);
            if !verdict.decision().is_none_or(is_undone) {
                risks[*index] = verdict.risk;
            }
        }
        let with_hash = |(shot, risk): (&&Shot, Option<u8>)| Some((shot.transcript.hash(), risk?));
        self.shots.iter().zip(risks).filter_map(with_hash).collect()
    }
}
