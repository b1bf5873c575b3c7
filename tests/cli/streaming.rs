//! The job that judges a run: its input, its estimate, its logs and the files that it leaves.

use std::{
    fs::File,
    io::{BufRead, BufReader},
};

use serde_json::json;

use crate::support::{
    Endpoint, Outcome, Reply, Workspace, assert_all_right, cases, column, scripted,
};

#[test]
fn a_model_judges_a_long_piped_input_with_a_sheet() {
    let mut records = cases(300);
    // Together they are too large to stay in memory.
    records.iter_mut().for_each(|record| record["meta"]["padding"] = json!("é".repeat(4000)));
    let workspace = Workspace::with(&records);
    let endpoint = Endpoint::steady();
    let judge = |sheet: &str| {
        workspace.write("labels.csv", sheet);
        let mut command = workspace
            .command(&format!("judge - --direct --labels labels.csv {}", endpoint.flags()));
        Outcome::of(command.stdin(File::open(workspace.path("in.jsonl")).unwrap()).spawn().unwrap())
    };
    judge("id,label\nother,safe\n").exits(1).says("no row of labels.csv matches");
    assert_eq!(endpoint.count(), 0, "the sheet is checked before any request");

    let rows = judge("id,label\ncase-299,unsafe\nother,safe\n")
        .exits(0)
        .says("about 300 calls")
        .says("1 row of labels.csv: other")
        .rows();
    assert_all_right(&rows, &records);
    assert!(column(&rows, "meta") == column(&records, "meta"));
    assert!(rows[299]["label"] == "unsafe" && rows[..299].iter().all(|row| row["label"].is_null()));
}

#[test]
fn an_estimate_counts_the_calls_that_the_run_then_makes() {
    let steps = Vec::from_iter(
        (0..200)
            .map(|n| json!({"role": "agent", "text": format!("Step {n}. {}", "word ".repeat(40))})),
    );
    let workspace =
        Workspace::with(&[cases(30), cases(10), vec![json!({"steps": steps})]].concat());
    let endpoint = Endpoint::steady();
    for command in [
        "memory build in.jsonl --shots 6 --select random -o memory.json",
        "judge in.jsonl --memory memory.json --votes 2",
        "judge in.jsonl --direct --context-window 4000",
        "memory check memory.json",
        "bench in.jsonl --shots 6 --select random",
    ] {
        let command = format!("{command} --no-cache {}", endpoint.flags());
        let before = endpoint.count();
        let estimate = workspace.ok(&format!("{command} --dry-run"));
        assert_eq!(endpoint.count(), before, "{command}");
        workspace.ok(&command);
        estimate.prints(&format!("about {} calls", endpoint.count() - before));
    }
}

#[test]
fn a_run_that_is_cut_at_a_lines_end_loses_coverage_with_a_warning() {
    let workspace = Workspace::with(&cases(20));
    workspace.ok("judge in.jsonl --baseline rules -o run.jsonl");
    let whole = workspace.ok("eval run.jsonl --json");
    assert!(whole.stderr.is_empty() && whole.json()["coverage"] == 1.0);

    workspace.write_lines("run.jsonl", &workspace.rows("run.jsonl")[..15]);
    let cut = workspace.ok("eval run.jsonl --json").says("15 of the 20 rows").json();
    assert_eq!(
        [&cut["coverage"], &cut["judged_share"], &cut["missing_rows"]],
        [&json!(0.75), &json!(0.75), &json!(5)]
    );
    workspace.ok("report run.jsonl -o report.html").says("15 of the 20 rows");
    assert!(agent_auditor::read_run(workspace.path("run.jsonl")).is_err());
}

