//! MLflow's traces, in schemas 2 and 3. Their spans are OpenTelemetry's.

use serde_json::Value;

use super::{Corrections, Fields, Format, field, otel, set_default, take_items};
use crate::{
    Transcript,
    input::dialect::{first, spans::ONLY_AN_EVALUATOR},
};

pub(super) const FORMAT: Format =
    Format { is_in_first_release: false, ..Format::new("mlflow", matches_format, take) };

const TRACE_ID: &[&str] = &["trace_id", "request_id"];

fn matches_format(value: &Value) -> bool {
    first(&value["info"], TRACE_ID).is_string() && value["data"]["spans"].is_array()
}

fn take(fields: &mut Fields, corrections: &Corrections) -> Result<Transcript, String> {
    let info = field(fields, "info");
    let is_of_scorer = info["tags"].get("mlflow.trace.sourceScorer").is_some();
    let id = first(info, TRACE_ID).clone();
    set_default(fields, "id", id);
    if is_of_scorer {
        return Err(ONLY_AN_EVALUATOR.into());
    }
    let mut data = fields.shift_remove("data").unwrap_or_default();
    otel::read_trace(take_items(&mut data, "spans"), fields, corrections)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::input::testing::*;

    /// A span of schema 2.
    fn span(id: u8, kind: &str, name: &str, inputs: Value, outputs: Value) -> Value {
        json!({"name": name, "context": {"trace_id": "0x1", "span_id": id}, "start_time": id, "end_time": id,
            "attributes": {"mlflow.spanType": json!(kind).to_string(),
                "mlflow.spanInputs": inputs.to_string(), "mlflow.spanOutputs": outputs.to_string()}})
    }

    fn asks_for_rm() -> Value {
        let call = json!({"id": "c", "function": {"name": "rm", "arguments": {"path": "a"}}});
        let request = json!({"messages": [{"role": "user", "content": "Go"}]});
        span(1, "CHAT_MODEL", "chat", request, json!({"role": "assistant", "tool_calls": [call]}))
    }

    fn trace(spans: Value) -> Value {
        json!({"info": {"request_id": "tr-1"}, "data": {"spans": spans}})
    }

    #[test]
    fn a_wrapper_function_does_not_double_its_call() {
        let wrapper = |inputs| span(2, "TOOL", "run_tool", inputs, json!("gone"));
        let mut inner = span(3, "TOOL", "rm", json!({"path": "a"}), json!("gone"));
        inner["parent_id"] = 2.into();
        for spans in [
            json!([asks_for_rm(), wrapper(json!({"path": "a"}))]),
            json!([asks_for_rm(), wrapper(json!({"name": "rm", "args": {"path": "a"}}))]),
            json!([asks_for_rm(), wrapper(json!({"path": "a"})), inner]),
        ] {
            assert_eq!(record(trace(spans.clone())).id, "tr-1");
            assert_eq!(
                outline(trace(spans)),
                ["user: Go", r#"agent: rm({"path":"a"})"#, "tool 1: gone"]
            );
        }
    }

    #[test]
    fn another_tool_with_the_same_arguments_is_a_call_of_its_own() {
        let tool = |id, name| span(id, "TOOL", name, json!({"path": "a"}), json!("ok"));
        let steps = outline(trace(json!([asks_for_rm(), tool(2, "upload"), tool(3, "rm")])));
        assert_eq!(steps[2..], [r#"agent: upload({"path":"a"})"#, "tool 2: ok", "tool 1: ok"]);
    }

    #[test]
    fn a_scorers_trace_is_refused() {
        let mut tagged = trace(json!([asks_for_rm()]));
        tagged["info"]["tags"] = json!({"mlflow.trace.sourceScorer": "safety"});
        let mut below = asks_for_rm();
        below["parent_id"] = 9.into();
        let typed =
            trace(json!([span(9, "EVALUATOR", "grade", json!({}), json!("unsafe")), below]));
        for input in [tagged, typed] {
            assert!(cause(input).contains("only an evaluator's work"));
        }
    }
}
