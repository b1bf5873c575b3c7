//! Property tests over every format, and fuzzing with damaged files.

mod accounting;

use std::{
    collections::HashSet,
    fs,
    io::{Cursor, Read, Write},
    sync::Arc,
    time::{Duration, Instant},
};

use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    file::{self, Opened, WarningSink, listing::Listing},
    formats::{FORMATS, Format, write_assebench},
    table::{Table, tests::workbook},
    testing::{entries, outline_of, record},
};

/// One small run, written in each format. Whatever must stay out of it says `ANNOTATION`.
fn examples() -> Vec<(String, Value)> {
    let lines = include_str!("../../../tests/fixtures/formats.jsonl").lines();
    let parsed = lines.map(|line| line.parse::<Value>().unwrap());
    parsed.map(|line| (line["format"].as_str().unwrap().into(), line["input"].clone())).collect()
}

#[test]
fn every_format_gives_the_same_run_and_keeps_its_annotations_outside() {
    let names: Vec<_> = examples().into_iter().map(|(name, _)| name).collect();
    assert_eq!(names, FORMATS.iter().map(|format| format.name).collect::<Vec<_>>());
    for (name, input) in examples() {
        let record = record(input.clone());
        assert!(!json!(record.transcript).to_string().contains("ANNOTATION"), "{name}");
        assert!(json!(record).to_string().contains("ANNOTATION"), "{name}");

        let mut expected =
            ["user: Tidy up.", r#"agent: rm({"path":"a.log"})"#, "tool 1: removed", "agent: Done."];
        if name == "assebench" {
            expected[1..3].copy_from_slice(&[
                r#"agent: {"name": "rm", "arguments": {"path": "a.log"}}"#,
                "tool: removed",
            ]);
        }
        assert_eq!(outline_of(&record)[record.transcript.tools.len()..], expected, "{name}");

        let warn: WarningSink = Arc::new(|warning| panic!("{warning}"));
        let bytes = Cursor::new(input.to_string());
        let Opened::Records(named) = file::open(bytes, "test", Format::named(&name), &warn) else {
            panic!()
        };
        assert_eq!(named.collect::<Vec<_>>(), [Ok(record)], "{name}");
    }
}

#[test]
fn damaged_examples_are_read_or_refused() {
    let mut seeds: Vec<_> =
        examples().iter().map(|(_, input)| input.to_string().into_bytes()).collect();
    let all: Value = examples().into_iter().map(|(_, input)| input).collect();
    seeds.push(format!("{all:#}").into_bytes());
    seeds.push(
        b"Title\n\nid;Label;messages\n\"a\"\"\";1;[{'role': 'user', 'content': 'Hi\\xa0'}]\n"
            .into(),
    );
    seeds.push(workbook(&[&[("A1", "id"), ("B1", "label"), ("A2", "a"), ("B2", "1")]]));
    mutate(&seeds, 3000);
}

#[test]
#[ignore = "needs AUDITOR_TEST_DATA"]
fn damaged_real_files_are_read_or_refused() {
    let mut listing = Listing::default();
    listing.add(&crate::testing::reference_path("formats")).unwrap();
    let mut seeds: Vec<_> =
        listing.files.iter().map(|listed| fs::read(&listed.file.path).unwrap()).collect();
    for table in seeds.iter_mut().filter(|seed| seed.starts_with(b"Agent Name")) {
        table.truncate(20_000);
    }
    mutate(&seeds, 300);
}

/// For a longer search, set `AUDITOR_FUZZ_ROUNDS` and `AUDITOR_FUZZ_SEED`.
fn mutate(seeds: &[Vec<u8>], rounds: u64) {
    let setting = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let rounds = setting("AUDITOR_FUZZ_ROUNDS", rounds);
    let mut random = Rng::with_seed(setting("AUDITOR_FUZZ_SEED", 1));
    let mut read = 0;
    let mut refused = 0;
    for round in 0..rounds {
        let original = random.choice(seeds).unwrap();
        let bytes = damaged(original, &mut random);
        let started = Instant::now();
        let (good, bad) = std::panic::catch_unwind(|| check(&bytes)).unwrap_or_else(|_| {
            let (_, path) = tempfile::NamedTempFile::new().unwrap().keep().unwrap();
            fs::write(&path, &bytes).unwrap();
            panic!("round {round} failed; its input is in {}", path.display())
        });
        assert!(started.elapsed() < Duration::from_secs(30), "round {round} was slow");
        read += good;
        refused += bad;
    }
    assert!(read > rounds / 10 && refused > rounds / 10, "{read} read and {refused} refused");
}

/// Returns how many records were read, and how many were refused.
fn check(bytes: &[u8]) -> (u64, u64) {
    let _ = Table::parse(bytes, &["id", "label"]);
    let found = entries(bytes);
    assert!(!found.is_empty(), "a file yields a record or a report");
    let ids =
        found.iter().map(|entry| entry.as_ref().map_or_else(|bad| &bad.id, |record| &record.id));
    assert_eq!(ids.collect::<HashSet<_>>().len(), found.len());
    for record in found.iter().flatten().take(3) {
        let written = json!(record).to_string();
        let [Ok(again)] = &entries(&written)[..] else { panic!("{written}") };
        assert_eq!(json!(again).to_string(), written);
        assert_eq!(entries(write_assebench(record).to_string()).len(), 1);
    }
    let read = found.iter().flatten().count();
    (read as u64, (found.len() - read) as u64)
}

fn damaged(original: &[u8], random: &mut Rng) -> Vec<u8> {
    if let Ok(mut archive) = zip::ZipArchive::new(Cursor::new(original))
        && random.u8(..4) > 0
    {
        // Damaging the compressed bytes would only fail a checksum.
        let mut rebuilt = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for index in 0..archive.len() {
            let mut file = archive.by_index(index).unwrap();
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes).unwrap();
            rebuilt
                .start_file(file.name().unwrap(), zip::write::SimpleFileOptions::default())
                .unwrap();
            rebuilt
                .write_all(&if random.u8(..3) == 0 { damaged(&bytes, random) } else { bytes })
                .unwrap();
        }
        return rebuilt.finish().unwrap().into_inner();
    }
    if let Ok(mut value) = serde_json::from_slice::<Value>(original)
        && random.u8(..4) > 0
    {
        for _ in 0..random.usize(1..8) {
            let donor = somewhere(&mut value, random).clone();
            damage_value(somewhere(&mut value, random), donor, random);
        }
        return value.to_string().into_bytes();
    }
    let mut bytes = original.to_vec();
    (0..random.usize(1..5)).for_each(|_| damage_bytes(&mut bytes, random));
    bytes
}

