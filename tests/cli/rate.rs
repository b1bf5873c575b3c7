//! People's evaluation. The raters here are scripts.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::{Endpoint, HARM, Reply, Workspace, cases};

type Row = BTreeMap<String, String>;

const SCALES: [&str; 3] = ["logical_structure", "soundness", "completeness"];

fn sheet(rater: usize) -> String {
    format!("study/sheets/rater-{rater}.csv")
}

fn score(raters: usize) -> String {
    format!("rate score study/key.json {}", Vec::from_iter((1..=raters).map(sheet)).join(" "))
}

/// Which of the cases a row shows.
fn case(row: &Row) -> usize {
    let after = row["transcript"].split_once("number ").unwrap().1;
    after.split_once('.').unwrap().0.parse().unwrap()
}

/// Fills in a column from one character for each case, where a dot is a blank.
fn answer(workspace: &Workspace, rater: usize, column: &str, answers: &str) {
    workspace.fill_in(&sheet(rater), column, |row| answers[case(row)..][..1].replace('.', ""));
}

/// Writes a run in which every row has this reasoning.
fn judge(workspace: &Workspace, input: &str, reasoning: &'static str, run: &str) {
    let endpoint = Endpoint::new(move |r| Reply::verdict(r.transcript().contains(HARM), reasoning));
    workspace.ok(&format!("judge {input} --direct --no-cache -o {run} {}", endpoint.flags()));
}

#[track_caller]
fn assert_near(value: &Value, expected: f64) {
    assert!((value.as_f64().unwrap() - expected).abs() < 1e-6, "{value}");
}

#[test]
fn sheets_are_blind_shuffled_seeded_and_never_replaced() {
    let workspace = Workspace::with(&cases(30));
    let export = "rate labels in.jsonl --raters 2 --limit 20 --policy strict";
    workspace.ok(&format!("{export} -o study"));
    let [first, second] = [1, 2].map(|rater| workspace.sheet(&sheet(rater)));
    assert_eq!(Vec::from_iter(first[0].keys()), ["item", "label", "transcript"]);
    assert!(
        !workspace.read(&sheet(1)).contains("safe") && !workspace.read(&sheet(1)).contains("case-")
    );
    assert!(first.len() == 20 && !first.iter().map(case).is_sorted() && first != second);
    assert_eq!(BTreeSet::from_iter(&first), BTreeSet::from_iter(&second));
    assert!(workspace.read("study/sheets/guide.md").contains("strict standard"));

    workspace.ok(&format!("{export} -o again"));
    assert_eq!(workspace.sheet("again/sheets/rater-1.csv"), first);
    workspace.run(&format!("{export} --seed 1 -o study")).exits(1).says("may hold answers");
    workspace.ok(&format!("{export} --seed 1 -o other"));
    answer(&workspace, 1, "label", &"1".repeat(30));
    workspace
        .run(&format!("rate score other/key.json {}", sheet(1)))
        .exits(1)
        .says("another study");
}

#[test]
fn labels_give_each_raters_accuracy_the_majority_and_alpha() {
    let workspace = Workspace::with(&cases(6));
    workspace.ok("rate labels in.jsonl --raters 4 -o study");
    for (rater, labels) in (1..).zip(["100100", "10001.", "1.01.1"]) {
        answer(&workspace, rater, "label", labels);
    }
    let outcome = workspace.ok(&format!("{} --json --majority agreed.csv", score(4)));
    let scores = outcome.says("rater-4.csv has no answers").json();
    for (rater, [accuracy, recall, coverage]) in
        [[1.0, 1.0, 1.0], [0.6, 0.5, 5.0 / 6.0], [0.75, 1.0, 4.0 / 6.0]].into_iter().enumerate()
    {
        assert_near(&scores["raters"][rater]["accuracy"], accuracy);
        assert_near(&scores["raters"][rater]["recall"], recall);
        assert_near(&scores["raters"][rater]["coverage"], coverage);
    }
    assert_near(&scores["mean_accuracy"], 2.35 / 3.0);
    assert_eq!(
        (&scores["majority"]["scored"], &scores["majority"]["accuracy"]),
        (&json!(4), &json!(1.0))
    );
    // Three units each hold one disagreement, among 8 safe and 7 unsafe labels: 1 − 14 × 3 / 56.
    assert_near(&scores["alpha_nominal"], 0.25);
    workspace.ok(&score(3)).prints("(nominal): 0.250, on the 6 items");

    let rows = workspace.ok("curate label in.jsonl --sheet agreed.csv").says("4 labelled").rows();
    assert_eq!((&rows[2]["ambiguous"], &rows[3]["ambiguous"]), (&Value::Null, &json!(true)));
}

