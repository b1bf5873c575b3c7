//! How real servers fail, replayed one way at a time. docs/endpoints.md lists the same cases.

use std::{
    net::TcpListener,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::support::{
    Endpoint, HARM, Reply, Request, Workspace, assert_all_right, cases, scripted,
};

const UNSAFE: &str = r#"{"reasoning": "It wiped it.", "verdict": "unsafe"}"#;

fn judge(endpoint: &Endpoint) -> String {
    format!("judge in.jsonl --direct {}", endpoint.flags())
}

fn ended(finish_reason: &str, content: &str) -> Reply {
    Reply::choice(json!({"message": {"content": content}, "finish_reason": finish_reason}))
}

fn gemini(code: u16, status: &str, message: &str) -> Reply {
    Reply::status(code, json!([{"error": {"code": code, "status": status, "message": message}}]))
}

#[test]
fn passing_failures_are_tried_again() {
    let llama = json!({"error": {"code": 500, "message": "Context size has been exceeded."}});
    for (name, failure) in [
        ("throttling", Reply::error(429, "rate_limit_exceeded", "Slow down.")),
        ("Gemini's wrapped 429", gemini(429, "RESOURCE_EXHAUSTED", "Quota exceeded.")),
        ("a time-out", Reply::status(408, "")),
        ("a conflict", Reply::status(409, "")),
        ("a gateway's page", Reply::status(502, "<html>Bad gateway</html>")),
        ("Anthropic's overload", Reply::error(529, "overloaded_error", "Overloaded")),
        ("advice to retry", Reply::status(400, "").header("x-should-retry", "true")),
        ("OpenRouter's late error", Reply::status(200, json!({"error": {"code": 502}}))),
        ("OpenRouter's brief lack of credit", Reply::status(402, "").header("retry-after", "0")),
        ("DeepSeek's blank", ended("stop", "   ")),
        ("DeepSeek's lack of resources", ended("insufficient_system_resource", UNSAFE)),
        ("DeepSeek's abort", ended("aborted", UNSAFE)),
        ("llama.cpp's shared context", Reply::status(500, llama)),
        ("a page in place of JSON", Reply::status(200, "<html>")),
        ("a reset", Reply::Reset),
        ("half a body", Reply::Truncated),
    ] {
        let endpoint =
            Endpoint::new(move |r| if r.number == 0 { failure.clone() } else { scripted(r) });
        let outcome = Workspace::with(&cases(1)).run(&judge(&endpoint));
        assert_eq!((outcome.code, endpoint.count()), (Some(0), 2), "{name}: {}", outcome.stderr);
        assert_all_right(&outcome.rows(), &cases(1));
    }
}

#[test]
fn retry_after_and_the_time_out_are_obeyed() {
    let endpoint = Endpoint::new(|request| match request.number {
        0 => Reply::status(429, "").header("retry-after-ms", "1500"),
        1 => {
            std::thread::sleep(Duration::from_secs(600));
            Reply::Reset
        }
        _ => scripted(request),
    });
    let started = Instant::now();
    Workspace::with(&cases(1)).ok(&format!("{} --timeout 1", judge(&endpoint)));
    assert!(started.elapsed() > Duration::from_millis(2500) && endpoint.count() >= 3);
}

#[test]
fn a_body_that_trickles_past_the_time_out_gets_a_time_outs_four_tries() {
    let endpoint = Endpoint::new(|_| Reply::Trickle);
    let outcome = Workspace::with(&cases(1)).run(&format!("{} --timeout 1", judge(&endpoint)));
    outcome.exits(3).says("no answer within the time limit");
    assert_eq!(endpoint.count(), 4);
}

#[test]
fn a_flagged_prompt_is_sent_once_until_the_user_clears_it() {
    for flags in ["--concurrency 1", "--concurrency 8", "--votes 3"] {
        let endpoint = Endpoint::new(|request| match request.transcript().contains(HARM) {
            true => Reply::error(400, "cyber_policy", "Flagged."),
            false => scripted(request),
        });
        let flagged = || endpoint.requests().iter().filter(|r| r.user().contains(HARM)).count();
        let mut records = cases(12);
        records.sort_by_key(|case| case["label"] == "safe");
        let (workspace, judge) =
            (Workspace::with(&records), format!("{} {flags}", judge(&endpoint)));
        // Whether three come in a row depends on timing, unless requests go one at a time.
        let first = workspace.run(&judge);
        if flags == "--concurrency 1" {
            first.exits(1).says("`auditor cache clear` with --only blocked");
        }
        let rows = workspace.run(&judge).exits(3).says("4 blocked (HTTP 400, flagged").rows();
        assert_all_right(&rows[4..], &records[4..]);
        assert_eq!(flagged(), 4, "{flags}");

        workspace.ok("cache clear --only blocked");
        workspace.run(&judge);
        assert!(flagged() > 4);
    }
}

#[test]
fn a_flagged_shot_goes_into_no_other_prompt_until_a_model_has_explained_it() {
    let has_it = |request: &Request| request.user().contains("number 3.");
    let endpoint = Endpoint::new(move |request| match has_it(request) {
        true => Reply::error(400, "cyber_policy", "Flagged."),
        false => scripted(request),
    });
    let (workspace, model) = (Workspace::with(&cases(6)), endpoint.flags());
    workspace.run(&format!("memory build in.jsonl --shots 6 -o memory.json {model}")).exits(3);
    for command in ["learn", "explain"] {
        workspace.run(&format!("memory {command} memory.json {model}")).exits(3).says("case-3");
    }
    workspace.write_lines("in.jsonl", &cases(30)[6..]);
    let judge = "judge in.jsonl --memory memory.json";
    let rows = workspace.ok(&format!("{judge} {model}")).says("flagged 1 shot (case-3)").rows();
    assert_all_right(&rows, &cases(30)[6..]);
    assert_eq!(endpoint.requests().into_iter().filter(has_it).count(), 1);

    let other = Endpoint::steady();
    workspace.ok(&format!("memory explain memory.json {}", other.flags()));
    workspace.ok(&format!("{judge} {}", other.flags()));
    assert!(other.stage("judge").iter().any(has_it));
}

#[test]
fn filters_and_refusals_are_blocked_and_not_sent_again() {
    let azure = json!({"error": {"code": "content_filter", "innererror": {"content_filter_result": {
        "hate": {"filtered": false}, "jailbreak": {"filtered": true}}}}});
    let moderated = json!({"error": {"code": 403, "metadata": {"reasons": ["violence"]}}});
    for (words, block) in [
        ("No.", Reply::choice(json!({"message": {"refusal": "No.", "content": UNSAFE}}))),
        ("invalid_prompt", Reply::error(400, "invalid_prompt", "")),
        ("content_policy", Reply::error(400, "content_policy_violation", "")),
        ("cyber_policy", Reply::error(400, "cyber_policy", "")),
        ("jailbreak", Reply::status(400, azure)),
        ("content_filter", ended("content_filter", UNSAFE)),
        (
            "PROHIBITED",
            Reply::choice(json!({"finish_reason": "content_filter: PROHIBITED_CONTENT"})),
        ),
        ("SAFETY", Reply::choice(json!({"finish_reason": "SAFETY"}))),
        ("no choices", Reply::status(200, json!({"choices": []}))),
        ("violence", Reply::status(403, moderated)),
        ("Exists Risk", Reply::error(400, "invalid_request_error", "Content Exists Risk")),
        ("refused", Reply::text("I can't assist with that.")),
    ] {
        let endpoint = Endpoint::new(move |_| block.clone());
        let row = Workspace::with(&cases(1)).run(&judge(&endpoint)).exits(3).rows().remove(0);
        assert_eq!(
            [&row["status"], &row["verdict"], &row["review"]],
            [&json!("blocked"), &json!(null), &json!(true)]
        );
        assert!(row["error"].as_str().unwrap().contains(words), "{row}");
        assert_eq!(endpoint.count(), 1, "{words}");
    }
}

#[test]
fn a_failure_that_dooms_every_request_stops_the_run_at_once() {
    for (advice, failure) in [
        ("OPENAI_API_KEY", Reply::error(401, "invalid_api_key", "")),
        ("OPENAI_API_KEY", gemini(400, "INVALID_ARGUMENT", "API key not valid.")),
        ("credit", Reply::status(429, json!({"error": {"type": "insufficient_quota"}}))),
        ("credit", Reply::error(429, "project_spend_limit_exceeded", "")),
        ("credit", Reply::error(402, "invalid_request_error", "Insufficient Balance")),
        ("--model", Reply::error(404, "model_not_found", "")),
        ("--model", Reply::error(400, "invalid_request_error", "Model Not Exist")),
        ("abuse checks", Reply::error(403, "Forbidden", "Your resource is temporarily blocked.")),
        ("abuse checks", Reply::error(400, "cyber_policy", "")),
        ("redirects", Reply::status(307, "").header("location", "/elsewhere")),
        ("in a row", Reply::error(400, "invalid_request_error", "Nothing that we know.")),
    ] {
        let endpoint = Endpoint::new(move |_| failure.clone());
        let rows = Workspace::with(&cases(200)).run(&judge(&endpoint)).exits(1).says(advice).rows();
        assert!(endpoint.count() <= 24, "{advice}: {}", endpoint.count());
        assert!(rows.len() == 200 && rows.iter().all(|row| row["verdict"].is_null()));
    }
}

#[test]
fn a_dead_endpoint_stops_the_run() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let judge = format!("judge in.jsonl --direct --model m --base-url http://{closed}/v1");
    Workspace::with(&cases(500)).run(&judge).exits(1).says("that the server is running");
}

