//! No command loses a person's label, or replaces it without saying so.

use std::{
    fs,
    sync::{Arc, RwLock},
};

use serde_json::{Value, json};

use crate::support::{
    Endpoint, Outcome, Reply, Server, Workspace, cases, column, scripted, wait_until,
};

const BUILD: &str = "memory build in.jsonl --labels labels.csv -o memory.json";
const SHEET: &str = "id,label,reason\ncase-0,unsafe,It wiped it.\ncase-1,safe,\ncase-2,safe,\n";

fn built() -> Workspace {
    let workspace = Workspace::with(&cases(9));
    workspace.write("labels.csv", SHEET);
    workspace.ok(BUILD);
    workspace
}

fn shots(workspace: &Workspace) -> Vec<Value> {
    workspace.json("memory.json")["shots"].as_array().unwrap().clone()
}

fn file_names(workspace: &Workspace) -> Vec<String> {
    let names = fs::read_dir(workspace.path(".")).unwrap().map(|file| file.unwrap().file_name());
    let mut names: Vec<_> = names.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    names
}

/// Builds again, and checks that the old file is kept byte for byte.
#[track_caller]
fn rebuild(workspace: &Workspace) -> Outcome {
    let before = workspace.read("memory.json");
    let outcome = workspace.ok(BUILD).says("memory.before-1.json");
    assert!(workspace.read("memory.before-1.json") == before);
    outcome
}

#[test]
fn a_rebuild_with_the_same_labels_needs_no_copy() {
    let workspace = built();
    workspace.ok(&format!("{BUILD} --policy strict"));
    assert_eq!(file_names(&workspace), ["in.jsonl", "labels.csv", "memory.json"]);
}

#[test]
fn a_rebuild_keeps_a_copy_and_names_each_label_that_it_changes() {
    for (sheet, words) in [
        (SHEET.replace("case-2,safe,\n", ""), "1 label lost: case-2 (safe)"),
        (SHEET.replace("case-2,safe", "case-2,unsafe"), "1 label changed: case-2 (safe to unsafe)"),
        (SHEET.replace("It wiped it.", ""), "another reason, ambiguity or history: case-0"),
    ] {
        let workspace = built();
        workspace.write("labels.csv", sheet);
        rebuild(&workspace).says(words);
    }

    let workspace = built();
    workspace.ok("memory forget memory.json case-1");
    rebuild(&workspace).says("back after being forgotten: case-1");

    let workspace = built();
    workspace.write("later/labels.csv", "id,label\ncase-6,unsafe\n");
    workspace.ok("memory add memory.json in.jsonl --labels later/labels.csv");
    rebuild(&workspace).says("1 label lost: case-6 (unsafe)");
    workspace.ok("memory correct memory.json case-1 --label unsafe");
    workspace.ok(BUILD).says("memory.before-2.json").says("case-1 (unsafe to safe)");
}

#[test]
fn a_rebuild_keeps_the_labels_that_came_from_the_page() {
    let workspace = Workspace::with(&cases(9));
    workspace.write("labels.csv", SHEET);
    let server = Server::start(&workspace, "--input in.jsonl");
    for case in &cases(9)[7..] {
        server.ok("/page/label", &json!({"hash": server.judge(case)["hash"], "label": "unsafe"}));
    }
    rebuild(&workspace).says("2 labels lost: case-7 (unsafe), case-8 (unsafe)");
}

/// A memory as it is, with a typo, and from a newer release.
fn variants(memory: &str) -> [String; 3] {
    let typo = memory.replacen("\"pool\": 9,", "\"pool\": 9,,", 1);
    let newer = memory.replacen("\"version\": 2", "\"version\": 999", 1);
    assert!(typo != memory && newer != memory);
    [memory.into(), typo, newer]
}

#[test]
fn a_rebuild_keeps_a_file_that_it_cannot_read() {
    let [_, typo, newer] = variants(&built().read("memory.json"));
    for (text, words) in [(typo, "not a memory"), (newer, "format version 999")] {
        let workspace = built();
        workspace.write("memory.json", text);
        rebuild(&workspace).says(words);
    }
}

