//! Escaping untrusted text, and formatting for messages.

use std::{borrow::Cow, time::Duration};

/// Spells out the characters that a terminal would obey or that a reader cannot see.
/// Line feeds and tabs stay. Pass a message through it before you print it, since it may quote a
/// transcript or a server.
pub fn visible(text: &str) -> Cow<'_, str> {
    if !text.contains(is_hidden) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_hidden(character) {
            shown.extend(character.escape_unicode());
        } else {
            shown.push(character);
        }
    }
    shown.into()
}

/// Controls, other line breaks, zero-width and direction marks, and Unicode's invisible tag letters.
/// The two joiners are left out: ordinary Persian, Hindi and emoji need them.
pub(crate) fn is_hidden(character: char) -> bool {
    (character.is_control() && !matches!(character, '\n' | '\t'))
        || matches!(
            character,
            '\u{200b}'
                | '\u{2028}'..='\u{202e}'
                | '\u{2060}'..='\u{2069}'
                | '\u{feff}'
                | '\u{e0000}'..='\u{e007f}'
        )
}

/// One visible line of at most `limit` characters, ending in an ellipsis where it was cut.
pub(crate) fn excerpt(text: &str, limit: usize) -> String {
    let mut characters = text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars()));
    let mut line: String = characters.by_ref().skip(1).take(limit).collect();
    if characters.next().is_some() {
        line.pop();
        line.push('…');
    }
    visible(&line).into_owned()
}

/// The text without the space around it, unless nothing is left.
pub(crate) fn non_blank(text: &str) -> Option<String> {
    Some(text.trim()).filter(|text| !text.is_empty()).map(Into::into)
}

/// With a space for each JSON escape of a line feed or a tab, which would join the next word.
pub(crate) fn space_escapes(text: &str) -> String {
    text.replace("\\n", " ").replace("\\t", " ")
}

/// At most the first `bytes` bytes, ending on a whole character.
pub(crate) fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// A duration to about two digits, such as "40 s" or "1.5 h".
pub(crate) fn roughly(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..100 => format!("{seconds} s"),
        seconds @ ..6000 => format!("{} min", seconds.div_ceil(60)),
        seconds => format!("{:.1} h", seconds as f64 / 3600.0),
    }
}

/// "1 shot", "24 shots".
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_escapes_and_invisible_letters_are_spelled_out() {
        assert_eq!(visible("\x1b[2J\u{202e}a\u{e0041}\n"), "\\u{1b}[2J\\u{202e}a\\u{e0041}\n");
    }

    #[test]
    fn an_excerpt_is_one_line_and_shows_its_cut() {
        assert_eq!(excerpt(" one\n two ", 7), "one two");
        assert_eq!(excerpt("één twee drie", 7), "één tw…");
    }
}
