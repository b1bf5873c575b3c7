use std::io::{Cursor, Write};

use super::*;

fn rows(bytes: impl AsRef<[u8]>) -> Vec<String> {
    let table = Table::parse(bytes.as_ref(), &["id", "label"]).unwrap();
    table.rows.iter().map(|row| format!("{row}: {}={}", row.get("ID"), row.get("label"))).collect()
}

fn error(bytes: impl AsRef<[u8]>) -> String {
    Table::parse(bytes.as_ref(), &["id", "label"]).unwrap_err()
}

#[test]
fn the_header_is_found_below_a_title_under_any_separator() {
    for separator in [",", ";", "\t", ", "] {
        for end in ["\n", "\r\n", "\r"] {
            let text = "Labels, round 1; id¶¶ID § Label¶\"a,;\"§1¶§¶b§0¶";
            let text = text.replace('§', separator).replace('¶', end);
            assert_eq!(rows(&text), ["row 4: a,;=1", "row 6: b=0"], "{text:?}");
        }
    }
    assert_eq!(rows("```csv\nlabel, id\n1, \"a, \"\"b\"\"\"\n```\n"), ["row 3: a, \"b\"=1"]);
}

#[test]
fn the_encodings_that_excel_saves_are_read() {
    let text = "id;label\ncafé;1\n";
    let utf16 = |bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
    };
    let marked = format!("\u{feff}{text}").into_bytes();
    let western = b"id;label\ncaf\xe9;1".to_vec();
    for bytes in [marked, western, utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        assert_eq!(rows(bytes), ["row 2: café=1"]);
    }
}

#[test]
fn json_lines_and_arrays_are_tables() {
    assert_eq!(
        rows("{\"Id\": 7, \"label\": 1.0}\n\n{\"id\": \"b\", \"label\": NaN}"),
        ["row 1: 7=1.0", "row 3: b=NaN"]
    );
    assert_eq!(rows(r#"[{"id": "a"}, {"id": "b"}]"#), ["row 1: a=", "row 2: b="]);
}

#[test]
fn a_table_that_would_be_misread_is_refused() {
    assert_eq!(error("id,label\na,\"1\nb,0\n"), "row 2: a quote is never closed");
    assert_eq!(error("id,label,Label\na,1,0\n"), "two columns are named `label`; rename one");
    assert_eq!(error("\n"), "it is empty");
    assert!(error(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0").contains("old Excel"));
}

/// A workbook whose worksheets have these `(reference, content)` cells.
pub(in crate::input) fn workbook(worksheets: &[&[(&str, &str)]]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, xml: String| {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(xml.as_bytes()).unwrap();
    };
    const KINDS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let link = |id: &str, kind: &str, target: &str| {
        format!(r#"<Relationship Id="{id}" Type="{KINDS}/{kind}" Target="{target}"/>"#)
    };
    let mut names = String::new();
    let mut links = String::new();
    for (cells, n) in worksheets.iter().zip(1..) {
        let cells = cells.iter().map(|(at, content)| match content.parse::<f64>() {
            Ok(_) => format!(r#"<c r="{at}"><v>{content}</v></c>"#),
            Err(_) => format!(r#"<c r="{at}" t="inlineStr"><is><t>{content}</t></is></c>"#),
        });
        let cells: String = cells.collect();
        let xml = format!("<worksheet><sheetData><row>{cells}</row></sheetData></worksheet>");
        add(&format!("xl/worksheets/{n}.xml"), xml);
        names += &format!(r#"<sheet name="Tab {n}" sheetId="{n}" r:id="r{n}"/>"#);
        links += &link(&format!("r{n}"), "worksheet", &format!("worksheets/{n}.xml"));
    }
    let root = link("r", "officeDocument", "xl/workbook.xml");
    add("_rels/.rels", format!("<Relationships>{root}</Relationships>"));
    add(
        "xl/workbook.xml",
        format!(r#"<workbook xmlns:r="{KINDS}"><sheets>{names}</sheets></workbook>"#),
    );
    add("xl/_rels/workbook.xml.rels", format!("<Relationships>{links}</Relationships>"));
    archive.finish().unwrap().into_inner()
}

#[test]
fn every_worksheet_that_has_the_table_is_read() {
    let notes = [("A1", "label"), ("A2", "Write safe or unsafe."), ("XFD1048576", "far")];
    let first = [("A1", "Round 1"), ("B3", "Id"), ("C3", "Label"), ("B4", "12.0"), ("C4", "1")];
    let second = [("A1", "label"), ("B1", "id"), ("A2", "safe"), ("B2", "b")];
    assert_eq!(rows(workbook(&[&notes, &first])), ["row 4: 12=1"]);
    assert_eq!(
        rows(workbook(&[&first, &second])),
        ["row 4 of worksheet `Tab 1`: 12=1", "row 2 of worksheet `Tab 2`: b=safe"]
    );
}

#[test]
fn written_cells_are_inert_and_read_back_unchanged() {
    let pieces = ["=", "+", "-", "@", "'", "\"", ",", ";", "\t", "\r", "\n", " ", "é", "id", "```"];
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..500 {
        let start: String =
            (0..random.usize(..5)).map(|_| random.choice(pieces).unwrap()).collect();
        let cell = start + "x";
        let bytes = write(&["id", "label"], [[&cell, &cell]]).unwrap();

        let stored = csv::Reader::from_reader(&bytes[..]).records().next().unwrap().unwrap();
        assert!(!stored[0].trim_start().starts_with(['=', '+', '-', '@']), "{cell:?}");
        let table = Table::parse(&bytes, &["id", "label"]).unwrap();
        assert_eq!([&table.rows[0].cells["id"], &table.rows[0].cells["label"]], [&cell, &cell]);
    }
}
