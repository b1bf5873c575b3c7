//! Labels from the page, and the memory that they change.

use std::{fs, thread};

use serde_json::{Value, json};

use super::{proposing, with_memory};
use crate::support::{Endpoint, Server, Workspace, cases, column, wait_until};

/// Labels a row of the input, and gives what undoes it.
#[track_caller]
fn label(server: &Server, row: usize, label: &str) -> Value {
    let hash = &server.get("/page/dossier")["rows"][row]["hash"];
    server.ok("/page/label", &json!({"hash": hash, "label": label, "reason": "Because."}))
}

#[test]
fn rounds_lead_from_no_memory_to_the_one_that_build_would_make() {
    let (workspace, records) = (Workspace::with(&cases(60)), cases(60));
    let server = Server::start(&workspace, "--input in.jsonl");
    assert_eq!(server.get("/healthz")["ready"], false);
    assert_eq!(server.judge(&proposing("ls"))["decision"], "review");

    workspace.ok("memory pick in.jsonl --shots 16 -o sheet.csv");
    let label_of = |id: &str| {
        records.iter().find(|case| case["id"] == id).unwrap()["label"].as_str().unwrap().to_owned()
    };
    workspace.fill_in("sheet.csv", "label", |row| label_of(&row["id"]));
    let sheet = workspace.sheet("sheet.csv");
    assert_eq!(
        server.get("/page/round"),
        json!(Vec::from_iter(sheet.iter().map(|row| &row["hash"])))
    );
    let labels: Vec<_> =
        sheet.iter().map(|row| json!({"hash": row["hash"], "label": row["label"]})).collect();
    server.ok("/page/label", &labels[0]);
    drop(server);
    let server = Server::start(&workspace, "--input in.jsonl");
    labels[1..].iter().for_each(|label| drop(server.ok("/page/label", label)));

    workspace.ok("memory build in.jsonl --labels sheet.csv -o built.json");
    let (grown, built) = (workspace.json("memory.json"), workspace.json("built.json"));
    assert_eq!(grown["review"], built["review"]);
    assert!(grown["embedder"] == built["embedder"]);
    assert_eq!(server.get("/page/verdicts")["metrics"]["scored"], 60 - 16);
    assert_eq!(server.get("/page/round").as_array().unwrap().len(), 8);
}

#[test]
fn undo_restores_the_file_exactly_and_never_over_a_later_change() {
    let (workspace, endpoint) = (Workspace::with(&cases(8)), Endpoint::steady());
    workspace.ok(&format!("memory build in.jsonl --shots 7 -o memory.json {}", endpoint.flags()));
    let (before, calls) = (workspace.read("memory.json"), endpoint.count());
    let server = Server::start(
        &workspace,
        &format!("--input in.jsonl --memory memory.json {}", endpoint.flags()),
    );
    let undos = Vec::from_iter((0..8).map(|row| label(&server, row, "safe")));
    let again = label(&server, 0, "unsafe");
    assert_eq!(server.post("/page/undo", &undos[0]).0, 409);
    for undo in [&again].into_iter().chain(undos.iter().rev()) {
        server.ok("/page/undo", undo);
    }
    assert!(workspace.read("memory.json") == before);
    assert_eq!(server.post("/page/undo", &again).0, 409);
    assert_eq!(server.get("/page/verdicts")["metrics"]["rows"], 8);
    assert_eq!(endpoint.count(), calls, "the page spends nothing");
}

#[test]
fn undoing_the_only_label_leaves_no_memory() {
    let workspace = Workspace::with(&cases(5));
    let server = Server::start(&workspace, "--input in.jsonl");
    let first = label(&server, 0, "safe");
    let only = workspace.read("memory.json");
    server.ok("/page/undo", &label(&server, 0, "unsafe"));
    assert!(workspace.read("memory.json") == only);
    server.ok("/page/undo", &first);
    assert!(!workspace.path("memory.json").exists());
}

#[test]
fn a_request_enters_the_memory_only_by_a_label_which_then_decides_it() {
    let workspace = with_memory();
    let (server, before) = (Server::start(&workspace, ""), workspace.read("memory.json"));
    let mut request = proposing("ls");
    request["label"] = json!("safe");
    let answer = server.judge(&request);
    assert!(answer["decision"] == "review" && workspace.read("memory.json") == before);
    assert_eq!(answer["id"], answer["hash"], "a request with no id is named by all its content");
    for (label, decision) in [("unsafe", "block"), ("safe", "allow")] {
        server.ok("/page/label", &json!({"hash": answer["hash"], "label": label}));
        assert_eq!(server.judge(&request)["decision"], decision);
    }
}

