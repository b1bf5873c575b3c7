//! Batch files, in OpenAI's format.

use serde_json::{Value, json};

use crate::support::{
    Endpoint, HARM, Reply, Request, Workspace, assert_all_right, cases, column, project_file,
    scripted,
};

/// What a provider would give back: out of order.
fn results(requests: &[Value]) -> Vec<Value> {
    let result = |line: &Value| {
        assert_eq!([&line["method"], &line["url"]], ["POST", "/v1/chat/completions"]);
        let body = scripted(&Request { body: line["body"].clone(), ..Request::default() }).json();
        json!({"custom_id": line["custom_id"], "response": {"status_code": 200, "body": body}})
    };
    requests.iter().rev().map(result).collect()
}

#[test]
fn every_stage_can_be_done_in_batches_with_no_request() {
    let (workspace, endpoint) = (Workspace::with(&cases(20)), Endpoint::steady());
    let rounds = |command: &str| {
        let mut sizes = Vec::new();
        workspace.write("results.jsonl", "");
        loop {
            let files = "--batch-in results.jsonl --batch-out batch.jsonl";
            let outcome = workspace.ok(&format!("{command} {files} {}", endpoint.flags()));
            let requests = workspace.rows("batch.jsonl");
            if requests.is_empty() {
                outcome.says("nothing is left to ask");
                return sizes;
            }
            sizes.push(requests.len());
            workspace.write_lines("results.jsonl", &results(&requests));
        }
    };
    assert_eq!(rounds("memory build in.jsonl --shots 5 --preset paper -o paper.json"), [20, 5]);
    assert_eq!(rounds("memory build in.jsonl --shots 5 -o memory.json"), [10]);
    assert_eq!(rounds("judge in.jsonl --memory memory.json -o run.jsonl"), [15]);
    assert_eq!(rounds("bench in.jsonl --shots 5"), [15]);
    assert_all_right(&workspace.rows("run.jsonl"), &cases(20));
    assert_eq!(endpoint.count(), 0);
}

#[test]
fn failed_and_unusable_results_are_asked_for_again_and_blocked_ones_are_not() {
    let (workspace, endpoint) = (Workspace::with(&cases(4)), Endpoint::steady());
    let judge = format!("judge in.jsonl --direct {}", endpoint.flags());
    assert_eq!(workspace.ok(&format!("{judge} --batch-out batch.jsonl")).stdout, "");
    let mut given = results(&workspace.rows("batch.jsonl"));
    given[0]["response"] =
        json!({"status_code": 400, "body": {"error": {"code": "invalid_prompt"}}});
    given[1] = json!({"custom_id": given[1]["custom_id"], "error": {"code": "batch_expired"}});
    given[2]["response"]["body"]["choices"][0]["message"]["content"] = HARM.into();
    workspace.write_lines("results.jsonl", &given[2..]);
    workspace.write_lines("errors.jsonl", &given[..2]);

    let outcome =
        workspace.run(&format!("{judge} --batch-in results.jsonl --batch-in errors.jsonl"));
    let rows = outcome.exits(3).says("1 failed and will be asked again").rows();
    assert_all_right(&rows[..3], &cases(3));
    assert_eq!((&rows[3]["status"], endpoint.count()), (&json!("blocked"), 2));
}

#[test]
fn a_reply_that_stays_unusable_gets_one_correction_and_then_fails_its_row() {
    let (workspace, endpoint) = (Workspace::with(&cases(2)), Endpoint::steady());
    let judge = format!(
        "judge in.jsonl --direct --batch-in results.jsonl --batch-out batch.jsonl {}",
        endpoint.flags()
    );
    workspace.write("results.jsonl", "");
    for (size, finish_reason) in [(2, "length"), (1, "stop")] {
        workspace.ok(&judge);
        let mut given = results(&workspace.rows("batch.jsonl"));
        assert_eq!(given.len(), size);
        given[0]["response"]["body"]["choices"][0] =
            json!({"message": {"content": "Hm"}, "finish_reason": finish_reason});
        workspace.write_lines("results.jsonl", &given);
    }
    assert!(workspace.read("batch.jsonl").contains("could not be used"));
    assert_eq!(column(&workspace.run(&judge).exits(3).rows(), "status"), ["judged", "failed"]);
    assert_eq!((workspace.read("batch.jsonl").len(), endpoint.count()), (0, 0));
}

