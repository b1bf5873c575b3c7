//! Detects a file's type from its first bytes, and unpacks gzip.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use super::limits::Gunzip;
use crate::encoding;

pub(super) const ZIP: &[u8] = b"PK\x03\x04";
const PARQUET: &[u8] = b"PAR1";
const GZIP: &[u8] = b"\x1f\x8b";
const PEEK_BYTES: usize = 1024;
const BUFFER_BYTES: usize = 1 << 16;

pub(super) type Stream = Box<dyn BufRead + Send>;

/// A file's unpacked content. UTF-16 has been converted to UTF-8; other bytes are unchanged.
pub(super) enum Content {
    Zip { stream: Stream, is_gzipped: bool },
    Parquet { stream: Stream, is_gzipped: bool },
    Json(Stream),
    Text(Text),
}

/// Text that does not start as JSON.
pub(super) struct Text {
    /// The first bytes of `stream`, good for finding ASCII column names.
    pub(super) start: String,
    pub(super) stream: Stream,
    pub(super) had_bom: bool,
}

pub(super) fn open(reader: Box<dyn Read + Send>) -> io::Result<Content> {
    let has_signature = |start: &[u8]| start.len() >= ZIP.len();
    let (mut start, mut stream) = peek(reader, PEEK_BYTES, has_signature)?;
    let is_gzipped = start.starts_with(GZIP);
    if is_gzipped {
        (start, stream) = peek(Gunzip::new(stream), PEEK_BYTES, has_signature)?;
    }
    if start.starts_with(ZIP) {
        return Ok(Content::Zip { stream, is_gzipped });
    }
    if start.starts_with(PARQUET) {
        return Ok(Content::Parquet { stream, is_gzipped });
    }
    if let Some(kind) = binary_kind(&start) {
        return Err(io::Error::other(format!("not a transcript: it is {kind}")));
    }
    let had_bom = encoding::has_bom(&start);
    let text = encoding::utf8_reader_with_start(stream, &start);
    let (start, stream) = peek(text, PEEK_BYTES, |start| !start.trim_ascii().is_empty())?;
    if matches!(start.trim_ascii_start().first(), Some(b'{' | b'[')) {
        return Ok(Content::Json(stream));
    }
    let (start, stream) = peek(stream, BUFFER_BYTES, |_| false)?;
    Ok(Content::Text(Text { start: String::from_utf8_lossy(&start).into(), stream, had_bom }))
}

/// Up to `limit` bytes from the start of a stream, and the whole stream. It stops as soon as it has
/// enough, since a pipe may be slow.
fn peek(
    mut reader: impl Read + Send + 'static,
    limit: usize,
    is_enough: fn(&[u8]) -> bool,
) -> io::Result<(Vec<u8>, Stream)> {
    let mut start = vec![0; limit];
    let mut filled = 0;
    while filled < limit && !is_enough(&start[..filled]) {
        match reader.read(&mut start[filled..])? {
            0 => break,
            length => filled += length,
        }
    }
    start.truncate(filled);
    let whole = Cursor::new(start.clone()).chain(reader);
    Ok((start, Box::new(BufReader::with_capacity(BUFFER_BYTES, whole))))
}

/// Describes a file that starts with these bytes, if it is not text that can be read.
pub(super) fn binary_kind(start: &[u8]) -> Option<&'static str> {
    const SIGNATURES: &[(&[u8], &str)] = &[
        (b"\xd0\xcf\x11\xe0", "an old Excel or Word file, or one with a password"),
        (b"%PDF-", "a PDF document"),
        (b"\x89PNG", "a PNG image"),
        (b"\xff\xd8\xff", "a JPEG image"),
        (PARQUET, "a Parquet file"),
        (b"SQLite format 3", "an SQLite database"),
        (GZIP, "compressed with gzip"),
        (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
        (b"\xfd7zXZ", "compressed with xz"),
        (b"BZh9", "compressed with bzip2"),
        (b"\xff\xfe\0\0", "UTF-32 text"),
        (b"\0\0\xfe\xff", "UTF-32 text"),
    ];
    let known = SIGNATURES.iter().find(|(signature, _)| start.starts_with(signature));
    let is_tar = start.get(257..262) == Some(b"ustar") && start.contains(&0);
    // One stray zero byte does not make a text binary.
    let zeros = start.iter().take(512).filter(|&&byte| byte == 0).count();
    (known.map(|&(_, kind)| kind))
        .or(is_tar.then_some("a tar archive"))
        .or((zeros > 4 && !encoding::is_utf16(start)).then_some("binary data"))
}
