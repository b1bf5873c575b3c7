//! Notices what OpenTelemetry's limits on the number and length of attributes took from a span.

use serde_json::Value;

use super::{attributes::Attributes, conventions::ARGUMENTS, events};
use crate::{
    input::dialect::{
        exchange::{is_truncated_json, truncation_gap},
        first, name_of,
        spans::SpanKind,
    },
    transcript::Gap,
};

/// A span with none of these attributes, such as an HTTP request's, has nothing of the run to lose.
const NAMESPACES: &[&str] =
    &["gen_ai", "llm", "openinference", "traceloop", "ai", "mlflow", "input", "output", "tool"];
/// The attributes that always hold JSON.
const JSON: &[&str] = &[
    "gen_ai.input.messages",
    "gen_ai.output.messages",
    "gen_ai.system_instructions",
    "ai.response.toolCalls",
    "ai.toolCall.result",
    "mlflow.spanOutputs",
    "traceloop.entity.output",
];

pub(super) fn gaps(span: &Value, attributes: &Attributes, kind: &SpanKind) -> Vec<Gap> {
    let is_known = |key: &str| key.split('.').next().is_some_and(|name| NAMESPACES.contains(&name));
    let is_other = matches!(kind, SpanKind::Other(_));
    if is_other && !attributes.iter().any(|(key, _)| is_known(key)) {
        return Vec::new();
    }
    let mut gaps = Vec::new();
    for (what, camel_case) in [("attributes", "Attributes"), ("events", "Events")] {
        let keys = [
            &format!("dropped{camel_case}Count")[..],
            &format!("dropped_{what}_count"),
            &format!("dropped_{what}"),
        ];
        let counts = [span].into_iter().chain(events(span)).map(|holder| first(holder, &keys));
        let counts = counts.chain([attributes.get(&format!("otel.dropped_{what}_count"))]);
        let count = counts.filter_map(|count| name_of(count)?.parse::<u64>().ok()).max();
        if let Some(count @ 1..) = count {
            gaps.push(Gap::new(format!("the tracer dropped {count} of a span's {what}")));
        }
    }
    if !is_other && is_truncated(attributes, matches!(kind, SpanKind::Tool(..))) {
        gaps.push(truncation_gap());
    }
    gaps
}

fn is_truncated(attributes: &Attributes, is_tool: bool) -> bool {
    let cut = |name: &str| attributes.get(name).as_str().filter(|text| is_truncated_json(text));
    if JSON.iter().chain(ARGUMENTS).any(|name| cut(name).is_some()) {
        return true;
    }
    if is_tool {
        // A tool may itself return the start of some JSON, as text.
        let returns_json = attributes.get("output.mime_type") == "application/json";
        return cut("input.value").is_some() || returns_json && cut("output.value").is_some();
    }
    // A raw value that was cut shows the limit, and a flattened text of that length was cut too.
    let Some(limit) = cut("input.value").or(cut("output.value")) else { return false };
    let limit = limit.chars().count();
    attributes.iter().any(|(key, value)| {
        key.contains("_messages.") && value.as_str().is_some_and(|t| t.chars().count() == limit)
    })
}
