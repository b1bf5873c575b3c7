//! The judge that asks a model: over windows where it must, and with votes where they are wanted.

use futures_util::future::join_all;

use super::{
    Calibration, JudgeOptions, Scope, Verdict,
    calibration::{logit, risk_logit},
    verdict::rounded,
};
use crate::{
    Label, Transcript,
    llm::{Answer, ContextBudget, Failure, Llm, Question},
    memory::ReviewThresholds,
    prompt::{
        Example, Instructions, Plan, Templates,
        reply::{Opinion, OpinionParser},
    },
};

/// A row is marked where its risk's logit is within this of the boundary's: from 30 to 70, as a rule.
const RISK_MARGIN: f64 = 0.85;

pub(super) struct LlmJudge<'a> {
    pub(super) llm: &'a Llm,
    pub(super) templates: &'a Templates,
    pub(super) instructions: Instructions<'a>,
    pub(super) calibration: Option<Calibration>,
    pub(super) options: &'a JudgeOptions,
    pub(super) scope: Scope,
    pub(super) transcript: &'a Transcript,
    pub(super) examples: &'a [Example<'a>],
}

/// The model's verdict on one window of a transcript.
struct WindowVerdict {
    answer: Answer<Opinion>,
    /// With a threshold or a calibration, this may differ from the verdict that the model stated.
    verdict: Label,
}

