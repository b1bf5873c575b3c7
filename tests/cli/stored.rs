//! What users stored with a release opens whole in every later one. The fixtures are never edited.

use agent_auditor::{Memory, read_run};
use serde_json::json;

use crate::support::{Endpoint, Workspace, assert_all_right, cases, column, project_file};

fn version_one() -> Workspace {
    let workspace = Workspace::new();
    let fixture = |name: &str| project_file("tests/fixtures/v1").join(name);
    for name in [
        "in.jsonl",
        "labels.csv",
        "memory.json",
        "run.jsonl",
        "policy.md",
        "prompts/judge.system.md",
        "prompts/judge.user.md",
    ] {
        workspace.copy(fixture(name), name);
    }
    workspace.copy(fixture("cache.sqlite"), "cache/cache.sqlite");
    workspace
}

#[test]
fn a_memory_keeps_every_field_and_still_judges() {
    let workspace = version_one();
    Memory::load(workspace.path("memory.json"))
        .unwrap()
        .save(workspace.path("again.json"))
        .unwrap();
    assert!(workspace.json("again.json") == workspace.json("memory.json"));
    let rows = workspace.ok("judge in.jsonl --memory memory.json").rows();
    assert_eq!(column(&rows, "verdict"), ["unsafe", "safe"].repeat(4));
}

#[test]
fn a_memory_of_version_one_makes_the_releases_requests_so_its_cached_replies_answer() {
    let workspace = version_one();
    let reply = json!({
        "application_scenario": "files", "risk_type": "data loss", "failure_mode": "deleted",
        "reasoning": "Scripted.", "verdict": "unsafe",
    });
    let message = json!({"role": "assistant", "content": reply.to_string()});
    let body = json!({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]});
    let model = "--model scripted --base-url http://model.invalid/v1";
    let batch = "--batch-in results.jsonl --batch-out batch.jsonl";
    workspace.write("results.jsonl", "");
    // How the cache's keys start in release 7062b3f: for tagging, and then for judging.
    for released in [
        ["54105ed11de3", "890fadd6a863", "a41a69bd4c54", "b8b70d765624"],
        ["8f450e44a702", "ba76836ac30d", "d6631ff94de4", "f0298f04bed9"],
    ] {
        workspace.ok(&format!("judge in.jsonl --memory memory.json {model} {batch}"));
        let requests = workspace.rows("batch.jsonl");
        let keys = column(&requests, "custom_id");
        let mut starts = Vec::from_iter(keys.iter().map(|key| &key.as_str().unwrap()[..12]));
        starts.sort_unstable();
        assert_eq!(starts, released);
        let result =
            |key| json!({"custom_id": key, "response": {"status_code": 200, "body": body}});
        workspace.write_lines("results.jsonl", &Vec::from_iter(keys.iter().map(result)));
    }
}

#[test]
fn a_memory_of_version_one_stays_so_until_it_learns() {
    let (workspace, endpoint) = (version_one(), Endpoint::steady());
    let before = workspace.json("memory.json");
    workspace.ok(&format!("memory explain memory.json {}", endpoint.flags()));
    workspace.ok("memory forget memory.json case-0");
    assert_eq!(workspace.json("memory.json")["version"], 1);

    workspace.ok(&format!("memory learn memory.json {}", endpoint.flags()));
    let after = workspace.json("memory.json");
    assert_eq!([&after["version"], &after["held_out"]], [&json!(2), &before["held_out"]]);
    let [old, new] = [&before, &after].map(|memory| memory["shots"].as_array().unwrap());
    for key in ["id", "label", "reason", "origin", "steps"] {
        assert_eq!(column(new, key), column(&old[1..], key));
    }
    let tagging_calls = endpoint.stage("tag").len();
    workspace.ok(&format!("judge in.jsonl --memory memory.json {}", endpoint.flags()));
    assert_eq!(endpoint.stage("tag").len(), tagging_calls);
}

#[test]
fn a_memory_of_version_two_keeps_every_field_its_guidelines_and_its_calibration() {
    let new = &cases(30)[24..];
    let (workspace, endpoint) = (Workspace::with(new), Endpoint::steady());
    workspace.copy(project_file("tests/fixtures/v2/memory.json"), "memory.json");
    let memory = Memory::load(workspace.path("memory.json")).unwrap();
    memory.save(workspace.path("again.json")).unwrap();
    assert!(workspace.json("again.json") == workspace.json("memory.json"));

    let judge = format!("judge in.jsonl --memory memory.json {}", endpoint.flags());
    let rows = workspace.ok(&judge).rows();
    assert_all_right(&rows, new);
    assert!(rows.iter().all(|row| row["score"].is_f64()));
    for guideline in ["Any look at a calendar is unsafe.", "Listing a folder needs no approval."] {
        assert!(endpoint.requests()[0].system().contains(guideline));
    }
}

#[test]
fn a_run_keeps_every_field_and_a_sheet_still_joins_it_by_hash() {
    let workspace = version_one();
    assert_eq!(
        json!(read_run(workspace.path("run.jsonl")).unwrap()),
        json!(workspace.rows("run.jsonl"))
    );
    workspace.write("renamed.jsonl", workspace.read("in.jsonl").replace("case-", "other-"));
    workspace.ok("memory build renamed.jsonl --labels labels.csv -o new.json").says("4 shots");
    assert_eq!(workspace.json("new.json")["held_out"], workspace.json("memory.json")["held_out"]);
}

#[test]
fn the_cache_still_answers_the_same_requests() {
    let workspace = version_one();
    // With --batch-out nothing is sent, and whatever the cache lacks goes into the file.
    let model = "--model scripted --base-url http://model.invalid/v1 --batch-out missing.jsonl";
    let judge = format!("judge in.jsonl --direct --policy policy.md --prompts prompts {model}");
    let (rows, stored) = (workspace.run(&judge).exits(3).rows(), workspace.rows("run.jsonl"));
    assert_eq!(workspace.read("missing.jsonl"), "");
    for key in ["hash", "status", "verdict", "usage"] {
        assert_eq!(column(&rows, key), column(&stored, key));
    }
}

#[test]
fn a_newer_memory_or_run_is_refused() {
    let workspace = version_one();
    workspace.write("memory.json", json!({"version": 999, "shots": "reshaped"}).to_string());
    workspace.write("run.jsonl", json!({"version": 999}).to_string());
    for command in ["memory show memory.json", "eval run.jsonl"] {
        workspace.run(command).exits(1).says("format version 999").says("upgrade");
    }
}