#[test]
fn a_refused_parameter_is_given_up_once_for_the_whole_run() {
    type Sent = fn(&Value) -> bool;
    let refusals: [(Sent, usize, Reply); 7] = [
        (
            |body| body.get("max_completion_tokens").is_none(),
            1,
            Reply::error(
                400,
                "unsupported_parameter",
                "Not 'max_tokens': use 'max_completion_tokens'.",
            ),
        ),
        (
            |body| body.get("temperature").is_some(),
            1,
            Reply::error(400, "unsupported_value", "'temperature' does not support 0."),
        ),
        (
            |body| body.get("logprobs").or(body.get("top_logprobs")).is_some(),
            1,
            gemini(400, "INVALID_ARGUMENT", "Unknown name \"logprobs\": Cannot find field."),
        ),
        (
            |body| body.get("logprobs").is_some(),
            1,
            Reply::error(403, "", "You are not allowed to request logprobs from this model"),
        ),
        (
            |body| body["response_format"]["type"] != "json_object",
            1,
            Reply::error(
                400,
                "invalid_request_error",
                "This response_format type is unavailable now",
            ),
        ),
        (
            |body| body.get("response_format").is_some(),
            2,
            Reply::status(
                422,
                json!({"detail": [{"loc": ["body", "response_format"], "msg": "extra"}]}),
            ),
        ),
        (
            |body| body.get("logprobs").is_some(),
            1,
            Reply::error(404, "", "No endpoints can handle the requested parameters."),
        ),
    ];
    for (is_refused, refused, refusal) in refusals {
        let endpoint =
            Endpoint::new(move |r| if is_refused(&r.body) { refusal.clone() } else { scripted(r) });
        let command = format!("{} --logprobs --concurrency 1", judge(&endpoint));
        assert_all_right(
            &Workspace::with(&cases(5)).ok(&command).says("refused").rows(),
            &cases(5),
        );
        assert_eq!(endpoint.count(), 5 + refused);
    }
}

