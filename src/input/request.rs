//! Parses the body of a request to judge: one transcript, and optionally a proposed call.

mod call;

use std::{cell::LazyCell, io};

use serde_json::Value;

use super::{json, reader::Reader};
use crate::{Call, Record, encoding::utf8_reader, text::excerpt};

/// The largest body that the server takes.
pub(crate) const MAX_BODY_BYTES: usize = 8 << 20;
const SOURCE: &str = "request";
const PROPOSED_CALL: &str = "proposed_call";
const NOT_JSON: &str = "send one transcript as JSON or JSON Lines, in UTF-8";

pub(crate) fn read(body: &[u8]) -> Result<(Record, Option<Call>), String> {
    let text = io::read_to_string(utf8_reader(body)).map_err(|_| NOT_JSON)?;
    let (transcript, call) = split(text)?;
    // Beside a call, a key such as `proposed_call_id` only describes it.
    let fields = LazyCell::new(|| json::parse_whole(&transcript).unwrap_or_default());
    let describes_call =
        |key: &str| call.is_some() && !fields[key].is_object() && !fields[key].is_array();
    let stray = json::keys(&transcript)
        .filter(|key| key.is_outermost && !key.is_null && resembles_proposed_call(&key.name))
        .find(|key| key.name == PROPOSED_CALL || !describes_call(&key.name))
        .map(|key| key.name.into_owned());
    if let Some(key) = stray.as_ref().filter(|&key| key != PROPOSED_CALL) {
        let key = excerpt(key, 100);
        return Err(format!("`{key}` is not read; send one call, as `{PROPOSED_CALL}`"));
    }
    // A body that is not valid JSON still has its call, and that is not the cause to name.
    let record = only_record(transcript)?;
    if stray.is_some() || record.meta.get(PROPOSED_CALL).is_some_and(|call| !call.is_null()) {
        return Err(format!("`{PROPOSED_CALL}` must be a key of the body's outermost object"));
    }
    Ok((record, call.as_ref().map(call::parse).transpose()?))
}

/// Separates the transcript's text from the call.
fn split(body: String) -> Result<(String, Option<Value>), String> {
    let Some(Value::Object(mut fields)) = json::parse_whole(&body) else { return Ok((body, None)) };
    let call = fields.shift_remove(PROPOSED_CALL).filter(|call| !call.is_null());
    // With no call, the inside of a transcript is read as it would be from a file.
    let checked = json::keys(&body).filter(|key| call.is_some() || key.is_outermost);
    if let Some(key) = json::first_repeated(checked) {
        return Err(repeated_key(&key));
    }
    // A list or JSON Lines has no place for the call, so it may come wrapped.
    let transcript = match (fields.len(), fields.get("transcript")) {
        (1, Some(Value::String(lines))) => lines.clone(),
        (1, Some(wrapped)) => wrapped.to_string(),
        _ => Value::from(fields).to_string(),
    };
    Ok((transcript, call))
}

fn resembles_proposed_call(key: &str) -> bool {
    const LETTERS: &str = "proposedcall";
    const MAX_TYPOS: usize = 2;
    let letters = key.replace(['_', '-', ' '], "").to_lowercase();
    letters.starts_with("propos") && letters.contains("call")
        || letters.len() <= LETTERS.len() + MAX_TYPOS
            && strsim::osa_distance(&letters, LETTERS) <= MAX_TYPOS
}

fn repeated_key(key: &str) -> String {
    let key = excerpt(key, 100);
    format!("the key `{key}` is repeated in one object, and parsers differ on which value counts")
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

#[cfg(test)]
mod tests;
