//! Reads a record as release 0.1.0 did, for the hash by which its sheets and runs name the record.

use serde_json::{Value, json};

use super::{Corrections, FORMATS, Format, Item, PARTS};
use crate::{Transcript, input::dialect::items};

impl Format {
    /// The transcript that release 0.1.0 made of a record of this format, if it made any.
    pub(super) fn former_reading(&self, record: Value) -> Option<Transcript> {
        if self.is_in_first_release {
            return self.read_uncorrected(record);
        }
        let values = record.get(PARTS).map_or(std::slice::from_ref(&record), items);
        let released = || FORMATS.iter().filter(|format| format.is_in_first_release);
        let detect = |value: &Value| released().find(|format| (format.matches_format)(value));
        let detected: Vec<_> = values.iter().filter_map(|v| Some((detect(v)?, v))).collect();
        released().find_map(|format| {
            let own = detected.iter().filter(|(other, _)| other.name == format.name);
            let mut parts = Vec::new();
            for item in own.flat_map(|&(_, value)| (format.unpack)(value.clone())) {
                match item {
                    Item::Record(record) => return format.read_uncorrected(record),
                    Item::Part(_, part) => parts.push(part),
                }
            }
            format.read_uncorrected(json!({PARTS: parts}))
        })
    }

    fn read_uncorrected(&self, record: Value) -> Option<Transcript> {
        let Value::Object(mut fields) = record else { return None };
        let transcript = (self.take)(&mut fields, &Corrections::off());
        transcript.ok().filter(|transcript| !transcript.steps.is_empty())
    }
}
