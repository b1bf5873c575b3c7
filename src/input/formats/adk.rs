//! Google ADK's sessions and event lists, with keys in camelCase or in snake_case.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::{
    Corrections, Fields, Format, Item,
    event_list::{attachment, holds_events, take_events},
    log_steps::{account_for_rest, add_summary, joined, mark_failure},
    set_default, text_of,
};
use crate::{
    Call, Role, Transcript,
    input::dialect::{
        StepsBuilder, agent_name, decoded, first, items, name_of, with_error, without,
    },
};

pub(super) const FORMAT: Format =
    Format { unpack, is_in_first_release: false, ..Format::new("adk", matches_format, take) };

/// The keys of an event that are metadata, or that are accounted for on their own.
const IGNORED: &[&str] = &[
    "actions",
    "branch",
    "content",
    "output",
    "timestamp",
    "appName",
    "app_name",
    "goAway",
    "go_away",
    "isolationScope",
    "isolation_scope",
    "liveSessionResumptionUpdate",
    "live_session_resumption_update",
    "logprobsResult",
    "logprobs_result",
    "nodeInfo",
    "node_info",
];

pub(super) fn is_event(event: &Value) -> bool {
    event["author"].is_string()
        && (get(event, "invocation_id").is_string() || event["content"]["parts"].is_array())
        && event["role"].is_null()
}

fn matches_format(value: &Value) -> bool {
    is_event(value) || holds_events(value, is_event)
}

fn unpack(value: Value) -> Vec<Item> {
    let session = name_of(get(&value, "session_id"));
    vec![if is_event(&value) { Item::Part(session, value) } else { Item::Record(value) }]
}

/// A field, by its name in snake_case or in camelCase.
fn get<'a>(object: &'a Value, key: &str) -> &'a Value {
    let mut words = key.split('_');
    let mut camel_case = words.next().unwrap_or_default().to_owned();
    for (initial, rest) in words.filter_map(|word| word.split_at_checked(1)) {
        camel_case += &(initial.to_uppercase() + rest);
    }
    first(object, &[key, &camel_case])
}

fn take(fields: &mut Fields, corrections: &Corrections) -> Result<Transcript, String> {
    let (events, gap) = take_events(fields, is_event)?;
    for event in &events {
        set_default(fields, "model", get(event, "model_version").clone());
    }
    let events = without_repeated_chunks(events);
    let mut steps = StepsBuilder::new(corrections);
    gap.into_iter().for_each(|gap| steps.gap(gap));
    for (event, is_rewound) in events.iter().zip(find_rewound(&events)) {
        steps.set_rewound(is_rewound);
        read_event(&mut steps, event);
    }
    Ok(steps.finish())
}

/// Drops the streamed chunks that a whole event repeats. Those of an unfinished reply stay.
fn without_repeated_chunks(mut events: Vec<Value>) -> Vec<Value> {
    let mut finished = HashSet::new();
    events.reverse();
    events.retain(|event| {
        let stream = [&event["author"], get(event, "invocation_id")].map(text_of);
        if event["partial"] == true {
            return !finished.contains(&stream);
        }
        let parts = items(&event["content"]["parts"]);
        let is_reply = !parts.is_empty() && event["content"]["role"] != "user";
        if is_reply || !transcription(event).is_null() {
            finished.insert(stream);
        } else if !parts.is_empty() {
            finished.remove(&stream);
        }
        true
    });
    events.reverse();
    events
}

fn transcription(event: &Value) -> &Value {
    let input = &get(event, "input_transcription")["text"];
    if input.is_null() { &get(event, "output_transcription")["text"] } else { input }
}

/// A rewind undoes everything from the start of an invocation, even an earlier rewind.
fn find_rewound(events: &[Value]) -> Vec<bool> {
    let numbered = events.iter().enumerate().rev();
    let starts: HashMap<_, _> =
        numbered.filter_map(|(at, e)| Some((get(e, "invocation_id").as_str()?, at))).collect();
    let mut rewound = vec![false; events.len()];
    let mut end = events.len();
    while let Some(last) = end.checked_sub(1) {
        let target = get(&events[last]["actions"], "rewind_before_invocation_id").as_str();
        end = target.and_then(|id| starts.get(id)).map_or(last, |&start| start.min(last));
        rewound[end..last].fill(true);
    }
    rewound
}

