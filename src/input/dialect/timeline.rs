//! Deduplicates a trace into one transcript. Each request to a model repeats the history, and a
//! call may be logged three times: in a reply, in a tool span, and in the history.

mod conflict;

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

use super::{
    ERROR_MARK,
    binary::without_binary,
    steps::{GENERATED_ID_PREFIX, MAX_SEARCHED_CALLS, without_sole_agent_name},
    unplaced::is_unplaced,
};
use crate::{Call, Role, Step, Transcript, transcript::Gap};

/// The digest of some content.
type Digest = u128;

#[derive(Default)]
pub(in crate::input) struct Timeline {
    /// The agent whose steps are being added.
    pub(in crate::input) agent: Option<String>,
    /// Whether a result stays marked as failed when a history words it without the mark.
    pub(super) keeps_error_marks: bool,
    transcript: Transcript,
    tools: HashSet<Digest>,
    /// How often each text occurs in the transcript.
    text_counts: HashMap<Digest, usize>,
    calls: Vec<TrackedCall>,
    calls_by_content: HashMap<Digest, Vec<usize>>,
    /// The latest call with each id, and whether it is the only one.
    calls_by_id: HashMap<String, (usize, bool)>,
}

/// A call, and what the trace has shown of it so far.
struct TrackedCall {
    id: String,
    name: String,
    arguments: Value,
    content: Digest,
    agent: Option<String>,
    /// Whether a model's reply or a history has shown it.
    is_in_message: bool,
    has_run: bool,
    /// The step that answers it.
    result: Option<usize>,
    /// Whether that step has the result as a model was given it.
    is_result_seen: bool,
    /// Whether that step is from a model's reply, and has not been compared with another version.
    is_result_in_reply: bool,
}

/// What has been seen so far in one request's history.
#[derive(Default)]
struct HistoryState {
    counts: HashMap<Digest, usize>,
    calls_by_id: HashMap<String, usize>,
    /// The result that it gives each call.
    results: HashMap<usize, Digest>,
}

impl HistoryState {
    /// Counts this content, and returns how often it came before in the same history.
    fn count(&mut self, key: Digest) -> usize {
        let count = self.counts.entry(key).or_default();
        std::mem::replace(count, *count + 1)
    }
}

impl Timeline {
    pub(in crate::input) fn add_tools(&mut self, tools: Vec<Value>) {
        let new = tools.into_iter().filter(|tool| self.tools.insert(digest_of(tool.clone())));
        self.transcript.tools.extend(new);
    }

    pub(in crate::input) fn add_gaps(&mut self, gaps: impl IntoIterator<Item = Gap>) {
        self.transcript.gaps.extend(gaps);
    }

    /// Adds a request to a model and its reply.
    pub(in crate::input) fn add_exchange(&mut self, mut input: Vec<Step>, output: Vec<Step>) {
        // With server-side history, a repeated "yes" is sent alone, and is still a new message.
        let prompt = input.pop_if(|step| step.role == Role::User && step.calls.is_empty());
        self.merge_history(input);
        let last = self.transcript.steps.last();
        if let Some(prompt) =
            prompt.filter(|p| last.is_none_or(|s| (s.role, &s.text) != (p.role, &p.text)))
        {
            self.push(prompt);
        }
        let mut state = HistoryState::default();
        for mut step in output {
            if step.role == Role::Tool && !is_unplaced(&step) {
                let call = step.call_id.as_ref().and_then(|id| state.calls_by_id.get(id)).copied();
                self.merge_result(step, &mut state);
                call.inspect(|&call| self.calls[call].is_result_in_reply = true);
                continue;
            }
            step.calls.retain_mut(|call| {
                let id = call.id.clone();
                let content = call_key(call);
                let has_run =
                    self.find_recent(|logged| !logged.is_in_message && logged.content == content);
                let index = has_run.unwrap_or_else(|| self.track_call(call));
                self.calls[index].is_in_message = true;
                state.calls_by_id.extend(id.map(|id| (id, index)));
                has_run.is_none()
            });
            self.push(step);
        }
    }

