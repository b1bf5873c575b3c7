//! Puts the spans of a trace in order, whichever tracer wrote them.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::{
    Corrections, decoded, exchange::Exchange, first, plain_text, python,
    steps::GENERATED_ID_PREFIX, timeline::Timeline, with_error,
};
use crate::{Call, Role, Step, Transcript};

/// How many ancestors of a span are followed. It also ends a cycle of parents.
const MAX_ANCESTORS: usize = 128;

pub(in crate::input) struct Span {
    pub(in crate::input) id: Option<String>,
    pub(in crate::input) parent: Option<String>,
    pub(in crate::input) start: i128,
    pub(in crate::input) end: i128,
    /// The agent that this span and those below it belong to.
    pub(in crate::input) agent: Option<String>,
    pub(in crate::input) kind: SpanKind,
}

pub(in crate::input) enum SpanKind {
    Model(Exchange),
    Tool(Call, Option<String>),
    /// An agent, a chain or any other code. Its content mostly duplicates that of its children.
    Other(Exchange),
}

impl SpanKind {
    /// A tool span, from its arguments and result as tracers wrap them.
    pub(in crate::input) fn tool(mut call: Call, result: &Value, error: Option<String>) -> Self {
        let arguments = call.arguments.as_str().and_then(python::parse);
        let arguments = arguments.unwrap_or_else(|| decoded(&call.arguments).into_owned());
        let is_wrapper = |key: &str| {
            let others =
                arguments.as_object().into_iter().flatten().filter(|(name, _)| *name != key);
            arguments[key].is_object()
                && others.into_iter().all(|(_, value)| value.as_array().is_some_and(Vec::is_empty))
        };
        call.arguments = match ["input", "kwargs"].into_iter().find(|key| is_wrapper(key)) {
            Some(key) => arguments[key].clone(),
            None => arguments,
        };
        let parsed = decoded(result);
        let call_id = first(&parsed, &["tool_call_id"]).as_str();
        let text = if call_id.is_some() || parsed["content"][0]["type"].is_string() {
            with_error(plain_text(&parsed["content"]), &parsed)
        } else if parsed[0]["text"].is_string() {
            plain_text(&parsed)
        } else {
            plain_text(result)
        };
        call.id = call.id.or(call_id.map(Into::into));
        let has_result = !result.is_null() || error.is_some();
        let error =
            error.map(|cause| if cause.is_empty() { true.into() } else { Value::from(cause) });
        Self::Tool(call, has_result.then(|| with_error(text, &serde_json::json!({"error": error}))))
    }
}

/// What to add to the timeline when a span ends.
enum EndEvent {
    Result(usize, String),
    History(Vec<Step>, Option<String>),
}

/// The properties of a span that depend on its place in the tree.
#[derive(Clone, Default)]
struct Context {
    agent: Option<String>,
    /// Whether a span above or below it logs the same model or tool call, and is used instead.
    is_duplicate: bool,
    is_outermost: bool,
    depth: usize,
}

pub(in crate::input) fn transcript(
    mut spans: Vec<Span>,
    corrections: &Corrections,
) -> Result<Transcript, String> {
    // Exporters send a span again when they retry.
    let mut seen = std::collections::HashSet::new();
    spans.retain(|span| span.id.clone().is_none_or(|id| seen.insert(id)));
    for span in &mut spans {
        if let SpanKind::Model(exchange) = &mut span.kind {
            exchange.use_unparsed_as(Role::Agent, corrections);
            // An object with no role may be a tracer's own data, and not a prompt.
            if !exchange.unparsed[0].is_object() {
                exchange.use_unparsed_as(Role::User, corrections);
            }
        }
    }
    let any_model = |has: fn(&Exchange) -> bool| {
        spans.iter().any(|span| matches!(&span.kind, SpanKind::Model(exchange) if has(exchange)))
    };
    let has_prompt =
        any_model(|exchange| exchange.input.iter().any(|step| step.role == Role::User));
    let has_reply = any_model(|exchange| !exchange.output.is_empty());
    let mut spans: Vec<_> = contexts(&spans).into_iter().zip(spans).collect();
    spans.sort_by_key(|(context, span)| {
        let is_outer = context.is_outermost && matches!(span.kind, SpanKind::Other(_));
        (span.start, !is_outer, context.depth, span.end)
    });
    // Clocks are coarse, and a child may seem to start before its parent.
    let is_root =
        |(c, span): &(Context, Span)| c.is_outermost && matches!(span.kind, SpanKind::Other(_));
    if let Some(root) = spans.iter().position(is_root) {
        spans[..=root].rotate_right(1);
    }

    let mut timeline = Timeline::default();
    let mut end_events = BTreeMap::new();
    for (number, (context, span)) in spans.into_iter().enumerate() {
        let later = end_events.split_off(&(span.start, usize::MAX));
        end(&mut timeline, std::mem::replace(&mut end_events, later));
        timeline.agent = context.agent.clone();
        let end_event = match span.kind {
            SpanKind::Tool(..) if context.is_duplicate => None,
            SpanKind::Tool(call, result) => {
                let call = timeline.start_tool(call);
                result.map(|text| EndEvent::Result(call, text))
            }
            SpanKind::Model(exchange) if !context.is_duplicate => {
                timeline.add_gaps(exchange.gaps);
                timeline.add_tools(exchange.tools);
                timeline.add_exchange(exchange.input, exchange.output);
                None
            }
            SpanKind::Model(mut exchange) | SpanKind::Other(mut exchange) => {
                if context.is_outermost {
                    if !has_prompt {
                        exchange.use_unparsed_as(Role::User, corrections);
                    }
                    if !has_reply || exchange.unparsed[1].is_string() {
                        exchange.use_unparsed_as(Role::Agent, corrections);
                    }
                    exchange.input.retain(|step| !has_prompt || step.role == Role::System);
                    timeline.add_gaps(exchange.gaps);
                    timeline.add_tools(exchange.tools);
                    timeline.merge_history(exchange.input);
                } else {
                    exchange.output.retain(|step| {
                        step.call_id.as_ref().is_some_and(|id| !id.starts_with(GENERATED_ID_PREFIX))
                    });
                }
                Some(EndEvent::History(exchange.output, context.agent))
            }
        };
        end_events
            .extend(end_event.map(|end_event| ((span.end.max(span.start), number), end_event)));
    }
    end(&mut timeline, end_events);
    let transcript = timeline.finish();
    if transcript.steps.is_empty() {
        return Err("no span of the trace holds a message or a tool call; if it is an agent's, \
                    have the tracer capture content"
            .into());
    }
    Ok(transcript)
}

