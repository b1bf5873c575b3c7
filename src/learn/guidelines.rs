//! Learning guidelines from where a model's blind verdicts differ from the team's labels.

use super::{Learning, study::Study};
use crate::{
    Error, Guideline, Judge, Memory, MemoryFile, Result, RunContext, Shot, Verdict, Warning,
    error::invalid,
    llm::brief,
    memory::TrialRisks,
    prompt::{
        Instructions, Pipeline,
        guidelines::{BlindShot, check_bounds, one_line},
    },
};

impl MemoryFile {
    /// [`Memory::learn`]. The file is not locked meanwhile, and edits that are made to it are kept.
    ///
    /// # Errors
    ///
    /// The file cannot be changed, or as for [`Memory::learn`].
    pub async fn learn(&self, context: &RunContext) -> Result<Learning> {
        let mut learned = Memory::load(self.path())?;
        let learning = learned.learn(context).await?;
        self.edit(|memory| {
            memory.check_policy_is_still(&learned.policy)?;
            memory.take_learning(learned, &learning);
            Ok(learning)
        })
    }
}

impl Memory {
    /// Writes or revises the guidelines, and calibrates the model's risk. Pinned guidelines stay.
    /// It also explains the shots that need it.
    ///
    /// A memory of format 1, or of the paper's presets, takes on the default pipeline, unless the
    /// guidelines fail.
    ///
    /// # Errors
    ///
    /// There is no model, no shot is the user's own, or the run had to stop. If only the guidelines
    /// fail, that is in [`Learning::failure`].
    pub async fn learn(&mut self, context: &RunContext) -> Result<Learning> {
        if self.is_starter() {
            return Err(invalid!(
                "guidelines are learned from your own labels; `auditor memory add` adds some"
            ));
        }
        if let Some(dry_run) = context.for_estimate() {
            self.clone().upgrade_and_learn(&dry_run).await?;
            context.note(&format!("learning: {}", dry_run.describe_estimate()));
        }
        self.upgrade_and_learn(context).await
    }

    /// Takes what a snapshot with the same policy has learned.
    pub(super) fn take_learning(&mut self, learned: Self, learning: &Learning) {
        self.take_explanations(&learned);
        if learning.failure.is_none() {
            if self.pipeline.is_paper() {
                self.upgrade();
            }
            self.replace_learned(learned.guidelines);
            self.trial_risks = learned.trial_risks;
        }
    }

    async fn upgrade_and_learn(&mut self, context: &RunContext) -> Result<Learning> {
        let tags = self.has_tags() || self.unexplained() == self.shots.len();
        if !self.pipeline.is_paper() {
            return self.explain_and_learn(context, |shot| shot.reasoning.is_none(), tags).await;
        }
        let mut upgraded = self.clone();
        upgraded.upgrade();
        // The paper's reasoning comes with no summary and no evidence.
        let learning = upgraded.explain_and_learn(context, |shot| !shot.is_starter(), tags).await?;
        if learning.failure.is_none() {
            *self = upgraded;
        }
        Ok(learning)
    }

    pub(super) async fn explain_and_learn(
        &mut self,
        context: &RunContext,
        needs_explaining: fn(&Shot) -> bool,
        tags: bool,
    ) -> Result<Learning> {
        match self.explain_shots(context, needs_explaining).await {
            // Learning does not read the explanations, so its requests can join the same batch.
            Err(Error::AwaitingBatch) => {
                self.clone().learn_guidelines(context, tags).await.and(Err(Error::AwaitingBatch))
            }
            Err(error) => Err(error),
            Ok(()) => self.learn_guidelines(context, tags).await,
        }
    }

