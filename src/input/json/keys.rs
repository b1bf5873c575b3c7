//! Lists the keys of a JSON text as they were written. A parsed value keeps only the last of a
//! repeated key, and another parser may keep the first.

use std::{borrow::Cow, collections::HashSet, iter};

use serde_json::Value;

/// One occurrence of a key.
pub(in crate::input) struct Key<'a> {
    /// With its escapes decoded.
    pub(in crate::input) name: Cow<'a, str>,
    /// Whether its object is within no other object.
    pub(in crate::input) is_outermost: bool,
    pub(in crate::input) is_null: bool,
    /// The offset at which its object starts.
    object: usize,
}

/// The keys at every depth, in order. The text may hold many values, and need not be valid.
pub(in crate::input) fn keys(text: &str) -> impl Iterator<Item = Key<'_>> {
    let mut open_objects = Vec::new();
    let mut at = 0;
    iter::from_fn(move || {
        loop {
            let start = at + memchr::memchr3(b'{', b'}', b'"', &text.as_bytes()[at..])?;
            at = start + 1;
            match text.as_bytes()[start] {
                b'{' => open_objects.push(start),
                b'}' => drop(open_objects.pop()),
                _ => {
                    at = end_of_string(text.as_bytes(), at)?;
                    if let Some(value) = text[at..].trim_ascii_start().strip_prefix(':') {
                        return Some(Key {
                            name: unquoted(&text[start..at]),
                            is_outermost: open_objects.len() == 1,
                            is_null: value.trim_ascii_start().starts_with("null"),
                            object: *open_objects.last()?,
                        });
                    }
                }
            }
        }
    })
}

/// The first of these keys that its object has twice.
pub(in crate::input) fn first_repeated<'a>(
    mut keys: impl Iterator<Item = Key<'a>>,
) -> Option<Cow<'a, str>> {
    let mut seen = HashSet::new();
    keys.find(|key| !seen.insert((key.object, key.name.clone()))).map(|key| key.name)
}

/// The offset after the closing quote of a string whose content starts at `at`.
fn end_of_string(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)?;
        if bytes[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}

fn unquoted(literal: &str) -> Cow<'_, str> {
    if literal.contains('\\')
        && let Ok(Value::String(name)) = super::parse(literal.as_bytes(), 1)
    {
        return name.into();
    }
    literal[1..literal.len() - 1].into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_repeated_only_within_one_object() {
        for (text, repeated) in [
            (r#"{"a": 1, "b": {"a": [{"a": 1}, {"a": 2}]}} {"a": 1}"#, None),
            (r#"{"a": "\"a\": }", "b": "a", "c": "\é"}"#, None),
            (r#"{"a": {"b": "\\"}, "a" : 2}"#, Some("a")),
            (r#"[{"x": {"a": NaN, "\u0061": 2,}}]"#, Some("a")),
            (r#"}"a": "a": "\"#, None),
        ] {
            assert_eq!(first_repeated(keys(text)).as_deref(), repeated, "{text}");
        }
    }
}