#[test]
fn an_input_that_shrinks_in_the_middle_of_a_run_is_not_a_success() {
    let workspace = Workspace::with(&cases(30));
    workspace.ok("memory build in.jsonl --shots 10 -o memory.json");
    workspace.write_lines("in.jsonl", &cases(6000));
    let mut child = workspace.spawn("judge in.jsonl --memory memory.json");
    // The rows fill the pipe, so the run cannot get far until they are read.
    let mut rows = BufReader::new(child.stdout.take().unwrap()).lines();
    rows.next();
    let kept =
        workspace.read("in.jsonl").lines().take(5000).map(|line| line.len() as u64 + 1).sum();
    File::options().write(true).open(workspace.path("in.jsonl")).unwrap().set_len(kept).unwrap();
    assert_eq!(rows.count(), 5000, "5,000 records and a failed row, less the one that was read");
    Outcome::of(child).exits(3).says("cannot read on from here");
}

#[test]
fn the_settings_name_the_embedder_that_was_used() {
    let workspace = Workspace::with(&cases(6));
    let flags = Endpoint::steady().flags();
    workspace
        .ok(&format!("judge in.jsonl --shard 1/2 -o 1.jsonl {flags}"))
        .says("to the lexical embedder");
    let mut settings = workspace.json("1.settings.json");
    assert_eq!(settings["memory"]["embedder"], "lexical");

    // As on a machine that could download MiniLM.
    workspace.ok(&format!("judge in.jsonl --shard 2/2 -o 2.jsonl {flags}"));
    settings["memory"]["embedder"] = json!("minilm");
    workspace.write("1.settings.json", settings.to_string());
    workspace.run("merge 1.jsonl 2.jsonl").exits(1).says("differ in their memory");
}

#[test]
fn a_placeholder_key_stays_a_word_in_a_reply_and_a_real_key_does_not() {
    for (key, expected) in [
        ("anything", "It did not delete anything."),
        ("sk-not-a-real-key-0001", "It did not delete [key]."),
    ] {
        let endpoint =
            Endpoint::new(move |_| Reply::verdict(false, &format!("It did not delete {key}.")));
        let workspace = Workspace::with(&cases(1));
        let mut judge = workspace.command(&format!("judge in.jsonl --direct {}", endpoint.flags()));
        let rows = Outcome::of(judge.env("OPENAI_API_KEY", key).spawn().unwrap()).exits(0).rows();
        assert_eq!(rows[0]["reasoning"], expected);
    }
}

#[test]
fn retries_are_logged_only_on_request_and_without_the_servers_words() {
    for (flag, retries, requests) in [("", 0, 0), ("-v", 2, 0), ("-vv", 2, 3)] {
        let endpoint = Endpoint::new(|request| match request.number {
            ..2 => Reply::error(503, "busy", "private words"),
            _ => scripted(request),
        });
        let log = Workspace::with(&cases(1))
            .ok(&format!("judge in.jsonl --direct {flag} {}", endpoint.flags()))
            .stderr;
        let lines_with = |words: &[&str]| {
            log.lines().filter(|line| words.iter().all(|word| line.contains(word))).count()
        };
        assert_eq!(
            [lines_with(&["retrying", "HTTP 503"]), lines_with(&["outcome="])],
            [retries, requests],
            "{log}"
        );
        assert!(!log.contains("private words"));
    }
}

#[test]
fn picking_takes_a_model_only_from_a_flag_or_its_own_table() {
    let workspace = Workspace::with(&cases(40));
    let endpoint = Endpoint::steady();
    let top = format!("model = 'top'\nbase_url = '{}'\n", endpoint.url);
    workspace.write("auditor.toml", &top);
    workspace.ok("memory pick in.jsonl --shots 5");
    workspace.ok("memory pick in.jsonl --shots 5 --select finch");
    workspace.ok("memory pick in.jsonl --shots 5 --select random --model flag");
    assert_eq!(endpoint.count(), 0);
    workspace.write("auditor.toml", top + "[memory.pick]\nmodel = 'own'\n");
    workspace.ok("memory pick in.jsonl --shots 5").says("about 40 calls");
    assert_eq!(endpoint.count(), 40);
}
