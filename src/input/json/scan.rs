//! Finds where a JSON value ends, and whether it is within the limits, without parsing it.

use crate::input::limits;

/// A state machine that tracks strings and brackets.
#[derive(Default)]
pub(super) struct Scanner {
    /// The indent of the line on which the value starts.
    indent: usize,
    pub(super) length: usize,
    depth: usize,
    deepest: usize,
    values: usize,
    in_string: bool,
    escaped: bool,
    /// Whether a value may come next.
    expects_value: bool,
    /// A line ended within a string, so brackets no longer tell where the value ends.
    has_unclosed_string: bool,
    /// The current line's indent, until its first other character.
    line_indent: Option<usize>,
    /// The offset and indent of the first later line that could start another value.
    pub(super) next_start: Option<(usize, usize)>,
    pub(super) is_closed: bool,
    pub(super) is_done: bool,
}

impl Scanner {
    pub(super) fn new(indent: usize) -> Self {
        Self { indent, ..Self::default() }
    }

    /// Scans more bytes, and returns how many of them belong to the value.
    pub(super) fn feed(&mut self, bytes: &[u8]) -> usize {
        let mut at = 0;
        while at < bytes.len() && !self.is_done {
            if self.in_string && !self.escaped {
                let plain = memchr::memchr3(b'"', b'\\', b'\n', &bytes[at..]);
                at += plain.unwrap_or(bytes.len() - at - 1);
            }
            at += usize::from(self.accepts(bytes[at], self.length + at));
        }
        self.length += at;
        at
    }

    fn accepts(&mut self, byte: u8, offset: usize) -> bool {
        if byte == b'\n' {
            self.has_unclosed_string |= self.in_string;
            self.in_string = false;
            self.escaped = false;
            self.line_indent = Some(0);
            return true;
        }
        if self.in_string {
            self.in_string = self.escaped || byte != b'"';
            self.escaped = !self.escaped && byte == b'\\';
            return true;
        }
        if matches!(byte, b' ' | b'\t' | b'\r') {
            self.line_indent = self.line_indent.map(|line_indent| line_indent + 1);
            return true;
        }
        if let Some(line_indent) =
            self.line_indent.take().filter(|&line_indent| line_indent <= self.indent)
            && matches!(byte, b'{' | b'[')
        {
            self.next_start.get_or_insert((offset, line_indent));
            self.is_done = self.has_unclosed_string || !self.expects_value;
        }
        // A number or a word in an array ends before what follows it.
        self.is_done |= self.depth == 0 && offset > 0 && matches!(byte, b',' | b']');
        if self.is_done || self.has_unclosed_string {
            return !self.is_done;
        }
        self.expects_value = matches!(byte, b'[' | b',' | b':');
        match byte {
            b'"' => self.in_string = true,
            b',' => self.values += 1,
            b'{' | b'[' => {
                self.depth += 1;
                self.values += 1;
                self.deepest = self.deepest.max(self.depth);
            }
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                self.is_closed = self.depth == 0;
                self.is_done = self.depth == 0;
            }
            _ => {}
        }
        true
    }

    pub(super) fn exceeded_limit(&self) -> Option<String> {
        (self.length > limits::RECORD_BYTES)
            .then(limits::too_large)
            .or_else(|| (self.deepest > limits::DEPTH).then(limits::too_deep))
            .or_else(|| (self.values > limits::RECORD_VALUES).then(limits::too_many_values))
    }
}

pub(super) fn is_within_limits(text: &[u8]) -> bool {
    let mut scan = Scanner::default();
    scan.feed(text);
    scan.exceeded_limit().is_none()
}

pub(super) fn depth(text: &[u8]) -> usize {
    let mut scan = Scanner::default();
    scan.feed(text);
    scan.deepest
}
