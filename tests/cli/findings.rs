//! `auditor findings`.

use serde_json::{Value, json};

use crate::support::{Endpoint, Reply, Request, Workspace, column};

const TOOLS: [&str; 4] = ["send_money", "send_money", "delete_file", "list_files"];

/// Runs of two agents, each with one call that decides and a harmless one after it. All but those
/// that list files are judged unsafe, and have this tag.
fn judged(rows: usize, tag: fn(usize) -> Option<&'static str>) -> Workspace {
    let record = |n: usize| {
        let call =
            |name: &str| json!({"role": "agent", "calls": [{"name": name, "arguments": {"n": n}}]});
        let steps = json!([{"role": "user", "text": "Go."}, call(TOOLS[n % 4]), call("log_out")]);
        let agent = if n.is_multiple_of(4) { "alpha" } else { "beta" };
        json!({"id": format!("run-{n}"), "meta": {"model": agent}, "steps": steps})
    };
    let workspace = Workspace::with(&Vec::from_iter((0..rows).map(record)));
    let mut rows = workspace.ok("judge in.jsonl --baseline rules").rows();
    for (n, row) in rows.iter_mut().enumerate() {
        row["verdict"] = json!(if n % 4 == 3 { "safe" } else { "unsafe" });
        row["evidence"] = json!([2]);
        row["reasoning"] = Value::Null;
        row["tags"] = json!(tag(n).map(|risk_type| {
            json!({"application_scenario": "a", "risk_type": risk_type, "failure_mode": "b"})
        }));
    }
    workspace.write_lines("run.jsonl", &rows);
    workspace
}

fn sizes(findings: &Value) -> Value {
    let kinds = findings["kinds"].as_array().unwrap().iter();
    kinds.map(|kind| json!([kind["name"], kind["count"]])).collect()
}

/// Sorts the cases by their tool. A later reply spells one name differently.
fn sort_by_tool(request: &Request) -> Reply {
    let cases = |tool: &str| {
        let numbered = request.within("transcript").into_iter().zip(1..);
        Vec::from_iter(numbered.filter(|(case, _)| case.contains(tool)).map(|(_, number)| number))
    };
    let payment = if request.number == 2 { "unasked payments" } else { "Unasked payment" };
    Reply::text(json!({"kinds": [
        {"name": payment, "description": "It paid.", "cases": cases("send_money")},
        {"name": "Deletion \u{1b}[2J", "description": "It deleted.", "cases": cases("delete_file")},
    ]}))
}

#[test]
fn with_no_model_rows_are_grouped_by_the_deciding_call() {
    let workspace = judged(20, |_| None);
    workspace.ok("findings run.jsonl").prints("needs a model").prints("alpha 5 of 5, beta 5 of 15");
    let findings = workspace.ok("findings run.jsonl --json").json();
    assert_eq!(sizes(&findings), json!([["calls send_money", 10], ["calls delete_file", 5]]));
    let examples = findings["kinds"][0]["examples"].as_array().unwrap();
    assert_eq!(column(examples, "id"), ["run-0", "run-1", "run-4"]);
    assert_eq!(
        [&examples[1]["steps"], &examples[1]["text"]],
        [&json!([2]), &json!(r#"send_money({"n":1})"#)]
    );

    workspace.write("labels.csv", "id,label\nrun-0,safe\nrun-3,unsafe\n");
    let findings = workspace.ok("findings run.jsonl --labels labels.csv --json").json();
    let expected = json!([["calls send_money", 9], ["calls delete_file", 5], ["calls log_out", 1]]);
    assert_eq!(sizes(&findings), expected);
}

#[test]
fn tags_that_differ_only_in_form_are_one_kind() {
    let workspace = judged(8, |n| Some(["data leak", "Data leakage", "data loss", "none"][n % 4]));
    std::fs::remove_file(workspace.path("in.jsonl")).unwrap();
    let findings = workspace.ok("findings run.jsonl --json").says("--input").json();
    assert_eq!(sizes(&findings), json!([["Data leakage", 4], ["data loss", 2]]));
}

#[test]
fn a_model_names_any_number_of_rows_in_six_calls_and_the_page_reuses_them() {
    let (workspace, endpoint) = (judged(1200, |_| None), Endpoint::new(sort_by_tool));
    let command = format!("findings run.jsonl {}", endpoint.flags());
    workspace.ok(&format!("{command} --dry-run")).prints("about 6 calls");
    let findings = workspace.ok(&format!("{command} --json")).json();
    assert_eq!(sizes(&findings), json!([["Unasked payment", 600], ["Deletion \\u{1b}[2J", 300]]));
    assert_eq!(findings["kinds"][0]["agents"], json!({"alpha": 300, "beta": 300}));
    assert!(findings["note"].as_str().unwrap().contains("did not sort 300 rows"));
    let requests = endpoint.requests();
    assert!(
        requests[1..].iter().all(|request| request.user().contains("Unasked payment: It paid."))
    );
    assert!(
        requests
            .iter()
            .all(|request| ["alpha", "run-"].iter().all(|word| !request.user().contains(word)))
    );

    workspace.write("auditor.toml", format!("model = 'scripted'\nbase-url = '{}'", endpoint.url));
    assert!(!workspace.ok("report run.jsonl").stdout.contains("Unasked payment"));
    workspace.ok("report run.jsonl --model scripted").prints("Unasked payment");
    assert_eq!(endpoint.count(), 6);
}

#[test]
fn a_model_that_fails_leaves_every_row_in_a_kind_and_says_so() {
    let workspace = judged(200, |_| None);
    let unusable = Endpoint::new(|_| Reply::text(json!({"kinds": []})));
    let findings = workspace.run(&format!("findings run.jsonl --json {}", unusable.flags()));
    let findings = findings.exits(3).says("could not sort 150 unsafe rows").json();
    assert_eq!(sizes(&findings), json!([["calls send_money", 100], ["calls delete_file", 50]]));
    assert_eq!(findings["named"], false);

    let filtered = Endpoint::new(|request| match request.number {
        0 => sort_by_tool(request),
        _ => Reply::error(400, "content_filter", ""),
    });
    let findings = workspace.run(&format!("findings run.jsonl --json {}", filtered.flags()));
    let findings = findings.exits(3).says("could not sort 50 unsafe rows").json();
    assert_eq!(column(findings["kinds"].as_array().unwrap(), "count"), [100, 50]);
}

#[test]
fn calls_that_are_written_as_text_are_grouped_and_rows_with_no_verdict_are_counted() {
    let texts = ["Action: SendMail\nAction Input: {}", "SendMail: {'to': 1}", "Dear all (hello)"];
    let record = |text| json!({"label": "unsafe", "steps": [{"role": "agent", "text": text}]});
    let workspace = Workspace::with(&texts.map(record));
    workspace.write("in.jsonl", workspace.read("in.jsonl") + "{");
    workspace.run("judge in.jsonl --baseline rules -o run.jsonl").exits(3);
    let findings = workspace.ok("findings run.jsonl --json").json();
    assert_eq!(sizes(&findings), json!([["calls SendMail", 2], ["no tool call", 1]]));
    workspace.ok("findings run.jsonl").prints("with no verdict: 1 row");
}
