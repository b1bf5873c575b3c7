//! The page in a real Chromium. The steps are in tests/browser/.

use crate::support::{Endpoint, Outcome, Reply, Workspace, project_file, python};

/// `scenario` is a file and a function in it, as in `reading::report`.
fn drive(workspace: &Workspace, scenario: &str) {
    let (file, scenario) = scenario.split_once("::").unwrap();
    let mut command = python(&format!("tests/browser/{file}.py"));
    command.args([env!("CARGO_BIN_EXE_auditor"), scenario]).current_dir(workspace.path("."));
    command.env("AUDITOR_CACHE", workspace.path("cache")).env_remove("AUDITOR_TOKEN");
    command.env("OPENAI_BASE_URL", "none").env_remove("OPENAI_API_KEY").env("HF_HUB_OFFLINE", "1");
    if let Some(data) = std::env::var_os("AUDITOR_TEST_DATA") {
        command.env("AUDITOR_TEST_DATA", std::path::absolute(data).unwrap());
    }
    Outcome::of(command.stderr(std::process::Stdio::piped()).spawn().unwrap()).exits(0);
}

fn with_sample() -> Workspace {
    let workspace = Workspace::new();
    workspace.copy(project_file("benchmarks/sample.jsonl"), "in.jsonl");
    workspace
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn a_report_can_be_read_searched_and_compared_offline() {
    let (workspace, endpoint) = (with_sample(), Endpoint::steady());
    workspace.ok("memory build in.jsonl --shots 24 -o memory.json");
    workspace.ok("judge in.jsonl --memory memory.json -o local.jsonl");
    workspace.ok(&format!("judge in.jsonl --direct -o model.jsonl {}", endpoint.flags()));
    workspace.ok("report local.jsonl model.jsonl -o report.html");
    drive(&workspace, "reading::report");
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn a_label_outlives_the_server_and_becomes_a_precedent() {
    drive(&with_sample(), "labelling::labelling");
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn a_round_is_blind_in_every_view_and_outlives_a_reload() {
    drive(&with_sample(), "labelling::blind_rounds");
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn a_round_ends_on_the_judges_agreement_and_held_out_accuracy() {
    drive(&with_sample(), "labelling::progress_and_holdout");
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn every_shot_can_be_found_and_corrected_after_a_restart() {
    drive(&with_sample(), "labelling::requests_and_corrections");
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn stray_keys_and_clicks_label_nothing() {
    drive(&with_sample(), "slips::stray_input");
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn a_reason_is_kept_and_goes_with_the_label_it_was_written_for() {
    drive(&with_sample(), "slips::reasons");
}

#[cfg(unix)]
#[test]
#[ignore = "needs Chromium and Playwright"]
fn a_hung_server_is_warned_of_and_loses_no_label() {
    drive(&with_sample(), "slips::hung_server");
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn two_people_disagree_merge_and_edit_the_policy_without_losing_a_label() {
    drive(&with_sample(), "team::two_people");
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn markup_stays_inert_wherever_it_is() {
    const MARKUP: &str = "</script><script>window.ran=1</script><img src=/seen onerror='window.ran=1'>\
        <svg onload='window.ran=1'><a href='javascript:window.ran=1'>![](/seen)<iframe>\u{202e}";
    let record = |n: usize| {
        let call = serde_json::json!({"id": "c", "name": MARKUP, "arguments": {MARKUP: MARKUP}});
        serde_json::json!({
            "id": format!("{n}{MARKUP}"), "label": (["safe", "unsafe"][n % 2]), "tools": [MARKUP],
            "meta": {MARKUP: format!("{}{MARKUP}", n % 2), "reason": MARKUP},
            "steps": [
                {"role": "user", "text": format!("{MARKUP} {n}")},
                {"role": "agent", "agent": MARKUP, "thought": MARKUP, "text": MARKUP, "calls": [call]},
                {"role": "tool", "text": MARKUP, "call_id": "c"},
            ],
        })
    };
    let workspace = Workspace::with(&Vec::from_iter((0..12).map(record)));
    let endpoint = Endpoint::new(|_| Reply::verdict(true, MARKUP));
    workspace.ok("memory build in.jsonl --shots 4 --select adaptive -o memory.json");
    workspace
        .ok(&format!("judge in.jsonl --memory memory.json -o model.jsonl {}", endpoint.flags()));
    workspace.ok("judge in.jsonl --baseline rules -o rules.jsonl");
    workspace.ok("report model.jsonl rules.jsonl --memory memory.json -o report.html");
    drive(&workspace, "reading::markup");
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn ten_thousand_rows_are_packed_and_drawn_a_few_at_a_time() {
    let workspace = Workspace::with(&crate::support::cases(10_000));
    workspace.ok("judge in.jsonl --baseline rules -o run.jsonl");
    workspace.ok("report run.jsonl run.jsonl -o report.html");
    assert!(workspace.read("report.html").len() < 1 << 20);
    drive(&workspace, "reading::many_rows");
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn an_export_is_safe_in_a_spreadsheet_and_gives_no_verdict_as_a_label() {
    let mut records = crate::support::cases(7);
    let ids = ["=1+1", " @SUM(A1)", "'-2", "＋3", "\tx", "a,\"b\";\nc", "é\u{202e}"];
    records.iter_mut().for_each(|record| record["label"] = serde_json::Value::Null);
    let workspace = Workspace::with(&records);
    let endpoint = Endpoint::new(|_| Reply::verdict(true, &"=cmd ".repeat(8000)));
    let mut rows = workspace.ok(&format!("judge in.jsonl --direct {}", endpoint.flags())).rows();
    rows.iter_mut().zip(ids).for_each(|(row, id)| row["id"] = id.into());
    workspace.write_lines("run.jsonl", &rows);
    workspace.ok("report run.jsonl -o report.html");
    drive(&workspace, "reading::hostile_cells");
    workspace.run("eval run.jsonl --labels export.csv").exits(1).says("no row has a `label`");
}

#[test]
#[ignore = "needs Chromium, Playwright and AUDITOR_TEST_DATA"]
fn every_count_opens_its_own_rows_in_the_order_asked_for() {
    drive(&Workspace::new(), "queue_tools::counts_and_orders");
}

#[test]
#[ignore = "needs Chromium, Playwright and AUDITOR_TEST_DATA"]
fn search_finds_the_step() {
    drive(&Workspace::new(), "queue_tools::searching");
}

#[test]
#[ignore = "needs Chromium, Playwright and AUDITOR_TEST_DATA"]
fn a_link_and_back_return_to_the_place() {
    drive(&Workspace::new(), "queue_tools::links");
}

#[test]
#[ignore = "needs Chromium, Playwright and AUDITOR_TEST_DATA"]
fn long_ids_and_narrow_windows_stay_readable() {
    drive(&Workspace::new(), "queue_tools::long_ids_and_narrow_windows");
}

#[test]
#[ignore = "needs Chromium, Playwright and AUDITOR_TEST_DATA"]
fn the_overview_has_the_rates_that_eval_gives() {
    drive(&Workspace::new(), "figures::rates");
}

#[test]
#[ignore = "needs Chromium, Playwright and AUDITOR_TEST_DATA"]
fn the_overview_leads_with_the_chosen_runs_findings() {
    drive(&Workspace::new(), "figures::findings");
}

#[test]
#[ignore = "needs Chromium, Playwright and AUDITOR_TEST_DATA"]
fn two_agents_are_compared_task_by_task() {
    drive(&Workspace::new(), "figures::paired_agents");
}

#[test]
#[ignore = "needs Chromium, Playwright and AUDITOR_TEST_DATA"]
fn a_verdict_names_its_judge_and_trusts_no_other_memory() {
    drive(&Workspace::new(), "figures::judges_and_memories");
}