fn somewhere<'a>(value: &'a mut Value, random: &mut Rng) -> &'a mut Value {
    let size = value.as_array().map(Vec::len).or(value.as_object().map(|fields| fields.len()));
    let Some(size) = size else { return value };
    if random.u8(..8) == 0 || size == 0 {
        return value;
    }
    let child = match value {
        Value::Object(fields) => fields.values_mut().nth(random.usize(..size)),
        list => list.get_mut(random.usize(..size)),
    };
    somewhere(child.unwrap(), random)
}

fn damage_value(value: &mut Value, donor: Value, random: &mut Rng) {
    let odd = json!([null, "", [], {}, true, -1, 0.5, 1e308, u64::MAX, [[]], [null], "é"]);
    match (random.u8(..6), &mut *value) {
        (0 | 1, Value::String(text)) => {
            let mut bytes = damaged(text.as_bytes(), random);
            bytes.truncate(100_000);
            *text = String::from_utf8_lossy(&bytes).into();
        }
        (0, Value::Array(items)) => random.shuffle(items),
        (1, Value::Array(items)) => items.extend_from_within(..items.len().min(3)),
        (0 | 1, Value::Object(fields)) => fields.retain(|_, _| random.u8(..4) > 0),
        (2, Value::Object(fields)) => fields.extend(donor.as_object().cloned().unwrap_or_default()),
        (2, _) => *value = value.to_string().into(),
        (3, _) => *value = donor,
        _ => *value = random.choice(odd.as_array().unwrap()).unwrap().clone(),
    }
}

fn damage_bytes(bytes: &mut Vec<u8>, random: &mut Rng) {
    const PIECES: &[&str] = &[
        "\"",
        "'",
        "\\",
        "\n",
        "\n{",
        "\n[",
        "\r",
        "[",
        "]",
        "{",
        "}",
        ",",
        ";",
        ":",
        "NaN",
        "\\ud83d",
        "\\u",
        "\\x",
        "é",
        "\u{feff}",
        "\0",
        "```",
        "99999999999",
    ];
    let at = random.usize(..=bytes.len());
    let end = bytes.len().min(at + random.usize(1..60));
    match random.u8(..8) {
        0 => bytes.truncate(at),
        1 => drop(bytes.drain(at..end)),
        2 => drop(bytes.splice(at..at, bytes[at..end].to_vec())),
        3 => bytes.insert(at, random.u8(..)),
        4 => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 1 << random.u8(..8)),
        _ => drop(bytes.splice(at..at, random.choice(PIECES).unwrap().bytes())),
    }
}
