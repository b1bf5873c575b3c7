//! Makes one transcript of a trace, in which each request to a model repeats the history and a
//! call may be logged three times: as a reply, as a tool's run, and as history.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

use super::{
    binary::without_binary,
    steps::{MADE_UP_ID, MOST_SEARCHED, without_lone_name},
};
use crate::{Call, Role, Step, Transcript};

/// The digest of some content.
type Key = u128;

#[derive(Default)]
pub(in crate::input) struct Timeline {
    /// Whose work is being added.
    pub(in crate::input) agent: Option<String>,
    transcript: Transcript,
    tools: HashSet<Key>,
    /// How often each text has been said.
    said: HashMap<Key, usize>,
    calls: Vec<Logged>,
    calls_by_content: HashMap<Key, Vec<usize>>,
    /// The latest call with each id, and whether it is the only one.
    calls_by_id: HashMap<String, (usize, bool)>,
}

/// A call, and what the trace has shown of it so far.
struct Logged {
    id: String,
    name: String,
    content: Key,
    agent: Option<String>,
    /// Whether a model's reply or a history has shown it.
    is_announced: bool,
    has_run: bool,
    /// The step that answers it.
    result: Option<usize>,
    /// Whether that step has the result as a model was given it.
    is_result_seen: bool,
}

/// What one history has repeated so far.
#[derive(Default)]
struct Repeats {
    counts: HashMap<Key, usize>,
    calls_by_id: HashMap<String, usize>,
}

impl Repeats {
    /// How often this content came before in the same history.
    fn count(&mut self, key: Key) -> usize {
        let count = self.counts.entry(key).or_default();
        std::mem::replace(count, *count + 1)
    }
}

impl Timeline {
    pub(in crate::input) fn offer(&mut self, tools: Vec<Value>) {
        let new = tools.into_iter().filter(|tool| self.tools.insert(key_of(tool.clone())));
        self.transcript.tools.extend(new);
    }

    /// Adds a request to a model and its reply.
    pub(in crate::input) fn exchange(&mut self, mut input: Vec<Step>, output: Vec<Step>) {
        // Where the server keeps the history, a second "yes" comes alone, and is still new.
        let prompt = input.pop_if(|step| step.role == Role::User && step.calls.is_empty());
        self.recall(input);
        let last = self.transcript.steps.last();
        if let Some(prompt) =
            prompt.filter(|p| last.is_none_or(|s| (s.role, &s.text) != (p.role, &p.text)))
        {
            self.push(prompt);
        }
        let mut repeats = Repeats::default();
        for mut step in output {
            if step.role == Role::Tool {
                self.recall_result(step, &mut repeats);
                continue;
            }
            step.calls.retain_mut(|call| {
                let (id, content) = (call.id.clone(), call_key(call));
                let has_run =
                    self.recent(|logged| !logged.is_announced && logged.content == content);
                let index = has_run.unwrap_or_else(|| self.log(call));
                self.calls[index].is_announced = true;
                repeats.calls_by_id.extend(id.map(|id| (id, index)));
                has_run.is_none()
            });
            self.push(step);
        }
    }

    /// Adds whatever in a history has not been seen yet.
    pub(in crate::input) fn recall(&mut self, history: Vec<Step>) {
        let mut repeats = Repeats::default();
        for mut step in history {
            if step.role == Role::Tool {
                self.recall_result(step, &mut repeats);
                continue;
            }
            for (key, text) in text_keys(&step).into_iter().zip([&mut step.text, &mut step.thought])
            {
                if repeats.count(key) < self.said.get(&key).copied().unwrap_or(0) {
                    text.clear();
                }
            }
            step.calls.retain_mut(|call| {
                let (id, content) = (call.id.clone(), call_key(call));
                // Some frameworks give a call another id when they repeat it.
                let by_content = self.calls_by_content.get(&content);
                let earlier = repeats.count(content);
                let by_id = id.as_ref().and_then(|id| self.calls_by_id.get(id));
                let by_id = by_id.filter(|&&(index, is_only)| {
                    let is_repeated =
                        id.as_ref().is_some_and(|id| repeats.calls_by_id.contains_key(id));
                    is_only && !is_repeated && self.calls[index].name == call.name
                });
                let known =
                    by_id.map(|&(index, _)| index).or_else(|| by_content?.get(earlier).copied());
                let index = known.unwrap_or_else(|| self.log(call));
                self.calls[index].is_announced = true;
                repeats.calls_by_id.extend(id.map(|id| (id, index)));
                known.is_none()
            });
            self.push(step);
        }
    }

