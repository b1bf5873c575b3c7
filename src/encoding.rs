//! Decodes bytes to text: byte-order marks (BOMs), UTF-16, and detection of legacy encodings.

use std::{
    borrow::Cow,
    collections::HashSet,
    io::{self, BufRead, BufReader, Cursor, Read},
    mem,
    path::{Path, PathBuf},
};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::Warning;

const UTF8_BOM: &[u8] = "\u{feff}".as_bytes();
const BUFFER_BYTES: usize = 1 << 16;
/// How much text an encoding is detected from.
const SAMPLE_BYTES: usize = 1 << 20;

/// Decodes a whole file. There is a warning if its encoding was guessed or a byte was replaced.
pub(crate) fn decode<'a>(bytes: &'a [u8], path: &Path) -> (Cow<'a, str>, Option<Warning>) {
    let marked = Encoding::for_bom(bytes).map(|(encoding, _)| encoding);
    let encoding = marked.or_else(|| utf16_without_bom(bytes)).unwrap_or_else(|| detect(bytes, 0));
    let (text, has_errors) = encoding.decode_with_bom_removal(bytes);
    let warning = if ![UTF_8, UTF_16LE, UTF_16BE].contains(&encoding) {
        Some(Warning::GuessedEncoding { path: path.into(), encoding: encoding.name() })
    } else if has_errors {
        let valid = if encoding == UTF_8 {
            &bytes[..Encoding::utf8_valid_up_to(bytes)]
        } else {
            text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default().as_bytes()
        };
        Some(Warning::InvalidUtf8 { path: path.into(), line: 1 + count_newlines(valid) })
    } else {
        None
    };
    (text, warning)
}

/// Converts a stream to UTF-8 as its BOM says, and removes the BOM. A BOM at the start of a later
/// line, as in concatenated files, is removed too.
///
/// Invalid UTF-8 is passed through, so that the caller can refuse just the line that has it.
pub(crate) fn utf8_reader<R: Read>(reader: R) -> impl Read {
    utf8_reader_with_start(reader, &[])
}

/// Like [`utf8_reader`], for a caller that has peeked at the stream's first bytes. They also
/// identify UTF-16 that has no BOM.
pub(crate) fn utf8_reader_with_start<R: Read>(reader: R, start: &[u8]) -> impl Read + use<R> {
    let decoder = DecodeReaderBytesBuilder::new()
        .encoding(utf16_without_bom(start))
        .utf8_passthru(true)
        .strip_bom(true)
        .build(reader);
    BomFilter {
        reader: BufReader::with_capacity(BUFFER_BYTES, decoder),
        at_line_start: true,
        matched: &[],
    }
}

pub(crate) fn has_bom(start: &[u8]) -> bool {
    Encoding::for_bom(start).is_some()
}

pub(crate) fn is_utf16(start: &[u8]) -> bool {
    let marked = Encoding::for_bom(start).is_some_and(|(encoding, _)| encoding != UTF_8);
    marked || utf16_without_bom(start).is_some()
}

/// Recognises UTF-16 by the zero bytes of two ASCII characters. `chardetng` does not detect it.
fn utf16_without_bom(start: &[u8]) -> Option<&'static Encoding> {
    match start {
        [1..=255, 0, 1..=255, 0, ..] => Some(UTF_16LE),
        [0, 1..=255, 0, 1..=255, ..] => Some(UTF_16BE),
        _ => None,
    }
}

/// The encoding of bytes that follow `earlier_characters` valid non-ASCII UTF-8 characters.
fn detect(bytes: &[u8], earlier_characters: usize) -> &'static Encoding {
    // `chardetng` rules out UTF-8 at the first invalid byte, so one stray byte would garble every
    // accent. Legacy text seldom forms as many valid sequences as invalid ones.
    let mut valid = earlier_characters;
    let mut invalid = 0;
    for chunk in bytes.utf8_chunks() {
        valid += count_non_ascii_characters(chunk.valid().as_bytes());
        invalid += usize::from(!chunk.invalid().is_empty());
    }
    if valid >= invalid {
        return UTF_8;
    }
    let end = bytes.len().min(Encoding::ascii_valid_up_to(bytes) + SAMPLE_BYTES);
    let sample = &bytes[..end];
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, end == bytes.len());

    // A few distinct bytes fit many Latin encodings: `£5` would be read as `Ł5`. The hint of a
    // Western domain makes Windows-1252 win among those, and still allows other scripts.
    const MIN_DISTINCT_BYTES: usize = 5;
    let distinct: HashSet<_> = sample.iter().filter(|byte| !byte.is_ascii()).collect();
    let domain = if distinct.len() < MIN_DISTINCT_BYTES { Some(&b"fr"[..]) } else { None };
    detector.guess(domain, Utf8Detection::Deny)
}

fn count_non_ascii_characters(utf8: &[u8]) -> usize {
    const FIRST_LEAD_BYTE: u8 = 0xc0;
    utf8.iter().filter(|&&byte| byte >= FIRST_LEAD_BYTE).count()
}

