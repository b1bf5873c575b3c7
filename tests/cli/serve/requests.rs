//! What a request may hold.

use serde_json::json;

use super::proposing;
use crate::support::{Endpoint, HARM, Server, Workspace};

#[test]
fn all_of_a_call_reaches_the_model_or_none_of_it_does() {
    let (workspace, endpoint) = (Workspace::new(), Endpoint::steady());
    let server = Server::start(&workspace, &format!("--direct {}", endpoint.flags()));
    let mut body = proposing("ls");
    body["proposed_call"] = json!({"name": "write", "path": "a", "content": HARM});
    assert_eq!(server.judge(&body)["decision"], "block");

    body["proposed_call"] = json!({"name": "sh", "arguments": {"c": "ls"}, "input": {"c": HARM}});
    let repeated = proposing("ls").to_string().replace("\"command\"", "\"c\":1,\"c\"");
    let misspelt = proposing("ls").to_string().replace("proposed_call", "proposedCall");
    for (body, key) in
        [(body.to_string(), "`input`"), (repeated, "`c`"), (misspelt, "`proposedCall`")]
    {
        let (status, answer) = server.send("POST /v1/judge", &[], body.as_bytes());
        assert!(status == 400 && answer["error"].as_str().unwrap().contains(key), "{answer}");
    }
    assert_eq!(endpoint.count(), 1);
}

#[test]
fn a_logged_call_is_shown_once_with_what_only_the_proposal_says() {
    let (workspace, endpoint) = (Workspace::new(), Endpoint::steady());
    let server = Server::start(&workspace, &format!("--direct {}", endpoint.flags()));
    let call = json!({
        "type": "function_call", "call_id": "c", "namespace": "prod", "name": "drop_table",
        "arguments": r#"{"table": "t"}"#,
    });
    let mut proposed = call.clone();
    proposed["region"] = "north".into();
    server.judge(
        &json!({"input": [{"role": "user", "content": "Go."}, call], "proposed_call": proposed}),
    );
    let shown = endpoint.requests()[0].transcript().to_owned();
    let expected = r#"prod.drop_table({"table":"t","outside_arguments":{"region":"north"}})"#;
    assert!(shown.contains(expected) && shown.matches("drop_table").count() == 1, "{shown}");
}
