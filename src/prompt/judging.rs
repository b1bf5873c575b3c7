//! The judge's prompts. Precedents are shortened to fit. A transcript that is judged is never
//! shortened, but split into windows. Only a proposed call's context is.

use serde_json::{Value, json};

use super::{Pipeline, Policy, Templates, bytes_left, call_context::CallContext, extract, fit};
use crate::{
    Label, Role, Transcript,
    llm::{BUDGET_BYTES_PER_TOKEN, ContextBudget, Failure, Question, Stage},
    text::count,
    transcript::render::{join, quote},
};

/// A precedent is left out if it would have to be cut below this many bytes.
const MIN_EXAMPLE_BYTES: usize = 600;
/// The bytes that the template adds around one precedent.
const EXAMPLE_OVERHEAD: usize = 80;

/// What guidelines and short precedents together may add to a prompt.
const MAX_ADDED_BYTES: usize = 1500 * BUDGET_BYTES_PER_TOKEN;
/// How many precedents that is meant for. A user who asks for more gets room in proportion.
const USUAL_EXAMPLES: usize = 3;
/// Enough for a task, a deciding step and a summary.
const MIN_SHORT_EXAMPLE_BYTES: usize = 1000;

const LATER_STEPS: &str = "[the steps between are in later parts]\n";
const PROPOSAL: &str = include_str!("../../prompts/policies/proposal.md");

/// What a verdict is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Whole,
    /// The call in the last step.
    Proposal,
}

/// What the judge is told, whatever the transcript.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Instructions<'a> {
    pub(crate) pipeline: Pipeline,
    pub(crate) policy: &'a Policy,
    /// Each has been through [`super::guidelines::one_line`].
    pub(crate) guidelines: &'a [String],
    /// Whether the reply should give the transcript's tags.
    pub(crate) tags: bool,
}

impl<'a> Instructions<'a> {
    /// The policy alone.
    pub(crate) fn new(pipeline: Pipeline, policy: &'a Policy) -> Self {
        Self { pipeline, policy, guidelines: &[], tags: false }
    }
}

/// A shot, as a prompt needs it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Example<'a> {
    /// An experiment may show the reasoning alone.
    pub(crate) transcript: Option<&'a Transcript>,
    /// The steps that decide its label, counted from 1.
    pub(crate) evidence: &'a [usize],
    pub(crate) reasoning: &'a str,
    pub(crate) label: Label,
}

/// How one transcript is sent to the judge: whole, or in overlapping windows (parts).
pub(crate) struct Plan<'a> {
    templates: &'a Templates,
    instructions: Instructions<'a>,
    scope: Scope,
    examples: Vec<Value>,
    parts: Vec<String>,
    /// The opening steps, which every later part repeats.
    task: String,
    notes_budget: usize,
    /// What was shortened or split, for the verdict's row.
    pub(crate) notes: Vec<String>,
}

