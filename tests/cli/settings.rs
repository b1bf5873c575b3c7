//! `auditor.toml`, and a user's own templates.

use crate::support::{Endpoint, Workspace, cases};

#[test]
fn flags_win_over_a_commands_table_and_that_over_the_top_of_the_file() {
    let (workspace, endpoint) = (Workspace::with(&cases(1)), Endpoint::steady());
    let top = format!("model = 'top'\nbase_url = '{}'\n", endpoint.url);
    workspace.write("auditor.toml", &top);
    workspace.ok("judge in.jsonl --direct").says("auditor.toml");
    workspace.write("auditor.toml", top + "[judge]\nmodel = 'table'\ndirect = true\n");
    workspace.ok("judge in.jsonl");
    workspace.ok("judge in.jsonl --model flag");
    let models: Vec<_> = endpoint.requests().iter().map(|r| r.body["model"].clone()).collect();
    assert_eq!(models, ["top", "table", "flag"]);
    let by_memory = workspace.ok("judge in.jsonl --memory general").rows();
    assert!(
        by_memory[0]["shots"][0].is_object(),
        "a flag overrules the setting that it conflicts with"
    );
    workspace.run("judge in.jsonl --no-config").exits(2);
    workspace.ok("judge in.jsonl --baseline rules -o run.jsonl");
    assert!(workspace.json("run.settings.json")["model"].is_null(), "it was never asked");
}

#[test]
fn a_misspelt_setting_is_an_error() {
    let workspace = Workspace::with(&cases(1));
    workspace.write("auditor.toml", "max-cots = 5");
    workspace.run("convert in.jsonl").exits(1).says("`max-cots` is not a setting");
}

#[test]
fn a_users_template_replaces_ours_and_a_broken_one_costs_no_request() {
    let (workspace, endpoint) = (Workspace::with(&cases(1)), Endpoint::steady());
    let judge = format!("judge in.jsonl --direct --prompts ours {}", endpoint.flags());
    workspace.write("ours/judge.system.md", "Be brief. {{ polcy }}");
    workspace.run(&judge).exits(1).says("bad prompt");
    workspace.write("ours/judge.system.md", "Be brief. {{ policy }}");
    workspace.ok(&judge);
    assert!(
        endpoint.count() == 1 && endpoint.requests()[0].system().starts_with("Be brief. Safety")
    );
}

#[test]
fn completions_know_the_flags() {
    Workspace::new().ok("completions bash").prints("--max-disagreement");
}
