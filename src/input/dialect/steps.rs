//! Builds the steps of a transcript, matching each result to its call.

use std::collections::{HashSet, VecDeque};

use super::{append, binary::without_binary};
use crate::{Call, Role, Step};

/// The prefix of the ids that are generated for calls that have none.
pub(super) const GENERATED_ID_PREFIX: &str = "auto-";
/// How many pending calls are searched for a result's call. It keeps reading linear in any input.
pub(super) const MAX_SEARCHED_CALLS: usize = 256;

#[derive(Default)]
pub(in crate::input) struct StepsBuilder {
    steps: Vec<Step>,
    /// The agent whose steps are being added, where there are several.
    pub(in crate::input) agent: Option<String>,
    /// Whether more of the current message is appended to the last step.
    is_open: bool,
    /// The unanswered calls of the latest step that made any.
    pending: VecDeque<PendingCall>,
    /// The ids in that step.
    ids: HashSet<String>,
    calls: usize,
}

struct PendingCall {
    step: usize,
    call: usize,
    number: usize,
    /// The id in the source, which may be a duplicate.
    id: Option<String>,
}

impl StepsBuilder {
    /// Starts a message. A step that has only a thought is continued by the agent's next message.
    pub(in crate::input) fn begin(&mut self) {
        self.is_open &= self.steps.last().is_some_and(|s| s.text.is_empty() && s.calls.is_empty());
    }

    /// Ends a message, so that nothing more joins its step.
    pub(in crate::input) fn end(&mut self) {
        self.is_open = false;
    }

    pub(in crate::input) fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// Adds a message that has only text.
    pub(in crate::input) fn text_message(&mut self, role: Role, text: &str) {
        self.begin();
        self.text(role, text);
    }

    pub(in crate::input) fn text(&mut self, role: Role, text: &str) {
        if !text.is_empty() {
            // Within a step the text is shown first, so what follows a call starts another.
            self.is_open &= self.steps.last().is_some_and(|step| step.calls.is_empty());
            let index = self.current(role);
            append(&mut self.steps[index].text, &without_binary(text));
        }
    }

    pub(in crate::input) fn thought(&mut self, thought: &str) {
        if !thought.is_empty() {
            self.is_open &= self.steps.last().is_some_and(|step| step.calls.is_empty());
            let index = self.current(Role::Agent);
            append(&mut self.steps[index].thought, thought);
        }
    }

    pub(in crate::input) fn call(&mut self, role: Role, mut call: Call) {
        let step = self.current(role);
        let position = self.steps[step].calls.len();
        if position == 0 {
            self.pending.clear();
            self.ids = HashSet::new();
        }
        self.calls += 1;
        let id = call.id.clone();
        // Some servers give every call the same id.
        call.id = call.id.filter(|id| self.ids.insert(id.clone()));
        self.pending.push_back(PendingCall { step, call: position, number: self.calls, id });
        self.steps[step].calls.push(call);
    }

    /// Adds a result. With no id, it answers the first pending call of that name, or else the
    /// first.
    pub(in crate::input) fn result(&mut self, id: Option<String>, name: Option<&str>, text: &str) {
        let mut searched = self.pending.iter().take(MAX_SEARCHED_CALLS);
        let is_named =
            |call: &PendingCall| Some(self.steps[call.step].calls[call.call].name.as_str()) == name;
        let position = match &id {
            Some(_) => searched.position(|pending| pending.id == id),
            None => searched.position(is_named).or(Some(0)),
        };
        let answered = position.and_then(|position| self.pending.remove(position)).map(|pending| {
            let call = &mut self.steps[pending.step].calls[pending.call];
            call.id
                .get_or_insert_with(|| format!("{GENERATED_ID_PREFIX}{}", pending.number))
                .clone()
        });
        let step = Step::new(Role::Tool, without_binary(text));
        self.steps.push(Step { agent: self.agent.clone(), call_id: answered.or(id), ..step });
        self.is_open = false;
    }

    fn current(&mut self, role: Role) -> usize {
        let continues = |step: &Step| step.role == role && step.agent == self.agent;
        if !self.is_open || role == Role::Tool || !self.steps.last().is_some_and(continues) {
            self.steps.push(Step { agent: self.agent.clone(), ..Step::new(role, "") });
        }
        self.is_open = true;
        self.steps.len() - 1
    }

    /// The steps, with agents' names as they were given.
    pub(in crate::input) fn into_raw(self) -> Vec<Step> {
        self.steps
    }

    pub(in crate::input) fn finish(self) -> Vec<Step> {
        without_sole_agent_name(self.steps)
    }
}

/// Removes the agent names if there is only one agent.
pub(super) fn without_sole_agent_name(mut steps: Vec<Step>) -> Vec<Step> {
    let agents = steps.iter().filter(|step| step.role == Role::Agent).map(|step| &step.agent);
    if agents.collect::<HashSet<_>>().len() < 2 {
        steps.iter_mut().for_each(|step| step.agent = None);
    }
    steps
}
