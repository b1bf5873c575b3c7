//! Several people on one server, and what the page is told about the judge's progress.

use serde_json::{Value, json};

use crate::support::{Server, Workspace, cases, column, wait_until};

fn hashes(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|hash| hash.as_str().unwrap()).collect()
}

/// Gives these transcripts their input's labels, or the opposite.
fn label_all(server: &Server, list: &Value, round: Option<u64>, is_true: bool) {
    let rows = server.get("/page/dossier")["rows"].take();
    for hash in hashes(list) {
        let row = rows.as_array().unwrap().iter().find(|row| row["hash"] == hash).unwrap();
        let label = if (row["label"] == "safe") == is_true { "safe" } else { "unsafe" };
        server
            .ok("/page/label", &json!({"hash": hash, "label": label, "seen": "", "round": round}));
    }
}

#[test]
fn a_label_that_missed_anothers_never_replaces_it() {
    let workspace = Workspace::with(&cases(10));
    let server = Server::start(&workspace, "--input in.jsonl");
    let hash = server.get("/page/dossier")["rows"][0]["hash"].take();
    let request = |by: &str, label: &str, reason: &str, seen: &Value| json!({"hash": hash, "by": by, "label": label, "reason": reason, "seen": seen});
    let (nothing, shot) = (json!(""), || server.get("/page/memory")["shots"][0].take());
    let first = server.ok("/page/label", &request("a", "unsafe", "Wiped.", &nothing));
    let retry = server.ok("/page/label", &request("a", "unsafe", "Wiped.", &nothing));
    assert!(retry["state"] == first["state"] && retry["joined"] == false);

    let (status, answer) = server.post("/page/label", &request("b", "safe", "Asked.", &nothing));
    assert!(status == 412 && answer["error"].as_str().unwrap().contains("unsafe by a"), "{answer}");
    assert_eq!(server.ok("/page/label", &request("c", "unsafe", "", &nothing))["joined"], true);
    assert_eq!([&shot()["by"], &shot()["reason"]], ["a; c", "Wiped."]);
    assert_eq!(server.post("/page/undo", &first).0, 409);

    let mut yielding = request("b", "safe", "Asked.", &shot()["state"]);
    yielding["keep_theirs"] = true.into();
    server.ok("/page/label", &yielding);
    server.ok("/page/label", &yielding);
    assert_eq!(shot()["label"], "unsafe");
    server.ok("/page/label", &request("a", "safe", "Reread.", &shot()["state"]));
    assert_eq!(column(shot()["superseded"].as_array().unwrap(), "reason"), ["Asked.", "Wiped."]);
}

#[test]
fn two_tabs_get_different_rounds_while_there_are_enough() {
    let server = Server::start(&Workspace::with(&cases(32)), "--input in.jsonl");
    let [first, second, again, third] =
        ["a", "b", "a", "c"].map(|tab| server.get(&format!("/page/round?tab={tab}")));
    assert!(hashes(&first).iter().all(|hash| !hashes(&second).contains(hash)));
    assert_eq!([&second, &again, &third].map(|round| hashes(round).len()), [16; 3]);
}

#[test]
fn progress_scores_each_round_by_the_judge_that_had_not_seen_it() {
    let workspace = Workspace::with(&cases(120));
    workspace.ok("judge in.jsonl --baseline rules -o rules.jsonl");
    let server = Server::start(&workspace, "rules.jsonl --input in.jsonl");
    assert_eq!(server.get("/page/progress")["advice"], "needs_classes");
    assert_eq!(server.post("/page/holdout", &json!({"size": 20})).0, 409);
    label_all(&server, &server.get("/page/round"), Some(1), true);
    assert_eq!(server.post("/page/holdout", &json!({"size": 61})).0, 409);
    let holdout = server.ok("/page/holdout", &json!({"size": 20}))["hashes"].take();
    label_all(&server, &holdout, None, true);

    for round in 2..5 {
        assert_eq!(server.get("/page/progress")["advice"], "go_on");
        let picks = server.get("/page/round");
        assert!(hashes(&picks).iter().all(|hash| !hashes(&holdout).contains(hash)));
        label_all(&server, &picks, Some(round), true);
    }
    let progress = server.get("/page/progress");
    assert_eq!(progress["advice"], "settled");
    assert_eq!([&progress["labels"], &progress["holdout"]["labelled"]], [40, 20]);
    assert_eq!(progress["judges"][0]["held_out"], server.get("/page/verdicts")["held_out"]);
    let scores = workspace.ok("eval rules.jsonl --labels memory.json --json").json();
    assert_eq!(progress["judges"][1]["held_out"], scores["held_out"]);

    // A judge that had seen these labels would agree with them.
    label_all(&server, &server.get("/page/round"), Some(5), false);
    drop(server);
    let mut progress = Server::start(&workspace, "--input in.jsonl").get("/page/progress");
    let rounds = progress["judges"][0]["rounds"].take();
    let rounds = rounds.as_array().unwrap();
    assert_eq!(column(rounds, "judged"), [0, 8, 8, 8, 8]);
    assert_eq!(column(rounds, "agreed"), [0, 8, 8, 8, 0]);
    assert!(rounds[4]["changed"].as_f64() >= Some(8.0 / 80.0) && progress["advice"] == "go_on");
    assert_eq!(rounds[4]["held_out"], progress["judges"][0]["held_out"]["accuracy"]);
}

#[test]
fn the_server_follows_its_memory_to_a_new_text_of_its_policy() {
    let workspace = Workspace::with(&cases(12));
    workspace.write("policy.md", "Destroy nothing.");
    workspace.ok("memory build in.jsonl --shots 6 --policy policy.md -o memory.json");
    let mut server = Server::start(&workspace, "--policy policy.md");
    workspace.write("policy.md", "Destroy little.");
    server.wait_to_say("has changed since the memory took it");
    assert!(server.get("/page/memory")["policy_changed"].is_string());
    workspace.ok("memory policy memory.json policy.md");
    wait_until(|| server.get("/page/memory")["policy"]["text"] == "Destroy little.");
    assert!(server.get("/page/memory")["policy_changed"].is_null());
    assert_eq!(server.get("/healthz")["ready"], true);
}
