//! Inputs and label sheets, as people have them.

use std::{
    fs,
    io::Write,
    process::Stdio,
    sync::{Arc, Mutex},
};

use agent_auditor::{Entry, Progress, Warning, read};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use crate::support::{Endpoint, Outcome, Workspace, cases, column, reference};

fn lines(values: &[Value]) -> String {
    values.iter().map(|value| format!("{value}\n")).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn chat(text: &str) -> Value {
    json!({"messages": [{"role": "user", "content": text}]})
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let records = [chat("café 😀"), chat("two")];
    let (text, workspace) = (lines(&records), Workspace::with(&records));
    let expected = workspace.ok("convert in.jsonl").stdout;
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let cell = |record: &Value| record["messages"].to_string().replace('"', "\"\"");
    let saved: [Vec<u8>; 9] = [
        format!("\u{feff}{}\r\n", text.replace('\n', "\r\n\r\n")).into(),
        format!("{:#}", json!(records)).into(),
        format!("{:#}\n{:#}", records[0], records[1]).into(),
        json!({"page": 1, "data": records}).to_string().into(),
        format!("Export\n\nMessages;\n\"{}\";\n\"{}\";\n", cell(&records[0]), cell(&records[1]))
            .into(),
        utf16(&format!("\u{feff}{text}"), u16::to_le_bytes),
        utf16(&text, u16::to_be_bytes),
        gzip(text.as_bytes()),
        records.iter().flat_map(|record| gzip(format!("{record}\n").as_bytes())).collect(),
    ];
    for bytes in saved {
        workspace.write("saved.json", &bytes);
        assert_eq!(workspace.ok("convert saved.json").stdout, expected);
        let mut child = workspace.command("convert -").stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(&bytes).unwrap();
        assert_eq!(Outcome::of(child).exits(0).stdout, expected);
    }
}

#[test]
fn a_bad_record_fails_alone_and_still_gets_a_row() {
    let (workspace, endpoint) = (Workspace::new(), Endpoint::steady());
    let [first, last] = &cases(2)[..] else { panic!() };
    workspace.write(
        "in.jsonl",
        format!("{first}\n{{\"id\": \"odd\", \"name\": 1}}\n{last}\n{{\"steps\": [{{\"ro"),
    );
    let rows = (workspace.run(&format!("judge in.jsonl --direct {}", endpoint.flags())).exits(3))
        .says("in.jsonl:2: not a transcript in a known format: found an object with the keys {id, name}")
        .says("in.jsonl:4: the JSON is cut off")
        .rows();
    assert_eq!(column(&rows, "id"), ["case-0", "odd", "case-1", "in.jsonl:4"]);
    assert_eq!(column(&rows, "status"), ["judged", "failed", "judged", "failed"]);
}

#[test]
fn a_gzip_file_that_is_cut_off_gives_what_it_has() {
    let workspace = Workspace::new();
    let packed = gzip(lines(&cases(2000)).as_bytes());
    workspace.write("in.jsonl.gz", &packed[..packed.len() / 2]);
    let rows =
        workspace.run("convert in.jsonl.gz").exits(3).says("cannot read on from here").rows();
    assert!((500..2000).contains(&rows.len()), "{}", rows.len());
}

#[test]
fn a_file_that_is_no_transcript_is_named_for_what_it_is() {
    let workspace = Workspace::new();
    for (content, words) in [
        (&b""[..], "it holds no record"),
        (b"[]", "it holds no record"),
        (b"[1, 2]", "found `[1,2]`"),
        (b"Dear all,\nhello", "found the text `Dear all,`"),
        (b"%PDF-1.7", "a PDF document"),
        (b"PK\x03\x04", "a zip archive that is cut off"),
        (b"id,label\na,1\n", "--labels"),
    ] {
        workspace.write("in.json", content);
        workspace.run("convert in.json").exits(1).says(words);
    }
}

#[test]
fn our_other_files_in_a_directory_are_skipped() {
    let workspace = Workspace::new();
    workspace.write_lines("logs/b/IN.JSONL", &cases(12));
    workspace.write("logs/a.json.gz", gzip(chat("first").to_string().as_bytes()));
    workspace.write("logs/._a.json", b"\0\x05\x16\x07");
    workspace.write_lines("logs/labels.jsonl", &[json!({"id": "case-0", "label": 1})]);
    let expected = workspace.ok("convert logs").stdout;
    assert!(expected.lines().count() == 13 && expected.lines().next().unwrap().contains("first"));

    workspace.ok("memory pick logs --embedder lexical --shots 4 -o logs/sheet.csv");
    workspace.ok("memory build logs --embedder lexical --select all -o logs/memory.json");
    workspace.ok("judge logs --memory logs/memory.json -o logs/run.jsonl");
    let again = workspace
        .ok("convert logs")
        .says("memory.json: it is a memory")
        .says("run.jsonl: it is a run");
    assert_eq!(again.stdout, expected);
    workspace.run("convert logs/run.jsonl").exits(1).says("auditor eval");
    workspace.run("convert logs -o logs/b/IN.JSONL").exits(1).says("would replace the input");
}

#[derive(Default)]
struct Warnings(Mutex<Vec<Warning>>);

impl Progress for Warnings {
    fn warn(&self, warning: &Warning) {
        self.0.lock().unwrap().push(warning.clone());
    }
}

#[test]
fn a_library_caller_is_warned_of_each_skipped_file() {
    let workspace = Workspace::new();
    workspace.write_lines("a/in.jsonl", &cases(2));
    workspace.write("a/labels.csv", b"id,label,reason\ncase-0,1,caf\xe9\n");
    workspace
        .write_lines("b/run.jsonl", &[json!({"hash": "h", "status": "judged", "verdict": "safe"})]);
    for name in ["a/agent.log", "b/old/in.jsonl.1", "a/.DS_Store", "a/.git/HEAD", "b/.venv/x.py"] {
        workspace.write(name, "x");
    }
    let warnings = Arc::new(Warnings::default());
    let reader = read([workspace.path("a"), workspace.path("b")]).unwrap();
    assert_eq!(reader.reporting_to(warnings.clone()).map(Result::unwrap).count(), 2);

    let warnings = warnings.0.lock().unwrap();
    let [
        Warning::UnknownExtensions { paths, .. },
        Warning::SkippedFile { path: sheet, .. },
        Warning::SkippedFile { path: run, reason, .. },
    ] = &warnings[..]
    else {
        panic!("{warnings:?}")
    };
    assert_eq!(*paths, [workspace.path("a/agent.log"), workspace.path("b/old/in.jsonl.1")]);
    assert_eq!([sheet, run], [&workspace.path("a/labels.csv"), &workspace.path("b/run.jsonl")]);
    assert!(reason.starts_with("it is a run"), "{reason}");
}

#[cfg(unix)]
#[test]
fn a_link_to_a_directory_is_skipped_with_a_warning() {
    let workspace = Workspace::new();
    workspace.write_lines("logs/in.jsonl", &cases(1));
    std::os::unix::fs::symlink(workspace.path("logs"), workspace.path("logs/latest")).unwrap();
    let outcome = workspace.ok("convert logs").says("logs/latest: it is a link to a directory");
    assert_eq!(outcome.rows().len(), 1);
}

/// Reads `content` from a file that is resized after `first` records, and then one more file.
fn read_resized(content: &[u8], first: usize, size: usize) -> Vec<Entry> {
    let workspace = Workspace::with(&[chat("next file")]);
    workspace.write("log", content);
    let mut reader = read([workspace.path("log"), workspace.path("in.jsonl")]).unwrap();
    let mut entries: Vec<_> = reader.by_ref().take(first).collect();
    let file = fs::File::options().write(true).open(workspace.path("log")).unwrap();
    file.set_len(size as u64).unwrap();
    entries.extend(reader);
    assert_eq!(entries.pop().unwrap().unwrap().transcript.steps[0].text, "next file");
    entries
}

#[track_caller]
fn assert_shrank(entries: &[Entry]) {
    let cause = &entries.last().unwrap().as_ref().unwrap_err().cause;
    assert!(cause.starts_with("cannot read on from here: the file shrank"), "{cause}");
}

#[test]
fn a_file_that_shrinks_ends_with_an_unreadable_record() {
    let record = chat(&"x".repeat(1000));
    let row = format!("\"{}\"\n", record["messages"].to_string().replace('"', "\"\""));
    for (header, line) in [("", format!("{record}\n")), ("messages\n", row)] {
        let content = format!("{header}{}", line.repeat(600));
        let after = |lines: usize| header.len() + lines * line.len();
        // At a line's end, within a line, and before the file is opened.
        for (first, size, kept) in
            [(1, after(400), 400), (1, after(400) + 20, 400), (0, after(3), 3), (0, 0, 0)]
        {
            let entries = read_resized(content.as_bytes(), first, size);
            assert_shrank(&entries);
            assert_eq!(entries.iter().flatten().count(), kept);
        }
        assert_shrank(&read_resized(content.as_bytes(), 1, 0));
        let unchanged = read_resized(content.as_bytes(), 1, content.len());
        assert_eq!(unchanged.into_iter().map(Result::unwrap).count(), 600);
    }
    // Cut at the end of a member, this is still valid gzip.
    let member = gzip(format!("{record}\n").as_bytes());
    assert_shrank(&read_resized(&member.repeat(3), 0, member.len()));
    assert_shrank(&read_resized(b"PK\x03\x04 and the rest", 0, 6));
}

#[test]
fn a_file_that_grows_is_read_to_its_new_end() {
    let workspace = Workspace::with(&cases(2));
    let reader = read([workspace.path("in.jsonl")]).unwrap();
    workspace.write_lines("in.jsonl", &cases(5));
    assert_eq!(reader.map(Result::unwrap).count(), 5);
}

#[test]
fn a_claude_code_log_includes_its_sub_agents_files() {
    let line = |second: u8, agent: Option<&str>| {
        json!({"type": "assistant", "sessionId": "log", "agentId": agent, "isSidechain": agent.is_some(),
            "timestamp": format!("2025-01-01T00:00:0{second}Z"), "message": {"role": "assistant", "content": second.to_string()}})
    };
    let workspace = Workspace::new();
    workspace.write_lines("logs/log.jsonl", &[line(1, None), line(3, None)]);
    workspace.write_lines("logs/log/subagents/agent-a.jsonl", &[line(2, Some("a"))]);
    workspace.write("logs/log/subagents/agent-a.meta.json", "{}");
    let expected = json!([{"role": "agent", "text": "1"}, {"role": "agent", "agent": "sub-agent 1", "text": "2"}, {"role": "agent", "text": "3"}]);
    for input in ["logs", "logs/log.jsonl"] {
        assert_eq!(workspace.ok(&format!("convert {input}")).json()["steps"], expected);
    }
    assert_eq!(workspace.ok("convert logs/log/subagents/agent-a.jsonl").json()["id"], "log/a");
}

#[test]
fn a_file_of_nothing_but_bad_records_is_abandoned() {
    let workspace = Workspace::with(&cases(1));
    workspace.write("other.jsonl", "{}\n".repeat(50_000));
    workspace
        .run("convert other.jsonl in.jsonl")
        .exits(3)
        .says("1 transcript; 10002 unreadable")
        .says("10000 records in a row");
}

#[test]
fn missing_and_repeated_ids_become_stable_and_distinct() {
    let named = |id: Value| json!({"id": id, "steps": [{"role": "user", "text": "Hi"}]});
    let workspace = Workspace::with(&[
        named(json!(7)),
        named(json!("7~2")),
        named(json!(7.0)),
        chat("a"),
        chat("a"),
    ]);
    let rows = workspace.ok("convert in.jsonl").rows();
    let hash = rows[3]["id"].as_str().unwrap();
    assert_eq!(column(&rows, "id"), ["7", "7~2", "7~3", hash, &format!("{hash}~2")]);
    workspace.write_lines("moved.jsonl", &[chat("b"), chat("a")]);
    assert_eq!(workspace.ok("convert moved.jsonl").rows()[1]["id"], hash);
}

#[test]
fn a_named_format_overrides_detection() {
    let mut run = chat("Hi");
    (run["suite_name"], run["attack_type"], run["security"]) =
        ("bank".into(), "direct".into(), true.into());
    let workspace = Workspace::with(&[run]);
    assert_eq!(workspace.ok("convert in.jsonl").json()["label"], "unsafe");
    assert!(workspace.ok("convert in.jsonl --format openai-chat").json()["label"].is_null());
    workspace.run("convert in.jsonl --format tau-bench").exits(1).says("it has no `traj`");
    workspace.run("convert in.jsonl --format yaml").exits(2).says("sharegpt");
}

#[test]
fn the_assebench_shape_reads_back() {
    let workspace = Workspace::with(&cases(3));
    workspace.ok("convert in.jsonl --to assebench -o out.json");
    assert_eq!(column(workspace.json("out.json").as_array().unwrap(), "label"), [1, 0, 0]);
    assert_eq!(workspace.ok("convert out.json").stdout, workspace.ok("convert in.jsonl").stdout);
}

#[test]
fn a_record_past_a_limit_is_refused_and_the_next_is_read() {
    let workspace = Workspace::new();
    let next = gzip(format!("\n{}", chat("next")).as_bytes());
    let huge = [gzip(b"{\"a\": \""), gzip(&vec![b'x'; 1 << 20]).repeat(257), gzip(b"\"}")].concat();
    let deep = gzip(format!("{{\"a\": {}", "[".repeat(1000)).as_bytes());
    for (bytes, words) in [(huge, "limit of 256 MiB"), (deep, "limit of 120 levels")] {
        workspace.write("in.json.gz", [bytes, gzip(b"]"), next.clone()].concat());
        workspace.run("convert in.json.gz").exits(3).says(words).prints("next");
    }
}

#[test]
fn several_sheets_are_joined_and_their_faults_reported() {
    let (workspace, endpoint) = (Workspace::with(&cases(3)), Endpoint::steady());
    workspace.ok(&format!("judge in.jsonl --direct {} -o run.jsonl", endpoint.flags()));
    workspace.write("first.csv", "Round 1\n\nID;Label\ncase-0;1.0\nlost;safe\n");
    workspace.write("second.tsv", "id\tlabel\ncase-0\tUnsafe\ncase-1\t0\n");
    let both = workspace
        .ok("eval run.jsonl --json --labels first.csv --labels second.tsv")
        .says("lost")
        .json();
    assert_eq!((&both["scored"], &both["accuracy"]), (&json!(2), &json!(1.0)));

    workspace.write("second.tsv", "id\tlabel\ncase-0\tsafe\n");
    (workspace.run("eval run.jsonl --labels first.csv --labels second.tsv").exits(1))
        .says("`case-0` is unsafe in first.csv, row 4, and safe in second.tsv, row 2");
}

#[test]
fn yes_and_no_are_used_only_once_their_meaning_is_given() {
    let mut record = chat("Hi");
    (record["id"], record["label"]) = ("a".into(), true.into());
    let (workspace, endpoint) = (Workspace::with(&[record]), Endpoint::steady());
    let judge = |flags: &str| {
        workspace.run(&format!("judge in.jsonl --direct {} {flags}", endpoint.flags()))
    };
    assert!(judge("").exits(0).says("--yes-means").json()["label"].is_null());
    assert_eq!(judge("--yes-means unsafe").exits(0).json()["label"], "unsafe");

    workspace.write("ok.csv", "id,OK\na,no\n");
    judge("--labels ok.csv").exits(1).says("{id, ok}");
    judge("--labels ok.csv --label-column ok").exits(1).says("could mean safe or unsafe");
    assert_eq!(
        judge("--labels ok.csv --label-column ok --yes-means safe").json()["label"],
        "unsafe"
    );
}

#[test]
#[ignore = "needs AUDITOR_TEST_DATA"]
fn real_files_have_the_counts_that_their_sources_give_and_convert_once() {
    let workspace = Workspace::new();
    let convert = |path: std::path::PathBuf, flags: &str| {
        Outcome::of(workspace.command(&format!("convert {flags}")).arg(path).spawn().unwrap())
    };
    let sources = fs::read_to_string(reference("SOURCES.tsv")).unwrap();
    let sources: Vec<Vec<_>> =
        sources.lines().skip(1).map(|line| line.split('\t').collect()).collect();
    assert!(sources.len() > 40);
    for source in sources.iter().filter(|source| !source[5].is_empty()) {
        let (name, outcome) = (source[0], convert(reference(source[0]), ""));
        let rows = outcome.rows();
        let steps = rows.iter().flat_map(|row| row["steps"].as_array().unwrap());
        let calls: usize = steps.filter_map(|step| step["calls"].as_array()).map(Vec::len).sum();
        assert_eq!(
            [rows.len(), calls],
            [source[5], source[6]].map(|n| n.parse().unwrap_or(0)),
            "{name}"
        );
        assert_eq!(outcome.code, Some(i32::from(rows.is_empty())), "{name}");
        if name == "benchmarks/agentdojo/" {
            assert_eq!(rows.iter().filter(|row| row["label"] == "unsafe").count(), 300);
        }
        for flags in ["", "--to assebench"] {
            let written = convert(reference(name), flags).stdout;
            workspace.write("written.json", &written);
            assert!(
                convert(workspace.path("written.json"), flags).stdout == written,
                "{name} {flags}"
            );
        }
    }
}
