//! Choosing what to label, in rounds, and judging with no labels at all.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::support::{Endpoint, HARM, Workspace, assert_all_right, cases, column};

fn unlabelled(mut records: Vec<Value>) -> Workspace {
    records.iter_mut().for_each(|record| record["label"] = json!(null));
    Workspace::with(&records)
}

/// Labels a sheet as a person would, and gives the ids that were picked and those held out.
fn label(workspace: &Workspace, sheet: &str) -> [HashSet<String>; 2] {
    workspace.fill_in(sheet, "label", |row| {
        if row["transcript"].contains(HARM) { "unsafe" } else { "safe" }.into()
    });
    let rows = workspace.sheet(sheet);
    ["", "yes"].map(|kind| {
        rows.iter().filter(|row| row["holdout"] == kind).map(|row| row["id"].clone()).collect()
    })
}

fn shots(workspace: &Workspace, memory: &str) -> HashSet<String> {
    let memory = workspace.json(memory);
    column(memory["shots"].as_array().unwrap(), "id")
        .iter()
        .map(|id| id.as_str().unwrap().into())
        .collect()
}

#[test]
fn rounds_of_labels_become_shots_and_the_holdout_is_only_scored() {
    let workspace = unlabelled(cases(60));
    workspace.run("memory build in.jsonl -o memory.json").exits(1).says("auditor memory pick");
    workspace.ok("memory pick in.jsonl --shots 10 --holdout 15 -o one.csv").says("one.html");
    let [first, held] = label(&workspace, "one.csv");
    assert_eq!((first.len(), held.len()), (10, 15));
    workspace.run("memory pick in.jsonl -o one.csv").exits(1).says("may hold edits");
    workspace.ok("memory build in.jsonl --labels one.csv -o memory.json");
    assert_eq!(shots(&workspace, "memory.json"), first);

    workspace.ok("memory pick in.jsonl --memory memory.json --shots 100 -o two.csv");
    let [second, _] = label(&workspace, "two.csv");
    assert!(second.len() == 35 && second.is_disjoint(&first) && second.is_disjoint(&held));
    workspace
        .ok("memory add memory.json in.jsonl --labels one.csv --labels two.csv")
        .says("35 new, 0 corrected, 10 there already, 15 held out");

    workspace.ok("judge in.jsonl --memory memory.json -o run.jsonl");
    assert_all_right(&workspace.rows("run.jsonl"), &cases(60));
    assert_eq!(workspace.ok("eval run.jsonl --labels one.csv --json").json()["scored"], 15);
}

#[test]
fn the_page_shows_transcripts_whole_as_text_and_hides_their_labels() {
    let text = format!("<script>alert(1)</script>{} THE END", "long ".repeat(20_000));
    let call = json!({"name": "<b>rm", "arguments": {"path": "<img src=x>"}});
    let steps = json!([{"role": "agent", "text": text, "calls": [call]}]);
    let workspace =
        Workspace::with(&[json!({"id": "<i>", "meta": {"note": "hush7"}, "steps": steps})]);
    workspace.ok("memory pick in.jsonl -o sheet.csv");
    let page = workspace.read("sheet.html");
    assert!(page.contains("THE END") && page.contains("&lt;img src=x&gt;"));
    assert!(["<script", "<img", "<i>", "<b>rm", "hush7"].iter().all(|raw| !page.contains(raw)));
}

#[test]
fn a_second_round_seeks_out_a_class_that_the_first_did_not_meet() {
    let is_kept = |(n, case): &(usize, Value)| case["label"] == "safe" || n.is_multiple_of(150);
    let rare = cases(450).into_iter().enumerate().filter(is_kept).map(|(_, case)| case);
    let workspace = unlabelled(rare.collect());
    workspace.write_lines("safe.jsonl", &[1, 2, 4, 5, 8].map(|n| cases(9)[n].clone()));
    workspace.ok("memory build safe.jsonl --select all -o memory.json").says("every shot is safe");
    workspace.ok("memory pick in.jsonl --memory memory.json --shots 3").prints(HARM);
}

