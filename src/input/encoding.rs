//! Telling from a file's first bytes what it is, and how its text is encoded.

use std::{
    borrow::Cow,
    io::{self, BufRead, BufReader, Cursor, Read},
};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::limits::Gunzip;

pub(super) const ZIP: &[u8] = b"PK\x03\x04";
const GZIP: &[u8] = b"\x1f\x8b";
const BUFFER_BYTES: usize = 1 << 16;

pub(super) type Stream = Box<dyn BufRead + Send>;

/// A file, unpacked. Its text is in UTF-8, if it was in any Unicode.
pub(super) enum Content {
    Zip {
        stream: Stream,
        is_gzipped: bool,
    },
    Json(Stream),
    /// Some other text, and how it starts.
    Text(String, Stream),
}

pub(super) fn open(reader: Box<dyn Read + Send>) -> io::Result<Content> {
    let (mut start, mut stream) = peek(reader, ZIP.len())?;
    let is_gzipped = start.starts_with(GZIP);
    if is_gzipped {
        (start, stream) = peek(Gunzip::new(stream), ZIP.len())?;
    }
    if start.starts_with(ZIP) {
        return Ok(Content::Zip { stream, is_gzipped });
    }
    if let Some(kind) = binary_kind(&start) {
        return Err(io::Error::other(format!("not a transcript: it is {kind}")));
    }
    if let Some(encoding) = utf16(&start) {
        let decoder = DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(stream);
        (start, stream) = peek(decoder, 1)?;
    }
    let opening = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start).trim_ascii_start();
    if opening.starts_with(b"{") || opening.starts_with(b"[") {
        return Ok(Content::Json(stream));
    }
    let (start, stream) = peek(stream, BUFFER_BYTES)?;
    Ok(Content::Text(String::from_utf8_lossy(&start).into_owned(), stream))
}

/// The start of a stream, and all of it again. It waits for no more than it needs, since a pipe
/// may be slow.
fn peek(mut reader: impl Read + Send + 'static, needed: usize) -> io::Result<(Vec<u8>, Stream)> {
    let (mut start, mut filled) = (vec![0; needed.max(1024)], 0);
    while filled < needed {
        match reader.read(&mut start[filled..])? {
            0 => break,
            length => filled += length,
        }
    }
    start.truncate(filled);
    let whole = Cursor::new(start.clone()).chain(reader);
    Ok((start, Box::new(BufReader::with_capacity(BUFFER_BYTES, whole))))
}

/// One cell of a table that is read as a stream.
pub(super) fn decode_cell(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes)
        .map_or_else(|_| WINDOWS_1252.decode_without_bom_handling(bytes).0, Cow::Borrowed)
}

/// The text of a table. What is not Unicode is taken for Windows-1252, which Excel saves.
pub(super) fn decode_table(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    if let Some(kind) = binary_kind(bytes) {
        return Err(format!("it is {kind}; save it as CSV or xlsx"));
    }
    Ok(match utf16(bytes).unwrap_or(UTF_8).decode(bytes) {
        (_, _, true) if Encoding::for_bom(bytes).is_none() => WINDOWS_1252.decode(bytes).0,
        (text, ..) => text,
    })
}

/// By the byte-order mark, or else by the zero bytes of the first two characters.
fn utf16(start: &[u8]) -> Option<&'static Encoding> {
    match start {
        [0xff, 0xfe, 0, 0, ..] => None,
        [0xff, 0xfe, ..] | [1..=255, 0, 1..=255, 0, ..] => Some(UTF_16LE),
        [0xfe, 0xff, ..] | [0, 1..=255, 0, 1..=255, ..] => Some(UTF_16BE),
        _ => None,
    }
}

/// What a file is, where it is no text that we read.
fn binary_kind(start: &[u8]) -> Option<&'static str> {
    const SIGNATURES: &[(&[u8], &str)] = &[
        (b"\xd0\xcf\x11\xe0", "an old Excel or Word file, or one with a password"),
        (b"%PDF-", "a PDF document"),
        (b"\x89PNG", "a PNG image"),
        (b"\xff\xd8\xff", "a JPEG image"),
        (b"PAR1", "a Parquet file"),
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
        .or((zeros > 4 && utf16(start).is_none()).then_some("binary data"))
}
