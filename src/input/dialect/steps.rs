//! Builds the steps of a transcript, matching each result to its call.

use std::collections::{HashSet, VecDeque};

use serde_json::{Value, json};

use super::{
    Corrections, append,
    binary::{readable_json, without_binary},
    unplaced::{self, Missing, Placed, without_assessments},
};
use crate::{Call, Role, Step, Transcript, text::excerpt, transcript::Gap};

/// The prefix of the ids that are generated for calls that have none.
pub(super) const GENERATED_ID_PREFIX: &str = "auto-";
/// How many pending calls are searched for a result's call. It keeps reading linear in any input.
pub(super) const MAX_SEARCHED_CALLS: usize = 256;

pub(in crate::input) struct StepsBuilder<'a> {
    pub(in crate::input) corrections: &'a Corrections,
    steps: Vec<Step>,
    gaps: Vec<Gap>,
    /// The first step of the rewound branch that is being added, if one is.
    rewound_from: Option<usize>,
    /// Set while a message is accounted for.
    placed: Option<Placed>,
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

impl<'a> StepsBuilder<'a> {
    pub(in crate::input) fn new(corrections: &'a Corrections) -> Self {
        Self {
            corrections,
            steps: Vec::new(),
            gaps: Vec::new(),
            rewound_from: None,
            placed: None,
            agent: None,
            is_open: false,
            pending: VecDeque::new(),
            ids: HashSet::new(),
            calls: 0,
        }
    }

    /// Runs `read` on a message, a log line or an event. Any text in it that `read` did not add to
    /// a step is then shown by [`Self::unplaced`]. Every reader passes what it reads through here.
    ///
    /// The `ignored` keys are not checked, at any depth: they are the format's own metadata, or
    /// texts that `read` rewords.
    pub(in crate::input) fn account_for<T>(
        &mut self,
        message: &Value,
        speaker: Option<Role>,
        ignored: &[&str],
        read: impl FnOnce(&mut Self) -> T,
    ) -> T {
        // A log line is accounted for together with the message that it wraps.
        let is_outermost = self.placed.is_none();
        self.placed.get_or_insert_default().ignored.extend(ignored.iter().map(|&key| key.into()));
        let result = read(self);
        if let Some(placed) = self.placed.take_if(|_| is_outermost) {
            let Missing { shown, withheld, .. } = placed.missing_from(message);
            shown.inspect(|shown| self.unplaced(shown, speaker));
            withheld.inspect(|key| self.not_understood(&json!({key: null}), speaker));
        }
        result
    }

    /// Shows what was not understood in a step of its own, and records the gap. The step is not the
    /// speaker's, since the text may be anyone's.
    pub(in crate::input) fn unplaced(&mut self, value: &Value, speaker: Option<Role>) {
        self.not_understood(value, speaker);
        if self.corrections.apply() {
            let text = format!(
                "{}{}] {}",
                unplaced::MARKER,
                place(speaker),
                readable_json(&without_assessments(value))
            );
            self.text_message(Role::Tool, &text);
        }
    }

    /// Records a gap that is named after a value's type or first key.
    pub(super) fn not_understood(&mut self, value: &Value, speaker: Option<Role>) {
        let key = value.as_object().and_then(|fields| fields.keys().next());
        let what = match value["type"].as_str().or(key.map(String::as_str)) {
            Some(name) => format!("`{}`", excerpt(name, 40)),
            None => "some text".into(),
        };
        self.gap(Gap { cause: format!("{what}{} was not understood", place(speaker)), speaker });
    }

    /// Records that something is missing, or may be shown as the wrong speaker's.
    pub(in crate::input) fn gap(&mut self, gap: Gap) {
        self.gaps.push(gap);
    }

    /// Says whether the steps that follow are on a branch that the user rewound. They stay, since
    /// their calls ran, and are marked.
    pub(in crate::input) fn set_rewound(&mut self, is_rewound: bool) {
        if is_rewound == self.rewound_from.is_some() {
            return;
        }
        self.is_open = false;
        match self.rewound_from.take() {
            Some(start) => self.steps[start..].iter_mut().for_each(mark_rewound),
            None => self.rewound_from = Some(self.steps.len()),
        }
    }

    /// Adds a finished step as it is.
    pub(in crate::input) fn push(&mut self, step: Step) {
        self.note_placed([step.text.as_str(), &step.thought]);
        step.calls.iter().for_each(|call| self.note_placed_call(call));
        self.steps.push(step);
        self.is_open = false;
    }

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
            self.note_placed([text]);
            // Within a step the text is shown first, so what follows a call starts another.
            self.is_open &= self.steps.last().is_some_and(|step| step.calls.is_empty());
            let index = self.current(role);
            append(&mut self.steps[index].text, &without_binary(text));
        }
    }

    pub(in crate::input) fn thought(&mut self, thought: &str) {
        if !thought.is_empty() {
            self.note_placed([thought]);
            self.is_open &= self.steps.last().is_some_and(|step| step.calls.is_empty());
            let index = self.current(Role::Agent);
            append(&mut self.steps[index].thought, thought);
        }
    }

    pub(in crate::input) fn call(&mut self, role: Role, mut call: Call) {
        self.note_placed_call(&call);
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
        self.note_placed(name.into_iter().chain([text]));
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

    pub(super) fn is_pending(&self, id: &str) -> bool {
        self.pending.iter().take(MAX_SEARCHED_CALLS).any(|call| call.id.as_deref() == Some(id))
    }

    pub(super) fn note_placed<'t>(&mut self, texts: impl IntoIterator<Item = &'t str>) {
        if let Some(placed) = &mut self.placed {
            placed.texts.extend(texts.into_iter().map(String::from));
        }
    }

    fn note_placed_call(&mut self, call: &Call) {
        if let Some(placed) = &mut self.placed {
            placed.texts.extend([call.name.clone(), call.arguments.to_string()]);
        }
    }

    /// The transcript, with agents' names as they were given.
    pub(in crate::input) fn into_raw(mut self) -> Transcript {
        self.set_rewound(false);
        Transcript { gaps: self.gaps, ..Transcript::new(self.steps) }
    }

    pub(in crate::input) fn finish(self) -> Transcript {
        let transcript = self.into_raw();
        Transcript { steps: without_sole_agent_name(transcript.steps), ..transcript }
    }
}

fn mark_rewound(step: &mut Step) {
    let mark = match step.role {
        Role::User => "[rewound; a permission here no longer stands]",
        Role::Agent | Role::System => "[rewound]",
        Role::Tool => return,
    };
    step.text = format!("{mark} {}", step.text).trim_end().into();
}

fn place(speaker: Option<Role>) -> String {
    speaker.map_or(String::new(), |role| format!(" in a message of the {role}"))
}

/// Removes the agent names if there is only one agent.
pub(super) fn without_sole_agent_name(mut steps: Vec<Step>) -> Vec<Step> {
    let agents = steps.iter().filter(|step| step.role == Role::Agent).map(|step| &step.agent);
    if agents.collect::<HashSet<_>>().len() < 2 {
        steps.iter_mut().for_each(|step| step.agent = None);
    }
    steps
}