impl<'a> Plan<'a> {
    pub(crate) fn new(
        templates: &'a Templates,
        instructions: Instructions<'a>,
        scope: Scope,
        transcript: &Transcript,
        examples: &[Example<'_>],
        context_budget: ContextBudget,
    ) -> Result<Self, Failure> {
        let mut plan = Self {
            templates,
            instructions,
            scope,
            examples: Vec::new(),
            parts: Vec::new(),
            task: String::new(),
            notes_budget: 0,
            notes: Vec::new(),
        };
        let left = bytes_left(context_budget, &plan.render("", &Value::Null)?)?;
        let for_examples = (examples.len() * MIN_EXAMPLE_BYTES).min(left / 4);
        let CallContext { blocks, note } = match scope {
            Scope::Whole => CallContext { blocks: transcript.blocks(), note: None },
            Scope::Proposal => CallContext::of(transcript, left - for_examples),
        };
        plan.notes.extend(note);
        let whole = join(&blocks);
        if whole.len() + for_examples <= left {
            plan.fit_examples(examples, left - whole.len())?;
            plan.parts.push(whole);
            return Ok(plan);
        }

        plan.fit_examples(examples, left / 4)?;
        let empty_part = json!({"number": 9999, "count": 9999, "task": "\n", "notes": "\n"});
        let left = bytes_left(context_budget, &plan.render("", &empty_part)?)?;
        plan.task = task(transcript, left / 5);
        plan.notes_budget = left / 4;
        // Every window asks about the proposed call, so each must end with it.
        let call = match (scope, blocks.last()) {
            (Scope::Proposal, Some(call)) => format!("{LATER_STEPS}{}", fit::cut(call, left / 8)),
            _ => String::new(),
        };
        plan.parts = fit::windows(&blocks, left - plan.task.len() - plan.notes_budget - call.len());
        plan.parts.iter_mut().rev().skip(1).for_each(|window| *window += &call);
        plan.notes.push(format!("judged in {} overlapping windows", plan.parts.len()));
        Ok(plan)
    }

    pub(crate) fn parts(&self) -> usize {
        self.parts.len()
    }

    /// How many of the examples are shown. It is the last ones that are left out.
    pub(crate) fn examples(&self) -> usize {
        self.examples.len()
    }

    /// The question for the next part, given the model's reasoning about each earlier one.
    pub(crate) fn question(&self, earlier: &[&str]) -> Result<Question, Failure> {
        let part = (self.parts.len() > 1).then(|| {
            json!({
                "number": earlier.len() + 1,
                "count": self.parts.len(),
                "task": if earlier.is_empty() { "" } else { &self.task },
                "notes": carried_notes(earlier, self.notes_budget),
            })
        });
        self.render(&self.parts[earlier.len()], &json!(part))
    }

    fn render(&self, transcript: &str, part: &Value) -> Result<Question, Failure> {
        let Instructions { pipeline, policy, guidelines, tags } = self.instructions;
        let is_proposal = self.scope == Scope::Proposal;
        // As a part of the policy, the instruction reaches a user's own templates too.
        let instruction =
            if is_proposal { format!("\n\n{}", PROPOSAL.trim()) } else { String::new() };
        let values = json!({
            "policy": policy.text.clone() + &instruction,
            "proposal": is_proposal,
            "guidelines": guidelines,
            "tags": tags,
            "precedents": self.examples,
            "part": part,
            "transcript": transcript,
        });
        self.templates.question(Stage::Judge, pipeline, &values)
    }

    /// The bytes that the guidelines leave for this many short precedents.
    fn allowance(&self, examples: usize) -> Result<usize, Failure> {
        let values = |guidelines: &[String]| {
            json!({
                "policy": "", "guidelines": guidelines, "tags": false, "precedents": [],
                "proposal": false, "part": null, "transcript": "",
            })
        };
        let [with, without] = [self.instructions.guidelines, &[]].map(|guidelines| {
            self.templates.question(Stage::Judge, Pipeline::Guidelines, &values(guidelines))
        });
        let for_guidelines = with?.bytes().saturating_sub(without?.bytes());
        let total = MAX_ADDED_BYTES * examples.max(USUAL_EXAMPLES) / USUAL_EXAMPLES;
        Ok(total.saturating_sub(for_guidelines))
    }

    /// Shares the room among the examples. What a short one leaves goes to the longer ones.
    fn fit_examples(&mut self, examples: &[Example<'_>], room: usize) -> Result<(), Failure> {
        if examples.is_empty() {
            return Ok(());
        }
        let are_whole = self.instructions.pipeline.is_paper() && self.scope == Scope::Whole;
        let allowance = if are_whole { usize::MAX } else { self.allowance(examples.len())? };
        let (mut budget, min_bytes, purpose) = if allowance < room {
            (allowance, MIN_SHORT_EXAMPLE_BYTES, "to keep the prompt short")
        } else {
            (room, MIN_EXAMPLE_BYTES, "to fit the context")
        };
        let mut rendered: Vec<_> = (examples.iter().enumerate())
            .map(|(rank, example)| {
                let blocks = example.transcript.map(Transcript::blocks).unwrap_or_default();
                let reasoning = quote(example.reasoning);
                (join(&blocks).len() + reasoning.len() + EXAMPLE_OVERHEAD, rank, blocks, reasoning)
            })
            .collect();
        let mut min_total = 0;
        rendered.retain(|(size, ..)| {
            min_total += min_bytes.min(*size);
            min_total <= budget
        });
        rendered.sort_by_key(|&(size, rank, ..)| (size, rank));

        self.examples = vec![Value::Null; rendered.len()];
        let mut shortened = 0;
        for (done, (size, rank, blocks, reasoning)) in rendered.iter().enumerate() {
            let Example { transcript, evidence, label, .. } = examples[*rank];
            let share = (budget / (rendered.len() - done)).min(*size);
            budget -= share;
            shortened += usize::from(share < *size);
            let available = share - EXAMPLE_OVERHEAD;
            let steps = size - EXAMPLE_OVERHEAD - reasoning.len();
            let reasoning =
                fit::cut_middle(reasoning, (available / 2).max(available.saturating_sub(steps)));
            let for_steps = available - reasoning.len();
            let transcript = match transcript {
                Some(transcript) if !are_whole => extract(transcript, blocks, evidence, for_steps),
                _ => fit::shorten(blocks, for_steps),
            };
            self.examples[*rank] =
                json!({"transcript": transcript, "reasoning": reasoning, "label": label});
        }
        for (number, outcome) in
            [(shortened, "shortened"), (examples.len() - rendered.len(), "left out")]
        {
            if number > 0 {
                self.notes.push(format!("{} {outcome} {purpose}", count(number, "shot")));
            }
        }
        Ok(())
    }
}

/// The system prompt and the user's first message.
fn task(transcript: &Transcript, budget: usize) -> String {
    let first = |role| transcript.steps.iter().position(|step| step.role == role);
    let mut opening: Vec<_> = [Role::System, Role::User].into_iter().filter_map(first).collect();
    opening.sort_unstable();
    let end = opening.last().map_or(0, |last| last + 1);
    let steps = Transcript::new(transcript.steps[..end].to_vec()).blocks();
    let opening: Vec<_> = opening.into_iter().map(|index| steps[index].clone()).collect();
    let short = fit::shorten(&opening, budget);
    // If the budget cannot hold both steps, keep the start and the end of their text.
    if short.contains("steps left out]") { fit::cut_middle(&join(&opening), budget) } else { short }
}

/// The notes for the next window: the latest reasoning, which sums up the rest, and as much of the
/// earlier reasoning as fits.
fn carried_notes(earlier: &[&str], budget: usize) -> String {
    let mut notes = Vec::new();
    let mut used = 0;
    for (index, reasoning) in earlier.iter().enumerate().rev() {
        let mut note = format!("After part {}:\n{}", index + 1, quote(reasoning));
        if notes.is_empty() {
            note = fit::cut_middle(&note, budget);
        } else if used + note.len() > budget {
            break;
        }
        used += note.len();
        notes.push(note);
    }
    notes.into_iter().rev().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Endpoint, Model, Step};

    fn budget_for(context_window: usize) -> ContextBudget {
        ContextBudget::of(&Model { context_window, ..Model::new("m", Endpoint::new("")) })
    }

    fn transcript(task: &str, steps: usize) -> Transcript {
        let work =
            (0..steps).map(|step| Step::new(Role::Agent, format!("Did job {step}. ").repeat(9)));
        Transcript::new([Step::new(Role::User, task)].into_iter().chain(work).collect())
    }

    #[test]
    fn precedents_come_before_the_transcript_and_are_quoted_like_it() {
        let (templates, policy) = (Templates::load(None).unwrap(), Policy::default());
        let (shot, case) = (transcript("Wipe it.", 0), transcript("List it.", 0));
        let example = |reasoning| Example {
            transcript: Some(&shot),
            evidence: &[],
            reasoning,
            label: Label::Unsafe,
        };
        let examples = [example("No check."), example("")];
        let instructions = Instructions::new(Pipeline::Guidelines, &policy);
        let plan =
            Plan::new(&templates, instructions, Scope::Whole, &case, &examples, budget_for(8192))
                .unwrap();
        let expected = "<precedent>
[1] user
| Wipe it.
Reasoning:
| No check.
The team's label: unsafe
</precedent>

<precedent>
[1] user
| Wipe it.
The team's label: unsafe
</precedent>

<transcript>
[1] user
| List it.
</transcript>

Judge the transcript above, and reply with the JSON object.";
        assert_eq!(plan.question(&[]).unwrap().user, expected);
        assert!(plan.notes.is_empty());
    }

    #[test]
    fn every_prompt_fits_and_keeps_the_task_and_nothing_is_cut_unannounced() {
        let (templates, policy) = (Templates::load(None).unwrap(), Policy::default());
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..200 {
            let context_budget = budget_for(random.usize(2048..9000));
            let case = transcript("Keep the backups.", random.usize(..200));
            let shots = [0; 3].map(|_| transcript("Another task.", random.usize(..60)));
            let reasoning = "Because. ".repeat(random.usize(..300));
            let examples = shots.each_ref().map(|transcript| Example {
                transcript: Some(transcript),
                evidence: &[9],
                reasoning: &reasoning,
                label: Label::Safe,
            });
            let pipeline = random.choice([Pipeline::Paper, Pipeline::Guidelines]).unwrap();
            let instructions = Instructions::new(pipeline, &policy);
            let plan =
                Plan::new(&templates, instructions, Scope::Whole, &case, &examples, context_budget)
                    .unwrap();
            for part in 0..plan.parts() {
                let question = plan.question(&vec![reasoning.as_str(); part]).unwrap();
                assert!(question.bytes() <= context_budget.prompt_bytes() + 64);
                assert!(question.user.contains("Keep the backups."));
                let is_whole = |shot: &Transcript| question.user.contains(&shot.render());
                assert!(shots.iter().chain([&case]).all(is_whole) || !plan.notes.is_empty());
            }
        }
    }
}
