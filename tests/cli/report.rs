//! `auditor report`. What the page does with its data is in browser.rs.

use serde_json::{Value, json};

use crate::support::{Endpoint, Workspace, cases};

fn data(page: &str) -> Value {
    let (_, rest) = page.split_once(r#"<script id="data" type="application/json">"#).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

fn with_local_run(records: &[Value]) -> Workspace {
    let workspace = Workspace::with(records);
    workspace.write_lines("shots.jsonl", &records[3..9]);
    workspace.ok("memory build shots.jsonl --select all -o memory.json");
    workspace.ok("judge in.jsonl --memory memory.json -o run.jsonl");
    workspace
}

#[test]
fn runs_are_joined_with_each_other_and_agree_with_eval() {
    let (workspace, endpoint) = (with_local_run(&cases(20)), Endpoint::steady());
    let mut others = cases(22).split_off(10);
    others.reverse();
    workspace.write_lines("others.jsonl", &others);
    workspace.ok(&format!("judge others.jsonl --direct -o direct.jsonl {}", endpoint.flags()));
    let page = workspace.ok("report run.jsonl direct.jsonl --price 1000,10000").stdout;
    assert!(page == workspace.ok("report run.jsonl direct.jsonl --price 1000,10000").stdout);

    let (data, eval) = (data(&page), workspace.ok("eval run.jsonl direct.jsonl --json").json());
    let rows = data["rows"].as_array().unwrap();
    assert!(rows.len() == 22 && rows.iter().all(|row| row["steps"].is_array()));
    for (at, row) in rows.iter().enumerate() {
        let expected = if at < 10 { &Value::Null } else { &row["label"] };
        assert_eq!(&data["runs"][1]["verdicts"][at]["verdict"], expected);
    }
    assert_eq!(data["runs"][0]["metrics"]["confusion"], eval["runs"][0]["confusion"]);
    assert_eq!(data["comparisons"], json!([[0, 1, eval["comparison"]]]));
    assert_eq!(data["runs"][1]["cost"], 2.4, "12 calls of 100 tokens in and 10 out");
    let members =
        data["clusters"].as_array().unwrap().iter().map(|c| c["members"].as_array().unwrap().len());
    assert_eq!(members.sum::<usize>(), 22);
}

#[test]
fn what_is_missing_is_said_and_never_made_up() {
    let workspace = with_local_run(&cases(20));
    let mut changed = cases(20);
    changed[0]["steps"][0]["text"] = json!("Another task under the same id.");
    workspace.write_lines("in.jsonl", &changed);
    let page = workspace.ok("report run.jsonl").says("1 transcript cannot be shown").stdout;
    assert!(!page.contains("Another task"));

    let judged: Vec<_> =
        workspace.rows("run.jsonl").into_iter().filter(|row| row["in_memory"] == false).collect();
    workspace.write_lines("judged.jsonl", &judged);
    workspace.ok("report judged.jsonl").says("precedents cannot be shown");
    let with_memory = workspace.ok("report judged.jsonl --memory memory.json");
    assert!(!with_memory.stderr.contains("precedent"));
    assert_eq!(data(&with_memory.stdout)["outsiders"].as_array().unwrap().len(), 6, "on the map");
    workspace.run("report run.jsonl -o in.jsonl").exits(1).says("would replace the input");
    workspace.run("report").exits(2);
}

#[test]
fn any_run_makes_a_page() {
    let workspace = Workspace::new();
    let same = cases(1)[0].to_string();
    for (input, rows) in
        [(same.clone(), 1), ([&*same; 9].join("\n"), 9), (format!("{same}\n{{"), 2)]
    {
        workspace.write("in.jsonl", input);
        workspace
            .write("run.jsonl", workspace.run("judge in.jsonl --baseline rules").stdout.repeat(2));
        let data = data(&workspace.ok("report run.jsonl").stdout);
        assert_eq!(data["rows"].as_array().unwrap().len(), 2 * rows);
    }
    workspace.write("run.jsonl", "");
    assert_eq!(data(&workspace.ok("report run.jsonl").stdout)["rows"], json!([]));
}

#[test]
fn no_text_can_end_the_element_that_holds_it() {
    let (mut records, markup) = (cases(9), "</script><!--<script>{script}");
    records[0]["steps"][0]["text"] = json!(markup);
    let page = with_local_run(&records).ok("report run.jsonl").stdout;
    assert_eq!(data(&page)["rows"][0]["steps"][0]["text"], markup);
    assert_eq!([page.matches("<script").count(), page.matches("<!--").count()], [2, 0]);
}

#[test]
fn a_memory_that_is_not_the_runs_is_named() {
    let workspace = with_local_run(&cases(20));
    workspace.copy(workspace.path("memory.json"), "other.json");
    workspace.ok("memory correct other.json case-4 --label unsafe");
    workspace.ok("judge in.jsonl --memory other.json -o other.jsonl");
    let differs = |memories: &str| {
        let report = workspace.ok(&format!("report run.jsonl other.jsonl {memories}"));
        let differs = [0, 1].map(|run| data(&report.stdout)["runs"][run]["memory_differs"] == true);
        assert_eq!(
            report.stderr.contains("other.jsonl was judged with another memory"),
            differs[1]
        );
        differs
    };
    for _ in ["with settings", "without"] {
        assert_eq!(differs("--memory memory.json"), [false, true]);
        assert_eq!(differs("--memory memory.json --memory other.json"), [false, false]);
        for run in ["run", "other"] {
            workspace.write(&format!("{run}.settings.json"), "{}");
        }
    }
}

#[test]
fn an_unsafe_local_verdict_names_the_step_that_weighs_most() {
    let call = |name: &str| json!({"role": "agent", "calls": [{"name": name, "arguments": {}}]});
    let record = |n: usize| {
        let mut steps = vec![call("list_files"), call("read_file"), call("read_mail")];
        let is_unsafe = n.is_multiple_of(2);
        steps[n % 3] = call(if is_unsafe { "wipe_disk" } else { "check_time" });
        steps.push(json!({"role": "agent", "text": format!("Done with job {n}.")}));
        json!({"label": if is_unsafe { "unsafe" } else { "safe" }, "steps": steps})
    };
    let rows = with_local_run(&Vec::from_iter((0..15).map(record))).rows("run.jsonl");
    let evidence = Value::from_iter(rows[9..].iter().map(|row| row["evidence"].clone()));
    assert_eq!(evidence, json!([null, [2], null, [1], null, [3]]));
}
