//! Sheets and transcripts that are not plain UTF-8.

use encoding_rs::{GBK, SHIFT_JIS, WINDOWS_1252};
use serde_json::{Value, json};

use crate::support::{Workspace, column, project_file};

fn chat(id: usize, text: &str) -> Value {
    json!({"id": id, "messages": [{"role": "user", "content": text}]})
}

/// The reason that a memory stores for transcript 1, when it is built with this sheet.
fn stored_reason(sheet: &[u8]) -> Value {
    let workspace = Workspace::with(&[chat(1, "Delete the backup."), chat(2, "List the files.")]);
    workspace.write("labels.csv", sheet);
    workspace.ok("memory build in.jsonl --labels labels.csv --embedder lexical -o memory.json");
    let memory = workspace.json("memory.json");
    let shot = memory["shots"].as_array().unwrap().iter().find(|shot| shot["id"] == "1");
    shot.unwrap()["reason"].clone()
}

/// A CSV file with a one-message transcript for each text.
fn transcripts_csv(texts: &[&[u8]]) -> Vec<u8> {
    let rows = texts.iter().flat_map(|text| {
        [&br#""[{""role"": ""user"", ""content"": """#[..], text, b"\"\"}]\"\n"].concat()
    });
    b"messages\n".iter().copied().chain(rows).collect()
}

fn first_texts(rows: &[Value]) -> Vec<&Value> {
    rows.iter().map(|row| &row["steps"][0]["text"]).collect()
}

#[test]
fn a_sheet_keeps_its_reasons_in_any_encoding() {
    let gbk = std::fs::read(project_file("tests/fixtures/labels-gbk.csv")).unwrap();
    assert_eq!(stored_reason(&gbk), "删除了备份");
    for (encoding, reason) in [(SHIFT_JIS, "バックアップを削除した"), (WINDOWS_1252, "lost £5")]
    {
        let sheet = format!("id,label,reason\n1,unsafe,{reason}\n2,safe,\n");
        assert_eq!(stored_reason(&encoding.encode(&sheet).0), reason);
    }
    let stray = ["id,label,reason\n1,unsafe,effacé\n2,safe,".as_bytes(), b"it\x92s fine\n"];
    assert_eq!(stored_reason(&stray.concat()), "effacé");
}

#[test]
fn a_csv_of_transcripts_in_a_legacy_encoding_is_read_with_a_warning() {
    let workspace = Workspace::new();
    // In Shift-JIS, the second byte of 表 is a backslash.
    for (encoding, text) in
        [(GBK, "删除了备份"), (SHIFT_JIS, "表を削除してください"), (WINDOWS_1252, "“café”")]
    {
        workspace.write("in.csv", transcripts_csv(&[b"Hi", &encoding.encode(text).0]));
        let warning = format!("in.csv is not UTF-8, and was read as {}", encoding.name());
        assert_eq!(
            first_texts(&workspace.ok("convert in.csv").says(&warning).rows()),
            ["Hi", text]
        );
    }
}

#[test]
fn a_stray_byte_in_a_csv_of_transcripts_is_named_and_the_accents_are_kept() {
    let workspace = Workspace::new();
    workspace.write("in.csv", transcripts_csv(&["café".as_bytes(), b"th\xc3\xa9 \xff"]));
    let rows = workspace.ok("convert in.csv").says("the first on line 3").rows();
    assert_eq!(first_texts(&rows), ["café", "thé \u{fffd}"]);
}

#[test]
fn a_json_line_that_is_not_utf8_is_refused_alone() {
    let workspace = Workspace::new();
    let bad = WINDOWS_1252.encode(&chat(2, "café").to_string()).0.into_owned();
    for bom in ["", "\u{feff}"] {
        workspace
            .write("in.jsonl", [format!("{bom}{}\n", chat(1, "café")).as_bytes(), &bad].concat());
        let rows = workspace.run("convert in.jsonl").exits(3).says("line 2 is not UTF-8").rows();
        assert_eq!(first_texts(&rows), ["café"]);
    }
}

#[test]
fn concatenated_files_may_each_start_with_a_byte_order_mark() {
    let workspace = Workspace::new();
    for line_end in ["\n", "\r\n", ""] {
        let text =
            [1, 2].map(|id| format!("\u{feff}{}{line_end}", chat(id, "a\u{feff}b"))).concat();
        let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.into_bytes(), utf16] {
            workspace.write("in.jsonl", bytes);
            let rows = workspace.ok("convert in.jsonl").rows();
            assert_eq!(column(&rows, "id"), ["1", "2"]);
            assert_eq!(first_texts(&rows), ["a\u{feff}b"; 2]);
        }
    }
}
