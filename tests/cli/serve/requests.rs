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
