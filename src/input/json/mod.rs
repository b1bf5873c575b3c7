//! Lenient JSON parsing: many values to a file, some of them non-standard or broken.

mod keys;
mod scan;
mod split;
mod stream;

use serde_json::Value;

pub(super) use self::{
    keys::{first_repeated, keys},
    split::Splitter,
};
use super::limits;

/// Parses one value, allowing what Python and JavaScript write beyond the standard.
/// `first_line` is where the text starts in its file.
pub(crate) fn parse(bytes: &[u8], first_line: usize) -> Result<Value, String> {
    let text = str::from_utf8(bytes).map_err(|error| {
        let breaks = bytes[..error.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
        format!("line {} is not UTF-8; save the file as UTF-8", first_line + breaks)
    })?;
    let exact = serde_json::from_str(text).ok().filter(|value| !may_be_rounded(value));
    exact.map_or_else(|| serde_json::from_str(&repair(text)), Ok).map_err(|error| {
        if error.is_eof() {
            return "the JSON is cut off".into();
        }
        let message = error.to_string();
        let cause = message.split(" at line ").next().unwrap_or_default();
        let line = first_line + error.line().saturating_sub(1);
        format!("not JSON: {cause} at line {line}, column {}", error.column())
    })
}

/// The JSON that a string holds, such as a call's arguments. Past a limit it stays a string.
pub(super) fn parse_embedded(text: &str) -> Option<Value> {
    parse_whole(text).filter(|value| depth(value) <= limits::EMBEDDED_DEPTH)
}

/// A text that is one object, list or string, within the limits for a record.
pub(super) fn parse_whole(text: &str) -> Option<Value> {
    let text = Some(text.trim()).filter(|text| text.starts_with(['{', '[', '"']))?;
    scan::is_within_limits(text.as_bytes()).then(|| parse(text.as_bytes(), 1).ok())?
}

/// Whether a text opens more levels of lists and objects than [`parse_embedded`] takes.
pub(super) fn is_too_deep_to_embed(text: &str) -> bool {
    let text = text.trim();
    text.starts_with(['{', '[']) && scan::depth(text.as_bytes()) > limits::EMBEDDED_DEPTH
}

/// How many levels of lists and objects a value has.
pub(super) fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// An integer beyond 64 bits, such as an account's number, loses digits as a float.
fn may_be_rounded(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(may_be_rounded),
        Value::Object(fields) => fields.values().any(may_be_rounded),
        _ => value.is_f64() && value.as_f64().is_some_and(|number| number.abs() >= 9e18),
    }
}

/// Rewrites `NaN` as null, infinities and very long integers as text, and half a surrogate pair as
/// U+FFFD, escapes the control characters in strings, and drops a comma before a bracket.
/// A record's own `label` of `NaN` becomes text, so that it can be reported.
pub(crate) fn repair(text: &str) -> String {
    const WORDS: [(&str, &str); 3] =
        [("NaN", "null"), ("Infinity", "\"Infinity\""), ("-Infinity", "\"-Infinity\"")];
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut repaired = String::with_capacity(text.len());
    let mut rest = text;
    let mut in_string = false;
    let mut depth = 0_i64;
    while let Some(first) = rest.chars().next() {
        let escape;
        let (length, replacement) = match (first, in_string) {
            ('\\', true) => match (unit(rest), rest.get(6..).and_then(unit)) {
                (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => (12, None),
                (Some(0xd800..0xe000), _) => (6, Some("\\ufffd")),
                _ => (rest.chars().take(2).map(char::len_utf8).sum(), None),
            },
            // A raw line break is left to fail, since it marks a record that was cut.
            ('\0'..' ', true) if !matches!(first, '\n' | '\r') => {
                escape = format!("\\u{:04x}", u32::from(first));
                (1, Some(escape.as_str()))
            }
            ('0'..='9' | '-', false) if !rest.starts_with("-I") => {
                let is_numeric = |byte: &u8| byte.is_ascii_digit() || b"+-.eE".contains(byte);
                let number = &rest[..rest.bytes().take_while(is_numeric).count()];
                let is_integer =
                    number.len() > 1 && number.bytes().skip(1).all(|byte| byte.is_ascii_digit());
                let is_long =
                    is_integer && number.parse::<i64>().is_err() && number.parse::<u64>().is_err();
                escape = if is_long { format!("\"{number}\"") } else { String::new() };
                (number.len(), is_long.then_some(escape.as_str()))
            }
            (',', false) if rest[1..].trim_ascii_start().starts_with(['}', ']']) => (1, Some(" ")),
            ('N', false)
                if depth == 1
                    && rest.starts_with("NaN")
                    && repaired.trim_end().ends_with("\"label\":") =>
            {
                (3, Some("\"NaN\""))
            }
            ('N' | 'I' | '-', false) => (WORDS.iter().find(|(word, _)| rest.starts_with(word)))
                .map_or((1, None), |&(word, json)| (word.len(), Some(json))),
            _ => (first.len_utf8(), None),
        };
        in_string ^= first == '"';
        if !in_string {
            depth += i64::from(first == '{') - i64::from(first == '}');
        }
        repaired += replacement.unwrap_or(&rest[..length]);
        rest = &rest[length..];
    }
    repaired
}

/// A string as it is, null as nothing, and anything else as JSON.
pub(crate) fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_python_writes_beyond_the_standard_is_read() {
        let text = r#"[NaN, -Infinity, -1, "NaN \"\ud83d\" \ud83d\ude00 \ude00 \\ud83d", "a	b", ]"#;
        let expected =
            json!([null, "-Infinity", -1, "NaN \"\u{fffd}\" 😀 \u{fffd} \\ud83d", "a\tb"]);
        assert_eq!(parse(text.as_bytes(), 1), Ok(expected));
    }

    #[test]
    fn a_long_integer_keeps_its_digits() {
        let value = parse(
            b"[123456789012345678901, -1e30, 18446744073709551615, 0.123456789012345678901]",
            1,
        );
        assert_eq!(
            value,
            Ok(json!(["123456789012345678901", -1e30, u64::MAX, 0.123_456_789_012_345_68]))
        );
    }

    #[test]
    fn an_error_gives_the_line_in_the_file() {
        let error = parse(b"{\n\"a\": nope}", 7).unwrap_err();
        assert_eq!(error, "not JSON: expected ident at line 8, column 7");
        assert_eq!(
            parse(b"\"\n\xe9\"", 7).unwrap_err(),
            "line 8 is not UTF-8; save the file as UTF-8"
        );
    }
}