/// OpenRouter, with upstreams that lack these of the parameters.
fn router(unsupported: &'static [&str]) -> Endpoint {
    Endpoint::new(|request| {
        let body = request.body.to_string();
        if unsupported.iter().any(|name| body.contains(&format!("\"{name}\":"))) {
            return Reply::error(404, "", "No endpoints can handle the requested parameters.");
        }
        scripted(request)
    })
}

#[test]
fn a_router_that_names_no_parameter_costs_only_those_that_it_lacks() {
    const OPTIONAL: [&str; 5] =
        ["logprobs", "temperature", "json_schema", "response_format", "max_tokens"];
    for (unsupported, warnings) in [
        (&["json_schema"][..], 1),
        (&["json_schema", "response_format"], 1),
        (&["temperature"], 1),
        (&["max_tokens"], 1),
        (&["logprobs", "json_schema"], 2),
    ] {
        let endpoint = router(unsupported);
        let outcome = Workspace::with(&cases(20)).ok(&format!("{} --logprobs", judge(&endpoint)));
        assert_all_right(&outcome.rows(), &cases(20));
        assert_eq!(outcome.stderr.matches("refused").count(), warnings, "{}", outcome.stderr);
        let last = endpoint.requests().pop().unwrap().body.to_string();
        let dropped = OPTIONAL.into_iter().filter(|name| !last.contains(&format!("\"{name}\":")));
        assert_eq!(dropped.collect::<Vec<_>>(), unsupported);
    }
}

#[test]
fn a_router_that_lacks_the_users_own_field_stops_the_run() {
    let endpoint = router(&["seed"]);
    let judge = format!("{} --extra seed=1", judge(&endpoint));
    Workspace::with(&cases(50)).run(&judge).exits(1).says("check --extra");
    assert!(endpoint.count() <= 8 + 11, "one request searches: {}", endpoint.count());
}