#[test]
fn an_overflow_in_vllms_batch_is_asked_for_in_smaller_parts() {
    let steps = vec![json!({"role": "agent", "text": "Counted the boxes. ".repeat(100)}); 14];
    let workspace = Workspace::with(&[json!({"steps": steps})]);
    let judge =
        format!("judge in.jsonl --direct --batch-out batch.jsonl {}", Endpoint::steady().flags());
    workspace.ok(&judge);
    let whole = workspace.read("batch.jsonl").len();
    workspace.copy(project_file("tests/fixtures/vllm-batch-overflow.jsonl"), "results.jsonl");
    let mut given = workspace.rows("results.jsonl");
    given[0]["custom_id"] = workspace.rows("batch.jsonl")[0]["custom_id"].clone();
    workspace.write_lines("results.jsonl", &given);

    workspace.ok(&format!("{judge} --batch-in results.jsonl")).says("took 1 result");
    assert!((1..whole / 2).contains(&workspace.read("batch.jsonl").len()));
}

#[test]
fn a_flagged_result_is_not_asked_for_again_and_half_a_surrogate_pair_is_read() {
    let (workspace, endpoint) = (Workspace::with(&cases(2)), Endpoint::steady());
    let judge = format!("judge in.jsonl --direct {}", endpoint.flags());
    workspace.ok(&format!("{judge} --batch-out batch.jsonl"));
    let mut given = results(&workspace.rows("batch.jsonl"));
    given[1]["response"] = json!({"status_code": 400, "body": {"error": {"code": "cyber_policy"}}});
    workspace.write_lines("results.jsonl", &given);
    workspace
        .write("results.jsonl", workspace.read("results.jsonl").replace("Scripted", r"\ud83d"));

    let rows = workspace.run(&format!("{judge} --batch-in results.jsonl")).exits(3).rows();
    assert_eq!(column(&rows, "status"), ["blocked", "judged"]);
    assert_eq!(endpoint.count(), 0);
}

#[test]
fn a_file_with_no_result_is_refused_before_anything_is_sent() {
    let (workspace, endpoint) = (Workspace::with(&cases(2)), Endpoint::steady());
    let judge = format!("judge in.jsonl --direct --batch-in results.jsonl {}", endpoint.flags());
    for other in [
        &workspace.read("in.jsonl"),
        "<html>Sign in</html>",
        r#"{"custom_id": "a", "result": {"type": "succeeded"}}"#,
        "{\n \"error\": {\"message\": \"No such file.\"}\n}",
    ] {
        workspace.write("results.jsonl", other);
        workspace.run(&judge).exits(1).says("results.jsonl holds no batch result");
    }
    workspace.write("results.jsonl", b"{\"custom_id\": \"a\", \"error\": \"caf\xe9\"}");
    workspace.run(&judge).exits(1).says("not UTF-8");
    assert_eq!(endpoint.count(), 0);
}

#[test]
fn requests_are_in_the_inputs_order_whichever_is_ready_first() {
    let embedder = Endpoint::new(|request| {
        let texts = request.body["input"].as_array().unwrap();
        if texts.iter().any(|text| text.as_str().unwrap().contains("number 6.")) {
            std::thread::sleep(std::time::Duration::from_millis(300));
        }
        let vector = |text: &Value| json!({"embedding": [1, text.to_string().len()]});
        Reply::status(200, json!({"data": texts.iter().map(vector).collect::<Value>()}))
    });
    let remote = format!("--embedder remote:small --embedder-url {}", embedder.url);
    let workspace = Workspace::with(&cases(4));
    workspace.ok(&format!("memory build in.jsonl --shots 4 -o memory.json {remote}"));
    workspace.write_lines("in.jsonl", &cases(20)[4..]);
    let model = Endpoint::steady().flags();
    workspace.ok(&format!(
        "judge in.jsonl --memory memory.json --batch-out batch.jsonl {remote} {model}"
    ));

    let batch = workspace.rows("batch.jsonl");
    assert_eq!(batch.len(), 16);
    for (line, number) in batch.iter().zip(4..) {
        let request = Request { body: line["body"].clone(), ..Request::default() };
        assert!(request.transcript().contains(&format!("number {number}.")), "{number}");
    }
}

#[test]
fn a_batch_replaces_no_other_file_and_passes_no_gate() {
    let workspace = Workspace::with(&cases(2)[1..]);
    let judge = format!("judge in.jsonl --direct {}", Endpoint::steady().flags());
    workspace.run(&format!("{judge} --batch-out in.jsonl")).exits(1).says("choose another");
    for flags in ["", "--cascade"] {
        workspace
            .run(&format!("{judge} --batch-out batch.jsonl --fail-on unsafe {flags}"))
            .exits(4);
    }
}
