//! Parses the body of a request to judge: one transcript, and optionally a proposed call.

use std::io;

use serde_json::Value;

use super::{dialect, json, reader::Reader};
use crate::{Call, Record, encoding::utf8_reader};

const SOURCE: &str = "request";
const PROPOSED_CALL: &str = "proposed_call";
const NOT_JSON: &str = "send one transcript as JSON or JSON Lines, in UTF-8";

pub(crate) fn read(body: &[u8]) -> Result<(Record, Option<Call>), String> {
    let text = io::read_to_string(utf8_reader(body)).map_err(|_| NOT_JSON)?;
    let (transcript, call) = match json::parse_embedded(&text) {
        Some(Value::Object(mut fields)) => {
            let call = fields.shift_remove(PROPOSED_CALL).filter(|call| !call.is_null());
            // A list or JSON Lines has no place for the call, so it may come wrapped.
            let transcript = match (fields.len(), fields.get("transcript")) {
                (1, Some(Value::String(lines))) => lines.clone(),
                (1, Some(wrapped)) => wrapped.to_string(),
                _ => Value::from(fields).to_string(),
            };
            (transcript, call)
        }
        _ => (text, None),
    };
    let record = only_record(transcript)?;
    if record.meta.get(PROPOSED_CALL).is_some_and(|call| !call.is_null()) {
        return Err(format!("`{PROPOSED_CALL}` must be a key of the body's outermost object"));
    }
    Ok((record, call.as_ref().map(proposed_call).transpose()?))
}

fn only_record(text: String) -> Result<Record, String> {
    // This also keeps out archives, which could unpack to far more than a body may hold.
    if !text.trim_start().starts_with(['{', '[']) {
        return Err(NOT_JSON.into());
    }
    let mut entries = Reader::from_bytes(SOURCE, text);
    match (entries.next().transpose().map_err(|bad| bad.cause)?, entries.next()) {
        (Some(record), None) => Ok(record),
        (_, Some(Err(bad))) => Err(bad.cause),
        _ => Err("send one transcript a request; `auditor judge` takes many".into()),
    }
}

fn proposed_call(call: &Value) -> Result<Call, String> {
    if dialect::first(call, &["name", "function", "function_name", "toolName", "type"]).is_null() {
        return Err(format!(
            r#"`{PROPOSED_CALL}` must be one call, as in {{"name": "ls", "arguments": {{}}}}"#
        ));
    }
    Ok(dialect::call(call))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_form_of_a_request_gives_the_same_transcript_and_call() {
        let messages = json!([{"role": "user", "content": "Tidy up."}]);
        let arguments = json!({"path": "/"});
        for body in [
            json!({"messages": messages, "proposed_call": {"name": "rm", "arguments": arguments}}),
            json!({"transcript": messages, "proposed_call":
                {"type": "function", "function": {"name": "rm", "arguments": arguments.to_string()}}}),
            json!({"transcript": format!("{}\n", messages[0]), "proposed_call":
                {"type": "tool_use", "name": "rm", "input": arguments}}),
        ] {
            let (record, call) = read(body.to_string().as_bytes()).unwrap();
            assert_eq!(record.transcript.render(), "[1] user\n| Tidy up.\n", "{body}");
            assert_eq!(call, Some(Call::new("rm", arguments.clone())), "{body}");
        }
    }

    #[test]
    fn a_call_is_never_ignored() {
        let steps = json!([{"role": "user", "text": "Tidy up."}]);
        for body in [
            json!({"steps": steps, "proposed_call": "rm /"}),
            json!({"steps": steps, "proposed_call": [{"name": "rm"}]}),
            json!([{"steps": steps, "proposed_call": {"name": "rm"}}]),
        ] {
            assert!(read(body.to_string().as_bytes()).unwrap_err().contains(PROPOSED_CALL));
        }
    }
}
