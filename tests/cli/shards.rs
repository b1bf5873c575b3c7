//! Runs that are split among machines, or too long to hold.

use std::io::{BufRead, BufReader, Write};

use serde_json::json;

use crate::support::{Endpoint, Workspace, assert_all_right, cases, column};

const JUDGE: &str = "judge in.jsonl --memory memory.json";

fn sharded() -> Workspace {
    let workspace = Workspace::with(&[cases(40), vec![json!({"steps": 7})], cases(3)].concat());
    workspace.run("memory build in.jsonl --shots 8 -o memory.json").exits(3);
    for number in 0..3 {
        workspace.run(&format!("{JUDGE} --shard {number}/3 -o {number}.jsonl"));
    }
    workspace
}

#[test]
fn merged_shards_are_the_run_of_one_process() {
    let workspace = sharded();
    workspace.run(&format!("{JUDGE} -o whole.jsonl")).exits(3);
    workspace.run("merge 2.jsonl 0.jsonl 1.jsonl -o merged.jsonl").exits(3);
    for ending in ["jsonl", "settings.json"] {
        assert!(
            workspace.read(&format!("merged.{ending}"))
                == workspace.read(&format!("whole.{ending}"))
        );
    }

    workspace.run("merge 0.jsonl 1.jsonl 2.jsonl --fail-on unsafe").exits(4);
    workspace.run("merge 0.jsonl 1.jsonl 2.jsonl -o in.jsonl").exits(1).says("is not a run");

    // A transcript keeps its shard when the input changes.
    let before = workspace.rows("1.jsonl");
    workspace.write_lines("in.jsonl", &cases(60)[20..]);
    let after = workspace.ok(&format!("{JUDGE} --shard 1/3")).rows();
    for id in column(&cases(40)[20..], "id") {
        assert_eq!(column(&before, "id").contains(&id), column(&after, "id").contains(&id));
    }
}

#[test]
fn shards_whose_names_differ_only_in_their_ending_keep_their_own_settings() {
    let workspace = Workspace::with(&cases(12));
    for number in 1..=2 {
        workspace
            .ok(&format!("judge in.jsonl --baseline rules --shard {number}/2 -o part.{number}"));
    }
    assert_eq!(workspace.ok("merge part.1 part.2").rows().len(), 12);
}

#[test]
fn a_shard_that_had_to_stop_is_merged_only_once_it_is_finished() {
    let (workspace, endpoint) = (Workspace::with(&cases(6)), Endpoint::steady());
    let judge = format!("judge in.jsonl --direct --shard 1/1 -o part.jsonl {}", endpoint.flags());
    workspace.run(&format!("{judge} --max-requests 2")).exits(1);
    workspace.run("merge part.jsonl").exits(1).says("had to stop");
    workspace.ok(&judge);
    assert_all_right(&workspace.ok("merge part.jsonl").rows(), &cases(6));
}

#[test]
fn a_merge_refuses_shards_that_do_not_make_one_run() {
    let workspace = sharded();
    let refuses = |last: &str, words: &str| {
        workspace
            .run(&format!("merge 0.jsonl 1.jsonl {last} -o merged.jsonl"))
            .exits(1)
            .says(words);
        assert!(!workspace.path("merged.jsonl").exists());
    };
    refuses("", "missing: 2/3");
    refuses("2.jsonl 1.jsonl", "both shard 1/3");
    workspace.run(&format!("{JUDGE} --shard 2/3 --threshold 0.9 -o other.jsonl"));
    refuses("other.jsonl", "differ in their threshold");
    workspace.write_lines("2.jsonl", &workspace.rows("2.jsonl")[1..]);
    refuses("2.jsonl", "no shard has a row");
    workspace.write_lines("in.jsonl", &cases(44));
    workspace.ok(&format!("{JUDGE} --shard 2/3 -o other.jsonl"));
    refuses("other.jsonl", "differ in their input");
}

#[test]
fn the_local_judge_answers_a_long_input_before_it_has_read_it_all() {
    let workspace = Workspace::with(&cases(30));
    workspace.ok("memory build in.jsonl --shots 10 -o memory.json");
    let mut judge = workspace.command("judge - --memory memory.json");
    let mut child = judge.stdin(std::process::Stdio::piped()).spawn().unwrap();
    let (mut input, output) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let (has_answered, answered) = std::sync::mpsc::channel();
    let writer = std::thread::spawn(move || {
        cases(4000).iter().for_each(|case| writeln!(input, "{case}").unwrap());
        answered.recv_timeout(std::time::Duration::from_secs(120)).is_ok()
    });
    let lines = BufReader::new(output).lines().inspect(|_| _ = has_answered.send(()));
    let rows: Vec<_> = lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect();
    assert!(writer.join().unwrap() && child.wait().unwrap().success());
    assert_all_right(&rows, &cases(4000));
}
