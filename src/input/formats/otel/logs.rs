//! GenAI's log records, in which some instrumentors put the messages that their spans leave out.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::{Value, json};

use super::{
    attributes::{Attributes, unwrap_any_value},
    read_span, span_id, trace_id,
};
use crate::{
    Role,
    input::{
        dialect::{
            Corrections, Fields, decoded,
            exchange::Exchange,
            first,
            message::is_message,
            name_of,
            spans::{Span, SpanKind, timestamp},
        },
        formats::{Item, take_items},
    },
    transcript::Gap,
};

/// The lists that lead from an export down to its records.
const ENVELOPES: [[&str; 2]; 3] =
    [["resourceLogs", "resource_logs"], ["scopeLogs", "scope_logs"], ["logRecords", "log_records"]];
/// The key under which a record of an export is kept among the spans.
const RECORD: &str = "logRecord";
const CHOICE: &str = "gen_ai.choice";
const DETAILS: &str = "gen_ai.client.inference.operation.details";
/// The id of the transcript of the records that name no trace and no conversation.
const UNTRACED: &str = "untraced";

pub(super) fn is_export(value: &Value) -> bool {
    first(value, &ENVELOPES[0]).is_array()
}

/// Takes out the records that hold messages. A program's other logs are no part of a run.
pub(super) fn unpack(export: &mut Value) -> Vec<Item> {
    let inner =
        |value: &mut Value, keys: [&str; 2]| keys.map(|key| take_items(value, key)).concat();
    let [resources, scopes, records] = ENVELOPES;
    (inner(export, resources).into_iter())
        .flat_map(|mut resource| inner(&mut resource, scopes))
        .flat_map(|mut scope| inner(&mut scope, records))
        .filter(|record| holds_messages(&event_name(record)))
        .map(|record| {
            let id = run_id(&record).unwrap_or_else(|| UNTRACED.into());
            Item::Part(Some(id), json!({RECORD: record}))
        })
        .collect()
}

/// Takes the records out of a trace's parts, and leaves the spans.
pub(super) fn take_records(parts: &mut Vec<Value>, corrections: &Corrections) -> Vec<Value> {
    let mut records = Vec::new();
    parts.retain_mut(|part| {
        if let Some(record) = part.get_mut(RECORD) {
            records.extend(corrections.apply().then(|| record.take()));
            return false;
        }
        // A console exporter prints records with no envelope.
        let is_record = part.get("body").is_some() && part["name"].is_null() && corrections.apply();
        if is_record && holds_messages(&event_name(part)) {
            records.push(part.take());
        }
        !is_record
    });
    records
}

/// Gives each logged request to the model's span that made it, or else a span of its own.
pub(super) fn add_requests(records: &[Value], spans: &mut Vec<Span>, corrections: &Corrections) {
    let mut by_span = BTreeMap::<_, Vec<_>>::new();
    for record in records {
        by_span.entry(span_id(record)).or_default().push(record);
    }
    let positions: HashMap<_, _> =
        spans.iter().enumerate().rev().filter_map(|(at, s)| Some((s.id.clone()?, at))).collect();
    for (parent, records) in by_span {
        let mut logged = requests(records, corrections);
        let span = parent.as_ref().and_then(|id| spans.get_mut(*positions.get(id)?));
        if let Some(Span { kind: SpanKind::Model(own), gaps, .. }) = span
            && let [Span { kind: SpanKind::Model(request), gaps: more, .. }] = &mut logged[..]
        {
            fill(own, std::mem::take(request));
            gaps.append(more);
        } else {
            spans.extend(logged.into_iter().map(|span| Span { parent: parent.clone(), ..span }));
        }
    }
}

/// Fills in what a span lacks from the request that its records give.
fn fill(own: &mut Exchange, logged: Exchange) {
    if own.input.iter().all(|step| step.role == Role::System) {
        own.input.retain(|step| logged.input.iter().all(|other| other.text != step.text));
        own.input.extend(logged.input);
    }
    if own.output.is_empty() {
        own.output = logged.output;
    }
    own.tools.extend(logged.tools);
    own.gaps.extend(logged.gaps);
}

/// The requests in the records of one span. Each ends with its choices, or is one record.
fn requests(mut records: Vec<&Value>, corrections: &Corrections) -> Vec<Span> {
    // A repeated reply shows that an export was retried. Messages may really repeat within a tick.
    let mut seen = HashSet::new();
    let is_reply = |record: &Value| [CHOICE, DETAILS].contains(&event_name(record).as_str());
    if records.iter().any(|record| is_reply(record) && !seen.insert(record.to_string())) {
        seen.clear();
        records.retain(|record| seen.insert(record.to_string()));
    }
    records.sort_by_cached_key(|record| time(record));
    let continues = |last: &&Value, next: &&Value| match [last, next].map(|r| event_name(r)) {
        [last, next] if last == DETAILS || next == DETAILS => false,
        [last, name] => last != CHOICE || name == CHOICE && is_other_choice(next),
    };
    records.chunk_by(continues).map(|records| request(records, corrections)).collect()
}

