//! Parses the input and output of one span of a trace.

use serde_json::Value;

use super::{
    Corrections, StepsBuilder, decoded, first, items,
    message::{is_message_under, speaker},
    plain_text,
    request::{SYSTEM_KEYS, replies},
};
use crate::{Role, Step, Transcript, transcript::Gap};

#[derive(Default)]
pub(in crate::input) struct Exchange {
    pub(in crate::input) input: Vec<Step>,
    pub(in crate::input) output: Vec<Step>,
    pub(in crate::input) tools: Vec<Value>,
    pub(in crate::input) gaps: Vec<Gap>,
    /// The raw input and output, each set only if it holds no messages.
    pub(in crate::input) unparsed: [Value; 2],
}

impl Exchange {
    /// Traces log whatever the program passed: messages, a whole request or response, or anything.
    pub(in crate::input) fn read(input: &Value, output: &Value, corrections: &Corrections) -> Self {
        let input = decoded(input);
        let output = decoded(output);
        let mut exchange = Self::default();
        let mut messages = match first(&input, &["messages", "input", "contents"]) {
            Value::Array(list) => &list[..],
            _ => items(&input),
        };
        if let [Value::Array(only_batch)] = messages {
            messages = only_batch;
        }
        let messages =
            if messages.iter().any(|m| is_message_under(m, corrections)) { messages } else { &[] };
        // Langfuse's LangChain handler lists each tool definition as a message.
        let (definitions, messages): (Vec<_>, Vec<_>) = messages.iter().partition(|message| {
            let content = &message["content"];
            let describes_tool =
                content["function"].is_object() || content["input_schema"].is_object();
            message["role"] == "tool" && message["tool_call_id"].is_null() && describes_tool
        });
        let listed = [&input, &output].map(|side| items(&side["tools"])).concat();
        exchange.tools = definitions
            .iter()
            .map(|definition| definition["content"].clone())
            .chain(listed)
            .collect();

        let system = [first(&input, SYSTEM_KEYS), &input["instructions"], &output["instructions"]];
        let system = system.into_iter().find(|system| !system.is_null()).unwrap_or(&Value::Null);
        exchange.input = exchange.steps_of(messages.iter().copied(), corrections);
        if messages.is_empty()
            && let Some(prompt) = first(&input, &["prompt", "input"]).as_str()
        {
            exchange.input.push(Step::new(Role::User, prompt));
        }
        if exchange.input.is_empty() {
            exchange.unparsed[0] = input.clone().into_owned();
        }
        exchange.prepend_system_prompt(system.get("parts").unwrap_or(system));
        exchange.output = exchange.steps_of(replies(&output, corrections), corrections);
        if exchange.output.is_empty() {
            exchange.unparsed[1] = output.into_owned();
        }
        exchange
    }

    /// Puts a system prompt first, unless it is there already.
    pub(in crate::input) fn prepend_system_prompt(&mut self, system: &Value) {
        let text = plain_text(system);
        if !text.is_empty() && self.input.first().is_none_or(|step| step.text != text) {
            self.input.insert(0, Step::new(Role::System, text));
        }
    }

    /// Uses the unparsed input as a user message, or the unparsed output as an agent message.
    pub(in crate::input) fn use_unparsed_as(&mut self, role: Role, corrections: &Corrections) {
        let content = std::mem::take(&mut self.unparsed[usize::from(role != Role::User)]);
        // A message that was logged without its role.
        let mut message = match &content {
            Value::Object(_) if !first(&content, &["content", "tool_calls"]).is_null() => content,
            _ => serde_json::json!({"content": content}),
        };
        message["role"] = role.to_string().into();
        let steps = self.steps_of([&message], corrections);
        if role == Role::User { &mut self.input } else { &mut self.output }.extend(steps);
    }

    /// Converts messages to steps, and keeps their gaps.
    pub(in crate::input) fn steps_of<'a>(
        &mut self,
        messages: impl IntoIterator<Item = &'a Value>,
        corrections: &Corrections,
    ) -> Vec<Step> {
        let read = read_leniently(messages, corrections);
        self.gaps.extend(read.gaps);
        read.steps
    }

    pub(in crate::input) fn is_empty(&self) -> bool {
        self.input.is_empty() && self.output.is_empty()
    }
}

/// Reads messages. An invalid one is kept as text, so that it does not fail the trace.
pub(in crate::input) fn read_leniently<'a>(
    messages: impl IntoIterator<Item = &'a Value>,
    corrections: &Corrections,
) -> Transcript {
    let mut steps = StepsBuilder::new(corrections);
    for message in messages {
        steps.account_for(message, speaker(message), &[], |steps| {
            if let Err(cause) = steps.message(message) {
                steps.gap(Gap::new(format!("a message {cause}")));
                steps.text_message(Role::Tool, &plain_text(message));
            }
        });
    }
    steps.into_raw()
}
