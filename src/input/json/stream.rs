//! A reader that tracks its line and indent, and supports pushback.

use std::io::{self, BufRead};

use super::scan::Scanner;
use crate::input::limits;

pub(super) struct PushbackReader<R> {
    reader: R,
    pushed_back: Vec<u8>,
    /// How much of `pushed_back` has been read again.
    taken: usize,
    pub(super) line: usize,
    /// The current line's indent, until its first other character.
    pub(super) indent: Option<usize>,
}

impl<R: BufRead> PushbackReader<R> {
    pub(super) fn new(reader: R) -> Self {
        Self { reader, pushed_back: Vec::new(), taken: 0, line: 1, indent: Some(0) }
    }

    fn peek(&mut self) -> io::Result<&[u8]> {
        if self.taken < self.pushed_back.len() {
            return Ok(&self.pushed_back[self.taken..]);
        }
        self.reader.fill_buf()
    }

    pub(super) fn consume(&mut self, length: usize) -> io::Result<()> {
        if length == 0 {
            return Ok(());
        }
        let indent = self.indent;
        let bytes = &self.peek()?[..length];
        let breaks = line_breaks(bytes);
        let blanks = bytes.iter().rev().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
        self.indent = match bytes[..length - blanks].last() {
            None => indent.map(|indent| indent + blanks),
            Some(last) => (*last == b'\n').then_some(blanks),
        };
        self.line += breaks;
        if self.taken < self.pushed_back.len() {
            self.taken += length;
        } else {
            self.reader.consume(length);
        }
        Ok(())
    }

    /// Pushes back bytes that started at this line and indent.
    pub(super) fn push_back(&mut self, bytes: &[u8], line: usize, indent: Option<usize>) {
        if let Some(start) = self.taken.checked_sub(bytes.len()) {
            self.pushed_back[start..self.taken].copy_from_slice(bytes);
            self.taken = start;
        } else {
            self.pushed_back.splice(..self.taken, bytes.iter().copied());
            self.taken = 0;
        }
        self.line = line;
        self.indent = indent;
    }

    /// Skips the separators between values, and returns the next byte. They include the record
    /// separator of JSON text sequences, and U+FEFF, which is left within a line when files with no
    /// final newline are concatenated.
    pub(super) fn skip_separators(&mut self) -> io::Result<Option<u8>> {
        const SEPARATORS: &[u8] = b" \t\r\n,\x1e\xef\xbb\xbf";
        let mut skipped = 0;
        while skipped <= limits::RECORD_BYTES {
            let bytes = self.peek()?;
            let length = bytes.iter().take_while(|byte| SEPARATORS.contains(byte)).count();
            if length == 0 {
                return Ok(bytes.first().copied());
            }
            self.consume(length)?;
            skipped += length;
        }
        Err(io::Error::other(format!("there is only blank space, and {}", limits::too_large())))
    }

    /// Skips the rest of the line, and returns its start.
    pub(super) fn skip_line(&mut self) -> io::Result<String> {
        const KEPT: usize = 256;
        let mut start = Vec::new();
        loop {
            let bytes = self.peek()?;
            let end = memchr::memchr(b'\n', bytes);
            let length = end.unwrap_or(bytes.len());
            start.extend(bytes[..length].iter().take(KEPT - start.len()));
            self.consume(length)?;
            if end.is_some() || length == 0 {
                return Ok(String::from_utf8_lossy(&start).into_owned());
            }
        }
    }

    /// Consumes a value. If its bytes are being `kept`, stops at an exceeded limit and says which.
    pub(super) fn scan(
        &mut self,
        scan: &mut Scanner,
        mut kept: Option<&mut Vec<u8>>,
    ) -> io::Result<Option<String>> {
        // Limits are checked between chunks, so a chunk of a text in memory must be short too.
        const CHUNK: usize = 1 << 16;
        while !scan.is_done {
            let bytes = self.peek()?;
            scan.is_done = bytes.is_empty();
            let length = scan.feed(&bytes[..bytes.len().min(CHUNK)]);
            if let Some(kept) = &mut kept {
                kept.extend(&bytes[..length]);
            }
            self.consume(length)?;
            if scan.length > limits::SKIPPED_BYTES {
                return Err(io::Error::other("the end of the refused record was not found"));
            }
            if let Some(cause) = kept.as_ref().and_then(|_| scan.exceeded_limit()) {
                return Ok(Some(cause));
            }
        }
        Ok(None)
    }
}

pub(super) fn line_breaks(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}
