//! Reads the pages of a column, and checks their sizes before a decoder allocates for them.

use std::{
    fs::File,
    io::Read,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use flate2::read::MultiGzDecoder;
use parquet::{
    basic::{Compression, Encoding},
    column::page::{Page, PageMetadata, PageReader},
    errors::{ParquetError, Result},
    file::{metadata::ColumnChunkMetaData, serialized_reader::SerializedPageReader},
};

use super::refusal;
use crate::input::limits;

/// The values in the pages that one column loads for one row. A page also holds later rows.
const LOADED_VALUES: u64 = 3 * limits::RECORD_VALUES as u64;

/// A file, and how many more bytes its pages may unpack to.
#[derive(Clone)]
pub(super) struct Source {
    file: Arc<File>,
    remaining_bytes: Arc<AtomicU64>,
}

impl Source {
    pub(super) fn new(file: Arc<File>, max_bytes: u64) -> Self {
        Self { file, remaining_bytes: Arc::new(max_bytes.into()) }
    }
}

pub(super) struct Pages {
    reader: SerializedPageReader<File>,
    source: Source,
    /// The crate puts no limit on what gzip unpacks to, so that is done here.
    is_gzipped: bool,
    /// The values that were loaded for the current row. The column resets it.
    loaded_values: Arc<AtomicU64>,
    /// How many of the two kinds of level the column has.
    level_kinds: usize,
}

impl Pages {
    pub(super) fn open(
        source: &Source,
        chunk: &ColumnChunkMetaData,
        loaded_values: Arc<AtomicU64>,
    ) -> Result<Self> {
        let (compression, is_gzipped) = match chunk.compression() {
            Compression::GZIP(_) => (Compression::UNCOMPRESSED, true),
            known @ (Compression::UNCOMPRESSED | Compression::SNAPPY | Compression::ZSTD(_)) => {
                (known, false)
            }
            _ => {
                let cause = "its compression is not supported; write it with snappy, zstd or gzip";
                return Err(refusal(cause.into()));
            }
        };
        let chunk = chunk.clone().into_builder().set_compression(compression).build()?;
        let reader = SerializedPageReader::new(Arc::clone(&source.file), &chunk, 0, None)?;
        let column = chunk.column_descr();
        let level_kinds =
            usize::from(column.max_def_level() > 0) + usize::from(column.max_rep_level() > 0);
        Ok(Self { reader, source: source.clone(), is_gzipped, loaded_values, level_kinds })
    }

    /// Delta-encoded strings start with lists of lengths, which the crate allocates unchecked.
    fn check_lengths(&self, page: &Page) -> Option<()> {
        let lists = match page.encoding() {
            Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
            Encoding::DELTA_BYTE_ARRAY => 2,
            _ => return Some(()),
        };
        let mut bytes = &page.buffer()[..];
        if let Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } = *page {
            bytes = bytes.get(def_levels_byte_len as usize + rep_levels_byte_len as usize..)?;
        } else {
            for _ in 0..self.level_kinds {
                let (length, rest) = bytes.split_first_chunk()?;
                bytes = rest.get(u32::from_le_bytes(*length) as usize..)?;
            }
        }
        (0..lists).try_for_each(|_| skip_deltas(&mut bytes, page.num_values() as usize))
    }

    fn gunzip(&self, page: &mut Page) -> Result<()> {
        let (buffer, start) = match page {
            Page::DataPageV2 { is_compressed: false, .. } => return Ok(()),
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
                (buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)
            }
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
        };
        if let Some((levels, packed)) = buffer.split_at_checked(start)
            && !packed.is_empty()
        {
            let limit = self.source.remaining_bytes.load(Relaxed).min(i32::MAX as u64);
            let mut bytes = levels.to_vec();
            if MultiGzDecoder::new(packed).take(limit).read_to_end(&mut bytes)? as u64 == limit {
                return Err(refusal(limits::unpacks_too_large()));
            }
            *buffer = bytes.into();
        }
        Ok(())
    }
}

/// Skips a list in the `DELTA_BINARY_PACKED` encoding. It fails on one that is longer than `max`.
fn skip_deltas(bytes: &mut &[u8], max: usize) -> Option<()> {
    let [block, miniblocks, count, _first] = [(); 4].map(|()| varint(bytes));
    let per_miniblock = block?.checked_div(miniblocks?)?;
    let mut left = count.filter(|&count| count <= max)?.saturating_sub(1);
    while left > 0 {
        let _minimum = varint(bytes)?;
        for &width in bytes.split_off(..miniblocks?)? {
            if left > 0 {
                let length = per_miniblock.checked_mul(width.into())? / 8;
                *bytes = bytes.get(length..).unwrap_or_default();
                left = left.saturating_sub(per_miniblock);
            }
        }
    }
    Some(())
}

fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let digits = bytes.split_off(..bytes.iter().position(|&byte| byte < 0x80)? + 1)?;
    let add = |number: usize, byte: &u8| number.saturating_mul(128) | usize::from(byte & 0x7f);
    Some(digits.iter().rev().fold(0, add))
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(mut page) = self.reader.get_next_page()? else { return Ok(None) };
        if self.is_gzipped {
            self.gunzip(&mut page)?;
        }
        let bytes = page.buffer().len() as u64;
        let values = u64::from(page.num_values());
        let remaining = self.source.remaining_bytes.load(Relaxed).checked_sub(bytes);
        let remaining = remaining.ok_or_else(|| refusal(limits::unpacks_too_large()))?;
        self.source.remaining_bytes.store(remaining, Relaxed);
        if page.is_dictionary_page() && values > bytes || self.check_lengths(&page).is_none() {
            return Err(ParquetError::General("a page has fewer values than it states".into()));
        }
        if self.loaded_values.fetch_add(values, Relaxed) + values > LOADED_VALUES {
            return Err(refusal(limits::too_many_values()));
        }
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.reader.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.reader.skip_next_page()
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Result<Page>> {
        self.get_next_page().transpose()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_list_of_deltas_may_not_be_longer_than_its_page() {
        // Blocks of 128 in 4 miniblocks, 3 values, and one miniblock of 1 bit a value.
        let list = [0x80, 1, 4, 3, 0, 0, 1, 0, 0, 0, 9, 9, 9, 9, 7];
        let mut rest = &list[..];
        assert_eq!((super::skip_deltas(&mut rest, 3), rest), (Some(()), &[7][..]));
        assert_eq!(super::skip_deltas(&mut &list[..], 2), None);
    }
}