    fn recall_result(&mut self, step: Step, repeats: &mut Repeats) {
        let call = step.call_id.as_ref().and_then(|id| {
            repeats.calls_by_id.get(id).or_else(|| Some(&self.calls_by_id.get(id)?.0)).copied()
        });
        let [key, _] = text_keys(&step);
        let is_repeat = repeats.count(key) < self.said.get(&key).copied().unwrap_or(0);
        // The result's id may be one that no call shows, or be missing.
        let by_order = || {
            repeats
                .calls_by_id
                .values()
                .copied()
                .take(MOST_SEARCHED)
                .filter(|&i| !self.calls[i].is_result_seen)
                .min()
        };
        let is_exact = repeats.calls_by_id.len() <= MOST_SEARCHED;
        match call.or_else(|| (!is_repeat && is_exact).then(by_order).flatten()) {
            None if is_repeat => {}
            None => self.push(Step { call_id: None, ..step }),
            Some(call) if self.calls[call].is_result_seen => {}
            Some(call) => {
                self.calls[call].is_result_seen = true;
                match self.calls[call].result {
                    // What the model was given is what it acted on.
                    Some(result) if !step.text.is_empty() => {
                        let logged = &mut self.transcript.steps[result].text;
                        if logged.strip_prefix("[error] ") != Some(&step.text) {
                            *self.said.entry(key).or_default() += usize::from(*logged != step.text);
                            *logged = step.text;
                        }
                    }
                    _ => self.finish_tool(call, &step.text),
                }
            }
        }
    }

    /// Notes that a tool began to run, and gives the number of its call.
    pub(in crate::input) fn start_tool(&mut self, mut call: Call) -> usize {
        let content = call_key(&call);
        let is_open = |logged: &Logged| !logged.has_run && logged.result.is_none();
        let by_id =
            call.id.as_ref().and_then(|id| self.calls_by_id.get(id)).map(|&(index, _)| index);
        let announced = (by_id.filter(|&index| !self.calls[index].has_run))
            .or_else(|| self.recent(|logged| is_open(logged) && logged.content == content))
            .or_else(|| self.recent(|logged| is_open(logged) && logged.name == call.name))
            .or_else(|| self.recent(|logged| !logged.has_run && logged.content == content));
        let index = announced.unwrap_or_else(|| {
            let index = self.log(&mut call);
            self.push(Step { calls: vec![call], ..Step::new(Role::Agent, "") });
            index
        });
        self.calls[index].has_run = true;
        index
    }

    pub(in crate::input) fn finish_tool(&mut self, call: usize, result: &str) {
        let logged = &mut self.calls[call];
        if logged.result.is_none() {
            logged.result = Some(self.transcript.steps.len());
            let (call_id, agent) = (Some(logged.id.clone()), logged.agent.clone());
            self.push(Step { call_id, agent, ..Step::new(Role::Tool, without_binary(result)) });
        }
    }

    pub(in crate::input) fn finish(self) -> Transcript {
        Transcript { steps: without_lone_name(self.transcript.steps), ..self.transcript }
    }

    /// The earliest of the recent calls that fits.
    fn recent(&self, fits: impl Fn(&Logged) -> bool) -> Option<usize> {
        let recent = self.calls.len().saturating_sub(MOST_SEARCHED)..self.calls.len();
        recent.into_iter().find(|&index| fits(&self.calls[index]))
    }

    /// Records a new call, and gives it an id that no other has.
    fn log(&mut self, call: &mut Call) -> usize {
        let (index, content) = (self.calls.len(), call_key(call));
        let own_id = call.id.take().filter(|id| !id.starts_with(MADE_UP_ID)).filter(|id| {
            let is_first = !self.calls_by_id.contains_key(id);
            self.calls_by_id.insert(id.clone(), (index, is_first));
            is_first
        });
        let id = own_id.unwrap_or_else(|| format!("{MADE_UP_ID}{}", index + 1));
        call.id = Some(id.clone());
        self.calls_by_content.entry(content).or_default().push(index);
        self.calls.push(Logged {
            id,
            name: call.name.clone(),
            content,
            agent: self.agent.clone(),
            is_announced: false,
            has_run: false,
            result: None,
            is_result_seen: false,
        });
        index
    }

    fn push(&mut self, mut step: Step) {
        let is_empty = step.text.is_empty() && step.thought.is_empty() && step.calls.is_empty();
        if is_empty && step.call_id.is_none() {
            return;
        }
        for key in text_keys(&step) {
            *self.said.entry(key).or_default() += 1;
        }
        if step.call_id.is_none() {
            step.agent = self.agent.clone().or(step.agent);
        }
        self.transcript.steps.push(step);
    }
}

/// Of the text and of the thought.
fn text_keys(step: &Step) -> [Key; 2] {
    [(&step.text, step.role as u64), (&step.thought, u64::MAX)]
        .map(|(text, seed)| xxh3_128_with_seed(text.trim().as_bytes(), seed))
}

fn call_key(call: &Call) -> Key {
    let is_empty = call.arguments.is_null() || call.arguments == "";
    key_of(if is_empty { json!([call.name, {}]) } else { json!([call.name, call.arguments]) })
}

fn key_of(mut value: Value) -> Key {
    value.sort_all_objects();
    xxh3_128(value.to_string().as_bytes())
}