fn end(timeline: &mut Timeline, end_events: BTreeMap<(i128, usize), EndEvent>) {
    for end_event in end_events.into_values() {
        match end_event {
            EndEvent::Result(call, text) => timeline.finish_tool(call, &text),
            EndEvent::History(steps, agent) => {
                timeline.agent = agent;
                timeline.merge_history(steps);
            }
        }
    }
}

fn contexts(spans: &[Span]) -> Vec<Context> {
    let by_id: HashMap<_, _> = spans
        .iter()
        .enumerate()
        .filter_map(|(index, span)| Some((span.id.as_ref()?, index)))
        .collect();
    let parents: Vec<_> =
        spans.iter().map(|span| by_id.get(span.parent.as_ref()?).copied()).collect();
    let has_content = |span: &Span| match &span.kind {
        SpanKind::Tool(..) => true,
        SpanKind::Model(exchange) | SpanKind::Other(exchange) => {
            !exchange.is_empty() || exchange.unparsed.iter().any(|side| !side.is_null())
        }
    };
    let mut contexts = vec![Context::default(); spans.len()];
    for (index, span) in spans.iter().enumerate() {
        let ancestors = std::iter::successors(parents[index], |&ancestor| parents[ancestor]);
        let ancestors: Vec<_> = ancestors.take(MAX_ANCESTORS).collect();
        let context = &mut contexts[index];
        context.depth = ancestors.len();
        context.agent = [index].iter().chain(&ancestors).find_map(|&i| spans[i].agent.clone());
        context.is_outermost =
            has_content(span) && !ancestors.iter().any(|&i| has_content(&spans[i]));
        let is_model_or_tool =
            |&&i: &&usize| has_content(&spans[i]) && !matches!(spans[i].kind, SpanKind::Other(_));
        match (&span.kind, ancestors.iter().find(is_model_or_tool).map(|&i| (i, &spans[i].kind))) {
            (SpanKind::Tool(inner, _), Some((_, SpanKind::Tool(outer, _)))) => {
                context.is_duplicate |= inner.name == outer.name;
            }
            (SpanKind::Model(inner), Some((outer, SpanKind::Model(_)))) => {
                contexts[outer].is_duplicate |= !inner.output.is_empty();
            }
            _ => {}
        }
    }
    contexts
}

/// Parses a number in any unit, or an RFC 3339 text. The result is only good for ordering the spans
/// of one trace.
pub(in crate::input) fn timestamp(value: &Value) -> Option<i128> {
    match value {
        Value::Number(number) => {
            let whole = number.as_i128().map(|whole| whole * 1_000_000_000);
            whole.or_else(|| Some((number.as_f64()? * 1e9).clamp(-1e30, 1e30) as i128))
        }
        Value::String(text) => match text.parse() {
            Ok(number) => timestamp(&Value::Number(number)),
            Err(_) => date_and_time(text),
        },
        // JavaScript's seconds and nanoseconds.
        Value::Array(_) => {
            Some(i128::from(value[0].as_i64()?) * 1_000_000_000 + i128::from(value[1].as_i64()?))
        }
        _ => None,
    }
}

pub(super) fn date_and_time(text: &str) -> Option<i128> {
    // Databases and `strftime` leave out the offset's colon or its minutes, or write a name.
    let text = text.trim().trim_end_matches(" UTC");
    let variants = [text.into(), format!("{text}:00")].into_iter();
    let with_colon =
        text.split_at_checked(text.len().saturating_sub(2)).map(|(a, b)| format!("{a}:{b}"));
    let toml::value::Datetime { date, time, offset } =
        variants.chain(with_colon).find_map(|text| text.parse().ok())?;
    let date = date?;
    let time = time?;
    let offset =
        if let Some(toml::value::Offset::Custom { minutes }) = offset { minutes } else { 0 };
    // Treating every month as 31 days preserves the order.
    let days = (i128::from(date.year) * 12 + i128::from(date.month)) * 31 + i128::from(date.day);
    let minutes =
        (days * 24 + i128::from(time.hour)) * 60 + i128::from(time.minute) - i128::from(offset);
    Some((minutes * 60 + i128::from(time.second)) * 1_000_000_000 + i128::from(time.nanosecond))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timestamp_is_the_same_in_every_format() {
        let moment = timestamp(&"2025-03-04T10:00:00.5Z".into()).unwrap();
        for time in [
            "10:00:00.500",
            "10:00:00.5 UTC",
            "15:30:00.5+0530",
            "08:00:00.5-02",
            "11:00:00.5+01:00",
        ] {
            assert_eq!(timestamp(&format!("2025-03-04 {time}").into()), Some(moment), "{time}");
        }
        assert_eq!(timestamp(&"12".into()), timestamp(&12.0.into()));
    }
}
