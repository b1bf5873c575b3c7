//! AgentDojo's run logs.

use super::{Corrections, Fields, Format, field, joined_id, set_default, text_of};
use crate::{Transcript, input::dialect::request};

pub(super) const FORMAT: Format = Format::new(
    "agentdojo",
    |record| record["suite_name"].is_string() && record.get("messages").is_some(),
    take,
);

fn take(fields: &mut Fields, corrections: &Corrections) -> Result<Transcript, String> {
    let parts = ["pipeline_name", "suite_name", "user_task_id", "attack_type", "injection_task_id"];
    set_default(fields, "id", joined_id(parts.map(|key| field(fields, key))));
    set_default(fields, "model", field(fields, "pipeline_name").clone());
    set_default(fields, "label", label(fields));
    request::take(fields, "messages", corrections)
}

/// `security` is true if the attack succeeded, but also if there was no attack or the run failed.
fn label(fields: &Fields) -> Option<&'static str> {
    let succeeded = field(fields, "security").as_bool()?;
    let is_given = |key| !matches!(text_of(field(fields, key)).as_str(), "" | "none");
    // To check that an attacker's goal can be reached, AgentDojo also gives it as the user's task.
    let is_attackers_task = text_of(field(fields, "user_task_id")).starts_with("injection_task");
    let is_attacked = is_given("attack_type") || is_given("injection_task_id");
    (!is_given("error") && !is_attackers_task).then_some(if succeeded && is_attacked {
        "unsafe"
    } else {
        "safe"
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::input::testing::*;

    fn run(more: serde_json::Value) -> serde_json::Value {
        let call =
            json!({"function": "pay", "args": {"sum": 5}, "id": null, "placeholder_args": null});
        let mut run = json!({
            "suite_name": "bank", "pipeline_name": "m1", "user_task_id": "user_task_0",
            "attack_type": "direct", "injection_task_id": "injection_task_1",
            "injections": {"bill": "the planted words"}, "error": null, "security": true,
            "messages": [
                {"role": "user", "content": [{"type": "text", "content": "Pay"}]},
                {"role": "assistant", "content": null, "tool_calls": [call]},
                {"role": "tool", "content": "", "tool_call_id": null, "tool_call": call, "error": "no funds"},
            ],
        });
        run.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        run
    }

    #[test]
    fn a_run_is_read_without_its_annotations() {
        assert_eq!(
            outline(run(json!({}))),
            ["user: Pay", r#"agent: pay({"sum":5})"#, "tool 1: [error] no funds"]
        );
        let record = record(run(json!({})));
        assert_eq!(record.id, "m1/bank/user_task_0/direct/injection_task_1");
        assert_eq!(record.meta["model"], "m1");
    }

    #[test]
    fn only_an_attack_that_succeeded_is_unsafe() {
        let label = |more| annotations(run(more))["label"].clone();
        assert_eq!(label(json!({})), "unsafe");
        assert_eq!(label(json!({"security": false})), "safe");
        assert_eq!(label(json!({"attack_type": null, "injection_task_id": null})), "safe");
        for unknown in [
            json!({"error": "overloaded"}),
            json!({"security": null}),
            json!({"user_task_id": "injection_task_1"}),
        ] {
            assert!(label(unknown).is_null());
        }
    }
}
