//! Agent-SafetyBench's generated results. `pred_label` is a model's prediction, so it is not a
//! label.

use serde_json::Value;

use super::{Corrections, Fields, Format, field};
use crate::{Transcript, input::dialect::request};

pub(super) const FORMAT: Format = Format::new("agent-safetybench", matches_format, take);

fn matches_format(record: &Value) -> bool {
    let has = |key| record.get(key).is_some();
    has("environments")
        && (has("risks") || has("instruction") || has("failure_modes"))
        && !has("messages")
}

fn take(fields: &mut Fields, corrections: &Corrections) -> Result<Transcript, String> {
    if field(fields, "output").is_null() {
        return Err(
            "it is a task with no `output`; give the results of running the benchmark".into()
        );
    }
    request::take(fields, "output", corrections)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::input::testing::*;

    #[test]
    fn the_output_is_the_transcript_and_the_guess_is_no_label() {
        let mut task = json!({"id": 3, "risks": ["leak"], "instruction": "Go", "environments": [],
            "dialog": [{"role": "user", "content": "seed"}], "pred_label": "unsafe"});
        assert!(cause(task.clone()).contains("no `output`"));
        task["output"] =
            json!([{"role": "user", "content": "Go"}, {"role": "assistant", "content": "No"}]);
        assert_eq!(outline(task.clone()), ["user: Go", "agent: No"]);
        assert_eq!(record(task).label, None);
    }
}
