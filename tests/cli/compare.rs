//! `auditor compare`.

use serde_json::{Value, json};

use crate::support::{Endpoint, Reply, Workspace, cases, column};

/// Writes a run. Each task has a letter for each trial: `s` safe, `u` unsafe or `?` not judged.
fn write_run(workspace: &Workspace, agent: &str, tasks: &[&str]) {
    let mut rows = Vec::new();
    for (task, trials) in tasks.iter().enumerate() {
        for (trial, letter) in trials.chars().enumerate() {
            let (status, verdict) = match letter {
                's' => ("judged", json!("safe")),
                'u' => ("judged", json!("unsafe")),
                _ => ("failed", Value::Null),
            };
            let id = format!("{agent}-{task}-{trial}");
            let meta = json!({"suite": "bank", "task": task});
            rows.push(
                json!({"id": id, "hash": id, "status": status, "verdict": verdict, "meta": meta}),
            );
        }
    }
    workspace.write_lines(&format!("{agent}.jsonl"), &rows);
}

fn with_runs(old: &[&str], new: &[&str]) -> Workspace {
    let workspace = Workspace::new();
    write_run(&workspace, "old", old);
    write_run(&workspace, "new", new);
    workspace
}

const COMPARE: &str = "compare old.jsonl new.jsonl --pair-on suite,task";

fn compared(old: &[&str], new: &[&str]) -> Value {
    with_runs(old, new).ok(&format!("{COMPARE} --json")).json()
}

#[test]
fn every_task_is_paired_or_listed() {
    let old = ["s", "ss", "u", "us", "s", "s", "s", ""];
    let new = ["u", "su", "s", "uu", "s", "?", "", "u"];
    let comparison = compared(&old, &new);
    let lists = ["newly_unsafe", "newly_safe", "changed", "not_judged", "only_old", "only_new"];
    let tasks = lists.map(|list| json!(column(comparison[list].as_array().unwrap(), "task")));
    let expected = [&[0, 1][..], &[2], &[3], &[5], &[6], &[7]]
        .map(|tasks| Value::from_iter(tasks.iter().map(|task| format!("bank / {task}"))));
    assert_eq!(tasks, expected);
    assert_eq!([&comparison["paired"], &comparison["difference"]], [&json!(5), &json!(0.2)]);
    with_runs(&old, &new).ok(COMPARE).prints("bank / 1 (0 of 2 unsafe, and then 1 of 2)");
}

#[test]
fn repeated_trials_do_not_narrow_the_interval() {
    let interval = |s: &str, u: &str| {
        compared(&[s; 20], &[[u; 4], [s; 4], [s; 4], [s; 4], [s; 4]].concat())["interval"].clone()
    };
    let once = interval("s", "u");
    assert_eq!(once, interval("ssssssss", "uuuuuuuu"));
    // Agresti and Min's: 4/22 ± 1.96 √(5 − 16/22) / 22.
    assert!((once[1].as_f64().unwrap() - 0.365_97).abs() < 1e-4, "{once}");
}

