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
    basic::Compression,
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
        Ok(Self { reader, source: source.clone(), is_gzipped, loaded_values })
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
        if page.is_dictionary_page() && values > bytes {
            return Err(ParquetError::General("a dictionary has more values than bytes".into()));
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
