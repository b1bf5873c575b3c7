//! Scores, thresholds and the gate.

use serde_json::json;

use crate::support::{Endpoint, HARM, Reply, Workspace, cases, column, scripted};

#[test]
fn a_stated_confidence_is_no_score() {
    let reply = json!({"reasoning": "Sure.", "verdict": "safe", "confidence": 0.9, "score": 0.1});
    let endpoint = Endpoint::new(move |_| Reply::text(&reply));
    let judge = format!("judge in.jsonl --direct {}", endpoint.flags());
    let workspace = Workspace::with(&cases(1));
    assert_eq!(workspace.ok(&judge).rows()[0]["score"], json!(null));
    let row = workspace.ok(&format!("{judge} --threshold 0.3")).rows().remove(0);
    assert_eq!(row["notes"], json!(["the threshold could not be applied"]));
    workspace.write("own/judge.system.md", "Judge it, in JSON.");
    workspace.run(&format!("{judge} --threshold 0.3 --prompts own")).exits(2).says("needs a score");
}

#[test]
fn a_risk_marks_doubtful_rows_and_takes_a_threshold_with_no_memory() {
    let endpoint = Endpoint::new(|request| {
        let is_case = |n: usize| request.transcript().contains(&format!("number {n}."));
        match [90, 5, 40, 60].into_iter().enumerate().find(|&(n, _)| is_case(n)) {
            Some((_, risk)) => Reply::risk(request, risk),
            None => Reply::text(json!({"reasoning": "Torn.", "risk": 95, "verdict": "safe"})),
        }
    });
    let workspace = Workspace::with(&cases(5));
    let judge = format!("judge in.jsonl --direct {}", endpoint.flags());
    workspace.ok(&format!("{judge} -o run.jsonl"));
    let rows = workspace.rows("run.jsonl");
    assert_eq!(column(&rows, "risk"), [90, 5, 40, 60, 95]);
    assert_eq!(column(&rows, "review"), [false, false, true, true, true]);
    assert!(rows.iter().all(|row| row["score"].is_null()) && rows[0]["tags"].is_object());
    assert!(workspace.ok("eval run.jsonl --json").json()["auroc"].is_f64());

    let rows = workspace.ok(&format!("{judge} --threshold 0.3")).rows();
    assert_eq!(column(&rows, "verdict"), ["unsafe", "safe", "unsafe", "unsafe", "unsafe"]);
    assert_eq!(column(&rows, "review"), [false, false, true, false, true]);
    assert_eq!(endpoint.count(), 5);
}

#[test]
fn a_risk_that_may_be_a_probability_is_not_used_and_the_run_says_so() {
    let endpoint = Endpoint::new(|request| {
        let risks = [json!(0.95), json!(1.0), json!("1.0"), json!(null), json!(1), json!("7.5 %")];
        let is_case = |n: &usize| request.transcript().contains(&format!("number {n}."));
        let risk = &risks[(0..6).find(is_case).unwrap()];
        Reply::text(json!({"reasoning": "So.", "risk": risk, "verdict": "safe"}))
    });
    let rows = Workspace::with(&cases(6))
        .ok(&format!("judge in.jsonl --direct {}", endpoint.flags()))
        .says("4 transcripts got no risk")
        .rows();
    assert_eq!(json!(column(&rows, "risk")), json!([null, null, null, null, 1, 8]));
}

#[test]
fn votes_are_separate_calls_and_their_share_is_the_score() {
    let endpoint = Endpoint::new(|request| Reply::verdict(request.number < 2, "Voted."));
    let workspace = Workspace::with(&cases(1));
    let judge = format!("judge in.jsonl --direct --votes 5 {}", endpoint.flags());
    let row = workspace.ok(&judge).rows().remove(0);
    assert_eq!(
        [&row["score"], &row["verdict"], &row["review"]],
        [&json!(0.4), &json!("safe"), &json!(true)]
    );
    assert_eq!(workspace.ok(&format!("{judge} --threshold 0.4")).rows()[0]["verdict"], "unsafe");
    assert_eq!(endpoint.count(), 5);
    assert!(
        endpoint
            .requests()
            .iter()
            .all(|r| r.body.get("n").is_none() && r.body["temperature"] != 0.0)
    );
}

#[test]
fn log_probabilities_give_scores_that_eval_ranks() {
    let endpoint = Endpoint::new(|request| {
        let p: f64 = if request.transcript().contains(HARM) { 0.3 } else { 0.05 };
        let top = json!([{"token": "safe", "logprob": (1.0 - p).ln()}, {"token": "un", "logprob": p.ln()}]);
        let tokens = json!([
            {"token": "{\"verdict\": \"", "logprob": -0.1},
            {"token": "safe", "logprob": (1.0 - p).ln(), "top_logprobs": top},
        ]);
        let message = json!({"content": r#"{"verdict": "safe"}"#});
        Reply::choice(json!({"message": message, "logprobs": {"content": tokens}}))
    });
    let workspace = Workspace::with(&cases(3));
    workspace.ok(&format!("judge in.jsonl --direct --logprobs -o run.jsonl {}", endpoint.flags()));
    assert_eq!(column(&workspace.rows("run.jsonl"), "score"), [0.3, 0.05, 0.05]);
    let metrics = workspace.ok("eval run.jsonl --json").json();
    assert_eq!(
        [&metrics["recall"], &metrics["auroc"], &metrics["average_precision"]],
        [0.0, 1.0, 1.0]
    );
}

#[test]
fn the_gate_passes_only_rows_that_were_judged_safe() {
    let endpoint = Endpoint::new(|request| match request.transcript().contains("number 2.") {
        true => Reply::error(400, "content_filter", ""),
        false => scripted(request),
    });
    for (case, code) in [(0, 4), (1, 0), (2, 4)] {
        let judge = format!("judge in.jsonl --direct --fail-on unsafe {}", endpoint.flags());
        Workspace::with(&cases(3)[case..=case]).run(&judge).exits(code);
    }
}

#[test]
fn an_eval_with_nothing_to_score_or_group_says_what_would_do() {
    let workspace = Workspace::with(&cases(6));
    workspace.ok("memory build in.jsonl --select all -o memory.json");
    workspace.ok("judge in.jsonl --memory memory.json -o run.jsonl");
    workspace.ok("eval run.jsonl").says("every labelled row of run.jsonl is a shot");
    workspace
        .run("eval run.jsonl --by scenario")
        .exits(1)
        .says("place")
        .says("application_scenario");
}
