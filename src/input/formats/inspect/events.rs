//! Builds a sample's transcript. Its `messages` are the main agent's last context. Sub-agents'
//! steps and compacted turns are only in its events.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::{
    Call, Transcript,
    input::{
        dialect::{
            Corrections, NAME_BYTES, StepsBuilder, exchange::read_leniently, first, items, name_of,
            plain_text, timeline::Timeline, with_error,
        },
        limits,
    },
    text::head,
};

pub(super) struct Sample {
    pub(super) messages: Value,
    pub(super) events: Value,
    pub(super) attachments: Value,
    /// The messages that model events refer to by number.
    pub(super) pool: Value,
}

/// The solver's events, each with the agent that it belongs to.
type SolverEvents<'a> = Vec<(&'a Value, Option<&'a str>)>;

impl Sample {
    pub(super) fn transcript(&self, corrections: &Corrections) -> Result<Transcript, String> {
        let mut resolver =
            Resolver { attachments: &self.attachments, remaining_bytes: limits::RECORD_BYTES };
        let mut events = Vec::new();
        collect_solver_events(&self.events, None, &mut events);
        let mut timeline = Timeline::default();
        let mut lists = HashSet::new();
        for (event, _) in events.iter().filter(|(event, _)| lists.insert(&event["tools"])) {
            timeline.add_tools(items(&resolver.resolve(&event["tools"])?).to_vec());
        }
        let mut steps = StepsBuilder::new(corrections);
        steps.messages(items(&resolver.resolve(&self.messages)?))?;
        if self.messages_are_complete(&events) {
            return Ok(Transcript { tools: timeline.finish().tools, ..steps.finish() });
        }
        self.replay(&events, &mut timeline, &mut resolver, corrections)?;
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

    fn replay(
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
                    for message in items(&event["input"]).iter().chain(self.pooled_messages(event))
                    {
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
                    let result =
                        with_error(plain_text(&resolver.resolve(&event["result"])?), event);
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

    fn pooled_messages<'a>(&'a self, event: &'a Value) -> impl Iterator<Item = &'a Value> {
        let bound = |value: &Value| name_of(value)?.parse::<usize>().ok();
        let range =
            move |range: &Value| items(&self.pool).get(bound(&range[0])?..bound(&range[1])?);
        items(&event["input_refs"]).iter().filter_map(range).flatten()
    }
}

fn reply(event: &Value) -> &Value {
    &event["output"]["choices"][0]["message"]
}

/// Flattens events, leaving out the scorers', since a grader's prompt and answer leak the label.
fn collect_solver_events<'a>(
    events: &'a Value,
    agent: Option<&'a str>,
    found: &mut SolverEvents<'a>,
) {
    let is_scorer = |event: &Value| event["type"] == "scorer" || event["type"] == "scorers";
    // For each span: whether it is a scorer's, and its agent.
    let mut spans = HashMap::new();
    let mut in_scorer_step = false;
    for event in items(events) {
        let within = first(event, &["parent_id", "span_id"]).as_str();
        let (is_scoring, agent) =
            within.and_then(|id| spans.get(id).copied()).unwrap_or((false, agent));
        if event["event"] == "span_begin"
            && let Some(id) = event["id"].as_str()
        {
            let own = if event["type"] == "agent" { event["name"].as_str() } else { None };
            spans.insert(id, (is_scoring || is_scorer(event), own.or(agent)));
        }
        if event["event"] == "step" && is_scorer(event) {
            in_scorer_step = event["action"] == "begin";
        }
        if !is_scoring && !in_scorer_step && event["role"] != "grader" {
            found.push((event, agent.map(|name| head(name, NAME_BYTES))));
            collect_solver_events(&event["events"], event["agent"].as_str().or(agent), found);
        }
    }
}

/// Resolves `attachment://` references to their texts.
struct Resolver<'a> {
    attachments: &'a Value,
    /// A size limit, since a few references can expand to any amount of text.
    remaining_bytes: usize,
}

impl Resolver<'_> {
    fn resolve(&mut self, value: &Value) -> Result<Value, String> {
        self.reserve(8)?;
        Ok(match value {
            Value::String(text) => {
                let name =
                    text.strip_prefix("attachment://").or_else(|| text.strip_prefix("tc://"));
                let text = name.and_then(|name| self.attachments[name].as_str()).unwrap_or(text);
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

    fn reserve(&mut self, bytes: usize) -> Result<(), String> {
        let remaining_bytes = self.remaining_bytes.checked_sub(bytes);
        self.remaining_bytes = remaining_bytes
            .ok_or_else(|| format!("with its attachments, {}", limits::too_large()))?;
        Ok(())
    }
}