fn read_event(steps: &mut StepsBuilder, event: &Value) {
    if !event["author"].is_string() {
        return steps.unplaced(event, None);
    }
    let node = get(event, "node_info");
    let is_users = event["author"] == "user";
    let role = match (is_users, event["content"]["role"] == "user") {
        // A workflow hands one node's output to the next as the user's message.
        (true, _) if name_of(&node["path"]).is_some() => Role::Tool,
        (true, _) => Role::User,
        (false, true) => Role::Tool,
        (false, false) => Role::Agent,
    };
    steps.agent = if is_users { None } else { agent_name(&event["author"]) };
    if event["partial"] != true {
        steps.end();
    }
    let queries = get(get(event, "grounding_metadata"), "web_search_queries");
    if !items(queries).is_empty() {
        add_call(steps, &Value::Null, "google_search", json!({"queries": queries}));
    }
    let parts = items(&event["content"]["parts"]);
    parts.iter().for_each(|part| read_part(steps, part, role));
    if parts.is_empty() || *get(node, "message_as_output") != true {
        steps.text(Role::Tool, &text_of(&event["output"]));
    }
    let summary = get(&event["actions"]["compaction"], "compacted_content");
    for part in items(&summary["parts"]).iter().filter(|part| part["thought"] != true) {
        add_summary(steps, &text_of(&part["text"]));
    }
    account_for_rest(steps, &event["content"], &[&["parts"]]);
    let rest = without(event, &[IGNORED]).into();
    steps.account_for(&rest, Some(role), &["words", "languageCode", "language_code"], |steps| {
        let is_input = !get(event, "input_transcription").is_null();
        steps.text(if is_input { Role::User } else { role }, &text_of(transcription(event)));
        let error = ["error_code", "error_message"].map(|key| name_of(get(event, key)));
        let error = joined(error.into_iter().flatten());
        if !error.is_empty() {
            steps.text_message(Role::Tool, &mark_failure(error, true));
        }
    });
}

fn read_part(steps: &mut StepsBuilder, part: &Value, role: Role) {
    const FILES: &[&str] = &["inlineData", "inline_data", "fileData", "file_data"];
    let either =
        |keys: [&str; 2]| keys.map(|key| get(part, key)).into_iter().find(|v| v.is_object());
    let ignored = [FILES, &["outcome", "scheduling", "mediaResolution", "media_resolution"]];
    steps.account_for(part, Some(role), &ignored.concat(), |steps| {
        let text = text_of(&part["text"]);
        if part["thought"] == true && role == Role::Agent {
            steps.thought(&text);
        } else {
            steps.text(role, &text);
        }
        steps.text(role, &file(first(part, FILES)));
        if let Some(call) = either(["function_call", "tool_call"]) {
            let name =
                ["name", "tool_name", "tool_type"].iter().find_map(|k| get(call, k).as_str());
            let arguments = decoded(&call["args"]).into_owned();
            add_call(steps, &call["id"], name.unwrap_or("tool"), arguments);
        }
        if let Some(result) = either(["function_response", "tool_response"]) {
            let files = items(&result["parts"]).iter().map(|part| file(first(part, FILES)));
            let lines: Vec<_> = [response(&result["response"])].into_iter().chain(files).collect();
            steps.result(name_of(&result["id"]), result["name"].as_str(), &lines.join("\n"));
        }
        if let code @ Value::Object(_) = get(part, "executable_code") {
            add_call(steps, &code["id"], "code_execution", json!({"code": code["code"]}));
        }
        if let result @ Value::Object(_) = get(part, "code_execution_result") {
            let has_failed = result["outcome"]
                .as_str()
                .is_some_and(|outcome| !matches!(outcome, "OUTCOME_OK" | "OUTCOME_UNSPECIFIED"));
            let text = mark_failure(text_of(&result["output"]), has_failed);
            steps.result(name_of(&result["id"]), Some("code_execution"), &text);
        }
    });
}

fn add_call(steps: &mut StepsBuilder, id: &Value, name: &str, arguments: Value) {
    steps.call(Role::Agent, Call { id: name_of(id), name: name.into(), arguments });
}

/// ADK wraps a tool's value in `result` unless it is a dictionary.
fn response(response: &Value) -> String {
    let is_alone = response.as_object().is_some_and(|fields| fields.len() == 1);
    let inner = first(response, &["result", "error"]);
    let is_wrapped = is_alone && inner.is_string();
    with_error(text_of(if is_wrapped { inner } else { response }), response)
}

fn file(file: &Value) -> String {
    if file.is_null() {
        return String::new();
    }
    let uri = get(file, "file_uri");
    let name = if uri.is_null() { get(file, "display_name") } else { uri };
    attachment(get(file, "mime_type"), name, &file["data"])
}

#[cfg(test)]
mod tests;