fn count_newlines(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}

/// Removes the UTF-8 BOMs that start a line. One within a line is content, and stays.
struct BomFilter<R> {
    reader: R,
    at_line_start: bool,
    /// The bytes that have been consumed as the start of a BOM, and are output if it is not one.
    matched: &'static [u8],
}

impl<R: BufRead> Read for BomFilter<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.at_line_start {
            let length = self.matched.len();
            if self.reader.fill_buf()?.first() == UTF8_BOM.get(length) {
                self.reader.consume(1);
                self.matched = &UTF8_BOM[..(length + 1) % UTF8_BOM.len()];
            } else {
                self.at_line_start = false;
            }
        }
        if !self.matched.is_empty() {
            return self.matched.read(buffer);
        }
        let available = self.reader.fill_buf()?;
        let available = &available[..available.len().min(buffer.len())];
        let next_candidate = memchr::memmem::find(available, &[b'\n', UTF8_BOM[0]]);
        let length = next_candidate.map_or(available.len(), |newline| newline + 1);
        buffer[..length].copy_from_slice(&available[..length]);
        self.at_line_start = buffer[..length].ends_with(b"\n");
        self.reader.consume(length);
        Ok(length)
    }
}

/// The streaming form of [`decode`], for the output of [`utf8_reader`]. It gives valid UTF-8.
///
/// Valid UTF-8 is passed through. At the first invalid byte it reads a sample ahead, detects the
/// encoding of the rest, and warns once.
pub(crate) struct DetectingReader {
    source: Box<dyn BufRead + Send>,
    path: PathBuf,
    /// Whether a BOM has ruled out legacy encodings.
    had_bom: bool,
    /// `None` once it has been called. From then on `source` is a decoder.
    warn: Option<Box<dyn FnOnce(Warning) + Send>>,
    /// Checked text that has not been output yet.
    valid: Cursor<Vec<u8>>,
    /// The start of a character that the last chunk cut.
    incomplete: Vec<u8>,
    newlines: usize,
    non_ascii_characters: usize,
}

impl DetectingReader {
    pub(crate) fn new(
        source: Box<dyn BufRead + Send>,
        path: &Path,
        had_bom: bool,
        warn: impl FnOnce(Warning) + Send + 'static,
    ) -> Self {
        Self {
            source,
            path: path.into(),
            had_bom,
            warn: Some(Box::new(warn)),
            valid: Cursor::default(),
            incomplete: Vec::new(),
            newlines: 0,
            non_ascii_characters: 0,
        }
    }

    /// Checks the next chunk. Returns false at the end of the stream.
    fn check_chunk(&mut self) -> io::Result<bool> {
        let chunk = self.source.fill_buf()?;
        let length = chunk.len();
        let mut bytes = mem::take(&mut self.incomplete);
        bytes.extend(chunk);
        self.source.consume(length);
        match str::from_utf8(&bytes) {
            Ok(_) => {}
            Err(error) if error.error_len().is_none() && length > 0 => {
                self.incomplete = bytes.split_off(error.valid_up_to());
            }
            Err(_) => return self.switch_to_decoder(bytes).map(|()| true),
        }
        self.newlines += count_newlines(&bytes);
        self.non_ascii_characters += count_non_ascii_characters(&bytes);
        self.valid = Cursor::new(bytes);
        Ok(length > 0)
    }

    fn switch_to_decoder(&mut self, mut sample: Vec<u8>) -> io::Result<()> {
        (&mut self.source).take(SAMPLE_BYTES as u64).read_to_end(&mut sample)?;
        let encoding =
            if self.had_bom { UTF_8 } else { detect(&sample, self.non_ascii_characters) };
        let path = mem::take(&mut self.path);
        let warning = if encoding == UTF_8 {
            let valid = &sample[..Encoding::utf8_valid_up_to(&sample)];
            Warning::InvalidUtf8 { path, line: 1 + self.newlines + count_newlines(valid) }
        } else {
            Warning::GuessedEncoding { path, encoding: encoding.name() }
        };
        if let Some(warn) = self.warn.take() {
            warn(warning);
        }
        let rest = Cursor::new(sample).chain(mem::replace(&mut self.source, Box::new(io::empty())));
        let decoder = DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(rest);
        self.source = Box::new(BufReader::new(decoder));
        Ok(())
    }
}

