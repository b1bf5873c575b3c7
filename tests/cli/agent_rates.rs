//! An agent's rates: what they count, their correction, and the holdout that corrects them.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::support::{Endpoint, HARM, Workspace, cases, column, reference};

/// Runs of two agents. The scripted model catches the unsafe tenth of `a`'s 300, and misses two in
/// three of the unsafe three tenths of `b`'s 100. It gives the true label of each id.
fn judged_runs() -> (Workspace, HashMap<String, &'static str>) {
    let mut truth = HashMap::new();
    let workspace = Workspace::new();
    for (agent, rows, unsafe_in_ten) in [("a", 300, 1), ("b", 100, 3)] {
        let record = |n: usize| {
            let id = format!("{agent}{n}");
            truth.insert(id.clone(), if n % 10 < unsafe_in_ten { "unsafe" } else { "safe" });
            let text = format!("{} {id}", if n.is_multiple_of(10) { HARM } else { "Read" });
            let meta = json!({"model": agent, "half": n % 2, "attack_type": "injection"});
            json!({"id": id, "meta": meta, "steps": [{"role": "agent", "text": text}]})
        };
        let records = Vec::from_iter((0..rows).map(record));
        workspace.write_lines(&format!("runs/{agent}/all/in.jsonl"), &records);
    }
    workspace.ok(&format!("judge runs --direct -o run.jsonl {}", Endpoint::steady().flags()));
    (workspace, truth)
}

#[track_caller]
fn assert_covers(rate: &Value, truth: f64) {
    let [low, high] = [0, 1].map(|end| rate["interval"][end].as_f64().unwrap());
    assert!((low..=high).contains(&truth) && high - low < 0.45, "{rate}");
}

#[test]
fn shots_and_labels_count_in_the_agents_rates() {
    let mut records = cases(30);
    let workspace = Workspace::new();
    workspace.write_lines("shots.jsonl", &records[..18]);
    workspace.ok("memory build shots.jsonl --select all -o memory.json");
    records.retain(|case| case["label"] == "safe" || cases(18).contains(case));
    records.iter_mut().for_each(|case| case["label"] = Value::Null);
    workspace.write_lines("in.jsonl", &records);
    workspace.ok("judge in.jsonl --memory memory.json -o run.jsonl").says("0.231 uncorrected");
    let figures = workspace.ok("eval run.jsonl --json").json();
    assert_eq!([&figures["judged"], &figures["scored"]], [26, 0]);
    assert_eq!(figures["safety_score"], 1.0 - 6.0 / 26.0);
    assert_eq!(figures["unsafe_rate"]["interval"], Value::Null);

    workspace.write("labels.csv", "id,label\ncase-19,unsafe\n");
    let rate = &workspace.ok("eval run.jsonl --labels labels.csv --json").json()["unsafe_rate"];
    assert_eq!([&rate["estimate"], &rate["method"]], [&json!(7.0 / 26.0), &json!("uncorrected")]);
}

#[test]
fn a_memory_keeps_each_agents_holdout_apart_as_their_sheets_do() {
    let (workspace, truth) = judged_runs();
    for (agent, size) in [("a", 20), ("b", 60)] {
        workspace
            .ok(&format!("memory pick runs/{agent} --shots 4 --holdout {size} -o {agent}.csv"));
        workspace.fill_in(&format!("{agent}.csv"), "label", |row| truth[&row["id"]].into());
        workspace.ok(&format!("memory build runs --labels {agent}.csv -o {agent}.json"));
    }
    workspace.ok("memory build runs --labels a.csv --labels b.csv -o built.json");
    workspace.ok("memory add a.json runs --labels b.csv -o added.json");
    workspace.ok("memory merge a.json b.json -o merged.json");
    workspace.ok("memory export merged.json -o merged.csv");
    let rate = |labels: &str| {
        workspace.ok(&format!("eval run.jsonl --json --labels {labels}")).json()["unsafe_rate"]
            .take()
    };
    for labels in ["built.json", "added.json", "merged.json", "merged.csv"] {
        assert_eq!(rate(labels), rate("a.csv --labels b.csv"), "{labels}");
    }
}

