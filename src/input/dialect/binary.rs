//! Placeholders for what a judge cannot read: images, files and encrypted content.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};
use serde_json::Value;

/// Replaces the base64 images and documents in a text, recognised by their magic numbers. Other
/// base64 stays, since it may be a leaked secret or a hidden instruction.
pub(super) fn without_binary(text: &str) -> Cow<'_, str> {
    #[expect(clippy::expect_used)]
    static ENCODED: LazyLock<Regex> = LazyLock::new(|| {
        let starts = "iVBORw0KGgo|/9j/|R0lGOD|UklGR|JVBERi0";
        Regex::new(&format!("({starts})[A-Za-z0-9+/]{{60,}}={{0,2}}"))
            .expect("the pattern is a valid constant")
    });
    ENCODED.replace_all(text, |found: &Captures<'_>| match &found[1] {
        "JVBERi0" => "[document]",
        "UklGR" => "[image or audio]",
        _ => "[image]",
    })
}

/// A block as `[kind]`, with its readable fields, such as a URL, a name or a text.
pub(super) fn placeholder(kind: &str, block: &Value) -> String {
    let mut readable = Vec::new();
    collect(block, &mut readable);
    if readable.is_empty() {
        format!("[{kind}]")
    } else {
        format!("[{kind}: {}]", readable.join(", "))
    }
}

fn collect(value: &Value, readable: &mut Vec<String>) {
    const METADATA_KEYS: &[&str] = &[
        "type",
        "detail",
        "format",
        "media_type",
        "mime_type",
        "mimeType",
        "mediaType",
        "modality",
        "cache_control",
        "citations",
        "file_id",
    ];
    match value {
        Value::Null => {}
        Value::String(text) if is_data_url(text) || text.is_empty() => {}
        Value::String(text) => readable.push(text.clone()),
        Value::Array(items) => items.iter().for_each(|item| collect(item, readable)),
        Value::Object(fields) => (fields.iter())
            .filter(|(key, _)| !METADATA_KEYS.contains(&key.as_str()) && !is_payload(value, key))
            .for_each(|(_, field)| collect(field, readable)),
        other => readable.push(other.to_string()),
    }
}

fn is_data_url(text: &str) -> bool {
    let data = text.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
    data.is_some_and(|(kind, data)| !kind.contains(' ') && is_base64(data))
}

fn is_payload(object: &Value, key: &str) -> bool {
    let holds_bytes = matches!(key, "data" | "file_data" | "bytes" | "base64" | "blob")
        || key == "content" && object["type"] == "blob";
    holds_bytes && object["type"] != "text" && object[key].as_str().is_some_and(is_base64)
}

fn is_base64(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=-_\r\n".contains(&byte))
}

/// A value as JSON text, without the encrypted fields that only its provider can read.
pub(super) fn readable_json(value: &Value) -> String {
    fn mask(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(mask),
            Value::Object(fields) => {
                for (key, field) in fields {
                    if key.starts_with("encrypted_") && field.as_str().is_some_and(is_base64) {
                        *field = "[encrypted]".into();
                    }
                    mask(field);
                }
            }
            _ => {}
        }
    }
    let mut value = value.clone();
    mask(&mut value);
    value.to_string()
}
