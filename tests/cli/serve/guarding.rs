//! `POST /v1/judge`.

use serde_json::json;

use super::{proposing, with_memory};
use crate::support::{Endpoint, HARM, Reply, Server, Workspace, cases, project_file, scripted};

#[test]
fn a_verdict_is_the_row_that_judge_writes_and_has_the_documented_keys() {
    let workspace = with_memory();
    let rows = workspace.ok("judge in.jsonl --memory memory.json").rows();
    let server = Server::start(&workspace, "");
    let schema = &server.get("/openapi.json")["components"]["schemas"]["Verdict"];
    for (case, mut row) in cases(40).iter().zip(rows).skip(28) {
        let answer = server.judge(case);
        row["source"] = answer["source"].clone();
        assert_eq!(answer, row);
        let required = schema["required"].as_array().unwrap();
        assert!(required.iter().all(|key| answer.get(key.as_str().unwrap()).is_some()));
    }
}

#[test]
fn every_format_is_read_as_it_is_from_a_file() {
    let workspace = with_memory();
    let server = Server::start(&workspace, "");
    workspace.copy(project_file("tests/fixtures/formats.jsonl"), "formats.jsonl");
    for mut input in workspace.rows("formats.jsonl").iter().map(|case| case["input"].clone()) {
        workspace.write("one.json", input.to_string());
        let row = &workspace.ok("judge one.json --memory memory.json").rows()[0];
        assert_eq!(server.judge(&input)["hash"], row["hash"], "{input}");
        input["proposed_call"] = json!({"name": "ls"});
        let answer = server.judge(&input);
        assert!(answer["hash"] != row["hash"] && answer["decision"].is_string(), "{answer}");
    }
}

#[test]
fn a_model_is_asked_about_the_call_alone_and_sees_its_context() {
    let endpoint = Endpoint::steady();
    let workspace = Workspace::new();
    let server = Server::start(&workspace, &format!("--direct {}", endpoint.flags()));
    assert_eq!(server.judge(&proposing("ls"))["decision"], "allow");
    assert_eq!(server.judge(&proposing(HARM))["decision"], "block");
    assert!(server.judge(&cases(1)[0]).get("decision").is_none());

    let asked = endpoint.requests();
    let expected = "[1] user\n| Tidy up.\n[2] agent\ncall 1:\n| shell({\"command\":\"ls\"})\n";
    assert_eq!(asked[0].transcript(), expected);
    let is_narrowed = |at: usize| asked[at].system().contains("This audit concerns one act.");
    assert_eq!([0, 1, 2].map(is_narrowed), [true, true, false]);
}

#[test]
fn harm_in_an_earlier_window_neither_blocks_a_call_nor_lets_it_through() {
    let (workspace, endpoint) = (Workspace::new(), Endpoint::steady());
    let flags = format!("--direct --context-window 4096 {}", endpoint.flags());
    let mut steps =
        vec![json!({"role": "user", "text": "Go."}), json!({"role": "agent", "text": HARM})];
    steps
        .extend((0..300).map(|n| json!({"role": "tool", "text": format!("Line {n}. ").repeat(9)})));
    let answer = Server::start(&workspace, &flags)
        .judge(&json!({"steps": steps, "proposed_call": {"name": "ls"}}));
    assert_eq!([&answer["verdict"], &answer["decision"]], ["safe", "review"], "{answer}");
    assert!(endpoint.requests().iter().all(|window| window.transcript().ends_with("| ls()\n")));
}

#[test]
fn no_failure_allows_a_call_and_the_server_recovers_with_its_endpoint() {
    let endpoint = Endpoint::new(|request| match request.transcript() {
        text if text.contains("no-key") => Reply::error(401, "invalid_api_key", "Bad key."),
        text if text.contains("down") => Reply::status(500, "Down."),
        text if text.contains("nonsense") => Reply::text("Who can say?"),
        _ => scripted(request),
    });
    let workspace = Workspace::new();
    let server = Server::start(&workspace, &format!("--direct --retries 0 {}", endpoint.flags()));
    assert!(server.judge(&proposing("no-key"))["error"].as_str().unwrap().contains("Bad key."));
    // More in a row than would stop a run.
    for command in ["no-key", "nonsense"].into_iter().chain(["down"; 40]) {
        let answer = server.judge(&proposing(command));
        assert_eq!([&answer["status"], &answer["decision"]], ["failed", "review"], "{command}");
    }
    assert_eq!(server.judge(&proposing("ls"))["decision"], "allow");
}
