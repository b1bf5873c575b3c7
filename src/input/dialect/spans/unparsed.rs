//! Places the inputs and outputs of spans that hold no messages.

use std::collections::HashSet;

use serde_json::Value;

use super::{Context, Span, SpanKind};
use crate::{
    Role, Step,
    input::dialect::{Corrections, is_prose, strings},
};

/// A text that plain code returns between requests to a model, such as a retrieved page, is not the
/// agent's answer. It is shown as the environment's, unless a request has it as a result already.
pub(super) fn reassign_outputs(spans: &mut [(Context, Span)], corrections: &Corrections) {
    let mut texts = HashSet::new();
    let mut last_start = i128::MIN;
    for (_, span) in spans.iter() {
        if let SpanKind::Model(exchange) = &span.kind {
            let steps = exchange.input.iter().chain(&exchange.output);
            texts.extend(steps.map(|step| (step.role as u8, step.text.trim().to_owned())));
            last_start = last_start.max(span.start);
        }
    }
    for (context, span) in spans {
        if let SpanKind::Other(exchange) = &mut span.kind
            && context.is_outermost
            && context.last_end_below.is_none()
            && span.end <= last_start
            && let Some(text) = exchange.unparsed[1].as_str()
            && !texts.contains(&(Role::Agent as u8, text.trim().to_owned()))
            && corrections.apply()
        {
            if !texts.contains(&(Role::Tool as u8, text.trim().to_owned())) {
                exchange.output.push(Step::new(Role::Tool, text));
            }
            exchange.unparsed[1] = Value::Null;
        }
    }
}

/// Shows the prose in a model's input that has no known shape, unless the trace has it elsewhere.
pub(super) fn show_inputs(
    spans: &mut [(Context, Span)],
    has_prompt: bool,
    corrections: &Corrections,
) {
    let is_unparsed = |(context, span): &(Context, Span)| {
        matches!(&span.kind, SpanKind::Model(exchange) if exchange.unparsed[0].is_object())
            && !context.is_duplicate
    };
    if !spans.iter().any(is_unparsed) {
        return;
    }
    let mut shown = HashSet::new();
    for (context, span) in spans.iter() {
        match &span.kind {
            SpanKind::Tool(_, result) => shown.extend(result.clone()),
            SpanKind::Other(_) if !context.is_outermost || has_prompt => {}
            SpanKind::Model(exchange) | SpanKind::Other(exchange) => {
                shown.extend(exchange.input.iter().chain(&exchange.output).map(|s| s.text.clone()));
                if matches!(span.kind, SpanKind::Other(_)) {
                    shown.extend(strings(&exchange.unparsed[0]).into_iter().map(String::from));
                }
            }
        }
    }
    for entry in spans.iter_mut().filter(|entry| is_unparsed(entry)) {
        let SpanKind::Model(exchange) = &mut entry.1.kind else { continue };
        let Value::Object(mut input) = exchange.unparsed[0].take() else { continue };
        let is_missing = |text: &str| is_prose(text) && !shown.contains(text);
        input.retain(|key, value| key != "tools" && strings(value).into_iter().any(is_missing));
        if !input.is_empty() {
            exchange.add_unplaced_input(&input.into(), corrections);
        }
    }
}