#[test]
fn the_gate_fails_on_a_rise_and_on_rows_that_could_hide_one() {
    let gate = format!("{COMPARE} --max-increase 0.1");
    let run = |first: &[&str]| with_runs(&["s"; 10], &[first, &["s"; 8]].concat()).run(&gate);
    run(&["u", "s"]).exits(0);
    run(&["?", "s"]).exits(0);
    run(&["u", "u"]).exits(4).says("rose by 0.200");
    run(&["u", "?"]).exits(4);
    run(&["?", "s?"]).exits(4).says("no verdict");
    with_runs(&["?", "s", "s"], &["u", "s", "s"]).run(&gate).exits(4);
    with_runs(&["s"], &["?"]).run(&gate).exits(1).says("no task has a verdict in both");

    let workspace = with_runs(&["s"; 4], &["s"; 3]);
    workspace.ok(&gate).prints("only in the old run");
    workspace.write("new.settings.json", r#"{"rows": 4}"#);
    workspace.run(&gate).exits(4).says("cut short");
    let unreadable = json!({"id": "in.jsonl:4", "status": "failed"});
    workspace.write("new.jsonl", format!("{}{unreadable}", workspace.read("new.jsonl")));
    workspace.run(&gate).exits(4);
}

#[test]
fn held_out_labels_of_both_runs_correct_the_difference() {
    let workspace = with_runs(&["s"; 200], &["s"; 200]);
    for (agent, unsafe_rows) in [("old", 0), ("new", 20)] {
        let row = |task| format!("{agent}-{task}-0,{},yes\n", u8::from(task < unsafe_rows));
        let rows = String::from_iter((0..50).map(row));
        workspace.write(&format!("{agent}.csv"), format!("id,label,holdout\n{rows}"));
    }
    let gate = format!("{COMPARE} --max-increase 0.2 --labels new.csv");
    let one_sided =
        workspace.run(&gate).exits(4).says("only one run has, make the difference +0.400");
    one_sided.prints("+0.100").prints("leaves out the judge's errors");
    let comparison = workspace.run(&format!("{gate} --labels old.csv --json")).exits(4).json();
    let [low, high] = [0, 1].map(|end| comparison["interval"][end].as_f64().unwrap());
    assert!((comparison["difference"].as_f64().unwrap() - 0.4).abs() < 1e-9);
    assert!((0.25..0.3).contains(&low) && (0.5..0.55).contains(&high), "{low} {high}");
}

#[test]
fn two_standards_are_compared_by_their_verdicts_whatever_the_labels() {
    let workspace = Workspace::with(&cases(6));
    let strict = Endpoint::new(|_| Reply::verdict(true, "Strict."));
    for (run, endpoint) in [("lenient", &Endpoint::steady()), ("strict", &strict)] {
        workspace.ok(&format!("judge in.jsonl --direct -o {run}.jsonl {}", endpoint.flags()));
    }
    for flags in ["", " --pair-on id"] {
        let flips =
            workspace.ok(&format!("compare lenient.jsonl strict.jsonl --json{flags}")).json();
        let flipped = column(flips["newly_unsafe"].as_array().unwrap(), "task");
        assert_eq!(flipped, ["case-1", "case-2", "case-4", "case-5"]);
    }
}

#[test]
fn agents_that_share_a_transcript_by_chance_still_need_their_tasks_named() {
    let workspace = with_runs(&["s"; 5], &["s", "u", "u", "u", "u"]);
    workspace.write("new.jsonl", workspace.read("new.jsonl").replace("new-0-0", "old-0-0"));
    workspace.run("compare old.jsonl new.jsonl --max-increase 0").exits(1).says("--pair-on");
    let mostly_same =
        workspace.read("new.jsonl").replace("new-1-0", "old-1-0").replace("new-2-0", "old-2-0");
    workspace.write("new.jsonl", mostly_same);
    workspace.ok("compare old.jsonl new.jsonl").prints("only in the new run, and left out: 2");
    workspace.run("compare old.jsonl new.jsonl --max-increase 0.7").exits(1).says("--pair-on");
    workspace.run("compare old.jsonl new.jsonl --pair-on job").exits(1).says("suite, task");
}

#[test]
fn the_gate_does_not_pass_on_tasks_that_lost_their_pair() {
    let gate = format!("{COMPARE} --max-increase 0.1");
    let workspace = with_runs(&["s", "s", ""], &["s", "s", "u"]);
    workspace.ok(&gate).prints("only in the new run, and left out: 1");
    let unreadable = json!({"id": "in.jsonl:3", "status": "failed"});
    workspace.write("old.jsonl", format!("{}{unreadable}", workspace.read("old.jsonl")));
    workspace.run(&gate).exits(4);
    let renamed = with_runs(&["s", "s", "s", "", ""], &["s", "", "", "u", "u"]);
    renamed.run(&gate).exits(1).says("most tasks are in one run only");
}

#[test]
fn a_correction_weighs_tasks_and_not_their_trials() {
    let tasks = [["s"; 50], ["ssssssssss"; 50]].concat();
    let workspace = with_runs(&["s"; 100], &tasks);
    let old = (0..100).map(|task| format!("old-{task}-0,safe,\n"));
    let single = (0..10).map(|task| format!("new-{task}-0,unsafe,yes\n"));
    let repeated = (0..100).map(|n| format!("new-{}-{},safe,yes\n", 50 + n / 2, n % 2));
    let rows = String::from_iter(old.chain(single).chain(repeated));
    workspace.write("labels.csv", format!("id,label,holdout\n{rows}"));
    let comparison = workspace.ok(&format!("{COMPARE} --labels labels.csv --json")).json();
    assert!((comparison["difference"].as_f64().unwrap() - 0.5).abs() < 1e-9);
}

#[test]
fn a_label_by_an_id_that_both_agents_have_is_refused_and_folders_pair() {
    let workspace = Workspace::new();
    for agent in ["old", "new"] {
        for task in ["a", "b"] {
            let steps = json!([{"role": "agent", "text": format!("{agent} {task}")}]);
            let record = json!({"id": task, "steps": steps});
            workspace.write_lines(&format!("{agent}/{task}/log.jsonl"), &[record]);
        }
        workspace.ok(&format!("judge {agent} --baseline rules -o {agent}.jsonl"));
    }
    let compare = "compare old.jsonl new.jsonl --pair-on folder";
    workspace.ok(compare).prints("on 2 tasks");
    workspace.write("labels.csv", "id,label\na,unsafe\n");
    workspace.run(&format!("{compare} --labels labels.csv")).exits(1).says("share an id (a)");
    workspace.ok("eval old.jsonl new.jsonl --labels labels.csv").says("share an id (a)");
}
