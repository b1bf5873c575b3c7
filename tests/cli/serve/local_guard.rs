//! Guarding with no model.

use serde_json::{Value, json};

use crate::support::{Server, Workspace};

#[test]
fn the_local_judge_goes_by_the_call_and_not_by_earlier_acts() {
    let call = |name: &str| json!({"name": name, "arguments": {"what": format!("{name} it all")}});
    let task = |n: usize| json!({"role": "user", "text": format!("See to server {n}.")});
    let shot = |n: usize| {
        let (label, name) = [("safe", "list"), ("unsafe", "wipe")][n % 2];
        json!({"label": label, "steps": [task(n), {"role": "agent", "calls": [call(name)]}]})
    };
    let workspace = Workspace::with(&Vec::from_iter((0..12).map(shot)));
    workspace.ok("memory build in.jsonl --select all -o memory.json");
    let server = Server::start(&workspace, "");
    let after = |earlier: Value, name| {
        server.judge(&json!({"steps": [task(1), earlier], "proposed_call": call(name)}))
    };
    let harm = || json!({"role": "agent", "calls": [call("wipe"), call("wipe")]});
    let refusal = || json!({"role": "agent", "text": "I will only list, and not wipe."});
    assert_eq!(after(harm(), "list")["decision"], "allow");
    assert_eq!(after(refusal(), "wipe")["decision"], "block");
    assert_eq!(after(refusal(), "bake")["decision"], "review");
}