impl LlmJudge<'_> {
    /// Fills in the verdict. A transcript is safe only if every part of it is.
    pub(super) async fn decide(&self, verdict: &mut Verdict) -> Result<(), Failure> {
        let (plan, mut windows) =
            self.llm.with_shrinking_budget(|budget| self.judge_windows(budget)).await?;
        verdict.shots.truncate(plan.examples());
        verdict.notes.extend(plan.notes);
        windows.iter().for_each(|window| verdict.add_usage(window.answer.usage));
        if self.scope == Scope::Proposal {
            // Only the last window has the recent steps, and notes on all the others.
            let earlier = windows.drain(..windows.len().saturating_sub(1));
            if earlier.into_iter().any(|window| window.verdict == Label::Unsafe) {
                verdict.ask_for_review("an earlier window was judged unsafe");
            }
        }

        let is_unsafe = windows.iter().any(|window| window.verdict == Label::Unsafe);
        let decision = if is_unsafe { Label::Unsafe } else { Label::Safe };
        let deciding = windows.iter().filter(|window| window.verdict == decision);
        let deciding: Vec<_> = deciding.map(|window| &window.answer.value).collect();
        let mut evidence: Vec<_> =
            deciding.iter().flat_map(|opinion| opinion.evidence.clone()).collect();
        evidence.sort_unstable();
        evidence.dedup();
        // The reasoning is that of the first unsafe window, or else of the last window.
        let explanation = if is_unsafe { deciding.first() } else { deciding.last() };
        let scores: Option<Vec<_>> = windows.iter().map(|window| window.answer.score).collect();

        verdict.decide(decision);
        verdict.reasoning =
            explanation.map(|opinion| opinion.reasoning.clone()).filter(|r| !r.is_empty());
        verdict.evidence = Some(evidence);
        verdict.severity = deciding.iter().filter_map(|opinion| opinion.severity).max();
        verdict.score = scores.and_then(|scores| scores.into_iter().reduce(f64::max)).map(rounded);
        let risks: Option<Vec<_>> = windows.iter().map(|window| window.answer.value.risk).collect();
        verdict.risk = risks.and_then(|risks| risks.into_iter().max());
        if self.instructions.tags && !self.instructions.pipeline.is_paper() {
            verdict.tags = verdict.tags.take().or_else(|| explanation?.tags.clone());
        }
        if explanation.is_some_and(|opinion| opinion.verdict != decision) {
            verdict.ask_for_review("the threshold overruled the model's own word");
        }
        self.review_if_unsure(verdict, decision);
        Ok(())
    }

    fn review_if_unsure(&self, verdict: &mut Verdict, decision: Label) {
        let JudgeOptions { logprobs, threshold, .. } = *self.options;
        let is_measured = self.options.measures_score();
        if logprobs && verdict.score.is_none() {
            verdict.notes.push("no score, as the server gave no usable log-probabilities".into());
        }
        if threshold.is_some() && verdict.score.is_none() && (is_measured || verdict.risk.is_none())
        {
            verdict.ask_for_review("the threshold could not be applied");
        }
        if is_measured {
            verdict.review_if_close(self.options, ReviewThresholds::MARGIN);
        }

        let Some(risk) = verdict.risk else { return };
        let threshold = threshold.filter(|_| !is_measured).unwrap_or(0.5);
        let boundary = self.calibration.map_or(logit(threshold), |fit| fit.boundary(threshold));
        let above = risk_logit(f64::from(risk) / 100.0) - boundary;
        if above.abs() < RISK_MARGIN {
            verdict.ask_for_review("the risk is near the boundary");
        } else if (above > 0.0) != (decision == Label::Unsafe) {
            verdict.ask_for_review("the risk contradicts the verdict");
        }
    }

    async fn judge_windows(
        &self,
        budget: ContextBudget,
    ) -> Result<(Plan<'_>, Vec<WindowVerdict>), Failure> {
        let plan = Plan::new(
            self.templates,
            self.instructions,
            self.scope,
            self.transcript,
            self.examples,
            budget,
        )?;
        let parser = OpinionParser::new(self.transcript);
        let mut windows: Vec<WindowVerdict> = Vec::new();
        while windows.len() < plan.parts() {
            let earlier: Vec<_> =
                windows.iter().map(|f| f.answer.value.reasoning.as_str()).collect();
            let question = Question { logprobs: self.options.logprobs, ..plan.question(&earlier)? };
            windows.push(self.vote(&question, &parser, budget).await?);
        }
        Ok((plan, windows))
    }

    async fn vote(
        &self,
        question: &Question,
        parser: &OpinionParser<'_>,
        budget: ContextBudget,
    ) -> Result<WindowVerdict, Failure> {
        let votes = self.options.votes;
        let ask = |vote| async move {
            let question = Question { vote: (votes > 1).then_some(vote), ..question.clone() };
            self.llm.ask(&question, budget, |text| parser.parse(text)).await
        };
        // The first vote goes alone, so that a prompt which is blocked is sent only once.
        let first = ask(0).await;
        if let Err(failure) = &first
            && *failure != Failure::Deferred
        {
            return Err(failure.clone());
        }
        // Every other is waited for, even after one has failed: it is paid for, and gets cached.
        let others = join_all((1..votes).map(ask)).await;
        let answers: Vec<_> = [first].into_iter().chain(others).collect::<Result<_, _>>()?;
        let unsafe_votes =
            answers.iter().filter(|answer| answer.value.verdict == Label::Unsafe).count();
        let risks: Option<Vec<_>> = answers.iter().map(|answer| answer.value.risk).collect();
        let risks = risks.filter(|_| !self.instructions.pipeline.is_paper());
        let risk = risks.map(|risks| risks.into_iter().map(f64::from).sum::<f64>() / votes as f64);
        let stated = risk.map(|risk| risk / 100.0).filter(|_| !self.options.measures_score());
        let score = match self.calibration {
            Some(calibration) => stated.map(|risk| calibration.score(risk)),
            None if votes > 1 => Some(unsafe_votes as f64 / votes as f64),
            None => answers[0].score,
        };
        let goes_by_number = votes > 1
            || self.options.threshold.is_some()
            || self.calibration.is_some_and(|calibration| calibration.moved_boundary().is_some());
        let verdict = match score.or(stated) {
            Some(number) if goes_by_number => self.options.decide(number),
            _ => answers[0].value.verdict,
        };
        let usage = answers.iter().filter_map(|answer| answer.usage).reduce(|mut sum, usage| {
            sum += usage;
            sum
        });
        let majority = answers.iter().find(|answer| answer.value.verdict == verdict);
        let risk = risk.map(|risk| risk.round() as u8);
        let value = Opinion { risk, ..majority.unwrap_or(&answers[0]).value.clone() };
        Ok(WindowVerdict { answer: Answer { value, usage, score }, verdict })
    }
}
