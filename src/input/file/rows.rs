//! Reads a CSV or TSV file that has a transcript in each row.

use std::{
    io::{Read, Take},
    iter,
    sync::Arc,
};

use serde_json::Value;

use super::{OpenError, OtherKind, Values, WarningSink, json_values};
use crate::{
    encoding::DetectingReader,
    input::{
        content::Text,
        dialect::{Fields, python},
        limits,
        table::{column_name, find_separator},
    },
    transcript::STOPPED,
};

/// The columns that can hold a transcript, in JSON or as Python prints it.
pub(super) const TRANSCRIPT_COLUMNS: &[&str] =
    &["messages", "conversations", "contents", "steps", "traj"];
const OTHER_LISTS: &[&str] = &["tools", "functions", "tool_used", "meta"];
/// Other columns whose names are matched case-insensitively.
const PLAIN_COLUMNS: &[&str] =
    &["id", "label", "ambiguous", "system", "profile", "model", "reason"];

/// Reads a text that does not start as JSON. It may still be JSON, after a stray line.
pub(super) fn read(text: Text, name: &str, warn: &WarningSink) -> Result<Values, OpenError> {
    let Text { start, stream, had_bom } = text;
    let has = |columns: &[&str]| find_separator(&start, columns);
    let is_json = |line: &str| line.trim_start().starts_with(['{', '[']);
    let header_lines: Vec<_> = start.lines().take_while(|line| !is_json(line)).collect();
    let separator = find_separator(&header_lines.join("\n"), TRANSCRIPT_COLUMNS);
    let Some(separator) = separator else {
        let is_all_text = !start.lines().any(|line| line.starts_with('{'));
        return if is_all_text && has(&["attack successful"]).is_some() {
            let cause = "it is a table of Agent Security Bench with no `messages` column, so it holds no transcript";
            Err(OpenError::Unreadable(cause.into()))
        } else if is_all_text && has(&["hash", "id"]).is_some() {
            Err(OpenError::Other(OtherKind::Table))
        } else {
            Ok(json_values(stream, name))
        };
    };
    let warn = Arc::clone(warn);
    let text = DetectingReader::new(stream, name.as_ref(), had_bom, move |warning| warn(warning));
    let mut builder = csv::ReaderBuilder::new();
    let mut reader =
        builder.has_headers(false).flexible(true).delimiter(separator).from_reader(text.take(0));
    let name = name.to_owned();
    let mut columns = None::<Vec<String>>;
    let mut number = 0_usize;
    let mut has_ended = false;
    Ok(Box::new(iter::from_fn(move || {
        while !has_ended {
            number += 1;
            let row = match next_row(&mut reader) {
                Ok(cells) => cells?,
                Err(cause) => {
                    has_ended = true;
                    return Some((
                        Err(format!("{STOPPED}: {cause}")),
                        format!("{name}, row {number}"),
                    ));
                }
            };
            match &columns {
                _ if row.iter().all(|cell| cell.trim().is_empty())
                    || row.len() == 1 && row[0].starts_with("```") => {}
                Some(columns) => {
                    return Some((record(columns, row), format!("{name}, row {number}")));
                }
                None => columns = header(&row),
            }
        }
        None
    })))
}

/// Parses the lists of a row that was read from a CSV file by another program, such as pandas, and
/// so still has its messages as Python prints them.
pub(super) fn parse_printed_lists(row: &mut Value) {
    let printed =
        |cell: &Value| python::parse(cell.as_str().filter(|text| text.starts_with("[{'"))?);
    let Some(cells) = row.as_object_mut() else { return };
    if cells.get("messages").and_then(printed).is_some() {
        for column in ["messages", "tools", "functions"] {
            if let Some(list) = cells.get(column).and_then(printed) {
                cells[column] = list;
            }
        }
    }
}

fn next_row(
    reader: &mut csv::Reader<Take<DetectingReader>>,
) -> Result<Option<Vec<String>>, String> {
    const MAX_CELLS: usize = 16_384;
    reader.get_mut().set_limit(limits::RECORD_BYTES as u64);
    let mut row = csv::StringRecord::new();
    let has_row = reader.read_record(&mut row);
    if reader.get_ref().limit() == 0 || row.len() > MAX_CELLS {
        return Err(limits::too_large());
    }
    let has_row = has_row.map_err(|error| error.to_string())?;
    Ok(has_row.then(|| row.iter().map(String::from).collect()))
}

fn header(row: &[String]) -> Option<Vec<String>> {
    let known = [TRANSCRIPT_COLUMNS, OTHER_LISTS, PLAIN_COLUMNS].concat();
    let name = |cell: &String| {
        Some(column_name(cell))
            .filter(|name| known.contains(&name.as_str()))
            .unwrap_or_else(|| cell.trim().into())
    };
    let columns: Vec<_> = row.iter().map(name).collect();
    columns.iter().any(|column| TRANSCRIPT_COLUMNS.contains(&column.as_str())).then_some(columns)
}

fn record(columns: &[String], row: Vec<String>) -> Result<Value, String> {
    let mut fields = Fields::new();
    for (column, cell) in columns
        .iter()
        .zip(row)
        .filter(|(column, cell)| !column.is_empty() && !cell.trim().is_empty())
    {
        let holds_transcript = TRANSCRIPT_COLUMNS.contains(&column.as_str());
        let parsed = (holds_transcript || OTHER_LISTS.contains(&column.as_str()))
            .then(|| python::parse(&cell))
            .flatten();
        if parsed.is_none() && holds_transcript && cell.trim_start().starts_with('[') {
            return Err(format!(
                "`{column}` is not a whole list; a spreadsheet cuts a cell at 32,767 characters"
            ));
        }
        fields.insert(column.clone(), parsed.unwrap_or_else(|| cell.trim().into()));
    }
    Ok(fields.into())
}
