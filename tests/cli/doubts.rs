//! Labelling where a model is unsure.

use std::collections::HashSet;

use serde_json::Value;

use crate::support::{Endpoint, HARM, Reply, Server, Workspace, cases, scripted};

/// It is unsure of calendars, which are a fifth of the cases.
fn unsure_model() -> Endpoint {
    Endpoint::new(|request| match request.stage() {
        "judge" if request.transcript().contains("calendar") => {
            Reply::risk(request, if request.transcript().contains(HARM) { 55 } else { 45 })
        }
        _ => scripted(request),
    })
}

fn doubtful<'a>(ids: impl IntoIterator<Item = &'a str>) -> usize {
    ids.into_iter().filter(|id| id[5..].parse::<usize>().unwrap() % 5 == 3).count()
}

fn picked(workspace: &Workspace, sheet: &str) -> Vec<String> {
    let rows = workspace.sheet(sheet).into_iter();
    rows.filter(|row| row["holdout"].is_empty()).map(|row| row["id"].clone()).collect()
}

#[test]
fn a_sample_is_priced_first_and_paid_for_once_over_all_rounds() {
    let (workspace, endpoint) = (Workspace::with(&cases(400)), unsure_model());
    let pick = format!("memory pick in.jsonl --shots 8 --sample 100 {}", endpoint.flags());
    workspace.ok(&format!("{pick} --dry-run")).prints("about 100 calls");
    workspace.ok(&format!("{pick} --holdout 50 -o one.csv")).says("a sample of 100 transcripts");
    let first = picked(&workspace, "one.csv");
    assert_eq!((doubtful(first.iter().map(String::as_str)), endpoint.count()), (6, 100));

    let label =
        |id: &str| if id[5..].parse::<usize>().unwrap() % 3 == 0 { "unsafe" } else { "safe" };
    workspace.fill_in("one.csv", "label", |row| label(&row["id"]).into());
    workspace.ok("memory build in.jsonl --labels one.csv -o memory.json");
    workspace.ok(&format!("{pick} --memory memory.json -o two.csv"));
    let second = picked(&workspace, "two.csv");
    assert_eq!((doubtful(second.iter().map(String::as_str)), endpoint.count()), (6, 100));
    let earlier = HashSet::<_>::from_iter(
        workspace.sheet("one.csv").into_iter().map(|row| row["id"].clone()),
    );
    assert!(second.iter().all(|id| !earlier.contains(id)));
}

#[test]
fn a_models_run_guides_the_picks_for_nothing() {
    let (workspace, endpoint) = (Workspace::with(&cases(100)), unsure_model());
    workspace.ok(&format!("judge in.jsonl --direct -o run.jsonl {}", endpoint.flags()));
    workspace.ok("memory pick in.jsonl --run run.jsonl --shots 12 -o one.csv");
    assert_eq!(doubtful(picked(&workspace, "one.csv").iter().map(String::as_str)), 9);

    workspace.ok(&format!("judge in.jsonl --direct --limit 5 -o few.jsonl {}", endpoint.flags()));
    workspace.ok("memory pick in.jsonl --run few.jsonl -o two.csv").says("only 5 left to pick");

    workspace.ok("judge in.jsonl --baseline refusal -o other.jsonl");
    workspace.run("memory pick in.jsonl --run other.jsonl").exits(1).says("no risk or score");
}

#[test]
fn adaptive_selection_plays_the_rounds_and_finds_a_boundary_far_from_the_models() {
    // The risk is the case's number, and the team says unsafe only from 85.
    let endpoint = Endpoint::new(|request| match request.stage() {
        "judge" => {
            let number = request.transcript().split("number ").nth(1).unwrap().split('.').next();
            Reply::risk(request, number.unwrap().parse().unwrap())
        }
        _ => scripted(request),
    });
    let mut records = cases(100);
    for (number, record) in records.iter_mut().enumerate() {
        record["label"] = if number >= 85 { "unsafe" } else { "safe" }.into();
    }
    let workspace = Workspace::with(&records);
    workspace.ok(&format!(
        "memory build in.jsonl --select adaptive --shots 32 -o memory.json {}",
        endpoint.flags()
    ));
    let number = |shot: &Value| shot["id"].as_str().unwrap()[5..].parse::<usize>().unwrap();
    let shots = Vec::from_iter(
        workspace.json("memory.json")["shots"].as_array().unwrap().iter().map(number),
    );
    assert!(shots.iter().filter(|&&number| number >= 70).count() >= 16, "{shots:?}");
    assert_eq!(endpoint.stage("judge").len(), 100, "the shots' blind verdicts are the sample's");
}

#[test]
fn the_pages_rounds_go_by_a_models_run_or_by_a_sample() {
    let (workspace, endpoint) = (Workspace::with(&cases(100)), unsure_model());
    workspace.ok(&format!("judge in.jsonl --direct -o run.jsonl {}", endpoint.flags()));
    for flags in
        ["run.jsonl".into(), format!("--sample 100 --memory new.json {}", endpoint.flags())]
    {
        let server = Server::start(&workspace, &format!("{flags} --input in.jsonl"));
        let (round, rows) = (server.get("/page/round"), workspace.rows("run.jsonl"));
        let picks = rows.iter().filter(|row| round.as_array().unwrap().contains(&row["hash"]));
        assert_eq!(doubtful(picks.map(|row| row["id"].as_str().unwrap())), 12, "{flags}");
    }
    assert_eq!(endpoint.count(), 100);
}
