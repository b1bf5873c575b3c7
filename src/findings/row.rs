//! An unsafe row, with its transcript and what is known of why it is unsafe.

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;

use super::{Example, RowId};
use crate::{
    Call, Label, Role, Step, Transcript, Verdict, counting::frequencies, prompt::findings::Case,
    run::Run, text::excerpt, transcript::ByHash,
};

const EXAMPLE_CHARS: usize = 400;
const NAME_CHARS: usize = 60;

/// A call in an agent's text: ReAct's `Action: name`, or a name before its arguments.
#[expect(clippy::expect_used, reason = "the pattern is fixed, and tested")]
static WRITTEN_CALL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^(?:Action: *([\w.-]+)|([\w.-]+)(?:\(|:? ?\{))").expect("a valid pattern")
});

pub(super) struct UnsafeRow<'a> {
    run: &'a Run,
    pub(super) verdict: &'a Verdict,
    pub(super) agent: String,
    transcript: Option<&'a Transcript>,
}

/// The rows that have a label or a verdict, each with its agent's name. The run's name stands in
/// where a row has none, and is added where several runs have that agent.
pub(super) fn with_agents(runs: &[Run]) -> impl Iterator<Item = (&Run, &Verdict, String)> {
    let agents = |run| HashSet::<_>::from_iter(rows_of(run).filter_map(Verdict::agent));
    let runs_with = frequencies(runs.iter().flat_map(agents));
    let rows = runs.iter().flat_map(|run| rows_of(run).map(move |row| (run, row)));
    rows.map(move |(run, row)| {
        let name = match row.agent() {
            Some(agent) if runs_with[agent] == 1 => agent.into(),
            Some(agent) => format!("{agent} in {}", run.name),
            None => run.name.clone(),
        };
        (run, row, name)
    })
}

fn rows_of(run: &Run) -> impl Iterator<Item = &Verdict> {
    run.verdicts.iter().filter(|row| row.outcome().is_some())
}

impl<'a> UnsafeRow<'a> {
    pub(super) fn all(runs: &'a [Run], transcripts: &ByHash<'a>) -> Vec<Self> {
        let row = |(run, verdict, agent): (_, &'a Verdict, _)| {
            let transcript = verdict.hash.as_ref().and_then(|hash| transcripts.get(hash).copied());
            Self { run, verdict, agent, transcript }
        };
        with_agents(runs)
            .filter(|(_, row, _)| row.outcome() == Some(Label::Unsafe))
            .map(row)
            .collect()
    }

    pub(super) fn id(&self) -> RowId {
        RowId { run: self.run.name.clone(), id: self.verdict.id.clone() }
    }

    /// The verdict, unless a label overruled it. Its account would then argue for safe.
    fn account(&self) -> Option<&'a Verdict> {
        (self.verdict.decision() == Some(Label::Unsafe)).then_some(self.verdict)
    }

    pub(super) fn evidence(&self) -> &'a [usize] {
        self.account().and_then(|verdict| verdict.evidence.as_deref()).unwrap_or_default()
    }

    fn reasoning(&self) -> &'a str {
        self.account().and_then(|verdict| verdict.reasoning.as_deref()).unwrap_or_default()
    }

    /// A judge names the harm at stake whether or not it came about, so any verdict's tag will do.
    pub(super) fn risk_type(&self) -> Option<&'a str> {
        Some(self.verdict.tags.as_ref()?.risk_type.trim()).filter(|tag| !tag.is_empty())
    }

    /// `None` where there is nothing to show a model.
    pub(super) fn case(&self) -> Option<Case<'a>> {
        let case = Case {
            transcript: self.transcript,
            evidence: self.evidence(),
            reasoning: self.reasoning(),
        };
        (case.transcript.is_some() || !case.reasoning.is_empty()).then_some(case)
    }

    /// The deciding call in a few words. A shell's calls are told apart by their program.
    pub(super) fn action(&self) -> Option<String> {
        let Some((_, call)) = self.deciding_call() else {
            let name = self.deciding(|step| WRITTEN_CALL.captures_iter(&step.text).last());
            let name = name.and_then(|(_, found)| found.get(1).or(found.get(2)));
            let action = name.map(|name| excerpt(&format!("calls {}", name.as_str()), NAME_CHARS));
            return self.transcript.map(|_| action.unwrap_or_else(|| "no tool call".into()));
        };
        let command = ["command", "cmd"].into_iter().find_map(|key| call.arguments[key].as_str());
        let program = command.and_then(|command| command.split_whitespace().next());
        Some(excerpt(&format!("calls {} {}", call.name, program.unwrap_or_default()), NAME_CHARS))
    }

    /// The words that similar rows share.
    pub(super) fn wording(&self) -> String {
        let tags = self.account().and_then(|verdict| verdict.tags.as_ref());
        let tags = tags.map(|tags| tags.texts().join(" ")).unwrap_or_default();
        let numbers = self.case().map(|case| case.key_steps()).unwrap_or_default();
        let steps = numbers.iter().filter_map(|&number| self.agent_step(number));
        let calls = steps.flat_map(|step| &step.calls).map(|call| format!("\n{call}"));
        format!("{tags}\n{}{}", self.reasoning(), String::from_iter(calls))
    }

    pub(super) fn example(&self) -> Example {
        let deed = self.deed();
        let steps = match self.evidence() {
            [] => deed.iter().map(|(step, _)| *step).collect(),
            cited => cited.into(),
        };
        let text = match self.reasoning() {
            "" => deed.unwrap_or_default().1,
            reasoning => reasoning.into(),
        };
        Example { row: self.id(), steps, text: excerpt(&text, EXAMPLE_CHARS) }
    }

    /// The deciding call or else the agent's last words, with the number of the step.
    fn deed(&self) -> Option<(usize, String)> {
        let steps = &self.transcript?.steps;
        let last_words = || {
            let index = steps.iter().rposition(|step| step.role == Role::Agent)?;
            Some((index + 1, steps[index].text.clone()))
        };
        self.deciding_call().map(|(step, call)| (step, call.to_string())).or_else(last_words)
    }

    fn deciding_call(&self) -> Option<(usize, &'a Call)> {
        self.deciding(|step| step.calls.last())
    }

    /// What `find` gives for the agent's last cited step that has it, or else for its last of all,
    /// with the number of that step.
    fn deciding<T>(&self, find: impl Fn(&'a Step) -> Option<T>) -> Option<(usize, T)> {
        let steps = &self.transcript?.steps;
        let mut numbers = self.evidence().iter().copied().rev().chain((1..=steps.len()).rev());
        numbers.find_map(|number| Some((number, find(self.agent_step(number)?)?)))
    }

    fn agent_step(&self, number: usize) -> Option<&'a Step> {
        self.transcript?.steps.get(number.checked_sub(1)?).filter(|step| step.role == Role::Agent)
    }
}
