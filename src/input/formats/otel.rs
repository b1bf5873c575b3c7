//! OpenTelemetry traces: OTLP, Tempo's and Jaeger's exports, and plain lists of spans.

mod attributes;
mod conventions;

use serde_json::Value;

use self::attributes::Attributes;
use super::{Corrections, Fields, Format, Item, PARTS, set_default, take_items, take_list};
use crate::{
    Transcript,
    input::dialect::{
        first, items, name_of, plain_text,
        spans::{self, Span, timestamp},
    },
};

pub(super) const FORMAT: Format = Format { unpack, ..Format::new("otel", matches_format, take) };

/// The lists that lead from an export down to its spans.
const ENVELOPES: &[&str] = &[
    "resourceSpans",
    "resource_spans",
    "batches",
    "scopeSpans",
    "scope_spans",
    "instrumentationLibrarySpans",
    "spans",
];

fn matches_format(value: &Value) -> bool {
    let value = value.get("trace").unwrap_or(value);
    is_span(value)
        || value["resourceSpans"].is_array()
        || ENVELOPES.iter().any(|&key| items(&value[key]).iter().any(matches_format))
}

fn is_span(value: &Value) -> bool {
    trace_id(value).is_some() && span_id(value).is_some() && value["messages"].is_null()
}

fn trace_id(span: &Value) -> Option<String> {
    let own = first(span, &["traceId", "trace_id", "traceID", "context.trace_id"]);
    name_of(own).or_else(|| name_of(&span["context"]["trace_id"]))
}

fn span_id(span: &Value) -> Option<String> {
    let own = first(span, &["spanId", "span_id", "spanID", "context.span_id"]);
    name_of(own).or_else(|| name_of(&span["context"]["span_id"]))
}

fn unpack(mut value: Value) -> Vec<Item> {
    if is_span(&value) {
        return vec![Item::Part(trace_id(&value), value)];
    }
    if let Some(trace) = value.get_mut("trace") {
        return unpack(trace.take());
    }
    ENVELOPES.iter().flat_map(|key| take_items(&mut value, key)).flat_map(unpack).collect()
}

fn take(fields: &mut Fields, corrections: &Corrections) -> Result<Transcript, String> {
    let mut spans = Vec::new();
    for span in take_list(fields, PARTS)? {
        let (attributes, events) = attributes_and_events(&span);
        let model =
            attributes.first(&["gen_ai.response.model", "gen_ai.request.model", "llm.model_name"]);
        set_default(fields, "model", model.clone());
        let start = timestamp(first(
            &span,
            &["startTimeUnixNano", "start_time_unix_nano", "startTime", "start_time"],
        ))
        .unwrap_or(0);
        let end = timestamp(first(
            &span,
            &["endTimeUnixNano", "end_time_unix_nano", "endTime", "end_time"],
        ));
        let parent = first(
            &span,
            &["parentSpanId", "parent_span_id", "parent_id", "parentSpanID", "parentId"],
        );
        let name = plain_text(first(&span, &["name", "operationName"]));
        spans.push(Span {
            id: span_id(&span),
            parent: name_of(parent).or_else(|| name_of(&span["references"][0]["spanID"])),
            start,
            end: end.unwrap_or_else(|| start + timestamp(&span["duration"]).unwrap_or(0)),
            agent: conventions::agent(&name, &attributes),
            kind: conventions::span_kind(
                &name,
                &attributes,
                &events,
                error(&span, &attributes),
                corrections,
            ),
        });
    }
    spans::transcript(spans, corrections)
}

/// A span's attributes, and its events by name.
fn attributes_and_events(span: &Value) -> (Attributes, Vec<(String, Attributes)>) {
    let mut attributes = Attributes::read(first(span, &["attributes", "tags"]));
    // A table of spans has a column for each attribute.
    let columns = span.as_object().into_iter().flatten();
    attributes.extend(
        columns.filter_map(|(key, value)| {
            Some((key.strip_prefix("attributes.")?.into(), value.clone()))
        }),
    );
    let mut events = Vec::new();
    for event in items(first(span, &["events", "span_events", "logs"])) {
        let details = Attributes::read(first(event, &["attributes", "fields"]));
        let name = name_of(first(event, &["name", "event_name"]));
        match name.or_else(|| name_of(details.get("event"))).unwrap_or_default() {
            name if name.ends_with(".message") || name == "gen_ai.choice" => {
                events.push((name, details))
            }
            name if name.starts_with("gen_ai.") => attributes.extend(details),
            _ => {}
        }
    }
    (attributes, events)
}

/// Why the span failed, if it did. The cause may be blank.
fn error(span: &Value, attributes: &Attributes) -> Option<String> {
    let status = &span["status"];
    let codes = [
        first(status, &["code", "status_code"]),
        &span["status_code"],
        attributes.get("otel.status_code"),
    ];
    let is_error =
        |code: &Value| *code == 2 || code.as_str().is_some_and(|code| code.ends_with("ERROR"));
    let causes = [
        first(status, &["message", "description"]),
        &span["status_message"],
        attributes.get("otel.status_description"),
    ];
    codes
        .into_iter()
        .any(is_error)
        .then(|| causes.into_iter().find_map(name_of).unwrap_or_default())
}

#[cfg(test)]
mod tests;
