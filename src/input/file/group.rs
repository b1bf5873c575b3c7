//! Groups spans or log lines by transcript. They may be interleaved anywhere in a file.

use std::{
    collections::{HashMap, VecDeque},
    io::{self, Read, Seek, SeekFrom, Write},
    ops::Range,
};

use serde_json::{Value, json};
use tempfile::SpooledTempFile;

use crate::{
    Entry, Unreadable,
    input::{
        formats::{Format, PARTS},
        limits,
    },
    transcript::Gap,
};

/// Beyond this size, parts are spooled to a temporary file.
const BYTES_IN_MEMORY: usize = 16 << 20;

pub(super) struct PartGrouper {
    /// Every part as JSON, each followed by a comma.
    spool: SpooledTempFile,
    spool_length: u64,
    groups: VecDeque<Group>,
    by_name: HashMap<(&'static str, String), usize>,
    /// The group that each format's last part went to.
    latest: HashMap<&'static str, usize>,
    /// Whether any of the file was unreadable, so that a transcript may lack a part.
    pub(super) has_gaps: bool,
}

struct Group {
    format: &'static Format,
    name: Option<String>,
    source: String,
    /// The byte ranges of its parts in the spool.
    ranges: Vec<Range<u64>>,
    bytes: usize,
    values: usize,
    failure: Option<String>,
}

impl Default for PartGrouper {
    fn default() -> Self {
        Self {
            spool: SpooledTempFile::new(BYTES_IN_MEMORY),
            spool_length: 0,
            groups: VecDeque::new(),
            by_name: HashMap::new(),
            latest: HashMap::new(),
            has_gaps: false,
        }
    }
}

impl PartGrouper {
    /// Adds a part. One with no transcript id joins the group of the previous part.
    pub(super) fn add(
        &mut self,
        format: &'static Format,
        name: Option<String>,
        part: &Value,
        source: String,
    ) {
        let named = name.clone().and_then(|name| self.by_name.get(&(format.name, name)));
        let is_compatible = |&&index: &&usize| name.is_none() || self.groups[index].name.is_none();
        let index = named
            .or(self.latest.get(format.name).filter(is_compatible))
            .copied()
            .unwrap_or_else(|| {
                self.groups.push_back(Group {
                    format,
                    name: None,
                    source,
                    ranges: Vec::new(),
                    bytes: 0,
                    values: 0,
                    failure: None,
                });
                self.groups.len() - 1
            });
        self.latest.insert(format.name, index);
        let group = &mut self.groups[index];
        if group.name.is_none()
            && let Some(name) = name
        {
            self.by_name.insert((format.name, name.clone()), index);
            group.name = Some(name);
        }
        let text = part.to_string() + ",";
        group.bytes += text.len();
        group.values += text.matches([',', '[', '{']).count();
        let exceeded_limit = (group.bytes > limits::RECORD_BYTES).then(limits::too_large);
        let exceeded_limit = exceeded_limit
            .or_else(|| (group.values > limits::RECORD_VALUES).then(limits::too_many_values));
        group.failure = group.failure.take().or(exceeded_limit);
        if group.failure.is_some() {
            return;
        }
        let range = self.spool_length..self.spool_length + text.len() as u64;
        match self
            .spool
            .seek(SeekFrom::Start(range.start))
            .and_then(|_| self.spool.write_all(text.as_bytes()))
        {
            Err(cause) => group.failure = Some(format!("cannot write a temporary file: {cause}")),
            Ok(()) => {
                self.spool_length = range.end;
                match group.ranges.last_mut() {
                    Some(last) if last.end == range.start => last.end = range.end,
                    _ => group.ranges.push(range),
                }
            }
        }
    }

    fn parts(&mut self, group: &Group) -> io::Result<Value> {
        let mut text = b"[".to_vec();
        for range in &group.ranges {
            self.spool.seek(SeekFrom::Start(range.start))?;
            (&mut self.spool).take(range.end - range.start).read_to_end(&mut text)?;
        }
        text.pop();
        text.push(b']');
        Ok(serde_json::from_slice(&text)?)
    }
}

/// The transcripts, in the order in which they began. No part may be added after this.
impl Iterator for PartGrouper {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        let mut group = self.groups.pop_front()?;
        let parts = match group.failure.take() {
            Some(cause) => Err(cause),
            None => {
                self.parts(&group).map_err(|cause| format!("cannot read a temporary file: {cause}"))
            }
        };
        let Group { format, name, source, .. } = group;
        Some(match parts {
            Ok(parts) => {
                let mut record = json!({"id": name});
                record[PARTS] = parts;
                let gap = self.has_gaps.then(|| Gap::new("some of its file could not be read"));
                format.read(record, source, gap)
            }
            Err(cause) => {
                Err(Unreadable { id: name.unwrap_or_else(|| source.clone()), source, cause })
            }
        })
    }
}