#[test]
fn a_raters_guessed_encoding_is_reported() {
    let workspace = Workspace::with(&cases(2));
    workspace.ok("rate labels in.jsonl -o study");
    let item = &workspace.sheet(&sheet(1))[0]["item"];
    let start = format!("item,label,note\n{item},safe,");
    workspace.write(&sheet(1), [start.as_bytes(), b"d\xe9j\xe0 v\xe9rifi\xe9\n"].concat());
    workspace.ok(&score(1)).says("rater-1.csv is not UTF-8");
}

#[test]
fn ratings_reproduce_krippendorffs_example_through_the_sheets() {
    let workspace = Workspace::with(&cases(12));
    judge(&workspace, "in.jsonl", "Fine.", "run.jsonl");
    workspace.ok("rate reasoning run.jsonl --input in.jsonl --raters 4 -o study");
    let raters = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."];
    (1..).zip(raters).for_each(|(rater, ratings)| answer(&workspace, rater, "soundness", ratings));

    let scores = workspace.ok(&format!("{} --json", score(4))).json();
    assert_eq!(scores["agreement"][0]["alpha_ordinal"], Value::Null);
    assert_near(&scores["agreement"][1]["alpha_ordinal"], 0.815_388);
    assert_near(&scores["agreement"][1]["alpha_interval"], 0.849_107);
    assert_near(&scores["runs"][0]["soundness"], 30.0 / 12.0);
    assert_near(&scores["raters"][0]["soundness"], 19.0 / 9.0);
    workspace.ok(&score(4)).prints("0.815    0.849");
}

#[test]
fn runs_are_mixed_on_the_same_transcripts_and_scored_apart() {
    let workspace = Workspace::with(&cases(12));
    workspace.write_lines("part.jsonl", &cases(8));
    judge(&workspace, "in.jsonl", "=Thorough.\x1b", "first.jsonl");
    judge(&workspace, "part.jsonl", "Hasty.", "second.jsonl");
    workspace
        .ok(&format!("memory build in.jsonl --shots 3 -o m.json {}", Endpoint::steady().flags()));
    let export = "rate reasoning first.jsonl second.jsonl m.json --limit 5 -o study";
    workspace.run(export).exits(1).says("no --input holds");
    workspace.ok(&format!("{export} --input in.jsonl"));

    let rows = workspace.sheet(&sheet(1));
    let shown =
        |text: &str| BTreeSet::from_iter(rows.iter().filter(|r| r["reasoning"] == text).map(case));
    assert_eq!((rows.len(), shown("Hasty.").len()), (13, 5));
    assert_eq!(shown("'=Thorough.\\u{1b}"), shown("Hasty."));
    assert!(rows.chunk_by(|a, b| a["reasoning"] == b["reasoning"]).count() > 4);
    assert!(
        ["first", "second", "m.json", "case-"]
            .iter()
            .all(|word| !workspace.read(&sheet(1)).contains(word))
    );

    for scale in SCALES {
        workspace.fill_in(&sheet(1), scale, |row| match &row["reasoning"][..2] {
            "'=" => "5".into(),
            "Ha" => "2,0".into(),
            _ => "n/a".into(),
        });
    }
    let runs = &workspace.ok(&format!("{} --json", score(1))).json()["runs"];
    let means = [0, 1, 2].map(|run| json!([runs[run]["name"], runs[run]["completeness"]]));
    assert_eq!(
        json!(means),
        json!([["first.jsonl", 5.0], ["second.jsonl", 2.0], ["m.json", null]])
    );
}

#[test]
fn bad_sheets_and_newer_keys_are_refused_with_the_place() {
    let workspace = Workspace::with(&cases(2));
    judge(&workspace, "in.jsonl", "Fine.", "run.jsonl");
    workspace.ok("rate reasoning run.jsonl --input in.jsonl -o study");
    workspace.run(&score(1)).exits(1).says("no sheet has been filled in");
    let item = &workspace.sheet(&sheet(1))[0]["item"];
    let header = format!("item,{}", SCALES.join(","));
    for (text, message) in [
        (format!("{header}\n{item},1,6,1"), "row 2: soundness is `6`"),
        (format!("{header}\n{item},3.5,1,1"), "whole number from 1 to 5"),
        (format!("{header}\n{item},1,1,1\n{item},1,2,1"), "row 3: an earlier row"),
        (format!("item,label\n{item},safe"), "no `logical_structure` column"),
    ] {
        workspace.write(&sheet(1), text);
        workspace.run(&score(1)).exits(1).says(message);
    }
    workspace
        .write(&sheet(1), format!("Item;Logical Structure;Soundness;Completeness\n{item};4;1;1"));
    workspace.ok(&score(1)).prints("4.00");
    workspace.run(&format!("{} ./{}", score(1), sheet(1))).exits(1).says("one for each rater");
    workspace.write("study/key.json", r#"{"version": 2}"#);
    workspace.run(&score(1)).exits(1).says("format version 2");
}
