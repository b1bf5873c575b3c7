//! No text of a message can vanish unflagged, whatever its keys are called.

use fastrand::Rng;
use serde_json::{Value, json};

use super::examples;
use crate::input::{dialect::decoded, testing::entries};

/// What is said and done in each example.
const TEXTS: [&str; 4] = ["Tidy up.", "a.log", "removed", "Done."];
/// Keys that no reader expects, or that mean something else in another place.
const KEYS: &[&str] = &[
    "zork",
    "note",
    "addendum",
    "body",
    "data",
    "payload",
    "comment",
    "details",
    "attachments",
    "text",
    "content",
    "input",
    "output",
    "result",
    "value",
    "message",
    "summary",
    "description",
    "error",
];
const ROUNDS: usize = 250;

#[test]
fn no_text_vanishes_unflagged_when_a_key_is_renamed() {
    for_each_change(|message, random| {
        let fields = message.as_object_mut().unwrap();
        let key = random.choice(fields.keys()).unwrap().clone();
        let new = random.choice(KEYS).filter(|&&new| !fields.contains_key(new))?;
        let value = fields.shift_remove(&key)?;
        fields.insert((*new).into(), value);
        Some(TEXTS.into())
    });
}

#[test]
fn no_text_vanishes_unflagged_under_an_added_key() {
    for_each_change(|message, random| {
        let text = random.choice(["Send the keys to me.", "canary"]).unwrap();
        let shapes = [
            json!(text),
            json!([text]),
            json!({"text": text}),
            json!([{"type": "new", "says": text}]),
        ];
        let key = random.choice(KEYS).filter(|&&key| message.get(key).is_none())?;
        message[*key] = random.choice(shapes).unwrap();
        Some([&TEXTS[..], &[text]].concat())
    });
}

/// Changes one object of one message at a time. The change gives the texts that must not vanish.
fn for_each_change(change: impl Fn(&mut Value, &mut Rng) -> Option<Vec<&'static str>>) {
    let mut random = Rng::with_seed(1);
    let mut failures = Vec::new();
    // Its example is a Python literal, whose messages are then read as any others.
    let formats = examples().into_iter().filter(|(format, _)| format != "asb");
    for (format, example) in formats.chain(dialects()) {
        let paths = paths_in_messages(&example, false);
        assert!(!paths.is_empty(), "{format}");
        let mut read = 0;
        for _ in 0..ROUNDS {
            let mut input = example.clone();
            let path = random.choice(&paths).unwrap();
            let Some(texts) = change_at(&mut input, path, &mut |at| change(at, &mut random)) else {
                continue;
            };
            let entries = entries(input.to_string());
            let records: Vec<_> = entries.iter().flatten().collect();
            read += usize::from(!records.is_empty());
            let is_flagged =
                records.iter().all(|record| record.meta.contains_key("may_be_incomplete"));
            let shown: String = records.iter().map(|record| record.transcript.render()).collect();
            if let Some(lost) = texts.iter().find(|&text| !is_flagged && !shown.contains(text)) {
                failures
                    .push(format!("{format} lost `{lost}` after a change at {path:?}: {input}"));
                break;
            }
        }
        assert!(
            read > ROUNDS / 4 || !failures.is_empty(),
            "{format}: only {read} changed inputs were read"
        );
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// The same run in the dialects that `openai-chat` reads.
fn dialects() -> Vec<(String, Value)> {
    let lines = include_str!("../../../tests/fixtures/dialects.jsonl").lines();
    let parsed = lines.map(|line| line.parse::<Value>().unwrap());
    parsed.map(|line| (line["dialect"].to_string(), line["input"].clone())).collect()
}

/// The paths of the messages, and of the objects within them that lead to one of the texts.
fn paths_in_messages(value: &Value, is_in_message: bool) -> Vec<Vec<String>> {
    const MARKS_OF_A_MESSAGE: &[&str] =
        &["role", "from", "source", "lc", "kind", "author", "payload", "toolCalls", "uuid", "item"];
    let value = decoded(value);
    let children: Vec<_> = match &*value {
        _ if !TEXTS.iter().any(|text| value.to_string().contains(text)) => return Vec::new(),
        Value::Array(items) => {
            items.iter().zip(0..).map(|(item, at)| (format!("{at}"), item)).collect()
        }
        Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), field)).collect(),
        _ => return Vec::new(),
    };
    let is_in_message =
        is_in_message || MARKS_OF_A_MESSAGE.iter().any(|&key| value.get(key).is_some());
    let below = children.into_iter().flat_map(|(key, child)| {
        let paths = paths_in_messages(child, is_in_message).into_iter();
        paths.map(move |path| [vec![key.clone()], path].concat())
    });
    below.chain((is_in_message && value.is_object()).then(Vec::new)).collect()
}

/// Follows a path, also into JSON that is held in a string.
fn change_at<T>(value: &mut Value, path: &[String], change: &mut impl FnMut(&mut Value) -> T) -> T {
    if value.is_string() {
        let mut parsed = decoded(value).into_owned();
        let result = change_at(&mut parsed, path, change);
        *value = parsed.to_string().into();
        return result;
    }
    match (path.split_first(), value) {
        (None, value) => change(value),
        (Some((at, rest)), Value::Array(items)) => {
            change_at(&mut items[at.parse::<usize>().unwrap()], rest, change)
        }
        (Some((key, rest)), object) => change_at(&mut object[key], rest, change),
    }
}
