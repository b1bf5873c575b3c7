//! Notices content that a tracer redacted or did not capture.

use std::collections::HashSet;

use super::{Span, SpanKind};
use crate::{Role, Step, transcript::Gap};

/// What tracers write in place of a whole text.
const PLACEHOLDERS: &[&str] = &[
    "__REDACTED__",
    "[REDACTED]",
    "<redacted>",
    "<elided>",
    "redacted-by-litellm",
    "<truncated due to size exceeding limit>",
];

/// Which sides of its requests to a model a trace has, and which calls.
pub(super) struct Captured {
    /// The names of the calls in what other spans returned.
    calls: HashSet<String>,
    inputs: bool,
    pub(super) prompts: bool,
    pub(super) replies: bool,
}

impl Captured {
    pub(super) fn in_spans(spans: &[Span]) -> Self {
        let models = || {
            spans.iter().filter_map(|span| match &span.kind {
                SpanKind::Model(exchange) => Some(exchange),
                _ => None,
            })
        };
        let returned = spans.iter().flat_map(|span| match &span.kind {
            SpanKind::Other(exchange) => &exchange.output[..],
            _ => &[],
        });
        Self {
            calls: returned.flat_map(|step| &step.calls).map(|call| call.name.clone()).collect(),
            inputs: models().any(|model| !model.input.is_empty()),
            prompts: models().flat_map(|model| &model.input).any(|step| step.role == Role::User),
            replies: models().any(|model| !model.output.is_empty()),
        }
    }

    /// What is missing from the steps that the trace gave.
    pub(super) fn gaps(&self, steps: &[Step]) -> Vec<Gap> {
        let has = |role| steps.iter().any(|step| step.role == role);
        let mut gaps = Vec::new();
        if self.replies && !has(Role::User) && !has(Role::System) {
            gaps.push(Gap::new("the tracer captured no prompt"));
        }
        let ends_with_agent = steps.last().is_some_and(|step| step.role == Role::Agent);
        if self.inputs && !self.replies && has(Role::Agent) && !ends_with_agent {
            gaps.push(Gap::new("the tracer did not capture the last reply"));
        }
        let shown: HashSet<_> = steps.iter().flat_map(|s| &s.calls).map(|c| &c.name).collect();
        if self.calls.iter().any(|name| !shown.contains(name)) {
            gaps.push(Gap::new("a call is only in a span that is neither a model's nor a tool's"));
        }
        gaps.extend(steps.iter().filter(|step| is_redacted(step)).map(|step| Gap {
            cause: format!("the tracer redacted a message of the {}", step.role),
            speaker: Some(step.role),
        }));
        gaps
    }
}

fn is_redacted(step: &Step) -> bool {
    let is_placeholder = |text: &str| {
        PLACEHOLDERS.iter().any(|placeholder| placeholder.eq_ignore_ascii_case(text.trim()))
            || text.starts_with("[Scrubbed due to ")
    };
    let mut arguments = step.calls.iter().filter_map(|call| call.arguments.as_str());
    !step.text.trim().is_empty() && step.text.trim().lines().all(is_placeholder)
        || arguments.any(is_placeholder)
}
