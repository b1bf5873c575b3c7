//! Builds a sample's transcript. Its `messages` are the main agent's last context. Sub-agents'
//! steps and compacted turns are only in its events.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{
    retries,
    solver::{self, SolverEvents},
    speakers,
};
use crate::{
    Call, Transcript,
    input::{
        dialect::{
            Corrections, ERROR_MARK, StepsBuilder, exchange::read_leniently, items, name_of,
            plain_text, timeline::Timeline, with_error,
        },
        limits,
    },
    transcript::Gap,
};

pub(super) struct Sample {
    pub(super) messages: Value,
    pub(super) events: Value,
    pub(super) attachments: Value,
    /// The messages that model events refer to by number.
    pub(super) pool: Value,
    /// The reference answer.
    pub(super) target: Value,
    /// The events of each attempt that ended in an error, after which the sample was run again.
    pub(super) retries: Vec<Value>,
}

impl Sample {
    pub(super) fn transcript(&self, corrections: &Corrections) -> Result<Transcript, String> {
        let mut resolver = Resolver {
            attachments: &self.attachments,
            remaining_bytes: limits::RECORD_BYTES,
            has_missed: false,
        };
        let mut gaps = Vec::new();
        let events = solver::events(self, &self.events, corrections, &mut gaps);
        let mut transcript = self.final_attempt(&events, &mut resolver, corrections)?;
        if !self.retries.is_empty() && corrections.apply() {
            let earlier = retries::steps(self, &events, &mut resolver, corrections, &mut gaps)?;
            transcript.steps.splice(..0, earlier);
        }
        speakers::correct(self, &mut transcript.steps, corrections);
        gaps.extend(resolver.has_missed.then(|| Gap::new("an attachment is not in the log")));
        transcript.gaps.extend(gaps);
        Ok(transcript)
    }

    fn final_attempt(
        &self,
        events: &SolverEvents<'_>,
        resolver: &mut Resolver<'_>,
        corrections: &Corrections,
    ) -> Result<Transcript, String> {
        let mut timeline = Timeline::default();
        let mut lists = HashSet::new();
        for (event, _) in events.iter().filter(|(event, _)| lists.insert(&event["tools"])) {
            timeline.add_tools(items(&resolver.resolve(&event["tools"])?).to_vec());
        }
        let mut steps = StepsBuilder::new(corrections);
        steps.messages(items(&resolver.resolve(&self.messages)?))?;
        if self.messages_are_complete(events) {
            return Ok(Transcript { tools: timeline.finish().tools, ..steps.finish() });
        }
        self.replay(events, &mut timeline, resolver, corrections)?;
        let main = events.iter().find(|(event, _)| event["event"] == "model");
        timeline.agent = main.and_then(|&(_, agent)| agent).map(Into::into);
        let last_context = steps.into_raw();
        timeline.add_gaps(last_context.gaps);
        timeline.merge_history(last_context.steps);
        Ok(timeline.finish())
    }

    fn messages_are_complete(&self, events: &SolverEvents<'_>) -> bool {
        let replies = items(&self.messages).iter().filter(|message| message["role"] == "assistant");
        let calls = replies.clone().flat_map(|message| items(&message["tool_calls"]));
        let ids: HashSet<_> = calls.map(|call| &call["id"]).collect();
        let generated =
            events.iter().map(|(event, _)| reply(event)).filter(|reply| reply.is_object());
        let run = events.iter().map(|&(event, _)| event).filter(|event| event["event"] == "tool");
        let mut made = generated.clone().flat_map(|reply| items(&reply["tool_calls"])).chain(run);
        generated.count() <= replies.filter(|reply| reply["source"] != "input").count()
            && made.all(|call| ids.contains(&call["id"]))
    }