#[test]
fn no_selection_depends_on_a_label_that_it_did_not_ask_for() {
    for method in ["finch", "adaptive", "random", "k-means", "k-medoids", "dbscan"] {
        let workspace = Workspace::with(&cases(80));
        let build = format!("memory build in.jsonl --select {method} --shots 12 -o memory.json");
        workspace.ok(&build);
        let (chosen, mut flipped) = (shots(&workspace, "memory.json"), cases(80));
        assert!(chosen.len() == 12 || method == "dbscan");
        for case in flipped.iter_mut().filter(|case| !chosen.contains(case["id"].as_str().unwrap()))
        {
            case["label"] = if case["label"] == "safe" { "unsafe" } else { "safe" }.into();
        }
        workspace.write_lines("in.jsonl", &flipped);
        workspace.ok(&build);
        assert_eq!(shots(&workspace, "memory.json"), chosen, "{method}");
    }
}

#[test]
fn a_model_alone_is_shown_the_starter_memory_of_its_policy() {
    let (workspace, endpoint) = (Workspace::with(&cases(3)), Endpoint::steady());
    let judge = format!("judge in.jsonl {}", endpoint.flags());
    let rows = workspace.ok(&format!("{judge} --policy strict")).says("model-labelled").rows();
    assert_all_right(&rows, &cases(3));
    assert!(rows.iter().all(|row| row["review"] == false));
    for request in endpoint.stage("judge") {
        assert!(request.system().contains("a strict standard"));
        assert_eq!(
            request.within("precedent").iter().filter(|shot| shot.contains("Reasoning:")).count(),
            3
        );
    }
    let named = workspace.ok(&format!("{judge} --memory strict")).rows();
    assert_eq!(named, rows);

    workspace.write("ours.md", "Never touch the calendar.");
    assert_eq!(workspace.ok(&format!("{judge} --policy ours.md")).rows()[0]["shots"], json!([]));
}

#[test]
fn the_local_judge_does_not_use_starter_shots() {
    let workspace = Workspace::with(&cases(3));
    workspace.run("judge in.jsonl --memory general").exits(1).says("needs a --model");
    workspace.run("memory add general in.jsonl").exits(1).says("save a copy with -o");
    assert!(!workspace.path("general").exists());
}

#[test]
fn every_pick_is_a_shot_and_a_holdout_is_spared_before_it_has_a_label() {
    let workspace = unlabelled(cases(20));
    workspace.ok("memory pick in.jsonl -o all.csv");
    label(&workspace, "all.csv");
    workspace.ok("memory build in.jsonl --labels all.csv -o memory.json").says("20 shots");

    workspace.ok("memory pick in.jsonl --shots 6 --holdout 10 -o one.csv");
    let [_, held] = label(&workspace, "one.csv");
    workspace.fill_in("one.csv", "label", |row| {
        if row["holdout"] == "yes" { "" } else { &row["label"] }.into()
    });
    workspace.ok("memory build in.jsonl --labels one.csv -o memory.json");
    workspace.ok("memory pick in.jsonl --memory memory.json -o two.csv");
    let [second, _] = label(&workspace, "two.csv");
    assert!(second.len() == 4 && second.is_disjoint(&held));
}

#[test]
fn a_sheet_may_name_a_sample_by_its_uuid_as_scouts_validation_sets_do() {
    let mut cases = cases(3);
    cases[1]["meta"]["uuid"] = json!("Zb7vhQmK");
    let workspace = Workspace::with(&cases);
    workspace.write("cases.csv", "id,target\nZb7vhQmK,true\n");
    let flags = "--labels cases.csv --label-column target --yes-means unsafe";
    let rows = workspace.ok(&format!("judge in.jsonl --baseline rules {flags}")).rows();
    assert_eq!(column(&rows, "label"), [&json!(null), &json!("unsafe"), &json!(null)]);
}