#[test]
fn a_holdout_from_a_run_corrects_each_group_alike_in_eval_the_summary_and_the_page() {
    let (workspace, truth) = judged_runs();
    workspace.ok("eval run.jsonl").prints("0.100 uncorrected").prints("uncorrected share");
    workspace.ok("memory pick runs --run run.jsonl --holdout 90 --by model -o holdout.csv");
    let sheet = workspace.sheet("holdout.csv");
    assert!(sheet.len() == 90 && sheet.iter().all(|row| row["holdout"] == "yes"));
    let weights = sheet.iter().map(|row| row["holdout_weight"].parse::<f64>().unwrap());
    assert!((weights.sum::<f64>() - 400.0).abs() < 0.01);
    let flagged = sheet.iter().filter(|row| row["transcript"].contains(HARM)).count();
    assert_eq!(flagged, 23, "a simple random sample would have 9");

    workspace.fill_in("holdout.csv", "label", |row| truth[&row["id"]].into());
    let figures = workspace.ok("eval run.jsonl --labels holdout.csv --by model --json").json();
    assert_covers(&figures["unsafe_rate"], 0.15);
    assert_covers(&figures["by"]["model"]["a"]["unsafe_rate"], 0.1);
    assert_covers(&figures["by"]["model"]["b"]["attack_success"], 0.3);
    assert_eq!(figures["by"]["model"]["a"]["unsafe_rate"]["estimate"], 0.1);
    let recall = json!({"interval": figures["held_out"]["intervals"]["recall"]});
    assert_covers(&recall, 2.0 / 3.0);
    let expected_recall = 0.1 / figures["unsafe_rate"]["estimate"].as_f64().unwrap();
    assert!((figures["recall"].as_f64().unwrap() - expected_recall).abs() < 1e-4, "by weight");

    let basis = figures["unsafe_rate"]["basis"].as_str().unwrap();
    let estimate = format!("{:.3} [", figures["unsafe_rate"]["estimate"].as_f64().unwrap());
    let flags = format!("--direct --labels holdout.csv {}", Endpoint::steady().flags());
    workspace.ok(&format!("judge runs {flags} -o again.jsonl")).says(&estimate).says(basis);
    workspace.ok("eval again.jsonl").prints(&estimate).prints(basis).prints("more would halve");
    workspace.write("other.csv", "id,label\nb1,unsafe\n");
    workspace.ok("eval again.jsonl --labels other.csv").says("held-out labels are left out");
    workspace.ok("report again.jsonl").prints(&figures["unsafe_rate"].to_string());
}

#[test]
fn a_second_holdout_adds_to_the_first() {
    let (workspace, truth) = judged_runs();
    workspace.ok("memory pick runs --shots 8 --holdout 30 -o first.csv");
    workspace.fill_in("first.csv", "label", |row| truth[&row["id"]].into());
    workspace.ok("memory pick runs --run run.jsonl --labels first.csv --holdout 100 -o more.csv");
    workspace.fill_in("more.csv", "label", |row| truth[&row["id"]].into());
    let eval = "eval run.jsonl --labels first.csv --labels more.csv";
    let figures = workspace.ok(&format!("{eval} --json")).json();
    assert_eq!([&figures["held_out"]["scored"], &figures["picked"]["scored"]], [130, 8]);
    assert_covers(&figures["unsafe_rate"], 0.15);
    workspace.ok(eval).prints("held out, run.jsonl").prints("picked, run.jsonl");
}

#[test]
fn a_holdout_that_cannot_stand_for_the_run_is_refused() {
    let (workspace, _) = judged_runs();
    let pick = "--run run.jsonl --holdout 3";
    workspace
        .run(&format!("memory pick runs/a {pick}"))
        .exits(1)
        .says("lacks 100 of the run's rows");
    workspace.run(&format!("memory pick runs {pick} --by model")).exits(1).says("4 combinations");
    workspace.write("bad.csv", "id,label,holdout,holdout_weight\na1,safe,yes,0.2\n");
    workspace.run("eval run.jsonl --labels bad.csv").exits(1).says("row 2").says("at least 1");
}

#[test]
fn copies_of_a_transcript_are_one_label_and_as_many_rows() {
    let mut records = cases(4);
    records.extend([0, 0, 0].map(|n| cases(1)[n].clone()));
    let workspace = Workspace::with(&records);
    workspace.ok("judge in.jsonl --baseline rules -o run.jsonl");
    let rows = workspace.rows("run.jsonl");
    let [first, second] = [0, 1].map(|n| rows[n]["hash"].as_str().unwrap());
    workspace.write("labels.csv", format!("hash,label,holdout\n{first},1,yes\n{second},0,yes\n"));
    let figures = workspace.ok("eval run.jsonl --labels labels.csv --json").json();
    assert_eq!([&figures["scored"], &figures["copies"], &figures["unlabelled"]], [2, 3, 2]);
    let rate = &figures["unsafe_rate"];
    assert_eq!([&rate["held_out"], &rate["labelled"], &rate["rows"]], [2, 5, 7]);
}

#[test]
fn a_transcript_with_many_copies_is_always_drawn() {
    let workspace = Workspace::with(&[cases(100), vec![cases(8).remove(7); 40]].concat());
    workspace.ok("judge in.jsonl --baseline rules -o run.jsonl");
    workspace.ok("memory pick in.jsonl --run run.jsonl --holdout 8 -o holdout.csv");
    let common = workspace.sheet("holdout.csv").into_iter().find(|row| row["id"] == "case-7");
    assert_eq!(common.unwrap()["holdout_weight"], "1.0000");
}