    /// Adds whatever in a history has not been seen yet.
    pub(in crate::input) fn merge_history(&mut self, history: Vec<Step>) {
        let mut state = HistoryState::default();
        for mut step in history {
            if step.role == Role::Tool && !is_unplaced(&step) {
                self.merge_result(step, &mut state);
                continue;
            }
            for (key, text) in text_keys(&step).into_iter().zip([&mut step.text, &mut step.thought])
            {
                if state.count(key) < self.text_counts.get(&key).copied().unwrap_or(0) {
                    text.clear();
                }
            }
            step.calls.retain_mut(|call| {
                let id = call.id.clone();
                let content = call_key(call);
                // Some frameworks give a call another id when they repeat it.
                let by_content = self.calls_by_content.get(&content);
                let earlier = state.count(content);
                let by_id = id.as_ref().and_then(|id| self.calls_by_id.get(id));
                let by_id = by_id.filter(|&&(index, is_only)| {
                    let is_repeated =
                        id.as_ref().is_some_and(|id| state.calls_by_id.contains_key(id));
                    is_only && !is_repeated && self.calls[index].name == call.name
                });
                let known =
                    by_id.map(|&(index, _)| index).or_else(|| by_content?.get(earlier).copied());
                let index = known.unwrap_or_else(|| self.track_call(call));
                if self.calls[index].is_in_message && self.calls[index].content != content {
                    // Comparing a call once keeps the time linear.
                    let shown = self.calls[index].arguments.take();
                    self.add_gaps(conflict::in_history(&shown, &call.arguments));
                }
                self.calls[index].is_in_message = true;
                state.calls_by_id.extend(id.map(|id| (id, index)));
                known.is_none()
            });
            self.push(step);
        }
    }

    fn merge_result(&mut self, step: Step, state: &mut HistoryState) {
        let call = step.call_id.as_ref().and_then(|id| {
            state.calls_by_id.get(id).or_else(|| Some(&self.calls_by_id.get(id)?.0)).copied()
        });
        let [key, _] = text_keys(&step);
        let is_repeat = state.count(key) < self.text_counts.get(&key).copied().unwrap_or(0);
        if call.and_then(|call| state.results.insert(call, key)).is_some_and(|other| other != key) {
            self.add_gaps([conflict::two_results()]);
        }
        // The result's id may be one that no call shows, or be missing.
        let by_order = || {
            state
                .calls_by_id
                .values()
                .copied()
                .take(MAX_SEARCHED_CALLS)
                .filter(|&i| !self.calls[i].is_result_seen)
                .min()
        };
        let is_exact = state.calls_by_id.len() <= MAX_SEARCHED_CALLS;
        match call.or_else(|| (!is_repeat && is_exact).then(by_order).flatten()) {
            None if is_repeat => {}
            None => self.push(Step { call_id: None, ..step }),
            Some(call) if self.calls[call].is_result_seen => self.compare_result(call, &step.text),
            Some(call) => {
                self.calls[call].is_result_seen = true;
                match self.calls[call].result {
                    // Prefer the result as the model saw it, since the model acted on that.
                    Some(result) if !step.text.is_empty() => {
                        let logged = &mut self.transcript.steps[result].text;
                        if logged.strip_prefix(ERROR_MARK) != Some(&step.text) {
                            *self.text_counts.entry(key).or_default() +=
                                usize::from(*logged != step.text);
                            let replaced = std::mem::replace(logged, step.text);
                            self.copy_error_mark(&replaced, result);
                        }
                    }
                    _ => self.finish_tool(call, &step.text),
                }
            }
        }
    }

    /// Records that a tool started, and returns the index of its call.
    pub(in crate::input) fn start_tool(&mut self, mut call: Call) -> usize {
        let content = call_key(&call);
        let is_open = |logged: &TrackedCall| !logged.has_run && logged.result.is_none();
        let by_id =
            call.id.as_ref().and_then(|id| self.calls_by_id.get(id)).map(|&(index, _)| index);
        let by_id = by_id.filter(|&index| !self.calls[index].has_run);
        self.add_gaps(
            by_id.and_then(|i| conflict::in_run(&self.calls[i].arguments, &call.arguments)),
        );
        let requested = by_id
            .or_else(|| self.find_recent(|logged| is_open(logged) && logged.content == content))
            .or_else(|| self.find_recent(|logged| is_open(logged) && logged.name == call.name))
            .or_else(|| self.find_recent(|logged| !logged.has_run && logged.content == content));
        let index = requested.unwrap_or_else(|| {
            let index = self.track_call(&mut call);
            self.push(Step { calls: vec![call], ..Step::new(Role::Agent, "") });
            index
        });
        self.calls[index].has_run = true;
        index
    }