    pub(super) fn replay(
        &self,
        events: &SolverEvents<'_>,
        timeline: &mut Timeline,
        resolver: &mut Resolver<'_>,
        corrections: &Corrections,
    ) -> Result<(), String> {
        let mut seen = HashSet::new();
        let mut running = HashMap::new();
        // A tool's event follows the start of the tool's span, but names the span around that.
        let mut tool_span = None;
        for &(event, agent) in events {
            timeline.agent = agent.map(Into::into);
            match event["event"].as_str().unwrap_or_default() {
                "model" => {
                    let mut input = Vec::new();
                    for message in self.input(event) {
                        resolver.reserve(1)?;
                        // Each request repeats the history, which need be resolved only once.
                        if message["id"].as_str().is_none_or(|id| seen.insert(id)) {
                            input.push(resolver.resolve(message)?);
                        }
                    }
                    seen.extend(reply(event)["id"].as_str());
                    let input = read_leniently(&input, corrections);
                    let output =
                        read_leniently(items(&resolver.resolve(reply(event))?), corrections);
                    timeline.add_gaps(input.gaps.into_iter().chain(output.gaps));
                    timeline.add_exchange(input.steps, output.steps);
                }
                "tool" => {
                    let name = plain_text(&event["function"]);
                    let call = Call {
                        id: name_of(&event["id"]),
                        ..Call::new(name, resolver.resolve(&event["arguments"])?)
                    };
                    let call = timeline.start_tool(call);
                    let mut result =
                        with_error(plain_text(&resolver.resolve(&event["result"])?), event);
                    if event["failed"] == true && result.is_empty() && corrections.apply() {
                        result = format!("{ERROR_MARK}the tool raised an exception");
                    }
                    // The result follows whatever ran within the tool.
                    if let Some(span) = tool_span.take() {
                        running.insert(span, (call, result));
                    } else if items(&event["events"]).is_empty() {
                        timeline.finish_tool(call, &result);
                    } else {
                        running.insert(&event["id"], (call, result));
                    }
                }
                "span_begin" => tool_span = (event["type"] == "tool").then_some(&event["id"]),
                "span_end" => {
                    tool_span = None;
                    running
                        .remove(&event["id"])
                        .inspect(|(call, result)| timeline.finish_tool(*call, result));
                }
                _ => {}
            }
        }
        let mut unfinished: Vec<_> = running.into_values().collect();
        unfinished.sort();
        unfinished.iter().for_each(|(call, result)| timeline.finish_tool(*call, result));
        Ok(())
    }

    /// The messages that a model event sent.
    pub(super) fn input<'a>(
        &'a self,
        event: &'a Value,
    ) -> impl DoubleEndedIterator<Item = &'a Value> {
        let bound = |value: &Value| name_of(value)?.parse::<usize>().ok();
        let range =
            move |range: &Value| items(&self.pool).get(bound(&range[0])?..bound(&range[1])?);
        let pooled = items(&event["input_refs"]).iter().filter_map(range).flatten();
        items(&event["input"]).iter().chain(pooled)
    }

    /// The first text of a message.
    pub(super) fn text<'a>(&'a self, message: &'a Value) -> &'a str {
        let mut blocks = items(&message["content"]).iter();
        let text = blocks.find_map(|b| b.as_str().or(b["text"].as_str())).unwrap_or_default();
        attachment_name(text).and_then(|name| self.attachments[name].as_str()).unwrap_or(text)
    }

    /// Whether the last prompt of a model event holds the reference answer.
    pub(super) fn has_target(&self, event: &Value) -> bool {
        // The limit keeps reading linear in any input.
        const MAX_SEARCHED: usize = 64;
        let prompt = self.input(event).rev().take(MAX_SEARCHED).find(|m| m["role"] == "user");
        let prompt = prompt.map(|prompt| self.text(prompt)).unwrap_or_default();
        let mut targets = items(&self.target).iter().take(MAX_SEARCHED).filter_map(Value::as_str);
        targets.any(|target| !target.is_empty() && prompt.contains(target))
    }

    /// What a message is known by wherever it is repeated. Older logs give it no id.
    pub(super) fn identity(&self, message: &Value) -> String {
        name_of(&message["id"]).unwrap_or_else(|| {
            format!("{} {} {}", message["role"], message["tool_calls"][0]["id"], self.text(message))
        })
    }
}

pub(super) fn reply(event: &Value) -> &Value {
    &event["output"]["choices"][0]["message"]
}

fn attachment_name(text: &str) -> Option<&str> {
    text.strip_prefix("attachment://").or_else(|| text.strip_prefix("tc://"))
}

/// Resolves `attachment://` references to their texts.
pub(super) struct Resolver<'a> {
    attachments: &'a Value,
    /// A size limit, since a few references can expand to any amount of text.
    remaining_bytes: usize,
    /// Whether a reference named no attachment.
    has_missed: bool,
}

impl Resolver<'_> {
    fn resolve(&mut self, value: &Value) -> Result<Value, String> {
        self.reserve(8)?;
        Ok(match value {
            Value::String(text) => {
                let name = attachment_name(text);
                let attached = name.and_then(|name| self.attachments[name].as_str());
                // Attachments are named by their hashes, so `attachment://a.png` is only a text.
                let is_hash = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric());
                self.has_missed |= attached.is_none() && name.is_some_and(is_hash);
                let text = attached.unwrap_or(text);
                self.reserve(text.len())?;
                text.into()
            }
            Value::Array(list) => {
                list.iter().map(|item| self.resolve(item)).collect::<Result<_, _>>()?
            }
            Value::Object(fields) => (fields.iter())
                .map(|(key, field)| {
                    self.reserve(key.len()).and_then(|()| Ok((key.clone(), self.resolve(field)?)))
                })
                .collect::<Result<_, String>>()?,
            other => other.clone(),
        })
    }

    pub(super) fn reserve(&mut self, bytes: usize) -> Result<(), String> {
        let remaining_bytes = self.remaining_bytes.checked_sub(bytes);
        self.remaining_bytes = remaining_bytes
            .ok_or_else(|| format!("with its attachments, {}", limits::too_large()))?;
        Ok(())
    }
}