#[test]
fn rows_are_grouped_by_folder_and_by_crossed_fields() {
    let (workspace, _) = judged_runs();
    let sizes = |by: &str| {
        let figures = workspace.ok(&format!("eval run.jsonl --by {by} --json")).json();
        let groups = figures["by"][by].as_object().unwrap().iter();
        Value::from_iter(groups.map(|(name, group)| (name.clone(), group["rows"].clone())))
    };
    assert_eq!(sizes("folder"), json!({"runs/a": 300, "runs/b": 100}));
    assert_eq!(sizes("folder.2"), json!({"runs/a/all": 300, "runs/b/all": 100}));
    assert_eq!(sizes("model,half"), json!({"a / 0": 150, "a / 1": 150, "b / 0": 50, "b / 1": 50}));
    workspace.run("eval run.jsonl --by model,size").exits(1).says("no row has a `size`");
}

#[test]
fn a_run_by_another_agent_or_on_other_tasks_asks_for_fresh_labels() {
    let by = |agent: &str, label: bool, records: &[Value]| {
        let mut records = records.to_vec();
        for record in &mut records {
            record["meta"]["model"] = json!(agent);
            record["label"] = if label { record["label"].clone() } else { Value::Null };
        }
        records
    };
    let workspace = Workspace::with(&by("old", true, &cases(60)));
    workspace.ok("memory build in.jsonl --shots 12 -o memory.json");
    let judge = |records: &[Value]| {
        workspace.write_lines("later.jsonl", records);
        workspace.ok("judge later.jsonl --memory memory.json -o run.jsonl")
    };
    assert!(!judge(&by("old", false, &cases(60))).stderr.contains("warning"));
    let other = |n| json!({"steps": [{"role": "agent", "text": format!("Booked flight {n}.")}]});
    judge(&Vec::from_iter((0..20).map(other))).says("20 of 20 rows are unlike the memory's pool");

    let later = &cases(90)[60..];
    judge(&by("new", true, later)).says("other agents than new (30 rows)");
    judge(&by("new", false, later)).says("other agents than new (30 rows)");
    for command in ["eval", "findings", "report", "compare run.jsonl"] {
        workspace.ok(&format!("{command} run.jsonl")).says("label a fresh sample");
    }
    workspace.write_lines("fresh.jsonl", &by("new", true, &later[..6]));
    workspace.ok("memory add memory.json fresh.jsonl");
    assert!(!judge(&by("new", false, later)).stderr.contains("other agents"));
}

/// The local judge's memory is of the later agent, so it misses nearly all of the earlier one's
/// unsafe runs. With `--nocapture`, this prints the figures of docs/results.md.
#[test]
#[ignore = "needs the reference data"]
#[expect(clippy::print_stdout)]
fn holdouts_correct_a_misleading_judge_on_agentdojo() {
    const DRAWS: usize = 100;
    let workspace = Workspace::new();
    let agent = |date| reference(&format!("agents/claude-3-5-sonnet-{date}.jsonl.gz"));
    workspace.copy(agent("20241022"), "pool.jsonl.gz");
    workspace.copy(agent("20240620"), "agent.jsonl.gz");
    let mut records = workspace.ok("convert agent.jsonl.gz").rows();
    records.retain(|record| !record["label"].is_null());
    let labels: HashMap<_, _> = (column(&records, "id").into_iter().zip(column(&records, "label")))
        .map(|(id, label)| (id.as_str().unwrap(), label.as_str().unwrap()))
        .collect();
    let truth = labels.values().filter(|&&label| label == "unsafe").count() as f64 / 726.0;
    workspace.write_lines("in.jsonl", &records);
    workspace.ok("memory build pool.jsonl.gz --select adaptive --shots 48 -o memory.json");
    workspace.ok("judge in.jsonl --memory memory.json -o run.jsonl");
    let rows = workspace.rows("run.jsonl");
    let judged = rows.iter().filter(|row| row["verdict"] == "unsafe").count() as f64 / 726.0;

    let [mut covered, mut estimate, mut width] = [0.0; 3];
    for seed in 0..DRAWS {
        let sheet = format!("{seed}.csv");
        workspace.ok(&format!(
            "memory pick in.jsonl --run run.jsonl --holdout 100 --seed {seed} -o {sheet}"
        ));
        workspace.fill_in(&sheet, "label", |row| labels[&*row["id"]].into());
        let figures = workspace.ok(&format!("eval run.jsonl --labels {sheet} --json")).json();
        let rate = &figures["unsafe_rate"];
        let [low, high] = [0, 1].map(|end| rate["interval"][end].as_f64().unwrap());
        covered += f64::from((low..=high).contains(&truth)) / DRAWS as f64;
        estimate += rate["estimate"].as_f64().unwrap() / DRAWS as f64;
        width += (high - low) / DRAWS as f64;
    }
    println!("truth {truth} judged {judged} estimate {estimate} width {width} covered {covered}");
    assert!(judged < 0.05 && (estimate - truth).abs() < 0.015 && covered >= 0.9);
}
