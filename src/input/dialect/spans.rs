//! Puts the spans of a trace in order, whichever tracer wrote them.

mod omissions;
mod order;
mod repair;
mod unparsed;

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use self::omissions::Captured;
use super::{
    Corrections, ERROR_MARK, Fields, decoded, exchange::Exchange, first, plain_text, python,
    steps::GENERATED_ID_PREFIX, timeline::Timeline, with_error,
};
use crate::{Call, Role, Step, Transcript, text::excerpt, transcript::Gap};

/// How many ancestors of a span are followed. It also ends a cycle of parents.
const MAX_ANCESTORS: usize = 128;

pub(in crate::input) const ONLY_AN_EVALUATOR: &str =
    "the trace holds only an evaluator's work, which is never judged";

#[derive(Default)]
pub(in crate::input) struct Span {
    pub(in crate::input) id: Option<String>,
    pub(in crate::input) parent: Option<String>,
    pub(in crate::input) start: i128,
    pub(in crate::input) end: i128,
    /// The agent that this span and those below it belong to.
    pub(in crate::input) agent: Option<String>,
    pub(in crate::input) kind: SpanKind,
    pub(in crate::input) model: Option<String>,
    /// Whether it grades the run, and so is no part of it.
    pub(in crate::input) is_evaluator: bool,
    /// What the tracer left out of it.
    pub(in crate::input) gaps: Vec<Gap>,
}

pub(in crate::input) enum SpanKind {
    Model(Exchange),
    Tool(Call, Option<String>),
    /// An agent, a chain or any other code. Its content mostly duplicates that of its children.
    Other(Exchange),
}

impl Default for SpanKind {
    fn default() -> Self {
        Self::Other(Exchange::default())
    }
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
    Reply(Vec<Step>, Option<String>),
}

/// The properties of a span that depend on its place in the tree.
#[derive(Clone, Default)]
struct Context {
    agent: Option<String>,
    /// Whether a span above or below it logs the same model or tool call, and is used instead.
    is_duplicate: bool,
    is_outermost: bool,
    depth: usize,
    has_tool_below: bool,
    /// When the last model or tool span below it ends.
    last_end_below: Option<i128>,
    is_reply_at_end: bool,
}

/// Also sets the `model` of the record's fields, if they have none.
pub(in crate::input) fn transcript(
    mut spans: Vec<Span>,
    fields: &mut Fields,
    corrections: &Corrections,
) -> Result<Transcript, String> {
    // Exporters send a span again when they retry.
    let mut seen = std::collections::HashSet::new();
    spans.retain(|span| span.id.clone().is_none_or(|id| seen.insert(id)));
    let has_evaluator = spans.iter().any(|span| span.is_evaluator);
    repair::remove_evaluators(&mut spans, corrections);
    if let Some(model) = spans.iter_mut().find_map(|span| span.model.take())
        && fields.get("model").is_none_or(Value::is_null)
    {
        fields.insert("model".into(), model.into());
    }
    for span in &mut spans {
        if let SpanKind::Model(exchange) = &mut span.kind {
            exchange.use_unparsed_as(Role::Agent, corrections);
            // An object with no role may be a tracer's own data, and not a prompt.
            if !exchange.unparsed[0].is_object() {
                exchange.use_unparsed_as(Role::User, corrections);
            }
        }
    }
    repair::resolve_wrappers(&mut spans, corrections);
    let captured = Captured::in_spans(&spans);
    let mut spans = sorted(spans);
    order::delay_answers(&mut spans, corrections);
    unparsed::reassign_outputs(&mut spans, corrections);
    unparsed::show_inputs(&mut spans, captured.prompts, corrections);

    let mut transcript = replay(spans, &captured, corrections);
    transcript.gaps.extend(captured.gaps(&transcript.steps));
    match (transcript.steps.is_empty(), has_evaluator) {
        (true, true) => Err(ONLY_AN_EVALUATOR.into()),
        (true, false) => Err("no span of the trace holds a message or a tool call; if it is an \
                              agent's, have the tracer capture content"
            .into()),
        (false, _) => Ok(transcript),
    }
}

fn sorted(spans: Vec<Span>) -> Vec<(Context, Span)> {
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
    spans
}

fn replay(
    spans: Vec<(Context, Span)>,
    captured: &Captured,
    corrections: &Corrections,
) -> Transcript {
    let has_failed = |(_, span): &(Context, Span)| matches!(&span.kind, SpanKind::Tool(_, Some(result)) if result.starts_with(ERROR_MARK));
    let mut timeline = Timeline::default();
    timeline.keeps_error_marks = spans.iter().any(has_failed) && corrections.apply();
    let mut end_events = BTreeMap::new();
    for (number, (context, span)) in spans.into_iter().enumerate() {
        let later = end_events.split_off(&(span.start, usize::MAX));
        end(&mut timeline, std::mem::replace(&mut end_events, later));
        timeline.agent = context.agent.clone();
        timeline.add_gaps(span.gaps);
        let end_event = match span.kind {
            SpanKind::Tool(..) if context.is_duplicate => None,
            SpanKind::Tool(call, result) => {
                let call = timeline.start_tool(call);
                result.map(|text| EndEvent::Result(call, text))
            }
            SpanKind::Model(exchange) if !context.is_duplicate => {
                timeline.add_gaps(exchange.gaps);
                timeline.add_tools(exchange.tools);
                if context.is_reply_at_end {
                    timeline.add_exchange(exchange.input, Vec::new());
                    Some(EndEvent::Reply(exchange.output, context.agent))
                } else {
                    timeline.add_exchange(exchange.input, exchange.output);
                    None
                }
            }
            SpanKind::Model(mut exchange) | SpanKind::Other(mut exchange) => {
                if context.is_outermost {
                    if !captured.prompts {
                        exchange.use_unparsed_as(Role::User, corrections);
                    }
                    if !captured.replies || exchange.unparsed[1].is_string() {
                        exchange.use_unparsed_as(Role::Agent, corrections);
                    }
                    exchange.input.retain(|step| !captured.prompts || step.role == Role::System);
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
    timeline.finish()
}

fn end(timeline: &mut Timeline, end_events: BTreeMap<(i128, usize), EndEvent>) {
    for end_event in end_events.into_values() {
        match end_event {
            EndEvent::Result(call, text) => timeline.finish_tool(call, &text),
            EndEvent::History(steps, agent) => {
                timeline.agent = agent;
                timeline.merge_history(steps);
            }
            EndEvent::Reply(steps, agent) => {
                timeline.agent = agent;
                timeline.add_exchange(Vec::new(), steps);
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
        if !matches!(span.kind, SpanKind::Other(_)) {
            for &ancestor in &ancestors {
                let above = &mut contexts[ancestor];
                above.has_tool_below |= matches!(span.kind, SpanKind::Tool(..));
                above.last_end_below = above.last_end_below.max(Some(span.end.max(span.start)));
            }
        }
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

/// The gap of a span whose type is not known, since it may be a model's or a tool's.
pub(in crate::input) fn unknown_type(name: &str, known: &[&str]) -> Vec<Gap> {
    let gap = || Gap::new(format!("a span of the type `{}` was not understood", excerpt(name, 40)));
    (!known.contains(&name)).then(gap).into_iter().collect()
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