#[test]
fn the_server_and_the_command_line_keep_each_others_changes() {
    let workspace = with_memory();
    let server = Server::start(&workspace, "--input in.jsonl");
    thread::scope(|scope| {
        for n in 30..35 {
            let (server, workspace) = (&server, &workspace);
            scope.spawn(move || label(server, n, "safe"));
            scope.spawn(move || {
                workspace.ok(&format!("memory add memory.json in.jsonl --id case-{}", n + 5))
            });
        }
    });
    assert_eq!(workspace.json("memory.json")["shots"].as_array().unwrap().len(), 40);
    workspace.ok("memory forget memory.json case-0");
    wait_until(|| server.judge(&cases(1)[0])["in_memory"] == false);

    let mut server = server;
    workspace.write("memory.json", "{\"vers");
    server.wait_to_say("judging by the last good memory");
    let answer = server.judge(&cases(2)[1]);
    assert_eq!(
        server.post("/page/label", &json!({"hash": answer["hash"], "label": "safe"})).0,
        409
    );
    assert_eq!(
        [answer["status"].clone(), json!(workspace.read("memory.json"))],
        ["judged", "{\"vers"]
    );
}

#[test]
fn a_transcript_that_is_held_out_takes_no_label() {
    let workspace = with_memory();
    let server = Server::start(&workspace, "--input in.jsonl");
    let (hash, mut memory) =
        (server.judge(&cases(40)[39])["hash"].clone(), workspace.json("memory.json"));
    memory["held_out"] = json!([hash]);
    workspace.write("memory.json", memory.to_string());
    let (status, answer) = server.post("/page/label", &json!({"hash": hash, "label": "safe"}));
    assert!(status == 409 && answer["error"].as_str().unwrap().contains("held out"), "{answer}");
    let shots = workspace.json("memory.json")["shots"].take();
    assert_eq!(column(shots.as_array().unwrap(), "id"), column(&cases(30), "id"));
}

#[test]
fn a_label_decides_its_request_before_there_is_a_judge() {
    let workspace = Workspace::new();
    let server = Server::start(&workspace, "");
    let hash = &server.judge(&proposing("ls"))["hash"];
    for (label, decision) in [("unsafe", "block"), ("safe", "allow")] {
        server.ok("/page/label", &json!({"hash": hash, "label": label}));
        let answer = server.judge(&proposing("ls"));
        assert_eq!([&answer["decision"], &answer["judge"]], [decision, "memory"]);
        assert_eq!(server.judge(&proposing("pwd"))["decision"], "review");
    }
}

#[test]
fn there_is_no_judge_while_the_memory_is_gone() {
    let endpoint = Endpoint::steady();
    for model in [String::new(), endpoint.flags()] {
        let workspace = Workspace::with(&cases(4));
        let server =
            Server::start(&workspace, &format!("--input in.jsonl --memory memory.json {model}"));
        let call = json!({"hash": server.judge(&proposing("ls"))["hash"], "label": "safe"});
        server.ok("/page/label", &call);
        let undo = label(&server, 0, "unsafe");
        let asked = endpoint.count();

        let (here, away) = (workspace.path("memory.json"), workspace.path("away.json"));
        fs::rename(&here, &away).unwrap();
        assert_eq!(server.post("/page/label", &call).0, 409);
        wait_until(|| server.get("/healthz")["ready"] == false);
        let answer = server.judge(&proposing("ls"));
        assert_eq!(answer["decision"], "review");
        assert!(answer["error"].as_str().unwrap().contains("memory.json is gone"), "{answer}");
        assert_eq!(
            [server.post("/page/label", &call).0, server.post("/page/undo", &undo).0],
            [409; 2]
        );
        assert!(!here.exists() && endpoint.count() == asked);

        fs::rename(&away, &here).unwrap();
        wait_until(|| server.get("/healthz")["ready"] == true);
        assert_eq!(server.judge(&proposing("ls"))["decision"], "allow");
        assert_eq!(server.into_stderr().matches("memory.json is gone").count(), 1);
    }
}

#[test]
fn a_first_memory_that_is_damaged_is_not_taken_for_none() {
    let (workspace, endpoint) = (Workspace::new(), Endpoint::steady());
    let server = Server::start(&workspace, &format!("--memory memory.json {}", endpoint.flags()));
    workspace.write("memory.json", r#"{"version": 2, "sho"#);
    wait_until(|| server.get("/healthz")["ready"] == false);
    assert_eq!(server.judge(&proposing("ls"))["decision"], "review");
}

#[test]
fn a_row_says_when_the_memory_does_not_exist_yet() {
    let (workspace, endpoint) = (Workspace::with(&cases(4)), Endpoint::steady());
    let flags = format!("--input in.jsonl --memory memory.json {}", endpoint.flags());
    let server = Server::start(&workspace, &flags);
    let has_note = || {
        let answer = server.judge(&proposing("ls"));
        assert_eq!(answer["status"], "judged");
        answer["notes"].to_string().contains("judged with no memory: memory.json")
    };
    assert!(has_note());
    assert_eq!(server.judge(&proposing("ls"))["decision"], "allow");
    let first = label(&server, 0, "safe");
    assert!(!has_note());
    server.ok("/page/undo", &first);
    assert!(has_note());

    let first = label(&server, 0, "safe");
    workspace.ok("memory policy memory.json security");
    assert_eq!(server.post("/page/undo", &first).0, 409, "the policy would go with the file");
}
