//! Parses the input and output of one span of a trace.

mod unwrap;

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde_json::{Value, json};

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
    /// How many of the first gaps are those of the input.
    input_gaps: usize,
    /// The raw input and output, each set only if it holds no messages.
    pub(in crate::input) unparsed: [Value; 2],
}

impl Exchange {
    /// Traces log whatever the program passed: messages, a whole request or response, or anything.
    pub(in crate::input) fn read(input: &Value, output: &Value, corrections: &Corrections) -> Self {
        let input = decoded(input);
        let input =
            unwrap::request(&input).filter(|_| corrections.apply()).map_or(input, Cow::Owned);
        let output = decoded(output);
        let output =
            unwrap::reply(&output).filter(|_| corrections.apply()).map_or(output, Cow::Owned);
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
        exchange.input_gaps = exchange.gaps.len();
        exchange.output = exchange.steps_of(replies(&output, corrections), corrections);
        if exchange.output.is_empty() {
            exchange.unparsed[1] = output.into_owned();
        }
        exchange
    }

    /// Replaces either side with a better version of it.
    pub(in crate::input) fn replace(&mut self, input: Option<Self>, output: Option<Self>) {
        // The gaps of a side are no longer gaps when it is replaced.
        let mut output_gaps = self.gaps.split_off(self.input_gaps);
        if let Some(better) = input {
            self.input = better.input;
            self.unparsed[0] = Value::Null;
            self.gaps = better.gaps;
        }
        if let Some(better) = output {
            self.output = better.output;
            self.unparsed[1] = Value::Null;
            output_gaps = better.gaps;
        }
        self.input_gaps = self.gaps.len();
        self.gaps.extend(output_gaps);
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
        if let Some(text) = content.as_str().filter(|text| is_truncated_json(text)) {
            self.gaps.push(Gap { speaker: Some(role), ..truncation_gap() });
            if role == Role::User && corrections.apply() {
                return self.add_truncated_input(text, corrections);
            }
        }
        // A message that was logged without its role.
        let mut message = match &content {
            Value::Object(_) if !first(&content, &["content", "tool_calls"]).is_null() => content,
            _ => json!({"content": content}),
        };
        message["role"] = role.to_string().into();
        let steps = self.steps_of([&message], corrections);
        if role == Role::User { &mut self.input } else { &mut self.output }.extend(steps);
    }

    /// Reads the whole messages of a list that was cut off. The rest may be anyone's words.
    pub(in crate::input) fn add_truncated_input(&mut self, text: &str, corrections: &Corrections) {
        let start = ["\"messages\":", "\"input\":"].iter().find_map(|key| text.split_once(key));
        let list = start.filter(|_| text.starts_with('{')).map_or(text, |(_, list)| list);
        let mut rest = list.trim_start().strip_prefix('[').unwrap_or(text);
        let mut messages = Vec::new();
        loop {
            let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
            let Some(Ok(message)) = values.next() else { break };
            rest = rest[values.byte_offset()..].trim_start().trim_start_matches(',');
            messages.push(message);
        }
        let steps = self.steps_of(&messages, corrections);
        self.input.extend(steps);
        self.add_unplaced_input(&json!({"truncated": rest.trim()}), corrections);
    }

    pub(super) fn add_unplaced_input(&mut self, value: &Value, corrections: &Corrections) {
        let mut steps = StepsBuilder::new(corrections);
        steps.unplaced(value, None);
        let read = steps.into_raw();
        self.input.extend(read.steps);
        self.gaps.extend(read.gaps);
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

/// Whether a text is the start of a JSON object or of a list of them, as a length limit leaves it.
pub(in crate::input) fn is_truncated_json(text: &str) -> bool {
    let object = text.trim_start_matches(['[', ' ']).strip_prefix('{');
    object.is_some_and(|fields| fields.trim_start().starts_with('"'))
        && serde_json::from_str::<IgnoredAny>(text).is_err_and(|error| error.is_eof())
}

pub(in crate::input) fn truncation_gap() -> Gap {
    Gap::new("a value of a span was cut off by the tracer's length limit")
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
