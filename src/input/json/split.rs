//! Splits a stream into JSON values, holding one at a time.
//!
//! The stream may be JSON Lines, an array, indented values one after another, or a mix. After a
//! broken value, reading resumes at the next line that opens a value and is indented no further.

use std::io::{self, BufRead};

use serde_json::Value;

use super::{
    parse,
    scan::Scanner,
    stream::{PushbackReader, line_breaks},
};
use crate::{input::limits, text::excerpt, transcript::STOPPED};

/// One value of a stream, or why it could not be read.
#[derive(Debug, PartialEq)]
pub(in crate::input) struct ParsedValue {
    pub(in crate::input) value: Result<Value, String>,
    /// The line on which it starts.
    pub(in crate::input) line: usize,
    /// Its number, where it is an item of an array.
    pub(in crate::input) item: Option<usize>,
}

pub(in crate::input) struct Splitter<R> {
    input: PushbackReader<R>,
    /// Whether an array that starts with this item is one value, and not a list of them.
    keeps_whole: fn(&Value) -> bool,
    /// How many items of the open array have been read.
    items: Option<usize>,
    /// A value that exceeded a limit and has been reported, but not yet skipped.
    over_limit: Option<Scanner>,
    has_yielded: bool,
    has_ended: bool,
}

impl<R: BufRead> Splitter<R> {
    pub(in crate::input) fn new(reader: R, keeps_whole: fn(&Value) -> bool) -> Self {
        let input = PushbackReader::new(reader);
        Self {
            input,
            keeps_whole,
            items: None,
            over_limit: None,
            has_yielded: false,
            has_ended: false,
        }
    }

    fn next_value(&mut self) -> io::Result<Option<ParsedValue>> {
        if let Some(mut scan) = self.over_limit.take() {
            self.input.scan(&mut scan, None)?;
        }
        loop {
            let next = self.input.skip_separators()?;
            let line = self.input.line;
            let value = match (next, self.items) {
                (None, None) => return Ok(None),
                (None, Some(_)) => {
                    self.items = None;
                    Err("the file is cut off: its array is never closed".into())
                }
                (Some(b']'), Some(_)) => {
                    self.input.consume(1)?;
                    self.items = None;
                    continue;
                }
                (Some(b'['), None) => match self.open_array()? {
                    Some(value) => value,
                    None => continue,
                },
                (Some(b'{'), _) | (_, Some(_)) => self.value()?.0,
                _ => match self.stray_text()? {
                    Some(cause) => Err(cause),
                    None => continue,
                },
            };
            let item = self.items.map(|items| items + 1);
            self.items = item;
            if value.is_err()
                && self.over_limit.is_none()
                && matches!(self.input.skip_separators(), Ok(None))
            {
                // One report is enough for a file that ends within an item.
                self.items = None;
            }
            return Ok(Some(ParsedValue { value, line, item }));
        }
    }

    /// Reads an array whole, or else steps into it.
    fn open_array(&mut self) -> io::Result<Option<Result<Value, String>>> {
        let line = self.input.line;
        let indent = self.input.indent;
        self.input.consume(1)?;
        let first = self.input.skip_separators()?;
        let first_line = self.input.line;
        let first_indent = self.input.indent;
        if first == Some(b'{') {
            let (value, bytes) = self.value()?;
            // If a line is cut off within its first item, the next lines are not items of its
            // array.
            let is_cut_line = first_line == line && self.input.indent == Some(0);
            let is_whole = value.as_ref().map_or(is_cut_line, self.keeps_whole);
            if self.over_limit.is_some() {
                self.items = Some(0);
                return Ok(Some(value));
            }
            self.input.push_back(&bytes, first_line, first_indent);
            if !is_whole {
                self.items = Some(0);
                return Ok(None);
            }
        } else if matches!(first, Some(b'[' | b']')) {
            self.items = Some(0);
            return Ok(None);
        }
        let gap = "\n".repeat(first_line - line) + &" ".repeat(first_indent.unwrap_or(0).min(80));
        self.input.push_back(format!("[{gap}").as_bytes(), line, indent);
        Ok(Some(self.value()?.0))
    }

    /// Parses the value that starts here, and returns it with its bytes.
    fn value(&mut self) -> io::Result<(Result<Value, String>, Vec<u8>)> {
        let line = self.input.line;
        let mut scan = Scanner::new(self.input.indent.unwrap_or(0));
        let mut bytes = Vec::new();
        if let Some(cause) = self.input.scan(&mut scan, Some(&mut bytes))? {
            self.over_limit = Some(scan);
            return Ok((Err(cause), Vec::new()));
        }
        let mut value = parse(bytes.trim_ascii_end(), line);
        if value.is_err()
            && !scan.is_closed
            && let Some((at, indent)) = scan.next_start
        {
            let rest = bytes.split_off(at);
            self.input.push_back(&rest, line + line_breaks(&bytes), Some(indent));
            value = parse(bytes.trim_ascii_end(), line);
        }
        Ok((value, bytes))
    }