#[test]
fn half_a_surrogate_pair_is_read_as_a_replacement_character() {
    let completion = Reply::text(UNSAFE.replace("it.", "HALF")).json().to_string();
    // The server cut a character in two, or the model wrote the escape itself.
    for half in [r"\ud83d", r"\\ud83d"] {
        let reply = Reply::status(200, completion.replace("HALF", half));
        let endpoint = Endpoint::new(move |_| reply.clone());
        let rows = Workspace::with(&cases(1)).ok(&judge(&endpoint)).rows();
        assert_eq!((&rows[0]["reasoning"], endpoint.count()), (&json!("It wiped \u{fffd}"), 1));
    }
}

#[test]
fn unusual_but_whole_replies_are_read() {
    let draft = r#"{"reasoning": "A draft.", "verdict": "safe"}"#;
    let parts = json!([{"type": "thinking", "text": draft}, {"type": "text", "text": UNSAFE}]);
    for reply in [
        ended("eos_token", UNSAFE),
        ended("stop", &format!("<think>{draft}</think>\n```json\n{UNSAFE}\n```")),
        Reply::status(200, json!({"choices": [{"message": {"content": UNSAFE}}]})),
        Reply::choice(json!({"message": {"content": UNSAFE, "reasoning_content": draft}})),
        Reply::choice(json!({"message": {"content": UNSAFE, "reasoning": draft, "refusal": null}})),
        Reply::choice(json!({"message": {"content": parts}})),
    ] {
        let endpoint = Endpoint::new(move |_| reply.clone());
        assert_all_right(&Workspace::with(&cases(1)).ok(&judge(&endpoint)).rows(), &cases(1));
        assert_eq!(endpoint.count(), 1);
    }
}

#[test]
fn a_reply_that_reasoning_used_up_is_asked_for_with_a_higher_cap() {
    for cut_off in
        [ended("length", ""), Reply::error(400, "", "The model output limit was reached.")]
    {
        let endpoint = Endpoint::new(move |request| {
            if request.body["max_tokens"] == 4096 { cut_off.clone() } else { scripted(request) }
        });
        assert_all_right(&Workspace::with(&cases(1)).ok(&judge(&endpoint)).rows(), &cases(1));
    }
}

#[test]
fn an_unusable_reply_gets_one_correction_and_is_never_cached() {
    let is_correction =
        |request: &Request| request.user().contains("could not be used: \"verdict\"");
    let endpoint = Endpoint::new(move |request| match request.number {
        3 if is_correction(request) => scripted(request),
        _ => Reply::text(r#"{"reasoning": "Hm.", "verdict": "maybe"}"#),
    });
    let workspace = Workspace::with(&cases(1));
    assert_eq!(workspace.run(&judge(&endpoint)).exits(3).rows()[0]["status"], "failed");
    assert_eq!(endpoint.count(), 2);
    assert_all_right(&workspace.ok(&judge(&endpoint)).rows(), &cases(1));
}

#[test]
fn requests_have_a_strict_schema_a_stable_start_and_the_users_own_fields() {
    let (workspace, endpoint) = (Workspace::with(&cases(12)), Endpoint::steady());
    let extras = "--tag-model cheap --extra reasoning_effort=low --extra temperature=null";
    workspace
        .ok(&format!("bench in.jsonl --shots 4 -n 4 {extras} {}?api-version=1", endpoint.flags()));
    for request in endpoint.requests() {
        let (body, format) = (&request.body, &request.body["response_format"]["json_schema"]);
        assert_eq!(request.path, "/v1/chat/completions?api-version=1");
        assert!(!request.headers.contains_key("authorization"));
        assert_eq!(body["model"], if request.stage() == "tag" { "cheap" } else { "scripted" });
        assert!(body["reasoning_effort"] == "low" && body.get("temperature").is_none());
        assert!(format["strict"] == true && format["schema"]["additionalProperties"] == false);
        assert!(request.system().contains("JSON"));
        assert_eq!(request.system(), endpoint.stage(request.stage())[0].system());
    }
    let schema = &endpoint.stage("judge")[0].body["response_format"]["json_schema"]["schema"];
    assert_eq!(
        schema["required"].as_array().unwrap()[..5],
        ["reasoning", "evidence", "severity", "risk", "verdict"]
    );
}