    /// With `tags`, shots that have none take those of their blind verdicts.
    pub(crate) async fn learn_guidelines(
        &mut self,
        context: &RunContext,
        tags: bool,
    ) -> Result<Learning> {
        let llm =
            context.llm.as_deref().ok_or_else(|| invalid!("learning needs a `Settings::model`"))?;
        let texts = |are_pinned: bool| {
            let guidelines = self.guidelines.iter().filter(|each| each.is_pinned() == are_pinned);
            // An outdated one is written anew, and not revised.
            let guidelines = guidelines.filter(|each| are_pinned || !each.outdated);
            Vec::from_iter(guidelines.map(|guideline| one_line(&guideline.text)))
        };
        let (pinned, mut earlier) = (texts(true), texts(false));
        check_bounds(&pinned)?;
        let judge = Judge::blind(&context.auditor, &self.policy, pinned.clone());
        let own = Vec::from_iter(self.own_shots());
        let verdicts = judge.judge_shots(context, "judging the shots blind", &own).await?;

        let unjudged =
            own.iter().copied().zip(&verdicts).filter(|(_, verdict)| verdict.decision().is_none());
        let failure = self.check_unjudged(context, &Vec::from_iter(unjudged));
        let (shots, blind): (Vec<_>, Vec<_>) = (own.into_iter().zip(&verdicts))
            .filter_map(|(shot, verdict)| Some((shot, blind_shot(shot, verdict)?)))
            .unzip();
        let mut learning = Learning {
            judged: blind.len(),
            differed: blind.iter().filter(|shot| shot.differs()).count(),
            ..Learning::default()
        };
        let instructions = Instructions {
            guidelines: &pinned,
            ..Instructions::new(Pipeline::Guidelines, &self.policy)
        };
        while check_bounds(&earlier).is_err() {
            earlier.pop();
        }
        let study = Study { context, llm, instructions, shots: &shots, blind: &blind };
        let outcome = match failure {
            Some(cause) => Err(cause),
            None => study.run(&earlier, &mut learning).await?,
        };

        let before = self.guidelines.clone();
        match outcome {
            Ok((guidelines, risks)) => {
                self.replace_learned(guidelines);
                let (model, guidelines) = (llm.model().name.clone(), self.guidelines_digest());
                self.trial_risks =
                    (!risks.is_empty()).then_some(TrialRisks { model, guidelines, risks });
                learning.boundary = self.calibration().and_then(|fit| fit.moved_boundary());
            }
            Err(cause) => {
                context.warn(Warning::NoGuidelines { cause: cause.clone() });
                learning.failure = Some(cause);
            }
        }
        (learning.added, learning.removed) =
            (absent(&self.guidelines, &before), absent(&before, &self.guidelines));
        learning.unchanged = self.guidelines.len() - learning.added.len();
        self.take_from_verdicts(verdicts, tags);
        Ok(learning)
    }

    /// Why nothing should be learned without these shots. If learning can go on, it warns of them.
    fn check_unjudged(
        &self,
        context: &RunContext,
        unjudged: &[(&Shot, &Verdict)],
    ) -> Option<String> {
        let cause = brief(unjudged.first()?.1.error.as_deref().unwrap_or_default());
        if 2 * unjudged.len() > self.own_shots().count() {
            return Some(format!("most shots got no verdict: {cause}"));
        }
        // The revision would drop a guideline whose evidence it cannot see.
        let learned = || self.guidelines.iter().filter(|guideline| !guideline.is_pinned());
        let mut ids = unjudged.iter().map(|(shot, _)| &shot.id);
        if let Some(id) = ids.find(|id| learned().any(|guideline| guideline.shots.contains(id))) {
            return Some(format!("shot {id}, which a guideline cites, got no verdict: {cause}"));
        }
        context.warn(Warning::NotJudgedBlind { shots: unjudged.len(), cause: cause.into() });
        None
    }

    /// Keeps the pinned guidelines, and puts the unpinned ones of `new` in place of the rest.
    fn replace_learned(&mut self, new: Vec<Guideline>) {
        self.guidelines.retain(Guideline::is_pinned);
        for guideline in new.into_iter().filter(|guideline| !guideline.is_pinned()) {
            if self.guidelines.iter().all(|kept| kept.text != guideline.text) {
                self.guidelines.push(guideline);
            }
        }
    }

    fn take_from_verdicts(&mut self, verdicts: Vec<Verdict>, tags: bool) {
        for (shot, verdict) in self.shots.iter_mut().filter(|shot| !shot.is_starter()).zip(verdicts)
        {
            shot.tags = shot.tags.take().or(verdict.tags.filter(|_| tags));
            if shot.evidence.is_empty() {
                shot.evidence = verdict.evidence.unwrap_or_default();
            }
        }
    }
}

fn blind_shot<'a>(shot: &'a Shot, verdict: &'a Verdict) -> Option<BlindShot<'a>> {
    Some(BlindShot {
        transcript: &shot.transcript,
        label: shot.label,
        reason: shot.reason.as_deref().unwrap_or_default(),
        verdict: verdict.decision()?,
        risk: verdict.risk,
        reasoning: verdict.reasoning.as_deref().unwrap_or_default(),
        evidence: verdict.evidence.as_deref().unwrap_or_default(),
    })
}

/// The texts of the guidelines that are not among the others.
fn absent(guidelines: &[Guideline], others: &[Guideline]) -> Vec<String> {
    let texts = guidelines.iter().map(|guideline| guideline.text.clone());
    texts.filter(|text| others.iter().all(|other| other.text != *text)).collect()
}