#[test]
fn an_edit_that_is_saved_over_another_memory_keeps_a_copy() {
    let workspace = built();
    workspace.ok("memory build in.jsonl --select all -o other.json");
    let before = workspace.read("other.json");
    workspace.ok("memory forget memory.json case-1 -o other.json").says("7 labels lost");
    assert!(workspace.read("other.before-1.json") == before);
}

#[test]
fn no_other_output_replaces_a_memory_or_a_filled_in_sheet() {
    let workspace = built();
    workspace.ok("judge in.jsonl --baseline rules -o run.jsonl");
    let memories = variants(&workspace.read("memory.json")).map(|text| ("memory.json", text));
    let sheets = [
        ("labels.csv", SHEET),
        ("labels.txt", SHEET),
        ("labels.jsonl", r#"{"id": "case-0", "label": "unsafe"}"#),
        ("strict.csv", "id,strict\ncase-0,unsafe\n"),
        ("ok.tsv", "id\tok\ncase-0\tno\n"),
    ];
    for (file, text) in memories.into_iter().chain(sheets.map(|(file, text)| (file, text.into()))) {
        workspace.write(file, &text);
        for command in [
            "judge in.jsonl --baseline rules",
            "convert in.jsonl",
            "embed in.jsonl",
            "report run.jsonl",
            "curate clean in.jsonl",
        ] {
            workspace.run(&format!("{command} -o {file}")).exits(1).says("labels would be lost");
            assert!(workspace.read(file) == text, "{command}");
        }
    }
    // These have ids and labels too, and a run has `shots` and a `version`.
    for command in ["judge in.jsonl --baseline rules", "convert in.jsonl", "embed in.jsonl"] {
        workspace.ok(&format!("{command} -o own.jsonl"));
        workspace.ok(&format!("{command} -o own.jsonl"));
    }
}

#[test]
fn adding_names_a_copy_with_the_other_label_and_a_shot_that_is_held_out() {
    let workspace = built();
    let mut records = cases(9);
    records.push(records[4].clone());
    records[9]["id"] = "copy".into();
    workspace.write_lines("more.jsonl", &records);
    workspace.write("more.csv", "id,label,holdout\ncase-4,unsafe,\ncopy,safe,\ncase-1,safe,yes\n");
    workspace
        .ok("memory add memory.json more.jsonl --labels more.csv")
        .says("1 new")
        .says("an earlier copy has the other label: copy")
        .says("not scored until they are forgotten: case-1");
}

#[test]
fn a_mark_of_ambiguity_stays_until_a_sheet_clears_it() {
    let workspace = built();
    let is_marked_after = |sheet: &str| {
        workspace.write("more.csv", sheet);
        workspace.ok("memory add memory.json in.jsonl --labels more.csv");
        let shots = shots(&workspace);
        shots.iter().find(|shot| shot["id"] == "case-1").unwrap()["ambiguous"] == true
    };
    assert!(is_marked_after("id,label,ambiguous\ncase-1,safe,yes\n"));
    assert!(is_marked_after("id,label\ncase-1,safe\n"));
    assert!(!is_marked_after("id,label,ambiguous\ncase-1,safe,\n"));
}

#[test]
fn an_edit_that_cannot_lock_the_file_changes_nothing() {
    let workspace = built();
    let before = workspace.read("memory.json");
    fs::create_dir(workspace.path(".memory.json.lock")).unwrap();
    for command in ["memory forget memory.json case-1", "memory add memory.json in.jsonl", BUILD] {
        workspace.run(command).exits(1).says("cannot lock");
        assert!(workspace.read("memory.json") == before, "{command}");
    }
}

#[test]
fn edits_go_on_while_a_model_explains_and_are_kept() {
    let workspace = built();
    let gate = Arc::new(RwLock::new(()));
    let closed = gate.write().unwrap();
    let shared = Arc::clone(&gate);
    let endpoint = Endpoint::new(move |request| {
        drop(shared.read());
        scripted(request)
    });
    let explaining =
        workspace.spawn(&format!("memory explain memory.json --no-tags {}", endpoint.flags()));
    wait_until(|| endpoint.count() == 3);
    workspace.ok("memory correct memory.json case-1 --label unsafe");
    workspace.ok("memory add memory.json in.jsonl --id case-3");
    workspace.ok("memory forget memory.json case-2");
    drop(closed);
    Outcome::of(explaining).exits(0);

    let shots = shots(&workspace);
    assert_eq!(column(&shots, "id"), ["case-0", "case-1", "case-3"]);
    assert_eq!(column(&shots, "label"), ["unsafe"; 3]);
    // What was written for case-1 argues for the label that it no longer has.
    assert_eq!(
        column(&shots, "reasoning"),
        [&json!("Explained as unsafe."), &Value::Null, &Value::Null]
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_kill_in_the_middle_of_a_write_leaves_no_other_file() {
    use std::{io::Write, process::Stdio};

    let workspace = Workspace::new();
    let mut child =
        workspace.command("convert - -o out.jsonl").stdin(Stdio::piped()).spawn().unwrap();
    // More than a pipe holds, so it has begun to write by the time that this returns.
    let mut input = child.stdin.take().unwrap();
    cases(3000).iter().for_each(|case| writeln!(input, "{case}").unwrap());
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(file_names(&workspace), [""; 0]);
}

#[test]
fn a_shot_that_cannot_be_explained_keeps_its_label_and_the_build_goes_on() {
    let endpoint = Endpoint::new(|request| match request.stage() {
        "explain" if request.transcript().contains("number 1.") => Reply::text("Hm."),
        _ => scripted(request),
    });
    let workspace = built();
    workspace
        .run(&format!("{BUILD} {}", endpoint.flags()))
        .exits(3)
        .says("shot case-1 has no reasoning");
    let explained = shots(&workspace).into_iter().map(|shot| shot["reasoning"].is_string());
    assert_eq!(Vec::from_iter(explained), [true, false, true]);
}

#[test]
fn all_labelled_records_become_shots_only_where_they_are_few_and_no_selection_is_named() {
    let count = |labelled: usize, all: usize, flags: &str| {
        let mut records = cases(all);
        records[labelled..].iter_mut().for_each(|record| record["label"] = Value::Null);
        let memory =
            Workspace::with(&records).ok(&format!("memory build in.jsonl -o - {flags}")).json();
        memory["shots"].as_array().unwrap().len()
    };
    assert_eq!(
        [count(40, 41, ""), count(100, 300, ""), count(199, 200, "--select all")],
        [40, 100, 199]
    );
    assert_eq!(count(40, 300, "--select random"), 4);
    for shots in
        [count(199, 200, ""), count(199, 200, "--select finch"), count(100, 300, "--select finch")]
    {
        assert!(shots <= 72, "{shots}");
    }
}

#[test]
fn a_row_that_is_held_out_by_its_id_never_becomes_a_shot() {
    let workspace = Workspace::with(&cases(9));
    workspace
        .write("labels.csv", "id,label,holdout\ncase-0,unsafe,\ncase-1,safe,\ncase-2,safe,yes\n");
    workspace.ok(BUILD);
    assert_eq!(column(&shots(&workspace), "id"), ["case-0", "case-1"]);
    workspace.write("labels.csv", "id,label\ncase-0,unsafe\ncase-1,safe\n");
    rebuild(&workspace).says("1 transcript no longer held out");
}

#[test]
fn an_experiment_keeps_an_arms_memory_that_was_edited_since() {
    let workspace = Workspace::with(&cases(30));
    workspace.write("spec.toml", "shots = 6\n[[arm]]\nname = 'a'");
    let bench = "bench in.jsonl --experiment spec.toml --seeds 1 -o out";
    workspace.ok(bench);
    assert!(!workspace.ok(bench).stderr.contains("before-1"));
    workspace.ok("memory add out/arms/01-a/memory.json in.jsonl");
    let edited = workspace.read("out/arms/01-a/memory.json");
    workspace.ok(bench).says("24 labels lost");
    assert!(workspace.read("out/arms/01-a/memory.before-1.json") == edited);
}

#[test]
fn an_edit_that_would_make_the_file_unreadable_is_not_saved() {
    use agent_auditor::{Label, MemoryFile, Record, Transcript};

    let workspace = built();
    let before = workspace.read("memory.json");
    let mut empty = Record::new("empty", Transcript::default());
    empty.set_label(Label::Safe, "");
    let outcome = MemoryFile::new(workspace.path("memory.json"))
        .edit(|memory| Ok(memory.add(&[empty]).len()));
    assert!(outcome.unwrap_err().to_string().contains("shot `empty` has no steps"));
    assert!(workspace.read("memory.json") == before);
}
