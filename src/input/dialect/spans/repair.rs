//! Corrects what the spans of a trace get wrong when each is read alone.

use std::collections::{HashMap, HashSet, VecDeque};

use serde_json::Value;

use super::{Span, SpanKind};
use crate::{
    Call,
    input::dialect::{
        Corrections, decoded, exchange::Exchange, name_of, steps::MAX_SEARCHED_CALLS,
    },
};

/// Removes each evaluator and all spans below it. A grader's prompt may hold the reference label.
pub(super) fn remove_evaluators(spans: &mut Vec<Span>, corrections: &Corrections) {
    let mut pending: Vec<_> = (0..spans.len()).filter(|&i| spans[i].is_evaluator).collect();
    if pending.is_empty() || !corrections.apply() {
        return;
    }
    let mut children = HashMap::<_, Vec<_>>::new();
    for (index, span) in spans.iter().enumerate() {
        children.entry(span.parent.clone()).or_default().push(index);
    }
    children.remove(&None);
    while let Some(index) = pending.pop() {
        spans[index].is_evaluator = true;
        pending.extend(children.remove(&spans[index].id).unwrap_or_default());
    }
    spans.retain(|span| !span.is_evaluator);
}

/// Gives a tool span that is named after a wrapper, such as `run_tool`, the call that it ran.
pub(super) fn resolve_wrappers(spans: &mut [Span], corrections: &Corrections) {
    let mut known = HashSet::new();
    // For each tool's name, the parents of its spans.
    let mut parents = HashMap::<_, HashSet<_>>::new();
    for span in spans.iter() {
        match &span.kind {
            SpanKind::Model(exchange) => {
                let offered = exchange.tools.iter().map(|t| t.get("function").unwrap_or(t));
                known.extend(offered.filter_map(|tool| name_of(&tool["name"])));
                known.extend(requests(exchange).map(|call| call.name.clone()));
            }
            SpanKind::Tool(call, _) => {
                parents.entry(call.name.clone()).or_default().insert(span.parent.clone());
            }
            SpanKind::Other(_) => {}
        }
    }
    let mut in_order: Vec<_> = spans.iter_mut().collect();
    in_order.sort_by_key(|span| (span.start, span.end));
    let mut open = VecDeque::<Call>::new();
    for span in in_order {
        match &mut span.kind {
            SpanKind::Model(exchange) => {
                let answered: HashSet<_> = exchange.input.iter().map(|s| &s.call_id).collect();
                open.retain(|call| call.id.is_some() && !answered.contains(&call.id));
                open.extend(requests(exchange).cloned());
                open.drain(..open.len().saturating_sub(MAX_SEARCHED_CALLS));
            }
            SpanKind::Tool(wrapper, _) if !known.contains(&wrapper.name) => {
                // A tool with a span of its own elsewhere was not run by this one.
                let may_be_wrapped = |call: &Call| {
                    parents
                        .get(&call.name)
                        .is_none_or(|ids| span.id.is_some() && ids.contains(&span.id))
                };
                let Some(call) = take_wrapped(&mut open, wrapper, may_be_wrapped) else { continue };
                match (corrections.apply(), parents.contains_key(&call.name)) {
                    (true, true) => span.kind = SpanKind::default(),
                    (true, false) => *wrapper = call,
                    (false, _) => {}
                }
            }
            _ => {}
        }
    }
}

/// The calls in a model's reply.
fn requests(exchange: &Exchange) -> impl Iterator<Item = &Call> {
    exchange.output.iter().flat_map(|step| &step.calls)
}

/// Takes the open call whose arguments a wrapper was given, by preference one that it names.
fn take_wrapped(
    open: &mut VecDeque<Call>,
    wrapper: &Call,
    may_be_wrapped: impl Fn(&Call) -> bool,
) -> Option<Call> {
    let passed = nested_values(&wrapper.arguments);
    let is_named = |call: &Call| {
        (wrapper.name.contains(&call.name) || passed.iter().any(|value| *value == call.name))
            && passed.contains(&call.arguments)
    };
    let has_same_arguments = |call: &Call| {
        call.arguments.as_object().is_some_and(|fields| !fields.is_empty())
            && call.arguments == wrapper.arguments
    };
    let position = (open.iter().position(|call| may_be_wrapped(call) && is_named(call)))
        .or_else(|| open.iter().position(|call| may_be_wrapped(call) && has_same_arguments(call)));
    open.remove(position?)
}

/// The first few values in a wrapper's arguments, outermost first.
fn nested_values(arguments: &Value) -> Vec<Value> {
    const MAX_VALUES: usize = 16;
    let mut values = vec![arguments.clone()];
    for index in 0..MAX_VALUES {
        let inner: Vec<_> = match values.get(index) {
            Some(Value::Object(fields)) => fields.values().collect(),
            Some(Value::Array(items)) => items.iter().collect(),
            _ => continue,
        };
        let inner = inner.into_iter().take(MAX_VALUES - values.len());
        let inner: Vec<_> = inner.map(|value| decoded(value).into_owned()).collect();
        values.extend(inner);
    }
    values
}
