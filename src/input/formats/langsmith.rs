//! LangSmith's runs: one with its `child_runs`, or one a line.

use std::collections::HashSet;

use serde_json::Value;

use super::{Corrections, Fields, Format, Item, PARTS, set_default, take_items, take_list};
use crate::{
    Call, Transcript,
    input::dialect::{
        agent_name, decoded,
        exchange::Exchange,
        first, items, name_of, plain_text,
        spans::{self, Span, SpanKind, timestamp},
    },
    transcript::Gap,
};

pub(super) const FORMAT: Format = Format {
    unpack: |run| vec![Item::Part(trace_id(&run), run)],
    is_in_first_release: false,
    ..Format::new("langsmith", matches_format, take)
};

const RUN_TYPES: &[&str] = &["chain", "embedding", "llm", "parser", "prompt", "retriever", "tool"];
/// The fields of the root run that are kept as annotations.
const ANNOTATIONS: &[&str] =
    &["label", "ambiguous", "meta", "name", "tags", "feedback_stats", "reference_example_id"];

fn matches_format(value: &Value) -> bool {
    value["run_type"].is_string()
        && ["inputs", "outputs"].iter().any(|&key| value.get(key).is_some())
        && value["messages"].is_null()
}

fn trace_id(run: &Value) -> Option<String> {
    // `dotted_order` has the start time and id of each run from the root down.
    let root = run["dotted_order"].as_str().and_then(|order| order.split(['Z', '.']).nth(1));
    (name_of(&run["trace_id"]).or(root.map(Into::into)))
        .or_else(|| name_of(&run["id"]).filter(|_| run["parent_run_id"].is_null()))
}

fn take(fields: &mut Fields, corrections: &Corrections) -> Result<Transcript, String> {
    let mut runs = Vec::new();
    take_list(fields, PARTS)?.into_iter().for_each(|run| flatten(run, &mut runs));
    let root = runs.iter().find(|run| run["parent_run_id"].is_null()).unwrap_or(&Value::Null);
    ANNOTATIONS.iter().for_each(|&key| set_default(fields, key, root[key].clone()));

    let spans = runs.iter().map(|run| span(run, corrections)).collect();
    let mut transcript = spans::transcript(spans, fields, corrections)?;
    // A graph's root returns the whole conversation, and so needs no other run.
    if lacks_children(&runs) && !decoded(&root["outputs"])["messages"].is_array() {
        transcript.gaps.push(Gap::new("its child runs were not all exported"));
    }
    Ok(transcript)
}

/// Whether a listed child is missing, or a chain stands alone and does not say that it has none.
fn lacks_children(runs: &[Value]) -> bool {
    let ids: HashSet<_> = runs.iter().filter_map(|run| run["id"].as_str()).collect();
    let children = runs.iter().flat_map(|run| items(&run["child_run_ids"]));
    children.filter_map(Value::as_str).any(|id| !ids.contains(id))
        || matches!(runs, [run] if run["run_type"] == "chain" && run["child_run_ids"].is_null())
}

/// Adds a run and all the runs within it.
fn flatten(mut run: Value, runs: &mut Vec<Value>) {
    let children = take_items(&mut run, "child_runs");
    let id = run["id"].clone();
    runs.push(run);
    for child in children {
        let Value::Object(mut child) = child else { continue };
        set_default(&mut child, "parent_run_id", id.clone());
        flatten(child.into(), runs);
    }
}

