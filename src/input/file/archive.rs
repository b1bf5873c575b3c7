//! Streams the samples of Inspect's `.eval` archives.

use std::io::{self, Read, Seek, SeekFrom};

use serde_json::{Value, json};
use tempfile::SpooledTempFile;
use zip::ZipArchive;

use super::{OpenError, OtherKind, Values};
use crate::{
    input::{content::Stream, dialect::NAME_BYTES, json::Splitter, limits},
    text::head,
};

/// Each sample, wrapped as a log with that one sample.
pub(super) fn samples(
    file: io::Result<impl Read + Seek + Send + 'static>,
    name: &str,
) -> Result<Values, OpenError> {
    let opened =
        file.and_then(|mut file| Ok((file.seek(SeekFrom::End(0))?, ZipArchive::new(file)?)));
    let (size, mut archive) = opened.map_err(|cause| {
        OpenError::Unreadable(format!("it is a zip archive that is cut off or damaged: {cause}"))
    })?;
    let names = (0..archive.len())
        .filter_map(|index| Some((archive.name_for_index(index)?.ok()?.into_owned(), index)));
    let mut samples: Vec<_> =
        names.filter(|(name, _)| name.starts_with("samples/") && name.ends_with(".json")).collect();
    samples.sort_by_cached_key(|(name, _)| sort_key(name));
    // A log that is still being written has only the first of these.
    let header =
        ["_journal/start.json", "header.json"].iter().find_map(|name| archive.index_for_name(name));
    let mut remaining_bytes = limits::max_unpacked_bytes(size);
    let Some(header) = header else {
        return Err(match archive.index_for_name("xl/workbook.xml") {
            Some(_) => OpenError::Other(OtherKind::Workbook),
            None => {
                OpenError::Unreadable("it is a zip archive, but no Inspect log; unpack it".into())
            }
        });
    };
    let header = entry(&mut archive, header, &mut remaining_bytes).unwrap_or_default();
    let text = |key: &str| header["eval"][key].as_str().map(|text| head(text, NAME_BYTES));
    let log = json!({"eval": {"task": text("task").unwrap_or_default(), "model": text("model")}});
    let name = name.to_owned();
    if samples.is_empty() {
        return Ok(Box::new(std::iter::once((Ok(log), name))));
    }
    Ok(Box::new(samples.into_iter().map(move |(entry_name, index)| {
        let log = entry(&mut archive, index, &mut remaining_bytes).map(|sample| {
            let mut log = log.clone();
            log["samples"] = vec![sample].into();
            log
        });
        (log, format!("{name}, {entry_name}"))
    })))
}

/// Copies a stream to a temporary file, since reading a zip archive needs to seek.
pub(super) fn spool_to_file(mut stream: Stream) -> io::Result<SpooledTempFile> {
    let mut copy = SpooledTempFile::new(16 << 20);
    io::copy(&mut stream, &mut copy)?;
    Ok(copy)
}

fn entry(
    archive: &mut ZipArchive<impl Read + Seek>,
    index: usize,
    remaining_bytes: &mut u64,
) -> Result<Value, String> {
    let file = archive.by_index(index).map_err(|cause| cause.to_string())?;
    let mut file = file.take(*remaining_bytes);
    let bytes = limits::read_whole(&mut file);
    *remaining_bytes = file.limit();
    if *remaining_bytes == 0 {
        return Err(limits::unpacks_too_large());
    }
    let bytes = bytes.map_err(|cause| cause.to_string())?;
    Splitter::new(&bytes[..], |_| true)
        .next()
        .map_or(Err("it is empty".into()), |parsed| parsed.value)
}

/// Sorts by epoch and then by id, as Inspect does. The archive is in order of completion.
fn sort_key(name: &str) -> (u64, u64, String) {
    let stem = name.trim_start_matches("samples/").trim_end_matches(".json");
    let (id, epoch) = stem.rsplit_once("_epoch_").unwrap_or((stem, ""));
    (epoch.parse().unwrap_or(0), id.parse().unwrap_or(u64::MAX), id.into())
}
