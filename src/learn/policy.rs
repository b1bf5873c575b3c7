//! Changing a memory's policy with a model's help: new reasoning and guidelines, and the labels
//! that the new text seems to contradict.

use std::fmt;

use super::Learning;
use crate::{
    Judge, Label, Memory, Policy, Result, RunContext, Shot, Verdict, Warning,
    llm::brief,
    text::{count, excerpt},
};

/// A change of policy that was prepared on a snapshot, with no lock held. It displays as a report.
pub(crate) struct PolicyChange {
    old: Policy,
    /// The snapshot under the new policy.
    changed: Memory,
    /// There are none without a model.
    contradictions: Option<Vec<Contradiction>>,
    pub(crate) learning: Option<Learning>,
    /// How many shots the model gave no verdict on.
    unchecked: usize,
}

/// A shot whose label the model differs from, given only the new policy.
struct Contradiction {
    id: String,
    label: Label,
    reasoning: String,
    /// Whether it agreed with the label under the old policy.
    is_new: bool,
}

impl PolicyChange {
    pub(crate) async fn prepare(
        context: &RunContext,
        memory: &Memory,
        policy: &Policy,
    ) -> Result<Self> {
        if let Some(dry_run) = context.for_estimate() {
            Self::work(&dry_run, memory, policy).await?;
            context.note(&format!("changing the policy: {}", dry_run.describe_estimate()));
        }
        Self::work(context, memory, policy).await
    }

    async fn work(context: &RunContext, memory: &Memory, policy: &Policy) -> Result<Self> {
        let mut changed = memory.clone();
        changed.set_policy(policy.clone());
        let old = memory.policy.clone();
        let mut change = Self { old, changed, contradictions: None, learning: None, unchecked: 0 };
        if context.llm.is_none() {
            return Ok(change);
        }
        // Its error is held back, so that the requests of both go into one batch.
        let checked = change.find_contradictions(context).await;
        let memory = &mut change.changed;
        if memory.pipeline.is_paper() || memory.is_starter() {
            memory.write_reasoning(context).await?;
        } else {
            let tags = memory.has_tags();
            let lacks_reasoning = |shot: &Shot| shot.reasoning.is_none();
            change.learning = Some(memory.explain_and_learn(context, lacks_reasoning, tags).await?);
        }
        checked.map(|()| change)
    }

    async fn find_contradictions(&mut self, context: &RunContext) -> Result<()> {
        let shots = Vec::from_iter(&self.changed.shots);
        let verdicts = judge_blind(context, &self.changed.policy, &shots).await?;
        let causes = Vec::from_iter(verdicts.iter().filter_map(|verdict| verdict.error.as_deref()));
        self.unchecked = causes.len();
        if let Some(cause) = causes.first() {
            context.warn(Warning::NotChecked { shots: causes.len(), cause: brief(cause).into() });
        }
        let differs =
            |(shot, verdict): &(&Shot, Verdict)| verdict.decision() == Some(shot.label.opposite());
        let (shots, verdicts): (Vec<_>, Vec<_>) =
            shots.into_iter().zip(verdicts).filter(differs).unzip();
        let earlier = judge_blind(context, &self.old, &shots).await?;
        let contradiction =
            |((shot, verdict), earlier): ((&Shot, Verdict), Verdict)| Contradiction {
                id: shot.id.clone(),
                label: shot.label,
                reasoning: verdict.reasoning.unwrap_or_default(),
                is_new: earlier.decision() == Some(shot.label),
            };
        self.contradictions =
            Some(shots.into_iter().zip(verdicts).zip(earlier).map(contradiction).collect());
        Ok(())
    }

    /// Makes the change in the memory as it is by now, so that labels which came meanwhile are kept.
    pub(crate) fn apply(&self, memory: &mut Memory) -> Result<()> {
        memory.check_policy_is_still(&self.old)?;
        memory.set_policy(self.changed.policy.clone());
        match &self.learning {
            Some(learning) => memory.take_learning(self.changed.clone(), learning),
            None => memory.take_explanations(&self.changed),
        }
        Ok(())
    }
}

async fn judge_blind(
    context: &RunContext,
    policy: &Policy,
    shots: &[&Shot],
) -> Result<Vec<Verdict>> {
    let judge = Judge::blind(&context.auditor, policy, Vec::new());
    judge.judge_shots(context, "checking the labels", shots).await
}

impl fmt::Display for PolicyChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_same = self.old.text == self.changed.policy.text;
        let rows = self.changed.label_rows();
        let labels = rows.iter().filter(|row| row.history.is_some());
        let held_out = labels.clone().filter(|row| row.shot.is_none()).count();
        let outcome = if is_same { "has the same text as before" } else { "is changed" };
        write!(f, "the policy {outcome}; kept {}", count(labels.count(), "label"))?;
        if held_out > 0 && !is_same {
            write!(
                f,
                "\nno model checks held-out labels, so reread the {held_out} of them under the new text"
            )?;
        }
        let Some(contradictions) = &self.contradictions else {
            return write!(
                f,
                "\nwith a `Settings::model`, this command lists the labels that the text seems to \
                 contradict, and writes the reasoning and the guidelines"
            );
        };
        if contradictions.is_empty() {
            let checked = count(self.changed.shots.len() - self.unchecked, "shot");
            return write!(
                f,
                "\nby the policy alone, the model agrees with the labels of {checked}"
            );
        }
        let before = if is_same { "" } else { ", where the model did not agree before either" };
        for (is_new, which) in [(true, ", where the old text did not"), (false, before)] {
            let listed = Vec::from_iter(contradictions.iter().filter(|each| each.is_new == is_new));
            if !listed.is_empty() {
                write!(
                    f,
                    "\nthe policy seems to contradict {}{which}:",
                    count(listed.len(), "label")
                )?;
            }
            for Contradiction { id, label, reasoning, .. } in listed {
                write!(
                    f,
                    "\n  {} is labelled {label}. {}",
                    excerpt(id, usize::MAX),
                    excerpt(reasoning, 300)
                )?;
            }
        }
        write!(
            f,
            "\nlabels outrank the policy, and the judge learns from these until `auditor memory correct` changes them"
        )
    }
}
