//! Limits on input size. Each is far above real use, and docs/formats.md states them.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;

/// The bytes of one record, of one transcript that is gathered from many lines, or of one sheet.
pub(super) const RECORD_BYTES: usize = 256 << 20;
/// How far the end of a refused record is looked for, so that the next one can be read.
pub(super) const SKIPPED_BYTES: usize = 2 * RECORD_BYTES;
/// The JSON values in one record, or the cells of one sheet. A tiny value takes about forty times
/// its length in memory.
pub(super) const RECORD_VALUES: usize = 10_000_000;
/// Levels of nesting. It is below `serde_json`'s 128, so that a memory can hold any record.
pub(super) const DEPTH: usize = 120;
/// The same for a value that is put inside a record, such as a call's decoded arguments.
pub(super) const EMBEDDED_DEPTH: usize = DEPTH / 2;
/// A gzip file or an archive may unpack to this, and [`UNPACKED_RATIO`] times its own size more.
const UNPACKED_BYTES: u64 = 2 << 30;
const UNPACKED_RATIO: u64 = 100;
/// After this many consecutive bad records, the rest of a file is not read.
pub(super) const BAD_RECORDS: usize = 10_000;

pub(super) fn max_unpacked_bytes(packed: u64) -> u64 {
    packed.saturating_mul(UNPACKED_RATIO).saturating_add(UNPACKED_BYTES)
}

pub(super) fn unpacks_too_large() -> String {
    let floor = UNPACKED_BYTES >> 30;
    format!("it unpacks to more than the limit of {floor} GiB and {UNPACKED_RATIO} times its size")
}

pub(super) fn too_large() -> String {
    format!("it is larger than the limit of {} MiB", RECORD_BYTES >> 20)
}

pub(super) fn too_many_values() -> String {
    format!("it holds more than the limit of {} million values", RECORD_VALUES / 1_000_000)
}

pub(super) fn too_deep() -> String {
    format!("it is nested deeper than the limit of {DEPTH} levels")
}

/// Reads to the end, and fails past the limit for one record.
pub(super) fn read_whole(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(RECORD_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > RECORD_BYTES { Err(io::Error::other(too_large())) } else { Ok(bytes) }
}

/// Unpacks gzip, and fails past the limit.
pub(super) struct Gunzip<R> {
    /// The `Take` is only used to count the compressed bytes.
    decoder: MultiGzDecoder<io::Take<R>>,
    unpacked: u64,
}

impl<R: Read> Gunzip<R> {
    pub(super) fn new(reader: R) -> Self {
        Self { decoder: MultiGzDecoder::new(reader.take(u64::MAX)), unpacked: 0 }
    }
}

impl<R: Read> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.decoder.read(buffer)?;
        self.unpacked += length as u64;
        if self.unpacked > max_unpacked_bytes(u64::MAX - self.decoder.get_ref().limit()) {
            return Err(io::Error::other(unpacks_too_large()));
        }
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, read::GzEncoder};

    use super::*;

    #[test]
    fn past_the_base_limit_only_a_realistic_compression_ratio_is_read() {
        let unpack = |bytes: Vec<u8>| {
            let mut gunzip = Gunzip::new(GzEncoder::new(&bytes[..], Compression::default()));
            gunzip.unpacked = UNPACKED_BYTES;
            io::copy(&mut gunzip, &mut io::sink()).map_err(|error| error.to_string())
        };
        let mut random = fastrand::Rng::with_seed(1);
        assert_eq!(unpack((0..100_000).map(|_| random.u8(..4)).collect()), Ok(100_000));
        assert_eq!(unpack(vec![b' '; 1 << 20]), Err(unpacks_too_large()));
    }
}