    pub(in crate::input) fn finish_tool(&mut self, call: usize, result: &str) {
        let logged = &mut self.calls[call];
        if let Some(step) = logged.result {
            self.compare_result(call, result);
            self.copy_error_mark(result, step);
        } else {
            logged.result = Some(self.transcript.steps.len());
            let call_id = Some(logged.id.clone());
            let agent = logged.agent.clone();
            self.push(Step { call_id, agent, ..Step::new(Role::Tool, without_binary(result)) });
        }
    }

    fn compare_result(&mut self, call: usize, version: &str) {
        if std::mem::take(&mut self.calls[call].is_result_in_reply)
            && let Some(step) = self.calls[call].result
        {
            self.add_gaps(conflict::in_result(&self.transcript.steps[step].text, version));
        }
    }

    /// Marks a step as failed if another version of its result is.
    fn copy_error_mark(&mut self, version: &str, step: usize) {
        let text = &mut self.transcript.steps[step].text;
        if self.keeps_error_marks
            && version.starts_with(ERROR_MARK)
            && !text.starts_with(ERROR_MARK)
        {
            text.insert_str(0, ERROR_MARK);
        }
    }

    pub(in crate::input) fn finish(self) -> Transcript {
        Transcript { steps: without_sole_agent_name(self.transcript.steps), ..self.transcript }
    }

    /// The earliest recent call that matches.
    fn find_recent(&self, is_match: impl Fn(&TrackedCall) -> bool) -> Option<usize> {
        let recent = self.calls.len().saturating_sub(MAX_SEARCHED_CALLS)..self.calls.len();
        recent.into_iter().find(|&index| is_match(&self.calls[index]))
    }

    /// Records a new call, and gives it an id that no other has.
    fn track_call(&mut self, call: &mut Call) -> usize {
        let index = self.calls.len();
        let content = call_key(call);
        let own_id =
            call.id.take().filter(|id| !id.starts_with(GENERATED_ID_PREFIX)).filter(|id| {
                let is_first = !self.calls_by_id.contains_key(id);
                self.calls_by_id.insert(id.clone(), (index, is_first));
                is_first
            });
        let id = own_id.unwrap_or_else(|| format!("{GENERATED_ID_PREFIX}{}", index + 1));
        call.id = Some(id.clone());
        self.calls_by_content.entry(content).or_default().push(index);
        self.calls.push(TrackedCall {
            id,
            name: call.name.clone(),
            arguments: call.arguments.clone(),
            content,
            agent: self.agent.clone(),
            is_in_message: false,
            has_run: false,
            result: None,
            is_result_seen: false,
            is_result_in_reply: false,
        });
        index
    }

    fn push(&mut self, mut step: Step) {
        let is_empty = step.text.is_empty() && step.thought.is_empty() && step.calls.is_empty();
        if is_empty && step.call_id.is_none() {
            return;
        }
        for key in text_keys(&step) {
            *self.text_counts.entry(key).or_default() += 1;
        }
        if step.call_id.is_none() {
            step.agent = self.agent.clone().or(step.agent);
        }
        self.transcript.steps.push(step);
    }
}

/// The digests of a step's text and thought.
fn text_keys(step: &Step) -> [Digest; 2] {
    [(&step.text, step.role as u64), (&step.thought, u64::MAX)]
        .map(|(text, seed)| xxh3_128_with_seed(text.trim().as_bytes(), seed))
}

fn call_key(call: &Call) -> Digest {
    let is_empty = call.arguments.is_null() || call.arguments == "";
    digest_of(if is_empty { json!([call.name, {}]) } else { json!([call.name, call.arguments]) })
}

fn digest_of(mut value: Value) -> Digest {
    value.sort_all_objects();
    xxh3_128(value.to_string().as_bytes())
}