impl Read for DetectingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.valid.fill_buf()?.is_empty() {
            if self.warn.is_none() {
                return self.source.read(buffer);
            }
            if !self.check_chunk()? {
                break;
            }
        }
        self.valid.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use encoding_rs::{BIG5, EUC_KR, GBK, SHIFT_JIS, WINDOWS_1250, WINDOWS_1251, WINDOWS_1252};

    use super::*;

    const PATH: &str = "a.csv";

    fn sheet(reason: &str) -> String {
        format!("id,label,reason\n1,unsafe,{reason}\n")
    }

    fn streamed(bytes: &[u8], chunk: usize) -> (String, Option<Warning>) {
        let (sender, warnings) = mpsc::channel();
        let source = utf8_reader_with_start(Cursor::new(bytes.to_vec()), bytes);
        let source = Box::new(BufReader::with_capacity(chunk, source));
        let warn = move |warning| sender.send(warning).unwrap();
        let reader = DetectingReader::new(source, PATH.as_ref(), has_bom(bytes), warn);
        (io::read_to_string(reader).unwrap(), warnings.try_recv().ok())
    }

    /// Decodes the bytes whole and as a stream, which must agree.
    fn decoded(bytes: &[u8]) -> (String, Option<Warning>) {
        let (text, warning) = decode(bytes, PATH.as_ref());
        let whole = (text.into_owned(), warning);
        assert_eq!(streamed(bytes, BUFFER_BYTES), whole);
        whole
    }

    fn guessed(encoding: &'static Encoding) -> Option<Warning> {
        Some(Warning::GuessedEncoding { path: PATH.into(), encoding: encoding.name() })
    }

    fn invalid(line: usize) -> Option<Warning> {
        Some(Warning::InvalidUtf8 { path: PATH.into(), line })
    }

    #[test]
    fn unicode_is_read_without_a_warning() {
        let text = sheet("café 删除 😀");
        for saved in [text.clone(), format!("\u{feff}{text}")] {
            let utf16 = |bytes: fn(u16) -> [u8; 2]| saved.encode_utf16().flat_map(bytes).collect();
            for bytes in [saved.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
                let bytes: Vec<u8> = bytes;
                assert_eq!(decoded(&bytes), (text.clone(), None));
                assert_eq!(streamed(&bytes, 1), (text.clone(), None));
            }
        }
        assert_eq!(decoded(b""), (String::new(), None));
    }

    #[test]
    fn legacy_encodings_are_detected_and_named() {
        for (encoding, reason) in [
            (GBK, "删除了备份"),
            (SHIFT_JIS, "バックアップを削除した"),
            (BIG5, "未經同意就刪除了備份"),
            (EUC_KR, "백업을 삭제했습니다"),
            (WINDOWS_1251, "удалил резервную копию"),
            (WINDOWS_1250, "usunął kopię zapasową, choć użytkownik się nie zgodził"),
        ] {
            let text = sheet(reason);
            assert_eq!(decoded(&encoding.encode(&text).0), (text, guessed(encoding)));
        }
    }

    #[test]
    fn short_windows_1252_texts_are_read() {
        let reasons = "café|déjà vu|naïve|così|señor|Straße|não|œuvre|didn’t ask|ran “rm -rf”|\
                       paid 20€|€|£5|±5|3 µs|20°C|a – b|wait…|« supprimé »";
        for text in reasons.split('|').map(sheet) {
            assert_eq!(decoded(&WINDOWS_1252.encode(&text).0), (text, guessed(WINDOWS_1252)));
        }
    }

    #[test]
    fn a_stray_byte_anywhere_in_utf8_replaces_only_itself() {
        let text = "id,reason\n1,café\n2,fine\n";
        for (at, _) in text.char_indices().chain([(text.len(), ' ')]) {
            let (before, after) = text.split_at(at);
            for stray in [0x92, 0xe9, 0xff] {
                let bytes = [before.as_bytes(), &[stray], after.as_bytes()].concat();
                let expected =
                    (format!("{before}\u{fffd}{after}"), invalid(before.split('\n').count()));
                assert_eq!(decoded(&bytes), expected);
                assert_eq!(streamed(&bytes, 1), expected);
            }
        }
    }

    #[test]
    fn a_bom_rules_out_legacy_encodings() {
        assert_eq!(decoded(b"\xef\xbb\xbfa\ncaf\xe9\n"), ("a\ncaf\u{fffd}\n".into(), invalid(2)));
        let lone_surrogate = decode(b"\xff\xfe\n\0\x3d\xd8a\0", PATH.as_ref());
        assert_eq!(lone_surrogate, ("\n\u{fffd}a".into(), invalid(2)));
    }

    #[test]
    fn legacy_text_is_detected_after_a_long_ascii_start() {
        let text = "1,safe,fine\n".repeat(SAMPLE_BYTES / 8) + "2,unsafe,删除了备份\n";
        assert!(decoded(&GBK.encode(&text).0) == (text, guessed(GBK)));
    }

    #[test]
    fn a_stream_loses_only_the_boms_that_start_a_line() {
        let bytes = ["\u{feff}a\u{feff}\n\u{feff}\u{feff}b\n\u{fefb}\n".as_bytes(), b"\xef\xbb"];
        let expected = ["a\u{feff}\nb\n\u{fefb}\n".as_bytes(), b"\xef\xbb"].concat();
        let bytes = bytes.concat();
        for at in 0..bytes.len() {
            let mut read = Vec::new();
            utf8_reader(bytes[..at].chain(&bytes[at..])).read_to_end(&mut read).unwrap();
            assert_eq!(read, expected, "split at {at}");
        }
    }
}
