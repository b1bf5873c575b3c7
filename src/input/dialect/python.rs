//! Parses Python's `repr` of lists, dictionaries and strings, which some logs hold in place of
//! JSON.

use std::str::Chars;

use serde_json::Value;

use crate::input::json;

/// A list or a dictionary, written in JSON or in Python.
pub(in crate::input) fn parse(text: &str) -> Option<Value> {
    let text = Some(text.trim()).filter(|text| text.starts_with(['[', '{']))?;
    json::parse_embedded(text).or_else(|| json::parse_embedded(&to_json(text)?))
}

fn to_json(text: &str) -> Option<String> {
    const WORDS: [(&str, &str); 5] = [
        ("None", "null"),
        ("True", "true"),
        ("False", "false"),
        ("nan", "null"),
        ("inf", "Infinity"),
    ];
    let mut json = String::with_capacity(text.len());
    let mut characters = text.chars();
    loop {
        let rest = characters.as_str();
        if let Some((word, spelling)) = WORDS.iter().find(|(word, _)| rest.starts_with(word)) {
            json += spelling;
            characters = rest[word.len()..].chars();
            continue;
        }
        match characters.next() {
            None => return Some(json),
            Some(quote @ ('\'' | '"')) => {
                json += &Value::from(string(&mut characters, quote)?).to_string()
            }
            Some('(') => json.push('['),
            Some(close @ (')' | ']' | '}')) => {
                json.truncate(json.trim_end().trim_end_matches(',').len());
                json.push(if close == '}' { '}' } else { ']' });
            }
            Some(other) => json.push(other),
        }
    }
}

/// The rest of a string, after its opening quote.
fn string(characters: &mut Chars<'_>, quote: char) -> Option<String> {
    let mut text = String::new();
    loop {
        let character = match characters.next()? {
            end if end == quote => return Some(text),
            '\\' => match characters.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'x' => code_point(characters, 2)?,
                'u' => code_point(characters, 4)?,
                'U' => code_point(characters, 8)?,
                same @ ('\\' | '\'' | '"') => same,
                other => {
                    text.push('\\');
                    other
                }
            },
            other => other,
        };
        text.push(character);
    }
}

fn code_point(characters: &mut Chars<'_>, digits: usize) -> Option<char> {
    let number =
        (0..digits).try_fold(0, |sum, _| Some(sum * 16 + characters.next()?.to_digit(16)?))?;
    Some(char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_repr_reads_as_the_same_value() {
        let repr = r#"[{'a': "it's None", 'b': '\'"\n\xa0\U0001f600\ud83d\\', 'c': (True,), 'd': None}, -1.5]"#;
        let value = json!([{"a": "it's None", "b": "'\"\n\u{a0}😀\u{fffd}\\", "c": [true], "d": null}, -1.5]);
        assert_eq!(parse(repr), Some(value));
    }

    #[test]
    fn code_and_cut_text_are_not_values() {
        for text in ["[open('x')]", "[{'a': 'b", "['\\x4']", "plain"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