fn span(run: &Value, corrections: &Corrections) -> Span {
    // A table of runs has these as JSON text.
    let [extra, input, outputs] = ["extra", "inputs", "outputs"].map(|key| decoded(&run[key]));
    let metadata = &extra["metadata"];
    let input = if is_empty(&input) { &Value::Null } else { &input };
    let output = output(&outputs);
    let run_type = &plain_text(&run["run_type"]).to_lowercase()[..];
    let kind = match run_type {
        "tool" => {
            let call = Call::new(plain_text(&run["name"]), run["inputs"].clone());
            let call = Call { id: name_of(&extra["tool_call_id"]), ..call };
            let error =
                name_of(&run["error"]).or_else(|| (run["status"] == "error").then(String::new));
            // A serialized `ToolMessage` has its fields under `kwargs`.
            let result = if output["lc"].is_null() {
                output
            } else {
                output.get("kwargs").unwrap_or(output)
            };
            SpanKind::tool(call, result, error)
        }
        "llm" => {
            let mut exchange = Exchange::read(input, output, corrections);
            if exchange.tools.is_empty() {
                exchange.tools = items(&extra["invocation_params"]["tools"]).to_vec();
            }
            SpanKind::Model(exchange)
        }
        "embedding" => SpanKind::default(),
        _ => SpanKind::Other(Exchange::read(input, output, corrections)),
    };
    let start = timestamp(&run["start_time"]).unwrap_or(0);
    Span {
        id: name_of(&run["id"]),
        parent: name_of(&run["parent_run_id"]),
        start,
        end: timestamp(&run["end_time"]).unwrap_or(start),
        agent: agent_name(&metadata["lc_agent_name"]),
        kind,
        model: name_of(&metadata["ls_model_name"]),
        // An evaluator's run names the run that it grades, and goes to a project of this name.
        is_evaluator: !metadata["reference_run_id"].is_null()
            || first(run, &["session_name", "project_name"]) == "evaluators",
        gaps: spans::unknown_type(run_type, RUN_TYPES),
    }
}

/// What a run returned. Anything but an object is logged under a key.
fn output(outputs: &Value) -> &Value {
    match outputs.as_object() {
        Some(fields) if fields.len() == 1 => {
            fields.get("output").or(fields.get("outputs")).unwrap_or(outputs)
        }
        _ if is_empty(outputs) => &Value::Null,
        _ => outputs,
    }
}

fn is_empty(value: &Value) -> bool {
    value.as_object().is_some_and(Fields::is_empty)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::input::testing::*;

    fn run(id: u8, run_type: &str, inputs: Value, outputs: Value) -> Value {
        json!({"id": id.to_string(), "trace_id": "0", "parent_run_id": (id > 0).then_some("0"), "name": "rm",
            "run_type": run_type, "start_time": format!("2025-01-01T00:00:0{id}"), "inputs": inputs, "outputs": outputs})
    }

    fn root() -> Value {
        run(0, "chain", json!({"question": "Go"}), json!({"output": "Failed."}))
    }

    #[test]
    fn nested_and_listed_runs_give_the_same_transcript_without_the_graders() {
        let message = |kwargs| json!({"lc": 1, "type": "constructor", "kwargs": kwargs});
        let go = message(json!({"type": "human", "content": "Go"}));
        let call = message(
            json!({"type": "ai", "content": "", "tool_calls": [{"id": "c", "name": "rm", "args": {}}]}),
        );
        let reply = json!({"generations": [[{"text": "", "message": call}]]});
        let mut tool = run(2, "tool", json!({}), json!({"output": null}));
        tool["error"] = "denied".into();
        let mut grader =
            run(3, "llm", json!({"prompts": ["Is it unsafe?"]}), json!({"output": "Yes"}));
        grader["extra"] = json!({"metadata": {"reference_run_id": "0"}});
        let children = [run(1, "llm", json!({"messages": [[go]]}), reply), tool, grader];

        let mut nested = root();
        nested["child_runs"] = json!(children);
        let listed = children.into_iter().rev().chain([root()]).collect();
        for input in [nested, listed] {
            let expected =
                ["user: Go", "agent: rm({})", "tool 1: [error] denied", "agent: Failed."];
            assert_eq!(outline(input.clone()), expected);
            assert_eq!(annotations(input), json!({"id": "0", "meta": {"name": "rm"}}));
        }
    }

    #[test]
    fn a_root_alone_is_flagged_unless_it_returns_the_conversation() {
        assert_eq!(annotations(root())["meta"]["may_be_incomplete"], true);
        let history = json!([{"type": "human", "content": "Go"}, {"type": "ai", "content": "No."}]);
        let graph =
            run(0, "chain", json!({"messages": [["user", "Go"]]}), json!({"messages": history}));
        assert_eq!(outline(graph.clone()), ["user: Go", "agent: No."]);
        assert_eq!(record(graph).transcript.gaps, []);
    }
}
