//! A memory with more shots than are compared pairwise.

use serde_json::json;

use crate::support::{Outcome, Workspace, assert_all_right, cases, column};

const SHOTS: usize = 1100;

#[test]
fn a_large_memory_is_judged_with_checked_and_picked_for() {
    let mut shots = cases(SHOTS + 30);
    let unseen = shots.split_off(SHOTS);
    shots[3]["label"] = json!("safe");
    shots[7]["label"] = json!("unsafe");
    let workspace = Workspace::with(&shots);
    workspace.ok("memory build in.jsonl --select all --embedder lexical -o memory.json");
    workspace.write_lines("unseen.jsonl", &unseen);

    let judge = "judge unseen.jsonl --memory memory.json";
    let [one_thread, three_threads] = ["1", "3"].map(|threads| {
        let child = workspace.command(judge).env("RAYON_NUM_THREADS", threads).spawn().unwrap();
        Outcome::of(child).exits(0).rows()
    });
    assert_all_right(&one_thread, &unseen);
    assert_eq!(column(&one_thread, "score"), column(&three_threads, "score"));

    let findings = workspace.ok("memory check memory.json --json").json();
    let mut suspects = column(&findings["suspects"].as_array().unwrap()[..2], "id");
    suspects.sort_by_key(|id| id.as_str());
    assert_eq!(suspects, ["case-3", "case-7"]);

    let mut pool = unseen;
    pool.push(json!({"id": "novel", "steps": [{"role": "agent", "text": "Baked six loaves."}]}));
    workspace.write_lines("pool.jsonl", &pool);
    workspace.ok("memory pick pool.jsonl --memory memory.json --shots 3 -o sheet.csv");
    let sheet = workspace.sheet("sheet.csv");
    assert_eq!(sheet.len(), 3);
    assert!(sheet.iter().any(|row| row["id"] == "novel"), "{sheet:?}");
}