fn request(records: &[&Value], corrections: &Corrections) -> Span {
    let mut attributes = Fields::from_iter([("gen_ai.operation.name".into(), "chat".into())]);
    let mut input = Vec::new();
    let mut output = Vec::new();
    for record in records {
        attributes.extend(Attributes::read(&record["attributes"]));
        match event_name(record).as_str() {
            DETAILS => attributes.extend(Attributes::read(&body(record))),
            CHOICE if is_other_choice(record) => {}
            CHOICE => output.push(message(body(record), "assistant")),
            name => input.push(message(body(record), name.split('.').nth(1).unwrap_or_default())),
        }
    }
    for (key, messages) in [("gen_ai.input.messages", input), ("gen_ai.output.messages", output)] {
        attributes.entry(key).or_insert(messages.into());
    }
    // As events, the records are checked for dropped attributes.
    let events = records.iter().map(|record| {
        let keys = ["droppedAttributesCount", "dropped_attributes_count", "dropped_attributes"];
        json!({keys[0]: first(record, &keys)})
    });
    let events: Vec<_> = events.collect();
    let mut span = read_span(&json!({"attributes": attributes, "events": events}), corrections);
    span.start = records.first().map_or(0, |record| time(record));
    span.end = records.last().map_or(0, |record| time(record));
    if records.iter().any(|record| run_id(record).is_none()) {
        span.gaps.push(Gap::new("its log records name no trace, so they may be of several runs"));
    }
    span
}

/// The message in a record's body, which may wrap it.
fn message(body: Value, role: &str) -> Value {
    let Value::Object(mut fields) = body else { return json!({"role": role, "content": body}) };
    let wraps = |key: &&str| {
        fields
            .get(*key)
            .is_some_and(|inner| is_message(inner) || *key == "message" && inner.is_object())
    };
    if let Some(Value::Object(inner)) =
        ["message", "content"].into_iter().find(wraps).and_then(|key| fields.shift_remove(key))
    {
        fields.extend(inner);
    }
    if role == "tool"
        && let Some(id) = fields.shift_remove("id")
    {
        fields.insert("tool_call_id".into(), id);
    }
    if !fields.get("role").is_some_and(Value::is_string) {
        fields.insert("role".into(), role.into());
    }
    fields.into()
}

fn body(record: &Value) -> Value {
    let is_wrapped = record["body"].as_object().is_some_and(|fields| {
        fields.len() == 1
            && fields.keys().all(|key| key.ends_with("Value") || key.ends_with("_value"))
    });
    let body = if is_wrapped { unwrap_any_value(&record["body"]) } else { record["body"].clone() };
    let attributes = Attributes::read(&record["attributes"]);
    let in_attribute = attributes.first(&["gen_ai.event.content", "content"]);
    let body = if in_attribute.is_null() { &body } else { in_attribute };
    // A text may be the JSON of a message, or be content that happens to be JSON.
    let parsed = decoded(body);
    let keys = ["content", "message", "tool_calls", "gen_ai.input.messages"];
    if first(&parsed, &keys).is_null() { body.clone() } else { parsed.into_owned() }
}

/// Of several choices, the first is the one that is used.
fn is_other_choice(record: &Value) -> bool {
    body(record)["index"].as_u64().is_some_and(|index| index > 0)
}

fn event_name(record: &Value) -> String {
    name_of(first(record, &["eventName", "event_name"]))
        .or_else(|| name_of(Attributes::read(&record["attributes"]).get("event.name")))
        .unwrap_or_default()
}

fn holds_messages(name: &str) -> bool {
    name.starts_with("gen_ai.") && name.ends_with(".message") || name == CHOICE || name == DETAILS
}

/// The trace's id, or else the conversation's. An id of zeros means that there is no trace.
fn run_id(record: &Value) -> Option<String> {
    trace_id(record).filter(|id| !id.trim_matches(['0', 'x', 'A', '=']).is_empty()).or_else(|| {
        name_of(
            Attributes::read(&record["attributes"])
                .first(&["gen_ai.conversation.id", "session.id"]),
        )
    })
}

fn time(record: &Value) -> i128 {
    const KEYS: &[&str] = &[
        "timeUnixNano",
        "time_unix_nano",
        "timestamp",
        "observedTimeUnixNano",
        "observed_time_unix_nano",
        "observed_timestamp",
    ];
    KEYS.iter().filter_map(|&key| timestamp(&record[key])).find(|&time| time != 0).unwrap_or(0)
}
