//! OpenTelemetry traces: OTLP, Tempo's and Jaeger's exports, plain lists of spans, and log
//! records.

pub(super) mod attributes;
pub(super) mod conventions;
mod flattened;
mod logs;
mod losses;
mod results;
mod vendors;

use serde_json::Value;

use self::attributes::Attributes;
use super::{Corrections, Fields, Format, Item, PARTS, take_items, take_list};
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
        || logs::is_export(value)
        // A collector writes metrics to the same file. They unpack to nothing.
        || value["resourceMetrics"].is_array()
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
    let records = logs::unpack(&mut value);
    let spans = ENVELOPES.iter().flat_map(|key| take_items(&mut value, key)).flat_map(unpack);
    spans.chain(records).collect()
}

fn take(fields: &mut Fields, corrections: &Corrections) -> Result<Transcript, String> {
    read_trace(take_list(fields, PARTS)?, fields, corrections)
}

/// Reads the spans and log records of one trace.
pub(super) fn read_trace(
    mut parts: Vec<Value>,
    fields: &mut Fields,
    corrections: &Corrections,
) -> Result<Transcript, String> {
    let records = logs::take_records(&mut parts, corrections);
    let mut spans = parts.iter().map(|span| read_span(span, corrections)).collect();
    logs::add_requests(&records, &mut spans, corrections);
    spans::transcript(spans, fields, corrections)
}

fn read_span(span: &Value, corrections: &Corrections) -> Span {
    let name = plain_text(first(span, &["name", "operationName"]));
    let (mut attributes, events) = attributes_and_events(span);
    vendors::translate(&name, &mut attributes, corrections);
    let start =
        first(span, &["startTimeUnixNano", "start_time_unix_nano", "startTime", "start_time"]);
    let start = timestamp(start).unwrap_or(0);
    let end = first(span, &["endTimeUnixNano", "end_time_unix_nano", "endTime", "end_time"]);
    let parent =
        first(span, &["parentSpanId", "parent_span_id", "parent_id", "parentSpanID", "parentId"]);
    let error = error(span, &attributes, corrections);
    let kind = conventions::span_kind(&name, &attributes, &events, error, corrections);
    Span {
        id: span_id(span),
        parent: name_of(parent).or_else(|| name_of(&span["references"][0]["spanID"])),
        start,
        end: timestamp(end).unwrap_or_else(|| start + timestamp(&span["duration"]).unwrap_or(0)),
        agent: conventions::agent(&name, &attributes),
        model: name_of(attributes.first(conventions::MODELS)),
        is_evaluator: conventions::is_evaluator(&name, &attributes),
        gaps: losses::gaps(span, &attributes, &kind),
        kind,
    }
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
    for (name, details) in named_events(span) {
        match name {
            name if name.starts_with("gen_ai.evaluation") => {}
            name if name.ends_with(".message") || name == "gen_ai.choice" => {
                events.push((name, details))
            }
            name if name.starts_with("gen_ai.") => attributes.extend(details),
            _ => {}
        }
    }
    (attributes, events)
}

fn events(span: &Value) -> &[Value] {
    items(first(span, &["events", "span_events", "logs"]))
}

fn named_events(span: &Value) -> impl Iterator<Item = (String, Attributes)> {
    events(span).iter().map(|event| {
        let details = Attributes::read(first(event, &["attributes", "fields"]));
        let name = name_of(first(event, &["name", "event_name"]));
        (name.or_else(|| name_of(details.get("event"))).unwrap_or_default(), details)
    })
}

/// Why a tool's span failed, if it did. The cause may be blank.
fn error(span: &Value, attributes: &Attributes, corrections: &Corrections) -> Option<String> {
    if !conventions::is_tool(attributes) {
        return None;
    }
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
    let stated = (codes.into_iter().any(is_error))
        .then(|| causes.into_iter().find_map(name_of).unwrap_or_default());
    // A span that is set to OK has recovered from its exceptions.
    let is_ok = |code: &Value| *code == 1 || code.as_str().is_some_and(|code| code.ends_with("OK"));
    let exception = named_events(span).filter(|(name, _)| name == "exception").last();
    let exception = exception
        .filter(|_| !codes.into_iter().any(is_ok))
        .map(|(_, details)| plain_text(details.first(&["exception.message", "exception.type"])));
    match exception.or_else(|| conventions::error(attributes)) {
        Some(cause) if stated.as_ref().is_none_or(String::is_empty) && corrections.apply() => {
            Some(cause)
        }
        _ => stated,
    }
}

#[cfg(test)]
mod tests;