    /// Skips a line that is not JSON, and returns the error for it. A comment or a code fence has
    /// none.
    fn stray_text(&mut self) -> io::Result<Option<String>> {
        let start = self.input.skip_line()?;
        if start.starts_with("//") || start.starts_with("```") {
            return Ok(None);
        }
        // A file of some other kind, or the rest of an indented value, gets one report.
        for _ in 0..limits::BAD_RECORDS {
            let is_text = !matches!(self.input.skip_separators()?, None | Some(b'{' | b'['));
            if !is_text || self.has_yielded && self.input.indent == Some(0) {
                break;
            }
            self.input.skip_line()?;
        }
        Ok(Some(format!("not JSON: found the text `{}`", excerpt(&start, 60))))
    }
}

impl<R: BufRead> Iterator for Splitter<R> {
    type Item = ParsedValue;

    fn next(&mut self) -> Option<ParsedValue> {
        if self.has_ended {
            return None;
        }
        let parsed = self.next_value().unwrap_or_else(|cause| {
            self.has_ended = true;
            let value = Err(format!("{STOPPED}: {cause}"));
            Some(ParsedValue { value, line: self.input.line, item: None })
        });
        self.has_yielded = true;
        parsed
    }
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use super::*;

    /// Each value as `line:value` or `line:!`. The buffer's size must make no difference.
    fn split(text: &str) -> String {
        let [whole, by_byte] = [1 << 16, 1].map(|capacity| {
            let reader = BufReader::with_capacity(capacity, text.as_bytes());
            let shown = Splitter::new(reader, |item| item.get("role").is_some()).map(|parsed| {
                format!("{}:{}", parsed.line, parsed.value.map_or("!".into(), |v| v.to_string()))
            });
            shown.collect::<Vec<_>>().join(" ").replace('"', "")
        });
        assert_eq!(whole, by_byte);
        whole
    }

    #[test]
    fn lines_arrays_and_indented_values_are_all_split() {
        assert_eq!(split("{\"a\":1}\r\n \r\n\u{feff}{\"a\":\"}\\\"\"}"), r"1:{a:1} 3:{a:}\}");
        assert_eq!(split("[{\"a\":1},\n 2, \"x,]\", [3],]"), "1:{a:1} 2:2 2:x,] 2:[3]");
        assert_eq!(split("```json\n{\n\"a\": [\n{}\n]\n}\n{\n}\n```"), "2:{a:[{}]} 7:{}");
        assert_eq!(split("[\n[1],\n[2]\n]\n[]"), "2:[1] 3:[2]");
    }

    #[test]
    fn a_list_of_messages_stays_whole() {
        assert_eq!(
            split("[\n {\"role\":1},\n {}\n]\n[{\"role\":2}]"),
            "1:[{role:1},{}] 5:[{role:2}]"
        );
    }

    #[test]
    fn a_line_that_is_cut_anywhere_fails_alone() {
        for line in [r#"{"a": [1, {"b": "c\"d"}], "e": null}"#, r#"[{"role": "a"}, {"b": [1]}]"#] {
            let whole = split(line).split_off(2);
            // A bracket alone on a line is how an array of lines starts.
            for end in (1..line.len()).filter(|&end| &line[..end] != "[") {
                let cut = &line[..end];
                let text = format!("{cut}\n{line}\n{line}\n{cut}");
                assert_eq!(split(&text), format!("1:! 2:{whole} 3:{whole} 4:!"), "{cut}");
            }
        }
    }

    #[test]
    fn a_broken_item_fails_alone() {
        assert_eq!(split(r#"[{"a":1},{"a":oops},{"a":3}]"#), "1:{a:1} 1:! 1:{a:3}");
        let text = "[\n  {\n    \"a\": \"no end\n  },\n  {\n    \"a\": 2\n  }\n]";
        assert_eq!(split(text), "2:! 5:{a:2}");
    }

    #[test]
    fn an_array_that_is_cut_off_is_reported_once() {
        assert_eq!(split(r#"[{"a":1},"#), "1:{a:1} 1:!");
        assert_eq!(split(r#"[{"a":1},{"a"#), "1:{a:1} 1:!");
    }

    #[test]
    fn a_text_file_is_reported_once_and_stray_lines_one_by_one() {
        assert_eq!(split("Dear all,\nhello\n"), "1:!");
        assert_eq!(split("{}\noops\noops\n{}"), "1:{} 2:! 3:! 4:{}");
    }

    #[test]
    fn a_value_that_is_nested_too_deep_is_refused_and_skipped() {
        let deep = format!("{{\"a\":{}{}}}\n{{}}", "[".repeat(100_000), "]".repeat(100_000));
        assert_eq!(split(&deep), "1:! 2:{}");
        let first = Splitter::new(deep.as_bytes(), |_| false).next().unwrap();
        assert_eq!(first.value, Err(limits::too_deep()));
    }
}
